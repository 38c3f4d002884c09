"""All that is known of one step, with what went wrong first."""

import re
from collections.abc import Iterator

from toolstate.diagrams.advice import earlier_tries
from toolstate.diagrams.markup import Html, tag
from toolstate.diagrams.moment import CallView, Moment
from toolstate.diagrams.report.fields import Fields, named
from toolstate.diagrams.text import call_number, date, line, seconds
from toolstate.states.events import Consulted
from toolstate.states.values import dumps

_CALLS_LISTED = 20
# A journal holds a traceback as text, perhaps from another machine or release.
_OUR_FRAME = re.compile(
    r'^([ |]*)  File ".*[/\\]toolstate[/\\](?:engine|tools|states)[/\\].*\n(?:\1    .*\n)*',
    re.MULTILINE,
)


def detail(moment: Moment, fields: Fields) -> Html:
    move, view = moment.transition, moment.call
    facts = [f"{move.source} → {move.dest} ({move.trigger})" if move else f"in {moment.state}"]
    if moment.within:
        facts = [f"within {call_number(moment.within)}"]
    if moment.phase:
        facts.append(f"phase {line(moment.phase, 60)}")
    if moment.duration is not None:
        facts.append(f"took {seconds(moment.duration)}")
    if moment.usage:
        facts.append(f"{moment.usage.input_tokens:,} tokens in, {moment.usage.output_tokens:,} out")
    if view and view.node.attempts > 1:
        facts.append(f"try {view.node.attempts:,}")
    if view and view.outcome and view.outcome.error_type:
        facts.insert(0, view.outcome.error_type)
    asks = [each.signature(200) for each in moment.asks[:_CALLS_LISTED]]
    if moment.asks[_CALLS_LISTED:]:
        asks.append(f"and {len(moment.asks) - _CALLS_LISTED:,} more")
    return tag(
        "template",
        tag("h3", view.name if view and moment.actor == "tool" else moment.title),
        tag("p.note", " · ".join(facts)),
        # The date stands apart, or a search for a number would find it in every moment.
        tag("time.note", date(moment.at)) if moment.at else None,
        tag(
            "dl",
            fields.text("Error", moment.error),
            fields.text("Thinking", moment.thinking),
            fields.text("Instructions" if moment.entered else "Message", moment.message),
            fields.text("Plan", moment.plan, "pre"),
            fields.images(moment.images),
            *(fields.value(name, value) for name, value in moment.values),
            named("Calls", tag("pre.value", "\n".join(asks))) if asks else None,
            fields.text("Questions", "\n\n".join(map(_consulted, moment.consulted)), "pre"),
            *(_about_call(view, fields) if view else ()),
        ),
    )


def _consulted(event: Consulted) -> str:
    return f"{event.question.strip()}\n→ {dumps(event.answer)}"


def _about_call(view: CallView, fields: Fields) -> Iterator[Html | None]:
    outcome, node = view.outcome, view.node
    if view.imported:
        yield fields.text("Imported", "It came with the prompt. This run did not make the call.")
    if node.status not in ("ok", "failed", "retried"):
        yield fields.text("Status", view.standing())
    if node.status == "paused" and node.pending:
        yield fields.text("Earlier tries", earlier_tries(node.pending))
        yield fields.text("Note", node.pending.note)
    if outcome:
        yield fields.text("Note", outcome.note)
    # The arguments are compared as text, since Python takes 1, 1.0 and True for equal.
    if repr(node.arguments) == repr(node.asked.arguments):
        yield fields.value("Arguments", node.arguments)
    else:
        yield fields.value("Arguments as asked", node.asked.arguments)
        yield fields.value("Arguments as resolved", node.arguments)
    if outcome and node.status == "ok":
        yield fields.value("Result", outcome.result)
        yield fields.images(outcome.images)
    if outcome and outcome.detail:
        yield fields.text("Traceback", _OUR_FRAME.sub("", outcome.detail), "pre", end=True)
