"""Whether present data is what a journal recorded, which may have been redacted."""

from collections.abc import Iterable
from typing import Any

from toolstate.engine.journal.redaction import PLACEHOLDER


def fits(recorded: Any, present: Any, *, placeholders: bool) -> bool:
    """Whether two pieces of JSON data are equal, if need be with a placeholder as any value."""
    pairs: Iterable[tuple[Any, Any]]
    match recorded, present:
        case dict(), dict() if recorded.keys() == present.keys():
            pairs = [(item, present[key]) for key, item in recorded.items()]
        case dict(), dict() if len(recorded) == len(present):  # a key may be a placeholder
            pairs = zip([*recorded, *recorded.values()], [*present, *present.values()], strict=True)
        case list(), list() if len(recorded) == len(present):
            pairs = zip(recorded, present, strict=True)
        case str(), str() | int() | float() if placeholders and PLACEHOLDER.search(recorded):
            return _text_fits(recorded, str(present))
        case _:
            return bool(recorded == present) and (type(recorded) is bool) == (type(present) is bool)
    return all(fits(*pair, placeholders=placeholders) for pair in pairs)


def _text_fits(recorded: str, present: str) -> bool:
    # A regular expression with many wildcards could take exponential time to fail.
    head, *middle, tail = PLACEHOLDER.split(recorded)
    position = len(head)
    for piece in middle:
        if (found := present.find(piece, position)) < 0:
            return False
        position = found + len(piece)
    return present.startswith(head) and present[position:].endswith(tail)
