"""Putting a description of records to a tool that searches."""

from collections.abc import Callable
from contextlib import suppress
from itertools import islice, product

from attrs import evolve, frozen

from toolstate.engine.guided.catalog import Entry, Parameter
from toolstate.engine.guided.dates import Period, moment_of, within
from toolstate.engine.guided.errand import Ambiguous, Arguments, Doubt, Errand, Vague, each
from toolstate.engine.guided.kinds import is_key, kind, typed
from toolstate.engine.guided.selection import Selection, by_sense
from toolstate.engine.guided.values import Row, Value
from toolstate.engine.guided.words import is_code, terms

_MOST_WAYS, _MOST_PAGES = 10, 6


@frozen
class Search:
    errand: Errand
    source: Entry
    find: Callable[[Parameter, str, tuple[Entry, ...]], list[Value]]  # It finds an address.

    def rows(self, chosen: Selection) -> list[Row]:
        """Each way to fit the user's words to the parameters is tried, and the results decide."""
        if not chosen.filters and chosen.period == Period() and chosen.which in ("one", "all"):
            raise Vague("I could not tell which ones you mean")
        errand, source = self.errand, self.source
        for name in source.parameters:  # A record has one of the choices, so two mean "either".
            either = sorted(set(chosen.filters) & set(errand.catalog.choices(name, source)))
            if len(either) > 1:
                others = [text for text in chosen.filters if text not in either]
                parts = [evolve(chosen, filters=[*others, one]) for one in either]
                rows = [row for p in each(self.rows, parts) for row in p]
                return evolve(chosen, filters=[]).keep(errand, rows)
        rows = self._tried(chosen)
        return rows if rows or not (by := by_sense(errand, chosen)) else self._tried(by)

    def _tried(self, chosen: Selection) -> list[Row]:
        free = [each for each in self.source.parameters.values() if not each.is_date]
        ways: list[Arguments] = [{}]
        if len(free) == 1 and chosen.filters:
            ways = [{free[0].name: Value(" ".join(chosen.filters))}]
        elif free and chosen.filters:
            places = each(lambda text: self._places(text, chosen), chosen.filters)
            ways = [dict(way) for way in islice(product(*filter(None, places)), _MOST_WAYS)]
            ways = [way for way in ways if len(way) == max(map(len, ways))]
        answers = [rows for rows in each(lambda w: self._pages(chosen, w), ways) if rows]
        if any(_data(rows) != _data(answers[0]) for rows in answers):
            raise Ambiguous(f"{' and '.join(chosen.filters)} could mean different things")
        return answers[0] if answers else []

    def _places(self, text: str, chosen: Selection) -> list[tuple[str, Value]]:
        errand, source, places = self.errand, self.source, []
        for name, wanted in source.parameters.items():
            listed = errand.catalog.choices(name, source)
            for choice in listed:
                if terms(choice) <= terms(text):
                    return [(name, Value(choice))]
            if listed or wanted.is_date or wanted.is_id:
                continue
            with suppress(Doubt):
                if not is_key(errand, wanted) or is_code(text):
                    places.append((name, typed(wanted, text)))
                elif text == chosen.person and kind(errand, wanted) == "email":
                    places.append((name, self.find(wanted, text, (source,))[0]))
        named = [each for each in places if kind(errand, source.parameters[each[0]]) != "text"]
        return named if named and text == chosen.person else places

    def _pages(self, chosen: Selection, arguments: Arguments) -> list[Row]:
        """A search may return only some matches, so the first or last is searched for again."""
        errand, source, bounds = self.errand, self.source, [chosen.period.start, chosen.period.end]
        rows: list[Row] = []
        for _ in range(_MOST_PAGES):
            page = errand.read(source, arguments | within(source, *bounds))
            every = [row for row in page if row[0].field]
            before, rows = rows, chosen.keep(errand, rows + every)
            extreme = chosen.which not in ("one", "all") and source.period
            if not extreme or len(every) < 2 or not rows or _data(rows) == _data(before):
                return rows
            for edge, _ in chosen.dates(errand, rows)[:1]:
                bounds[0 if chosen.which == "last" else 1] = moment_of(edge)
        raise Ambiguous(f"{source.name} has more than {_MOST_PAGES} pages of results")


def _data(rows: list[Row]) -> list[object]:
    return [each.data for row in rows for each in row]
