"""Writing names, values and comments as Python source. Ruff lays the source out.

Whatever comes from a run enters the source through `identifier`, `literal` or `escaped`, so that
it stays data.
"""

import builtins
import keyword
import re
import subprocess
import sys
import textwrap
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

from attrs import frozen

from toolstate.states.errors import ToolstateError
from toolstate.states.values import brief

_WIDTH = 88  # This is the length of a line in Ruff's default style.


@frozen
class Variable:
    """A variable in an f-string."""

    name: str


class Identifiers:
    """Gives out names that hide no other."""

    def __init__(self, taken: Iterable[str]) -> None:
        self._taken = {*taken, *dir(builtins), "l", "I", "O"}
        self._counts: dict[str, int] = {}

    def new(self, *wishes: str) -> str:
        """The first wish that is free, or else the last with a number."""
        names = [identifier(wish) for wish in wishes]
        name = next((name for name in names if name not in self._taken), names[-1])
        while name in self._taken:
            number = self._counts[names[-1]] = self._counts.get(names[-1], 1) + 1
            name = f"{names[-1].rstrip('_')}_{number}"
        self._taken.add(name)
        return name


def formatted(source: str) -> str:
    # Ruff has no Python interface. -P keeps a ruff.py in the working folder from being run.
    command = [sys.executable, "-P", "-m", "ruff", "format", "--isolated", "--no-cache", "-"]
    done = subprocess.run(command, input=source, capture_output=True, encoding="utf-8")
    if done.returncode:
        raise ToolstateError(f"Ruff could not format the routine: {brief(done.stderr, 500)}")
    return done.stdout


def identifier(text: str) -> str:
    """`text` itself if it can name a parameter, and otherwise the nearest name that can."""
    name = "".join([c if _is_plain(c) and f"_{c}".isidentifier() else "_" for c in text])
    name = unicodedata.normalize("NFKC", name)
    if name != text:
        name = re.sub("_+", "_", name).strip("_")
    if not name.isidentifier():
        name = f"value_{name}".rstrip("_")
    return f"{name}_" if keyword.iskeyword(name) or name == "__debug__" else name


def literal(value: Any) -> str:
    match value:
        case str():
            return string([value])
        case list():
            return f"[{', '.join(map(literal, value))}]"
        case dict():
            return "{" + ", ".join([f"{literal(k)}: {literal(v)}" for k, v in value.items()]) + "}"
    return repr(value)


def string(pieces: Sequence[str | Variable]) -> str:
    """A string literal, which is an f-string if there is a variable among the pieces."""
    texts = [piece for piece in pieces if isinstance(piece, str)]
    if len(texts) == len(pieces):
        return f'"{escaped("".join(texts))}"'
    parts = [
        f"{{{piece.name}}}"
        if isinstance(piece, Variable)
        else escaped(piece).replace("{", "{{").replace("}", "}}")
        for piece in pieces
    ]
    return f'f"{"".join(parts)}"'


def escaped(text: str) -> str:
    """Text for a place between double quotes. Beyond ASCII, only letters stay as they are."""
    return "".join(
        [f"\\{c}" if c in '"\\' else c if _is_plain(c) else ascii(c)[1:-1] for c in text]
    )


def quoted(text: str) -> str:
    """Text for a comment, where it must not be cut in two or be taken for a directive."""
    return literal(brief(text, 40)).replace("#", r"\x23").replace(" ", "\0")


def comment(text: str, indent: str) -> list[str]:
    return [line.replace("\0", " ") for line in wrapped(text, f"{indent}# ", f"{indent}# ")]


def wrapped(text: str, first: str, rest: str) -> list[str]:
    """The lines of a comment or a docstring, which Ruff does not wrap."""
    return textwrap.wrap(
        text,
        _WIDTH,
        initial_indent=first,
        subsequent_indent=rest,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _is_plain(character: str) -> bool:
    if character.isascii():
        return character.isprintable()
    return character.isalpha() and unicodedata.is_normalized("NFKC", character)
