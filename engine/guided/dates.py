"""Dates in words. The model puts them into a small notation, and code counts the days."""

import re
from contextlib import suppress
from datetime import date, datetime, time, timedelta

from attrs import evolve, field, frozen

from toolstate.engine.guided.catalog import Entry, Parameter
from toolstate.engine.guided.errand import Ambiguous, Arguments, Doubt, Errand
from toolstate.engine.guided.questions import TEXT, one_of, record
from toolstate.engine.guided.values import Value
from toolstate.engine.guided.words import found, terms
from toolstate.states.values import brief

DAY = re.compile(r"\d{4}-\d\d-\d\d")
PERIOD = "the period"
_SECOND, _EARLY = timedelta(seconds=1), 8
# The notation's own words. They are never matched against what the user wrote.
_WEEK = "Monday|Tuesday|Wednesday|Thursday|Friday|Saturday|Sunday"
_YEAR = "January|February|March|April|May|June|July|August|September|October|November|December"
_DAYS = {"yesterday": -1, "today": 0, "tomorrow": 1, "days": 1, "weeks": 7}
_COUNTED = "[0-9]{1,3} (days|weeks)( ago)?"
_POINT = (
    f"yesterday|today|tomorrow|{_COUNTED}"
    f"|(last |this |next )?({_WEEK}|week|month)|({_YEAR}) [0-9]{{1,2}}( [0-9]{{4}})?"
)
_AGES = {"older": "before", "recent": "since", "exactly": "on"}
_RELATION = one_of(["on", "since", "after", "before", "until", "between", "future", "past", "none"])


@frozen
class Period:
    start: datetime | None = None
    end: datetime | None = None
    timed: bool = False
    words: str = field(default="", eq=False)  # The user's words that gave the period.

    def holds(self, stamp: str) -> bool:
        stamp = stamp.replace("T", " ")[:19]
        start, end = (str(each or "")[: len(stamp)] for each in (self.start, self.end))
        return start <= stamp and (not end or stamp <= end)


def now(errand: Errand) -> datetime:
    """The system prompt's, if it gives today's date."""
    if stated := DAY.search(errand.system):
        around = brief(errand.system, stated.end() + 100)
        around = f"…{around[stated.start() - 100 :]}" if stated.start() > 100 else around
        if errand.choose("today", around, [stated[0], "unknown"]) == stated[0]:
            clock = re.match(r"[^.\n]*?(\d\d:\d\d)", errand.system[stated.end() :])
            return datetime.fromisoformat(f"{stated[0]} {clock[1] if clock else '00:00'}")
    return errand.began


def period(errand: Errand, wanted: str, *, vague: bool = False) -> Period:
    """If `vague`, words that name no day may still mean the future or the past."""
    said = _notation(errand, wanted, _POINT)
    if (
        wanted == PERIOD
        and _digits(said["when"]) & _digits(errand.text)
        and not _digits(said["day"])
    ):
        said = _notation(errand, wanted, _COUNTED)
    relation, (points, _, clock) = said["relation"], said["day"].partition(" at ")
    if (relation == "none" and not vague) or not terms(said["when"]) & terms(errand.text):
        return Period()
    try:
        present = now(errand)
        if points == "none" or relation == "none":
            if vague and relation not in ("future", "past"):
                relation = errand.choose("tense", said["when"], ["future", "past", "none"])
            return side_of_now(errand, relation)
        clock = clock if clock and is_spoken(clock, errand.text) else ""
        if clock == "12:00" and 12 not in _digits(errand.text):  # A small model guesses noon.
            asked = f"Request: {said['when']}\nWanted: the time of day"
            clock = clock if errand.agrees("stated", asked) else ""
        clock = _either_half(errand, clock) if clock else ""
        asked = f"Text: {errand.text}\nTime: {said['day']}"
        if wanted == PERIOD and clock and relation == "on":
            relation = errand.choose("side", asked, ["before", "after", "on"])
        elif wanted == PERIOD and points.endswith(" ago") and not clock and relation != "since":
            relation = _AGES[errand.choose("age", asked, list(_AGES))]
        if re.fullmatch(_WEEK, points) and len(re.findall(r"[^\W\d]{3,}", said["when"])) > 1:
            # The model often drops the "next" or "last" before a weekday.
            week = errand.choose("week", said["when"], ["none", "next", "last"])
            points = points if week == "none" else f"{week} {points}"
        back = relation in ("since", "past") or "last " in points
        spans = sorted(
            _span(each, present.date(), said["when"], errand.text, back=back)
            for each in points.split(" and ")
        )
        first, last = spans[0][0], spans[-1][1]
        if len(set(spans)) < len(spans) and back:  # They are a weekday and the one before it.
            first -= timedelta(7)
        whole_day = (first, last) if clock else (None, None)
        if clock:
            first = last = datetime.combine(first, time.fromisoformat(clock.zfill(5)))
        kept = {*_digits(said["day"]), first.year, first.month, last.month}
        if not clock and not kept >= _digits(said["when"]) & _digits(errand.text) - {0}:
            raise ValueError("a number was left out")
        so_far = first, present - _SECOND if first < present else None
        bounds = {
            "since": so_far,
            "past": so_far,
            "after": (last + _SECOND, whole_day[1]),
            "before": (whole_day[0], first - _SECOND),
            "until": (None, last),
        }
        timed = bool(clock) and (wanted == PERIOD or relation not in ("after", "before"))
        return Period(*bounds.get(relation, (first, last)), timed=timed, words=said["when"])
    except (ValueError, OverflowError):
        raise Doubt(f'I could not work out the date "{said["when"]}"') from None


