"""What the core asks a driver to do. An event, which is to be recorded, is an effect too."""

from collections.abc import Awaitable, Generator, Mapping
from concurrent.futures import Future
from typing import Any, TypeVar

from attrs import field, frozen

from toolstate.engine.models.protocol import Delta, Model, Request
from toolstate.states.events import Event, Transitioned, Within
from toolstate.states.messages import Reply

T = TypeVar("T")


@frozen
class Describe:
    """Answer with the model's Profile."""

    model: Model


@frozen
class Send:
    """Answer with the model's Reply."""

    request: Request
    shown: bool = True  # The reply's text is for the reader of a stream.
    model: Any = None  # The loop fills in this and `within` before a driver sees them.
    within: Within = ()
    known: Reply | None = None  # The model has given this reply before, so a driver need not ask.

    def placed(self, delta: Delta) -> Delta:
        return Delta(delta.kind, delta.text, self.within) if self.within else delta


@frozen
class Collect:
    """Launch each running call and each of `requests` that is not launched yet, and wait for one.

    Answer with its key and what it came to. A call's key is its run's `within` and its index, and
    it comes to an Outcome, or to None if it was withdrawn. A request comes to what a Send does.
    """

    requests: Mapping[Within, Send] = field(factory=dict)


@frozen
class Delay:
    """Let `then.waited` seconds pass before a retry."""

    then: Transitioned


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
Effect = Event | Describe | Send | Collect | Delay | Await | Delta
Loop = Generator[Effect, Any, None]
Waiting = Generator[Await, Any, T]  # This gives a T, and may first wait for the user's code.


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
