"""Guided mode's plan for a request, as data, and in words for a person.

Each node gives records, and a single value is a record with one field. A node's `words` are those
of the user's that it rests on.
"""

from collections.abc import Iterator
from typing import Any, Literal, assert_never

import attrs
from attrs import frozen

from toolstate.states.record import Record
from toolstate.states.values import brief, dumps

Test = Literal["<", "<=", ">", ">=", "is", "is not"]
Which = Literal["first", "last", "most", "fewest"]
How = Literal["count", "sum", "highest", "lowest", "rise", "fall"]


@frozen
class Quoted(Record):
    """A value that was copied or converted from the user's words."""

    words: str
    value: Any
    type: Literal["said"] = "said"


@frozen
class Dated(Record):
    """A date, a time or a length of time that code has worked out from the user's words."""

    words: str
    value: Any
    type: Literal["date"] = "date"


@frozen
class Moved(Record):
    """A date of a record, made so many seconds later."""

    words: str
    of: "Node"
    seconds: float
    type: Literal["moved"] = "moved"


@frozen
class Guess(Record):
    """A value that only the model has given. None stands for one that nobody has."""

    value: Any = None
    type: Literal["guess"] = "guess"


@frozen
class Fixed(Record):
    """A value that code has put in, such as the name of a field, or the time now."""

    value: Any
    type: Literal["fixed"] = "fixed"


@frozen
class Recalled(Record):
    """A value in the result of an earlier turn."""

    reference: str
    value: Any
    type: Literal["recalled"] = "recalled"


@frozen
class Listed(Record):
    items: tuple["Node", ...]
    type: Literal["list"] = "list"


@frozen
class Argument(Record):
    name: str
    of: "Node"


@frozen
class Invoke(Record):
    tool: str
    arguments: tuple[Argument, ...] = ()
    type: Literal["call"] = "call"


@frozen
class Column(Record):
    """One field of each record. With no `of`, it is that of the record in hand of an `Each`."""

    of: "Node | None"
    field: str
    type: Literal["field"] = "field"


@frozen
class Filter(Record):
    """The records whose field is or has one of the values, has none, or lies between the two."""

    words: str
    of: "Node"
    field: str
    test: Literal["is", "has", "lacks", "between"]
    values: tuple[str, ...]
    type: Literal["filter"] = "filter"


@frozen
class Pick(Record):
    """The one record that comes first or last by a date, or that has the most or the fewest."""

    of: "Node"
    which: Which
    field: str
    type: Literal["pick"] = "pick"


@frozen
class Total(Record):
    """A number for all the records, or one for each value of the field `per`. A rise or a fall is
    in percent. Each result is a record of `total` and `of`, which is that value or the `label`."""

    of: "Node"
    how: How
    per: str | None = None
    label: str = ""
    type: Literal["total"] = "total"


@frozen
class Each(Record):
    of: "Node"
    do: Invoke
    type: Literal["each"] = "each"


@frozen
class If(Record):
    """The branch that the condition did not take when the plan was made is left empty."""

    left: "Node"
    test: Test
    right: "Node"
    then: tuple["Node", ...] = ()
    otherwise: tuple["Node", ...] = ()
    type: Literal["if"] = "if"


@frozen
class Stop(Record):
    """What the user is told in place of something that cannot be done."""

    text: str
    lacks: str | None = None  # The next message may give this parameter, and complete the order.
    type: Literal["stop"] = "stop"


Node = (
    Quoted | Dated | Moved | Guess | Recalled | Listed | Invoke | Column | Filter | Pick | Total
    | Each | If | Stop | Fixed
)  # fmt: skip


@frozen
class Plan(Record):
    request: str
    steps: tuple[Node, ...] = ()
    doubts: tuple[str, ...] = ()  # With any of these, a person must approve the writes.


def parts(node: Node) -> Iterator[Node]:
    """The node and all that it is made of."""
    yield node
    for value in attrs.astuple(node, recurse=False):
        for each in value if isinstance(value, tuple) else (value,):
            inner = each.of if isinstance(each, Argument) else each
            if isinstance(inner, Node):
                yield from parts(inner)


def criteria(node: Node | None) -> list[str]:
    """What picks the records of a node, as clauses that can follow "where"."""
    match node:
        case Filter(_, of, field, "between", (start, end)):
            ends = [f"from {start}" if start else "", f"up to {end}" if end else ""]
            return [*criteria(of), f"{field} is {' '.join(filter(None, ends))}"]
        case Filter(_, of, field, test, values):
            return [*criteria(of), f"{field or 'a field'} {test} {' or '.join(map(dumps, values))}"]
        case Pick(of, which, field):
            return [*criteria(of), f"{field} is the {which}"]
        case Column(of) | Total(of):
            return criteria(of)
    return []


def drawn(plan: Plan) -> str:
    """The plan as a tree, with each value under the step that takes it."""
    lines = [line for step in plan.steps for line in _tree("", step)]
    return "\n".join([*lines, *(f"in doubt: {each}" for each in plan.doubts)])


def _tree(lead: str, node: Node) -> Iterator[str]:
    head, branches = _described(node)
    yield " ".join(f"{lead}{head}".split())
    for at, (name, branch) in enumerate(branches, 1):
        first, *rest = _tree(f"{name}: " if name else "", branch)
        corner, margin = ("└ ", "  ") if at == len(branches) else ("├ ", "│ ")
        yield from (corner + first, *(margin + line for line in rest))


def _described(node: Node) -> tuple[str, list[tuple[str, Node]]]:
    match node:
        case Quoted(words, value) | Dated(words, value):
            origin = "as said" if words == value else f"from {brief(dumps(words))}"
            return f"{brief(dumps(value))}, {origin}", []
        case Moved(words, of):
            return f"moved as {brief(dumps(words))} says", [("", of)]
        case Fixed(value):
            return brief(dumps(value)), []
        case Guess(value):
            return f"{brief(dumps(value))}, which the model made up", []
        case Recalled(reference, value):
            return f"{brief(dumps(value))}, from {reference}", []
        case Listed(items):
            return "all of", [("", each) for each in items]
        case Invoke(tool, arguments):
            return f"call {tool}", [(each.name, each.of) for each in arguments]
        case Column(None, field):
            return f"its {field or 'value'}", []
        case Column(of, field):
            assert of is not None
            return f"the {field or 'result'} of", [("", of)]
        case Filter(of=of) | Pick(of=of):
            return f"where {criteria(node)[-1]}", [("", of)]
        case Total(of, how, per):
            return f"the {how}{f' for each {per}' if per else ''} of", [("", of)]
        case Each(of, do):
            return "for each", [("", of), ("do", do)]
        case If(left, test, right, then, otherwise):
            taken = [*(("then", each) for each in then), *(("else", each) for each in otherwise)]
            return "if", [("", left), (test, right), *taken]
        case Stop(text):
            return f"say {brief(dumps(text), 200)}", []
    assert_never(node)
