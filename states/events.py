"""Everything that can happen to a run. A journal holds these, so their fields and defaults are
part of its format."""

from typing import Any, Literal

from attrs import field, frozen

from toolstate.states.messages import Image, Message, Reply, ToolSpec
from toolstate.states.record import Record
from toolstate.states.table import Trigger

VERSION = 2


@frozen
class Outcome(Record):
    """What one try of a call came to. The fields are those of `Result`."""

    result: Any = None
    error: str | None = None
    error_type: str | None = None
    recoverable: bool = False
    detail: str | None = field(default=None, repr=False)
    note: str | None = None
    images: tuple[Image, ...] = ()

    @property
    def raised(self) -> bool:
        """Whether the tool raised the error. A failure of our own making has no traceback."""
        return self.detail is not None


@frozen
class Pending(Record):
    """A call that waits for a person."""

    id: str
    index: int
    tool: str
    arguments: dict[str, Any]
    reason: Literal["approval", "unknown_outcome"]
    attempts: int = 0  # its earlier tries
    error: str | None = None  # how the last of them failed, unless the process died under it


@frozen
class Approve(Record):
    """Run the call."""

    by: str | None = field(default=None, kw_only=True)
    type: Literal["approve"] = field(default="approve", kw_only=True, repr=False)


@frozen
class Deny(Record):
    """Do not run the call, and tell the model why."""

    reason: str = ""
    by: str | None = field(default=None, kw_only=True)
    type: Literal["deny"] = field(default="deny", kw_only=True, repr=False)


@frozen
class Resolve(Record):
    """The call has happened, and `result` came back."""

    result: Any = None
    by: str | None = field(default=None, kw_only=True)
    type: Literal["resolve"] = field(default="resolve", kw_only=True, repr=False)


Decision = Approve | Deny | Resolve


@frozen(kw_only=True)
class _Event(Record):
    at: float = field(default=0.0, repr=False)  # seconds since the epoch
    run_id: str = field(default="", repr=False)


@frozen
class Started(_Event):
    """The first event. It is the journal's header, so a journal always holds its prompt."""

    messages: tuple[Message, ...] = ()
    metadata: dict[str, Any] = field(factory=dict)
    redacted: bool = False
    version: int = field(default=VERSION, repr=False)  # of the format that the run began in
    type: Literal["started"] = "started"


@frozen
class Configured(_Event):
    """What the engine offers the model from here on."""

    model: str
    system: str | None = None
    tools: tuple[ToolSpec, ...] = ()
    output: dict[str, Any] | None = None
    adapter: dict[str, Any] | None = None  # how the model is reached, with no secret
    type: Literal["configured"] = "configured"


@frozen
class Resumed(_Event):
    """The run is taken up again. The time since the last event does not count."""

    with_message: bool = False
    type: Literal["resumed"] = "resumed"


@frozen
class Prompted(_Event):
    message: Message
    type: Literal["prompted"] = "prompted"


@frozen
class Replied(_Event):
    reply: Reply
    rejection: str | None = None  # why the user's own rules refuse this answer
    broken_rule: Literal["output", "require"] | None = None
    output: Any = None  # a typed answer, as JSON data
    tools_withheld: bool = False  # max_tool_calls was spent
    guided: bool = False
    type: Literal["replied"] = "replied"

    @property
    def trigger(self) -> Trigger:
        return Trigger.MALFORMED if self.rejection else Trigger(self.reply.stop_reason)

    @property
    def discarded(self) -> bool:
        """Whether the reply is left out of the conversation, and the run goes to `retrying`."""
        return self.trigger not in (Trigger.END_TURN, Trigger.TOOL_USE)

    @property
    def problem(self) -> str | None:
        return self.rejection or self.reply.problem


@frozen
class ModelFailed(_Event):
    """The server refused for good. The run stays in `awaiting_model`."""

    error: str
    type: Literal["model_failed"] = "model_failed"


@frozen
class CallStarted(_Event):
    index: int
    tool: str
    arguments: dict[str, Any]  # resolved and mended: exactly what runs
    effect: Literal["read", "idempotent", "write"]
    unmended: dict[str, Any] | None = None  # the resolved arguments, where mending changed them
    type: Literal["call_started"] = "call_started"


@frozen
class CallEnded(_Event):
    index: int
    tool: str
    outcome: Outcome
    will_retry: bool = False
    type: Literal["call_ended"] = "call_ended"


@frozen
class CallRefused(_Event):
    """The call ends without being started."""

    index: int
    tool: str
    error: str
    error_type: str
    arguments: dict[str, Any] | None = None  # if they could be resolved
    type: Literal["call_refused"] = "call_refused"


@frozen
class Paused(_Event):
    pending: Pending
    type: Literal["paused"] = "paused"


@frozen
class Decided(_Event):
    id: str
    index: int
    decision: Decision
    type: Literal["decided"] = "decided"


@frozen
class ResultAdded(_Event):
    tool: str
    arguments: dict[str, Any]
    result: Any = None
    type: Literal["result_added"] = "result_added"


@frozen
class Moved(_Event):
    """A transition that no message causes."""

    trigger: Trigger
    reason: str | None = None  # with limit_reached: the run's `exhausted_reason`
    error: str | None = None
    waited: float = 0.0  # with retry_model and retry_tools
    type: Literal["moved"] = "moved"


@frozen
class Warned(_Event):
    """The next request tells the model that it is going in circles."""

    text: str
    type: Literal["warned"] = "warned"


@frozen
class Shortened(_Event):
    """How much of the conversation the model sees from here on. Positions index `messages`."""

    drop_before: int = 0  # earlier messages are left out, but for the system's and the question
    outline_before: int = 0  # earlier results are outlines
    cut_before: int = 0  # earlier results are cut to `result_tokens`
    result_tokens: int = 0
    type: Literal["shortened"] = "shortened"


Event = (
    Started
    | Configured
    | Resumed
    | Prompted
    | Replied
    | ModelFailed
    | CallStarted
    | CallEnded
    | CallRefused
    | Paused
    | Decided
    | ResultAdded
    | Moved
    | Warned
    | Shortened
)


def stamp(event: Event, run_id: str, at: float) -> Event:
    """Complete an event that the clockless core has just made, before anyone else sees it."""
    object.__setattr__(event, "at", at)
    object.__setattr__(event, "run_id", run_id)
    return event
