"""What a form says, and how it writes values for a person."""

from collections.abc import Mapping
from datetime import date, datetime, time
from string import Formatter
from typing import Any

from toolstate.engine.reader.dates import MONTHS, WEEKDAYS
from toolstate.engine.reader.slots import Slot
from toolstate.states.errors import UsageError, expect
from toolstate.states.messages import Result
from toolstate.states.values import as_text, brief

_MAX_REPORTED = 2000  # A longer result or error is cut to this many characters.
TEXTS: dict[str, Any] = {
    "ask": "What should I put for {label}?",
    "options": "{question} ({options})",
    "noted": "So far I have:\n{values}",
    "confirm": "{job}:\n{values}\nShall I go ahead?",
    "change": "What would you like to change?",
    "unreadable": 'Sorry, I could not make out "{words}".',
    "ambiguous": 'Sorry, "{words}" can be read in two ways. Please say it in full.',
    "refused": "Sorry, I cannot take {value}: {reason}.",
    "too_long": "Sorry, I can read only {limit} characters at a time. Please say it more briefly.",
    "done": "That is done.\n{result}",
    "edited": "A member of staff changed this first:\n{values}",
    "failed": "Sorry, that did not go through: {reason}",
    "declined": "Sorry, that has not been carried out. {reason}",
    "again": "Sorry, that was not accepted.",
    "next": "What can I do for you?",
    "unavailable": "Sorry, I cannot do that at the moment.",
    "unanswered": "Sorry, I cannot answer that at the moment.",
    "left": "All right, I have dropped that.",
    "yes": "yes",
    "no": "no",
    "nothing": "none",
    "date": "{weekday}, {month} {day}, {year}",
    "time": "{hour12}:{minute} {half}",
    "weekdays": WEEKDAYS,
    "months": MONTHS,
    "labels": {},
}
# These placeholders may be used too, though the defaults do not.
_ALSO = {"date": {"month_number"}, "time": {"hour"}}
_ALSO |= {name: {"label"} for name in ("unreadable", "ambiguous", "refused")}


class Wording:
    def __init__(self, owner: str, texts: Mapping[str, Any]) -> None:
        for name, text in texts.items():
            _check(f"{owner}: texts[{name!r}]", name, text)
        self.texts = TEXTS | dict(texts)

    def say(self, name: str, /, **parts: Any) -> str:
        return str(self.texts[name].format(**parts)).strip()

    def label(self, name: str) -> str:
        return str(self.texts["labels"].get(name, name.replace("_", " ")))

    def question(self, slot: Slot) -> str:
        """The slot's description as a question, with the answers that it allows."""
        if slot.description:
            asked = (
                slot.description if "?" in slot.description else f"{slot.description.rstrip('.')}?"
            )
            asked = _capital(asked)
        else:
            asked = self.say("ask", label=self.label(slot.name))
        options = (True, False) if slot.kind == "boolean" else slot.choices
        if not options:
            return asked
        return self.say("options", question=asked, options=" / ".join(map(self.value, options)))

    def report(self, entry: Result, agreed: Mapping[str, Any], slots: Mapping[str, Slot]) -> str:
        """What became of the call, with each value that a reviewer changed."""
        if not entry.success:
            return self.say("failed", reason=brief(entry.error or "", _MAX_REPORTED))
        if entry.result is False:
            return self.say("again")
        ran = {name: entry.arguments.get(name) for name in slots}
        edits = {name: value for name, value in ran.items() if value != agreed.get(name)}
        match entry.result:
            case None | True:
                result = ""
            case str(result):
                pass
            case dict(fields):
                result = self.lines(fields, {})
            case other:
                result = self.value(other)
        done = self.say("done", result=brief(result, _MAX_REPORTED))
        return f"{self.say('edited', values=self.lines(edits, slots))}\n{done}" if edits else done

    def lines(self, values: Mapping[str, Any], slots: Mapping[str, Slot]) -> str:
        return "\n".join(
            f"- {_capital(self.label(name))}: {self.value(value, slots.get(name))}"
            for name, value in values.items()
        )

    def value(self, value: Any, slot: Slot | None = None) -> str:
        """One line, so that no value can pose as another line of a summary."""
        kind = slot.kind if slot else None
        match value:
            case None | []:
                return self.say("nothing")
            case bool():
                return self.say("yes" if value else "no")
            case list():
                return ", ".join(self.value(each, slot) for each in value)
            case dict():
                return ", ".join(f"{self.label(k)}: {self.value(v)}" for k, v in value.items())
            case str() if kind in ("date", "time", "date-time"):
                try:
                    return self._moment(value, kind)
                except ValueError:  # The tool takes this text, though it is not in ISO's format.
                    pass
        return " ".join(as_text(value).split())

    def _moment(self, text: str, kind: str) -> str:
        if kind == "date":
            return self._date(date.fromisoformat(text))
        if kind == "time":
            return self._time(time.fromisoformat(text))
        moment = datetime.fromisoformat(text)
        return f"{self._date(moment)}, {self._time(moment.timetz())}"

    def _date(self, day: date) -> str:
        weekday, month = self.texts["weekdays"][day.weekday()], self.texts["months"][day.month - 1]
        numbers = {"day": day.day, "month_number": day.month, "year": day.year}
        return self.say("date", weekday=weekday, month=month, **numbers)

    def _time(self, clock: time) -> str:
        hours = {"hour": clock.hour, "hour12": clock.hour % 12 or 12}
        minute = f"{clock:%M:%S}" if clock.second else f"{clock:%M}"
        said = self.say("time", minute=minute, half="am" if clock.hour < 12 else "pm", **hours)
        return f"{said} {clock.tzname()}" if clock.tzinfo else said


def _capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def _check(where: str, name: str, text: Any) -> None:
    match TEXTS.get(name):
        case None:
            raise UsageError(f"{where} is no text of a form; there are: {', '.join(TEXTS)}")
        case dict():
            expect(where, text, Mapping, "a dict from field names to labels")
        case tuple(names):
            if not isinstance(text, list | tuple) or len(text) != len(names):
                raise UsageError(f"{where} takes {len(names)} names, starting with {names[0]}'s")
        case default:
            expect(where, text, str, "text")
            known = {part[1] for part in Formatter().parse(default) if part[1]} | _ALSO.get(
                name, set()
            )
            try:
                text.format(**dict.fromkeys(known, ""))
            except (LookupError, AttributeError, ValueError):
                listed = ", ".join(f"{{{each}}}" for each in sorted(known)) or "none"
                raise UsageError(f"{where} has a wrong placeholder; it may use: {listed}") from None
