"""The answer that ends a turn."""

import re
from typing import Any

from toolstate.engine.guided.plan import Step
from toolstate.engine.guided.questions import Asking
from toolstate.engine.guided.scope import left_over
from toolstate.engine.guided.turn import Turn
from toolstate.engine.guided.words import LIGHT, stems, topics
from toolstate.engine.models.protocol import Delta
from toolstate.states.messages import Reply, Usage
from toolstate.states.values import as_text, brief, dumps, written

_SPOKEN_OF = 4  # the relevance of two words of a tool's name or description


def conclude(turn: Turn, format: dict[str, Any] | None, *, again: bool) -> Asking[Reply]:
    """The model words a success. After a failure it would invent one, so the record speaks."""
    steps = turn.plan.steps
    goals = [step for step in steps if step.goal]
    if not any(map(turn.problem, goals or steps)) and not _missed(turn):
        if not steps:
            return turn.model.answer("", format, with_tools=False)
        if any(turn.tool(step).acts for step in steps):
            return _report(turn, format, again=again)
        question = brief(turn.request.text, 300)
        if not question.endswith("?"):  # told to fetch something, it would promise to
            question += " What did you find?"
        instruction = f"From these results, answer in a sentence: {question}"
        return turn.model.answer(instruction, format, with_tools=not again)
    return _account(turn, format)


def _report(turn: Turn, format: dict[str, Any] | None, *, again: bool) -> Asking[Reply]:
    """What the model says of its writes is checked before the user sees it."""
    instruction = "Tell me in one short sentence what has been done."
    reply = yield from turn.model.answer(
        instruction, format, with_tools=not again, shown=bool(format)
    )
    if format:
        return reply
    if _embellishes(turn, reply.text):
        return (yield from _account(turn, format))
    yield Delta("text", reply.text)
    return reply


def _embellishes(turn: Turn, text: str) -> bool:
    """Whether it has a number from nowhere, or speaks of the work of a write that did not run."""
    facts = [[each.arguments, each.result] for each in turn.results]
    known = " ".join([dumps(facts), *(each.text for each in turn.said)])
    if _numbers(text) - _numbers(known):
        return True
    foreign = topics(text).difference(
        stems(known), LIGHT, *(turn.tool(step).vocabulary for step in turn.plan.steps)
    )
    return any(tool.relevance(foreign) >= _SPOKEN_OF for tool in turn.catalog.writes)


def _numbers(text: str) -> set[str]:
    """Of two digits or more, since a small one may have been given in words."""
    return {each.lstrip("0") for each in re.findall(r"\d\d+", text.replace(",", ""))} - {""}


def _account(turn: Turn, format: dict[str, Any] | None) -> Asking[Reply]:
    lines = dict.fromkeys(filter(None, (_line(turn, step) for step in turn.plan.steps)))
    if missed := _missed(turn):
        lines[f"I did nothing about {', '.join(missed)}."] = None
    if format:
        return (yield from turn.model.answer(" ".join([*lines, "Invent nothing."]), format))
    text = "\n".join(lines)
    yield Delta("text", text)
    return Reply(text, usage=Usage())


def _missed(turn: Turn) -> list[str]:
    """The ids that an order names beside the ones that were written to."""
    done = [turn.tool(step) for step in turn.plan.steps if turn.result(step)]
    names = [name for tool in done if tool.acts for name in left_over(turn, tool)]
    return [name for name in dict.fromkeys(names) if any(map(str.isdigit, name))]


def _line(turn: Turn, step: Step) -> str:
    result, problem = turn.result(step), brief(turn.problem(step), 300).rstrip(".")
    if result is None:
        return f"I did not run {step.tool}, because {problem}." if step.goal else ""
    call = brief(written(result.tool, result.arguments), 200)
    if problem and turn.tool(step).acts:
        return f"I could not complete {call}: {problem}."
    if problem:
        return f"I could not find that. {call} failed: {problem}."
    if turn.tool(step).acts:
        return f"I ran {call}, which returned {brief(dumps(result.result), 300)}."
    shown = step.goal or any(each.condition for each in turn.plan.steps)
    return f"{call} returned {brief(as_text(result.result), 300)}." if shown else ""
