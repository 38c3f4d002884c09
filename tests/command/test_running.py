import json
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from loopback import Response, calls, say, shown

import toolstate as ts

LOOK_UP = calls(("find_order", {"order_id": "A-7"}))
REFUND = calls(
    ("find_order", {"order_id": "A-7"}), ("refund", {"order_id": "A-7", "amount": "$[0].total"})
)
JOURNAL = "--journal", "run.jsonl"


def offered(request):
    return [tool["function"]["name"] for tool in request["tools"]]


def write_engine(model):
    source = f"import toolstate as ts, shop\nengine = ts.Engine({model}, [shop.find_order])"
    Path("desk.py").write_text(source)


@pytest.fixture
def pending_id(toolstate, server, flags):
    server.script += [REFUND, say("Settled.")]
    paused = toolstate("run", "Refund A-7", *flags, *JOURNAL, status=4, stdin="y\n")
    (pending,) = ts.load("run.jsonl").pending
    assert paused.stdout == ""
    assert f"toolstate resume run.jsonl --approve {pending.id}" in paused.stderr
    return pending.id


def test_the_answer_goes_to_stdout_and_each_transition_to_stderr(toolstate, server, flags):
    server.script += [LOOK_UP, say("It is 42.")]
    done = toolstate("run", "Total of A-7?", *flags, *JOURNAL)
    assert done.stdout == "It is 42.\n"
    assert offered(server.requests[0]) == ["find_order", "refund"]
    assert '$[0] find_order(order_id="A-7") → {"id": "A-7", "total": 42}' in done.stderr
    assert [line.strip() for line in done.stderr.splitlines() if " ─" in line] == [
        "awaiting_model ─tool_use→ executing_tools",
        "executing_tools ─tools_finished→ awaiting_model",
        "awaiting_model ─end_turn→ done",
    ]
    assert "\x1b" not in done.stderr
    assert ts.load("run.jsonl").final_result == "It is 42."


def test_a_file_without_tools_gives_its_own_functions_and_cannot_write_to_stdout(toolstate, server):
    source = """
from __future__ import annotations
import dataclasses, os
from os.path import join
print("loading")
assert os.path.isfile(__file__)

@dataclasses.dataclass
class Pair:
    a: int
    b: int

def add(pair: Pair) -> int:
    os.system("echo from a child")
    return pair.a + pair.b

plus = add
def _private(): ...
"""
    Path("lib").mkdir()
    Path("lib/json.PY").write_text(source, encoding="utf-8-sig", newline="\r\n")
    server.script += [calls(("add", {"pair": {"a": 1, "b": 2}})), say("3")]
    done = toolstate("run", "1+2", "--model=m", "--host", server.url, "--tools=lib/json.PY", "-q")
    assert (done.stdout, done.stderr) == ("3\n", "loading\nfrom a child\n")
    assert offered(server.requests[0]) == ["add"]
    assert json.loads(server.requests[1]["messages"][-1]["content"])["result"] == 3


@pytest.mark.parametrize("address", ["desk:engine", "desk.py:engine"])
def test_a_ready_engine_answers_a_prompt_from_stdin(toolstate, address):
    write_engine("ts.Scripted(['Hello.'])")
    done = toolstate("run", "-", "--engine", address, *JOURNAL, stdin="\ufeffOne\r\ntwo")
    assert done.stdout == "Hello.\n"
    assert ts.load("run.jsonl").messages[0].text == "One\ntwo"


def test_guided_mode_sends_a_format_in_place_of_tools(toolstate, server, flags):
    server.show = shown()
    server.script += [Response(400, {"error": "enough"})]
    toolstate("run", "Total of A-7?", *flags, "--guided", status=2)
    assert server.requests[0]["format"]
    assert not server.requests[0].get("tools")


def test_an_mcp_server_adds_its_tools(toolstate, server, flags):
    command = shlex.join([sys.executable, str(Path(__file__).parents[1] / "tools/mcp_server.py")])
    server.script += [calls(("add", {"a": 1, "b": 2})), say("3")]
    assert toolstate("run", "1+2", *flags, "--mcp", command, *JOURNAL).stdout == "3\n"
    assert {"find_order", "add"} <= set(offered(server.requests[0]))
    assert ts.load("run.jsonl").execution_history[0].result == 3


def test_an_exhausted_run_ends_with_3_and_resumes_with_its_recorded_model(toolstate, server, flags):
    server.script += [LOOK_UP, say("42")]
    limited = "--max-iterations", "1", "--system", "Be brief."
    stopped = toolstate("run", "Total?", *flags, *JOURNAL, *limited, "-q", status=3)
    assert stopped.stdout == ""
    assert "Exhausted (max_iterations)" in stopped.stderr
    assert toolstate("resume", "run.jsonl", *flags[2:]).stdout == "42\n"
    assert server.requests[1]["model"] == "m"
    assert server.requests[1]["messages"][0]["content"].startswith("Be brief.")


