"""The turn in progress: what was said, what has been answered, and what has been called."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from typing import Any, TypeVar

from attrs import define, field

from toolstate.engine.guided.catalog import Catalog, Entry, Parameter, Schema
from toolstate.engine.guided.questions import Question, one_of, record
from toolstate.engine.guided.values import Row, Value, rows_of
from toolstate.states.messages import Call, Result
from toolstate.states.references import REFERENCE
from toolstate.states.values import as_text, brief, written

A = TypeVar("A")
B = TypeVar("B")
Arguments = dict[str, Value]


class Due(Exception):
    """These calls must be made before the work can go on."""

    def __init__(self, calls: list[Call]) -> None:
        self.calls = calls


class Doubt(Exception):
    """Why something cannot be done. It completes "I did not run the tool, because"."""


class Unsaid(Doubt):
    """Nothing was said about a parameter, so an optional one is left out."""

    def __init__(self, wanted: Parameter) -> None:
        super().__init__(f"I could not find a value for {wanted.name}")


class Ambiguous(Doubt):
    """The lookup was the right one, so no other is tried."""


class Vague(Ambiguous):
    """The words describe no record."""


@define
class Turn:
    catalog: Catalog
    answers: dict[str, Any]  # by the key of their question
    request: str
    text: str  # the part of the request that is being worked on
    context: str  # the end of the conversation before it
    system: str
    said: str  # all that the user and the system prompt have said
    began: datetime
    history: list[Result]  # of the whole conversation
    made: list[tuple[Call, Result]]  # in this turn
    focus: str = ""  # a part of the request that the model is told to keep to
    premise: str = ""  # its condition, whose period a write may refer to
    drafted: str = ""  # the arguments of the writes in hand
    used: list[Result] = field(factory=list)  # those that the work has come to so far
    account: list[str] = field(factory=list)
    troubles: list[str] = field(factory=list)

    @property
    def told(self) -> str:
        earlier = f"Earlier:\n{self.context}\n" * bool(self.context)
        part = f"\nOnly this part: {self.focus}" * bool(self.focus)
        return f"{earlier}Request: {self.request}{part}"

    @property
    def last_write(self) -> int:
        return max((r.index for r in self.used if self._is_write(r.tool)), default=-1)

    def ask(self, name: str, text: str, grammar: Schema) -> Any:
        question = Question(name, text, grammar)
        if question.key not in self.answers:
            raise question
        return self.answers[question.key]

    def choose(self, name: str, text: str, options: Sequence[str]) -> str:
        if len(set(options)) == 1:
            return options[0]
        return str(self.ask(name, text, record(answer=one_of(options)))["answer"])

    def agrees(self, name: str, text: str) -> bool:
        return self.choose(name, text, ["yes", "no"]) == "yes"

    def call(self, tool: Entry, arguments: Arguments, after: int = -1) -> Result:
        """The result of this call, made once in the turn, or once since the call `after`."""
        data = {name: value.data for name, value in arguments.items()}
        asked = data
        if tool.spec.references:
            asked = {name: v.reference or _escaped(v.data) for name, v in arguments.items()}
        for call, result in self.made:
            same = call.arguments == asked or result.arguments == data
            if same and result.tool == tool.name and result.index > after:
                self.used.append(result)
                return result
        raise Due([Call(tool.name, asked)])

    def read(self, tool: Entry, arguments: Arguments) -> list[Row]:
        """What a read returns since the last write. No other is tried if it fails."""
        result = self.call(tool, arguments, self.last_write)
        if problem := failure(result):
            raise Ambiguous(f"{shown(result)} failed: {problem}")
        return rows_of(result)

    def cite(self, result: Result) -> None:
        self.note(f"{shown(result)} returned {brief(as_text(result.result), 300)}.")

    def note(self, line: str, *, trouble: bool = False) -> None:
        self.account.append(line)
        if trouble:
            self.troubles.append(line)

    def _is_write(self, name: str) -> bool:
        return name in self.catalog.tools and not self.catalog.tools[name].spec.read_only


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
