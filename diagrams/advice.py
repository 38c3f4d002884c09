"""What a person is told about a run that waits for them, in the command and in the report."""

import shlex
from collections.abc import Sequence

from toolstate.diagrams.text import call_number, line, visible
from toolstate.states.events import Pending
from toolstate.states.values import as_text, dumps

PENDING_LISTED = 20
ADD_FLAGS = "Add the engine flags that the run began with."
_TYPES = {"boolean": "yes or no", "integer": "a whole number", "number": "a number"}


def exhausted(reason: str | None) -> str:
    if reason == "cancelled":
        return "Cancelled"
    return f"Exhausted ({line(reason or 'a limit')})"


def question_of(pending: Pending) -> str | None:
    return as_text(pending.arguments.get("question")) if pending.reason == "question" else None


def wanted_answer(pending: Pending) -> str:
    """What kind of answer a question takes."""
    schema = pending.schema or {}
    if "enum" in schema:
        return visible(f"one of {', '.join(map(as_text, schema['enum']))}")
    if schema.keys() <= {"type"} and isinstance(kind := schema.get("type", "string"), str):
        return _TYPES.get(kind, "text" if kind == "string" else f"a JSON {kind}")
    return visible(f"a value that fits {dumps(schema)}")


def why_pending(pending: Pending) -> str:
    """What follows the name of the tool."""
    if pending.reason == "question":
        return "waits for an answer"
    if pending.reason == "signal":
        return "waits for the signal"
    if pending.reason == "timer":
        return "sleeps"
    if pending.reason == "unknown_outcome":
        return "may already have taken effect"
    return "waits for approval to run again" if pending.attempts else "waits for approval"


def earlier_tries(pending: Pending) -> str | None:
    if not pending.attempts and pending.error:  # The call might repeat another, which this names.
        return line(pending.error, 1000)
    if not pending.attempts and pending.reason != "unknown_outcome":
        return None
    tries = f"{pending.attempts:,} times" if pending.attempts > 1 else "before"
    end = f"failed with {line(pending.error, 1000)}" if pending.error else "was interrupted"
    return f"It has been tried {tries}. The last try {end}"


def way_on(
    run: str, pending: Sequence[Pending] = (), reason: str | None = None, *, flags: bool = True
) -> str:
    """The commands that go on with a run, one to a line.

    `run` is the words that name it, quoted for a shell. `reason` is why it is exhausted.
    `flags` says whether the commands need the engine's flags.
    """
    command = f"toolstate resume {run}"
    if not pending:
        aim = "try the failed call again, keeping any finished steps"
        aim = aim if reason == "call_failed" else "go on"
        return visible(f"To {aim}{', with the same engine flags' if flags else ''}: {command}")
    lines, indent = [], "  " if len(pending) > 1 else ""
    for each in pending[:PENDING_LISTED]:
        if indent:
            lines.append(f"For {call_number((*each.within, each.index))} {line(each.tool, 40)}:")
        lines += [f"{indent}{aim}: {command} {flag}" for aim, flag in _choices(each).items()]
    if pending[PENDING_LISTED:]:
        lines.append(f"and likewise for {len(pending) - PENDING_LISTED:,} more.")
    if indent:
        lines.append("One command can hold several of these decisions.")
    return visible("\n".join([*lines, ADD_FLAGS] if flags else lines))


def _choices(pending: Pending) -> dict[str, str]:
    id = shlex.quote(line(pending.id))
    if pending.reason == "question":
        return {"To answer": f"--answer {id}=ANSWER", "To decline": f"--deny {id}"}
    if pending.reason == "unknown_outcome":
        return {
            "If it took effect": f"--resolve {id}=JSON",
            "To leave it": f"--deny {id}",
            "To run it AGAIN": f"--approve {id}",
        }
    return {"To run it": f"--approve {id}", "To refuse it": f"--deny {id}"}
