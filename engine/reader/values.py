"""Turning the words that give a slot into a value of its kind."""

import re
from datetime import datetime, time
from typing import Any, TypeVar, assert_never

from attrs import frozen

from toolstate.engine.reader.dates import is_only_a_time, read_date
from toolstate.engine.reader.question import Ask, choose, question, record
from toolstate.engine.reader.slots import Slot
from toolstate.engine.reader.times import read_time

Clock = TypeVar("Clock", time, datetime)
_FIGURES = re.compile(r"[$€£¥]?(-?[0-9]{1,40})(?:[.,]([0-9]{1,2}))?[$€£¥]?")
_GROUPED = re.compile(r"[$€£¥]?([1-9][0-9]{0,2}(?:[.,][0-9]{3}){1,4})[$€£¥]?")


@frozen
class Reading:
    value: Any  # The value as JSON data, or None if the words give none.
    certain: bool = True  # The words have no second reading, as "at 8" and "03/04" do.


@frozen
class Converter:
    """Converts the quotes of one message, which was said about `job` at the time `now`."""

    ask: Ask
    job: str
    message: str
    now: datetime
    back: int = 0  # A day with no year may lie this many days in the past.

    def read(self, slot: Slot, quotes: list[str], before: Any = None) -> Reading:
        """`before` is the value that the slot has so far."""
        if not slot.many:
            found = {quote: self._one(slot, quote, before) for quote in reversed(quotes)}
            found = {quote: each for quote, each in found.items() if each.value is not None}
            if len({each.value for each in found.values()}) > 1:
                text = f"Field: {slot.line}\nCustomer: {self.message}"
                return found[choose(self.ask, "which", text, found)]
            return next(iter(found.values()), Reading(None))
        readings = [self._one(slot, quote, None) for quote in quotes]
        items = [each.value for each in readings]
        if None in items:
            return Reading(None)
        if before and items != before:
            text = f"List: {', '.join(map(str, before))}\nCustomer: {self.message}"
            change = choose(self.ask, "list", text, ["add", "remove", "replace"])
            if change == "add":
                items = [*before, *(each for each in items if each not in before)]
            elif change == "remove":
                gone = [str(each).casefold() for each in items]
                items = [each for each in before if str(each).casefold() not in gone]
        return Reading(items, all(each.certain for each in readings))

    def _one(self, slot: Slot, words: str, before: Any) -> Reading:
        context = f"Form: {self.job}\nField: {slot.line}\nCustomer: {self.message}"
        match slot.kind:
            case "text" | None:
                return Reading(self._name(slot, words))
            case "integer" | "number":
                return self._number(words, whole=slot.kind == "integer")
            case "boolean":
                # The whole message is read, since a quote may leave out the word that negates it.
                said = choose(self.ask, "boolean", context, ["yes", "no", "not said"])
                return Reading({"yes": True, "no": False}.get(said))
            case "choice":
                for choice in slot.choices:
                    if str(choice).casefold() == words.casefold():
                        return Reading(choice)
                said = {str(each).casefold() for each in slot.choices}
                said = {each for each in said if each in words.casefold().split()}
                if len(said) > 1:  # The words leave the choice open, as "red or blue" does.
                    return Reading(None)
                # A small model reads "32 amps" as "16A", so it may not pick another figure.
                figures = set(re.findall(r"\d+", words))
                fit = [c for c in slot.choices if set(re.findall(r"\d+", str(c))) & figures]
                text = f"Field: {slot.line}\nWords: {words}"
                return Reading(choose(self.ask, "choice", text, [*(fit or slot.choices), None]))
            case "date":
                is_doubtful = before or re.search(r"\d:\d\d", words)
                if is_doubtful and is_only_a_time(self.ask, words):
                    return Reading(None)
                day, certain = read_date(self.ask, words, self.now.date(), self.back)
                return Reading(day and day.isoformat(), certain)
            case "time":
                earlier = _parsed(time, before)
                clock, certain = read_time(self.ask, words, context, self.now, earlier)
                return Reading(clock and clock.isoformat(), certain)
            case "date-time":
                return self._moment(words, context, _parsed(datetime, before))
            case _:
                assert_never(slot.kind)

    def _name(self, slot: Slot, words: str) -> str:
        """A sentence's first word has a capital anyway, so it can pass for part of a name."""
        first, *rest = words.split() or [""]
        opens = re.search(rf"(^|[.!?])\s*{re.escape(words)}", self.message)
        is_name = rest and all(each[0].isupper() or each[0].isdigit() for each in rest)
        if not (is_name and first.isalpha() and (opens or first.islower())):
            return words
        text = f"Field: {slot.name}\nCustomer: {self.message}"
        return str(choose(self.ask, "name", text, [words, words.removeprefix(first).strip()]))

    def _number(self, words: str, *, whole: bool) -> Reading:
        if figures := _FIGURES.fullmatch(words):
            return Reading(float(".".join(figures.groups())) if figures[2] else int(figures[1]))
        if whole and (grouped := _GROUPED.fullmatch(words)):
            return Reading(int(re.sub("[.,]", "", grouped[1])))
        said = self.ask(question("number", words, record(number={"type": ["number", "null"]})))
        # Countries differ on whether "1,250" is over a thousand or a little over one.
        return Reading(
            said["number"], whole or not re.search(r"(?<![\d.,])\d+[.,]\d{3}(?![.,]?\d)", words)
        )

    def _moment(self, words: str, context: str, before: datetime | None) -> Reading:
        """Words that give only the day or only the time keep the other part of `before`."""
        day, day_certain = read_date(self.ask, words, self.now.date(), self.back)
        earlier = before.time() if before else None
        clock, certain = read_time(self.ask, words, context, self.now, earlier)
        if before and (day or clock):
            day, clock = day or before.date(), clock or before.time()
        if not day or not clock:
            return Reading(None)
        return Reading(datetime.combine(day, clock).isoformat(), day_certain and certain)


def _parsed(kind: type[Clock], value: Any) -> Clock | None:
    """A schema's `format` is not enforced, so an earlier value may be any text."""
    try:
        return kind.fromisoformat(value)
    except (TypeError, ValueError):
        return None
