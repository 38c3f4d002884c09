"""What goes into a batch and what comes out, wherever its runs are carried out."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from attrs import Factory, define

from toolstate.engine.requests.prompt import Prompt
from toolstate.states.messages import Usage
from toolstate.states.nesting import nested_runs
from toolstate.states.progress import progress
from toolstate.states.run import OrchestrationState
from toolstate.states.table import State, Trigger

Prompts = Mapping[Any, Prompt] | Iterable[Prompt]
OnProgress = Callable[[int, int], object]  # It takes how many runs have ended, and of how many.


@define(eq=False)
class Assignment:
    """One prompt of a batch, and what has come of it so far."""

    id: Any
    prompt: Prompt
    journal: Path | None
    run: OrchestrationState = Factory(OrchestrationState)
    reused: bool = False  # The journal held the run already, and nothing was added to it.
    error: Exception | None = None

    def fail(self, error: Exception) -> None:
        self.error, self.reused, self.run = error, False, run_of(error) or self.run


class Batch(Mapping[Any, OrchestrationState]):
    """States by id, in the order of the prompts. Runs that raised are in `errors` instead.

    `reused` lists the ids of the runs that were only read from their journals. `usage` is that of
    all the runs, including those, and what one had spent before it raised.
    """

    def __init__(self, ended: Sequence[Assignment]) -> None:
        self._runs = {each.id: each.run for each in ended if each.error is None}
        self.errors = {each.id: each.error for each in ended if each.error is not None}
        self.reused = [each.id for each in ended if each.reused]
        self.usage = sum((each.run.usage for each in ended), Usage())

    def __getitem__(self, id: Any) -> OrchestrationState:
        return self._runs[id]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._runs)

    def __len__(self) -> int:
        return len(self._runs)

    def __repr__(self) -> str:
        done = sum(run.state is State.DONE for run in self.values())
        return (
            f"<Batch {done} done, {len(self) - done} not done, {len(self.errors)} raised, "
            f"{len(self.reused)} reused, {self.usage.total_tokens} tokens>"
        )


def run_of(error: Exception) -> OrchestrationState | None:
    """The state, as far as the run had come when it raised."""
    run = getattr(error, "run", None)
    return run if isinstance(run, OrchestrationState) else None


def stopped_by_outage(run: OrchestrationState) -> bool:
    """Whether a run is exhausted for want of a model or a service, so that waiting may mend it."""
    if run.exhausted_reason == "call_failed" and run.execution_history:
        entry = run.execution_history[-1]
        nested = nested_runs(run).get(entry.index)
        return entry.recoverable or (nested is not None and stopped_by_outage(nested))
    if run.exhausted_reason == "max_seconds":
        return any(each.trigger is Trigger.ERROR for each in progress(run).budget.discarded[-1:])
    return run.exhausted_reason == "model_unavailable"
