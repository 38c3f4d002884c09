"""Turning checked JSON data into the types that were declared."""

import functools
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal, InvalidOperation
from enum import Enum, EnumType, IntEnum
from types import NoneType
from typing import TYPE_CHECKING, Any, get_args
from uuid import UUID

import attrs

from toolstate.states.errors import BadArguments, UsageError
from toolstate.states.values import as_text, brief, dumps, to_data
from toolstate.tools.schema import constraints
from toolstate.tools.schema.annotations import schema_of
from toolstate.tools.schema.check import Checker, Mend
from toolstate.tools.schema.declarations import (
    fields_of,
    is_alias,
    is_annotated,
    is_pydantic,
    is_record,
    is_union,
)

if TYPE_CHECKING:
    import cattrs


def structure(value: Any, annotation: Any, name: str, *, constrained: bool = True) -> Any:
    """`value`, which fits the schema of `annotation`, as that type. Raises BadArguments.

    `constrained` applies the notes in `Annotated`.
    """
    if annotation is Any or (type(value) is annotation and annotation in (str, int, float, bool)):
        return value
    try:
        return _converter(constrained).structure(value, annotation)
    except Exception as error:  # The class's own validators may raise anything.
        raise BadArguments(brief(f"{name}: {_cause(error)}", 400)) from error


def _cause(error: Exception) -> str:
    if hasattr(error, "errors"):  # pydantic's own text is long, and links to its docs.
        causes = (f"{'.'.join(map(str, e['loc']))} {e['msg']}" for e in error.errors())
        return "; ".join(map(str.strip, causes))
    return str(error.args[0]) if error.args else type(error).__name__


@functools.cache
def _converter(constrained: bool) -> "cattrs.Converter":
    import cattrs

    converter = cattrs.Converter(detailed_validation=False)

    def union(value: Any, annotation: Any) -> Any:
        if value is None and NoneType in get_args(annotation):
            return None
        problem: Exception = ValueError("fits none of its types")
        # A float would also take an int, so it comes last.
        for member in sorted(get_args(annotation), key=lambda member: member is float):
            try:
                checker_of(member).check(value, mend=Mend.NOTHING)
            except BadArguments:
                continue
            try:
                return value if value is None else converter.structure(value, member)
            except Exception as error:
                problem = error
        raise problem

    def record(cls: Any) -> Callable[[Any, Any], Any]:
        # The types are those that the schema showed, since cattrs reads postponed annotations
        # differently.
        types = {field.name: field.annotation for field in fields_of(cls)}
        aliases = {f.name: f.alias for f in attrs.fields(cls)} if attrs.has(cls) else {}
        # A pydantic dataclass runs its own validators, and they must not change a value twice.
        inner = _converter(False) if hasattr(cls, "__pydantic_validator__") else converter
        # The schema of such a class omits a field with an alias, so the names in that field's value
        # have not been mended yet.
        unchecked = {
            f.alias: f.annotation for f in getattr(cls, "__pydantic_fields__", {}).values()
        }

        def read(key: str, item: Any) -> Any:
            if key in unchecked:
                with suppress(BadArguments, UsageError):
                    item = checker_of(unchecked[key]).check(item, mend=Mend.NAMES)
            return inner.structure(item, types[key])

        return lambda value, _: cls(**{aliases.get(k, k): read(k, v) for k, v in value.items()})

    def annotated(annotation: Any) -> Callable[[Any, Any], Any]:
        typed = functools.partial(converter.structure, cl=get_args(annotation)[0])
        read = _constrained(annotation, typed) if constrained else typed
        return lambda value, _: read(value)

    converter.register_structure_hook_func(is_union, union)
    converter.register_structure_hook_func(
        is_alias, lambda v, t: converter.structure(v, t.__value__)
    )
    converter.register_structure_hook_func(lambda t: isinstance(t, EnumType), _member)
    # These classes are named too, because a hook for a class, such as int, beats the one above.
    for kind in (Enum, IntEnum):
        converter.register_structure_hook(kind, _member)
    converter.register_structure_hook_func(is_pydantic, _pydantic)
    converter.register_structure_hook_factory(is_record, record)
    converter.register_structure_hook_factory(is_annotated, annotated)
    for moment in (date, datetime, time):
        converter.register_structure_hook(moment, _moment)
    converter.register_structure_hook(timedelta, lambda value, _: timedelta(seconds=value))
    converter.register_structure_hook(UUID, lambda value, _: UUID(value))
    converter.register_structure_hook_func(
        lambda t: t in (object, NoneType), lambda value, _: value
    )
    converter.register_structure_hook(Decimal, _decimal)
    converter.register_structure_hook(int, _int)
    converter.register_structure_hook(float, _float)
    return converter


def _constrained(annotation: Any, typed: Callable[[Any], Any]) -> Callable[[Any], Any]:
    notes, by_pydantic = (
        constraints.notes_of(annotation),
        constraints.pydantic_reader(annotation, typed),
    )
    # The bounds are checked again here, because the schema that the model sees holds only one
    # bound of each kind, and none on an object's size or keys.
    bounds = [
        dict.fromkeys(keywords.values(), constraints.spelt(bound))
        for keywords, bound in constraints.bounds_of(notes)
    ]
    checker = Checker({"allOf": bounds} if bounds else {})

    def read(sent: Any) -> Any:
        value = (by_pydantic or typed)(sent)
        # A set has lost its repeats, and a number that was a key is no longer text.
        changed = not by_pydantic and isinstance(value, int | set | frozenset)
        if bounds:
            checker.check(to_data(value) if changed else sent, mend=Mend.NOTHING)
        constraints.hold(value, notes, predicates=not by_pydantic)
        return value

    return read


@functools.lru_cache(maxsize=512)
def checker_of(annotation: Any) -> Checker:
    return Checker(schema_of(annotation))


def _pydantic(value: Any, model: Any) -> Any:
    # The value goes in as JSON, so that a strict model also takes its dates and enums.
    return model.model_validate_json(dumps(value))


def _member(value: Any, kind: type[Enum]) -> Enum:
    """The member whose JSON form is `value`. In the key of an object, that form is text."""
    for spell in (to_data, lambda member: as_text(to_data(member))):
        for member in kind:
            if spell(member) == value:
                return member
    raise ValueError(f"{brief(dumps(value), 40)} is not a {kind.__name__}")


def _moment(value: str, kind: Any) -> Any:
    try:
        return kind.fromisoformat(value)
    except ValueError:
        example = {date: "2024-01-31", time: "14:30"}.get(kind, "2024-01-31T14:30")
        raise ValueError(f"{brief(value, 40)!r} is not a {kind.__name__} like {example}") from None


def _decimal(value: Any, _: Any) -> Decimal:
    try:
        if (number := Decimal(str(value))).is_finite():
            return number
    except InvalidOperation:
        pass
    raise ValueError(f"{brief(str(value), 40)!r} is not a number")


def _int(value: int | str, kind: type[int]) -> int:
    """An int is text in the key of an object, where a second spelling would lose an item."""
    if isinstance(value, str) and str(int(value)) != value:
        raise ValueError(f"write the key {brief(value, 40)!r} as {int(value)}")
    return kind(value)


def _float(value: float, _: Any) -> float:
    if float(value) != value:
        raise ValueError(f"{brief(str(value), 40)} has too many digits for a float")
    return float(value)
