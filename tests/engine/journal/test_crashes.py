"""A real process is killed, and another takes up its run."""

import signal

import pytest
from refund_shop import (
    ANSWER,
    RESULTS,
    WRITES,
    NestedShop,
    Shop,
    finish,
    processes,
    wait_for_the_server_to_notice,
)

import toolstate as ts

EVENTS, NESTED_EVENTS = 26, 39
NESTED_TOOLS = ("find_order", "restock", *WRITES)
STEPS = [*RESULTS, *(f"reply {round}" for round in range(4))]
INSIDE = [f"{when} {step}" for step in STEPS for when in ("before", "after")]


def kill(journal, ledger, point, kind=Shop):
    process = processes.Process(target=finish, args=(journal, ledger, point, kind))
    process.start()
    process.join()
    assert process.exitcode == -signal.SIGKILL
    if isinstance(journal, ts.Journal):
        wait_for_the_server_to_notice(journal)


def check_recovery(shop, journal):
    crashed, before = ts.load(journal), shop.ledger
    run = shop.finish(journal)

    assert run.final_result == ANSWER
    assert {entry.tool: entry.result for entry in run.execution_history} == RESULTS
    assert [shop.ledger.count(write) for write in WRITES] == [1, 1]
    ended = [e.tool for e in crashed.events if e.type == "call_ended" and not e.will_retry]
    replies = sum(event.type == "replied" for event in crashed.events)
    finished = {*ended, *(f"reply {round}" for round in range(replies))}
    assert not finished & set(shop.ledger[len(before) :])
    assert ts.replay(journal, shop.engine) == ts.load(journal) == run


def test_the_kills_cover_every_event(shop, tmp_path):
    assert len(NestedShop(tmp_path / "nested").finish(None).events) == NESTED_EVENTS
    assert len(shop.finish(None).events) == EVENTS


@pytest.mark.parametrize(
    "point", [*(f"event {seq}" for seq in range(EVENTS)), *INSIDE, "failing check_stock"]
)
def test_no_write_happens_twice_after_sigkill(shop, journal, tmp_path, point):
    kill(journal, tmp_path / "ledger", point)
    check_recovery(shop, journal)


@pytest.mark.parametrize(
    "point",
    [
        *(f"event {seq}" for seq in range(NESTED_EVENTS)),
        *(f"{when} {tool}" for tool in NESTED_TOOLS for when in ("before", "after")),
    ],
)
def test_no_write_of_a_routine_or_its_descendants_happens_twice(journal, tmp_path, point):
    kill(journal, tmp_path / "ledger", point, NestedShop)
    shop = NestedShop(tmp_path / "ledger")
    ended = [event.tool for event in ts.load(journal).events if event.type == "call_ended"]
    run = shop.finish(journal)
    assert (run.output, run.usage.requests) == (ANSWER, 4)
    once = {*WRITES, *ended} & set(NESTED_TOOLS)
    assert {shop.ledger.count(tool) for tool in once} == {1}
    assert ts.replay(journal, shop.engine) == ts.load(journal) == run


@pytest.mark.parametrize("point", INSIDE)
def test_no_write_happens_twice_after_ctrl_c(shop, tmp_path, point):
    def interrupt():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Shop(tmp_path / "ledger", point, interrupt).finish(tmp_path / "run.jsonl")
    check_recovery(shop, tmp_path / "run.jsonl")


def test_a_write_in_flight_waits_for_a_person_however_often_the_job_restarts(
    shop, journal, tmp_path
):
    kill(journal, tmp_path / "ledger", "after refund")
    (approval,) = [e.pending for e in ts.load(journal).events if e.type == "paused"]
    (pending,) = shop.start(journal).pending
    assert (pending.reason, pending.arguments) == ("unknown_outcome", {"amount": 30})
    assert shop.start(journal).pending == [pending]
    assert shop.engine.resume(journal, decisions={approval.id: ts.Approve()}).pending == [pending]
    with pytest.raises(ts.ToolstateError, match="unknown"):
        shop.engine.resume(journal, "Never mind")
    assert shop.ledger.count("refund") == 1


@pytest.mark.parametrize("tool", ["find_order", "restock"])
def test_a_read_or_an_idempotent_call_in_flight_runs_again(shop, tmp_path, tool):
    kill(tmp_path / "run.jsonl", tmp_path / "ledger", f"after {tool}")
    assert [each.reason for each in shop.start(tmp_path / "run.jsonl").pending] == ["approval"]
    assert shop.ledger.count(tool) == 2
