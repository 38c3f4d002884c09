import csv
import json
import os
import signal
from pathlib import Path

import pytest
from loopback import Response, Server, calls, say

import toolstate as ts
from toolstate._cli.prompts import PromptFile


def clerk(request):
    """Refunds when asked to, unless its system prompt is stingy. It echoes any other prompt."""
    messages = request["messages"]
    last = messages[-1]["content"]
    if messages[-1]["role"] == "tool":
        return say("Refunded.")
    if last.startswith("Refund") and "stingy" not in messages[0]["content"]:
        return calls(("refund", {"order_id": last.split()[-1], "amount": 42}))
    return Response(400, {"error": "not this one"}) if last == "fail" else say(last)


@pytest.fixture
def server():
    with Server(clerk) as server:
        yield server


def test_a_batch_gives_a_row_for_each_prompt_and_goes_on_when_run_again(
    toolstate, flags, server, ledger
):
    Path("prompts.txt").write_text("Hello\n\nRefund A-7\nfail\n")
    command = "batch", "prompts.txt", *flags, "--journals", "runs"
    done = toolstate(*command, status=2)
    rows = [json.loads(line) for line in done.stdout.splitlines()]
    assert [(row["id"], row["state"], row["answer"]) for row in rows] == [
        ("0", "done", "Hello"),
        ("1", "paused", None),
        ("2", "error", None),
    ]
    assert "3 runs: 1 done, 1 paused, 1 error" in done.stderr and "not this one" in done.stderr

    Path("runs/torn.jsonl").write_text("nonsense\n")
    shown, id = toolstate("show", "runs").stdout, rows[1]["pending"][0]["id"]
    assert "0.jsonl  Done" in shown and "not a toolstate journal" in shown
    assert f"toolstate resume runs/1.jsonl --approve {id}" in shown
    toolstate("resume", "runs/1.jsonl", *flags, "--approve", id)
    asked = len(server.requests)
    again = toolstate(*command, status=2).stdout.splitlines()
    assert json.loads(again[1])["answer"] == "Refunded." and ledger() == ["A-7 42"]
    assert len(server.requests) == asked + 1


def test_text_in_a_csv_of_results_stays_text(toolstate, flags):
    said = ["=1+1", "+1", "-1", "@SUM(A1)", 'a;=1,"b"\nç']
    lines = [json.dumps({"id": f"={n}", "prompt": text}) for n, text in enumerate(said)]
    Path("prompts.jsonl").write_text("\n".join(lines))
    Path("out.csv").write_text("an earlier and longer file\n" * 99)
    toolstate("batch", "prompts.jsonl", *flags, "-o", "out.csv")
    assert Path("out.csv").read_bytes().startswith(b'\xef\xbb\xbf"id"')
    with open("out.csv", encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["answer"] for row in rows] == [f"'{text}" for text in said[:4]] + said[4:]
    assert rows[0]["id"] == "'=0"


@pytest.mark.parametrize("output", ["prompts.csv", "missing/out.csv"])
def test_an_output_that_cannot_be_written_is_refused_before_any_run(
    toolstate, flags, server, output
):
    Path("prompts.csv").write_text("prompt\nHello\n")
    toolstate("batch", "prompts.csv", *flags, "-o", output, status=2)
    assert server.requests == [] and Path("prompts.csv").read_text() == "prompt\nHello\n"


SLOW = """
import os, time

def refund(order_id: str, amount: int) -> str:
    print("paying")
    while not os.path.exists("go"):
        time.sleep(0.01)
    return "refunded"
"""


@pytest.mark.parametrize("twice", [False, True])
def test_the_first_ctrl_c_lets_a_write_finish_and_the_second_does_not(terminal, flags, twice):
    Path("shop.py").write_text(SLOW)
    Path("prompts.txt").write_text("Hello\nRefund A-7\nRefund B-1\n")
    options = "--journals", "runs", "--concurrency", "1", "-o", "out.jsonl"
    screen = terminal("batch", "prompts.txt", *flags, *options)
    screen.expect("0/3")
    screen.expect("paying")
    screen.process.send_signal(signal.SIGINT)
    screen.expect("Waiting for 1 write")
    screen.process.send_signal(signal.SIGINT) if twice else Path("go").touch()
    assert screen.status() == 130
    states = [json.loads(line)["state"] for line in Path("out.jsonl").read_text().splitlines()]
    assert states == ["done", "unfinished", "not_reached"]
    assert ts.load("runs/1.jsonl").get_successful_tools() == ["refund"] * (not twice)
    assert sorted(os.listdir("runs")) == ["0.jsonl", "1.jsonl"]


