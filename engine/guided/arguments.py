"""The nodes for a tool's arguments. The model copies the words for each, and code reads them."""

import re
from contextlib import suppress
from datetime import date, datetime, timedelta
from difflib import get_close_matches
from itertools import pairwise
from typing import Any

from attrs import evolve

from toolstate.engine.guided.catalog import Entry, Parameter
from toolstate.engine.guided.checker import is_said_once
from toolstate.engine.guided.computing import free_time, period_of_order, top_choice
from toolstate.engine.guided.errand import Doubt, Errand, NotFound, each
from toolstate.engine.guided.lookups import (
    column,
    is_labelled,
    look_up,
    other_keys,
    quoted,
    stand_in,
)
from toolstate.engine.guided.roles import with_roles
from toolstate.engine.guided.runner import moment_of, rows
from toolstate.engine.guided.searching import (
    Description,
    Given,
    bounds,
    describe,
    has_choice,
    homes_of,
    invoke,
    period_of,
    which_field,
)
from toolstate.engine.guided.values import by_field
from toolstate.engine.guided.words import (
    alike,
    codes,
    found,
    is_name,
    names,
    numbers,
    quotes,
    spelt,
    stems,
    unquoted,
    words,
)
from toolstate.engine.reader.dates import ISO_DAY, PAST, read_date
from toolstate.engine.reader.question import TEXT, Schema, record, several
from toolstate.engine.reader.reader import find, is_code, pointed_at
from toolstate.engine.reader.times import UNITS, read_length
from toolstate.engine.reader.values import Converter
from toolstate.states import plans as p
from toolstate.states.values import as_text, dumps

_MOST_CALLS = 12  # One action may name this many calls.
_BACK = 60  # A day with no year may lie this many days in the past.


def steps_for(errand: Errand, tool: Entry, *, writes: bool) -> list[p.Invoke | p.Each]:
    """The calls of one tool that the text in hand asks for."""
    tool = with_roles(errand, tool)
    asked = {n: each for n, each in sorted(tool.parameters.items()) if not each.period_end}
    if errand.catalog.reads and not (codes(errand.request) or errand.context or errand.reply[0]):
        asked = {n: each for n, each in asked.items() if each.role != "id"}  # It has none to copy.
    text = "\n".join([tool.line, *(f"- {each.line}" for each in asked.values()), errand.told])
    call = record(**{name: _grammar(each) for name, each in asked.items()})
    drafts: list[dict[str, Any]] = [{}]
    # A small model pads its list of calls, so it gets more room only if it needs it.
    rooms = (1,) if tool.having("field") and not codes(errand.text)[1:] else (3, _MOST_CALLS + 1)
    for room in rooms if asked else ():
        drafts = errand.answer("draft", text, record(calls=several(call, room, 1)))["calls"]
        drafts = [{n: _in_words(errand, asked[n], v) for n, v in d.items()} for d in drafts]
        drafts = drafts[:1] + [b for a, b in pairwise(drafts) if _follows(errand, asked, a, b)]
        if len(drafts) < room:
            break
    for name in [n for n, one in asked.items() if (one.choices or one.is_key) and not one.many]:
        # A small model may put the values of several calls into one, with commas between them.
        drafts = [d | {name: one} for d in drafts for one in re.split(", ?", d[name] or "")]
    if len(drafts) > _MOST_CALLS:
        raise Doubt(f"it involves more than {_MOST_CALLS} calls of one tool")
    steps = each(lambda one: _Draft(errand, tool, one, drafts, writes).step(), drafts)
    return [step for at, step in enumerate(steps) if step not in steps[:at]]


