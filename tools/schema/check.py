"""Mending the slips in JSON data that have one meaning, and then checking it against a schema."""

import math
import re
from contextlib import suppress
from decimal import Decimal
from enum import IntEnum
from typing import Any

from toolstate.states.errors import BadArguments
from toolstate.states.values import loads, to_data
from toolstate.tools.schema.aliases import Properties
from toolstate.tools.schema.json_schema import Schema
from toolstate.tools.schema.validation import candidates, memory, once, problems, validator_of

_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_EXACT_FLOATS = 2**53
_PLAIN = {"string": str, "integer": int, "number": float, "boolean": bool}
_NOTES = {"type", "title", "description", "default"}


class Mend(IntEnum):
    """How far a value may be changed to fit. Each level takes in those before it."""

    NOTHING = 0
    NAMES = 1  # A field may come under another of its names.
    SLIPS = 2  # A value may come in another type, such as "3" for 3.
    EXTRAS = 3  # A field that the schema does not list is dropped.


def _plain_types(schema: Schema) -> dict[str, type]:
    """The properties of an object whose schema asks for a plain type and for nothing more."""
    if schema.get("type") != "object" or not isinstance(schema.get("required", []), list):
        return {}
    if not schema.keys() <= {*_NOTES, "properties", "required", "additionalProperties"}:
        return {}
    parts = schema.get("properties", {})
    if any(not isinstance(part, dict) or "required" in part for part in parts.values()):
        return {}
    return {
        name: _PLAIN[part["type"]]
        for name, part in parts.items()
        if part.keys() <= _NOTES and part.get("type") in list(_PLAIN)
    }


class Checker:
    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self._validator = validator_of(schema)
        self._plain_types = _plain_types(schema)

    def check(self, value: Any, *, mend: int = Mend.SLIPS) -> Any:
        """`value` mended, which leaves the original unchanged. Raises BadArguments."""
        if self._plain_types and self._is_plainly_right(value):
            return dict(value)
        token = memory.set({})
        try:
            if mend:
                value = self._mended(value, self._validator.schema, mend)
            if found := problems(self._validator.iter_errors(value)):
                raise BadArguments(found)
        except RecursionError:
            raise BadArguments("the value is nested too deeply to check") from None
        except re.error as error:  # jsonschema's unevaluatedProperties reads patterns with re.
            raise BadArguments(f"it cannot be checked against {error.pattern!r}") from None
        finally:
            memory.reset(token)
        return value

    def _is_plainly_right(self, value: Any) -> bool:
        """Most calls pass a few texts and numbers, and jsonschema would add a fifth to a round."""
        return (
            type(value) is dict
            and all(type(item) is self._plain_types.get(name) for name, item in value.items())
            and all(name in value for name in self.schema.get("required", ()))
        )

    def _fits(self, value: Any, schema: Any) -> bool:
        return next(self._validator.descend(value, schema), None) is None

    def _mended(self, value: Any, schema: Any, mend: int) -> Any:
        """What cannot be mended is left as it is, for the validator to report."""
        if not isinstance(schema, dict):
            return value
        for part in schema.get("allOf", ()):
            value = self._mended(value, part, mend)
        if branches := schema.get("anyOf") or schema.get("oneOf"):
            value = once(Checker._mended_for_union, self, branches, value, mend)
        if mend >= Mend.SLIPS and (kinds := schema.get("type")):
            value = _converted(value, [kinds] if isinstance(kinds, str) else kinds)
        if isinstance(value, dict):
            return self._mended_object(value, schema, mend)
        if isinstance(value, list):
            first, rest = schema.get("prefixItems", ()), schema.get("items")
            return [
                self._mended(item, first[n] if n < len(first) else rest, mend)
                for n, item in enumerate(value)
            ]
        return value

    def _mended_for_union(self, branches: list[Any], value: Any, mend: int) -> Any:
        branches = candidates(branches, value)
        if len(branches) == 1:
            return self._mended(value, branches[0], mend)
        # A branch that takes the value as it is beats one that would mend it.
        if value is None or any(self._fits(value, branch) for branch in branches):
            return value
        for branch in branches:
            if self._fits(mended := self._mended(value, branch, mend), branch):
                return mended
        return value

    def _mended_object(self, value: dict[str, Any], schema: Schema, mend: int) -> dict[str, Any]:
        properties, required = schema.get("properties", {}), schema.get("required", ())
        others = True if "patternProperties" in schema else schema.get("additionalProperties", True)
        if isinstance(properties, Properties):
            value = properties.respelt(value)
        mended = {}
        for name, item in value.items():
            inner = properties.get(name, others)
            if mend == Mend.EXTRAS and others is False and name not in properties:
                continue
            optional = name in properties and name not in required
            if mend >= Mend.SLIPS and item is None and optional and not self._fits(None, inner):
                continue  # The null stands for the default.
            mended[name] = self._mended(item, inner, mend)
        return mended


def _converted(value: Any, kinds: list[str]) -> Any:
    """`value` as one of these JSON types if that loses nothing, and otherwise as it is."""
    if type(value) is float and "integer" in kinds and "number" not in kinds:
        return int(value) if value.is_integer() and abs(value) < _EXACT_FLOATS else value
    if type(value) is int and "string" in kinds and not {"integer", "number"} & {*kinds}:
        return str(value)
    if type(value) is not str or "string" in kinds:
        return value
    text = value.strip()
    if "boolean" in kinds and text.lower() in ("true", "false"):
        return text.lower() == "true"
    with suppress(ValueError, ArithmeticError):
        if {"[": "array", "{": "object"}.get(text[:1]) in kinds:
            return to_data(loads(text))
        if {"integer", "number"} & {*kinds} and _NUMBER.fullmatch(text):
            number = loads(text)
            if _is_exactly(number, text):
                return _converted(number, kinds)
    return value


def _is_exactly(number: int | float, text: str) -> bool:
    """False where reading `text` has rounded it to a whole number, or to infinity."""
    if isinstance(number, float) and math.isfinite(number) and not number.is_integer():
        return True
    return Decimal(str(number)) == Decimal(text)
