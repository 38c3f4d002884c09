"""What the engine needs of a model."""

from collections.abc import AsyncGenerator, Generator, Sequence
from typing import Any, Literal, Protocol, Self, runtime_checkable

from attrs import field, frozen

from toolstate.states.messages import Message, Reply, ToolSpec
from toolstate.states.record import Record


@frozen
class Request(Record):
    """What a model is sent."""

    messages: Sequence[Message]
    tools: tuple[ToolSpec, ...] = ()
    format: dict[str, Any] | None = None  # a JSON Schema for the reply, never sent with tools
    timeout: float | None = None  # seconds that the turn has left
    max_tokens: int | None = None
    temperature: float | None = None  # It holds unless the user has set one on the model.


@frozen
class Profile(Record):
    """What is known of a model."""

    window: int | None = None  # tokens of prompt and reply together
    native_tools: bool = True
    system: str | None = None  # the system prompt that the model has when it is sent none


@frozen
class Delta(Record):
    """A piece of a reply that is still arriving."""

    kind: Literal["text", "thinking"]
    text: str
    within: tuple[int, ...] = field(default=(), repr=False)  # the sub-agent's call, as on events


@runtime_checkable
class Model(Protocol):
    """Subclass this, set `name` and write `send`. The other methods have defaults.

    A fault worth another try comes back as a Reply whose `stop_reason` is `error` or `malformed`.
    Any other fault raises ModelError. A model never retries by itself.
    """

    name: str

    def send(self, request: Request) -> Reply: ...

    async def asend(self, request: Request) -> Reply:
        import asyncio

        return await asyncio.to_thread(self.send, request)

    def stream(self, request: Request) -> Generator[Delta | Reply, None, None]:
        """Pieces as they arrive, and last the whole Reply. Closing it closes the request."""
        yield from _in_pieces(self.send(request))

    async def astream(self, request: Request) -> AsyncGenerator[Delta | Reply, None]:
        for piece in _in_pieces(await self.asend(request)):
            yield piece

    def describe(self) -> Profile:
        """Asked before a run's first request, and again after a request that failed."""
        return Profile()

    async def adescribe(self) -> Profile:
        return self.describe()


class Closable:
    """What the models that toolstate ships have in common, so that one stands in for another."""

    def close(self) -> None:
        """Let go of what the model holds open. It must still work afterwards."""

    async def aclose(self) -> None:
        self.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.aclose()


def _in_pieces(reply: Reply) -> Generator[Delta | Reply, None, None]:
    if reply.thinking:
        yield Delta("thinking", reply.thinking)
    if reply.text:
        yield Delta("text", reply.text)
    yield reply
