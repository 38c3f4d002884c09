"""What all records share."""

from typing import Any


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
