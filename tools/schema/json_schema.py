"""Reading a JSON Schema as a document. jsonschema is slow to import, so it is imported on use."""

from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import Any
from urllib.parse import unquote

from toolstate.states.errors import UsageError
from toolstate.states.values import brief
from toolstate.tools.schema.patterns import searcher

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
        _dialect(schema).check_schema(schema, format_checker=None)  # it reads patterns with re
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

    for part in subschemas(schema):
        for pattern in part.get("pattern"), *(part.get("patternProperties") or ()):
            if isinstance(pattern, str):
                searcher(pattern)
    dialect = extend(_dialect(schema), _KEYWORDS)  # type: ignore[no-untyped-call]
    # With `$schema`, a reference to the root would go back to the stock keywords.
    schema = {keyword: value for keyword, value in schema.items() if keyword != "$schema"}
    made = dialect(schema, registry=Registry())  # empty, so that no reference is ever fetched
    return lambda value: best_match(made.iter_errors(value))


def _multiple_of(validator: Any, step: float, value: Any, schema: Schema) -> Iterator[Exception]:
    """In binary floats, 19.99 is no multiple of 0.01."""
    if validator.is_type(value, "number") and Fraction(str(value)) % Fraction(str(step)):
        yield _error(f"{value!r} is not a multiple of {step}")


def _pattern(validator: Any, pattern: str, value: Any, schema: Schema) -> Iterator[Exception]:
    if isinstance(value, str) and not searcher(pattern)(value):
        yield _error(f"{value!r} does not match {pattern!r}")


def _patterned(validator: Any, patterns: Schema, value: Any, schema: Schema) -> Iterator[Exception]:
    for name in value if isinstance(value, dict) else ():
        for pattern, inner in patterns.items():
            if searcher(pattern)(name):
                yield from validator.descend(value[name], inner, path=name)


def _additional(validator: Any, others: Any, value: Any, schema: Schema) -> Iterator[Exception]:
    listed, patterns = schema.get("properties", ()), list(schema.get("patternProperties", ()))
    for name in value if isinstance(value, dict) else ():
        if name in listed or any(searcher(pattern)(name) for pattern in patterns):
            continue
        if others is False:
            yield _error(f"{brief(name, 40)} is unknown (known: {', '.join([*listed, *patterns])})")
        else:
            yield from validator.descend(value[name], others, path=name)


_KEYWORDS = {
    "multipleOf": _multiple_of,
    "pattern": _pattern,
    "patternProperties": _patterned,
    "additionalProperties": _additional,
}


def _error(message: str) -> Exception:
    from jsonschema import ValidationError

    return ValidationError(message)


def _dialect(schema: Schema) -> Any:
    from jsonschema import Draft202012Validator, validators

    return validators.validator_for(schema, Draft202012Validator)
