"""A run's events as spans that follow OpenTelemetry's GenAI conventions.

A span is dated by its events, and made when it is first needed. So on Temporal one worker can end
a span that another began.
"""

import copy
import os
from contextlib import AbstractContextManager
from typing import Any, assert_never

from attrs import frozen
from opentelemetry import context, trace
from opentelemetry.trace import Span
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from toolstate.engine.core.frame import Frame
from toolstate.engine.core.setup import system_of
from toolstate.engine.models.protocol import Model
from toolstate.engine.tracing.observers import Relay, declared_name
from toolstate.engine.tracing.tree import Node, Tree
from toolstate.states import events as ev
from toolstate.states.messages import Call, Image, Message, Part, Result, Text, Thinking, Usage
from toolstate.states.nesting import run_at
from toolstate.states.progress import digest, open_call
from toolstate.states.run import OrchestrationState
from toolstate.states.table import State
from toolstate.states.values import as_text, encode, escaped

_CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_CAPTURING = ("true", "span_only", "span_and_event")
_FINISH_REASONS = {"end_turn": "stop", "tool_use": "tool_call", "max_tokens": "length"}


class Spans:
    def __init__(self, top: Frame, relay: Relay | None) -> None:
        self._top, self._relayed = top, relay is not None
        self._tracer = trace.get_tracer("toolstate")
        self._capture = os.environ.get(_CAPTURE, "").strip().lower() in _CAPTURING
        self._tree = Tree(relay.first if relay else len(top.run.events) - 1)
        self._caller = (
            TraceContextTextMapPropagator().extract(relay.caller)
            if relay
            else context.get_current()
        )

    def event(self, run: OrchestrationState, event: ev.Event) -> None:
        seq = len(run.events) - 1
        ended = self._tree.take(run.events, seq)
        here = Node(seq, self._tree.inside(event.within))
        match event:
            case ev.Replied(origin="model"):
                self._replied(here, event)
            case ev.Consulted() | ev.Summarised():
                self._aside(here, event)
            case ev.ModelFailed(error):
                self._end([here], "ModelError", error)
            case ev.CallEnded(outcome=outcome) if ended:
                if outcome.error is None:
                    self._content(ended[-1], "gen_ai.tool.call.result", outcome.result)
                self._end(ended, outcome.error_type, outcome.error)
            case ev.CallRefused():
                self._end(ended or [here], event.error_type, event.error)
            case _:
                self._end(ended, "unfinished", None)

    def calling(self, key: ev.Within) -> AbstractContextManager[object]:
        self._catch_up()
        span = self._span(self._tree.calls.get(key, self._tree.root))
        return trace.use_span(span, record_exception=False, set_status_on_exception=False)

    def close(self, run: OrchestrationState, error: BaseException | None) -> None:
        if not (events := run.events[self._tree.first :]):
            return
        self._catch_up()
        interruption = None if error is None else type(error).__name__
        if isinstance(error, GeneratorExit):  # the reader of a stream chose to stop
            interruption = None
        for node in self._tree.open():
            in_flight = run.events[node.seq].get("effect") not in (None, "routine")
            self._end([node], interruption or ("unfinished" if in_flight else None), None, now=True)
        root, usage = self._tree.root, Usage()
        agent = self._span(root)
        for event in events:
            if spent := ev.usage_of(event):
                usage += spent
            elif isinstance(event, ev.Paused | ev.Decided | ev.Transitioned):
                agent.add_event(event.type, _details(event), _time(event))
        standing = {"toolstate.state": run.state.value, "toolstate.pending": len(run.pending)}
        agent.set_attributes({**standing, **_tokens(usage)})
        if run.state is State.DONE:
            answer = _message(run.messages[-1]) | {"finish_reason": "stop"}
            self._content(root, "gen_ai.output.messages", [answer])
        self._end([root], interruption or run.exhausted_reason, run.error, now=True)

    def _catch_up(self) -> None:
        self._tree.take(self._top.run.events, len(self._top.run.events) - 1)

    def _replied(self, node: Node, event: ev.Replied) -> None:
        reply = event.reply
        reason = _FINISH_REASONS.get(reply.stop_reason, "error")
        self._span(node).set_attributes(
            {"gen_ai.response.finish_reasons": [reason], **_tokens(reply.usage)}
        )
        said = _message(Message("assistant", reply.parts)) | {"finish_reason": reason}
        self._content(node, "gen_ai.output.messages", [said])
        self._end([node], event.trigger.value if event.discarded else None, event.problem)

    def _aside(self, node: Node, event: ev.Consulted | ev.Summarised) -> None:
        self._span(node).set_attributes({"toolstate.aside": event.type, **_tokens(event.usage)})
        if isinstance(event, ev.Consulted):
            self._content(
                node, "gen_ai.input.messages", [_message(Message("user", event.question))]
            )
        text = as_text(event.answer) if isinstance(event, ev.Consulted) else event.text
        said = _message(Message("assistant", text)) | {"finish_reason": "stop"}
        self._content(node, "gen_ai.output.messages", [said])
        self._end([node], None, None)

    def _span(self, node: Node) -> Span:
        if node.span is None:
            self._start(node)
        span: Span = node.span
        return span

    def _start(self, node: Node) -> None:
        if node.parent is None:
            self._open(node, "invoke_agent", "", _model(self._top.base.model))
            return
        match event := node.stay or self._top.run.events[node.seq]:
            case ev.Entered(phase, cause):
                attributes = {"toolstate.phase": phase, "toolstate.phase.cause": cause}
                self._open(node, "phase", phase, attributes)
            case ev.CallStarted() | ev.CallRefused():
                self._start_call(node, event)
            case _:
                self._start_chat(node, event)

    def _start_call(self, node: Node, event: ev.CallStarted | ev.CallRefused) -> None:
        run, index = run_at(self._top.run, event.within), event.index
        open = open_call(run, index)
        tool = event.tool if isinstance(event, ev.CallStarted) else declared_name(run, event.tool)
        attributes = {
            "gen_ai.tool.name": tool,
            "gen_ai.tool.type": "function",
            "gen_ai.tool.call.id": open.call.id if open else run.execution_history[index].call_id,
            "toolstate.call.index": index,
        }
        self._open(node, "execute_tool", tool, attributes)
        if isinstance(event, ev.CallStarted):
            self._content(node, "gen_ai.tool.call.arguments", event.arguments)

    def _start_chat(self, node: Node, event: ev.Event) -> None:
        frame = self._top.at(event.within)
        config, messages = frame.config, frame.run.messages
        self._open(node, "chat", config.model.name if config.model else "", _model(config.model))
        if not isinstance(event, ev.Replied | ev.ModelFailed):
            return
        if config.output:
            node.span.set_attribute("gen_ai.output.type", "json")
        if self._capture:
            asked = messages if event.get("discarded", True) else messages[:-1]
            self._content(node, "gen_ai.input.messages", [_message(each) for each in asked])
            if system := [_part(Text(t)) for t in (system_of(frame), config.instructions) if t]:
                self._content(node, "gen_ai.system_instructions", system)

    def _open(self, node: Node, operation: str, subject: str, attributes: dict[str, Any]) -> None:
        run, first, is_chat = self._top.run, self._tree.first, operation == "chat"
        attributes = attributes | {"gen_ai.conversation.id": run.id}
        if operation != "phase":  # which the conventions do not have
            attributes["gen_ai.operation.name"] = operation
        tracer: Any = self._tracer
        if self._relayed:
            tracer = copy.copy(tracer)
            tracer.id_generator = _Ids(digest(run.id, run.events[first].at, node.seq, operation))
        node.span = tracer.start_span(
            escaped(f"{operation} {subject}".strip()),
            trace.set_span_in_context(self._span(node.parent)) if node.parent else self._caller,
            trace.SpanKind.CLIENT if is_chat else trace.SpanKind.INTERNAL,
            {name: escaped(it) if isinstance(it, str) else it for name, it in attributes.items()},
            # A request is no event. It goes out as soon as the event before it has been applied.
            start_time=_time(run.events[max(first, node.seq - is_chat)]),
        )

    def _content(self, node: Node, name: str, data: Any) -> None:
        if self._capture:
            self._span(node).set_attribute(name, encode(data).decode())

    def _end(
        self, nodes: list[Node], error_type: str | None, message: str | None, now: bool = False
    ) -> None:
        for node in nodes:
            span = self._span(node)
            if error_type and not node.stay:
                span.set_attribute("error.type", error_type)
                words = escaped(message) if message and self._capture else None
                span.set_status(trace.StatusCode.ERROR, words)
            span.end(None if now else _time(self._top.run.events[-1]))


@frozen
class _Ids:
    """Takes the place of the SDK's random ids, so that every worker gives a span the same."""

    digest: str

    def generate_trace_id(self) -> int:
        return int(self.digest[:32], 16)

    def generate_span_id(self) -> int:
        return int(self.digest[32:48], 16)

    def is_trace_id_random(self) -> bool:
        return False


def _time(event: ev.Event) -> int:
    return round(event.at * 1e6) * 1000


def _model(model: Model | None) -> dict[str, Any]:
    provider = getattr(model, "_provider", "toolstate")
    return {"gen_ai.request.model": model.name, "gen_ai.provider.name": provider} if model else {}


def _details(event: ev.Paused | ev.Decided | ev.Transitioned) -> dict[str, Any]:
    where = {"within": event.within} if event.within else {}
    match event:
        case ev.Paused(pending):
            return {"index": pending.index, "reason": pending.reason, **where}
        case ev.Decided():
            return {"index": event.index, "decision": event.decision.type, **where}
        case ev.Transitioned():
            return {"trigger": event.trigger.value, **where}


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
