"""Which of several records a request means. The model describes them, and code picks them."""

from collections import Counter
from collections.abc import Sequence

from attrs import frozen

from toolstate.engine.guided.catalog import Entry
from toolstate.engine.guided.dates import DAY, Period, now, period
from toolstate.engine.guided.questions import TEXT, one_of, record, several
from toolstate.engine.guided.turn import Ambiguous, Turn
from toolstate.engine.guided.values import Row, Value
from toolstate.engine.guided.words import (
    alike,
    found,
    is_code,
    numbers,
    quotes,
    stems,
    terms,
    words,
)

_GRAMMAR = record(
    things=TEXT,
    which=one_of(["one", "all", "first", "last", "next"]),
    person=TEXT,
    title=TEXT,
    traits=several(TEXT, 3),
    when=TEXT,
    **{"except": TEXT},
)


@frozen
class Selection:
    person: str
    filters: list[str]  # the person among them
    without: str
    period: Period
    which: str

    def keep(self, turn: Turn, rows: list[Row]) -> list[Row]:
        for text in self.filters:
            hits = [[each for each in row if terms(text) <= terms(each.text)] for row in rows]
            best = _likeliest(text, [each for row in hits for each in row])
            rows = [r for r, hit in zip(rows, hits, strict=True) if best in _fields(hit)]
        if text := self.without:
            kept = [row for row in rows if not any(terms(text) <= terms(v.text) for v in row)]
            if rows and len(kept) == len(rows):
                raise Ambiguous(f'I could not tell which of them "{text}" is')
            rows = kept
        if rows and (self.period != Period() or self.which not in ("one", "all")):
            if dated := self.dates(turn, rows):
                dated = [each for each in dated if self.period.holds(each[0])]
                rows = [row for _, row in sorted(dated, key=lambda each: each[0])]
            elif self.period != Period() or len(rows) > 1:
                raise Ambiguous("what I found has no dates to choose by")
        return {"first": rows[:1], "next": rows[:1], "last": rows[-1:]}.get(self.which, rows)

    def dates(self, turn: Turn, rows: list[Row]) -> list[tuple[str, Row]]:
        dated = [(v, row) for row in rows for v in row if DAY.match(v.text) and len(v.text) < 33]
        if not (fields := list(dict.fromkeys(value.field for value, _ in dated))):
            return []
        asked = f"{turn.told}\nWanted: the date to go by\nFields: {', '.join(fields)}"
        field = turn.choose("field", asked, fields)
        return [(value.text, row) for value, row in dated if value.field == field]


def select(turn: Turn, source: Entry, spent: Sequence[str]) -> Selection:
    """`spent` are words that are known to be about something else."""
    said = turn.ask("select", turn.text, _GRAMMAR)
    idle = terms(" ".join([*words(said["things"])[-1:], said["which"], source.name, *spent]))

    def given(text: str) -> str:
        quoted = [each for each in quotes(turn.request) if found(text, each)]
        return "" if terms(text) <= idle else next(iter(quoted), found(text, turn.said))

    when = Period()
    if terms(said["when"]) & terms(turn.text) - idle - terms(said["title"]):
        when = period(turn, "the period", vague=said["which"] in ("one", "all"))
    idle |= terms(said["when"]) if when != Period() else set()
    if said["which"] == "next" and not when.start:
        when = Period(now(turn), when.end)
    without = (
        "" if when.timed and numbers(said["except"].replace(":", " ")) else given(said["except"])
    )
    idle |= terms(without)
    fields = stems(" ".join(source.parameters))
    person, traits = (
        given(said["person"]),
        [t for t in said["traits"] if stems(t) - fields or is_code(t)],
    )
    unspent = [each for each in quotes(turn.text) if each not in turn.drafted]
    if source.is_search and _is_receiver(turn, found(said["person"], turn.text), spent):
        person = ""
    texts = [person, *map(given, [said["title"], *traits, *unspent])]
    listed = [c for name in source.parameters for c in turn.catalog.choices(name, source)]
    texts += [c for c in listed if alike(c, said["things"]) and not terms(c) <= terms(str(spent))]
    filters = list(dict.fromkeys(filter(None, texts)))
    return Selection(person, filters, without, when, said["which"])


def _is_receiver(turn: Turn, person: str, spent: Sequence[str]) -> bool:
    """Someone who is named once cannot both have the records and get them."""
    taken = terms(" ".join(each for each in spent if each not in quotes(turn.text)))
    if not terms(person) & taken or turn.text.count(person) > 1:
        return False
    if terms(who(turn, "receiver")["words"]) & terms(person):
        return True
    raise Ambiguous(f"I could not tell what part {person} has in it")


def who(turn: Turn, role: str) -> dict[str, str]:
    grammar = record(words=TEXT, answer=one_of(["named", "described"]))
    return dict(turn.ask("named", f"{turn.text}\nWho is the {role}?", grammar))


def _fields(values: list[Value]) -> list[str]:
    return [each.field for each in values]


def _likeliest(text: str, hits: list[Value]) -> str | None:
    """A name may be both a sender and a word in a letter. The field that it fills best is meant."""
    fill: Counter[str] = Counter()
    for each in hits:
        fill[each.field] = max(fill[each.field], 100 * len(text) // len(each.text))
    return max(fill, key=fill.__getitem__, default=None)
