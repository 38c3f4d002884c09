"""Finding the part of a result that a parameter wants."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from attrs import frozen

from toolstate.engine.guided.catalog import KEYS, Entry, Parameter, can_be, match
from toolstate.engine.guided.request import is_identifier
from toolstate.engine.guided.words import stems
from toolstate.states.references import path_to

MAX_FIELDS = 5_000  # searched in one result
_KINDS = {str: "string", int: "integer", float: "number"}


@frozen
class Field:
    path: str  # as a reference spells it
    name: str  # the keys on the way to it, without positions in lists
    value: str | int | float
    record: Any  # the item of a list that holds it


def best_fields(result: Any, wanted: Parameter, source: Entry) -> tuple[float, list[Field]]:
    """The fields that fit `wanted` best, and how well. At 0 they only have the right look."""
    scored = []
    for field in fields_of(result):
        if can_be(_KINDS[type(field.value)], wanted):
            looks_like_key = stems(field.name) & KEYS or is_identifier(str(field.value))
            score = match(wanted, field.name, source)
            if wanted.declared_key and not looks_like_key:
                score = 0 if " " in str(field.value) else score / 2
            if score or bool(looks_like_key) == wanted.declared_key:
                scored.append((score, field))
    best = max((score for score, _ in scored), default=0)
    return best, list({field.value: field for score, field in scored if score == best}.values())


def fields_of(result: Any) -> Iterator[Field]:
    return islice(_fields(result, "", "", result), MAX_FIELDS)


def _fields(value: Any, path: str, name: str, record: Any) -> Iterator[Field]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _fields(inner, path + path_to(key), f"{name}.{key}".lstrip("."), record)
    elif isinstance(value, list):
        for position, item in enumerate(value):
            yield from _fields(item, f"{path}[{position}]", name, item)
    elif type(value) in _KINDS:
        yield Field(path, name, value, record)
