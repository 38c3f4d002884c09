"""The state of one run."""

import copy
import os
from collections.abc import Mapping
from typing import Any

from attrs import define, field

from toolstate.states.errors import BadValue, ToolstateError, UsageError
from toolstate.states.events import Event, Pending, ResultAdded, Started
from toolstate.states.fold import apply, refold
from toolstate.states.messages import Message, Result, Usage
from toolstate.states.nesting import open_calls
from toolstate.states.progress import Progress
from toolstate.states.record import plain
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
    phases: list[str] = field(factory=list)  # each that it has entered, in order

    _progress: Progress = field(factory=Progress)
    _nested: "dict[int, OrchestrationState]" = field(factory=dict)

    def __attrs_post_init__(self) -> None:
        if self.events and self._progress == Progress():  # data that held the public fields alone
            refold(self, self.events)

    @property
    def pending(self) -> list[Pending]:
        """What waits for a person, at any depth. These are copies, so an edit approves nothing."""
        return [copy.deepcopy(open.pending) for _, open in open_calls(self) if open.pending]

    @property
    def phase(self) -> str | None:
        return self.phases[-1] if self.phases else None

    @property
    def output(self) -> Any:
        """The answer as the engine's `output` type, or as JSON data in a run that was loaded."""
        typed = self._progress.typed_output
        return self._progress.output if typed is None else typed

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
        if self._progress.open:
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

    def to_dict(self) -> dict[str, Any]:
        """The run as JSON data, without its events."""
        names = (
            "id state phase phases final_result exhausted_reason error usage pending metadata "
            "execution_history messages transitions"
        )
        fields = {name: plain(getattr(self, name)) for name in names.split()}
        return fields | {"output": plain(self._progress.output)}

    def _standing(self) -> str:
        if self.state is State.EXHAUSTED:
            return f"exhausted ({self.exhausted_reason})"
        waiting = [f"{each.tool} ({each.reason})" for each in self.pending]
        return f"paused on {brief(', '.join(waiting))}" if waiting else self.state.value

    def __repr__(self) -> str:
        answer = "" if self.final_result is None else f": {brief(self.final_result, 60)!r}"
        calls = len(self.execution_history) + len(self._progress.open)
        return (
            f"<OrchestrationState {self._standing()}, {calls} call{'s' * (calls != 1)}, "
            f"{self.usage.total_tokens} tokens{answer}>"
        )
