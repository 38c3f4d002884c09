"""A timer blocks nothing, and fires once when a run is next taken up."""

from datetime import datetime, timedelta

import pytest
from bank import Bank, decide, pay, reasons, settle
from scripting import scripted
from waiting import DAY, HOUR, MINUTE, START, Puppet, assert_replays, note, waits

import toolstate as ts


def shop(clock, notes, *will, tools=(), timeout=DAY, moves=()):
    phases = [
        ts.Phase("open", tools=tools),
        ts.Phase("late", tools=[notes.note], enter=[note("late")]),
    ]
    workflow = ts.Workflow(phases, [ts.Move("open", "late", timeout=timeout), *moves])
    return ts.Engine(Puppet(*will), workflow=workflow, clock=clock)


@pytest.mark.parametrize("timeout", [DAY, 86400, 86400.0], ids=repr)
def test_a_timeout_moves_the_run_once_and_the_new_phase_takes_a_turn(driver, clock, notes, timeout):
    engine = shop(clock, notes, "Hello.", "You are late.", timeout=timeout)
    run = driver.run(engine)
    assert (run.state, run.pending, run.due) == ("done", [], START + DAY)
    assert [(each.kind, each.due) for each in run.waits] == [("timer", START + DAY)]
    assert ts.load(driver.journal).due == START + DAY

    clock.now = START + DAY - MINUTE
    assert driver.resume(engine) == run
    clock.now = START + DAY
    run = driver.resume(engine)
    assert (run.phase, run.final_result, run.due, run.waits) == ("late", "You are late.", None, [])
    clock.now += 30 * DAY
    assert (driver.resume(engine), notes) == (run, ["late"])


def test_a_message_neither_restarts_a_timer_nor_is_answered_aside(driver, clock, notes):
    engine = shop(clock, notes, "Hello.", "Not yet.")
    driver.run(engine)
    clock.now += HOUR
    run = driver.resume(engine, "Any news?")
    assert (run.final_result, run.aside, run.due) == ("Not yet.", None, START + DAY)


def test_a_timer_starts_afresh_at_each_entry(driver, clock, notes):
    engine = shop(clock, notes, moves=[ts.Move("late", "open", signal="reopen")])
    driver.run(engine)
    clock.now += DAY
    driver.resume(engine)
    clock.now += HOUR
    assert engine.signal(driver.journal, "reopen").due == START + 2 * DAY + HOUR


def test_a_timer_fires_before_a_message_is_taken(driver, clock, notes):
    bank = Bank()
    engine = shop(clock, notes, tools=[bank.pay])
    driver.run(engine)
    clock.now += 2 * DAY
    engine.model.will = [pay()]
    run = driver.resume(engine, "Pay now.")
    assert (run.phase, bank.paid) == ("late", [])
    assert "Pay now." in [each.text for each in run.messages]


def test_a_timer_fires_before_a_signal_is_taken(clock):
    phases = [ts.Phase(name, say=name) for name in ("open", "paid", "late")]
    moves = [ts.Move("open", "paid", signal="paid"), ts.Move("open", "late", timeout=DAY)]
    engine = ts.Engine(Puppet(), workflow=ts.Workflow(phases, moves), clock=clock)
    run = engine.run("Hi.")
    clock.now += 2 * DAY
    assert engine.signal(run, "paid").phases == ["open", "late"]


@pytest.mark.parametrize("fired", [True, False], ids=["fired", "only due"])
def test_an_approval_lapses_at_a_timeout(clock, notes, journal, fired):
    bank = Bank()
    engine = shop(clock, notes, pay(), tools=[bank.tool(approval=True)])
    run = engine.run("Pay.", journal=journal)
    assert sorted(waits(run)) == ["approval", "timer"]
    clock.now += DAY
    if fired:
        engine.resume(journal)
    with pytest.raises(ts.ToolstateError, match=run.pending[0].id):
        engine.resume(journal, decisions={run.pending[0].id: ts.Approve()})
    run = engine.resume(journal)
    assert (run.phase, run.pending, bank.paid, notes) == ("late", [], [], ["late"])
    assert_replays(journal, engine)


def test_a_timeout_cancels_a_waiting_routine_before_the_new_phase_is_entered(driver, clock, notes):
    def release() -> None:
        notes.append("released")

    @ts.routine(name="settle")
    def asking(amount: int, steps: ts.Steps) -> bool:
        try:
            return steps.ask("Pay it?", bool)
        finally:
            steps.call(release)

    engine = shop(clock, notes, settle(), tools=[asking])
    assert (reasons(driver.run(engine)), notes) == (["question"], [])
    clock.now += DAY
    run = driver.resume(engine)
    assert (run.state, run.pending, notes) == ("done", [], ["released", "late"])


