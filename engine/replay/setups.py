"""What of an engine's set-up a replay holds to the record. Models and adapters may differ."""

from collections.abc import Iterator
from typing import Any

from toolstate.engine.core.frame import Frame
from toolstate.states.events import Configured
from toolstate.states.workflow import WorkflowSpec


def gist(setup: Configured) -> tuple[object, ...]:
    return setup.system, setup.specs, setup.output, _workflow(setup.workflow)


def compared(recorded: Configured, frame: Frame) -> Iterator[tuple[str, Any, Any]]:
    """Each part's name, its recorded value and its present one. Stop at the first difference."""
    present = frame.base.as_event()
    yield "the system prompt", recorded.system or "", present.system or ""
    yield "the workflow", _workflow(recorded.workflow), _workflow(present.workflow)
    yield "the list of tools", [s.name for s in recorded.specs], [s.name for s in present.specs]
    if frame.top.run.events[0]["version"] == 1:
        return  # Format 1 derived schemas by other rules, so its tools are compared by name alone.
    for old, new in zip(recorded.specs, present.specs, strict=True):
        yield f"the schema of the tool {old.name}", old.to_dict(), new.to_dict()
    yield "the schema of the output", recorded.output, present.output


def _workflow(spec: WorkflowSpec | None) -> dict[str, Any] | None:
    if spec is None:
        return None
    phases = [phase.to_dict() for phase in spec.phases]
    for phase in phases:
        del phase["model"]
    return {"phases": phases, "moves": [move.to_dict() for move in spec.moves]}
