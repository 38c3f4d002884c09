"""What all models behind an HTTP server share. A subclass only maps its wire."""

import math
import time
from abc import abstractmethod
from collections import deque
from collections.abc import AsyncGenerator, Callable, Generator, Iterable, Mapping
from contextlib import aclosing, closing
from typing import Any, ClassVar

import httpx
from attrs import evolve

from toolstate.engine.models.adapting import adapted, restored
from toolstate.engine.models.endpoint import Endpoint, digest
from toolstate.engine.models.protocol import Closable, Delta, Model, Profile, Request
from toolstate.engine.models.reading import Reader
from toolstate.engine.models.refusals import Quirk, Refusal, Verdict
from toolstate.engine.models.roles import Images, alternating
from toolstate.engine.models.writing import Post
from toolstate.engine.replies.interpret import interpret
from toolstate.engine.requests.prompt import Prompt, to_messages
from toolstate.states.errors import BadValue, ModelError, UsageError
from toolstate.states.messages import Reply, ToolSpec
from toolstate.states.progress import progress
from toolstate.states.run import OrchestrationState
from toolstate.states.values import brief, to_data
from toolstate.tools.registry import ToolRegistry

Tools = Iterable[Callable[..., Any] | Mapping[str, Any]]

DEFAULT_TIMEOUT = 600.0
NETWORK_ERRORS = (httpx.TransportError, OSError)
_LONGEST_TIMEOUT = 1e6  # A socket refuses a timeout that is much longer.
_FORMATS_KEPT = 32


class ServedModel(Closable, Model):
    _provider: ClassVar[str]  # This is its name in OpenTelemetry's GenAI conventions.
    _images: ClassVar[Images] = "after results"

    def __init__(
        self,
        name: str,
        endpoint: Endpoint,
        options: Mapping[str, Any] | None,
        timeout: float,
        window: int | None = None,
    ) -> None:
        if not isinstance(name, str) or not name.strip():
            raise UsageError(f"a model's name must be text, not {brief(repr(name))}")
        if type(timeout) not in (int, float) or not 0 < timeout < math.inf:
            raise UsageError(f"timeout must be a number of seconds above 0, not {timeout!r}")
        self.name, self.timeout = name, min(timeout, _LONGEST_TIMEOUT)
        self.options = _checked_options(options)
        self._endpoint = endpoint
        self._profile = Profile(checked_tokens("window", window))
        self._settings: dict[str, Any] = {"window": window} if window else {}
        self._quirks: frozenset[Quirk] = frozenset()
        self._refused_formats: deque[dict[str, Any] | None] = deque(maxlen=_FORMATS_KEPT)

    @abstractmethod
    def _post(self, request: Request, quirks: frozenset[Quirk], *, streamed: bool) -> Post: ...

    @property
    def _adapter(self) -> dict[str, Any]:
        """What a journal records of how the model is reached."""
        options = {"options": self._endpoint.disguised(self.options)} if self.options else {}
        return (
            {"type": self._provider, "address": self._endpoint.address} | self._settings | options
        )

    def chat(self, messages: Prompt, tools: Tools = ()) -> Reply:
        """One request, with no retry and no tool run. `tools` are functions, Tools or schemas."""
        if not isinstance(tools, Iterable | None) or isinstance(tools, str | Mapping):
            raise UsageError(f"tools must be a list, not {brief(repr(tools))}")
        request = Request(to_messages(messages), tuple(map(_spec, tools or ())))
        run = OrchestrationState()
        results = [each.result for each in request.messages if each.result]
        progress(run).call_ids.update({result.call_id: result.index for result in results})
        return interpret(self.send(request), run, request.tools)

    def describe(self) -> Profile:
        return self._profile

    def send(self, request: Request) -> Reply:
        *_, reply = self._exchange(request, streamed=False)
        assert isinstance(reply, Reply)
        return reply

    async def asend(self, request: Request) -> Reply:
        *_, reply = [each async for each in self._aexchange(request, streamed=False)]
        assert isinstance(reply, Reply)
        return reply

    def stream(self, request: Request) -> Generator[Delta | Reply, None, None]:
        return self._exchange(request, streamed=True)

    def astream(self, request: Request) -> AsyncGenerator[Delta | Reply, None]:
        return self._aexchange(request, streamed=True)

    def close(self) -> None:
        """Close the idle connections. A later request opens a new one."""
        self._endpoint.connections.close()

    async def aclose(self) -> None:
        await self._endpoint.connections.aclose()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name} at {self._endpoint.address}>"

    def _exchange(
        self, request: Request, *, streamed: bool
    ) -> Generator[Delta | Reply, None, None]:
        exchange = _Exchange(self, request, streamed)
        while exchange.reply is None:
            reader = exchange.reader()
            try:
                with closing(self._endpoint.connections.post(*exchange.arguments())) as chunks:
                    for chunk in chunks:
                        reader.feed(chunk)
                        yield from reader.news()
                        if reader.failure:
                            break
                exchange.answered(reader.end())
            except (Refusal, *NETWORK_ERRORS) as error:
                exchange.failed(error)
            yield from reader.news()
        yield exchange.reply

    async def _aexchange(
        self, request: Request, *, streamed: bool
    ) -> AsyncGenerator[Delta | Reply, None]:
        exchange = _Exchange(self, request, streamed)
        while exchange.reply is None:
            reader = exchange.reader()
            try:
                async with aclosing(
                    self._endpoint.connections.apost(*exchange.arguments())
                ) as chunks:
                    async for chunk in chunks:
                        reader.feed(chunk)
                        for piece in reader.news():
                            yield piece
                        if reader.failure:
                            break
                exchange.answered(reader.end())
            except (Refusal, *NETWORK_ERRORS) as error:
                exchange.failed(error)
            for piece in reader.news():
                yield piece
        yield exchange.reply

    def _options_for(self, request: Request) -> dict[str, Any]:
        wished = {} if request.temperature is None else {"temperature": request.temperature}
        return wished | self.options

    def _max_tokens(self, request: Request, *options: str) -> int | None:
        """The lower of the request's limit and the user's."""
        limits = (request.max_tokens, *map(self.options.get, options))
        return min((each for each in limits if type(each) is int and each > 0), default=None)

    def _origin(self, path: str) -> str:
        """Whom the fields in a reply belong to: this model, on this server and wire."""
        return digest(f"{self._endpoint.address}{self._endpoint.path}{path} {self.name}")


