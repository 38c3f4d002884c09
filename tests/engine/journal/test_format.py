"""Each fixture is a scripted run in one version of the format. None is ever to be written again."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, get_args

import pytest

import toolstate as ts
from toolstate.states.events import Event

ROOT = Path(__file__).parents[3]
FIXTURE = ROOT / "tests" / "data" / "journal-v1.jsonl"
FIXTURE_2 = ROOT / "tests" / "data" / "journal-v2.jsonl"
FIXTURE_3 = ROOT / "tests" / "data" / "journal-v3.jsonl"
GUIDED_3 = ROOT / "tests" / "data" / "journal-v3-guided.jsonl"
UPGRADED = ROOT / "tests" / "data" / "journal-v2-then-v3.jsonl"
ORDER = {"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]}


def engine(model, find=None, refund=None):
    tools = [
        ts.Tool("find", "Look up an order.", ORDER, find or dict, read_only=True),
        ts.Tool("refund", "Refund an order.", ORDER, refund or dict, approval=True),
    ]
    return ts.Engine(model, tools, system="You work at a shop.", retry=ts.Retry(base_delay=0.01))


def engine_2(model, find=dict, refund=dict):
    find, refund = engine(model, find, refund).tools
    clerk = ts.Engine(model, [find])

    @ts.routine
    def settle(id: int, steps: ts.Steps):
        """Settle a complaint."""
        steps.run(clerk, f"Look at order {id}.")
        return steps.ask("Refund it?", bool) and steps.call(refund, id=id)

    workflow = ts.Workflow(
        [
            ts.Phase("look", "Find the order.", tools=[find], enter=[ts.call("find", {"id": 0})]),
            ts.Phase("settle", "Settle it.", tools=[settle, find]),
            ts.Phase("close", "Say goodbye."),
        ],
        [
            ts.Move("look", "settle", after="find", when=lambda order: order["id"] > 0),
            ts.Move("settle", "close", on="answer"),
            ts.Move("close", "look", choose="There is another order."),
        ],
    )
    return ts.Engine(model, workflow=workflow, system=lambda turn: f"It is {turn.now:%A}.")


@dataclass
class Case:
    total: int = 0
    note: str = "none"


def engine_3(model, data=Case, **options):
    def book(seats: int) -> int:
        """Book seats."""
        return 10 * seats

    @ts.routine
    def collect(steps: ts.Steps) -> None:
        try:
            steps.wait_for("paid", timeout=60)
            steps.sleep(600)
        finally:
            steps.now()

    workflow = ts.Workflow(
        [
            ts.Form(book),
            ts.Phase("pay", tools=[collect], enter=[ts.call("collect")]),
            ts.Phase("late", say=lambda case: f"You owe {case.total}.", final=True),
        ],
        [
            ts.Move("book", "pay", after="book", set=lambda total: {"total": total}),
            ts.Move("pay", "late", timeout=300),
        ],
        data=data,
    )
    return ts.Engine(model, workflow=workflow, **options)


def test_the_fixtures_and_the_docs_have_every_event_type():
    types = {kind.__attrs_attrs__.type.default for kind in get_args(Event)}
    lines = b"".join(
        map(Path.read_bytes, (FIXTURE, FIXTURE_2, FIXTURE_3, GUIDED_3, UPGRADED))
    ).splitlines()
    assert {json.loads(line)["type"] for line in lines} == types
    page = (ROOT / "docs" / "journal-format.md").read_text(encoding="utf-8")
    assert types <= set(re.findall(r"^\| `(\w+)` \|", page, re.MULTILINE))


def test_version_1_loads():
    run = ts.load(FIXTURE)
    assert (run.state, run.final_result) == ("done", "You are welcome.")
    assert run.metadata == {"note": "a scripted run"}
    assert [(entry.tool, entry.error_type, entry.attempts) for entry in run.execution_history] == [
        ("find", None, 2),
        ("find", "BadArguments", 0),
        ("refund", None, 1),
        ("refund", "Denied", 0),
        *[("find", None, 1)] * 4,
        ("clock", None, 0),
    ]


def test_version_1_replays():
    assert ts.replay(FIXTURE, engine(ts.Scripted([]))) == ts.load(FIXTURE)


@pytest.mark.parametrize("fixture", [FIXTURE, FIXTURE_2, FIXTURE_3], ids="123")
def test_a_copy_of_each_version_is_the_same_as_the_original(tmp_path, fixture):
    ts.save(fixture, copy := tmp_path / "copy.jsonl")
    written, kept = (map(json.loads, path.read_bytes().splitlines()) for path in (copy, fixture))
    assert list(written) == list(kept)


def test_version_1_resumes(tmp_path):
    (copy := tmp_path / "copy.jsonl").write_bytes(FIXTURE.read_bytes())
    assert engine(ts.Scripted(["Bye."])).resume(copy, "Bye.") == ts.load(copy)


def test_version_1_resumes_under_a_workflow_in_its_first_phase(tmp_path):
    (copy := tmp_path / "copy.jsonl").write_bytes(FIXTURE.read_bytes())
    run = engine_2(ts.Scripted(["Bye."])).resume(copy, "Bye.")
    assert (run.state, run.phases) == ("done", ["look"])
    assert run == ts.load(copy)


def test_version_2_loads():
    run = ts.load(FIXTURE_2)
    assert (run.state, run.final_result) == ("done", "Goodbye.")
    assert run.phases == ["look", "settle", "close"]
    assert run.get_successful_tools() == ["find", "find", "settle"]
    steps = run.execution_history[2].steps
    assert [step.tool for step in steps] == ["steps.run", "steps.ask", "refund"]
    assert [step.tool for step in steps[0].steps] == ["find"]


def test_version_2_replays():
    assert ts.replay(FIXTURE_2, engine_2(ts.Scripted([]))) == ts.load(FIXTURE_2)


def test_version_2_resumes(tmp_path):
    (copy := tmp_path / "copy.jsonl").write_bytes(FIXTURE_2.read_bytes())
    run = engine_2(ts.Scripted(["Bye."])).resume(copy, "Bye.")
    assert (run.phase, run) == ("close", ts.load(copy))


def test_version_3_loads_and_replays():
    run = ts.load(FIXTURE_3)
    assert (run.phases, run.final_result) == (["book", "pay", "late"], "You owe 20.")
    assert run.data == {"total": 20, "note": "none"}
    assert [(each.tool, each.outcome) for each in run.writes] == [("book", "made")]
    assert ts.replay(FIXTURE_3, engine_3(ts.Scripted([]))) == run


def guided_engine(model):
    @ts.tool(read_only=True)
    def search(stage: str = "") -> list:
        """Search the orders, each with its "id"."""
        return [{"id": number, "stage": "Lost"} for number in (7, 8) if stage.title() == "Lost"]

    def refund(id: Annotated[int, ts.Id("order")]) -> None:
        """Refund an order."""

    return ts.Engine(model, [search, refund], guided=True)


def test_a_guided_plan_of_version_3_loads_replays_and_is_carried_out(tmp_path):
    engine, run = guided_engine(ts.Scripted([])), ts.load(GUIDED_3)
    assert ts.replay(GUIDED_3, engine) == run
    (copy := tmp_path / "copy.jsonl").write_bytes(GUIDED_3.read_bytes())
    run = engine.resume(copy, decisions={each.id: ts.Approve() for each in run.pending})
    assert [each.arguments for each in run.writes] == [{"id": 7}, {"id": 8}]


def test_a_journal_that_went_on_in_version_3_loads_and_replays():
    assert UPGRADED.read_bytes().startswith(FIXTURE_2.read_bytes())
    assert ts.replay(UPGRADED, engine_2(ts.Scripted([]))) == ts.load(UPGRADED)
