"""Pictures as HTML and inline SVG, for the report and for notebooks.

They are laid out here, so that neither needs Graphviz, a script or the network.
"""

from collections import defaultdict
from collections.abc import Iterable
from itertools import count

from toolstate.diagrams.graph import Edge, Graph, Node, Tone
from toolstate.diagrams.markup import Html, tag
from toolstate.diagrams.sequence import PARTIES, Arrow, ArrowGroup
from toolstate.states.table import State

MARKS: dict[Tone, str] = {"ok": "✓", "retried": "↻", "held": "‖", "failed": "✗", "denied": "⊘"}

Point = tuple[int, int]
_MODEL, _TOOLS, _RETRY = State.AWAITING_MODEL, State.EXECUTING_TOOLS, State.RETRYING
_DONE, _SPENT = State.DONE, State.EXHAUSTED
# Each state's box has a left edge, a top edge and a width.
_BOXES: dict[str, tuple[int, int, int]] = {
    _DONE: (6, 52, 104),
    _MODEL: (246, 52, 164),
    _TOOLS: (610, 52, 164),
    _RETRY: (446, 204, 128),
    _SPENT: (426, 296, 168),
}
_BOX_HEIGHT = 48
_LINE = 14
# A route holds an edge's corners, its label's place and anchor, and whether the label grows upward.
_ROUTES: dict[tuple[str, str], tuple[list[Point], Point, str, bool]] = {
    (_MODEL, _DONE): ([(246, 68), (110, 68)], (178, 60), "middle", True),
    (_DONE, _MODEL): ([(110, 86), (246, 86)], (178, 102), "middle", False),
    (_MODEL, _MODEL): ([(304, 52), (304, 32), (352, 32), (352, 52)], (328, 25), "middle", True),
    (_MODEL, _TOOLS): ([(410, 68), (610, 68)], (510, 60), "middle", True),
    (_TOOLS, _MODEL): ([(610, 86), (410, 86)], (510, 102), "middle", False),
    (_MODEL, _RETRY): ([(350, 100), (350, 220), (446, 220)], (358, 196), "start", True),
    (_RETRY, _MODEL): ([(446, 238), (332, 238), (332, 100)], (438, 254), "end", False),
    (_TOOLS, _RETRY): ([(670, 100), (670, 220), (574, 220)], (662, 196), "end", True),
    (_RETRY, _TOOLS): ([(574, 238), (688, 238), (688, 100)], (592, 254), "start", False),
    (_RETRY, _SPENT): ([(456, 252), (456, 296)], (464, 276), "start", False),
    (_MODEL, _SPENT): ([(286, 100), (286, 312), (426, 312)], (294, 304), "start", True),
    (_SPENT, _MODEL): ([(426, 330), (268, 330), (268, 100)], (260, 304), "end", True),
    (_TOOLS, _SPENT): ([(734, 100), (734, 312), (594, 312)], (726, 304), "end", True),
    (_SPENT, _TOOLS): ([(594, 330), (752, 330), (752, 100)], (744, 346), "end", False),
    (_DONE, _SPENT): ([(58, 100), (58, 364), (460, 364), (460, 344)], (66, 356), "start", True),
    (_SPENT, _SPENT): ([(500, 344), (500, 364), (540, 364), (540, 344)], (548, 376), "start", True),
}


def path(graph: Graph) -> Html:
    """The picture, and the same path as a list for a narrow screen."""
    picture = tag(
        "svg.path",
        *map(_move, graph.edges),
        *map(_state, graph.nodes),
        viewBox="0 0 780 382",
        role="img",
        aria_label="The five states, with the transitions that this run took",
    )
    stops = (_stop(node, graph.edges) for node in graph.nodes if node.tone != "idle")
    return tag("div.either", picture, tag("div.stops", *stops))


def column(graph: Graph) -> Html:
    """A column of calls or phases, with the edges as wires in the margin.

    Cards, labels and wires share one CSS grid, so a card may wrap its text at any width. A card
    spans a row for each edge that arrives, and then the two rows between which its edges leave.
    """
    depths: dict[str | None, int] = {None: -1}
    entries: dict[int, int] = {}  # For each edge, this is the grid line at which it arrives.
    exits: dict[str, int] = {}
    cards, heights = [], list[str]()
    for node in graph.nodes:
        top = len(heights) + 1
        for number, edge in enumerate(graph.edges):
            if edge.dest == node.id:
                heights.append("auto")
                entries[number] = len(heights) + 1
        exits[node.id] = len(heights) + 2
        heights += ["minmax(10px,auto)", "12px", "10px"]
        depths[node.id] = depths[node.parent] + 1
        cards.append(_card(node, f"{top}/{len(heights)}", depths[node.id]))
    lanes = _lanes(graph.edges, exits, entries)
    wires = []
    # Wires from one node share a lane, so those that were taken are drawn last.
    for number, edge in sorted(enumerate(graph.edges), key=lambda each: each[1].tone == "taken"):
        start, end = exits[edge.source], entries[number]
        area = f"grid-area:{min(start, end)}/{lanes[edge.source]}/{max(start, end)}/-2"
        wires.append(tag(f"div.wire.{edge.tone}", style=area))
        label = (tag("span", line) for line in edge.lines)
        wires.append(tag(f"div.label.{edge.tone}", *label, style=f"grid-row:{end - 1}"))
    style = f"grid-template-rows:{' '.join(heights)};--lanes:{max(lanes.values(), default=1)}"
    grid = tag("div.column.wired" if wires else "div.column", *wires, *cards, style=style)
    return tag("div", grid, tag("p.note", graph.caption) if graph.caption else None)