TWO = {"a": "Hi, Zoë", "b": "Bye"}


@pytest.mark.parametrize(
    ("name", "content", "prompts"),
    [
        ("p.txt", "\ufeffHi, Zoë \r\n\r\nBye".encode(), {"0": "Hi, Zoë", "1": "Bye"}),
        ("p.txt", "a\u2028b\rc\r".encode("utf-16"), {"0": "a\u2028b", "1": "c"}),
        ("p.csv", b'Prompt\nHi, you\n"a\n""b"""\n', {"0": "Hi, you", "1": 'a\n"b"'}),
        ("p.csv", "sep=;\nJuly;\n;\n ID ;Prompt;\na;Hi, Zoë;\n;;\nb;Bye\n".encode(), TWO),
        ("p.CSV", "prompt\tid\r\nHi, Zoë\ta\r\nprompt\tid\r\nBye\tb".encode("utf-16"), TWO),
        ("p.csv", ',id, prompt\n0,a, "Hi, Zoë"\n1,b,Bye\n'.encode(), TWO),
        ("p.jsonl", b'"Hi"\r\n\r\n{\n "Prompt": "Bye", "id": 7\n}', {"0": "Hi", "7": "Bye"}),
        ("p.csv", b"```csv\nprompt\nHi\n```\n", {"0": "Hi"}),
        ("p.json", b'["Hi", {"prompt": "Bye"}]', {"0": "Hi", "1": "Bye"}),
    ],
)
def test_prompts_are_read_as_people_save_them(name, content, prompts):
    Path(name).write_bytes(content)
    assert PromptFile(Path(name)).read() == prompts


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("p.txt", b"\n", "holds no prompts"),
        ("p.txt", b"Zo\xeb!", "--encoding"),
        ("p.csv", b"id,question\n1,Hi\n", "--column"),
        ("p.csv", b"id,prompt\n1,Hi, you\n", "line 2: it has too many cells"),
        ("p.csv", b'id,prompt\n1,"Hi\n2,Bye\n', "line 2: a quote"),
        ("p.csv", b'id,prompt\n1,"a\nb"\n1,Bye\n', "line 4: the id 1 is used twice"),
        ("p.csv", b"id,prompt\n1,\n", "line 2: the prompt is empty"),
        ("p.jsonl", b'"Hi"\n{"prompt": \n', "line 2: it is not JSON"),
        ("p.jsonl", b'{"text": "Hi"}', "line 1: it has no prompt"),
        ("p.jsonl", b"[" * 9999, "too deep"),
    ],
)
def test_a_file_that_would_be_misread_is_refused_with_its_cause(name, content, cause):
    Path(name).write_bytes(content)
    with pytest.raises(ts.ToolstateError, match=cause):
        PromptFile(Path(name)).read()


def test_diff_says_how_two_journals_differ(toolstate):
    for answer in ("Yes", "No"):
        ts.Engine(ts.Scripted([answer])).run("Well?", journal=f"{answer}.jsonl")
    assert "- Yes\n+ No" in toolstate("diff", "Yes.jsonl", "No.jsonl", status=1).stdout
    assert toolstate("diff", "No.jsonl", "No.jsonl").stdout == "The runs agree.\n"


def test_compare_scores_two_system_prompts_and_runs_no_tool(toolstate, flags, ledger):
    Path("prompts.txt").write_text("Hello\nRefund A-7\n")
    toolstate("batch", "prompts.txt", *flags, "--journals", "runs", status=4)
    Path("old.txt").write_text("Be kind.")
    Path("new.txt").write_text("Be stingy.")
    Path("cases.py").write_text('cases = [("Refund B-1", lambda run: run.pending)]')
    tries = "--try-system", "old.txt", "--try-system", "new.txt", "--cases", "cases.py:cases"
    table = toolstate("compare", "runs", *flags, *tries, "-o", "page.html").stdout.splitlines()
    assert [row.split()[:2] for row in table[1:]] == [["old.txt", "3/3"], ["new.txt", "1/3"]]
    page = Path("page.html").read_text("utf-8")
    assert ledger() == [] and "Passed with old.txt" in page and "Missing: refund(" in page
