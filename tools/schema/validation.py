"""Judging JSON data with jsonschema, which is the only validator.

A few of its keywords are replaced, where the library's own would judge wrongly, take exponential
time, or not tell a model what to change.
"""

from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from fractions import Fraction
from itertools import islice
from typing import Any, TypeVar

from jsonschema import Draft202012Validator, ValidationError
from jsonschema.validators import extend
from referencing import Registry

from toolstate.states.values import brief, dumps
from toolstate.tools.schema.json_schema import Schema, linked, subschemas
from toolstate.tools.schema.patterns import searcher

T = TypeVar("T")
Errors = Iterator[ValidationError]

_MOST_PROBLEMS = 5
_OF_NAMES = ("required", "additionalProperties")  # These errors are told first.
_NULL = {"type": "null"}

# Each branch of a union reads the same children, so a tree of unions takes exponential time unless
# the work on each child is remembered. jsonschema hands no state to a keyword, so it is kept here.
memory: ContextVar[dict[tuple[Any, int, int], tuple[Any, Any]]] = ContextVar("memory")


def once(work: Callable[..., T], owner: Any, branches: list[Any], value: Any, *more: Any) -> T:
    """The result of `work` on one value under one union, which is remembered in `memory`."""
    known, key = memory.get(), (work, id(branches), id(value))
    if key not in known:
        # The value is kept, so that no other object can take its id.
        known[key] = value, work(owner, branches, value, *more)
    result: T = known[key][1]
    return result


def validator_of(schema: Schema) -> Any:
    """jsonschema's validator for the linked copy of `schema`. Set `memory` before you use it."""
    for part in subschemas(schema):  # A pattern that is not valid is refused now, not on first use.
        for pattern in part.get("pattern"), *(part.get("patternProperties") or ()):
            if isinstance(pattern, str):
                searcher(pattern)
    return _Validator(linked(schema), registry=Registry())  # An empty registry fetches nothing.


def problems(errors: Errors) -> str:
    """The first few errors in words, each with its place. It is empty if there are none."""
    first = sorted(
        islice(errors, _MOST_PROBLEMS), key=lambda error: error.validator not in _OF_NAMES
    )
    return brief("; ".join(map(_worded, first)), 500)


def candidates(branches: list[Any], value: Any) -> list[Any]:
    """The branches of a union that are worth trying on `value`."""
    if value is None:
        return branches
    return [branch for branch in branches if branch != _NULL] or branches


def _worded(error: ValidationError) -> str:
    where, wanted = _place(error.path), error.validator_value
    if error.validator in _OF_NAMES:
        return f"{where} {error.message}"
    match error.validator:
        case "type":
            kinds = " or ".join(wanted) if isinstance(wanted, list) else wanted
            problem = f"must be of type {kinds}, not {brief(dumps(error.instance), 60)}"
        case "enum" | "const":
            options: Any = wanted if error.validator == "enum" else [wanted]
            listed = brief(", ".join(map(dumps, options)), 300)
            problem = f"must be one of {listed}, not {brief(dumps(error.instance), 60)}"
        case _:
            shown = repr(error.instance)
            problem = error.message.replace(shown, brief(shown, 60))
    return brief(f"{where}: {problem}" if where else problem, 400)


def _place(path: Iterable[str | int]) -> str:
    steps = [f"[{step}]" if isinstance(step, int) else f".{brief(step, 40)}" for step in path]
    return brief("".join(steps).removeprefix("."))


def _by_branch(validator: Any, branches: list[Any], value: Any) -> list[str]:
    return [problems(validator.descend(value, each)) for each in candidates(branches, value)]


def _any_of(validator: Any, branches: list[Any], value: Any, schema: Schema) -> Errors:
    if len(likely := candidates(branches, value)) == 1:
        yield from validator.descend(value, likely[0])
    elif value is not None or _NULL not in branches:
        found = once(_by_branch, validator, branches, value)
        if all(found):
            yield ValidationError("; or ".join(dict.fromkeys(found)))


def _one_of(validator: Any, branches: list[Any], value: Any, schema: Schema) -> Errors:
    if once(_by_branch, validator, branches, value).count("") > 1:
        yield ValidationError("fits more than one of its alternatives")
    else:
        yield from _any_of(validator, branches, value, schema)


def _required(validator: Any, names: list[str], value: Any, schema: Schema) -> Errors:
    for name in names if isinstance(value, dict) else ():
        if name not in value:
            yield ValidationError("is missing", path=[name])


def _multiple_of(validator: Any, step: float, value: Any, schema: Schema) -> Errors:
    """The numbers are read as decimals, because in binary floats 19.99 is no multiple of 0.01."""
    if validator.is_type(value, "number") and Fraction(str(value)) % Fraction(str(step)):
        yield ValidationError(f"{value!r} is not a multiple of {step}")


def _pattern(validator: Any, pattern: str, value: Any, schema: Schema) -> Errors:
    if isinstance(value, str) and not searcher(pattern)(value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _patterned(validator: Any, patterns: Schema, value: Any, schema: Schema) -> Errors:
    for name in value if isinstance(value, dict) else ():
        for pattern, inner in patterns.items():
            if searcher(pattern)(name):
                yield from validator.descend(value[name], inner, path=name)


def _additional(validator: Any, others: Any, value: Any, schema: Schema) -> Errors:
    listed, patterns = schema.get("properties", ()), schema.get("patternProperties", ())
    for name in value if isinstance(value, dict) else ():
        if name in listed or any(searcher(pattern)(name) for pattern in patterns):
            continue
        if others is False:
            known = ", ".join([*listed, *patterns]) or "none"
            yield ValidationError(f"is unknown (known: {known})", path=[name])
        else:
            yield from validator.descend(value[name], others, path=name)


_Validator = extend(  # type: ignore[no-untyped-call]
    Draft202012Validator,
    {
        "anyOf": _any_of,
        "oneOf": _one_of,
        "required": _required,
        "multipleOf": _multiple_of,
        "pattern": _pattern,
        "patternProperties": _patterned,
        "additionalProperties": _additional,
    },
    # JSON Schema counts 3.0 as an integer. Here it is a slip, so that a tool gets the int 3.
    type_checker=Draft202012Validator.TYPE_CHECKER.redefine(
        "integer", lambda _, value: type(value) is int
    ),
)
