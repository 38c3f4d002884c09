"""How the command ends."""

from enum import IntEnum

from toolstate.states.run import OrchestrationState
from toolstate.states.table import State


class Status(IntEnum):
    DONE = 0
    MISMATCH = 1
    WRONG_INPUT = 2  # Click uses the same number for wrong usage.
    EXHAUSTED = 3
    PAUSED = 4
    FAULT = 70  # This is EX_SOFTWARE of sysexits.h.
    INTERRUPTED = 130  # A shell reports SIGINT with this number.
    PIPE_CLOSED = 141  # A shell reports SIGPIPE with this number.


def status_of(run: OrchestrationState) -> Status:
    """The status of a run that the engine has returned."""
    if run.state is State.DONE:
        return Status.DONE
    return Status.EXHAUSTED if run.state is State.EXHAUSTED else Status.PAUSED


def is_paused(run: OrchestrationState) -> bool:
    """Whether a call waits: for a person, a signal or a timer."""
    return any(wait.pending for wait in run.waits)
