"""JSON Schema from annotations."""

import dataclasses
import inspect
import re
import types
import typing
from collections import abc
from collections.abc import Iterable, Iterator
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, get_args, get_origin
from uuid import UUID

import attrs

from toolstate.states.errors import BadValue, UsageError
from toolstate.states.values import to_data

Schema = dict[str, Any]
NO_DEFAULT: Any = inspect.Parameter.empty

_SIMPLE: dict[Any, Schema] = {
    Any: {},
    object: {},
    None: {"type": "null"},
    types.NoneType: {"type": "null"},
    str: {"type": "string"},
    int: {"type": "integer"},
    float: {"type": "number"},
    bool: {"type": "boolean"},
    Decimal: {"type": ["number", "string"]},
    Path: {"type": "string"},
    UUID: {"type": "string", "format": "uuid"},
    date: {"type": "string", "format": "date"},
    datetime: {"type": "string", "format": "date-time"},
    time: {"type": "string", "format": "time"},
    timedelta: {"type": "number", "description": "In seconds."},
}
_LISTS = (list, set, frozenset, abc.Sequence, abc.MutableSequence, abc.Set)
_DICTS = (dict, abc.Mapping, abc.MutableMapping)
# The attributes that annotated-types and pydantic's Field give their constraints.
_BOUNDS = {
    "gt": "exclusiveMinimum",
    "ge": "minimum",
    "lt": "exclusiveMaximum",
    "le": "maximum",
    "multiple_of": "multipleOf",
    "pattern": "pattern",
    "description": "description",
}


class Field(NamedTuple):
    name: str
    annotation: Any
    required: bool
    default: Any = NO_DEFAULT
    description: str | None = None


def schema_of(annotation: Any) -> Schema:
    builder = _Builder()
    return builder.finish(builder.build(annotation))


def schema_of_fields(fields: Iterable[Field]) -> Schema:
    builder = _Builder()
    return builder.finish(builder.record(fields))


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
        for name in parameter.arg_name.split(",")  # NumPy's "x, y : int"
    }
    return (parsed.description or "").strip(), described


def is_pydantic(annotation: Any) -> bool:
    return isinstance(annotation, type) and hasattr(annotation, "model_json_schema")


def is_alias(annotation: Any) -> bool:
    return type(annotation).__name__ == "TypeAliasType"


def is_union(annotation: Any) -> bool:
    return get_origin(annotation) in (typing.Union, types.UnionType)


