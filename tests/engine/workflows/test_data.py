"""A workflow holds data, which only its moves change."""

from dataclasses import dataclass, field
from datetime import date
from typing import NamedTuple

import attrs
import pydantic
import pytest
from bank import FINE, Bank, decide, pay, reasons
from scripting import echo, scripted, text_of
from waiting import START, note, offered

import toolstate as ts


@dataclass
class Case:
    customer: str | None = None
    tries: int = 0
    seen: list[str] = field(default_factory=list)
    day: date | None = None


class Desk:
    """Three wrong PINs lock the desk. The right one lets the model refund that customer."""

    def __init__(self, *replies, approval=False):
        self.tried, self.refunded = [], []

        @ts.tool(read_only=True)
        def verify(pin: int) -> str | None:
            self.tried.append(pin)
            return "C-1" if pin == 7 else None

        @ts.tool(approval=approval)
        def refund(order: str, customer_id: str) -> None:
            self.refunded.append((order, customer_id))

        phases = [
            ts.Phase("identify", "Verify the customer.", tools=[verify]),
            ts.Phase(
                "resolve",
                lambda case: f"Help {case.customer}.",
                tools=[refund, echo],
                bind={"customer_id": "customer"},
            ),
            ts.Phase("locked", say="Please call us.", final=True),
        ]
        moves = [
            ts.Move(
                "identify",
                "resolve",
                after="verify",
                when=lambda id: id is not None,
                set=lambda id: {"customer": id},
            ),
            ts.Move("identify", "locked", after="verify", when=lambda id, case: case.tries == 2),
            ts.Move(
                "identify", None, after="verify", set=lambda id, case: {"tries": case.tries + 1}
            ),
            ts.Move("*", "identify", choose="Another customer is speaking."),
        ]
        workflow = ts.Workflow(data=Case, phases=phases, moves=moves)
        self.engine = scripted([*replies, *FINE], workflow=workflow)
        self.requests = self.engine.model.requests


def guess(pin):
    return ts.call("verify", {"pin": pin})


def gives(value):
    return ts.call("echo", {"value": value})


def flow(replies, *moves, data=Case, first=None, second=None, **options):
    """An engine with the phases `first` and `second`, each made with these options."""
    phases = [ts.Phase("first", **{"tools": [echo], **(first or {})})]
    if any(move.dest == "second" for move in moves):
        phases.append(ts.Phase("second", **(second or {})))
    workflow = ts.Workflow(data=data, phases=phases, moves=moves)
    return scripted([*replies, *FINE], workflow=workflow, **options)


REFUND = ts.call("refund", {"order": "A-7"})
ONWARD = {"source": "first", "dest": "second", "after": "echo"}


def test_moves_set_the_data_that_instructions_and_tools_then_get(driver):
    desk = Desk(guess(1), guess(7), [REFUND, gives(1)])
    run = driver.run(desk.engine)
    assert (run.phases, run.data) == (["identify", "resolve"], Case("C-1", 1))
    assert (desk.refunded, run.execution_history[-1].result) == ([("A-7", "C-1")], 1)
    assert "Help C-1." in text_of(desk.requests[-1])
    loaded = ts.load(driver.journal).data
    assert (loaded["customer"], loaded["tries"]) == ("C-1", 1)


def test_wrong_guesses_count_across_turns_and_then_no_model_is_asked(driver):
    desk = Desk(guess(1), "Again?", guess(2), "Again?", guess(3))
    driver.run(desk.engine)
    assert driver.resume(desk.engine, "It is 2.").data.tries == 2
    for message in ("It is 3.", "It is 7.", "I am someone else."):
        run = driver.resume(desk.engine, message)
        assert (run.state, run.phase, run.final_result) == ("done", "locked", "Please call us.")
    assert (desk.tried, len(desk.requests)) == ([1, 2, 3], 5)


