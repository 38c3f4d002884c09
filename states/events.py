"""Everything that can happen to a run. A journal holds these, so their fields and defaults are
part of its format."""

from typing import Any, Literal, TypeVar

from attrs import field, frozen

from toolstate.states.forms import FormState
from toolstate.states.messages import Call, Image, Message, Reply, ToolSpec, Usage
from toolstate.states.plans import Plan
from toolstate.states.record import Record, copied_on_reading
from toolstate.states.table import Trigger
from toolstate.states.workflow import Cause, CauseKind, WorkflowSpec

VERSION = 3

# The index of each call, from the top down, that leads to a nested run. The top run's is empty.
# An aside belongs to no call, so asides are numbered -1, -2 and so on.
Within = tuple[int, ...]
CallEffect = Literal["read", "idempotent", "write", "routine"]
Decider = Literal["model", "guided", "prompt", "phase", "routine", "form"]
WaitKind = Literal["approval", "unknown_outcome", "question", "signal", "timer"]


@frozen
class Outcome(Record):
    """What one try of a call came to. The first fields are those of `Result`."""

    result: Any = None
    error: str | None = None
    error_type: str | None = None
    recoverable: bool = False
    detail: str | None = field(default=None, repr=False)
    note: str | None = None
    images: tuple[Image, ...] = ()
    in_doubt: bool = False  # The try failed, but it may have taken effect.
    lossy: bool = False  # The result is not all that the tool returned.

    @property
    def raised(self) -> bool:
        """Whether the tool raised the error. A failure of our own making has no traceback."""
        return self.detail is not None


@frozen
class Pending(Record):
    """A call that waits: for a person, or for a signal or a timer."""

    id: str
    index: int
    tool: str
    arguments: dict[str, Any]
    reason: WaitKind
    attempts: int = 0  # The call has had this many tries.
    error: str | None = None  # The last try failed in this way, unless the process died under it.
    within: Within = ()
    schema: dict[str, Any] | None = None  # An answer or a signal's data must fit this.
    due: float | None = None  # The wait ends at this time, in seconds since the epoch.
    note: str | None = None  # This says how guided mode came to the call.
    repeats: str | None = None  # The call would repeat the write with this idempotency key.

    @property
    def is_for_a_person(self) -> bool:
        return self.reason not in ("signal", "timer")


@copied_on_reading("arguments")
@frozen
class Write(Record):
    """An entry of the ledger. All tries under one idempotency key are one write."""

    tool: str
    arguments: dict[str, Any]
    outcome: Literal["made", "not_made", "in_doubt"]
    key: str = field(default="", repr=False)
    place: Within = field(default=(), repr=False)  # The call's index follows its run's `within`.
    tries: int = field(default=0, repr=False)
    turn: int = field(default=0, repr=False)
    listed_as: str | None = field(default=None, repr=False)
    inherited: bool = field(default=False, repr=False)  # Another copy of this run made it.


@frozen
class Approve(Record):
    """Run the call. Any `arguments` take the place of those that were asked for."""

    arguments: dict[str, Any] | None = field(default=None, kw_only=True)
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
    at: float = field(default=0.0, repr=False)  # This is in seconds since the epoch.
    run_id: str = field(default="", repr=False)
    within: Within = field(default=(), repr=False)
    # The server knows a message that is sent again by this.
    receipt: str | None = field(default=None, eq=False, repr=False)


# The events below come from outside the run: from its caller, a person or another system.


@frozen
class Started(_Event):
    """A run's first event. The top run's is the journal's header, so it always holds its prompt."""

    messages: tuple[Message, ...] = ()
    metadata: dict[str, Any] = field(factory=dict)
    redacted: bool = False
    data: dict[str, Any] | None = None  # This is the first value of the workflow's data.
    seed: str = field(default="", repr=False)  # Idempotency keys come from this, or else the id.
    zone: int = field(default=0, repr=False)  # The clock is this many seconds ahead of UTC.
    version: int = field(default=VERSION, repr=False)  # The run began under this format.
    type: Literal["started"] = "started"


@frozen
class Upgraded(_Event):
    """The events from here on are of a newer format than the run began in."""

    version: int
    type: Literal["upgraded"] = "upgraded"


