"""Dates and times in words. The model puts them into a small notation, and code counts the days."""

import re
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from typing import Any

from toolstate.engine.reader.question import Ask, Schema, choose, question, record

# These are the notation's own words. They are never matched against what a person wrote.
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
_STEPS = {"last": -1, "this": 0, "next": 1}
_DIGITAL = "([01]?[0-9]|2[0-3]):[0-5][0-9]( am| pm)?"
_OFFSET = "((quarter|half|[1-5]?[0-9]) (to|past) )?"
_CLOCK = f"^(none|am|pm|{_OFFSET}{_DIGITAL}|in [0-9]{{1,3}} minutes)$"


def read_date(ask: Ask, words: str, today: date) -> tuple[date | None, bool]:
    """The date, if the words name one, and whether that is their only reading."""
    try:
        if written := re.search(r"\d{4}-\d\d-\d\d", words):
            return date.fromisoformat(written[0]), True
        said = ask(question("date", words, _date_grammar(words)))
        figures = re.search(r"(?<!\d)(0?[1-9]|1[0-2])[/-](0?[1-9]|1[0-2])(?!\d)", words)
        return _counted(said, today), not figures or int(figures[1]) == int(figures[2])
    except (ValueError, OverflowError):  # The calendar has no such day.
        return None, True


def _date_grammar(words: str) -> Schema:
    """If the words have figures, a day or a year must be one of them."""
    numbers = [int(each) for each in re.findall(r"\d{1,4}", words)]
    day = {"enum": [each for each in range(1, 32) if each in numbers] or list(range(1, 32))}
    month, weekday = {"enum": [*MONTHS, *_STEPS]}, {"enum": list(WEEKDAYS)}
    forms = [
        record(days_ahead={"type": "integer"}),
        record(weekday=weekday),
        record(weekday=weekday, which={"enum": list(_STEPS)}),
        record(day=day),
        record(day=day, month=month),
    ]
    if len(numbers) > 2 or any(each > 31 for each in numbers):
        year = {"enum": sorted({each if each > 99 else 2000 + each for each in numbers})}
        forms.append(record(day=day, month=month, year=year))
    return record(date={"anyOf": [*forms, {"type": "null"}]})


def _counted(said: dict[str, Any], today: date) -> date | None:
    """Where the words leave out the week, the month or the year, the next such day is meant."""
    match said["date"]:
        case {"days_ahead": days}:
            return today + timedelta(days)
        case {"weekday": name, **rest}:
            ahead = WEEKDAYS.index(name) - today.weekday()
            if rest.get("which") == "next":
                return today + timedelta(ahead + 7)
            return today + timedelta(ahead % 7 - (7 if rest.get("which") == "last" else 0))
        case {"day": day, "month": month} if month in _STEPS:
            return _in_month(today, _STEPS[month], day)
        case {"day": day, "month": month, "year": year}:
            return date(year, MONTHS.index(month) + 1, day)
        case {"day": day, **rest}:
            for months in range(12 * 8 + 1):  # The next 29 February can be eight years away.
                with suppress(ValueError):
                    found = _in_month(today, months, day)
                    if found >= today and rest.get("month") in (None, MONTHS[found.month - 1]):
                        return found
    return None


def _in_month(today: date, months_ahead: int, day: int) -> date:
    year, month = divmod(today.year * 12 + today.month - 1 + months_ahead, 12)
    return date(year, month + 1, day)


def read_time(
    ask: Ask, words: str, context: str, now: datetime, before: time | None
) -> tuple[time | None, bool]:
    """The time, if the words name one, and whether that is their only reading.

    `context` settles the half of the day. Words that give only the half change the time `before`.
    """
    said = words
    if not re.fullmatch(_DIGITAL, words):
        grammar = record(time={"type": "string", "pattern": _CLOCK})
        said = ask(question("time", words, grammar))["time"]
    minutes = 0
    if offset := re.match(r"(\w+) (to|past) ", said):
        minutes = {"quarter": 15, "half": 30}.get(offset[1]) or int(offset[1])
        minutes, said = -minutes if offset[2] == "to" else minutes, said[offset.end() :]
    clock, certain = _on_the_clock(ask, said, words, context, now, before)
    if clock:
        clock = (datetime.combine(now, clock) + timedelta(minutes=minutes)).time()
    return clock, certain


def _on_the_clock(
    ask: Ask, said: str, words: str, context: str, now: datetime, before: time | None
) -> tuple[time | None, bool]:
    match said.replace(":", " ").split():
        case ["in", minutes, _]:
            later = now + timedelta(minutes=int(minutes))
            return time(later.hour, later.minute), True
        case ["am" | "pm" as half] if before:
            return _in_half(before.hour, before.minute, half), True
        case [hour, minute, half] if int(hour) <= 12:
            return _in_half(int(hour), int(minute), half), True
        case [hour, minute, *_]:
            if not 0 < int(hour) <= 12 or re.search(rf"(?<!\d)0{int(hour)}\D?{minute}", words):
                return time(int(hour), int(minute)), True
            if int(hour) == 12 or (int(hour) > 9 and f"{hour}:{minute}" in words):
                return time(int(hour), int(minute)), False  # It reads as a 24-hour clock does.
            half = choose(ask, "half", f"{context}\nTime: {hour}:{minute}", ["am", "pm"])
            return _in_half(int(hour), int(minute), half), False
    return None, True


def _in_half(hour: int, minute: int, half: str) -> time:
    return time(hour % 12 + (12 if half == "pm" else 0), minute)
