"""Reading the prompts of a batch from text, JSON Lines or CSV."""

import csv
import io
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from attrs import frozen

from toolstate.engine.requests.prompt import to_messages
from toolstate.states.errors import UsageError
from toolstate.states.values import MAX_SIZE, brief

_MAX_FILE = 256_000_000  # bytes
_TITLE_ROWS = 50  # that may stand above a header
_BLANKS = re.compile(r"[\s\ufeff]*")
_FENCED = re.compile(r"\s*```\w*(\n.*\n)```\s*", re.DOTALL)  # as pasted from a chat
_Found = Iterator[tuple[int, Any, Any]]  # the line, the id if there is one, and the prompt


def text_of(path: Path, encoding: str | None = None) -> str:
    """With every kind of line end as a newline."""
    with path.open("rb") as file:
        data = file.read(_MAX_FILE + 1)
    if len(data) > _MAX_FILE:
        raise UsageError(f"{path} is larger than {_MAX_FILE // 1_000_000} MB: split it")
    try:
        # JSON's rule suits any text: a BOM or zero bytes mean UTF-16 or 32, and else it is UTF-8.
        text = io.TextIOWrapper(io.BytesIO(data), encoding or json.detect_encoding(data)).read()
    except LookupError:
        raise UsageError(f"there is no text encoding named {encoding}") from None
    except UnicodeError:
        raise UsageError(
            f"{path} is not {encoding or 'UTF-8'} text: save it as UTF-8. "
            "For a file of prompts you can also name its encoding, as in --encoding cp1252"
        ) from None
    return text.removeprefix("\ufeff")


@frozen
class PromptFile:
    path: Path
    column: str = "prompt"
    id_column: str | None = None  # "id" if there is one
    encoding: str | None = None

    def read(self) -> dict[str, Any]:
        """By id, which is the prompt's place from 0 unless the file gives one."""
        text, suffix = text_of(self.path, self.encoding), self.path.suffix.lower()
        text = fenced[1] if (fenced := _FENCED.fullmatch(text)) else text
        if suffix in (".csv", ".tsv"):
            found = self._table(text)
        elif suffix in (".jsonl", ".ndjson", ".json"):
            found = self._objects(text)
        else:
            lines = enumerate(text.split("\n"), 1)
            found = ((at, None, line) for at, line in lines if not _BLANKS.fullmatch(line))
        prompts: dict[str, Any] = {}
        for line, id, prompt in found:
            id = str(len(prompts) if id is None else id).strip()
            if not id or id in prompts:
                fault = f"the id {brief(id)} is used twice" if id else "the id is empty"
                raise self._error(line, fault)
            prompts[id] = prompt.strip() if isinstance(prompt, str) else prompt
            try:
                to_messages(prompts[id])
            except UsageError as error:
                raise self._error(line, str(error)) from None
        if not prompts:
            raise UsageError(f"{self.path} holds no prompts")
        return prompts

    def _objects(self, text: str) -> _Found:
        """JSON values one after another, however they are laid out, or in one list."""
        decoder, line, at, end = json.JSONDecoder(strict=False), 1, 0, 0
        while (start := _after_blanks(text, end)) < len(text):
            line, at, first = line + text.count("\n", at, start), start, not end
            try:
                value, end = decoder.raw_decode(text, start)
            except (ValueError, RecursionError) as error:
                cause = getattr(error, "msg", "a value is too deep or too long")
                raise self._error(line, f"it is not JSON: {cause}") from None
            whole = first and isinstance(value, list) and _after_blanks(text, end) == len(text)
            for item in value if whole else [value]:
                if isinstance(item, dict):
                    yield self._record(line, {_key(name): item[name] for name in item})
                else:
                    yield line, None, item

    def _table(self, text: str) -> _Found:
        csv.field_size_limit(MAX_SIZE)
        delimiter, above, header = self._header(text)
        # A lone column has nothing to be told apart from, so no one quotes its commas.
        rows = _rows(text, delimiter if len(header) > 1 else "\x1f", strict=True)
        named = max(at for at, name in enumerate(header) if name) + 1
        line = 1
        try:
            for number, row in enumerate(rows):
                if number > above and "".join(row).strip() and list(map(_key, row)) != header:
                    if "".join(row[named:]).strip():
                        fault = f"it has too many cells: quote any that holds {delimiter!r}"
                        raise self._error(line, fault)
                    yield self._record(line, dict(zip(header, row + [""] * named, strict=False)))
                line = rows.line_num + 1
        except csv.Error as error:
            raise self._error(line, f"a quote is not closed where its cell ends: {error}") from None

    def _header(self, text: str) -> tuple[str, int, list[str]]:
        """The delimiter, the number of rows above the header, and the header."""
        found = []
        for delimiter in ",;\t|":
            with suppress(csv.Error):
                for above, row in enumerate(islice(_rows(text, delimiter), _TITLE_ROWS)):
                    if _key(self.column) in (header := list(map(_key, row))):
                        found.append((delimiter, above, header))
                        break
        if not found:
            raise UsageError(
                f"{self.path} has no column headed {self.column}: add a header row, or name the "
                f"column with --column. It begins {brief(text.strip().partition(chr(10))[0])!r}"
            )
        best = min(found, key=lambda each: (each[1], -len(each[2])))
        if best[2].count(_key(self.column)) > 1:
            raise UsageError(f"{self.path} has two columns headed {self.column}: rename one")
        return best

    def _record(self, line: int, fields: dict[str, Any]) -> tuple[int, Any, Any]:
        for name, flag in ((self.column, "--column"), (self.id_column, "--id-column")):
            if name and _key(name) not in fields:
                known = brief(", ".join(fields), 200)
                raise self._error(line, f"it has no {name}: name one of {known} with {flag}")
        id = fields.get(_key(self.id_column or "id"))
        return line, id, fields[_key(self.column)]

    def _error(self, line: int, fault: str) -> UsageError:
        return UsageError(f"{self.path}, line {line}: {fault}")


def _rows(text: str, delimiter: str, *, strict: bool = False) -> Any:
    return csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict)


def _key(name: str) -> str:
    return name.strip().casefold()


def _after_blanks(text: str, at: int) -> int:
    blanks = _BLANKS.match(text, at)
    return blanks.end() if blanks else at
