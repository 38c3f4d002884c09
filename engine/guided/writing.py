"""Making the writes that a request orders. All are prepared before the first is made."""

from contextlib import suppress
from itertools import groupby

from attrs import evolve

from toolstate.engine.guided.arguments import Grounding
from toolstate.engine.guided.catalog import Entry
from toolstate.engine.guided.conditions import holds, overlooked, split
from toolstate.engine.guided.reading import Draft, acts, draft, look, plan, wants_more
from toolstate.engine.guided.turn import Arguments, Doubt, Due, Turn, each, failure, shown
from toolstate.engine.guided.values import Value
from toolstate.engine.guided.words import alike, found, quotes, stems, terms
from toolstate.states.messages import Result
from toolstate.states.values import as_text, brief, dumps, written

_MOST_QUESTIONS, _MOST_PASSES = 2, 4  # to the user, and over a search that returns a page
_NOT_MEANT = "I did not also run {}, because I doubt that you meant it."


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
    drafts = _ordered(part, tools)
    if drafts and not condition and (limit := overlooked(turn, dumps([d for _, d in drafts]))):
        turn.note(f"I changed nothing, because {limit} may be part of a condition.", trouble=True)
        return "condition"
    write(part, drafts)
    return "none" if not drafts else "condition" if condition else "order"


def _ordered(turn: Turn, tools: list[Entry]) -> list[Draft]:
    """A small model pads its calls, so each after the first needs words that none has used."""
    kept: list[Draft] = []
    unused = terms(turn.text)
    for tool, arguments in plan(turn, tools, sure=False):
        values = [terms(as_text(each)) for each in arguments.values() if "@" not in as_text(each)]
        said = [each for each in values if each and 2 * len(each & unused) > len(each)]
        if not acts(turn, tool):
            continue
        if kept and _is_afterthought(turn, kept[0][0], (tool, arguments), unused):
            continue
        if said or all(tool is not other for other, _ in kept):
            wanted = True
        elif wanted := all(each & terms(turn.said) for each in values):
            planned = ", ".join(written(one.name, given) for one, given in kept)
            wanted = wants_more(turn, planned, written(tool.name, arguments))
        if wanted:
            kept.append((tool, arguments))
            unused -= terms(written(tool.name, arguments))
    return kept


def _is_afterthought(turn: Turn, first: Entry, drafted: Draft, unused: frozenset[str]) -> bool:
    """Having planned to make a record, a small model goes on to edit it, or some other."""
    tool, arguments = drafted
    ids = [as_text(value) for name, value in arguments.items() if tool.parameters[name].is_id]
    spoken = stems(tool.name) & stems(turn.text) - stems(first.name)
    if first.takes_id or not tool.takes_id or spoken:
        return False
    if idle := tool.thing == first.thing or not terms(" ".join(ids)) & unused:
        turn.note(_NOT_MEANT.format(tool.name), trouble=True)
    return idle


def write(turn: Turn, drafts: list[Draft]) -> None:
    done: set[str] = set()
    for again in range(_MOST_PASSES):
        doubts: list[tuple[Entry, Doubt]] = []
        prepared = each(lambda one: _prepare(turn, one, drafts, doubts), drafts)  # noqa: B023
        if doubts:
            return None if again else _withhold(turn, *doubts[0])
        calls = {_identity(*call): call for calls in prepared for call in calls}
        fresh = [call for identity, call in calls.items() if identity not in done]
        fresh = [call for call in fresh if not _is_padding(turn, *call, fresh)]
        for _, group in groupby(fresh, key=lambda call: call[0].name):
            if not all(each(lambda call: _make(turn, *call), group)):
                return None
        done |= calls.keys()
        drafts = [one for one, calls in zip(drafts, prepared, strict=True) if len(calls) > 1]
        if not fresh or not turn.catalog.searches:
            break
    return None


def _prepare(
    turn: Turn, one: Draft, drafts: list[Draft], doubts: list[tuple[Entry, Doubt]]
) -> list[tuple[Entry, Arguments]]:
    tool, arguments = one
    try:
        for name in [name for name, wanted in tool.parameters.items() if wanted.is_date]:
            dates = {as_text(given.get(name)) for other, given in drafts if other is tool}
            if len(dates) > 1 and not all(found(each, turn.request) for each in dates):
                raise Doubt("I could not tell which date goes with which call")
        others = [
            as_text(v) for other, given in drafts if other is not tool for v in given.values()
        ]
        grounding = Grounding(evolve(turn, drafted="\n".join(others)), tool, arguments, strict=True)
        return [(tool, call) for call in grounding.calls()]
    except Doubt as doubt:
        doubts.append((tool, doubt))
        return []


def _is_padding(
    turn: Turn, tool: Entry, arguments: Arguments, calls: list[tuple[Entry, Arguments]]
) -> bool:
    """A second kind of write to a record that was looked up needs its own word in the request."""
    ids = {v.text for name, v in arguments.items() if v.reference and tool.parameters[name].is_id}
    first = next((other for other, given in calls if ids & {v.text for v in given.values()}), tool)
    if first is tool or stems(tool.name) & stems(turn.text) - stems(first.name):
        return False
    turn.note(_NOT_MEANT.format(tool.name), trouble=True)
    return True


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
    if len(said) != 1 or not blamed:
        return {}
    name = max(blamed, key=lambda name: (blamed[name], alike(arguments[name].text, said[0])))
    fits = blamed[name] or alike(arguments[name].text, said[0])
    return {name: Value(said[0])} if fits and arguments[name].data != said[0] else {}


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