@pytest.mark.parametrize(("first", "phase"), [(1, "locked"), (5, "resolve")])
def test_each_guess_in_one_reply_counts(driver, first, phase):
    desk = Desk([guess(pin) for pin in range(first, 50)])
    assert (driver.run(desk.engine).phase, desk.tried) == (phase, [first, first + 1, first + 2])


def test_a_fork_has_the_data_of_its_own_moment(tmp_path, journal):
    run = Desk(guess(1), guess(2), guess(3)).engine.run("Hi.", journal=journal)
    forks = [ts.fork(journal, tmp_path / str(at), at=at) for at in range(len(run.transitions) + 1)]
    tries = [Desk().engine.resume(fork).data.tries for fork in forks]
    assert (tries[0], tries[-1], sorted(tries), 1 in tries) == (0, 2, tries, True)


@attrs.define
class AttrsCase:
    tries: int = 0


class ModelCase(pydantic.BaseModel):
    tries: int = 0


class TupleCase(NamedTuple):
    tries: int = 0


@pytest.mark.parametrize("kind", [Case, AttrsCase, ModelCase, TupleCase])
def test_the_data_is_any_record_and_a_run_may_be_given_its_first_value(driver, kind):
    count = ts.Move("first", None, after="echo", set=lambda n, data: {"tries": data.tries + n})
    assert driver.run(flow([], count, data=kind)).data == kind()
    given = kind(tries=40)
    assert driver.run(flow([gives(2)], count, data=kind), data=given).data == kind(tries=42)
    assert given == kind(tries=40)


def test_a_field_has_its_declared_type_in_rules_and_is_json_after_loading(driver):
    moves = [
        ts.Move("first", None, after="echo", set=lambda day: {"day": day}),
        ts.Move("first", "second", on="answer", when=lambda text, case: case.day.year == 2030),
    ]
    run = driver.run(flow([gives("2030-01-07")], *moves))
    assert (run.phase, run.data.day) == ("second", date(2030, 1, 7))
    assert ts.load(driver.journal).data["day"] == "2030-01-07"


def test_a_first_value_of_the_wrong_type_is_refused_before_anything_runs():
    engine = flow([])
    with pytest.raises(ts.ToolstateError, match="tries"):
        engine.run("Hi.", data=Case(tries="many"))
    assert not engine.model.requests


def test_only_set_changes_the_data(driver):
    def meddle(value, case):
        case.seen.append("by a rule")
        case.tries = 99
        return False

    engine = flow([gives(1), "One.", gives(2)], ts.Move(**ONWARD, when=meddle))
    run = driver.run(engine)
    assert run.data == Case()
    run.data.seen.append("by the caller")
    assert engine.resume(run, "Again.").data == Case()


def test_a_move_that_stays_does_not_enter_the_phase_again(driver, notes):
    count = ts.Move("first", None, after="echo", set=lambda n: {"tries": n})
    first = {"tools": [echo, notes.note], "enter": [note("entered")]}
    run = driver.run(flow([gives(1), gives(2)], count, first=first))
    assert (run.phases, run.data.tries, notes) == (["first"], 2, ["entered"])


def test_a_choice_is_hidden_and_refused_while_its_when_is_false(driver):
    given = []

    def ready(value, case):
        given.append(value)
        return case.tries > 0

    moves = [
        ts.Move("first", None, after="echo", set=lambda n: {"tries": n}),
        ts.Move("first", "second", choose="Go on.", when=ready, set=lambda _: {"customer": "C-1"}),
    ]
    engine = flow([ts.call("go_to_second"), gives(1), ts.call("go_to_second")], *moves)
    run = driver.run(engine)
    shown = ["go_to_second" in offered(each) for each in engine.model.requests[:3]]
    assert (shown, set(given)) == ([False, False, True], {None})
    assert [each.success for each in run.execution_history] == [False, True, True]
    assert (run.phase, run.data) == ("second", Case("C-1", 1))


