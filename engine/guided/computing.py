"""Values that stand nowhere and must be worked out: the top choice, and the first free time."""

from datetime import date, datetime, time, timedelta

from toolstate.engine.guided.catalog import Entry, Parameter
from toolstate.engine.guided.errand import Doubt, Errand
from toolstate.engine.guided.lookups import source
from toolstate.engine.guided.roles import with_roles
from toolstate.engine.guided.runner import moment_of, rows
from toolstate.engine.guided.searching import bounds, invoke, period_of
from toolstate.engine.guided.words import codes, numbers, terms, unquoted
from toolstate.engine.reader.dates import ISO_DAY, PAST, Interval
from toolstate.engine.reader.question import matching, record
from toolstate.states import plans as p
from toolstate.states.values import brief

_HOURS = record(answer=matching("unknown|[0-2][0-9]:[0-5][0-9] to [0-2][0-9]:[0-5][0-9]"))
_MOST_SEARCHES = 4


def period_of_order(errand: Errand) -> Interval | None:
    """An order that names no period of its own takes that of its condition."""
    may_refer = errand.premise and not any(map(str.isdigit, errand.text))
    if may_refer and errand.agrees("same", errand.text):
        if codes(unquoted(errand.background.rpartition(errand.premise)[2])):  # It may be a date.
            errand.doubts.append("I took the period from the condition.")
        return period_of(errand, errand.premise, PAST)
    return period_of(errand, errand.text)


def top_choice(errand: Errand, wanted: Parameter) -> p.Node | None:
    """The choice with the greatest or least total, if a read counts each and the user wants it."""
    for tool, by in [(t, each) for t in errand.catalog.reads for each in t.parameters.values()]:
        meant = {
            c: [w for w in wanted.choices if terms(str(c)) <= terms(str(w))] for c in by.choices
        }
        if meant and all(len(each) == 1 for each in meant.values()):
            if (which := errand.choose("rank", errand.text, ["none", "most", "fewest"])) == "none":
                return None
            given = bounds(errand, with_roles(errand, tool), period_of_order(errand))
            reads = {c: invoke(tool, given | {by.name: p.Fixed(c)}) for c in meant}
            totals = [p.Total(read, "sum", label=meant[c][0]) for c, read in reads.items()]
            return p.Column(p.Pick(p.Listed(tuple(totals)), which, "total"), "of")
    return None


def free_time(errand: Errand, tool: Entry, day: date, length: Parameter, count: float) -> datetime:
    """The first gap on that day. The records must have a length, named as the write names it."""
    asked = f"{brief(errand.system, 2000)}\nWhat are the working hours?"
    hours = errand.answer("notes", asked, _HOURS)["answer"].split(" to ")
    spoken = numbers(ISO_DAY.sub("", errand.system).replace(":", " "))
    if not hours[1:] or not all({int(h[:2]), int(h[:2]) - 12} & spoken and h < "24" for h in hours):
        raise Doubt("I do not know the working hours")
    opens, closes = (datetime.combine(day, time.fromisoformat(each)) for each in hours)
    timed = [
        t for t in errand.catalog.reads if any("%H" in p.layout for p in t.parameters.values())
    ]
    if not timed:
        raise Doubt("I have no way to see what is booked")
    search = with_roles(errand, source(errand, f"what {tool.name} has booked", timed))
    unit, start, since = (
        timedelta(**{length.role: 1}),
        max(opens, errand.now),
        opens.replace(hour=0),
    )
    busy = set()
    for _ in range(_MOST_SEARCHES):  # A search may return only some of its matches.
        rest_of_day = bounds(errand, search, Interval("", since, closes))
        for row in rows(errand, invoke(search, rest_of_day)):
            begins = [moment_of(value.text) for value in row if ISO_DAY.match(value.text)]
            lasts = [value.number for value in row if value.field == length.name and value.number]
            if begins and not lasts:
                raise Doubt("I could not tell how long the other bookings last")
            busy |= {(each, each + unit * lasts[0]) for each in begins[:1]}
        for begin, end in sorted(busy):
            start = max(start, end) if begin < start + unit * count else start
        if start + unit * count > closes:
            raise Doubt("there is no free time on that day")
        if not busy or since == start:
            return start
        since = start
    raise Doubt("I could not find a free time on that day")
