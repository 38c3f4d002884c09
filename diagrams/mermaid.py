"""Pictures as Mermaid source."""

import re
from collections.abc import Iterable, Iterator

from toolstate.diagrams.graph import COLOURS, DASHED, INK, TROUBLE, Edge, Graph, Node
from toolstate.diagrams.sequence import PARTIES, Arrow, ArrowGroup
from toolstate.states.table import State

# A label passes through Mermaid's preprocessor, its grammar, KaTeX and HTML.
_SYNTAX = re.compile(
    r"""["#%&;:<>`\\|\xb6\ufb02]        # The last two spell Mermaid's own stand-ins for entities.
    | \$(?=\$)                          # Two dollars begin mathematics.
    | (?<=direction)\s                  # This word begins a statement, even between quotes.
    """,
    re.VERBOSE | re.IGNORECASE,
)
# Once decoded, these entities would begin mathematics, a stand-in or an icon.
_MARKER = re.compile(r"#(?:36|182|64258);|#58;(?=fa-)")
_MARKDOWN = re.compile(r"[*~@]|#9[26];|\b_|\]\(|www\.|//|^[-+>\d]")


def states(graph: Graph) -> str:
    """The bare machine."""
    moves = [f"{edge.source} --> {edge.dest}: {by}" for edge in graph.edges for by in edge.lines]
    return _source("stateDiagram-v2", [f"[*] --> {State.AWAITING_MODEL}", *moves])


def flowchart(graph: Graph) -> str:
    lines = [*_nodes(graph, None), *map(_edge, graph.edges)]
    lines += [f"{node.id} -.- {node.id}steps" for node in graph.nodes if graph.under(node.id)]
    if graph.start:
        lines.append(f'start((" ")) --> {graph.start}')
    if graph.caption:
        lines += [f'caption["{_text(graph.caption)}"]', "style caption fill:none,stroke:none"]
    for tone, (stroke, fill) in COLOURS.items():
        if tone == "plain":  # The theme of the page that shows the picture colours these.
            continue
        if ids := [node.id for node in graph.nodes if node.tone == tone]:
            style = f"fill:{fill},stroke:{stroke},color:{INK}"
            if tone in TROUBLE:
                style += ",stroke-width:3px"
            if tone in DASHED:
                style += ",stroke-dasharray:4"
            lines += [f"classDef {tone} {style}", f"class {','.join(ids)} {tone}"]
        if links := [str(number) for number, edge in enumerate(graph.edges) if edge.tone == tone]:
            lines.append(f"linkStyle {','.join(links)} stroke:{stroke}")
    return _source(f"flowchart {'LR' if graph.sideways else 'TB'}", lines)


def sequence(groups: Iterable[ArrowGroup]) -> str:
    lines = [f"participant {party} as {party.title()}" for party in PARTIES]
    for group in groups:
        arrows = [_arrow(arrow) for arrow in group.arrows]
        if group.times > 1:
            arrows = [f"loop {group.title}", *(f"    {arrow}" for arrow in arrows), "end"]
        lines += arrows
    return _source("sequenceDiagram", lines)


def _nodes(graph: Graph, parent: str | None) -> Iterator[str]:
    """The steps of a call share a frame."""
    for node in graph.under(parent):
        yield _node(node)
        if graph.under(node.id):
            yield f"subgraph {node.id}steps [{_label([_text(f'steps of {node.title}')])}]"
            yield from _nodes(graph, node.id)
            yield "end"
            yield f"style {node.id}steps fill:none,stroke:{COLOURS['plain'][0]},stroke-dasharray:4"


def _node(node: Node) -> str:
    rows = [f"<b>{_text(node.title)}</b>", *map(_text, node.lines)]
    return f"{node.id}[[{_label(rows)}]]" if node.final else f"{node.id}({_label(rows)})"


def _edge(edge: Edge) -> str:
    arrow = {"idle": "-.->", "taken": "==>"}.get(edge.tone, "-->")
    label = f"|{_label(map(_text, edge.lines))}|" if edge.lines else ""
    return f"{edge.source} {arrow}{label} {edge.dest}"


def _label(rows: Iterable[str]) -> str:
    # Mermaid 11 decodes the entities first, and only then looks for its other syntax. An empty
    # element breaks up a marker, and a tag on a line of its own turns Markdown off.
    label = _MARKER.sub(r"\g<0><b></b>", "<br>".join(rows))
    return f'"<b>#13;</b>{label}"' if _MARKDOWN.search(label) else f'"{label}"'


def _arrow(arrow: Arrow) -> str:
    if arrow.source == arrow.dest:
        return f"Note over {arrow.source}: {_text(arrow.text)}"
    back = PARTIES.index(arrow.dest) < PARTIES.index(arrow.source)
    head = "x" if arrow.tone in ("failed", "denied") else ">>"
    return f"{arrow.source}{'--' if back else '-'}{head}{arrow.dest}: {_text(arrow.text)}"


def _text(text: str) -> str:
    return _SYNTAX.sub(lambda found: f"#{ord(found[0])};", text)


def _source(kind: str, lines: Iterable[str]) -> str:
    return "\n    ".join([kind, *lines]) + "\n"
