"""A few values of a type, for when the user has listed none."""

from typing import Any

from toolstate.tools.schema.json_schema import subschemas, validator

_MOST, _DEEPEST = 12, 8
_FORMATS = {
    "date": "2030-01-01",
    "time": "12:00:00",
    "date-time": "2030-01-01T12:00:00+00:00",
    "uuid": "00000000-0000-4000-8000-000000000000",
    "email": "someone@example.com",
    "uri": "https://example.com/",
}


def samples(schema: dict[str, Any] | None) -> list[Any]:
    """Each alternative that the schema names occurs in one of the values, up to a dozen."""
    if not schema:
        return [None]
    misfit = validator(schema)
    return [each for each in _values(schema, schema, 0) if not misfit(each)][:_MOST]


def says_little(schema: dict[str, Any] | None) -> bool:
    """Whether a sample of the type may lack fields that every real value has."""
    return not schema or any(
        not part or (part.get("type") == "object" and "properties" not in part)
        for part in subschemas(schema)
    )


def _values(schema: Any, root: dict[str, Any], depth: int) -> list[Any]:
    def of(inner: Any) -> list[Any]:
        return _values(inner, root, depth + 1)[:_MOST]

    if not isinstance(schema, dict) or depth > _DEEPEST:
        return [None]
    match schema:
        case {"const": value}:
            return [value]
        case {"enum": values}:
            return list(values)
        case {"$ref": str(reference)}:
            return of(root.get("$defs", {}).get(reference.rpartition("/")[2], root))
        case {"anyOf": options} | {"oneOf": options}:
            return [value for option in options for value in of(option)]
        case {"type": list(kinds)}:
            return [value for kind in kinds for value in of(schema | {"type": kind})]
        case {"type": "boolean"}:
            return [True, False]
        case {"type": "integer" | "number"}:
            least = schema.get("minimum", schema.get("exclusiveMinimum", 0) + 1)
            return [min(max(least, 1), schema.get("maximum", max(least, 1)))]
        case {"type": "string"}:
            return [
                _FORMATS.get(schema.get("format", ""), "x" * max(schema.get("minLength", 1), 1))
            ]
        case {"type": "array", "prefixItems": items}:
            return [[of(item)[0] for item in items]]
        case {"type": "array"}:
            return [of(schema.get("items"))[:1] * max(schema.get("minItems", 1), 1), []]
        case {"type": "object"}:
            fields = {name: of(each) for name, each in schema.get("properties", {}).items()}
            first = {name: values[0] for name, values in fields.items() if values}
            others = [first | {name: v} for name, values in fields.items() for v in values[1:]]
            return [first, *others]
    return [None]
