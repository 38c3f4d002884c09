"""From a tool's JSON Schemas to annotations."""

from typing import Any

from toolstate.engine.compiling.python import literal
from toolstate.engine.journal.redaction import PLACEHOLDER
from toolstate.states.origins import Path
from toolstate.tools.schema.dialects import modernised
from toolstate.tools.schema.json_schema import Schema

_NAMES = {"string": "str", "integer": "int", "boolean": "bool", "null": "None"}
_DEPTH, _LONGEST_LITERAL = 4, 50


def annotation(root: Schema | None, path: Path = ()) -> str:
    """The type of the JSON data at `path`. It may take more than the schema, and never less."""
    return " | ".join(_members(part_at(root, path), root, _DEPTH))


def part_at(root: Schema | None, path: Path) -> Schema:
    part = _followed(root, root)
    for step in path:
        if isinstance(step, int):
            part = _followed(None if "prefixItems" in part else part.get("items"), root)
        else:
            part = _followed(part.get("properties", {}).get(step), root)
    return part


def _members(schema: Any, root: Schema | None, depth: int) -> list[str]:
    schema = _followed(schema, root) if depth else {}
    options = [schema["const"]] if "const" in schema else schema.get("enum")
    if options and all(type(option) in (str, int) for option in options):
        listed = ", ".join([literal(option) for option in dict.fromkeys(options)])
        if len(listed) <= _LONGEST_LITERAL and not PLACEHOLDER.search(listed):
            return [f"Literal[{listed}]"]
    kinds, found = schema.get("type", []), []
    for kind in kinds if isinstance(kinds, list) else [kinds]:
        if kind == "array":
            items = None if "prefixItems" in schema else schema.get("items")
            found.append(f"list[{' | '.join(_members(items, root, depth - 1))}]")
        elif kind == "number":
            found += ["int", "float"]  # A parameter of type float would turn 20 into 20.0.
        else:
            found.append("dict[str, Any]" if kind == "object" else _NAMES.get(kind, "Any"))
    for branch in () if found else schema.get("anyOf") or schema.get("oneOf") or ():
        found += _members(branch, root, depth - 1)
    if not found or "Any" in found:
        return ["Any"]
    return sorted(dict.fromkeys(found), key=lambda name: name == "None")


def _followed(schema: Any, root: Schema | None) -> Schema:
    if not isinstance(schema, dict):
        return {}
    target: Any = root if "$ref" in schema else {}
    for key in str(schema.get("$ref", "")).split("/")[1:]:
        target = target.get(key) if isinstance(target, dict) else None
    return modernised((target if isinstance(target, dict) else {}) | schema)
