"""What is said in a conversation."""

from collections.abc import Iterable
from typing import Any, Literal

from attrs import field, frozen

from toolstate.states.forms import Fill
from toolstate.states.record import Record, copied_on_reading
from toolstate.states.values import dumps

Role = Literal["system", "user", "assistant", "tool"]
StopReason = Literal["end_turn", "tool_use", "max_tokens", "malformed", "error"]


@frozen
class Native(Record):
    """What a server sent with a part in its own terms. It goes back to that server alone."""

    origin: str  # This is a digest of the server's address, which may hold a secret.
    fields: dict[str, Any] = field(factory=dict)


@frozen
class Text(Record):
    text: str
    type: Literal["text"] = "text"
    native: Native | None = field(default=None, kw_only=True, eq=False, repr=False)


@frozen
class Thinking(Record):
    text: str
    signature: str | None = None  # Anthropic wants this back with the text.
    type: Literal["thinking"] = "thinking"
    native: Native | None = field(default=None, kw_only=True, eq=False, repr=False)


@frozen
class Image(Record):
    data: str = field(repr=False)  # This is in base64.
    media_type: str
    type: Literal["image"] = "image"


@frozen
class Call(Record):
    """A call as the model asked for it."""

    name: str
    arguments: Any = field(factory=dict)  # It is an object once the reply has been interpreted.
    id: str = ""
    recovered: bool = False  # The call was found in the reply's text.
    problem: str | None = None  # This says why its arguments could not be read.
    type: Literal["call"] = "call"
    review: str | None = field(default=None, kw_only=True)  # A person must read this and approve.
    native: Native | None = field(default=None, kw_only=True, eq=False, repr=False)


@copied_on_reading("arguments", "result")
@frozen(kw_only=True)
class Result(Record):
    """How a call ended: an entry of `execution_history`, and the one part of a tool message."""

    index: int
    call_id: str
    tool: str
    arguments: dict[str, Any]
    success: bool
    result: Any = None
    error: str | None = None
    error_type: str | None = None
    recoverable: bool = False
    attempts: int = 0
    detail: str | None = field(default=None, repr=False)  # No model is sent this traceback.
    note: str | None = None  # This says why `result` is not just what the tool returned.
    images: tuple[Image, ...] = ()  # The tool returned these.
    imported: bool = field(default=False, eq=False)  # It came with the prompt.
    steps: "tuple[Result, ...]" = field(default=(), repr=False)  # These are a nested run's.
    type: Literal["result"] = "result"

    @property
    def content(self) -> str:
        """What the model reads."""
        shown: dict[str, Any] = {"success": self.success, "index": self.index}
        if self.success:
            shown["result"] = self.result
        else:
            shown.update(error=self.error, error_type=self.error_type, recoverable=self.recoverable)
        if self.note:
            shown["note"] = self.note
        return dumps(shown)


Part = Text | Thinking | Image | Call | Result | Fill


def _as_parts(parts: str | Iterable[Part | str]) -> tuple[Part, ...]:
    if isinstance(parts, str):
        return (Text(parts),)
    return tuple([Text(part) if isinstance(part, str) else part for part in parts])


class _Parts(Record):
    __slots__ = ()
    parts: tuple[Part, ...]

    @property
    def text(self) -> str:
        return "".join([part.text for part in self.parts if isinstance(part, Text)])

    @property
    def thinking(self) -> str:
        return "".join([part.text for part in self.parts if isinstance(part, Thinking)])

    @property
    def calls(self) -> list[Call]:
        return [part for part in self.parts if isinstance(part, Call)]


@frozen
class Message(_Parts):
    """One message of a conversation."""

    role: Role
    parts: tuple[Part, ...] = field(converter=_as_parts)
    # Whatever is derived from a message (its size, its bytes on a wire) is derived once.
    _memo: dict[Any, Any] = field(factory=dict, init=False, eq=False, repr=False)

    @property
    def result(self) -> Result | None:
        """The result that a tool message carries."""
        return self.parts[0] if self.parts and isinstance(self.parts[0], Result) else None

    @property
    def content(self) -> str:
        result = self.result
        return result.content if result else self.text


@frozen
class Usage(Record):
    """The tokens and requests that were spent."""

    input_tokens: int = 0
    output_tokens: int = 0
    requests: int = 0
    cached_tokens: int = 0  # The server read this many of `input_tokens` from its cache.

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.requests + other.requests,
            self.cached_tokens + other.cached_tokens,
        )


@frozen
class Reply(_Parts):
    """What a model gave for one request, and why it stopped."""

    parts: tuple[Part, ...] = field(default=(), converter=_as_parts)
    stop_reason: StopReason = "end_turn"
    usage: Usage = field(default=Usage(requests=1), kw_only=True)
    problem: str | None = field(default=None, kw_only=True)  # This says why it is of no use.
    retry_after: float | None = field(default=None, kw_only=True)  # This is in seconds.
    overflow: bool = field(default=False, kw_only=True)  # The request did not fit the window.


@frozen
class ToolSpec(Record):
    """A tool as it was declared."""

    name: str
    description: str
    parameters: dict[str, Any]
    returns: dict[str, Any] | None = None
    read_only: bool = False
    idempotent: bool = False
    references: bool = True
    _memo: dict[Any, Any] = field(factory=dict, init=False, eq=False, repr=False)
