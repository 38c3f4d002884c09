"""The user's own machine as data: what a journal records, and what a diagram draws."""

from collections.abc import Iterator
from typing import Any, Literal

from attrs import frozen

from toolstate.states.messages import Call, ToolSpec
from toolstate.states.record import Record

MoveKind = Literal["after", "choose", "answer", "exhausted"]


@frozen
class PhaseSpec(Record):
    name: str
    instructions: str = ""
    tools: tuple[str, ...] = ()
    enter: tuple[Call, ...] = ()
    output: dict[str, Any] | None = None
    model: str | None = None


@frozen
class MoveSpec(Record):
    sources: tuple[str, ...]
    dest: str
    kind: MoveKind
    tool: str | None = None  # whose call takes the move
    description: str | None = None  # with choose
    conditional: bool = False  # it has a `when`


@frozen
class WorkflowSpec(Record):
    phases: tuple[PhaseSpec, ...]  # a run starts in the first
    moves: tuple[MoveSpec, ...] = ()
    tools: tuple[ToolSpec, ...] = ()  # all that the phases list

    def moves_from(self, phase: str | None) -> Iterator[MoveSpec]:
        return (move for move in self.moves if phase in move.sources)

    def prerequisites(self) -> dict[str, frozenset[str]]:
        """For each phase that can be reached, the tools that caused a move on every way there."""
        start = self.phases[0].name
        needed, changed = {start: frozenset[str]()}, [start]
        while changed:
            source = changed.pop()
            for move in self.moves_from(source):
                way = needed[source] | ({move.tool or ""} if move.kind == "after" else set())
                common = needed.get(move.dest, way) & way
                if needed.get(move.dest) != common:
                    needed[move.dest] = common
                    changed.append(move.dest)
        return needed
