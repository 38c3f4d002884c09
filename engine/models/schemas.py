"""JSON Schemas for servers that understand only a part of the standard."""

from typing import Any

from toolstate.states.errors import UsageError
from toolstate.states.messages import ToolSpec
from toolstate.states.values import as_text
from toolstate.tools.schema.dialects import modernised
from toolstate.tools.schema.json_schema import look_up
from toolstate.tools.schema.markers import ID, PERIOD

_MAX_INLINED = 500  # Definitions that refer to each other can multiply without end.
_MAX_DEPTH = 40
# Keywords that a server drops or refuses, and how each is put into words.
_IN_WORDS = {
    "minimum": "at least {}",
    "exclusiveMinimum": "above {}",
    "maximum": "at most {}",
    "exclusiveMaximum": "below {}",
    "multipleOf": "a multiple of {}",
    "minLength": "at least {} characters",
    "maxLength": "at most {} characters",
    "minItems": "at least {} items",
    "maxItems": "at most {} items",
    "uniqueItems": "no repeats",
    "pattern": "matching {}",
    "format": "format: {}",
    "default": "default: {}",
}
_LEFT_OUT = {"$defs", "definitions", "$schema", "$ref", "allOf", ID, PERIOD, *_IN_WORDS}
_NOT_AT_THE_TOP = {"type", "anyOf", "enum", "not"}


def parameters_of(spec: ToolSpec) -> dict[str, Any]:
    """A tool's parameters as one plain object. Arguments are still held to the whole schema."""
    return _as_object(simplified(spec.parameters))


def _as_object(schema: dict[str, Any]) -> dict[str, Any]:
    """One plain object, with the properties of all its alternatives."""
    flat: dict[str, Any] = {"type": "object", "properties": {}} | {
        keyword: value for keyword, value in schema.items() if keyword not in _NOT_AT_THE_TOP
    }
    choices = [_as_object(each) for each in schema.get("anyOf", ()) if each.get("type") != "null"]
    if not choices:
        return flat
    forms: dict[str, list[dict[str, Any]]] = {}
    for choice in choices:
        for name, form in choice["properties"].items():
            if form not in forms.setdefault(name, []):
                forms[name].append(form)
    offered = {name: each[0] if len(each) == 1 else {"anyOf": each} for name, each in forms.items()}
    needs = [choice.get("required", []) for choice in choices]
    always = [name for name in needs[0] if all(name in each for each in needs)]
    _merge(flat, {"properties": offered | flat["properties"], "required": always})
    if all(len(each) > len(always) for each in needs):
        ways = "; or ".join(", ".join(each) for each in needs)
        flat["description"] = f"{flat.get('description', '')} (give {ways})".strip()
    return flat


def closed(schema: Any) -> Any:
    """A simplified schema whose objects allow no further fields. ValueError if one needs them."""
    if not schema.keys() & {"type", "anyOf", "enum"} or "prefixItems" in schema:
        raise ValueError("a value of any type, or a tuple")
    schema = dict(schema)
    if "anyOf" in schema:
        schema["anyOf"] = list(map(closed, schema["anyOf"]))
    if "array" in schema.get("type", ()):
        schema["items"] = closed(schema.get("items") or {})
    if "object" in schema.get("type", ()):
        if not schema.get("properties") or schema.get("additionalProperties"):
            raise ValueError("an object with free keys")
        schema["properties"] = {name: closed(each) for name, each in schema["properties"].items()}
        schema["additionalProperties"] = False
    return schema


def simplified(schema: dict[str, Any]) -> dict[str, Any]:
    """`schema` with its references inlined and its bounds moved into the descriptions."""
    return _Simplifier(schema).visit(schema, ("#",), 0)


class _Simplifier:
    def __init__(self, root: dict[str, Any]) -> None:
        self._root, self._inlined = root, 0

    def visit(self, given: Any, within: tuple[str, ...], depth: int) -> dict[str, Any]:
        if not isinstance(given, dict) or depth > _MAX_DEPTH:
            return {}
        given = modernised(given)

        def inner(schema: Any) -> dict[str, Any]:
            return self.visit(schema, within, depth + 1)

        schema = self._follow(given["$ref"], within, depth) if "$ref" in given else {}
        for part in given.get("allOf", ()):
            _merge(schema, inner(part))
        own: dict[str, Any] = {}
        for keyword, value in given.items():
            match keyword, value:
                case "properties", dict():
                    own[keyword] = {name: inner(each) for name, each in value.items()}
                case (("anyOf" | "oneOf"), list()):
                    own["anyOf"] = list(map(inner, value))
                case (("prefixItems" | "items"), list()):
                    own["prefixItems"] = list(map(inner, value))
                case ("items", _) | ("additionalProperties", dict()):
                    own[keyword] = inner(value)
                case "const", _:
                    own["enum"] = [value]
                case _ if keyword not in _LEFT_OUT:
                    own[keyword] = value
        _merge(schema, own)
        if "prefixItems" in schema:
            schema.setdefault("items", {"anyOf": schema["prefixItems"]})
        bounds = [
            words.format(as_text(given[keyword]) or '""')
            for keyword, words in _IN_WORDS.items()
            if given.get(keyword) is not None and (keyword != "uniqueItems" or given[keyword])
        ]
        if bounds:
            schema["description"] = f"{schema.get('description', '')} ({', '.join(bounds)})".strip()
        return schema

    def _follow(self, reference: str, within: tuple[str, ...], depth: int) -> dict[str, Any]:
        try:
            target = look_up(reference, self._root)
            self._inlined += 1
            if reference in within or self._inlined > _MAX_INLINED:
                return {"type": target.get("type", "object")}
        except (UsageError, AttributeError):
            return {}
        return self.visit(target, (*within, reference), depth + 1)


def _merge(schema: dict[str, Any], more: dict[str, Any]) -> None:
    for keyword, value in more.items():
        if keyword == "properties":
            value = schema.get(keyword, {}) | value
        elif keyword == "required" and isinstance(value, list):
            value = list(dict.fromkeys([*schema.get(keyword, ()), *value]))
        schema[keyword] = value
