"""Anthropic's messages, which Ollama also speaks."""

import hashlib
import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from attrs import evolve

from toolstate.engine.models.endpoint import Endpoint, checked_headers, key_for
from toolstate.engine.models.grammars import for_any_server
from toolstate.engine.models.names import Names, distinct, names_of
from toolstate.engine.models.protocol import Request
from toolstate.engine.models.reading import BROKEN, Draft, finished
from toolstate.engine.models.refusals import Quirk
from toolstate.engine.models.schemas import closed, parameters_of, simplified
from toolstate.engine.models.served import DEFAULT_TIMEOUT, ServedModel
from toolstate.engine.models.writing import Post, encoded, joined
from toolstate.states.messages import (
    Call,
    Image,
    Message,
    Native,
    Part,
    Reply,
    Result,
    StopReason,
    Text,
    Thinking,
    ToolSpec,
)
from toolstate.states.values import brief, encode

_MAX_TOKENS = 4096  # The protocol has no default.
_REDACTED = "redacted:"  # This marks a signature that is a whole redacted_thinking block.
_STOPS: dict[str, tuple[StopReason, str | None]] = {
    "end_turn": ("end_turn", None),
    "stop_sequence": ("end_turn", None),
    "tool_use": ("tool_use", None),
    "max_tokens": ("max_tokens", None),
    "model_context_window_exceeded": ("max_tokens", "it filled the context window"),
    "pause_turn": ("malformed", "the server paused it before its end"),
    "refusal": ("malformed", "the server ended it as a refusal"),
    "schema_enforcement_failed": ("malformed", "it does not fit its schema"),
}


