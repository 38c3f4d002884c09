"""A person's decision takes effect as it was meant, or raises."""

import itertools
from contextlib import suppress

import pytest
from bank import DELEGATE, FINE, Bank, clerk_with, decide, pay, reasons, settle, settling
from scripting import add, scripted, text_of

import toolstate as ts

DECISIONS = {"approve": ts.Approve(), "deny": ts.Deny("No."), "resolve": ts.Resolve("paid 30")}
at_any_depth = pytest.mark.parametrize(
    "call", [pay(), settle(), DELEGATE], ids=["call", "step", "child"]
)


def office(bank, *replies, **options):
    tool = bank.tool(approval=True, **options)
    clerk = clerk_with([tool], [pay(), *FINE])
    return scripted([*replies, *FINE], [tool, settling(tool), clerk])


@at_any_depth
def test_a_message_does_not_override_an_approval_that_a_crash_left_unused(tmp_path, call):
    bank, journal = Bank(), tmp_path / "run.jsonl"
    engine = office(bank, call)
    decide(engine, engine.run("Pay.", journal=journal), ts.Approve(by="the reviewer"))
    lines = journal.read_bytes().splitlines(keepends=True)
    approved = next(at for at, line in enumerate(lines) if b"the reviewer" in line)
    journal.write_bytes(b"".join(lines[: approved + 1]))
    bank.paid.clear()

    with suppress(ts.ToolstateError):
        engine.resume(journal, "Did it go through?")
    run = engine.resume(journal)
    assert (bank.paid, run.execution_history[0].success) == ([30], True)
    assert ts.replay(journal, engine) == run


@at_any_depth
@pytest.mark.parametrize("late", ["approve", "resolve"])
def test_a_decision_that_comes_after_a_message_raises(tmp_path, call, late):
    engine = office(bank := Bank(), call)
    [waiting] = engine.run("Pay.", journal=(journal := tmp_path / "run.jsonl")).pending
    run = engine.resume(journal, "Never mind.")
    with pytest.raises(ts.ToolstateError, match=waiting.id):
        engine.resume(journal, decisions={waiting.id: DECISIONS[late]})
    assert (bank.paid, ts.load(journal)) == ([], run)


@at_any_depth
@pytest.mark.parametrize(("first", "second"), list(itertools.product(DECISIONS, repeat=2)))
def test_a_second_decision_is_harmless_if_it_is_the_same_and_raises_if_not(
    tmp_path, call, first, second
):
    engine = office(bank := Bank(), call)
    [waiting] = engine.run("Pay.", journal=(journal := tmp_path / "run.jsonl")).pending
    run = engine.resume(journal, decisions={waiting.id: DECISIONS[first]})
    if first == second:
        assert engine.resume(journal, decisions={waiting.id: DECISIONS[second]}) == run
    else:
        with pytest.raises(ts.ToolstateError, match=waiting.id):
            engine.resume(journal, decisions={waiting.id: DECISIONS[second]})
    assert (bank.paid, ts.load(journal)) == ([30] if first == "approve" else [], run)


@pytest.mark.parametrize("edited", [False, True], ids=["resolve", "approve"])
def test_a_second_decision_of_the_same_kind_with_another_value_raises(edited):
    def decision(amount):
        return ts.Approve(arguments={"amount": amount}) if edited else ts.Resolve(f"paid {amount}")

    engine = office(Bank(), pay())
    paused = engine.run("Pay.")
    run = decide(engine, paused, decision(20))
    with pytest.raises(ts.ToolstateError):
        engine.resume(run, decisions={paused.pending[0].id: decision(25)})


class Airline:
    def __init__(self, *replies, book_needs_approval=False):
        self.done = []

        @ts.tool(approval=True)
        def cancel_flight(id: str, fee: int = 200) -> int:
            self.done.append(("cancel", fee))
            return fee

        @ts.tool(approval=book_needs_approval)
        def book_flight(id: str) -> None:
            self.done.append(("book", id))

        self.engine = scripted([*replies, *FINE], [cancel_flight, book_flight, add])


