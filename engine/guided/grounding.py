"""Turning a call that the model wrote into steps whose every argument has an origin.

A value comes from the user's words or from a result. For one that does neither, a read-only call
that can return it is put first. Only lookups are ever added.
"""

import re
from typing import Any

from toolstate.engine.guided.catalog import MONEY, Entry, Parameter, supply
from toolstate.engine.guided.choosing import relevance
from toolstate.engine.guided.fields import best_fields
from toolstate.engine.guided.plan import Need, Step, failure
from toolstate.engine.guided.questions import Asking
from toolstate.engine.guided.request import UserRequest, is_identifier
from toolstate.engine.guided.turn import Turn
from toolstate.engine.guided.words import stems, topics
from toolstate.states.messages import Call
from toolstate.states.values import as_text

MAX_CHAIN = 4  # lookups behind one argument
_MAX_SPANS = 40
_DATE_OR_CODE = re.compile(r"[\d:/ TZ+.-]+|[A-Z]{2,4}")


def spans(turn: Turn, tools: list[Entry]) -> dict[tuple[str, str], list[Any]]:
    """The only values that the model may write for a key that can be looked up, or for a text."""
    subjects = _subjects(turn, turn.request)
    if not _names_something(turn):
        subjects = [each for said in turn.earlier for each in _subjects(turn, said)] + subjects
    allowed: dict[tuple[str, str], list[Any]] = {}
    for tool in tools:
        texts = [each for each in tool.parameters.values() if each.is_prose and each.required]
        if tool.acts and len(texts) <= len(turn.request.quotes):
            allowed |= {(tool.name, each.name): turn.request.quotes for each in texts}
        for each in tool.parameters.values():
            if turn.catalog.is_key(tool, each) and _likely_sources(turn, tool, each):
                usable = [s for s in subjects if _may_be_key(turn, s, each, bool(texts))]
                allowed[tool.name, each.name] = list(dict.fromkeys(usable))[:_MAX_SPANS]
    return allowed


def ground(turn: Turn, call: Call, chain: tuple[str, ...] = ()) -> Asking[Step]:
    """The step for `call`, with the lookups that it needs added to the plan."""
    tool = turn.catalog.entries[call.name]
    step, kept = Step(call.name, goal=not chain), len(turn.plan.steps)
    keys_first = sorted(tool.parameters.values(), key=lambda p: not turn.catalog.is_key(tool, p))
    for parameter in keys_first:
        value = call.arguments.get(parameter.name)
        if not parameter.required and not _is_asked_for(turn, parameter, value):
            continue
        items = value if parameter.many and isinstance(value, list) else [value]
        given = []
        for item in items:
            if not (yield from _looked_up(turn, step, parameter, item, chain)):
                if not _may_stand(turn, tool, step, parameter, item):
                    del turn.plan.steps[kept:]
                    return Step(
                        call.name, withheld=f"I could not find a value for {parameter.name}"
                    )
                given.append(item)
        if given or not items:
            step.arguments[parameter.name] = given if parameter.many else given[0]
    return step


def look_up(
    turn: Turn, step: Step, parameter: Parameter, subject: str, chain: tuple[str, ...] = ()
) -> Asking[bool]:
    """Give `step` a need for `parameter`, if some lookup about `subject` can meet it."""
    tool, chain = turn.tool(step), (*chain, step.tool)
    sources = _likely_sources(turn, tool, parameter)
    if not sources and turn.catalog.is_key(tool, parameter) and subject:
        sources = _ranked(turn, turn.catalog.sources(tool, parameter))
    for source in sources if len(chain) <= MAX_CHAIN else ():
        if source.name not in chain and (call := (yield from _lookup(turn, source, subject))):
            lookup = yield from ground(turn, call, chain)
            if not lookup.withheld:
                step.needs.append(Need(parameter.name, turn.plan.add(lookup), subject))
                return True
    return False


