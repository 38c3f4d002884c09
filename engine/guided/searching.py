"""The records that a request describes. The model only lists the words of the description, and the
results of reads show which parameter and which field each of them belongs to."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta

from attrs import evolve, frozen

from toolstate.engine.guided.catalog import Entry, Parameter
from toolstate.engine.guided.errand import Doubt, Errand, NotFound, each
from toolstate.engine.guided.runner import has, rows
from toolstate.engine.guided.values import Row, by_field
from toolstate.engine.guided.words import alike, codes, found, names, stems, terms, unquoted
from toolstate.engine.reader.dates import ISO_DAY, Interval, read_period
from toolstate.engine.reader.question import TEXT, record, several
from toolstate.engine.reader.reader import is_code
from toolstate.states import plans as p
from toolstate.states.values import as_text, brief

Given = dict[str, p.Node]
_MOST_MARKS, _MOST_PLACES, _MOST_PAGES, _FEW_STATES = 4, 6, 6, 6
_WHICH = {"enum": ["one", "all", "first", "last", "next", "most", "fewest"]}
_GRAMMAR = record(
    about=TEXT, count=_WHICH, date=TEXT, marks=several(TEXT, _MOST_MARKS + 1), without=TEXT
)


@frozen
class Description:
    marks: tuple[str, ...] = ()  # A record must have each of these words of the user's.
    which: str = "one"
    period: Interval | None = None
    without: str = ""
    rest: str = ""  # These words of the request are not known to be about anything else.
    kind: str = ""  # This is the model's word for the records.
    names: tuple[str, ...] = ()  # The request has these names and codes, which "her" may stand for.


def describe(errand: Errand, spent: Sequence[str] = ()) -> Description:
    """The `spent` words give the values of a write, so they do not also pick its records."""
    said, rest = errand.answer("describe", errand.told, _GRAMMAR), errand.text
    if len(said["marks"]) > _MOST_MARKS:
        raise Doubt(f"it names more than {_MOST_MARKS} traits of a record")
    for words in spent:
        rest = rest.replace(words, " ", 1)
    free = "\n".join([rest, errand.background, errand.context])
    when, without = (found(said[key], free) for key in ("date", "without"))
    if any(alike(without, mark) for mark in said["marks"]) and not is_excepted(errand, without):
        without = ""
    dated = [said["date"], *(m for m in said["marks"] if re.search(r"\d:\d\d", m))]
    if when:  # The model may file a time of day among the marks.
        when = " ".join([when, *dated[1:]])
    elif said["date"] and not found(said["date"], errand.request):
        # The model has reworded the time. If it has added words, the request itself is read.
        when = said["date"] if terms(said["date"]) <= terms(free) else rest
    period = period_of(errand, when) if when else None
    if period and not found(period.words, errand.said):
        period = evolve(period, words=rest.strip() if found(rest, errand.said) else errand.text)
    listed = said["marks"] + ([] if period or when == rest else [when])
    listed += [said["about"]] if said["about"] in names(unquoted(rest)) else []
    # The words of a period may be the whole request, and must not swallow the marks.
    idle = terms(without) | (terms(period.words) & terms(" ".join(dated)) if period else set())
    if said["count"] == "next" and not (period and period.start):
        period = Interval("", errand.now, period.end if period else None)
    marks = [words for each in listed if terms(words := found(each, free)) - idle]
    rest = rest.replace(without, " ") if without else rest
    spoken = unquoted(f"{rest}\n{errand.background}")
    proper = [*names(spoken), *(code for code in codes(spoken) if not code[0].isdigit())]
    spare = tuple(each for each in dict.fromkeys(proper) if terms(each) - idle)[:_MOST_MARKS]
    return Description(
        tuple(dict.fromkeys(marks)), said["count"], period, without, rest, said["about"], spare
    )


def is_excepted(errand: Errand, words: str) -> bool:
    return errand.agrees("excepted", f"{errand.text}\nAre those left out: {words}?")


def period_of(errand: Errand, text: str, back: int = 182) -> Interval | None:
    try:
        period = read_period(errand.ask, text, errand.now, back)
    except (ValueError, OverflowError):
        raise Doubt(f'I could not work out the date in "{brief(text)}"') from None
    if period and period.is_guessed:  # A small model reads "daily stand-up" as the first day.
        ends = " to ".join(
            f"{each:%Y-%m-%d}" if each else "…" for each in (period.start, period.end)
        )
        errand.doubts.append(f'I took "{brief(text)}" to mean {ends}.')
    return period and evolve(period, words=found(period.words, text) or text)


def bounds(errand: Errand, tool: Entry, period: Interval | None) -> Given:
    """The arguments that hold a tool to a period."""
    pairs = {a.name: (a, b) for a, b in zip(tool.having("start"), tool.having("end"), strict=False)}
    if not (period and pairs):
        return {}
    pair = pairs[which_field(errand, "the date to go by", dict.fromkeys(pairs, ""))]
    ends = zip(pair, (period.start, period.end), strict=True)
    stamps = {each.name: each.stamp(at) for each, at in ends if at}
    return {n: p.Dated(period.words, s) if period.words else p.Fixed(s) for n, s in stamps.items()}


def which_field(errand: Errand, wanted: str, fields: dict[str, str], *more: str) -> str:
    """`fields` has an example of each field's values."""
    names = list(fields)[:30]
    listed = ", ".join(f"{n} = {brief(fields[n], 40)}".removesuffix(" = ") for n in names)
    asked = f"Request: {errand.text}\nWanted: {wanted}\nFields: {listed}"
    return str(errand.choose("field", asked, [*names, *more]))


