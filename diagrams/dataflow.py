"""A run's calls, and the references that carry data between them."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from toolstate.diagrams.graph import TROUBLE, Edge, Graph, Node, Tone
from toolstate.diagrams.text import count, line
from toolstate.diagrams.timeline import CallView, Step, calls

MAX_NODES = 40
MAX_EDGES = 80
_WIDTH = 44  # characters in a line of a node
_WORDS: dict[Tone, str] = {
    "ok": "succeeded",
    "retried": "retried",
    "held": "waiting",
    "failed": "failed",
    "denied": "denied",
    "idle": "not started",
}


def dataflow(steps: Sequence[Step]) -> Graph:
    views = calls(steps)
    if not views:
        return Graph("dataflow", (Node("none", "No tool was called"),))
    groups = _groups(views)
    nodes = tuple(map(_node, groups))
    edges = _edges(views, {index: node.id for node in nodes for index in node.calls})
    notes = []
    if len(nodes) < len(views):
        notes.append(f"{count(len(views), 'call')}, folded by tool and outcome")
    if len(edges) > MAX_EDGES:
        notes.append(f"{MAX_EDGES} of {len(edges):,} edges shown")
        del edges[MAX_EDGES:]
    return Graph("dataflow", nodes, tuple(edges), _sideways(nodes, edges), "; ".join(notes))


def tone_of(view: CallView) -> Tone:
    match view.status:
        case "ok":
            return "retried" if view.attempts > 1 else "ok"
        case "paused" | "running":
            return "held"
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
    kept.sort(key=lambda group: group[0].index)
    return [*kept, [view for group in rest for view in group]]


def _node(group: list[CallView]) -> Node:
    first, indexes = group[0], tuple(sorted(view.index for view in group))
    id = f"call{first.index}"
    if len(group) == 1:
        lines = [first.listed(_WIDTH), line(first.standing(_WIDTH), _WIDTH + 10)]
        if first.attempts > 1:
            lines.append(f"retried: {first.attempts:,} tries")
        return Node(id, first.name, tuple(filter(None, lines)), tone_of(first), indexes)
    tones = Counter(map(tone_of, group))
    title = f"{line(first.tool, 40)} \N{MULTIPLICATION SIGN}{len(group):,}"
    if any(view.tool != first.tool for view in group):
        title = f"{len(group):,} other calls"
    names = [f"$[{index}]" for index in indexes]
    if len(names) > 4:
        names[2:-1] = ["…"]
    worst = next((tone for tone in TROUBLE if tones[tone]), tone_of(first))
    lines = [" ".join(names), tally(tones)]
    if all(view.kind == first.kind for view in group):
        lines[-1] += " (imported)" * first.imported
        if first.outcome and first.outcome.error:
            lines.append(line(first.outcome.error, _WIDTH + 10))
    return Node(id, title, tuple(lines), worst, indexes)


def _edges(views: list[CallView], homes: dict[int, str]) -> list[Edge]:
    """A reference that points at no earlier call has no edge: its call shows the error."""
    fields: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for view in views:
        for index, path in view.references:
            if index < view.index and index in homes:
                field = path.removeprefix(".") or "whole result"
                fields[homes[index], homes[view.index]][field] += 1
    crowded = sum(map(len, fields.values())) > MAX_EDGES
    edges = []
    for (source, dest), uses in fields.items():
        labels = [
            line(field, 28) + (f" \N{MULTIPLICATION SIGN}{times:,}" if times > 1 else "")
            for field, times in uses.items()
        ]
        if len(labels) > (1 if crowded else 12):
            labels = [f"{labels[0]} and {len(labels) - 1:,} more"]
        edges += [Edge(source, dest, (label,), "taken") for label in labels]
    return edges


def _sideways(nodes: Sequence[Node], edges: Sequence[Edge]) -> bool:
    """Nodes are wide, so a long chain runs down the page and calls side by side are stacked."""
    depths: dict[str, int] = {}
    for node in nodes:
        above = (depths.get(edge.source, 0) for edge in edges if edge.dest == node.id)
        depths[node.id] = 1 + max(above, default=0)
    levels = Counter(depths.values())
    return len(levels) <= max(3, *levels.values())
