"""How a try ends: whether another follows, whether a person must look, and what a run comes to."""

from collections.abc import Iterable

from attrs import evolve

from toolstate.engine.core.checks import refusal
from toolstate.engine.core.frame import Frame
from toolstate.states.events import CallEnded, CallRefused, Outcome, place
from toolstate.states.ledger import note_of_writes, writes
from toolstate.states.messages import Result
from toolstate.states.nesting import nested_runs, open_calls
from toolstate.states.progress import OpenCall
from toolstate.states.table import State
from toolstate.states.values import brief
from toolstate.states.workflow import CauseKind


def ended(frame: Frame, open: OpenCall, outcome: Outcome) -> CallEnded:
    if outcome.error is None:
        return CallEnded(open.index, open.call.name, outcome)
    retry = frame.retry_of(frame.target_of(open))
    attempts = retry.attempts if retry.writes or open.effect != "write" else 1
    again = outcome.recoverable and open.failures + 1 < attempts
    # A model can be told that a write is in doubt. Code would take it for a failure, and might
    # undo what has happened, so a person is asked instead.
    in_doubt = open.effect != "read" and (outcome.in_doubt or open.in_doubt)
    unsettled = in_doubt and not again and not open.by_a_model
    return CallEnded(open.index, open.call.name, outcome, again, unsettled)


def outcome_of_run(inner: Frame) -> Outcome:
    """What a sub-agent that has ended comes to, or a routine that has run out of time."""
    run, now = inner.run, inner.progress
    if run.state is State.DONE:
        typed = now.decider == "prompt" or (
            inner.config.output and now.decider in ("model", "guided")
        )
        return Outcome(now.output if typed else run.final_result)
    if inner.playback and inner.tool and run.exhausted_reason == "max_seconds":
        error = f"{inner.tool.name} did not finish within {inner.tool.timeout:g} s."
        return Outcome(error=error, error_type="TimeoutError")
    cause = f": {run.error}" if run.error else ""
    error = brief(f"The sub-agent gave up ({run.exhausted_reason}){cause}", 500)
    # A sub-agent that was told of a write in doubt, and then gave up, passes that doubt on.
    in_doubt = any(each.outcome == "in_doubt" for each in writes(inner.top.run, inner.within))
    return Outcome(error=error, error_type="Exhausted", in_doubt=in_doubt)


def end_of_nested(frame: Frame, open: OpenCall, outcome: Outcome) -> CallEnded:
    """A nested run that fails says which of its writes took effect."""
    frame.leave(open.index)
    if open.cancelled:
        error, error_type = cancellation(open.cancelled)
        failed = outcome.error_type not in (None, "Cancelled")
        if failed:
            error += f" Its clean-up failed with {outcome.error_type}: {outcome.error}"
        outcome = Outcome(
            error=error, error_type=error_type, detail=outcome.detail if failed else None
        )
    if outcome.error is not None:
        # Tries would multiply with depth if each level retried what the one below has retried.
        steps = nested_runs(frame.run)[open.index].execution_history
        again = outcome.recoverable and _most_tries(steps[-1:]) <= open.attempts
        note = note_of_writes(frame.top.run, (*frame.within, open.index))
        outcome = evolve(outcome, recoverable=again, note=note or None)
    return ended(frame, open, outcome)


def abandoned(frame: Frame, open: OpenCall) -> CallRefused:
    """End a cancelled call whose code has changed or gone, from its innermost step outward."""
    within, inner = (*frame.within, open.index), nested_runs(frame.run).get(open.index)
    error, error_type = cancellation(open.cancelled or "cancel")
    for at, step in open_calls(inner, within) if inner else ():
        if not step.result:
            return place(refusal(step, error, error_type), at)
    if note := note_of_writes(frame.top.run, within):
        error += f" The code of {open.call.name} has changed, so nothing was undone. {note}"
    return refusal(open, error, error_type)


def cancellation(cause: CauseKind) -> tuple[str, str]:
    """The error of a call that has been cancelled, and its type."""
    match cause:
        case "message":
            return "The user sent a new message instead of this call.", "Denied"
        case "timeout":
            return "The time of this call's phase ran out.", "Expired"
        case "cancel":
            return "The run was cancelled.", "Cancelled"
    return "The run has moved on to another phase.", "Cancelled"


def _most_tries(entries: Iterable[Result]) -> int:
    failed = [each for each in entries if not each.success]
    return max([max(each.attempts, _most_tries(each.steps[-1:])) for each in failed], default=0)
