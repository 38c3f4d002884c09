"""Days and periods in words. The model puts them into a small notation, and code counts."""

import re
from contextlib import suppress
from datetime import date, datetime, time, timedelta

from attrs import frozen

from toolstate.engine.reader.question import TEXT, Ask, choose, matching, question, record

# These are the notation's own words. They are never matched against what a person wrote.
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
_STEPS = {"last": -1, "this": 0, "next": 1, "yesterday": -1, "today": 0, "tomorrow": 1}
_DAYS = {"days": 1, "weeks": 7, "months": 30}

ISO_DAY = re.compile(r"\d{4}-\d\d-\d\d")
PAST = 364  # With this many days to look back, a day that has no week or year is one that has been.
_PAIR = re.compile(r"(?<![\w:/-])\d\d?[-/\u2013]\d\d?(?![\w:-])")  # As in "3-9" and "3/9".
_SECOND = timedelta(seconds=1)


@frozen
class Period:
    words: str
    start: datetime | None
    end: datetime | None
    is_guessed: bool = False  # Its numbers are not those of the words, or have two readings.


def read_date(ask: Ask, words: str, today: date, back: int = 0) -> tuple[date | None, bool]:
    """The date, if the words name one, and whether that is their only reading.

    A day and month with no year may lie up to `back` days in the past.
    """
    try:
        if written := ISO_DAY.search(words):
            return date.fromisoformat(written[0]), True
        said = ask(question("date", words, record(date=matching(f"none|{_point(words)}"))))["date"]
        figures = re.search(r"(?<!\d)(0?[1-9]|1[0-2])[/-](0?[1-9]|1[0-2])(?!\d)", words)
        day = None if said == "none" else _days(said, today, back)[0]
        return day, not figures or int(figures[1]) == int(figures[2])
    except (ValueError, OverflowError):  # The calendar has no such day.
        return None, True


def is_only_a_time(ask: Ask, words: str) -> bool:
    """A small model makes a day of any words, so doubtful ones are first looked at."""
    return bool(choose(ask, "day", words, ["day", "time"]) == "time")


def read_period(ask: Ask, text: str, now: datetime, back: int) -> Period | None:
    """The period that a text speaks of, if any. It raises if the calendar has no such days."""
    day = "|".join([_point(text), "(last|this|next) (week|month)", *MONTHS, *ISO_DAY.findall(text)])
    has_hour = re.search(r"\d(?![\da-zº])|\d[ap]m", text)  # The figure of "28th" is no hour.
    clock = "( at ([01]?[0-9]|2[0-3]):[0-5][0-9])?" if has_hour else ""
    sided = f"future|past|(on|since|after|before|until) ({day}){clock}|between ({day}) and ({day})"
    grammar = record(copy=TEXT | {"maxLength": 70}, period=matching(f"none|{sided}"))
    said = ask(question("period", text, grammar))
    side, _, rest = said["period"].partition(" ")
    if side == "none":
        return None
    if not rest:
        ends = (now, None) if side == "future" else (None, now - _SECOND)
        return Period(said["copy"], *ends)
    points, _, at = rest.partition(" at ")
    back = PAST if side == "since" or "last " in points else back
    spans = sorted(_days(each, now.date(), back) for each in points.split(" and "))
    first, last = datetime.combine(spans[0][0], time()), datetime.combine(spans[-1][1], time.max)
    last = last.replace(microsecond=0)
    if spans[1:] == spans[:1] and "last " in points:  # They are a weekday and the one before it.
        first -= timedelta(7)
    # "Before 9:15 on Friday" keeps within that day, and "before Friday" has no start.
    opens, closes = (first, last) if at else (None, None)
    if at:
        first = last = datetime.combine(first, time.fromisoformat(at.zfill(5)))
    bounds = {
        "since": (first, now - _SECOND if first < now else closes),
        "after": (last + _SECOND, closes),
        "before": (opens, first - _SECOND),
        "until": (opens, last),
    }
    is_made_up = any(map(str.isdigit, rest)) and not any(map(str.isdigit, text))
    copied, used = (set(re.findall(r"[1-9]\d*", each)) for each in (said["copy"], rest))
    is_guessed = (
        is_made_up or bool(_PAIR.search(text)) or (side == "between" and not copied <= used)
    )
    return Period(said["copy"], *bounds.get(side, (first, last)), is_guessed)


