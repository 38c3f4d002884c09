"""What a person is shown of one thing that happened, and of one call."""

from collections.abc import Iterable
from typing import Any, Literal

from attrs import frozen

from toolstate.diagrams.advice import why_pending
from toolstate.diagrams.text import call_number, count, line, value_line
from toolstate.states import events as ev
from toolstate.states.messages import Image, Usage
from toolstate.states.table import State, Transition
from toolstate.states.values import brief

Actor = Literal["user", "model", "tool", "engine"]
# retried: this try failed and another follows. paused: the call waits for a person.
Status = Literal["waiting", "running", "ok", "failed", "retried", "paused", "approved", "denied"]
_SHORTEST_ARGUMENT = 16  # characters, with its name


@frozen(kw_only=True)
class CallView:
    """What is known of one call at one step."""

    place: ev.Within  # its index, after those of the calls that it is within
    tool: str
    asked: Any  # the arguments as the model wrote them
    arguments: dict[str, Any] | None = None  # as resolved and mended, once they are
    origin: ev.Origin = "model"
    callers: tuple[str, ...] = ()  # the tools of the calls that it is within
    question: str | None = None  # if it is one, put to a person
    recovered: bool = False  # found in the reply's text
    imported: bool = False  # it came with the prompt, and this run did not make it
    status: Status = "waiting"
    attempts: int = 0
    outcome: ev.Outcome | None = None  # the result or the error of the latest try
    pending: ev.Pending | None = None

    @property
    def name(self) -> str:
        return f"{call_number(self.place)} {line(self.tool, 40)}"

    @property
    def kind(self) -> tuple[object, ...]:
        """Only calls of one kind may be folded together."""
        outcome = self.outcome or ev.Outcome()
        return self.callers, self.tool, self.imported, outcome.error_type, outcome.error

    def listed(self, length: int = 60) -> str:
        """The arguments on one line: as resolved once they are, and as asked until then."""
        if self.question is not None:
            return value_line(self.question, length)
        shown = self.asked if self.arguments is None else self.arguments
        if not isinstance(shown, dict):
            return value_line(shown, length)
        pairs = zip(shown.items(), range(length), strict=False)
        listed = [f"{key[:length]}={value_line(item, length)}" for (key, item), _ in pairs]
        # The longest arguments give way, so that one of them does not push out the rest.
        each = length
        while each > _SHORTEST_ARGUMENT and sum(min(each, len(a)) + 2 for a in listed) > length + 2:
            each -= 1
        return line(", ".join(brief(argument, each) for argument in listed), length)

    def signature(self, length: int = 60) -> str:
        return f"{self.name}({self.listed(length)})"

    def standing(self, length: int = 80) -> str:
        """The result, or else the status in words."""
        return "(imported) " * self.imported + self._standing(length)

    def _standing(self, length: int) -> str:
        outcome = self.outcome or ev.Outcome()
        match self.status:
            case "ok":
                return f"→ {pictured(outcome.images)}{value_line(outcome.result, length)}"
            case "failed":
                return f"failed: {line(outcome.error or '', length)}"
            case "retried":
                return f"failed on try {self.attempts}: {line(outcome.error or '', length)}"
            case "paused" if self.pending and self.pending.reason != "unknown_outcome":
                return why_pending(self.pending)
            case "paused":
                return "waits for a person: outcome unknown"
            case "waiting":
                return "not started"
            case "running":
                return "started"
            case "approved" | "denied":
                return self.status


@frozen(kw_only=True)
class Moment:
    """One thing that happened. `title` is safe to print; all other text is as it was recorded."""

    actor: Actor
    title: str
    status: Status | None = None
    within: ev.Within = ()  # the call of a routine or sub-agent that it is part of
    state: State = State.AWAITING_MODEL  # of the top run, after the step
    transition: Transition | None = None  # of the top run
    phase: str | None = None  # of the top run
    entered: str | None = None  # the phase that the step begins
    opens: bool = False  # the steps of its call follow
    at: float = 0.0  # seconds since the epoch
    elapsed: float = 0.0  # seconds since the start, less those spent paused or crashed
    duration: float | None = None
    message: str = ""
    thinking: str = ""
    images: tuple[Image, ...] = ()  # those of the message
    error: str | None = None
    usage: Usage | None = None
    asks: tuple[CallView, ...] = ()  # the calls that a reply asks for
    consulted: tuple[ev.Consulted, ...] = ()  # guided mode's questions that led to it
    call: CallView | None = None  # the call that the step is about


def calls(moments: Iterable[Moment]) -> list[CallView]:
    """Every call as it last stood, in the order asked, with its own steps after it."""
    views = {view.place: view for moment in moments for view in (*moment.asks, moment.call) if view}
    return [views[place] for place in sorted(views)]


def consulted_line(event: ev.Consulted) -> str:
    return f"{line(event.question, 70)} → {value_line(event.answer, 50)}"


def pictured(images: tuple[Image, ...]) -> str:
    return f"[{count(len(images), 'image')}] " if images else ""
