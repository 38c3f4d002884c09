"""Which writes an order asks for. A small model pads its plan, so each needs words of its own."""

from itertools import pairwise
from typing import Any

from attrs import evolve, frozen

from toolstate.engine.guided.catalog import Entry
from toolstate.engine.guided.questions import SHORT, one_of, record, several
from toolstate.engine.guided.reading import acts, candidates, draft, wants_more
from toolstate.engine.guided.turn import Turn
from toolstate.engine.guided.words import found, quotes, stems, terms, unquoted, words
from toolstate.states.values import as_text, written

_MOST_ACTIONS = 5


@frozen
class Step:
    tool: Entry
    draft: dict[str, Any]
    action: str = ""  # the words that order it, if the request orders several things


def steps_of(turn: Turn, tools: list[Entry]) -> list[Step]:
    chosen = _writes(turn, tools)
    actions = _actions(turn) if len(chosen) > 1 else []
    while len(actions) > 1:
        steps: list[Step] = []
        for at, action in enumerate(actions):
            if not (more := _steps_for(turn, action, tools, steps)):  # it was only a detail
                pair = slice(max(at - 1, 0), max(at, 1) + 1)
                actions[pair] = [" ".join(actions[pair])]
                break
            steps += more
        else:
            return steps
    return _calls(turn, chosen, tools, "", [])


def _writes(turn: Turn, tools: list[Entry], most: int = 0) -> list[Entry]:
    return [each for each in candidates(turn, tools, most, sure=False) if acts(turn, each)]


def _steps_for(turn: Turn, action: str, tools: list[Entry], before: list[Step]) -> list[Step]:
    part = evolve(turn, text=action, focus=action)
    chosen = _writes(part, tools, 1)
    if planned := " ".join(dict.fromkeys(each.tool.line for each in before)):
        chosen = [t for t in chosen if _is_named(turn, t) or wants_more(turn, planned, t.line)]
    return _calls(part, chosen, tools, action, before)


def is_meant(turn: Turn, step: Step) -> bool:
    """Where no tool fits, a small model takes the nearest. So one that is not named is checked."""
    tool, text = step.tool, step.action or turn.text
    if _is_named(turn, tool):
        return True
    grammar = record(verb=SHORT, wants=SHORT, answer=one_of(["same", "different"]))
    said = turn.ask("meant", f"Function: {tool.line}\nRequest: {unquoted(text)}", grammar)
    related = stems(said["wants"]) & tool.stems
    return said["answer"] == "same" and bool(related)


def _is_named(turn: Turn, tool: Entry) -> bool:
    verb = " ".join(words(tool.name.split(".")[-1])[:1])
    return bool(terms(verb) & terms(unquoted(turn.request)))


def _actions(turn: Turn) -> list[str]:
    """The order, cut where the model says that another action begins."""
    bare = turn.text
    for quote in quotes(bare):
        bare = bare.replace(quote, "\0" * len(quote))
    starts = turn.ask("actions", turn.text, record(starts=several(SHORT, _MOST_ACTIONS, 1)))
    cuts = [-1]
    for start in starts["starts"]:
        if said := found(" ".join(start.split()[:2]), bare[cuts[-1] + 1 :]):
            cuts.append(bare.index(said, cuts[-1] + 1))
    return [turn.text[start:end].strip() for start, end in pairwise([0, *cuts[2:], len(bare)])]


def _calls(
    turn: Turn, chosen: list[Entry], tools: list[Entry], action: str, before: list[Step]
) -> list[Step]:
    """One action takes one tool. Each further call of a tool needs values that none has used."""
    if chosen and not chosen[0].takes_id:
        kin = [each for each in tools if each.takes_id and each.thing == chosen[0].thing]
        if kin and turn.choose("novel", turn.text, ["new", "existing"]) == "existing":
            chosen = candidates(turn, kin, 1, sure=False)
    kept: list[Step] = []
    for tool, arguments in draft(turn, chosen[:1]) if chosen else ():
        twins = [written(tool.name, each.draft) for each in before + kept if each.tool is tool]
        unused = terms(turn.text) - terms(" ".join(twins))
        values = [terms(as_text(each)) for each in arguments.values() if "@" not in as_text(each)]
        wanted = not twins or any(2 * len(each & unused) > len(each) for each in values)
        if not wanted and all(each & terms(turn.said) for each in values):
            wanted = wants_more(turn, ", ".join(twins), written(tool.name, arguments))
        if wanted:
            kept.append(Step(tool, arguments, action))
    return kept
