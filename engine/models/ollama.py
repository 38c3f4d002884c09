"""Ollama's own protocol, /api/chat."""

import re
from collections.abc import AsyncGenerator, Generator, Mapping
from contextlib import aclosing, closing, suppress
from typing import Any

import httpx

from toolstate.engine.models.endpoint import Endpoint, checked_headers
from toolstate.engine.models.protocol import Delta, Profile, Request
from toolstate.engine.models.reading import BROKEN, MISSHAPEN, Draft, Reader, finished
from toolstate.engine.models.schemas import simplified
from toolstate.engine.models.served import (
    DEFAULT_TIMEOUT,
    NETWORK_ERRORS,
    ServedModel,
    checked_tokens,
    encoded,
    joined,
)
from toolstate.states.errors import ModelError, UsageError
from toolstate.states.messages import Call, Image, Message, Reply, ToolSpec
from toolstate.states.values import encode

_LARGEST_DEFAULT_WINDOW = 16_384  # the server sets memory aside for the whole window
_SHOW_SECONDS = 5.0


class Ollama(ServedModel):
    """A model on an Ollama server: at `host`, else at OLLAMA_HOST, else on this machine.

    `options` are Ollama's own, such as `temperature` and `num_ctx`.
    """

    _provider = "ollama"

    def __init__(
        self,
        name: str,
        *,
        host: str | None = None,
        options: Mapping[str, Any] | None = None,
        think: bool | str | None = None,
        keep_alive: float | str | None = None,
        timeout: float = DEFAULT_TIMEOUT,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        endpoint = Endpoint(
            *_as_the_client_would(host, checked_headers(headers)),
            if_down="start Ollama with `ollama serve`, or set host or OLLAMA_HOST",
            if_denied="set OLLAMA_API_KEY, or pass headers",
            if_missing=f"run `ollama pull {name}`, or check the host",
        )
        super().__init__(name, endpoint, "/api/chat", options, timeout)
        if not isinstance(think, bool | str | None):
            raise UsageError(f'think must be True, False or a level such as "low", not {think!r}')
        if not isinstance(keep_alive, int | float | str | None):
            raise UsageError(f'keep_alive must be seconds or text such as "5m", not {keep_alive!r}')
        extras = {"think": think, "keep_alive": keep_alive}
        self._extras = {key: value for key, value in extras.items() if value is not None}
        self._profile = Profile(checked_tokens("num_ctx", self.options.get("num_ctx")))
        self._asked = self._known = False

    def describe(self) -> Profile:
        if not self._known:
            reader, question = self._show()
            with (
                suppress(ModelError, *NETWORK_ERRORS),
                closing(self._endpoint.connections.post(*question)) as chunks,
            ):
                for chunk in chunks:
                    reader.feed(chunk)
                    if reader.failure:
                        break
                reader.end()
            self._asked = True
        return self._profile

    async def adescribe(self) -> Profile:
        if not self._known:
            reader, question = self._show()
            with suppress(ModelError, *NETWORK_ERRORS):
                async with aclosing(self._endpoint.connections.apost(*question)) as chunks:
                    async for chunk in chunks:
                        reader.feed(chunk)
                        if reader.failure:
                            break
                    reader.end()
            self._asked = True
        return self._profile

    def _show(self) -> tuple[Reader, tuple[httpx.URL, bytes, float]]:
        url, seconds = self._endpoint.url("/api/show"), min(self.timeout, _SHOW_SECONDS)
        reader = Reader(self._endpoint, _Shown(self), streamed=False)
        return reader, (url, encode({"model": self.name}), seconds)

    def _exchange(
        self, request: Request, *, streamed: bool
    ) -> Generator[Delta | Reply, None, None]:
        if not self._asked:  # a change of num_ctx between requests would reload the model
            self.describe()
        yield from super()._exchange(request, streamed=streamed)

    async def _aexchange(
        self, request: Request, *, streamed: bool
    ) -> AsyncGenerator[Delta | Reply, None]:
        if not self._asked:
            await self.adescribe()
        async with aclosing(super()._aexchange(request, streamed=streamed)) as pieces:
            async for piece in pieces:
                yield piece

    def _body(self, request: Request, *, streamed: bool) -> bytes:
        options = dict(self.options)
        if self._profile.window:
            options["num_ctx"] = self._profile.window
        if request.max_tokens:
            options["num_predict"] = request.max_tokens
        # Left to itself, the server drops the start of a conversation that outgrows the window.
        fields = {"model": self.name, "stream": streamed, "truncate": False, "shift": False}
        fields |= {"options": options, **self._extras}
        if request.format is not None and not request.tools:
            fields["format"] = request.format
        tools, messages = encoded(request.tools, _tool), encoded(request.messages, _message)
        return joined(fields, tools=tools, messages=messages)

    def _draft(self, request: Request, *, streamed: bool) -> Draft:
        return _Draft(streamed)


def _as_the_client_would(host: str | None, headers: dict[str, str]) -> tuple[str, dict[str, str]]:
    """The URL and headers of the official client, which reads OLLAMA_HOST and OLLAMA_API_KEY.

    Its `chat` is of no use here: it drops call ids and parts of schemas, and has no `truncate`.
    """
    try:
        import ollama

        client = ollama.Client(host, headers=headers, transport=httpx.BaseTransport())._client
    except (ValueError, AttributeError, TypeError, httpx.InvalidURL):
        raise UsageError(
            "host or OLLAMA_HOST must be an address such as localhost:11434, "
            "and OLLAMA_API_KEY must be ASCII text"
        ) from None
    return str(client.base_url), dict(client.headers)


def _tool(spec: ToolSpec) -> dict[str, Any]:
    parameters = {"type": "object", "properties": {}} | simplified(spec.parameters)
    function = {"name": spec.name, "description": spec.description, "parameters": parameters}
    return {"type": "function", "function": function}


def _message(message: Message) -> dict[str, Any]:
    wire: dict[str, Any] = {"role": message.role, "content": message.content}
    if result := message.result:
        return wire | {"tool_name": result.tool, "tool_call_id": result.call_id}
    if thinking := message.thinking:
        wire["thinking"] = thinking
    for part in message.parts:
        if isinstance(part, Image):
            wire.setdefault("images", []).append(part.data)
        elif isinstance(part, Call):
            function = {"name": part.name, "arguments": part.arguments}
            wire.setdefault("tool_calls", []).append({"id": part.id, "function": function})
    return wire


class _Draft(Draft):
    def __init__(self, streamed: bool) -> None:
        super().__init__()
        self._streamed = streamed
        self._calls: list[Call] = []
        self._last: dict[str, Any] = {}

    def add(self, data: dict[str, Any]) -> None:
        message = (data.get("message") or {}) if "done" in data else data["message"]
        self.say(thinking=message.get("thinking"), text=message.get("content"))
        for call in message.get("tool_calls") or ():
            function = call.get("function") or {}
            self._calls.append(
                Call(function.get("name", ""), function.get("arguments"), call.get("id") or "")
            )
        self._last = data

    def reply(self) -> Reply:
        last, parts = self._last, [*self.said(), *self._calls]
        tokens = last.get("prompt_eval_count"), last.get("eval_count")
        if last.get("done") is not True:
            if self._streamed:
                return BROKEN
            return finished(parts, "malformed", tokens, "the server stopped it before its end")
        match last.get("done_reason"):
            case "load" | "unload":
                return finished(parts, "malformed", tokens, "nothing was generated")
            case "length":
                return finished(parts, "max_tokens", tokens)
        return finished(parts, "end_turn", tokens)


class _Shown(Draft):
    """Gives the model the profile that /api/show describes."""

    def __init__(self, model: Ollama) -> None:
        super().__init__()
        self._model = model

    def add(self, data: dict[str, Any]) -> None:
        with suppress(*MISSHAPEN):
            self._model._profile = _profile(data, self._model.options.get("num_ctx"))
        self._model._known = True

    def reply(self) -> Reply:
        return Reply()


def _profile(shown: dict[str, Any], window: int | None) -> Profile:
    info = shown.get("model_info") or {}
    lengths = [value for key, value in info.items() if re.fullmatch(r"[^.]+\.context_length", key)]
    if own := re.search(r"^num_ctx\s+(\d+)", shown.get("parameters") or "", re.MULTILINE):
        window = window or int(own[1])
    if not window and lengths:
        window = checked_tokens("context_length", min(lengths[0], _LARGEST_DEFAULT_WINDOW))
    capabilities = shown.get("capabilities")  # an old server lists none
    system = str(shown.get("system") or "") or None
    return Profile(window, not capabilities or "tools" in capabilities, system)
