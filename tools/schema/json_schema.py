"""Reading a JSON Schema as a document. jsonschema is slow to import, so it is imported on use."""

import re
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import Any
from urllib.parse import unquote

from toolstate.states.errors import UsageError
from toolstate.states.values import brief

Schema = dict[str, Any]


def subschemas(schema: Any) -> Iterator[Schema]:
    """A schema and every schema inside it."""
    if isinstance(schema, list):
        for item in schema:
            yield from subschemas(item)
    elif isinstance(schema, dict):
        yield schema
        for keyword, inner in schema.items():
            if keyword in ("properties", "patternProperties", "$defs", "definitions"):
                yield from subschemas(list(inner.values()) if isinstance(inner, dict) else ())
            elif keyword not in ("enum", "const", "default", "examples"):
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
    from jsonschema import SchemaError

    try:
        _dialect(schema).check_schema(schema)
    except SchemaError as error:
        raise UsageError(f"{error.json_path}: {brief(error.message, 200)}") from None
    for part in subschemas(schema):
        if isinstance(reference := part.get("$ref"), str):
            look_up(reference, schema)


def validator(schema: Schema) -> Callable[[Any], Any]:
    """Gives the most telling error in a value, if any, by every keyword of the schema's dialect."""
    from jsonschema.exceptions import best_match
    from jsonschema.validators import extend
    from referencing import Registry

    _check_patterns(schema)
    dialect = extend(_dialect(schema), {"multipleOf": _multiple_of})  # type: ignore[no-untyped-call]
    made = dialect(schema, registry=Registry())  # empty, so that no reference is ever fetched
    return lambda value: best_match(made.iter_errors(value))


def _multiple_of(validator: Any, step: float, value: Any, schema: Schema) -> Iterator[Exception]:
    """In binary floats, 19.99 is no multiple of 0.01."""
    from jsonschema import ValidationError

    if validator.is_type(value, "number") and Fraction(str(value)) % Fraction(str(step)):
        yield ValidationError(f"{value!r} is not a multiple of {step}")


def _check_patterns(schema: Schema) -> None:
    for part in subschemas(schema):
        if isinstance(pattern := part.get("pattern"), str):
            try:
                re.compile(pattern)
            except re.error as error:
                raise UsageError(f"Python cannot read the pattern {pattern}: {error}") from None


def _dialect(schema: Schema) -> Any:
    from jsonschema import Draft202012Validator, validators

    return validators.validator_for(schema, Draft202012Validator)
