"""The part that the user's present tools play in a replay."""

from collections.abc import Callable, Iterable
from typing import Any

from attrs import evolve

from toolstate.engine.config import Config
from toolstate.engine.core.frame import Frame
from toolstate.engine.drivers.job import Job
from toolstate.engine.drivers.running_calls import in_thread
from toolstate.states.errors import UsageError
from toolstate.states.events import CallEnded, CallStarted, Event, Outcome
from toolstate.states.progress import OpenCall
from toolstate.states.values import brief
from toolstate.tools.retry import Retry
from toolstate.tools.tool import Tool


def chosen(
    run_tools: bool | Iterable[str], config: Config, events: Iterable[Event]
) -> Callable[[Tool], bool]:
    """Whether a tool is to run for real. Only the record names those of steps and children."""
    phased = config.workflow._listed.values() if config.workflow else ()
    tools = [*config.tools, *phased]
    nested = [each for each in events if isinstance(each, CallStarted) and each.within]
    if run_tools is True:
        if not any([each.read_only for each in tools] + [each.effect == "read" for each in nested]):
            raise UsageError(
                "run_tools=True runs the read-only tools, and the engine has none: declare some "
                "with read_only=True, or pass a list of names"
            )
        return lambda tool: tool.read_only
    known = dict.fromkeys([each.name for each in tools] + [each.tool for each in nested])
    alone = isinstance(run_tools, str) or not isinstance(run_tools, Iterable)
    names: Any = [run_tools] if alone and run_tools else list(run_tools or ())
    for name in names:
        if not isinstance(name, str) or name not in known:
            raise UsageError(
                f"run_tools takes names of the engine's tools, not {brief(repr(name))}; "
                f"they are: {brief(', '.join(known), 500) or 'none'}"
            )
    return lambda tool: tool.name in names


def is_repeatable(event: CallEnded) -> bool:
    """Whether this is a call's last try, and what it came to was the tool's own doing."""
    return not event.will_retry and (event.outcome.error is None or event.outcome.raised)


def run_again(frame: Frame, open: OpenCall) -> Outcome:
    """Call the real tool, with no more tries than it had in the recording and no waits."""
    for attempt in range(1, open.attempts + 1):
        job = Job.of(frame, evolve(open, attempts=attempt))
        if job.tool.timeout is None:
            outcome = job.call()
        else:
            try:
                outcome = in_thread(job.call).result(job.tool.timeout)
            except TimeoutError:
                return job.timed_out()
        if not outcome.recoverable:
            break
    return outcome


def as_data(outcome: Outcome) -> dict[str, Any]:
    if outcome.error is None:
        return {"result": outcome.result}
    return {"error_type": outcome.error_type, "error": outcome.error}


def under_present_rules(outcome: Outcome, retry: Retry) -> Outcome:
    """A recorded failure, recoverable or not as `retry.on` now has it.

    A journal holds only the name of the error's class. If no class has it, the record stands.
    So it does for a broken pipe, which is toolstate's to judge.
    """
    if not outcome.raised or outcome.error_type in _names(BrokenPipeError):
        return outcome
    if outcome.error_type in _names(*retry.on):
        return evolve(outcome, recoverable=True)
    if outcome.recoverable and outcome.error_type not in _names(TimeoutError, ConnectionError):
        import httpx

        if outcome.error_type in _names(Exception) - _names(httpx.TransportError):
            return evolve(outcome, recoverable=False)
    return outcome


def _names(*classes: type) -> set[str]:
    return {name for each in classes for name in (each.__name__, *_names(*each.__subclasses__()))}
