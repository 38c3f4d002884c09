"""Neither an old state, a fork nor nesting makes a call run more often than it should."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from bank import DELEGATE, FINE, Bank, clerk_with, decide, pay, reasons, settle, settling
from scripting import scripted

import toolstate as ts


@pytest.mark.parametrize("call", [pay(), settle()], ids=["call", "step"])
@pytest.mark.parametrize("threads", [1, 4])
def test_approving_one_paused_state_again_pays_once_without_a_journal(call, threads):
    bank = Bank()
    tool = bank.tool(approval=True)
    engine = scripted([call, *FINE], [tool, settling(tool)])
    paused = engine.run("Pay.")

    def approve(_):
        with suppress(ts.ToolstateError):
            decide(engine.replace(), paused, ts.Approve())

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(approve, range(4)))
    assert bank.paid == [30]


def test_a_state_that_was_denied_cannot_then_be_approved_without_a_journal():
    bank = Bank()
    engine = scripted([pay(), *FINE], [bank.tool(approval=True)])
    paused = engine.run("Pay.")
    decide(engine, paused, ts.Deny("No."))
    with pytest.raises(ts.ToolstateError):
        decide(engine, paused, ts.Approve())
    assert not bank.paid


def office(bank, replies):
    clerk = clerk_with([bank.pay], [pay(), *FINE])
    return scripted(replies, [bank.pay, settling(bank.pay), clerk])


@pytest.mark.parametrize("at", [0, 1], ids=["before the reply", "after the reply"])
@pytest.mark.parametrize("call", [pay(), settle(), DELEGATE], ids=["call", "step", "child"])
def test_a_fork_waits_before_a_write_that_its_original_made(tmp_path, call, at):
    bank, original, fork = Bank(), tmp_path / "run.jsonl", tmp_path / "fork.jsonl"
    office(bank, [call, "Paid."]).run("Pay.", journal=original)
    ts.fork(original, fork, at=at)
    original.unlink()

    engine = office(bank, [call, "Paid."][at:])
    run = engine.resume(fork)
    assert (reasons(run), bank.paid) == (["unknown_outcome"], [30])
    run = decide(engine, run, ts.Resolve("paid 30"))
    assert (run.state, bank.paid) == ("done", [30])
    assert ts.replay(fork, engine) == run


def test_a_fork_of_a_fork_waits_before_a_write_that_the_first_run_may_have_made(tmp_path):
    bank, (first, second, third) = Bank(SystemExit), (tmp_path / name for name in "abc")
    with pytest.raises(SystemExit):
        office(bank, [pay()]).run("Pay.", journal=first)
    ts.fork(first, second, at=1)
    run = office(bank, FINE).resume(ts.fork(second, third, at=1))
    assert (reasons(run), bank.paid) == (["unknown_outcome"], [30])


def test_a_fork_makes_a_write_that_its_original_did_not(tmp_path):
    bank = Bank(ValueError("no funds"))
    office(bank, [pay(), "Sorry."]).run("Pay.", journal=tmp_path / "run.jsonl")
    fork = ts.fork(tmp_path / "run.jsonl", tmp_path / "fork.jsonl", at=1)
    assert (office(bank, FINE).resume(fork).state, bank.paid) == ("done", [30, 30])


@pytest.mark.parametrize("kind", ["read_only", "idempotent"])
@pytest.mark.parametrize("depth", [1, 5])
def test_retries_do_not_multiply_with_nesting(kind, depth):
    bank = Bank(*[ValueError] * 1000)
    tool = bank.tool(**{kind: True})
    for _ in range(depth):
        tool = settling(tool, **{kind: True})
    run = scripted([], [tool], retry=ts.Retry(base_delay=0, on=(Exception,))).run(settle())
    assert (run.exhausted_reason, len(bank.paid)) == ("call_failed", 3)
