"""Turning a step whose lookups have returned into a call, with a reference for each need."""

import re
from typing import Any

from toolstate.engine.guided.catalog import ANY_KEY
from toolstate.engine.guided.fields import Field, best_fields
from toolstate.engine.guided.grounding import as_meant
from toolstate.engine.guided.plan import AMBIGUOUS, NOT_FOUND, Need, Step
from toolstate.engine.guided.questions import Asking
from toolstate.engine.guided.scope import left_over
from toolstate.engine.guided.turn import Turn
from toolstate.engine.guided.words import stems, topics
from toolstate.states.messages import Call
from toolstate.states.values import as_text, brief

MAX_FAN_OUT = 10  # reads made for the items of one list
_SELECTING = r"first|last|next|most|least|\w{3,}est"


def bind(turn: Turn, step: Step) -> Asking[list[Call]]:
    """One call, or one for each item if a read is fed by a list. Withholds the step if none."""
    tool = turn.tool(step)
    literals = _escaped(step.arguments) if tool.spec.references else step.arguments
    variants = [{name: _typed(turn, step, name, value) for name, value in literals.items()}]
    if tool.acts and step.needs and (unknown := left_over(turn, tool)):
        step.withheld = f"{NOT_FOUND} {unknown[0]} in what I looked up"
        return []
    for need in step.needs:
        name, source = need.parameter, turn.plan.steps[need.source]
        fields = yield from _fields_for(turn, step, need)
        values = [f"$[{source.index}]{f.path}" if tool.spec.references else f.value for f in fields]
        may_fan_out = not tool.acts and step.goal and len(variants) == 1
        if not fields:
            step.withheld = f"{NOT_FOUND} a value for {name} in the result of {source.tool}"
        elif tool.parameters[name].many and (len(fields) == 1 or not tool.acts):
            variants = [each | {name: each.get(name, []) + values} for each in variants]
        elif len(fields) == 1 or (may_fan_out and len(fields) <= MAX_FAN_OUT):
            variants = [each | {name: value} for each in variants for value in values]
        else:
            options = brief(", ".join(str(field.value) for field in fields), 200)
            step.withheld = f"{AMBIGUOUS} {name} you mean: {options}"
        if step.withheld:
            return []
    return [
        Call(step.tool, {n: each[n] for n in tool.parameters if n in each}) for each in variants
    ]


def _fields_for(turn: Turn, step: Step, need: Need) -> Asking[list[Field]]:
    source, tool = turn.plan.steps[need.source], turn.tool(step)
    result, wanted = turn.result(source), tool.parameters[need.parameter]
    assert result is not None
    wanted = as_meant(turn, wanted, need.subject)
    score, fields = best_fields(result.result, wanted, turn.tool(source))
    if not score:  # another thing's id looks just like the one that is wanted
        free = [f for f in fields if not turn.catalog.is_claimed(f.name, turn.tool(source))]
        # "The server that it runs on" names the field `runs_on`.
        spoken = turn.request.topics - ANY_KEY
        if tool.acts:
            fields = [each for each in free if not each.name or stems(each.name) & spoken]
        else:
            fields = [
                each
                for each in fields
                if each in free or (stems(each.name) & spoken and not wanted.declared_key)
            ]
    if need.subject and not source.arguments and not source.needs:  # a list of everything
        named = stems(need.subject) - turn.catalog.vocabulary
        fields = [field for field in fields if named <= stems(as_text(field.record))]
    if aside := topics(turn.request.excluded) - turn.catalog.vocabulary if tool.acts else None:
        fields = [field for field in fields if not aside & stems(_values(field.record))]
    fields = [each for each in fields if not (tool.acts and turn.request.excludes(str(each.value)))]
    if len(fields) > 1:
        spoken = stems(turn.request.text)
        shared = [len(spoken & stems(f"{each.name} {_values(each.record)}")) for each in fields]
        fields = [each for each, n in zip(fields, shared, strict=True) if n == max(shared)]
    one_record = all(field.record is fields[0].record for field in fields)
    if 1 < len(fields) <= MAX_FAN_OUT and (one_record or turn.request.says(_SELECTING)):
        options = [str(field.value) for field in fields]
        question = f"Which {need.parameter} does {step.tool} need here: "
        chosen = yield from turn.model.choice(f"{question}{' or '.join(options)}?", options)
        again = yield from turn.model.choice(f"{question}{' or '.join(options[::-1])}?", options)
        if chosen == again:
            return [fields[options.index(chosen)]]
    return fields


def _values(record: Any) -> str:
    return as_text(list(record.values()) if isinstance(record, dict) else record)[:1000]


def _typed(turn: Turn, step: Step, name: str, value: Any) -> Any:
    """A span of the request is text, even where the tool takes a number."""
    if isinstance(value, list):
        return [_typed(turn, step, name, item) for item in value]
    numeric = turn.tool(step).parameters[name].kind == "integer"
    return int(value) if numeric and re.fullmatch(r"[0-9]{1,18}", as_text(value)) else value


def _escaped(value: Any) -> Any:
    """What looks like a reference in the user's own words stays text."""
    if isinstance(value, dict):
        return {key: _escaped(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_escaped, value))
    return re.sub(r"\$(?=\[[0-9])", "$$", value) if isinstance(value, str) else value
