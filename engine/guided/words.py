"""Finding values in a text, in any language. Nothing here knows what a word means."""

import re
from contextlib import suppress
from difflib import SequenceMatcher, get_close_matches
from functools import lru_cache

_MOST_QUOTES = 100
_LETTER = "[0-9A-Za-zÀ-ɏЀ-ӿ]"  # These scripts put spaces between words.
_QUOTED = re.compile(
    r"""(?<!\w)'(\S.*?)'(?!\w)|"([^"]+)"|[“„]([^“”]+)[”“]|«([^»]+)»"""
    r"|\u2018(\S.*?)\u2019(?!\w)",
    re.S,
)
NUMBER = re.compile(rf"(?<!{_LETTER})(?<!\w[-.,:/])-?[0-9]+(?:[.,][0-9]+)*+(?![-:/][0-9])")


def words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).casefold())


def terms(text: str) -> frozenset[str]:
    return frozenset(word.removesuffix("s") for word in words(text)) - {""}


@lru_cache(maxsize=4096)
def stems(text: str) -> frozenset[str]:
    """Stems match loosely, so they only rank what the model is offered or which lookup is tried."""
    return frozenset(term[:4] for term in terms(text) if len(term) > 2)


def alike(one: str, other: str) -> bool:
    """The same but for case, punctuation and a plural."""
    return len({"".join(words(each)).removesuffix("s") for each in (one, other)}) == 1


def found(value: str, text: str) -> str:
    """The text's own spelling of `value`, if it stands there whole."""
    parts = r"[\W_]{0,3}".join(map(re.escape, words(value)))
    plural = "s?" if value[-1:].isalpha() else ""
    for pattern in filter(None, (re.escape(value.strip()), parts)):
        whole = rf"(?<!{_LETTER})(?<!\w[.@_-]){pattern}(?={plural}(?!{_LETTER}|[.@_-]\w))"
        if match := re.search(whole, text, re.I):
            return match[0]
    return ""


def nearly(value: str, text: str) -> str:
    """The words of the text that the model meant to copy, if it slipped on a letter."""
    size, parts = len(value.split()), re.findall(r"[\w@-]+", text)
    spans = [" ".join(parts[at : at + size]) for at, p in enumerate(parts) if p[0] == value[:1]]
    close = [] if re.search(r"\d", value) else get_close_matches(value, spans, 1, 0.85)
    return found(value, text) or "".join(close)


def passage(value: str, text: str) -> str:
    """The stretch of the text that the model meant to copy, from its first words to its last."""
    said = words(value)
    if (whole := found(value, text)) or len(said) < 4:
        return whole
    start = found(" ".join(said[:2]), text)
    rest = text[text.index(start) :]
    end = start and found(" ".join(said[-2:]), rest)
    return end and rest[: rest.index(end) + len(end)]


def shared(value: str, text: str) -> str:
    """The longest stretch of the text, of three words or more, that `value` also has."""
    said = words(value)
    at, _, size = SequenceMatcher(None, said, words(text), False).find_longest_match()
    return found(" ".join(said[at : at + size]), text) if size > 2 else ""


@lru_cache(maxsize=1024)
def quotes(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map("".join, _QUOTED.findall(text))))[:_MOST_QUOTES]


def unquoted(text: str) -> str:
    """What the speaker says in their own voice."""
    return _QUOTED.sub("'…'", text)


def numbers(text: str) -> list[set[float]]:
    """For each number in digits, what it may mean: 1,200 has two readings."""
    mentions = []
    for digits in NUMBER.findall(text):
        readings = set()
        for point, group in (".,", ",."):
            if re.fullmatch(rf"-?\d+(\{group}\d{{3}})*(\{point}\d+)?", digits):
                with suppress(ValueError):
                    readings.add(float(digits.replace(group, "").replace(point, ".")))
        mentions.append(readings)
    return mentions


def is_code(text: str) -> bool:
    return bool(re.search(r"[0-9@]", text)) and not re.search(r"[^\W\d]{2} | [^\W\d]{2}", text)


def codes(text: str) -> list[str]:
    return list(filter(is_code, re.findall(rf"{_LETTER}+(?:[._@:-]+{_LETTER}+)*", text)))


def names(text: str) -> list[str]:
    """Runs of words with a capital. One that opens a sentence may begin with a verb."""
    runs = re.findall(r"(?:(?<=[^\W\d])|(?<=[,\d])) ((?:[A-ZÀ-ÞЀ-Я][^\W\d]+\b[ -]?)+)", text)
    return [run.strip(" -") for run in runs]


def is_name(text: str) -> bool:
    parts = text.split()
    return 0 < len(parts) < 5 and all(w[0].isupper() and not re.search(r"[\d,:]", w) for w in parts)
