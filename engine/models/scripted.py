"""A model for tests, which says what it is told to."""

import threading
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from toolstate.engine.models.protocol import Closable, Model, Request
from toolstate.states.errors import ModelError, UsageError
from toolstate.states.messages import Call, Reply

Item = str | Call | Sequence[str | Call] | Reply | BaseException | type[BaseException]


def call(name: str, arguments: Mapping[str, Any] | None = None) -> Call:
    """A tool call, for a script, for the `enter` of a phase, or as a prompt."""
    return Call(name, {} if arguments is None else arguments)


class Scripted(Closable, Model):
    """Gives `replies` in order, and keeps the `requests` that it got.

    An exception is raised in its turn, but ConnectionError and TimeoutError count as an outage.
    """

    name = "scripted"

    def __init__(self, replies: Iterable[Item]) -> None:
        if isinstance(replies, str) or not isinstance(replies, Iterable):
            raise UsageError(f"Scripted takes a list of replies, not {replies!r}")
        self._replies = deque(map(_prepare, replies))
        self._lock = threading.Lock()
        self.requests: list[Request] = []

    def send(self, request: Request) -> Reply:
        with self._lock:
            self.requests.append(request)
            if not self._replies:
                raise ModelError(f"the script has run out: it has no reply {len(self.requests)}")
            reply = self._replies.popleft()
        if isinstance(reply, BaseException):
            raise reply
        return reply

    async def asend(self, request: Request) -> Reply:
        return self.send(request)


def _prepare(item: Item) -> Reply | BaseException:
    if isinstance(item, type) and issubclass(item, BaseException):
        item = item()
    if isinstance(item, ConnectionError | TimeoutError):
        return Reply((), "error", problem=f"{type(item).__name__}: {item}")
    if isinstance(item, Reply | BaseException):
        return item
    parts = [item] if isinstance(item, str | Call) else item
    if not isinstance(parts, list | tuple) or not all(isinstance(p, str | Call) for p in parts):
        raise UsageError(
            f"a script holds strings, calls, lists of those, Replies and exceptions, not {item!r}"
        )
    return Reply(parts, "tool_use" if any(isinstance(p, Call) for p in parts) else "end_turn")
