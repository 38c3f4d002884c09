"""The user's own state machine. This file checks its table, and `transitions` runs it."""

from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

from attrs import define, frozen
from transitions import Machine, State

from toolstate.engine.data import DataType
from toolstate.engine.forms.form import Form
from toolstate.engine.phases import Move, Phase, listed, seconds
from toolstate.states.errors import BadArguments, BadRule, BadValue, UsageError
from toolstate.states.messages import ToolSpec
from toolstate.states.table import Cursor
from toolstate.states.values import brief
from toolstate.states.workflow import MoveSpec, WorkflowSpec
from toolstate.tools.failures import words_of
from toolstate.tools.registry import ToolRegistry
from toolstate.tools.rules import takes
from toolstate.tools.tool import Tool

_MENU = (
    "Answer briefly. You cannot carry out a request yourself, so never say that you have. "
    "Ask which of these the user wants, unless the message is about something else:"
)


@frozen
class Choice:
    """A move that the model may choose. The model sees it as the tool `go_to_<dest>`."""

    dest: str
    spec: ToolSpec


class MoveResult(NamedTuple):
    """The position of the move that a trigger takes, where it leads, and what it changes."""

    move: int | None = None
    dest: str | None = None
    data: dict[str, Any] | None = None


@define
class Judgement(Cursor):
    """The machine's answer to one trigger. The functions give fresh copies for the user's rules."""

    value: Callable[[], Any]
    data: Callable[[], Any]
    position: int | None = None  # The move that was taken has this place in the table.


