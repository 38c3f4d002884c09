"""Keeping chosen values out of a journal.

Every field of every event is searched, unless a table here or its type says otherwise. So a new
type of event is covered from the start.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import Enum
from typing import Any, Literal, get_args, get_origin

import attrs

from toolstate.states import events as ev
from toolstate.states.errors import UsageError
from toolstate.states.messages import Image
from toolstate.states.values import dumps

Secret = str | int | re.Pattern[str]
Secrets = Secret | Iterable[Secret]
Span = tuple[int, int]

PLACEHOLDER = re.compile(r"\[redacted-[0-9]+\]")

# These fields hold the format's own words and ids, which a reader and a replay depend on.
_KEPT = {"error_type", "Transitioned.reason", "Entered.reason", "FormState.confirming"}
_KEPT |= {"Started.seed", "Write.key", "repeats"}
# These fields are kept if they hold the name of a tool, phase or signal that is declared.
_NAMES = {"name", "tool", "tools", "private", "form", "signal"}
_NAMES |= {"phase", "next_phase", "sources", "dest"}
# A short secret can be found from a digest by trying every value, so these are always hidden.
_DIGESTS = {"Consulted.key", "FormState.bound"}
_DIGEST_OF_AN_OPTION = re.compile("sha256:[0-9a-f]+")
# These are digests of the run's id. They are kept with it, unless that id holds a secret.
_DIGESTS_OF_THE_ID = {"Pending.id", "Decided.id"}
_RANDOM_ID = re.compile("[0-9a-f]{24}")
# These hold what a server wants back: digests of the conversation, and thoughts that it encrypted.
_DROPPED = {"native", "signature"}
# These may quote text that the journal holds nowhere else, such as the message of an exception.
_FAULTS = {"error", "detail", "note", "problem", "rejection"}

# The engine marks a cut with an ellipsis, which quoting may escape. Some libraries use three dots.
_CUT = re.compile(r" ?(?:(?P<ours>…|\\+u2026)|\.\.\.) ?")
_SURE_LENGTH = 4  # A shorter piece counts only at a cut of ours, and if it is no part of a word.
_CONTEXT = 30  # This many characters before a cut identify the text that was cut.


def redacted(events: Sequence[ev.Event], secrets: Secrets) -> Sequence[ev.Event]:
    """A run's events without `secrets`. Equal values get equal placeholders."""
    if not (patterns := patterns_of(secrets)):
        return events
    redactor = _Redactor(patterns, _declared_names(events), events[0].run_id)
    # The first pass finds the whole secrets, so that the second can tell their pieces.
    for event in events:
        redactor.record(event, redactor.study)
    header, *rest = [redactor.record(event, redactor.hide) for event in events]
    return [attrs.evolve(header, redacted=True), *rest]


def patterns_of(secrets: Secrets) -> list[str | re.Pattern[str]]:
    """Each secret as a text or as a compiled pattern."""
    alone = isinstance(secrets, str | bytes) or not isinstance(secrets, Iterable)
    given: Any = [secrets] if alone else secrets
    patterns: list[str | re.Pattern[str]] = []
    for secret in given:
        if isinstance(secret, re.Pattern) and isinstance(secret.pattern, str):
            patterns.append(secret)
        elif type(secret) is int or (isinstance(secret, str) and secret):
            patterns.append(str(secret))
        else:
            raise UsageError(
                "redact takes texts that are not empty, whole numbers and compiled patterns, "
                f"and was given {'an empty text' if secret == '' else type(secret).__name__}"
            )
    return patterns


def _declared_names(events: Sequence[ev.Event]) -> set[str]:
    names = {each.tool for each in events if isinstance(each, ev.CallStarted | ev.CallAnswered)}
    for event in events:
        if isinstance(event, ev.Configured):
            names.update(each.name for each in event.specs)
            if workflow := event.workflow:
                names.update(each.name for each in workflow.phases)
                names.update(each.name for each in workflow.moves if each.name)
    return names