def test_a_timeout_waits_while_an_outcome_is_unknown(clock, notes, journal):
    engine = shop(clock, notes, pay(), pay(), tools=[Bank(TimeoutError).pay])
    engine.run("Pay.", journal=journal)
    clock.now += 2 * DAY
    run = engine.resume(journal)
    assert (run.phase, reasons(run)) == ("open", ["unknown_outcome"])
    decide(engine, run, ts.Resolve("paid 30"))
    assert (engine.resume(journal).phase, notes) == ("late", ["late"])


def napping(clock, notes, duration=HOUR):
    @ts.routine
    def nap(steps: ts.Steps) -> list[str]:
        times = [steps.now()]
        for turn in range(2):
            steps.sleep(duration)
            times.append(steps.now())
            steps.call(notes.note, text=f"woke {turn}")
        return [str(each - START) for each in times]

    return scripted([], [nap], clock=clock)


def test_a_routine_sleeps_durably_and_keeps_the_times_that_it_read(driver, clock, notes):
    engine = napping(clock, notes)
    run = driver.run(engine, ts.call("nap"))
    assert (run.pending, waits(run), run.due) == ([], ["timer"], START + HOUR)
    clock.now += HOUR
    assert (driver.resume(engine).due, notes) == (START + 2 * HOUR, ["woke 0"])
    clock.now += HOUR
    run = driver.resume(engine)
    assert (run.output, run.due) == (["0:00:00", "1:00:00", "2:00:00"], None)
    assert notes == ["woke 0", "woke 1"]


def test_a_routine_can_sleep_for_no_time(clock, notes):
    engine = napping(clock, notes, 0)
    run = engine.resume(engine.resume(engine.run(ts.call("nap"))))
    assert (run.state, notes) == ("done", ["woke 0", "woke 1"])


def test_due_is_the_earliest_of_the_timers(clock, notes):
    engine = shop(clock, notes, ts.call("nap"), tools=list(napping(clock, notes).tools))
    run = engine.run("Rest.")
    assert run.due == START + HOUR
    assert sorted(each.due for each in run.waits) == [START + HOUR, START + DAY]


def test_a_clock_that_steps_back_fires_nothing_twice_and_takes_nothing_back(driver, clock, notes):
    engine = napping(clock, notes)
    driver.run(engine, ts.call("nap"))
    for hours in (1, -5, 0, 1):
        clock.now = START + hours * HOUR
        assert (driver.resume(engine).due, notes) == (START + 2 * HOUR, ["woke 0"])


def test_a_clock_that_steps_back_does_not_undo_a_timeout(driver, clock, notes):
    engine = shop(clock, notes)
    driver.run(engine)
    for days in (1, 0, 1):
        clock.now = START + days * DAY
        assert (driver.resume(engine).phases, notes) == (["open", "late"], ["late"])


def test_a_question_expires_and_a_late_answer_raises(clock, journal):
    @ts.routine
    def ask(steps: ts.Steps) -> str:
        try:
            return steps.ask("Which colour?", timeout=HOUR)
        except ts.Expired as error:
            return f"expired: {isinstance(error, ts.StepFailed)}"

    engine = scripted([], [ask], clock=clock)
    assert decide(engine, engine.run(ts.call("ask")), ts.Resolve("red")).output == "red"
    run = engine.run(ts.call("ask"), journal=journal)
    assert (reasons(run), run.due) == (["question"], START + HOUR)
    clock.now += HOUR
    with pytest.raises(ts.ToolstateError, match=run.pending[0].id):
        engine.resume(journal, decisions={run.pending[0].id: ts.Resolve("red")})
    assert engine.resume(journal).output == "expired: True"
    assert_replays(journal, engine)


def test_time_spent_asleep_does_not_count_against_max_seconds(clock, notes):
    engine = napping(clock, notes).replace(limits=ts.Limits(max_seconds=60))
    run = engine.run(ts.call("nap"))
    for _ in range(2):
        clock.now += HOUR
        run = engine.resume(run)
    assert run.state == "done"


def test_a_clock_without_a_time_zone_is_refused(notes):
    with pytest.raises(ts.ToolstateError, match=r"aware|naive|time ?zone"):
        shop(lambda: datetime(2030, 1, 7), notes).run("Hi.")


@pytest.mark.parametrize("duration", [-5, timedelta(seconds=-5)], ids=repr)
@pytest.mark.parametrize("place", ["move", "sleep", "wait_for", "ask"])
def test_a_negative_duration_is_refused(clock, place, duration):
    @ts.routine
    def wait(steps: ts.Steps) -> None:
        if place == "sleep":
            steps.sleep(duration)
        else:
            getattr(steps, place)("paid", timeout=duration)

    with pytest.raises(ts.ToolstateError, match=r"negative|-5"):
        if place == "move":
            ts.Workflow([ts.Phase("a"), ts.Phase("b")], [ts.Move("a", "b", timeout=duration)])
        else:
            scripted([], [wait], clock=clock).run(ts.call("wait")).raise_for_state()
