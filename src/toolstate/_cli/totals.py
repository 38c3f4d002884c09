"""Telling whether a table's last row sums up the others, without reading any word in it."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress

from toolstate._cli.tables import Row


def is_totals(last: Row, above: Sequence[Row], used: Sequence[str]) -> bool:
    """`used` names the columns that go into a prompt. A row that could be either is refused."""
    sums = [name for name in last.cells if _adds_up(last, above, name)]
    if sums and any(_stands_out(last, above, name) for name in used):
        return True
    # Two numbers often add up to a third by chance, as 10, 20 and 30 do.
    if len(above) > 2 and (suspect := next((name for name in sums if name in used), None)):
        raise last.error(
            f"its {suspect} is the sum of those above: leave the row out with --totals, "
            "or run it with --no-totals"
        )
    return False


def _adds_up(last: Row, above: Sequence[Row], name: str) -> bool:
    for point in ".,":  # Either may be the decimal mark.
        with suppress(ValueError):
            total, *parts = (_number(row.cells[name], point) for row in (last, *above))
            counts_rows = [*map(abs, parts)] == [1, 2]  # Such as and then A-3.
            if len(parts) > 1 and total and math.isclose(total, sum(parts), abs_tol=0.005):
                return not counts_rows
    return False


def _number(text: str, point: str) -> float:
    return float(re.sub(rf"[^\d{point}-]", "", text).replace(point, "."))


def _stands_out(last: Row, above: Sequence[Row], name: str) -> bool:
    """Whether the cell is empty, or has no digit though every one above it has."""
    digits = [any(map(str.isdigit, row.cells[name])) for row in (last, *above)]
    return not last.cells[name].strip() or (not digits[0] and all(digits[1:]))
