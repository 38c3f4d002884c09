"""A write that may have happened is not made again unless a person says so."""

import asyncio
import http.client
import urllib.error
import warnings

import httpx
import psycopg
import pytest
import requests
from bank import (
    DELEGATE,
    FINE,
    Bank,
    clerk_with,
    decide,
    ledger,
    pay,
    reasons,
    settle,
    settling,
)
from scripting import add, results_in, scripted

import toolstate as ts


def caused_by(cause):
    error = RuntimeError("the payment failed")
    error.__cause__ = cause
    return error


DOUBTS = {
    "TimeoutError": TimeoutError,
    "ConnectionResetError": ConnectionResetError,
    "InDoubt": lambda: ts.InDoubt("the bank said 'perhaps'"),
    "httpx timeout": lambda: httpx.ReadTimeout("slow"),
    "httpx protocol": lambda: httpx.RemoteProtocolError("cut off"),
    "requests timeout": requests.ReadTimeout,
    "requests connection": requests.ConnectionError,
    "urllib": lambda: urllib.error.URLError(TimeoutError()),
    "http.client": lambda: http.client.IncompleteRead(b""),
    "psycopg": lambda: psycopg.OperationalError("server closed the connection unexpectedly"),
    "a cause": lambda: caused_by(httpx.ReadTimeout("slow")),
    "a cause of a cause": lambda: caused_by(caused_by(TimeoutError())),
}
doubts = pytest.mark.parametrize("fault", DOUBTS.values(), ids=DOUBTS)


@doubts
def test_a_write_that_meets_an_error_of_time_or_transport_gets_one_try(fault):
    bank = Bank(fault(), fault(), fault())
    engine = scripted([pay(), "Sorry."], [bank.pay])
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        run = engine.run("Pay.")
    assert (bank.paid, run.state) == ([30], "done")
    assert results_in(engine.model.requests[-1])[0]["success"] is False
    assert ledger(run) == [("pay", "in_doubt")]


@pytest.mark.parametrize("retry", [ts.Retry(base_delay=0), ts.Retry(base_delay=0, writes=False)])
@pytest.mark.parametrize("place", ["tool", "child"])
def test_a_retry_of_its_own_does_not_make_a_tool_or_a_child_repeat_a_write(place, retry):
    bank = Bank(TimeoutError, TimeoutError)
    if place == "tool":
        engine = scripted([pay(), *FINE], [bank.tool(retry=ts.Retry(base_delay=0))], retry=retry)
    else:
        clerk = clerk_with([bank.pay], [pay(), *FINE])
        engine = scripted([DELEGATE, *FINE], [clerk], retry=retry)
    engine.run("Pay.")
    assert bank.paid == [30]


@pytest.mark.parametrize(("own", "tries"), [({}, 3), ({"writes": False}, 1)])
@pytest.mark.parametrize("place", ["tool", "child"])
def test_a_tool_or_a_child_inherits_leave_to_retry_writes_unless_it_says_no(place, own, tries):
    bank, retry = Bank(TimeoutError, TimeoutError), ts.Retry(base_delay=0, **own)
    if place == "tool":
        call, tool = pay(), bank.tool(retry=retry)
    else:
        call, tool = DELEGATE, clerk_with([bank.pay], [pay(), *FINE], retry=retry)
    scripted([call, *FINE], [tool], retry=ts.Retry(base_delay=0, writes=True)).run("Pay.")
    assert (len(bank.paid), len(set(bank.keys))) == (tries, 1)


@pytest.mark.parametrize("kind", ["read_only", "idempotent"])
def test_a_read_or_an_idempotent_tool_is_still_retried(kind):
    bank = Bank(TimeoutError, httpx.ReadTimeout("slow"))
    run = scripted([pay(), "Paid."], [bank.tool(**{kind: True})]).run("Pay.")
    assert (len(bank.paid), run.execution_history[0].success) == (3, True)


