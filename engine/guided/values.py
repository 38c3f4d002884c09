"""A value and the place that it came from."""

import math
from collections.abc import Iterator
from typing import Any

from attrs import frozen

from toolstate.states.messages import Result
from toolstate.states.references import path_to
from toolstate.states.values import as_text

_MOST_ITEMS, _DEEPEST = 500, 6  # that are read of a result


@frozen
class Value:
    data: Any
    reference: str = ""  # if a result holds it
    field: str = ""  # its keys in that result
    row: str = ""  # the reference to the record that it is part of

    @property
    def text(self) -> str:
        return as_text(self.data)

    @property
    def number(self) -> float | None:
        """A Decimal arrives as text."""
        try:
            return number if math.isfinite(number := float(self.text)) else None
        except ValueError:
            return None


Row = list[Value]


def rows_of(result: Result) -> list[Row]:
    """One row for each item of a list, and one for whatever stands outside lists."""
    rows: dict[str, Row] = {}
    root = f"$[{result.index}]"
    for leaf in _leaves(Value(result.result, root, "", root), _DEEPEST):
        rows.setdefault(leaf.row, []).append(leaf)
    return list(rows.values())


def _leaves(at: Value, depth: int) -> Iterator[Value]:
    if isinstance(at.data, dict):
        for key, item in list(at.data.items())[: _MOST_ITEMS if depth else 0]:
            field = f"{at.field}.{key}".lstrip(".")
            yield from _leaves(Value(item, at.reference + path_to(key), field, at.row), depth - 1)
    elif isinstance(at.data, list):
        for position, item in enumerate(at.data[: _MOST_ITEMS if depth else 0]):
            here = f"{at.reference}[{position}]"
            row = at.row if at.field and not isinstance(item, dict) else here
            yield from _leaves(Value(item, here, at.field, row), depth - 1)
    elif at.data not in (None, ""):
        yield at
