import json
import subprocess
import sys
from pathlib import Path

import pytest

import toolstate as ts


@ts.tool(read_only=True)
def find_order(order_id: str) -> dict:
    return {"total": 42, "notes": "x" * 5_000_000 * (order_id == "huge")}


@ts.tool(approval=True)
def refund(amount: int) -> None: ...


def record(*replies):
    engine = ts.Engine(ts.Scripted(replies), [find_order, refund])
    return engine.run("Refund A-7", journal="run.jsonl")


@pytest.fixture
def paused():
    look_up = ts.call("find_order", {"order_id": "A-7"})
    return record([look_up, ts.call("refund", {"amount": "$[0].total"})])


def test_show_tells_the_run_and_what_is_pending(toolstate, paused):
    shown = toolstate("show", "run.jsonl").stdout
    assert "User: Refund A-7" in shown
    assert "awaiting_model ─tool_use→ executing_tools" in shown
    assert (
        f'refund waits for approval (id {paused.pending[0].id}):\n  {{\n    "amount": 42' in shown
    )


def test_show_marks_the_calls_that_came_with_the_prompt(toolstate):
    def engine(order):
        return ts.Engine(
            ts.Scripted([ts.call("find_order", {"order_id": order}), "."]), [find_order]
        )

    earlier = engine("A-7").run("Find A-7").messages
    engine("A-8").run([*earlier, ts.Message("user", "And A-8")], journal="run.jsonl")
    old, new = [row for row in toolstate("show", "run.jsonl").stdout.split("\n") if "total" in row]
    assert "(imported)" in old and "(imported)" not in new


def test_show_counts_the_images_of_a_result(toolstate, paused):
    events = [json.loads(row) for row in Path("run.jsonl").read_text().splitlines()]
    ended = next(event for event in events if event["type"] == "call_ended")
    ended["data"]["outcome"]["images"] = [{"data": "R0lGODlh", "media_type": "image/gif"}] * 2
    Path("run.jsonl").write_text("".join(json.dumps(event) + "\n" for event in events))
    shown = toolstate("show", "run.jsonl").stdout
    assert "→ [2 images]" in shown and "R0lGODlh" not in shown


def test_show_gives_json_to_a_program(toolstate, paused):
    shown = json.loads(toolstate("show", "run.jsonl", "--json").stdout)
    assert (shown["state"], shown["final_result"]) == ("executing_tools", None)
    assert shown["execution_history"][0]["result"] == {"total": 42, "notes": ""}
    assert shown["transitions"] == [
        {"source": "awaiting_model", "trigger": "tool_use", "dest": "executing_tools"}
    ]
    (pending,) = shown["pending"]
    assert (pending["id"], pending["arguments"]) == (paused.pending[0].id, {"amount": 42})


def test_show_cuts_a_huge_result_and_json_does_not(toolstate):
    record(ts.call("find_order", {"order_id": "huge"}), "Found.")
    assert len(toolstate("show", "run.jsonl").stdout) < 2000
    assert len(toolstate("show", "run.jsonl", "--json").stdout) > 5_000_000


def test_a_reader_that_leaves_early_causes_no_error():
    record("line\n" * 100_000)
    command = [sys.executable, "-m", "toolstate", "show", "run.jsonl"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


def test_diagram_prints_the_machine_or_a_view_of_a_run(toolstate, paused):
    assert toolstate("diagram").stdout.strip() == ts.diagram().strip()
    printed = toolstate("diagram", "run.jsonl", "--view", "sequence").stdout
    assert printed.strip() == ts.diagram(paused, view="sequence").strip()


@pytest.mark.parametrize(
    ("name", "mark"),
    [("a.mmd", b"flowchart"), ("a.dot", b"digraph"), ("a.SVG", b"<svg"), ("a.png", b"\x89PNG")],
)
def test_the_format_of_a_diagram_follows_the_extension(toolstate, paused, name, mark):
    assert toolstate("diagram", "run.jsonl", "-o", name).stdout == ""
    assert mark in Path(name).read_bytes()


def test_report_writes_the_page(toolstate, paused):
    toolstate("report", "run.jsonl", "-o", "run.html")
    assert Path("run.html").read_text(encoding="utf-8") == ts.report(paused)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("show absent.jsonl", "absent.jsonl does not exist"),
        ("show shop.py", "shop.py is not a toolstate journal"),
        ("diagram --view path", "run"),
        ("diagram run.jsonl -o a.pdf", "a.pdf: its name must end in"),
        ("diagram run.jsonl --view sequence -o a.svg", "sequence"),
        ("report run.jsonl -o run.jsonl", "is the input itself"),
        ("report run.jsonl -o absent/a.html", "cannot write absent/a.html"),
    ],
)
def test_a_mistake_ends_with_2_and_writes_nothing(toolstate, paused, folder, arguments, cause):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert cause in toolstate(*arguments.split(), status=2).stderr
    assert {path: path.read_bytes() for path in folder.iterdir()} == before
