"""Times of day and lengths of time in words. The model puts them into a small notation."""

import re
from datetime import datetime, time, timedelta

from toolstate.engine.reader.question import Ask, choose, matching, question, record

UNITS = ("seconds", "minutes", "hours", "days", "weeks")
_HOUR = "([01]?[0-9]|2[0-3])"
_DIGITAL = f"{_HOUR}:[0-5][0-9]( am| pm)?"
_OFFSET = "(quarter|half|[1-5]?[0-9]) (to|past)"
_CLOCK = f"none|am|pm|{_DIGITAL}|{_OFFSET} {_HOUR}( am| pm)?|in [0-9]{{1,3}} minutes"


def read_time(
    ask: Ask, words: str, context: str, now: datetime, before: time | None
) -> tuple[time | None, bool]:
    """The time, if the words name one, and whether that is their only reading.

    `context` settles the half of the day. Words that give only the half change the time `before`.
    """
    said, minutes = re.sub(r"^(\d\d?)(?= [ap]m$)", r"\1:00", words.lower()), 0
    if not re.fullmatch(_DIGITAL, said):
        said = ask(question("time", words, record(time=matching(_CLOCK))))["time"]
    if offset := re.fullmatch(r"(\w+) (to|past) (\d+)(.*)", said):
        minutes = {"quarter": 15, "half": 30}.get(offset[1]) or int(offset[1])
        minutes, said = -minutes if offset[2] == "to" else minutes, f"{offset[3]}:00{offset[4]}"
    clock, certain = _on_the_clock(ask, said, words, context, now, before)
    if clock:
        clock = (datetime.combine(now, clock) + timedelta(minutes=minutes)).time()
    return clock, certain


def read_length(ask: Ask, text: str) -> timedelta | None:
    """The length of time that a text gives. It is negative if it moves something earlier."""
    number = "|".join(each.replace(",", ".") for each in re.findall(r"\d+(?:[.,]\d+)?", text))
    amount = number.replace(".", "[.]") or "[0-9]{1,3}"
    # A small model miscounts the minutes of "half-hour", so the notation has such parts.
    lengths = f"(half|quarter) hour|({amount}) ({'|'.join(UNITS)})"
    grammar = record(length=matching(f"none|({lengths})( earlier| later)?"))
    said = ask(question("length", text, grammar))["length"]
    match said.replace("half hour", "30 minutes").replace("quarter hour", "15 minutes").split():
        case [count, unit, *direction] if float(count) < 10**6:
            span = timedelta(**{unit: float(count)})
            return -span if direction == ["earlier"] else span
    return None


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
