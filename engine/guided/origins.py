"""Whether a value that the model wrote comes from the user's words."""

import re
from typing import Any

from toolstate.engine.guided.catalog import Entry, Parameter
from toolstate.engine.guided.fields import fields_of
from toolstate.engine.guided.plan import Step
from toolstate.engine.guided.request import is_identifier, mentions
from toolstate.engine.guided.turn import Turn
from toolstate.engine.guided.words import stems, topics
from toolstate.states.values import as_text

_DATE = re.compile(r"\d[\d:/ TZ+.-]+")
_LOWERING = (
    r"(?<!\w)-\d|\b(minus|negative|below|down|off"
    r"|decrease|reduce|remove|subtract|take|lower|deduct)"
)
_ABBREVIATION = re.compile(r"[A-Z]{2,4}")


def is_a_stand_in(turn: Turn, tool: Entry, parameter: Parameter, text: str) -> bool:
    """Whether the user's word only points at the value, as a name points at an id."""
    request, label = turn.request, turn.label(text)
    if request.owned_by(text) & parameter.words - stems("name") and not label & parameter.words:
        return True
    if not turn.catalog.is_key(tool, parameter):
        strong = [score for score, _ in turn.catalog.sources(tool, parameter) if score >= 2.5]
        return tool.acts and bool(strong) and request.is_owner(text)
    if _misfits(parameter, text):
        return True
    if not is_identifier(text):
        return not request.says(rf"(id|code):? {re.escape(text)}")
    others = [each for tool in turn.catalog.lookups for each in tool.parameters.values()]
    return not label & (parameter.words | parameter.context) and any(
        label & each.words for each in others if each.declared_key
    )


def _misfits(parameter: Parameter, text: str) -> bool:
    return parameter.kind == "integer" and not text.isdigit()


def is_said(turn: Turn, step: Step, parameter: Parameter, value: Any) -> bool:
    if isinstance(value, str) and _DATE.fullmatch(value) and not parameter.declared_key:
        parts = {0}.union(*(each.date_parts() for each in turn.said))
        return {int(part) for part in re.findall(r"\d{1,4}", value)} <= parts
    if isinstance(value, str):
        return is_quoted(turn, value)
    if not isinstance(value, int | float):
        return False
    # A number that names one thing is not also the amount of another.
    spelt = str(value).removesuffix(".0")
    spent = [key_given(turn, step), *(need.subject for need in step.needs)]
    once = len(re.findall(rf"\b{re.escape(spelt)}\b", turn.request.text)) == 1
    if once and spelt in spent and not parameter.declared_key:
        return False
    tool = turn.tool(step)
    if turn.catalog.is_key(tool, parameter):
        label = turn.label(spelt)
        if once and label & stems(" ".join(tool.parameters)) and not label & parameter.words:
            return False  # in "a room for period 3", 3 is not the room
        if value == 1:  # nor is it room 1
            return is_quoted(turn, "1")
    if not tool.acts:
        return any(abs(value) in said.numbers() for said in turn.said)
    if value < 0 and not re.search(_LOWERING, turn.request.text, re.I):
        return False
    request, *earlier, system = turn.said
    again = turn.points_back or request.is_elliptic or request.says("same|again|too|as well")
    sources = [request, *(earlier if again else ())]
    if mentions(system.text, spelt):  # in digits: "You are a clerk" gives no 1
        sources.append(system)
    return any(abs(value) in said.numbers(parameter.words) for said in sources)


def is_quoted(turn: Turn, text: str) -> bool:
    telling = is_identifier(text) or bool(stems(text))
    return telling and any(mentions(said.text, text) for said in turn.said)


def may_stand(turn: Turn, tool: Entry, step: Step, parameter: Parameter, value: Any) -> bool:
    """Whether a value that no lookup gives may be passed as the model wrote it."""
    if value is None:
        return False
    if parameter.options or parameter.is_prose or isinstance(value, bool):
        return True
    if isinstance(value, dict | list):
        leaves = [
            field.value
            for field in fields_of(value)
            if not isinstance(field.value, str) or is_identifier(field.value)
        ]
        given = all(is_said(turn, step, parameter, leaf) for leaf in leaves)
        return not tool.acts or (given and value != {})
    text, said = as_text(value), is_said(turn, step, parameter, value)
    if turn.catalog.is_key(tool, parameter):
        if tool.acts or turn.likely_sources(tool, parameter):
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
    if spoken and not is_identifier(text) and (spoken == words or not tool.acts):
        return True
    return not tool.acts and not tool.spec.read_only


def _needs_an_identifier(turn: Turn, tool: Entry, parameter: Parameter) -> bool:
    return bool(turn.likely_sources(tool, parameter)) or not turn.request.says("id|code|named")


def is_asked_for(turn: Turn, parameter: Parameter, value: Any) -> bool:
    """An optional argument is passed only if the request speaks of it."""
    if value in (None, "", [], {}):
        return False
    spoken = stems(turn.request.text)
    if isinstance(value, bool):
        return bool(spoken & stems(parameter.name))
    if isinstance(value, int | float):
        return abs(value) in turn.request.numbers()
    if isinstance(value, list):
        return any(is_asked_for(turn, parameter, item) for item in value)
    text = as_text(value)
    digits = set(map(float, re.findall(r"\d{1,18}", text)))
    return bool(spoken & stems(text) or digits & turn.request.numbers()) or is_quoted(turn, text)


def key_given(turn: Turn, step: Step) -> str:
    tool = turn.tool(step)
    keys = [name for name in step.arguments if turn.catalog.is_key(tool, tool.parameters[name])]
    return as_text(step.arguments[keys[0]]) if keys else ""
