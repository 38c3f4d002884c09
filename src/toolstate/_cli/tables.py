"""Reading a table from delimited text or from a workbook."""

import csv
import io
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing, suppress
from datetime import datetime, time
from itertools import islice
from pathlib import Path
from typing import Any

from attrs import frozen

from toolstate._cli.files import MAX_FILE
from toolstate.states.errors import UsageError
from toolstate.states.values import MAX_SIZE, brief

_TITLE_ROWS = 50  # So many rows may stand above a header.
_MAX_CELLS = 20_000_000
_NO_DELIMITER = "\x1f"
_Rows = Iterable[tuple[int, list[str]]]  # Each row comes with the number of its line.


@frozen
class Row:
    """A row of a table, or an object of a JSON file. `cells` has the columns' names as written."""

    place: str  # Such as "prompts.csv, line 3".
    cells: dict[str, Any]

    def name_of(self, column: str) -> str | None:
        return next((name for name in self.cells if folded(name) == folded(column)), None)

    def error(self, fault: str) -> UsageError:
        return UsageError(f"{self.place}: {fault}")


class CellError(str):
    """What a workbook shows in place of a value that it could not work out, such as #N/A."""


def folded(name: str) -> str:
    """Columns are matched whatever their case and spacing."""
    return " ".join(name.split()).casefold()


def delimited(path: Path, text: str, columns: Collection[str]) -> list[Row]:
    """The rows under the header that has all of `columns`."""
    if (found := find_header(text, columns)) is None:
        raise _no_header(path, columns, text.strip().partition("\n")[0])
    above, header, delimiter = found
    # A lone column has nothing to be told apart from, so no one quotes its commas.
    delimiter = delimiter if len(header) > 1 else _NO_DELIMITER
    try:
        rows = list(_split(path, text, delimiter, quoted=True))
    except UsageError:
        # Many programs write tab-separated text with no quoting, and then a quote is plain text.
        unclosed = re.search(rf'(^|{re.escape(delimiter)}) *"[^"\t\n]*(\t|$)', text, re.MULTILINE)
        if delimiter not in ("\t", _NO_DELIMITER) or unclosed:
            raise
        rows = list(_split(path, text, delimiter, quoted=False))
    excess = f"it has too many cells: quote any that holds {delimiter!r}"
    return list(_under(header, rows[above + 1 :], f"{path}, line", columns, excess))


def find_header(text: str, columns: Collection[str]) -> tuple[int, list[str], str] | None:
    """The number of rows above the header, the header, and the delimiter."""
    csv.field_size_limit(MAX_SIZE)
    found = []
    for delimiter in ",;\t|":
        with suppress(csv.Error):
            rows = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
            if header := _header(rows, columns):
                found.append((*header, delimiter))
    return min(found, key=lambda each: (each[0], -len(each[1])), default=None)


def workbook(path: Path, columns: Collection[str], sheet: str | None) -> list[Row]:
    """The rows of the one visible sheet that has `columns`, unless `sheet` names another."""
    sheets = _sheets(path, sheet)
    if not sheets:
        raise UsageError(f"{path} has no sheet named {sheet}")
    headers = {name: found for name, rows in sheets.items() if (found := _header(rows, columns))}
    if not headers:
        first = next((row for rows in sheets.values() for row in rows if any(row)), [])
        raise _no_header(path, columns, ", ".join(first))
    if len(headers) > 1:
        names = brief(", ".join(headers), 200)
        raise UsageError(f"{path} has several such sheets: name one of {names} with --sheet")
    ((name, (above, header)),) = headers.items()
    rows = islice(enumerate(sheets[name], 1), above + 1, None)
    return list(_under(header, rows, f"{path}, sheet {name}, row", columns))


def _header(rows: Iterable[list[str]], columns: Collection[str]) -> tuple[int, list[str]] | None:
    for above, row in enumerate(islice(rows, _TITLE_ROWS)):
        if set(map(folded, columns)) <= set(map(folded, row)):
            return above, [name.strip() for name in row]
    return None


