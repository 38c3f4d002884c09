"""How a caller's input enters a run. An input takes effect, stays on the record, or raises."""

from collections.abc import Generator, Iterator
from datetime import datetime
from typing import Any, Literal

from toolstate.engine.core.checks import awaiting
from toolstate.engine.core.decisions import check_decision, decided_events
from toolstate.engine.core.fills import check_fills
from toolstate.engine.core.frame import Frame
from toolstate.engine.core.inputs import Input
from toolstate.engine.core.loop import next_due, run_loop
from toolstate.engine.core.messages import heard, next_turn
from toolstate.engine.core.offers import missed_gate
from toolstate.engine.core.scheduling import unknown_outcome
from toolstate.engine.core.setup import due_setup
from toolstate.engine.core.waking import misfit
from toolstate.engine.effects import Effect, Loop, Waiting
from toolstate.engine.routines.targets import Awaited, SubAgent
from toolstate.states import events as ev
from toolstate.states.errors import Conflict, ReplayMismatch, UsageError
from toolstate.states.messages import Message
from toolstate.states.nesting import open_calls, run_at
from toolstate.states.progress import OpenCall
from toolstate.states.table import State, Trigger
from toolstate.states.turns import allowed
from toolstate.states.waits import waits
from toolstate.states.workflow import Cause

MAX_SIGNALS = 1_000  # A run keeps at most this many signals that nothing has used.

# How far an input has got, which says what the loop does next. A "late" input waits while the loop
# fires the timers that were due before it. An "unheard" message, or an order that is "queued",
# waits while the loop does what a crash has left undone. A "taken" input is on the record.
Stage = Literal["late", "unheard", "queued", "taken"]
InputLoop = Generator[Effect, Any, Stage | None]  # None means that there is nothing to do.


def zone_of(now: datetime) -> int:
    offset = now.utcoffset()
    return int(offset.total_seconds()) if offset else 0


def starting(top: Frame, started: ev.Started) -> Loop:
    yield started
    yield from iter(lambda: due_setup(top), None)
    yield from run_loop(top)


def resuming(top: Frame, given: Input, now: datetime) -> Loop:
    """Nothing is recorded if there is nothing to do, or if the input is wrong as the run stands."""
    stage = yield from taking(top, given, now)
    while stage is not None:
        yield from loop_at(top, stage)
        if stage == "taken":
            return
        stage = yield from taking(top, given, now, stage)


def loop_at(top: Frame, stage: Stage | None) -> Loop:
    """A message lets a sub-agent finish first, but an order must not depend on a model."""
    return run_loop(
        top, stops_at=lambda ask: stage == "queued" or (stage == "unheard" and ask.frame is top)
    )


def taking(top: Frame, given: Input, now: datetime, stage: Stage | None = None) -> InputLoop:
    """Take the input from `stage` to the next. It never runs the loop, so a driver that cannot
    keep a generator, such as Temporal's, need only remember the stage."""
    known = top.progress.configured
    top.lacks_deps = bool(known and known.with_deps) and top.base.deps is None
    if stage is None:
        return (yield from _arriving(top, given, now))
    if given.order:
        yield from _order_events(top, given.order)
        return "taken"
    if stage == "late":
        yield from _accepted(top, given)
    return (yield from _hearing(top, given, may_wait=stage == "late"))


def _arriving(top: Frame, given: Input, now: datetime) -> InputLoop:
    run = top.run
    if given.order:
        return (yield from _ordered(top, given.order, now))
    _check_workflow(top)
    if not given.message and not any(each.role == "user" for each in run.messages):
        raise UsageError("this run has no prompt yet: resume it with a message")
    try:
        yield from top.enter_all()
    except (ReplayMismatch, UsageError) as error:
        return (yield from _without_its_code(top, given, now, error))

    # What was due before the input came happens first, and the input is judged after it.
    if _is_late(top, now) or _has_new_waits(top) or any(_reworded(top)):
        yield from _reopening(top, given, now)
        yield from _reworded(top)
        if _is_late(top, now):
            return "late"
        events = _accepted(top, given)
    else:
        events = _accepted(top, given)
        if not (events or given.message or (yield from _has_work(top, given))):
            return None
        yield from _reopening(top, given, now)
    yield from events
    if not (given.message or given.signal):
        yield from _refilled(top)
    return (yield from _hearing(top, given, may_wait=True))


def _is_late(top: Frame, now: datetime) -> bool:
    return (due := top.run.due) is not None and due <= now


