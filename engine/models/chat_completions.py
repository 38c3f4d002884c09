"""OpenAI's chat completions, with the fields that other servers have added to them."""

import re
from typing import Any

from attrs import define, field

from toolstate.engine.models.grammars import for_any_server
from toolstate.engine.models.names import Names, names_of
from toolstate.engine.models.protocol import Request
from toolstate.engine.models.reading import BROKEN, FILTERED, Draft, finished
from toolstate.engine.models.refusals import Quirk
from toolstate.engine.models.schemas import parameters_of
from toolstate.engine.models.writing import Post, data_url, encoded, joined, own_fields
from toolstate.states.messages import (
    Call,
    Image,
    Message,
    Native,
    Part,
    Reply,
    Text,
    Thinking,
    ToolSpec,
)
from toolstate.states.values import as_text, brief, dumps, encode

PATH = "/chat/completions"
# The fields of a reply that go back. Servers refuse some others that they send themselves.
_KEPT = re.compile(r"reasoning|thinking|thought|extra_content")
_IN_PIECES = re.compile(
    r"text|summary|thinking|reasoning(_content|_text)?"
)  # A stream splits these.
# Google documents this signature for a call that its model did not make.
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}


def post(
    request: Request,
    fields: dict[str, Any],
    schema: dict[str, Any] | None,
    origin: str,
    quirks: frozenset[Quirk],
) -> Post:
    if fields["stream"]:
        fields.setdefault("stream_options", {"include_usage": True})
    if schema:
        fields["response_format"] = {"type": "json_schema", "json_schema": schema}
    names = names_of(request.tools)
    tools = encoded(request.tools, names.bound(_tool))
    messages = encoded(request.messages, names.bound(_message, origin, quirks))
    return Post(PATH, joined(fields, tools=tools, messages=messages), _Draft(names, origin))


def _tool(names: Names, spec: ToolSpec) -> bytes:
    function = {
        "name": names.sent(spec.name),
        "description": spec.description,
        "parameters": for_any_server(parameters_of(spec)),
    }
    return encode({"type": "function", "function": function})


def _message(names: Names, origin: str, quirks: frozenset[Quirk], message: Message) -> bytes:
    wire: dict[str, Any] = {"role": message.role, "content": message.content}
    if result := message.result:
        wire["tool_call_id"] = result.call_id
    elif message.role == "assistant":
        wire |= _thinking(message, origin)
        if Quirk.REASONING_CONTENT in quirks:
            wire.setdefault("reasoning_content", " ")  # An empty one counts as missing.
        if calls := [_call(names, origin, call) for call in message.calls]:
            wire["tool_calls"] = calls
            if Quirk.SIGNED_CALLS in quirks:
                calls[0].setdefault("extra_content", _UNSIGNED)
    elif any(isinstance(part, Image) for part in message.parts):
        wire["content"] = [_piece(p) for p in message.parts if isinstance(p, Text | Image)]
    return encode(wire)


def _thinking(message: Message, origin: str) -> dict[str, Any]:
    """The fields that the thinking came in. None stands for its text, which is stored once."""
    fields = {
        name: part.text if value is None else value
        for part in message.parts
        if isinstance(part, Thinking)
        for name, value in own_fields(part, origin).items()
    }
    if "content" in fields and message.text:
        fields["content"] = [*fields["content"], _piece(Text(message.text))]
    return fields


def _call(names: Names, origin: str, call: Call) -> dict[str, Any]:
    function = {"name": names.sent(call.name), "arguments": dumps(call.arguments)}
    return {"id": call.id, "type": "function", "function": function, **own_fields(call, origin)}


def _piece(part: Text | Image) -> dict[str, Any]:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    return {"type": "image_url", "image_url": {"url": data_url(part)}}


@define
class _PartialCall:
    id: str = ""
    name: str = ""
    arguments: list[str] = field(factory=list)  # These are pieces of JSON text.
    fields: dict[str, Any] = field(factory=dict)


