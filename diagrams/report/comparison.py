"""Several engines' pass rates as one page, on which each failure opens beside its baseline."""

from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from itertools import groupby
from string import Template
from typing import Literal

from attrs import field, frozen

from toolstate.diagrams.markup import Html, join, tag
from toolstate.diagrams.report.page import asset
from toolstate.diagrams.text import count, line, seconds
from toolstate.states.values import brief

_TRIALS = 200  # An engine lists this many failures, and as many trials that were not judged.
_LINES = 100  # A run shows this many lines, of which those that differ come first.
_LENGTH, _CONTEXT = 300, 40  # A longer value shows this many characters around a difference.


@frozen
class Line:
    kind: Literal["user", "call", "answer", "ending"]
    text: str  # The text of a call is the name of its tool.
    result: str = ""
    depth: int = 0
    arguments: Mapping[str, str] = field(factory=dict)


@frozen
class Side:
    title: str
    lines: Sequence[Line]


@frozen
class Failure:
    """A trial that did not pass, whether or not it could be judged."""

    task: str
    prompt: str
    cause: str
    baseline: Side | None
    side: Side
    poor_baseline: str | None = None


@frozen(kw_only=True)
class Standing:
    label: str
    passed: int
    rate: float | None  # There is no rate if no trial was judged.
    interval: tuple[float, float]
    tokens: int
    seconds: float
    difference: str | None  # This sentence compares the engine with the first one.
    outages: int
    failures: Sequence[Failure]
    unjudged: Sequence[Failure]


def comparison(rows: Sequence[Standing], poor_baselines: Mapping[str, str]) -> str:
    poor = [f"{task} is a poor baseline: {why}." for task, why in poor_baselines.items()]
    if poor[5:]:
        poor[5:] = [f"There {'is' if len(poor) == 6 else 'are'} {len(poor) - 5:,} more."]
    return Template(asset("report/comparison.html")).substitute(
        title=tag("title", line(", ".join(row.label for row in rows))),
        style=asset("figures.css") + asset("report/comparison.css"),
        rates=join(*(_rate(number, row) for number, row in enumerate(rows))),
        warnings=join(*(tag("p.warning", each) for each in poor)),
        failures=join(*(_failures(number, row) for number, row in enumerate(rows))),
    )


def _rate(number: int, row: Standing) -> Html:
    """A label is never cut, since two of them may differ only at their ends."""
    (low, high), judged = row.interval, row.passed + len(row.failures)
    cost = f"{count(row.tokens, 'token')}, {seconds(row.seconds)}"
    rate, track = "none", None
    if row.rate is not None:
        rate = f"{row.rate:.0%}"
        track = tag(
            "div.track",
            tag("span.interval", style=f"left: {low:.1%}; right: {1 - high:.1%}"),
            tag("span.point", style=f"left: {row.rate:.1%}"),
            role="img",
            aria_label=f"{rate}, with an interval from {low:.0%} to {high:.0%}",
        )
    left_out = f"The rate leaves out {count(len(row.unjudged), 'trial')} that could not be judged"
    if row.outages:
        left_out += f", {row.outages:,} of them because of an outage or an exception"
    return tag(
        "div.rate",
        tag("div", tag("a", row.label, href=f"#engine-{number}"), tag("p.note", cost)),
        track,
        tag("div.figure", tag("b", rate), tag("p.note", f"{row.passed} of {judged}")),
        tag(
            "div.remarks",
            tag("p", row.difference) if row.difference else None,
            tag("p.warning", f"{left_out}.") if row.unjudged else None,
        ),
    )


def _failures(number: int, row: Standing) -> Html:
    tally = count(len(row.failures), "failure")
    if row.unjudged:
        tally += f", {len(row.unjudged):,} not judged"
    return tag(
        "section.panel",
        tag("h2", row.label, " ", tag("span.note", tally)),
        *_trials(row.failures, "failed"),
        *_trials(row.unjudged, "held"),
        id=f"engine-{number}",
    )


