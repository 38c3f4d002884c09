"""Reading a JSON Schema as a document."""

import re
from collections.abc import Callable, Iterator
from copy import deepcopy
from typing import Any
from urllib.parse import unquote

from toolstate.states.errors import UsageError
from toolstate.states.values import brief
from toolstate.tools.schema.dialects import modernised

Schema = dict[str, Any]

_HOLD_DATA = {"enum", "const", "default", "example", "examples"}
_HOLD_NAMED_SCHEMAS = {
    *("properties", "patternProperties", "dependencies", "dependentSchemas", "dependentRequired"),
    *("$defs", "definitions", "schemas"),
}


def subschemas(schema: Any) -> Iterator[Schema]:
    """A schema and every schema inside it."""
    if isinstance(schema, list):
        for item in schema:
            yield from subschemas(item)
    elif isinstance(schema, dict):
        yield schema
        for keyword, inner in schema.items():
            if keyword in _HOLD_NAMED_SCHEMAS:
                yield from subschemas(list(inner.values()) if isinstance(inner, dict) else ())
            elif keyword not in _HOLD_DATA:
                yield from subschemas(inner)


def look_up(reference: str, root: Schema) -> Any:
    """The schema that a local `$ref` points at."""
    start, *path = reference.split("/")
    target: Any = root
    try:
        for step in path:
            key = unquote(step).replace("~1", "/").replace("~0", "~")
            target = target[int(key) if isinstance(target, list) else key]
    except (LookupError, ValueError, TypeError):
        start = ""
    if start != "#":
        raise UsageError(f"the $ref {reference} does not point into its own schema")
    return target


def check_schema(schema: Schema) -> None:
    """Raise UsageError unless a schema that someone else wrote is valid and self-contained."""
    from jsonschema import Draft202012Validator, SchemaError

    copy = deepcopy(schema)
    for part in list(subschemas(copy)):
        _modernise(part)
    try:
        # The format checker is left out because it refuses patterns in JavaScript's syntax.
        Draft202012Validator.check_schema(copy, format_checker=None)  # type: ignore[arg-type]
    except SchemaError as error:
        raise UsageError(f"{error.json_path}: {brief(error.message, 200)}") from None
    linked(schema)


def validator(schema: Schema) -> Callable[[Any], Any]:
    """A function that gives the most telling error of an answer to a grammar of ours, if any."""
    from jsonschema import Draft202012Validator
    from jsonschema.exceptions import best_match

    return lambda value: best_match(Draft202012Validator(schema).iter_errors(value))


def linked(schema: Schema) -> Schema:
    """A copy of `schema` in draft 2020-12, in which `allOf` holds the target of each reference.

    Each part of the copy can be used by itself. The copy of a recursive schema holds itself, so it
    is not JSON.
    """
    root = deepcopy(schema)
    parts = list(subschemas(root))
    seen, links = set(map(id, parts)), []
    for part in parts:  # The list grows if a reference leads to a part that it lacks.
        for keyword in ("$ref", "$recursiveRef", "$dynamicRef"):
            if isinstance(reference := part.get(keyword), str):
                target = _target(reference, root, parts)
                links.append((part, target))
                del part[keyword]
                if id(target) not in seen:
                    parts += subschemas(target)
                    seen.add(id(target))
    for part, target in links:
        part["allOf"] = [target, *part.get("allOf", ())]
    for part in parts:
        _modernise(part)
    return root


def _target(reference: str, root: Schema, parts: list[Schema]) -> Any:
    if re.fullmatch(r"#[^/]+", reference):
        for part in parts:
            if part.get("$dynamicAnchor") == reference[1:]:
                return part
    return look_up(reference, root)


def _modernise(part: Schema) -> None:
    """Respell a part in place, and drop the keywords that would name another dialect or root."""
    new = modernised(part)
    part.clear()
    part.update({k: v for k, v in new.items() if k not in ("$schema", "$id", "$recursiveAnchor")})