class Workflow:
    """Phases, of which the first is where a run starts, and moves, of which the first that matches
    is taken. `data` is the record type of what a run remembers."""

    def __init__(
        self, phases: Iterable[Phase], moves: Iterable[Move] = (), *, data: Any = None
    ) -> None:
        self.phases: tuple[Phase, ...] = listed("phases", phases, Phase, "Phases")
        self.moves: tuple[Move, ...] = listed("moves", moves, Move, "Moves")
        self.data, self._data = data, None if data is None else DataType(data)
        if not self.phases:
            raise UsageError("a workflow needs at least one phase")
        [(name, count)] = Counter(phase.name for phase in self.phases).most_common(1)
        if count > 1:
            raise UsageError(f"two phases are named {name}")
        self._phases = {phase.name: phase for phase in self.phases}
        self._forms = {each.name: each for each in self.phases if isinstance(each, Form)}
        self._listed = self._all_tools()
        self._spec = WorkflowSpec(
            tuple([phase._spec for phase in self.phases]),
            tuple(map(self._move_spec, self.moves)),
            tuple([tool._spec for tool in self._listed.values()]),
            self._data.schema if self._data else None,
        )
        start = self.phases[0].name
        if unreached := self._phases.keys() - self._spec.reached_from(start):
            raise UsageError(f"no moves lead from {start} to the phase {min(unreached)}")
        self._gates = self._spec.gates()
        self._choices = {phase.name: self._choices_of(phase) for phase in self.phases}
        self._check_offers(lambda name: name not in self._listed)
        self._check_data()
        # The machine has no queue and no model of its own, so threads can share it without a lock.
        self._machine = Machine(
            model=None,
            states=[State(phase.name, final=phase.final) for phase in self.phases],
            initial=start,
            auto_transitions=False,
        )
        for position, spec in enumerate(self._spec.moves):
            holds, take = partial(_holds, self.moves[position]), partial(_take, position)
            self._machine.add_transition(
                spec.trigger, list(spec.sources), spec.dest, holds, after=take
            )

    @classmethod
    def of_forms(cls, forms: Iterable[Form], *, data: Any = None) -> "Workflow":
        """A first phase, `menu`, that leads to each form and back. A form leads to each other."""
        given: tuple[Form, ...] = listed("of_forms", forms, Form, "Forms")
        if not given:
            raise UsageError("of_forms needs at least one form")
        offers = "; ".join(form._job for form in given)
        menu = Phase("menu", f"{_MENU} {offers}.")
        moves = [Move("*", form.name, choose=form._job) for form in given]
        moves += [Move(form.name, "menu", after=form.tool.name) for form in given]
        moves.append(Move([form.name for form in given], "menu", on="leave"))
        return cls([menu, *given], moves, data=data)

    def prerequisites(self, tool: str | Callable[..., Any]) -> set[str]:
        """The tools that, on every path, must have caused an `after` move before `tool` can run."""
        name = tool if isinstance(tool, str) else getattr(tool, "name", None)
        name = name or getattr(tool, "__name__", repr(tool))
        if name not in self._listed:
            known = brief(", ".join(self._listed), 500) or "none"
            raise UsageError(f"no phase lists a tool named {name!r}; they list: {known}")
        gates = set.intersection(*[self._gates[p.name] for p in self.phases if name in p.tools])
        return {gate.name for gate in gates if gate.kind == "after" and gate.name}

    def __repr__(self) -> str:
        return f"<Workflow {brief(', '.join(self._phases))}>"

    def _repr_html_(self) -> Any:
        return self._spec._repr_html_()  # type: ignore[attr-defined]

    def _move(
        self, phase: str, trigger: str, value: Callable[[], Any], data: dict[str, Any] | None
    ) -> MoveResult:
        """What a trigger leads to. Raises BadRule."""
        judgement, event = (
            Judgement(phase, value, partial(self._typed, data)),
            self._machine.events.get(trigger),
        )
        if event is None or phase not in event.transitions:
            return MoveResult()
        event.trigger(judgement, judgement)
        if judgement.position is None:
            return MoveResult()
        move = self.moves[judgement.position]
        if move.set is None or self._data is None:
            return MoveResult(judgement.position, move.dest)
        name = f"the set of {move._name}"
        try:
            changes = self._data.changes(data or {}, _ruling(name, move.set, judgement))
        except (BadArguments, BadValue) as error:
            raise BadRule(f"{name} does not fit the data: {error}") from None
        return MoveResult(judgement.position, move.dest, changes or None)

    def _is_open(self, phase: str, choice: str, data: dict[str, Any] | None) -> bool:
        """Whether the `when` of a choice lets the model see it."""
        judgement = Judgement(phase, lambda: None, partial(self._typed, data))
        return bool(self._machine.events[f"choose {choice}"].trigger(judgement, judgement))

    def _typed(self, data: dict[str, Any] | None) -> Any:
        return self._data.build(data) if self._data else None

    def _check_with(self, own: ToolRegistry) -> None:
        """Check the workflow against the tools that an engine offers in every phase."""
        for phase in self.phases:
            names = [*[tool.name for tool in phase.tools], *self._choices[phase.name]]
            if shared := [name for name in names if name in own]:
                raise UsageError(
                    f"{shared[0]} belongs to the phase {phase.name}, so the engine cannot list it "
                    "too: it would run in every phase"
                )
        self._check_offers(own.__contains__)

    def _check_offers(self, is_everywhere: Callable[[str], bool]) -> None:
        for phase, spec in zip(self.phases, self._spec.phases, strict=True):
            moves = self._spec.moves_from(phase.name)
            uses = [
                (f"the move to {move.dest or phase.name} waits for", move.tool) for move in moves
            ]
            uses += [("enter calls", call.name) for call in spec.enter]
            uses += [("require names", name) for name in phase.require]
            for use, name in uses:
                if name is None or name in phase.tools or name in self._choices[phase.name]:
                    continue
                if not is_everywhere(name):
                    raise UsageError(
                        f"phase {phase.name}: {use} {name}, which is not on offer there"
                    )

    def _check_data(self) -> None:
        fields = self._data.fields if self._data else []
        users = [m._name for m in self.moves if m.set or (m.when and not takes(m.when, 1))]
        for phase in self.phases:
            if phase.bind or any(map(callable, (phase.instructions, phase.enter, phase.say))):
                users.append(f"the phase {phase.name}")
        if users and not fields:
            raise UsageError(
                f"{users[0]} uses the data, and there is none: pass Workflow(data=...)"
            )
        for phase in self.phases:
            taken = {name for t in phase.tools for name in t.parameters.get("properties", ())}
            for parameter, name in phase.bind.items():
                binds = f"phase {phase.name}: bind names"
                if name not in fields:
                    raise UsageError(
                        f"{binds} the field {name}, and the data has {', '.join(fields)}"
                    )
                if parameter not in taken:
                    raise UsageError(
                        f"{binds} the parameter {parameter}, which none of its tools has"
                    )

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
            sources = [
                each.name for each in self.phases if each.name != move.dest and not each.final
            ]
        for name in (*sources, move.dest):
            if name is not None and name not in self._phases:
                known = brief(", ".join(self._phases), 500)
                raise UsageError(f"a move names {name!r}, which is no phase; there are: {known}")
        if final := [name for name in sources if self._phases[name].final]:
            raise UsageError(f"the phase {final[0]} is final, so {move._name} cannot start there")
        return MoveSpec(
            tuple(dict.fromkeys(sources)),
            move.dest,
            move._kind,
            f"go_to_{move.dest}" if move._kind == "choose" else move.after or move.failed,
            move.choose,
            move.when is not None,
            move.signal,
            None if move.timeout is None else seconds("timeout", move.timeout),
        )

    def _choices_of(self, phase: Phase) -> dict[str, Choice]:
        choices: dict[str, Choice] = {}
        for move in self._spec.moves_from(phase.name):
            if move.kind != "choose" or move.tool is None or move.dest is None:
                continue
            if move.tool in self._listed:
                raise UsageError(
                    f"{move.tool} names both a tool and the choice of a move: rename one"
                )
            nothing = {"type": "object", "properties": {}, "additionalProperties": False}
            spec = ToolSpec(
                move.tool, move.description or "", nothing, None, True, references=False
            )
            choices.setdefault(move.tool, Choice(move.dest, spec))
        return choices


def _holds(move: Move, judgement: Judgement) -> bool:
    if move.when is None:
        # A check that has said False must not open the way just because it did not raise.
        leaves = move.after is not None and move.dest not in (None, judgement.state)
        return not (leaves and judgement.value() is False)
    name = f"the when of {move._name}"
    answer = _ruling(name, move.when, judgement)
    if answer is not None and not isinstance(answer, bool):
        raise BadRule(f"{name} returned {brief(repr(answer))}, and not True, False or None")
    return answer is True


def _take(position: int, judgement: Judgement) -> None:
    judgement.position = position


def _ruling(name: str, rule: Callable[..., Any], judgement: Judgement) -> Any:
    if takes(rule, 1):
        return ruled(name, lambda: rule(judgement.value()))
    return ruled(name, lambda: rule(judgement.value(), judgement.data()))


def ruled(name: str, rule: Callable[[], Any]) -> Any:
    """What one of the workflow's functions returns. If it raises, this raises BadRule."""
    try:
        return rule()
    except Exception as error:
        raise BadRule(f"{name} raised {type(error).__name__}: {words_of(error)}") from None
