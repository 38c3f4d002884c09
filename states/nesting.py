"""Runs within a run. A routine, a sub-agent and an aside each have a run of their own."""

from collections.abc import Iterator

from toolstate.states.events import Within
from toolstate.states.messages import Result
from toolstate.states.progress import OpenCall, Run, RunData


def nested_runs(run: Run) -> dict[int, Run]:
    """By the index of the call. Each one's events are also among those of `run`."""
    return run._nested


def run_at(run: Run, within: Within) -> Run:
    for index in within:
        run = run._nested[index]
    return run


def open_runs(run: Run, within: Within = ()) -> Iterator[tuple[Within, Run]]:
    """`run`, and the runs of its open calls at any depth. The inner ones come first."""
    for open in run._progress.open:
        if open.status == "nested" and open.index in run._nested:
            yield from open_runs(run._nested[open.index], (*within, open.index))
    yield within, run


def open_calls(run: RunData, within: Within = ()) -> Iterator[tuple[Within, OpenCall]]:
    """The open calls at any depth, with a routine's steps ahead of it."""
    for open in run._progress.open:
        if open.status == "nested" and open.index in run._nested:
            yield from open_calls(run._nested[open.index], (*within, open.index))
        yield within, open


def entries(run: RunData) -> list[Result]:
    """`execution_history` with the steps of each routine ahead of it."""
    if not run._nested:
        return run.execution_history
    found = []
    for entry in run.execution_history:
        if entry.index in run._nested:
            found += entries(run._nested[entry.index])
        found.append(entry)
    return found
