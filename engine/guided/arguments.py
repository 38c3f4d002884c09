"""From the call that the model drafted to calls in which every value has an origin."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from itertools import product
from typing import Any

from attrs import evolve

from toolstate.engine.guided.catalog import Entry, Parameter
from toolstate.engine.guided.computing import free_time, shift, top_choice, top_holder, unit_of
from toolstate.engine.guided.dates import DAY, moment_of, period, period_of_order, stamp
from toolstate.engine.guided.errand import Ambiguous, Arguments, Doubt, Errand, Unsaid, each
from toolstate.engine.guided.kinds import is_amount, is_key, kind, typed
from toolstate.engine.guided.lookups import Lookup, copied
from toolstate.engine.guided.questions import SHORT, one_of, record
from toolstate.engine.guided.selection import who
from toolstate.engine.guided.values import Row, Value, is_cut, rows_of
from toolstate.engine.guided.words import (
    NUMBER,
    alike,
    codes,
    found,
    is_code,
    is_name,
    names,
    numbers,
    passage,
    quotes,
    shared,
    stems,
    terms,
)
from toolstate.states.values import as_text, brief

_DECIMAL = "^[0-9]{1,9}([.][0-9]{1,4})?$"
_FEW = 4  # A draft with no more arguments is taken to need them all, even if none is required.
_MOST_WRITES = 100  # One drafted call may become this many.


class Grounding:
    """Finds where one draft's values came from. Unless `strict`, it checks only ids and dates."""

    def __init__(self, errand: Errand, tool: Entry, draft: dict[str, Any], *, strict: bool) -> None:
        self.errand, self.tool, self.strict = errand, tool, strict
        self.draft = {name: draft[name] for name in tool.parameters if draft.get(name) is not None}
        self.numbers = numbers(errand.request)  # Each may be used once.
        self.field, self.value = errand.catalog.setter(tool) if strict else ("", "")

    def calls(self) -> list[Arguments]:
        given = sorted(self.draft, key=lambda name: not self.tool.parameters[name].is_id)
        if self.strict:
            given += [name for name in self._needed + self._bounds if name not in given]
        columns = dict(zip(given, each(self._argument, given), strict=True))
        columns = {name: columns[name] for name in self.tool.parameters if columns.get(name)}
        sizes = sorted(map(len, columns.values()))
        if sizes[-2:-1] > [1] or sizes[-1:] > [_MOST_WRITES]:
            raise Ambiguous("it could mean too many calls")
        return [dict(zip(columns, row, strict=True)) for row in product(*columns.values())]

    @property
    def _needed(self) -> list[str]:
        return [*(each.name for each in self.tool.needs), *filter(None, [self.field, self.value])]

    @property
    def _bounds(self) -> list[str]:
        return [each.name for each in self.tool.period]

    def lookup(self, wanted: Parameter) -> Lookup:
        ids = [self.draft.get(name) for name, p in self.tool.parameters.items() if p.is_id]
        errand, spent = self.errand, [t for t in self._others(wanted) if t not in ids]
        if self.strict and wanted.is_id and any(map(DAY.match, spent)):
            errand = evolve(errand, text=errand.text.replace(shift(errand)[0] or "\0", ""))
        return Lookup(errand, self.tool, spent)

    def _argument(self, name: str) -> list[Value]:
        wanted = self._declared(self.tool.parameters[name])
        try:
            return self._values(wanted, self.draft.get(name, ""))
        except Unsaid:
            if wanted.required or (self.strict and name in self._needed):
                raise
            return []
        except OverflowError:
            raise Doubt(f"{name} would be out of range") from None

    def _declared(self, wanted: Parameter) -> Parameter:
        """In `update(id, field, value)`, the value is of the kind that the field names."""
        catalog = self.errand.catalog
        if not self.strict or wanted.choices or wanted.is_id:
            return wanted
        field = self._argument(self.field)[0].text if wanted.name == self.value else ""
        if meant := catalog.namesake(field, self.tool):
            schema = wanted.schema | {"description": meant.description}
            return evolve(meant, schema=schema, required=wanted.required)
        other = catalog.namesake(wanted.name, self.tool)
        if other and other.choices and "enum" not in other.schema:
            return evolve(wanted, schema=wanted.schema | {"description": other.description})
        return wanted

    def _values(self, wanted: Parameter, value: Any) -> list[Value]:
        if value == [] and self.strict:
            raise Unsaid(wanted)
        if isinstance(value, list) and (self.strict or wanted.is_id):
            items = each(lambda item: self._values(wanted.item, item), value)
            return [_joined([each.data for values in items for each in values], items)]
        if isinstance(value, dict) and self.strict:
            inner = wanted.schema.get("properties", {})
            parts = {k: evolve(wanted, name=k, schema=inner.get(k, {})) for k in value}
            items = [self._values(parts[key], item)[:1] for key, item in value.items()]
            return [_joined({k: each[0].data for k, each in zip(value, items, strict=True)}, items)]
        text = as_text(value)
        if wanted.is_date and (self.strict or self.tool.spec.read_only):
            return [self._date(wanted, text)]
        if top := self._ranked(wanted, text):
            return [top]
        if "enum" in wanted.schema or isinstance(value, bool):
            return [self._option(wanted, value)]
        if wanted.is_id or ("@" in text and is_code(text)):
            return self._key(wanted, text)
        if not self.strict:
            return self._unchecked(wanted, value)
        if wanted.choices:
            return [self._choice(wanted, text)]
        if wanted.is_number or Value(text).number is not None:
            return self._number(wanted, value)
        marked = (*quotes(self.errand.request), *names(self.errand.request))
        if not any(alike(text, each) for each in marked) and is_amount(self.errand, wanted):
            return self._number(wanted, value)
        return self._text(wanted, text)

    def _unchecked(self, wanted: Parameter, value: Any) -> list[Value]:
        """A read may take the model's word, except where a tool can do better."""
        text, errand = as_text(value), self.errand
        if not self.tool.spec.read_only or isinstance(value, list | dict) or wanted.choices:
            return [Value(value)]
        said, words = found(text, errand.said), isinstance(value, str)
        if not said and not wanted.required:
            raise Unsaid(wanted)
        if wanted.is_number and words and not text.isdigit():
            return self._key(wanted, text)
        if len(errand.catalog.reads) > 1 and not (said and is_code(text)):
            try:
                if is_key(errand, wanted):
                    return self._key(wanted, text)
            except Doubt:
                if wanted.is_number or (is_code(text) and not said):
                    raise
            if not said:
                earlier = self._earlier(wanted, text)
                return earlier or [Value(copied(errand, errand.text, wanted.about) or text)]
        return [typed(wanted, text) if words else Value(value)]

    def _key(self, wanted: Parameter, text: str) -> list[Value]:
        errand, lookup = self.errand, self.lookup(wanted)
        said, can_look = found(text, errand.request), errand.catalog.sources(wanted, errand.text)
        if said and (is_code(said) or not can_look):
            if not (can_look and lookup.is_other_kind(wanted, said)):
                self._spend(Value(said).number)
                return [typed(wanted, said)]
        elif not said and (earlier := self._earlier(wanted, text)):
            return earlier
        if len(people := re.split(r" ?[,;] ?", text)) > 1 and kind(errand, wanted) == "email":
            return [
                v for values in each(lambda one: self._key(wanted, one), people) for v in values
            ]
        mention = said or self._mention(text)
        idle = mention == errand.text or any(alike(mention, each) for each in self._others(wanted))
        if not can_look or (idle and not said and wanted not in self.tool.needs):
            raise Unsaid(wanted)
        described = self.strict and " " in mention and not is_name(mention) and not wanted.is_id
        if described and not said and kind(errand, wanted) == "email":
            mention = passage(who(errand, wanted.name)["words"], errand.text) or mention
        try:
            if described and (top := top_holder(evolve(errand, text=mention), self.tool, wanted)):
                return [top]
            if wanted.is_id and not (is_name(mention) or is_code(mention)):
                with suppress(Doubt):  # The words may say which record it is, and not whose.
                    return lookup.find(wanted, mention)
                mention = errand.text
            return lookup.find(wanted, mention)
        except Unsaid as unsaid:  # The user spoke of it, so it may not be left out.
            raise Doubt(*unsaid.args) from None

    def _earlier(self, wanted: Parameter, text: str) -> list[Value]:
        """A code from before this request, unless the request names something new."""
        errand, known = self.errand, f"{self.errand.context} {self._others(wanted)}"
        if errand.context and not all(found(name, known) for name in names(errand.text)):
            return []
        now = {result.index for _, result in errand.made}
        seen = [each for each in errand.history if each.success and each.index not in now]
        rows = [row for r in seen for row in rows_of(r) if any(v.text == text for v in row)]
        said = is_code(text) and not found(text, errand.request) and found(text, errand.said)
        if rows or not said or any(text in str(each.arguments) for each in seen[-1:]):
            whole = [rows_of(each) for each in seen[-1:] if not is_cut(each)]
            for candidates in filter(None, [rows[-1:], *whole]):
                with suppress(Doubt):
                    if len(values := self.lookup(wanted).column(wanted, candidates)) == 1:
                        return values
        return [typed(wanted, said)] if said else []

    def _others(self, wanted: Parameter) -> list[str]:
        ids = [name for name, each in self.tool.parameters.items() if each.is_id]
        texts = {name: value for name, value in self.draft.items() if isinstance(value, str)}
        return [text for name, text in texts.items() if name not in (wanted.name, *ids)]

    def _mention(self, text: str) -> str:
        """The user's words for something whose code the model has made up."""
        errand = self.errand
        parts = [part for part in re.split(r"[._ ]", text.split("@")[0]) if len(part) > 2]
        for size in (len(parts), 1):
            if "@" in text and (said := found(" ".join(parts[:size]), errand.said)):
                return said
        if not is_code(text) and (said := found(text, errand.said) or shared(text, errand.text)):
            return said
        return errand.text

    def _text(self, wanted: Parameter, text: str) -> list[Value]:
        errand, others = self.errand, self._others(wanted)
        for quote in quotes(errand.request):
            taken = any(alike(quote, other) for other in others)
            most = found(text, quote) and len(text) > len(quote) / 2
            if alike(quote, text) or (most and not taken):
                return [Value(quote, words=quote)]
        said = found(text, errand.said)
        if is_code(text) or (text and errand.catalog.reads and is_key(errand, wanted)):
            return self._key(wanted, text)
        if errand.catalog.reads and text and kind(errand, wanted) == "person":
            named = who(errand, wanted.name)
            said = said or found(named["words"], errand.said)
            meant = found(said, named["words"]) or found(named["words"], errand.request)
            if not said or (named["answer"] == "described" and meant):
                return self._key(wanted, text)
        if said:
            return [Value(said, words=said)]
        reworded = terms(text) and terms(text) <= terms(errand.request)
        if reworded and all(found(each, errand.request) for each in codes(text)):
            return [Value(text, words=text)]
        held = (v for each in errand.history if each.success for row in rows_of(each) for v in row)
        if value := next((each for each in held if each.text == text), None):
            return [value]
        raise Unsaid(wanted)

    def _number(self, wanted: Parameter, value: Any) -> list[Value]:
        errand, number = self.errand, Value(value).number
        if number is not None and self._spend(number):
            if errand.catalog.reads and self.lookup(wanted).is_other_kind(wanted, as_text(value)):
                return self.lookup(wanted).find(wanted, as_text(value))
            return [self._as_written(wanted, value, number)]
        if any(stems(wanted.name) & stems(" ".join(t.fields)) for t in errand.catalog.reads):
            with suppress(Doubt):
                return self._key(wanted, as_text(value) if number is None else "")
        if in_words := self._in_words(wanted, value):
            return [in_words]
        if earlier := [v for v in self._earlier(wanted, as_text(value)) if v.number == number]:
            return earlier
        if not wanted.required:
            raise Unsaid(wanted)
        self._given(lambda p: p.is_id)
        rows = rows_of(errand.used[-1]) if errand.used else []
        if rows and self._stated(wanted):
            return self.lookup(wanted).column(wanted, rows[:1])
        if rows or number is not None:
            raise Unsaid(wanted)
        return self._key(wanted, as_text(value))

    def _as_written(self, wanted: Parameter, value: Any, number: float) -> Value:
        """The user's own digits. A float would lose a leading zero, or the end of a long number."""
        said = [each for each in NUMBER.findall(self.errand.request) if number in numbers(each)[0]]
        words = as_text(value) if as_text(value) in said else said[0]
        if isinstance(value, str) and not wanted.is_number:
            return Value(words if words.isdigit() else value, words=words)
        digits = re.sub("[.,]", "", words)
        return Value(int(digits) if float(digits) == number else _plain(number), words=words)

    def _in_words(self, wanted: Parameter, drafted: Any) -> Value | None:
        """The model may read a number that is spelt out. One in digits is read by code alone."""
        errand, number = self.errand, Value(drafted).number
        grammar = record(words=SHORT, number={"type": "string", "pattern": _DECIMAL})
        said = errand.ask("number", f"Text: {errand.request}\nWanted: {wanted.about}", grammar)
        words, given = found(said["words"], errand.request), Value(said["number"]).number
        if not words or not given or any(each not in self.numbers for each in numbers(words)):
            return None
        if self._spend(given):
            return self._as_written(wanted, said["number"], given)
        if number != given and (number is not None or is_name(str(drafted))):
            return None
        before, _, after = errand.request.partition(words)
        beside = numbers(" ".join([*before.split()[-1:], *after.split()[:1]]))
        if figures := numbers(words):  # Only a length of time is converted, as 1.5 hours to 90.
            theirs, ours = unit_of(errand, words), unit_of(errand, wanted.about)
            if not (theirs and ours and given in {each * (theirs / ours) for each in figures[0]}):
                return None
        elif any(each in self.numbers for each in beside):  # The words are a label of that number.
            return None
        return Value(_plain(given) if wanted.is_number else str(_plain(given)), words=words)

    def _stated(self, wanted: Parameter) -> bool:
        return self.errand.agrees("stated", f"{self.errand.told}\nWanted: {wanted.about}")

    def _spend(self, number: float | None) -> bool:
        readings = next((each for each in self.numbers if number in each), None)
        if readings is not None:
            self.numbers.remove(readings)
        return readings is not None

    def _ranked(self, wanted: Parameter, text: str) -> Value | None:
        """A choice that the request does not name may be one that it describes."""
        drafted = [each for each in map(str, wanted.choices) if alike(each, text)]
        named = any(terms(each) <= terms(self.errand.request) for each in drafted)
        if named or not (self.strict and wanted.choices and self.tool.period):
            return None
        return top_choice(self.errand, wanted)

    def _option(self, wanted: Parameter, value: Any) -> Value:
        if not self.strict or wanted.name == self.field:
            return Value(value)
        if wanted.required:
            return self._picked(wanted, value)
        if said := found(as_text(value), self.errand.text):
            return Value(value, words=said)
        if value != (wanted.default or False) and self._stated(wanted):
            return Value(value)
        raise Unsaid(wanted)

    def _picked(self, wanted: Parameter, value: Any) -> Value:
        """A required choice must be named, or the model must point at the words that mean it."""
        errand, text = self.errand, as_text(value)
        options = [as_text(each) for each in wanted.choices or (True, False)]
        if said := found(text, errand.request):
            return Value(value, words=said)
        if len(options) == 1 or [each for each in options if found(each, errand.said)] == [text]:
            return Value(value)
        asked = f"Text: {errand.request}\nWanted: {wanted.about}\nOptions: {', '.join(options)}"
        answer = errand.ask("option", asked, record(words=SHORT, answer=one_of([*options, "none"])))
        if answer["answer"] == text and (said := found(answer["words"], errand.request)):
            return Value(value, words=said)
        raise Unsaid(wanted)

    def _choice(self, wanted: Parameter, text: str) -> Value:
        """Choices that stand in a description, where no grammar has held the model to them."""
        errand, same = self.errand, [each for each in wanted.choices if alike(each, text)]
        asked = f"{errand.told}\nWanted: {wanted.about}"
        if field := self._field(wanted, same):
            return Value(field)
        same = same or [each for each in wanted.choices if found(each, text)]
        if not same:
            options = [*wanted.choices, *filter(None, [found(text, errand.said)])]
            same = [errand.choose("field", f"{asked}\nFields: {', '.join(options)}", options)]
        if wanted.required:
            return self._picked(wanted, same[0])
        spoken = stems(same[0]) & stems(errand.request)
        if not spoken and len(self.draft) > _FEW and not self._stated(wanted):
            raise Unsaid(wanted)
        return Value(same[0])

    def _field(self, wanted: Parameter, drafted: list[str]) -> str:
        """In `update(id, field, value)`, the field must be one that can hold the value."""
        errand, value = self.errand, as_text(self.draft.get(self.value, ""))
        if wanted.name != self.field or not value:
            return ""
        listed = {name: errand.catalog.namesake(name, self.tool) for name in wanted.choices}
        choices = {name: each.choices if each else [] for name, each in listed.items()}
        fit = [name for name in choices if any(found(str(c), value) for c in choices[name])]
        free = [name for name in choices if not choices[name]]
        meant, phrase = drafted and listed[drafted[0]], " " in value and not is_name(value)
        doubtful = fit or (meant and phrase and kind(errand, meant) == "email")
        if drafted and (drafted[0] in fit or (drafted[0] in free and not doubtful)):
            return drafted[0]
        known = {v.field: brief(v.text, 40) for v in self._record() if v.field in choices}
        shown = ", ".join(f"{name} = {text}" for name, text in known.items())
        asked = f'{errand.told}\nWanted: the field to set to "{value}"\nFields: {shown}'
        return errand.choose("field", asked, list(known)) if known else ""

    def _date(self, wanted: Parameter, text: str) -> Value:
        errand, bounds = self.errand, self._bounds
        if DAY.match(text) and not bounds and found(text, errand.request):
            return Value(text, words=text)
        current = [v.text for v in self._record() if v.field == wanted.name and DAY.match(v.text)]
        if current and (step := shift(errand)[1]):
            return stamp(moment_of(current[0]) + step, wanted)
        when = period_of_order(errand) if wanted.name in bounds else period(errand, wanted.name)
        moment = when.end if bounds[1:] == [wanted.name] else when.start
        moment = moment if wanted.name in bounds else when.start or when.end
        if not moment:
            raise Unsaid(wanted)
        if self.strict and wanted.has_time and not when.timed and wanted.name not in bounds:
            if current:  # A record that moves to another day keeps its time.
                return stamp(datetime.combine(moment, moment_of(current[0]).time()), wanted)
            rest = Grounding(errand, self.tool, self.draft, strict=True)
            given = rest._given(lambda p: wanted in self.tool.parameters.values() and not p.is_date)
            moment = free_time(errand, self.tool, wanted, when, given)
        # A period's two ends share its words, as a day does with a parameter for the time of day.
        is_shared = wanted.name in bounds or (when.timed and not wanted.has_time)
        return stamp(moment, wanted, "" if is_shared else when.words)

    def _given(self, wanted: Callable[[Parameter], bool]) -> Arguments:
        plain = [name for name, value in self.draft.items() if not isinstance(value, dict)]
        names = [name for name in plain if wanted(self.tool.parameters[name])]
        columns = zip(names, each(self._argument, names), strict=True)
        return {name: values[0] for name, values in columns if values}

    def _record(self) -> Row:
        """What is known of the record that a write changes."""
        ids = self._given(lambda p: self.strict and p.is_id and not p.is_date).values()
        rows = (row for result in self.errand.used if ids for row in rows_of(result))
        return next((row for row in rows for value in ids if value in row), [])


def _joined(data: Any, items: list[list[Value]]) -> Value:
    """A list or an object, with the words of all its items."""
    parts = [each for values in items for each in values]
    reading = next((values[0].reading for values in items if len(values) > 1), "")
    return Value(data, words=" ".join(each.words for each in parts), reading=reading)


def _plain(number: float) -> float:
    return int(number) if number.is_integer() else number