def sequence(groups: Iterable[ArrowGroup]) -> Html:
    rows = []
    for group in groups:
        arrows = [_arrow(arrow) for arrow in group.arrows]
        rows += [tag("div.loop", tag("b", group.title), *arrows)] if group.times > 1 else arrows
    parties = tag("div.parties", *(tag("b", party.title()) for party in PARTIES))
    return tag("div.sequence", parties, tag("div.arrows", *rows))


def _state(node: Node) -> Html:
    left, top, width = _BOXES[node.id]
    x, y = left + width // 2, top + (21 if node.lines else 29)
    return tag(
        f"g.state.{node.tone}",
        tag("rect", x=left, y=top, width=width, height=_BOX_HEIGHT, rx=10),
        tag("text.name", node.title, x=x, y=y),
        *(tag("text", line, x=x, y=y + 16) for line in node.lines),
        data_state=node.id,
    )


def _stop(node: Node, edges: Iterable[Edge]) -> Html:
    ways = (
        tag(
            f"div.way.{edge.tone}",
            f"→ {edge.dest} ",
            tag("span.note", " ".join(edge.lines)),
            data_edge=f"{edge.source} {edge.dest}",
        )
        for edge in edges
        if edge.source == node.id and edge.lines
    )
    words = tag("span.note", *(f" {line}" for line in node.lines))
    return tag(f"div.stop.{node.tone}", tag("b", node.title), words, *ways, data_state=node.id)


def _move(edge: Edge) -> Html:
    corners, (x, y), anchor, upward = _ROUTES[edge.source, edge.dest]
    if upward:
        y -= _LINE * (len(edge.lines) - 1)
    label = (
        tag("text", line, x=x, y=y + _LINE * row, text_anchor=anchor)
        for row, line in enumerate(edge.lines)
    )
    return tag(
        f"g.edge.{edge.tone}", *_wire(corners), *label, data_edge=f"{edge.source} {edge.dest}"
    )


def _card(node: Node, rows: str, depth: int) -> Html:
    return tag(
        f"div.card.final.{node.tone}" if node.final else f"div.card.{node.tone}",
        tag("b", tag("span.mark", MARKS.get(node.tone)), node.title),
        *(tag("span", line) for line in node.lines),
        style=f"grid-row:{rows};--depth:{depth}",
        data_name=node.title,
        data_calls=" ".join(node.calls) or None,
    )


def _lanes(edges: Iterable[Edge], exits: dict[str, int], entries: dict[int, int]) -> dict[str, int]:
    """For each node that edges leave, the first column in which its wires meet no others."""
    reach: dict[str, list[int]] = defaultdict(list)
    for number, edge in enumerate(edges):
        reach[edge.source] += [exits[edge.source], entries[number]]
    lanes: dict[str, int] = {}
    busy_until: dict[int, int] = {}
    for source in sorted(reach, key=lambda source: min(reach[source])):
        lane = next(lane for lane in count(1) if busy_until.get(lane, 0) < min(reach[source]))
        lanes[source], busy_until[lane] = lane, max(reach[source])
    return lanes


def _wire(corners: list[Point]) -> tuple[Html, Html]:
    """A line of level and upright pieces with round corners, and the arrowhead at its end."""
    route = "M{} {}".format(*corners[0])
    for before, corner, after in zip(corners, corners[1:], corners[2:], strict=False):
        curve = (*_toward(corner, before), *corner, *_toward(corner, after))
        route += "L{} {}Q{} {} {} {}".format(*curve)
    (tip_x, tip_y), (x, y) = corners[-1], _toward(corners[-1], corners[-2])
    dx, dy = (tip_y - y) // 2, (tip_x - x) // 2
    head = f"{tip_x},{tip_y} {x + dx},{y + dy} {x - dx},{y - dy}"
    return tag("path", d=f"{route}L{x} {y}"), tag("polygon", points=head)


def _toward(start: Point, end: Point) -> Point:
    (x, y), (far_x, far_y) = start, end
    return x + max(-8, min(8, far_x - x)), y + max(-8, min(8, far_y - y))


def _arrow(arrow: Arrow) -> Html:
    start, end = PARTIES.index(arrow.source), PARTIES.index(arrow.dest)
    way = "aside" if start == end else "right" if start < end else "left"
    text: tuple[str, ...] = (arrow.text,)
    if arrow.text.startswith("$["):  # A call may wrap after its opening bracket.
        name, bracket, rest = arrow.text.partition("(")
        text = (name + bracket, Html("<wbr>"), rest)
    return tag(
        f"div.arrow.{way}.{arrow.tone}.lanes{min(start, end)}{max(start, end)}",
        tag("span", *text),
        title=f"{arrow.source} to {arrow.dest}: {arrow.text}" if start != end else arrow.text,
        data_step=arrow.moment,
        style=f"--depth:{arrow.depth}" if arrow.depth else None,
    )
