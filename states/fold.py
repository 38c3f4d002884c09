"""Applying an event: the only way that a run changes."""

from collections.abc import Iterable
from typing import assert_never

import attrs

from toolstate.states import calls, ledger, stays, turns
from toolstate.states import events as ev
from toolstate.states.errors import IllegalEvent
from toolstate.states.messages import Call, Message
from toolstate.states.progress import OpenCall, Run, RunData, open_call
from toolstate.states.table import State, Trigger

_OF_A_CALL = (ev.CallStarted, ev.CallEnded, ev.CallWithdrawn, ev.CallRefused, ev.Decided, ev.Paused)


def apply(run: RunData, event: ev.Event) -> None:
    """An event applies whole, even under Ctrl-C, or not at all if it is illegal."""
    count = len(run.events)
    try:
        _apply(run, run, event, event.within)
    except BaseException as error:
        # Folding afresh costs nothing until it is needed, and a copy before each event would.
        refold(run, run.events[:count] + ([] if isinstance(error, Exception) else [event]))
        raise


def refold(run: RunData, events: Iterable[ev.Event]) -> None:
    """Make `run` the fold of `events`."""
    fresh = type(run)(id=run.id)
    for event in events:
        _apply(fresh, fresh, event, event.within)
    fresh._progress.journal = run._progress.journal
    for field in attrs.fields(type(run)):
        setattr(run, field.name, getattr(fresh, field.name))


def detached(run: Run) -> Run:
    """A nested run as a run of its own."""
    alone, depth = type(run)(id=run.id), len(run.events[0].within)
    refold(alone, [attrs.evolve(e, run_id=run.id, within=e.within[depth:]) for e in run.events])
    return alone


def _apply(top: RunData, run: RunData, event: ev.Event, below: ev.Within) -> None:
    now = run._progress
    if (isinstance(event, ev.Started) and not below) == bool(run.events):
        raise IllegalEvent("a run has one started event, and it comes first")
    is_aside = bool(below) and below[0] < 0  # An aside has a budget of its own.
    if run.events and not (is_aside or isinstance(event, ev.Resumed)):
        now.budget.seconds += max(0.0, event.at - now.clock)
    now.clock = event.at
    if below:
        _pass_down(top, run, event, below)
    elif isinstance(event, _OF_A_CALL):
        open = open_call(run, event.pending.index if isinstance(event, ev.Paused) else event.index)
        attempts = open.attempts if open else 0
        _take(top, run, event)
        assert open is not None  # Or else the event would have been illegal.
        ledger.post(top, event.within, open, open.attempts - attempts)
    else:
        _take(top, run, event)
    run.events.append(event)


def _pass_down(top: RunData, run: RunData, event: ev.Event, below: ev.Within) -> None:
    now, index = run._progress, below[0]
    if index == -now.aside_count - 1:
        now.aside, now.aside_count = index, -index
    elif index != now.aside and not ((open := open_call(run, index)) and open.status == "nested"):
        raise IllegalEvent(f"call {index} has no run of its own under way")
    if index not in run._nested:
        run._nested[index] = type(run)(id=f"{run.id}/{index}")
        run._nested[index]._progress.seed = now.seed and f"{now.seed}/{index}"
    _apply(top, run._nested[index], event, below[1:])
    if usage := ev.usage_of(event):
        turns.spend(run, usage, counts=index >= 0)
    elif isinstance(event, ev.ModelFailed) or (index < 0 and run._nested[index].error):
        run.error = run._nested[index].error


def _tell(top: RunData, run: RunData, index: int, event: ev.Event) -> None:
    """Apply to a nested run what follows from an event of the run around it."""
    inner = run._nested[index]
    event = ev.stamp(ev.place(event, inner.events[0].within), top.id, run._progress.clock)
    _apply(top, inner, event, ())


