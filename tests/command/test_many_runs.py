import csv
import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import openpyxl
import pytest
from loopback import Response, Server, calls, say

import toolstate as ts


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
    said = ["=1+1", "+1", "-1", "@SUM(A1)", 'a;=1,"b"\nç', "שלום\u200f!"]
    lines = [json.dumps({"id": f"={n}", "prompt": text}) for n, text in enumerate(said)]
    Path("prompts.jsonl").write_text("\n".join(lines))
    Path("out.csv").write_text("an earlier and longer file\n" * 99)
    toolstate("batch", "prompts.jsonl", *flags, "-o", "out.csv")
    assert Path("out.csv").read_bytes().startswith(b'\xef\xbb\xbf"id"')
    with open("out.csv", encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["answer"] for row in rows] == [f"'{text}" for text in said[:4]] + said[4:]
    assert rows[0]["id"] == "'=0"


def test_a_sheet_of_invoices_gives_a_workbook_with_its_columns_and_unchanged_text(toolstate, flags):
    said = ["- first", "=1+1", "שלום\u200f!", "007", "#N/A", "x" * 40_000]
    book = openpyxl.Workbook()
    for row in [["Text", "state", "Note"], *([text, "Ohio", "=A1"] for text in said)]:
        book.active.append(row)
    for cell in (*book.active["A"], *book.active["C"]):
        cell.data_type = "s"
    book.save("in.xlsx")
    toolstate("batch", "in.xlsx", *flags, "--template", "{text}", "-o", "out.xlsx")
    header, *rows = openpyxl.load_workbook("out.xlsx").active.rows
    assert not any(cell.data_type in "fe" for row in rows for cell in row)

    def column(name):
        places = [at for at, cell in enumerate(header) if cell.value == name]
        return ["".join(row[at].value or "" for at in places) for row in rows]

    assert column("answer") == column("Text") == [text[:32_767] for text in said]
    assert {*column("input_state"), *column("state"), *column("Note")} == {"Ohio", "done", "=A1"}


def test_a_longer_file_runs_only_its_new_prompts_and_says_so(toolstate, flags, server):
    for text in "a\nb\n", "new\na\nb\n":
        Path("prompts.txt").write_text(text)
        done = toolstate("batch", "prompts.txt", *flags, "--journals", "runs")
    rows = [json.loads(line) for line in done.stdout.splitlines()]
    assert [row["answer"] for row in rows if row["reused"]] == ["a", "b"]
    assert len(server.requests) == 3 and "2 reused" in done.stderr


def test_two_jobs_that_end_together_leave_one_set_of_results(toolstate, flags):
    Path("prompts.txt").write_text("Hello\n" * 20)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: toolstate("batch", "prompts.txt", *flags, "-o", "out.jsonl"), "ab"))
    assert len(Path("out.jsonl").read_text().splitlines()) == 20


@pytest.mark.parametrize("command", [("run", "Refund A-7"), ("batch", "prompts.txt")])
def test_a_run_that_pauses_without_a_journal_is_kept(toolstate, flags, ledger, command):
    Path("prompts.txt").write_text("Refund A-7")
    told = toolstate(*command, *flags, status=4).stderr
    (journal,) = Path("toolstate-paused").iterdir()
    assert "toolstate-paused" in told
    toolstate("resume", str(journal), *flags, "--approve", ts.load(journal).pending[0].id)
    assert ledger() == ["A-7 42"]


def test_what_is_made_from_a_run_is_as_private_as_its_journal(toolstate, flags):
    Path("prompts.txt").write_text("Hello")
    Path("out.csv").touch(0o644)
    toolstate("batch", "prompts.txt", *flags, "--journals", "runs", "-o", "out.csv")
    toolstate("compare", "runs", *flags, "-o", "out.htm")
    ts.Engine(None, [ts.tool(lambda: 1, name="one")]).run(ts.call("one"), journal="run.jsonl")
    for command, output in ("report", "out.html"), ("diagram", "out.mmd"), ("compile", "out.py"):
        toolstate(command, "run.jsonl", "-o", output)
    made = [*Path().glob("out.*"), *Path("runs").iterdir()]
    assert [path.stat().st_mode & 0o777 for path in made] == [0o600] * 7


def test_an_empty_system_prompt_is_not_scored(toolstate, flags, server):
    ts.Engine(ts.Scripted(["Hi"])).run("Hi", journal="run.jsonl")
    Path("new.txt").write_text("\ufeff\n")
    told = toolstate("compare", "run.jsonl", *flags, "--try-system", "new.txt", status=2).stderr
    assert "new.txt is empty" in told and server.requests == []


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
    os.write(1, b"paying")  # Python aborts if it exits while a thread is inside print.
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
    assert screen.status() == 130, screen.screen
    states = [json.loads(line)["state"] for line in Path("out.jsonl").read_text().splitlines()]
    assert states == ["done", "unfinished", "not_reached"]
    assert ts.load("runs/1.jsonl").get_successful_tools() == ["refund"] * (not twice)
    assert sorted(os.listdir("runs")) == ["0.jsonl", "1.jsonl", "prompts.index"]


INTERRUPTED_AFTER_A_WRITE = """
import sys
import toolstate as ts

paid = []

def refund(order_id: str, amount: int) -> str:
    paid.append(order_id)
    return "refunded"

def _interrupt(frame, event, argument):
    if paid and any(isinstance(each, ts.OrchestrationState) for each in frame.f_locals.values()):
        raise KeyboardInterrupt

sys.setprofile(_interrupt)
"""


def test_a_ctrl_c_while_a_row_is_made_does_not_call_its_run_not_reached(toolstate, flags):
    Path("shop.py").write_text(INTERRUPTED_AFTER_A_WRITE)
    Path("prompts.txt").write_text("Refund A-7\nRefund B-1\n")
    rows = toolstate("batch", "prompts.txt", *flags, "--concurrency", "1", status=130).stdout
    assert [json.loads(row)["state"] for row in rows.splitlines()] == ["done", "not_reached"]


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
    assert [row.split()[:2] for row in table[1:3]] == [["old.txt", "3/3"], ["new.txt", "1/3"]]
    page = Path("page.html").read_text("utf-8")
    assert ledger() == [] and "Passed with old.txt" in page and "Missing: refund(" in page
