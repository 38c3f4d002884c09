"""A run's calls, without the ids and times that differ from one run to the next."""

from collections.abc import Iterable, Iterator
from typing import Any

from attrs import frozen

from toolstate.engine.journal.protocol import JournalLike
from toolstate.engine.journal.reading import load
from toolstate.engine.replay.matching import fits
from toolstate.states import events as ev
from toolstate.states.messages import Result, ToolSpec
from toolstate.states.nesting import nested_runs
from toolstate.states.progress import progress
from toolstate.states.run import OrchestrationState
from toolstate.states.values import brief, dumps

Run = OrchestrationState | JournalLike
NOT_RECORDED = "NotRecorded"  # the error of a call that a rehearsal has no result for


@frozen(eq=False)
class Made:
    tool: str
    arguments: dict[str, Any]
    spec: ToolSpec | None = None
    turn: int = 0
    entry: Result | None = None  # None until it has ended
    effect: ev.CallEffect | None = None  # None unless it was started or put to a person
    steps: "tuple[Made, ...]" = ()

    def __str__(self) -> str:
        """Each value is cut on its own, so that a long one hides no other."""
        values = (f"{name}={brief(dumps(v), 60)}" for name, v in sorted(self.arguments.items()))
        return f"{self.tool}({', '.join(values)})"

    @property
    def error_type(self) -> str | None:
        return self.entry.error_type if self.entry else None

    @property
    def writes(self) -> bool:
        """Whether it changed something, may have, or would if it were carried out."""
        entry = self.entry
        in_vain = entry and not (entry.success or entry.recoverable)
        return self.effect in ("write", "idempotent") and (
            not in_vain or self.error_type == NOT_RECORDED
        )

    def matches(self, other: "Made") -> bool:
        """An argument that is left out is the same as its default spelt out."""
        if self.tool != other.tool:
            return False
        spec = self.spec or other.spec
        listed = spec.parameters.get("properties", {}) if spec else {}
        defaults = {
            name: schema["default"]
            for name, schema in listed.items()
            if isinstance(schema, dict) and "default" in schema
        }
        return fits(defaults | self.arguments, defaults | other.arguments, placeholders=False)


def state_of(run: Run) -> OrchestrationState:
    return run if isinstance(run, OrchestrationState) else load(run)


def own_events(run: OrchestrationState) -> Iterator[ev.Event]:
    """Without those of the runs within it."""
    return (event for event in run.events if event.within == run.events[0].within)


def calls_of(run: OrchestrationState) -> tuple[Made, ...]:
    """In order, with the open ones. Those that came with the prompt are left out."""
    specs: dict[str, ToolSpec] = {}
    effects: dict[int, ev.CallEffect] = {}
    for event in own_events(run):
        match event:
            case ev.Configured():
                specs.update({spec.name: spec for spec in event.specs})
            case ev.CallStarted():
                effects[event.index] = event.effect
            case ev.Paused(pending):
                spec = specs.get(pending.tool)
                reads = pending.reason == "question" or (spec and spec.read_only)
                effects.setdefault(pending.index, "read" if reads else "write")

    calls, turn = [], 0

    def add(index: int, tool: str, arguments: dict[str, Any], entry: Result | None) -> None:
        steps = calls_of(nested) if (nested := nested_runs(run).get(index)) else ()
        calls.append(Made(tool, arguments, specs.get(tool), turn, entry, effects.get(index), steps))

    for message in run.messages:
        turn += message.role == "user"
        if (entry := message.result) and not entry.imported:
            add(entry.index, entry.tool, entry.arguments, entry)
    for open in progress(run).open:
        add(open.index, open.call.name, open.arguments or open.call.arguments, open.result)
    return tuple(calls)


def with_steps(calls: Iterable[Made]) -> Iterator[Made]:
    for call in calls:
        yield call
        yield from with_steps(call.steps)


def writes_of(run: OrchestrationState) -> list[Made]:
    """At any depth."""
    return [call for call in with_steps(calls_of(run)) if call.writes]
