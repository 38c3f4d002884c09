"""A run's events as spans that follow OpenTelemetry's GenAI conventions.

A span is dated by its events, and made when it is first needed. So on Temporal one worker can end
a span that another began.
"""

import copy
import os
from contextlib import AbstractContextManager
from typing import Any, Literal, assert_never

from attrs import frozen
from opentelemetry import context, trace
from opentelemetry.trace import Span
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from toolstate.engine.core.frame import Frame
from toolstate.engine.core.setup import system_of
from toolstate.engine.models.protocol import Model
from toolstate.states import events as ev
from toolstate.states.call_tree import CallTree, declared_name, place_of
from toolstate.states.forms import Fill
from toolstate.states.messages import Call, Image, Message, Part, Result, Text, Thinking, Usage
from toolstate.states.progress import digest
from toolstate.states.run import OrchestrationState
from toolstate.states.table import State
from toolstate.states.values import as_text, encode, escaped

_CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_CAPTURING = ("true", "span_only", "span_and_event")
_FINISH_REASONS = {"end_turn": "stop", "tool_use": "tool_call", "max_tokens": "length"}


@frozen
class _Part:
    """What a span stands for. Every process derives the same parts from the same events."""

    operation: Literal["invoke_agent", "phase", "aside", "chat", "execute_tool"]
    began: int  # This is the number of the event that began the part.
    within: ev.Within = ()  # The part belongs to this run.


_ROOT = _Part("invoke_agent", -1)