def period_of_order(errand: Errand) -> Period:
    """An order that names no period of its own takes that of its condition."""
    if errand.premise and not any(map(str.isdigit, errand.text)):
        with suppress(Doubt):
            if (when := period(errand, PERIOD)).start and not errand.agrees("same", errand.text):
                return when
        errand = evolve(errand, text=errand.premise)
    return period(errand, PERIOD)


def is_age(errand: Errand) -> bool:
    """Whether the text's number counts the days or weeks up to now."""
    said = _notation(errand, PERIOD, _POINT)
    counted = _digits(said["day"]) & _digits(said["when"]) & _digits(errand.text)
    return bool(counted) and said["day"].endswith(" ago") and said["relation"] == "since"


def _notation(errand: Errand, wanted: str, points: str) -> dict[str, str]:
    point = "|".join([points, *DAY.findall(errand.text)])
    notation = f"^(none|({point})( and ({point})| at [0-9]{{1,2}}:[0-5][0-9])?)$"
    grammar = record(when=TEXT, relation=_RELATION, day={"type": "string", "pattern": notation})
    return dict(errand.ask("date", f"Text: {errand.text}\nWanted: {wanted}", grammar))


def side_of_now(errand: Errand, tense: str) -> Period:
    present = now(errand)
    return Period(*{"future": (present, None), "past": (None, present - _SECOND)}.get(tense, ()))


def within(tool: Entry, start: datetime | None, end: datetime | None) -> Arguments:
    """The arguments that hold a tool to a period."""
    ends = zip(tool.period, (start, end), strict=False)
    return {each.name: stamp(moment, each) for each, moment in ends if moment}


def stamp(moment: datetime, wanted: Parameter, words: str = "") -> Value:
    if not wanted.has_time:
        return Value(moment.date().isoformat(), words=words)
    separator = " " if "DD HH" in wanted.description.upper() else "T"
    short = re.search("HH:MM(?!:)", wanted.description, re.I)
    return Value(moment.isoformat(separator, "minutes" if short else "seconds"), words=words)


def moment_of(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text[:19])
    except ValueError:
        raise Ambiguous(f'I could not read the date "{brief(text, 40)}"') from None


def is_spoken(clock: str, text: str) -> bool:
    """Whether the text has the hour in digits. Noon needs none."""
    hour = int(clock.split(":")[0])
    return clock == "12:00" or bool({hour, hour - 12} & _digits(DAY.sub("", text)) - {0})


def _either_half(errand: Errand, clock: str) -> str:
    """An early hour with no zero before it may be one of the afternoon."""
    hour, minute = map(int, clock.split(":"))
    if not 0 < hour < _EARLY or found(f"0{hour}:{minute:02}", errand.text):
        return clock
    half = errand.choose("half", f"Text: {errand.text}\nTime: {hour}:{minute:02}", ["pm", "am"])
    return f"{hour + 12 if half == 'pm' else hour}:{minute:02}"


def _digits(text: str) -> set[int]:
    return {int(each) for each in re.findall(r"[0-9]{1,4}(?![0-9.,]* ?%)", text)}


def _span(
    point: str, today: date, words: str, text: str, *, back: bool
) -> tuple[datetime, datetime]:
    """The first and the last moment of a point. If `back`, a weekday is the one that has been."""
    head, *rest = point.split()
    unit, step, days = point.split()[-1], {"last": -1, "next": 1}.get(head, 0), 1
    digits = _digits(text)
    monday = today + timedelta(7 * step - today.weekday())
    if head in _DAYS:
        first = today + timedelta(_DAYS[head])
    elif head.isdigit():
        if int(head) not in digits and (int(head) > 30 or _digits(words)):
            raise ValueError(point)
        first = today + timedelta(int(head) * _DAYS[rest[0]] * (-1 if unit == "ago" else 1))
    elif unit == "week":
        first, days = monday, 7
    elif unit == "month":
        year, month = divmod(today.year * 12 + today.month - 1 + step, 12)
        first = date(year, month + 1, 1)
        days = ((first + timedelta(31)).replace(day=1) - first).days
    elif unit.isalpha():
        weekday = _WEEK.split("|").index(unit)
        first = today + timedelta((weekday - today.weekday()) % 7 - (7 if back else 0))
        first = monday + timedelta(weekday) if step > 0 else first
    else:
        named = (int(unit), _YEAR.split("|").index(head) + 1, int(rest[0])) if rest else None
        year, month, day = named or map(int, point.split("-"))
        if day not in digits:
            raise ValueError(point)
        first = date(year if year > 999 and year in digits else today.year, month, day)
    start = datetime.combine(first, time())
    return start, start + timedelta(days) - _SECOND
