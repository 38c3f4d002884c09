"""OpenAI's Responses API. The server stores nothing: its reasoning travels with us, encrypted."""

from typing import Any

from toolstate.engine.models.grammars import for_any_server
from toolstate.engine.models.names import Names, distinct, names_of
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
    Result,
    Text,
    Thinking,
    ToolSpec,
)
from toolstate.states.values import brief, dumps, encode

PATH = "/responses"
LIMITS = ("max_output_tokens", "max_completion_tokens", "max_tokens")
_LOWEST_LIMIT = 16
# Options of chat completions that have moved, so that a model can change protocols midway.
_MOVED = {"reasoning_effort": ("reasoning", "effort"), "verbosity": ("text", "verbosity")}


def post(
    request: Request,
    fields: dict[str, Any],
    schema: dict[str, Any] | None,
    limit: int | None,
    origin: str,
    quirks: frozenset[Quirk],
) -> Post:
    fields = {"store": False} | {name: fields[name] for name in fields if name not in LIMITS}
    if Quirk.NO_ENCRYPTED_REASONING not in quirks:
        fields.setdefault("include", ["reasoning.encrypted_content"])
    for old, (group, name) in _MOVED.items():
        if old in fields:
            fields[group] = {**fields.get(group, {}), name: fields.pop(old)}
    if limit:
        fields["max_output_tokens"] = max(limit, _LOWEST_LIMIT)
    if schema:
        format = {"type": "json_schema", "strict": False, **schema}
        fields["text"] = {**fields.get("text", {}), "format": format}
    names = names_of(request.tools)
    tools = encoded(request.tools, names.bound(_tool))
    items = encoded(request.messages, names.bound(_items, origin))
    draft = _Draft(names, origin, fields.get("max_output_tokens"))
    return Post(PATH, joined(fields, tools=tools, input=items), draft)


def _tool(names: Names, spec: ToolSpec) -> bytes:
    wire = {"type": "function", "name": names.sent(spec.name), "description": spec.description}
    # Strict is the default here, and it would make every parameter a required one.
    return encode(wire | {"parameters": for_any_server(parameters_of(spec)), "strict": False})


def _items(names: Names, origin: str, message: Message) -> bytes:
    if message.role in ("system", "user"):
        content = [_piece(part) for part in message.parts if isinstance(part, Text | Image)]
        return encode({"type": "message", "role": message.role, "content": content})
    return b", ".join([encode(item) for p in message.parts if (item := _item(names, origin, p))])


def _piece(part: Text | Image) -> dict[str, Any]:
    if isinstance(part, Text):
        return {"type": "input_text", "text": part.text}
    return {"type": "input_image", "image_url": data_url(part), "detail": "auto"}


def _item(names: Names, origin: str, part: Part) -> dict[str, Any] | None:
    match part:
        case Thinking():
            return own_fields(part, origin)
        case Text() if part.text.strip():
            said = {"role": "assistant", "content": [{"type": "output_text", "text": part.text}]}
            return {"type": "message", **said, **own_fields(part, origin)}
        case Call():
            call = {"name": names.sent(part.name), "arguments": dumps(part.arguments)}
            return {"type": "function_call", "call_id": distinct(part.id), **call}
        case Result():
            result = {"call_id": distinct(part.call_id), "output": part.content}
            return {"type": "function_call_output", **result}
    return None


class _Draft(Draft):
    def __init__(self, names: Names, origin: str, limit: int | None) -> None:
        super().__init__()
        self._names, self._origin, self._limit = names, origin, limit
        self._streamed: list[dict[str, Any]] = []  # Some servers do not repeat these at the end.
        self._response: dict[str, Any] | None = None

    def fault(self, data: dict[str, Any]) -> Any:
        if data.get("type") == "error":
            return data
        return super().fault(data.get("response") or data)

    def add(self, data: dict[str, Any]) -> None:
        match data.get("type"):
            case None:
                self._response = {**data, "output": data["output"]}
            case "response.completed" | "response.incomplete" | "response.failed":
                self._response = data["response"]
            case "response.output_item.done":
                self._streamed.append(data["item"])
            case "response.output_text.delta" | "response.refusal.delta":
                self.say(text=data["delta"])
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                self.say(thinking=data["delta"])

    def reply(self) -> Reply:
        if (response := self._response) is None:
            return BROKEN
        items = response.get("output") or self._streamed
        parts = [part for item in items if (part := self._part(item))]
        usage = response.get("usage") or {}
        cached = (usage.get("input_tokens_details") or {}).get("cached_tokens")
        tokens = usage.get("input_tokens"), usage.get("output_tokens"), cached
        reason = (response.get("incomplete_details") or {}).get("reason") or response["status"]
        # Ollama and llama.cpp call a reply completed even when the limit has cut it off.
        if reason == "completed" and self._limit and (tokens[1] or 0) >= self._limit:
            reason = "max_output_tokens"
        match reason:
            case "completed":
                return finished(parts, "end_turn", tokens)
            case "max_output_tokens":
                return finished(parts, "max_tokens", tokens)
            case "content_filter":
                return finished(parts, "malformed", tokens, FILTERED)
        return finished(parts, "error", tokens, f"the server stopped: {brief(reason)!r}")

    def _part(self, item: dict[str, Any]) -> Part | None:
        pieces = item.get("content") or item.get("summary") or ()
        text = "".join([each.get("text") or each.get("refusal") or "" for each in pieces])
        match item["type"]:
            case "message" if text:
                phase = item.get("phase")
                return Text(text, native=Native(self._origin, {"phase": phase}) if phase else None)
            case "reasoning":
                # With only its id, an item would be looked for in the server's store.
                whole = item.get("encrypted_content") or item.get("content")
                kept = {k: v for k, v in item.items() if whole and k != "status" and v is not None}
                return Thinking(text, native=Native(self._origin, kept))
            case "function_call":
                name = self._names.declared(item["name"])
                return Call(name, item.get("arguments"), item.get("call_id") or "")
        return None