class _Draft(Draft):
    def __init__(self, names: Names, origin: str) -> None:
        super().__init__()
        self._names, self._origin = names, origin
        self._fields: dict[str, Any] = {}
        self._calls: list[_PartialCall] = []
        self._latest: dict[int | None, _PartialCall] = {}  # The key is a call's index in a stream.
        self._usage: dict[str, Any] = {}
        self._reason: str | None = None

    def add(self, data: dict[str, Any]) -> None:
        self._usage = data.get("usage") or self._usage
        choices = data.get("choices") if "usage" in data else data["choices"]
        if not choices or choices[0].get("index"):
            return
        choice = choices[0]
        whole = choice.get("message")
        message = whole or choice.get("delta") or {}
        self._reason = choice.get("finish_reason") or ("stop" if whole else self._reason)
        content = message.get("content") or message.get("refusal")
        kept = {name: value for name, value in message.items() if value and _KEPT.match(name)}
        thinking = message.get("reasoning_content") or message.get("reasoning")
        if isinstance(content, list):
            if thoughts := [each for each in content if isinstance(each.get("thinking"), list)]:
                kept["content"] = thoughts  # Mistral sends its thinking so.
                thinking = "".join([p.get("text", "") for t in thoughts for p in t["thinking"]])
            content = "".join(part.get("text", "") for part in content)
        _extend(self._fields, kept)
        self.say(thinking=thinking, text=content)
        old_style = message.get("function_call")
        for given in message.get("tool_calls") or ([{"function": old_style}] if old_style else ()):
            self._add_call(given, whole=bool(whole))

    def _add_call(self, given: dict[str, Any], *, whole: bool) -> None:
        function, index, id = given.get("function") or {}, given.get("index"), given.get("id")
        call, name = self._latest.get(index), function.get("name")
        # Some servers number every call 0, or not at all.
        if call is None or whole or (name and call.name and (id != call.id if id else not call.id)):
            call = self._latest[index] = _PartialCall()
            self._calls.append(call)
        call.id, call.name = call.id or id or "", call.name or name or ""
        if (arguments := function.get("arguments")) is not None:
            call.arguments.append(as_text(arguments))
        added = given.keys() - {"id", "type", "index", "function"}
        _extend(call.fields, {name: given[name] for name in sorted(added) if given[name]})

    def _native(self, fields: dict[str, Any]) -> Native | None:
        return Native(self._origin, fields) if fields else None

    def _parts(self) -> list[Part]:
        parts = self.said()
        if self._fields:
            text = parts.pop(0)["text"] if parts and isinstance(parts[0], Thinking) else ""
            fields = {name: None if each == text else each for name, each in self._fields.items()}
            parts.insert(0, Thinking(text, native=self._native(fields)))
        for call in self._calls:
            name, arguments = self._names.declared(call.name), "".join(call.arguments)
            parts.append(Call(name, arguments, call.id, native=self._native(call.fields)))
        return parts

    def reply(self) -> Reply:
        parts, usage = self._parts(), self._usage
        cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
        tokens = usage.get("prompt_tokens"), usage.get("completion_tokens"), cached
        match self._reason:
            case None:
                return BROKEN
            case "stop" | "eos" | "eos_token" | "stop_sequence" | "end_turn":
                return finished(parts, "end_turn", tokens)
            case "tool_calls" | "function_call":
                return finished(parts, "tool_use", tokens)
            case "length" | "model_length":
                return finished(parts, "max_tokens", tokens)
            case "content_filter":
                return finished(parts, "malformed", tokens, FILTERED)
        return finished(parts, "error", tokens, f"the server stopped: {brief(self._reason)!r}")


def _extend(whole: dict[str, Any], piece: dict[str, Any]) -> None:
    """Add a piece of a stream, so that the fields end up as a whole response would have them."""
    for name, new in piece.items():
        match whole.get(name), new:
            case str(old), str() if _IN_PIECES.fullmatch(name):
                whole[name] = old + new
            case dict(old), dict():
                _extend(old, new)
            case [*_, dict(last)], [dict(first), *rest] if _continues(last, first):
                _extend(last, first)
                whole[name] += rest
            case list(), list():
                whole[name] += new
            case old, _ if new or old is None:
                whole[name] = new


def _continues(block: dict[str, Any], piece: dict[str, Any]) -> bool:
    sealed = block.get("signature") or block.get("data")
    return not sealed and all(block.get(key) == piece.get(key) for key in ("type", "index"))
