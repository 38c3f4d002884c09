"""What must happen next. It reads the run and asks the user's code, and records nothing."""

from toolstate.engine.core.deciders import Ask, decide, spent
from toolstate.engine.core.endings import abandoned, end_of_nested, outcome_of_run
from toolstate.engine.core.frame import Frame
from toolstate.engine.core.moves import due_move, end_of_cancelled, unwinding
from toolstate.engine.core.retries import retrying
from toolstate.engine.core.scheduling import schedule
from toolstate.engine.core.setup import due_setup
from toolstate.engine.effects import Collect, Delay, Waiting
from toolstate.engine.routines.targets import SubAgent
from toolstate.states.errors import BadRule, ReplayMismatch, UsageError
from toolstate.states.events import Event, Outcome, Started, Transitioned, Within, exhausted, place
from toolstate.states.messages import Message
from toolstate.states.nesting import nested_runs, open_calls
from toolstate.states.progress import OpenCall
from toolstate.states.table import State, Trigger

Slow = Ask | Collect | Delay
Due = Event | Slow | None


def step(frame: Frame, toward: Within = ()) -> Waiting[Due]:
    """None means that the frame has ended or waits.

    Nested runs that go side by side may move in any order. A replay says with `toward` which one
    moved next.
    """
    now = frame.progress
    try:
        if (
            frame.run.exhausted_reason in ("bad_rule", "cancelled")
            and not now.resumed_since_exhausted
        ):
            return None
        if now.aside is not None and (due := (yield from _step_in(frame.inner(now.aside), toward))):
            return due
        if event := due_move(frame) or unwinding(frame):
            return event
        match frame.run.state:
            case State.AWAITING_MODEL:
                return (yield from decide(frame))
            case State.EXECUTING_TOOLS:
                return (yield from _executing_tools(frame, toward))
            case State.RETRYING:
                return retrying(frame)
        return end_of_cancelled(frame)
    except BadRule as error:
        return exhausted("bad_rule", str(error))


def _executing_tools(frame: Frame, toward: Within) -> Waiting[Due]:
    calls = frame.progress.open
    if not calls:
        return Transitioned(Trigger.TOOLS_FINISHED)
    if event := (yield from schedule(frame)):
        return event
    statuses = {open.status for open in calls}
    slow: list[Slow] = [Collect()] if "running" in statuses else []
    for open in calls if "nested" in statuses else ():
        if open.status == "nested" and (not toward or open.index == toward[0]):
            due = yield from _nested(frame, open, toward)
            if isinstance(due, Slow):
                slow.append(due)
            elif due:
                return due
    # A request that can overlap goes out first. Anything else slow would hold up running calls.
    order = (Ask, Collect, Delay) if frame.overlaps else (Collect, Ask, Delay)
    slow.sort(key=lambda each: order.index(type(each)))
    for due in slow:
        if isinstance(due, Collect) or not spent(frame, due):
            return due
    if "failed" in statuses:
        return Transitioned(Trigger.TOOL_FAILED)
    if not slow and any(open.pending for _, open in open_calls(frame.run)):
        return None
    # If none of this frame's limits is reached, then a run around it is out of time.
    reason = spent(frame, slow[0] if slow else None)
    return exhausted(reason) if reason else None


def _nested(frame: Frame, open: OpenCall, toward: Within) -> Waiting[Due]:
    """What is due in a call's own run. Once that run is over, the call ends."""
    if open.index not in nested_runs(frame.run):
        return abandoned(frame, open) if open.cancelled else _start(frame, open)
    try:
        inner = yield from frame.enter(open.index)
    except (ReplayMismatch, UsageError):
        if not open.cancelled:
            raise
        return abandoned(frame, open)
    if inner.asking:
        return Collect()
    outcome, between_rounds = None, inner.run.state is State.AWAITING_MODEL
    if inner.playback and between_rounds and isinstance(inner.playback.wants, Outcome):
        outcome = inner.playback.wants
    elif open.cancelled and not inner.playback and not inner.progress.open:
        outcome = Outcome()  # A sub-agent that is cancelled ends without asking its model.
    elif due := (yield from _step_in(inner, toward)):
        return due
    elif inner.run.state in (State.DONE, State.EXHAUSTED):
        outcome = outcome_of_run(inner)
    return end_of_nested(frame, open, outcome) if outcome else None


def _start(frame: Frame, open: OpenCall) -> Started:
    prompt: tuple[Message, ...] = ()
    if isinstance(body := frame.body_of(open), SubAgent):
        prompt = body.messages or (Message("user", (open.arguments or {})["task"]),)
    return place(Started(prompt, zone=frame.progress.zone), (*frame.within, open.index))


def _step_in(inner: Frame, toward: Within) -> Waiting[Due]:
    due = (None if inner.playback else due_setup(inner)) or (yield from step(inner, toward[1:]))
    event = due.then if isinstance(due, Delay) else due
    if not isinstance(event, Ask | Collect | None) and not event.within:
        place(event, inner.within)
    return due
