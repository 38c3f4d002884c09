"""What follows a failed request or call: a wait and another try, or the end of the turn."""

import zlib

from toolstate.engine.core.phases import instead_of
from toolstate.engine.core.scope import Scope
from toolstate.engine.effects import Wait
from toolstate.states.events import Entered, Moved
from toolstate.states.fold import allowed
from toolstate.states.table import Trigger

_LONGEST_WAIT = 600  # seconds; a server that asks for more counts as unavailable


def retrying(scope: Scope) -> Moved | Entered | Wait:
    if allowed(scope.run, Trigger.RETRY_TOOLS):
        delays = [
            scope.config_of(open).retry_of(open.call.name)._delay(open.failures, _chance(scope))
            for open in scope.progress.open
            if open.status == "failed"
        ]
        return _after(scope, max(delays, default=0.0), Trigger.RETRY_TOOLS, None)
    due = _retrying_model(scope)
    return instead_of(scope, due) if isinstance(due, Moved) else due


def exhausted(reason: str, cause: str | None = None) -> Moved:
    return Moved(Trigger.LIMIT_REACHED, reason, cause)


def _retrying_model(scope: Scope) -> Moved | Wait:
    discarded, retry = scope.progress.budget.discarded, scope.base.retry
    last = discarded[-1]
    # An overflow is no failed attempt: each one shortens the request, or ends the run.
    failures = sum(not each.reply.overflow for each in discarded)
    outage = last.trigger is Trigger.ERROR and not last.reply.overflow
    delay = 0.0
    if _too_late(scope, 0.0):
        return exhausted("max_seconds", last.problem)
    if failures >= retry.attempts:
        return exhausted("model_unavailable" if outage else "bad_replies", last.problem)
    if outage:
        asked = last.reply.retry_after or 0.0
        if asked > _LONGEST_WAIT:
            return exhausted("model_unavailable", f"{last.problem} (try in {asked:.0f} s)")
        delay = max(asked, retry._delay(failures, _chance(scope)))
    return _after(scope, delay, Trigger.RETRY_MODEL, last.problem)


def _after(scope: Scope, delay: float, trigger: Trigger, cause: str | None) -> Moved | Wait:
    if _too_late(scope, delay):
        return exhausted("max_seconds", cause)
    return Wait(Moved(trigger, waited=round(delay, 6))) if delay else Moved(trigger)


def _too_late(scope: Scope, delay: float) -> bool:
    limit = scope.base.limits.max_seconds
    return limit is not None and scope.progress.budget.seconds + delay >= limit


def _chance(scope: Scope) -> float:
    """Jitter that differs from run to run, and is the same whenever one run is replayed."""
    return zlib.crc32(f"{len(scope.run.events)} {scope.run.id}".encode()) / 2**32