@pytest.mark.parametrize("replies", [[pay(), pay()], [[pay(), pay()]]], ids=["next", "same reply"])
def test_the_same_write_asked_for_again_waits_and_keeps_its_key(driver, replies):
    bank = Bank(TimeoutError)
    engine = scripted([*replies, "Paid."], [bank.pay], retry=ts.Retry(writes=False))
    assert (reasons(driver.run(engine)), bank.paid) == (["unknown_outcome"], [30])
    assert driver.decide(engine, ts.Approve()).state == "done"
    assert (bank.paid, len(set(bank.keys))) == ([30, 30], 1)


def test_the_same_tool_with_other_arguments_waits_in_that_turn_and_has_its_own_key():
    bank = Bank(TimeoutError)
    engine = scripted([pay(30), pay(31), "Paid."], [bank.pay], retry=ts.Retry(writes=False))
    run = engine.run("Pay.")
    assert (reasons(run), bank.paid) == (["unknown_outcome"], [30])
    decide(engine, run, ts.Approve())
    assert (bank.paid, len(set(bank.keys))) == ([30, 31], 2)


@pytest.mark.parametrize(("amount", "paid"), [(30, [30]), ("30", [30]), (31, [30, 31])])
def test_in_a_later_turn_only_the_same_arguments_wait(driver, amount, paid):
    bank = Bank(TimeoutError)
    replies = [pay(30), "Sorry.", pay(amount), "Paid."]
    engine = scripted(replies, [bank.pay], retry=ts.Retry(writes=False))
    driver.run(engine)
    run = driver.resume(engine, "Try again.")
    assert bank.paid == paid
    assert reasons(run) == ([] if amount == 31 else ["unknown_outcome"])


def test_a_write_whose_timeout_passed_waits_when_it_is_asked_for_again():
    tries = []

    @ts.tool(name="pay", timeout=0.01)
    async def slow(amount: int) -> None:
        tries.append(amount)
        await asyncio.sleep(20)

    run = scripted([pay(), pay(), *FINE], [slow]).run("Pay.")
    assert (tries, reasons(run)) == ([30], ["unknown_outcome"])


@pytest.mark.parametrize(
    "replies",
    [[DELEGATE, pay()], [pay(), DELEGATE], [DELEGATE, DELEGATE], [pay(), settle()]],
    ids=["child, parent", "parent, child", "child, child", "model, routine"],
)
def test_a_doubt_holds_back_the_same_write_at_any_other_depth(replies):
    bank, once = Bank(TimeoutError), ts.Retry(writes=False)
    clerk = clerk_with([bank.pay], [pay(), "Sorry.", pay(), "Paid."], retry=once)
    tools = [bank.pay, clerk, settling(bank.pay)]
    run = scripted([*replies, *FINE], tools, retry=once).run("Pay.")
    assert (bank.paid, reasons(run)) == ([30], ["unknown_outcome"])


def test_the_arguments_of_a_repeat_that_keeps_its_key_cannot_be_edited():
    bank = Bank(TimeoutError)
    engine = scripted([pay(), pay(), *FINE], [bank.pay])
    run = engine.run("Pay.")
    with pytest.raises(ts.ToolstateError):
        decide(engine, run, ts.Approve(arguments={"amount": 31}))
    assert (bank.paid, reasons(engine.resume(run))) == ([30], ["unknown_outcome"])


@pytest.mark.parametrize("decision", [ts.Resolve("paid 30"), ts.Deny("No.")], ids=["made", "no"])
def test_a_repeat_that_a_person_settles_does_not_run(decision):
    bank = Bank(TimeoutError)
    engine = scripted([pay(), pay(), *FINE], [bank.pay], retry=ts.Retry(writes=False))
    run = engine.run("Pay.")
    assert reasons(run) == ["unknown_outcome"]
    assert (decide(engine, run, decision).state, bank.paid) == ("done", [30])


def test_a_write_that_plainly_failed_may_be_asked_for_again():
    bank = Bank(ValueError("no funds"))
    run = scripted([pay(), pay(), "Paid."], [bank.pay]).run("Pay.")
    assert (run.state, bank.paid) == ("done", [30, 30])