@frozen
class Forked(_Event):
    """Another copy of this run has made these writes, or may have."""

    writes: tuple[Write, ...] = ()
    type: Literal["forked"] = "forked"


@frozen
class Configured(_Event):
    """What the engine offers the model from here on."""

    model: str
    system: str | None = None
    tools: tuple[ToolSpec, ...] = ()
    output: dict[str, Any] | None = None
    adapter: dict[str, Any] | None = None  # This says how the model is reached, with no secret.
    workflow: WorkflowSpec | None = None
    with_deps: bool = False  # The run has been given deps, now or earlier.
    name: str = ""  # This is the engine's name.
    type: Literal["configured"] = "configured"

    @property
    def specs(self) -> tuple[ToolSpec, ...]:
        """The engine's own tools, and those of its phases."""
        return self.tools + (self.workflow.tools if self.workflow else ())


@frozen
class Defaulted(_Event):
    """Fields that the workflow's data lacked have taken their defaults."""

    data: dict[str, Any]
    type: Literal["defaulted"] = "defaulted"


@frozen
class Resumed(_Event):
    """The run is taken up again. The time since the last event does not count."""

    with_message: bool = False
    zone: int = field(default=0, repr=False)
    type: Literal["resumed"] = "resumed"


@frozen
class Prompted(_Event):
    message: Message
    type: Literal["prompted"] = "prompted"


@frozen
class Decided(_Event):
    id: str
    index: int
    decision: Decision
    type: Literal["decided"] = "decided"


@frozen
class Signalled(_Event):
    """A signal has arrived. It is kept until something uses it."""

    name: str
    data: Any = None
    id: str | None = None
    type: Literal["signalled"] = "signalled"


@frozen
class Interrupted(_Event):
    """The open calls are cancelled. Once their clean-up is over, `cause` takes effect."""

    cause: Cause
    message: Message | None = None  # It begins the next turn.
    type: Literal["interrupted"] = "interrupted"


@frozen
class ResultAdded(_Event):
    tool: str
    arguments: dict[str, Any]
    result: Any = None
    type: Literal["result_added"] = "result_added"


# The events below are what a decider has decided.


@frozen
class Replied(_Event):
    """The model has replied."""

    reply: Reply
    rejection: str | None = None  # The user's own rules refuse the answer for this reason.
    broken_rule: Literal["output", "require"] | None = None
    output: Any = None  # A typed answer is kept as JSON data.
    tools_withheld: bool = False  # The request had no tools, since max_tool_calls was spent.
    guided: bool = False
    next_phase: str | None = None  # The turn goes on in this phase.
    data: dict[str, Any] | None = None  # A move on this answer has changed these fields.
    move: int | None = None  # That move has this position among the workflow's.
    unjudged: bool = False  # The answer ends the turn, but a move has yet to judge it.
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
class Issued(_Event):
    """Code has asked for these calls."""

    calls: tuple[Call, ...]
    by: Decider
    type: Literal["issued"] = "issued"


@frozen
class Said(_Event):
    """Code has given the answer. The last five fields are those of `Replied`."""

    text: str
    by: Decider
    output: Any = None
    next_phase: str | None = None
    data: dict[str, Any] | None = None
    move: int | None = None
    unjudged: bool = False
    type: Literal["said"] = "said"


@frozen
class Planned(_Event):
    """Guided mode has made its plan for the request, and goes on from this record of it."""

    plan: Plan
    type: Literal["planned"] = "planned"


@frozen
class Consulted(_Event):
    """The model has answered a narrow question. The answer is no part of the conversation."""

    key: str  # This is a digest of the question and of all that it rests on.
    question: str
    answer: Any = None
    usage: Usage = field(factory=Usage)
    type: Literal["consulted"] = "consulted"


@frozen
class Filled(_Event):
    """The form of the present phase now holds this."""

    form: FormState
    type: Literal["filled"] = "filled"


@frozen
class Entered(_Event):
    """The run goes on in another phase."""

    phase: str
    cause: Literal["start", "renamed", CauseKind] = "start"
    index: int | None = None  # The call with this index caused the move.
    reason: str | None = None  # This names the signal, or says how the turn would have ended.
    data: dict[str, Any] | None = None  # The move's `set` has changed these fields.
    move: int | None = None  # The move has this position among the workflow's.
    by: str | None = None  # This operator has moved the run.
    wakes: bool = False  # The new phase takes a turn, though no message has come.
    type: Literal["entered"] = "entered"