class _Builder:
    """Inlines every class, but for one that holds itself, which goes to `$defs`."""

    def __init__(self) -> None:
        self._definitions: dict[str, Schema] = {}
        self._building: list[Any] = []
        self._recursive: set[Any] = set()

    def finish(self, schema: Schema) -> Schema:
        return {**schema, "$defs": self._definitions} if self._definitions else schema

    def record(self, fields: Iterable[Field]) -> Schema:
        properties, required = {}, []
        for field in fields:
            try:
                schema = properties[field.name] = self.build(field.annotation)
            except UsageError as error:
                raise UsageError(f"{field.name}: {error}") from None
            if field.description:
                schema["description"] = field.description
            if field.required:
                required.append(field.name)
            elif field.default is not NO_DEFAULT and field.default is not None:
                try:
                    schema["default"] = to_data(field.default)
                except BadValue:
                    continue  # the default still applies, and the model need not see it
        return {
            "type": "object",
            "properties": properties,
            "required": required,
            "additionalProperties": False,
        }

    def build(self, annotation: Any) -> Schema:
        origin, args = get_origin(annotation) or annotation, get_args(annotation)
        if not isinstance(origin, abc.Hashable):
            raise _unsupported(annotation)
        if origin in _SIMPLE:
            return dict(_SIMPLE[origin])
        if origin is Annotated:
            return _annotate(self.build(args[0]), args[1:])
        if origin is Literal:
            return _choice(args)
        if is_union(annotation):
            return {"anyOf": [self.build(arg) for arg in args]}
        if origin is tuple and args and args[-1] is not ...:
            items, count = [self.build(arg) for arg in args], len(args)
            return {"type": "array", "prefixItems": items, "minItems": count, "maxItems": count}
        if origin is tuple or origin in _LISTS:
            return {"type": "array", "items": self.build(args[0] if args else Any)}
        if origin in _DICTS:
            if args and self.build(args[0]).get("type", "string") not in ("string", "integer"):
                raise _unsupported(annotation)
            return {"type": "object", "additionalProperties": self.build(args[1]) if args else True}
        if isinstance(annotation, typing.NewType):
            return self.build(annotation.__supertype__)
        if isinstance(annotation, type) and issubclass(annotation, Enum):
            return _choice(list(annotation))
        if is_pydantic(annotation):
            return self._pydantic(annotation)
        return self._named(annotation)

    def _named(self, annotation: Any) -> Schema:
        if annotation in self._building:
            self._recursive.add(annotation)
            return {"$ref": f"#/$defs/{annotation.__name__}"}
        self._building.append(annotation)
        if is_alias(annotation):
            schema = self.build(annotation.__value__)
        else:
            schema = self.record(fields_of(annotation))
        self._building.pop()
        if annotation in self._recursive:
            self._definitions[annotation.__name__] = dict(schema)
        return schema

    def _pydantic(self, model: Any) -> Schema:
        try:
            schema: Schema = model.model_json_schema()
        except Exception as error:
            raise UsageError(f"{model.__name__} has no JSON Schema: {error}") from error
        definitions = schema.pop("$defs", {})
        for part in (schema, *definitions.values()):
            if "properties" in part:  # pydantic would drop an unknown field silently
                part.setdefault("additionalProperties", False)
        self._definitions.update(definitions)
        return schema


def is_record(annotation: Any) -> bool:
    """An attrs class, a dataclass, a NamedTuple or a TypedDict."""
    return isinstance(annotation, type) and (
        attrs.has(annotation)
        or dataclasses.is_dataclass(annotation)
        or hasattr(annotation, "_field_defaults")
        or hasattr(annotation, "__required_keys__")
    )


def fields_of(cls: Any) -> Iterator[Field]:
    if not is_record(cls):
        raise _unsupported(cls)
    try:
        hints = typing.get_type_hints(cls, localns={cls.__name__: cls}, include_extras=True)
    except NameError as error:
        raise UsageError(f"cannot resolve the annotations of {cls.__name__}: {error}") from None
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


def _choice(options: Iterable[Any]) -> Schema:
    values = to_data(list(options))
    kinds = {type(value) for value in values}
    return {**(_SIMPLE.get(kinds.pop(), {}) if len(kinds) == 1 else {}), "enum": values}


def _annotate(schema: Schema, notes: Iterable[Any]) -> Schema:
    branches = schema.get("anyOf", [schema])
    unit = "Items" if any(branch.get("type") == "array" for branch in branches) else "Length"
    keywords = {**_BOUNDS, "min_length": f"min{unit}", "max_length": f"max{unit}"}
    for note in notes:
        if isinstance(note, str):
            schema["description"] = note
            continue
        _annotate(schema, getattr(note, "metadata", ()))
        for attribute, keyword in keywords.items():
            value = getattr(note, attribute, None)
            value = value.pattern if isinstance(value, re.Pattern) else value
            if isinstance(value, int | float | str | Decimal):
                schema[keyword] = float(value) if isinstance(value, Decimal) else value
            elif isinstance(value, date | time | timedelta):
                raise UsageError(f"a schema cannot hold the bound {value}: check it in the tool")
    if schema.keys() & {"minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum", "multipleOf"}:
        for branch in branches:  # a Decimal sent as text would slip past its bounds
            if branch.get("type") == _SIMPLE[Decimal]["type"]:
                branch["type"] = "number"
    return schema


def _unsupported(annotation: Any) -> UsageError:
    return UsageError(
        f"{getattr(annotation, '__name__', annotation)} has no JSON form: use plain types, "
        "enums, dates, dataclasses, attrs classes, TypedDicts or pydantic models"
    )
