"""Code changes while runs are open."""

from contextlib import suppress
from dataclasses import dataclass

import pytest
from bank import Bank, decide, pay
from scripting import scripted
from waiting import Puppet, assert_replays

import toolstate as ts


@dataclass
class Case:
    tries: int = 0


@ts.tool(read_only=True)
def verify(pin: int) -> bool:
    return pin == 7


@ts.tool(read_only=True)
def check_code() -> bool:
    return True


def guess(pin):
    return ts.call("verify", {"pin": pin})


def desk(tool, *will, gate=None, last="resolve", data=Case):
    """A PIN leads to the last phase, or with a `gate` to a phase that only that trigger leaves."""
    phases = [
        ts.Phase("identify", tools=[verify]),
        ts.Phase(last, tools=[tool]),
        ts.Phase("locked"),
    ]
    moves = [
        ts.Move("identify", "code" if gate else last, after="verify", when=lambda ok: ok),
        ts.Move("identify", "locked", after="verify", when=lambda ok, case: case.tries == 1),
        ts.Move("identify", None, after="verify", set=lambda ok, case: {"tries": case.tries + 1}),
    ]
    if gate:
        phases.append(ts.Phase("code", tools=[check_code]))
        moves.append(ts.Move("code", last, **gate))
    return ts.Engine(Puppet(*will), workflow=ts.Workflow(data=data, phases=phases, moves=moves))


@pytest.mark.parametrize("gate", [{"after": "check_code"}, {"signal": "code_confirmed"}], ids=str)
def test_a_new_gate_holds_for_an_old_run_until_it_is_moved_back_and_passes(journal, gate):
    bank, [trigger] = Bank(), gate.values()
    desk(bank.pay, guess(7)).run("It is 7.", journal=journal)
    engine = desk(bank.pay, pay(), gate=gate)
    with pytest.raises(ts.ToolstateError, match=trigger):
        engine.resume(journal, "Pay.")
    assert (bank.paid, engine.model.requests) == ([], [])

    engine.model.will = []
    assert engine.move(journal, "code", by="the operator").phase == "code"
    assert "the operator" in journal.read_text()
    if "signal" in gate:
        engine.signal(journal, trigger)
    else:
        engine.model.will = [ts.call("check_code")]
        engine.resume(journal, "Here is the code.")
    engine.model.will = [pay()]
    assert (engine.resume(journal, "Pay.").state, bank.paid) == ("done", [30])
    assert_replays(journal, engine)


def test_a_new_gate_holds_for_a_call_that_was_already_waiting_for_approval(journal):
    tool = (bank := Bank()).tool(approval=True)
    run = desk(tool, guess(7), pay()).run("It is 7. Pay.", journal=journal)
    with pytest.raises(ts.ToolstateError, match="check_code"):
        decide(desk(tool, gate={"after": "check_code"}), run, ts.Approve())
    assert not bank.paid


@pytest.mark.parametrize("pins", [[], [1], [1, 2]], ids=["no guess", "counted", "locked"])
def test_neither_a_wrong_pin_nor_an_operator_passes_a_gate(journal, pins):
    bank = Bank()
    engine = desk(bank.pay, *map(guess, pins))
    engine.run("Hi.", journal=journal)
    engine.model.will = [pay()]
    with suppress(ts.ToolstateError):
        engine.move(journal, "resolve", by="ada")
    assert ts.load(journal).phase == "resolve"
    with pytest.raises(ts.ToolstateError, match="verify"):
        engine.resume(journal, "Pay.")
    assert not bank.paid


def test_a_move_that_only_counts_or_locks_is_no_prerequisite():
    phases = [
        ts.Phase("identify", tools=[verify]),
        ts.Phase("resolve", tools=[Bank().pay]),
        ts.Phase("locked"),
    ]
    moves = [
        ts.Move("identify", "locked", after="verify", when=lambda ok, case: case.tries == 1),
        ts.Move("identify", None, after="verify", set=lambda ok: {"tries": 1}),
        ts.Move("identify", "resolve", choose="The customer sounds honest."),
    ]
    assert not ts.Workflow(data=Case, phases=phases, moves=moves).prerequisites("pay")


def test_a_run_in_a_renamed_phase_goes_on_once_it_is_moved_and_keeps_its_gates(journal):
    bank = Bank()
    desk(bank.pay, guess(7)).run("It is 7.", journal=journal)
    engine = desk(bank.pay, last="serve")
    with pytest.raises(ts.ToolstateError, match="resolve"):
        engine.resume(journal, "Pay.")
    with pytest.raises(ts.ToolstateError, match="nowhere"):
        engine.move(journal, "nowhere")
    engine.move(journal, "serve")
    engine.model.will = [pay()]
    run = engine.resume(journal, "Pay.")
    assert (run.phases, bank.paid) == (["identify", "resolve", "serve"], [30])


def test_a_new_field_of_the_data_takes_its_default(journal):
    @dataclass
    class Wider:
        tries: int = 0
        channel: str = "web"

    desk(Bank().pay, guess(1)).run("It is 1.", journal=journal)
    assert desk(Bank().pay, data=Wider).resume(journal, "Hello?").data == Wider(1, "web")


def test_a_patch_applies_to_every_run_that_had_not_passed_its_place(notes, tmp_path):
    def version(patched):
        @ts.routine
        def ship(order: str, steps: ts.Steps) -> None:
            steps.wait_for("paid")
            if patched and steps.patched("insure"):
                steps.call(notes.note, text=f"insured {order}")
            steps.call(notes.note, text=f"sent {order}")
            steps.wait_for("arrived")

        return scripted([], [ship])

    old, new = version(False), version(True)
    for order, engine in (("past", old), ("before", old), ("fresh", new)):
        engine.run(ts.call("ship", {"order": order}), journal=tmp_path / order)
    old.signal(tmp_path / "past", "paid")
    for order in ("before", "fresh"):
        new.signal(tmp_path / order, "paid")
    for order in ("past", "before", "fresh"):
        assert new.signal(tmp_path / order, "arrived").state == "done"
        assert_replays(tmp_path / order, new)
    assert notes == ["sent past", "insured before", "sent before", "insured fresh", "sent fresh"]


def asking(question):
    @ts.routine
    def confirm(steps: ts.Steps) -> bool:
        return steps.ask(question, bool)

    return scripted([], [confirm])


@pytest.mark.parametrize("asked_again", [True, False], ids=["asked again", "not yet"])
def test_a_reworded_question_is_asked_again_and_the_old_answer_does_not_count(journal, asked_again):
    [old] = asking("Refund 10?").run(ts.call("confirm"), journal=journal).pending
    engine = asking("Refund 100?")
    if asked_again:
        engine.resume(journal)
    with pytest.raises(ts.ToolstateError):
        engine.resume(journal, decisions={old.id: ts.Resolve(True)})

    run = engine.resume(journal)
    [new] = run.pending
    assert (new.id != old.id, new.arguments["question"]) == (True, "Refund 100?")
    assert decide(engine, run, ts.Resolve(False)).output is False