class _Exchange:
    """One request, which is posted again for as long as a refusal teaches us how to change it."""

    def __init__(self, model: ServedModel, request: Request, streamed: bool) -> None:
        self._model, self._request, self._streamed = model, request, streamed
        left = model.timeout if request.timeout is None else max(request.timeout, 0.001)
        self._seconds = min(left, model.timeout)
        self._deadline = time.monotonic() + self._seconds
        self._quirks = model._quirks
        if request.format is not None and request.format in tuple(model._refused_formats):
            self._quirks |= {Quirk.NOT_THIS_FORMAT}
        self._post = self._written(self._quirks)
        self.reply: Reply | None = None

    def arguments(self) -> tuple[httpx.URL, bytes, float]:
        left = max(self._deadline - time.monotonic(), 0.001)
        return self._model._endpoint.url(self._post.path), self._post.body, left

    def reader(self) -> Reader:
        return Reader(self._model._endpoint, self._post.draft, streamed=self._streamed)

    def answered(self, reply: Reply) -> None:
        # A format is blamed for a refusal only once the request has worked without it.
        format, refused = self._request.format, self._model._refused_formats
        if Quirk.NOT_THIS_FORMAT in self._quirks and format not in tuple(refused):
            refused.append(format)
        self.reply = restored(reply, self._request, self._quirks)

    def failed(self, error: Exception) -> None:
        """Set the reply, or change the post so that it is sent again, or raise ModelError."""
        endpoint, verdict = self._model._endpoint, None
        if not isinstance(error, Refusal):
            self.reply = endpoint.unreachable(error, self._seconds)
            return
        for meaning in error.meanings():
            if isinstance(meaning, Verdict):
                verdict = meaning
                break
            # After part of a stream has been shown, only the engine may begin again.
            if not self._post.draft.pieces and self._adapt(meaning):
                return
        try:
            self.reply = endpoint.refused(error, verdict)
        except ModelError as final:
            raise final from None  # The refusal may quote a key, so no traceback shows it.

    def _adapt(self, quirk: Quirk) -> bool:
        """Take on a quirk, if that changes what is posted."""
        post = self._written(self._quirks | {quirk})
        if post == self._post:
            return False
        self._quirks, self._post = self._quirks | {quirk}, post
        self._model._quirks |= self._quirks - {Quirk.NOT_THIS_FORMAT}
        return True

    def _written(self, quirks: frozenset[Quirk]) -> Post:
        request = adapted(self._request, quirks) if quirks else self._request
        images = "nowhere" if Quirk.NO_IMAGES in quirks else self._model._images
        if (messages := alternating(request.messages, images)) is not request.messages:
            request = evolve(request, messages=messages)
        return self._model._post(request, quirks, streamed=self._streamed)


def checked_tokens(name: str, count: Any) -> int | None:
    if count is None or (type(count) is int and count > 0):
        return count
    raise UsageError(f"{name} must be a whole number of tokens above 0, not {count!r}")


def _checked_options(options: Any) -> dict[str, Any]:
    try:
        data = {} if options is None else to_data(options)
    except BadValue as error:
        raise UsageError(f"an option is {error}") from None
    if not isinstance(data, dict):
        raise UsageError(f"options must be a dict, not {brief(repr(options))}")
    if ours := data.keys() & {"model", "messages", "tools", "stream"}:
        raise UsageError(f"options cannot hold {min(ours)}, which toolstate sets")
    return {name: value for name, value in data.items() if value is not None}


def _spec(tool: Any) -> ToolSpec:
    match tool:
        case ToolSpec():
            return tool
        case {"function": {"name": str()} as inner}:
            return _spec(inner)
        case {"name": str(name)}:
            parameters = tool.get("parameters") or tool.get("input_schema") or {}
            return ToolSpec(name, tool.get("description") or "", to_data(parameters))
    return ToolRegistry().register(tool)._spec
