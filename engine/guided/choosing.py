"""Which tools the model is offered. Given a list of them, a small model always calls one."""

from toolstate.engine.guided.catalog import ANY_KEY, Entry
from toolstate.engine.guided.fields import best_fields, fields_of
from toolstate.engine.guided.questions import Asking
from toolstate.engine.guided.request import is_identifier, is_proper
from toolstate.engine.guided.turn import Turn
from toolstate.engine.guided.words import FETCHING, stems, topics
from toolstate.engine.guided.writes import is_ruled_out, order_for, orders
from toolstate.states.values import dumps

_PLAIN = 4  # the relevance at which a request surely speaks of a tool
_LONG = 3  # sentences
_OF_THE_MOMENT = "my|our|we|today|tomorrow|tonight|now|currently"


def first_offer(turn: Turn) -> Asking[list[Entry]]:
    """The tools that may be what the user is after. None at all for a message that needs none."""
    request, tools = turn.request, turn.catalog.entries.values()
    if ordered := [tool for tool in tools if order_for(turn, tool)]:
        return _completed(turn, ordered)
    # A write that no order names is offered only where it may be meant, and is checked later.
    unclear = bool(orders(turn)) or not request.is_english
    possible = [
        tool for tool in tools if not tool.acts or (unclear and not is_ruled_out(turn, tool))
    ]
    relevant = _most_relevant(possible, request.topics, share=0.5)
    if not relevant and turn.last_results and request.is_elliptic:
        return [tool for tool in possible if tool.name == turn.last_results[-1].tool]
    if not relevant and request.is_general and not any(map(str.istitle, turn.named(request))):
        # No record holds the answer to "What does PE stand for?", though a search may.
        possible = [t for t in possible if any(each.is_prose for each in t.parameters.values())]
    if not possible or not (yield from _needs_data(turn, possible)):
        return []
    return _completed(turn, relevant) if relevant else possible


def _completed(turn: Turn, offer: list[Entry]) -> list[Entry]:
    """With the tools for the request's other parts, or the model forces those into the offer."""
    if not turn.request.asks:
        return offer
    others = [tool for tool in turn.catalog.entries.values() if not tool.acts]
    left = turn.request.topics.difference(*(tool.vocabulary for tool in offer))
    best = [
        tool for tool in _most_relevant(others, left, share=1) if tool.relevance(left) >= _PLAIN
    ]
    best = best or _for_other_sentences(turn, offer, others)
    return _completed(turn, offer + best) if best else offer


def _for_other_sentences(turn: Turn, offer: list[Entry], others: list[Entry]) -> list[Entry]:
    """In a long request, a sentence may speak of a tool in few words, or in another tool's."""
    sentences = turn.request.sentences
    for about in map(topics, sentences if len(sentences) >= _LONG else ()):
        enough = max(1, *(tool.relevance(about) for tool in offer)) + 1
        better = [tool for tool in others if tool.relevance(about) >= enough]
        if better:
            return _most_relevant(better, about, share=1)
    return []


def further_offer(turn: Turn) -> list[Entry]:
    """The tools that the request speaks of, and that nothing in the plan accounts for."""
    steps, tools = turn.plan.steps, turn.catalog.entries.values()
    answered = [None, *(order_for(turn, turn.tool(step)) for step in steps)]
    if ordered := [tool for tool in tools if order_for(turn, tool) not in answered]:
        return ordered
    if any(step.condition for step in steps) and all(turn.tool(step).acts for step in steps):
        lookups = turn.catalog.lookups  # something must show whether the condition holds
        return _most_relevant(lookups, turn.request.topics, share=0.5) or lookups
    if not turn.request.asks and any(turn.tool(step).acts for step in steps):
        return []
    left = _unaccounted(turn)
    unused = [tool for tool in tools if not tool.acts and all(tool.name != s.tool for s in steps)]
    return _most_relevant([tool for tool in unused if tool.relevance(left) >= 2], left, share=1)


