"""journal-v1.jsonl is a scripted run in format version 1. It is never to be written again."""

import json
import re
from pathlib import Path
from typing import get_args

import toolstate as ts
from toolstate.states.events import Event

ROOT = Path(__file__).parents[3]
FIXTURE = ROOT / "tests" / "data" / "journal-v1.jsonl"
ORDER = {"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]}


def engine(model, find=None, refund=None):
    tools = [
        ts.Tool("find", "Look up an order.", ORDER, find or dict, read_only=True),
        ts.Tool("refund", "Refund an order.", ORDER, refund or dict, approval=True),
    ]
    return ts.Engine(model, tools, system="You work at a shop.", retry=ts.Retry(base_delay=0.01))


def test_the_fixture_and_the_docs_have_every_event_type():
    types = {kind.__attrs_attrs__.type.default for kind in get_args(Event)}
    assert {json.loads(line)["type"] for line in FIXTURE.read_bytes().splitlines()} == types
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


def test_version_1_is_still_what_we_write(tmp_path):
    ts.save(FIXTURE, copy := tmp_path / "copy.jsonl")
    written, kept = (map(json.loads, path.read_bytes().splitlines()) for path in (copy, FIXTURE))
    assert list(written) == list(kept)


def test_version_1_resumes(tmp_path):
    (copy := tmp_path / "copy.jsonl").write_bytes(FIXTURE.read_bytes())
    assert engine(ts.Scripted(["Bye."])).resume(copy, "Bye.") == ts.load(copy)
