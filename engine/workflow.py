"""The user's own state machine: phases, and the moves between them."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal

from attrs import field, frozen
from transitions import Machine

from toolstate.engine.models.protocol import Model
from toolstate.engine.replies.interpret import read_arguments
from toolstate.engine.replies.output import OutputType
from toolstate.states.errors import UsageError, expect
from toolstate.states.messages import Call
from toolstate.states.table import Cursor
from toolstate.states.values import brief
from toolstate.states.workflow import MoveKind, MoveSpec, PhaseSpec, WorkflowSpec
from toolstate.tools.registry import ToolRegistry
from toolstate.tools.rules import check_takes
from toolstate.tools.tool import Tool, is_async


class Phase:
    """One job for the model, with the tools that it may use for it.

    `enter` lists calls that are made on each entry. `output`, `require`, `model` and `guided`
    replace the engine's.
    """

    def __init__(
        self,
        name: str,
        instructions: str = "",
        *,
        tools: Iterable[Callable[..., Any]] = (),
        enter: Iterable[Call] = (),
        output: Any = None,
        require: Iterable[str] = (),
        model: Model | None = None,
        guided: bool | None = None,
    ) -> None:
        if not isinstance(name, str) or name.strip() in ("", "*", "="):
            raise UsageError(f"{brief(repr(name))} cannot name a phase")
        expect(f"phase {name}: instructions", instructions, str, "text")
        expect(f"phase {name}: model", model, Model | None, "a model")
        expect(f"phase {name}: guided", guided, bool | None, "True, False or None")
        self.name, self.instructions, self.model, self.guided = name, instructions, model, guided
        self.tools, self.output = ToolRegistry(tools), output
        self.require: tuple[str, ...] = _listed(f"phase {name}: require", require, str, "names")
        calls = _listed(f"phase {name}: enter", enter, Call, "calls, made with call()")
        self.enter = tuple(map(read_arguments, calls))
        for call in self.enter:
            if call.problem:
                raise UsageError(f"phase {name}: wrong arguments for {call.name}: {call.problem}")
        self._output = None if output is None else OutputType(output)

    def __repr__(self) -> str:
        return f"<Phase {self.name}, tools: {brief(', '.join(t.name for t in self.tools))}>"


@frozen
class Move:
    """A way from `source` (a name, a list of names or "*") to `dest`, with exactly one trigger.

    It is taken `after` a tool has succeeded, when the model wants to `choose` what the text
    describes, or `on` an answer or exhaustion. `when` gets the result, the answer or the reason.
    """

    source: str | Sequence[str]
    dest: str
    after: str | None = field(default=None, kw_only=True)
    choose: str | None = field(default=None, kw_only=True)
    on: Literal["answer", "exhausted"] | None = field(default=None, kw_only=True)
    when: Callable[[Any], object] | None = field(default=None, kw_only=True)

    def __attrs_post_init__(self) -> None:
        name = f"the move from {self.source} to {self.dest}"
        if not _listed(f"{name}: source", self.source, str, "names"):
            raise UsageError(f"{name} has no source")
        expect(f"{name}: dest", self.dest, str, "a phase's name")
        expect(f"{name}: after", self.after, str | None, "a tool's name")
        expect(f"{name}: choose", self.choose, str | None, "text for the model")
        if (self.after, self.choose, self.on).count(None) != 2:
            raise UsageError(f"{name} needs exactly one trigger: after, choose or on")
        if self.on not in (None, "answer", "exhausted"):
            raise UsageError(f'{name}: on takes "answer" or "exhausted", not {self.on!r}')
        if self.when is not None and (not callable(self.when) or is_async(self.when)):
            raise UsageError(f"{name}: when takes a plain function, not {brief(repr(self.when))}")
        check_takes(f"{name}: when", self.when, "result")
        if self.when is not None and self.choose is not None:
            raise UsageError(f"{name}: a choice has no result for when to judge")


@frozen
class GoTo:
    """The function of the tool by which the model chooses a move."""

    dest: str

    def __call__(self) -> str:
        return f"You are now in {self.dest}."


class Workflow:
    """Phases, of which the first is where a run starts, and moves, of which the first that matches
    is taken."""

    def __init__(self, phases: Iterable[Phase], moves: Iterable[Move] = ()) -> None:
        self.phases: tuple[Phase, ...] = _listed("phases", phases, Phase, "Phases")
        self.moves: tuple[Move, ...] = _listed("moves", moves, Move, "Moves")
        if not self.phases:
            raise UsageError("a workflow needs at least one phase")
        [(name, count)] = Counter(phase.name for phase in self.phases).most_common(1)
        if count > 1:
            raise UsageError(f"two phases are named {name}")
        self._phases = {phase.name: phase for phase in self.phases}
        self._listed = self._all_tools()
        self._spec = WorkflowSpec(
            tuple(map(_phase_spec, self.phases)),
            tuple(map(self._move_spec, self.moves)),
            tuple([tool._spec for tool in self._listed.values()]),
        )
        self._prerequisites = self._spec.prerequisites()
        for name in self._phases:
            if name not in self._prerequisites:
                raise UsageError(f"no moves lead from {self.phases[0].name} to the phase {name}")
        self._offers = {phase.name: self._offer(phase) for phase in self.phases}
        self._check_offers(lambda name: name not in self._listed)
        self._machine = Machine(
            model=None,
            states=list(self._phases),
            initial=self.phases[0].name,
            auto_transitions=False,
            ignore_invalid_triggers=True,
        )
        for move, spec in zip(self.moves, self._spec.moves, strict=True):
            condition = _as_condition(move.when) if move.when else None
            trigger = f"after {spec.tool}" if spec.tool else f"on {spec.kind}"
            self._machine.add_transition(trigger, list(spec.sources), spec.dest, condition)

    def prerequisites(self, tool: str | Callable[..., Any]) -> set[str]:
        """The tools that, on every path, must have caused an `after` move before `tool` can run."""
        name = tool if isinstance(tool, str) else getattr(tool, "name", None)
        name = name or getattr(tool, "__name__", repr(tool))
        if name not in self._listed:
            known = brief(", ".join(self._listed), 500) or "none"
            raise UsageError(f"no phase lists a tool named {name!r}; they list: {known}")
        needs = [self._prerequisites[each.name] for each in self.phases if name in each.tools]
        return set(frozenset.intersection(*needs))

    def __repr__(self) -> str:
        return f"<Workflow {brief(', '.join(self._phases))}>"

    def _repr_html_(self) -> Any:
        return self._spec._repr_html_()  # type: ignore[attr-defined]

    def _next(self, phase: str, trigger: str, value: Callable[[], Any]) -> str | None:
        """Where "after TOOL", "on answer" or "on exhausted" leads. Raises what `when` raises."""
        cursor, event = Cursor(phase), self._machine.events.get(trigger)
        ways = event.transitions.get(phase) if event else None
        if ways and not ways[0].conditions:  # running the machine would cost more than the move
            return str(ways[0].dest)
        moved = event and ways and event.trigger(cursor, value)
        return cursor.state if moved else None

    def _check_with(self, own: ToolRegistry) -> None:
        """Check the workflow against the tools that an engine offers in every phase."""
        for phase, offer in self._offers.items():
            if shared := [name for name in offer if name in own]:
                raise UsageError(
                    f"{shared[0]} belongs to the phase {phase}, so the engine cannot list it too: "
                    "it would run in every phase"
                )
        self._check_offers(own.__contains__)

    def _check_offers(self, is_everywhere: Callable[[str], bool]) -> None:
        for phase in self.phases:
            moves = self._spec.moves_from(phase.name)
            uses = [(f"the move to {move.dest} waits for", move.tool) for move in moves]
            uses += [("enter calls", call.name) for call in phase.enter]
            uses += [("require names", name) for name in phase.require]
            for use, name in uses:
                if name is None or name in self._offers[phase.name] or is_everywhere(name):
                    continue
                raise UsageError(f"phase {phase.name}: {use} {name}, which is not on offer there")

    def _all_tools(self) -> dict[str, Tool]:
        found: dict[str, Tool] = {}
        for phase in self.phases:
            for tool in phase.tools:
                first = found.setdefault(tool.name, tool)
                if (first.fn, first._spec) != (tool.fn, tool._spec):
                    raise UsageError(
                        f"two tools are named {tool.name}: rename one with tool(name=...)"
                    )
        return found

    def _move_spec(self, move: Move) -> MoveSpec:
        sources = [move.source] if isinstance(move.source, str) else list(move.source)
        if sources == ["*"]:
            sources = [name for name in self._phases if name != move.dest]
        for name in (*sources, move.dest):
            if name not in self._phases:
                known = brief(", ".join(self._phases), 500)
                raise UsageError(f"a move names {name!r}, which is no phase; there are: {known}")
        kind: MoveKind = move.on or ("choose" if move.after is None else "after")
        tool = f"go_to_{move.dest}" if kind == "choose" else move.after
        distinct = tuple(dict.fromkeys(sources))
        return MoveSpec(distinct, move.dest, kind, tool, move.choose, move.when is not None)

    def _offer(self, phase: Phase) -> dict[str, Tool]:
        offer = {tool.name: tool for tool in phase.tools}
        for move in self._spec.moves_from(phase.name):
            if move.kind == "choose" and (name := str(move.tool)) in self._listed:
                raise UsageError(f"{name} names both a tool and the choice of a move: rename one")
            if move.kind == "choose" and name not in offer:
                nothing = {"type": "object", "properties": {}, "additionalProperties": False}
                about, go = move.description or "", GoTo(move.dest)
                offer[name] = Tool(name, about, nothing, go, read_only=True, references=False)
        return offer


def _phase_spec(phase: Phase) -> PhaseSpec:
    return PhaseSpec(
        phase.name,
        phase.instructions,
        tuple([tool.name for tool in phase.tools]),
        phase.enter,
        phase._output.schema if phase._output else None,
        phase.model.name if phase.model else None,
    )


def _as_condition(when: Callable[[Any], object]) -> Callable[[Callable[[], Any]], bool]:
    """Each `when` gets a value of its own, and `transitions` takes nothing but True for a yes."""
    return lambda value: bool(when(value()))


def _listed(name: str, given: Any, kind: type, wanted: str) -> tuple[Any, ...]:
    items = tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)
    if not all(isinstance(item, kind) for item in items):
        raise UsageError(f"{name} takes a list of {wanted}, not {brief(repr(given))}")
    return items