def _looked_up(
    turn: Turn, step: Step, parameter: Parameter, value: Any, chain: tuple[str, ...]
) -> Asking[bool]:
    tool, text = turn.tool(step), as_text(value)
    if parameter.options or parameter.is_prose or parameter.kind in ("boolean", "object", "array"):
        return False
    key, said = turn.catalog.is_key(tool, parameter), _is_said(turn, step, parameter, value)
    if said and not _is_a_stand_in(turn, parameter, text, key):
        return False
    subject = text if said or (key and _is_quoted(turn, text)) else ""
    if not key and not said:
        if parameter.kind != "string" and not _may_fetch_number(turn, tool, parameter):
            return False
        subject = next((need.subject for need in step.needs), "") or _key_given(turn, step)
    if (position := _at_hand(turn, step, parameter, subject)) is not None:
        step.needs.append(Need(parameter.name, position, subject))
        return True
    return (yield from look_up(turn, step, parameter, subject, chain))


def _at_hand(turn: Turn, step: Step, parameter: Parameter, subject: str) -> int | None:
    """The step whose result "it" means: a write planned before, or the last one made."""
    if subject and _names_something(turn) and not is_about(turn, subject):
        return None
    for position, other in reversed(list(enumerate(turn.plan.steps))):
        source = turn.tool(other)
        if source.acts and source.name != step.tool and supply(source, parameter) >= 1.5:
            return position
    if _names_something(turn):
        return None
    for result in reversed(turn.history[-20:]):
        known = turn.catalog.entries.get(result.tool)
        if known and not failure(result):
            score, _ = best_fields(result.result, parameter, known)
            if score >= 2:
                return turn.plan.add(
                    Step(result.tool, result.arguments, goal=False, index=result.index)
                )
    return None


def is_about(turn: Turn, subject: str) -> bool:
    """Whether a write in the plan has this same subject, as in "open a ticket for X, close it"."""
    return turn.request.says("it|that") and any(
        subject in [*map(as_text, step.arguments.values()), *(n.subject for n in step.needs)]
        for step in turn.plan.steps
        if turn.tool(step).acts
    )


def _lookup(turn: Turn, source: Entry, subject: str) -> Asking[Call | None]:
    required = [each for each in source.parameters.values() if each.required]
    if not source.parameters:
        return Call(source.name)
    if subject and len(required) == 1 and not required[0].options and not required[0].many:
        only = required[0]
        fits = only.kind == "string" or turn.catalog.is_key(source, only)
        return Call(source.name, {only.name: subject}) if fits else None
    if not subject and not _names_something(turn) and not turn.earlier and required:
        return None
    about = f"First look up {subject}. " if subject else ""
    calls = yield from turn.model.calls([source], spans(turn, [source]), about)
    return next((call for call in calls if subject in as_text(call.arguments)), calls[0])


def _likely_sources(turn: Turn, tool: Entry, parameter: Parameter) -> list[Entry]:
    return _ranked(turn, [each for each in turn.catalog.sources(tool, parameter) if each[0] >= 1])


def _ranked(turn: Turn, sources: list[tuple[float, Entry]]) -> list[Entry]:
    about = turn.request.topics
    ranked = sorted(sources, key=lambda each: -each[0] - min(relevance(each[1], about), 6) / 6)
    return [source for _, source in ranked]


def _is_a_stand_in(turn: Turn, parameter: Parameter, text: str, key: bool) -> bool:
    """Whether the user's word only points at the value, as a name points at an id."""
    request, label = turn.request, turn.request.label(text)
    if request.owned_by(text) & parameter.words - stems("name") and not label & parameter.words:
        return True
    if not key:
        return False
    if not is_identifier(text):
        return not request.says(rf"(id|code):? {re.escape(text)}")
    others = [each for tool in turn.catalog.lookups for each in tool.parameters.values()]
    return not label & (parameter.words | parameter.context) and any(
        label & each.words for each in others if each.declared_key
    )


def _is_said(turn: Turn, step: Step, parameter: Parameter, value: Any) -> bool:
    if isinstance(value, str):
        return _is_quoted(turn, value)
    if not isinstance(value, int | float):
        return False
    # A number that names one thing is not also the amount of another.
    spent = [_key_given(turn, step), *(need.subject for need in step.needs)]
    once = len(re.findall(rf"\b{value:g}\b", turn.request.text)) == 1
    if once and f"{value:g}" in spent and not parameter.declared_key:
        return False
    return any(abs(value) in said.numbers() for said in turn.said)