def invoke(tool: Entry, given: Given) -> p.Invoke:
    return p.Invoke(
        tool.name, tuple(p.Argument(n, given[n]) for n in tool.parameters if n in given)
    )


def probe(errand: Errand, tool: Entry, given: Given) -> list[Row]:
    """What a read returns, or nothing if it fails."""
    with suppress(NotFound):
        return rows(errand, invoke(tool, given))
    return []


def placed(errand: Errand, tool: Entry, given: Given, marks: Sequence[str]) -> Given:
    """`given`, with each mark in the parameter where the tool finds it."""
    given, left = dict(given), list(marks)
    for wanted in tool.parameters.values():
        listed = [(m, c) for m in left for c in wanted.choices if has_choice(m, c)]
        if len(listed) == 1:  # Two choices mean "either", which only a filter can say.
            given[wanted.name] = p.Quoted(*listed[0])
        left = [mark for mark in left if mark not in dict(listed)]
    free = [each for each in tool.having("text", "person", "address") if each.kind == "text"]
    free = [each for each in free if each.name not in given][:_MOST_PLACES]
    if len(free) == 1 and left:
        return given | _query(errand, tool, given, free[0], left)
    for mark, homes in zip(
        left, each(lambda m: homes_of(errand, tool, m, free), left), strict=True
    ):
        if len(homes) > 1:
            raise Doubt(f'"{mark}" could be the {" or the ".join(homes)}')
        given = {name: p.Quoted(mark, text) for name, text in homes.items()} | given
    return given


def has_choice(words: str, choice: object) -> bool:
    return bool(alike(words, str(choice)) or found(str(choice), words))


