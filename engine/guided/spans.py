"""Asking for calls under a grammar that allows only spans of the request as keys and texts."""

import re
from typing import Any

from toolstate.engine.guided.catalog import Entry, Parameter
from toolstate.engine.guided.questions import MAX_CALLS, Asking
from toolstate.engine.guided.scope import covers
from toolstate.engine.guided.turn import Turn
from toolstate.engine.guided.words import stems, topics
from toolstate.states.messages import Call
from toolstate.states.values import as_text

_MAX_SPANS = 40
_ISO_DAY = re.compile(r"(YYYY-MM-DD|format: date)(?![-T]| H)")


def ask_for_calls(
    turn: Turn, tools: list[Entry], hint: str = "", most: int = MAX_CALLS
) -> Asking[list[Call]]:
    """The model's calls of these tools, under a grammar that the request has narrowed."""
    expected = {
        (tool.name, each.name)
        for tool in tools
        for each in tool.parameters.values()
        if each.required or _is_spoken_of(turn, tool, each)
    }
    return turn.model.calls(tools, _spans(turn, tools), expected, hint, most)


def _is_spoken_of(turn: Turn, tool: Entry, parameter: Parameter) -> bool:
    """A small model leaves out an optional argument even when the request names it."""
    if parameter.options:
        return any(
            len(str(o)) > 2 and turn.request.says(re.escape(str(o))) for o in parameter.options
        )
    counted = stems(" ".join(re.findall(r"(?<![\w-])\d+ (\w+)", turn.request.without_dates)))
    if parameter.kind in ("integer", "number") and counted & stems(parameter.name):
        return True  # "3 tickets" speaks of `num_tickets`
    others = [each.name for each in tool.parameters.values() if each is not parameter]
    own = topics(parameter.name) - topics(" ".join([tool.name, *others, "include"]))
    return bool(own) and own <= turn.request.topics


def _spans(turn: Turn, tools: list[Entry]) -> dict[tuple[str, str], list[Any]]:
    """The only values that the model may write for a key that can be looked up, or for a text."""
    subjects = turn.subjects(turn.request)
    if turn.points_back:  # a follow-up is about the last thing that was named
        last = next(filter(None, map(turn.subjects, turn.earlier)), subjects)
        subjects = [*last, *turn.named(turn.request)]
    allowed: dict[tuple[str, str], list[Any]] = {}
    for tool in tools:
        texts = [each for each in tool.parameters.values() if each.is_prose and each.required]
        if tool.acts and len(texts) <= len(turn.request.quotes):
            allowed |= {(tool.name, each.name): turn.request.quotes for each in texts}
        for each in tool.parameters.values():
            if tool.acts and each.is_date and _ISO_DAY.search(as_text(each.schema)):
                allowed[tool.name, each.name] = turn.request.days()
            if turn.can_be_looked_up(tool, each):
                usable = [s for s in subjects if _may_be_key(turn, s, tool, each, bool(texts))]
                usable = [subject for subject in usable if covers(turn, tool, subject)]
                allowed[tool.name, each.name] = list(dict.fromkeys(usable))[:_MAX_SPANS]
    return allowed


def _may_be_key(
    turn: Turn, subject: str, tool: Entry, parameter: Parameter, has_text: bool
) -> bool:
    if has_text and subject in turn.request.quotes:
        return False
    if not re.fullmatch(r"[\d.,]+", subject):
        return True
    own = parameter.words | parameter.context & topics(tool.name)
    labelled = turn.is_number_of_a_thing(subject) or bool(turn.label(subject) & own)
    # Without a label a short number is an amount, unless the tool and the sentence have none.
    numeric = [each for each in tool.parameters.values() if each.kind in ("integer", "number")]
    alone = numeric == [parameter] and not turn.named(turn.request)
    return subject.isdigit() and (labelled or len(subject) > (2 if alone else 3))
