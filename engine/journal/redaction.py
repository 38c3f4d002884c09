"""Keeping chosen values out of a journal."""

import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

import attrs

from toolstate.states import events as ev
from toolstate.states.errors import UsageError
from toolstate.states.messages import Image
from toolstate.states.values import dumps
from toolstate.states.workflow import MoveSpec, PhaseSpec

Secret = str | int | re.Pattern[str]
Secrets = Secret | Iterable[Secret]

PLACEHOLDER = re.compile(r"\[redacted-[0-9]+\]")

# These fields hold the format's own words and ids, which a reader and a replay depend on.
_KEPT = {"type", "role", "stop_reason", "trigger", "effect", "broken_rule", "error_type"}
_KEPT |= {"run_id", "within"}
_KEPT_IN: dict[type, set[str]] = {
    ev.Pending: {"id", "reason"},
    ev.Decided: {"id"},
    ev.Consulted: {"key"},
    ev.Moved: {"reason"},
    ev.Replied: {"origin", "next_phase"},
    ev.Entered: {"phase", "cause", "reason"},
    PhaseSpec: {"name", "tools"},
    MoveSpec: {"sources", "dest", "kind", "tool"},
    Image: {"data", "media_type"},
}


def redacted(events: Sequence[ev.Event], secrets: Secrets) -> Sequence[ev.Event]:
    """A run's events without `secrets`. Equal values get equal placeholders."""
    if not (patterns := patterns_of(secrets)):
        return events
    tools = {spec.name for each in events if isinstance(each, ev.Configured) for spec in each.specs}
    tools |= {each.tool for each in events if isinstance(each, ev.CallStarted)}
    header, *rest = map(_Redactor(patterns, tools).record, events)
    return [attrs.evolve(header, redacted=True), *rest]


def patterns_of(secrets: Secrets) -> list[re.Pattern[str]]:
    patterns = []
    alone = isinstance(secrets, str | bytes) or not isinstance(secrets, Iterable)
    given: Any = [secrets] if alone else secrets
    for secret in given:
        if isinstance(secret, re.Pattern) and isinstance(secret.pattern, str):
            patterns.append(secret)
        elif type(secret) is int or (isinstance(secret, str) and secret):
            # Answers and error messages quote a value, and may escape parts of it.
            text = str(secret)
            forms = {text, *(quote(text)[1:-1] for quote in (repr, dumps, json.dumps))}
            patterns += [re.compile(re.escape(form)) for form in forms]
        else:
            raise UsageError(
                "redact takes texts that are not empty, whole numbers and compiled patterns, "
                f"and was given {'an empty text' if secret == '' else type(secret).__name__}"
            )
    return patterns


@attrs.define
class _Redactor:
    patterns: list[re.Pattern[str]]
    tools: set[str]
    _numbers: dict[str, int] = attrs.field(factory=dict)

    def record(self, record: Any) -> Any:
        changes: dict[str, Any] = {}
        for field in attrs.fields(type(record)):
            name, value = field.name, getattr(record, field.name)
            if not field.init or name in _KEPT or name in _KEPT_IN.get(type(record), ()):
                continue
            if attrs.has(type(value)):
                changes[name] = self.record(value)
            elif isinstance(value, tuple):
                changes[name] = tuple(map(self.record, value))
            elif name in ("name", "tool") and value in self.tools:
                continue
            elif field.type is Any or isinstance(value, str | dict):
                changes[name] = self._data(value)
        return attrs.evolve(record, **changes)

    def _data(self, value: Any) -> Any:
        match value:
            case dict():
                return {self._text(key): self._data(item) for key, item in value.items()}
            case list():
                return [self._data(item) for item in value]
            case bool() | None:
                return value
            case str():
                return self._text(value)
        hidden = self._text(str(value))
        return value if hidden == str(value) else hidden

    def _text(self, text: str) -> str:
        found = [m.span() for pattern in self.patterns for m in pattern.finditer(text) if m[0]]
        spans: list[list[int]] = []
        for start, end in sorted(found):
            if spans and start < spans[-1][1]:
                spans[-1][1] = max(end, spans[-1][1])
            else:
                spans.append([start, end])
        pieces, position = [], 0
        for start, end in spans:
            number = self._numbers.setdefault(text[start:end], len(self._numbers) + 1)
            pieces += [text[position:start], f"[redacted-{number}]"]
            position = end
        return "".join(pieces) + text[position:]
