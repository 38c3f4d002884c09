"""Which phases and moves of a workflow some runs have reached."""

from collections import Counter
from collections.abc import Iterator

from attrs import define, field, frozen

from toolstate.states import events as ev
from toolstate.states.call_tree import CallTree
from toolstate.states.progress import RunData
from toolstate.states.workflow import WorkflowSpec


@frozen
class Way:
    """A move from one source. It names the same move in any version of a workflow."""

    source: str
    dest: str | None
    kind: str
    name: str | None  # This names the tool, the signal or the timer.
    rank: int = 0  # So many earlier moves differ from this one in their `when` or `set` alone.


def ways(workflow: WorkflowSpec) -> list[list[Way]]:
    """For each move of the workflow, a way from each of its sources."""
    found: list[list[Way]] = []
    ranks: dict[object, int] = {}
    for move in workflow.moves:
        found.append([])
        for source in move.sources:
            facts = source, move.dest, move.kind, None if move.kind == "choose" else move.name
            ranks[facts] = ranks.get(facts, -1) + 1
            found[-1].append(Way(*facts, ranks[facts]))
    return found


def ways_taken(run: RunData) -> Iterator[Way]:
    """The moves of the top run, in order. Some have no position in a workflow, as an operator's."""
    tree = CallTree(run)
    top, told = tree.branches[()], False
    for number, event in enumerate(run.events):
        match event:
            case _ if event.within:
                pass
            case ev.Entered() | ev.Stayed() | ev.Replied() | ev.Said() if event.move is not None:
                tree.advance(number)
                listed = ways(top.setup.workflow) if top.setup and top.setup.workflow else []
                yield from (way for way in listed[event.move] if way.source == top.phase)
                # An answer holds its own move, and the entry that follows is the same move.
                told = event.get("next_phase") is not None
            case ev.Entered(dest, cause, index):
                tree.advance(number)
                if not told and top.phase is not None and cause not in ("start", "renamed"):
                    by_a_call = cause == "after" and index is not None
                    yield Way(
                        top.phase, dest, cause, top.calls[index or 0].tool if by_a_call else None
                    )
                told = False


@define
class Traffic:
    """How many runs took each way, entered each phase, and rest in each phase."""

    runs: int = 0
    took: Counter[Way] = field(factory=Counter)
    entered: Counter[str] = field(factory=Counter)
    resting: Counter[str] = field(factory=Counter)

    def add(self, run: RunData) -> None:
        self.runs += 1
        self.took.update(dict.fromkeys(ways_taken(run), 1))
        self.entered.update(dict.fromkeys(run.phases, 1))
        self.resting.update(run.phases[-1:])

    def unreached(self, workflow: WorkflowSpec) -> tuple[list[str], list[int]]:
        """The names of the phases that no run entered, and the positions of the untaken moves."""
        phases = [phase.name for phase in workflow.phases if not self.entered[phase.name]]
        moves = enumerate(ways(workflow))
        return phases, [at for at, each in moves if not any(self.took[way] for way in each)]
