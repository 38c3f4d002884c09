"""A run as lines for a terminal. All that comes from here is safe to print."""

import json
import shlex
import textwrap
from collections.abc import Iterator
from datetime import UTC, datetime

from click import style

from toolstate._cli.places import InJournal, Place
from toolstate._cli.status import is_paused
from toolstate.diagrams.advice import (
    ADD_FLAGS,
    earlier_tries,
    exhausted,
    question_of,
    wanted_answer,
    way_on,
    why_pending,
)
from toolstate.diagrams.moment import Moment, consulted_line, values_line
from toolstate.diagrams.text import call_number, count, date, line, visible
from toolstate.states.events import Pending
from toolstate.states.progress import progress
from toolstate.states.run import OrchestrationState
from toolstate.states.table import State
from toolstate.states.waits import Wait

_MARGIN = " " * 10
_LISTED = 20  # A list of calls, writes or signals is cut after this many.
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
        asked = map(consulted_line, step.consulted[:_LISTED])
        lines += [f"{_MARGIN}{indent}  {style(each, dim=True)}" for each in asked]
    lines += [f"{_MARGIN}{indent}  {call.signature(100)}" for call in step.asks[:_LISTED]]
    if step.asks[_LISTED:]:
        lines.append(f"{_MARGIN}{indent}  and {len(step.asks) - _LISTED:,} more")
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
        standing = "Waiting" if is_paused(run) else f"Unfinished in {run.state}"
        standing = style("Paused" if run.pending else standing, fg="yellow", bold=True)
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
    if pending.note:
        lines.append(visible(pending.note))
    if tries := earlier_tries(pending):
        lines.append(style(tries, fg="yellow"))
    return "\n".join(lines)


def standing_lines(run: OrchestrationState, place: Place | None) -> Iterator[str]:
    """How the run stands, and what a person can do about it."""
    now = progress(run)
    yield outcome_line(run)
    if now.data:
        yield f"Data: {values_line(now.data, 500)}"
    yield from doubt_lines(run)
    for wait in run.waits:
        if wait.pending and wait.pending.is_for_a_person:
            yield pending_lines(wait.pending)
            if wait.due:
                yield f"It lapses {_when(wait.due)}."
        else:
            yield _wait_line(wait)
    if kept := list(dict.fromkeys(signal.name for signal in now.signals.values())):
        yield f"Signals that nothing has used yet: {line(', '.join(kept), 500)}"
    if run.exhausted_reason != "cancelled" and (run.state is not State.DONE or run.waits):
        yield from next_lines(run, place)


def doubt_lines(run: OrchestrationState) -> Iterator[str]:
    doubts = [write for write in run.writes if write.outcome == "in_doubt"]
    for write in doubts[:_LISTED]:
        call = f"{call_number(write.place)} {line(write.tool)}({values_line(write.arguments, 200)})"
        yield style(f"In doubt: {call} may have taken effect.", fg="yellow")
    if doubts[_LISTED:]:
        yield f"and {len(doubts) - _LISTED:,} more"


def _wait_line(wait: Wait) -> str:
    what = "a timer" if wait.kind == "timer" else f"the signal {line(wait.name)}"
    until = f", until {_when(wait.due)}" if wait.due else ""
    return style(f"It waits for {what}{until}.", fg="yellow")


def _when(due: datetime) -> str:
    return date(due) + (", which has passed" if due <= datetime.now(UTC) else "")


def next_lines(run: OrchestrationState, place: Place | None) -> Iterator[str]:
    """The commands that go on with a run."""
    if place is None:
        yield stopped_line(None)
        return
    flags = isinstance(place, InJournal)
    if run.state is State.EXHAUSTED or not run.waits:
        yield way_on(place.words, run.pending, run.exhausted_reason, flags=flags)
        return
    signals = dict.fromkeys(wait.name for wait in run.waits if wait.kind == "signal")
    for name in list(signals)[:_LISTED]:
        command = f"toolstate signal {place.words} {shlex.quote(name)} [JSON]"
        yield visible(f"To send the signal: {command}")
    if run.due and flags:  # Temporal fires its own timers.
        yield visible(f"Once the time has passed: toolstate resume {place.words}")
    if run.pending or not (is_paused(run) or run.state is State.DONE):
        yield way_on(place.words, run.pending, flags=flags)
    elif flags:
        yield ADD_FLAGS


def stopped_line(place: Place | None) -> str:
    if place is None:
        return "The run was not saved. With --journal FILE it could be resumed."
    return way_on(place.words, flags=isinstance(place, InJournal))
