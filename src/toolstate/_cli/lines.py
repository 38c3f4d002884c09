"""A run as lines for a terminal. All that comes from here is safe to print."""

import json
import textwrap
from collections.abc import Sequence
from pathlib import Path

from click import style

from toolstate.diagrams.advice import (
    earlier_tries,
    exhausted,
    question_of,
    wanted_answer,
    way_on,
    why_pending,
)
from toolstate.diagrams.moment import Moment, consulted_line
from toolstate.diagrams.text import call_number, count, line, visible
from toolstate.states.events import Pending
from toolstate.states.run import OrchestrationState
from toolstate.states.table import State

_MARGIN = " " * 10
_CALLS_LISTED = 20
_COLOURS = {
    "ok": "green",
    "approved": "green",
    "retried": "yellow",
    "paused": "yellow",
    "failed": "red",
    "denied": "red",
}


def step_lines(step: Moment) -> str:
    """The time and what happened, and under it the calls asked for and the transition."""
    title = style(step.title, fg=_COLOURS.get(step.status or ""), bold=step.actor == "user")
    if step.entered:
        title = style(f"── {step.title}", fg="blue", bold=True)
    indent = style("│ " * len(step.within), dim=True)
    lines = [""] if step.entered and not step.within else []
    lines.append(style(f"{step.elapsed:6.1f} s  ", dim=True) + indent + title)
    if step.actor == "model":
        asked = map(consulted_line, step.consulted[:_CALLS_LISTED])
        lines += [f"{_MARGIN}{indent}  {style(each, dim=True)}" for each in asked]
    lines += [f"{_MARGIN}{indent}  {call.signature(100)}" for call in step.asks[:_CALLS_LISTED]]
    if step.asks[_CALLS_LISTED:]:
        lines.append(f"{_MARGIN}{indent}  and {len(step.asks) - _CALLS_LISTED:,} more")
    if move := step.transition:
        lines.append(_MARGIN + style(f"{move.source} ─{move.trigger}→ {move.dest}", fg="cyan"))
    return "\n".join(lines)


def outcome_line(run: OrchestrationState) -> str:
    spent = (
        f"{count(len(run.execution_history), 'call')}, {count(run.usage.requests, 'request')}, "
        f"{count(run.usage.total_tokens, 'token')}"
    )
    if run.state is State.DONE:
        standing = style("Done", fg="green", bold=True)
    elif run.state is State.EXHAUSTED:
        standing = style(exhausted(run.exhausted_reason), fg="red", bold=True)
    else:
        standing = "Paused" if run.pending else f"Unfinished in {run.state}"
        standing = style(standing, fg="yellow", bold=True)
    if run.phase:
        spent += f", in the phase {line(run.phase, 60)}"
    return f"{standing} after {spent}." + (f" {line(run.error, 1000)}" if run.error else "")


def pending_lines(pending: Pending) -> str:
    """Nothing is cut, because a person must see all that they approve."""
    if (question := question_of(pending)) is not None:
        heading = f"A question waits for {wanted_answer(pending)} (id {line(pending.id)}):"
        return f"{style(heading, fg='yellow')}\n{textwrap.indent(visible(question), '  ')}"
    where = f"{call_number((*pending.within, pending.index))} " if pending.within else ""
    heading = f"{where}{line(pending.tool, 200)} {why_pending(pending)} (id {line(pending.id)}):"
    arguments = visible(json.dumps(pending.arguments, indent=2, ensure_ascii=False))
    lines = [style(heading, fg="yellow"), textwrap.indent(arguments, "  ")]
    if tries := earlier_tries(pending):
        lines.append(style(tries, fg="yellow"))
    return "\n".join(lines)


def unfinished_lines(run: OrchestrationState, journal: Path | None) -> str:
    pending = run.pending
    return "\n".join(
        [
            outcome_line(run),
            *map(pending_lines, pending),
            next_lines(journal, pending, run.exhausted_reason),
        ]
    )


def next_lines(
    journal: Path | None, pending: Sequence[Pending] = (), reason: str | None = None
) -> str:
    """What a person can do about a run that is not done."""
    if journal is None:
        return "The run was not saved. With --journal FILE it could be resumed."
    return way_on(str(journal), pending, reason)
