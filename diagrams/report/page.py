"""Putting the page together, and its timeline."""

import base64
import hashlib
from collections.abc import Iterator, Sequence
from importlib.resources import files
from string import Template

from toolstate.diagrams import figures
from toolstate.diagrams.dataflow import dataflow, tone_of
from toolstate.diagrams.graph import Tone
from toolstate.diagrams.machine import path
from toolstate.diagrams.markup import Html, join, tag
from toolstate.diagrams.repeats import stretches
from toolstate.diagrams.report.detail import detail
from toolstate.diagrams.report.fields import LONGEST_VALUE, Fields
from toolstate.diagrams.report.summary import headline, question, summary
from toolstate.diagrams.sequence import sequence
from toolstate.diagrams.text import line
from toolstate.diagrams.timeline import Step, calls, timeline
from toolstate.states.run import OrchestrationState
from toolstate.states.table import State

_SHORTEST_VALUE = 300  # characters
_ROOM = 1_000_000  # characters, shared out among the steps
_SEARCHED = 20_000_000  # characters
_IMAGES = 40_000_000  # characters of base64, which hold 30 MB
_STEPS_UNFOLDED = 60


def report(run: OrchestrationState) -> str:
    steps, script = timeline(run), asset("report/search.js") + asset("report/page.js")
    room = max(_SHORTEST_VALUE, min(LONGEST_VALUE, _ROOM // (len(steps) or 1)))
    fields = Fields(room, _SEARCHED, _IMAGES)
    details = join(*(detail(step, fields) for step in steps))
    return Template(asset("report/page.html")).substitute(
        title=tag("title", f"{headline(run)}: {line(question(steps), 60)}"),
        style=asset("figures.css") + asset("report/page.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        summary=summary(run, steps),
        timeline=join(*_rows(steps)),
        opening=_opening(run, steps),
        details=details,
        wholes=fields.packed(),
        path=figures.path(path(run)),
        dataflow=figures.dataflow(dataflow(steps)),
        sequence=figures.sequence(sequence(steps)),
        footer=join(f"toolstate run {line(run.id)}"),
    )


def preview(run: OrchestrationState) -> str:
    """A fragment with no script, whose style touches nothing around it."""
    steps = timeline(run)
    fragment = tag(
        "div.toolstate.preview",
        tag("style", Html(asset("figures.css"))),
        summary(run, steps),
        figures.path(path(run)),
        figures.dataflow(dataflow(steps)) if calls(steps) else None,
    )
    return f"{fragment}\n"


def asset(name: str) -> str:
    return files("toolstate.diagrams").joinpath(name).read_text(encoding="utf-8")


def _opening(run: OrchestrationState, steps: Sequence[Step]) -> int:
    """The step that a reader wants first: what waits for them, or where the run stopped."""
    if run.state is State.DONE:
        return 0
    waiting = {pending.id for pending in run.pending}
    for number, step in enumerate(steps):
        if step.call and step.call.pending and step.call.pending.id in waiting:
            return number
    return len(steps) - 1


def _rows(steps: Sequence[Step]) -> Iterator[Html]:
    rows = [_row(number, step) for number, step in enumerate(steps)]
    if len(rows) <= _STEPS_UNFOLDED:
        yield from rows
        return
    for stretch in stretches([_likeness(step) for step in steps]):
        shown = stretch.start + stretch.size
        yield from rows[stretch.start : shown]
        if stretch.times > 1:
            what = "step" if stretch.size == 1 else f"{stretch.size} steps"
            label = tag("summary", f"{stretch.times - 1:,} more like the {what} above")
            yield tag("details", label, *rows[shown : stretch.end])


def _likeness(step: Step) -> tuple[object, ...]:
    views = (step.call,) if step.call else step.asks
    return step.actor, step.status, step.transition, step.error, *(view.kind for view in views)


def _row(number: int, step: Step) -> Html:
    tone, move = _tone(step), step.transition
    return tag(
        f"button.step.{step.actor}.{tone}",
        tag("span.time", f"{step.elapsed:.1f} s"),
        tag("span.mark", figures.MARKS.get(tone)),
        tag("span.title", step.title),
        tabindex=-1,
        data_step=number,
        data_state=step.state,
        data_edge=move and f"{move.source} {move.dest}",
        data_call=step.call and step.call.index,
    )


def _tone(step: Step) -> Tone:
    if step.call:
        return "ok" if step.status == "ok" else tone_of(step.call)
    return "failed" if step.status == "failed" else "plain"
