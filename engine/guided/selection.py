"""Which of several records a request means. The model describes them, and code picks them."""

from collections import Counter
from collections.abc import Sequence

from attrs import evolve, frozen

from toolstate.engine.guided.catalog import Entry
from toolstate.engine.guided.dates import DAY, PERIOD, Period, now, period, side_of_now
from toolstate.engine.guided.errand import Ambiguous, Errand
from toolstate.engine.guided.questions import TEXT, one_of, record, several
from toolstate.engine.guided.values import Row, Value
from toolstate.engine.guided.words import (
    alike,
    found,
    is_code,
    nearly,
    numbers,
    quotes,
    stems,
    terms,
    words,
)
from toolstate.states.values import brief

_FEW = 6  # A field with no more values than this may be a state.
_MOST_TRAITS = 4
_WHICH = ["one", "all", "first", "last", "next"]
_GRAMMAR = record(
    things=TEXT,
    which=one_of(_WHICH),
    person=TEXT,
    title=TEXT,
    traits=several(TEXT, _MOST_TRAITS + 1),
    when=TEXT,
    **{"except": TEXT},
)


@frozen
class Selection:
    person: str
    filters: list[str]  # A record must have each of these texts, which include the person.
    without: str
    period: Period
    which: str
    rest: str = ""  # These words of the request are about nothing else.
    bounded: frozenset[str] = frozenset()  # These are the stems of the search's date parameters.
    sense: str = ""  # No record spells this trait out.

    @property
    def reading(self) -> str:
        """The selection in words, for a person who is to check it."""
        start, end = (
            each and f"{each:%Y-%m-%d %H:%M}" for each in (self.period.start, self.period.end)
        )
        parts = [f'have "{text}"' for text in self.filters]
        for words_for_it, given in (
            ("count as", self.sense),
            ("do not have", self.without and f'"{self.without}"'),
            ("date from no earlier than", start),
            ("date from no later than", end),
        ):
            if given:
                parts.append(f"{words_for_it} {given}")
        return " and ".join(parts)

    def keep(self, errand: Errand, rows: list[Row]) -> list[Row]:
        for text in self.filters:
            hits = [[each for each in row if terms(text) <= terms(each.text)] for row in rows]
            best = _likeliest(text, [each for row in hits for each in row])
            rows = [r for r, hit in zip(rows, hits, strict=True) if best in _fields(hit)]
        rows = self._spoken_of(rows)
        if rows and self.sense:
            rows = _having(errand, self.sense, rows)
        if text := self.without:
            kept = [row for row in rows if not any(terms(text) <= terms(v.text) for v in row)]
            if rows and len(kept) == len(rows):
                raise Ambiguous(f'I could not tell which of them "{text}" is')
            rows = kept
        if rows and (self.period != Period() or self.which not in ("one", "all")):
            if dated := self.dates(errand, rows):
                dated = [each for each in dated if self.period.holds(each[0])]
                rows = [row for _, row in sorted(dated, key=lambda each: each[0])]
            elif self.period != Period() or len(rows) > 1:
                raise Ambiguous("what I found has no dates to choose by")
        return {"first": rows[:1], "next": rows[:1], "last": rows[-1:]}.get(self.which, rows)

    def _spoken_of(self, rows: list[Row]) -> list[Row]:
        """A value of the records that stands in the request narrows them."""
        named = {(v.field, v.text) for row in rows for v in row if v.number is None}
        rest = "".join(words(self.rest))
        named = {e for e in named if 3 < len(e[1]) < 60 and "".join(words(e[1])) in rest}
        named = {each for each in named if found(each[1], self.rest)}
        for field in {field for field, _ in named}:
            rows = [
                r for r in rows if any((v.field, v.text) in named for v in r if v.field == field)
            ]
        return rows

    def dates(self, errand: Errand, rows: list[Row]) -> list[tuple[str, Row]]:
        dated = [(v, row) for row in rows for v in row if DAY.match(v.text) and len(v.text) < 33]
        if not (fields := list(dict.fromkeys(value.field for value, _ in dated))):
            return []
        fields = [f for f in fields if stems(f) <= self.bounded and stems(f)] or fields
        asked = f"{errand.told}\nWanted: the date to go by\nFields: {', '.join(fields)}"
        field = errand.choose("field", asked, fields)
        return [(value.text, row) for value, row in dated if value.field == field]


