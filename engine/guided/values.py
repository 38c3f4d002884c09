"""A value and the place that it came from."""

import math
from collections.abc import Iterator
from itertools import islice
from typing import Any

from attrs import frozen

from toolstate.states.messages import Result
from toolstate.states.references import path_to
from toolstate.states.values import as_text

MOST_VALUES = 10_000  # Guided mode reads this many values of one result.


@frozen
class Value:
    data: Any
    reference: str = ""  # The path to the value, if a result holds it.
    field: str = ""  # The keys that lead to the value in that result.
    row: str = ""  # The path to the record that the value is part of.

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
    for leaf in islice(_leaves(Value(result.result, root, "", root)), MOST_VALUES):
        rows.setdefault(leaf.row, []).append(leaf)
    return list(rows.values())


def by_field(rows: list[Row]) -> dict[str, list[Value]]:
    fields: dict[str, list[Value]] = {}
    for value in (value for row in rows for value in row):
        fields.setdefault(value.field, []).append(value)
    return fields


def is_cut(result: Result) -> bool:
    return any(islice(_leaves(Value(result.result)), MOST_VALUES, None))


def _leaves(at: Value) -> Iterator[Value]:
    if isinstance(at.data, dict):
        for key, item in at.data.items():
            field = f"{at.field}.{key}".lstrip(".")
            yield from _leaves(Value(item, at.reference + path_to(key), field, at.row))
    elif isinstance(at.data, list):
        for position, item in enumerate(at.data):
            here = f"{at.reference}[{position}]"
            row = at.row if at.field and not isinstance(item, dict) else here
            yield from _leaves(Value(item, here, at.field, row))
    elif at.data not in (None, ""):
        yield at
