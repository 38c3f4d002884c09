"""When a run moves from one phase to the next, and how an interruption takes effect."""

from collections.abc import Callable
from typing import Any, TypeVar

from attrs import evolve

from toolstate.engine.core.frame import Frame
from toolstate.engine.workflow import MoveResult
from toolstate.states import events as ev
from toolstate.states.errors import BadRule
from toolstate.states.record import copied
from toolstate.states.table import State, Trigger
from toolstate.states.turns import allowed
from toolstate.states.workflow import Cause

Answer = TypeVar("Answer", ev.Replied, ev.Said)

# A larger model may get past these. The user's limits end the turn whatever the workflow says.
_HANDED_OVER = ("bad_replies", "no_progress", "model_unavailable")


def due_move(frame: Frame) -> ev.Event | None:
    """The workflow's verdict on the oldest cause that it has not judged. Raises BadRule."""
    stay = frame.progress.stay
    if stay.next_phase is not None:
        return ev.Entered(stay.next_phase, "answer")
    if not stay.unjudged:
        return None
    verdict = judge(frame, stay.unjudged[0])
    if isinstance(verdict, ev.Entered) and verdict.wakes and frame.progress.open:
        return ev.Interrupted(stay.unjudged[0])
    return verdict


def judge(frame: Frame, cause: Cause) -> ev.Entered | ev.Stayed:
    """Raises BadRule."""
    now = frame.progress

    def value() -> Any:
        if cause.kind == "answer":
            return _typed_answer(frame, now.answer, now.output)
        if cause.index is None or cause.kind == "choose":
            return copied(cause.value)
        entry = frame.run.execution_history[cause.index]
        return entry.result if entry.success else entry.error

    move, dest, changes = _move(frame, cause, value)
    if dest is None:
        return ev.Stayed(cause.index, cause.kind, changes, move)
    wakes = cause.kind in ("signal", "timeout", "cancel")
    reason = cause.value if cause.kind == "exhausted" else cause.name if wakes else None
    return ev.Entered(dest, cause.kind, cause.index, reason, changes, move, wakes=wakes)


def with_its_move(frame: Frame, answer: Answer) -> Answer:
    """Store the move in the answer's event, so that the run is never `done` between phases."""
    if "answer" not in frame.progress.stay.triggers:
        return answer
    text = answer.text if isinstance(answer, ev.Said) else answer.reply.text
    try:
        move, dest, changes = _move(
            frame, Cause("answer"), lambda: _typed_answer(frame, text, answer.output)
        )
    except BadRule:
        return evolve(answer, unjudged=True)
    return evolve(answer, next_phase=dest, data=changes, move=move)


def move_or_ending(frame: Frame, ending: ev.Transitioned) -> ev.Transitioned | ev.Entered:
    """The move that takes the place of the turn's end, if there is one."""
    if ending.reason not in _HANDED_OVER:
        return ending
    cause = Cause("exhausted", value=ending.reason)
    try:
        verdict = judge(frame, cause)
    except BadRule as error:
        return ev.Transitioned(Trigger.LIMIT_REACHED, "bad_rule", str(error), cause=cause)
    return verdict if isinstance(verdict, ev.Entered) else ending


def unwinding(frame: Frame) -> ev.Event | None:
    """The next event of an interruption, apart from the clean-up of the calls that it cancelled."""
    run, now = frame.run, frame.progress
    if (cause := now.interruption) is None:
        return None
    if now.open:
        stopped = run.state is State.EXHAUSTED and now.resumed_since_exhausted
        return ev.Transitioned(Trigger.RESUME_TOOLS) if stopped else None
    if trigger := allowed(run, Trigger.RETRY_TOOLS, Trigger.RETRY_MODEL, Trigger.TOOLS_FINISHED):
        return ev.Transitioned(trigger)
    if cause.kind == "message":
        return ev.Prompted(now.held[0])
    if cause.kind == "operator" and cause.name:
        phase = frame.base.in_phase(cause.name).phase
        has_work = run.state is not State.DONE or (phase and (phase.enter or phase.say is not None))
        return ev.Entered(cause.name, "operator", by=cause.value, wakes=bool(has_work))
    return judge(frame, cause)


def end_of_cancelled(frame: Frame) -> ev.Transitioned | None:
    run, now = frame.run, frame.progress
    if now.cancelled is None or now.open or run.exhausted_reason == "cancelled":
        return None
    failure = (
        run.error if run.exhausted_reason == "call_failed" and now.decider == "phase" else None
    )
    words = " ".join(filter(None, [now.cancelled, *now.abandoned, failure]))
    return ev.exhausted("cancelled", words or None)


def _move(frame: Frame, cause: Cause, value: Callable[[], Any]) -> MoveResult:
    workflow, phase = frame.base.workflow, frame.run.phase
    if workflow is None or phase is None:
        return MoveResult()
    if phase not in workflow._phases:  # The phase is gone, but a move from "*" still applies.
        pairs = zip(workflow.moves, workflow._spec.moves, strict=True)
        general = [s.sources for m, s in pairs if m.source == "*" and s.trigger == cause.trigger]
        phase = general[0][0] if general and general[0] else phase
    return workflow._move(phase, cause.trigger, value, frame.progress.data)


def _typed_answer(frame: Frame, text: str | None, output: Any) -> Any:
    config = frame.config
    says = config.phase is not None and config.phase.say is not None
    return config.output.build(output) if config.output and not says else text