class Spans:
    """The spans of one `run` or `resume`, or of one process's share of it."""

    def __init__(self, top: Frame, first: int, caller: dict[str, str] | None) -> None:
        """`first` is the number of its first event. `caller` is a span of another process."""
        self._top, self._first, self._relayed = top, first, caller is not None
        self._tracer = trace.get_tracer("toolstate")
        self._capture = os.environ.get(_CAPTURE, "").strip().lower() in _CAPTURING
        self._tree, self._spans = CallTree(top.run), dict[_Part, Span]()
        self._caller = (
            TraceContextTextMapPropagator().extract(caller)
            if caller is not None
            else context.get_current()
        )

    def event(self, run: OrchestrationState, event: ev.Event) -> None:
        # The tree stays one event behind, so it still holds whatever this event ends.
        number, within = len(run.events) - 1, event.within
        self._tree.advance(number)
        chat, call = _Part("chat", number, within), self._open_at(place_of(event))
        match event:
            case ev.Replied():
                self._replied(chat, event)
            case ev.Consulted() | ev.Summarised():
                self._consulted(chat, event)
            case ev.ModelFailed(error):
                self._end([chat], "ModelError", error)
            case ev.Entered():
                self._end(self._stay(within))
            case ev.CallEnded(outcome=outcome) if call:
                if outcome.error is None:
                    self._content(call[-1], "gen_ai.tool.call.result", outcome.result)
                self._end(call, outcome.error_type, outcome.error)
            case ev.CallAnswered():
                self._end([_Part("execute_tool", number, within)])
            case ev.CallRefused(error=error, error_type=error_type):
                self._end(call or [_Part("execute_tool", number, within)], error_type, error)
            case ev.CallWithdrawn():
                self._end(call, "unfinished")

    def calling(self, key: ev.Within) -> AbstractContextManager[object]:
        self._tree.advance()
        span = self._span((self._open_at(key) or [_ROOT])[-1])
        return trace.use_span(span, record_exception=False, set_status_on_exception=False)

    def close(self, run: OrchestrationState, error: BaseException | None) -> None:
        if not (events := run.events[self._first :]):
            return
        self._tree.advance()
        interruption = None if error is None else type(error).__name__
        if isinstance(error, GeneratorExit):  # The reader of a stream chose to stop.
            interruption = None
        asides = {event.within[:1] for event in events if event.within and event.within[0] < 0}
        for call in sorted(self._tree.running.values(), key=lambda call: -len(call.place)):
            cut_off = None if call.effect == "routine" else "unfinished"
            self._end(self._open_at(call.place), interruption or cut_off)
        for within in asides:
            self._end([self._holder(within)], interruption)
        self._end(self._stay(()))
        agent, usage = self._span(_ROOT), Usage()
        for event in events:
            usage += ev.usage_of(event) or Usage()
            if (details := _details(event)) is not None:
                where = {"within": event.within} if event.within else {}
                agent.add_event(event.type, details | where, _time(event))
        standing = {"toolstate.state": run.state.value, "toolstate.pending": len(run.pending)}
        if due := run.due:
            standing["toolstate.due"] = due.isoformat()
        agent.set_attributes({**standing, **_tokens(usage)})
        if run.state is State.DONE:
            answer = _message(run.messages[-1]) | {"finish_reason": "stop"}
            self._content(_ROOT, "gen_ai.output.messages", [answer])
        self._end([_ROOT], interruption or run.exhausted_reason, run.error)

    def _holder(self, within: ev.Within) -> _Part:
        """The part that holds a whole run: the root, an aside, or the latest try of a call."""
        if not within:
            return _ROOT
        if within[-1] < 0:
            return _Part("aside", within[-1])
        return _Part("execute_tool", self._tree.at(within).began, within[:-1])

    def _stay(self, within: ev.Within) -> list[_Part]:
        """A run's stay in its phase, if it has one. Each try of a sub-agent has its own."""
        branch = self._tree.branches.get(within)
        if branch is None or branch.phase is None:
            return []
        return [_Part("phase", max(branch.entered, self._holder(within).began), within)]

    def _open_at(self, place: ev.Within | None) -> list[_Part]:
        """If a call is running, the stay of its own run and then its try."""
        return [*self._stay(place), self._holder(place)] if place in self._tree.running else []

    def _replied(self, chat: _Part, event: ev.Replied) -> None:
        reply = event.reply
        reason = _FINISH_REASONS.get(reply.stop_reason, "error")
        self._span(chat).set_attributes(
            {"gen_ai.response.finish_reasons": [reason], **_tokens(reply.usage)}
        )
        said = _message(Message("assistant", reply.parts)) | {"finish_reason": reason}
        self._content(chat, "gen_ai.output.messages", [said])
        self._end([chat], event.trigger.value if event.discarded else None, event.problem)

    def _consulted(self, chat: _Part, event: ev.Consulted | ev.Summarised) -> None:
        self._span(chat).set_attributes({"toolstate.aside": event.type, **_tokens(event.usage)})
        if isinstance(event, ev.Consulted):
            asked = _message(Message("user", event.question))
            self._content(chat, "gen_ai.input.messages", [asked])
        text = as_text(event.answer) if isinstance(event, ev.Consulted) else event.text
        said = _message(Message("assistant", text)) | {"finish_reason": "stop"}
        self._content(chat, "gen_ai.output.messages", [said])
        self._end([chat])

    def _span(self, part: _Part) -> Span:
        if part not in self._spans:
            self._start(part)
        return self._spans[part]

    def _start(self, part: _Part) -> None:
        events = self._top.run.events
        match part.operation:
            case "invoke_agent":
                self._open(part, "", _model(self._top.base.model))
            case "aside":
                self._open(part, "", {})
            case "phase":
                entered = events[self._tree.branches[part.within].entered]
                phase, cause = entered["phase"], entered["cause"]
                self._open(part, phase, {"toolstate.phase": phase, "toolstate.phase.cause": cause})
            case "execute_tool":
                self._start_call(part, events[part.began])
            case "chat":
                self._start_chat(part, events[part.began])

    def _start_call(self, part: _Part, event: ev.Event) -> None:
        call = self._tree.at(place_of(event) or ())
        tool = call.tool
        if isinstance(event, ev.CallRefused):
            tool = declared_name(call.setup, tool)
        attributes = {
            "gen_ai.tool.name": tool,
            "gen_ai.tool.type": "function",
            "gen_ai.tool.call.id": call.asked.id,
            "toolstate.call.index": call.place[-1],
        }
        self._open(part, tool, attributes)
        if isinstance(event, ev.CallStarted):
            self._content(part, "gen_ai.tool.call.arguments", event.arguments)

    def _start_chat(self, part: _Part, event: ev.Event) -> None:
        frame = self._top.at(event.within)
        config, messages = frame.config, frame.run.messages
        self._open(part, config.model.name if config.model else "", _model(config.model))
        if not isinstance(event, ev.Replied | ev.ModelFailed):
            return
        if config.output:
            self._span(part).set_attribute("gen_ai.output.type", "json")
        if self._capture:
            asked = messages if event.get("discarded", True) else messages[:-1]
            self._content(part, "gen_ai.input.messages", [_message(each) for each in asked])
            if system := [_part(Text(t)) for t in (system_of(frame), config.instructions) if t]:
                self._content(part, "gen_ai.system_instructions", system)

    def _open(self, part: _Part, subject: str, attributes: dict[str, Any]) -> None:
        run, operation = self._top.run, part.operation
        attributes = attributes | {"gen_ai.conversation.id": run.id}
        if operation not in ("phase", "aside"):  # The conventions have no such operations.
            attributes["gen_ai.operation.name"] = operation
        parent, stay = self._caller, [] if operation == "phase" else self._stay(part.within)
        if part != _ROOT:
            parent = trace.set_span_in_context(self._span([*stay, self._holder(part.within)][0]))
        tracer: Any = self._tracer
        if self._relayed:
            tracer = copy.copy(tracer)
            tracer.id_generator = _Ids(digest(run.id, run.events[self._first].at, part))
        # A request is no event. It goes out as soon as the event before it has been applied.
        began = part.began - 1 if operation == "chat" else part.began
        self._spans[part] = tracer.start_span(
            escaped(f"{operation} {subject}".strip()),
            parent,
            trace.SpanKind.CLIENT if operation == "chat" else trace.SpanKind.INTERNAL,
            {name: escaped(it) if isinstance(it, str) else it for name, it in attributes.items()},
            start_time=_time(run.events[max(self._first, began)]),
        )

    def _content(self, part: _Part, name: str, data: Any) -> None:
        if self._capture:
            self._span(part).set_attribute(name, encode(data).decode())

    def _end(
        self,
        parts: list[_Part],
        error_type: str | None = None,
        message: str | None = None,
    ) -> None:
        for part in parts:
            span = self._span(part)
            if error_type and part.operation != "phase":
                span.set_attribute("error.type", error_type)
                words = escaped(message) if message and self._capture else None
                span.set_status(trace.StatusCode.ERROR, words)
            span.end(_time(self._top.run.events[-1]))
            del self._spans[part]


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


