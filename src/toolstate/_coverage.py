"""`coverage`: what real runs have reached of a workflow."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from attrs import frozen

from toolstate.diagrams.phases import trigger
from toolstate.diagrams.text import count, line
from toolstate.engine.journal.protocol import JournalLike
from toolstate.engine.journal.reading import load
from toolstate.engine.phases import Move
from toolstate.engine.workflow import Workflow
from toolstate.states.coverage import Traffic
from toolstate.states.errors import UsageError, expect
from toolstate.states.run import OrchestrationState
from toolstate.states.values import brief

Runs = Iterable[OrchestrationState | JournalLike] | Mapping[Any, OrchestrationState | JournalLike]


@frozen(repr=False)
class Coverage:
    """`unreached` holds the names of the phases, and then the moves, that no run reached."""

    unreached: list[str | Move]
    runs: int
    _lines: list[str]

    def __repr__(self) -> str:
        runs = count(self.runs, "run")
        if not self.unreached:
            return f"Every phase and move was reached, in {runs}."
        return "\n  ".join([f"Not reached in {runs}:", *self._lines])


def coverage(workflow: Workflow, runs: Runs) -> Coverage:
    """The phases and moves of a workflow that none of these states or journals has reached."""
    expect("coverage", workflow, Workflow, "a Workflow")
    traffic, spec = traffic_of(runs), workflow._spec
    phases, positions = traffic.unreached(spec)
    lines = [f"the phase {line(name)}" for name in phases]
    for at in positions:
        move = spec.moves[at]
        dest = "that stays" if move.dest is None else f"to {line(move.dest)}"
        cause = trigger(move.kind, move.name)
        lines.append(f"moves[{at}], from {line(', '.join(move.sources))} {dest} ({cause})")
    return Coverage([*phases, *(workflow.moves[at] for at in positions)], traffic.runs, lines)


def traffic_of(runs: Runs) -> Traffic:
    """Journals are read one at a time, so any number of them fits in memory."""
    if isinstance(runs, str | bytes | os.PathLike) or not isinstance(runs, Iterable):
        raise UsageError(f"runs takes a list of states or journals, not {brief(repr(runs))}")
    traffic = Traffic()
    for run in runs.values() if isinstance(runs, Mapping) else runs:
        traffic.add(run if isinstance(run, OrchestrationState) else load(run))
    return traffic