@pytest.mark.parametrize("dest", ["second", None])
@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        (lambda value: {"customer": "C-1", "tries": "many"}, "tries"),
        (lambda value: {"customer": "C-1", "colour": "red"}, "colour"),
        (lambda value: {"tries": None}, "tries"),
        (lambda value: ["tries", 1], "first"),
        (lambda value: {}["missing"], "KeyError"),
    ],
    ids=["wrong type", "no such field", "None", "no dict", "raises"],
)
def test_a_bad_set_changes_nothing_and_names_the_move_and_the_cause(driver, changes, cause, dest):
    run = driver.run(flow([gives(1)], ts.Move("first", dest, after="echo", set=changes)))
    assert (run.exhausted_reason, run.phases, run.data) == ("bad_rule", ["first"], Case())
    assert cause in run.error and "first" in run.error

    mended = flow([], ts.Move("first", dest, after="echo", set=lambda n: {"tries": n}))
    run = mended.resume(driver.journal)
    assert (run.state, run.phase, run.data.tries) == ("done", dest or "first", 1)


@pytest.mark.parametrize("part", ["instructions", "enter", "say"])
def test_a_function_of_the_data_that_raises_is_a_bad_rule(driver, part):
    engine = flow([gives(1)], ts.Move(**ONWARD), second={part: lambda case: {}["missing"]})
    run = driver.run(engine)
    assert (run.exhausted_reason, len(engine.model.requests)) == ("bad_rule", 1)
    assert "second" in run.error and "KeyError" in run.error


def test_enter_and_say_may_be_functions_of_the_data_as_the_move_left_it(driver, notes):
    second = {
        "tools": [notes.note],
        "enter": lambda case: [note(f"Paged for {case.customer}")],
        "say": lambda case: f"Goodbye, {case.customer}.",
    }
    engine = flow([gives("Ada")], ts.Move(**ONWARD, set=lambda id: {"customer": id}), second=second)
    assert driver.run(engine).final_result == "Goodbye, Ada."
    assert driver.resume(engine, "Hello?").final_result == "Goodbye, Ada."
    assert (notes, len(engine.model.requests)) == (["Paged for Ada"], 1)


FAILED = {"failed": "pay", "set": lambda error: {"customer": error}}


def test_a_failed_move_is_taken_after_the_last_try_and_gets_the_text_of_the_error(driver):
    bank = Bank(*[TimeoutError("the bank is slow")] * 3)
    move = ts.Move("first", "second", **FAILED)
    run = driver.run(flow([pay()], move, first={"tools": [bank.tool(read_only=True)]}))
    assert (run.phases, len(bank.paid)) == (["first", "second"], 3)
    assert "the bank is slow" in run.data.customer


@pytest.mark.parametrize(
    ("fault", "phase"), [(ValueError, "second"), (TimeoutError, "first"), (None, "first")]
)
def test_a_failed_move_is_not_taken_for_a_write_in_doubt_or_a_success(fault, phase):
    move = ts.Move("first", "second", **FAILED)
    assert flow([pay()], move, first={"tools": [Bank(fault).pay]}).run("Pay.").phase == phase


def test_a_failure_in_enter_takes_a_failed_move_or_else_ends_the_turn(driver):
    def first():
        return {"tools": [Bank(ValueError("no funds")).pay], "enter": [pay()]}

    assert (
        driver.run(flow([], ts.Move("first", "second", **FAILED), first=first())).phase == "second"
    )
    run = driver.run(engine := flow([], first=first()))
    assert (run.exhausted_reason, engine.model.requests) == ("call_failed", [])
    assert "no funds" in run.error


def test_the_model_neither_sees_nor_sets_a_bound_parameter():
    desk = Desk(guess(7), ts.call("refund", {"order": "A-9", "customer_id": "C-9"}), REFUND)
    desk.engine.run("Hi.")
    [shown] = [each.parameters for each in desk.requests[1].tools if each.name == "refund"]
    assert (list(shown["properties"]), shown["required"]) == (["order"], ["order"])
    assert {customer for _, customer in desk.refunded} == {"C-1"}