class Anthropic(ServedModel):
    """A model at `base_url`, else at ANTHROPIC_BASE_URL, else at Anthropic.

    `options` are further fields of each request, such as `max_tokens` and `thinking`. `window` is
    the model's context in tokens.
    """

    _provider = "anthropic"
    _images = "in results"

    def __init__(
        self,
        name: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        options: Mapping[str, Any] | None = None,
        window: int | None = None,
        timeout: float = DEFAULT_TIMEOUT,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        named, vendor = os.environ.get("ANTHROPIC_BASE_URL"), "https://api.anthropic.com"
        if base_url is None:
            base_url = named or vendor
        key = key_for(base_url, api_key, "ANTHROPIC_API_KEY", vendor, named)
        ours = {"anthropic-version": "2023-06-01"} | ({"x-api-key": key} if key else {})
        endpoint = Endpoint(
            base_url,
            ours | checked_headers(headers),
            if_down="start the server, or check base_url",
            if_denied=(
                "pass a valid api_key. "
                "ANTHROPIC_API_KEY goes only to Anthropic or ANTHROPIC_BASE_URL"
            ),
            if_missing=f"check the model's name ({name}) and base_url",
        )
        self._path = "/messages" if endpoint.path.endswith("/v1") else "/v1/messages"
        super().__init__(name, endpoint, options, timeout, window)

    def _post(self, request: Request, quirks: frozenset[Quirk], *, streamed: bool) -> Post:
        fields = {"model": self.name, "stream": streamed, **self._options_for(request)}
        fields["max_tokens"] = self._max_tokens(request, "max_tokens") or _MAX_TOKENS
        if system := [each.text for each in request.messages if each.role == "system"]:
            fields["system"] = "\n\n".join(system)
        cache = fields.pop("cache_control", {"type": "ephemeral"})
        if cache and Quirk.NO_CACHE_CONTROL not in quirks:
            fields["cache_control"] = cache
        if not request.tools:
            fields.pop("tool_choice", None)
        if request.format is not None and not request.tools:
            # The server would refuse an open schema, and the engine checks the answer anyway.
            with suppress(ValueError):
                format = {"type": "json_schema", "schema": closed(simplified(request.format))}
                fields["output_config"] = {**fields.get("output_config", {}), "format": format}

        names = names_of(request.tools)
        tools = encoded(request.tools, names.bound(_tool))
        prefix = _Prefix(self._origin(self._path), names, [encode(fields.get("system")), *tools])
        turns: list[tuple[bytes, list[bytes]]] = []
        for message in request.messages:
            if message.role != "system":
                role = b"assistant" if message.role == "assistant" else b"user"
                # The results of one reply's calls must come back together, in one message.
                if not turns or turns[-1][0] != role:
                    turns.append((role, []))
                turns[-1][1].append(prefix.add(message))
        messages = [b'{"role": "%b", "content": [%b]}' % (r, b", ".join(b)) for r, b in turns]
        body = joined(fields, tools=tools, messages=messages)
        return Post(self._path, body, _Draft(request, prefix.native()))


class _Prefix:
    """A digest of all that the request holds so far.

    The server binds a thinking block to the system prompt, tools and messages that came before it,
    and refuses it after any others. So a block keeps their digest, and is sent only after the same.
    """

    def __init__(self, origin: str, names: Names, head: list[bytes]) -> None:
        self._origin, self._hash = origin, hashlib.sha256(b"".join(head))
        self._writers = {thinking: names.bound(_blocks, thinking) for thinking in (False, True)}

    def native(self) -> Native:
        return Native(self._origin, {"after": self._hash.hexdigest()[:16]})

    def add(self, message: Message) -> bytes:
        """The message's blocks."""
        thinking = message.role == "assistant" and any(
            isinstance(part, Thinking) and part.native == self.native() for part in message.parts
        )
        (blocks,) = encoded([message], self._writers[thinking])
        self._hash.update(message.role.encode() + blocks)
        return blocks


def _tool(names: Names, spec: ToolSpec) -> bytes:
    wire = {"name": names.sent(spec.name), "description": spec.description}
    return encode({**wire, "input_schema": for_any_server(parameters_of(spec))})


def _blocks(names: Names, thinking: bool, message: Message) -> bytes:
    parts = [part for part in message.parts if thinking or not isinstance(part, Thinking)]
    return b", ".join([encode(block) for part in parts if (block := _block(names, part))])


def _block(names: Names, part: Part) -> dict[str, Any] | None:
    """None for what the server refuses: blank text, and thinking that it has not signed."""
    match part:
        case Text() if part.text.strip():
            return {"type": "text", "text": part.text}
        case Thinking(signature=str(signature)) if signature.startswith(_REDACTED):
            return {"type": "redacted_thinking", "data": signature.removeprefix(_REDACTED)}
        case Thinking() if part.signature:
            return {"type": "thinking", "thinking": part.text, "signature": part.signature}
        case Image():
            source = {"type": "base64", "media_type": part.media_type, "data": part.data}
            return {"type": "image", "source": source}
        case Call():
            call = {"id": distinct(part.id), "name": names.sent(part.name), "input": part.arguments}
            return {"type": "tool_use", **call}
        case Result():
            images = [_block(names, image) for image in part.images]
            content = [_block(names, Text(part.content)), *images] if images else part.content
            result = {"tool_use_id": distinct(part.call_id), "content": content}
            return {"type": "tool_result", **result, "is_error": not part.success}
    return None


class _Draft(Draft):
    def __init__(self, request: Request, native: Native) -> None:
        super().__init__()
        self._request, self._native = request, native
        # By index: each block as it began, and the deltas that came for it.
        self._blocks: dict[int, list[dict[str, Any]]] = {}
        self._usage: dict[str, Any] = {}
        self._reason: str | None = None
        self._ended = False

    def add(self, data: dict[str, Any]) -> None:
        match data.get("type", "message"):
            case "message":
                for index, block in enumerate(data["content"] or ()):
                    self._add_to_block(index, block)
                self._reason, self._ended = data.get("stop_reason"), True
            case "message_start":
                data = data["message"]
            case "content_block_start":
                self._add_to_block(data["index"], data["content_block"])
            case "content_block_delta":
                self._add_to_block(data["index"], data["delta"])
            case "message_delta":
                self._reason = data["delta"].get("stop_reason") or self._reason
            case "message_stop":
                self._ended = True
        self._usage |= {name: count for name, count in (data.get("usage") or {}).items() if count}

    def _add_to_block(self, index: int, piece: dict[str, Any]) -> None:
        self._blocks.setdefault(index, []).append(piece)
        self.say(thinking=piece.get("thinking"), text=piece.get("text"))

    def reply(self) -> Reply:
        if not self._ended or not self._reason:
            return BROKEN
        parts = [part for pieces in self._blocks.values() if (part := self._part(pieces))]
        # The server counts apart what it read from its cache and what it wrote to it.
        read = sum(count for name, count in self._usage.items() if name.endswith("input_tokens"))
        unknown = f"the server stopped: {brief(self._reason)!r}"
        stop, problem = _STOPS.get(self._reason, ("error", unknown))
        tokens = read, self._usage.get("output_tokens"), self._usage.get("cache_read_input_tokens")
        reply = finished(parts, stop, tokens, problem)
        if self._reason == "model_context_window_exceeded":
            # With no history to shorten, only a briefer reply can help.
            return evolve(reply, overflow=any(m.role == "tool" for m in self._request.messages))
        return reply

    def _part(self, pieces: list[dict[str, Any]]) -> Part | None:
        def whole(key: str) -> str:
            return "".join([piece.get(key) or "" for piece in pieces])

        start = pieces[0]
        match start["type"]:
            case "text" if text := whole("text"):
                return Text(text)
            case "thinking":
                return Thinking(whole("thinking"), whole("signature") or None, native=self._native)
            case "redacted_thinking":
                return Thinking("", _REDACTED + start["data"], native=self._native)
            case "tool_use":
                name = names_of(self._request.tools).declared(start["name"])
                return Call(name, whole("partial_json") or start.get("input"), start.get("id", ""))
        return None
