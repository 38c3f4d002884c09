"""JSON Schema from annotations."""

import copy
import itertools
import types
import typing
from collections import abc
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin
from uuid import UUID

from toolstate.states.errors import BadValue, UsageError
from toolstate.states.values import to_data
from toolstate.tools.schema import constraints, markers
from toolstate.tools.schema.aliases import add_other_names
from toolstate.tools.schema.declarations import (
    NO_DEFAULT,
    Field,
    fields_of,
    is_alias,
    is_pydantic,
    is_union,
    unsupported,
)
from toolstate.tools.schema.json_schema import Schema, subschemas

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


def schema_of(annotation: Any) -> Schema:
    return Builder().of_type(annotation)


class Builder:
    """Makes one schema. It inlines every class, but for one that holds itself: see `$defs`."""

    def __init__(self) -> None:
        self._definitions: dict[str, Schema] = {}
        self._building: list[Any] = []
        self._recursive: dict[Any, str] = {}  # Each type has this name in `$defs`.

    def of_type(self, annotation: Any) -> Schema:
        return self._finish(self._build(annotation))

    def of_fields(self, fields: Iterable[Field], others: Any = NO_DEFAULT) -> Schema:
        """`others` is the type of any field that is not listed."""
        schema = self._record(fields)
        if others is not NO_DEFAULT:
            schema["additionalProperties"] = self._build(others) or True
        return self._finish(schema)

    def _finish(self, schema: Schema) -> Schema:
        return {**schema, "$defs": self._definitions} if self._definitions else schema

    def _record(self, fields: Iterable[Field]) -> Schema:
        properties, required = {}, []
        for field in fields:
            try:
                schema = properties[field.name] = self._build(field.annotation)
                if field.description:
                    schema["description"] = field.description
                if field.required:
                    required.append(field.name)
                elif field.default is not NO_DEFAULT and field.default is not None:
                    if type(field.default).__name__ == "FieldInfo":
                        raise UsageError("write Annotated[type, Field(...)], not a Field default")
                    # A default with no JSON form still applies, though the model does not see it.
                    with suppress(BadValue):
                        schema["default"] = to_data(field.default)
            except UsageError as error:
                raise UsageError(f"{field.name}: {error}") from None
        return {
            "type": "object",
            "properties": properties,
            "required": required,
            "additionalProperties": False,
        }

    def _build(self, annotation: Any) -> Schema:
        origin, args = get_origin(annotation) or annotation, get_args(annotation)
        if not isinstance(origin, abc.Hashable):
            raise unsupported(annotation)
        if origin in _SIMPLE:
            return dict(_SIMPLE[origin])
        if origin is Annotated:
            return self._annotated(annotation, self._build(args[0]))
        if origin is Literal:
            return _choice(args)
        if is_union(annotation):
            return {"anyOf": [self._build(arg) for arg in args]}
        if origin is tuple and args and args[-1] is not ...:
            items, count = [self._build(arg) for arg in args], len(args)
            return {"type": "array", "prefixItems": items, "minItems": count, "maxItems": count}
        if origin is tuple or origin in _LISTS:
            return {"type": "array", "items": self._build(args[0] if args else Any)}
        if origin in _DICTS:
            if args and self._build(args[0]).get("type", "string") not in ("string", "integer"):
                raise unsupported(annotation)
            return {
                "type": "object",
                "additionalProperties": self._build(args[1]) if args else True,
            }
        if isinstance(annotation, typing.NewType):
            return self._build(annotation.__supertype__)
        if isinstance(annotation, type) and issubclass(annotation, Enum):
            return _choice(list(annotation))
        if is_pydantic(annotation):
            return self._pydantic(annotation)
        return self._named(annotation)

    def _named(self, annotation: Any) -> Schema:
        if annotation in self._building:
            if annotation not in self._recursive:
                names = (annotation.__name__ + suffix for suffix in _suffixes())
                self._recursive[annotation] = next(n for n in names if self._is_free(n, None))
            return {"$ref": f"#/$defs/{self._recursive[annotation]}"}
        self._building.append(annotation)
        if is_alias(annotation):
            schema = self._build(annotation.__value__)
        else:
            schema = self._record(fields_of(annotation))
            add_other_names(schema, annotation)
        self._building.pop()
        if annotation in self._recursive:
            self._definitions[self._recursive[annotation]] = dict(schema)
        return schema

    def _pydantic(self, model: Any) -> Schema:
        try:
            schema: Schema = model.model_json_schema()
        except Exception as error:
            raise UsageError(f"{model.__name__} has no JSON Schema: {error}") from error
        for part in (schema, *schema.get("$defs", {}).values()):
            if "properties" in part:  # pydantic would drop an unknown field in silence.
                part.setdefault("additionalProperties", False)
        add_other_names(schema, model)
        for suffix in _suffixes():  # Another model may hold another class of the same name.
            renamed, definitions = _split(schema, suffix)
            if all(self._is_free(*each) for each in definitions.items()):
                break
        self._definitions.update(definitions)
        return renamed

    def _annotated(self, annotation: Any, schema: Schema) -> Schema:
        constraints.vet(annotation, schema)
        branches = schema.get("anyOf", [schema])
        kind = "array" if any(branch.get("type") == "array" for branch in branches) else "string"
        for note in constraints.notes_of(annotation):
            for keywords, bound in constraints.bounds_of([note]):
                keyword = keywords.get("number") or keywords.get(kind, "pattern")
                schema[keyword] = constraints.spelt(bound)
                for branch in branches:  # A Decimal sent as text would slip past its bounds.
                    if "number" in keywords and branch.get("type") == _SIMPLE[Decimal]["type"]:
                        branch["type"] = "number"
            schema |= markers.keywords_of(note)
            text = note if isinstance(note, str) else getattr(note, "description", None)
            if isinstance(text, str):
                schema["description"] = text
        return schema

    def _is_free(self, name: str, definition: Schema | None) -> bool:
        taken = name in self._recursive.values()
        return not taken and self._definitions.get(name, definition) == definition


def _suffixes() -> Iterable[str]:
    return itertools.chain([""], map("_{}".format, itertools.count(2)))


def _split(schema: Schema, suffix: str) -> tuple[Schema, dict[str, Schema]]:
    """A schema and its definitions apart, with `suffix` after the name of each."""
    schema = copy.deepcopy(schema)
    references = {f"#/$defs/{name}" for name in schema.get("$defs", ())}
    for part in subschemas(schema):  # A discriminator's mapping also holds references.
        part.update({k: v + suffix for k, v in part.items() if type(v) is str and v in references})
    return schema, {name + suffix: each for name, each in schema.pop("$defs", {}).items()}


def _choice(options: Iterable[Any]) -> Schema:
    values = to_data(list(options))
    kinds = {type(value) for value in values}
    return {**(_SIMPLE.get(kinds.pop(), {}) if len(kinds) == 1 else {}), "enum": values}