@doubts
def test_a_routine_waits_on_a_write_in_doubt_however_often_it_is_resumed(fault):
    bank = Bank(fault())
    engine = scripted([], [settling(bank.pay)])
    run = engine.resume(engine.resume(engine.run(settle())))
    assert (bank.paid, reasons(run)) == ([30], ["unknown_outcome"])


@pytest.mark.parametrize(
    ("decision", "output", "paid", "outcome"),
    [
        (ts.Resolve("paid by hand"), "paid by hand", [30], "made"),
        (ts.Deny("It did not arrive."), "released", [30], "not_made"),
        (ts.Approve(), "paid 30", [30, 30], "made"),
    ],
    ids=["resolve", "deny", "approve"],
)
def test_a_routine_undoes_nothing_until_a_person_says_that_the_write_was_not_made(
    driver, decision, output, paid, outcome
):
    bank, released = Bank(TimeoutError), []

    def release() -> str:
        released.append(True)
        return "released"

    @ts.routine
    def buy(steps: ts.Steps) -> str:
        try:
            return steps.call(bank.pay, amount=30)
        except ts.StepFailed:
            return steps.call(release)

    engine = scripted([], [buy], retry=ts.Retry(writes=False))
    run = driver.run(engine, ts.call("buy"))
    assert (reasons(run), released) == (["unknown_outcome"], [])
    assert ledger(run) == [("pay", "in_doubt")]

    run = driver.decide(engine, decision)
    assert (run.output, bank.paid, len(set(bank.keys))) == (output, paid, 1)
    assert len(released) == (1 if output == "released" else 0)
    assert [each for each in ledger(run) if each[0] == "pay"][-1] == ("pay", outcome)


def test_a_write_in_doubt_that_a_phase_made_on_entry_waits(driver):
    bank = Bank(TimeoutError)
    workflow = ts.Workflow([ts.Phase("bill", tools=[bank.pay], enter=[pay()])])
    engine = scripted(["Paid."], workflow=workflow)
    assert (reasons(driver.run(engine)), engine.model.requests) == (["unknown_outcome"], [])
    run = driver.decide(engine, ts.Resolve("paid 30"))
    assert (run.state, bank.paid, ledger(run)) == ("done", [30], [("pay", "made")])


def test_a_write_in_doubt_that_was_the_prompt_waits():
    bank = Bank(TimeoutError)
    run = scripted([], [bank.pay]).run(pay())
    assert (bank.paid, reasons(run)) == ([30], ["unknown_outcome"])


def test_a_run_lists_its_writes_at_every_depth_and_no_reads(driver):
    bank = Bank(None, ValueError("no funds"), None, TimeoutError)
    clerk = clerk_with([bank.pay], [pay(3), "Paid."])
    replies = [ts.call("add", {"a": 1, "b": 2}), pay(1), settle(2), DELEGATE, pay(4), "Sorry."]
    run = driver.run(scripted(replies, [add, bank.pay, settling(bank.pay), clerk]))
    for each in (run, ts.load(driver.journal)):
        assert [(write.tool, write.arguments, write.outcome) for write in each.writes] == [
            ("pay", {"amount": 1}, "made"),
            ("pay", {"amount": 2}, "not_made"),
            ("pay", {"amount": 3}, "made"),
            ("pay", {"amount": 4}, "in_doubt"),
        ]


def test_a_write_that_was_in_flight_at_a_crash_is_listed_as_in_doubt(tmp_path):
    engine = scripted([pay()], [Bank(SystemExit).pay])
    with pytest.raises(SystemExit):
        engine.run("Pay.", journal=tmp_path / "run.jsonl")
    assert ledger(ts.load(tmp_path / "run.jsonl")) == [("pay", "in_doubt")]
    assert ledger(engine.resume(tmp_path / "run.jsonl")) == [("pay", "in_doubt")]
