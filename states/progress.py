"""The bookkeeping of a turn in progress."""

from typing import Any, Literal

from attrs import define, field

from toolstate.states.call_table import CallStatus
from toolstate.states.events import Pending, Replied
from toolstate.states.messages import Call, Result


@define
class OpenCall:
    """A call that is not yet in `execution_history`."""

    index: int
    call: Call
    asked_at: float
    status: CallStatus = "waiting"
    arguments: dict[str, Any] | None = None  # fixed once the call has paused or started
    effect: Literal["read", "idempotent", "write"] = "write"
    attempts: int = 0
    failures: int = 0
    error: str | None = None  # of the last try
    approved: bool = False
    pending: Pending | None = None
    result: Result | None = None  # an ended call stays open until all before it have ended


@define
class Budget:
    """What has been spent since the turn began, or since it was resumed from `exhausted`."""

    replies: int = 0
    calls: int = 0
    tokens: int = 0
    seconds: float = 0.0
    asked_without_tools: bool = False
    discarded: list[Replied] = field(factory=list)  # since the last usable reply
    overflowed: bool = False  # the last request did not fit, and nothing has been shortened since
    last_index: dict[str, int] = field(factory=dict)  # where each distinct call was last made
    stale_rounds: int = 0  # rounds in a row that only repeated earlier calls and results
    learned: bool = False  # whether this round has brought anything new
    warned: bool = False
    warning: str | None = None  # until the model has answered it