def test_a_used_journal_is_refused_unless_it_is_to_be_resumed(toolstate, server, flags):
    ts.Engine(ts.Scripted(["Hello."])).run("Hi", journal="run.jsonl")
    assert "run.jsonl already holds" in toolstate("run", "Hi", *flags, *JOURNAL, status=2).stderr
    assert toolstate("run", "Hi", *flags, *JOURNAL, "--if-exists=resume").stdout == "Hello.\n"
    assert server.requests == []


def test_a_missing_model_says_what_to_do_and_how_to_go_on(toolstate, server, flags):
    server.script += [Response(404, {"error": "model 'm' not found"})]
    told = toolstate("run", "Hi", *flags, *JOURNAL, "-q", status=2).stderr
    assert "ollama pull m" in told
    assert "toolstate resume run.jsonl" in told


def test_a_tool_that_exits_is_not_taken_for_a_finished_run(toolstate, server, flags):
    Path("shop.py").write_text("def leave(): raise SystemExit(0)")
    server.script += [calls(("leave", {}))]
    assert "sys.exit(0)" in toolstate("run", "Hi", *flags, status=70).stderr


def test_an_approval_given_twice_pays_once(toolstate, flags, ledger, pending_id):
    assert ledger() == []
    for _ in range(2):
        done = toolstate("resume", "run.jsonl", *flags, "--approve", pending_id, "--by", "ops")
        assert (done.stdout, ledger()) == ("Settled.\n", ["A-7 42"])
    events = ts.load("run.jsonl").events
    assert [event.decision for event in events if event.type == "decided"] == [ts.Approve(by="ops")]


def test_a_denial_tells_the_model_why(toolstate, server, flags, ledger, pending_id):
    toolstate("resume", "run.jsonl", *flags, "--deny", f"{pending_id}=limit=10")
    assert ledger() == []
    assert "Reason: limit=10" in server.requests[-1]["messages"][-1]["content"]


def test_a_write_that_was_killed_is_settled_by_its_result(toolstate, flags, ledger, pending_id):
    Path("crash").touch()
    toolstate("resume", "run.jsonl", *flags, "--approve", pending_id, status=-signal.SIGKILL)
    told = toolstate("resume", "run.jsonl", *flags, status=4).stderr
    (unknown,) = ts.load("run.jsonl").pending
    assert f"--resolve {unknown.id}=JSON" in told
    toolstate("resume", "run.jsonl", *flags, "--resolve", f'{unknown.id}="paid"')
    assert ledger() == ["A-7 42"]
    assert ts.load("run.jsonl").execution_history[1].result == "paid"


def test_a_write_that_timed_out_is_never_offered_as_a_first_approval(
    toolstate, flags, ledger, pending_id
):
    Path("slow").touch()
    flags = *flags, "--write-retries"
    for _ in range(2):  # the first approval's id does not reach the second pause
        told = toolstate("resume", "run.jsonl", *flags, "--approve", pending_id, status=4).stderr
    assert ledger() == ["A-7 42"]
    (unknown,) = ts.load("run.jsonl").pending
    for text in told, toolstate("show", "run.jsonl").stdout:
        assert "refund may already have taken effect" in text
        assert "The last try failed with TimeoutError: the bank is slow" in text
        assert f"AGAIN: toolstate resume run.jsonl --approve {unknown.id}" in text
    told = toolstate("resume", "run.jsonl", *flags, "-q", "--approve", unknown.id, status=4).stderr
    assert "--approve runs it AGAIN" in told and "tried 2 times" in told


@pytest.mark.parametrize(("flag", "tries"), [("--write-retries", 2), ("--no-write-retries", 1)])
def test_a_flag_says_whether_a_write_in_doubt_is_tried_again(flag, tries):
    Path("bank.py").write_text(
        "import toolstate as ts\n"
        "def pay() -> str:\n"
        "    print('paying')\n"
        "    raise TimeoutError\n"
        "engine = ts.Engine(None, [pay], retry=ts.Retry(2, 0))"
    )
    call = "run", "{}", "--call", "pay", "--engine", "bank:engine", "--json", flag
    done = subprocess.run([sys.executable, "-m", "toolstate", *call], capture_output=True)
    assert done.stderr.splitlines().count(b"paying") == tries


def test_a_plain_function_beside_tools_is_named_as_left_out(toolstate, server, flags):
    Path("shop.py").write_text(Path("shop.py").read_text().replace("_helper", "helper"))
    server.script += [say("Hi.")]
    assert "left out: helper." in toolstate("run", "Hi", *flags).stderr
    assert offered(server.requests[-1]) == ["find_order", "refund"]


def test_a_wrong_resume_leaves_the_journal_as_it_was(toolstate, flags, pending_id):
    before = Path("run.jsonl").read_bytes()
    for arguments, cause in [
        ((*flags, "--approve", "nope"), f"pending now: {pending_id}"),
        ((*flags, "--approve", pending_id, "--deny", pending_id), "two different decisions"),
        ((*flags, "--resolve", f"{pending_id}=paid"), "must be JSON"),
        ((*flags[:4], "--approve", pending_id), "give the --tools"),
    ]:
        assert cause in toolstate("resume", "run.jsonl", *arguments, status=2).stderr
    assert Path("run.jsonl").read_bytes() == before