def _no_header(path: Path, columns: Collection[str], beginning: str) -> UsageError:
    return UsageError(
        f"{path} has no header row with {', '.join(columns)}: add one, or name the columns with "
        f"--column or --template. It begins {brief(beginning, 200)!r}"
    )


def _under(
    header: list[str], rows: _Rows, place: str, columns: Collection[str], excess: str | None = None
) -> Iterator[Row]:
    """With `excess`, a row that goes on past the header is refused with those words."""
    named = {at: name for at, name in enumerate(header) if name}
    seen = Counter[str]()
    for at, name in named.items():
        seen[folded(name)] += 1
        if seen[folded(name)] > 1:
            if folded(name) in map(folded, columns):
                raise UsageError(f"{place} of the header: two columns are headed {name}")
            named[at] = f"{name} ({seen[folded(name)]})"
    headings = list(map(folded, header))
    for number, cells in rows:
        # Files that were joined repeat their header. In a lone column, such a row may be a prompt.
        if not "".join(cells).strip() or (len(named) > 1 and list(map(folded, cells)) == headings):
            continue
        cells = cells + [""] * (len(header) - len(cells))
        row = Row(f"{place} {number}", {name: cells[at] for at, name in named.items()})
        if excess and "".join(cells[max(named) + 1 :]).strip():
            raise row.error(excess)
        yield row


def _split(path: Path, text: str, delimiter: str, *, quoted: bool) -> _Rows:
    rows = csv.reader(
        io.StringIO(text),
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,
    )
    line = 1
    try:
        for row in rows:
            yield line, row
            line = rows.line_num + 1
    except csv.Error as error:
        fault = f"a quote is not closed where its cell ends: {error}"
        raise UsageError(f"{path}, line {line}: {fault}") from None


def _sheets(path: Path, wanted: str | None) -> dict[str, list[list[str]]]:
    import openpyxl

    sheets: dict[str, list[list[str]]] = {}
    cells = 0
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_FILE:
                raise UsageError(f"{path} unpacks to over {MAX_FILE // 1_000_000} MB: split it")
        with (
            warnings.catch_warnings(action="ignore"),  # They are about styles that we do not read.
            closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book,
        ):
            for sheet in book.worksheets:
                if sheet.title == wanted or (wanted is None and sheet.sheet_state == "visible"):
                    # Some programs state a sheet's size wrongly, which would hide rows.
                    sheet.reset_dimensions()
                    sheets[sheet.title] = rows = []
                    for row in sheet.iter_rows():
                        if (cells := cells + len(row) + 1) > _MAX_CELLS:
                            raise UsageError(f"{path} has over {_MAX_CELLS:,} cells: split it")
                        rows.append(list(map(_shown, row)))
    except (UsageError, PermissionError):
        raise
    except Exception as error:  # A damaged workbook can raise nearly anything.
        raise UsageError(
            f"{path} cannot be read as a workbook ({brief(str(error))}): "
            "save it again as .xlsx, with no password"
        ) from None
    return sheets


def _shown(cell: Any) -> str:
    """A cell's value as text. Dates are ISO 8601, and a number keeps its leading zeros."""
    from openpyxl.utils.escape import unescape

    match cell.value:
        case None:
            return ""
        case str(text):
            return CellError(text) if cell.data_type == "e" else unescape(text)
        case bool(value):
            return str(value).upper()
        case int(number) if re.fullmatch("0+", cell.number_format):
            return f"{number:0{len(cell.number_format)}}"
        case int(number) | float(number) if cell.number_format.endswith("%"):
            return f"{number * 100:.15g}%"
        case float(number):
            return f"{number:.15g}"  # A spreadsheet shows no more digits than these.
        case datetime() as moment if moment.time() == time():
            return str(moment.date())
        case value:
            return str(value)
