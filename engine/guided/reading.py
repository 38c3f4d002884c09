"""Drafting calls, and making the reads that answer a question."""

from collections.abc import Sequence
from typing import Any

from toolstate.engine.guided.arguments import Grounding
from toolstate.engine.guided.catalog import Entry
from toolstate.engine.guided.errand import Doubt, Errand, each, failure, shown
from toolstate.engine.guided.lookups import MOST_READS, Lookup
from toolstate.engine.guided.questions import SHORT, calls_of, one_of, record, several
from toolstate.engine.guided.values import rows_of
from toolstate.engine.guided.words import found, stems
from toolstate.states.messages import Result
from toolstate.states.values import brief, dumps

Draft = tuple[Entry, dict[str, Any]]
_MOST_LISTED, _MOST_TOOLS, _MOST_CALLS, _SECOND_LOOKS = 24, 5, 12, 2


def candidates(errand: Errand, tools: Sequence[Entry], most: int = 0, *, sure: bool) -> list[Entry]:
    """The model's choice, at `most` so many. Unless `sure` that one is needed, it may be none."""
    if len(tools) == 1 and sure:
        return list(tools)
    listed = {each.name: each for each in errand.catalog.ranked(tools, errand.text)[:_MOST_LISTED]}
    lines = "\n".join(each.line for each in listed.values())
    step = record(need=SHORT, name=one_of([*listed] if sure else [*listed, "none"]))
    grammar = record(
        steps=several(step, most or min(max(2, len(errand.text) // 40), _MOST_TOOLS), 1)
    )
    steps = errand.ask("choose", f"Functions:\n{lines}\nRequest: {errand.text}", grammar)["steps"]
    return [listed[name] for name in dict.fromkeys(s["name"] for s in steps) if name in listed]


def wants_more(errand: Errand, planned: str, offered: str) -> bool:
    """A small model pads its plan, but can tell a needless step when it is shown one."""
    asked = f"Request: {errand.text}\nPlanned: {planned}\nOffered: {offered}"
    return errand.choose("another", asked, ["enough", "more"]) == "more"


def draft(errand: Errand, tools: Sequence[Entry], most: int = 0) -> list[Draft]:
    if len(tools) == most == 1 and all(each.is_date for each in tools[0].parameters.values()):
        return [(tools[0], dict.fromkeys(tools[0].parameters, ""))]
    loose = bool(errand.catalog.reads)
    listed = "\n".join(each.signature for each in tools)
    system = f"Notes: {brief(errand.system, 2000)}\n" if errand.system else ""
    asked = f"Functions:\n{listed}\n{system}{errand.told}"
    # A small model may repeat itself without end, so it gets more room only if it needs it.
    little = min(max(2, len(errand.text) // 15), _MOST_CALLS)
    for room in [most] if most else [little, _MOST_CALLS + 1]:
        grammar = calls_of(tools, room, loose=loose)
        answer = errand.ask("draft" if loose else "call", asked, grammar)
        calls = list({dumps(each): each for each in answer["calls"]}.values())
        if len(calls) < room:
            break
    calls = errand.first(calls, _MOST_CALLS, "calls of one tool")
    return [(errand.catalog.tools[each["name"]], each["arguments"]) for each in calls]


def plan(errand: Errand, tools: Sequence[Entry]) -> list[Draft]:
    """Offered two tools at once, a small model takes the first for both needs."""
    chosen: list[Entry] = []
    for tool in candidates(errand, tools, sure=True):
        planned = " ".join(each.line for each in chosen)
        own = stems(tool.name)
        if tool.spec.read_only:  # A needless read costs little.
            own |= {stem for stem in stems(tool.summary) if len(stem) > 3}
        spoken = own & stems(errand.text) - stems(planned)
        if not chosen or spoken or wants_more(errand, planned, tool.line):
            chosen.append(tool)
    return [one for tool in chosen for one in draft(errand, [tool])]


def acts(errand: Errand, tool: Entry) -> bool:
    """Where no tool is marked `read_only`, the model says which ones change something."""
    if errand.catalog.reads:
        return not tool.spec.read_only
    grammar = record(verb=SHORT, answer=one_of(["informs", "acts"]))
    return bool(errand.ask("changes", tool.line, grammar)["answer"] == "acts")


def look(errand: Errand, drafts: list[Draft]) -> list[Result]:
    """The results of these reads and of those that they lead to. Doubt if none succeeds."""
    doubts: list[Doubt] = []

    def attempt(drafted: Draft) -> list[Result]:
        try:
            return _read(errand, *drafted)
        except Doubt as doubt:
            doubts.append(doubt)
            return []

    results = [result for results in each(attempt, drafts) for result in results]
    if doubts and not results:
        raise doubts[0]
    for _ in range(_SECOND_LOOKS):
        results += _further(errand, results)
    return results


def _read(errand: Errand, tool: Entry, arguments: dict[str, Any]) -> list[Result]:
    """A read that fails on the user's words may want what they lead to."""
    grounding = Grounding(errand, tool, arguments, strict=False)
    calls, after = grounding.calls(), errand.last_write if tool.spec.read_only else -1
    results = each(lambda call: errand.call(tool, call, after), calls)
    problem = failure(results[0]) or ("nothing was found" if results[0].result is None else "")
    if len(results) > 1 or not problem or (results[0].success and not tool.spec.read_only):
        return results
    doubt = Doubt(f"I could not find that. {shown(results[0])} failed: {problem}")
    for wanted in tool.needs[:1] if tool.spec.read_only else ():
        given = calls[0].get(wanted.name)
        if given and not given.reference and (mention := found(given.text, errand.said)):
            try:
                values = grounding.lookup(wanted).find(wanted, mention)
            except Doubt:
                values = []
            again = [calls[0] | {wanted.name: value} for value in values]
            results = each(lambda call: errand.call(tool, call, after), again)
            if not results or any(map(failure, results)):  # Another lookup may know these words.
                results = [r for r in errand.used if mention in r.arguments.values() and rows_of(r)]
            if results := [each for each in results if not failure(each)]:
                return results
    raise doubt


def _further(errand: Errand, results: list[Result]) -> list[Result]:
    """One more read, fed by the last results, if they do not yet hold what was asked for."""
    called, catalog = {each.tool for each in errand.used}, errand.catalog
    last = [each for each in results if each.tool == results[-1].tool and not failure(each)]
    fields = list(dict.fromkeys(v.field for r in last for row in rows_of(r) for v in row))
    tools = [t for t in catalog.reads if t.name not in called and len(t.needs) == 1]
    tools = [t for t in tools if any(catalog.fit(t.needs[0], name) for name in fields)]
    if not tools:
        return []
    tools = catalog.ranked(tools, errand.text)[:3]
    facts = "\n".join(f"{shown(each)} = {brief(dumps(each.result), 300)}" for each in last[:3])
    lines = "\n".join(each.line for each in tools)
    asked = f"Request: {errand.text}\nKnown: {facts}\nFunctions:\n{lines}"
    name = errand.choose("further", asked, [*filter(None, fields[:12]), *(t.name for t in tools)])
    if not (tool := next((each for each in tools if each.name == name), None)):
        return []
    wanted, lookup = tool.needs[0], Lookup(errand, tool, [])
    try:
        values = [value for r in last for value in lookup.column(wanted, rows_of(r))]
    except Doubt:
        return []
    values = errand.first(values, MOST_READS, "lookups")
    more = each(lambda value: errand.call(tool, {wanted.name: value}), values)
    return [each for each in more if not failure(each)]
