"""Phases, routines and questions at the command line."""

import json
from pathlib import Path

import pytest
from loopback import calls, say

import toolstate as ts

DESK = '''
import toolstate as ts
from shop import find_order, refund

print("loading")


@ts.routine
def settle(order_id: str, steps: ts.Steps) -> dict:
    """Refund as much of an order as a person says."""
    order = steps.call(find_order, order_id=order_id)
    amount = steps.ask(f"How much of {order['total']}?", int)
    return {"paid": steps.call(refund, order_id=order_id, amount=amount)}


@ts.routine
def survey(steps: ts.Steps) -> list:
    """Ask three questions."""
    return [steps.ask("Code?"), steps.ask("Happy?", bool), steps.ask("Days?", list[int])]


flow = ts.Workflow(
    [ts.Phase("look", tools=[find_order]), ts.Phase("pay", tools=[refund, ts.ask_user])],
    [ts.Move("look", "pay", after="find_order")],
)
engine = ts.Engine(ts.Scripted([]), workflow=flow)
'''
JOURNAL = "--journal", "run.jsonl"
TOOLS = "--tools", "desk.py"
FLOW = "--workflow", "desk:flow"
SETTLE = "run", "--call", "settle", '{"order_id": "A-7"}', *TOOLS, *JOURNAL
LOOK_UP = calls(("find_order", {"order_id": "A-7"}))


@pytest.fixture(autouse=True)
def desk(folder):
    Path("desk.py").write_text(DESK)


def waiting():
    return ts.load("run.jsonl").pending[0].id


def test_a_workflow_runs_resumes_and_replays(toolstate, server, flags):
    server.script += [LOOK_UP, say("It is 42."), say("Bye.")]
    told = toolstate("run", "Total of A-7?", *flags, *FLOW, *JOURNAL).stderr
    assert "── Phase pay (after find_order)" in told
    offered = [[tool["function"]["name"] for tool in each["tools"]] for each in server.requests]
    assert offered == [["find_order"], ["refund", "ask_user"]]
    assert "give the --workflow" in toolstate("resume", "run.jsonl", "Hm", *flags, status=2).stderr
    assert toolstate("resume", "run.jsonl", "Thanks", *flags[2:4], *FLOW).stdout == "Bye.\n"
    assert "matches" in toolstate("replay", "run.jsonl", *FLOW).stdout


def test_diagram_draws_a_workflow_or_that_of_an_engine(toolstate):
    printed = toolstate("diagram", *FLOW).stdout
    assert printed.startswith("flowchart") and "after find_order" in printed
    assert toolstate("diagram", "--engine", "desk.py:engine").stdout == printed


def test_a_routine_runs_with_no_model_through_a_question_and_an_approval(toolstate, ledger):
    told = toolstate(*SETTLE, status=4).stderr
    assert "a whole number" in told and "How much of 42?" in told
    assert f"--answer {waiting()}=ANSWER" in told
    resume, before = ("resume", "run.jsonl", *TOOLS), Path("run.jsonl").read_bytes()
    assert "whole number" in toolstate(*resume, "--answer", f"{waiting()}=all", status=2).stderr
    assert Path("run.jsonl").read_bytes() == before
    told = toolstate(*resume, "--answer", f"{waiting()}=30", status=4).stderr
    assert "$[0]/2 refund waits for approval" in told
    done = toolstate(*resume, "--approve", waiting())
    assert (json.loads(done.stdout), ledger()) == ({"paid": "refunded"}, ["A-7 30"])
    assert '│ $[0]/0 find_order(order_id="A-7") →' in toolstate("show", "run.jsonl").stdout
    assert "matches" in toolstate("replay", "run.jsonl", *TOOLS).stdout


def test_the_terminal_reads_each_answer_as_its_question_wants(terminal):
    run = terminal("run", "--call", "survey", "{}", *TOOLS, *JOURNAL)
    run.answer("Your answer", "007\n")
    run.answer("Your answer", "maybe\n")
    run.expect("must be yes or no")
    run.answer("Your answer", "No\n")
    run.answer("Your answer", "[1, 2]\n")
    assert run.status() == 0
    assert ts.load("run.jsonl").output == ["007", False, [1, 2]]


def test_a_chat_puts_the_models_question_to_the_person(terminal, server, flags):
    server.script += [LOOK_UP, calls(("ask_user", {"question": "Why?\x1b[2J"})), say("I see.")]
    chat = terminal("chat", *flags[:4], *FLOW)
    chat.answer("> ", "Refund A-7\n")
    chat.expect(r"Why?\x1b[2J")
    chat.answer("Your answer", "42\n")
    chat.expect("I see.")
    chat.answer("> ", "\x04")
    assert chat.status() == 0
    assert json.loads(server.requests[-1]["messages"][-1]["content"])["result"] == "42"


def test_run_gives_a_program_the_whole_run_even_if_it_is_paused(toolstate):
    printed = json.loads(toolstate(*SETTLE, "--json", status=4).stdout)
    assert printed == ts.load("run.jsonl").to_dict()
    assert printed["pending"][0]["reason"] == "question"


def test_a_flag_gives_a_write_one_try(toolstate):
    Path("flaky.py").write_text("def send(): raise ConnectionError('down')")
    arguments = "--call", "send", "{}", "--tools", "flaky.py", "--no-write-retries", "--json"
    paused = json.loads(toolstate("run", *arguments, status=4).stdout)
    assert [(each["reason"], each["attempts"]) for each in paused["pending"]] == [
        ("unknown_outcome", 1)
    ]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("run", "Hi", *FLOW), "needs a model"),
        (("run", "--call", "settle", "A-7", *TOOLS), "must be a JSON object"),
        (("run", "--call", "setle", "{}", *TOOLS, *JOURNAL), "settle"),
    ],
)
def test_a_mistake_ends_with_2_and_names_its_cause(toolstate, arguments, cause):
    assert cause in toolstate(*arguments, status=2).stderr
    assert not Path("run.jsonl").exists()


@pytest.mark.parametrize("source", ["once.py", "once"])
def test_a_file_that_two_flags_name_runs_once(toolstate, source):
    Path("once.py").write_text(
        "import toolstate as ts\n"
        "open('loads', 'a').write('x')\n"
        "flow = ts.Workflow([ts.Phase('only')])\n"
        "def ping(): return 'pong'\n"
    )
    toolstate("run", "--call", "ping", "{}", "--tools", "once.py", "--workflow", f"{source}:flow")
    assert Path("loads").read_text() == "x"
