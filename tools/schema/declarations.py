"""Reading what Python code declares: kinds of type, the fields of a class, and docstrings."""

import dataclasses
import inspect
import types
import typing
from collections.abc import Iterator
from typing import Annotated, Any, NamedTuple, get_args, get_origin

import attrs

from toolstate.states.errors import UsageError

NO_DEFAULT: Any = inspect.Parameter.empty


class Field(NamedTuple):
    name: str
    annotation: Any
    required: bool
    default: Any = NO_DEFAULT
    description: str | None = None


def documentation(thing: Any) -> tuple[str, dict[str, str]]:
    """A docstring's description, and that of each parameter."""
    text = inspect.getdoc(thing) or ""
    if "\n" not in text and not text.startswith(":"):
        return text, {}
    import docstring_parser

    parsed = docstring_parser.parse(thing.__doc__ or text)
    described = {
        name.strip(): " ".join(parameter.description.split())
        for parameter in parsed.params
        if parameter.description
        for name in parameter.arg_name.split(",")  # NumPy allows "x, y : int".
    }
    return (parsed.description or "").strip(), described


def is_pydantic(annotation: Any) -> bool:
    return isinstance(annotation, type) and hasattr(annotation, "model_json_schema")


def is_alias(annotation: Any) -> bool:
    return type(annotation).__name__ == "TypeAliasType"


def is_annotated(annotation: Any) -> bool:
    return get_origin(annotation) is Annotated


def is_union(annotation: Any) -> bool:
    return get_origin(annotation) in (typing.Union, types.UnionType)


def is_record(annotation: Any) -> bool:
    """An attrs class, a dataclass, a NamedTuple or a TypedDict."""
    return isinstance(annotation, type) and (
        attrs.has(annotation)
        or dataclasses.is_dataclass(annotation)
        or hasattr(annotation, "_field_defaults")
        or hasattr(annotation, "__required_keys__")
    )


def hints_of(cls: Any) -> dict[str, Any]:
    try:
        return typing.get_type_hints(cls, localns={cls.__name__: cls}, include_extras=True)
    except NameError as error:
        raise UsageError(f"cannot resolve the annotations of {cls.__name__}: {error}") from None


def fields_of(cls: Any) -> Iterator[Field]:
    if not is_record(cls):
        raise unsupported(cls)
    hints = hints_of(cls)
    described = documentation(cls)[1] if cls.__doc__ else {}
    if hasattr(cls, "__required_keys__"):
        for name, hint in hints.items():
            # With postponed annotations, __required_keys__ misses the markers.
            hint, marked = _unmarked(hint)
            required = name in cls.__required_keys__ if marked is None else marked
            yield Field(name, hint, required, description=described.get(name))
        return
    names = {f.alias: f.name for f in attrs.fields(cls)} if attrs.has(cls) else {}
    for alias, parameter in inspect.signature(cls).parameters.items():
        name = names.get(alias, alias)
        default = NO_DEFAULT if parameter.default is attrs.NOTHING else parameter.default
        required = parameter.default is NO_DEFAULT
        yield Field(name, hints.get(name, Any), required, default, described.get(name))


def _unmarked(hint: Any) -> tuple[Any, bool | None]:
    """The type of a TypedDict's key, and whether it is marked as required or as not."""
    marker, args = getattr(get_origin(hint), "__name__", ""), get_args(hint)
    if marker not in ("Annotated", "Required", "NotRequired", "ReadOnly"):
        return hint, None
    inner, required = _unmarked(args[0])
    inner = Annotated[inner, *args[1:]] if args[1:] else inner
    return inner, {"Required": True, "NotRequired": False}.get(marker, required)


def unsupported(annotation: Any) -> UsageError:
    return UsageError(
        f"{getattr(annotation, '__name__', annotation)} has no JSON form: use plain types, "
        "enums, dates, dataclasses, attrs classes, TypedDicts or pydantic models"
    )
