"""Which calls of a run belong in its routine, and what the record says about each."""

from collections import defaultdict
from typing import Any

from attrs import define, evolve, field

from toolstate.engine.compiling.python import quoted
from toolstate.engine.journal.redaction import PLACEHOLDER
from toolstate.states import events as ev
from toolstate.states.call_tree import CallTree
from toolstate.states.messages import Result, ToolSpec
from toolstate.states.nesting import nested_runs
from toolstate.states.origins import Flow, Given, Joined, Path, Reused, Source, origins, reused_in
from toolstate.states.progress import entry_of
from toolstate.states.run import OrchestrationState
from toolstate.states.values import as_text

# These moves only steer the model, so a routine loses nothing by them unless they have a `when`.
_STEERING = ("start", "renamed", "choose", "answer", "exhausted")


@define
class PlannedCall:
    entry: Result
    spec: ToolSpec
    arguments: dict[str, Flow]  # Their only sources are earlier planned calls.
    phase: str | None
    asks_a_model: bool
    # A gate is a point at which the workflow let the run go on, for a reason that a journal does
    # not hold. Each is given as a sentence that says what happened there.
    gates_before: list[str]
    gate: str | None  # This gate judged the call's own result.
    moved: bool  # The call caused a move, which a result of False would not have done.


@define
class RoutinePlan:
    redacted: bool
    steps: dict[int, PlannedCall] = field(factory=dict)  # The key is the index of the call.
    failed: int = 0
    unfinished: int = 0


@define
class _Gates:
    """The gates of a run's way through its workflow, by the index of a call."""

    before: dict[int, list[str]] = field(factory=lambda: defaultdict(list))
    after: dict[int, str] = field(factory=dict)
    moved: set[int] = field(factory=set)


def plan_of(run: OrchestrationState) -> RoutinePlan:
    """The run's own calls that succeeded, but for the model's choices of a phase."""
    header, tree = run.events[0] if run.events else None, CallTree(run)
    plan, gates = RoutinePlan(isinstance(header, ev.Started) and header.redacted), _gates(tree)
    passed: list[str] = []  # These gates lie between the last planned call and the next.
    for index, flows in origins(run).items():
        call = tree.at((index,))
        if (entry := call.entry) is None:
            plan.unfinished += 1
            continue
        if call.by is None:  # The result was obtained elsewhere.
            continue
        passed += gates.before[index]
        moves = call.setup.workflow.moves if call.setup and call.setup.workflow else ()
        if not entry.success:
            plan.failed += 1
        if not entry.success or any(m.kind == "choose" and m.tool == entry.tool for m in moves):
            if index in gates.after:
                passed.append(gates.after[index])
            continue
        nested = nested_runs(run).get(index)
        plan.steps[index] = PlannedCall(
            entry,
            call.spec or ToolSpec(entry.tool, "", {}),
            {
                name: Given(entry.arguments[name], True)
                if _is_broken(run, flow)
                else _within(plan, run, flow)
                for name, flow in flows.items()
                if name in entry.arguments
            },
            call.phase,
            bool(nested and nested.usage.requests),
            passed,
            gates.after.get(index),
            index in gates.moved,
        )
        passed = []
    return plan


def _gates(tree: CallTree) -> _Gates:
    """Take the tree through its run. A `when` that said no is a gate too."""
    gates, top = _Gates(), tree.branches[()]

    def has_when(kind: str, tool: str | None = None) -> bool:
        moves = top.setup.workflow.moves_from(top.phase) if top.setup and top.setup.workflow else ()
        return any(m.conditional and m.kind == kind and tool in (None, m.tool) for m in moves)

    for number, event in enumerate(tree.run.events, 1):
        passed, phase = gates.before[len(top.calls)], _named(top.phase)
        match event:
            case _ if event.within:
                pass
            case ev.Replied(reply) if reply.calls or event.discarded:
                pass
            case ev.Replied() | ev.Said() if has_when("answer"):
                passed.append(f"A move's `when` judged the answer in the phase {phase}.")
            case ev.Stayed(index=int(index)):
                why = "no move's condition held" if event.move is None else "a move set its data"
                tool = _named(top.calls[index].tool)
                gates.after[index] = (
                    f"The run stayed in the phase {phase}, because {why} for {tool}."
                )
            case ev.Entered(index=index, cause=cause):
                name = None if index is None else top.calls[index].tool
                went = f"The run went on to the phase {_named(event.phase)}"
                if index is not None and has_when(cause, name):
                    gates.after[index] = f"{went}, after a move's `when` judged {_named(name)}."
                elif index is not None and cause == "after":
                    gates.moved.add(index)
                elif cause not in _STEERING or (cause == "exhausted" and has_when(cause)):
                    passed.append(f"{went}, by a move of the kind {_named(cause)}.")
        tree.advance(number)
    return gates


def _named(name: str | None) -> str:
    return quoted(str(name))


def value_at(value: Any, path: Path) -> Any:
    for step in path:
        value = value[step]
    return value


def _recorded(run: OrchestrationState, source: Source) -> Any:
    entry = entry_of(run, source.index)
    return value_at(entry and entry.result, source.path)


def _is_broken(run: OrchestrationState, flow: Flow) -> bool:
    """Whether redaction has cut into a reference."""
    match flow:
        case Reused(source):
            try:
                _recorded(run, source)
            except (LookupError, TypeError):
                return True
        case Joined(pieces):
            return any(
                _is_broken(run, piece)
                or (isinstance(piece, Reused) and isinstance(rest, str) and _goes_on_hidden(rest))
                for piece, rest in zip(pieces, (*pieces[1:], ""), strict=True)
                if not isinstance(piece, str)
            )
        case dict() | list():
            items = flow.values() if isinstance(flow, dict) else flow
            return any(_is_broken(run, item) for item in items)
    return False


def _goes_on_hidden(text: str) -> bool:
    return bool(PLACEHOLDER.match(text.removeprefix(".")))


def _within(plan: RoutinePlan, run: OrchestrationState, flow: Flow) -> Flow:
    """A value from a call that is no step must come from the routine's caller."""
    if all(reused.source.index in plan.steps for reused in reused_in(flow)):
        return flow
    match flow:
        case Reused(source):
            ours = [rival for rival in flow.rivals if rival.index in plan.steps]
            if ours:
                return evolve(flow, source=ours[0], rivals=tuple(ours[1:]))
            return Given(_recorded(run, source), True)
        case Joined(pieces):
            parts: list[Any] = [p if isinstance(p, str) else _within(plan, run, p) for p in pieces]
            for at, part in enumerate(parts):
                if isinstance(part, Given) and isinstance(part.value, dict | list | bool | None):
                    parts[at] = Given(as_text(part.value), True)
            return Joined(tuple(parts))
        case dict():
            return {key: _within(plan, run, item) for key, item in flow.items()}
        case list():
            return [_within(plan, run, item) for item in flow]
    return flow
