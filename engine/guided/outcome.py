"""The answer that ends a turn."""

from typing import Any

from toolstate.engine.guided.plan import Step
from toolstate.engine.guided.questions import Asking, written
from toolstate.engine.guided.turn import Turn
from toolstate.states.messages import Reply, Usage
from toolstate.states.values import as_text, brief


def conclude(turn: Turn, format: dict[str, Any] | None, *, again: bool) -> Asking[Reply]:
    """The model words a success. After a failure it would invent one, so the record speaks."""
    steps = turn.plan.steps
    goals = [step for step in steps if step.goal]
    if not any(map(turn.problem, goals or steps)):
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
    if format:
        return (yield from turn.model.answer(" ".join([*lines, "Invent nothing."]), format))
    return Reply("\n".join(lines), usage=Usage())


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
