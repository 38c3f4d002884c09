"""Those who watch a run for an application that has set up logging or OpenTelemetry.

Error messages, and the name of a tool that does not exist, may quote the conversation, so they
count as content.
"""

from __future__ import annotations

import sys
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Protocol

from toolstate.states import events as ev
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


def observers(model_name: str, provider: str = "toolstate") -> list[Observer]:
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

            found.append(Spans(model_name, provider))
    return found


class _Log:
    def __init__(self, logger: Logger) -> None:
        self._logger = logger
        self._transitions_told: int | None = None

    def event(self, run: OrchestrationState, event: ev.Event) -> None:
        if self._transitions_told is None:
            moved = isinstance(event, ev.Prompted | ev.Replied | ev.Moved)
            self._transitions_told = len(run.transitions) - moved
        words = [_summary(run, event), *map(str, run.transitions[self._transitions_told :])]
        self._transitions_told = len(run.transitions)
        self._write(run, event.type, "; ".join(filter(None, words)) or event.type)

    def calling(self, key: ev.Within) -> AbstractContextManager[object]:
        return nullcontext()

    def close(self, run: OrchestrationState, error: BaseException | None) -> None:
        if error is not None:
            self._write(run, "interrupted", f"interrupted by {type(error).__name__}")

    def _write(self, run: OrchestrationState, kind: str, text: str) -> None:
        self._logger.info("run %s: %s", run.id, text, extra={"run_id": run.id, "event": kind})


def _summary(run: OrchestrationState, event: ev.Event) -> str | None:
    match event:
        case ev.Configured():
            return f"model {event.model}, tools: {len(event.tools)}"
        case ev.Replied(reply):
            return (
                f"reply with {reply.usage.input_tokens} tokens in, {reply.usage.output_tokens} out"
            )
        case ev.CallStarted(index, tool):
            return f"call {index} ({tool}) started"
        case ev.CallEnded(index, tool, outcome):
            ending = "succeeded" if outcome.error is None else f"failed with {outcome.error_type}"
            return f"call {index} ({tool}) {ending}"
        case ev.CallRefused(index, tool):
            name = declared_name(run_at(run, event.within), tool)
            return f"call {index} ({name}) refused with {event.error_type}"
        case ev.Paused(pending):
            return f"call {pending.index} ({pending.tool}) paused for {pending.reason}"
        case ev.Decided():
            return f"call {event.index} decided: {event.decision.type}"
        case ev.Moved():
            return event.reason
    return None


def declared_name(run: OrchestrationState, tool: str) -> str:
    if (setup := progress(run).configured) is None:
        return tool  # a routine's own code names its steps
    moves = setup.workflow.moves if setup.workflow else ()
    known = [spec.name for spec in setup.specs] + [move.tool for move in moves]
    return tool if tool in known else "unknown"
