"""What comparing two runs needs to know of their calls."""

from collections.abc import Iterator
from typing import Any

from toolstate.engine.journal.protocol import JournalLike
from toolstate.engine.journal.reading import load
from toolstate.engine.replay.matching import fits
from toolstate.states import events as ev
from toolstate.states.call_tree import CallNode
from toolstate.states.run import OrchestrationState
from toolstate.states.values import brief, dumps

Run = OrchestrationState | JournalLike
NOT_RECORDED = "NotRecorded"  # A call fails with this if a rehearsal has no result for it.


def same_call(a: CallNode, b: CallNode) -> bool:
    """An argument that is left out is the same as its default spelt out."""
    if a.tool != b.tool:
        return False
    spec = a.spec or b.spec
    listed: dict[str, Any] = spec.parameters.get("properties", {}) if spec else {}
    defaults = {
        name: schema["default"]
        for name, schema in listed.items()
        if isinstance(schema, dict) and "default" in schema
    }
    return fits(defaults | a.arguments, defaults | b.arguments, placeholders=False)


def described(call: CallNode) -> str:
    """Each value is cut on its own, so that a long one hides no other."""
    values = (f"{name}={brief(dumps(v), 60)}" for name, v in sorted(call.arguments.items()))
    return f"{call.tool}({', '.join(values)})"


def state_of(run: Run) -> OrchestrationState:
    return run if isinstance(run, OrchestrationState) else load(run)


def own_events(run: OrchestrationState) -> Iterator[ev.Event]:
    """The events of a run, without those of the runs within it."""
    return (event for event in run.events if event.within == run.events[0].within)
