"""Recording what a run is set up with."""

from datetime import UTC, datetime

from attrs import evolve

from toolstate.engine.config import TurnContext
from toolstate.engine.core.frame import Frame
from toolstate.engine.effects import Waiting, settled
from toolstate.states.errors import UsageError
from toolstate.states.events import Briefed, Configured, Defaulted, Entered
from toolstate.states.values import brief


def due_setup(frame: Frame) -> Configured | Defaulted | Entered | None:
    """What the record still lacks: the engine's settings, then data, and then the first phase."""
    known, workflow = frame.progress.configured, frame.base.workflow
    if known is None:
        return frame.base.as_event()
    if known is not frame.checked_setup:
        present = frame.base.as_event()
        present = evolve(present, with_deps=present.with_deps or known.with_deps)
        if present != evolve(known, at=0.0, run_id="", within=()):
            return present
        frame.checked_setup = known
    if workflow is None:
        return None
    data = frame.progress.data or {}
    if workflow._data and data.keys() < {*data, *workflow._data.fields}:
        kept = {name: value for name, value in data.items() if name in workflow._data.fields}
        if added := {n: v for n, v in workflow._data.completed(kept).items() if n not in data}:
            return Defaulted(added)
    return None if frame.run.phases else Entered(workflow.phases[0].name)


def briefing(frame: Frame) -> Waiting[Briefed]:
    """Ask the user's function for the turn's system prompt."""
    assert callable(frame.base.system)
    now = datetime.fromtimestamp(frame.progress.turn.began, UTC)
    system = yield from settled(frame.base.system(TurnContext(frame.base.deps, now)))
    if not isinstance(system, str | None):
        raise UsageError(f"the function for system must return text, not {brief(repr(system))}")
    return Briefed(system)


def system_of(frame: Frame) -> str | None:
    system = frame.base.system
    return frame.progress.turn.system if callable(system) else system
