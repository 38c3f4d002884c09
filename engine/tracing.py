"""A run's events as log records and OpenTelemetry spans, for an application that has set them up.

Error messages, and the name of a tool that does not exist, may quote the conversation, so they
count as content.
"""

from __future__ import annotations

import os
import sys
import time
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any, Protocol, assert_never

from toolstate.states import events as ev
from toolstate.states.messages import Call, Image, Message, Part, Result, Text, Thinking, Usage
from toolstate.states.run import OrchestrationState
from toolstate.states.table import State
from toolstate.states.values import encode

if TYPE_CHECKING:
    from logging import Logger

    from opentelemetry.trace import Span

_CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_FINISH_REASONS = {"end_turn": "stop", "tool_use": "tool_call", "max_tokens": "length"}


class Observer(Protocol):
    """Watches one `run` or `resume`."""

    def event(self, run: OrchestrationState, event: ev.Event) -> None:
        """Called after the event has been applied."""

    def calling(self, index: int) -> AbstractContextManager[object]:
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
            found.append(_Spans(model_name, provider))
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

    def calling(self, index: int) -> AbstractContextManager[object]:
        return nullcontext()

    def close(self, run: OrchestrationState, error: BaseException | None) -> None:
        if error is not None:
            self._write(run, "interrupted", f"interrupted by {type(error).__name__}")

    def _write(self, run: OrchestrationState, kind: str, text: str) -> None:
        self._logger.info("run %s: %s", run.id, text, extra={"run_id": run.id, "event": kind})


def _summary(run: OrchestrationState, event: ev.Event) -> str | None:
    match event:
        case ev.Configured():
            return f"model {event.model} with {len(event.tools)} tools"
        case ev.Replied(reply):
            return f"reply of {reply.usage.output_tokens} tokens to {reply.usage.input_tokens}"
        case ev.CallStarted(index, tool):
            return f"call {index} ({tool}) started"
        case ev.CallEnded(index, tool, outcome):
            ending = "succeeded" if outcome.error is None else f"failed with {outcome.error_type}"
            return f"call {index} ({tool}) {ending}"
        case ev.CallRefused(index, tool):
            return f"call {index} ({_declared(run, tool)}) refused with {event.error_type}"
        case ev.Paused(pending):
            return f"call {pending.index} ({pending.tool}) paused for {pending.reason}"
        case ev.Decided():
            return f"call {event.index} decided: {event.decision.type}"
        case ev.Moved():
            return event.reason
    return None


def _declared(run: OrchestrationState, tool: str) -> str:
    tools = run._configured.tools if run._configured else ()
    return tool if any(spec.name == tool for spec in tools) else "unknown"


