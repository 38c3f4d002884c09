"""Which tools the model is offered, and whether the user asked for a write."""

from collections.abc import Iterable

from toolstate.engine.guided.catalog import Entry
from toolstate.engine.guided.fields import best_fields
from toolstate.engine.guided.questions import Asking, written
from toolstate.engine.guided.request import Order, is_identifier
from toolstate.engine.guided.turn import Turn
from toolstate.engine.guided.words import stems
from toolstate.states.messages import Call
from toolstate.states.values import dumps

_OF_THE_MOMENT = "my|our|we|he|she|his|her|their|it|its|today|tomorrow|tonight|now|currently"


def first_offer(turn: Turn) -> Asking[list[Entry]]:
    """The tools that may be what the user is after. None at all for a message that needs none."""
    request, tools = turn.request, turn.catalog.entries.values()
    if ordered := [tool for tool in tools if order_for(turn, tool)]:
        return ordered
    # A write that no order names is offered only where it may be meant, and is checked later.
    unclear = bool(_orders(turn)) or not request.is_english
    possible = [tool for tool in tools if not tool.acts or (unclear and not _forbidden(turn, tool))]
    if not possible or not (yield from _needs_data(turn, possible)):
        return []
    return _most_relevant(possible, request.topics, share=0.5) or possible


def further_offer(turn: Turn) -> list[Entry]:
    """The tools that the request speaks of, and that nothing in the plan accounts for."""
    planned = {step.tool for step in turn.plan.steps}
    goals = {step.tool for step in turn.plan.steps if step.goal}
    tools = turn.catalog.entries.values()
    if ordered := [tool for tool in tools if tool.name not in goals and _left(turn, tool)]:
        return ordered
    left = turn.request.topics
    for step in turn.plan.steps:
        result = turn.result(step)
        left -= stems(dumps([step.arguments, result and result.result])[:2000])
        left -= turn.tool(step).vocabulary.keys()
    unused = [tool for tool in tools if not tool.acts and tool.name not in planned]
    return _most_relevant([t for t in unused if relevance(t, left) >= 2], left, share=1)


def order_for(turn: Turn, tool: Entry) -> Order | None:
    """The clause that orders this write: no other write fits its words better."""
    if not tool.acts or _forbidden(turn, tool):
        return None
    writes = [each for each in turn.catalog.entries.values() if each.acts]
    for order in _orders(turn):
        fit = _fit(turn, tool, order)
        if fit and fit == max(_fit(turn, each, order) for each in writes):
            return order
    return None


def confirmed(turn: Turn, call: Call) -> Asking[bool]:
    """Whether the model stands by a write that no clause plainly orders."""
    shown = written(call.name, call.arguments)
    return turn.model.agrees(
        f"Did I ask you to do {shown} now?", f"Would it be a mistake to do {shown} now?"
    )


def trail(turn: Turn) -> Asking[list[Entry]]:
    """The lookups that a key in the last result leads on to, if the answer is still missing."""
    last = turn.plan.steps[-1]
    result, planned = turn.result(last), {step.tool for step in turn.plan.steps}
    if result is None or any(turn.tool(step).acts for step in turn.plan.steps):
        return []
    leads = [
        tool
        for tool in turn.catalog.lookups
        if tool.name not in planned
        for each in tool.parameters.values()
        if each.declared_key and best_fields(result.result, each, turn.tool(last))[0] >= 2
    ]
    missing = leads and (
        yield from turn.model.agrees(
            "Is anything that I asked for still missing?", "Do these results answer me?"
        )
    )
    return leads if missing else []


def is_personal(turn: Turn) -> bool:
    """Whether the message asks about something that no model can know by itself."""
    return turn.request.says(_OF_THE_MOMENT) and "?" in turn.request.text


def relevance(tool: Entry, topics: Iterable[str]) -> int:
    return sum(tool.vocabulary.get(word, 0) for word in topics)


def _most_relevant(tools: list[Entry], topics: frozenset[str], *, share: float) -> list[Entry]:
    best = max((relevance(tool, topics) for tool in tools), default=0)
    return [tool for tool in tools if best and relevance(tool, topics) >= share * best]


def _orders(turn: Turn) -> list[Order]:
    verbs = [tool.verbs for tool in turn.catalog.entries.values() if tool.acts]
    return turn.request.orders(frozenset[str]().union(*verbs))


def _left(turn: Turn, tool: Entry) -> bool:
    """Whether a clause orders this write, and no write in the plan answers that clause."""
    order = order_for(turn, tool)
    return order is not None and all(
        order_for(turn, turn.tool(step)) != order for step in turn.plan.steps
    )


def _fit(turn: Turn, tool: Entry, order: Order) -> int:
    """A word that a lookup shares, such as `order` in cancel_order, does not order a write."""
    shared = {word for lookup in turn.catalog.lookups for word in lookup.vocabulary}
    own = {word for word in order.topics - shared if tool.vocabulary.get(word, 0) > 1}
    by_verb = order.verb in tool.verbs
    return 4 * by_verb + relevance(tool, order.topics) if by_verb or own else 0


def _forbidden(turn: Turn, tool: Entry) -> bool:
    verbs = tool.verbs & turn.request.forbidden()
    return bool(verbs - {order.verb for order in _orders(turn)})


def _needs_data(turn: Turn, tools: list[Entry]) -> Asking[bool]:
    request = turn.request
    best = max(relevance(tool, request.topics) for tool in tools)
    subjects = request.subjects(turn.catalog.vocabulary)
    named = any(each[0].isupper() or is_identifier(each) for each in subjects)
    coded = any(is_identifier(each) and not each[0].isdigit() for each in subjects)
    if best >= 5 or (best >= 3 and named) or (best and (coded or is_personal(turn))):
        return True
    return not (yield from turn.model.knows(request.text))