def _details(event: ev.Event) -> dict[str, Any] | None:
    """The attributes of an event that the root span lists. They hold no content."""
    match event:
        case ev.Paused(pending):
            return {"index": pending.index, "reason": pending.reason}
        case ev.Decided(_, index, decision):
            edited = isinstance(decision, ev.Approve) and bool(decision.arguments)
            return {"index": index, "decision": decision.type, "edited": edited}
        case ev.Transitioned(trigger):
            return {"trigger": trigger.value}
        case ev.Signalled(name):
            return {"name": escaped(name)}
        case ev.Woken(kind, name):
            return {"kind": kind, "name": escaped(name)}
        case ev.Interrupted(cause):
            return {"cause": cause.kind}
        case ev.Entered(data=dict(data)) | ev.Stayed(data=dict(data)):
            return {"changed": [escaped(name) for name in data]}
    return None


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
        case Image():  # An image's bytes would pass the size that exporters take.
            return {"type": "image", "mime_type": part.media_type}
        case Call(name, arguments, id):
            return {"type": "tool_call", "id": id, "name": name, "arguments": arguments}
        case Fill():
            return {"type": "text", "content": as_text(part.to_dict())}
        case Result():
            return {"type": "tool_call_response", "id": part.call_id, "response": part.content}
        case _:
            assert_never(part)
