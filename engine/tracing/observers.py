"""Those who watch a run for an application that has set up logging or OpenTelemetry.

Error messages, and the name of a tool that does not exist, may quote the conversation, so they
count as content.
"""

from __future__ import annotations

import sys
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Protocol

from attrs import frozen

from toolstate.engine.core.frame import Frame
from toolstate.states import events as ev
from toolstate.states.call_tree import declared_name
from toolstate.states.nesting import run_at
from toolstate.states.progress import progress
from toolstate.states.run import OrchestrationState

if TYPE_CHECKING:
    from logging import Logger


class Observer(Protocol):
    """Watches one `run` or `resume`."""

    def event(self, run: OrchestrationState, event: ev.Event) -> None:
        """Called after the event has been applied."""

    def calling(self, key: ev.Within) -> AbstractContextManager[object]:
        """Entered around a tool's function, in its thread or task."""

    def close(self, run: OrchestrationState, error: BaseException | None) -> None: ...


@frozen
class Relay:
    """A `run` or `resume` that several processes carry out in turn."""

    first: int  # This is the number of its first event.
    caller: dict[str, str]  # This comes from `current_span`.


def current_span() -> dict[str, str]:
    """The current span as W3C Trace Context headers, for another process."""
    headers: dict[str, str] = {}
    if "opentelemetry.trace" in sys.modules:
        from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

        TraceContextTextMapPropagator().inject(headers)
    return headers


def observers(top: Frame, relay: Relay | None = None) -> list[Observer]:
    """The observers of a run. Without `relay`, its last event is the first that they hear of."""
    # An application that has not imported a package has not configured it either.
    found: list[Observer] = []
    if "logging" in sys.modules:
        import logging

        logger = logging.getLogger("toolstate")
        if logger.isEnabledFor(logging.INFO):
            found.append(_Log(logger))
    if "opentelemetry.trace" in sys.modules:
        from opentelemetry import trace

        idle = trace.ProxyTracerProvider | trace.NoOpTracerProvider
        if not isinstance(trace.get_tracer_provider(), idle):
            from toolstate.engine.tracing.spans import Spans

            first = relay.first if relay else len(top.run.events) - 1
            found.append(Spans(top, first, relay.caller if relay else None))
    return found


class _Log:
    def __init__(self, logger: Logger) -> None:
        self._logger = logger

    def event(self, run: OrchestrationState, event: ev.Event) -> None:
        own = run_at(run, event.within)
        words = [_summary(own, event)]
        if isinstance(event, ev.Prompted | ev.Replied | ev.Issued | ev.Said | ev.Transitioned) or (
            isinstance(event, ev.Entered) and event.cause == "exhausted"
        ):
            words.append(str(own.transitions[-1]))
        self._write(run, event.within, event.type, "; ".join(filter(None, words)) or event.type)

    def calling(self, key: ev.Within) -> AbstractContextManager[object]:
        return nullcontext()

    def close(self, run: OrchestrationState, error: BaseException | None) -> None:
        if error is not None:
            self._write(run, (), "interrupted", f"interrupted by {type(error).__name__}")

    def _write(self, run: OrchestrationState, within: ev.Within, kind: str, text: str) -> None:
        own = run_at(run, within)
        where = own.id if own.phase is None else f"{own.id} in {own.phase}"
        facts = {"run_id": run.id, "within": within, "phase": own.phase, "event": kind}
        self._logger.info("run %s: %s", where, text, extra=facts)


def _summary(run: OrchestrationState, event: ev.Event) -> str | None:
    if usage := ev.usage_of(event):
        kind = "reply" if isinstance(event, ev.Replied) else event.type
        return f"{kind} with {usage.input_tokens} tokens in, {usage.output_tokens} out"
    match event:
        case ev.Configured():
            return f"model {event.model or 'none'}, tools: {len(event.specs)}"
        case ev.Entered():
            return f"entered ({event.reason or event.cause})"
        case ev.Stayed(data=dict(data)):
            return f"stayed, and changed {', '.join(data) or 'nothing'}"
        case ev.Issued(calls, by):
            return f"calls issued by the {by}: {len(calls)}"
        case ev.Said(by=by):
            return f"answer given by the {by}"
        case ev.Signalled(name):
            return f"signal {name!r} arrived"
        case ev.Woken():
            return f"woken by the {event.kind} {event.name!r}"
        case ev.Interrupted(cause):
            return f"interrupted ({cause.kind})"
        case ev.CallStarted(index, tool):
            return f"call {index} ({tool}) started"
        case ev.CallEnded(index, tool, outcome):
            ending = "succeeded" if outcome.error is None else f"failed with {outcome.error_type}"
            return f"call {index} ({tool}) {ending}"
        case ev.CallRefused(index, tool):
            name = declared_name(progress(run).configured, tool)
            return f"call {index} ({name}) refused with {event.error_type}"
        case ev.Paused(pending):
            return f"call {pending.index} ({pending.tool}) paused for {pending.reason}"
        case ev.Decided():
            return f"call {event.index} decided: {event.decision.type}"
        case ev.Transitioned():
            return event.reason
    return None
