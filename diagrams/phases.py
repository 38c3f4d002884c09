"""The user's workflow as a graph: bare, with one run drawn on it, or with counts of many."""

import textwrap
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress

from attrs import evolve

from toolstate.diagrams.graph import Edge, Graph, Node, Tone
from toolstate.diagrams.machine import ending, numbered
from toolstate.diagrams.text import count, duration, line
from toolstate.states.coverage import Traffic, Way, ways, ways_taken
from toolstate.states.events import Configured
from toolstate.states.run import OrchestrationState
from toolstate.states.workflow import MoveSpec, PhaseSpec, WorkflowSpec

_WIDTH = 36  # A line of a node holds this many characters.
_NAMES_LISTED = 12
_PHASES_LISTED = 8
_ANY = Node("anyPhase", "any other phase", tone="idle")
_TRIGGERS = {
    "after": "after {}",
    "failed": "if {} fails",
    "signal": "on the signal {}",
    "timeout": "after {}",
    "choose": "the model chooses",
    "operator": "an operator moves it",
    "renamed": "renamed",
}

# Given a way that was taken and the words for its trigger, this gives the first lines of its label.
Marker = Callable[[Way, str], tuple[str, ...]]


def phases(workflow: WorkflowSpec) -> Graph:
    return _graph(workflow, (), lambda _, words: (words,), "plain")


def phases_of(run: OrchestrationState) -> Graph | None:
    """The last workflow of a run, if it had one, with the moves that the run took."""
    configured = (e for e in reversed(run.events) if isinstance(e, Configured) and not e.within)
    if (workflow := next((each.workflow for each in configured if each.workflow), None)) is None:
        return None
    places: dict[Way, list[int]] = defaultdict(list)
    for number, way in enumerate(ways_taken(run), 1):
        places[way].append(number)
    workflow, entered = _with(workflow, run.phases), set(run.phases)
    graph = _graph(workflow, places, lambda way, words: numbered(words, places[way]), "idle")
    nodes, (tone, words) = list(graph.nodes), ending(run)
    for number, phase in enumerate(workflow.phases):
        if phase.name == run.phase:
            nodes[number] = evolve(nodes[number], lines=(*nodes[number].lines, words), tone=tone)
        elif phase.name in entered:
            nodes[number] = evolve(nodes[number], tone="taken")
    return evolve(graph, nodes=tuple(nodes))


def counted(workflow: WorkflowSpec, traffic: Traffic) -> Graph:
    """A workflow with how many runs took each move, and how many rest in each phase."""
    workflow, took = _with(workflow, traffic.entered), traffic.took
    graph = _graph(workflow, took, lambda way, words: (count(took[way], "run"), words), "idle")
    nodes = list(graph.nodes)
    for number, phase in enumerate(workflow.phases):
        lines = nodes[number].lines
        if resting := traffic.resting[phase.name]:
            lines += ("1 run rests here" if resting == 1 else f"{resting:,} runs rest here",)
        if traffic.entered[phase.name]:
            nodes[number] = evolve(nodes[number], lines=lines, tone="taken")
    caption = f"{count(traffic.runs, 'run')}. No run has reached the dashed parts."
    return evolve(graph, nodes=tuple(nodes), caption=caption)


def visited(graph: Graph) -> Graph:
    """For a narrow column: of a large workflow, only the part that the run went through."""
    if len(graph.nodes) <= _PHASES_LISTED:
        return graph
    nodes = tuple(node for node in graph.nodes if node.tone != "idle")
    edges = tuple(edge for edge in graph.edges if edge.tone == "taken")
    others = sum(node.tone == "idle" and node is not _ANY for node in graph.nodes)
    caption = f"Not shown: {count(others, 'phase')} that it never entered" if others else ""
    return evolve(graph, nodes=nodes, edges=edges, caption=caption)


def trigger(kind: str, name: str | None) -> str:
    """What causes a move, in words. `name` is that of its tool, signal or timer."""
    if kind == "timeout":
        with suppress(ValueError):  # Redaction may have hidden the digits of a timer's name.
            name = duration(float(str(name).removesuffix(" s")))
    return _TRIGGERS.get(kind, f"on {kind}").format(line(name or "", 40))


