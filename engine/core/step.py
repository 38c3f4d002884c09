"""What must happen next. It reads the run and asks the user's guards, and changes nothing."""

import zlib

from attrs import frozen

from toolstate.engine.config import Config, Limits
from toolstate.engine.core.scheduling import schedule
from toolstate.engine.effects import Collect, Wait
from toolstate.states.events import CallEnded, Event, Moved, Outcome
from toolstate.states.run import OrchestrationState
from toolstate.states.table import State, Trigger

_LONGEST_WAIT = 600  # seconds; a server that asks for more counts as unavailable


@frozen
class Ask:
    """The model is to reply."""

    tools_withheld: bool
    timeout: float | None


def step(run: OrchestrationState, config: Config) -> Event | Ask | Collect | Wait | None:
    """None means that the run has ended or waits for a person."""
    match run.state:
        case State.AWAITING_MODEL:
            return _awaiting_model(run, config.limits)
        case State.EXECUTING_TOOLS:
            return _executing_tools(run, config)
        case State.RETRYING if run.transitions[-1].trigger is Trigger.TOOL_FAILED:
            return _retrying_tools(run, config)
        case State.RETRYING:
            return _retrying_model(run, config)
    return None


def ended(run: OrchestrationState, config: Config, index: int, outcome: Outcome) -> CallEnded:
    """The event for a running call that has come to `outcome`."""
    open = run._open_call(index)
    assert open is not None
    name = open.call.name
    retry = config.retry_of(name)
    attempts = retry.attempts if retry.writes or open.effect != "write" else 1
    return CallEnded(index, name, outcome, outcome.recoverable and open.failures + 1 < attempts)


def _awaiting_model(run: OrchestrationState, limits: Limits) -> Moved | Ask:
    budget, left = run._budget, _seconds_left(run, limits)
    calls_spent = _reached(budget.calls, limits.max_tool_calls)
    if calls_spent and budget.asked_without_tools:
        return _exhausted("max_tool_calls")
    if _reached(budget.replies, limits.max_iterations):
        return _exhausted("max_iterations")
    if _reached(budget.tokens, limits.max_total_tokens):
        return _exhausted("max_total_tokens")
    if left is not None and left <= 0:
        return _exhausted("max_seconds")
    return Ask(calls_spent, left)


def _executing_tools(run: OrchestrationState, config: Config) -> Event | Collect | None:
    if not run._open:
        return Moved(Trigger.TOOLS_FINISHED)
    late = _reached(run._budget.seconds, config.limits.max_seconds)
    if event := schedule(run, config, may_start=not late):
        return event
    statuses = {open.status for open in run._open}
    if "running" in statuses:
        return Collect()
    if "failed" in statuses:
        return Moved(Trigger.TOOL_FAILED)
    return None if "paused" in statuses else _exhausted("max_seconds")


def _retrying_tools(run: OrchestrationState, config: Config) -> Moved | Wait:
    delays = [
        config.retry_of(open.call.name)._delay(open.failures, _chance(run))
        for open in run._open
        if open.status == "failed"
    ]
    return _after(run, config, max(delays, default=0.0), Trigger.RETRY_TOOLS, None)


def _retrying_model(run: OrchestrationState, config: Config) -> Moved | Wait:
    last = run._budget.discarded[-1]
    # An overflow is no failed attempt: each one shortens the request, or ends the run.
    failures = sum(not each.reply.overflow for each in run._budget.discarded)
    outage = last.trigger is Trigger.ERROR and not last.reply.overflow
    delay = 0.0
    if _reached(run._budget.seconds, config.limits.max_seconds):
        return _exhausted("max_seconds", last.problem)
    if failures >= config.retry.attempts:
        return _exhausted("model_unavailable" if outage else "bad_replies", last.problem)
    if outage:
        asked = last.reply.retry_after or 0.0
        if asked > _LONGEST_WAIT:
            return _exhausted("model_unavailable", f"{last.problem} (try in {asked:.0f} s)")
        delay = max(asked, config.retry._delay(failures, _chance(run)))
    return _after(run, config, delay, Trigger.RETRY_MODEL, last.problem)


def _after(
    run: OrchestrationState, config: Config, delay: float, trigger: Trigger, cause: str | None
) -> Moved | Wait:
    left = _seconds_left(run, config.limits)
    if left is not None and delay >= left:
        return _exhausted("max_seconds", cause)
    return Wait(Moved(trigger, waited=round(delay, 6))) if delay else Moved(trigger)


def _exhausted(reason: str, cause: str | None = None) -> Moved:
    return Moved(Trigger.LIMIT_REACHED, reason, cause)


def _reached(spent: float, limit: float | None) -> bool:
    return limit is not None and spent >= limit


def _seconds_left(run: OrchestrationState, limits: Limits) -> float | None:
    return None if limits.max_seconds is None else limits.max_seconds - run._budget.seconds


def _chance(run: OrchestrationState) -> float:
    """Jitter that differs from run to run, and is the same whenever one run is replayed."""
    return zlib.crc32(f"{len(run.events)} {run.id}".encode()) / 2**32