def _is_quoted(turn: Turn, text: str) -> bool:
    pattern = re.escape(text.strip()) + ("" if is_identifier(text) else "(e?s)?")
    telling = is_identifier(text) or bool(stems(text))
    return telling and any(said.says(pattern) for said in turn.said)


def _may_stand(turn: Turn, tool: Entry, step: Step, parameter: Parameter, value: Any) -> bool:
    """Whether a value that no lookup gives may be passed as the model wrote it."""
    if value is None:
        return False
    if parameter.options or parameter.is_prose or isinstance(value, bool):
        return True
    if isinstance(value, dict | list):
        inner = re.findall(r'"([^"\s]*(?:@|[A-Za-z]-?\d)[^"\s]*)"(?!:)', as_text(value))
        return not tool.acts or all(_is_quoted(turn, each) for each in inner)
    text, said = as_text(value), _is_said(turn, step, parameter, value)
    if turn.catalog.is_key(tool, parameter):
        if tool.acts or _likely_sources(turn, tool, parameter):
            return said and (is_identifier(text) or not _needs_an_identifier(turn, tool, parameter))
        return said or not re.search(r"\d|@", text)
    if not isinstance(value, str):
        return said or not tool.acts
    words = topics(text)
    if words and words <= topics(f"{tool.name} {parameter.name}") and not is_identifier(text):
        return not tool.spec.read_only and not tool.acts  # check_stock(product="stock")
    spoken = words & stems(" ".join(each.text for each in turn.said))
    known = any(text in as_text(result.result) for result in turn.history[-20:])
    if said or known or _DATE_OR_CODE.fullmatch(text) or (spoken and not is_identifier(text)):
        return True
    return not tool.acts and not tool.spec.read_only


def _needs_an_identifier(turn: Turn, tool: Entry, parameter: Parameter) -> bool:
    return bool(_likely_sources(turn, tool, parameter)) or not turn.request.says("id|code|named")


def _is_asked_for(turn: Turn, parameter: Parameter, value: Any) -> bool:
    """An optional argument is passed only if the request speaks of it."""
    if value in (None, "", [], {}):
        return False
    spoken = stems(turn.request.text)
    if isinstance(value, bool):
        return bool(spoken & stems(parameter.name))
    if isinstance(value, int | float):
        return abs(value) in turn.request.numbers()
    if isinstance(value, list):
        return any(_is_asked_for(turn, parameter, item) for item in value)
    text = as_text(value)
    digits = set(map(float, re.findall(r"\d{1,18}", text)))
    return bool(spoken & stems(text) or digits & turn.request.numbers()) or _is_quoted(turn, text)


def _may_fetch_number(turn: Turn, tool: Entry, parameter: Parameter) -> bool:
    """A write takes a number from a result only if the user points at one."""
    pointing = turn.request.says("full|fully|whole|entire|all|total|same|everything|price|cost")
    return not tool.acts or pointing or bool(parameter.words & MONEY and "refund" in tool.verbs)


def _key_given(turn: Turn, step: Step) -> str:
    tool = turn.tool(step)
    keys = [name for name in step.arguments if turn.catalog.is_key(tool, tool.parameters[name])]
    return as_text(step.arguments[keys[0]]) if keys else ""


def _subjects(turn: Turn, said: UserRequest) -> list[str]:
    return said.subjects(turn.catalog.vocabulary)


def _names_something(turn: Turn) -> bool:
    """Whether the request has a subject of its own, where a follow-up says "it"."""
    subjects = _subjects(turn, turn.request)
    if any(
        each[0].isupper() or (is_identifier(each) and not each[0].isdigit()) for each in subjects
    ):
        return True
    return not turn.history or not turn.request.says("it|its|that|he|his|him|she|her|they|them")


def _may_be_key(turn: Turn, subject: str, parameter: Parameter, has_text: bool) -> bool:
    if has_text and subject in turn.request.quotes:
        return False
    if not re.fullmatch(r"[\d.,]+", subject):
        return True
    keys = [p for tool in turn.catalog.entries.values() for p in tool.parameters.values()]
    label = frozenset[str]().union(*(s.label(subject) for s in turn.said))
    named = any(label & each.words for each in keys if each.declared_key)
    return subject.isdigit() and (named or bool(label & parameter.words) or len(subject) > 3)
