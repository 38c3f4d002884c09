"""Writing Python as ruff would lay it out, at any line length from 88 to 100.

Whatever comes from a run enters the source through `identifier`, `literal` or `escaped`.
"""

import builtins
import keyword
import re
import textwrap
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from attrs import frozen

from toolstate.states.values import brief

_NARROW, _WIDE = 88, 100
_STRING = r"""f?("([^"\\]|\\.)*"|'([^'\\]|\\.)*')"""
_STRING_ITEM = re.compile(rf" *(\w+=|{_STRING}: )?{_STRING},| {{8,}}{_STRING}")


@frozen
class Field:
    """A variable in an f-string."""

    name: str


@frozen
class String:
    pieces: Sequence[str | Field]


@frozen
class Group:
    """Items in brackets: on one line if they fit, and else each on its own."""

    opening: str
    items: "Sequence[Code]"
    closing: str


@frozen
class After:
    """Code that follows `name=` or a key."""

    prefix: str
    code: "Code"


Code = str | String | Group | After


class Names:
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


def identifier(text: str) -> str:
    """`text` itself if it can name a parameter."""
    name = "".join([c if _is_plain(c) and f"_{c}".isidentifier() else "_" for c in text])
    name = unicodedata.normalize("NFKC", name)
    if name != text:
        name = re.sub("_+", "_", name).strip("_")
    if not name.isidentifier():
        name = f"value_{name}".rstrip("_")
    return f"{name}_" if keyword.iskeyword(name) or name == "__debug__" else name


def literal(value: Any) -> Code:
    match value:
        case str():
            return String([value])
        case list():
            return Group("[", list(map(literal, value)), "]")
        case dict():
            items = [After(f"{flat(literal(k))}: ", literal(v)) for k, v in value.items()]
            return Group("{", items, "}")
    return repr(value).replace("e+", "e")


def escaped(text: str, quote: str = '"') -> str:
    """For a place between quotes. Of all beyond ASCII, only letters stay as they are."""
    return "".join(
        [f"\\{c}" if c in (quote, "\\") else c if _is_plain(c) else ascii(c)[1:-1] for c in text]
    )


def quoted(text: str) -> str:
    """For a comment, in which it is never cut in two or taken for a directive."""
    return flat(literal(brief(text, 40))).replace("#", r"\x23").replace(" ", "\0")


def comment(text: str, depth: int) -> list[str]:
    return [line.replace("\0", " ") for line in wrapped(text, "    " * depth + "# ")]


def wrapped(text: str, first: str, rest: str | None = None) -> list[str]:
    room = _NARROW if text.isascii() else _NARROW * 2 // 3  # a letter may take two columns
    return textwrap.wrap(
        text,
        room,
        initial_indent=first,
        subsequent_indent=first if rest is None else rest,
        break_long_words=False,
        break_on_hyphens=False,
    )


def statement(code: Code, depth: int) -> list[str]:
    """Where a name is too long for any layout, the formatter is told to leave it."""
    indent, laid = "    " * depth, lines(code, depth)
    return [f"{indent}# fmt: off", *laid, f"{indent}# fmt: on"] if overflows(laid) else laid


def lines(code: Code, depth: int) -> list[str]:
    return list(_lines(code, "    " * depth, "", ""))


def overflows(laid: list[str]) -> bool:
    """Whether a formatter may break one of the lines. It breaks no string."""
    return any(_width(line) > _NARROW and not _STRING_ITEM.fullmatch(line) for line in laid)


def flat(code: Code) -> str:
    match code:
        case String(pieces):
            text = "".join([piece for piece in pieces if isinstance(piece, str)])
            quote = "'" if text.count('"') > text.count("'") else '"'
            if all(isinstance(piece, str) for piece in pieces):
                return quote + escaped(text, quote) + quote
            parts = [
                f"{{{piece.name}}}"
                if isinstance(piece, Field)
                else re.sub("[{}]", r"\g<0>\g<0>", escaped(piece, quote))
                for piece in pieces
            ]
            return f"f{quote}{''.join(parts)}{quote}"
        case Group(opening, items, closing):
            return opening + ", ".join(map(flat, items)) + closing
        case After(prefix, rest):
            return prefix + flat(rest)
    return code


def _lines(code: Code, indent: str, before: str, after: str) -> Iterator[str]:
    if isinstance(code, After):
        yield from _lines(code.code, indent, before + code.prefix, after)
        return
    whole, inner = f"{indent}{before}{flat(code)}{after}", indent + "    "
    if isinstance(code, Group) and code.items and _width(whole) > _NARROW:
        yield indent + before + code.opening
        for item in code.items:  # the last comma keeps a wider formatter from joining them
            yield from _lines(item, inner, "", ",")
        yield indent + code.closing + after
    elif isinstance(code, String) and _width(whole) > _WIDE:
        fits = _width(inner + flat(code)) <= _WIDE  # and then a formatter would join its parts
        yield f"{indent}{before}("
        for part in [code] if fits else _parts(code, max(20, _NARROW - len(inner) - 3)):
            yield inner + flat(part)
        yield f"{indent}){after}"
    else:
        yield whole


def _parts(string: String, room: int) -> Iterator[String]:
    """Cut after a line's end, or else after a space."""
    line: list[str | Field] = []
    used = 0
    for piece in string.pieces:
        words = [piece] if isinstance(piece, Field) else re.findall(r"\S{1,40} ?|\s", piece)
        for word in words:
            for bit in word if isinstance(word, str) and _size(word) > room else [word]:
                if line and (used + _size(bit) > room or (line[-1] == "\n" and bit != "\n")):
                    yield String(line)
                    line, used = [], 0
                line.append(bit)
                used += _size(bit)
    yield String(line)


def _size(piece: str | Field) -> int:
    """The most that it can take in a string."""
    if isinstance(piece, Field):
        return _width(piece.name) + 2
    return _width(escaped(piece)) + sum(map(piece.count, "{}"))


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum([1 + (unicodedata.east_asian_width(c) in "WF") for c in text])


def _is_plain(character: str) -> bool:
    if character.isascii():
        return character.isprintable()
    return character.isalpha() and unicodedata.is_normalized("NFKC", character)
