"""Holding each value of a write to its origin, and a plan to all that the request says."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any

from toolstate.engine.guided.catalog import Entry
from toolstate.engine.guided.errand import Doubt, Errand
from toolstate.engine.guided.values import rows_of
from toolstate.engine.guided.words import alike, codes, found, numbers, quotes, stems, unquoted
from toolstate.states import plans as p
from toolstate.states.values import as_text, brief


def check(errand: Errand, tool: Entry, step: p.Invoke | p.Each) -> None:
    """Raise `Doubt` unless each value came from the user, or from a lookup of what they said."""
    call = step.do if isinstance(step, p.Each) else step
    given = {each.name: each.of for each in call.arguments}
    for name, wanted in tool.parameters.items():
        if name not in given and not tool.needs(wanted):
            continue
        if not all(has_origin(errand, each) for each in p.parts(given.get(name, p.Guess()))):
            raise Doubt(f"I could not find a value for {name}", wanted)
    if not all(has_origin(errand, each) for each in p.parts(step)):
        raise Doubt("I could not tell which ones you mean")
    # A small model fills a gap with words that mean something else, so words serve only once.
    own = {name: node.words for name, node in given.items() if isinstance(node, p.Quoted | p.Dated)}
    for (one, words), (other, same) in combinations(own.items(), 2):
        wanted, kinds = tool.parameters[other], {tool.parameters[n].kind for n in (one, other)}
        may_share = wanted.role in ("start", "end") or kinds == {"date", "time"}
        if not may_share and alike(words, same) and is_said_once(errand, words):
            raise Doubt(f'I need both {one} and {other}, and "{brief(words)}" gives one', wanted)
    for name, words in own.items():  # With nothing to copy, it may also copy the order itself.
        if len(given) > 1 and alike(words, errand.text) and not tool.parameters[name].period_end:
            raise Doubt(f"I could not find a value for {name}", tool.parameters[name])
    filters = [each for each in p.parts(step) if isinstance(each, p.Filter)]
    for name, words in own.items():
        if any(alike(words, each.words) for each in filters) and is_said_once(errand, words):
            why = f'"{brief(words)}" picks the records, so it cannot also be the {name}'
            raise Doubt(why, tool.parameters[name])


def has_origin(errand: Errand, node: p.Node) -> bool:
    match node:
        case p.Guess():
            return False
        case p.Quoted("", value):  # A nested record was given piece by piece.
            return all(found(as_text(leaf), errand.said) for leaf in _leaves(value))
        case p.Quoted(words, value) if type(value) in (int, float) and numbers(words):
            return bool(found(words, errand.said)) and value in numbers(words)
        case p.Quoted(words) | p.Dated(words) | p.Moved(words):
            return bool(found(words, errand.said))
        case p.Recalled(reference, value):
            held = (v for result in errand.history for row in rows_of(result) for v in row)
            return any((each.reference, each.data) == (reference, value) for each in held)
    return True


def is_said_once(errand: Errand, words: str) -> bool:
    return bool(words) and not found(words, errand.request.replace(words, " ", 1))


def unused(text: str, steps: Sequence[p.Node]) -> list[str]:
    """The quotes, codes and numbers of a text on which no node rests. They are the sign of a
    condition, a record or a value that the model has missed."""
    nodes = [each for step in steps for each in p.parts(step)]
    taken = "\n".join(f"{each.get('words', '')} {as_text(each.get('value', ''))}" for each in nodes)
    marked = [*quotes(text), *codes(unquoted(text))]
    return [each for each in dict.fromkeys(marked) if not found(each, taken)]


def unspent(errand: Errand, steps: Sequence[p.Node]) -> list[str]:
    """The unchecked words, less those that give a value or only name a tool of the plan."""
    nodes = [each for step in steps for each in p.parts(step)]
    given = [each.words for each in nodes if isinstance(each, p.Quoted | p.Dated)]
    given += [as_text(each.value) for each in nodes if isinstance(each, p.Recalled)]
    named = stems(" ".join(each.tool for each in nodes if isinstance(each, p.Invoke)))

    def is_spent(mark: str) -> bool:
        is_amount = len(mark.split()) == 2 and mark.split()[0] in filter(numbers, given)
        is_named = bool(stems(mark)) and stems(mark) <= named and not codes(mark)
        is_quoted = not found(mark, unquoted(errand.request))
        is_given = any(alike(mark, w) or (is_quoted and found(mark, w)) for w in given)
        return is_amount or is_named or is_given

    return [mark for mark in errand.unchecked if not is_spent(mark)]


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    elif value is not None:
        yield value
