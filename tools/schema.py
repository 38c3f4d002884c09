"""JSON Schema from annotations."""

import dataclasses
import inspect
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
        p.arg_name: " ".join(p.description.split()) for p in parsed.params if p.description
    }
    return (parsed.description or "").strip(), described


def is_pydantic(annotation: Any) -> bool:
    return isinstance(annotation, type) and hasattr(annotation, "model_json_schema")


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
        if origin in (typing.Required, typing.NotRequired):
            return self.build(args[0])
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
        if type(annotation).__name__ == "TypeAliasType":
            schema = self.build(annotation.__value__)
        else:
            schema = self.record(_fields_of(annotation))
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


def _fields_of(cls: Any) -> Iterator[Field]:
    named_tuple = isinstance(cls, type) and hasattr(cls, "_field_defaults")
    typed_dict = hasattr(cls, "__required_keys__")
    if not isinstance(cls, type) or not (
        attrs.has(cls) or dataclasses.is_dataclass(cls) or named_tuple or typed_dict
    ):
        raise _unsupported(cls)
    try:
        hints = typing.get_type_hints(cls, localns={cls.__name__: cls}, include_extras=True)
    except NameError as error:
        raise UsageError(f"cannot resolve the annotations of {cls.__name__}: {error}") from None
    described = documentation(cls)[1] if cls.__doc__ else {}
    if typed_dict:
        for name, hint in hints.items():
            # With postponed annotations, __required_keys__ misses these two markers.
            marked = {typing.Required: True, typing.NotRequired: False}.get(get_origin(hint))
            required = name in cls.__required_keys__ if marked is None else marked  # type: ignore[attr-defined]
            yield Field(name, hint, required, description=described.get(name))
        return
    names = {f.alias: f.name for f in attrs.fields(cls)} if attrs.has(cls) else {}
    for alias, parameter in inspect.signature(cls).parameters.items():
        name = names.get(alias, alias)
        default = NO_DEFAULT if parameter.default is attrs.NOTHING else parameter.default
        required = parameter.default is NO_DEFAULT
        yield Field(name, hints.get(name, Any), required, default, described.get(name))


def _choice(options: Iterable[Any]) -> Schema:
    values = to_data(list(options))
    kinds = {type(value) for value in values}
    return {**(_SIMPLE.get(kinds.pop(), {}) if len(kinds) == 1 else {}), "enum": values}


def _annotate(schema: Schema, notes: Iterable[Any]) -> Schema:
    kinds = [branch.get("type") for branch in schema.get("anyOf", [schema])]
    unit = "Items" if "array" in kinds else "Length"
    keywords = {**_BOUNDS, "min_length": f"min{unit}", "max_length": f"max{unit}"}
    for note in notes:
        if isinstance(note, str):
            schema["description"] = note
            continue
        _annotate(schema, getattr(note, "metadata", ()))
        for attribute, keyword in keywords.items():
            if isinstance(value := getattr(note, attribute, None), int | float | str | Decimal):
                schema[keyword] = float(value) if isinstance(value, Decimal) else value
    return schema


def _unsupported(annotation: Any) -> UsageError:
    return UsageError(
        f"{getattr(annotation, '__name__', annotation)} has no JSON form: use plain types, "
        "enums, dates, dataclasses, attrs classes, TypedDicts or pydantic models"
    )