def select(errand: Errand, source: Entry, spent: Sequence[str]) -> Selection:
    """`spent` are words that are known to be about something else."""
    said = errand.ask("select", errand.text, _GRAMMAR)
    errand.first(said["traits"], _MOST_TRAITS, "traits of a record")
    # The model may file a period such as "in 3 weeks" among the traits.
    timely = [t for t in said["traits"] if numbers(t) and " " in t and t not in quotes(errand.text)]
    said = said | {"when": said["when"] or "".join(timely[:1])}
    idle = terms(" ".join([*words(said["things"])[-1:], said["which"], source.name, *spent]))

    def given(text: str) -> str:
        text = nearly(text, errand.request) or text
        quoted = [each for each in quotes(errand.text) if found(text, each)]
        return "" if terms(text) <= idle else next(iter(quoted), found(text, errand.said))

    when = Period()
    if terms(said["when"]) & terms(errand.text) - idle - terms(said["title"]):
        when = period(errand, PERIOD, vague=said["which"] == "all")
    idle |= terms(said["when"]) if when != Period() else set()
    when = _ahead(errand, when, said["which"])
    without = given(said["except"])
    if (when.timed and numbers(without.replace(":", " "))) or (
        without and not errand.agrees("excepted", f"{errand.text}\nAre those left out: {without}?")
    ):
        without = ""
    idle |= terms(without)
    fields = stems(" ".join(source.parameters))
    person = given(said["person"])
    traits = [each for each in said["traits"] if stems(each) - fields or is_code(each)]
    unspent = [each for each in quotes(errand.text) if each not in errand.drafted]
    listed = [c for name in source.parameters for c in errand.catalog.choices(name, source)]
    if any(alike(c, said["person"]) for c in listed) or (
        source.is_search and _is_receiver(errand, found(said["person"], errand.text), spent)
    ):
        person = ""
    rest = errand.text
    for text in [*quotes(rest), *spent, without, person]:
        rest = rest.replace(found(text, rest) or "\0", " ")
    spoken = [choice for choice in listed if found(choice, rest)]
    texts = [text for text in map(given, [said["title"], *traits, *unspent]) if text]
    texts = [
        text
        for text in texts
        if text in unspent or not any(found(c, text) or found(f"{text} {c}", rest) for c in spoken)
    ]
    filters = list(dict.fromkeys(filter(None, [person, *texts, *spoken])))
    rest = rest.replace(found(" ".join(words(said["things"])[-1:]), rest) or "\0", " ")
    bounded = stems(" ".join(each.name for each in source.period))
    return Selection(person, filters, without, when, said["which"], rest, bounded)


def narrowed(errand: Errand, chosen: Selection) -> Selection:
    """Asked again, now that several records fit. The model must point at the word that decides."""
    said = errand.ask("which", errand.text, record(answer=one_of(_WHICH), word=TEXT))
    if not found(said["word"], chosen.rest) or any(found(f, said["word"]) for f in chosen.filters):
        return chosen
    which = errand.choose("order", said["word"], _WHICH)
    return evolve(chosen, which=which, period=_ahead(errand, chosen.period, which))


def _ahead(errand: Errand, when: Period, which: str) -> Period:
    return Period(now(errand), when.end) if which == "next" and not when.start else when


def by_sense(errand: Errand, chosen: Selection) -> Selection | None:
    """Where no record spells out a word such as "overdue", it may speak of a state and a time."""
    plain = [t for t in chosen.filters if t != chosen.person and t.islower() and " " not in t]
    others = [text for text in chosen.filters if text not in plain]
    if len(plain) != 1 or not others or plain[0] in quotes(errand.text):
        return None
    tense = errand.choose("tense", plain[0], ["future", "past", "none"])
    when = side_of_now(errand, tense) if chosen.period == Period() else chosen.period
    return evolve(chosen, filters=others, sense=plain[0], period=when)


def _having(errand: Errand, trait: str, rows: list[Row]) -> list[Row]:
    """The model says which field tells such records apart, and then judges each of its values."""
    held: dict[str, set[str]] = {}
    for value in (value for row in rows for value in row if value.number is None):
        held.setdefault(value.field, set()).add(value.text)
    few = {f: sorted(v) for f, v in held.items() if len(v) <= _FEW and not any(map(is_code, v))}
    listed = "; ".join(f"{field} = {brief(', '.join(texts), 100)}" for field, texts in few.items())
    asked = f"Request: Find the {trait} ones\nWanted: how far along each is\nFields: {listed}"
    if (field := errand.choose("field", asked, [*few, "none"])) not in few:
        raise Ambiguous(f'I could not tell which of them are "{trait}"')
    fit = [each for each in few[field] if errand.agrees("fits", f"{each}\nCan it be {trait}?")]
    return [row for row in rows if any(v.field == field and v.text in fit for v in row)]


def _is_receiver(errand: Errand, person: str, spent: Sequence[str]) -> bool:
    """Someone who is named once cannot both have the records and get them."""
    taken = terms(" ".join(each for each in spent if each not in quotes(errand.text)))
    if not terms(person) & taken or errand.text.count(person) > 1:
        return False
    if terms(who(errand, "receiver")["words"]) & terms(person):
        return True
    raise Ambiguous(f"I could not tell what part {person} has in it")


def who(errand: Errand, role: str) -> dict[str, str]:
    grammar = record(words=TEXT, answer=one_of(["named", "described"]))
    return dict(errand.ask("named", f"{errand.text}\nWho is the {role}?", grammar))


def _fields(values: list[Value]) -> list[str]:
    return [each.field for each in values]


def _likeliest(text: str, hits: list[Value]) -> str | None:
    """A name may be both a sender and a word in a letter. The field that it fills best is meant."""
    fill: Counter[str] = Counter()
    for each in hits:
        fill[each.field] = max(fill[each.field], 100 * len(text) // len(each.text))
    return max(fill, key=fill.__getitem__, default=None)
