"""The spellings of older dialects of JSON Schema and of OpenAPI, put as draft 2020-12 has them."""

from typing import Any

_RENAMED = {"divisibleBy": "multipleOf", "x-nullable": "nullable"}
_EXCLUSIVE = {"minimum": "exclusiveMinimum", "maximum": "exclusiveMaximum"}
# These keywords can refuse null whatever `type` allows.
_COMPOUND = ("$ref", "allOf", "anyOf", "oneOf", "not", "const")


def modernised(schema: dict[str, Any]) -> dict[str, Any]:
    """A shallow copy of `schema` with its own keywords respelt. Inner schemas stay as they are.

    A keyword whose value is not valid in any dialect is kept, for the check of the schema to find.
    """
    new = {_RENAMED.get(keyword, keyword): value for keyword, value in schema.items()}
    for bound, exclusive in _EXCLUSIVE.items():
        if isinstance(new.get(exclusive), bool) and new.pop(exclusive) and bound in new:
            new[exclusive] = new.pop(bound)
    if isinstance(new.get("items"), list):
        new["prefixItems"] = new.pop("items")
        if "additionalItems" in new:
            new["items"] = new.pop("additionalItems")
    if isinstance(new.get("dependencies"), dict):
        for name, need in new.pop("dependencies").items():
            need = [need] if isinstance(need, str) else need
            keyword = "dependentRequired" if isinstance(need, list) else "dependentSchemas"
            new[keyword] = {**new.get(keyword, {}), name: need}
    if isinstance(new.get("extends"), dict | list):
        new["allOf"] = [*_listed(new.get("allOf", [])), *_listed(new.pop("extends"))]
    if "disallow" in new:
        new["not"] = {"type": new.pop("disallow")}
    if isinstance(new.get("examples"), dict):
        new["examples"] = list(new["examples"].values())
    _gather_required(new)
    _respell_type(new)
    if new.pop("nullable", None) is True:
        _allow_null(new)
    return new


def _gather_required(schema: dict[str, Any]) -> None:
    """Swagger and draft 3 write `required: true` in a property, and not in the object around it."""
    if isinstance(schema.get("required"), bool):
        del schema["required"]
    properties, listed = schema.get("properties"), schema.get("required", [])
    if isinstance(properties, dict) and isinstance(listed, list):
        marked = [
            name
            for name, inner in properties.items()
            if isinstance(inner, dict) and inner.get("required") is True and name not in listed
        ]
        if marked:
            schema["required"] = [*listed, *marked]


def _respell_type(schema: dict[str, Any]) -> None:
    """Google's APIs write types in capitals. Swagger adds the type `file`, and draft 3 `any`."""
    if isinstance(kind := schema.get("type"), str):
        schema["type"] = "string" if kind == "file" else kind.lower()
    if "any" in _listed(schema.get("type")):
        del schema["type"]


def _allow_null(schema: dict[str, Any]) -> None:
    if "type" in schema and "null" not in _listed(schema["type"]):
        schema["type"] = [*_listed(schema["type"]), "null"]
    if isinstance(schema.get("enum"), list) and None not in schema["enum"]:
        schema["enum"] = [*schema["enum"], None]
    if inner := {keyword: schema.pop(keyword) for keyword in _COMPOUND if keyword in schema}:
        schema["anyOf"] = [inner, {"type": "null"}]


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
