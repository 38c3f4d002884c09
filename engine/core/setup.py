"""Recording what a run is set up with."""

from datetime import UTC, datetime

from attrs import evolve

from toolstate.engine.config import TurnContext
from toolstate.engine.core.scope import Scope
from toolstate.engine.effects import Waiting, settled
from toolstate.states.errors import UsageError
from toolstate.states.events import Briefed, Configured, Entered
from toolstate.states.values import brief


def due_setup(scope: Scope) -> Configured | Entered | None:
    """The engine's settings if they are not on the record, and then the first phase."""
    known, workflow = scope.progress.configured, scope.base.workflow
    if known is None:
        return scope.base.as_event()
    if known is not scope.checked_setup:
        present = scope.base.as_event()
        present = evolve(present, with_deps=present.with_deps or known.with_deps)
        if present != evolve(known, at=0.0, run_id="", within=()):
            return present
        scope.checked_setup = known
    return Entered(workflow.phases[0].name) if workflow and not scope.run.phases else None


def briefing(scope: Scope) -> Waiting[Briefed]:
    """Ask the user's function for the turn's system prompt."""
    assert callable(scope.base.system)
    now = datetime.fromtimestamp(scope.progress.turn.began, UTC)
    system = yield from settled(scope.base.system(TurnContext(scope.base.deps, now)))
    if not isinstance(system, str | None):
        raise UsageError(f"the function for system must return text, not {brief(repr(system))}")
    return Briefed(system)


def system_of(scope: Scope) -> str | None:
    system = scope.base.system
    return scope.progress.turn.system if callable(system) else system
