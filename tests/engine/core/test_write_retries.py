import pytest
from scripting import both_drivers, results_in

import toolstate as ts


def paying(error, retry, **options):
    """An engine whose one tool pays and then raises, and the list of its payments."""
    paid = []

    def pay():
        paid.append(1)
        raise error

    model = ts.Scripted([ts.call("pay"), "It failed."] * 2)
    return ts.Engine(model, [ts.tool(pay, **options)], retry=retry), paid


@both_drivers
@pytest.mark.parametrize(
    ("error", "retry"),
    [
        (BrokenPipeError(), ts.Retry(3, 0)),
        (BrokenPipeError(), ts.Retry(3, 0, on=OSError)),
        (TimeoutError(), ts.Retry(3, 0, writes=False)),
        (KeyError(), ts.Retry(3, 0, on=KeyError, writes=False)),
    ],
)
def test_a_write_that_may_not_repeat_runs_once_and_replays(drive, error, retry, tmp_path):
    engine, paid = paying(error, retry)
    run = drive(engine)
    (told,) = results_in(engine.model.requests[1])
    assert (told["recoverable"], told["note"]) == (False, "It may have taken effect.")
    ts.save(run, tmp_path / "run.jsonl")
    assert ts.replay(tmp_path / "run.jsonl", engine).state == "done"
    assert paid == [1]


@pytest.mark.parametrize("option", ["read_only", "idempotent"])
def test_other_tools_are_still_retried(option):
    engine, paid = paying(BrokenPipeError(), ts.Retry(3, 0, writes=False), **{option: True})
    engine.run("Pay.")
    assert len(paid) == 3


def test_an_approved_write_that_timed_out_pauses_as_an_unknown_outcome():
    engine, paid = paying(TimeoutError(), ts.Retry(3, 0, writes=True), approval=True)
    run = engine.run("Pay.")
    assert [each.reason for each in run.pending] == ["approval"]
    run = engine.resume(run, decisions={run.pending[0].id: ts.Approve()})
    assert [each.reason for each in run.pending] == ["unknown_outcome"]
    assert paid == [1]