def _follows(errand: Errand, asked: dict[str, Parameter], last: Any, draft: Any) -> bool:
    """Whether a further call is in the request: it has a code or a choice of its own, or words that
    stand next to those of the call before it, as in "Ida and Tom"."""
    for name, wanted in asked.items():
        one, other = (found(as_text(each[name] or ""), errand.text) for each in (last, draft))
        gap = rf"{re.escape(one)}\W+(\w+\W+){{0,2}}{re.escape(other)}"
        is_listed = one and other and (is_code(other) or re.search(gap, errand.text))
        if draft[name] and draft[name] != last[name] and (is_listed or wanted.choices):
            return wanted.role != "field"
    return False


def _grammar(wanted: Parameter) -> Schema:
    if wanted.kind is None:
        return {"anyOf": [wanted.schema, {"type": "null"}]}
    # A small model that may not write a number as a number writes null.
    types = ["string", "number"] if wanted.kind in ("integer", "number") else ["string"]
    if wanted.many:
        return several({"type": types if types[1:] else types[0]}, 100)
    return {"type": [*types, "null"]}


def _in_words(errand: Errand, wanted: Parameter, drafted: Any) -> Any:
    """A drafted number, spelt as the user spelt it."""
    if wanted.kind and isinstance(drafted, list):
        return [_in_words(errand, wanted, each) for each in drafted]
    if wanted.kind and isinstance(drafted, int | float):
        return spelt(drafted, errand.said) or as_text(drafted)
    return drafted


