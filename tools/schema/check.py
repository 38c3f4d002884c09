"""Checking JSON data against a schema, and mending the slips that have one meaning.

Mending needs its own walk, which also enforces the common keywords, since jsonschema is slow to
import and takes exponential time on a tree of unions. Any other keyword is left to jsonschema.
"""

import re
from decimal import Decimal
from enum import IntEnum
from types import NoneType
from typing import Any

from toolstate.states.errors import BadArguments
from toolstate.states.values import brief, dumps, loads, to_data
from toolstate.tools.schema.aliases import Properties
from toolstate.tools.schema.annotations import schema_of
from toolstate.tools.schema.json_schema import Schema, look_up, subschemas, validator

_UNDERSTOOD = {"type", "properties", "required", "additionalProperties", "items", "anyOf", "enum"}
_UNDERSTOOD |= {"const", "$ref", "$defs", "description", "default", "title", "format"}
_KINDS = {kind: schema_of(kind)["type"] for kind in (NoneType, bool, int, float, str, list, dict)}
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_EXACT_FLOATS = 2**53


class Mend(IntEnum):
    """How far a value may be changed to fit. Each level takes in those before it."""

    NOTHING = 0
    NAMES = 1  # a field may come under another of its names
    SLIPS = 2
    EXTRAS = 3  # a field that the schema does not list is dropped


class Checker:
    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        plain = all(part.keys() <= _UNDERSTOOD for part in subschemas(schema))
        self._validator = None if plain else validator(schema)

    def check(self, value: Any, *, mend: int = Mend.SLIPS) -> Any:
        """A mended copy of `value`, or BadArguments."""
        try:
            value = self._fit(value, self.schema, "", mend)
            if self._validator and (error := self._validator(value)):
                where, shown = ".".join(map(str, error.absolute_path)), repr(error.instance)
                raise _wrong(where, error.message.replace(shown, brief(shown, 60)))
        except RecursionError:
            raise BadArguments("the value is nested too deeply to check") from None
        except re.error as error:  # unevaluatedProperties reads patterns with re
            raise BadArguments(f"it cannot be checked against {error.pattern!r}") from None
        return value

    def _fit(self, value: Any, schema: Any, where: str, mend: int) -> Any:
        if not isinstance(schema, dict):
            if schema is False:
                raise _wrong(where, "is not allowed")
            return value
        if "$ref" in schema:
            value = self._fit(value, look_up(schema["$ref"], self.schema), where, mend)
        for part in schema.get("allOf", ()):
            value = self._fit(value, part, where, mend)
        if branches := schema.get("anyOf") or schema.get("oneOf"):
            value = self._fit_any(value, branches, where, mend)
        if kinds := schema.get("type"):
            value = _fit_kind(value, [kinds] if isinstance(kinds, str) else kinds, where, mend)
        options = [schema["const"]] if "const" in schema else schema.get("enum")
        if options is not None and not any(_same(value, option) for option in options):
            listed = brief(", ".join(map(dumps, options)), 300)
            raise _wrong(where, f"must be one of {listed}, not {_shown(value)}")
        if isinstance(value, dict):
            return self._fit_object(value, schema, where, mend)
        if isinstance(value, list):
            first, rest = schema.get("prefixItems", ()), schema.get("items")
            return [
                self._fit(item, first[n] if n < len(first) else rest, f"{where}[{n}]", mend)
                for n, item in enumerate(value)
            ]
        return value

    def _fit_any(self, value: Any, branches: list[Any], where: str, mend: int) -> Any:
        if value is not None:
            branches = [branch for branch in branches if branch != {"type": "null"}] or branches
        problems: list[str] = []
        # A branch that takes the value as it is beats one that would mend it.
        for mending in (Mend.NOTHING, mend) if mend and len(branches) > 1 else (mend,):
            problems = []
            for branch in branches:
                try:
                    return self._fit(value, branch, where, mending)
                except BadArguments as error:
                    problems.append(str(error))
        raise BadArguments(brief("; or ".join(dict.fromkeys(problems)), 400))

    def _fit_object(self, value: dict[str, Any], schema: Schema, where: str, mend: int) -> Any:
        properties, required = schema.get("properties", {}), schema.get("required", ())
        others = True if "patternProperties" in schema else schema.get("additionalProperties", True)
        if mend and isinstance(properties, Properties):
            value = properties.respelt(value)
        if mend == Mend.EXTRAS and others is False:
            value = {name: item for name, item in value.items() if name in properties}
        prefix, fitted = f"{where}." if where else "", dict(value)
        problems = [f"{prefix}{name} is missing" for name in required if name not in value]
        # Plain fields come first, and rule out a wrong branch of a union before its children are
        # read. Otherwise a tree of unions would take exponential time.
        for name, item in sorted(value.items(), key=lambda pair: isinstance(pair[1], dict | list)):
            if problems and where and isinstance(item, dict | list):
                break
            if others is False and name not in properties:
                known = ", ".join(properties) or "none"
                problems.append(f"{prefix}{brief(name, 40)} is unknown (known: {known})")
                continue
            try:
                fitted[name] = self._fit(item, properties.get(name, others), prefix + name, mend)
            except BadArguments as error:
                optional = name in properties and name not in required
                if mend >= Mend.SLIPS and item is None and optional:
                    del fitted[name]
                else:
                    problems.append(str(error))
        if problems:
            raise BadArguments(brief("; ".join(problems[:5]), 500))
        return fitted


def _fit_kind(value: Any, kinds: list[str], where: str, mend: int) -> Any:
    kind = _KINDS[type(value)]
    if kind in kinds or (kind == "integer" and "number" in kinds):
        return value
    if mend >= Mend.SLIPS:
        if kind == "number" and "integer" in kinds:
            if value.is_integer() and abs(value) < _EXACT_FLOATS:
                return int(value)
        elif kind == "integer" and "string" in kinds:
            return str(value)
        elif kind == "string":
            text = value.strip()
            if text.lower() in ("true", "false") and "boolean" in kinds:
                return text.lower() == "true"
            if _NUMBER.fullmatch(text) or text.startswith(("[", "{")):
                try:
                    parsed = to_data(loads(text))
                    if isinstance(parsed, list | dict) or _is_exactly(parsed, text):
                        return _fit_kind(parsed, kinds, where, mend)
                except (ValueError, ArithmeticError):
                    pass
    raise _wrong(where, f"must be of type {' or '.join(kinds)}, not {_shown(value)}")


def _is_exactly(number: Any, text: str) -> bool:
    """False where reading `text` has rounded it to a whole number, or to infinity."""
    if isinstance(number, float) and not number.is_integer():
        return True
    return Decimal(str(number)) == Decimal(text)


def _same(a: Any, b: Any) -> bool:
    return bool(a == b) and isinstance(a, bool) == isinstance(b, bool)


def _shown(value: Any) -> str:
    return brief(dumps(value), 60)


def _wrong(where: str, problem: str) -> BadArguments:
    return BadArguments(brief(f"{brief(where) or 'the value'}: {problem}", 400))
