"""What the core asks a driver to do. An event, which is to be recorded, is an effect too."""

from collections.abc import Awaitable, Generator
from concurrent.futures import Future
from typing import Any, TypeVar

from attrs import frozen

from toolstate.engine.models.protocol import Delta, Model, Request
from toolstate.states.events import Event, Moved, Within

T = TypeVar("T")


@frozen
class Describe:
    """Answer with the model's Profile."""

    model: Model


@frozen
class Send:
    """Answer with the model's Reply."""

    request: Request
    shown: bool = True  # whether its text is for the reader of a stream
    model: Any = None  # the core fills in this and `within` before a driver sees them
    within: Within = ()

    def placed(self, delta: Delta) -> Delta:
        return Delta(delta.kind, delta.text, self.within) if self.within else delta


@frozen
class Collect:
    """Launch each running call not yet launched. Answer with the key and the Outcome of one, or
    with None for the Outcome of a read that the turn's time has cut off."""


@frozen
class Wait:
    """Let `then.waited` seconds pass."""

    then: Moved


@frozen
class Await:
    """Answer with a Future that is done: the end of an async rule, or a routine's next step."""

    work: Awaitable[Any] | Future[Any]

    def here(self) -> Future[Any]:
        """The answer, for a driver that may block."""
        future = self.work
        if not isinstance(future, Future):
            from toolstate.tools.background import submit

            future = submit(future)
        future.exception()
        return future


# A Delta is text for the reader of a stream that no request gave.
Effect = Event | Describe | Send | Collect | Wait | Await | Delta
Waiting = Generator[Await, Any, T]  # how to get a T, if that may mean waiting for the user's code


def settled(value: Any) -> Waiting[Any]:
    """What the user's function has returned, or what that gives if the function is async."""
    return (yield Await(value)).result() if isinstance(value, Awaitable) else value


def waited_for(waiting: Waiting[T]) -> T:
    try:
        effect = next(waiting)
        while True:
            effect = waiting.send(effect.here())
    except StopIteration as stop:
        result: T = stop.value
        return result
