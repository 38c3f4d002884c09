import re
import sys
from itertools import count
from pathlib import Path

import pytest
from attrs import evolve

import toolstate as ts
from toolstate.states import calls, fold
from toolstate.states.call_table import CALL_TABLE
from toolstate.states.progress import copy_of


def test_the_manual_draws_the_table_of_a_call():
    page = (Path(__file__).parents[2] / "docs/machine.md").read_text("utf-8")
    page = page.partition("## The life of a call")[2]
    assert re.findall(r"(\w+) --> (\w+): (\w+)", page) == [
        (source, dest, trigger)
        for trigger, (sources, dest) in CALL_TABLE.items()
        for source in sources
    ]


def interrupt_at(line):
    """A trace function that acts as Ctrl-C before the nth line that the fold runs."""
    lines = count()

    def trace(frame, event, _):
        if frame.f_code.co_filename not in (fold.__file__, calls.__file__):
            return None
        if event == "line" and next(lines) == line:
            raise KeyboardInterrupt
        return trace

    return trace


def pay_twice(trace):
    """The state that a run of two payments ends or is interrupted in, and what was paid."""
    paid = []

    def pay(amount: int) -> str:
        paid.append(amount)
        return "paid"

    asked = [ts.call("pay", {"amount": amount}) for amount in (1, 2)]
    engine = ts.Engine(ts.Scripted([*asked, "Paid."]), [pay])
    before = sys.gettrace()
    sys.settrace(trace)
    try:
        return engine.run("Pay."), paid, False
    except KeyboardInterrupt as error:
        return getattr(error, "run", None), paid, True
    finally:
        sys.settrace(before)


def test_ctrl_c_at_any_line_of_the_fold_leaves_a_run_that_is_the_fold_of_its_events():
    for line in count():
        run, paid, interrupted = pay_twice(interrupt_at(line))
        if not interrupted:
            break
        if run is not None:
            whole = ts.OrchestrationState(id=run.id)
            for event in run.events:
                fold.apply(whole, event)
            assert run == whole, line
            assert len(paid) <= sum(event.type == "call_started" for event in run.events)
    assert line > 100


def test_an_illegal_event_changes_nothing():
    run, _, _ = pay_twice(None)
    before = copy_of(run)
    ended = next(event for event in run.events if event.type == "call_ended")
    late = evolve(ended, at=ended.at + 60)
    with pytest.raises(ts.ToolstateError, match="not open"):
        fold.apply(run, late)
    assert run == before
