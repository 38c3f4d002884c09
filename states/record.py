"""What all records share."""

from collections.abc import Callable
from datetime import datetime
from enum import Enum
from typing import Any, TypeVar

import attrs

T = TypeVar("T")


class Record:
    """Fields also read as items: `entry["result"]`."""

    __slots__ = ()
    __iter__ = None  # Without this, a loop would ask for the items 0, 1 and so on.

    def __getitem__(self, name: str) -> Any:
        if name not in self:
            raise KeyError(name)
        return getattr(self, name)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and not name.startswith("_") and hasattr(self, name)

    def get(self, name: str, default: Any = None) -> Any:
        return getattr(self, name) if name in self else default

    def to_dict(self) -> dict[str, Any]:
        """A copy that is JSON data."""
        cls: Any = type(self)
        return {each.name: plain(self[each.name]) for each in attrs.fields(cls) if each.init}


def plain(value: Any) -> Any:
    """A copy of records and JSON data, as JSON data alone."""
    match value:
        case Record():
            return value.to_dict()
        case Enum():
            return value.value
        case datetime():
            return value.isoformat()
        case dict():
            return {key: plain(item) for key, item in value.items()}
        case list() | tuple():
            return [plain(item) for item in value]
    return value


def copied(data: Any) -> Any:
    """A copy of JSON data."""
    kind = type(data)
    if kind is dict:
        return {key: copied(item) for key, item in data.items()}
    return [copied(item) for item in data] if kind is list else data


def copied_on_reading(*names: str) -> Callable[[type[T]], type[T]]:
    """Make these fields give a copy each time that they are read.

    States share their records with one another and with the user's guards. Without the copy, an
    edit would change them all, and make a run differ from its journal.
    """

    def guarded(slot: Any) -> property:
        return property(lambda record: copied(slot.__get__(record)), slot.__set__)

    def decorate(cls: type[T]) -> type[T]:
        for name in names:
            setattr(cls, name, guarded(getattr(cls, name)))
        return cls

    return decorate
