"""The state of one run."""

import copy
import os
from collections.abc import Mapping
from typing import Any

from attrs import define, evolve, field

from toolstate.states.errors import BadValue, ToolstateError, UsageError
from toolstate.states.events import Configured, Event, Pending, ResultAdded, Shortened, Started
from toolstate.states.fold import apply
from toolstate.states.messages import Message, Result, Usage
from toolstate.states.progress import Budget, OpenCall
from toolstate.states.table import State, Transition
from toolstate.states.values import brief, to_data


def new_id() -> str:
    return os.urandom(12).hex()


@define(repr=False, kw_only=True)
class OrchestrationState:
    """A run as plain data: the fold of its `events`."""

    id: str = field(factory=new_id)
    state: State = State.AWAITING_MODEL
    messages: list[Message] = field(factory=list)
    transitions: list[Transition] = field(factory=list)
    execution_history: list[Result] = field(factory=list)
    final_result: str | None = None
    exhausted_reason: str | None = None
    error: str | None = None
    usage: Usage = field(factory=Usage)
    events: list[Event] = field(factory=list)

    _open: list[OpenCall] = field(factory=list)
    _budget: Budget = field(factory=Budget)
    _turn_start: int = 0  # the index of the turn's first call
    _call_ids: dict[str, int] = field(factory=dict)
    _configured: Configured | None = None
    _shortened: Shortened | None = None
    _output: Any = None

    # Objects of this process, which are no part of the record.
    _typed_output: Any = field(default=None, init=False, eq=False)
    _journal: Any = field(default=None, init=False, eq=False)

    @property
    def pending(self) -> list[Pending]:
        """The calls that wait for a person. These are copies, so editing one approves nothing."""
        return [copy.deepcopy(open.pending) for open in self._open if open.pending]

    @property
    def output(self) -> Any:
        """The answer as the engine's `output` type, or as JSON data in a run that was loaded."""
        return self._output if self._typed_output is None else self._typed_output

    @property
    def path(self) -> list[State]:
        """Every state that the run has been in, in order."""
        return [State.AWAITING_MODEL, *(transition.dest for transition in self.transitions)]

    @property
    def metadata(self) -> dict[str, Any]:
        first = self.events[0] if self.events else None
        return first.metadata if isinstance(first, Started) else {}

    def get_successful_tools(self) -> list[str]:
        """The name of the tool of each call that succeeded, in order."""
        return [entry.tool for entry in self.execution_history if entry.success]

    def raise_for_state(self) -> None:
        """Raise ToolstateError unless the run is done."""
        if self.state is not State.DONE:
            cause = f": {self.error}" if self.error else ""
            error = ToolstateError(f"the run is not done but {self._standing()}{cause}")
            error.run = self
            raise error

    def add_tool_result(self, name: str, arguments: Mapping[str, Any], result: Any) -> None:
        """Record, under the next index, a result that was obtained elsewhere."""
        if self._open:
            raise UsageError("cannot add a result while calls are open: resume the run first")
        if not isinstance(name, str) or not name or not isinstance(arguments, Mapping):
            raise UsageError(
                "add_tool_result takes a tool's name, a dict of arguments and a result"
            )
        try:
            arguments, result = to_data(arguments), to_data(result)
        except BadValue as error:
            raise UsageError(f"cannot add a result of {name}: a value is {error}") from None
        if not self.events:
            apply(self, Started(run_id=self.id))
        at = self.events[-1].at
        apply(self, ResultAdded(name, dict(arguments), result, at=at, run_id=self.id))

    def _copy(self) -> "OrchestrationState":
        """A state that can go on without changing this one. Frozen records are shared."""
        budget = self._budget
        twin = evolve(
            self,
            messages=list(self.messages),
            transitions=list(self.transitions),
            execution_history=list(self.execution_history),
            events=list(self.events),
            open=[evolve(open) for open in self._open],
            budget=evolve(budget, discarded=[*budget.discarded], last_index={**budget.last_index}),
            call_ids=dict(self._call_ids),
        )
        twin._typed_output, twin._journal = self._typed_output, self._journal
        return twin

    def _open_call(self, index: int) -> OpenCall | None:
        position = index - len(self.execution_history)
        return self._open[position] if 0 <= position < len(self._open) else None

    def _standing(self) -> str:
        if self.state is State.EXHAUSTED:
            return f"exhausted ({self.exhausted_reason})"
        waiting = [f"{o.pending.tool} ({o.pending.reason})" for o in self._open if o.pending]
        return f"paused on {brief(', '.join(waiting))}" if waiting else self.state.value

    def __repr__(self) -> str:
        answer = "" if self.final_result is None else f": {brief(self.final_result, 60)!r}"
        calls = len(self.execution_history) + len(self._open)
        return (
            f"<OrchestrationState {self._standing()}, {calls} call{'s' * (calls != 1)}, "
            f"{self.usage.total_tokens} tokens{answer}>"
        )
