"""What a person is told about a run that waits for them, in the command and in the report."""

import shlex
from collections.abc import Sequence

from toolstate.diagrams.text import line, visible
from toolstate.states.events import Pending


def why_pending(pending: Pending) -> str:
    """What follows the name of the tool."""
    if pending.reason == "unknown_outcome":
        return "may already have taken effect"
    return "waits for approval" + " to run again" * bool(pending.attempts)


def earlier_tries(pending: Pending) -> str | None:
    # A journal of format 1 does not count them.
    if not pending.attempts and pending.reason == "approval":
        return None
    tries = f"{pending.attempts:,} times" if pending.attempts > 1 else "before"
    end = f"failed with {line(pending.error, 1000)}" if pending.error else "was interrupted"
    return f"It has been tried {tries}. The last try {end}"


def way_on(journal: str, pending: Sequence[Pending] = ()) -> str:
    """The commands that go on with a run, one to a line."""
    command = f"toolstate resume {shlex.quote(journal)}"
    if not pending:
        return visible(f"To go on, with the same engine flags: {command}")
    id = shlex.quote(line(pending[0].id))
    choices = {"To run it": f"--approve {id}", "To refuse it": f"--deny {id}"}
    if pending[0].reason == "unknown_outcome":
        choices = {
            "If it took effect": f"--resolve {id}=JSON",
            "To leave it": f"--deny {id}",
            "To run it AGAIN": f"--approve {id}",
        }
    lines = [f"{choice}: {command} {flag}" for choice, flag in choices.items()]
    return visible("\n".join([*lines, "Add the engine flags that the run began with."]))
