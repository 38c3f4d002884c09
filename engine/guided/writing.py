"""Making the writes that a request orders. All are prepared before the first is made."""

from contextlib import suppress
from itertools import groupby

from attrs import evolve

from toolstate.engine.guided.actions import Action, actions_of, is_meant
from toolstate.engine.guided.arguments import Grounding
from toolstate.engine.guided.catalog import Entry
from toolstate.engine.guided.claims import check_optional, with_own_words
from toolstate.engine.guided.conditions import holds, overlooked, split
from toolstate.engine.guided.errand import (
    Arguments,
    Doubt,
    Due,
    Errand,
    Vague,
    each,
    failure,
    reported,
)
from toolstate.engine.guided.reading import draft, look
from toolstate.engine.guided.values import Value
from toolstate.engine.guided.words import alike, found, quotes, terms
from toolstate.states.messages import Result
from toolstate.states.values import as_text, brief, dumps, written

_MOST_QUESTIONS = 2  # The user is asked this many times in one turn.
_MOST_PASSES = 4  # A search may return one page, so it is made again after its records are written.


def act(errand: Errand, tools: list[Entry]) -> str:
    """What the request turned out to be: an "order", a "condition" or "none" of these tools."""
    condition, otherwise = split(errand)
    request = errand.request.replace(otherwise, "").strip()
    order = request.replace(condition, "").strip() or request
    part = evolve(errand, request=request, text=order, premise=condition)
    try:
        if condition and not holds(errand, condition):
            if not otherwise:
                raise Doubt(f'the condition "{condition}" does not hold')
            part = evolve(errand, text=otherwise, focus=otherwise)
    except Doubt as doubt:
        errand.note(f"I changed nothing, because {[*errand.cut, doubt][0]}.", trouble=True)
        return "condition"
    actions = actions_of(part, tools)
    drafts = [each.draft for each in actions]
    if drafts and not condition and (limit := overlooked(errand, dumps(drafts))):
        errand.note(f"I changed nothing, because {limit} may be part of a condition.", trouble=True)
        return "condition"
    if odd := next((each.tool for each in actions if not is_meant(part, each)), None):
        _withhold(errand, odd, Doubt("you may mean something else. If you mean it, name it"))
    else:
        write(part, actions)
    return "none" if not actions else "condition" if condition else "order"


def write(errand: Errand, actions: list[Action]) -> None:
    done: set[str] = set()
    for again in range(_MOST_PASSES):
        doubts: list[tuple[Entry, Doubt]] = []
        prepared = each(lambda one: _prepare(errand, one, actions, doubts), actions)  # noqa: B023
        if errand.cut and actions:
            return _leave_out(errand, [each.tool for each in actions], errand.cut[0])
        if doubts:
            return None if again else _withhold(errand, *doubts[0])
        calls = {_identity(*call): call for calls in prepared for call in calls}
        fresh = [call for identity, call in calls.items() if identity not in done]
        reviews = _reviews(errand, prepared, goes_on=again > 0)
        groups = [list(group) for _, group in groupby(fresh, key=lambda call: call[0].name)]
        while groups:
            if not _make_all(errand, groups.pop(0), reviews):
                return _leave_out(
                    errand, [each[0][0] for each in groups], "a write before it failed"
                )
        done |= calls.keys()
        actions = [one for one, calls in zip(actions, prepared, strict=True) if len(calls) > 1]
        if not fresh or not actions or not errand.catalog.searches:
            return None
    return errand.note(f"I stopped after {_MOST_PASSES} pages, and more may remain.", trouble=True)


def _reviews(
    errand: Errand, prepared: list[list[tuple[Entry, Arguments]]], *, goes_on: bool
) -> dict[str, str]:
    """What a person is shown of each sweep: an action that writes to several records that the user
    described and did not name. The model may have misread the description, so those writes wait."""
    reviews: dict[str, str] = {}
    for calls in filter(None, prepared):
        tool, first = calls[0]
        # The records are those of several calls, or of one list that a call takes.
        lists = [name for name, v in first.items() if v.reading and isinstance(v.data, list)]
        varies = [n for n, v in first.items() if any(call[n].text != v.text for _, call in calls)]
        names = [name for name in lists or varies or first if first[name].reading]
        count = len(first[lists[0]].data) if lists else len(calls)
        if names and (count > 1 or goes_on):
            same = {name: value.data for name, value in first.items() if name not in names}
            change = written(tool.name, same) if same else tool.name
            records = f"{count} records" if count > 1 else "1 more record"
            review = f"{records} that {first[names[0]].reading}: {change}"
            reviews |= {_identity(*call): review for call in calls}
    return reviews


def _leave_out(errand: Errand, tools: list[Entry], reason: str) -> None:
    for tool in tools:
        errand.note(f"I did not run {tool.name}, because {reason}.", trouble=True)


