"""The only statement of what may follow what."""

import functools
from collections.abc import Callable
from contextlib import suppress
from enum import StrEnum

from attrs import define, frozen
from transitions import Machine, MachineError

from toolstate.states.errors import IllegalEvent
from toolstate.states.record import Record


class State(StrEnum):
    """The five states of a run."""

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
    NEXT_PHASE = "next_phase"


class Condition(StrEnum):
    NOTHING_OPEN = "no call is open"
    CALL_LEFT = "a call is open, or its failure ended the run"
    RETRY_DUE = "a failed call has another try"
    AFTER_A_REPLY = "a reply failed"
    AFTER_A_CALL = "a call failed"


@frozen
class Transition(Record):
    source: State
    trigger: Trigger
    dest: State

    def __str__(self) -> str:
        return f"{self.source} --{self.trigger}--> {self.dest}"


_AWAITING, _EXECUTING, _RETRYING, _DONE, _EXHAUSTED = State

# Each transition, with the condition that must hold for it.
TABLE: dict[Transition, Condition | None] = {
    Transition(_AWAITING, Trigger.END_TURN, _DONE): None,
    Transition(_AWAITING, Trigger.TOOL_USE, _EXECUTING): None,
    Transition(_AWAITING, Trigger.MAX_TOKENS, _RETRYING): None,
    Transition(_AWAITING, Trigger.MALFORMED, _RETRYING): None,
    Transition(_AWAITING, Trigger.ERROR, _RETRYING): None,
    Transition(_EXECUTING, Trigger.TOOLS_FINISHED, _AWAITING): Condition.NOTHING_OPEN,
    Transition(_EXECUTING, Trigger.TOOL_FAILED, _RETRYING): Condition.RETRY_DUE,
    Transition(_RETRYING, Trigger.RETRY_MODEL, _AWAITING): Condition.AFTER_A_REPLY,
    Transition(_RETRYING, Trigger.RETRY_TOOLS, _EXECUTING): Condition.AFTER_A_CALL,
    Transition(_AWAITING, Trigger.LIMIT_REACHED, _EXHAUSTED): None,
    Transition(_EXECUTING, Trigger.LIMIT_REACHED, _EXHAUSTED): None,
    Transition(_RETRYING, Trigger.LIMIT_REACHED, _EXHAUSTED): None,
    Transition(_DONE, Trigger.USER_MESSAGE, _AWAITING): None,
    Transition(_EXHAUSTED, Trigger.USER_MESSAGE, _AWAITING): Condition.NOTHING_OPEN,
    Transition(_AWAITING, Trigger.USER_MESSAGE, _AWAITING): None,
    Transition(_EXHAUSTED, Trigger.RESUME_MODEL, _AWAITING): Condition.NOTHING_OPEN,
    Transition(_EXHAUSTED, Trigger.RESUME_TOOLS, _EXECUTING): Condition.CALL_LEFT,
    Transition(_AWAITING, Trigger.NEXT_PHASE, _AWAITING): None,
    Transition(_RETRYING, Trigger.NEXT_PHASE, _AWAITING): Condition.AFTER_A_REPLY,
    Transition(_DONE, Trigger.NEXT_PHASE, _AWAITING): None,
    Transition(_EXHAUSTED, Trigger.NEXT_PHASE, _AWAITING): Condition.NOTHING_OPEN,
    Transition(_DONE, Trigger.LIMIT_REACHED, _EXHAUSTED): None,
    Transition(_EXHAUSTED, Trigger.LIMIT_REACHED, _EXHAUSTED): None,
}

Facts = tuple[Condition, ...]  # These are the conditions that hold.


@define
class Cursor:
    """A place in a machine. Threads share the machine, and each moves a cursor of its own."""

    state: str


def _check(condition: Condition | None) -> Callable[[Facts], bool]:
    return lambda facts: condition is None or condition in facts


_MACHINE = Machine(
    model=None,
    states=[state.value for state in State],
    initial=State.AWAITING_MODEL.value,
    auto_transitions=False,
    queued=False,  # Threads would share the queue.
)
for _row, _condition in TABLE.items():
    _MACHINE.add_transition(_row.trigger, _row.source.value, _row.dest.value, _check(_condition))


@functools.cache  # The machine reads nothing but these arguments.
def move(source: State, trigger: Trigger, facts: Facts = tuple(Condition)) -> Transition:
    """The transition that `trigger` causes in `source`."""
    cursor = Cursor(source.value)
    try:
        moved = _MACHINE.events[trigger].trigger(cursor, facts)
    except MachineError:
        raise IllegalEvent(f"the table does not allow {trigger} in {source}") from None
    if not moved:
        row = next(row for row in TABLE if (row.source, row.trigger) == (source, trigger))
        raise IllegalEvent(f"{trigger} can happen only if {TABLE[row]}")
    return Transition(source, trigger, State(cursor.state))


@functools.cache
def first_allowed(source: State, facts: Facts, *triggers: Trigger) -> Trigger | None:
    for trigger in triggers:
        with suppress(IllegalEvent):
            return move(source, trigger, facts).trigger
    return None