def _take(top: RunData, run: RunData, event: ev.Event) -> None:
    now = run._progress
    match event:
        case ev.Replied():
            turns.replied(run, event)
        case ev.CallStarted():
            calls.started(run, event)
            _restart_nested(top, run, event.index)
        case ev.CallEnded():
            _end_nested(top, run, event.index, event.outcome.error)
            cancelled = (open := open_call(run, event.index)) and open.cancelled
            calls.ended(run, event)
            if cancelled and event.outcome.raised and top._progress.cancelled is not None:
                top._progress.abandoned += (
                    f"{event.outcome.error} {event.outcome.note or ''}".strip(),
                )
            if event.unsettled:
                top.error = f"{event.tool} may have taken effect: {event.outcome.error}"
        case ev.Transitioned():
            turns.transitioned(run, event)
        case ev.Issued():
            turns.issued(run, event)
        case ev.Said():
            turns.said(run, event)
        case ev.CallRefused():
            _end_nested(top, run, event.index, event.error)
            calls.refused(run, event)
            if event.index in run._nested and top._progress.cancelled is not None:
                top._progress.abandoned += (event.error,)
        case ev.CallAnswered():
            calls.answered(run, event)
        case ev.CallWithdrawn():
            calls.withdrawn(run, event)
        case ev.Paused():
            calls.paused(run, event)
        case ev.Decided():
            calls.decided(run, event)
            top.error = top.error if top.exhausted_reason else None
        case ev.Woken():
            top._progress.signals.pop(event.signal or 0, None)
            if event.index is None:
                stays.woken(run, event)
            else:
                calls.woken(run, event, event.index)
        case ev.Started():
            now.version, now.zone, now.resumed = event.version, event.zone, event.at
            now.data, now.seed = event.data, event.seed or now.seed
            turns.begin(run, event.messages, event.at)
        case ev.Prompted():
            turns.prompted(run, event)
        case ev.Resumed():
            _resumed(top, run, event)
        case ev.Signalled():
            now.signal_count += 1
            now.signals[now.signal_count] = event
            if event.id is not None:
                now.signal_ids.add(event.id)
        case ev.Interrupted():
            stays.interrupted(run, event)
        case ev.ResultAdded():
            _result_added(run, event)
        case ev.Upgraded():
            now.version = event.version
        case ev.Forked():
            ledger.inherit(run, event.writes)
        case ev.Configured():
            now.configured = event
            stays.read_workflow(run)
        case ev.Defaulted():
            now.change(event.data)
        case ev.Briefed():
            now.turn.briefed, now.turn.system = True, event.system
        case ev.Entered():
            stays.entered(run, event)
        case ev.Stayed():
            stays.stayed(run, event)
        case ev.Filled():
            now.stay.form = event.form
        case ev.Planned():
            now.turn.plan = event.plan
        case ev.Consulted() | ev.Summarised():
            _consulted(run, event)
        case ev.ModelFailed():
            run.error = event.error
        case ev.Warned():
            now.budget.warned, now.budget.warning = True, event.text
        case ev.Shortened():
            now.shortened, now.budget.overflowed = event, False
        case _:
            assert_never(event)


def _consulted(run: RunData, event: ev.Consulted | ev.Summarised) -> None:
    """The model has answered the engine, and not the user."""
    if run.state is not State.AWAITING_MODEL:
        raise IllegalEvent(f"{event.type} cannot happen in {run.state}")
    turns.spend(run, event.usage)
    if isinstance(event, ev.Summarised):
        run._progress.summary = event
    else:
        run._progress.turn.consulted += (event,)


def _resumed(top: RunData, run: RunData, event: ev.Resumed) -> None:
    """Any call that was running is lost, at every depth."""
    now = run._progress
    now.resumed, now.zone, now.resumed_since_exhausted = event.at, event.zone, True
    calls.crash(run)
    if now.aside and (
        run._nested[now.aside].final_result is not None or run._nested[now.aside].error
    ):
        now.aside = None
    for index in (*[open.index for open in now.open if open.status == "nested"], now.aside):
        if index in run._nested:
            _tell(top, run, index, ev.Resumed(zone=event.zone))


def _restart_nested(top: RunData, run: RunData, index: int) -> None:
    """Another try of a routine or a sub-agent goes on from where the last one stopped."""
    if (inner := run._nested.get(index)) and inner.state is State.EXHAUSTED:
        _tell(top, run, index, ev.Resumed(zone=top._progress.zone))
        trigger = turns.allowed(inner, Trigger.RESUME_TOOLS) or Trigger.RESUME_MODEL
        _tell(top, run, index, ev.Transitioned(trigger))


def _end_nested(top: RunData, run: RunData, index: int, error: str | None) -> None:
    """A routine's run ends with its call."""
    inner = run._nested.get(index)
    if inner and inner.state not in (State.DONE, State.EXHAUSTED):
        ending = ev.Said("", "routine") if error is None else ev.exhausted("call_failed", error)
        _tell(top, run, index, ending)


def _result_added(run: RunData, event: ev.ResultAdded) -> None:
    now, index = run._progress, len(run.execution_history)
    if now.open:
        raise IllegalEvent(f"{event.type} cannot happen while call {now.open[0].index} is open")
    call = Call(event.tool, event.arguments, calls.free_call_id(now.call_ids, index))
    calls.add_message(run, Message("assistant", (call,)))
    # The call counts as judged, because only a run's own calls move it.
    now.open, now.closed = [OpenCall(index, call, event.at, judged=True)], []
    calls.end(run, calls.move_call(run, index, "answer"), ev.Outcome(event.result))