@frozen
class Stayed(_Event):
    """Something could have caused a move, and the run stays in its phase."""

    index: int | None = None
    cause: CauseKind = "after"
    data: dict[str, Any] | None = None  # A move with no destination has changed these fields.
    move: int | None = None  # That move has this position among the workflow's.
    error: str | None = None  # A `when` raised this error, and the run went on all the same.
    type: Literal["stayed"] = "stayed"


# The events below are the life of a call.


@frozen
class CallStarted(_Event):
    index: int
    tool: str
    arguments: dict[str, Any]  # These are resolved and mended, so they are exactly what runs.
    effect: CallEffect
    unmended: dict[str, Any] | None = None  # These are the resolved ones, if mending changed them.
    repeats: str | None = None  # The call takes this idempotency key from an earlier one.
    listed_as: str | None = None  # An engine around this run has the function under this name.
    type: Literal["call_started"] = "call_started"


@frozen
class CallEnded(_Event):
    index: int
    tool: str
    outcome: Outcome
    will_retry: bool = False
    unsettled: bool = False  # The call stays open until a person says what became of it.
    type: Literal["call_ended"] = "call_ended"


@frozen
class CallAnswered(_Event):
    """The call has no function to run, and the engine itself has given its result."""

    index: int
    tool: str
    result: Any = None
    type: Literal["call_answered"] = "call_answered"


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
    arguments: dict[str, Any] | None = None  # They are given if they could be resolved.
    by_guard: bool = False  # The error is in the words of the user's guard, and not in ours.
    type: Literal["call_refused"] = "call_refused"


@frozen
class Paused(_Event):
    pending: Pending
    effect: CallEffect = "write"
    type: Literal["paused"] = "paused"


@frozen
class Woken(_Event):
    """A signal or a timer has ended a wait: that of the call `index`, or else the phase's own."""

    kind: Literal["signal", "timer"]
    name: str
    index: int | None = None
    signal: int | None = None  # This is the signal's number among all that have arrived.
    data: Any = None
    type: Literal["woken"] = "woken"


# The events below are the engine's own bookkeeping.


@frozen
class Transitioned(_Event):
    """A transition among the five states that no message causes."""

    trigger: Trigger
    reason: str | None = None  # With limit_reached, this becomes the `exhausted_reason`.
    error: str | None = None
    waited: float = 0.0  # This is the delay before a retry, in seconds.
    cause: Cause | None = None  # With bad_rule, each resume judges this again.
    type: Literal["moved"] = "moved"


@frozen
class Briefed(_Event):
    """The system prompt that the user's function gave for this turn."""

    system: str | None = None
    type: Literal["briefed"] = "briefed"


@frozen
class ModelFailed(_Event):
    """The server refused for good. The run stays in `awaiting_model`."""

    error: str
    type: Literal["model_failed"] = "model_failed"


@frozen
class Warned(_Event):
    """The next request tells the model that it is going in circles."""

    text: str
    type: Literal["warned"] = "warned"


@frozen
class Shortened(_Event):
    """How much of the conversation the model sees from here on. Positions index `messages`."""

    drop_before: int = 0  # Earlier messages are left out, but for the system's and the question.
    outline_before: int = 0  # Earlier results are shown as outlines.
    cut_before: int = 0  # Earlier results are cut to `result_tokens`.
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
    Started | Upgraded | Forked | Configured | Defaulted | Resumed | Prompted | Decided | Signalled
    | Interrupted | ResultAdded | Replied | Issued | Said | Consulted | Filled | Entered | Stayed
    | CallStarted | CallEnded | CallAnswered | CallWithdrawn | CallRefused | Paused | Woken
    | Transitioned | Briefed | ModelFailed | Warned | Shortened | Summarised | Planned
)  # fmt: skip


def exhausted(reason: str, error: str | None = None) -> Transitioned:
    return Transitioned(Trigger.LIMIT_REACHED, reason, error)


def usage_of(event: Event) -> Usage | None:
    """What the event has cost, if it is a model's reply of any kind."""
    if isinstance(event, Replied):
        return event.reply.usage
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
