"""A run's events as spans that follow OpenTelemetry's GenAI conventions."""

import os
import time
from contextlib import AbstractContextManager
from typing import Any, assert_never

from opentelemetry import trace
from opentelemetry.trace import Span

from toolstate.engine.tracing.observers import declared_name
from toolstate.states import events as ev
from toolstate.states.messages import Call, Image, Message, Part, Result, Text, Thinking, Usage
from toolstate.states.nesting import run_at
from toolstate.states.progress import open_call, progress
from toolstate.states.run import OrchestrationState
from toolstate.states.table import State
from toolstate.states.values import encode

_CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_CAPTURING = ("true", "span_only", "span_and_event")
_FINISH_REASONS = {"end_turn": "stop", "tool_use": "tool_call", "max_tokens": "length"}


class Spans:
    def __init__(self, model_name: str, provider: str) -> None:
        self._tracer = trace.get_tracer("toolstate")
        self._capture = os.environ.get(_CAPTURE, "").strip().lower() in _CAPTURING
        self._model_name = model_name
        self._model = {"gen_ai.request.model": model_name, "gen_ai.provider.name": provider}
        self._agent = self._tracer.start_span(
            "invoke_agent", attributes={"gen_ai.operation.name": "invoke_agent", **self._model}
        )
        self._calls: dict[ev.Within, Span] = {}
        self._usage = Usage()
        self._last_event = time.time_ns()

    def event(self, run: OrchestrationState, event: ev.Event) -> None:
        run = run_at(run, event.within)
        match event:
            case ev.Replied(origin="model"):
                self._replied(run, event)
            case ev.ModelFailed(error):
                self._end(self._chat(run, run.messages), "ModelError", error)
            case ev.CallStarted(index, tool, arguments):
                self._calls[*event.within, index] = span = self._tool(run, index, tool)
                self._content(span, "gen_ai.tool.call.arguments", arguments)
            case ev.CallEnded(index, _, outcome) if (*event.within, index) in self._calls:
                span = self._calls.pop((*event.within, index))
                if outcome.error is None:
                    self._content(span, "gen_ai.tool.call.result", outcome.result)
                self._end(span, outcome.error_type, outcome.error)
            case ev.CallRefused(index, tool, error, error_type):
                self._end(self._tool(run, index, declared_name(run, tool)), error_type, error)
            case ev.Paused() | ev.Decided() | ev.Moved():
                self._agent.add_event(event.type, self._details(event))
        self._last_event = time.time_ns()

    def calling(self, key: ev.Within) -> AbstractContextManager[object]:
        span = self._calls.get(key, self._agent)
        return trace.use_span(span, record_exception=False, set_status_on_exception=False)

    def close(self, run: OrchestrationState, error: BaseException | None) -> None:
        interruption = None if error is None else type(error).__name__
        while self._calls:
            self._end(self._calls.popitem()[1], interruption or "unfinished", None)
        self._agent.set_attributes(
            {
                "gen_ai.conversation.id": run.id,
                "toolstate.state": run.state.value,
                "toolstate.pending": len(run.pending),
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
            trace.set_span_in_context(self._agent),
            trace.SpanKind.CLIENT,
            {"gen_ai.operation.name": "chat", "gen_ai.conversation.id": run.id, **self._model},
            start_time=self._last_event,
        )
        if (setup := progress(run).configured) and setup.output:
            span.set_attribute("gen_ai.output.type", "json")
        if self._capture:
            self._content(span, "gen_ai.input.messages", [_message(each) for each in messages])
            if setup and (system := setup.system):
                self._content(span, "gen_ai.system_instructions", [_part(Text(system))])
        return span

    def _tool(self, run: OrchestrationState, index: int, tool: str) -> Span:
        open = open_call(run, index)
        return self._tracer.start_span(
            f"execute_tool {tool}",
            trace.set_span_in_context(self._agent),
            attributes={
                "gen_ai.operation.name": "execute_tool",
                "gen_ai.conversation.id": run.id,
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
            span.set_status(trace.StatusCode.ERROR, message if self._capture else None)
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
