"""Several engines' pass rates as one page, on which each failure opens beside its baseline."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from string import Template

from attrs import frozen

from toolstate.diagrams.markup import Html, join, tag
from toolstate.diagrams.report.page import asset
from toolstate.diagrams.text import count, line, seconds
from toolstate.states.values import brief

_FAILURES, _LINES, _LENGTH = 200, 100, 1000  # shown for an engine, for a run, and of a line


@frozen
class Line:
    kind: str  # its class in the style sheet
    text: str
    result: str = ""
    depth: int = 0


@frozen
class Side:
    title: str
    lines: Sequence[Line]


@frozen
class Failure:
    task: str
    prompt: str
    cause: str
    baseline: Side | None
    side: Side


@frozen
class Row:
    label: str
    passed: int
    total: int
    interval: tuple[float, float]
    tokens: int
    seconds: float
    failures: Sequence[Failure]


def comparison(rows: Sequence[Row]) -> str:
    return Template(asset("report/comparison.html")).substitute(
        title=tag("title", line(", ".join(row.label for row in rows))),
        style=asset("figures.css") + asset("report/comparison.css"),
        rates=join(*(_rate(number, row) for number, row in enumerate(rows))),
        failures=join(*(_failures(number, row) for number, row in enumerate(rows))),
    )


def _rate(number: int, row: Row) -> Html:
    rate, (low, high) = row.passed / row.total, row.interval
    cost = f"{count(row.tokens, 'token')}, {seconds(row.seconds)}"
    return tag(
        "div.rate",
        tag("div", tag("a", line(row.label), href=f"#engine-{number}"), tag("p.note", cost)),
        tag(
            "div.track",
            tag("span.interval", style=f"left: {low:.1%}; right: {1 - high:.1%}"),
            tag("span.point", style=f"left: {rate:.1%}"),
            role="img",
            aria_label=f"{rate:.0%}, with an interval from {low:.0%} to {high:.0%}",
        ),
        tag("div.figure", tag("b", f"{rate:.0%}"), tag("p.note", f"{row.passed} of {row.total}")),
    )


def _failures(number: int, row: Row) -> Html:
    more = len(row.failures) - _FAILURES
    return tag(
        "section.panel",
        tag("h2", line(row.label), " ", tag("span.note", count(len(row.failures), "failure"))),
        *map(_failure, row.failures[:_FAILURES]),
        tag("p.note", f"and {more:,} more") if more > 0 else None,
        id=f"engine-{number}",
    )


def _failure(failure: Failure) -> Html:
    baseline, side = failure.baseline, failure.side
    return tag(
        "details",
        tag(
            "summary",
            tag("b", line(failure.prompt, 160)),
            " ",
            tag("span.note", line(failure.task)),
            tag("p.cause", line(failure.cause, _LENGTH)),
        ),
        tag(
            "div.sides",
            tag("div.side.ok", *_side(baseline, side)) if baseline else None,
            tag("div.side.failed", *_side(side, baseline or side)),
        ),
    )


def _side(side: Side, other: Side) -> Iterator[Html]:
    """The lines that the other side lacks are marked."""
    lines = side.lines[:_LINES]
    own, others = ([(each.kind, each.text) for each in s.lines[:_LINES]] for s in (side, other))
    blocks = SequenceMatcher(None, own, others).get_matching_blocks()
    shared = {at for block in blocks for at in range(block.a, block.a + block.size)}
    yield tag("h3", line(side.title))
    for at, each in enumerate(lines):
        yield tag(
            f"div.line.{each.kind}" + ".differs" * (at not in shared),
            tag("p", brief(each.text, _LENGTH)),
            tag("p.note", brief(each.result, _LENGTH)) if each.result else None,
            style=f"margin-left: {each.depth}em" if each.depth else None,
        )
    if more := len(side.lines) - len(lines):
        yield tag("p.note", f"and {more:,} more")
