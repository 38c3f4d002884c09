"""A pydantic field is written under its name and read under its alias, so both must be taken."""

from collections.abc import Iterator
from typing import Any

from toolstate.tools.schema.json_schema import Schema, subschemas


class Properties(dict[str, Any]):
    """A schema's `properties`, with other names for them that are no part of its JSON."""

    other_names: dict[str, str]

    def respelt(self, value: dict[str, Any]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for name, item in value.items():
            key = self.other_names.get(name, name)
            found[name if key in value or key in found else key] = item
        return found


def add_other_names(schema: Schema, model: Any) -> None:
    """`schema` is the JSON Schema of the class `model`, which may be pydantic's."""
    core = getattr(model, "__pydantic_core_schema__", None)
    fields = [names for names in _names(core) if len(names) > 1]
    for part in subschemas(schema) if fields else ():
        if type(listed := part.get("properties")) is dict:
            properties = part["properties"] = Properties(listed)
            properties.other_names = {
                name: key
                for key in listed
                for names in fields
                if key in names
                for name in names - listed.keys()
            }


def _names(node: Any) -> Iterator[set[str]]:
    """All the names of each field in one of pydantic's core schemas."""
    if isinstance(node, dict):
        match node:
            case {"type": "model-fields" | "typed-dict", "fields": dict(fields)}:
                yield from (_names_of(name, field) for name, field in fields.items())
            case {"type": "dataclass-field", "name": str(name)}:
                yield _names_of(name, node)
        node = list(node.values())
    for inner in node if isinstance(node, list | tuple) else ():
        yield from _names(inner)


def _names_of(name: str, field: dict[str, Any]) -> set[str]:
    read = field.get("validation_alias") or name
    paths = [[read]] if isinstance(read, str) else read if isinstance(read[0], list) else [read]
    return {name, field.get("serialization_alias") or name, *(p[0] for p in paths if len(p) == 1)}
