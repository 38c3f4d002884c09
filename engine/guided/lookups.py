"""From the user's words to a value that only a tool knows."""

import re

from attrs import evolve

from toolstate.engine.guided.catalog import Entry, Parameter
from toolstate.engine.guided.dates import Period
from toolstate.engine.guided.errand import (
    Ambiguous,
    Arguments,
    Doubt,
    Errand,
    Unsaid,
    each,
    failure,
    shown,
)
from toolstate.engine.guided.kinds import is_key, kind, typed
from toolstate.engine.guided.questions import TEXT, record
from toolstate.engine.guided.searching import Search
from toolstate.engine.guided.selection import Selection, narrowed, select
from toolstate.engine.guided.values import Row, Value, rows_of
from toolstate.engine.guided.words import alike, codes, found, is_code, is_name, names, stems
from toolstate.states.values import brief

_LONGEST_CHAIN, _TRIES, MOST_READS = 4, 3, 10
_PEOPLE = ("person", "email")  # A value of these kinds is known by its form.


def copied(errand: Errand, text: str, wanted: str) -> str:
    said = errand.ask("copy", f"Text: {text}\nWanted: {wanted}", record(answer=TEXT))["answer"]
    said = found(said, text)
    return next((name for name in names(errand.request) if said in name.split()), said)


