"""Noticing that the same calls keep getting the same results."""

from toolstate.states.events import Moved, Warned
from toolstate.states.run import OrchestrationState
from toolstate.states.table import Trigger

_WARNING = (
    "You are repeating calls that you have already made, and their results have not changed. "
    "Do not repeat them. Answer with what you have, or do something different."
)


def check_stall(run: OrchestrationState) -> Warned | Moved | None:
    """Warn after two rounds in a row that brought nothing new, and stop if that does not help."""
    budget = run._budget
    if budget.stale_rounds >= 2 and not budget.warned:
        return Warned(_WARNING)
    if budget.stale_rounds >= 3 and budget.replies >= 5:
        tool = run.execution_history[-1].tool
        cause = f"the model kept repeating calls such as {tool}, which gave the same results"
        return Moved(Trigger.LIMIT_REACHED, "no_progress", cause)
    return None
