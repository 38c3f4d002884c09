"""Making the writes that a request orders. All are prepared before the first is made."""

from contextlib import suppress
from itertools import groupby

from attrs import evolve

from toolstate.engine.guided.arguments import Grounding
from toolstate.engine.guided.catalog import Entry
from toolstate.engine.guided.conditions import holds, overlooked, split
from toolstate.engine.guided.reading import draft, look
from toolstate.engine.guided.steps import Step, is_meant, steps_of
from toolstate.engine.guided.turn import Arguments, Doubt, Due, Turn, Vague, each, failure, shown
from toolstate.engine.guided.values import Value
from toolstate.engine.guided.words import alike, found, quotes, terms
from toolstate.states.messages import Result
from toolstate.states.values import as_text, brief, dumps, written

_MOST_QUESTIONS, _MOST_PASSES = 2, 4  # to the user, and over a search that returns a page


def act(turn: Turn, tools: list[Entry]) -> str:
    """What the request turned out to be: an "order", a "condition" or "none" of these tools."""
    condition, otherwise = split(turn)
    request = turn.request.replace(otherwise, "").strip()
    order = request.replace(condition, "").strip() or request
    part = evolve(turn, request=request, text=order, premise=condition)
    try:
        if condition and not holds(turn, condition):
            if not otherwise:
                raise Doubt(f'the condition "{condition}" does not hold')
            part = evolve(turn, text=otherwise, focus=otherwise)
    except Doubt as doubt:
        turn.note(f"I changed nothing, because {doubt}.", trouble=True)
        return "condition"
    steps = steps_of(part, tools)
    if steps and not condition and (limit := overlooked(turn, dumps([s.draft for s in steps]))):
        turn.note(f"I changed nothing, because {limit} may be part of a condition.", trouble=True)
        return "condition"
    if odd := next((each.tool for each in steps if not is_meant(part, each)), None):
        _withhold(turn, odd, Doubt("you may mean something else. If you mean it, name it"))
    else:
        write(part, steps)
    return "none" if not steps else "condition" if condition else "order"


def write(turn: Turn, steps: list[Step]) -> None:
    done: set[str] = set()
    for again in range(_MOST_PASSES):
        doubts: list[tuple[Entry, Doubt]] = []
        prepared = each(lambda one: _prepare(turn, one, steps, doubts), steps)  # noqa: B023
        if doubts:
            return None if again else _withhold(turn, *doubts[0])
        calls = {_identity(*call): call for calls in prepared for call in calls}
        fresh = [call for identity, call in calls.items() if identity not in done]
        for _, group in groupby(fresh, key=lambda call: call[0].name):
            if not all(each(lambda call: _make(turn, *call), group)):
                return None
        done |= calls.keys()
        steps = [one for one, calls in zip(steps, prepared, strict=True) if len(calls) > 1]
        if not fresh or not turn.catalog.searches:
            break
    return None


def _prepare(
    turn: Turn, step: Step, steps: list[Step], doubts: list[tuple[Entry, Doubt]]
) -> list[tuple[Entry, Arguments]]:
    tool = step.tool
    try:
        twins = [s.draft for s in steps if s.tool is tool and s.action == step.action]
        for name in [name for name, wanted in tool.parameters.items() if wanted.is_date]:
            dates = {as_text(given.get(name)) for given in twins}
            if len(dates) > 1 and not all(found(each, turn.request) for each in dates):
                raise Doubt("I could not tell which date goes with which call")
        others = [as_text(v) for s in steps if s.tool is not tool for v in s.draft.values()]
        turn = evolve(turn, drafted="\n".join(others))
        return [(tool, call) for call in _grounded(turn, step)]
    except Doubt as doubt:
        doubts.append((tool, doubt))
        return []


def _grounded(turn: Turn, step: Step) -> list[Arguments]:
    if step.action:
        with suppress(Vague):  # "delete it" leans on the rest of the request
            part = evolve(turn, text=step.action, focus=step.action)
            return Grounding(part, step.tool, step.draft, strict=True).calls()
    return Grounding(turn, step.tool, step.draft, strict=True).calls()


def _identity(tool: Entry, arguments: Arguments) -> str:
    return written(tool.name, {name: value.text for name, value in arguments.items()})


def _withhold(turn: Turn, tool: Entry, doubt: Doubt) -> None:
    line = f"I did not run {tool.name}, because {doubt}."
    asked = [result for _, result in turn.made if result.tool == "ask_user"]
    if turn.catalog.ask_user and len(asked) < _MOST_QUESTIONS and all(r.success for r in asked):
        question = {"question": Value(f"{line} What should I use?")}
        turn.call(turn.catalog.ask_user, question, max((r.index for r in asked), default=-1))
    turn.note(line, trouble=True)


def _make(turn: Turn, tool: Entry, arguments: Arguments) -> bool:
    result = _once(turn, tool, arguments)
    for _ in range(_MOST_PASSES):
        problem = _problem(turn, result)
        reads = [each for each in turn.catalog.reads if found(each.name, problem)]
        if reads and not result.attempts:  # a guard has asked for a lookup
            with suppress(Doubt):
                look(turn, draft(turn, reads[:1])[:1])
                result = turn.call(tool, arguments, result.index)
            break
        if not (respelt := _respelt(turn, arguments, problem)):
            break
        arguments = arguments | respelt
        result = turn.call(tool, arguments)
    if problem := _problem(turn, result):
        turn.note(f"I could not complete {shown(result)}: {problem}.", trouble=True)
    else:
        turn.note(f"I ran {shown(result)}, which returned {brief(dumps(result.result), 300)}.")
    return not problem


def _respelt(turn: Turn, arguments: Arguments, problem: str) -> Arguments:
    """If a refusal quotes the choices of a parameter, the one that the request speaks of."""
    choices = quotes(problem)
    said = [each for each in choices if len(choices) > 1 and found(each, turn.request)]
    said = [each for each in said if any(alike(each, v.text) for v in arguments.values())] or said
    blamed = {name: len(terms(name) & terms(problem.split(".")[0])) for name in arguments}
    near = {name: any(alike(v.text, each) for each in said) for name, v in arguments.items()}
    name = max(arguments, key=lambda name: (blamed[name], near[name]), default="")
    if not (said and name and (blamed[name] or near[name])):
        return {}
    choice = turn.choose("field", f"{turn.told}\nWanted: {name}\nFields: {', '.join(said)}", said)
    return {name: Value(choice)} if arguments[name].data != choice else {}


def _once(turn: Turn, tool: Entry, arguments: Arguments) -> Result:
    """If the plan has changed since a write was made, that write stands for this one."""
    try:
        return turn.call(tool, arguments)
    except Due:
        for _, result in turn.made:
            if result.tool == tool.name and result.attempts and result not in turn.used:
                turn.used.append(result)
                return result
        raise


def _problem(turn: Turn, result: Result) -> str:
    """A write may report a failure in words. What it only echoes is hidden from the model."""
    text = as_text(result.result)
    if problem := failure(result) or "it returned false" * (result.result is False):
        return problem
    if not isinstance(result.result, str | dict) or not result.result:
        return ""
    masked = brief(text, 300)
    for value in sorted(map(as_text, result.arguments.values()), key=len, reverse=True):
        masked = masked.replace(found(value, masked) or "\0", "…")
    failed = turn.choose("outcome", masked, ["done", "failed"]) == "failed"
    return f"it returned {brief(text, 300).rstrip('.')}" * failed
