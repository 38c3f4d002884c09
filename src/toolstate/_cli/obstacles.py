"""Whether an engine could go on with a recorded run, found out with no model, tool or journal."""

from typing import Any

from toolstate.engine.core.frame import Frame
from toolstate.engine.core.inputs import Input
from toolstate.engine.core.loop import advance_here
from toolstate.engine.core.resuming import resuming
from toolstate.engine.engine import Engine
from toolstate.states.errors import ToolstateError
from toolstate.states.nesting import open_calls
from toolstate.states.progress import progress
from toolstate.states.run import OrchestrationState
from toolstate.states.table import State


def is_open(run: OrchestrationState) -> bool:
    """A run that is done is still open in a phase that is not final, since a message may come."""
    if run.exhausted_reason == "cancelled" or run.events[0]["redacted"]:
        return False
    setup = progress(run).configured
    phase = setup.workflow.phase(run.phase) if setup and setup.workflow else None
    return run.state is not State.DONE or (phase is not None and not phase.final)


def obstacle(run: OrchestrationState, engine: Engine, deps: Any) -> str | None:
    """What keeps the engine from going on with the run."""
    top = Frame(run, engine._config(deps))
    try:
        # A resume makes its checks before its first event, and no driver is here to save that.
        advance_here(resuming(top, Input(), top.base.now()), None)
        # A resume lets a changed routine pass while a person still has its write to settle.
        advance_here(top.enter_all(), None)
        if engine.workflow and (data := engine.workflow._data):
            known = progress(run).data or {}
            data.completed({name: known[name] for name in data.fields if name in known})
        return _lost_tool(top)
    except ToolstateError as error:
        return str(error)
    finally:
        top.close()


def _lost_tool(top: Frame) -> str | None:
    for within, open in open_calls(top.run):
        if open.pending and not open.cancelled and top.at(within).target_of(open) is None:
            return f"a call of {open.call.name} waits, and the engine has no such tool for it"
    return None