class Lookup:
    """For one argument of `tool`. `spent` are the words that its other arguments have taken."""

    def __init__(self, errand: Errand, tool: Entry, spent: list[str]) -> None:
        self.errand, self.tool, self.spent = errand, tool, spent

    def find(self, wanted: Parameter, mention: str, chain: tuple[Entry, ...] = ()) -> list[Value]:
        doubts = []
        sources = self.errand.catalog.sources(wanted, self.errand.text)
        sources = [each for each in sources if each is not self.tool and each not in chain]
        if chain:
            sources = [s for s in sources if not (s.is_search and chain[0].is_search)]
            sources = [s for s in sources if self.errand.catalog.fit(wanted, " ".join(s.stems))][:2]
        searches = {each.name: each.line for each in sources if each.is_search}
        if len(searches) > 1 and not (
            wanted.is_id or chain or is_name(mention) or " " not in mention
        ):
            asked = "\n".join([*list(searches.values())[:10], f"Words: {mention}"])
            best = self.errand.choose("source", asked, list(searches)[:10])
            sources = [each for each in sources if each.name == best]
        for source in sources[: _TRIES if len(chain) < _LONGEST_CHAIN else 0]:
            try:
                return self._find_with(source, wanted, mention, (*chain, source))
            except Ambiguous:
                raise
            except Doubt as doubt:
                doubts.append(doubt)
        raise next((each for each in doubts if not isinstance(each, Unsaid)), Unsaid(wanted))

    def _find_with(
        self, source: Entry, wanted: Parameter, mention: str, chain: tuple[Entry, ...]
    ) -> list[Value]:
        errand, chosen, acting = self.errand, None, not self.tool.spec.read_only
        if source.is_search:
            if not wanted.is_id and found(mention, errand.text):  # It is another record.
                errand = evolve(errand, text=mention)
            chosen = select(errand, source, [*self.spent, self.tool.name])
            if errand.premise and not chosen.filters and chosen.period == Period():
                about = select(evolve(errand, text=errand.premise), source, [])
                chosen = evolve(about, period=Period(), which="one")
            if not chosen.person and is_name(mention):
                person = next((each for each in chosen.filters if alike(each, mention)), "")
                chosen = evolve(chosen, person=person)
            rows = self.search(source, chosen)
            if acting and len(rows) > 1 and chosen.which == "one":
                rows = self.search(source, chosen := narrowed(errand, chosen))
        else:
            rows = self._rows(source, mention, chain)
            if acting and any(row[0].row.count("[") > 1 and row[0].field for row in rows):
                taken = [str(v) for result in errand.used for v in result.arguments.values()]
                chosen = select(errand, source, self.spent + taken)
                rows = chosen.keep(errand, rows)
        if not rows:
            raise Ambiguous(f"{source.name} found nothing that fits")
        if acting and len(chain) == 1 and self._is_stray(source, wanted, mention, rows[0][0]):
            raise Unsaid(wanted)
        values = self.column(wanted, rows, "" if mention == self.errand.text else mention)
        if acting and len(values) > 1 and not (chosen and chosen.which == "all"):
            options = brief(", ".join(each.text for each in values), 300)
            raise Ambiguous(f"there is more than one {wanted.name} that it could be: {options}")
        reading = (chosen and chosen.reading) or f"{source.name} returned"
        values = [evolve(each, reading=reading) for each in values]
        return values if acting else errand.first(values, MOST_READS, "lookups")

    def _is_stray(self, source: Entry, wanted: Parameter, mention: str, value: Value) -> bool:
        """Whether no words of the user's led to a result, or no name ties it to the parameter."""
        errand = self.errand
        unasked = not source.parameters and mention in ("", errand.text)
        unnamed = not value.field and not errand.catalog.fit(wanted, source.line)
        return (unasked or unnamed) and not wanted.is_id and kind(errand, wanted) not in _PEOPLE

    def search(self, source: Entry, chosen: Selection) -> list[Row]:
        return Search(self.errand, source, self.find).rows(chosen)

    def column(self, wanted: Parameter, rows: list[Row], mention: str = "") -> list[Value]:
        """The values of the one field that supplies `wanted`."""
        errand, leaves = self.errand, [leaf for row in rows for leaf in row]
        if wanted.is_number:
            leaves = [each for each in leaves if each.number is not None]
        elif wanted.is_id:
            leaves = [each for each in leaves if each.field or " " not in each.text]
        elif is_key(errand, wanted):
            email = kind(errand, wanted) == "email"
            leaves = [v for v in leaves if is_code(v.text) and ("@" in v.text) == email]
        elif kind(errand, wanted) == "person":
            leaves = [v for v in leaves if is_name(v.text) and not found(v.text, errand.request)]
        fields = {each.field: each for each in reversed(leaves)}
        fit = {name: errand.catalog.fit(wanted, name) for name in reversed(fields)}
        if wanted.is_id and "id" in fit and not any(fit.values()):
            fit["id"] = 1
        best = [name for name in fit if fit[name] == max(fit.values())]
        best = [name for name in best if stems(name) & stems(mention)] or best
        sure = self.tool.spec.read_only or kind(errand, wanted) == "person"
        if wanted.name in fields or best == [""] or (len(best) == 1 and (fit[best[0]] or sure)):
            field = wanted.name if wanted.name in fields else best[0]
        else:
            likely = sorted(fit, key=lambda n: -fit[n] - len(stems(n) & stems(errand.text)))[:20]
            listed = ", ".join(f"{name} = {brief(fields[name].text, 40)}" for name in likely)
            asked = f"{errand.told}\nWanted: {wanted.about}\nFields: {listed}"
            field = errand.choose("field", asked, likely if sure and likely else [*likely, "none"])
        if field not in fields:
            raise Unsaid(wanted)
        return list({each.text: each for each in leaves if each.field == field}.values())

    def is_other_kind(self, wanted: Parameter, code: str) -> bool:
        """Whether the user's code is that of something from which `wanted` is looked up."""
        errand = self.errand
        sources = errand.catalog.sources(wanted, errand.text)[:2]
        others = [p for s in sources if s is not self.tool for p in s.needs if p.required]
        label = _label(code, errand.request)
        if label & stems(wanted.name):
            return False
        if any(label & stems(each.name) for each in others):
            return True
        if self.tool.spec.read_only or wanted.is_number or label & stems(wanted.description):
            return False
        kinds = {each.name: each.about for each in [wanted, *others] if is_key(errand, each)}
        kinds = {wanted.name: wanted.about} | kinds
        asked = f"{errand.told}\nValue: {code}\nParameters: {'; '.join(kinds.values())}"
        return errand.choose("slot", asked, list(kinds)) != wanted.name

    def _rows(self, source: Entry, mention: str, chain: tuple[Entry, ...]) -> list[Row]:
        """A lookup takes the user's words, or else what another lookup makes of them."""
        if len(source.needs) != 1:
            given = {each.name: self._given(each, self.errand.request) for each in source.needs}
            return self._read(source, given)
        (wanted,), doubt = source.needs, None
        if is_key(self.errand, wanted):
            for code in codes(mention):
                labelled = _label(code, mention) & stems(f"{wanted.name} {wanted.description}")
                meant = code == mention or labelled or re.search(r"[^\W\d]", code)
                if meant and not self.is_other_kind(wanted, code):
                    return self._read(source, {wanted.name: typed(wanted, code)})
        else:
            try:
                return self._read(source, {wanted.name: self._given(wanted, mention)})
            except Doubt as failed:
                if wanted.choices or isinstance(failed, Unsaid):
                    raise
                doubt = failed
        try:
            values = self.find(wanted, mention, chain)
        except Doubt as failed:
            raise doubt or failed from None
        return [
            r for rows in each(lambda v: self._read(source, {wanted.name: v}), values) for r in rows
        ]

    def _given(self, wanted: Parameter, text: str) -> Value:
        for choice in wanted.choices:
            if found(str(choice), text):
                return Value(choice)
        name = text
        if " " in text and not (is_name(text) and text.replace(" ", "").isalpha()):
            name = copied(self.errand, text, wanted.about)
        if not name or "enum" in wanted.schema:
            raise Unsaid(wanted)
        return typed(wanted, name)

    def _read(self, source: Entry, arguments: Arguments) -> list[Row]:
        result = self.errand.call(source, arguments)
        if problem := failure(result) or ("" if rows_of(result) else "nothing was found"):
            raise Doubt(f"I could not find that: {shown(result)} failed: {problem}")
        return rows_of(result)


def _label(code: str, text: str) -> frozenset[str]:
    """The word before a code, which may say what it is the code of."""
    before = re.search(rf"(\w+)\W+{re.escape(code)}", text)
    return stems(before[1] if before else "")
