"""Each fixture is a scripted run in one version of the format. None is ever to be written again."""

import json
import re
from pathlib import Path
from typing import get_args

import pytest

import toolstate as ts
from toolstate.states.events import Event

ROOT = Path(__file__).parents[3]
FIXTURE = ROOT / "tests" / "data" / "journal-v1.jsonl"
FIXTURE_2 = ROOT / "tests" / "data" / "journal-v2.jsonl"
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


def test_the_fixtures_and_the_docs_have_every_event_type():
    types = {kind.__attrs_attrs__.type.default for kind in get_args(Event)}
    lines = (FIXTURE.read_bytes() + FIXTURE_2.read_bytes()).splitlines()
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


@pytest.mark.parametrize("fixture", [FIXTURE, FIXTURE_2], ids=["1", "2"])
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