def _has_new_waits(top: Frame) -> bool:
    """Whether a deployment has given the phase a timer or a signal that its record lacks."""
    workflow = top.base.workflow
    moves = workflow._spec.moves_from(top.run.phase) if workflow else ()
    waited_for = {move.trigger for move in moves if move.kind in ("signal", "timeout")}
    return top.progress.cancelled is None and not waited_for <= top.progress.stay.triggers


def _reopening(top: Frame, given: Input, now: datetime) -> Iterator[ev.Event]:
    if not top.run.events:
        yield ev.Started(zone=zone_of(now))
    if top.progress.version < ev.VERSION:
        yield ev.Upgraded(ev.VERSION)
    yield ev.Resumed(given.message is not None, zone_of(now))
    yield from iter(lambda: due_setup(top), None)


def _accepted(top: Frame, given: Input) -> list[ev.Event]:
    """The events for the input's decisions and signal. Raises if any part of it cannot be taken."""
    decided, now = decided_events(top.run, given.decisions), top.progress
    for each in decided:
        check_decision(top, each)
    if given.message:
        _check_message(top, given, given.message)
        if any(isinstance(each.decision, ev.Approve) for each in decided):
            raise UsageError(
                "a new message closes every open call, so it cannot go with Approve(): "
                "resume with the approval first, then with the message"
            )
    if (signal := given.signal) is None or signal.id in now.signal_ids:
        return [*decided]
    takers = [each for each in waits(top.run) if (each.kind, each.name) == ("signal", signal.name)]
    if not takers:  # The clean-up of a cancelled run may still wait for a signal.
        _check_not_cancelled(top, f"the signal {signal.name}")
        if len(now.signals) >= MAX_SIGNALS:
            raise Conflict(f"the run already holds {MAX_SIGNALS:,} signals that nothing has used")
    elif all(problems := [misfit(top, each, signal) for each in takers]):
        raise UsageError(
            f"the data of the signal {signal.name} does not fit its type: {problems[0]}"
        )
    return [signal]


def _has_work(top: Frame, given: Input) -> Waiting[bool]:
    run = top.run
    if run.state is State.EXHAUSTED:
        # A decision or a signal that was sent twice buys no fresh budget.
        return run.exhausted_reason != "cancelled" and not (given.decisions or given.signal)
    if run.state in (State.AWAITING_MODEL, State.RETRYING):
        return True
    return bool((yield from next_due(top)))


def _refilled(top: Frame) -> Iterator[ev.Event]:
    """An exhausted run gets a fresh budget, unless the loop has something to judge first."""
    now = top.progress
    if now.stay.unjudged or now.interruption or (now.cancelled is not None and not now.open):
        return
    if trigger := allowed(top.run, Trigger.RESUME_TOOLS, Trigger.RESUME_MODEL):
        yield ev.Transitioned(trigger)


def _hearing(top: Frame, given: Input, *, may_wait: bool) -> InputLoop:
    if not given.message:
        return "taken"
    run, phase = top.run, top.config.phase
    # A phase's `say` may claim that its `enter` calls were made, so it waits until they have been.
    must_enter = phase and phase.say is not None and top.progress.stay.failed_entry is not None
    if may_wait and (must_enter or any(open.approved for _, open in open_calls(run))):
        yield from _refilled(top)
        return "unheard"
    if may_wait and _is_unfinished(top):
        return "unheard"
    if must_enter:
        raise Conflict(
            f"the phase {run.phase} cannot take a message until it is entered: {run.error}"
        )
    _check_settled(top, given)
    yield heard(top, given.message, keep=given.keep)
    return "taken"


def _is_unfinished(top: Frame) -> bool:
    """Whether a crash may have left work that an input must not cut short.

    Without the crash, no input could have come until that work was done. Only the calls that a
    model has asked for, and that have not begun, give way.
    """
    run, now = top.run, top.progress
    if not now.open:
        is_at_rest = run.state in (State.DONE, State.EXHAUSTED)
        return bool(now.stay.unjudged or now.signals or (run.phases and not is_at_rest))
    return any(
        open.approved or open.in_doubt or not open.by_a_model
        for _, open in open_calls(run)
        if not open.cancelled
    ) or any(_is_a_routine(top, open) for open in now.open)


def _is_a_routine(frame: Frame, open: OpenCall) -> bool:
    """Whether the call is a routine that is under way."""
    is_nested = open.status == "nested" and not open.cancelled
    return is_nested and not isinstance(frame.body_of(open), SubAgent)


