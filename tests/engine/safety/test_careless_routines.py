"""A mistake in a routine's code neither passes for a success nor strands the run."""

import uuid
from contextlib import suppress

import pytest
from bank import Bank, decide, reasons
from scripting import scripted

import toolstate as ts


@pytest.mark.parametrize(
    "value", [b"%PDF", {"name": "bill", "body": b"%PDF"}, [object]], ids=["bytes", "field", "item"]
)
def test_a_routine_does_not_go_on_with_a_stand_in_for_a_result(value):
    seen = []

    @ts.tool(read_only=True)
    def download():
        return value

    @ts.routine
    def archive(steps: ts.Steps) -> None:
        seen.append(steps.call(download))

    run = scripted([], [archive]).run(ts.call("archive"))
    assert (seen, run.exhausted_reason) == ([], "call_failed")
    assert "download" in run.error


@pytest.mark.filterwarnings("ignore:coroutine")
@pytest.mark.parametrize("step", ["call", "map", "ask"])
def test_a_step_that_was_never_awaited_fails_the_routine(step):
    bank = Bank()

    @ts.routine
    async def forgetful(steps: ts.Steps) -> str:
        if step == "call":
            steps.call(bank.pay, amount=30)
        elif step == "map":
            steps.map(bank.pay, [{"amount": 30}])
        else:
            steps.ask("Pay it?")
        return "paid"

    run = scripted([], [forgetful]).run(ts.call("forgetful"))
    assert run.exhausted_reason == "call_failed"
    assert "await" in run.error


def test_a_bare_except_in_a_retry_loop_does_not_spin_after_a_pause():
    bank, rounds = Bank(), []
    tool = bank.tool(approval=True)

    @ts.routine
    def stubborn(steps: ts.Steps) -> str:
        while len(rounds) < 10_000:  # The bound keeps a failing test from hanging.
            rounds.append(True)
            with suppress(BaseException):
                return steps.call(tool, amount=30)
        return "gave up"

    engine = scripted([], [stubborn])
    run = engine.run(ts.call("stubborn"))
    assert len(rounds) < 1000
    assert (decide(engine, run, ts.Approve()).output, bank.paid) == ("paid 30", [30])


def test_a_routine_with_random_arguments_that_crashed_in_a_write_can_be_ended(tmp_path):
    bank, journal = Bank(SystemExit), tmp_path / "run.jsonl"

    @ts.routine
    def fickle(steps: ts.Steps) -> str:
        return steps.call(bank.pay, amount=uuid.uuid4().int % 10**12)

    engine = scripted([], [fickle])
    with pytest.raises(SystemExit):
        engine.run(ts.call("fickle"), journal=journal)
    with suppress(ts.ReplayMismatch):
        engine.resume(journal)
    assert reasons(ts.load(journal)) == ["unknown_outcome"]
    with suppress(ts.ReplayMismatch):
        decide(engine, ts.load(journal), ts.Resolve("paid"))

    run = engine.cancel(journal, "The routine cannot go on.")
    assert (run.exhausted_reason, run.pending, len(bank.paid)) == ("cancelled", [], 1)
    assert [each.outcome for each in run.writes] == ["made"]
