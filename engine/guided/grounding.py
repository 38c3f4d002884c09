"""Turning a call that the model wrote into steps whose every argument has an origin.

A value comes from the user's words or from a result. For one that does neither, a read-only call
that can return it is put first. Only lookups are ever added.
"""

import re
from typing import Any

from attrs import evolve

from toolstate.engine.guided.catalog import ANY_KEY, MONEY, Entry, Parameter, supply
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
_DATE = re.compile(r"\d[\d:/ TZ+.-]+")
_ISO_DAY = re.compile(r"(YYYY-MM-DD|format: date)(?![-T]| H)")
_ABBREVIATION = re.compile(r"[A-Z]{2,4}")


def ask_for_calls(turn: Turn, tools: list[Entry], hint: str = "") -> Asking[list[Call]]:
    """The model's calls of these tools, under a grammar that the request has narrowed."""
    expected = {
        (tool.name, each.name)
        for tool in tools
        for each in tool.parameters.values()
        if each.required or _is_spoken_of(turn, tool, each)
    }
    return turn.model.calls(tools, _spans(turn, tools), expected, hint)


def _is_spoken_of(turn: Turn, tool: Entry, parameter: Parameter) -> bool:
    """A small model leaves out an optional argument even when the request names it."""
    if parameter.options:
        return any(
            len(str(o)) > 2 and turn.request.says(re.escape(str(o))) for o in parameter.options
        )
    others = [each.name for each in tool.parameters.values() if each is not parameter]
    own = topics(parameter.name) - topics(" ".join([tool.name, *others, "include"]))
    return bool(own) and own <= turn.request.topics


def _spans(turn: Turn, tools: list[Entry]) -> dict[tuple[str, str], list[Any]]:
    """The only values that the model may write for a key that can be looked up, or for a text."""
    subjects = _subjects(turn, turn.request)
    if not _names_something(turn):  # a follow-up is about the last thing that was named
        subjects = next(filter(None, (_subjects(turn, said) for said in turn.earlier)), subjects)
    allowed: dict[tuple[str, str], list[Any]] = {}
    for tool in tools:
        texts = [each for each in tool.parameters.values() if each.is_prose and each.required]
        if tool.acts and len(texts) <= len(turn.request.quotes):
            allowed |= {(tool.name, each.name): turn.request.quotes for each in texts}
        for each in tool.parameters.values():
            if tool.acts and each.is_date and _ISO_DAY.search(as_text(each.schema)):
                allowed[tool.name, each.name] = turn.request.days()
            if _can_be_looked_up(turn, tool, each):
                usable = [s for s in subjects if _may_be_key(turn, s, each, bool(texts))]
                allowed[tool.name, each.name] = list(dict.fromkeys(usable))[:_MAX_SPANS]
    return allowed


def _can_be_looked_up(turn: Turn, tool: Entry, parameter: Parameter) -> bool:
    """A code with no source, such as a currency's, is for the model to know."""
    if not turn.catalog.is_key(tool, parameter) or not turn.catalog.sources(tool, parameter):
        return False
    return bool(_likely_sources(turn, tool, parameter)) or not parameter.words & stems("code key")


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
    if len(chain) > MAX_CHAIN:
        return False
    groups = [[each] for each in _likely_sources(turn, tool, parameter) if each.name not in chain]
    if subject and _can_be_looked_up(turn, tool, parameter) and not is_identifier(subject):
        # Where no word links the parameter to a field, the model chooses the lookup.
        others = [each for score, each in turn.catalog.sources(tool, parameter) if score < 1]
        groups += [
            [each for each in others if each.name not in chain and turn.catalog.takes_a_name(each)]
        ]
    for sources in filter(None, groups):
        if call := (yield from _lookup(turn, sources, subject)):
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
    old = isinstance(value, str) and not turn.request.says(re.escape(text))
    if (key or old) and (position := _last_mentioned(turn, parameter)) is not None:
        step.needs.append(Need(parameter.name, position))
        return True
    if said and not key and tool.acts:
        parameter = as_meant(turn, parameter, text)
    if said and not _is_a_stand_in(turn, tool, parameter, text):
        return False
    subject = text if said or (key and _is_quoted(turn, text)) else ""
    if not key and not said:
        if parameter.is_date and turn.request.has_date:
            return False
        if parameter.kind != "string" and not _may_fetch_number(turn, tool, parameter):
            return False
        subject = next((need.subject for need in step.needs), "") or _key_given(turn, step)
    position = _made_earlier(turn, step, parameter, subject)
    if position is None and not key and not subject and parameter.kind != "string":
        position = _last_mentioned(turn, parameter)
    if position is None:
        return (yield from look_up(turn, step, parameter, subject, chain))
    step.needs.append(Need(parameter.name, position, subject))
    return True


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
    """For a follow-up that says "it": the newest result of the last turn that has such a field."""
    for result in () if _names_something(turn) else reversed(turn.last_results):
        known = turn.catalog.entries.get(result.tool)
        if not known or failure(result):
            break
        if best_fields(result.result, parameter, known)[0] >= 2:
            twins = [each for each in turn.last_results if each.tool == result.tool]
            old = Step(result.tool, result.arguments, goal=False, index=result.index)
            return turn.plan.add(old) if len(twins) == 1 else None
    return None


