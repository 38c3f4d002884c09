"""Where a run that was recorded before format 3 may part from what the engine would do today.

Format 3 came with safer defaults. What an old default decided stands as it was recorded, since the
user has changed nothing. Each case below is one such default.
"""

from toolstate.engine.core.frame import Frame
from toolstate.engine.core.offers import tools_whose_rules_apply
from toolstate.engine.effects import Collect
from toolstate.states import events as ev
from toolstate.states.progress import open_call
from toolstate.states.references import spelt_in
from toolstate.tools.tool import Tool

_NEW_REFUSALS = ("NotOnOffer", "NotRun", "BadArguments", "BadReference")


def stands(frame: Frame, event: ev.Event, due: object) -> bool:
    """Whether an old default explains why `event` was recorded in `frame` where `due` is now."""
    history = frame.run.execution_history
    match event, due:
        case _, ev.Transitioned(reason="bad_rule" | "call_failed"):
            return True  # The turn went on after a bad `when`, and after a failed `enter`.
        case _, ev.Paused(ev.Pending(reason="unknown_outcome")):
            return True  # A write in doubt was made again.
        case _, ev.CallRefused(error_type=kind) if kind in _NEW_REFUSALS:
            return True
        case _, Collect() | ev.CallAnswered() | ev.Stayed(cause="failed"):
            return True  # Calls that can cause a move ran side by side, and a choice ran as a tool.
        case ev.Entered(cause="after", index=int(index)), ev.Stayed():
            return history[index].result is False
        case ev.Replied(), ev.Replied(broken_rule="require"):
            return any(not entry.success for entry in history)
        case ev.Replied(), ev.Replied(broken_rule="output"):
            return frame.top.progress.version == 1  # That format checked answers less strictly.
        case ev.Replied() | ev.Said(), ev.Replied(unjudged=True) | ev.Said(unjudged=True):
            return True
        case ev.CallEnded(), ev.CallEnded():
            # Writes and routines were retried more freely, and a step could go unawaited.
            open = open_call(frame.run, event.index)
            differs = (event.will_retry, False) != (due.will_retry, due.unsettled)
            unawaited = due.outcome.error_type == "UsageError"
            return unawaited or (differs and open is not None and open.effect != "read")
        case ev.CallStarted(index) | ev.CallRefused(index) | ev.Paused(ev.Pending(index=index)), _:
            return _was_checked_less(frame, index, due)
        case ev.CallEnded(), ev.CallStarted() | ev.CallRefused() | ev.Paused():
            return bool(due.get("index") != event.index)
    return False


def _was_checked_less(frame: Frame, index: int, due: object) -> bool:
    open = open_call(frame.run, index)
    if open is None or not isinstance(due, ev.CallStarted | ev.CallRefused | ev.Paused):
        return False
    if index != (due.pending.index if isinstance(due, ev.Paused) else due.index):
        return True  # The calls of one reply took their turns in another order.
    tool, run = frame.target_of(open), frame.top.run
    if not isinstance(tool, Tool):
        return False
    # A guard saw imported calls, and was not asked again. Rules did not follow a wrapped function.
    guarded = tool.guard and (open.attempts or any(e.imported for e in run.execution_history))
    quoted = any(any(spelt_in(each.text)) for each in run.messages if each.role == "user")
    return bool(guarded or quoted or len(tools_whose_rules_apply(frame, tool)) > 1)
