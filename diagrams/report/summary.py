"""The top of the page: how the run stands, and what a person can do next."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

from toolstate.diagrams.advice import (
    PENDING_LISTED,
    earlier_tries,
    exhausted,
    question_of,
    wanted_answer,
    way_on,
    why_pending,
)
from toolstate.diagrams.dataflow import tally, tone_of
from toolstate.diagrams.figures import MARKS
from toolstate.diagrams.machine import ending
from toolstate.diagrams.markup import Html, tag
from toolstate.diagrams.moment import Moment, calls, values_line
from toolstate.diagrams.report.fields import Fields, named
from toolstate.diagrams.text import call_number, count, date, line, seconds
from toolstate.states.events import Configured, Pending
from toolstate.states.progress import progress
from toolstate.states.run import OrchestrationState
from toolstate.states.table import State

_ARGUMENTS_LISTED, _LINES = 100, 6


def headline(run: OrchestrationState) -> str:
    if run.state is State.DONE:
        return "Done"
    if run.state is State.EXHAUSTED:
        return exhausted(run.exhausted_reason)
    if run.pending:
        return "Paused"
    return "Waiting" if any(wait.pending for wait in run.waits) else f"Unfinished in {run.state}"


def question(moments: Sequence[Moment]) -> str:
    asked = (moment for moment in reversed(moments) if moment.actor == "user" and not moment.call)
    return next((moment.message for moment in asked if not moment.within), "")


def summary(run: OrchestrationState, moments: Sequence[Moment]) -> Html:
    tone, usage, views = ending(run)[0], run.usage, calls(moments)
    models = dict.fromkeys(_models(run))
    facts = [
        (count(len(views), "call"), tally(Counter(map(tone_of, views)))),
        (count(usage.requests, "request"), line(", ".join(models)) or "no model"),
        (
            count(usage.total_tokens, "token"),
            f"{usage.input_tokens:,} in, {usage.output_tokens:,} out",
        ),
        (seconds(moments[-1].elapsed if moments else 0), _pauses(moments)),
    ]
    fields, pending = Fields(_LINES), run.pending
    more = len(pending) - PENDING_LISTED
    unfinished = moments and run.state is not State.DONE and run.exhausted_reason != "cancelled"
    data = progress(run).data
    return tag(
        "div.summary",
        tag(
            "div.facts",
            tag(f"b.outcome.{tone}", f"{MARKS[tone]} {headline(run)}"),
            *(tag("div", tag("b", figure), tag("span.note", note)) for figure, note in facts),
        ),
        tag(
            "dl",
            fields.text("Prompt", question(moments)),
            fields.text("Phases", " → ".join(line(name, 60) for name in run.phases)),
            fields.text("Answer", run.final_result),
            fields.text("Aside", run.aside) if run.state is not State.DONE else None,
            fields.text("Error", run.error),
            fields.value("Data", data, compact=True) if data else None,
            fields.value("Form", run.form.values, compact=True) if run.form else None,
            fields.text("In doubt", "\n".join(_doubts(run))),
            fields.text("Waits", "\n".join(_waits(run))),
            *(_pending(run, each, fields) for each in pending[:PENDING_LISTED]),
            fields.text("Pending", f"and {more:,} more") if more > 0 else None,
            _next(run) if unfinished else None,
            fields.value("Metadata", run.metadata) if run.metadata else None,
        ),
    )


def _pauses(moments: Sequence[Moment]) -> str:
    rested = sum(moment.rested for moment in moments)
    return f"and {seconds(rested)} at rest" if rested else "not counting pauses"


def _doubts(run: OrchestrationState) -> Iterator[str]:
    """The writes that may have taken effect, and that no one has been asked about."""
    asked = {(*each.within, each.index) for each in run.pending}
    for write in run.writes:
        if write.outcome == "in_doubt" and write.place not in asked:
            call = f"{call_number(write.place)} {line(write.tool)}({values_line(write.arguments)})"
            yield f"{call} may have taken effect."


def _waits(run: OrchestrationState) -> Iterator[str]:
    """The signals and timers that the run waits for. What waits for a person has a box."""
    for wait in run.waits:
        if wait.kind == "signal":
            yield f"For the signal {line(wait.name)}" + (
                f", until {date(wait.due)}" if wait.due else ""
            )
        elif wait.kind == "timer":
            yield f"For a timer, until {date(wait.due)}" if wait.due else "For a timer"
    if kept := dict.fromkeys(signal.name for signal in progress(run).signals.values()):
        yield f"Signals that nothing has used yet: {line(', '.join(kept), 500)}"


def _models(run: OrchestrationState) -> Iterator[str]:
    for event in run.events:
        if isinstance(event, Configured):
            phases = event.workflow.phases if event.workflow else ()
            yield from filter(None, [event.model, *(phase.model for phase in phases)])


def _next(run: OrchestrationState) -> Html:
    """The journal's path stays off a page that may be shared."""
    pending, python = run.pending, "engine.resume(run)"
    if pending:
        python = "engine.resume(run, decisions=...)"
    elif any(wait.kind == "signal" for wait in run.waits):
        python = "engine.signal(run, name, data), or engine.resume(run) once a timer is due"
    commands = way_on("JOURNAL", pending, run.exhausted_reason)
    for name in dict.fromkeys(wait.name for wait in run.waits if wait.kind == "signal"):
        commands = f"To signal: toolstate signal JOURNAL {shlex.quote(line(name))} DATA\n{commands}"
    return named("Next", tag("pre.advice", commands), tag("p.note", f"In Python, use {python}."))


def _pending(run: OrchestrationState, pending: Pending, fields: Fields) -> Html:
    """Each argument has a row of its own, so that a long one hides no other."""
    arguments = islice(pending.arguments.items(), _ARGUMENTS_LISTED)
    more, tries = len(pending.arguments) - _ARGUMENTS_LISTED, earlier_tries(pending)
    name = tag("b", f"{call_number((*pending.within, pending.index))} {line(pending.tool, 200)}")
    if (asked := question_of(pending)) is None:
        rows = [fields.value(line(key, 200), value, compact=True) for key, value in arguments]
    else:
        rows = [fields.text("Question", asked), fields.text("Takes", wanted_answer(pending))]
    return named(
        "Pending",
        tag(
            "div.pending.held",
            tag("p", name, f" {why_pending(pending)} (id {line(pending.id)})"),
            tag("p", tries) if tries else None,
            tag("dl", fields.text("Note", pending.note)) if pending.note else None,
            tag("p", f"It lapses {date(progress(run).local(pending.due))}.")
            if pending.due
            else None,
            tag("dl", *rows),
            tag("p.note", f"and {count(more, 'more argument')}") if more > 0 else None,
        ),
    )