class _Spans:
    def __init__(self, model_name: str, provider: str) -> None:
        from opentelemetry import trace

        self._trace, self._tracer = trace, trace.get_tracer("toolstate")
        self._capture = os.environ.get(_CAPTURE, "").lower() == "true"
        self._model_name = model_name
        self._model = {"gen_ai.request.model": model_name, "gen_ai.provider.name": provider}
        self._agent = self._tracer.start_span(
            "invoke_agent", attributes={"gen_ai.operation.name": "invoke_agent", **self._model}
        )
        self._calls: dict[int, Span] = {}
        self._usage = Usage()
        self._last_event = time.time_ns()

    def event(self, run: OrchestrationState, event: ev.Event) -> None:
        match event:
            case ev.Replied():
                self._replied(run, event)
            case ev.ModelFailed(error):
                self._end(self._chat(run, run.messages), "ModelError", error)
            case ev.CallStarted(index, tool, arguments):
                self._calls[index] = span = self._tool(run, index, tool)
                self._content(span, "gen_ai.tool.call.arguments", arguments)
            case ev.CallEnded(index, _, outcome) if index in self._calls:
                span = self._calls.pop(index)
                if outcome.error is None:
                    self._content(span, "gen_ai.tool.call.result", outcome.result)
                self._end(span, outcome.error_type, outcome.error)
            case ev.CallRefused(index, tool, error, error_type):
                self._end(self._tool(run, index, _declared(run, tool)), error_type, error)
            case ev.Paused() | ev.Decided() | ev.Moved():
                self._agent.add_event(event.type, self._details(event))
        self._last_event = time.time_ns()

    def calling(self, index: int) -> AbstractContextManager[object]:
        span = self._calls.get(index, self._agent)
        return self._trace.use_span(span, record_exception=False, set_status_on_exception=False)

    def close(self, run: OrchestrationState, error: BaseException | None) -> None:
        interruption = None if error is None else type(error).__name__
        while self._calls:
            self._end(self._calls.popitem()[1], interruption or "unfinished", None)
        self._agent.set_attributes(
            {
                "gen_ai.conversation.id": run.id,
                "toolstate.state": run.state.value,
                "toolstate.pending": sum(1 for open in run._open if open.pending),
                **_tokens(self._usage),
            }
        )
        if run.state is State.DONE:
            answer = _message(run.messages[-1]) | {"finish_reason": "stop"}
            self._content(self._agent, "gen_ai.output.messages", [answer])
        if isinstance(error, GeneratorExit):  # the reader of a stream chose to stop
            interruption = None
        self._end(self._agent, interruption or run.exhausted_reason, run.error)

    def _replied(self, run: OrchestrationState, event: ev.Replied) -> None:
        reply = event.reply
        span = self._chat(run, run.messages if event.discarded else run.messages[:-1])
        reason = _FINISH_REASONS.get(reply.stop_reason, "error")
        self._usage += reply.usage
        span.set_attributes({"gen_ai.response.finish_reasons": [reason], **_tokens(reply.usage)})
        said = _message(Message("assistant", reply.parts)) | {"finish_reason": reason}
        self._content(span, "gen_ai.output.messages", [said])
        self._end(span, event.trigger.value if event.discarded else None, event.problem)

    def _chat(self, run: OrchestrationState, messages: list[Message]) -> Span:
        # A request is no event. It goes out as soon as the event before it has been applied.
        span = self._tracer.start_span(
            f"chat {self._model_name}",
            self._trace.set_span_in_context(self._agent),
            self._trace.SpanKind.CLIENT,
            {"gen_ai.operation.name": "chat", "gen_ai.conversation.id": run.id, **self._model},
            start_time=self._last_event,
        )
        if self._capture:
            self._content(span, "gen_ai.input.messages", [_message(each) for each in messages])
            if run._configured and (system := run._configured.system):
                self._content(span, "gen_ai.system_instructions", [_part(Text(system))])
        return span

    def _tool(self, run: OrchestrationState, index: int, tool: str) -> Span:
        open = run._open_call(index)
        return self._tracer.start_span(
            f"execute_tool {tool}",
            self._trace.set_span_in_context(self._agent),
            attributes={
                "gen_ai.operation.name": "execute_tool",
                "gen_ai.tool.name": tool,
                "gen_ai.tool.type": "function",
                "gen_ai.tool.call.id": (
                    open.call.id if open else run.execution_history[index].call_id
                ),
                "toolstate.call.index": index,
            },
        )

    def _details(self, event: ev.Paused | ev.Decided | ev.Moved) -> dict[str, str | int]:
        match event:
            case ev.Paused(pending):
                return {"index": pending.index, "reason": pending.reason}
            case ev.Decided():
                return {"index": event.index, "decision": event.decision.type}
            case ev.Moved():
                return {"trigger": event.trigger.value}

    def _content(self, span: Span, name: str, data: Any) -> None:
        if self._capture:
            span.set_attribute(name, encode(data).decode())

    def _end(self, span: Span, error_type: str | None, message: str | None) -> None:
        if error_type:
            span.set_attribute("error.type", error_type)
            span.set_status(self._trace.StatusCode.ERROR, message if self._capture else None)
        span.end()


def _tokens(usage: Usage) -> dict[str, int]:
    return {
        "gen_ai.usage.input_tokens": usage.input_tokens,
        "gen_ai.usage.output_tokens": usage.output_tokens,
    }


def _message(message: Message) -> dict[str, Any]:
    return {"role": message.role, "parts": [_part(part) for part in message.parts]}


def _part(part: Part) -> dict[str, Any]:
    match part:
        case Text(text):
            return {"type": "text", "content": text}
        case Thinking(text):
            return {"type": "reasoning", "content": text}
        case Image():  # its bytes would pass the size that exporters take
            return {"type": "image", "mime_type": part.media_type}
        case Call(name, arguments, id):
            return {"type": "tool_call", "id": id, "name": name, "arguments": arguments}
        case Result():
            return {"type": "tool_call_response", "id": part.call_id, "response": part.content}
        case _:
            assert_never(part)