def test_a_reviewer_sees_the_bound_value():
    desk = Desk(guess(7), REFUND, approval=True)
    run = desk.engine.run("Hi.")
    assert reasons(run) == ["approval"]
    assert run.pending[0].arguments == {"order": "A-7", "customer_id": "C-1"}
    decide(desk.engine, run, ts.Approve())
    assert desk.refunded == [("A-7", "C-1")]


@pytest.mark.parametrize("customer", [None, "C-1", "$[0]"])
def test_a_bound_call_gets_the_field_as_it_is_and_is_refused_while_that_is_none(customer):
    got = []

    def greet(customer_id: str | None = None) -> None:
        got.append(customer_id)

    first = {"tools": [greet, echo], "bind": {"customer_id": "customer"}}
    run = flow([gives("other"), ts.call("greet")], first=first).run("Hi.", data=Case(customer))
    assert got == ([] if customer is None else [customer])
    assert run.execution_history[1].success is (customer is not None)


def test_a_call_in_enter_gets_its_bound_parameter(notes):
    first = {"tools": [notes.note], "bind": {"text": "customer"}, "enter": [ts.call("note")]}
    flow([], first=first).run("Hi.", data=Case("C-1"))
    assert notes == ["C-1"]


@pytest.mark.parametrize(
    ("bind", "data", "cause"),
    [
        ({"value": "client"}, Case, "client"),
        ({"customer_id": "customer"}, Case, "customer_id"),
        ({"value": "customer"}, None, "data"),
    ],
    ids=["no field", "no parameter", "no data"],
)
def test_a_bind_to_nothing_is_an_error_when_it_is_built(bind, data, cause):
    with pytest.raises(ts.ToolstateError, match=cause):
        flow([], data=data, first={"bind": bind})


def test_a_set_without_data_is_an_error_when_it_is_built():
    with pytest.raises(ts.ToolstateError, match="data"):
        flow([], ts.Move(**ONWARD, set=lambda n: {"tries": n}), data=None)


def test_a_move_out_of_a_final_phase_is_an_error_when_it_is_built():
    with pytest.raises(ts.ToolstateError, match="second"):
        flow([], ts.Move(**ONWARD), ts.Move("second", "first", on="answer"), second={"final": True})


def test_a_star_does_not_include_a_final_phase():
    moves = ts.Move(**ONWARD), ts.Move("*", "first", choose="Start again.")
    engine = flow([gives(1), ts.call("go_to_first")], *moves, second={"final": True})
    assert engine.run("Hi.").phases == ["first", "second"]
    assert "go_to_first" not in offered(engine.model.requests[-1])


def test_a_private_tool_serves_enter_and_routines_and_not_the_model(driver, notes):
    @ts.routine
    def escalate(steps: ts.Steps) -> None:
        steps.call(notes.note, text="by a routine")

    first = {"tools": [escalate], "private": [notes.note], "enter": [note("on entry")]}
    engine = flow([note("by the model"), ts.call("escalate")], first=first)
    assert driver.run(engine).state == "done"
    assert notes == ["on entry", "by a routine"]
    assert offered(engine.model.requests[0]) == ["escalate"]


def test_a_private_tool_does_not_run_in_another_phase(notes):
    @ts.routine
    def escalate(steps: ts.Steps) -> None:
        steps.call(notes.note, text="too early")

    first, second = {"tools": [echo, escalate]}, {"private": [notes.note]}
    flow([ts.call("escalate")], ts.Move(**ONWARD), first=first, second=second).run("Hi.")
    assert notes == []


def test_the_clock_of_the_engine_gives_the_time_of_a_turn(driver, clock):
    engine = scripted(FINE, system=lambda turn: f"It is {turn.now:%Y-%m}.", clock=clock)
    driver.run(engine)
    assert f"It is {START:%Y-%m}." in text_of(engine.model.requests[0])
