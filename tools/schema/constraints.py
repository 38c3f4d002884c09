"""What the notes in `Annotated[T, ...]` demand of a value.

A schema shows the model the bounds that it can hold. Every constraint is also applied as the value
gets its type, or refused when the tool is built. Neither pydantic nor annotated-types is imported
unless a note came from it.
"""

import copy
import re
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime, time
from decimal import Decimal
from typing import Annotated, Any, get_args

from toolstate.states.errors import UsageError
from toolstate.states.values import brief, dumps
from toolstate.tools.schema.json_schema import Schema

# The attributes that annotated-types, pydantic and msgspec give their constraints, each with its
# keyword for every JSON type that it can constrain.
_BOUNDS = {
    "gt": {"number": "exclusiveMinimum"},
    "ge": {"number": "minimum"},
    "lt": {"number": "exclusiveMaximum"},
    "le": {"number": "maximum"},
    "multiple_of": {"number": "multipleOf"},
    "pattern": {"string": "pattern"},
    "min_length": {"array": "minItems", "string": "minLength", "object": "minProperties"},
    "max_length": {"array": "maxItems", "string": "maxLength", "object": "maxProperties"},
}
_FLAGS = {"a": re.ASCII, "i": re.IGNORECASE, "m": re.MULTILINE, "s": re.DOTALL, "x": re.VERBOSE}


def notes_of(annotation: Any) -> list[Any]:
    return list(_flattened(get_args(annotation)[1:]))


def _flattened(notes: Iterable[Any]) -> Iterator[Any]:
    for note in notes:
        if hasattr(note, "__is_annotated_types_grouped_metadata__"):
            yield from _flattened(note)
        else:
            yield from _flattened(getattr(note, "metadata", None) or ())  # pydantic's Field has it.
            yield note


def bounds_of(notes: Iterable[Any]) -> Iterator[tuple[dict[str, str], Any]]:
    """Each bound's keyword by JSON type, and its value."""
    for note in notes:
        for attribute, keywords in _BOUNDS.items():
            value = note if isinstance(note, re.Pattern) and attribute == "pattern" else None
            value = value or getattr(note, attribute, None)
            if value is None or callable(value):
                continue
            if attribute != "pattern" and not isinstance(value, int | float | Decimal):
                raise UsageError(f"a schema cannot hold the bound {value}: check it in the tool")
            yield keywords, float(value) if isinstance(value, Decimal) else value


def spelt(bound: Any) -> Any:
    """A bound as JSON data. A compiled pattern keeps its flags."""
    if not isinstance(bound, re.Pattern):
        return bound
    missing = bound.flags & ~re.compile(bound.pattern).flags
    flags = "".join(letter for letter, flag in _FLAGS.items() if missing & flag)
    return f"(?{flags}){bound.pattern}" if flags else bound.pattern


def vet(annotation: Any, schema: Schema) -> None:
    """Raise UsageError for a constraint that cannot be applied to a value of `schema`."""
    notes, kinds = notes_of(annotation), set(_kinds(schema))
    delegated = pydantic_reader(annotation, lambda value: value)
    for keywords, bound in bounds_of(notes):
        if not delegated and not kinds & {"any", *keywords}:
            shown = next(iter(keywords.values()))
            raise UsageError(f"{shown} {spelt(bound)} cannot constrain {_name(annotation)}")
    for note in notes:
        if not _needs_pydantic(note) and _is_lost(note):
            raise UsageError(
                f"{brief(repr(note))} cannot be applied: wrap a function in annotated_types."
                "Predicate or pydantic.AfterValidator, or check the value in the tool"
            )


def pydantic_reader(annotation: Any, typed: Callable[[Any], Any]) -> Callable[[Any], Any] | None:
    """From JSON data to a validated value, if a note is one that only pydantic can apply.

    `typed` builds a type that pydantic does not know, such as an attrs class.
    """
    notes = notes_of(annotation)
    if not any(map(_needs_pydantic, notes)):
        return None
    import pydantic

    notes = [_without_pattern(note) for note in notes if _class(note) != "pydantic.FieldInfo"]
    for base in get_args(annotation)[0], Annotated[Any, pydantic.AfterValidator(typed)]:
        try:
            whole: Any = Annotated[base, *notes]
            adapter = pydantic.TypeAdapter(whole)
        except Exception as error:
            cause = brief(str(error).partition("\n")[0], 200)
        else:  # The value goes in as JSON, so that a strict type also takes its dates and enums.
            return lambda value: adapter.validate_json(dumps(value))
    raise UsageError(f"pydantic cannot apply the constraints on {_name(annotation)}: {cause}")


def hold(value: Any, notes: Iterable[Any], *, predicates: bool) -> None:
    """Raise ValueError if a typed value breaks a constraint that is no bound."""
    for note in notes:
        if predicates and _is_a(note, "Predicate") and not note.func(value):
            name = getattr(note.func, "__name__", repr(note.func))
            raise ValueError(f"{brief(repr(value), 60)} does not satisfy {name}")
        aware = _wants_zone(note) if isinstance(value, datetime | time) else None
        if aware is not None and aware != (value.tzinfo is not None):
            raise ValueError(f"{value} must {'' if aware else 'not '}have a UTC offset")


def _wants_zone(note: Any) -> bool | None:
    if _is_a(note, "Timezone"):
        return note.tz is not None
    return note.tz if _class(note) == "msgspec.Meta" else None


def _is_lost(note: Any) -> bool:
    """Whether a note is meant as a constraint, and nothing here would apply it."""
    if _is_a(note, "Timezone"):
        return note.tz not in (None, ...)
    if _is_a(note, "BaseMetadata"):
        known = _is_a(note, "Predicate") or _is_a(note, "Unit") or _class(note).startswith("pyd")
        return not known and not any(bounds_of([note]))
    return (callable(note) and not isinstance(note, type)) or hasattr(note, "is_valid")


def _needs_pydantic(note: Any) -> bool:
    if _class(note) == "pydantic._PydanticGeneralMetadata":
        return any(value is not None for value in vars(_without_pattern(note)).values())
    return hasattr(note, "__get_pydantic_core_schema__") or _class(note) == "pydantic.AllowInfNan"


def _without_pattern(note: Any) -> Any:
    """Patterns are checked as bounds, since pydantic reads fewer of them."""
    if _class(note) == "pydantic._PydanticGeneralMetadata":
        note = copy.copy(note)
        vars(note).pop("pattern", None)
    return note


def _kinds(schema: Schema) -> Iterator[str]:
    for branch in schema.get("anyOf", ()):
        yield from _kinds(branch)
    if "anyOf" not in schema:
        kinds = schema.get("type", "any")
        for kind in [kinds] if isinstance(kinds, str) else kinds:
            yield "number" if kind == "integer" else kind


def _class(note: Any, cls: type | None = None) -> str:
    cls = cls or type(note)
    return f"{cls.__module__.partition('.')[0]}.{cls.__name__}"


def _is_a(note: Any, name: str) -> bool:
    return any(_class(note, cls) == f"annotated_types.{name}" for cls in type(note).__mro__)


def _name(annotation: Any) -> str:
    base = get_args(annotation)[0]
    return base.__name__ if isinstance(base, type) else str(base)
