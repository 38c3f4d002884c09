"""Journals that earlier releases recorded, each beside what its release said of it.

`loaded` is what the release showed of the journal. `goes_on` is what it did when it resumed it.
No file in tests/data/formats is ever to be written again.
"""

import json
import runpy
from pathlib import Path

import pytest

import toolstate as ts

DATA = Path(__file__).parents[2] / "data" / "formats"
ENGINES = runpy.run_path(str(Path(__file__).with_name("old_engines.py")))
Office, essentials = ENGINES["Office"], ENGINES["essentials"]
SAID = json.loads((DATA / "v1.json").read_bytes()) | json.loads((DATA / "v2.json").read_bytes())
# The first release called a second try an approval. Releases since then name the doubt.
SAID["v1-approved-and-timed-out"]["loaded"]["pending"][0][2] = "unknown_outcome"
OPEN = [name for name in SAID if "goes_on" in SAID[name]]
FINISHED = [name for name in SAID if name not in OPEN and "guided" not in name]


def engine_of(name, office):
    return getattr(office, SAID[name]["engine"])()


def contents(journal):
    if isinstance(journal, Path):
        return journal.read_bytes().splitlines()
    return list(journal.read())


def copy_into(journal, name):
    """Store the old records as they are, which `ts.save` need not do."""
    recorded = (DATA / f"{name}.jsonl").read_bytes()
    if isinstance(journal, Path):
        journal.write_bytes(recorded)
    else:
        with journal.lock():
            journal.append([json.loads(line) for line in recorded.splitlines()], 0, durable=True)
    return contents(journal)


@pytest.mark.parametrize("name", SAID)
def test_an_old_journal_opens_as_its_release_showed_it(name):
    run, said = ts.load(DATA / f"{name}.jsonl"), SAID[name]["loaded"]
    assert essentials(run) == said
    data = json.loads(json.dumps(run.to_dict()))
    for key in ("id", "state", "final_result", "exhausted_reason", "phases", "output"):
        assert data[key] == said[key]
    for key in ("pending", "execution_history", "transitions"):
        assert len(data[key]) == len(said[key])


@pytest.mark.parametrize("name", SAID)
def test_an_old_journal_replays_and_what_an_old_default_decided_stands(name):
    office, path = Office(), DATA / f"{name}.jsonl"
    assert ts.replay(path, engine_of(name, office)) == ts.load(path)
    assert not office.keys and not office.model.requests


@pytest.mark.parametrize("name", SAID)
def test_a_saved_copy_of_an_old_journal_opens_and_replays(name, tmp_path):
    copy = ts.save(DATA / f"{name}.jsonl", tmp_path / "copy.jsonl")
    assert essentials(copy) == SAID[name]["loaded"]
    assert ts.replay(tmp_path / "copy.jsonl", engine_of(name, Office())) == copy


@pytest.mark.parametrize("name", OPEN)
def test_an_old_run_that_was_left_open_goes_on_as_under_its_release(name, journal):
    old, plan = copy_into(journal, name), SAID[name]["goes_on"]
    office = Office([each if isinstance(each, str) else ts.call(*each) for each in plan["replies"]])
    engine = engine_of(name, office)

    run = engine.resume(journal)
    if run.pending:
        assert not office.keys
        decision = ts.Approve() if plan["answer"] is None else ts.Resolve(plan["answer"])
        run = engine.resume(journal, decisions={run.pending[0].id: decision})

    assert essentials(run) == plan["ended"]
    if plan["answer"] is None:  # After a question, the write is a new call with a new key.
        assert office.keys == plan["keys"]
    assert len(office.keys) == 1
    assert contents(journal)[: len(old)] == old
    assert ts.replay(journal, engine) == ts.load(journal) == run


@pytest.mark.parametrize("name", [name for name in OPEN if SAID[name]["loaded"]["pending"]])
def test_the_id_that_an_old_release_showed_to_a_person_still_decides(name, tmp_path):
    copy_into(journal := tmp_path / "run.jsonl", name)
    [[id, _, _]], office = SAID[name]["loaded"]["pending"], Office(["No.", "No.", "No."])
    run = engine_of(name, office).resume(journal, decisions={id: ts.Deny("Not today.")})
    assert (run.state, run.pending, office.keys) == ("done", [], [])


@pytest.mark.parametrize("name", FINISHED)
def test_an_old_run_that_was_finished_takes_another_turn(name, journal):
    old, office = copy_into(journal, name), Office(["You are welcome."])
    engine = engine_of(name, office)
    run = engine.resume(journal, "Thanks.")
    assert (run.id, run.final_result) == (SAID[name]["loaded"]["id"], "You are welcome.")
    assert not office.keys
    assert contents(journal)[: len(old)] == old
    assert ts.replay(journal, engine) == ts.load(journal) == run


@pytest.mark.parametrize(
    ("name", "writes"),
    [
        ("v1-three-tries", [("pay", "in_doubt")]),
        ("v2-three-tries", [("pay", "in_doubt")]),
        ("v2-approved-and-timed-out", [("pay", "in_doubt")]),
        ("v2-paid-again", [("pay", "in_doubt"), ("pay", "made")]),
        ("v2-child-exhausted-and-resumed", [("notify", "made"), ("pay", "made")]),
    ],
)
def test_an_old_run_lists_its_writes(name, writes):
    assert [(each.tool, each.outcome) for each in ts.load(DATA / f"{name}.jsonl").writes] == writes


def test_a_retry_that_an_old_default_had_scheduled_waits_for_a_person(tmp_path):
    paid = []
    lines = [
        {
            "type": "started",
            "data": {"messages": [{"role": "user", "parts": [{"type": "text", "text": "Pay."}]}]},
        },
        {
            "type": "replied",
            "data": {
                "reply": {
                    "parts": [{"type": "call", "name": "pay", "id": "a"}],
                    "stop_reason": "tool_use",
                }
            },
        },
        {
            "type": "call_started",
            "data": {"index": 0, "tool": "pay", "arguments": {}, "effect": "write"},
        },
        {
            "type": "call_ended",
            "data": {
                "index": 0,
                "tool": "pay",
                "will_retry": True,
                "outcome": {"error": "slow", "error_type": "TimeoutError", "recoverable": True},
            },
        },
    ]
    lines[0] |= {"format": "toolstate-journal", "version": 2, "run_id": "old"}
    stamped = [
        line | {"seq": seq, "time": "2026-01-05T09:00:00+00:00"} for seq, line in enumerate(lines)
    ]
    (journal := tmp_path / "old.jsonl").write_text(
        "".join(f"{json.dumps(line)}\n" for line in stamped)
    )
    pay = ts.tool(lambda: paid.append(1), name="pay")
    run = ts.Engine(ts.Scripted([]), [pay], retry=ts.Retry(base_delay=0)).resume(journal)
    assert ([each.reason for each in run.pending], paid) == (["unknown_outcome"], [])
