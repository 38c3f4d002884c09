"""Turning a call that the model wrote into steps whose every argument has an origin.

A value comes from the user's words or from a result. For one that does neither, a read-only call
that can return it is put first. Only lookups are ever added.
"""

import re
from typing import Any

from attrs import evolve

from toolstate.engine.guided.catalog import ANY_KEY, Entry, Parameter, supply
from toolstate.engine.guided.fields import best_fields
from toolstate.engine.guided.origins import (
    is_a_stand_in,
    is_asked_for,
    is_quoted,
    is_said,
    key_given,
    may_stand,
)
from toolstate.engine.guided.plan import NOT_FOUND, Need, Step, failure
from toolstate.engine.guided.questions import Asking
from toolstate.engine.guided.relations import follow_relation
from toolstate.engine.guided.request import is_identifier
from toolstate.engine.guided.spans import ask_for_calls
from toolstate.engine.guided.turn import Turn
from toolstate.engine.guided.words import MONEY, stems
from toolstate.states.messages import Call
from toolstate.states.values import as_text

MAX_CHAIN = 4  # lookups behind one argument
_MAX_TRIES = 3  # calls that the model may write for one lookup, since it repeats itself


def ground(turn: Turn, call: Call, chain: tuple[str, ...] = ()) -> Asking[Step]:
    """The step for `call`, with the lookups that it needs added to the plan."""
    tool = turn.catalog.entries[call.name]
    step, kept = Step(call.name, goal=not chain), len(turn.plan.steps)
    keys_first = sorted(tool.parameters.values(), key=lambda p: not turn.catalog.is_key(tool, p))
    for parameter in keys_first:
        value = call.arguments.get(parameter.name)
        if _is_borrowed(turn, call, parameter):
            value = ""
        if not parameter.required and not is_asked_for(turn, parameter, value):
            continue
        items = value if parameter.many and isinstance(value, list) else [value]
        given = []
        for item in items:
            if not (yield from _looked_up(turn, step, parameter, item, chain)):
                if not may_stand(turn, tool, step, parameter, item):
                    del turn.plan.steps[kept:]
                    return Step(call.name, withheld=f"{NOT_FOUND} a value for {parameter.name}")
                given.append(item)
        if given or not items:
            step.arguments[parameter.name] = given if parameter.many else given[0]
    if not chain:
        follow_relation(turn, step, chain)
    return step


def _is_borrowed(turn: Turn, call: Call, parameter: Parameter) -> bool:
    """In "hold B-6 for her", a small model writes B-6 for the person as well as for the book."""
    value = call.arguments.get(parameter.name)
    others = [each for name, each in call.arguments.items() if name != parameter.name]
    if not isinstance(value, str) or not parameter.declared_key or not is_identifier(value):
        return False
    return (value in others or [value] in others) and not turn.label(value) & parameter.words


def look_up(
    turn: Turn, step: Step, parameter: Parameter, subject: str, chain: tuple[str, ...] = ()
) -> Asking[bool]:
    """Give `step` a need for `parameter`, if some lookup about `subject` can meet it."""
    tool, chain = turn.tool(step), (*chain, step.tool)
    if len(chain) > MAX_CHAIN:
        return False
    groups = [[each] for each in turn.likely_sources(tool, parameter) if each.name not in chain]
    if subject and turn.can_be_looked_up(tool, parameter) and not is_identifier(subject):
        # Where no word links the parameter to a field, the model chooses the lookup.
        others = [each for score, each in turn.catalog.sources(tool, parameter) if score < 1]
        groups += [
            [each for each in others if each.name not in chain and turn.catalog.takes_a_name(each)]
        ]
    for sources in filter(None, groups):
        if call := (yield from _lookup(turn, sources, subject)):
            lookup = yield from ground(turn, call, chain)
            if not lookup.withheld:
                if parameter.declared_key:
                    follow_relation(turn, lookup, chain)
                step.needs.append(Need(parameter.name, turn.plan.add(lookup), subject))
                return True
    return False


