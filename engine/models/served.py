"""What all models behind an HTTP server share. A subclass only maps its wire."""

import math
from abc import abstractmethod
from collections.abc import AsyncGenerator, Callable, Generator, Iterable, Mapping
from contextlib import aclosing, closing
from typing import Any, ClassVar, TypeVar

import httpx

from toolstate.engine.models.endpoint import Endpoint
from toolstate.engine.models.protocol import Closable, Delta, Model, Profile, Request
from toolstate.engine.models.reading import Draft, Reader
from toolstate.engine.replies.interpret import interpret
from toolstate.engine.requests.prompt import Prompt, to_messages
from toolstate.states.errors import BadValue, UsageError
from toolstate.states.messages import Message, Reply, ToolSpec
from toolstate.states.run import OrchestrationState
from toolstate.states.values import brief, encode, to_data
from toolstate.tools.registry import ToolRegistry

T = TypeVar("T", Message, ToolSpec)
Tools = Iterable[Callable[..., Any] | Mapping[str, Any]]

DEFAULT_TIMEOUT = 600.0
NETWORK_ERRORS = (httpx.TransportError, OSError)
_LONGEST_TIMEOUT = 1e6  # a socket refuses one that is much longer


class ServedModel(Closable, Model):
    _provider: ClassVar[str]  # as OpenTelemetry's GenAI conventions name it

    def __init__(
        self,
        name: str,
        endpoint: Endpoint,
        path: str,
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
        self._endpoint, self._url = endpoint, endpoint.url(path)
        self._profile = Profile(checked_tokens("window", window))

    @abstractmethod
    def _body(self, request: Request, *, streamed: bool) -> bytes: ...

    @abstractmethod
    def _draft(self, request: Request, *, streamed: bool) -> Draft: ...

    def chat(self, messages: Prompt, tools: Tools = ()) -> Reply:
        """One request, with no retry and no tool run. `tools` are functions, Tools or schemas."""
        if not isinstance(tools, Iterable | None) or isinstance(tools, str | Mapping):
            raise UsageError(f"tools must be a list, not {brief(repr(tools))}")
        request = Request(to_messages(messages), tuple(map(_spec, tools or ())))
        run = OrchestrationState()
        results = [each.result for each in request.messages if each.result]
        run._call_ids.update({result.call_id: result.index for result in results})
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
        reader, body, seconds = self._prepare(request, streamed)
        try:
            with closing(self._endpoint.connections.post(self._url, body, seconds)) as chunks:
                for chunk in chunks:
                    reader.feed(chunk)
                    yield from reader.news()
                    if reader.failure:
                        break
            reply = reader.end()
        except NETWORK_ERRORS as error:
            reply = self._endpoint.unreachable(error, seconds)
        yield from reader.news()
        yield reply

    async def _aexchange(
        self, request: Request, *, streamed: bool
    ) -> AsyncGenerator[Delta | Reply, None]:
        reader, body, seconds = self._prepare(request, streamed)
        try:
            async with aclosing(
                self._endpoint.connections.apost(self._url, body, seconds)
            ) as chunks:
                async for chunk in chunks:
                    reader.feed(chunk)
                    for piece in reader.news():
                        yield piece
                    if reader.failure:
                        break
            reply = reader.end()
        except NETWORK_ERRORS as error:
            reply = self._endpoint.unreachable(error, seconds)
        for piece in reader.news():
            yield piece
        yield reply

    def _max_tokens(self, request: Request, option: str) -> int | None:
        """The lower of the request's limit and the user's."""
        limits = (request.max_tokens, self.options.get(option))
        return min((each for each in limits if type(each) is int and each > 0), default=None)

    def _prepare(self, request: Request, streamed: bool) -> tuple[Reader, bytes, float]:
        reader = Reader(self._endpoint, self._draft(request, streamed=streamed), streamed=streamed)
        left = self.timeout if request.timeout is None else max(request.timeout, 0.001)
        return reader, self._body(request, streamed=streamed), min(left, self.timeout)


def encoded(items: Iterable[T], to_wire: Callable[[T], bytes]) -> list[bytes]:
    """Each item's bytes. They are made once in its life, so a long history costs only a join."""
    return [
        item._memo.get(to_wire) or item._memo.setdefault(to_wire, to_wire(item)) for item in items
    ]


def joined(fields: dict[str, Any], **arrays: list[bytes]) -> bytes:
    """A JSON object of `fields`, and of those `arrays` of encoded items that are not empty."""
    pieces = [encode(fields)[:-1]]
    for name, items in arrays.items():
        if items:
            pieces += b', "%b": [' % name.encode(), b", ".join(items), b"]"
    return b"".join([*pieces, b"}"])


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
