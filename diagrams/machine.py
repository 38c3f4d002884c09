"""The table as a graph, bare or with a run drawn on it."""

from collections import defaultdict

from toolstate.diagrams.graph import Edge, Graph, Node, Tone
from toolstate.diagrams.text import line
from toolstate.states.run import OrchestrationState
from toolstate.states.table import TABLE, State, Transition


def machine() -> Graph:
    nodes = tuple(Node(state, state) for state in State)
    edges = tuple(Edge(row.source, row.dest, (row.trigger,)) for row in TABLE)
    return Graph("machine", nodes, edges)


def path(run: OrchestrationState) -> Graph:
    """One edge for each pair of states. Only those that the run took are labelled."""
    turns: dict[Transition, list[int]] = defaultdict(list)
    for number, transition in enumerate(run.transitions, 1):
        turns[transition].append(number)
    labels: dict[tuple[State, State], list[str]] = defaultdict(list)
    for row in TABLE:
        labels[row.source, row.dest] += _label(row, turns[row])
    edges = tuple(
        Edge(source, dest, tuple(lines), "taken" if lines else "idle")
        for (source, dest), lines in labels.items()
    )
    tone, words = ending(run)
    visited = set(run.path)
    nodes = tuple(
        Node(state, state, (words,), tone)
        if state is run.state
        else Node(state, state, tone="taken" if state in visited else "idle")
        for state in State
    )
    return Graph("path", nodes, edges)


def ending(run: OrchestrationState) -> tuple[Tone, str]:
    """How the run stands in its last state."""
    if run.state is State.DONE:
        return "ok", "ended here"
    if run.state is State.EXHAUSTED:
        return "failed", f"ended: {line(run.exhausted_reason or 'a limit', 20)}"
    if reasons := {pending.reason for pending in run.pending}:
        return "held", "waits for approval" if reasons == {"approval"} else "waits: outcome unknown"
    return ("failed", "stopped by an error") if run.error else ("held", "unfinished")


def _label(row: Transition, numbers: list[int]) -> list[str]:
    """The trigger, how often it fired, and at which places in the run's order."""
    places = [f"#{number}" for number in numbers]
    if len(places) < 2:
        return [f"{place} {row.trigger}" for place in places]
    if len(places) > 4:
        places[2:-1] = ["…"]
    return [f"{row.trigger} \N{MULTIPLICATION SIGN}{len(numbers):,}", " ".join(places)]