class _Draft:
    def __init__(
        self, errand: Errand, tool: Entry, draft: dict[str, Any], all: list[Any], writes: bool
    ) -> None:
        self.errand, self.tool, self.draft, self.writes = errand, tool, draft, writes
        self.is_alone = len({dumps([d.get(n.name) for n in tool.having("id")]) for d in all}) == 1
        self.given: Given = {}
        self.records: p.Node | None = None  # The call acts on these.

    def step(self) -> p.Invoke | p.Each:
        """The records come first, since the other values may depend on them, and a date last."""
        errand, tool = self.errand, self.tool
        if tool.having("start", "end"):
            back = PAST if errand.text == errand.premise else 182
            period = (
                period_of_order(errand) if self.writes else period_of(errand, errand.text, back)
            )
            self.given |= bounds(errand, tool, period)
        rest = [each for each in tool.parameters.values() if not each.period_end]
        rest = [each for each in rest if each.role not in ("field", "new value")]
        ids, dates = tool.having("id"), [each for each in rest if each.layout]
        for group in (ids, [one for one in rest if one not in ids + dates], dates):
            for wanted, node in zip(group, each(self._argument, group), strict=True):
                if self.writes and node.get("words") and self._is_idle(node):
                    if wanted.is_key and is_code(taken := node.get("words")):
                        errand.doubts.append(f'"{taken}" could also be the {wanted.name}.')
                    node = self._value(wanted, self._copied(wanted))  # Its words are taken.
                if tool.needs(wanted) or not self._is_idle(node):
                    self.given[wanted.name] = node
        for field, value in zip(tool.having("field"), tool.having("new value"), strict=False):
            self._set(field, value)
        call = invoke(tool, self.given)
        if not self.records:
            return call
        own = [evolve(each, of=_in_hand(each.of, self.records)) for each in call.arguments]
        return p.Each(self.records, evolve(call, arguments=tuple(own)))

    def _is_idle(self, node: p.Node) -> bool:
        """Whether an optional value has no words, or only those of another value."""
        said = node.get("words")
        if said and any(alike(said, each.get("words", "")) for each in self.given.values()):
            return is_said_once(self.errand, said)
        return isinstance(node, p.Guess) or node == p.Listed(())

    def _argument(self, wanted: Parameter) -> p.Node:
        drafted = self.draft.get(wanted.name)
        if wanted.kind is None:
            return p.Quoted("", drafted) if self.writes and drafted else p.Guess(drafted)
        if wanted.many and drafted:
            one = evolve(wanted, many=False)
            return p.Listed(tuple(each(lambda item: self._value(one, item, True), drafted)))
        return self._value(evolve(wanted, many=False), drafted or "", wanted.many)

    def _value(self, wanted: Parameter, text: str, in_a_list: bool = False) -> p.Node:
        errand = self.errand
        said = self._words(wanted, text)
        if wanted.is_key and (text or said or self.tool.needs(wanted)):
            return self._key(wanted, text, said, in_a_list)
        if wanted.kind in ("choice", "boolean"):
            return self._choice(wanted, text, said)
        if wanted.layout and (said or text or self.tool.needs(wanted)):
            return self._date(wanted, said)
        if not said:
            is_number = wanted.kind in ("integer", "number") and text.isdecimal()
            return self._recalled(wanted, text) or p.Guess(int(text) if is_number else text or None)
        if wanted.role in ("number", *UNITS) or wanted.kind != "text":
            return self._converted(wanted, said)
        is_plain = is_name(said, errand.text) or said in quotes(errand.request)
        if wanted.role == "person" and errand.catalog.reads and self.writes and not is_plain:
            return self._key(wanted, text, said, in_a_list)
        return p.Quoted(said, said)

    def _words(self, wanted: Parameter, text: str) -> str:
        """The user's own words for a drafted value. If it has none, the model is asked again."""
        errand, (asked, reply) = self.errand, self.errand.reply
        if wanted.name == asked and not wanted.is_key:  # The user has answered a form's question.
            for given in find(errand.ask, self.tool.summary, [wanted], reply, asked).values():
                return given[-1]
        # A quote that the model has copied with a slip, or without its last mark, is taken whole.
        is_outside = found(text, unquoted(errand.request))
        close = [] if is_outside else get_close_matches(text, quotes(errand.request), 1, 0.8)
        said = "".join(close) or found(text, errand.request) or found(text, errand.said)
        if not said and "@" in text:  # The model has made an address out of a name.
            name = re.split("[._]", text.partition("@")[0])
            said = found(" ".join(name), errand.request) or found(name[0], errand.request)
        if not said and text and wanted.role in ("number", *UNITS):
            figures = (spelt(each, errand.text) for each in sorted(numbers(text)))
            return next(filter(None, figures), "") or pointed_at(
                errand.ask, wanted, text, errand.text
            )
        is_wanted = text or wanted.required or [wanted] == self.tool.having("address")[:1]
        is_lost = not said and is_wanted and wanted.role != "id"
        may_ask = self.writes and not wanted.choices and wanted.kind != "boolean"
        return self._copied(wanted) if is_lost and may_ask else said

    def _copied(self, wanted: Parameter) -> str:
        asked = f"{self.errand.told}\nWanted: {wanted.about}"
        return found(
            self.errand.answer("copy", asked, record(answer=TEXT))["answer"], self.errand.said
        )

    def _read(self, wanted: Parameter, said: str) -> Any:
        errand = self.errand
        reader = Converter(errand.ask, self.tool.summary, errand.text, errand.now, _BACK)
        reading = reader.read(wanted, [said])
        # The model may judge the half of the day, but not which figure of "03/04" is the month.
        is_certain = reading.certain or wanted.kind == "time"
        if wanted.kind == "date-time":
            is_certain = read_date(errand.ask, said, errand.now.date())[1]
        if self.writes and not is_certain:
            raise Doubt(f'"{said}" can be read in two ways', wanted)
        # A small model may read "Tuesday" as the one that has been.
        is_moment = self.writes and wanted.kind == "date-time" and not ISO_DAY.search(said)
        if is_moment and reading.value and reading.value < errand.now.date().isoformat():
            errand.doubts.append(f'I took "{said}" to mean {reading.value[:10]}, which is past.')
        return reading.value

    def _converted(self, wanted: Parameter, said: str) -> p.Node:
        """A number or a time of day. Words such as "in full" point at a field of the record."""
        errand = self.errand
        if wanted.role in UNITS:
            unit = re.search(rf"{re.escape(said)}[- ]?[^\W\d]*", errand.request)
            phrase = unit[0] if unit and said[-1].isdigit() else said
            if length := abs(read_length(errand.ask, phrase) or timedelta()):
                count = length / timedelta(**{wanted.role: 1})
                count = int(count) if count.is_integer() else count
                return p.Dated(phrase.strip(), str(count) if wanted.kind == "text" else count)
        if wanted.kind == "text":  # Words with no figure are no length, whatever its type.
            return p.Guess() if wanted.role in UNITS and not numbers(said) else p.Quoted(said, said)
        if (value := self._read(wanted, said)) is not None:
            return p.Quoted(said, value)
        if self.records and wanted.kind != "time":
            field = column(errand, wanted, rows(errand, self.records))
            if any(found(each.get("words", ""), said) for each in p.parts(self.records)):
                if not self.tool.is_named(errand.text):
                    return p.Guess()
                errand.doubts.append(f"I found no {wanted.name}, and took the record's {field}.")
            return p.Column(self.records, field)
        is_given = any(each.supplies(wanted) for each in errand.catalog.reads)
        return self._key(wanted, said, said, False) if is_given or not self.writes else p.Guess()

    def _choice(self, wanted: Parameter, text: str, said: str) -> p.Node:
        errand = self.errand
        named = [each for each in wanted.choices if alike(str(each), text)]
        named = named or [each for each in wanted.choices if has_choice(said, each)]
        if said and len(named) == 1:
            return p.Quoted(said, named[0])
        others = " ".join(str(each) for each in wanted.choices if each not in named)
        topic = stems(text) - stems(others) if named else stems(wanted.name)
        near = [word for word in words(errand.request) if stems(word) & topic]
        if named and near:
            return p.Quoted(near[0], named[0])
        if self.writes and text and (top := top_choice(errand, wanted)):
            return top
        said = said or (self._copied(wanted) if text else "".join(near[:1]))
        value = self._read(wanted, said) if said else None
        if self.writes and value is not None and named and value not in named:
            errand.doubts.append(f'I took "{said}" to mean {value}, and it may mean {named[0]}.')
        return p.Guess(named[0] if named else None) if value is None else p.Quoted(said, value)

    def _date(self, wanted: Parameter, said: str) -> p.Node:
        errand = self.errand
        present = by_field(rows(errand, self.records)).get(wanted.name, []) if self.records else []
        lengths = [each for each in self.tool.having(*UNITS) if each.name in self.given]
        # A length of time moves the date only if it is not another value, and no day is given.
        may_shift = present and (read_length(errand.ask, said) if said else not lengths)
        if may_shift and (shift := read_length(errand.ask, errand.text)):
            moved = p.Column(self.records, wanted.name)
            return p.Moved(said or errand.text, moved, shift.total_seconds())
        if not said:
            return p.Guess()
        if codes(said) and (value := self._read(wanted, said)):
            return p.Dated(said, wanted.stamp(datetime.fromisoformat(value)))
        may_be_free = wanted.kind == "date-time" and not present and not re.search(r"\d:\d", said)
        day: date | None = None
        if may_be_free and lengths and errand.agrees("free", errand.text):
            count = rows(errand, self.given[lengths[0].name])[0][0].number
            if (day := read_date(errand.ask, said, errand.now.date())[0]) and count:
                return p.Dated(
                    said, wanted.stamp(free_time(errand, self.tool, day, lengths[0], count))
                )
        if value := self._read(wanted, said):
            return p.Dated(said, wanted.stamp(datetime.fromisoformat(value)))
        if len(present) == 1 and (day := read_date(errand.ask, said, errand.now.date())[0]):
            # A record that moves to another day keeps its time.
            kept = datetime.combine(day, moment_of(present[0].text).time())
            return p.Dated(said, wanted.stamp(kept))
        # The model may have copied only the time, and the reader's search is more thorough.
        more = find(errand.ask, self.tool.summary, [wanted], errand.text).get(wanted.name, [])
        match [one for one in more if not self._is_idle(p.Quoted(one, one))]:
            case [rest] if value := self._read(wanted, rest if said in rest else f"{rest} {said}"):
                errand.doubts += [] if said in rest else [f'I took "{said}" to mean {value}.']
                return p.Dated(rest, wanted.stamp(datetime.fromisoformat(value)))
        raise Doubt(f'I could not make out the {wanted.name} in "{said}"', wanted)

    def _key(self, wanted: Parameter, text: str, said: str, in_a_list: bool) -> p.Node:
        """An id or an address: the user's own code, an earlier result, or else a lookup."""
        errand, tried = self.errand, ["", said]
        if not errand.catalog.reads:
            return quoted(wanted, said) if said else p.Guess(text or None)
        for code in codes(said)[:1] if said.split()[1:] == codes(said) else ():
            said = said if is_labelled(errand, wanted, code) is None else code  # As in "berth C27".
        if is_code(said) and self._is_its_own(wanted, said):
            return quoted(wanted, said)
        if not found(text, errand.request) and (recalled := self._recalled(wanted, text)):
            return recalled
        if not said and wanted.role != "id":
            return p.Guess()
        if is_code(said) or (said and wanted.role != "id" and is_name(said, errand.text)):
            described = Description((said,))
        elif said and (in_a_list or not self.is_alone or wanted.role != "id"):
            described = describe(evolve(errand, text=said, background=errand.request))
        else:
            # Words with no figure may give a number only by pointing at the record, as "all" does.
            counts = [each.name for each in self.tool.having("number")]
            drafted = {n: v if isinstance(v, list) else [v] for n, v in self.draft.items() if v}
            others = [(n, as_text(v)) for n in drafted if n != wanted.name for v in drafted[n]]
            spent = [text for n, text in others if n not in counts or codes(text)]
            spent += words(self.tool.verb)
            described = describe(errand, [*filter(None, (found(v, errand.text) for v in spent))])
        if errand.premise and not (described.marks or described.period):
            premise = describe(evolve(errand, text=errand.premise, background=errand.background))
            described = evolve(described, marks=premise.marks)
        try:
            node = look_up(errand, wanted, described, [self.tool.name], said)
        except NotFound:
            if said and not self.writes:
                return quoted(wanted, said)
            beside = [as_text(v) for n, v in self.draft.items() if n != wanted.name]
            if said and not self.tool.needs(wanted) and any(alike(said, v) for v in beside):
                return p.Guess()  # The model has filled a gap with the words of another value.
            if wanted.role != "id" and (other := self._copied(wanted)) not in tried:
                return self._key(wanted, other, other, in_a_list)  # "Them" stood for these words.
            if wanted.role != "id" and (guess := stand_in(errand, wanted, said, self.tool)):
                return guess
            raise
        errand.people += [node] if wanted.role == "address" else []
        if not (in_a_list or self.records) and (wanted.role == "id" or described.which == "all"):
            # Unless all are meant, a write takes one record, or else the user is asked which.
            is_one = described.which != "all" and self.writes and rows(errand, node)[1:]
            if not is_one or (described.kind and errand.agrees("plural", described.kind)):
                self.records = node.of
        return node

    def _is_its_own(self, wanted: Parameter, code: str) -> bool:
        """Whether the user's code is the parameter's, and not one to look that up from."""
        errand = self.errand
        if (labelled := is_labelled(errand, wanted, code)) is not None:
            return labelled
        if not self.writes or "@" in code:
            return True
        others = {each.name: each.description for each in other_keys(errand, wanted)}
        kinds = {wanted.name: wanted.description} | others
        return which_field(errand, f"the one that {code} is", kinds) == wanted.name

    def _recalled(self, wanted: Parameter, text: str) -> p.Node | None:
        """A value of the record, in an earlier turn's results, that the model has pointed at."""
        errand = self.errand
        known = f"{errand.context} {[v for n, v in self.draft.items() if n != wanted.name]}"
        if not all(found(name, known) for name in names(unquoted(errand.text))):
            return None  # The request has turned to someone or something else.
        held = [row for row in errand.earlier if any(value.text == text for value in row)][-1:]
        with suppress(NotFound):
            for field in [column(errand, wanted, held)] if held else []:
                value = by_field(held)[field][0]
                return p.Recalled(value.reference, value.data)
        return None

    def _set(self, field: Parameter, value: Parameter) -> None:
        """In `update(id, field, value)`, the field is the one in which such a value is at home."""
        errand, text = self.errand, as_text(self.draft.get(value.name) or "")
        record = by_field(rows(errand, self.records)) if self.records else {}
        said, drafted = self._words(value, text), as_text(self.draft.get(field.name) or "")
        fields = [str(each) for each in field.choices] or list(record)
        declared = {name: self._declared(name, value) for name in fields}
        known = {n: c for n, each in declared.items() for c in each.choices if has_choice(said, c)}
        shared: dict[str, str] = {}
        is_sweep = any(column[1:] for column in record.values())
        called = {each.get("tool") for each in p.parts(self.records or p.Guess())}
        for search in [t for t in errand.catalog.reads if t.name in called and said and not known]:
            places = [each for each in search.parameters.values() if each.name in fields]
            homes = homes_of(errand, search, said, [each for each in places if not each.layout])
            shared |= {n: v for n, t in homes.items() if (v := _shared(errand, search, n, t))}
        known |= {name: each for name, each in shared.items() if alike(each, said)}
        # Several records hardly get one name, so for them a part of a shared value is enough.
        likely = list(known) or (list(shared) if is_sweep else []) or fields
        fit = [name for name in likely if alike(name, drafted)] or likely
        examples = {name: record[name][0].text if name in record else "" for name in fit}
        if not (examples and (said or drafted in record)):
            return
        name = which_field(errand, f'the field to set to "{said}"', examples)
        held = record[name][0].text if name in record else ""
        wanted = evolve(declared[name], role="address") if "@" in held else declared[name]
        if ISO_DAY.match(held) and not wanted.layout:
            wanted = evolve(wanted, kind="date", layout="%Y-%m-%d")
        for other in errand.catalog.kin(name, self.tool)[:1] if held.isdecimal() else ():
            wanted = evolve(wanted, role=with_roles(errand, other).parameters[name].role)
        node = p.Quoted(said, known[name]) if name in known else self._value(wanted, said or text)
        if isinstance(node, p.Quoted | p.Dated) and value.kind == "text":
            node = evolve(node, value=as_text(node.value))
        self.given |= {field.name: p.Fixed(name), value.name: node}

    def _declared(self, name: str, value: Parameter) -> Parameter:
        """A field's value is of the kind that another tool declares for a parameter of its name."""
        others = [each.parameters[name] for each in self.errand.catalog.kin(name, self.tool)]
        other = next((each for each in others if each.choices or each.layout), None)
        return evolve(other or value, name=name, role="text", required=value.required)


def _shared(errand: Errand, search: Entry, field: str, text: str) -> str:
    """The value with this text, if any, that several records have, as they have a state or an
    owner and not a name."""
    found = by_field(rows(errand, invoke(search, {field: p.Quoted(text, text)}))).get(field, [])
    held = [each.text for each in found]
    value = text if text in held else "".join(held[:1])
    return value if held.count(value) > 1 else ""


def _in_hand(node: p.Node, records: p.Node) -> p.Node:
    """The node, with each field of the records taken from the one in hand."""
    if isinstance(node, p.Moved):
        return evolve(node, of=_in_hand(node.of, records))
    return evolve(node, of=None) if isinstance(node, p.Column) and node.of == records else node
