"""JSON Schema from annotations."""

import re
import types
import typing
from collections import abc
from collections.abc import Iterable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin
from uuid import UUID

from toolstate.states.errors import BadValue, UsageError
from toolstate.states.values import to_data
from toolstate.tools.schema.declarations import (
    NO_DEFAULT,
    Field,
    fields_of,
    is_alias,
    is_pydantic,
    is_union,
    unsupported,
)
from toolstate.tools.schema.json_schema import Schema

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


def schema_of(annotation: Any) -> Schema:
    builder = _Builder()
    return builder.finish(builder.build(annotation))


def schema_of_fields(fields: Iterable[Field]) -> Schema:
    builder = _Builder()
    return builder.finish(builder.record(fields))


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
            raise unsupported(annotation)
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
                raise unsupported(annotation)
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
