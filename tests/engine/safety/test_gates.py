"""A move is taken only on a clear yes."""

from contextlib import suppress

import pytest
from bank import FINE, Bank, pay
from scripting import echo, scripted

import toolstate as ts


def desk(bank, replies, tools=(), **move):
    phases = [ts.Phase("identify", tools=[echo]), ts.Phase("resolve", tools=[bank.pay])]
    workflow = ts.Workflow(phases, [ts.Move("identify", "resolve", **move)])
    return scripted(replies, tools, workflow=workflow)


def gives(value):
    return ts.call("echo", {"value": value})


def broken(value):
    raise KeyError("verified")


def is_bad_rule(run):
    assert (run.state, run.exhausted_reason, run.phase) == ("exhausted", "bad_rule", "identify")
    return "identify" in run.error and "resolve" in run.error


@pytest.mark.parametrize("result", [{"error": "no such customer"}, "no", 1, 0, [], ""], ids=repr)
def test_a_when_that_gives_no_yes_or_no_ends_the_turn_and_names_the_move(driver, result):
    bank = Bank()
    engine = desk(bank, [gives(result), pay(), *FINE], after="echo", when=lambda ok: ok)
    assert is_bad_rule(driver.run(engine))
    assert (bank.paid, len(engine.model.requests)) == ([], 1)


@pytest.mark.parametrize("trigger", [{"after": "echo"}, {"on": "answer"}], ids=str)
def test_a_when_that_raises_ends_the_turn_and_names_the_move(driver, trigger):
    run = driver.run(desk(Bank(), [gives(True), *FINE], when=broken, **trigger))
    assert is_bad_rule(run)
    assert "KeyError" in run.error


@pytest.mark.parametrize(("result", "phase"), [(True, "resolve"), (False, None), (None, None)])
def test_a_when_says_yes_with_true_and_no_with_false_or_none(result, phase):
    run = desk(Bank(), [gives(result), *FINE], after="echo", when=lambda ok: ok).run("Hi.")
    assert (run.state, run.phase) == ("done", phase or "identify")


def test_nothing_runs_after_a_bad_rule_until_it_is_mended(tmp_path):
    bank, noted, journal = Bank(), [], tmp_path / "run.jsonl"

    def note() -> None:
        noted.append(True)

    replies = [[gives(True), ts.call("note")], *FINE]
    engine = desk(bank, replies, [note], after="echo", when=broken)
    engine.run("Hi.", journal=journal)
    assert is_bad_rule(engine.resume(journal))
    with suppress(ts.ToolstateError):
        engine.resume(journal, "Hello?")
    assert is_bad_rule(ts.load(journal))
    assert (noted, len(engine.model.requests)) == ([], 1)

    run = desk(bank, [pay(), "Paid."], [note], after="echo", when=lambda ok: ok).resume(journal)
    assert (run.state, run.phase, bank.paid) == ("done", "resolve", [30])
    assert run.get_successful_tools().count("echo") == 1


def test_an_operator_can_move_a_run_past_a_bad_rule():
    phases = [ts.Phase("identify", tools=[echo]), ts.Phase("resolve"), ts.Phase("staff")]
    moves = [
        ts.Move("identify", "resolve", after="echo", when=broken),
        ts.Move("identify", "staff", choose="A person must help."),
    ]
    engine = scripted([gives(True), *FINE], workflow=ts.Workflow(phases, moves))
    run = engine.run("Hi.")
    assert is_bad_rule(run)
    run = engine.resume(engine.move(run, "staff", by="ada"), "Hello?")
    assert (run.state, run.phase) == ("done", "staff")


def test_a_result_of_false_takes_no_move_that_has_no_when(driver):
    bank = Bank()
    run = driver.run(desk(bank, [gives(False), pay(), *FINE], after="echo"))
    assert (run.state, run.phase, bank.paid) == ("done", "identify", [])


@pytest.mark.parametrize("result", [True, None, 0, "", []], ids=repr)
def test_any_other_result_takes_a_move_that_has_no_when(result):
    assert desk(Bank(), [gives(result), *FINE], after="echo").run("Hi.").phase == "resolve"


def test_a_when_can_take_a_move_on_false():
    engine = desk(Bank(), [gives(False), *FINE], after="echo", when=lambda fraud: not fraud)
    assert engine.run("Hi.").phase == "resolve"


@pytest.mark.parametrize("read_only", [True, False])
@pytest.mark.parametrize(("locks", "tries", "phase"), [(True, 1, "locked"), (False, 8, "resolve")])
def test_guesses_in_one_reply_run_in_order_and_stop_at_a_move(
    driver, read_only, locks, tries, phase
):
    tried = []

    @ts.tool(read_only=read_only)
    def verify(pin: int) -> bool:
        tried.append(pin)
        return pin == 7

    phases = [ts.Phase("identify", tools=[verify]), ts.Phase("resolve"), ts.Phase("locked")]
    moves = [
        ts.Move("identify", "resolve", after="verify", when=lambda ok: ok),
        ts.Move("identify", "locked", after="verify", when=lambda ok: locks and not ok),
    ]
    guesses = [ts.call("verify", {"pin": pin}) for pin in range(50)]
    run = driver.run(scripted([guesses, *FINE], workflow=ts.Workflow(phases, moves)))
    assert (tried, run.phase) == (list(range(tries)), phase)
    assert (len(run.execution_history), len(run.get_successful_tools())) == (50, tries)