def homes_of(errand: Errand, tool: Entry, mark: str, places: Sequence[Parameter]) -> dict[str, str]:
    """The parameters in which a search finds the mark, each with the records' own spelling."""
    spellings = dict.fromkeys([mark, mark if is_code(mark) else mark.replace("-", " ")])
    tries = [(at, text) for at in places for text in spellings]
    results = each(lambda one: probe(errand, tool, {one[0].name: p.Quoted(mark, one[1])}), tries)
    whole: dict[str, str] = {}
    partly: dict[str, tuple[str, str]] = {}  # Parameters that find the same records count as one.
    for (at, text), hits in zip(tries, results, strict=True):
        held = by_field(hits).get(at.name) or [value for row in hits for value in row]
        if same := [value.text for value in held if alike(value.text, mark)]:
            whole[at.name] = same[0]
        elif any(has(value, mark) for value in held):
            partly.setdefault(str([v.data for row in hits for v in row]), (at.name, text))
    return whole or dict(partly.values())


def _query(errand: Errand, tool: Entry, given: Given, at: Parameter, marks: list[str]) -> Given:
    """The one text that a tool takes: all the marks if that finds anything, or else the rarest."""

    def tried(words: str) -> list[Row]:
        return probe(errand, tool, given | {at.name: p.Quoted(words, words)})

    best = marks[0]
    if marks[1:] and not (len(first := tried(best)) == 1 and "][" not in first[0][0].row):
        ways = [" ".join(marks), *marks]
        sizes = dict(zip(ways, map(len, each(tried, ways)), strict=True))
        hits = sorted(filter(sizes.get, marks), key=sizes.__getitem__)
        best = ways[0] if sizes[ways[0]] else [*hits, best][0]
    # The model may have cut a name short, or added the kind of record, as in "tomato bed".
    whole = [each for each in names(unquoted(errand.text)) if found(best, each)]
    kinds = terms(" ".join([tool.name, *(n for t in errand.catalog.writes for n in t.parameters)]))
    bare = " ".join(w for w in best.split() if not (w.islower() and terms(w) <= kinds))
    others = [each for each in (*whole, bare) if each not in ("", best)]
    query = next(filter(tried, [best, *others]), best) if others else best
    return {at.name: p.Quoted(best if best in marks else marks[0], query)}


def selected(errand: Errand, tool: Entry, given: Given, wanted: Description) -> p.Node:
    """A search may return only one page, so the first or last record is searched for again."""
    node, field = _filtered(errand, tool, invoke(tool, given), wanted)
    if wanted.which not in ("first", "next", "last") or not rows(errand, node):
        return node
    if not field and rows(errand, node)[1:]:
        raise Doubt("what I found has no dates to choose by")
    for _ in range(_MOST_PAGES if field else 0):
        best = p.Pick(node, "last" if wanted.which == "last" else "first", field)
        if not (edges := rows(errand, p.Column(best, field))):
            raise Doubt("what I found has no dates to choose by")
        edge = edges[0][0]
        side = tool.having("start" if wanted.which == "last" else "end")
        if len(side) != 1 or not rows(errand, invoke(tool, given))[1:]:
            return best
        limit = p.Fixed(edge.text.replace("T", " ")[: len(side[0].stamp(errand.now))])
        node, _ = _filtered(errand, tool, invoke(tool, given | {side[0].name: limit}), wanted)
        further = rows(errand, p.Column(evolve(best, of=node), field))
        if [row[0].text for row in further] in ([], [edge.text]):
            return best
    if field:
        raise Doubt(f"{tool.name} has more than {_MOST_PAGES} pages of results")
    return node


