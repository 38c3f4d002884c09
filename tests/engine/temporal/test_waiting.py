"""Timers, signals, cancelling and moving, on real workers."""

import time
import uuid
from pathlib import Path

import pytest
from temporal_workers import PATIENCE, Site, call, script, until
from temporalio.api.enums.v1 import EventType

import toolstate as ts
from toolstate.states.errors import Conflict

SHOP = Path(__file__).with_name("shop.py")


@pytest.fixture(scope="module")
def site(temporal_address, tmp_path_factory):
    with Site(temporal_address, tmp_path_factory.mktemp("shop")) as site:
        site.add_worker(file=SHOP)
        yield site


@pytest.fixture
def key():
    return uuid.uuid4().hex


def begin(site, routine, **arguments):
    return site.temporal.start(ts.call(routine, arguments))


def signal(site, run, *what, **options):
    return site.temporal.signal(run, *what, timeout=PATIENCE, **options)


def queue_signal(site, run, *what):
    with pytest.raises(ts.ToolstateError, match="in time"):
        site.temporal.signal(run, *what, timeout=0)


def count(site, run, event_type):
    events = [event for history in site.histories(run.id) for event in history]
    return sum(event.event_type == event_type for event in events)


def test_a_finished_run_stays_open_for_its_signal_and_its_timer_and_then_closes(site, key):
    brief = ts.Temporal(site.address, task_queue=site.queue, keep_open=1)
    run = site.wait(brief.start(script([call("go_to_billed")]), data={"key": key}))
    assert (run.state, [each.name for each in run.waits]) == ("done", ["paid"])
    time.sleep(1.5)  # This is longer than keep_open.

    assert signal(site, run, "paid", 7, id="once").final_result == f"{key} paid 7."
    site.ask_temporal(run.id, lambda it: it.result())
    run = site.wait(run)
    assert (run.final_result, run.data) == ("Closed.", {"key": key, "cents": 7})
    assert count(site, run, EventType.EVENT_TYPE_WORKFLOW_EXECUTION_SIGNALED) == 1
    assert count(site, run, EventType.EVENT_TYPE_TIMER_FIRED) == 2  # The second is keep_open's.

    assert signal(site, run, "paid", 7, id="once") == run
    for late in (lambda: signal(site, run, "paid", 8), lambda: site.temporal.cancel(run)):
        with pytest.raises(Conflict, match="has closed"):
            late()


def test_first_data_that_does_not_fit_reaches_the_client(site):
    with pytest.raises(ts.ToolstateError, match="does not fit Case"):
        site.wait(site.temporal.start(script("ok"), data={"cents": "many"}))
    with pytest.raises(ts.ToolstateError, match="data takes a record or a dict"):
        site.temporal.start(script("ok"), data=7)


def test_signals_are_used_once_and_in_order_and_one_of_the_wrong_type_raises(site, key):
    run = site.wait(begin(site, "collect", key=key, count=2))
    with pytest.raises(ts.ToolstateError, match="does not fit its type"):
        signal(site, run, "cents", "many")
    assert site.wait(run) == run
    for cents, id in [(1, "a"), (1, "a"), (2, "b")]:
        run = signal(site, run, "cents", cents, id=id)
    assert run.output == [1, 2]


def test_signals_that_queue_behind_a_moving_run_survive_its_continuing_as_new(site, key):
    id = begin(site, "hoard", key=key)
    queue_signal(site, id, "cents", 1)
    run = signal(site, id, "cents", 2)
    assert (run.output, len(site.histories(id))) == (3, 2)


def test_cancelling_cleans_up_once_and_later_inputs_conflict(site, key):
    run = site.wait(begin(site, "collect", key=key))
    for _ in range(2):
        assert site.temporal.cancel(run, timeout=PATIENCE).exhausted_reason == "cancelled"
    assert len(site.traces("released", key)) == 1
    with pytest.raises(Conflict, match="has been cancelled") as caught:
        signal(site, run, "cents", 1)
    assert caught.value.run.exhausted_reason == "cancelled"


def test_a_run_that_is_always_due_can_be_cancelled(site):
    id = begin(site, "tick")
    until(lambda: sum(each.type == "woken" for each in site.temporal.load(id).events) > 2)
    assert site.temporal.cancel(id, timeout=PATIENCE).exhausted_reason == "cancelled"


def test_an_operator_moves_a_run(site):
    run = site.temporal.move(site.run("ok"), "billed", by="ada", timeout=PATIENCE)
    assert run.phase == "billed"
    with pytest.raises(ts.ToolstateError, match="nowhere"):
        site.temporal.move(run, "nowhere", timeout=PATIENCE)


def test_a_message_that_keeps_an_approval_is_answered_aside(site, key):
    run = site.run([call("refund", key=key)], "ok")
    kept = site.temporal.resume(run, script("Soon."), keep=True, timeout=PATIENCE)
    assert (kept.aside, kept.pending) == ("Soon.", run.pending)
    site.resume(run, decisions={run.pending[0].id: ts.Deny()})
    with pytest.raises(Conflict, match="already decided otherwise"):
        site.resume(run, decisions={run.pending[0].id: ts.Approve()})


def test_a_message_waits_for_the_calls_that_its_decision_sets_going(site, key):
    run = site.wait(begin(site, "confirm", key=key, seconds=3600))
    run = site.resume(run, "heard", decisions={run.pending[0].id: ts.Resolve("yes")})
    assert (run.final_result, run.execution_history[0].result) == ("heard", "yes")
    assert len(site.traces("paid", key)) == 1


def test_a_worker_with_a_naive_clock_refuses_an_input_and_says_why(temporal_address, tmp_path):
    with Site(temporal_address, tmp_path) as site:
        site.add_worker("naive", file=SHOP)
        with pytest.raises(ts.ToolstateError, match=r"did not take the input: .* aware datetime"):
            signal(site, site.start("ok"), "paid", 1)


def test_inputs_and_timers_keep_their_order_while_no_worker_is_up(temporal_address, tmp_path):
    with Site(temporal_address, tmp_path) as site:
        worker = site.add_worker(file=SHOP)
        site.run("ok")
        ids = [begin(site, "collect", key=key, seconds=8) for key in ("early", "late")]
        ids += [begin(site, "confirm", key=key, seconds=8) for key in ("told", "lapsed")]
        early, late, told, lapsed = runs = [site.wait(id) for id in ids]
        worker.kill()
        worker.wait(PATIENCE)

        queue_signal(site, early, "cents", 1)
        assert time.time() < early.due.timestamp()
        until(lambda: time.time() > max(run.due.timestamp() for run in runs))
        queue_signal(site, late, "cents", 2)
        site.add_worker(file=SHOP)

        assert site.resume(told, "heard").final_result == "heard"
        with pytest.raises(Conflict, match="has lapsed"):
            site.resume(lapsed, decisions={lapsed.pending[0].id: ts.Resolve("yes")})
        assert [len(site.traces("paid", key)) for key in ("told", "lapsed")] == [1, 1]
        early, late = site.resume(early), site.resume(late)
        assert (early.output, late.output) == ([1], [])
        assert late.events[-1].type == "signalled"  # It stays on the record, unused.
