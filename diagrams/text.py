"""Text from a user, model or tool, made fit to show to a person."""

import json
import re
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from toolstate.states.values import brief

# Characters that command a terminal, reorder or hide text, or are not allowed in XML or UTF-8.
# The joiners U+200C and U+200D stay, because emoji and several scripts are spelt with them.
_UNSEEN = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\xad\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u206f"
    r"\ud800-\udfff\ufeff\ufff9-\ufffb\ufffe\uffff\U000e0000-\U000e007f]"
)
_BLANKS = re.compile(r"[ \t\n]+")


def visible(text: str) -> str:
    """`text` with control codes and bidi overrides spelt out. Newlines and tabs stay."""
    return _UNSEEN.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def line(text: str, length: int = 80) -> str:
    """`text` made visible, as one line of at most `length` characters."""
    start = brief(text.strip(" \t\n"), 20 * length)
    return brief(_BLANKS.sub(" ", visible(start)), length)


def json_start(value: Any, length: int, indent: int | None = None) -> str:
    """The JSON of `value`, encoded only until it is longer than `length`."""
    chunks, size = [], 0
    shown = value[:length] if isinstance(value, str) else value
    for chunk in json.JSONEncoder(ensure_ascii=False, indent=indent).iterencode(shown):
        chunks.append(chunk[: length + 1])
        size += len(chunk)
        if size > length:
            break
    return "".join(chunks)


def value_line(value: Any, length: int = 80) -> str:
    return brief(visible(json_start(value, length)), length)


def call_number(place: Sequence[int]) -> str:
    """Such as `$[2]`, or `$[2]/0` for the first step of that call, or `aside1/0`."""
    top = f"$[{place[0]}]" if place[0] >= 0 else f"aside{-place[0]}"
    return "/".join([top, *map(str, place[1:])])


def count(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def seconds(time: float) -> str:
    """A time that was measured, rounded to one unit."""
    if time < 0.001:
        return "<1 ms"
    if time < 1:
        return f"{time * 1000:.0f} ms"
    if time < 120:
        return f"{time:.1f} s"
    if time < 7200:
        return f"{time / 60:.1f} min"
    unit, size = ("hours", 3600) if time < 48 * 3600 else ("days", 86400)
    return f"{round(time / size, 1):,g} {unit}"


def duration(time: float) -> str:
    """A time that a user has set, in the largest unit that gives it exactly."""
    for unit, size in ("day", 86400), ("hour", 3600), ("minute", 60):
        if time and time % size == 0:
            return count(int(time // size), unit)
    return f"{time:,.12g} s"


def date(time: datetime) -> str:
    return time.strftime("%a %Y-%m-%d %H:%M:%S %Z" if time.second else "%a %Y-%m-%d %H:%M %Z")