def second_guess(turn: Turn) -> list[Entry]:
    """The other lookups, if no word pointed at the ones that were tried, and they failed."""
    steps, about = turn.plan.steps, turn.request.topics
    if orders(turn) or any(turn.tool(s).relevance(about) or not turn.problem(s) for s in steps):
        return []
    others = [tool for tool in turn.catalog.lookups if all(tool.name != s.tool for s in steps)]
    return [tool for tool in others if turn.catalog.takes_a_name(tool)] if _names(turn) else []


def trail(turn: Turn) -> list[Entry]:
    """The lookups that a key in the last result leads on to, if no result holds what was asked."""
    steps = turn.plan.steps
    result = turn.result(steps[-1])
    if result is None or any(turn.tool(step).acts for step in steps):
        return []
    names = [stems(field.name) for field in fields_of(result.result)]
    if not turn.request.says("id|code|number|reference"):
        names = [words for words in names if not words & ANY_KEY]
    about = turn.request.topics
    if any(about & words for words in names) or not (
        _unaccounted(turn) or turn.request.says("who")
    ):
        return []
    return [
        tool
        for tool in turn.catalog.lookups
        if all(tool.name != step.tool for step in steps)
        and any(
            each.declared_key and best_fields(result.result, each, turn.tool(steps[-1]))[0] >= 2
            for each in tool.parameters.values()
        )
    ]


def overlooked(turn: Turn) -> tuple[str, list[Entry]]:
    """A name in a question that no call or result has touched, and the lookups that may take it."""
    if any(turn.tool(step).acts for step in turn.plan.steps):
        return "", []
    touched = _touched(turn)
    name = next((name for name in _names(turn) if not stems(name) <= touched), "")
    tools = [tool for tool in turn.catalog.lookups if name and turn.catalog.takes_a_name(tool)]
    return name, _most_relevant(tools, turn.request.topics, share=0.5) or tools


def _names(turn: Turn) -> list[str]:
    subjects = turn.subjects(turn.request)
    return [each for each in subjects if each[0].isupper() and not is_identifier(each)]


def _touched(turn: Turn) -> frozenset[str]:
    steps = turn.plan.steps
    results = [each.result for each in turn.results]
    return stems(" ".join(dumps(each)[:2000] for each in [*(s.arguments for s in steps), *results]))


def _unaccounted(turn: Turn) -> frozenset[str]:
    """The topics of the request that no planned tool, argument or result speaks of."""
    known = (turn.tool(step).vocabulary for step in turn.plan.steps)
    return (turn.request.topics - ANY_KEY - _touched(turn)).difference(*known)


def is_personal(turn: Turn) -> bool:
    """Whether the message asks about something that no model can know by itself."""
    return (turn.points_back or turn.request.says(_OF_THE_MOMENT)) and "?" in turn.request.text


def _most_relevant(tools: list[Entry], about: frozenset[str], *, share: float) -> list[Entry]:
    best = max((tool.relevance(about) for tool in tools), default=0)
    return [tool for tool in tools if best and tool.relevance(about) >= share * best]


def _needs_data(turn: Turn, tools: list[Entry]) -> Asking[bool]:
    """The words settle a plain case. For the rest, the model is asked whether it knows."""
    request = turn.request
    best = max(tool.relevance(request.topics) for tool in tools)
    subjects = turn.subjects(request)
    named = any(map(is_proper, subjects))
    coded = any(
        is_identifier(each) and not each.isalpha() and not each[0].isdigit() for each in subjects
    )
    sent = is_personal(turn) or request.says("|".join(FETCHING))
    enough = 2 if request.only_names_things(turn.catalog.vocabulary) else 3
    if request.is_general:
        enough = 3 if named else 7
    if coded or best >= enough or (best and sent):
        return True
    return not (yield from turn.model.knows(request.text))
