"""Slots: the parameters of a tool, as things that a person can give in words."""

from typing import Any, Literal

from attrs import frozen

from toolstate.engine.reader.question import Schema
from toolstate.tools.schema.json_schema import look_up
from toolstate.tools.schema.markers import ID, PERIOD

Kind = Literal["text", "integer", "number", "boolean", "choice", "date", "time", "date-time"]
_TYPES: dict[Kind | None, tuple[type, ...]] = {
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    None: (dict, list),
}


@frozen
class Slot:
    name: str
    description: str
    kind: Kind | None  # Words cannot give a value of no kind, such as a nested record.
    choices: tuple[Any, ...] = ()
    many: bool = False  # The value is a list of that kind.
    default: Any = None
    id_of: str | None = None  # The value is the id of this kind of thing.
    period: str | None = None  # The value is the "start" or the "end" of a period.

    @property
    def line(self) -> str:
        """How the slot is described to the model."""
        kinds = {"boolean": "yes or no", "integer": "number", "date-time": "date and time"}
        kind = " or ".join(map(str, self.choices)) or kinds.get(str(self.kind), self.kind)
        head = f"{self.name} (list of {kind})" if self.many else f"{self.name} ({kind})"
        return f"{head}: {self.description}" if self.description else head

    def has_type_of(self, value: Any) -> bool:
        """Whether the value is of the right JSON type, even if it breaks a constraint."""
        wanted = tuple(map(type, self.choices)) or _TYPES.get(self.kind, (str,))
        if self.many:
            return isinstance(value, list) and all(type(each) in wanted for each in value)
        return type(value) in wanted


def slots_of(parameters: Schema, root: Schema | None = None) -> dict[str, Slot]:
    slots, root = {}, root or parameters
    for name, declared in parameters.get("properties", {}).items():
        schema = _plain(declared, root)
        description = " ".join(schema.get("description", "").split())
        default = schema.get("default")
        many = "array" in _types(schema) and "prefixItems" not in schema
        if many:
            schema = {ID: schema.get(ID)} | _plain(schema.get("items"), root)
        choices = tuple(each for each in schema.get("enum", ()) if each is not None)
        kind = "choice" if choices else _kind(schema)
        marks = (each if isinstance(each := schema.get(key), str) else None for key in (ID, PERIOD))
        slots[name] = Slot(name, description, kind, choices, many, default, *marks)
    return slots


def fields_of(returns: Schema) -> dict[str, Slot]:
    """The fields of a result, or of each of its records. A bare value is a field with no name."""
    one = _plain(returns, returns)
    one = _plain(one["items"], returns) if "items" in one else one
    return slots_of(one if "properties" in one else {"properties": {"": returns}}, returns)


def _plain(schema: Any, root: Schema) -> Schema:
    """The schema with its reference followed, and with a union as all its choices or first type."""
    if not isinstance(schema, dict):
        return {}
    union = schema.get("anyOf") or schema.get("oneOf", ())
    if branches := [_plain(each, root) for each in union if each != {"type": "null"}]:
        if all("enum" in each for each in branches):
            schema = {"enum": [choice for each in branches for choice in each["enum"]]} | schema
        schema = branches[0] | schema
    if "$ref" in schema and isinstance(target := look_up(schema["$ref"], root), dict):
        schema = target | schema
    return {"enum": [schema["const"]], **schema} if "const" in schema else schema


def _types(schema: Schema) -> list[str]:
    types = schema.get("type", "string")
    return [types] if isinstance(types, str) else types


def _kind(schema: Schema) -> Kind | None:
    kinds: tuple[Kind, ...] = ("number", "integer", "boolean", "date", "time", "date-time")
    for kind in kinds:
        if kind in _types(schema) or kind == schema.get("format"):
            return kind
    return "text" if "string" in _types(schema) else None
