"""Putting the page together."""

import base64
import hashlib
from collections.abc import Sequence
from importlib.resources import files
from string import Template

from toolstate.diagrams import figures
from toolstate.diagrams.dataflow import dataflow
from toolstate.diagrams.machine import path
from toolstate.diagrams.markup import Html, join, tag
from toolstate.diagrams.phases import phases, phases_of, visited
from toolstate.diagrams.report.detail import detail
from toolstate.diagrams.report.fields import LONGEST_VALUE, Fields
from toolstate.diagrams.report.rows import rows
from toolstate.diagrams.report.summary import headline, question, summary
from toolstate.diagrams.sequence import sequence
from toolstate.diagrams.step import Step, calls
from toolstate.diagrams.text import line
from toolstate.diagrams.timeline import timeline
from toolstate.states.run import OrchestrationState
from toolstate.states.table import State
from toolstate.states.workflow import WorkflowSpec

_LINES = 16
_SHORTEST_VALUE = 300  # characters
_ROOM = 1_000_000  # characters, shared out among the steps
_SEARCHED = 20_000_000  # characters
_IMAGES = 40_000_000  # characters of base64, which hold 30 MB


def report(run: OrchestrationState) -> str:
    steps, script = timeline(run), asset("report/search.js") + asset("report/page.js")
    room = max(_SHORTEST_VALUE, min(LONGEST_VALUE, _ROOM // (len(steps) or 1)))
    fields = Fields(_LINES, room, _SEARCHED, _IMAGES)
    details = join(*(detail(step, fields) for step in steps))
    drawn = _phases(run)
    return Template(asset("report/page.html")).substitute(
        title=tag("title", f"{headline(run)}: {line(question(steps), 60)}"),
        style=asset("figures.css") + asset("report/page.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        summary=summary(run, steps),
        timeline=join(*rows(steps)),
        opening=_opening(run, steps),
        details=details,
        wholes=fields.packed(),
        path=figures.path(path(run)),
        phases=tag("section.panel", tag("h2", "Phases"), drawn, id="phases") if drawn else "",
        dataflow=figures.column(dataflow(run, steps)),
        sequence=figures.sequence(sequence(steps)),
        footer=join(f"toolstate run {line(run.id)}"),
    )


def preview(run: OrchestrationState) -> str:
    """A fragment with no script, whose style touches nothing around it."""
    steps = timeline(run)
    flow = figures.column(dataflow(run, steps)) if calls(steps) else None
    return _fragment(summary(run, steps), _phases(run) or figures.path(path(run)), flow)


def workflow_preview(workflow: WorkflowSpec) -> str:
    return _fragment(figures.column(phases(workflow)))


def _fragment(*parts: Html | None) -> str:
    return tag("div.toolstate.preview", tag("style", Html(asset("figures.css"))), *parts) + "\n"


def _phases(run: OrchestrationState) -> Html | None:
    graph = phases_of(run)
    return figures.column(visited(graph)) if graph else None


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
