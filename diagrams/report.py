"""A run as one HTML page that works offline, and as a summary for a notebook."""

import base64
import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from importlib.resources import files
from string import Template
from typing import Any

from toolstate.diagrams import figures
from toolstate.diagrams.dataflow import dataflow, tally, tone_of
from toolstate.diagrams.graph import Tone
from toolstate.diagrams.machine import ending, path
from toolstate.diagrams.markup import Html, join, tag
from toolstate.diagrams.repeats import stretches
from toolstate.diagrams.sequence import sequence
from toolstate.diagrams.text import count, json_start, line, seconds
from toolstate.diagrams.timeline import CallView, Step, calls, timeline
from toolstate.states.events import Configured
from toolstate.states.run import OrchestrationState
from toolstate.states.table import State

_LONGEST_VALUE, _SHORTEST_VALUE = 10_000, 300  # characters
_ROOM = 1_000_000  # characters, shared out among the steps
_STEPS_UNFOLDED = 60
_CALLS_LISTED = 20


def report(run: OrchestrationState) -> str:
    steps, script = timeline(run), _asset("report.js")
    room = max(_SHORTEST_VALUE, min(_LONGEST_VALUE, _ROOM // (len(steps) or 1)))
    return Template(_asset("report.html")).substitute(
        title=join(f"{_headline(run)}: {line(_question(steps), 60)}"),
        style=_asset("figures.css") + _asset("report.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        summary=_summary(run, steps),
        timeline=join(*_rows(steps)),
        details=join(*(tag("template", *_detail(step, room)) for step in steps)),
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
        tag("style", Html(_asset("figures.css"))),
        _summary(run, steps),
        figures.path(path(run)),
        figures.dataflow(dataflow(steps)) if calls(steps) else None,
    )
    return f"{fragment}\n"


def _asset(name: str) -> str:
    return files("toolstate.diagrams").joinpath(name).read_text(encoding="utf-8")


def _headline(run: OrchestrationState) -> str:
    if run.state is State.DONE:
        return "Done"
    if run.state is State.EXHAUSTED:
        return f"Exhausted ({line(run.exhausted_reason or 'a limit')})"
    return "Paused" if run.pending else f"Unfinished in {run.state}"


def _question(steps: Sequence[Step]) -> str:
    asked = (step for step in reversed(steps) if step.actor == "user" and not step.call)
    return next((step.message for step in asked), "")


def _summary(run: OrchestrationState, steps: Sequence[Step]) -> Html:
    tone, usage, views = ending(run)[0], run.usage, calls(steps)
    models = dict.fromkeys(event.model for event in run.events if isinstance(event, Configured))
    facts = [
        (count(len(views), "call"), tally(Counter(map(tone_of, views)))),
        (count(usage.requests, "request"), line(", ".join(models))),
        (
            count(usage.total_tokens, "token"),
            f"{usage.input_tokens:,} in, {usage.output_tokens:,} out",
        ),
        (seconds(steps[-1].elapsed if steps else 0), "not counting pauses"),
    ]
    waiting = [view for view in views if view.pending]
    more = len(waiting) - _CALLS_LISTED
    return tag(
        "div.summary",
        tag(
            "div.facts",
            tag(f"b.outcome.{tone}", f"{figures.MARKS[tone]} {_headline(run)}"),
            *(tag("div", tag("b", figure), tag("span.note", note)) for figure, note in facts),
        ),
        tag(
            "dl",
            _text("Prompt", _question(steps)),
            _text("Answer", run.final_result),
            _text("Error", run.error),
            *(
                _text("Pending", f"{view.signature(200)} {view.standing()} (id {pending.id})")
                for view in waiting[:_CALLS_LISTED]
                if (pending := view.pending)
            ),
            _text("Pending", f"and {more:,} more") if more > 0 else None,
            _text("Metadata", json_start(run.metadata, _LONGEST_VALUE)) if run.metadata else None,
        ),
    )


def _rows(steps: Sequence[Step]) -> Iterator[Html]:
    rows = [_row(number, step) for number, step in enumerate(steps)]
    if len(rows) <= _STEPS_UNFOLDED:
        yield from rows
        return
    keys = [
        (step.actor, step.status, step.transition, *(view.tool for view in _views(step)))
        for step in steps
    ]
    for stretch in stretches(keys):
        shown = stretch.start + stretch.size
        yield from rows[stretch.start : shown]
        if stretch.times > 1:
            what = "step" if stretch.size == 1 else f"{stretch.size} steps"
            summary = tag("summary", f"{stretch.times - 1:,} more like the {what} above")
            yield tag("details", summary, *rows[shown : stretch.end])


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


def _views(step: Step) -> Sequence[CallView]:
    return (step.call,) if step.call else step.asks


def _detail(step: Step, room: int) -> tuple[Html, ...]:
    move, view = step.transition, step.call
    facts = [f"{move.source} → {move.dest} ({move.trigger})" if move else f"in {step.state}"]
    if step.duration is not None:
        facts.append(f"took {seconds(step.duration)}")
    if step.usage:
        facts.append(f"{step.usage.input_tokens:,} tokens in, {step.usage.output_tokens:,} out")
    if view and view.attempts > 1:
        facts.append(f"try {view.attempts:,}")
    asks = [each.signature(200) for each in step.asks[:_CALLS_LISTED]]
    if step.asks[_CALLS_LISTED:]:
        asks.append(f"and {len(step.asks) - _CALLS_LISTED:,} more")
    fields = tag(
        "dl",
        _text("Thinking", step.thinking, room),
        _text("Message", step.message, room),
        _text("Calls", "\n".join(asks), _LONGEST_VALUE, "pre"),
        *(_call_fields(view, room) if view else ()),
        _text("Error", step.error, room),
    )
    title = view.name if view and step.actor == "tool" else step.title
    return tag("h3", title), tag("p.note", " · ".join(facts)), fields


def _call_fields(view: CallView, room: int) -> Iterator[Html | None]:
    yield _value("Arguments as asked", view.asked, room)
    if view.arguments is not None:
        yield _value("Arguments as resolved", view.arguments, room)
    if view.status == "ok" and view.outcome:
        yield _value("Result", view.outcome.result, room)
    elif view.status != "failed":
        yield _text("Status", view.standing())
    if view.outcome:
        yield _text("Note", view.outcome.note, room)
        # A traceback says most at its end.
        yield _text("Traceback", (view.outcome.detail or "")[-room:], room, "pre")


def _value(name: str, value: Any, room: int) -> Html | None:
    text = json_start(value, room)
    return _text(name, text if len(text) <= 72 else json_start(value, room, 2), room, "pre")


def _text(name: str, text: str | None, room: int = _LONGEST_VALUE, kind: str = "p") -> Html | None:
    if not text:
        return None
    cut = tag("p.note", f"Cut at {room:,} characters.") if len(text) > room else None
    shown = tag("dd", tag(f"{kind}.value", text[:room]), cut)
    return tag("div", tag("dt", name), shown, data_field=name)
