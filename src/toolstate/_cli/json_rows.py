"""Reading the rows of a batch from JSON or JSON Lines."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from toolstate._cli.tables import Row
from toolstate.states.errors import UsageError
from toolstate.states.values import brief

_BLANKS = re.compile(r"[\s\ufeff]*")


def json_rows(path: Path, text: str, columns: Collection[str], id_column: str) -> list[Row]:
    """A value that is no object is a bare prompt, and becomes a row with the first of `columns`."""
    column = next(iter(columns))

    def row(place: str, item: Any) -> Row:
        return Row(place, item if isinstance(item, dict) else {column: item})

    values = list(_values(path, text))
    if len(values) != 1:
        return [row(*each) for each in values]
    place, whole = values[0]
    if isinstance(whole, dict):
        lone = Row(place, whole)
        name = next(iter(whole)) if len(whole) == 1 else lone.name_of(column)
        if name is not None and is_collection(whole[name]):  # Such as {"prompts": [...]}.
            whole = whole[name]
        elif path.suffix.lower() == ".json" and not any(map(lone.name_of, [*columns, id_column])):
            by_id = {id: row(f"{path}, key {brief(id)}", item) for id, item in whole.items()}
            return [Row(each.place, {id_column: id} | each.cells) for id, each in by_id.items()]
    if isinstance(whole, list):
        return [row(f"{path}, item {number}", item) for number, item in enumerate(whole, 1)]
    return [row(place, whole)]


def is_collection(value: Any) -> bool:
    """Whether it is a list of prompts or of rows, and not the messages of one conversation."""
    return isinstance(value, list) and not any(
        isinstance(item, dict) and "role" in item and "content" in item for item in value
    )


def _values(path: Path, text: str) -> Iterator[tuple[str, Any]]:
    """JSON values one after another, however they are laid out, each with its place."""
    decoder, line, at, end = json.JSONDecoder(strict=False, object_pairs_hook=_object), 1, 0, 0
    while (blanks := _BLANKS.match(text, end)) and (start := blanks.end()) < len(text):
        line, at = line + text.count("\n", at, start), start
        try:
            value, end = decoder.raw_decode(text, start)
        except UsageError as error:
            raise UsageError(f"{path}, line {line}: {error}") from None
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", "a value is too deep or too long")
            raise UsageError(f"{path}, line {line}: it is not JSON: {cause}") from None
        yield f"{path}, line {line}", value


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise UsageError(f"the key {brief(key)} is used twice")
    return found
