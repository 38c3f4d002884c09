"""From what a tool returned to what is recorded."""

import inspect
import re
import zlib
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from attrs import frozen

from toolstate.states.errors import BadValue
from toolstate.states.events import Outcome
from toolstate.states.messages import Image
from toolstate.states.references import path_to
from toolstate.states.values import Copier, brief, loads, to_data

_PLACEHOLDER = re.compile(r"<replaced-[0-9]+: [^<>]+>")
_NAMED = 5  # replaced values that a note names


@frozen
class Remarked:
    """A result, and text that the model should read beside it."""

    value: Any
    remark: str = ""


@frozen
class Remarking:
    """A function whose remark reaches the engine alone. Any other caller gets just the value."""

    whole: Callable[..., Awaitable[Remarked]]

    async def __call__(self, /, **arguments: Any) -> Any:
        return (await self.whole(**arguments)).value


def outcome_of(value: Any) -> Outcome:
    value, remark = (value.value, value.remark) if isinstance(value, Remarked) else (value, "")
    if _is_lazy(value):
        error = (
            f"The tool returned {_kind(value)}, so it gave no result: it must return a value, "
            "such as a list. What it did before it returned has taken effect."
        )
        return Outcome(error=error, error_type="BadValue", in_doubt=True)
    copier = _Replacer(value)
    try:
        copier.spend(len(remark))
        data = copier.copy(value)
    except BadValue as error:
        cause = f"is {error}"
    except Exception as error:  # an object's own way to give up its fields may fail
        cause = f"could not be read ({type(error).__name__})"
    else:
        note = " ".join(filter(None, [copier.note(data), remark]))
        lossy = bool(copier.lost or copier.images)
        return Outcome(data, note=note or None, images=tuple(copier.images), lossy=lossy)
    return Outcome(note=f"The tool ran, but its result {cause}. Do not run it again.", lossy=True)


def placeholders(data: Any, path: tuple[str | int, ...] = ()) -> Iterator[tuple[str, str]]:
    """The path and the text of each placeholder in JSON data."""
    if isinstance(data, str):
        if data.startswith("<replaced-") and _PLACEHOLDER.fullmatch(data):
            yield "".join(path_to(s) if isinstance(s, str) else f"[{s}]" for s in path), data
    elif isinstance(data, dict):
        for key, item in data.items():
            yield from placeholders(key, path)
            yield from placeholders(item, (*path, key))
    elif isinstance(data, list):
        for position, item in enumerate(data):
            yield from placeholders(item, (*path, position))


def data_in(text: str) -> Any:
    """The object or array that another program's tool has sent as JSON text, or else the text."""
    if text.lstrip().startswith(("{", "[")):
        with suppress(ValueError):
            return to_data(loads(text))
    return text


class _Replacer(Copier):
    """Puts a placeholder where a part of a result is an image, or has no JSON form."""

    def __init__(self, whole: Any) -> None:
        super().__init__()
        self._whole = whole
        self.lost: set[str] = set()
        self.images: list[Image] = []

    def note(self, data: Any) -> str:
        if not self.lost:
            return ""
        lost = (each for each in placeholders(data) if each[1] in self.lost)
        named = [
            f"{brief(path.lstrip('.')) or 'the top level'} ({text.partition(' ')[2][:-1]})"
            for path, text in islice(lost, _NAMED)
        ]
        more = f" and {len(self.lost) - _NAMED} more" if len(self.lost) > _NAMED else ""
        return f"The tool ran. What has no JSON form was replaced: {', '.join(named)}{more}."

    def _plain(self, value: Any) -> Any:
        number = len(self.lost) + len(self.images) + 1
        if isinstance(value, Image):
            self.spend(len(value.data))
            self.images.append(value)
            # The checksum lets a replay, and the watch for loops, tell two images apart.
            checksum = zlib.crc32(value.data.encode())
            return f"<replaced-{number}: attached image {len(self.images)}, {checksum:08x}>"
        try:
            return super()._plain(value)
        except Exception:
            if value is self._whole or self._room < 0:
                raise
        self.lost.add(placeholder := f"<replaced-{number}: {_kind(value)}>")
        return placeholder


def _is_lazy(value: Any) -> bool:
    """Whether it is work that has yet to be done, unlike an iterator such as a database cursor."""
    if isinstance(value, Iterator):
        return type(value).__module__ in ("builtins", "itertools")
    return inspect.iscoroutine(value) or inspect.isasyncgen(value)


def _kind(value: Any) -> str:
    name = re.sub(r"\W", "", type(value).__name__) or "object"
    if inspect.iscoroutine(value):
        value.close()  # or Python would warn that it was never awaited
    return f"a lazy {name} that never ran" if _is_lazy(value) else name