def _lookup(turn: Turn, sources: list[Entry], subject: str) -> Asking[Call | None]:
    source = sources[0]
    if len(sources) > 1:
        calls = yield from ask_for_calls(turn, sources, f"First look up {subject}. ")
        source = turn.catalog.entries[calls[0].name]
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
    calls = yield from ask_for_calls(turn, [source], about)
    about_it = (call for call in calls if subject.lower() in as_text(call.arguments).lower())
    return next(about_it, None if subject[:1].isupper() and required else calls[0])


def _likely_sources(turn: Turn, tool: Entry, parameter: Parameter) -> list[Entry]:
    return _ranked(turn, [each for each in turn.catalog.sources(tool, parameter) if each[0] >= 1])


def _ranked(turn: Turn, sources: list[tuple[float, Entry]]) -> list[Entry]:
    about = turn.request.topics
    ranked = sorted(sources, key=lambda each: -each[0] - min(each[1].relevance(about), 6) / 6)
    return [source for _, source in ranked]


def _is_a_stand_in(turn: Turn, tool: Entry, parameter: Parameter, text: str) -> bool:
    """Whether the user's word only points at the value, as a name points at an id."""
    request, label = turn.request, _label(turn, text)
    if request.owned_by(text) & parameter.words - stems("name") and not label & parameter.words:
        return True
    if not turn.catalog.is_key(tool, parameter):
        strong = [score for score, _ in turn.catalog.sources(tool, parameter) if score >= 2.5]
        return tool.acts and bool(strong) and request.is_owner(text)
    if not is_identifier(text):
        return not request.says(rf"(id|code):? {re.escape(text)}")
    others = [each for tool in turn.catalog.lookups for each in tool.parameters.values()]
    return not label & (parameter.words | parameter.context) and any(
        label & each.words for each in others if each.declared_key
    )


def _is_said(turn: Turn, step: Step, parameter: Parameter, value: Any) -> bool:
    if isinstance(value, str) and _DATE.fullmatch(value) and not parameter.declared_key:
        parts = {0}.union(*(each.date_parts() for each in turn.said))
        return {int(part) for part in re.findall(r"\d{1,4}", value)} <= parts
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
    if _DATE.fullmatch(text):
        return said or known or not tool.acts
    if tool.acts and turn.request.says(rf"(whoever|who) (\w+ ){{1,4}}{re.escape(text)}"):
        return False
    if said or known or _ABBREVIATION.fullmatch(text):
        return True
    if spoken and not is_identifier(text):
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


def _label(turn: Turn, value: str) -> frozenset[str]:
    return next(filter(None, (said.label(value) for said in turn.said)), frozenset())


def _subjects(turn: Turn, said: UserRequest) -> list[str]:
    return said.subjects(turn.catalog.vocabulary)


def _names_something(turn: Turn) -> bool:
    """Whether the request has a subject of its own, where a follow-up says "it"."""
    subjects = _subjects(turn, turn.request)
    if any(
        each[0].isupper() or (is_identifier(each) and not each[0].isdigit()) for each in subjects
    ):
        return True
    return not turn.earlier or not turn.request.says("it|its|that|he|his|him|she|her|they|them")


def _may_be_key(turn: Turn, subject: str, parameter: Parameter, has_text: bool) -> bool:
    if has_text and subject in turn.request.quotes:
        return False
    if not re.fullmatch(r"[\d.,]+", subject):
        return True
    keys = [p for tool in turn.catalog.entries.values() for p in tool.parameters.values()]
    label = _label(turn, subject)
    named = any(label & each.words for each in keys if each.declared_key)
    return subject.isdigit() and (named or bool(label & parameter.words) or len(subject) > 3)
