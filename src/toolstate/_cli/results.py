"""A batch's results: a row for each run, as JSON Lines, CSV or a workbook."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from toolstate._cli.status import is_paused
from toolstate.diagrams.text import count
from toolstate.engine.batch.results import Assignment
from toolstate.states.progress import progress
from toolstate.states.table import State
from toolstate.states.values import as_text

Result = dict[str, Any]

_CELL_LENGTH = 16_000  # Excel takes 32,767 units of UTF-16, and a character may need two.
# These characters command a terminal, or are not allowed in XML or UTF-8.
_UNWRITABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def result_of(assignment: Assignment) -> Result:
    run, error = assignment.run, None
    if assignment.error:
        state, error = "error", f"{type(assignment.error).__name__}: {assignment.error}"
    elif run.state in (State.DONE, State.EXHAUSTED):
        state = run.state.value
        error = ": ".join(filter(None, (run.exhausted_reason, run.error))) or None
    elif is_paused(run):
        state = "paused" if run.pending else "waiting"
    else:
        state = "unfinished"
    return {
        "id": assignment.id,
        "prompt": assignment.prompt,
        "state": state,
        "answer": run.final_result,
        "output": progress(run).output,
        "error": error,
        "pending": [each.to_dict() for each in run.pending],
        "calls": len(run.execution_history),
        "tokens": run.usage.total_tokens,
        "journal": assignment.journal and str(assignment.journal),
        "reused": assignment.reused and state != "unfinished",
    }


def with_cells(result: Result, cells: dict[str, Any]) -> Result:
    """Adds the other cells of the prompt's row. One whose name is taken gets a prefix."""
    merged = dict(result)
    for name, value in cells.items():
        while name in merged:
            name = f"input_{name}"
        merged[name] = value
    return merged


def tally(results: Sequence[Result]) -> str:
    states = Counter(each["state"] for each in results)
    parts = ", ".join(f"{number:,} {state}" for state, number in states.most_common())
    tokens = count(sum(each["tokens"] for each in results), "token")
    reused = sum(each["reused"] for each in results)
    note = f" {reused:,} reused from their journals." if reused else ""
    return f"{count(len(results), 'run')}: {parts}. {tokens}.{note}"


def as_json_lines(results: Sequence[Result]) -> str:
    return "".join(f"{json.dumps(each)}\n" for each in results)


def _as_csv(results: Sequence[Result]) -> str:
    """A spreadsheet runs a cell that looks like a formula, even a quoted one, unless an apostrophe
    leads it. Without the byte order mark, Excel would not take the file for UTF-8."""
    file = io.StringIO()
    csv.writer(file, quoting=csv.QUOTE_NONNUMERIC).writerows(
        [f"'{cell}" if re.match(r"\s*[-=+@]", str(cell)) else cell for cell in row]
        for row in _table(results)
    )
    return f"\ufeff{file.getvalue()}"


def _as_workbook(results: Sequence[Result]) -> bytes:
    """Text that is too long for a cell goes on in further columns with the same heading."""
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    book, file = Workbook(write_only=True), io.BytesIO()
    sheet = book.create_sheet("Results")

    def cell(value: str | int) -> Any:
        if isinstance(value, int) or not value:
            return None if value == "" else value
        # Excel would read _x0041_ as "A", unless its underscore is escaped in the same way.
        made = WriteOnlyCell(sheet, re.sub(r"_(?=x[0-9A-Fa-f]{4}_)", "_x005F_", value))
        made.data_type = "s"  # Otherwise text that begins with = would be a formula.
        return made

    header, *rows = _table(results)
    spans = [
        range(0, max(1, *(len(str(each)) for each in column)), _CELL_LENGTH)
        for column in zip(*rows, strict=True)
    ]
    sheet.append([cell(name) for name, span in zip(header, spans, strict=True) for _ in span])
    for row in rows:
        pairs = zip(row, spans, strict=True)
        sheet.append([cell(_piece(value, start)) for value, span in pairs for start in span])
    book.save(file)
    return file.getvalue()


def _piece(value: str | int, start: int) -> str | int:
    if isinstance(value, str):
        return value[start : start + _CELL_LENGTH]
    return "" if start else value


def _table(results: Sequence[Result]) -> Iterable[list[str | int]]:
    names = list(dict.fromkeys(name for each in results for name in each))
    yield list(map(_cell, names))
    for each in results:
        yield [_cell(each.get(name)) for name in names]


def _cell(value: Any) -> str | int:
    if type(value) is int and 0 <= value < 10**15:  # A spreadsheet would round a longer number.
        return value
    text = "" if value in (None, []) else as_text(value).replace("\r\n", "\n")
    return _UNWRITABLE.sub(lambda found: ascii(found[0])[1:-1], text)


FORMATS: dict[str, Callable[[Sequence[Result]], str | bytes]] = {
    ".csv": _as_csv,
    ".jsonl": as_json_lines,
    ".xlsx": _as_workbook,
}
