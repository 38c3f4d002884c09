"""When a run moves from one phase to the next, and what a phase keeps from running."""

from collections.abc import Callable
from typing import Any

from attrs import evolve

from toolstate.engine.core.scope import Scope
from toolstate.engine.workflow import GoTo
from toolstate.states.events import Entered, Moved, Replied, Stayed
from toolstate.states.progress import OpenCall
from toolstate.states.table import Trigger
from toolstate.states.values import brief, to_data
from toolstate.tools.tool import Tool

# A larger model may get past these. The user's limits end the turn whatever the workflow says.
_HANDED_OVER = ("bad_replies", "no_progress", "model_unavailable")


def due_move(scope: Scope) -> Entered | Stayed | None:
    """What an answer or the calls that have ended mean for the phase."""
    stay = scope.progress.stay
    if stay.next_phase is not None:
        return Entered(stay.next_phase, "answer")
    if not stay.unjudged:
        return None
    entry = scope.run.execution_history[stay.unjudged[0]]
    dest, error = _next(scope, f"after {entry.tool}", lambda: to_data(entry.result))
    if dest is None:
        return Stayed(entry.index, error)
    chosen = isinstance(scope.config.tools[entry.tool].fn, GoTo)
    return Entered(dest, "choose" if chosen else "after", entry.index)


def after_answer(scope: Scope, event: Replied) -> list[Replied | Stayed]:
    """The reply's own event holds the move, so that no crash can come between them."""
    if scope.base.workflow is None or event.trigger is not Trigger.END_TURN:
        return [event]
    output = scope.config.output
    dest, error = _next(
        scope, "on answer", lambda: output.build(event.output) if output else event.reply.text
    )
    return [event, Stayed(error=error)] if error else [evolve(event, next_phase=dest)]


def instead_of(scope: Scope, ending: Moved) -> Moved | Entered:
    """The move that takes the place of the turn's end, if there is one."""
    if ending.reason not in _HANDED_OVER:
        return ending
    dest, error = _next(scope, "on exhausted", lambda: ending.reason)
    if dest is not None:
        return Entered(dest, "exhausted", reason=ending.reason)
    return evolve(ending, error=f"{ending.error}; {error}") if error else ending


def not_on_offer(scope: Scope, open: OpenCall, tool: Tool | None) -> str | None:
    """Why a phase, of this run or of one around it, keeps the call from running."""
    name, asked = open.call.name, open
    for each in scope.lineage():
        if workflow := each.base.workflow:
            if each is scope and tool and isinstance(tool.fn, GoTo) and each.progress.moved:
                return f"An earlier call of this reply has already led on to {each.run.phase}."
            configs = [each.config_of(asked)] if name in workflow._listed else []
            if configs and not (tool and tool.read_only):
                configs.append(each.config)
            if any(name not in config.tools for config in configs):
                if name in each.config.tools:
                    return f"{name} was not yet on offer for this call. It is now: call it again."
                offer = brief(", ".join([t.name for t in each.config.tools]), 500) or "none"
                return f"{name} was not on offer for this call. The tools now are: {offer}"
        asked = each.call or asked
    return None


def _next(scope: Scope, trigger: str, value: Callable[[], Any]) -> tuple[str | None, str | None]:
    """The next phase, if any, and the error of a `when` that raised."""
    workflow, phase = scope.base.workflow, scope.run.phase
    try:
        return (workflow._next(phase, trigger, value) if workflow and phase else None), None
    except Exception as error:
        return None, brief(f"a move's when failed: {type(error).__name__}: {error}", 500)
