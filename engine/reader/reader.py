"""Finding the words of a message that give each slot, so that the model cannot invent a value."""

import re
from collections.abc import Sequence

from toolstate.engine.reader.question import Ask, Schema, question, record
from toolstate.engine.reader.slots import Slot

MAX_MESSAGE = 4000  # A longer message is not read, since a part of it could change the rest.
_MAX_LISTED = 15_000  # The characters of all the quotes that one grammar may list.
_MAX_WORDS = 10  # The words of a listed quote.
_MAX_ITEMS = 20  # The items of a list that one message can give.
# Thai, Lao, Chinese and Japanese put no spaces between words, so each character counts as one.
_WORD = re.compile(
    r"[\u0e00-\u0eff\u3040-\u9fff]|\d+(?:[.,:]\d+)+|[^\W\u0e00-\u0eff\u3040-\u9fff]+"
)
_WITH_SYMBOLS = re.compile(r"\S*[^\s.,;:!?]")  # This keeps "+44", "-5" and "C++" whole.


def find(
    ask: Ask, job: str, slots: Sequence[Slot], message: str, asked: str | None = None
) -> dict[str, list[str]]:
    """The quotes from `message` that give each slot. `asked` names the slot that was asked for."""
    slots = [slot for slot in slots if slot.kind]
    if not slots or not _WORD.search(message):
        return {}
    # A value that is to be converted must be one of the listed quotes, or the model would convert
    # it itself. Text is free and is looked up afterwards, so that invented text is simply dropped.
    listed, free = {"$ref": "#/$defs/quote"}, {"type": ["string", "null"]}
    entries = [record(**{slot.name: free if slot.kind == "text" else listed}) for slot in slots]
    most = sum(_MAX_ITEMS if slot.many else 1 for slot in slots)
    given = {"type": "array", "items": {"anyOf": entries}, "maxItems": most}
    choices = [each for slot in slots for each in slot.choices if isinstance(each, str)]
    if any(_located(each, message) for each in choices):
        given["minItems"] = 1  # A small model is quick to say that a message gives nothing.
    grammar = record(given=given)
    # A model that has begun to write a field with no value needs a way out, or it takes any words.
    grammar["$defs"] = {"quote": {"anyOf": [_quotes(message), {"enum": [None, ""]}]}}
    lines = [f"New form: {job}", *(f"- {slot.line}" for slot in slots), ""]
    if asked:
        lines.append(f"Clerk: {asked}?")
    text = "\n".join([*lines, f"Customer: {message}"])
    found: dict[str, list[str]] = {}
    for entry in ask(question("find", text, grammar))["given"]:
        for name, words in entry.items():
            if words and (quote := _located(words, message)):
                found.setdefault(name, []).append(quote)
    return found


def mentions(message: str, topic: str) -> bool:
    """Whether a word of the message begins as one of the topic does. A small model cannot tell."""
    stems = [{word[:4] for word in _WORD.findall(each.casefold())} for each in (message, topic)]
    return bool(stems[0] & stems[1])


def _edges(message: str) -> tuple[list[int], list[int]]:
    """Where a quote may start, and where it may end."""
    words = [*_WORD.finditer(message), *_WITH_SYMBOLS.finditer(message)]
    return sorted({each.start() for each in words}), sorted({each.end() for each in words})


def _quotes(message: str) -> Schema:
    """The grammar of a run of the message's words. A long message gets free text instead."""
    starts, ends = _edges(message)
    quotes: dict[str, None] = {}
    size = 0
    for start in starts:
        for end in [end for end in ends if end > start][:_MAX_WORDS]:
            quotes[message[start:end]] = None
            size += end - start
        if size > _MAX_LISTED:
            return {"type": "string"}
    return {"type": "string", "enum": list(quotes)}


def _located(words: str, message: str) -> str | None:
    """The words as the message spells them, if they are whole words of it."""
    starts, ends = _edges(message)
    pattern = r"\s+".join(map(re.escape, words.rstrip(".,;:!? ").split()))
    for flags in (re.NOFLAG, re.IGNORECASE):
        for match in re.finditer(pattern, message, flags):
            if match[0] and match.start() in starts and match.end() in ends:
                return match[0]
    return None
