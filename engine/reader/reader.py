"""Finding the words of a message that give each slot, so that the model cannot invent a value."""

import re
from collections.abc import Iterator, Sequence

from toolstate.engine.reader.dates import is_only_a_time
from toolstate.engine.reader.question import TEXT, Ask, choose, question, record, several
from toolstate.engine.reader.slots import Slot

_Taken = tuple[Slot, re.Match[str]]
MAX_MESSAGE = 4000  # A longer message is not read, since a part of it could change the rest.
_MAX_ITEMS = 20  # The items of a list that one message can give.
_LONGEST_PHRASE, _MAX_LISTED = 7, 60  # These count words: of a phrase, and of its message.
# Thai, Lao, Chinese and Japanese put no spaces between words, so each character counts as one.
_WORD = re.compile(
    r"[\u0e00-\u0eff\u3040-\u9fff]|\d+(?:[.,:]\d+)+|[^\W\u0e00-\u0eff\u3040-\u9fff]+"
)
_MARKED = re.compile(r"\d|[\w,] [A-ZÀ-ÞЀ-Я]\w")
_WITH_SYMBOLS = re.compile(r"\S*[^\s.,;:!?]")  # This keeps "+44", "-5" and "C++" whole.


def find(
    ask: Ask,
    job: str,
    slots: Sequence[Slot],
    message: str,
    asked: str | None = None,
    *,
    insist: bool = True,
) -> dict[str, list[str]]:
    """The quotes from `message` that give each slot. `asked` is what the message replies to."""
    named = {slot.name: slot for slot in slots if slot.kind}
    if not named or not _WORD.search(message):
        return {}
    # The model copies the words before it names their field. Made to name the field first, a small
    # model takes the one that was asked for, and then puts any words there. "other" is its way out.
    entry = record(copy=TEXT, field={"enum": list(dict.fromkeys([*named, "other"]))})
    most = 2 + sum(_MAX_ITEMS if slot.many else 1 for slot in named.values())
    form = "\n".join([f"New form: {job}", *(f"- {slot.line}" for slot in named.values())])
    # A small model cannot escape a double quote in its copy, as in 12 o"clock.
    original, message = message, message.replace('"', "'")
    text = f"Clerk: {asked}?\nCustomer: {message}" if asked else f"Customer: {message}"
    taken: list[_Taken] = []
    # A small model is quick to find nothing, so it must look again if there is a figure or a name.
    for least in (0, 1) if insist and _MARKED.search(message) else (0,):
        grammar = record(given=several(entry, most, least))
        if given := ask(question("find", text, grammar, after=(form, '{"given":[]}')))["given"]:
            break
    copied = [
        (named[each["field"]], each["copy"].replace('"', "'"))
        for each in given
        # A model that must find something may copy all of the message.
        if each["field"] in named and not (least and 3 < length(each["copy"]) == length(message))
    ]
    copied += [(slot, code) for slot, words in copied for code in _labelled(slot, words, message)]
    # A choice that stands in the message is asked about, even if the model has passed over it.
    unread = [slot for slot in named.values() if all(slot is not other for other, _ in copied)]
    for slot, words in [*copied, *_passed(ask, unread, message)]:
        is_passed, places = slot in unread, _free(slot, words, message, taken)
        is_converted = not (is_passed or any(_places(words, message))) and _is_value(slot, words)
        if is_converted or (is_passed and places):
            places = _free(slot, pointed_at(ask, slot, words, message), message, taken)
        taken += [(slot, place) for place in places[:1]]
    found: dict[str, list[str]] = {}
    for slot, place in taken:
        found.setdefault(slot.name, []).append(original[place.start() : place.end()])
    return found


def overlooked(ask: Ask, job: str, slot: Slot, text: str) -> str:
    """The words, if any, that give a number, a day or a choice, when nothing else is looked for."""
    if slot.choices:
        guess = choose(ask, "choice", f"Field: {slot.line}\nWords: {text}", [*slot.choices, None])
        return "" if guess is None else pointed_at(ask, slot, str(guess), text)
    # A figure is hardly ever overlooked, so here it would be part of another value.
    quotes = find(ask, job, [slot], text, insist=False).get(slot.name, [])
    words = next((each for each in quotes if not re.search(r"\d", each)), "")
    return "" if words and slot.kind == "date" and is_only_a_time(ask, words) else words


