"""The request in hand: what was said, what has been answered, and what has been called."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from typing import Any, TypeVar

from attrs import define, field

from toolstate.engine.guided.catalog import Catalog, Entry, Parameter, Schema
from toolstate.engine.guided.questions import one_of, question, record, unnumbered
from toolstate.engine.guided.values import MOST_VALUES, Row, Value, is_cut, rows_of
from toolstate.engine.reader.question import Unanswered
from toolstate.states.messages import Call, Result
from toolstate.states.references import REFERENCE
from toolstate.states.values import as_text, brief, dumps, written

A = TypeVar("A")
B = TypeVar("B")
Arguments = dict[str, Value]
LONGEST_MESSAGE = 8000  # The model reads this many characters of a message.


class Due(Exception):
    """These calls must be made before the work can go on."""

    def __init__(self, calls: list[Call]) -> None:
        self.calls = calls


class Doubt(Exception):
    """Why something cannot be done. It completes "I did not run the tool, because"."""


class Unsaid(Doubt):
    """Nothing was said about a parameter, so an optional one is left out."""

    def __init__(self, wanted: Parameter) -> None:
        listed = brief(", ".join(map(as_text, wanted.choices)), 200)
        super().__init__(
            f"I could not find a value for {wanted.name}" + (listed and f" ({listed})")
        )


class Ambiguous(Doubt):
    """The lookup was the right one, so no other is tried."""


class Vague(Ambiguous):
    """The words describe no record."""


@define
class Errand:
    """A user's request, and the work on it in one phase. Its copies share its lists."""

    catalog: Catalog
    answers: dict[str, Any]  # The model's answers, by the key of their question.
    request: str
    context: str  # The end of the conversation before the request.
    system: str
    said: str  # All that the user and the system prompt have said.
    began: datetime
    history: list[Result]  # The results of the whole conversation.
    made: list[tuple[Call, Result]]  # The calls that were made for the request, in any phase.
    unfinished: str  # The request before this one, if its writes were withheld.
    earlier: list[Result]  # The writes that earlier phases asked for.
    dropped: list[str]  # The write tools that the user may have asked for, and that no plan has.
    text: str = ""  # The part of the request that is being worked on.
    focus: str = ""  # A part of the request that the model is told to keep to.
    premise: str = ""  # The request's condition, whose period a write may refer to.
    drafted: str = ""  # The arguments of the writes in hand.
    used: list[Result] = field(factory=list)  # The results that the work has come to so far.
    written: list[Result] = field(factory=list)  # The writes among them.
    account: list[str] = field(factory=list)  # The lines of the report to the user.
    troubles: list[str] = field(factory=list)  # The lines that say what was not done.
    cut: list[str] = field(factory=list)  # What was too long to read whole. It bars every write.

    @property
    def told(self) -> str:
        earlier = f"Earlier:\n{self.context}\n" if self.context else ""
        part = f"\nOnly this part: {self.focus}" if self.focus else ""
        return f"{earlier}Request: {self.request}{part}"

    @property
    def last_write(self) -> int:
        return max((r.index for r in self.used if self._is_write(r.tool)), default=-1)

    def ask(self, name: str, text: str, grammar: Schema) -> Any:
        asked = question(name, text, grammar)
        if asked.key not in self.answers:
            raise Unanswered(asked)
        return unnumbered(self.answers[asked.key])

    def first(self, items: list[A], most: int, what: str) -> list[A]:
        """The `most` first items. If there are more, no write may follow."""
        if len(items) > most:
            self.cut.append(f"it involves more than {most} {what}")
        return items[:most]

    def choose(self, name: str, text: str, options: Sequence[str]) -> str:
        if len(set(options)) == 1:
            return options[0]
        return str(self.ask(name, text, record(answer=one_of(options)))["answer"])

    def agrees(self, name: str, text: str) -> bool:
        return self.choose(name, text, ["yes", "no"]) == "yes"

    def call(
        self, tool: Entry, arguments: Arguments, after: int = -1, review: str | None = None
    ) -> Result:
        """The result of this call, made once in the turn, or once since the call `after`."""
        data = {name: value.data for name, value in arguments.items()}
        asked = data
        if tool.spec.references:
            asked = {name: v.reference or _escaped(v.data) for name, v in arguments.items()}
        for call, result in self.made:
            same = call.arguments == asked or result.arguments == data
            if same and result.tool == tool.name and result.index > after:
                self.used.append(result)
                if tool.spec.read_only and is_cut(result):
                    self.cut.append(f"{tool.name} returned more than {MOST_VALUES:,} values")
                return result
        raise Due([Call(tool.name, asked, review=review)])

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


def shortened(text: str) -> str:
    half = LONGEST_MESSAGE // 2
    return text if len(text) <= LONGEST_MESSAGE else f"{text[:half]} … {text[-half:]}"


def reported(result: Result, problem: str) -> str:
    """The line that tells the user how a write ended."""
    if problem:
        return f"I could not complete {shown(result)}: {problem}."
    return f"I ran {shown(result)}, which returned {brief(dumps(result.result), 300)}."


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