def _prepare(
    errand: Errand, action: Action, actions: list[Action], doubts: list[tuple[Entry, Doubt]]
) -> list[tuple[Entry, Arguments]]:
    tool = action.tool
    try:
        twins = [s.draft for s in actions if s.tool is tool and s.words == action.words]
        for name in [name for name, wanted in tool.parameters.items() if wanted.is_date]:
            dates = {as_text(given.get(name)) for given in twins}
            if len(dates) > 1 and not all(found(each, errand.request) for each in dates):
                raise Doubt("I could not tell which date goes with which call")
        others = [as_text(v) for s in actions if s.tool is not tool for v in s.draft.values()]
        errand = evolve(errand, drafted="\n".join(others))
        calls = [with_own_words(errand, tool, call) for call in _grounded(errand, action)]
        check_optional(
            errand, tool, action.draft, calls, [s.draft for s in actions if s is not action]
        )
        return [(tool, call) for call in calls]
    except Doubt as doubt:
        doubts.append((tool, doubt))
        return []


def _grounded(errand: Errand, action: Action) -> list[Arguments]:
    if action.words:
        with suppress(Vague):  # A part such as "delete it" needs the rest of the request.
            part = evolve(errand, text=action.words, focus=action.words)
            return Grounding(part, action.tool, action.draft, strict=True).calls()
    return Grounding(errand, action.tool, action.draft, strict=True).calls()


def _identity(tool: Entry, arguments: Arguments) -> str:
    return written(tool.name, {name: value.text for name, value in arguments.items()})


def _withhold(errand: Errand, tool: Entry, doubt: Doubt) -> None:
    line = f"I did not run {tool.name}, because {doubt}."
    asked = [result for _, result in errand.made if result.tool == "ask_user"]
    if errand.catalog.ask_user and len(asked) < _MOST_QUESTIONS and all(r.success for r in asked):
        question = {"question": Value(f"{line} What should I use?")}
        errand.call(errand.catalog.ask_user, question, max((r.index for r in asked), default=-1))
    errand.note(line, trouble=True)


def _make_all(
    errand: Errand, calls: list[tuple[Entry, Arguments]], reviews: dict[str, str]
) -> bool:
    return all(each(lambda call: _make(errand, *call, reviews.get(_identity(*call))), calls))


def _make(errand: Errand, tool: Entry, arguments: Arguments, review: str | None) -> bool:
    result = _once(errand, tool, arguments, review)
    for _ in range(_MOST_PASSES):
        problem = _problem(errand, result)
        reads = [each for each in errand.catalog.reads if found(each.name, problem)]
        if reads and not result.attempts:  # A guard has asked for a lookup.
            with suppress(Doubt):
                look(errand, draft(errand, reads[:1])[:1])
                result = errand.call(tool, arguments, result.index, review)
            break
        if not (respelt := _respelt(errand, arguments, problem)):
            break
        arguments = arguments | respelt
        result = errand.call(tool, arguments, review=review)
    problem = _problem(errand, result)
    errand.written.append(result)
    errand.note(reported(result, problem), trouble=bool(problem))
    return not problem


def _respelt(errand: Errand, arguments: Arguments, problem: str) -> Arguments:
    """If a refusal quotes the choices of a parameter, the one that the request speaks of."""
    choices = quotes(problem)
    said = [each for each in choices if len(choices) > 1 and found(each, errand.request)]
    said = [each for each in said if any(alike(each, v.text) for v in arguments.values())] or said
    blamed = {name: len(terms(name) & terms(problem.split(".")[0])) for name in arguments}
    near = {name: any(alike(v.text, each) for each in said) for name, v in arguments.items()}
    name = max(arguments, key=lambda name: (blamed[name], near[name]), default="")
    if not (said and name and (blamed[name] or near[name])):
        return {}
    choice = errand.choose(
        "field", f"{errand.told}\nWanted: {name}\nFields: {', '.join(said)}", said
    )
    return {name: Value(choice)} if arguments[name].data != choice else {}


def _once(errand: Errand, tool: Entry, arguments: Arguments, review: str | None) -> Result:
    """If the plan has changed since a write was made, that write stands for this one."""
    try:
        return errand.call(tool, arguments, review=review)
    except Due:
        for _, result in errand.made:
            if result.tool == tool.name and result.attempts and result not in errand.used:
                errand.used.append(result)
                return result
        raise


def _problem(errand: Errand, result: Result) -> str:
    """A write may report a failure in words. What it only echoes is hidden from the model."""
    text = as_text(result.result)
    if failure(result) or result.result is False:
        return failure(result) or "it returned false"
    if not isinstance(result.result, str | dict) or not result.result:
        return ""
    masked = brief(text, 300)
    for value in sorted(map(as_text, result.arguments.values()), key=len, reverse=True):
        masked = masked.replace(found(value, masked) or "\0", "…")
    failed = errand.choose("outcome", masked, ["done", "failed"]) == "failed"
    return f"it returned {brief(text, 300).rstrip('.')}" if failed else ""
