"""Ollama's own protocol, /api/chat."""

import os
import re
from collections.abc import AsyncGenerator, Generator, Mapping
from contextlib import aclosing, suppress
from typing import Any

import httpx

from toolstate.engine.models.endpoint import Endpoint, checked_headers, key_for
from toolstate.engine.models.grammars import for_any_server, for_ollama
from toolstate.engine.models.ollama_client import address_of, models_at
from toolstate.engine.models.protocol import Delta, Profile, Request
from toolstate.engine.models.reading import BROKEN, MISSHAPEN, Draft, finished
from toolstate.engine.models.refusals import Quirk
from toolstate.engine.models.schemas import parameters_of
from toolstate.engine.models.served import (
    DEFAULT_TIMEOUT,
    NETWORK_ERRORS,
    ServedModel,
    checked_tokens,
)
from toolstate.engine.models.writing import Post, encoded, joined
from toolstate.states.errors import ModelError, UsageError
from toolstate.states.messages import Call, Image, Message, Reply, Thinking, ToolSpec
from toolstate.states.values import encode, loads

_DEFAULT_WINDOW = 16_384  # The server sets memory aside for the whole window, so it stays small.
_SHOW_SECONDS = 5.0
_CLOUD_HOST = "ollama.com"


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
        url = address_of(host)
        named = address_of(None) if os.environ.get("OLLAMA_HOST") else None
        key = key_for(url, None, "OLLAMA_API_KEY", f"https://{_CLOUD_HOST}", named)
        # A login in the address takes the place of the environment's key.
        bearer = {"authorization": f"Bearer {key}"} if key and "@" not in url else {}
        endpoint = Endpoint(
            url,
            bearer | checked_headers(headers),
            if_down="start Ollama with `ollama serve`, or set host or OLLAMA_HOST",
            if_denied="pass headers. OLLAMA_API_KEY goes only to ollama.com or OLLAMA_HOST",
            if_missing=f"run `ollama pull {name}`, or check the host",
        )
        super().__init__(name, endpoint, options, timeout)
        if not isinstance(think, bool | str | None):
            raise UsageError(f'think must be True, False or a level such as "low", not {think!r}')
        if not isinstance(keep_alive, int | float | str | None):
            raise UsageError(f'keep_alive must be seconds or text such as "5m", not {keep_alive!r}')
        extras = {"think": think, "keep_alive": keep_alive}
        self._settings = {key: value for key, value in extras.items() if value is not None}
        self._num_ctx = checked_tokens("num_ctx", self.options.get("num_ctx"))
        self._in_cloud = name.endswith((":cloud", "-cloud")) or endpoint.host == _CLOUD_HOST
        self._take({})
        self._asked = False  # /api/show has been tried.
        self._described = False  # It has answered, if only with a refusal.
        self._missing = False  # It did not know the model.

    def describe(self) -> Profile:
        if not self._described:
            with suppress(*NETWORK_ERRORS):
                self._learn(*self._endpoint.connections.post(*self._show()))
            self._asked = True
        return self._profile

    async def adescribe(self) -> Profile:
        if not self._described:
            with suppress(*NETWORK_ERRORS):
                chunks = self._endpoint.connections.apost(*self._show())
                self._learn(*[chunk async for chunk in chunks])
            self._asked = True
        return self._profile

    def _exchange(
        self, request: Request, *, streamed: bool
    ) -> Generator[Delta | Reply, None, None]:
        # The window is learnt first, since a later change of it would load the model again.
        if not self._asked:
            self.describe()
        try:
            yield from super()._exchange(request, streamed=streamed)
        except ModelError as error:
            raise self._refused(error) from None

    async def _aexchange(
        self, request: Request, *, streamed: bool
    ) -> AsyncGenerator[Delta | Reply, None]:
        if not self._asked:
            await self.adescribe()
        try:
            async with aclosing(super()._aexchange(request, streamed=streamed)) as pieces:
                async for piece in pieces:
                    yield piece
        except ModelError as error:
            import asyncio

            raise await asyncio.to_thread(self._refused, error) from None

    def _refused(self, error: ModelError) -> ModelError:
        """Forget the profile, as the model may now be pulled, and name the models that exist."""
        missing, self._asked, self._described = self._missing, False, False
        names = models_at(self._endpoint, min(self.timeout, _SHOW_SECONDS)) if missing else []
        if not names:
            return error
        return ModelError(f"{error}. The server has {self._endpoint.quoted(', '.join(names))}")

    def _show(self) -> tuple[httpx.URL, bytes, float]:
        seconds = min(self.timeout, _SHOW_SECONDS)
        return self._endpoint.url("/api/show"), encode({"model": self.name}), seconds

    def _learn(self, response: Any, *body: Any) -> None:
        if response.is_success:
            with suppress(*MISSHAPEN):
                self._take(loads(b"".join(body)))
        self._missing = response.status_code == 404
        self._described = response.status_code not in (408, 429, 500, 502, 503, 504)

    def _take(self, shown: dict[str, Any]) -> None:
        """Set the profile, and the options that the user has left open, from /api/show."""
        own = dict(re.findall(r"^(num_\w+)\s+(-?\d+)", shown.get("parameters") or "", re.MULTILINE))
        local = not self._in_cloud and not shown.get("remote_host")
        chosen = self._num_ctx or int(own.get("num_ctx", 0)) or (local and _DEFAULT_WINDOW)
        info = shown.get("model_info") or {}
        trained = [info[key] for key in info if re.fullmatch(r"[^.]+\.context_length", key)]
        # The server silently caps the window at the length that the model was trained for.
        window = min((n for n in (chosen, *trained) if type(n) is int and n > 0), default=None)
        capabilities = shown.get("capabilities")  # An old server lists none.
        system = str(shown.get("system") or "") or None
        self._profile = Profile(window, not capabilities or "tools" in capabilities, system)
        # Left to itself, a reply that never ends would fill the window ten times over.
        limit = int(own.get("num_predict", 0)) or window
        self._defaults = {"num_ctx": window, "num_predict": limit} if local else {}

    def _post(self, request: Request, quirks: frozenset[Quirk], *, streamed: bool) -> Post:
        options = self._defaults | self._options_for(request)
        if limit := self._max_tokens(request, "num_predict"):
            options["num_predict"] = limit
        # Left to itself, the server drops the start of a conversation that outgrows the window.
        fields = {"model": self.name, "stream": streamed, "truncate": False}
        fields |= {"options": options, **self._settings}
        if request.format is not None and not request.tools:
            fields["format"] = for_ollama(request.format)
        tools, messages = encoded(request.tools, _tool), encoded(request.messages, _message)
        body = joined(fields, tools=tools, messages=messages)
        return Post("/api/chat", body, _Draft(streamed, self._defaults.get("num_ctx")))


