"""What a person is shown of one thing that happened, and of one call."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any, Literal

from attrs import frozen

from toolstate.diagrams.advice import question_of, why_pending
from toolstate.diagrams.text import call_number, count, duration, line, value_line
from toolstate.states import events as ev
from toolstate.states.call_tree import CallNode, Status
from toolstate.states.messages import Image, Result, Usage
from toolstate.states.table import State, Transition
from toolstate.states.values import brief

# The world is whatever sends a signal, cancels a run or moves it, and is also the passing of time.
Actor = Literal["user", "model", "tool", "engine", "world"]
_SHORTEST_ARGUMENT = 16  # An argument keeps at least this many characters, its name included.


@frozen
class CallView:
    """A call as it stood at one moment."""

    node: CallNode  # This is a copy, which later events do not change.
    outcome: ev.Outcome | Result | None = None  # The latest try has ended in this way.
    in_doubt: bool = False  # That try failed, but it may have taken effect.

    @property
    def place(self) -> ev.Within:
        return self.node.place

    @property
    def name(self) -> str:
        return f"{call_number(self.place)} {line(self.node.tool, 40)}"

    @property
    def imported(self) -> bool:
        return bool(self.node.entry and self.node.entry.imported)

    @property
    def question(self) -> str | None:
        return question_of(self.node.pending) if self.node.pending else None

    @property
    def kind(self) -> tuple[object, ...]:
        """Only calls of one kind may be folded together."""
        tools, call = [self.node.tool], self.node.parent
        while call:
            tools.append(call.tool)
            call = call.parent
        outcome = self.outcome or ev.Outcome()
        return *tools, self.imported, self.in_doubt, outcome.error_type, outcome.error

    def listed(self, length: int = 60) -> str:
        """The arguments on one line. Of a step that waits, only what it waits for is shown."""
        reason = self.node.pending.reason if self.node.pending else None
        match reason, self.node.arguments:
            case "question", _:
                return value_line(self.question, length)
            case "signal", {"name": name}:
                return value_line(name, length)
            case "timer", {"seconds": int(time) | float(time)}:
                return duration(time)
        return values_line(self.node.arguments, length)

    def signature(self, length: int = 60) -> str:
        return f"{self.name}({self.listed(length)})"

    def standing(self, length: int = 80) -> str:
        """The result, or else the status in words."""
        outcome, node = self.outcome or ev.Outcome(), self.node
        words: str = node.status
        match node.status:
            case "ok":
                words = f"→ {pictured(outcome.images)}{value_line(outcome.result, length)}"
            case "failed" | "retried" if self.in_doubt:
                words = f"is in doubt: {line(outcome.error or '', length)}"
            case "failed":
                words = f"failed: {line(outcome.error or '', length)}"
            case "retried":
                words = f"failed on try {node.attempts}: {line(outcome.error or '', length)}"
            case "paused" if node.pending and node.pending.reason != "unknown_outcome":
                words = why_pending(node.pending)
            case "paused":
                words = "waits for a person: outcome unknown"
            case "waiting":
                words = "not started"
            case "running" | "lost":
                words = "started"
        return f"(imported) {words}" if self.imported else words


@frozen(kw_only=True)
class Moment:
    """One thing that happened. `title` is safe to print; all other text is as it was recorded."""

    actor: Actor
    title: str
    status: Status | None = None
    within: ev.Within = ()  # The moment is part of this nested run.
    # The next three fields describe the top run after the moment.
    state: State = State.AWAITING_MODEL
    transition: Transition | None = None
    phase: str | None = None
    entered: str | None = None  # The moment begins this phase.
    opens: bool = False  # The moments of its call's own run follow.
    answers: bool = False  # The message is an answer, of the model's or of code's.
    at: datetime | None = None  # This is in the zone of the engine's clock.
    elapsed: float = 0.0  # The run has been at work for this many seconds.
    rested: float = 0.0  # The moment ends a long rest of this many seconds.
    duration: float | None = None
    message: str = ""
    thinking: str = ""
    plan: str = ""  # This is guided mode's plan, drawn as a tree.
    images: tuple[Image, ...] = ()
    error: str | None = None
    usage: Usage | None = None
    values: tuple[tuple[str, Any], ...] = ()  # Each of these has a heading, such as "Data".
    asks: tuple[CallView, ...] = ()
    consulted: tuple[ev.Consulted, ...] = ()  # These narrow questions led to the moment.
    call: CallView | None = None  # The moment is about this call.


def calls(moments: Iterable[Moment]) -> list[CallView]:
    """Every call as it last stood, in the order asked, with its own steps after it."""
    views = {view.place: view for moment in moments for view in (*moment.asks, moment.call) if view}
    # The calls of asides, whose numbers are negative, come last.
    return sorted(views.values(), key=lambda v: (v.place[0] < 0, abs(v.place[0]), v.place))


def values_line(values: Any, length: int = 60) -> str:
    """Named values on one line. The longest give way, so that one does not push out the rest."""
    if not isinstance(values, dict):
        return value_line(values, length)
    pairs = zip(values.items(), range(length), strict=False)
    listed = [f"{key[:length]}={value_line(item, length)}" for (key, item), _ in pairs]
    each = length
    while each > _SHORTEST_ARGUMENT and sum(min(each, len(a)) + 2 for a in listed) > length + 2:
        each -= 1
    return line(", ".join(brief(argument, each) for argument in listed), length)


def consulted_line(event: ev.Consulted) -> str:
    return f"{line(event.question, 70)} → {value_line(event.answer, 50)}"


def pictured(images: tuple[Image, ...]) -> str:
    return f"[{count(len(images), 'image')}] " if images else ""
