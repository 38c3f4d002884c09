"""Which writes an order asks for. A small model pads its plan, so each needs words of its own."""

from itertools import pairwise
from typing import Any

from attrs import evolve, frozen

from toolstate.engine.guided.catalog import Entry
from toolstate.engine.guided.errand import Errand
from toolstate.engine.guided.questions import SHORT, one_of, record, several
from toolstate.engine.guided.reading import acts, candidates, draft, wants_more
from toolstate.engine.guided.words import found, quotes, stems, terms, unquoted, words
from toolstate.states.values import as_text, written

_MOST_ACTIONS = 5


@frozen
class Action:
    tool: Entry
    draft: dict[str, Any]
    words: str = ""  # These words order the write, if the request orders several things.


def actions_of(errand: Errand, tools: list[Entry]) -> list[Action]:
    """A tool that is left out, though the user named it or the model insists, is reported."""
    chosen = _writes(errand, tools)
    actions = _planned(errand, chosen, tools)
    planned = " ".join(dict.fromkeys(each.tool.line for each in actions))
    verbs = terms(unquoted(errand.text)) - terms(" ".join(each.tool.name for each in actions))
    for tool in [t for t in tools if actions and all(each.tool is not t for each in actions)]:
        named = _verb(tool) & verbs and acts(errand, tool)
        if named or (tool in chosen and wants_more(errand, planned, tool.line)):
            errand.dropped.append(tool.name)
    return actions


def _planned(errand: Errand, chosen: list[Entry], tools: list[Entry]) -> list[Action]:
    parts = _parts(errand) if len(chosen) > 1 else []
    while len(parts) > 1:
        actions: list[Action] = []
        for at, text in enumerate(parts):
            if not (more := _actions_for(errand, text, tools, actions)):
                # This part was only a detail of its neighbour.
                pair = slice(max(at - 1, 0), max(at, 1) + 1)
                parts[pair] = [" ".join(parts[pair])]
                break
            actions += more
        else:
            return actions
    return _calls(errand, chosen, tools, "", [])


def _writes(errand: Errand, tools: list[Entry], most: int = 0) -> list[Entry]:
    return [each for each in candidates(errand, tools, most, sure=False) if acts(errand, each)]


def _actions_for(
    errand: Errand, text: str, tools: list[Entry], before: list[Action]
) -> list[Action]:
    part = evolve(errand, text=text, focus=text)
    chosen = _writes(part, tools, 1)
    if planned := " ".join(dict.fromkeys(each.tool.line for each in before)):
        chosen = [t for t in chosen if _is_named(errand, t) or wants_more(errand, planned, t.line)]
    return _calls(part, chosen, tools, text, before)


def is_meant(errand: Errand, action: Action) -> bool:
    """Where no tool fits, a small model takes the nearest. So one that is not named is checked."""
    tool, text = action.tool, action.words or errand.text
    if _is_named(errand, tool):
        return True
    grammar = record(verb=SHORT, wants=SHORT, answer=one_of(["same", "different"]))
    said = errand.ask("meant", f"Function: {tool.line}\nRequest: {unquoted(text)}", grammar)
    related = stems(said["wants"]) & tool.stems
    return said["answer"] == "same" and bool(related)


def _is_named(errand: Errand, tool: Entry) -> bool:
    return bool(_verb(tool) & terms(unquoted(errand.request)))


def _verb(tool: Entry) -> frozenset[str]:
    return terms(" ".join(words(tool.name.split(".")[-1])[:1]))


def _parts(errand: Errand) -> list[str]:
    """The order, cut where the model says that another action begins."""
    bare = errand.text
    for quote in quotes(bare):
        bare = bare.replace(quote, "\0" * len(quote))
    answer = errand.ask("actions", errand.text, record(starts=several(SHORT, _MOST_ACTIONS + 1, 1)))
    cuts = [-1]
    for start in answer["starts"]:
        if said := found(" ".join(start.split()[:2]), bare[cuts[-1] + 1 :]):
            cuts.append(bare.index(said, cuts[-1] + 1))
    errand.first(cuts[1:], _MOST_ACTIONS, "actions")
    return [errand.text[start:end].strip() for start, end in pairwise([0, *cuts[2:], len(bare)])]


def _calls(
    errand: Errand, chosen: list[Entry], tools: list[Entry], text: str, before: list[Action]
) -> list[Action]:
    """One action takes one tool. Each further call of a tool needs values that none has used."""
    if chosen and not chosen[0].takes_id:
        kin = [each for each in tools if each.takes_id and each.thing == chosen[0].thing]
        if kin and errand.choose("novel", errand.text, ["new", "existing"]) == "existing":
            chosen = candidates(errand, kin, 1, sure=False)
    kept: list[Action] = []
    for tool, arguments in draft(errand, chosen[:1]) if chosen else ():
        twins = [written(tool.name, each.draft) for each in before + kept if each.tool is tool]
        unused = terms(errand.text) - terms(" ".join(twins))
        values = [terms(as_text(each)) for each in arguments.values() if "@" not in as_text(each)]
        wanted = not twins or any(2 * len(each & unused) > len(each) for each in values)
        if not wanted and all(each & terms(errand.said) for each in values):
            wanted = wants_more(errand, ", ".join(twins), written(tool.name, arguments))
        if wanted:
            kept.append(Action(tool, arguments, text))
    return kept
