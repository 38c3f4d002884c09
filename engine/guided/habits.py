"""Mending the list of calls that a small model writes, where it errs in a known way."""

from toolstate.engine.guided.catalog import Entry
from toolstate.engine.guided.request import mentions
from toolstate.engine.guided.turn import Turn
from toolstate.engine.guided.words import stems
from toolstate.states.messages import Call
from toolstate.states.values import as_text, dumps


def is_padding(turn: Turn, tool: Entry, call: Call) -> bool:
    """A small model that has made its call goes on through the options that nobody asked for."""
    options = [name for name, each in tool.parameters.items() if each.options]
    spoken = stems(turn.request.text) & stems(dumps(list(call.arguments.values())))
    return bool(options) and len(options) == len(tool.parameters) and not spoken


def gathered(calls: list[Call]) -> list[Call]:
    """A small model makes one call for each item where the tool takes the whole list."""
    first = calls[0]
    for name in first.arguments if len(calls) > 1 else ():
        lists = [call.arguments.get(name) for call in calls]
        if all(isinstance(each, list) and len(each) == 1 for each in lists) and all(
            call.name == first.name and call.arguments | {name: lists[0]} == first.arguments
            for call in calls
        ):
            items = [each.arguments[name][0] for each in calls]
            return [Call(first.name, first.arguments | {name: items})]
    return calls


def completed(turn: Turn, calls: list[Call]) -> list[Call]:
    """Asked about "rooms 4 and 5", a small model may stop after the first. Only reads are added."""
    written = dumps([[call.arguments for call in calls], [s.arguments for s in turn.plan.steps]])
    left = [each for each in turn.subjects(turn.request) if not mentions(written, each)]
    return calls + [
        Call(call.name, call.arguments | {name: subject})
        for call in calls
        if turn.catalog.entries[call.name].spec.read_only
        for name, value in call.arguments.items()
        for subject in left
        if turn.request.pairs(as_text(value), subject) and not turn.request.excludes(subject)
    ]