def _tool(spec: ToolSpec) -> bytes:
    parameters = for_any_server(parameters_of(spec))
    function = {"name": spec.name, "description": spec.description, "parameters": parameters}
    return encode({"type": "function", "function": function})


def _message(message: Message) -> bytes:
    wire: dict[str, Any] = {"role": message.role, "content": message.content}
    if result := message.result:
        return encode(wire | {"tool_name": result.tool, "tool_call_id": result.call_id})
    thoughts = [part for part in message.parts if isinstance(part, Thinking)]
    if thinking := "".join([each.text for each in thoughts if not (each.native or each.signature)]):
        wire["thinking"] = thinking
    for part in message.parts:
        if isinstance(part, Image):
            wire.setdefault("images", []).append(part.data)
        elif isinstance(part, Call):
            function = {"name": part.name, "arguments": part.arguments}
            wire.setdefault("tool_calls", []).append({"id": part.id, "function": function})
    return encode(wire)


class _Draft(Draft):
    def __init__(self, streamed: bool, window: int | None) -> None:
        super().__init__()
        self._streamed, self._window = streamed, window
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
        cached = last.get("prompt_eval_cached_count")
        tokens = last.get("prompt_eval_count"), last.get("eval_count"), cached
        if last.get("done") is not True:
            if self._streamed:
                return BROKEN
            return finished(parts, "malformed", tokens, "the server stopped it before its end")
        match last.get("done_reason"):
            case "load" | "unload":
                return finished(parts, "malformed", tokens, "nothing was generated")
            case "length":
                return finished(parts, "max_tokens", tokens)
        reply = finished(parts, "end_turn", tokens)
        # Past the window, the server drops old tokens. Turning that off would reload the model.
        if self._window and self._window < reply.usage.total_tokens:
            return finished(
                parts, "max_tokens", tokens, "it filled the context window, so be briefer"
            )
        return reply