class _Redactor:
    def __init__(self, secrets: list[str | re.Pattern[str]], names: set[str], run_id: str) -> None:
        self._names = names
        self._patterns = [each for each in secrets if not isinstance(each, str)]
        self._has_patterns = bool(self._patterns)
        texts = [each for each in secrets if isinstance(each, str)]
        self._known = {form for text in texts for form in _spellings(text)}
        self._patterns += [re.compile(re.escape(form)) for form in self._known]
        found = self._found(run_id)
        # A part of an id that the engine made up can match a secret only by chance.
        if (0, len(run_id)) in found or (found and not _RANDOM_ID.fullmatch(run_id)):
            self._kept, self._digests = _KEPT, _DIGESTS | _DIGESTS_OF_THE_ID
        else:
            self._kept, self._digests = _KEPT | _DIGESTS_OF_THE_ID | {"run_id"}, _DIGESTS
        self._texts: set[str] = set()
        self._numbers: dict[str, int] = {}

    def record(self, record: Any, change: Callable[[str, str], str]) -> Any:
        """A copy of an event or a part of one. `change` gets each text, and its field's name."""
        if isinstance(record, Image):
            return record
        changes: dict[str, Any] = {}
        for field in attrs.fields(type(record)):
            name = field.name
            place = f"{type(record).__name__}.{name}"
            if name in _DROPPED:
                changes[name] = None
            elif field.init and not self._kept & {name, place} and not _is_literal(field.type):
                value = getattr(record, name)
                if field.type is Any or isinstance(value, dict):
                    changes[name] = _data(value, place, change)
                else:
                    changes[name] = self._field(value, place, change)
        return attrs.evolve(record, **changes)

    def _field(self, value: Any, place: str, change: Callable[[str, str], str]) -> Any:
        if attrs.has(type(value)):
            return self.record(value, change)
        if isinstance(value, tuple | list):
            return type(value)(self._field(item, place, change) for item in value)
        if not isinstance(value, str) or isinstance(value, Enum):
            return value
        if value in self._names and place.partition(".")[2] in _NAMES:
            return value
        return change(value, place)

    def study(self, text: str, place: str) -> str:
        if place not in self._digests:
            self._texts.add(text)
            found = self._found(text)
            for start, end in _merged(found):
                self._placeholder(text[start:end])
            for secret in {text[start:end] for start, end in found} - self._known:
                # A pattern that matches a value need not match that value as it is quoted.
                quoted = _spellings(secret) - self._known - {secret}
                self._patterns += [re.compile(re.escape(form)) for form in quoted]
                self._known |= {secret, *quoted}
        return text

    def hide(self, text: str, place: str) -> str:
        if (text and place in self._digests) or (
            place == "Configured.adapter" and _DIGEST_OF_AN_OPTION.fullmatch(text)
        ):
            return self._placeholder(text)
        spans = self._found(text)
        for cut in _CUT.finditer(text):
            spans += self._pieces(text, cut)
            if cut["ours"] and self._has_patterns and place.partition(".")[2] in _FAULTS:
                spans += self._unvouched(text, cut)
        pieces, position = [], 0
        for start, end in _merged(spans):
            pieces += [text[position:start], self._placeholder(text[start:end])]
            position = end
        return "".join(pieces) + text[position:]

    def _found(self, text: str) -> list[Span]:
        return [
            hit.span() for pattern in self._patterns for hit in pattern.finditer(text) if hit[0]
        ]

    def _pieces(self, text: str, cut: re.Match[str]) -> Iterator[Span]:
        """The start of a secret that stops at the cut, and the end of one that begins there."""
        start, end, ours = cut.start(), cut.end(), bool(cut["ours"])
        for secret in self._known:
            reach = len(secret) + 1
            if size := _overlap(text[max(0, start - reach) : start], secret, ours):
                yield start - size, start
            if size := _overlap(text[end : end + reach][::-1], secret[::-1], ours):
                yield end, end + size

    def _unvouched(self, text: str, cut: re.Match[str]) -> list[Span]:
        """A pattern cannot match half a secret. So unless the journal has the whole of what was
        cut, nothing shows where a secret may begin, and all that comes before the cut is hidden."""
        context = text[max(0, cut.start() - _CONTEXT) : cut.start()]
        uncut = re.compile(f"{re.escape(context)}(?!{_CUT.pattern})")
        if not context or any(uncut.search(each) for each in self._texts):
            return []
        return [(0, cut.start())]

    def _placeholder(self, value: str) -> str:
        return f"[redacted-{self._numbers.setdefault(value, len(self._numbers) + 1)}]"


def _is_literal(kind: Any) -> bool:
    """Whether a field holds one of a few fixed words, or else None."""
    return Literal in (get_origin(kind), *map(get_origin, get_args(kind)))


def _data(value: Any, place: str, change: Callable[[str, str], str]) -> Any:
    match value:
        case dict():
            return {change(key, place): _data(item, place, change) for key, item in value.items()}
        case list():
            return [_data(item, place, change) for item in value]
        case bool() | None:
            return value
    changed = change(str(value), place)
    return value if changed == str(value) else changed


def _spellings(text: str) -> set[str]:
    """Answers and errors quote a value, or a quotation of it, and may put it on one line."""
    forms = {text, " ".join(text.split()) or text}
    for _ in range(2):
        forms |= {quote(form)[1:-1] for form in forms for quote in (repr, dumps, json.dumps)}
    return forms


def _overlap(text: str, secret: str, is_our_cut: bool) -> int:
    """How many characters at the end of `text` are the start of `secret`."""
    start = -1
    while (start := text.find(secret[0], start + 1)) >= 0:
        piece, in_a_word = text[start:], text[start - 1 : start].isalnum()
        if secret.startswith(piece) and (
            len(piece) >= _SURE_LENGTH or (is_our_cut and not in_a_word)
        ):
            return len(piece)
    return 0


def _merged(spans: list[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start < merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged
