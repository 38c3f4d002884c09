"""Working out the records that a node of a plan gives. No model is asked here."""

import operator
from collections import Counter
from datetime import datetime, timedelta

from toolstate.engine.guided.catalog import Entry
from toolstate.engine.guided.errand import Arguments, Doubt, Errand, each
from toolstate.engine.guided.values import Row, Value, by_field
from toolstate.engine.guided.words import alike, terms
from toolstate.states import plans as p
from toolstate.states.values import brief

MOST_READS, MOST_WRITES = 10, 100  # One list may feed this many calls.
_TESTS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def rows(errand: Errand, node: p.Node | None, item: Row | None = None) -> list[Row]:
    """`item` is the record in hand of an `Each`."""
    match node:
        case None:
            return [item or []]
        case p.Quoted(value=value) | p.Dated(value=value) | p.Guess(value) | p.Fixed(value):
            return [[Value(value)]]
        case p.Recalled(reference, value):
            return [[Value(value, reference)]]
        case p.Moved(_, of, seconds):
            return [[_moved(value.text, seconds)] for value in values(errand, of, item)]
        case p.Listed(items):
            return [row for more in each(lambda n: rows(errand, n, item), items) for row in more]
        case p.Invoke() | p.Each():
            tool, every = calls(errand, node)
            return [row for more in each(lambda a: errand.read(tool, a), every) for row in more]
        case p.Column(of, field):
            column = by_field(rows(errand, of, item)).get(field, [])
            return [[value] for value in {value.text: value for value in column}.values()]
        case p.Filter(_, of, _, test):
            wanted = test != "lacks"
            return [r for r in rows(errand, of) if any(_fits(node, v) for v in r) == wanted]
        case p.Pick():
            return _picked(node, rows(errand, node.of))
        case p.Total():
            totals = _totals(node, rows(errand, node.of)).items()
            return [[Value(total, field="total"), Value(of, field="of")] for of, total in totals]
    raise Doubt(f"a step of the kind {node.type} has no value")


def values(errand: Errand, node: p.Node, item: Row | None = None) -> list[Value]:
    return [row[0] for row in rows(errand, node, item)]


def calls(errand: Errand, node: p.Invoke | p.Each) -> tuple[Entry, list[Arguments]]:
    """The tool of a step, and the arguments of each of its calls."""
    call, items = (node.do, rows(errand, node.of)) if isinstance(node, p.Each) else (node, [[]])
    if not (tool := errand.catalog.tools.get(call.tool)):
        raise Doubt(f"{call.tool} is no longer on offer")
    if len(items) > (most := MOST_READS if tool.spec.read_only else MOST_WRITES):
        raise Doubt(f"it would take more than {most} calls of {tool.name}")

    def argument(given: p.Argument, item: Row) -> Value:
        found, wanted = values(errand, given.of, item), tool.parameters.get(given.name)
        if wanted and wanted.many:
            return Value([value.data for value in found])
        if len(found) != 1:
            options = brief(", ".join(value.text for value in found), 300)
            many = f"there is more than one {given.name} that it could be: {options}"
            raise Doubt(many if found else f"I found no {given.name} that fits", wanted)
        return found[0]

    return tool, [{a.name: argument(a, item) for a in call.arguments} for item in items]


def holds(errand: Errand, node: p.If) -> bool:
    sides = each(lambda side: values(errand, side), [node.left, node.right])
    if any(len(side) != 1 for side in sides):
        raise Doubt("the condition is not about exactly one value")
    [left], [right] = sides
    if left.number is not None and right.number is not None:
        same = left.number == right.number
        if node.test in _TESTS:
            return bool(_TESTS[node.test](left.number, right.number))
    elif node.test in _TESTS:
        raise Doubt(f"I cannot compare {brief(left.text)} with {brief(right.text)}")
    else:
        same = alike(left.text, right.text)
    return same == (node.test == "is")


def has(value: Value, text: str) -> bool:
    return bool(terms(text)) and (terms(text) <= terms(value.text) or alike(text, value.text))


def moment_of(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text[:19])
    except ValueError:
        raise Doubt(f'I could not read the date "{brief(text, 40)}"') from None


def _fits(node: p.Filter, value: Value) -> bool:
    if node.field not in ("", value.field):
        return False
    if node.test == "is":
        return any(alike(value.text, text) for text in node.values)
    if node.test != "between":
        return any(has(value, text) for text in node.values)
    stamp = value.text.replace("T", " ")[:19]
    start, end = (each[: len(stamp)] for each in node.values)
    return start <= stamp and (not end or stamp <= end)


def _picked(node: p.Pick, found: list[Row]) -> list[Row]:
    keyed = [(v.number or v.text, row) for row in found for v in row if v.field == node.field]
    if node.which in ("most", "fewest"):
        keyed = [(row[0].number or 0, row) for row in found]
    best = (min if node.which in ("first", "fewest") else max)((k for k, _ in keyed), default=None)
    return [row for key, row in keyed if key == best]  # Records that are level are all kept.


def _totals(node: p.Total, found: list[Row]) -> dict[str, float]:
    if node.per:
        return dict(Counter(value.text for value in by_field(found).get(node.per, [])))
    if node.how == "count":
        listed = [row for row in found if row[0].row.count("[") > 1]
        if found and not listed:
            raise Doubt("what I found is no list of records")
        return {node.label: len(listed)}
    ordered = sorted((value for row in found for value in row), key=lambda value: value.field)
    series = [value.number for value in ordered if value.number is not None]
    if node.how in ("rise", "fall"):
        if not (series[1:] and series[0]):
            raise Doubt("there are too few figures to show a change")
        return {node.label: (series[-1] / series[0] - 1) * (100 if node.how == "rise" else -100)}
    if node.how == "sum":
        return {node.label: sum(series)}
    return {node.label: (max if node.how == "highest" else min)(series)} if series else {}


def _moved(text: str, seconds: float) -> Value:
    """The date keeps the form in which its record has it."""
    try:
        moved = moment_of(text) + timedelta(seconds=seconds)
    except OverflowError:
        raise Doubt("the date would be out of range") from None
    return Value(moved.isoformat(text[10:11] or " ")[: min(len(text), 19)] + text[19:])
