"""Schemas for servers that compile them into a grammar, which then bounds what a model can write.

llama.cpp, and so Ollama, reads some schemas more narrowly than the standard does, and fails on
others. The schemas made here let every right value through. The engine checks the rest.
"""

import re
from copy import deepcopy
from typing import Any

from toolstate.tools.schema.json_schema import subschemas

_NOT_ARRAYS = ["string", "number", "boolean", "object", "null"]
_SAYS_WHAT_IT_IS = {"type", "enum", "const", "$ref", "anyOf", "oneOf", "allOf"}
_SAYS_WHAT_IT_IS |= {"properties", "required", "additionalProperties", "items", "prefixItems"}
_COUNTS = ("minLength", "maxLength", "minItems", "maxItems")
_MOST_REPEATS = 500  # llama.cpp gives up once a repeat makes 2,000 rules.

_CLASSES = {r"\d": "0-9", r"\w": "A-Za-z0-9_"}
# These are the pieces of a pattern that llama.cpp compiles rightly. It has no lookaround or lazy
# repeat, and would let `.` or a negated class match the quote that ends the string.
_PIECE = re.compile(
    r"""(?: \[ (?!\^) (?:\\[dw](?!-[^\]]) | [^\[\]\\"\n])+ \]   # This is a class.
          | \\[dw.$^()|{}*+?\[\]]                               # This is an escape.
          | [^\\.^$"\[\]{}()|*+?\n]                             # This is a plain character.
        ) (?:[*+?] | \{\d\d?(?:,\d?\d?)?\})?
        | \) (?:[*+?] | \{\d(?:,\d?)?\})?                       # Nested repeats multiply.
        | [(|]""",
    re.VERBOSE,
)


def for_any_server(schema: dict[str, Any]) -> dict[str, Any]:
    """A copy in which every value has a type, and every array has `items`, as OpenAI demands."""
    schema = _typed(schema)
    for part in list(subschemas(schema)):
        kind = part.get("type")
        if "array" in (kind if isinstance(kind, list) else [kind]) and "items" not in part:
            # llama.cpp reads `items` in place of `prefixItems`, so it must allow each of those.
            inner = {"type": [*_NOT_ARRAYS, "array"], "items": {"type": _NOT_ARRAYS}}
            part["items"] = {"anyOf": part["prefixItems"]} if part.get("prefixItems") else inner
    return schema


def for_ollama(format: dict[str, Any]) -> dict[str, Any]:
    """A copy of an output format that still means the same once Ollama has sorted its keys.

    A grammar takes optional fields in the schema's order alone. If they were sorted, a model that
    wrote `phone`, as the prompt's schema suggests, could no longer write `email`. llama.cpp also
    reads an object from the list `allOf`, whose order survives, with optional fields in `anyOf`.
    """
    format = _typed(format)
    for part in list(subschemas(format)):
        fields, required = part.get("properties", {}), part.get("required", [])
        optional = [name for name in fields if name not in required]
        if optional != sorted(optional) and not part.get("additionalProperties"):
            for keyword in ("properties", "required", "additionalProperties"):
                part.pop(keyword, None)
            each = {name: {"properties": {name: fields[name]}} for name in fields}
            part["allOf"] = [
                *[each[name] | {"required": [name]} for name in fields if name in required],
                {"anyOf": [each[name] for name in optional]},
            ]
    return format


def _typed(schema: dict[str, Any]) -> dict[str, Any]:
    """A copy without `{}`, which llama.cpp reads as an object, or bounds that it cannot compile."""
    schema = deepcopy(schema)
    values: list[Any] = [schema]
    for part in list(subschemas(schema)):
        if part.get("additionalProperties") == {}:
            part["additionalProperties"] = True
        if part.get("items") in ({}, False):
            del part["items"]
        values += [part.get("items"), part.get("additionalProperties")]
        values += [*part.get("prefixItems", ()), *part.get("anyOf", ())]
        if isinstance(part.get("properties"), dict):
            values += part["properties"].values()
        _drop_what_cannot_compile(part)
    for value in values:
        if isinstance(value, dict) and not value.keys() & _SAYS_WHAT_IT_IS:
            value["type"] = [*_NOT_ARRAYS, "array"]
    return schema


def _drop_what_cannot_compile(schema: dict[str, Any]) -> None:
    """Ollama 0.24 does not refuse such a schema: its runner crashes, for all of its users."""
    for keyword in _COUNTS:
        if isinstance(schema.get(keyword), int) and schema[keyword] > _MOST_REPEATS:
            del schema[keyword]
    if isinstance(pattern := schema.get("pattern"), str):
        pieces = _PIECE.findall(pattern[1:-1])
        if pattern == f"^{''.join(pieces)}$":
            schema["pattern"] = f"^{''.join(map(_spelt_out, pieces))}$"
        else:
            del schema["pattern"]


def _spelt_out(piece: str) -> str:
    for short, members in _CLASSES.items():
        piece = piece.replace(short, members if piece.startswith("[") else f"[{members}]")
    return piece
