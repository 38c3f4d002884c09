"""What an order covers. It allows a write on the things that it speaks of, and on no others."""

import re

from toolstate.engine.guided.catalog import Entry
from toolstate.engine.guided.request import UserRequest, is_identifier, mentions
from toolstate.engine.guided.turn import Turn
from toolstate.engine.guided.writes import orders, orders_for
from toolstate.states.values import dumps

_POINTING = re.compile(
    r"\b(it|its|that|this|those|these|both|he|his|him|she|her|they|their|them)\b"
)


def covers(turn: Turn, tool: Entry, subject: str) -> bool:
    """Whether a call of `tool` may be aimed at `subject`."""
    if not tool.acts:
        return True
    if turn.request.excludes(subject) or UserRequest.read(turn.system).excludes(subject):
        return False
    if not mentions(f"{turn.request.text} {turn.system}", subject):  # it is of an earlier turn
        return turn.points_back or not turn.subjects(turn.request)
    own = _text(turn, tool)
    if mentions(own, subject) or not _named_in(turn, own) or _POINTING.search(own):
        return True
    # The order names its own target, so others may come only from plain statements.
    rest = re.sub(r"(^|(?<=[.!?] ))((?![.!?] ).)*\?", "", turn.request.text)
    elsewhere = any(mentions(order.text, subject) for order in orders(turn))
    return mentions(turn.system, subject) or (mentions(rest, subject) and not elsewhere)


def left_over(turn: Turn, tool: Entry) -> list[str]:
    """The names and ids in the orders for `tool` that no call or result has touched."""
    steps = turn.plan.steps
    results = [each.result for each in turn.results]
    touched = dumps([[(s.arguments, [need.subject for need in s.needs]) for s in steps], results])
    return [
        name
        for name in _named_in(turn, _text(turn, tool))
        if not turn.request.excludes(name) and not _is_touched(touched, name)
    ]


def _is_touched(touched: str, name: str) -> bool:
    parts = [name] if is_identifier(name) else name.split()
    return any(mentions(touched, part) for part in parts)


def _text(turn: Turn, tool: Entry) -> str:
    return " ".join(order.text for order in orders_for(turn, tool))


def _named_in(turn: Turn, text: str) -> list[str]:
    return [name for name in turn.named(turn.request) if mentions(text, name)]