def _trials(failures: Sequence[Failure], tone: str) -> Iterator[Html]:
    for failure in failures[:_TRIALS]:
        baseline, side, poor = failure.baseline, failure.side, failure.poor_baseline
        cause = line(failure.cause, 1000)
        summary = tag(
            "summary",
            tag("b", line(failure.prompt, 160)),
            " ",
            tag("span.note", failure.task),
            tag(f"p.cause.{tone}", cause if tone == "failed" else f"Not judged. {cause}"),
            tag("p.cause.held", f"The recording is a poor baseline: {poor}.") if poor else None,
        )
        sides = [tag(f"div.side.{tone}", *_side(side, baseline or side))]
        if baseline:
            sides.insert(0, tag("div.side.held" if poor else "div.side.ok", *_side(baseline, side)))
        yield tag("details", summary, tag("div.sides", *sides))
    if more := len(failures[_TRIALS:]):
        yield tag("p.note", f"and {more:,} more")


def _side(side: Side, other: Side) -> Iterator[Html]:
    """The lines of one run. Those that the other run lacks are marked."""
    twins = _twins(side.lines, other.lines)
    shown = set(sorted(range(len(side.lines)), key=lambda at: at not in twins)[:_LINES])
    yield tag("h3", side.title)
    for is_shown, places in groupby(range(len(side.lines)), shown.__contains__):
        if is_shown:
            yield from (_line(side.lines[at], twins.get(at), at in twins) for at in places)
        else:
            yield tag("p.note", f"{count(len(list(places)), 'line')} left out")


def _twins(lines: Sequence[Line], others: Sequence[Line]) -> dict[int, Line | None]:
    """For each line that the others lack, the one that stands in its place there, if any does."""

    def key(each: Line) -> object:
        return each.kind, each.text, *each.arguments.items()

    def sort(each: Line) -> str:
        return f"call {each.text}" if each.kind == "call" else each.kind

    twins: dict[int, Line | None] = {}
    matcher = SequenceMatcher(None, [*map(key, lines)], [*map(key, others)])
    for change, start, end, other_start, other_end in matcher.get_opcodes():
        if change != "equal":
            left: dict[str, list[Line]] = {}
            for other in reversed(others[other_start:other_end]):
                left.setdefault(sort(other), []).append(other)
            for at in range(start, end):
                alike = left.get(sort(lines[at]))
                twins[at] = alike.pop() if alike else None
    return twins


def _line(each: Line, twin: Line | None, differs: bool) -> Html:
    twin = twin or each
    text = _against(each.text, twin.text)
    if each.kind == "call":
        pieces: list[str] = []
        for name, value in each.arguments.items():
            pieces += [", ", f"{name}=", _against(value, twin.arguments.get(name, ""))]
        text = join(text, "(", *pieces[1:], ")")
    return tag(
        f"div.line.{each.kind}.differs" if differs else f"div.line.{each.kind}",
        tag("p", text),
        tag("p.note", brief(each.result, 1000)) if each.result else None,
        style=f"margin-left: {each.depth}em" if each.depth else None,
    )


def _against(text: str, other: str) -> Html:
    """`text`, marked if it is not `other`. A long one is cut down to where the two differ."""
    if text == other:
        return join(brief(text, _LENGTH))
    if len(text) <= _LENGTH:
        return tag("mark", text)
    start = _shared(text, other)
    end = len(text) - _shared(text[start:][::-1], other[start:][::-1])
    before, middle, after = text[:start], text[start:end], text[end:]
    if len(middle) > _LENGTH:
        middle = f"{middle[: _LENGTH // 2]} … {middle[-_LENGTH // 2 :]}"
    return join(brief(before[::-1], _CONTEXT)[::-1], tag("mark", middle), brief(after, _CONTEXT))


def _shared(a: str, b: str) -> int:
    """The length of the start that both texts have."""
    length = min(len(a), len(b))
    return next((at for at in range(length) if a[at] != b[at]), length)
