"""Noticing that the same calls keep getting the same results."""

from toolstate.states.events import Transitioned, Warned, exhausted
from toolstate.states.progress import progress
from toolstate.states.run import OrchestrationState

_WARNING = (
    "You are repeating calls that you have already made, and their results have not changed. "
    "Do not repeat them. Answer with what you have, or do something different."
)


def warning(run: OrchestrationState) -> Warned | None:
    """The model is warned after two rounds in a row that brought nothing new."""
    budget = progress(run).budget
    return Warned(_WARNING) if budget.stale_rounds >= 2 and not budget.warned else None


def stalled(run: OrchestrationState) -> Transitioned | None:
    """The turn ends if the warning has not helped."""
    budget = progress(run).budget
    if budget.stale_rounds < 3 or budget.iterations < 5:
        return None
    tool = run.execution_history[-1].tool
    cause = f"the model kept repeating calls such as {tool}, which gave the same results"
    return exhausted("no_progress", cause)
