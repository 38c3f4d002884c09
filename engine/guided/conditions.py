"""A condition is data: the model names an operator and a value, and code compares."""

import operator
import re
from collections.abc import Callable
from typing import Any

from attrs import evolve

from toolstate.engine.guided.catalog import Entry
from toolstate.engine.guided.dates import DAY, is_age
from toolstate.engine.guided.errand import Doubt, Errand, each
from toolstate.engine.guided.lookups import Lookup
from toolstate.engine.guided.questions import TEXT, one_of, record
from toolstate.engine.guided.reading import candidates, draft, look
from toolstate.engine.guided.selection import select
from toolstate.engine.guided.values import Value, rows_of
from toolstate.engine.guided.words import alike, found, numbers, passage, quotes, stems, terms
from toolstate.states.values import brief

_COMPARE: dict[str, Callable[[Any, Any], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "is": operator.eq,
    "is not": operator.ne,
}
_NO_ORDER = 10  # A text of no more characters than this holds no order.
_SPAN = {"type": "string"}
_PLAIN = record(**{"1_order": one_of(["plain"])})  # Both answers must open with the same key.
_IF = record(order=one_of(["if"]), word=TEXT, condition=_SPAN, otherwise=_SPAN)
_TEST = record(subject=TEXT, operator=one_of([*_COMPARE, "some", "none", "other"]), value=TEXT)
_TREND = record(
    subject=TEXT,
    measure=one_of(["growth", "fall", "total", "other"]),
    operator=one_of([">", "<"]),
    than=TEXT,
)


def split(errand: Errand) -> tuple[str, str]:
    """The request's condition, and what it asks for if that does not hold."""
    said = errand.ask("condition", errand.request, {"anyOf": [_PLAIN, _IF]})
    if said["order"] == "plain":
        return "", ""
    condition = passage(said["condition"], errand.request) or said["condition"]
    # After a question, two words such as "If so" belong to it. What follows is the order.
    condition = re.sub(r"(\?\W+\w+ \w+).{30,}", r"\1", condition, flags=re.S)
    if any(condition in quote for quote in quotes(errand.request)):
        return "", ""
    imagined = not found(said["word"], errand.request)
    if imagined and errand.ask("test", condition, _TEST)["operator"] == "other":
        return "", ""
    otherwise = passage(said["otherwise"], errand.request)
    rest = errand.request.replace(otherwise, "").replace(condition, "")
    return condition, otherwise if len(rest.strip()) > _NO_ORDER else ""


def overlooked(errand: Errand, drafted: str) -> str:
    """A small model misses an "if". Its sign is a number that no call has, and that is a limit."""
    used = set().union(*numbers(drafted))
    if not (spare := [each for each in numbers(errand.request) if not each & used]):
        return ""
    test = errand.ask("test", errand.request, _TEST)
    is_limit = any(each & value for each in spare for value in numbers(test["value"]))
    bare = re.fullmatch(r"\W*([\d.,]+)\W*", test["value"])
    return bare[1] if is_limit and bare and test["operator"][0] in "<>" else ""


def holds(errand: Errand, condition: str) -> bool:
    test = errand.ask("test", condition, _TEST)
    name, unsure = str(test["operator"]), Doubt(f'I could not check "{condition}"')
    if not errand.catalog.reads:
        raise unsure
    before, there, after = errand.request.partition(condition)
    part = evolve(errand, request=before + there, text=condition)
    figure = numbers(condition) if numbers(test["value"]) else []
    if name == "other" or "%" in condition or (name[0] in "<>" and not figure):
        return _outdoes(part, unsure)
    if name in ("some", "none") and figure:
        raise unsure
    if name[0] in "<>" and len(figure) == 1 and errand.catalog.searches and is_age(part):
        # "Over 14 days since the last one" means that the last 14 days have no record.
        name = "none" if name[0] == ">" else "some"
    searches = errand.catalog.searches if name in ("some", "none") else []
    (source,) = candidates(part, searches or errand.catalog.reads, 1, sure=True)
    if name in ("some", "none") and source.is_search:
        chosen = evolve(select(evolve(part, text=part.request), source, []), which="all")
        if before and len(after.strip()) < _NO_ORDER:  # Only the order's person counts.
            own = select(part, source, [])
            filters = [chosen.person] if chosen.person else []
            filters += [text for text in own.filters if text != own.person]
            chosen = evolve(own, which="all", person=chosen.person, filters=filters)
        return bool(Lookup(part, source, []).search(source, chosen)) == (name == "some")
    *others, result = look(part, draft(part, [source], 1))
    if any(each.tool == result.tool and each.arguments != result.arguments for each in others):
        raise unsure  # The condition is about several records, and one cannot speak for all.
    errand.cite(result)
    leaves = [value for row in rows_of(result) for value in row]
    if name in ("some", "none"):
        if not isinstance(result.result, list):
            raise unsure
        return bool(leaves) == (name == "some")
    limit = next(
        (min(n & m) for n in numbers(test["value"]) for m in numbers(condition) if n & m), None
    )
    if limit is None and (name not in ("is", "is not") or not found(test["value"], condition)):
        raise unsure
    leaves = [each for each in leaves if (each.number is None) == (limit is None)]
    if not (values := _compared(part, test["subject"], leaves)):
        raise unsure
    if limit is None:
        return _COMPARE[name](alike(values[0].text, test["value"]), True)
    return any(_COMPARE[name](each.number, limit) for each in values)


def _outdoes(errand: Errand, unsure: Doubt) -> bool:
    """A series' total, growth or fall, against a percentage or against another series."""
    said = errand.ask("trend", errand.text, _TREND)
    percent = re.search(r"([0-9]+(?:[.,][0-9]+)?) ?%", errand.text)
    subjects = [said["subject"]] if percent else [said["subject"], said["than"]]
    if said["measure"] in ("other", "total" if percent else "") or not all(
        terms(subject) & terms(errand.request) for subject in subjects
    ):
        raise unsure

    def measured(subject: str) -> float:
        about = evolve(errand, request=subject, text=subject)
        naming = [t for t in errand.catalog.reads if _has_choice(t, subject)]
        sources = candidates(about, naming or errand.catalog.reads, 1, sure=True)
        ((source, arguments),) = draft(about, sources, 1)
        result = look(errand, [(source, arguments | {p.name: "" for p in source.period})])[0]
        errand.cite(result)
        days = [value for row in rows_of(result) for value in row if DAY.match(value.field)]
        series = [value.number or 0 for value in sorted(days, key=lambda value: value.field)]
        if not series or (said["measure"] != "total" and not (series[0] and series[1:])):
            raise unsure
        if said["measure"] == "total":
            return sum(series)
        return (series[-1] / series[0] - 1) * (100 if said["measure"] == "growth" else -100)

    sides = each(measured, subjects) + ([float(percent[1].replace(",", "."))] if percent else [])
    return _COMPARE[said["operator"]](*sides)


def _has_choice(tool: Entry, text: str) -> bool:
    return any(found(str(c), text) for each in tool.parameters.values() for c in each.choices)


def _compared(errand: Errand, subject: str, leaves: list[Value]) -> list[Value]:
    """The field that the condition is about, or every day of a series."""
    if all(not each.field or DAY.match(each.field) for each in leaves):
        return leaves
    fields = {each.field: each for each in leaves}
    named = [name for name in fields if stems(name) & stems(errand.text)]
    if len(named) != 1:
        listed = ", ".join(f"{name} = {brief(each.text, 40)}" for name, each in fields.items())
        asked = f"Request: {errand.text}\nWanted: {subject}\nFields: {brief(listed, 1000)}"
        named = [errand.choose("field", asked, [*list(fields)[:30], "none"])]
    values = [each for each in leaves if each.field == named[0]]
    return values if len(values) == 1 else []
