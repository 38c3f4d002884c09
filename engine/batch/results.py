"""What goes into a batch and what comes out, wherever its runs are carried out."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from toolstate.engine.requests.prompt import Prompt
from toolstate.states.errors import UsageError
from toolstate.states.messages import Usage
from toolstate.states.nesting import nested_runs
from toolstate.states.progress import progress
from toolstate.states.run import OrchestrationState
from toolstate.states.table import State, Trigger
from toolstate.tools.retry import check_number
from toolstate.tools.rules import check_takes

Prompts = Mapping[Any, Prompt] | Iterable[Prompt]
OnProgress = Callable[[int, int], object]  # takes how many runs have ended, and of how many
Ending = OrchestrationState | Exception


class Batch(Mapping[Any, OrchestrationState]):
    """States by id, in the order of the prompts. Runs that raised are in `errors` instead.

    `usage` is that of all the runs, including what one had spent before it raised.
    """

    def __init__(self, endings: Mapping[Any, Ending]) -> None:
        self._runs = {id: end for id, end in endings.items() if not isinstance(end, Exception)}
        self.errors = {id: end for id, end in endings.items() if isinstance(end, Exception)}
        self.usage = sum((run.usage for run in map(run_of, endings.values()) if run), Usage())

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
            f"{self.usage.total_tokens} tokens>"
        )


def run_of(ending: Ending) -> OrchestrationState | None:
    """The state, as far as the run had come."""
    run = getattr(ending, "run", None) if isinstance(ending, Exception) else ending
    return run if isinstance(run, OrchestrationState) else None


def by_id(prompts: Prompts, concurrency: int, on_progress: OnProgress | None) -> dict[Any, Prompt]:
    """Checks the arguments that every `map` has."""
    check_number("concurrency", concurrency, least=1, whole=True)
    if on_progress is not None and not callable(on_progress):
        raise UsageError(f"progress takes a function of (ended, total), not {on_progress!r:.80}")
    check_takes("progress", on_progress, "ended", "total")
    if isinstance(prompts, str | bytes | set) or not isinstance(prompts, Iterable):
        raise UsageError(f"map takes a list of prompts, or a dict of them, not {prompts!r:.80}")
    return dict(prompts) if isinstance(prompts, Mapping) else dict(enumerate(prompts))


def stopped_by_outage(run: OrchestrationState) -> bool:
    """Whether a run is exhausted for want of a model or a service, so that waiting may mend it."""
    if run.exhausted_reason == "call_failed" and run.execution_history:
        entry = run.execution_history[-1]
        nested = nested_runs(run).get(entry.index)
        return entry.recoverable or (nested is not None and stopped_by_outage(nested))
    if run.exhausted_reason == "max_seconds":
        return any(each.trigger is Trigger.ERROR for each in progress(run).budget.discarded[-1:])
    return run.exhausted_reason == "model_unavailable"