def _point(words: str) -> str:
    """The notation of a day. If the words have figures, its numbers must be among them."""
    figures = sorted({int(each) for each in re.findall(r"\d{1,4}", words)})
    number = "|".join(str(each) for each in figures if each < 1000) or "[0-9]{1,2}"
    has_three = re.search(r"\d[ ./-]+\w+[ ./-]+\d\d(?![\w:])", words)  # As in "3/4/25".
    years = [each if each > 99 else 2000 + each for each in figures if each > 31 or has_three]
    year = f"( ({'|'.join(map(str, years))}))?" if years else ""
    weekday = f"({'|'.join(WEEKDAYS)})"
    count = f"({number}) ({'|'.join(_DAYS)})"
    # A figure with an ending, as in "7th", is a day of the month, and counts no days.
    counts = "" if figures and not re.search(r"\d[^\da-zº.]", words) else f"|in {count}|{count} ago"
    return (
        f"yesterday|today|tomorrow{counts}"
        f"|(last |next )?{weekday}|{weekday} (last|next) week"
        f"|({'|'.join(MONTHS)}) ({number}){year}|day ({number})( of (last|this|next) month)?"
    )


def _days(point: str, today: date, back: int) -> tuple[date, date]:
    """The first and the last day of a point in the notation."""
    monday = today - timedelta(today.weekday())
    match point.split():
        case [step, "week"]:
            monday += timedelta(7 * _STEPS[step])
            return monday, monday + timedelta(6)
        case [step, "month"]:
            ahead = _STEPS[step]
            return _in_month(today, ahead, 1), _in_month(today, ahead + 1, 1) - timedelta(1)
        case [month] if month in MONTHS:
            earliest = max((today - timedelta(back)).replace(day=1), _in_month(today, -11, 1))
            first = _next(earliest, 1, (month,))
            return first, _in_month(first, 1, 1) - timedelta(1)
        case [step] if step in _STEPS:
            day = today + timedelta(_STEPS[step])
        case ["in", count, unit] | [count, unit, "ago"]:
            days = timedelta(int(count) * _DAYS[unit])
            day = today - days if point.endswith("ago") else today + days
        case ["next", name]:
            day = monday + timedelta(7 + WEEKDAYS.index(name))
        case [name, step, "week"]:
            day = monday + timedelta(7 * _STEPS[step] + WEEKDAYS.index(name))
        case [*last, name] if name in WEEKDAYS:
            ahead = (WEEKDAYS.index(name) - today.weekday()) % 7
            day = today + timedelta(ahead - 7 if last or back >= PAST else ahead)
        case ["day", number, "of", step, "month"]:
            day = _in_month(today, _STEPS[step], int(number))
        case ["day", number]:
            day = _next(today - timedelta(30) if back >= PAST else today, int(number), MONTHS)
        case [month, number]:
            day = _next(today - timedelta(back), int(number), (month,))
        case [month, number, year]:
            day = date(int(year), MONTHS.index(month) + 1, int(number))
        case _:
            day = date.fromisoformat(point)
    return day, day


def _next(start: date, day: int, months: tuple[str, ...]) -> date:
    for ahead in range(12 * 8 + 1):  # The next 29 February can be eight years away.
        with suppress(ValueError):
            found = _in_month(start, ahead, day)
            if found >= start and MONTHS[found.month - 1] in months:
                return found
    raise ValueError(f"no such month has a day {day}")


def _in_month(today: date, months_ahead: int, day: int) -> date:
    year, month = divmod(today.year * 12 + today.month - 1 + months_ahead, 12)
    return date(year, month + 1, day)
