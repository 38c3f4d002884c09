"""From the bytes of a response to a Reply, with no I/O."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import httpx

from toolstate.engine.models.endpoint import Endpoint
from toolstate.engine.models.protocol import Delta
from toolstate.engine.models.refusals import Refusal
from toolstate.states.messages import Call, Part, Reply, StopReason, Text, Thinking, Usage
from toolstate.states.values import MAX_SIZE, loads

MAX_RESPONSE = 2 * MAX_SIZE  # It counts bytes.
BROKEN = Reply((), "error", problem="the server's reply broke off before its end")
FILTERED = "the server's content_filter stopped it"
# Reading JSON of the wrong shape raises one of these.
MISSHAPEN = (ValueError, TypeError, LookupError, AttributeError, RecursionError)


class Draft(ABC):
    """A reply that is being put together. Each wire has its own."""

    def __init__(self) -> None:
        self.pieces: list[Delta] = []

    @abstractmethod
    def add(self, data: dict[str, Any]) -> None:
        """Take a whole response, or one item of a stream."""

    @abstractmethod
    def reply(self) -> Reply: ...

    def fault(self, data: dict[str, Any]) -> Any:
        """The error that a response or an item reports, if any."""
        return data if data.get("error") else None

    def say(self, *, thinking: Any = None, text: Any = None) -> None:
        if not isinstance(thinking, str | None) or not isinstance(text, str | None):
            raise TypeError
        if thinking:
            self.pieces.append(Delta("thinking", thinking))
        if text:
            self.pieces.append(Delta("text", text))

    def said(self) -> list[Part]:
        thinking = "".join([each.text for each in self.pieces if each.kind == "thinking"])
        text = "".join([each.text for each in self.pieces if each.kind == "text"])
        parts: list[Part] = [Thinking(thinking)] if thinking else []
        return [*parts, Text(text)] if text else parts


def finished(
    parts: Iterable[Part],
    stop: StopReason,
    tokens: tuple[Any, Any, Any],
    problem: str | None = None,
) -> Reply:
    """Calls count whatever the server gave as its reason for an orderly stop, and only then.

    `tokens` are those read, those written, and those read from the server's cache.
    """
    if stop not in ("end_turn", "tool_use"):
        parts = [part for part in parts if not isinstance(part, Call)]
    elif Call in map(type, parts):
        stop = "tool_use"
    read, written, cached = [count if type(count) is int and count > 0 else 0 for count in tokens]
    return Reply(parts, stop, usage=Usage(read, written, 1, cached), problem=problem)


class Reader:
    """Reads one JSON document or, if `streamed`, JSON lines or server-sent events.

    It raises Refusal for an error that the server reports.
    """

    def __init__(self, endpoint: Endpoint, draft: Draft, *, streamed: bool) -> None:
        self._endpoint, self._draft, self._streamed = endpoint, draft, streamed
        self._unread: list[bytes] = []
        self._event: list[bytes] = []
        self._size = self._shown = 0
        self.failure: Reply | None = None  # Once it is set, the rest of the response is unread.

    def feed(self, chunk: httpx.Response | bytes) -> None:
        if not isinstance(chunk, bytes):
            self._response = chunk
            return
        self._size += len(chunk)
        self._unread.append(chunk)
        if self._size > MAX_RESPONSE:
            problem = f"it is larger than the limit of {MAX_RESPONSE // 1_000_000} MB"
            self.failure = Reply((), "malformed", problem=problem)
        elif self._streamed and b"\n" in chunk and self._response.is_success:
            *lines, rest = b"".join(self._unread).split(b"\n")
            self._unread = [rest]
            for line in lines:
                self._read_line(line)

    def end(self) -> Reply:
        if self.failure:
            return self.failure
        rest = b"".join(self._unread)
        if not self._response.is_success:
            body = rest.decode(errors="replace")
            with suppress(ValueError):
                body = loads(body)
            raise Refusal(self._response, body)
        if self._streamed:
            self._read_line(rest)
            self._read_line(b"")
        else:
            self._read(rest)
        try:
            return self.failure or self._draft.reply()
        except MISSHAPEN:
            return self._unreadable(rest)

    def news(self) -> Iterator[Delta]:
        """The pieces that have come since the last call."""
        shown, self._shown = self._shown, len(self._draft.pieces)
        return iter(self._draft.pieces[shown:])

    def _read_line(self, line: bytes) -> None:
        line = line.removeprefix(b"\xef\xbb\xbf").strip()
        if line.startswith(b"data:"):
            self._event.append(line[5:])
        elif not line:
            event, self._event = b"\n".join(self._event).strip(), []
            if event not in (b"", b"[DONE]"):
                self._read(event)
        elif not line.startswith((b":", b"event:", b"id:", b"retry:")):
            self._read(line)

    def _read(self, document: bytes) -> None:
        if self.failure:
            return
        try:
            data = loads(document)
            if fault := self._draft.fault(data):
                raise Refusal(self._response, fault)
            self._draft.add(data)
        except MISSHAPEN:
            self.failure = self._unreadable(document)

    def _unreadable(self, document: bytes) -> Reply:
        shown = self._endpoint.quoted(document.decode(errors="replace"))
        problem = f"{self._endpoint.address} did not send a chat reply in JSON: {shown!r}"
        return Reply((), "error", problem=problem)
