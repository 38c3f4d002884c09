"""Values as models write them: JSON, Python's literals, or Gemma's. Nothing is evaluated.

A library that repairs JSON would also complete a value that was cut off, which must not happen.
"""

import re
import unicodedata
from collections.abc import Iterator
from typing import Any

from toolstate.states.references import REFERENCE
from toolstate.states.values import MAX_DEPTH, loads

_SPACE = re.compile(r"(?:\s++|(?<=\s)(?://|#) [^\n]*+\n)*+")  # and comments
_QUOTE = re.compile(r"""<\|"\|>|<escape>|r?("{3}|'{3}|"|')""")
_STRING_BODIES = {
    quote: re.compile(rf"((?:[^\\{quote[0]}]++|\\.|(?!{quote}){quote[0]})*+){quote}", re.DOTALL)
    for quote in ('"', "'", '"""', "'''")
}
_ESCAPE = re.compile(
    r"\\(?:u[dD][89abAB]\w\w\\u\w{4}|u\w{4}|x[0-9a-fA-F]{2}|U[0-9a-fA-F]{8}|N\{[\w -]++\}|.)",
    re.DOTALL,
)
_ESCAPED = dict(zip("ntrbf\\/'\"\n", [*"\n\t\r\b\f\\/'\"", ""], strict=True))
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*+)(?:\.[0-9]++)?(?:[eE][-+]?[0-9]++)?")
_WORD = re.compile(r"[\w-]++")
_CONSTANTS = {"true": True, "false": False, "null": None, "none": None}


class Cursor:
    """A place in a text. Reading raises ValueError, and leaves `at` as far as it has looked."""

    def __init__(self, text: str) -> None:
        self.text, self.at = text, 0

    def skip_space(self) -> int:
        self.take(_SPACE)
        return self.at

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self.text, self.at):
            self.at = found.end()
        return found

    def accept(self, sign: str) -> bool:
        found = self.text.startswith(sign, self.skip_space())
        self.at += len(sign) * found
        return found

    def expect(self, sign: str) -> None:
        if not self.accept(sign):
            raise ValueError(f"expected {sign}")

    def items(self, closer: str) -> Iterator[None]:
        """Stops before each item of a list with commas, and ends after `closer`."""
        while not self.accept(closer):
            yield
            if not self.accept(","):
                return self.expect(closer)
        return None

    def value(self, depth: int = 0) -> Any:
        if depth > MAX_DEPTH:
            raise ValueError("nested too deeply")
        if self.accept("{"):
            return {self._key(): self.value(depth + 1) for _ in self.items("}")}
        for opener, closer in ("[]", "()"):
            if self.accept(opener):
                return [self.value(depth + 1) for _ in self.items(closer)]
        if quote := self.take(_QUOTE):
            return self._string(quote)
        if number := self.take(_NUMBER):
            return loads(number[0])
        if reference := self.take(REFERENCE):
            return reference[0]
        word = _WORD.match(self.text, self.at)
        if not word or word[0].lower() not in _CONSTANTS:
            raise ValueError("expected a value")
        self.at = word.end()
        return _CONSTANTS[word[0].lower()]

    def _key(self) -> str:
        if quote := self.take(_QUOTE):
            key = self._string(quote)
        elif word := self.take(_WORD):
            key = word[0]
        else:
            raise ValueError("expected a key")
        self.expect(":")
        return key

    def _string(self, quote: re.Match[str]) -> str:
        start = self.at
        if not quote[1]:  # between Gemma's marks nothing is escaped
            if (end := self.text.find(quote[0], start)) >= 0:
                self.at = end + len(quote[0])
                return self.text[start:end]
        elif body := self.take(_STRING_BODIES[quote[1]]):
            return body[1] if quote[0].startswith("r") else _ESCAPE.sub(_unescaped, body[1])
        self.at = len(self.text)
        raise ValueError("a string has no end")


def _unescaped(found: re.Match[str]) -> str:
    escape = found[0]
    if len(escape) == 2:
        return _ESCAPED.get(escape[1], escape)
    if escape[1] == "u":
        return str(loads(f'"{escape}"'))
    try:
        return unicodedata.lookup(escape[3:-1]) if escape[1] == "N" else chr(int(escape[2:], 16))
    except (KeyError, OverflowError):
        raise ValueError("no such character") from None
