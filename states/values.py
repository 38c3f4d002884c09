"""Python values as JSON data, within limits of size and depth."""

import dataclasses
import json
import math
from collections import deque
from collections.abc import ItemsView, Iterator, KeysView, Sequence, Set, ValuesView
from datetime import date, time, timedelta
from enum import Enum
from numbers import Number
from pathlib import PurePath
from typing import Any
from uuid import UUID

import attrs

from toolstate.states.errors import BadValue

MAX_DEPTH = 100
MAX_SIZE = 32_000_000  # This counts characters, and _ITEM_SIZE more for each item or field.
_ITEM_SIZE = 8
_MAX_INT_BITS = 14_000  # Python refuses to print an integer of over 4,300 digits.

dumps = json.JSONEncoder(ensure_ascii=False).encode
_decode = json.JSONDecoder(strict=False).decode


def encode(data: Any) -> bytes:
    """JSON as UTF-8. A lone surrogate becomes its JSON escape."""
    return dumps(data).encode("utf-8", "backslashreplace")


def escaped(text: str) -> str:
    """For a receiver that takes valid UTF-8 alone."""
    return text.encode("utf-8", "backslashreplace").decode()


def loads(text: str | bytes) -> Any:
    """Parse JSON, raising only ValueError. Models often leave raw newlines inside strings."""
    if isinstance(text, bytes):
        text = text.decode(json.detect_encoding(text), "surrogatepass")
    try:
        return _decode(text)
    except RecursionError:
        raise BadValue(f"nested more than {MAX_DEPTH} levels deep") from None


def as_text(data: Any) -> str:
    return data if isinstance(data, str) else dumps(data)


def written(tool: str, arguments: dict[str, Any]) -> str:
    return f"{tool}({', '.join(f'{name}={dumps(value)}' for name, value in arguments.items())})"


def brief(text: str, length: int = 80) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def to_data(value: Any) -> Any:
    """A copy of `value` made of JSON types alone, or BadValue."""
    return Copier().copy(value)


class Copier:
    """Copies values against one budget, so that a huge one is refused before it is built."""

    def __init__(self) -> None:
        self._room = MAX_SIZE

    def spend(self, size: int) -> None:
        self._room -= size
        if self._room < 0:
            raise BadValue(f"larger than the limit of {MAX_SIZE // 1_000_000} MB")

    def copy(self, value: Any, depth: int = 0) -> Any:
        kind = type(value)
        if kind is str:
            self.spend(len(value))
            return value
        if value is None or kind is bool:
            return value
        if kind is int:
            if value.bit_length() > _MAX_INT_BITS:
                raise BadValue("an integer with too many digits")
            return value
        if kind is float:
            return value if math.isfinite(value) else dumps(value)
        if depth >= MAX_DEPTH:
            raise BadValue(f"nested more than {MAX_DEPTH} levels deep, or circular")
        if kind is list:
            self.spend(_ITEM_SIZE * len(value))
            return [self.copy(item, depth + 1) for item in value]
        if kind is dict:
            self.spend(_ITEM_SIZE * len(value))
            return {
                as_text(self.copy(key, depth + 1)): self.copy(item, depth + 1)
                for key, item in value.items()
            }
        plain = self._plain(value)
        # An object that only turns into other objects must still run into the limit.
        return self.copy(plain, depth if type(plain) in (dict, list, str) else depth + 1)

    def _plain(self, value: Any) -> Any:
        """One step from an object toward the JSON types."""
        match value:
            case Enum():
                return value.value
            case str():
                return str.__str__(value)
            case int():
                return int(value)
            case float():
                return float(value)
            case date() | time():
                return value.isoformat()
            case timedelta():
                return value.total_seconds()
            case type() | bytes() | bytearray() | memoryview():
                pass
            case _ if attrs.has(type(value)):
                return {f.name: getattr(value, f.name) for f in attrs.fields(type(value))}
            case _ if dataclasses.is_dataclass(value):
                return {f.name: getattr(value, f.name) for f in dataclasses.fields(value)}
            case _ if hasattr(value, "model_dump"):
                return _dumped(value)
            case _ if hasattr(value, "_asdict"):
                return value._asdict()
            case _ if hasattr(value, "tolist"):
                return value.tolist()
            case _ if hasattr(value, "keys"):
                return dict(value)
            case UUID() | PurePath() | Number():
                return str(value)
            case Sequence() | deque() | KeysView() | ValuesView() | ItemsView():
                if _ITEM_SIZE * len(value) > self._room:
                    self.spend(_ITEM_SIZE * len(value))
                return list(value)
            case Set():
                numbers = all(isinstance(item, int | float) for item in value)
                return sorted(value) if numbers else sorted(value, key=str)
        raise BadValue(f"of type {type(value).__name__}, which has no JSON form")


def _dumped(model: Any) -> Any:
    try:
        return model.model_dump(mode="json")
    except ValueError:  # One field has no JSON form, and the others may be worth keeping.
        if getattr(model, "__pydantic_root_model__", False):
            return model.root
        return dict(_field_by_field(model))


def _field_by_field(model: Any) -> Iterator[tuple[str, Any]]:
    for name, item in model:
        try:
            yield from model.model_dump(mode="json", include={name}).items()
        except ValueError:
            yield name, item
