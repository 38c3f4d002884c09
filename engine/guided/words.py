"""Finding values in a text, in any language. Nothing here knows what a word means."""

import re
from contextlib import suppress
from functools import lru_cache

from toolstate.engine.reader.reader import is_code

_MOST_QUOTES = 100
_LETTER = "[0-9A-Za-zÀ-ɏЀ-ӿ]"  # These scripts put spaces between words.
_CAPITAL = r"[A-ZÀ-ÞЀ-Я][^\W\d]+\b"
_QUOTED = re.compile(
    r"""(?<!\w)'(\S.*?)'(?!\w)|"([^"]+)"|[“„]([^“”]+)[”“]|«([^»]+)»"""
    r"|\u2018(\S.*?)\u2019(?!\w)",
    re.S,
)
_NUMBER = re.compile(rf"(?<!{_LETTER})(?<!\w[-.,:/])-?[0-9]+(?:[.,][0-9]+)*+(?![-:/][0-9])")


def words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).casefold())


def terms(text: str) -> frozenset[str]:
    return frozenset(word.removesuffix("s") for word in words(text)) - {""}


@lru_cache(maxsize=4096)
def stems(text: str) -> frozenset[str]:
    return frozenset(term[:4] for term in terms(text) if len(term) > 2)


def alike(one: str, other: str) -> bool:
    """The same but for case, punctuation and a plural."""
    return len({"".join(words(each)).removesuffix("s") for each in (one, other)}) == 1


def found(value: str, text: str) -> str:
    """The text's own spelling of `value`, if it stands there whole."""
    return match[0] if (match := place(value, text)) else ""


def place(value: str, text: str) -> re.Match[str] | None:
    parts = r"[\W_]{0,3}".join(map(re.escape, words(value)))
    plural = "s?" if value[-1:].isalpha() else ""
    for pattern in filter(None, (re.escape(value.strip()), parts)):
        whole = rf"(?<!{_LETTER})(?<!\w[.@_-]){pattern}(?={plural}(?!{_LETTER}|[.@_-]\w))"
        if match := re.search(whole, text, re.I):
            return match
    return None


@lru_cache(maxsize=1024)
def quotes(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map("".join, _QUOTED.findall(text))))[:_MOST_QUOTES]


def unquoted(text: str) -> str:
    """What the speaker says in their own voice."""
    return _QUOTED.sub("'…'", text)


def numbers(text: str) -> set[float]:
    """What the numbers in digits may mean. 1,200 has two readings."""
    readings = set()
    for digits in _NUMBER.findall(text):
        for point, group in (".,", ",."):
            if re.fullmatch(rf"-?\d+(\{group}\d{{3}})*(\{point}\d+)?", digits):
                with suppress(ValueError):
                    plain = digits.replace(group, "").replace(point, ".")
                    readings.add(float(plain) if "." in plain else int(plain))
    return readings


def spelt(number: float, text: str) -> str:
    """The figures in which the text gives a number, if it does."""
    return next((each for each in _NUMBER.findall(text) if number in numbers(each)), "")


def codes(text: str) -> list[str]:
    return list(filter(is_code, re.findall(rf"{_LETTER}+(?:[._@:-]+{_LETTER}+)*", text)))


def is_address(text: str) -> bool:
    """Whether the text has the form of an email address or a phone number."""
    return bool(re.fullmatch(r"\S+@\S+|(?!\d{4}-\d\d-\d\d)[+(\d][\d ()./-]{3,}", text))


def is_name(text: str, within: str) -> bool:
    """Whether the words name someone, and are no description such as "Ida's driver"."""
    owners = re.findall(r"(\w+)['\u2019]s\b", within)
    is_bare = " " not in text or all(each[0].isupper() for each in text.split())
    return is_bare and not any(found(each, text) for each in owners)


def names(text: str) -> list[str]:
    """The runs of words that have a capital, though they open no sentence."""
    return re.findall(rf"(?<=[\w,]) ({_CAPITAL}(?: {_CAPITAL})*)", text)


def label(code: str, text: str) -> frozenset[str]:
    """The word before a code, or before the list that it is in. It may say what the code is of."""
    like = re.sub(r"\d+", r"\\d+", re.sub(r"[^\W\d]", r"[A-Z]", re.escape(code)))
    listed = rf"(?:{like}\W+(?:[^\W\d]{{1,3}} )?){{0,20}}" if code[:1].isupper() else ""
    before = re.search(rf"(\w+)\W+{listed}{re.escape(code)}", text)
    return stems(before[1] if before else "")
