"""Pictures as DOT source, and as the images that Graphviz draws from it."""

import html
import threading
from collections.abc import Iterator
from typing import Literal

from toolstate.diagrams.graph import COLOURS, DASHED, INK, TROUBLE, Edge, Graph, Node
from toolstate.states.errors import missing_extra

_GRAPHVIZ = threading.Lock()  # Graphviz keeps its state in globals.
_FONT = 'fontname="Helvetica,Arial,sans-serif"'
_FRAME = f'style=dashed, color="{COLOURS["plain"][0]}"'


def source(graph: Graph) -> str:
    lines = [
        f"graph [rankdir={'LR' if graph.sideways else 'TB'}, pad=0.25, nodesep=0.4, ranksep=0.45, "
        f"{_FONT}, fontsize=11, compound=true]",
        f'node [shape=box, margin="0.18,0.1", {_FONT}, fontsize=12, fontcolor="{INK}"]',
        f"edge [arrowsize=0.7, {_FONT}, fontsize=11]",
        *_nodes(graph, None),
        *(_to_steps(graph, node) for node in graph.nodes if graph.under(node.id)),
        # A loop goes on top of its node, unless the way in is there.
        *(_edge(edge, loop_on_top=not graph.start) for edge in graph.edges),
    ]
    if graph.start:
        grey = COLOURS["plain"][0]
        lines.append(f'start [shape=point, width=0.12, color="{grey}"]')
        lines.append(f'start -> {graph.start} [color="{grey}"]')
    if graph.caption:
        lines.append(f"label=<{_text(graph.caption)}>")
    return "\n    ".join([f"digraph {graph.name} {{", *lines]) + "\n}\n"


def image(graph: Graph, format: Literal["svg", "png"]) -> bytes:
    try:
        import pygraphviz
    except ImportError:
        raise missing_extra("images", f"Drawing {format.upper()}") from None
    with _GRAPHVIZ:
        drawing = pygraphviz.AGraph(string=source(graph))
        if format == "png":
            drawing.graph_attr.update(dpi="144", size="40,40")  # The size is in inches.
        drawn: bytes = drawing.draw(format=format, prog="dot")
        drawing.close()
    return drawn


def _nodes(graph: Graph, parent: str | None) -> Iterator[str]:
    """The steps of a call share a frame."""
    for node in _stacked(graph, parent) if graph.sideways else graph.under(parent):
        yield _node(node)
        if graph.under(node.id):
            yield f"subgraph cluster_{node.id} {{"
            yield f"graph [label=<{_text(f'steps of {node.title}')}>, labeljust=l, {_FRAME}]"
            yield from _nodes(graph, node.id)
            yield "}"


def _to_steps(graph: Graph, node: Node) -> str:
    first = graph.under(node.id)[0]
    return f"{node.id} -> {first.id} [lhead=cluster_{node.id}, minlen=2, arrowhead=none, {_FRAME}]"


def _stacked(graph: Graph, parent: str | None) -> list[Node]:
    """Sideways, Graphviz piles loose nodes up from below, so the last must come first."""
    joined = {end for edge in graph.edges for end in (edge.source, edge.dest)}
    loose = [node for node in reversed(graph.under(parent)) if node.id not in joined]
    return loose + [node for node in graph.under(parent) if node.id in joined]


def _node(node: Node) -> str:
    stroke, fill = COLOURS[node.tone]
    rows = [f"<b>{_text(node.title)}</b>"]
    rows += [f'<font point-size="10">{_text(line)}</font>' for line in node.lines]
    style = "rounded,filled,dashed" if node.tone in DASHED else "rounded,filled"
    borders = ", peripheries=2" if node.final else ""
    return (
        f'{node.id} [label={_label(rows)}, style="{style}"{borders}, color="{stroke}", '
        f'fillcolor="{fill}", penwidth={2.5 if node.tone in TROUBLE else 1.2}]'
    )


def _edge(edge: Edge, *, loop_on_top: bool) -> str:
    look = [f'color="{COLOURS[edge.tone][0]}"']
    if edge.lines:
        look.append(f"label={_label([*map(_text, edge.lines)])}")
    if edge.tone == "idle":
        look.append(f'style=dashed, fontcolor="{COLOURS["plain"][0]}"')
    if edge.tone == "taken":
        look.append("penwidth=1.8")
    if edge.source == edge.dest and loop_on_top:
        look.append("tailport=n, headport=n")
    return f"{edge.source} -> {edge.dest} [{', '.join(look)}]"


def _label(rows: list[str]) -> str:
    cells = "".join(f"<tr><td>{row}</td></tr>" for row in rows)
    return f'<<table border="0" cellspacing="0" cellpadding="2">{cells}</table>>'


def _text(text: str) -> str:
    # Graphviz expands \N and its like even in an HTML label, and refuses an empty element.
    return html.escape(text.replace("\\", "\\\\")) or " "
