"""Rehearsals of runs that waited: for people, for signals and for timers."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import pytest

import toolstate as ts

HOUR = timedelta(hours=1)
REFUND = ts.call("refund", {"cents": 900})


class Clock:
    def __init__(self):
        self.now = datetime(2030, 1, 1, tzinfo=UTC)

    def __call__(self):
        return self.now


@dataclass
class Case:
    customer: str = "nobody"
    paid: int = 0


@ts.tool(approval=True)
def refund(cents: int, customer: str = "") -> str:
    return f"{cents} to {customer}"


@ts.tool(read_only=True)
def look() -> str:
    return "seen"


@ts.routine
def collect(steps: ts.Steps) -> int:
    steps.sleep(HOUR)
    return steps.wait_for("paid", int)


WORKFLOW = ts.Workflow(
    data=Case,
    phases=[
        ts.Phase("open", tools=[refund, collect], bind={"customer": "customer"}),
        ts.Phase("paid", tools=[look]),
        ts.Phase("late", say="Too late."),
    ],
    moves=[
        ts.Move("open", "paid", signal="paid", set=lambda cents: {"paid": cents}),
        ts.Move(["open", "paid"], "late", timeout=3 * HOUR),
    ],
)


@pytest.fixture
def clock():
    return Clock()


def desk(*script, clock=None):
    return ts.Engine(ts.Scripted(script), workflow=WORKFLOW, clock=clock)


def decide(engine, run, decision):
    return engine.resume(run, decisions={run.pending[0].id: decision})


def results(run):
    return [each.result if each.success else each.error_type for each in run.execution_history]


def test_the_first_data_and_an_edited_approval_come_again(tmp_path):
    engine = desk(REFUND, "Done.")
    old = engine.run("Refund", data=Case("ada"))
    old = decide(engine, old, ts.Approve(arguments={"cents": 5}, by="bo"))
    run = ts.rehearse(old, desk(REFUND, "Done."))
    assert (results(run), run.data) == (["5 to ada"], Case("ada"))
    assert [e.decision.by for e in run.events if e.type == "decided"] == ["bo"]
    assert not ts.diff(old, run)
    ts.save(run, tmp_path / "run.jsonl")
    assert ts.replay(tmp_path / "run.jsonl", desk()).state == "done"


def test_a_call_that_was_edited_has_no_result_if_no_one_is_asked_now():
    engine = ts.Engine(ts.Scripted([REFUND, "Done."]), [refund])
    old = decide(engine, engine.run("Refund"), ts.Approve(arguments={"cents": 5}))
    unasked = ts.Engine(ts.Scripted([REFUND, "Done."]), [ts.tool(refund, approval=False)])
    assert results(ts.rehearse(old, unasked)) == ["NotRecorded"]


def test_a_signal_and_a_timer_move_the_rehearsal_as_they_moved_the_run(clock):
    script = "Pay first.", ts.call("look"), "Thanks."
    engine = desk(*script, clock=clock)
    old = engine.run("Hello")
    clock.now += 2 * HOUR
    old = engine.signal(old, "paid", 40)
    clock.now += 3 * HOUR
    old = engine.resume(old)
    run = ts.rehearse(old, desk(*script))
    assert (run.phases, run.data.paid) == (["open", "paid", "late"], 40)
    assert not ts.diff(old, run)


def test_an_approval_that_lapsed_lapses_again(clock):
    engine = desk(REFUND, clock=clock)
    old = engine.run("Refund")
    clock.now += 4 * HOUR
    run = ts.rehearse(engine.resume(old), desk(REFUND))
    assert (results(run), run.final_result, run.writes) == (["Expired"], "Too late.", [])


def test_a_signal_that_a_routine_used_does_not_also_move_the_phase(clock):
    script = ts.call("collect"), "Got it."
    engine = desk(*script, clock=clock)
    old = engine.run("Collect")
    clock.now += HOUR
    old = engine.signal(engine.resume(old), "paid", 40)
    run = ts.rehearse(old, desk(*script))
    assert (results(run), run.phases, run.due) == ([40], ["open"], old.due)
    assert not ts.diff(old, run)


def test_a_cancelled_run_is_cancelled_again():
    engine = desk(REFUND)
    run = ts.rehearse(engine.cancel(engine.run("Refund"), "gone"), desk(REFUND))
    assert (run.exhausted_reason, run.error, run.writes) == ("cancelled", "gone", [])


def test_a_write_that_was_in_doubt_is_in_doubt_again():
    def pay() -> None:
        raise TimeoutError

    def shop():
        return ts.Engine(ts.Scripted([ts.call("pay"), "Perhaps."]), [pay])

    assert [each.outcome for each in ts.rehearse(shop().run("Pay"), shop()).writes] == ["in_doubt"]


def test_the_steps_of_a_routine_are_the_recorded_ones_so_the_rehearsal_replays(tmp_path):
    @ts.routine
    def survey(steps: ts.Steps) -> list:
        return [*steps.map(look, [{}, {}]), steps.ask("Why?")]

    def shop():
        return ts.Engine(ts.Scripted([ts.call("survey"), "Done."]), [survey])

    engine = shop()
    run = ts.rehearse(decide(engine, engine.run("Go"), ts.Resolve("So.")), shop())
    ts.save(run, tmp_path / "run.jsonl")
    assert results(ts.replay(tmp_path / "run.jsonl", shop())) == [["seen", "seen", "So."]]


def test_equal_calls_get_their_results_in_order_and_then_the_last_again():
    counter = iter(range(3))
    poll = ts.tool(lambda: next(counter), name="poll", read_only=True)
    old = ts.Engine(ts.Scripted([*[ts.call("poll")] * 3, "Done."]), [poll]).run("Poll")
    run = ts.rehearse(old, ts.Engine(ts.Scripted([*[ts.call("poll")] * 4, "Done."]), [poll]))
    assert results(run) == [0, 1, 2, 2]
