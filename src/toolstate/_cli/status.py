"""How the command ends."""

from enum import IntEnum

from toolstate.states.run import OrchestrationState
from toolstate.states.table import State


class Status(IntEnum):
    DONE = 0
    MISMATCH = 1
    WRONG_INPUT = 2  # click uses the same number for wrong usage
    EXHAUSTED = 3
    PAUSED = 4
    FAULT = 70  # EX_SOFTWARE
    INTERRUPTED = 130  # as a shell reports SIGINT
    PIPE_CLOSED = 141  # and SIGPIPE


def status_of(run: OrchestrationState) -> Status:
    """The status of a run that the engine has returned."""
    if run.state is State.DONE:
        return Status.DONE
    return Status.EXHAUSTED if run.state is State.EXHAUSTED else Status.PAUSED
