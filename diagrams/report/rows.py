"""The timeline of the page: a row for each step, with repeats and long routines folded."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from itertools import groupby

from toolstate.diagrams.dataflow import tally, tone_of
from toolstate.diagrams.figures import MARKS
from toolstate.diagrams.graph import Tone
from toolstate.diagrams.markup import Html, tag
from toolstate.diagrams.repeats import stretches
from toolstate.diagrams.step import Step, calls
from toolstate.diagrams.text import call_number, count, line

_STEPS_UNFOLDED = 60


def rows(steps: Sequence[Step]) -> list[Html]:
    return _rows(list(enumerate(steps)), 0, len(steps) > _STEPS_UNFOLDED)


def _rows(numbered: list[tuple[int, Step]], depth: int, crowded: bool) -> list[Html]:
    """The steps within a call count as one item of the list around them."""
    items: list[Html] = []
    keys: list[Hashable] = []
    for deeper, group in groupby(numbered, lambda each: len(each[1].within) > depth):
        part = list(group)
        if deeper:
            items.append(_nest(part, depth + 1, crowded))
            keys.append(tuple(_likeness(step) for _, step in part))
        else:
            items += [_row(number, step) for number, step in part]
            keys += [_likeness(step) for _, step in part]
    return list(_folded(items, keys)) if crowded else items


def _nest(numbered: list[tuple[int, Step]], depth: int, crowded: bool) -> Html:
    inner = _rows(numbered, depth, crowded)
    if len(inner) > _STEPS_UNFOLDED:
        views = calls(step for _, step in numbered)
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


def _likeness(step: Step) -> tuple[object, ...]:
    views = (step.call,) if step.call else step.asks
    kinds = (view.kind for view in views)
    return step.actor, step.status, step.transition, step.error, step.entered, *kinds


def _row(number: int, step: Step) -> Html:
    tone, move = _tone(step), step.transition
    return tag(
        f"button.step.{step.actor}.{tone}" + ".phase" * bool(step.entered),
        tag("span.time", f"{step.elapsed:.1f} s"),
        tag("span.mark", MARKS.get(tone)),
        tag("span.title", step.title),
        tabindex=-1,
        data_step=number,
        data_state=step.state,
        data_edge=move and f"{move.source} {move.dest}",
        data_call=step.call and call_number(step.call.place),
        data_phase=step.phase and line(step.phase, 60),
    )


def _tone(step: Step) -> Tone:
    if step.opens:
        return "plain"
    if step.call:
        return "ok" if step.status == "ok" else tone_of(step.call)
    return "failed" if step.status == "failed" else "plain"
