"""Everything that can happen to a run. A journal holds these, so their fields and defaults are
part of its format."""

from typing import Any, Literal, TypeVar

from attrs import field, frozen

from toolstate.states.messages import Image, Message, Reply, ToolSpec, Usage
from toolstate.states.record import Record
from toolstate.states.table import Trigger
from toolstate.states.workflow import MoveKind, WorkflowSpec

VERSION = 2

# The index of each call, from the top down, that leads to a nested run. The top run's is empty.
Within = tuple[int, ...]
CallEffect = Literal["read", "idempotent", "write", "routine"]
# Who asked for a call or gave an answer. All but the model's are replies of the engine's making.
Origin = Literal["model", "enter", "prompt", "routine"]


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
    reason: Literal["approval", "unknown_outcome", "question"]
    attempts: int = 0  # its earlier tries
    error: str | None = None  # how the last of them failed, unless the process died under it
    within: Within = ()
    schema: dict[str, Any] | None = None  # of a question's answer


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
    """The call has happened, and `result` came back. Or `result` is the answer to a question."""

    result: Any = None
    by: str | None = field(default=None, kw_only=True)
    type: Literal["resolve"] = field(default="resolve", kw_only=True, repr=False)


Decision = Approve | Deny | Resolve


@frozen(kw_only=True)
class _Event(Record):
    at: float = field(default=0.0, repr=False)  # seconds since the epoch
    run_id: str = field(default="", repr=False)
    within: Within = field(default=(), repr=False)


@frozen
class Started(_Event):
    """A run's first event. The top run's is the journal's header, so it always holds its prompt."""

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
    workflow: WorkflowSpec | None = None
    with_deps: bool = False  # the run has been given deps, now or earlier
    type: Literal["configured"] = "configured"

    @property
    def specs(self) -> tuple[ToolSpec, ...]:
        """The engine's own tools, and those of its phases."""
        return self.tools + (self.workflow.tools if self.workflow else ())


@frozen
class Briefed(_Event):
    """The system prompt that the user's function gave for this turn."""

    system: str | None = None
    type: Literal["briefed"] = "briefed"


@frozen
class Entered(_Event):
    """The run goes on in another phase."""

    phase: str
    cause: Literal["start", MoveKind] = "start"
    index: int | None = None  # of the call that caused it
    reason: str | None = None  # with exhausted: how the turn would have ended
    type: Literal["entered"] = "entered"


@frozen
class Stayed(_Event):
    """A call or an answer could have caused a move, and `when` said no or raised `error`."""

    index: int | None = None
    error: str | None = None
    type: Literal["stayed"] = "stayed"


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
    origin: Origin = "model"
    next_phase: str | None = None  # the phase that goes on after this answer
    type: Literal["replied"] = "replied"

    @property
    def trigger(self) -> Trigger:
        if self.next_phase is not None:
            return Trigger.NEXT_PHASE
        return Trigger.MALFORMED if self.rejection else Trigger(self.reply.stop_reason)

    @property
    def discarded(self) -> bool:
        """Whether the reply is left out of the conversation, and the run goes to `retrying`."""
        return self.trigger not in (Trigger.END_TURN, Trigger.TOOL_USE, Trigger.NEXT_PHASE)

    @property
    def problem(self) -> str | None:
        return self.rejection or self.reply.problem


@frozen
class Consulted(_Event):
    """The model has answered one of guided mode's questions. It is no part of the conversation."""

    key: str  # a digest of the question and of all that it rests on
    question: str
    answer: Any = None
    usage: Usage = field(factory=Usage)
    type: Literal["consulted"] = "consulted"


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
    effect: CallEffect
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
class CallWithdrawn(_Event):
    """A try had no effect and does not count: it was never launched, or was a read and cut off."""

    index: int
    tool: str
    type: Literal["call_withdrawn"] = "call_withdrawn"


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


@frozen
class Summarised(_Event):
    """The model's notes on the messages before position `before`, which later requests carry."""

    text: str
    before: int
    usage: Usage = field(factory=Usage)
    type: Literal["summarised"] = "summarised"


Event = (
    Started
    | Configured
    | Briefed
    | Entered
    | Stayed
    | Resumed
    | Prompted
    | Replied
    | Consulted
    | ModelFailed
    | CallStarted
    | CallEnded
    | CallWithdrawn
    | CallRefused
    | Paused
    | Decided
    | ResultAdded
    | Moved
    | Warned
    | Shortened
    | Summarised
)


def usage_of(event: Event) -> Usage | None:
    """What the event has cost, if it is a model's reply of any kind."""
    if isinstance(event, Replied):
        return event.reply.usage if event.origin == "model" else None
    return event.usage if isinstance(event, Consulted | Summarised) else None


_E = TypeVar("_E", bound=_Event)


def place(event: _E, within: Within) -> _E:
    """Say which run an event that has just been made belongs to."""
    object.__setattr__(event, "within", within)
    return event


def stamp(event: Event, run_id: str, at: float) -> Event:
    """Complete an event that the clockless core has just made, before anyone else sees it."""
    object.__setattr__(event, "at", at)
    object.__setattr__(event, "run_id", run_id)
    return event
