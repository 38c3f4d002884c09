"""Anthropic's messages, which Ollama also speaks."""

import os
from collections.abc import Mapping
from contextlib import suppress
from itertools import groupby
from typing import Any

from attrs import evolve

from toolstate.engine.models.endpoint import Endpoint, checked_headers, checked_key
from toolstate.engine.models.names import Names, distinct, names_of
from toolstate.engine.models.protocol import Request
from toolstate.engine.models.reading import BROKEN, Draft, finished
from toolstate.engine.models.schemas import as_object, closed, simplified
from toolstate.engine.models.served import DEFAULT_TIMEOUT, ServedModel, encoded, joined
from toolstate.states.messages import (
    Call,
    Image,
    Message,
    Part,
    Reply,
    Result,
    StopReason,
    Text,
    Thinking,
    ToolSpec,
)
from toolstate.states.values import brief, encode

_MAX_TOKENS = 4096  # the protocol has no default
_REDACTED = "redacted:"  # marks a signature that is the whole of a redacted_thinking block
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
        if base_url is None:
            base_url = os.environ.get("ANTHROPIC_BASE_URL") or "https://api.anthropic.com"
        key = checked_key(api_key, "ANTHROPIC_API_KEY")
        ours = {"anthropic-version": "2023-06-01"} | ({"x-api-key": key} if key else {})
        endpoint = Endpoint(
            base_url,
            ours | checked_headers(headers),
            if_down="start the server, or check base_url",
            if_denied="pass a valid api_key, or set ANTHROPIC_API_KEY",
            if_missing=f"check the model's name ({name}) and base_url",
        )
        path = "/messages" if endpoint.path.endswith("/v1") else "/v1/messages"
        super().__init__(name, endpoint, path, options, timeout, window)

    def _body(self, request: Request, *, streamed: bool) -> bytes:
        fields: dict[str, Any] = {"model": self.name, "stream": streamed, **self.options}
        fields["max_tokens"] = self._max_tokens(request, "max_tokens") or _MAX_TOKENS
        if system := [each.text for each in request.messages if each.role == "system"]:
            fields["system"] = "\n\n".join(system)
        if not request.tools:
            fields.pop("tool_choice", None)
        if request.format is not None and not request.tools:
            with suppress(ValueError):  # the server would refuse it, and the engine checks anyway
                format = {"type": "json_schema", "schema": closed(simplified(request.format))}
                fields["output_config"] = {**fields.get("output_config", {}), "format": format}

        names = names_of(request.tools)
        said = [each for each in request.messages if each.role != "system"]
        blocks = zip(said, encoded(said, names.bound(_blocks)), strict=True)
        # The results of one reply's calls must come back together, in one message of the user's.
        turns = groupby([pair for pair in blocks if pair[1]], lambda p: p[0].role == "assistant")
        messages = [
            b'{"role": "%b", "content": [%b]}'
            % (b"assistant" if its_own else b"user", b", ".join([each for _, each in turn]))
            for its_own, turn in turns
        ]
        return joined(fields, tools=encoded(request.tools, names.bound(_tool)), messages=messages)

    def _draft(self, request: Request, *, streamed: bool) -> Draft:
        return _Draft(request)


def _tool(names: Names, spec: ToolSpec) -> bytes:
    wire = {"name": names.sent(spec.name), "description": spec.description}
    return encode({**wire, "input_schema": as_object(simplified(spec.parameters))})


def _blocks(names: Names, message: Message) -> bytes:
    return b", ".join([encode(block) for part in message.parts if (block := _block(names, part))])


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
            result = {"tool_use_id": distinct(part.call_id), "content": part.content}
            return {"type": "tool_result", **result, "is_error": not part.success}
    return None


class _Draft(Draft):
    def __init__(self, request: Request) -> None:
        super().__init__()
        self._request = request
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
        reply = finished(parts, stop, (read, self._usage.get("output_tokens")), problem)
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
                return Thinking(whole("thinking"), whole("signature") or None)
            case "redacted_thinking":
                return Thinking("", _REDACTED + start["data"])
            case "tool_use":
                name = names_of(self._request.tools).declared(start["name"])
                return Call(name, whole("partial_json") or start.get("input"), start.get("id", ""))
        return None