def pointed_at(ask: Ask, slot: Slot, value: str, message: str) -> str:
    """The words with no figure, if any, that give a value which the model has written itself."""
    words = list(_WORD.finditer(message))
    spans = [(a, b) for at, a in enumerate(words) for b in words[at : at + _LONGEST_PHRASE]]
    runs = [message[a.start() : b.end()] for a, b in spans if len(words) <= _MAX_LISTED]
    put = f"Customer: {message}\nWhich words say {slot.name} = {value}?"
    return str(choose(ask, "words", put, [*(run for run in runs if not re.search(r"\d", run)), ""]))


def mentions(message: str, topic: str, but: str = "") -> bool:
    """Whether a word of the message begins as one of the topic does, and as none of `but` does."""
    said, about, other = (
        {w[:4] for w in _WORD.findall(t.casefold())} for t in (message, topic, but)
    )
    return bool(said & about - other)


def is_code(text: str) -> bool:
    """Whether the text has the look of an id or an address, and not of words."""
    return bool(re.search(r"[0-9@]", text)) and not re.search(r"[^\W\d]{2} | [^\W\d]{2}", text)


def length(text: str) -> int:
    """How many words a text has."""
    return len(_WORD.findall(text))


def _labelled(slot: Slot, words: str, message: str) -> list[str]:
    """A small model copies the first code that it sees, though "PIN is 4821" names the field."""
    after = rf"\b{re.escape(slot.name.replace('_', ' '))}\W{{1,3}}(?:[^\W\d]{{1,3}} )?(\w[\w-]*)"
    codes = re.findall(after, message, re.I) if slot.kind == "text" and is_code(words) else []
    return [each for each in codes[:1] if is_code(each) and each not in words]


def _passed(ask: Ask, slots: list[Slot], message: str) -> Iterator[tuple[Slot, str]]:
    """The choices that stand in the message, each with the slot that it is meant for."""
    for choice in dict.fromkeys(c for slot in slots for c in slot.choices if isinstance(c, str)):
        if places := {p.span() for p in _places(choice, message)}:
            rivals = {slot.name: slot for slot in slots if choice in slot.choices}
            if len(places) == 1:
                lines = [f"- {slot.line}" for slot in rivals.values()]
                text = "\n".join([*lines, f"Customer: {message}", f'Which field is "{choice}"?'])
                yield rivals[choose(ask, "owner", text, rivals)], choice
            else:
                yield from ((slot, choice) for slot in rivals.values())


def _places(words: str, message: str) -> Iterator[re.Match[str]]:
    """Where the words stand in the message, as whole words."""
    whole = [*_WORD.finditer(message), *_WITH_SYMBOLS.finditer(message)]
    starts, ends = {each.start() for each in whole}, {each.end() for each in whole}
    pattern = r"\s+".join(map(re.escape, words.rstrip(".,;:!? ").split()))
    for flags in (re.NOFLAG, re.IGNORECASE):
        for match in re.finditer(pattern, message, flags):
            if match[0] and match.start() in starts and match.end() in ends:
                yield match


def _is_value(slot: Slot, words: str) -> bool:
    """Whether the model has converted or translated the words that it was to copy."""
    is_countable = slot.kind in ("integer", "number", "choice", "date") and words != slot.name
    return is_countable or (slot.kind != "text" and any(map(str.isdigit, words)))


def _free(slot: Slot, words: str, message: str, taken: list[_Taken]) -> list[re.Match[str]]:
    """Words give one value, except that a phrase such as "tonight at 8" gives a day and a time."""
    others = [at for other, at in taken if {slot.kind, other.kind} != {"date", "time"}]
    places = _places(words, message)
    return [
        p for p in places if all(at.end() <= p.start() or p.end() <= at.start() for at in others)
    ]
