"""Values that stand nowhere and must be worked out. The model names the sum, and code does it."""

from collections import Counter
from datetime import datetime, time, timedelta

from attrs import evolve

from toolstate.engine.guided.catalog import Entry, Parameter
from toolstate.engine.guided.dates import (
    DAY,
    Period,
    is_spoken,
    moment_of,
    now,
    period_of_order,
    within,
)
from toolstate.engine.guided.errand import Ambiguous, Arguments, Errand, each
from toolstate.engine.guided.lookups import Lookup
from toolstate.engine.guided.questions import TEXT, one_of, record
from toolstate.engine.guided.selection import select
from toolstate.engine.guided.values import Value
from toolstate.engine.guided.words import found, terms
from toolstate.states.values import brief

_UNITS = ["seconds", "minutes", "hours", "days", "weeks"]
_CLOCK = {"type": "string", "pattern": "^([01][0-9]|2[0-3]):[0-5][0-9]$"}
_AMOUNT = {"type": "string", "pattern": "^[0-9]{1,3}([.][0-9]{1,2})?$"}
_MOST_SEARCHES = 4


def top_choice(errand: Errand, wanted: Parameter) -> Value | None:
    """The choice with the greatest or least total, if a read counts each and the user wants it."""
    for tool, by in [(t, p) for t in errand.catalog.reads for p in t.parameters.values()]:
        meant = {
            str(c): [w for w in wanted.choices if terms(str(c)) <= terms(str(w))]
            for c in by.choices
        }
        if tool.period and meant and all(len(each) == 1 for each in meant.values()):
            break
    else:
        return None
    if not (sign := _ranking(errand)):
        return None
    when = period_of_order(errand)

    def total(choice: str) -> float:
        rows = errand.read(tool, within(tool, when.start, when.end) | {by.name: Value(choice)})
        return sum(value.number or 0 for row in rows for value in row)

    return Value(meant[_top(dict(zip(meant, each(total, meant), strict=True)), sign)][0])


def top_holder(errand: Errand, tool: Entry, wanted: Parameter) -> Value | None:
    """Whoever has the most or fewest of some records, if the user describes someone so."""
    if not errand.catalog.searches or not (sign := _ranking(errand)):
        return None
    holding = [each for each in errand.catalog.searches if wanted.name in each.parameters]
    source = errand.catalog.ranked(holding or errand.catalog.searches, errand.text)[0]
    lookup, chosen = Lookup(errand, tool, []), select(errand, source, [])
    rows = lookup.search(source, evolve(chosen, which="all", person=""))
    holders = {value.text: value for value in lookup.column(wanted, rows)}
    field = next(iter(holders.values())).field
    return holders[_top(dict(Counter(v.text for r in rows for v in r if v.field == field)), sign)]


def shift(errand: Errand) -> tuple[str, timedelta]:
    """The words that move something in time, and by how much."""
    direction = one_of(["later", "earlier", "none"])
    grammar = record(words=TEXT, answer=direction, by=_AMOUNT, unit=one_of(_UNITS))
    said = errand.ask("shift", errand.text, grammar)
    sign = {"later": 1, "earlier": -1}.get(said["answer"], 0)
    words = found(said["words"], errand.text) if sign else ""
    return words, timedelta(**{said["unit"]: float(said["by"])}) * sign if words else timedelta()


def unit_of(errand: Errand, text: str) -> timedelta | None:
    """The unit of time that a parameter or the user's words count in, if they have one."""
    unit = errand.choose("unit", text, [*_UNITS, "none"])
    return None if unit == "none" else timedelta(**{unit: 1})


def free_time(
    errand: Errand, tool: Entry, wanted: Parameter, day: Period, given: Arguments
) -> datetime:
    """The first gap on that day. The records must have a length, named as the write names it."""
    unsure = Ambiguous(f"I could not tell the time of day for {wanted.name}")
    sources = [t for t in errand.catalog.reads if t.period and t.period[0].has_time]
    lengths = [(name, value.number) for name, value in given.items() if value.number]
    if not (sources and len(lengths) == 1 and day.start and errand.agrees("free", errand.text)):
        raise unsure
    said = errand.ask("hours", brief(errand.system, 2000), record(opens=_CLOCK, closes=_CLOCK))
    hours = said["opens"], said["closes"]
    if not all(is_spoken(each, errand.system) for each in hours):
        raise Ambiguous("I do not know the working hours")
    opens, closes = (datetime.combine(day.start, time.fromisoformat(each)) for each in hours)
    (name, length), source = lengths[0], errand.catalog.ranked(sources, tool.line)[0]
    if not (unit := unit_of(errand, tool.parameters[name].about)):
        raise unsure
    start, since, busy = max(opens, now(errand)), day.start, set()
    for _ in range(_MOST_SEARCHES):  # A search may return only some of its matches.
        for row in errand.read(source, within(source, since, closes)):
            begins = [moment_of(value.text) for value in row if DAY.match(value.text)]
            lasts = [value.number for value in row if value.field == name]
            if begins and not (lasts and lasts[0] is not None):
                raise unsure
            busy |= {(each, each + unit * (lasts[0] or 0)) for each in begins[:1]}
        for begin, end in sorted(busy):
            start = max(start, end) if begin < start + unit * length else start
        if start + unit * length > closes:
            raise Ambiguous("there is no free time on that day")
        if not busy or since == start:
            return start
        since = start
    raise unsure


def _ranking(errand: Errand) -> int:
    said = errand.ask(
        "rank", errand.text, record(words=TEXT, answer=one_of(["most", "least", "none"]))
    )
    spoken = terms(said["words"]) & terms(errand.text)
    return {"most": 1, "least": -1}.get(said["answer"], 0) if spoken else 0


def _top(totals: dict[str, float], sign: int) -> str:
    best = max(sign * total for total in totals.values())
    winners = [name for name, total in totals.items() if sign * total == best]
    if len(winners) > 1:
        raise Ambiguous(f"{' and '.join(winners)} are level")
    return winners[0]
