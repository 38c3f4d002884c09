"""The request in hand: what was said, what has been answered, and what has been called."""

from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Any, TypeVar

from attrs import define, field

from toolstate.engine.guided.catalog import Catalog, Entry, Parameter
from toolstate.engine.guided.values import MOST_VALUES, Row, Value, is_cut, rows_of
from toolstate.engine.reader.question import Ask, Schema, choose, question
from toolstate.states import plans as p
from toolstate.states.messages import Call, Result
from toolstate.states.references import REFERENCE
from toolstate.states.values import brief, written

A = TypeVar("A")
B = TypeVar("B")
Arguments = dict[str, Value]


class Due(Exception):
    """These calls must be made before the work can go on."""

    def __init__(self, calls: list[Call]) -> None:
        self.calls = calls


class Doubt(Exception):
    """Why something cannot be done. It completes "I did not run the tool, because"."""

    def __init__(self, why: str, lacks: Parameter | None = None) -> None:
        super().__init__(why)
        self.lacks = lacks


class NotFound(Doubt):
    """A lookup has led nowhere, so another may be tried."""


@define
class Errand:
    """A user's request, and the work on it in one phase. Its copies share its lists."""

    catalog: Catalog
    ask: Ask
    request: str
    context: str  # The end of the conversation before the request.
    system: str
    said: str  # All that the user and the system prompt have said.
    now: datetime
    history: list[Result]  # The results of the whole conversation.
    made: list[tuple[Call, Result]]  # The calls that were made for the request, in any phase.
    text: str = ""  # The part of the request that is being planned.
    background: str = ""  # The other parts that it may refer to.
    premise: str = ""  # The request's condition.
    reply: tuple[str, str] = ("", "")  # A parameter was asked for, and the user has said this.
    used: list[Result] = field(factory=list)  # The results that the work has come to so far.
    doubts: list[str] = field(factory=list)  # With any of these, the writes wait for approval.
    unchecked: list[str] = field(factory=list)  # These words were to pick records, and did not.
    people: list[p.Column] = field(factory=list)  # The addresses that were looked up so far.
    cut: list[str] = field(factory=list)  # What was too long to read whole. It bars every write.

    @property
    def told(self) -> str:
        earlier = "\n".join(filter(None, [self.context, self.background]))
        return (f"Background: {earlier}\n" if earlier else "") + f"Request: {self.text}"

    @property
    def earlier(self) -> list[Row]:
        """The records that the turns before this one have found."""
        now = {result.index for _, result in self.made}
        results = [each for each in self.history if each.success and each.index not in now]
        return [row for each in results for row in rows_of(each)]

    def answer(self, name: str, text: str, grammar: Schema) -> Any:
        return self.ask(question(f"guided.{name}", text, grammar))

    def choose(self, name: str, text: str, options: Iterable[Any]) -> Any:
        return choose(self.ask, f"guided.{name}", text, options)

    def agrees(self, name: str, text: str) -> bool:
        return bool(self.choose(name, text, ["yes", "no"]) == "yes")

    def call(
        self, tool: Entry, arguments: Arguments, after: int = -1, review: str | None = None
    ) -> Result:
        """The result of this call, made once in the turn, or once since the call `after`."""
        asked = data = {name: value.data for name, value in arguments.items()}
        if tool.spec.references:
            asked = {name: v.reference or _escaped(v.data) for name, v in arguments.items()}
        for call, result in self.made:
            same = call.arguments == asked or result.arguments == data
            if same and result.tool == tool.name and result.index > after:
                self.used.append(result)
                return result
        raise Due([Call(tool.name, asked, review=review)])

    def read(self, tool: Entry, arguments: Arguments) -> list[Row]:
        """What a read returns since the last write that the work has come to."""
        writes = {each.name for each in self.catalog.writes} if tool.spec.read_only else ()
        last = max((each.index for each in self.used if each.tool in writes), default=-1)
        result = self.call(tool, arguments, last)
        if problem := failure(result):
            # A tool that cannot be reached has not said that there is no such record.
            kind = Doubt if result.recoverable else NotFound
            raise kind(f"I could not find that: {shown(result)} failed: {problem}")
        if is_cut(result):
            self.cut.append(f"{tool.name} returned more than {MOST_VALUES:,} values")
        is_a_sentence = isinstance(result.result, str) and result.result.endswith(".")
        return [] if is_a_sentence else rows_of(result)  # "Nothing was found." is no record.


def each(function: Callable[[A], B], items: Iterable[A]) -> list[B]:
    """Like `map`, but the calls that are due for all the items go out in one reply."""
    results: list[B] = []
    due: list[Call] = []
    for item in items:
        try:
            results.append(function(item))
        except Due as more:
            due += [call for call in more.calls if call not in due]
    if due:
        raise Due(due)
    return results


def shown(result: Result) -> str:
    return brief(written(result.tool, result.arguments), 200)


def failure(result: Result) -> str:
    """What the form of a result says has gone wrong."""
    if not result.success:
        return brief(result.error or "it failed", 300).rstrip(".")
    error = isinstance(result.result, dict) and result.result.get("error")
    return brief(str(error), 300).rstrip(".") if error else ""


def _escaped(data: Any) -> Any:
    if isinstance(data, str):
        return REFERENCE.sub(lambda match: f"${match[0]}", data)
    if isinstance(data, dict):
        return {key: _escaped(item) for key, item in data.items()}
    return list(map(_escaped, data)) if isinstance(data, list) else data