CANCEL, BOOK = ts.call("cancel_flight", {"id": "F1"}), ts.call("book_flight", {"id": "F2"})


def test_a_pending_call_shows_the_defaults_that_it_will_run_with(driver):
    [waiting] = driver.run(Airline(CANCEL).engine).pending
    assert waiting.arguments == {"id": "F1", "fee": 200}


def test_a_resolution_of_the_wrong_type_raises_and_the_call_stays_pending(driver):
    engine = Airline(CANCEL).engine
    paused = driver.run(engine)
    with pytest.raises(ts.ToolstateError, match="cancel_flight"):
        driver.decide(engine, ts.Resolve("two hundred"))
    assert ts.load(driver.journal) == paused
    assert driver.decide(engine, ts.Resolve(200)).execution_history[0].result == 200


def test_a_denial_refuses_the_later_writes_of_its_reply_and_not_the_reads(driver):
    airline = Airline([CANCEL, BOOK, ts.call("add", {"a": 1, "b": 2})])
    driver.run(airline.engine)
    run = driver.decide(airline.engine, ts.Deny("Keep it."))
    assert (airline.done, run.state, run.get_successful_tools()) == ([], "done", ["add"])


def test_a_denial_refuses_a_later_routine_that_writes():
    engine = office(bank := Bank(), [pay(), ts.call("other", {"amount": 5})])
    other = Bank()
    engine = engine.replace(tools=[*engine.tools, settling(other.pay, name="other")])
    decide(engine, engine.run("Pay."), ts.Deny("No."))
    assert bank.paid == other.paid == []


def test_a_denial_leaves_a_later_write_to_its_own_approval():
    airline = Airline([CANCEL, BOOK], book_needs_approval=True)
    run = airline.engine.run("Change my flight.")
    run = airline.engine.resume(run, decisions={run.pending[0].id: ts.Deny("Keep it.")})
    decide(airline.engine, run, ts.Approve())
    assert airline.done == [("book", "F2")]


def test_a_denial_does_not_reach_into_the_next_reply():
    airline = Airline(CANCEL, BOOK)
    decide(airline.engine, airline.engine.run("Change my flight."), ts.Deny("Keep it."))
    assert airline.done == [("book", "F2")]


@at_any_depth
def test_a_reviewer_can_correct_an_argument(driver, call):
    engine = office(bank := Bank(), call)
    driver.run(engine)
    run = driver.decide(engine, ts.Approve(arguments={"amount": "25"}))
    assert (run.state, bank.paid) == ("done", [25])
    assert [(each.arguments, each.outcome) for each in run.writes] == [({"amount": 25}, "made")]


def test_the_model_is_told_of_a_correction():
    airline = Airline(CANCEL)
    run = airline.engine.run("Cancel my flight.")
    run = decide(airline.engine, run, ts.Approve(arguments={"id": "F9173", "fee": 0}))
    assert airline.done == [("cancel", 0)]
    assert run.execution_history[0].arguments == {"id": "F9173", "fee": 0}
    assert "F9173" in text_of(airline.engine.model.requests[-1])


@pytest.mark.parametrize(
    ("arguments", "cause"), [({"amount": "lots"}, "amount"), ({"amount": 5, "tip": 1}, "tip")]
)
def test_a_correction_that_does_not_fit_raises_and_the_call_stays_pending(driver, arguments, cause):
    engine = office(bank := Bank(), pay())
    driver.run(engine)
    with pytest.raises(ts.ToolstateError, match=cause):
        driver.decide(engine, ts.Approve(arguments=arguments))
    assert (bank.paid, reasons(ts.load(driver.journal))) == ([], ["approval"])


def test_a_correction_is_guarded():
    bank, seen = Bank(), []

    def at_most_50(arguments, history):
        seen.append(arguments["amount"])
        return "Too much." if arguments["amount"] > 50 else None

    engine = office(bank, pay(), guard=at_most_50)
    run = engine.run("Pay.")
    with suppress(ts.ToolstateError):
        decide(engine, run, ts.Approve(arguments={"amount": 500}))
    assert (bank.paid, 500 in seen) == ([], True)
