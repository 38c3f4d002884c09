"""Which of the request's words the values of a write have taken, and which they have left."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

from toolstate.engine.guided.catalog import Entry, Parameter
from toolstate.engine.guided.errand import Arguments, Doubt, Errand, Unsaid
from toolstate.engine.guided.kinds import kind
from toolstate.engine.guided.words import (
    alike,
    codes,
    found,
    is_name,
    numbers,
    quotes,
    unquoted,
    words,
)
from toolstate.states.messages import Result
from toolstate.states.values import as_text, brief


def with_own_words(errand: Errand, tool: Entry, arguments: Arguments) -> Arguments:
    """A small model fills a gap with words that mean something else, so each value needs a word
    that no other has taken. An optional value that only repeats another is left out."""
    kept, spoken = dict(arguments), Counter(words(errand.request))
    for name in sorted(arguments, key=lambda name: tool.parameters[name].required):
        value, wanted = arguments[name], tool.parameters[name]
        rivals = [other for other in kept if _is_rival(errand, tool, kept, name, other)]
        taken = Counter(word for other in rivals for word in words(kept[other].words))
        if not wanted.choices and not isinstance(value.data, bool):
            taken.update(words(tool.name))
        own = [word for word in words(value.words) if not taken[word] or spoken[word] > taken[word]]
        if own or not words(value.words):
            continue
        repeats = value.data == value.words or not found(value.words, unquoted(errand.request))
        if not wanted.required and (repeats or not rivals):
            del kept[name]
        elif rivals:
            said = brief(value.words, 60)
            raise Doubt(f'I need both {name} and {rivals[0]}, and "{said}" gives only one')
        else:
            raise Unsaid(wanted)
    return kept


def _is_rival(errand: Errand, tool: Entry, arguments: Arguments, name: str, other: str) -> bool:
    """Whether `other` has taken words that `name` may not share."""
    mine, theirs = arguments[name].words, arguments[other].words
    if name == other or not set(words(mine)) & set(words(theirs)):
        return False
    pair, quoted = (tool.parameters[name], tool.parameters[other]), mine in quotes(errand.request)
    if all(each.is_date for each in pair):  # "From Monday to Friday" gives two dates.
        return bool(arguments[name].data == arguments[other].data)
    if alike(mine, theirs) and not quoted:
        return True
    if not alike(mine, theirs) and (quoted or is_name(mine) or pair[0].is_id):
        return False  # A longer text may mention a name, a quote or an id.
    return any(each.choices or each.is_date or kind(errand, each) != "text" for each in pair)


def check_optional(
    errand: Errand,
    tool: Entry,
    draft: dict[str, Any],
    calls: list[Arguments],
    others: list[dict[str, Any]],
) -> None:
    """Raise `Doubt` if the user gave a value for a parameter that the calls of a draft leave out.
    `others` are the request's other drafts."""
    unset = [p for name, p in tool.parameters.items() if not any(name in each for each in calls)]
    likely = [value for each in unset for value in [draft.get(each.name) or "", *each.choices]]
    given = [*quotes(errand.text), *codes(unquoted(errand.text))]
    given += [found(as_text(each), errand.text) for each in likely]
    used = [text for each in calls for v in each.values() for text in (v.text, v.words)]
    used += [as_text(value) for each in others for value in each.values()]
    for value in _unused(errand, given, [tool.name, *used]):
        fit = {each.name: each.about for each in unset if _can_hold(each, value)}
        asked = f"{errand.told}\nValue: {value}\nParameters: {'; '.join(fit.values())}"
        if (name := errand.choose("slot", asked, [*fit, "none"])) != "none":
            raise Doubt(f'I could not tell whether {name} is to be "{brief(value, 60)}"')


def _can_hold(wanted: Parameter, text: str) -> bool:
    if wanted.choices:
        return any(alike(as_text(each), text) for each in wanted.choices)
    return bool(numbers(text)) if wanted.is_number else wanted.schema.get("type") != "boolean"


def passed_over(errand: Errand, writes: list[Result]) -> list[str]:
    """The request's codes that no call has, though a write has one of the same form."""
    written = [as_text(value) for each in writes for value in each.arguments.values()]
    listed = codes(unquoted(errand.request))
    forms = {_form(each) for each in listed if any(found(each, text) for text in written)}
    return _unused(errand, [each for each in listed if _form(each) in forms], written)


def _unused(errand: Errand, values: Iterable[str], used: list[str]) -> list[str]:
    results = [each for _, each in errand.made if each.tool != "ask_user"]
    called = [as_text(value) for each in results for value in each.arguments.values()]
    text = "\n".join([*used, *called])
    return [each for each in dict.fromkeys(values) if each and not found(each, text)]


def _form(code: str) -> str:
    """Bare numbers are alike if they are equally long. A-9 and B-10 are alike as they are."""
    return str(len(code)) if code.isdigit() else re.sub(r"[^\W_]+", "x", code)
