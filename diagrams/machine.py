"""The table as a graph, bare or with a run drawn on it."""

from collections import defaultdict
from collections.abc import Sequence

from toolstate.diagrams.graph import Edge, Graph, Node, Tone
from toolstate.diagrams.text import line
from toolstate.states.run import OrchestrationState
from toolstate.states.table import TABLE, State, Transition

_WAITS = {  # The gravest wait comes first.
    "unknown_outcome": "waits: outcome unknown",
    "approval": "waits for approval",
    "question": "waits for an answer",
    "signal": "waits for a signal",
    "timer": "waits for a timer",
}


def machine() -> Graph:
    nodes = tuple(Node(state, state) for state in State)
    edges = tuple(
        Edge(*pair, tuple(row.trigger for row in rows)) for pair, rows in _pairs().items()
    )
    return Graph("machine", nodes, edges)


def path(run: OrchestrationState) -> Graph:
    """Only the edges that the run took are labelled."""
    turns: dict[Transition, list[int]] = defaultdict(list)
    for number, transition in enumerate(run.transitions, 1):
        turns[transition].append(number)
    edges = []
    for pair, rows in _pairs().items():
        taken = (row for row in turns if row in rows)
        lines = tuple(text for row in taken for text in numbered(row.trigger, turns[row]))
        edges.append(Edge(*pair, lines, "taken" if lines else "idle"))
    tone, words = ending(run)
    visited = set(run.path)
    nodes = tuple(
        Node(state, state, (words,), tone)
        if state is run.state
        else Node(state, state, tone="taken" if state in visited else "idle")
        for state in State
    )
    return Graph("path", nodes, tuple(edges))


def ending(run: OrchestrationState) -> tuple[Tone, str]:
    """How the run stands in its last state."""
    kinds = {wait.kind for wait in run.waits}
    waits = next((words for kind, words in _WAITS.items() if kind in kinds), None)
    if run.state is State.DONE:
        return "ok", "rests here" if waits else "ended here"
    if run.exhausted_reason == "cancelled":
        return "denied", "ended: cancelled"
    if run.exhausted_reason == "call_failed":
        return "failed", "ended: the call failed"
    if run.state is State.EXHAUSTED:
        return "failed", f"ended: {line(run.exhausted_reason or 'a limit', 20)}"
    if waits and any(wait.pending for wait in run.waits):
        return "held", waits
    return ("failed", "stopped by an error") if run.error else ("held", "unfinished")


def _pairs() -> dict[tuple[State, State], list[Transition]]:
    """Rows that join the same two states share an edge."""
    pairs = defaultdict(list)
    for row in TABLE:
        pairs[row.source, row.dest].append(row)
    return pairs


def numbered(trigger: str, numbers: Sequence[int]) -> tuple[str, ...]:
    """The trigger, how often it fired, and at which places in the run's order."""
    places = [f"#{number}" for number in numbers]
    if len(places) == 1:
        return (f"{places[0]} {trigger}",)
    if len(places) > 4:
        places[2:-1] = ["…"]
    return f"{trigger} \N{MULTIPLICATION SIGN}{len(numbers):,}", " ".join(places)
