"""Runs within a run. A call of a routine or of a sub-agent has a run of its own."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from toolstate.states.events import Within
from toolstate.states.messages import Result
from toolstate.states.progress import OpenCall, entry_of

if TYPE_CHECKING:
    from toolstate.states.run import OrchestrationState


def nested_runs(run: OrchestrationState) -> dict[int, OrchestrationState]:
    """By the index of the call. Each one's events are also among those of `run`."""
    return run._nested


def run_at(run: OrchestrationState, within: Within) -> OrchestrationState:
    for index in within:
        run = run._nested[index]
    return run


def open_calls(run: OrchestrationState, within: Within = ()) -> Iterator[tuple[Within, OpenCall]]:
    """At any depth, with steps ahead of their routine."""
    for open in run._progress.open:
        if open.status == "nested" and open.index in run._nested:
            yield from open_calls(run._nested[open.index], (*within, open.index))
        yield within, open


def entries(run: OrchestrationState) -> list[Result]:
    """`execution_history` with the steps of each routine ahead of it."""
    if not run._nested:
        return run.execution_history
    found = []
    for entry in run.execution_history:
        if entry.index in run._nested:
            found += entries(run._nested[entry.index])
        found.append(entry)
    return found


def writes(run: OrchestrationState) -> Iterator[Result]:
    """The writes of a nested run, at any depth, that took effect or, if they failed, may have."""
    for index in sorted({*run._progress.writes, *run._nested}):
        if index in run._nested:
            yield from writes(run._nested[index])
        elif entry := entry_of(run, index):
            yield entry
