"""The timeline of the page: a row for each step, with repeats and long routines folded."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from itertools import groupby

from toolstate.diagrams.dataflow import tally, tone_of
from toolstate.diagrams.figures import MARKS
from toolstate.diagrams.graph import Tone
from toolstate.diagrams.markup import Html, tag
from toolstate.diagrams.moment import Moment, calls
from toolstate.diagrams.repeats import stretches
from toolstate.diagrams.text import call_number, count, line

_STEPS_UNFOLDED = 60


def rows(moments: Sequence[Moment]) -> list[Html]:
    return _rows(list(enumerate(moments)), 0, len(moments) > _STEPS_UNFOLDED)


def _rows(numbered: list[tuple[int, Moment]], depth: int, crowded: bool) -> list[Html]:
    """The steps within a call count as one item of the list around them."""
    items: list[Html] = []
    keys: list[Hashable] = []
    for deeper, group in groupby(numbered, lambda each: len(each[1].within) > depth):
        part = list(group)
        if deeper:
            items.append(_nest(part, depth + 1, crowded))
            keys.append(tuple(_likeness(moment) for _, moment in part))
        else:
            items += [_row(number, moment) for number, moment in part]
            keys += [_likeness(moment) for _, moment in part]
    return list(_folded(items, keys)) if crowded else items


def _nest(numbered: list[tuple[int, Moment]], depth: int, crowded: bool) -> Html:
    inner = _rows(numbered, depth, crowded)
    if len(inner) > _STEPS_UNFOLDED:
        views = calls(moment for _, moment in numbered)
        label = f"{count(len(views), 'call')}: {tally(Counter(map(tone_of, views)))}"
        inner = [tag("details", tag("summary", label), *inner)]
    return tag("div.nest", *inner)


def _folded(items: list[Html], keys: list[Hashable]) -> Iterator[Html]:
    for stretch in stretches(keys):
        shown = stretch.start + stretch.size
        yield from items[stretch.start : shown]
        if stretch.times > 1:
            size = sum(item.count("<button") for item in items[stretch.start : shown])
            what = "step" if size == 1 else f"{size:,} steps"
            label = tag("summary", f"{stretch.times - 1:,} more like the {what} above")
            yield tag("details", label, *items[shown : stretch.end])


def _likeness(moment: Moment) -> tuple[object, ...]:
    views = (moment.call,) if moment.call else moment.asks
    kinds = (view.kind for view in views)
    return (
        moment.actor,
        bool(moment.rested),
        moment.status,
        moment.transition,
        moment.error,
        moment.entered,
        *kinds,
    )


def _row(number: int, moment: Moment) -> Html:
    tone, move = _tone(moment), moment.transition
    marks = {".phase": moment.entered, ".rest": moment.rested, ".answer": moment.answers}
    classes = "".join(name for name, applies in marks.items() if applies)
    return tag(
        f"button.step.{moment.actor}.{tone}{classes}",
        tag("span.time", f"{moment.elapsed:.1f} s"),
        tag("span.mark", MARKS.get(tone)),
        tag("span.title", moment.title),
        tabindex=-1,
        data_step=number,
        data_state=moment.state,
        data_edge=move and f"{move.source} {move.dest}",
        data_call=moment.call and call_number(moment.call.place),
        data_phase=moment.phase and line(moment.phase, 60),
    )


def _tone(moment: Moment) -> Tone:
    if moment.opens:
        return "plain"
    if moment.call:
        return "ok" if moment.status == "ok" else tone_of(moment.call)
    return "failed" if moment.status == "failed" else "plain"
