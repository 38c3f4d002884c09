"""The user's workflow as a graph, bare or with a run drawn on it."""

import textwrap
from collections import defaultdict
from collections.abc import Sequence

from attrs import evolve

from toolstate.diagrams.graph import Edge, Graph, Node, Tone
from toolstate.diagrams.machine import ending, numbered
from toolstate.diagrams.text import count, line
from toolstate.states.events import CallStarted, Configured, Entered, Paused
from toolstate.states.run import OrchestrationState
from toolstate.states.workflow import MoveSpec, PhaseSpec, WorkflowSpec

_WIDTH = 36  # characters in a line of a node
_TOOLS_LISTED = 12
_PHASES_LISTED = 8
_ANY = Node("anyPhase", "any other phase", tone="idle")

Way = tuple[str, str, str, str | None]  # the source, dest, kind and tool of a move


def phases(workflow: WorkflowSpec) -> Graph:
    return _graph(workflow, {}, "plain")


def phases_of(run: OrchestrationState) -> Graph | None:
    """The last workflow of a run, if it had one, with the moves that the run took."""
    configured = (e for e in reversed(run.events) if isinstance(e, Configured) and not e.within)
    if (workflow := next((each.workflow for each in configured if each.workflow), None)) is None:
        return None
    # The run may have been in phases that its workflow has since lost.
    listed = {phase.name for phase in workflow.phases}
    lost = [PhaseSpec(name) for name in dict.fromkeys(run.phases) if name not in listed]
    workflow = evolve(workflow, phases=(*workflow.phases, *lost))
    graph, (tone, words) = _graph(workflow, _taken(run), "idle"), ending(run)
    nodes, entered = list(graph.nodes), set(run.phases)
    for number, phase in enumerate(workflow.phases):
        if phase.name == run.phase:
            nodes[number] = evolve(nodes[number], lines=(*nodes[number].lines, words), tone=tone)
        elif phase.name in entered:
            nodes[number] = evolve(nodes[number], tone="taken")
    return evolve(graph, nodes=tuple(nodes))


def visited(graph: Graph) -> Graph:
    """For a narrow column: of a large workflow, only the part that the run went through."""
    if len(graph.nodes) <= _PHASES_LISTED:
        return graph
    nodes = tuple(node for node in graph.nodes if node.tone != "idle")
    edges = tuple(edge for edge in graph.edges if edge.tone == "taken")
    others = sum(node.tone == "idle" and node is not _ANY for node in graph.nodes)
    caption = f"Not shown: {count(others, 'phase')} that it never entered" if others else ""
    return evolve(graph, nodes=nodes, edges=edges, caption=caption)


def trigger(kind: str, tool: str | None) -> str:
    """What causes a move, in the words that declare it."""
    if kind == "after":
        return f"after {line(tool or '', 40)}"
    return "the model chooses" if kind == "choose" else f"on {kind}"


def _taken(run: OrchestrationState) -> dict[Way, list[int]]:
    """The places of each move in the run's order."""
    taken: dict[Way, list[int]] = defaultdict(list)
    tools: dict[int | None, str] = {}
    phase, moves = "", 0
    for event in run.events:
        match event:
            case CallStarted(index, tool, within=()):
                tools[index] = tool
            case Paused(pending, within=()):
                tools[pending.index] = pending.tool
            case Entered(dest, cause, index, within=()):
                if phase and cause != "start":
                    moves += 1
                    taken[phase, dest, cause, tools.get(index)].append(moves)
                phase = dest
    return taken


def _graph(workflow: WorkflowSpec, taken: dict[Way, list[int]], tone: Tone) -> Graph:
    """`tone` is that of whatever has not been taken."""
    ids = {phase.name: f"phase{number}" for number, phase in enumerate(workflow.phases)}
    nodes = [Node(ids[p.name], line(p.name, 60), _about(p), tone) for p in workflow.phases]
    edges, left = [], dict(taken)
    for move in workflow.moves:
        # A line from every phase would hide the rest of the picture.
        from_all = len(move.sources) > 2 and {*move.sources, move.dest} == ids.keys()
        from_all = from_all and move.dest not in move.sources
        if from_all:
            edges.append(Edge(_ANY.id, ids[move.dest], _label(move), tone))
        for source in move.sources:
            places = left.pop((source, move.dest, move.kind, move.tool), [])
            if places or not from_all:
                label = _label(move, places)
                edges.append(Edge(ids[source], ids[move.dest], label, "taken" if places else tone))
    for (source, dest, kind, tool), places in left.items():
        edges.append(Edge(ids[source], ids[dest], numbered(trigger(kind, tool), places), "taken"))
    if any(edge.source == _ANY.id for edge in edges):
        nodes.append(_ANY)
    return Graph("phases", tuple(nodes), tuple(edges), start=nodes[0].id)


def _about(phase: PhaseSpec) -> tuple[str, ...]:
    lines = _names("tools: ", phase.tools)
    lines += _names("on entry: ", [call.name for call in phase.enter])
    if phase.output is not None:
        lines.append("gives a typed answer")
    if phase.model:
        lines.append(line(f"model: {phase.model}", _WIDTH))
    return tuple(lines)


def _names(heading: str, names: Sequence[str]) -> list[str]:
    text = ", ".join(line(name, 64) for name in names[:_TOOLS_LISTED])
    if more := len(names[_TOOLS_LISTED:]):
        text += f" and {more:,} more"
    return _wrapped(heading + text, _WIDTH) if names else []


def _label(move: MoveSpec, places: Sequence[int] = ()) -> tuple[str, ...]:
    words = trigger(move.kind, move.tool)
    lines = numbered(words, places) if places else (words,)
    if move.conditional:
        return (*lines, "if a condition holds")
    return (*lines, *_wrapped(line(move.description or "", 60), 22))


def _wrapped(text: str, width: int) -> list[str]:
    return textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False)