def test_a_piped_chat_takes_a_message_a_line_and_goes_on_from_a_journal(toolstate, server, flags):
    server.script += [say("1"), say("2"), say("3"), say("4")]
    assert toolstate("chat", *flags, *JOURNAL, stdin="\ufeffa\r\n\r\nb").stdout == "1\n2\n"
    assert toolstate("chat", *flags, *JOURNAL, stdin="c\n").stdout == "3\n"
    assert toolstate("resume", "run.jsonl", "d", *flags).stdout == "4\n"
    assert "".join(each["content"] for each in server.requests[-1]["messages"][1:]) == "a1b2c3d"


def test_a_long_chat_sums_up_what_leaves_the_window_and_still_replays(toolstate, server, flags):
    server.show = shown(context_length=2048)
    server.script += [say("Noted.")] * 60
    toolstate("chat", *flags, *JOURNAL, stdin=f"{'word ' * 150}\n" * 20)
    assert "Earlier messages are summed up: Noted." in toolstate("show", "run.jsonl").stdout
    assert "matches" in toolstate("replay", "run.jsonl", *flags).stdout


def test_a_piped_chat_never_takes_a_line_for_an_approval(toolstate, server, flags, ledger):
    server.script += [REFUND]
    told = toolstate("chat", *flags, status=4, stdin="Refund A-7\ny\n").stderr
    assert ledger() == []
    assert "Run it?" not in told
    assert "toolstate resume toolstate-paused/" in told


def test_replay_ends_with_1_and_a_diff_when_the_engine_has_changed(toolstate, server, flags):
    server.script += [LOOK_UP, say("42")]
    toolstate("run", "Total?", *flags, *JOURNAL)
    replay = "replay", "run.jsonl", "--tools", "shop.py"
    assert "matches: 3 transitions" in toolstate(*replay, "--run-tools").stdout
    assert "Be rude." in toolstate(*replay, "--system", "Be rude.", status=1).stderr
    shop = Path("shop.py")
    shop.write_text(shop.read_text().replace("42", "43"))
    assert "43" in toolstate(*replay, "--run-tool", "find_order", status=1).stderr
    assert len(server.requests) == 2


def test_a_worker_names_the_server_that_it_cannot_reach(toolstate, server):
    write_engine("ts.Scripted([])")
    server.close()
    address = server.url.removeprefix("http://")
    told = toolstate("worker", "--engine", "desk:engine", "--address", address, status=2).stderr
    assert address in told.partition("Error:")[2]


@pytest.mark.parametrize(
    ("source", "arguments", "cause"),
    [
        ("", "Hi", "Give --model NAME"),
        ("", "' ' --model m", "empty"),
        ("", "Hi --model m --tools none.py", "none.py"),
        ("x = 1", "Hi --model m --tools bad.py", "bad.py has no tools"),
        ("def f(:", "Hi --model m --tools bad.py", "bad.py, line 1"),
        ("\nimport absent", "Hi --model m --tools bad.py", "'absent' (bad.py, line 2)"),
        ("raise SystemExit(1)", "Hi --model m --tools bad.py", "cannot load bad.py"),
        ("def f(x: type): ...", "Hi --model m --tools bad.py", "bad.py: tool f"),
        ("", "Hi --engine bad", "module:name"),
        ("", "Hi --engine absent:engine", "cannot load absent"),
        ("engine = 1", "Hi --engine bad:engine", "bad has no Engine or Workflow named engine"),
        (
            "import toolstate as t\ne = t.Engine(None)",
            "Hi --engine bad:e --model m",
            "the place of",
        ),
        ("", "Hi --model m --mcp no-such-program", "no-such-program"),
        ("", "Hi --model m --journal absent/run.jsonl", "absent/run.jsonl"),
        ("x = 1", "Hi --model m --journal bad.py", "bad.py is not a toolstate journal"),
    ],
)
def test_a_mistake_ends_with_2_and_names_its_cause(toolstate, source, arguments, cause):
    Path("bad.py").write_text(source)
    refused = toolstate("run", *shlex.split(arguments), status=2)
    assert refused.stdout == ""
    assert cause in refused.stderr
    assert Path("bad.py").read_text() == source


def test_a_real_model_streams_its_reply(toolstate, ollama_host, ollama_model):
    model = f"ts.Ollama({ollama_model!r}, host={ollama_host!r}, options={{'num_predict': 60}})"
    Path("desk.py").write_text(f"import toolstate as ts\nengine = ts.Engine({model})")
    done = toolstate("run", "What is the capital of France?", "--engine", "desk:engine")
    assert "Paris" in done.stdout
    assert "Model answers, as above" in done.stderr