def _with(workflow: WorkflowSpec, entered: Iterable[str]) -> WorkflowSpec:
    """A run may have been in phases that its workflow has since lost."""
    listed = {phase.name for phase in workflow.phases}
    lost = [PhaseSpec(name) for name in dict.fromkeys(entered) if name not in listed]
    return evolve(workflow, phases=(*workflow.phases, *lost))


def _graph(workflow: WorkflowSpec, taken: Collection[Way], mark: Marker, tone: Tone) -> Graph:
    """`tone` is that of whatever has not been taken."""
    ids = {phase.name: f"phase{number}" for number, phase in enumerate(workflow.phases)}
    nodes = [
        Node(ids[phase.name], line(phase.name, 60), _about(phase), tone, final=phase.final)
        for phase in workflow.phases
    ]
    edges, unlisted = [], dict.fromkeys(taken)
    may_be_left = {phase.name for phase in workflow.phases if not phase.final}
    forms = {phase.name for phase in workflow.phases if phase.form}

    def cause(move: Way | MoveSpec) -> str:
        by_the_user = move.kind == "choose" and move.dest in forms
        return "the user chooses" if by_the_user else trigger(move.kind, move.name)

    def edge(way: Way, rest: tuple[str, ...]) -> Edge:
        words, ends = cause(way), (ids[way.source], ids[way.dest or way.source])
        if way in taken:
            return Edge(*ends, (*mark(way, words), *rest), "taken")
        return Edge(*ends, (words, *rest), tone)

    for move, its_ways in zip(workflow.moves, ways(workflow), strict=True):
        drawn = its_ways
        if move.dest and len(its_ways) > 2 and set(move.sources) == may_be_left - {move.dest}:
            # A line from every phase would hide the rest of the picture.
            label = cause(move), *_terms(move)
            edges.append(Edge(_ANY.id, ids[move.dest], label, tone))
            drawn = [way for way in its_ways if way in taken]
        for way in drawn:
            edges.append(edge(way, _terms(move)))
            unlisted.pop(way, None)
    edges += [edge(way, ()) for way in unlisted]
    if any(each.source == _ANY.id for each in edges):
        nodes.append(_ANY)
    return Graph("phases", tuple(nodes), tuple(edges), start=nodes[0].id)


def _about(phase: PhaseSpec) -> tuple[str, ...]:
    lines = [line(f"form for {phase.form}", _WIDTH)] if phase.form else []
    offered = [name for name in phase.tools if name not in (*phase.private, phase.form)]
    lines += _names("tools: ", offered)
    lines += _names("private: ", [name for name in phase.private if name != phase.form])
    lines += _names("on entry: ", [call.name for call in phase.enter])
    lines += [line(f"{name} = data.{field}", 2 * _WIDTH) for name, field in phase.bind.items()]
    if phase.say is not None:
        lines.append(line(f"says: {phase.say}", _WIDTH) if phase.say else "says a text")
    if phase.output is not None:
        lines.append("gives a typed answer")
    if phase.model:
        lines.append(line(f"model: {phase.model}", _WIDTH))
    if phase.final:
        lines.append("final")
    return tuple(lines)


def _names(heading: str, names: Sequence[str]) -> list[str]:
    text = ", ".join(line(name, 64) for name in names[:_NAMES_LISTED])
    if more := len(names[_NAMES_LISTED:]):
        text += f" and {more:,} more"
    return _wrapped(heading + text, _WIDTH) if names else []


def _terms(move: MoveSpec) -> tuple[str, ...]:
    """What a move's label says after its trigger."""
    lines = _wrapped(line(move.description or "", 60), 22)
    if move.conditional:
        lines.append("if a condition holds")
    if move.dest is None:
        lines.append("sets data and stays")
    return tuple(lines)


def _wrapped(text: str, width: int) -> list[str]:
    return textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False)