def _looked_up(
    turn: Turn, step: Step, parameter: Parameter, value: Any, chain: tuple[str, ...]
) -> Asking[bool]:
    tool, text = turn.tool(step), as_text(value)
    if parameter.options or parameter.is_prose or parameter.kind in ("boolean", "object", "array"):
        return False
    owner = _described(turn, parameter, text)
    if owner and (yield from look_up(turn, step, as_meant(turn, parameter, owner), owner, chain)):
        return True
    key, said = turn.catalog.is_key(tool, parameter), is_said(turn, step, parameter, value)
    old = isinstance(value, str) and not (text and turn.request.says(re.escape(text)))
    if (old or (key and not turn.names_something)) and (
        position := _last_mentioned(turn, parameter)
    ) is not None:
        step.needs.append(Need(parameter.name, position))
        return True
    if said and not key and not isinstance(value, str):
        return False
    if said and not key and tool.acts:
        parameter = as_meant(turn, parameter, text)
    if said and not is_a_stand_in(turn, tool, parameter, text):
        return False
    subject = text if said or (key and is_quoted(turn, text)) else ""
    if not key and not said:
        if parameter.is_date and turn.request.has_date:
            return False
        if parameter.kind != "string" and not _may_fetch_number(turn, tool, parameter):
            return False
        subject = next((need.subject for need in step.needs), "") or key_given(turn, step)
    position = _made_earlier(turn, step, parameter, subject)
    if position is None and not key and not subject and parameter.kind != "string":
        position = _last_mentioned(turn, parameter)
    if position is None:
        return (yield from look_up(turn, step, parameter, subject, chain))
    step.needs.append(Need(parameter.name, position, subject))
    return True


def _described(turn: Turn, parameter: Parameter, value: str) -> str:
    """`basil`, where the model has written "grower of basil" for the name of the grower."""
    for subject in turn.subjects(turn.request):
        role = as_meant(turn, parameter, subject).words - parameter.words
        if role and stems(value) - stems(subject) == role:
            return subject
    return ""


def as_meant(turn: Turn, parameter: Parameter, subject: str) -> Parameter:
    """In "the manager of Central", the word manager says which field the parameter wants."""
    fields = [
        path
        for tool in turn.catalog.lookups
        for path, kind in tool.fields or ()
        if kind == "string"
    ]
    named = turn.request.owned_by(subject) & stems(" ".join(fields)) - ANY_KEY
    if parameter.declared_key or not subject:
        return parameter
    return evolve(parameter, words=parameter.words | named)


def _made_earlier(turn: Turn, step: Step, parameter: Parameter, subject: str) -> int | None:
    """The write in the plan whose result is meant, as in "open a ticket for Ann and close it"."""
    for position, other in reversed(list(enumerate(turn.plan.steps))):
        source = turn.tool(other)
        subjects = [*map(as_text, other.arguments.values()), *(n.subject for n in other.needs)]
        same = not subject or (subject in subjects and turn.request.says("it|that"))
        if same and source.acts and other.tool != step.tool and supply(source, parameter) >= 1.5:
            return position
    return None


def _last_mentioned(turn: Turn, parameter: Parameter) -> int | None:
    """For a follow-up that says "it": the result of the last turn with the field that fits best."""
    scored = []
    for result in reversed(turn.last_results) if turn.points_back else ():
        known = turn.catalog.entries.get(result.tool)
        if not known or failure(result):
            break
        scored.append((best_fields(result.result, parameter, known)[0], result))
    score, best = max(scored, key=lambda each: each[0], default=(0, None))  # the newest of equals
    if not best or score < 2 or sum(each.tool == best.tool for each in turn.last_results) > 1:
        return None
    return turn.plan.add(Step(best.tool, best.arguments, goal=False, index=best.index))


def _lookup(turn: Turn, sources: list[Entry], subject: str) -> Asking[Call | None]:
    source = sources[0]
    if len(sources) > 1:
        calls = yield from ask_for_calls(turn, sources, f"First look up {subject}. ", _MAX_TRIES)
        source = turn.catalog.entries[(_about(subject, calls) or calls[0]).name]
    required = [each for each in source.parameters.values() if each.required]
    if not source.parameters:
        return Call(source.name)
    if turn.request.has_date and required and all(each.takes_a_day for each in required):
        subject = ""  # it is to be found among the things of that day
    if subject and len(required) == 1 and not required[0].options and not required[0].many:
        only = required[0]
        fits = only.kind == "string" or turn.catalog.is_key(source, only)
        return Call(source.name, {only.name: subject}) if fits else None
    about = f"First look up {subject}. " if subject else ""
    calls = yield from ask_for_calls(turn, [source], about, _MAX_TRIES)
    return _about(subject, calls) or (None if subject[:1].isupper() and required else calls[0])


def _about(subject: str, calls: list[Call]) -> Call | None:
    return next((c for c in calls if subject.lower() in as_text(c.arguments).lower()), None)


def _may_fetch_number(turn: Turn, tool: Entry, parameter: Parameter) -> bool:
    """A write takes a number from a result only if the user points at one."""
    pointing = turn.request.says("full|fully|whole|entire|all|total|same|everything|price|cost")
    return not tool.acts or pointing or bool(parameter.words & MONEY and "refund" in tool.verbs)
