"""Whether the user asked for a write."""

import re
from collections.abc import Iterable, Sequence

from toolstate.engine.guided.catalog import Entry, Parameter
from toolstate.engine.guided.orders import Order, forbidden_in, orders_in
from toolstate.engine.guided.questions import Asking
from toolstate.engine.guided.request import mentions
from toolstate.engine.guided.turn import Turn
from toolstate.engine.guided.words import LIGHT, UNDOING, stems
from toolstate.states.messages import Call
from toolstate.states.values import written


def orders(turn: Turn) -> Sequence[Order]:
    return orders_in(turn.request.frame, turn.catalog.verbs)


def orders_for(turn: Turn, tool: Entry) -> list[Order]:
    """The clauses that order this write: no other write fits them better."""
    return [
        order
        for order in (orders(turn) if tool.acts else ())
        if 0 < _fit(turn, tool, order) == _best_fit(turn, order)
    ]


def _best_fit(turn: Turn, order: Order) -> int:
    if order not in turn.best_fits:
        turn.best_fits[order] = max(_fit(turn, tool, order) for tool in turn.catalog.writes)
    return turn.best_fits[order]


def order_for(turn: Turn, tool: Entry, subjects: Iterable[str] = ()) -> Order | None:
    """The one of them that speaks of these subjects, or else the first."""
    found = orders_for(turn, tool)
    about = (order for subject in subjects for order in found if mentions(order.text, subject))
    return next(about, found[0] if found else None)


def is_ruled_out(turn: Turn, tool: Entry) -> bool:
    forbidden = forbidden_in(turn.request.frame) - {order.verb for order in orders(turn)}
    return any(_names(verb, tool) for verb in forbidden)


def confirmed(turn: Turn, call: Call) -> Asking[bool]:
    """Whether the model stands by a write that no clause plainly orders."""
    shown = written(call.name, call.arguments)
    return turn.model.agrees(
        f"Did I ask you to do {shown} now?", f"Would it be a mistake to do {shown} now?"
    )


def _fit(turn: Turn, tool: Entry, order: Order) -> int:
    light = order.verb in LIGHT
    opposed = (order.verb in UNDOING) != bool(tool.verbs & UNDOING)
    if (opposed and (light or order.verb not in tool.verbs)) or is_ruled_out(turn, tool):
        return 0
    about = order.topics | order.background if light else order.topics
    # A word that a lookup shares, such as `order` in cancel_order, does not point at a write.
    own = any(
        tool.vocabulary.get(word, 0) > 1 for word in about - turn.catalog.lookup_words - LIGHT
    )
    required = [each for each in tool.parameters.values() if each.required]
    given = [_is_given(turn, tool, each, about) for each in required]
    filled = any(given) and False not in given
    relevance = tool.relevance(about - LIGHT)
    # "Make a joke" shares only its verb with make_payment.
    if _names(order.verb, tool) and (not light or own or filled or relevance):
        takes_the_quote = '""' in order.text and any(each.is_prose for each in required)
        verb = 2 if light and not takes_the_quote else 6
    elif own or (light and filled):
        verb = 0
    else:
        return 0
    return max(1, verb + relevance + 2 * (given.count(True) - 2 * given.count(False)))


def _names(verb: str, tool: Entry) -> bool:
    """`email` names send_email, whose own verb says little. `order` does not name cancel_order."""
    by_noun = bool(tool.verbs & LIGHT) and verb not in LIGHT and tool.vocabulary.get(verb, 0) > 1
    return verb in tool.verbs or by_noun


def _is_given(turn: Turn, tool: Entry, parameter: Parameter, about: frozenset[str]) -> bool | None:
    """Whether the request holds a value of the kind that the parameter takes. None: no telling."""
    request = turn.request
    if parameter.options:
        return bool(about & stems(" ".join(map(str, parameter.options)))) or None
    if parameter.is_date:
        return request.has_date
    if parameter.is_prose:
        return bool(request.quotes) or None
    if parameter.kind in ("integer", "number") and not parameter.declared_key:
        numbers = re.findall(r"(?<![\w-])\d+(?![\w-])", request.without_dates)
        return any(
            not turn.is_number_of_a_thing(each) or turn.label(each) & parameter.words
            for each in numbers
        ) or (bool(numbers) and turn.catalog.is_key(tool, parameter))
    return None
