"""Which calls of a run belong in its routine, and what the record says about each."""

from typing import Any

from attrs import define, evolve, field

from toolstate.engine.journal.redaction import PLACEHOLDER
from toolstate.states import events as ev
from toolstate.states.messages import Result, ToolSpec
from toolstate.states.nesting import nested_runs
from toolstate.states.origins import Flow, Given, Joined, Path, Source, Taken, origins, taken_in
from toolstate.states.progress import entry_of
from toolstate.states.run import OrchestrationState
from toolstate.states.values import as_text


@define
class PlannedCall:
    entry: Result
    spec: ToolSpec
    arguments: dict[str, Flow]  # with no source but earlier steps
    phase: str | None
    asks_a_model: bool
    gate: str | None = None  # the phase to which a `when` let its result lead


@define
class Plan:
    redacted: bool
    steps: dict[int, PlannedCall] = field(factory=dict)  # by the index of the call
    failed: int = 0
    unfinished: int = 0


def plan_of(run: OrchestrationState) -> Plan:
    """The run's own calls that succeeded, but for the model's choices of a phase."""
    header = run.events[0] if run.events else None
    plan = Plan(isinstance(header, ev.Started) and header.redacted)
    asked: dict[str, tuple[ev.Configured, str | None]] = {}
    gates: dict[int | None, str] = {}
    setup, phase = ev.Configured(""), None
    for event in run.events:
        if event.within:
            continue
        if isinstance(event, ev.Configured):
            setup = event
        elif isinstance(event, ev.Replied) and not event.discarded:
            asked |= {call.id: (setup, phase) for call in event.reply.calls}
        elif isinstance(event, ev.Entered):
            if event.index is not None and _was_judged(setup, phase, entry_of(run, event.index)):
                gates[event.index] = event.phase
            phase = event.phase

    for index, flows in origins(run).items():
        if (entry := entry_of(run, index)) is None:
            plan.unfinished += 1
            continue
        if entry.imported or entry.call_id not in asked:  # obtained elsewhere
            continue
        setup, phase = asked[entry.call_id]
        moves = setup.workflow.moves if setup.workflow else ()
        if not entry.success:
            plan.failed += 1
        elif not any(move.kind == "choose" and move.tool == entry.tool for move in moves):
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
                gates.get(index),
            )
    return plan


def value_at(value: Any, path: Path) -> Any:
    for step in path:
        value = value[step]
    return value


def _recorded(run: OrchestrationState, source: Source) -> Any:
    entry = entry_of(run, source.index)
    return value_at(entry and entry.result, source.path)


def _was_judged(setup: ev.Configured, phase: str | None, entry: Result | None) -> bool:
    """A move with no `when` is judged too, if it is taken only where an earlier one says no."""
    moves = setup.workflow.moves_from(phase) if setup.workflow else ()
    return next((move.conditional for move in moves if entry and move.tool == entry.tool), False)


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
