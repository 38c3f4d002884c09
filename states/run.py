"""The state of one run."""

import copy
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from attrs import define

from toolstate.states import ledger
from toolstate.states.errors import BadValue, ToolstateError, UsageError
from toolstate.states.events import Pending, ResultAdded, Started, Write
from toolstate.states.fold import apply, refold
from toolstate.states.forms import FormState
from toolstate.states.progress import RunData
from toolstate.states.record import copied, plain
from toolstate.states.table import State
from toolstate.states.values import brief, to_data
from toolstate.states.waits import Wait, waits


@define(repr=False, kw_only=True)
class OrchestrationState(RunData):
    """A run as plain data: the fold of its `events`."""

    def __attrs_post_init__(self) -> None:
        if self.events:  # A state that cattrs has structured holds the public fields alone.
            refold(self, self.events)

    @property
    def waits(self) -> list[Wait]:
        """All that the run waits for, at any depth. They are copies, so an edit is harmless."""
        return copy.deepcopy(list(waits(self)))

    @property
    def pending(self) -> list[Pending]:
        """What waits for a person to decide."""
        items = [each.pending for each in waits(self) if each.pending]
        return copy.deepcopy([each for each in items if each.is_for_a_person])

    @property
    def due(self) -> datetime | None:
        """The next time at which `resume` has a timer to fire."""
        return min([each.due for each in waits(self) if each.due], default=None)

    @property
    def writes(self) -> list[Write]:
        """The writes that were started, at any depth: made, not made, or in doubt."""
        return ledger.writes(self)

    @property
    def output(self) -> Any:
        """The answer as the engine's `output` type, or as JSON data in a run that was loaded."""
        now = self._progress
        if self.state is not State.DONE:
            return None
        return copied(now.output) if now.typed_output is None else now.typed_output

    @property
    def data(self) -> Any:
        """The workflow's data in its own type, or as JSON data in a run that was loaded."""
        now = self._progress
        return copied(now.data) if now.typed_data is None else now.typed_data

    @property
    def form(self) -> FormState | None:
        """What the form of the present phase holds."""
        return copy.deepcopy(self._progress.stay.form)

    @property
    def aside(self) -> str | None:
        """The answer to a message that came while a call waited, and left it waiting."""
        index = self._progress.aside
        return None if index is None else self._nested[index].final_result

    @property
    def path(self) -> list[State]:
        """Every state that the run has been in, in order."""
        return [State.AWAITING_MODEL, *(transition.dest for transition in self.transitions)]

    @property
    def metadata(self) -> dict[str, Any]:
        first = self.events[0] if self.events else None
        return copied(first.metadata) if isinstance(first, Started) else {}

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
            "execution_history messages transitions waits due writes form aside"
        )
        fields = {name: plain(getattr(self, name)) for name in names.split()}
        output = self._progress.output if self.state is State.DONE else None
        return fields | {"output": copied(output), "data": copied(self._progress.data)}

    def _standing(self) -> str:
        if self.state is State.EXHAUSTED:
            return f"exhausted ({self.exhausted_reason})"
        waiting = [f"{each.name} ({each.kind})" for each in waits(self) if each.pending]
        return f"paused on {brief(', '.join(waiting))}" if waiting else self.state.value

    def __repr__(self) -> str:
        answer = "" if self.final_result is None else f": {brief(self.final_result, 60)!r}"
        calls = len(self.execution_history) + len(self._progress.open)
        counted = "1 call" if calls == 1 else f"{calls} calls"
        return (
            f"<OrchestrationState {self._standing()}, {counted}, "
            f"{self.usage.total_tokens} tokens{answer}>"
        )
