"""The user's own machine as data: what a journal records, and what a diagram draws."""

from typing import Any, Literal

from attrs import field, frozen

from toolstate.states.messages import Call, ToolSpec
from toolstate.states.record import Record

MoveKind = Literal[
    "after", "failed", "choose", "answer", "exhausted", "leave", "cancel", "signal", "timeout"
]
CauseKind = Literal[MoveKind, "message", "operator"]


@frozen
class Cause(Record):
    """Something that has happened, and that a move may follow from."""

    kind: CauseKind
    name: str | None = None  # This names the tool, signal or timer, or an operator's phase.
    index: int | None = None  # The value is then in the entry of this call.
    value: Any = None

    @property
    def trigger(self) -> str:
        return trigger_of(self.kind, self.name)


def trigger_of(kind: str, name: str | None) -> str:
    """The name of an event in the workflow's machine, such as "after verify"."""
    return kind if name is None else f"{kind} {name}"


@frozen
class PhaseSpec(Record):
    name: str
    instructions: str = ""
    tools: tuple[str, ...] = ()
    enter: tuple[Call, ...] = ()
    output: dict[str, Any] | None = None
    model: str | None = None
    bind: dict[str, Any] = field(factory=dict)  # This maps a parameter to a field of the data.
    private: tuple[str, ...] = ()
    say: str | None = None  # This is empty if a function of the data gives the text.
    final: bool = False
    form: str | None = None  # The phase is a form for this tool.


@frozen
class MoveSpec(Record):
    sources: tuple[str, ...]
    dest: str | None  # A move with no destination changes the data and stays.
    kind: MoveKind
    tool: str | None = None  # A call of this tool takes the move.
    description: str | None = None  # The model reads this about a choice.
    conditional: bool = False  # The move has a `when`.
    signal: str | None = None
    timeout: float | None = None  # This is in seconds.

    @property
    def name(self) -> str | None:
        """The tool, signal or timer that takes the move."""
        return (self.tool or self.signal) if self.timeout is None else f"{self.timeout:.12g} s"

    @property
    def trigger(self) -> str:
        return trigger_of(self.kind, self.name)


@frozen
class WorkflowSpec(Record):
    phases: tuple[PhaseSpec, ...]  # A run starts in the first.
    moves: tuple[MoveSpec, ...] = ()
    tools: tuple[ToolSpec, ...] = ()  # These are all that the phases list.
    data: dict[str, Any] | None = None  # This is the schema of the data.

    def phase(self, name: str | None) -> PhaseSpec | None:
        return next((phase for phase in self.phases if phase.name == name), None)

    def moves_from(self, phase: str | None) -> list[MoveSpec]:
        return [move for move in self.moves if phase in move.sources]

    def reached_from(self, phase: str, *, without: str | None = None) -> set[str]:
        """`phase`, and all that moves lead to from it without using a certain trigger."""
        found, unexplored = {phase}, [phase]
        while unexplored:
            for move in self.moves_from(unexplored.pop()):
                if move.dest is not None and move.dest not in found and move.trigger != without:
                    found.add(move.dest)
                    unexplored.append(move.dest)
        return found

    def gates(self) -> dict[str, set[Cause]]:
        """For each phase, the calls and the signals that cause a move on every way to it."""
        gates: dict[str, set[Cause]] = {phase.name: set() for phase in self.phases}
        for cause in {Cause(m.kind, m.name) for m in self.moves if m.kind in ("after", "signal")}:
            for name in gates.keys() - self.reached_from(
                self.phases[0].name, without=cause.trigger
            ):
                gates[name].add(cause)
        return gates
