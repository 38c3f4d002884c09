"""A cancelled run cleans up once, and is over for good."""

import asyncio
from contextlib import suppress

import pytest
from bank import Bank, decide, pay, reasons
from scripting import scripted
from waiting import DAY, Puppet, assert_replays, note

import toolstate as ts

WAITS = {
    "question": lambda steps: steps.ask("Ready?"),
    "signal": lambda steps: steps.wait_for("paid"),
    "timer": lambda steps: steps.sleep(DAY),
    "approval": lambda steps: steps.call(SIGN, amount=30),
}
SIGN = Bank().tool(approval=True)


def booking(notes, wait=WAITS["signal"], **options):
    @ts.routine
    def inner(steps: ts.Steps) -> None:
        try:
            wait(steps)
        except ts.Cancelled:
            steps.call(notes.note, text="inner")
            raise

    @ts.routine
    def book(steps: ts.Steps) -> None:
        steps.call(notes.note, text="held")
        try:
            steps.call(inner)
            steps.call(notes.note, text="booked")
        finally:
            steps.call(notes.note, text="outer")

    return ts.Engine(Puppet(BOOK), [book], **options)


BOOK = ts.call("book")


@pytest.mark.parametrize("name", ["cancel", "acancel"])
@pytest.mark.parametrize("wait", WAITS.values(), ids=WAITS)
def test_a_cancel_cleans_up_from_the_inside_out_and_asks_no_model(notes, journal, wait, name):
    engine = booking(notes, wait)
    run = engine.run("Book.", journal=journal)
    assert notes == ["held"]
    run = getattr(engine, name)(run, "The customer left.")
    run = asyncio.run(run) if name == "acancel" else run
    assert (run.state, run.exhausted_reason) == ("exhausted", "cancelled")
    assert (notes, len(engine.model.requests)) == (["held", "inner", "outer"], 1)
    assert (run.pending, run.waits, run.due) == ([], [], None)
    assert "The customer left." in run.error
    assert ts.replay(journal, engine) == ts.load(journal) == run


def test_nothing_revives_a_cancelled_run(clock, notes, journal):
    engine = booking(notes, WAITS["approval"], clock=clock)
    [waiting] = engine.run("Book.", journal=journal).pending
    engine.cancel(journal)
    clock.now += 2 * DAY
    with pytest.raises(ts.ToolstateError):
        engine.resume(journal, decisions={waiting.id: ts.Approve()})
    with pytest.raises(ts.ToolstateError, match="cancel"):
        engine.resume(journal, "Go on after all.")
    for again in (engine.resume, engine.cancel):
        with suppress(ts.ToolstateError):
            again(journal)
    assert ts.load(journal).exhausted_reason == "cancelled"
    assert (notes, len(engine.model.requests)) == (["held", "inner", "outer"], 1)


def test_a_routine_that_swallows_the_cancel_does_not_save_the_run():
    @ts.routine
    def stubborn(steps: ts.Steps) -> str:
        with suppress(ts.Cancelled):
            steps.wait_for("paid")
        return "still here"

    engine = scripted([], [stubborn])
    assert engine.cancel(engine.run(ts.call("stubborn"))).exhausted_reason == "cancelled"


def test_a_cancel_reaches_a_routine_inside_a_sub_agent(notes):
    child = booking(notes)
    engine = scripted([ts.call("clerk", {"task": "Book."})], [child.as_tool("clerk", "Books.")])
    assert engine.cancel(engine.run("Book.")).exhausted_reason == "cancelled"
    assert (notes, len(child.model.requests)) == (["held", "inner", "outer"], 1)


def test_a_move_on_cancel_is_taken_after_the_clean_up(notes, journal):
    def page() -> None:
        notes.append("paged")

    phases = [
        ts.Phase("open"),
        ts.Phase("gone", private=[page], enter=[ts.call("page")], say="Bye."),
    ]
    engine = booking(notes, workflow=ts.Workflow(phases, [ts.Move("*", "gone", on="cancel")]))
    run = engine.cancel(engine.run("Book.", journal=journal))
    assert (run.phase, run.exhausted_reason) == ("gone", "cancelled")
    assert notes == ["held", "inner", "outer", "paged"]
    assert_replays(journal, engine)


def test_a_run_that_is_between_turns_can_be_cancelled(notes):
    engine = ts.Engine(Puppet(note("said")), [notes.note])
    assert engine.cancel(engine.run("Hi.")).exhausted_reason == "cancelled"


@pytest.mark.parametrize("fault", [TimeoutError, SystemExit])
def test_a_clean_up_that_is_interrupted_goes_on_and_still_ends_as_cancelled(notes, journal, fault):
    bank = Bank(fault)

    @ts.routine
    def book(steps: ts.Steps) -> None:
        try:
            steps.wait_for("paid")
        finally:
            steps.call(bank.pay, amount=30)
            steps.call(notes.note, text="released")

    engine = scripted([], [book])
    engine.run(BOOK, journal=journal)
    with suppress(SystemExit):
        engine.cancel(journal)
    run = engine.resume(journal)
    assert (reasons(run), notes) == (["unknown_outcome"], [])
    run = decide(engine, run, ts.Resolve("paid 30"))
    assert (run.exhausted_reason, bank.paid, notes) == ("cancelled", [30], ["released"])
    assert_replays(journal, engine)


@pytest.mark.parametrize("change", ["other steps", "removed"])
def test_a_run_whose_routine_has_changed_is_cancelled_and_names_its_writes(notes, journal, change):
    bank = Bank()

    @ts.routine
    def book(steps: ts.Steps) -> None:
        try:
            steps.call(bank.pay, amount=30)
            steps.wait_for("paid")
        finally:
            steps.call(notes.note, text="released")

    booking(notes).run("Book.", journal=journal)
    run = scripted([], [] if change == "removed" else [book]).cancel(journal)
    assert (run.exhausted_reason, notes, bank.paid) == ("cancelled", ["held"], [])
    assert "note" in run.error


def test_an_unknown_outcome_must_be_settled_before_a_cancel(journal):
    engine = ts.Engine(Puppet(pay(), pay()), [Bank(TimeoutError).pay])
    run = engine.run("Pay.", journal=journal)
    with pytest.raises(ts.ToolstateError, match="pay"):
        engine.cancel(journal)
    assert ts.load(journal) == run
    assert engine.cancel(decide(engine, run, ts.Resolve("paid"))).exhausted_reason == "cancelled"


def test_a_clean_up_may_wait_for_an_approval_and_a_second_cancel_leaves_it_alone(journal):
    bank = Bank()
    refund = bank.tool(approval=True)

    @ts.routine
    def order(steps: ts.Steps) -> None:
        try:
            steps.wait_for("shipped")
        finally:
            steps.call(refund, amount=30)

    engine = ts.Engine(None, [order])
    engine.run(ts.call("order"), journal=journal)
    [asked] = engine.cancel(journal, "No stock.").pending
    assert engine.cancel(journal).pending == [asked]
    run = engine.resume(journal, decisions={asked.id: ts.Approve()})
    assert (run.exhausted_reason, run.error, bank.paid) == ("cancelled", "No stock.", [30])
    assert ts.replay(journal, engine) == run
