"""The answer that ends a turn."""

from typing import Any

from toolstate.engine.guided.plan import Step
from toolstate.engine.guided.questions import Asking
from toolstate.engine.guided.scope import left_over
from toolstate.engine.guided.turn import Turn
from toolstate.engine.models.protocol import Delta
from toolstate.engine.retelling import written
from toolstate.states.messages import Reply, Usage
from toolstate.states.values import as_text, brief


def conclude(turn: Turn, format: dict[str, Any] | None, *, again: bool) -> Asking[Reply]:
    """The model words a success. After a failure it would invent one, so the record speaks."""
    steps = turn.plan.steps
    goals = [step for step in steps if step.goal]
    if not any(map(turn.problem, goals or steps)) and not _missed(turn):
        if not steps:
            return turn.model.answer("", format, with_tools=False)
        acted = any(turn.tool(step).acts for step in steps)
        instruction = (
            "Tell me in one short sentence what has been done."
            if acted
            else f"From these results, answer in a sentence: {brief(turn.request.text, 300)}"
        )
        return turn.model.answer(instruction, format, with_tools=not again)
    return _account(turn, format)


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
    shown = step.goal or any(each.condition for each in turn.plan.steps)
    return f"{call} returned {brief(as_text(result.result), 300)}." if shown else ""
