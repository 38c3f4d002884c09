"""What all records share."""

from enum import Enum
from typing import Any

import attrs


class Record:
    """Fields also read as items: `entry["result"]`."""

    __slots__ = ()
    __iter__ = None  # or a loop would ask for the items 0, 1, ...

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
        case dict():
            return {key: plain(item) for key, item in value.items()}
        case list() | tuple():
            return [plain(item) for item in value]
    return value