def _filtered(errand: Errand, tool: Entry, call: p.Node, wanted: Description) -> tuple[p.Node, str]:
    """The records that fit, and the field of their date if that matters."""
    node, found, period = call, rows(errand, call), wanted.period
    fields = by_field(found)
    dated = {n: v[0].text for n, v in fields.items() if ISO_DAY.match(v[0].text[:33])}
    if period and any(alike(period.words, value.text) for row in found for value in row):
        period = None  # The words are a state of the records, and no time.
    asked = {each.get("words") or as_text(each.get("value")) for each in p.parts(call)}
    homes = {mark: _home(mark, found) for mark in [*wanted.marks, *_spoken(wanted.rest, found)]}
    vague = period.words if period and period.words.isalpha() and not period.start else ""
    for mark in [mark for mark, home in homes.items() if home is None and mark not in asked]:
        if stems(mark) and stems(mark) <= tool.stems | stems(" ".join(fields)):
            continue  # The words only name the kind of record.
        if len(found) == 1:
            errand.unchecked.append(mark)
        elif found and mark.isalpha() and mark.islower() and len(homes) > 1:
            vague, period = mark, period or period_of(errand, mark)
        else:
            node = p.Filter(mark, node, "", "has", (mark,))
    for field in dict.fromkeys(filter(None, homes.values())):
        marks = [mark for mark, home in homes.items() if home == field]
        whole = [mark for mark in marks if any(alike(mark, v.text) for v in fields[field])]
        node = p.Filter(whole[0], node, field, "is", tuple(whole)) if whole else node
        for mark in [mark for mark in marks if mark not in whole]:
            node = p.Filter(mark, node, field, "has", (mark,))
    if vague and found and "][" in found[0][0].row:
        before, node = node, _in_state(errand, node, vague, found)
        if node is before and vague in wanted.marks:
            errand.unchecked.append(vague)
    if (home := _home(wanted.without, found)) is not None and is_excepted(errand, wanted.without):
        node = p.Filter(wanted.without, node, home, "lacks", (wanted.without,))
    if not (dated and (period or wanted.which in ("first", "next", "last"))):
        if period and found[1:] and not any(isinstance(n, p.Dated) for n in p.parts(call)):
            raise Doubt("what I found has no dates to choose by")
        return node, ""
    passed = stems(
        " ".join(a.name for a in call.get("arguments", ()) if a.of.type in ("date", "fixed"))
    )
    dated = {n: text for n, text in dated.items() if stems(n) <= passed} or dated
    field = which_field(errand, "the date to go by", dated)
    if period:
        ends = tuple(str(each or "") for each in (period.start, period.end))
        node = p.Filter(period.words, node, field, "between", ends)
    return node, field


def _home(mark: str, found: list[Row]) -> str | None:
    """A name may be both a sender and a word in a letter. The field that it fills best is meant."""
    hits = [value for row in found for value in row if has(value, mark)]
    return min(hits, key=lambda value: len(value.text)).field if hits else None


def _spoken(text: str, records: list[Row]) -> list[str]:
    """The records' own values that stand in the request, which the model may have missed."""
    held = {value.text for row in records for value in row} if records[1:] else set()
    known = [each for each in sorted(held) if 3 < len(each) < 60 and not is_code(each)]
    return [words for each in known if terms(each) <= terms(text) and (words := found(each, text))]


def _in_state(errand: Errand, node: p.Node, trait: str, found: list[Row]) -> p.Node:
    """A word such as "overdue" may rule out some states, though no record spells it."""
    held = {name: sorted({v.text for v in column}) for name, column in by_field(found).items()}
    few = {n: ", ".join(v) for n, v in held.items() if len(v) <= _FEW_STATES}
    few = {name: text for name, text in few.items() if not any(map(is_code, held[name]))}
    about = evolve(errand, text=f"Find the {trait} ones")
    if (field := which_field(about, "how far along each is", few, "none")) not in few:
        return node
    states = [each for each in held[field] if errand.agrees("fits", f"{each}\nCan it be {trait}?")]
    if not states:  # The model may have picked a field that says nothing of the trait.
        errand.unchecked.append(trait)
    return p.Filter(trait, node, field, "is", tuple(states))


def flipped(errand: Errand, period: Interval | None) -> Interval | None:
    """If it has been "over 14 days", then the last 14 days have no record."""
    if not period or period.start or not period.end or errand.now - period.end < timedelta(hours=1):
        return period
    errand.doubts.append(f'I took "{period.words}" to mean since {period.end:%Y-%m-%d}.')
    return Interval(period.words, period.end + timedelta(seconds=1), errand.now)
