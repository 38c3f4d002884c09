"""What follows a failed request or call: a wait and another try, or the end of the turn."""

import zlib

from toolstate.engine.core.frame import Frame
from toolstate.engine.core.moves import move_or_ending
from toolstate.engine.effects import Delay
from toolstate.states.events import Entered, Transitioned, exhausted
from toolstate.states.table import Trigger
from toolstate.states.turns import allowed

_LONGEST_WAIT = 600  # A server that asks for more seconds than this counts as unavailable.


def retrying(frame: Frame) -> Transitioned | Entered | Delay:
    if allowed(frame.run, Trigger.RETRY_TOOLS):
        delays = [
            frame.retry_of(frame.target_of(open))._delay(open.failures, _chance(frame))
            for open in frame.progress.open
            if open.status == "failed" and not open.cancelled
        ]
        return _after(frame, max(delays, default=0.0), Trigger.RETRY_TOOLS, None)
    due = _retrying_model(frame)
    return move_or_ending(frame, due) if isinstance(due, Transitioned) else due


def _retrying_model(frame: Frame) -> Transitioned | Delay:
    discarded, retry = frame.progress.budget.discarded, frame.base.retry
    last = discarded[-1]
    # An overflow is no failed attempt: each one shortens the request, or ends the run.
    failures = sum(not each.reply.overflow for each in discarded)
    outage = last.trigger is Trigger.ERROR and not last.reply.overflow
    delay = 0.0
    if _too_late(frame, 0.0):
        return exhausted("max_seconds", last.problem)
    if failures >= retry.attempts:
        return exhausted("model_unavailable" if outage else "bad_replies", last.problem)
    if outage:
        asked = last.reply.retry_after or 0.0
        if asked > _LONGEST_WAIT:
            return exhausted("model_unavailable", f"{last.problem} (try in {asked:.0f} s)")
        delay = max(asked, retry._delay(failures, _chance(frame)))
    return _after(frame, delay, Trigger.RETRY_MODEL, last.problem)


def _after(frame: Frame, delay: float, trigger: Trigger, cause: str | None) -> Transitioned | Delay:
    if _too_late(frame, delay):
        return exhausted("max_seconds", cause)
    return Delay(Transitioned(trigger, waited=round(delay, 6))) if delay else Transitioned(trigger)


def _too_late(frame: Frame, delay: float) -> bool:
    limit = frame.base.limits.max_seconds
    return limit is not None and frame.progress.budget.seconds + delay >= limit


def _chance(frame: Frame) -> float:
    """Jitter that differs from run to run, and is the same whenever one run is replayed."""
    return zlib.crc32(f"{len(frame.run.events)} {frame.run.id}".encode()) / 2**32
