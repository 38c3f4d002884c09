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
from toolstate.diagrams.moment import Moment, calls
from toolstate.diagrams.phases import counted, phases, phases_of, visited
from toolstate.diagrams.report.detail import detail
from toolstate.diagrams.report.fields import LONGEST_VALUE, Fields
from toolstate.diagrams.report.rows import rows
from toolstate.diagrams.report.summary import headline, question, summary
from toolstate.diagrams.sequence import sequence
from toolstate.diagrams.text import line
from toolstate.diagrams.timeline import timeline
from toolstate.states.coverage import Traffic
from toolstate.states.run import OrchestrationState
from toolstate.states.table import State
from toolstate.states.workflow import WorkflowSpec

_LINES = 16
# These limits count characters. The moments of a run share the room equally.
_ROOM, _SHORTEST_VALUE = 1_000_000, 300
_SEARCHED = 20_000_000
_IMAGES = 40_000_000  # This much base64 holds 30 MB.


def report(run: OrchestrationState) -> str:
    moments, script = timeline(run), asset("report/search.js") + asset("report/page.js")
    room = max(_SHORTEST_VALUE, min(LONGEST_VALUE, _ROOM // (len(moments) or 1)))
    fields = Fields(_LINES, room, _SEARCHED, _IMAGES)
    details = join(*(detail(moment, fields) for moment in moments))
    drawn = _phases(run)
    return Template(asset("report/page.html")).substitute(
        title=tag("title", f"{headline(run)}: {line(question(moments), 60)}"),
        style=asset("figures.css") + asset("report/page.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        summary=summary(run, moments),
        timeline=join(*rows(moments)),
        opening=_opening(run, moments),
        details=details,
        wholes=fields.packed(),
        path=figures.path(path(run)),
        phases=tag("section.panel", tag("h2", "Phases"), drawn, id="phases") if drawn else "",
        dataflow=figures.column(dataflow(run, moments)),
        sequence=figures.sequence(sequence(moments)),
        footer=join(f"toolstate run {line(run.id)}"),
    )


def preview(run: OrchestrationState) -> str:
    """A fragment with no script, whose style touches nothing around it."""
    moments = timeline(run)
    flow = figures.column(dataflow(run, moments)) if calls(moments) else None
    return _fragment(summary(run, moments), _phases(run) or figures.path(path(run)), flow)


def workflow_preview(workflow: WorkflowSpec, traffic: Traffic | None = None) -> str:
    return _fragment(figures.column(counted(workflow, traffic) if traffic else phases(workflow)))


def _fragment(*parts: Html | None) -> str:
    return tag("div.toolstate.preview", tag("style", Html(asset("figures.css"))), *parts) + "\n"


def _phases(run: OrchestrationState) -> Html | None:
    graph = phases_of(run)
    return figures.column(visited(graph)) if graph else None


def asset(name: str) -> str:
    return files("toolstate.diagrams").joinpath(name).read_text(encoding="utf-8")


def _opening(run: OrchestrationState, moments: Sequence[Moment]) -> int:
    """The step that a reader wants first: what waits for them, or where the run stopped."""
    if run.state is State.DONE:
        return 0
    waiting = {wait.pending.id for wait in run.waits if wait.pending}
    for number, moment in enumerate(moments):
        if moment.call and moment.call.node.pending and moment.call.node.pending.id in waiting:
            return number
    return len(moments) - 1
