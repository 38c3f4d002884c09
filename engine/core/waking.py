"""Ending a wait: by a signal that has come, or by a timer that is due."""

from toolstate.engine.core.frame import Frame
from toolstate.engine.routines.targets import Awaited
from toolstate.states.errors import BadArguments
from toolstate.states.events import Signalled, Woken
from toolstate.states.progress import open_call
from toolstate.states.waits import Wait, waits


def woken(top: Frame) -> Woken | None:
    """Whichever came first ends its wait first.

    A timer counts only if it was due when the run was taken up, so a cycle of timers cannot keep
    one `resume` from returning.
    """
    now = top.progress
    if not (found := list(waits(top.run))):
        return None
    taken_up = now.local(now.resumed)
    due = [
        (each.due, each)
        for each in found
        if each.due and (each.due <= taken_up or _has_zero_timeout(each))
    ]
    time, timer = min(due, key=lambda pair: pair[0], default=(None, None))
    for number, signal in now.signals.items():
        if time and now.local(signal.at) > time:
            break
        for wait in found:
            if (wait.kind, wait.name) == ("signal", signal.name) and not misfit(top, wait, signal):
                return Woken(
                    "signal", wait.name, _index(wait), number, signal.data, within=wait.within
                )
    return Woken("timer", timer.name, _index(timer), within=timer.within) if timer else None


def misfit(top: Frame, wait: Wait, signal: Signalled) -> str | None:
    """Why the signal's data is not of the type that a step waits for."""
    frame = top.at(wait.within)
    open = open_call(frame.run, wait.pending.index) if wait.pending else None
    if open and isinstance(target := frame.target_of(open), Awaited) and target.answer:
        try:
            target.answer.build(signal.data)
        except BadArguments as error:
            return str(error)
    return None


def _has_zero_timeout(wait: Wait) -> bool:
    return wait.pending is not None and wait.pending.arguments.get("seconds") == 0


def _index(wait: Wait) -> int | None:
    return wait.pending.index if wait.pending else None
