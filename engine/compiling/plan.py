"""Which calls of a run belong in its routine, and what the record says about each."""

from typing import Any

from attrs import define, evolve, field

from toolstate.engine.compiling.python import quoted
from toolstate.engine.journal.redaction import PLACEHOLDER
from toolstate.states import events as ev
from toolstate.states.messages import Result, ToolSpec
from toolstate.states.nesting import nested_runs
from toolstate.states.origins import Flow, Given, Joined, Path, Source, Taken, origins, taken_in
from toolstate.states.progress import entry_of
from toolstate.states.run import OrchestrationState
from toolstate.states.values import as_text

# These moves only steer the model, so a routine loses nothing by them unless they have a `when`.
_STEERING = ("start", "choose", "answer", "exhausted")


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
class Plan:
    redacted: bool
    steps: dict[int, PlannedCall] = field(factory=dict)  # The key is the index of the call.
    failed: int = 0
    unfinished: int = 0


@define
class _Course:
    """How a run went through its workflow. A text key is a call's id, and a number its index."""

    asked: dict[str, tuple[ev.Configured, str | None]] = field(factory=dict)
    gates_before: dict[str, list[str]] = field(factory=dict)
    gates: dict[int, str] = field(factory=dict)
    moved: set[int] = field(factory=set)


def plan_of(run: OrchestrationState) -> Plan:
    """The run's own calls that succeeded, but for the model's choices of a phase."""
    header = run.events[0] if run.events else None
    plan, course = Plan(isinstance(header, ev.Started) and header.redacted), _course_of(run)
    passed: list[str] = []  # These gates lie between the last planned call and the next.
    for index, flows in origins(run).items():
        if (entry := entry_of(run, index)) is None:
            plan.unfinished += 1
            continue
        if entry.imported or entry.call_id not in course.asked:  # It was obtained elsewhere.
            continue
        setup, phase = course.asked[entry.call_id]
        passed += course.gates_before.get(entry.call_id, ())
        moves = setup.workflow.moves if setup.workflow else ()
        if not entry.success:
            plan.failed += 1
        if not entry.success or any(m.kind == "choose" and m.tool == entry.tool for m in moves):
            if index in course.gates:
                passed.append(course.gates[index])
            continue
        specs = (spec for spec in setup.specs if spec.name == entry.tool)
        nested = nested_runs(run).get(index)
        plan.steps[index] = PlannedCall(
            entry,
            next(specs, ToolSpec(entry.tool, "", {})),
            {
                name: Given(entry.arguments[name], True)
                if _is_broken(run, flow)
                else _within(plan, run, flow)
                for name, flow in flows.items()
                if name in entry.arguments
            },
            phase,
            bool(nested and nested.usage.requests),
            passed,
            course.gates.get(index),
            index in course.moved,
        )
        passed = []
    return plan


def _course_of(run: OrchestrationState) -> _Course:
    """A `when` that said no is as much a gate as one that said yes."""
    course, setup, phase = _Course(), ev.Configured(""), None
    passed: list[str] = []  # These gates come before the next call that is asked for.

    def has_when(kind: str, tool: str | None = None) -> bool:
        moves = setup.workflow.moves_from(phase) if setup.workflow else ()
        return any(m.conditional and m.kind == kind and tool in (None, m.tool) for m in moves)

    for event in run.events:
        match event:
            case _ if event.within:
                pass
            case ev.Configured():
                setup = event
            case ev.Replied(reply) if reply.calls and not event.discarded:
                course.asked |= {call.id: (setup, phase) for call in reply.calls}
                course.gates_before[reply.calls[0].id], passed = passed, []
            case ev.Replied() if not event.discarded and has_when("answer"):
                passed.append(f"A move's `when` judged the answer in the phase {_named(phase)}.")
            case ev.Stayed(index=int(index)):
                course.gates[index] = (
                    f"The run stayed in the phase {_named(phase)}, because no move's condition "
                    f"held for {_named(run.execution_history[index].tool)}."
                )
            case ev.Entered(index=index, cause=cause):
                tool = None if index is None else run.execution_history[index].tool
                went = f"The run went on to the phase {_named(event.phase)}"
                if index is not None and has_when(cause, tool):
                    course.gates[index] = f"{went}, after a move's `when` judged {_named(tool)}."
                elif index is not None and cause == "after":
                    course.moved.add(index)
                elif cause not in _STEERING or (cause == "exhausted" and has_when(cause)):
                    passed.append(f"{went}, by a move of the kind {_named(cause)}.")
                phase = event.phase
    return course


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
        case Taken(source):
            try:
                _recorded(run, source)
            except (LookupError, TypeError):
                return True
        case Joined(pieces):
            return any(
                _is_broken(run, piece)
                or (isinstance(piece, Taken) and isinstance(rest, str) and _goes_on_hidden(rest))
                for piece, rest in zip(pieces, (*pieces[1:], ""), strict=True)
                if not isinstance(piece, str)
            )
        case dict() | list():
            items = flow.values() if isinstance(flow, dict) else flow
            return any(_is_broken(run, item) for item in items)
    return False


def _goes_on_hidden(text: str) -> bool:
    return bool(PLACEHOLDER.match(text.removeprefix(".")))


def _within(plan: Plan, run: OrchestrationState, flow: Flow) -> Flow:
    """A value from a call that is no step must come from the routine's caller."""
    if all(taken.source.index in plan.steps for taken in taken_in(flow)):
        return flow
    match flow:
        case Taken(source):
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
