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
_HOUR = re.compile(r"\d(?![\da-zº])|\d[ap]m")  # The figure of "28th" is no hour.
_LONGEST_PERIOD = 8  # This counts words.
_SECOND = timedelta(seconds=1)


@frozen
class Interval:
    words: str
    start: datetime | None
    end: datetime | None
    is_guessed: bool = False  # The words may mean another period.


def read_date(ask: Ask, words: str, today: date, back: int = 0) -> tuple[date | None, bool]:
    """The date, if the words name one, and whether that is their only reading.

    A day and month with no year may lie up to `back` days in the past.
    """
    try:
        if written := ISO_DAY.search(words):
            return date.fromisoformat(written[0]), True
        # A model that wants to go on after "Friday" needs room for the time, or the grammar would
        # force it into "Friday last week".
        rest = "( at [0-9a-z: ]{1,12}| [0-9]{1,2}:[0-9]{2})?" if words.split()[1:] else ""
        grammar = record(date=matching(f"none|({_point(words)}){rest}"))
        said = re.split(r" at | \d+:", ask(question("date", words, grammar))["date"])[0]
        if said == "none":
            return None, True
        day = _days(said, today, back)[0]
        figures = re.search(r"(?<!\d)(0?[1-9]|1[0-2])[/-](0?[1-9]|1[0-2])(?!\d)", words)
        agrees = all(name == WEEKDAYS[day.weekday()] for name in WEEKDAYS if name in said)
        return day, agrees and (not figures or int(figures[1]) == int(figures[2]))
    except (ValueError, OverflowError):  # The calendar has no such day.
        return None, True


def is_only_a_time(ask: Ask, words: str) -> bool:
    """A small model makes a day of any words, so doubtful ones are first looked at."""
    return bool(choose(ask, "day", words, ["day", "time"]) == "time")


def read_period(ask: Ask, text: str, now: datetime, back: int) -> Interval | None:
    """The period that a text speaks of, if any. It raises if the calendar has no such days."""
    day = "|".join([_point(text), "(last|this|next) (week|month)", *MONTHS, *ISO_DAY.findall(text)])
    clock = "( at ([01]?[0-9]|2[0-3]):[0-5][0-9])?" if _HOUR.search(text) else ""
    sided = f"future|past|(on|since|after|before|until) ({day}){clock}|between ({day}) and ({day})"
    grammar = record(copy=TEXT | {"maxLength": 70}, period=matching(f"none|{sided}"))
    said = ask(question("period", text, grammar))
    side, _, rest = said["period"].partition(" ")
    if side == "none":
        return None
    if not rest:
        ends = (now, None) if side == "future" else (None, now - _SECOND)
        return Interval(said["copy"], *ends)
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
    is_guessed = _is_guessed(text, said["copy"], said["period"])
    return Interval(said["copy"], *bounds.get(side, (first, last)), is_guessed)


def _is_guessed(text: str, copy: str, notation: str) -> bool:
    """Whether the words leave room for another period than the one that the model has written."""
    told, copied, used = (set(re.findall(r"[1-9]\d*", each)) for each in (text, copy, notation))
    is_made_up = bool(used) and not told
    drops_a_figure = notation.startswith("between") and not copied <= used
    # A model that copies a whole clause has not picked out the words that say when.
    is_unfocused = len(copy.split()) > _LONGEST_PERIOD
    return is_made_up or drops_a_figure or is_unfocused or bool(_PAIR.search(text))


def _point(words: str) -> str:
    """The notation of a day. If the words have figures, its numbers must be among them."""
    unclocked = re.sub(r"\d\d?:\d\d", "", words)
    figures = sorted({int(each) for each in re.findall(r"\d{1,4}", unclocked)})
    number = "|".join(str(each) for each in figures if each < 1000) or "[0-9]{1,2}"
    has_three = re.search(r"\d[ ./-]+\w+[ ./-]+\d\d(?![\w:])", words)  # As in "3/4/25".
    years = [each if each > 99 else 2000 + each for each in figures if each > 31 or has_three]
    year = f"( ({'|'.join(map(str, years))}))?" if years else ""
    weekday = f"({'|'.join(WEEKDAYS)})"
    count = f"({number}) ({'|'.join(_DAYS)})"
    # A figure with an ending, as in "7th", is a day of the month, and counts no days.
    counts = "" if figures and not re.search(r"\d[^\da-zº.]", words) else f"|in {count}|{count} ago"
    in_month = f"({'|'.join(MONTHS)}) ({number}){year}"
    # A weekday may lead a date, as in "Friday, March 21" and "Friday the 21st".
    ordinal = "" if _HOUR.search(words) else f"|(the )?({number})"
    led = f"|{weekday},? ({in_month}{ordinal})" if figures else ""
    return (
        f"yesterday|today|tomorrow{counts}"
        f"|(last |next )?{weekday}|{weekday} (last|next) week{led}"
        f"|{in_month}|day ({number})( of (last|this|next) month)?"
    )


def _days(point: str, today: date, back: int) -> tuple[date, date]:
    """The first and the last day of a point in the notation."""
    monday = today - timedelta(today.weekday())
    match point.replace(",", "").split():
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
        case [name, number] | [name, "the", number] if name in WEEKDAYS:
            return _days(f"day {number}", today, back)
        case [name, *rest] if name in WEEKDAYS and rest:
            return _days(" ".join(rest), today, back)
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
