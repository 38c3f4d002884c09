"""Making the prompts of a batch from the rows of a file."""

import re
from functools import cached_property
from pathlib import Path
from typing import Any

import click
from attrs import Factory, frozen

from toolstate._cli.files import text_of
from toolstate._cli.json_rows import is_collection, json_rows
from toolstate._cli.tables import CellError, Row, delimited, find_header, workbook
from toolstate._cli.totals import is_totals
from toolstate.diagrams.text import line
from toolstate.engine.requests.prompt import to_messages
from toolstate.states.errors import UsageError
from toolstate.states.values import as_text, brief

_FENCED = re.compile(r"\s*```\w*(\n.*\n)```\s*", re.DOTALL)  # A chat puts this around a file.
_FIELD = re.compile(r"\{\{|\}\}|\{([^{}]+)\}")
# Read a line at a time, each of these would give prompts of markup.
_UNREAD = (
    *(".yaml", ".yml", ".toml", ".xml", ".html", ".htm", ".rtf", ".pdf"),
    *(".doc", ".docx", ".odt", ".pages", ".xls", ".xlsb", ".ods", ".fods", ".numbers"),
)


@frozen
class Sheet:
    """A file's prompts by id. A row that gives no id is `unnamed`, and has its place from 0."""

    prompts: dict[str, Any] = Factory(dict)
    unnamed: dict[str, None] = Factory(dict)  # An ordered set.
    carried: dict[str, dict[str, Any]] = Factory(dict)  # Each row's other cells, for the results.


@frozen
class PromptFile:
    path: Path
    column: str | None = None  # The default is "prompt".
    template: str | None = None
    id_column: str | None = None  # The default is "id", if there is one.
    sheet: str | None = None
    totals: bool | None = None
    encoding: str | None = None

    def read(self) -> Sheet:
        sheet = Sheet()
        for row in self._rows():
            id_name = self._name(row, self.id_column) if self.id_column else row.name_of("id")
            given = None if id_name is None else row.cells[id_name]
            id = str(len(sheet.prompts) if given is None else given).strip()
            if not id or id in sheet.prompts:
                raise row.error(f"the id {brief(id)} is used twice" if id else "the id is empty")
            sheet.prompts[id] = self._prompt(row)
            if given is None:
                sheet.unnamed[id] = None
            own = [id_name] if self.template else [id_name, row.name_of(self._columns[0])]
            sheet.carried[id] = {name: row.cells[name] for name in row.cells if name not in own}
        if not sheet.prompts:
            raise UsageError(f"{self.path} holds no prompts")
        return sheet

    @cached_property
    def _columns(self) -> list[str]:
        """The columns that a prompt is made of."""
        if self.template is None:
            return [self.column or "prompt"]
        if self.column:
            raise UsageError("give --column or --template, not both")
        if not (fields := [name for name in _FIELD.findall(self.template) if name]):
            raise UsageError('--template must name a column in braces, as in "Book {invoice}"')
        return list(dict.fromkeys(fields))

    def _rows(self) -> list[Row]:
        path, columns, suffix = self.path, self._columns, self.path.suffix.lower()
        if suffix in _UNREAD:
            raise UsageError(
                f"{path}: {suffix} files are not read. Save it as .xlsx, .csv, .json or plain text"
            )
        if suffix in (".xlsx", ".xlsm"):
            return self._without_totals(workbook(path, columns, self.sheet))
        if self.sheet is not None:
            raise UsageError(f"--sheet is for a workbook, and {path} is none")
        text = text_of(path, self.encoding)
        text = fenced[1] if (fenced := _FENCED.fullmatch(text)) else text
        if suffix in (".jsonl", ".ndjson", ".json"):
            return json_rows(path, text, columns, self.id_column or "id")
        lines = [(at, each.strip("\ufeff")) for at, each in enumerate(text.split("\n"), 1)]
        lines = [(at, each) for at, each in lines if each.strip()]
        if suffix in (".csv", ".tsv") or self._is_table(text, [each for _, each in lines]):
            return self._without_totals(delimited(path, text, columns))
        return [Row(f"{path}, line {at}", {columns[0]: each}) for at, each in lines]

    def _is_table(self, text: str, lines: list[str]) -> bool:
        """A spreadsheet also saves a table as .txt, with tabs between its cells."""
        if self.column or self.template or self.id_column:
            return True
        if header := find_header(text, self._columns):
            above, names, delimiter = header
            if above == 0 or (delimiter == "\t" and len(names) > 1):
                return True
        return sum("\t" in each.strip() for each in lines) >= max(2, len(lines) / 2)

    def _without_totals(self, rows: list[Row]) -> list[Row]:
        if len(rows) < 2 or self.totals is False:
            return rows
        *above, last = rows
        used = [self._name(last, column) for column in self._columns]
        no_prompt = not any(last.cells[name].strip() for name in used)
        if self.totals or no_prompt or (self.template and is_totals(last, above, used)):
            shown = line(", ".join(filter(None, last.cells.values())))
            click.echo(f"Left out as totals: {line(last.place, 200)}: {shown}", err=True)
            return above
        return rows

    def _prompt(self, row: Row) -> Any:
        def filled(field: re.Match[str]) -> str:
            if field[1] is None:
                return field[0][0]
            value = self._cell(row, field[1])
            if value is None or not (text := as_text(value).strip()):
                raise row.error(f"its {field[1]} is empty")
            return text

        if self.template:
            prompt = _FIELD.sub(filled, self.template)
        elif is_collection(prompt := self._cell(row, self._columns[0])):
            raise row.error("it has a list where one prompt belongs: give each a row of its own")
        prompt = prompt.strip() if isinstance(prompt, str) else prompt
        try:
            to_messages(prompt)
        except UsageError as error:
            raise row.error(str(error)) from None
        return prompt

    def _cell(self, row: Row, column: str) -> Any:
        if isinstance(value := row.cells[self._name(row, column)], CellError):
            raise row.error(f"its {column} is the error {value}")
        return value

    def _name(self, row: Row, column: str) -> str:
        if (name := row.name_of(column)) is None:
            flag = "--template" if self.template else "--column"
            flag = "--id-column" if column == self.id_column else flag
            known = brief(", ".join(row.cells), 200)
            raise row.error(f"it has no {column}: name one of {known} with {flag}")
        return name
