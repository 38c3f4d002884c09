"""A run's calls, and the values that pass between them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from toolstate.diagrams.graph import TROUBLE, Edge, Graph, Node, Tone
from toolstate.diagrams.moment import CallView, Moment, calls
from toolstate.diagrams.text import call_number, count, line
from toolstate.states.events import Within
from toolstate.states.nesting import nested_runs
from toolstate.states.origins import Reused, origins, reused_in
from toolstate.states.run import OrchestrationState

MAX_NODES = 40
MAX_EDGES = 80
_WIDTH = 44  # A line of a node holds this many characters.
_WORDS: dict[Tone, str] = {
    "ok": "succeeded",
    "retried": "retried",
    "held": "waiting",
    "open": "unfinished",
    "failed": "failed",
    "denied": "denied",
    "idle": "not started",
}


def dataflow(run: OrchestrationState, moments: Sequence[Moment]) -> Graph:
    views = calls(moments)
    if not views:
        return Graph("dataflow", (Node("none", "No tool was called"),))
    groups = _groups(views)
    homes = {view.place: _id(group) for group in groups for view in group}
    # Steps stay in sight under their call, unless either is among the "other calls".
    mixed = {_id(group) for group in groups if any(view.kind != group[0].kind for view in group)}
    parents = {_id(group): homes.get(group[0].place[:-1]) for group in groups}
    parents = {id: None if {id, up} & mixed else up for id, up in parents.items()}
    nodes = tuple(_in_order([_node(group, parents[_id(group)]) for group in groups]))
    edges = _edges(run, homes)
    notes = []
    if len(nodes) < len(views):
        notes.append(f"{count(len(views), 'call')}, folded by tool and outcome")
    if len(edges) > MAX_EDGES:
        notes.append(f"{MAX_EDGES} of {len(edges):,} edges shown")
        del edges[MAX_EDGES:]
    return Graph("dataflow", nodes, tuple(edges), _sideways(nodes, edges), "; ".join(notes))


def tone_of(view: CallView) -> Tone:
    match view.node.status:
        case "ok":
            return "retried" if view.node.attempts > 1 else "ok"
        case "paused":
            return "held"
        case "running" | "lost":
            return "open"
        case "waiting" | "approved":
            return "idle"
        case other:
            return other


def tally(tones: Counter[Tone]) -> str:
    """Such as `2 failed, 7 succeeded`, with trouble first."""
    order: tuple[Tone, ...] = (*TROUBLE, "ok", "idle")
    return ", ".join(f"{tones[tone]:,} {_WORDS[tone]}" for tone in order if tones[tone])


def _groups(views: list[CallView]) -> list[list[CallView]]:
    """The calls of each node. Where not all fit, trouble is the last to be folded away."""
    if len(views) <= MAX_NODES:
        return [[view] for view in views]
    alike: dict[tuple[object, Tone], list[CallView]] = defaultdict(list)
    for view in views:
        alike[view.kind, tone_of(view)].append(view)
    groups = list(alike.values())
    if len(groups) <= MAX_NODES:
        return groups
    groups.sort(key=lambda group: tone_of(group[0]) not in TROUBLE)
    kept, rest = groups[: MAX_NODES // 2], groups[MAX_NODES // 2 :]
    kept.sort(key=lambda group: group[0].place)
    return [*kept, [view for group in rest for view in group]]


def _id(group: list[CallView]) -> str:
    return "call" + "_".join(map(str, group[0].place)).replace("-", "Aside")


def _in_order(nodes: list[Node], parent: str | None = None) -> Iterator[Node]:
    for node in nodes:
        if node.parent == parent:
            yield node
            yield from _in_order(nodes, node.id)


def _node(group: list[CallView], parent: str | None) -> Node:
    first, id = group[0], _id(group)
    numbers = tuple(map(call_number, sorted(view.place for view in group)))
    if len(group) == 1:
        lines = [first.listed(_WIDTH), line(first.standing(_WIDTH), _WIDTH + 10)]
        if first.node.attempts > 1:
            lines.append(f"retried: {first.node.attempts:,} tries")
        return Node(id, first.name, tuple(filter(None, lines)), tone_of(first), numbers, parent)
    tones = Counter(map(tone_of, group))
    title = f"{line(first.node.tool, 40)} \N{MULTIPLICATION SIGN}{len(group):,}"
    if any(view.node.tool != first.node.tool for view in group):
        title = f"{len(group):,} other calls"
    names = list(numbers)
    if len(names) > 4:
        names[2:-1] = ["…"]
    worst = next((tone for tone in TROUBLE if tones[tone]), tone_of(first))
    lines = [" ".join(names), tally(tones)]
    if all(view.kind == first.kind for view in group):
        if first.imported:
            lines[-1] += " (imported)"
        if first.outcome and first.outcome.error:
            lines.append(line(first.outcome.error, _WIDTH + 10))
    return Node(id, title, tuple(lines), worst, numbers, parent)


def _takings(run: OrchestrationState, within: Within = ()) -> Iterator[tuple[Within, Reused]]:
    """Each value that a call, at any depth, has from the result of an earlier one beside it."""
    for index, flows in origins(run).items():
        for taken in {(each.source, each.copied): each for each in reused_in(flows)}.values():
            yield (*within, index), taken
    for index, nested in nested_runs(run).items():
        yield from _takings(nested, (*within, index))


def _edges(run: OrchestrationState, homes: dict[Within, str]) -> list[Edge]:
    """A reference that points at no earlier call has no edge: its call shows the error."""
    fields: dict[tuple[str, str, bool], Counter[str]] = defaultdict(Counter)
    for place, taken in _takings(run):
        giver = (*place[:-1], taken.source.index)
        if giver in homes and place in homes:
            field = taken.source.field.removeprefix(".") or "whole result"
            fields[homes[giver], homes[place], taken.copied][field] += 1
    crowded = sum(map(len, fields.values())) > MAX_EDGES
    edges = []
    for (source, dest, copied), uses in fields.items():
        labels = [
            line(field, 28) + (f" \N{MULTIPLICATION SIGN}{times:,}" if times > 1 else "")
            for field, times in uses.items()
        ]
        if len(labels) > (1 if crowded else 12):
            labels = [f"{labels[0]} and {len(labels) - 1:,} more"]
        # A copy is only inferred from equal values, so it must not look like a reference.
        tone: Tone = "plain" if copied else "taken"
        if copied:
            labels = [f"{label} (copied)" for label in labels]
        edges += [Edge(source, dest, (label,), tone) for label in labels]
    return edges


def _sideways(nodes: Sequence[Node], edges: Sequence[Edge]) -> bool:
    """Nodes are wide, so a long chain runs down the page and calls side by side are stacked."""
    depths: dict[str, int] = {}
    for node in nodes:
        above = (depths.get(edge.source, 0) for edge in edges if edge.dest == node.id)
        depths[node.id] = 1 + max([depths.get(node.parent or "", 0), *above])
    levels = Counter(depths.values())
    return len(levels) <= max(3, *levels.values())
