"""The only statement of what may follow what."""

import functools
from enum import StrEnum

from attrs import define, frozen
from transitions import Machine, MachineError

from toolstate.states.errors import IllegalEvent
from toolstate.states.record import Record


class State(StrEnum):
    AWAITING_MODEL = "awaiting_model"
    EXECUTING_TOOLS = "executing_tools"
    RETRYING = "retrying"
    DONE = "done"
    EXHAUSTED = "exhausted"


class Trigger(StrEnum):
    END_TURN = "end_turn"
    TOOL_USE = "tool_use"
    MAX_TOKENS = "max_tokens"
    MALFORMED = "malformed"
    ERROR = "error"
    TOOLS_FINISHED = "tools_finished"
    TOOL_FAILED = "tool_failed"
    RETRY_MODEL = "retry_model"
    RETRY_TOOLS = "retry_tools"
    LIMIT_REACHED = "limit_reached"
    USER_MESSAGE = "user_message"
    RESUME_MODEL = "resume_model"
    RESUME_TOOLS = "resume_tools"


@frozen
class Transition(Record):
    source: State
    trigger: Trigger
    dest: State

    def __str__(self) -> str:
        return f"{self.source} --{self.trigger}--> {self.dest}"


TABLE = (
    Transition(State.AWAITING_MODEL, Trigger.END_TURN, State.DONE),
    Transition(State.AWAITING_MODEL, Trigger.TOOL_USE, State.EXECUTING_TOOLS),
    Transition(State.AWAITING_MODEL, Trigger.MAX_TOKENS, State.RETRYING),
    Transition(State.AWAITING_MODEL, Trigger.MALFORMED, State.RETRYING),
    Transition(State.AWAITING_MODEL, Trigger.ERROR, State.RETRYING),
    Transition(State.EXECUTING_TOOLS, Trigger.TOOLS_FINISHED, State.AWAITING_MODEL),
    Transition(State.EXECUTING_TOOLS, Trigger.TOOL_FAILED, State.RETRYING),
    Transition(State.RETRYING, Trigger.RETRY_MODEL, State.AWAITING_MODEL),
    Transition(State.RETRYING, Trigger.RETRY_TOOLS, State.EXECUTING_TOOLS),
    Transition(State.AWAITING_MODEL, Trigger.LIMIT_REACHED, State.EXHAUSTED),
    Transition(State.EXECUTING_TOOLS, Trigger.LIMIT_REACHED, State.EXHAUSTED),
    Transition(State.RETRYING, Trigger.LIMIT_REACHED, State.EXHAUSTED),
    Transition(State.DONE, Trigger.USER_MESSAGE, State.AWAITING_MODEL),
    Transition(State.EXHAUSTED, Trigger.USER_MESSAGE, State.AWAITING_MODEL),
    Transition(State.AWAITING_MODEL, Trigger.USER_MESSAGE, State.AWAITING_MODEL),
    Transition(State.EXHAUSTED, Trigger.RESUME_MODEL, State.AWAITING_MODEL),
    Transition(State.EXHAUSTED, Trigger.RESUME_TOOLS, State.EXECUTING_TOOLS),
)

_MACHINE = Machine(
    model=None,
    states=[state.value for state in State],
    transitions=[[row.trigger.value, row.source.value, row.dest.value] for row in TABLE],
    initial=State.AWAITING_MODEL.value,
    auto_transitions=False,
    queued=False,  # the queue is shared, so it would not be thread-safe
)


@define
class _Cursor:
    state: str


@functools.cache  # the machine has no conditions or callbacks, so a pair has one answer
def move(source: State, trigger: Trigger) -> Transition:
    """The transition that `trigger` causes in `source`."""
    cursor = _Cursor(source.value)
    try:
        _MACHINE.events[trigger].trigger(cursor)
    except MachineError:
        raise IllegalEvent(f"the table does not allow {trigger} in {source}") from None
    return Transition(source, trigger, State(cursor.state))
