"""What a picture holds, apart from how it is written down. All text is one visible line."""

from typing import Literal

from attrs import frozen

# An `idle` thing was never reached, an `open` one has begun and not ended, and a `held` one waits.
Tone = Literal["plain", "idle", "taken", "open", "ok", "retried", "held", "failed", "denied"]

# Each tone has a line colour and a fill. Dark text is legible on each fill, on any page.
COLOURS: dict[Tone, tuple[str, str]] = {
    "plain": ("#64748b", "#f8fafc"),
    "idle": ("#a8b1bf", "#ffffff"),
    "taken": ("#2f62d9", "#eaf0ff"),
    "open": ("#64748b", "#f8fafc"),
    "ok": ("#15803d", "#e9f8ee"),
    "retried": ("#b45309", "#fff5e0"),
    "held": ("#b45309", "#fff5e0"),
    "failed": ("#c62828", "#fdecec"),
    "denied": ("#8b3fc9", "#f6edfd"),
}
INK = "#1b2230"
TROUBLE: tuple[Tone, ...] = ("held", "open", "denied", "failed", "retried")
DASHED: tuple[Tone, ...] = ("idle", "open", "held", "denied")


@frozen
class Node:
    id: str  # An id is always of our own making, so it needs no escaping.
    title: str
    lines: tuple[str, ...] = ()
    tone: Tone = "plain"
    calls: tuple[str, ...] = ()  # These are the numbers of the calls that the node stands for.
    parent: str | None = None  # A step's parent is the node of the call that it is a step of.
    final: bool = False  # A final phase has a double border, as in other drawings of machines.


@frozen
class Edge:
    source: str
    dest: str
    lines: tuple[str, ...] = ()
    tone: Tone = "plain"


@frozen
class Graph:
    name: str
    nodes: tuple[Node, ...]
    edges: tuple[Edge, ...] = ()
    sideways: bool = False  # The graph reads best from left to right.
    caption: str = ""
    start: str | None = None  # A run begins at this node.

    def under(self, parent: str | None) -> list[Node]:
        return [node for node in self.nodes if node.parent == parent]