def _reworded(top: Frame) -> Iterator[ev.Event]:
    """An open question that the code now words differently is asked again, under a new id."""
    for within, open in list(open_calls(top.run)):
        if open.pending and open.pending.reason == "question" and not open.cancelled:
            frame = top.at(within)
            now = frame.playback and frame.playback.step_at(open.index)
            differs = now and now.arguments["question"] != open.pending.arguments["question"]
            if now and differs and isinstance(now.target, Awaited):
                yield ev.place(awaiting(frame, open, now.target, now.arguments), within)


def _ordered(top: Frame, order: Cause, now: datetime) -> InputLoop:
    """Cancelling and moving are remedies, so they work even if the code no longer fits the run."""
    if order.kind == "cancel" and top.run.exhausted_reason == "cancelled":
        return None
    events = _order_events(top, order)
    try:
        _check_workflow(top)
        yield from top.enter_all()
        is_unfinished = bool(events) and _is_unfinished(top)
    except (ReplayMismatch, UsageError):
        is_unfinished = False
    yield from _reopening(top, Input(), now)
    if is_unfinished:
        return "queued"
    yield from events
    return "taken"


def _order_events(top: Frame, order: Cause) -> list[ev.Event]:
    if order.kind == "cancel" and top.progress.cancelled is not None:
        return []
    if order.kind == "operator":
        _check_not_cancelled(top, "a move")
        if order.name not in (known := top.base.workflow._phases if top.base.workflow else {}):
            raise UsageError(
                f"no phase is named {order.name}; there are: {', '.join(known) or 'none'}"
            )
        if _is_a_new_name(top, order.name or ""):
            return [ev.Entered(order.name or "", "renamed", by=order.value)]
    _check_settled(top, Input())
    return [ev.Interrupted(order)]


def _is_a_new_name(top: Frame, name: str) -> bool:
    """Whether the run's phase is gone, and this one is new and has the same `enter` calls."""
    then, now = top.progress.stay.workflow, top.base.in_phase(name).workflow
    if not (then and now) or now._spec.phase(top.run.phase) or then.phase(name):
        return False
    old, new = then.phase(top.run.phase), now._spec.phase(name)
    return bool(old and new and old.enter == new.enter)


def _without_its_code(top: Frame, given: Input, now: datetime, error: Exception) -> InputLoop:
    """A routine whose code no longer fits its record can still be settled and ended."""
    decided = decided_events(top.run, given.decisions)
    unknown = {each.id for each in top.run.pending if each.reason == "unknown_outcome"}
    lost = [(at, open) for at, open in open_calls(top.run) if open.is_lost_write]
    settles = all(
        each.id in unknown and not isinstance(each.decision, ev.Approve) for each in decided
    )
    if given.signal or not settles or not (given.message or lost or unknown):
        raise error
    if given.message:
        _check_message(top, given, given.message)
    elif not (lost or decided):
        return None
    yield from _reopening(top, given, now)
    yield from decided
    for within, open in lost:
        frame = Frame(run_at(top.run, within), top.base, within=within)
        yield ev.place(unknown_outcome(frame, open), within)
    if not given.message:
        return None
    yield next_turn(top, given.message)
    return "taken"


def _check_workflow(top: Frame) -> None:
    run, now = top.run, top.progress
    if now.cancelled is not None or (now.interruption and now.interruption.kind == "operator"):
        return
    top.base.in_phase(now.stay.next_phase)
    phase = top.base.in_phase(run.phase).phase
    if phase and phase.tools and (gate := missed_gate(top, phase.name)):
        raise Conflict(
            f"the run is in the phase {phase.name}, and has not passed its gate {gate}: "
            "use engine.move (or toolstate move) to send it back to a phase before that gate"
        )


def _check_message(top: Frame, given: Input, message: Message) -> None:
    _check_not_cancelled(top, "a message")
    _check_settled(top, given)
    check_fills(top.base.workflow, top.run.phase, message)
    is_understood = top.base.model or top.base.workflow or message.calls
    if not (is_understood or any(each.reason == "question" for each in top.run.pending)):
        raise UsageError("this engine has no model, so its prompt must be a call()")


def _check_not_cancelled(top: Frame, what: str) -> None:
    if top.progress.cancelled is not None:
        raise Conflict(f"the run has been cancelled, so it cannot take {what}")


def _check_settled(top: Frame, given: Input) -> None:
    """Nothing may close a write whose outcome is unknown but a person's decision on it."""
    for _, open in () if given.keep else open_calls(top.run):
        item = open.pending
        asked = item and item.reason == "unknown_outcome" and item.id not in given.decisions
        if asked or open.is_lost_write:
            raise Conflict(
                f"the outcome of call {open.index} ({open.call.name}) is unknown: resume without "
                "a message, and decide on what is pending first"
            )
