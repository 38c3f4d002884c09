"""A conversation as its client sees it, read from the run's events.

The event that carries a client's message also carries its receipt, and so begins a turn. The turn
lasts until the run is taken up for some other reason, such as a decision, a signal or a timer. What
the run says from then on leads the next turn's answer. Going on after a crash is no such reason,
so every server finds the same answers in the same record.
"""

from collections.abc import Collection, Sequence
from typing import Literal

from attrs import define, field

from toolstate.engine.engine import Engine
from toolstate.engine.routines.steps import ask_user
from toolstate.states import events as ev
from toolstate.states.forms import FormState
from toolstate.states.messages import Usage
from toolstate.states.table import Trigger

Ending = Literal["answered", "waits", "outage", "failed", "cancelled"]

# The client is told one of these when a turn ends with no answer of the run's own.
NOTICES: dict[Ending, str] = {
    "waits": "I have to wait before I can go on with this. Write again later to hear how it went.",
    "failed": "Sorry, I could not finish that.",
    "outage": "Sorry, I could not finish that.",
    "cancelled": "This conversation has been closed.",
}


@define
class Turn:
    receipt: str
    said: list[str]
    start: int  # The turn's events run from this position up to `end`.
    end: int = 0
    ending: Ending = "waits"
    form: FormState | None = None  # The form held this when the turn ended.
    met_an_outage: bool = False  # Its client may have been given an error, and no answer.
    is_over: bool = False  # Nothing that the run does from now on belongs to this turn.

    @property
    def texts(self) -> list[str]:
        return self.said if self.ending == "answered" else [*self.said, NOTICES[self.ending]]

    def usage(self, events: Sequence[ev.Event]) -> Usage:
        return sum(filter(None, map(ev.usage_of, events[self.start : self.end])), Usage())


def askers(engine: Engine) -> set[str]:
    """The names under which the engine, or anything within it, may call `ask_user`."""
    phases = engine.workflow.phases if engine.workflow else ()
    tools = [*engine.tools, *(tool for phase in phases for tool in phase.tools)]
    return {ask_user.name, *(tool.name for tool in tools if tool.fn is ask_user.fn)}


@define
class Speech:
    """Tells which events say something to the user."""

    askers: Collection[str]  # These are the names under which the engine offers `ask_user`.
    _asking: set[ev.Within] = field(factory=set)
    _aside: ev.Within = ()
    _unjudged: str | None = None

    def text_of(self, event: ev.Event) -> str | None:
        within = event.within
        is_ours = within in ((), self._aside)
        match event:
            # A form's aside has no receipt, and the form itself passes its answer on.
            case ev.Started() if event.receipt:
                self._aside = within
            case ev.Replied() | ev.Said() if is_ours and event.next_phase is None:
                if isinstance(event, ev.Replied) and event.trigger is not Trigger.END_TURN:
                    return None
                text = event.text if isinstance(event, ev.Said) else event.reply.text
                if not event.unjudged:
                    return text
                self._unjudged = text
            case ev.Stayed(cause="answer") if is_ours:
                return self._unjudged
            case ev.CallStarted() if event.tool in self.askers:
                self._asking.add((*within, event.index))
            case ev.Paused(pending) if pending.reason == "question" and within in self._asking:
                return str(pending.arguments["question"])
        return None


class Transcript:
    """Reads each event once, so that a long conversation costs a turn no more than a short one."""

    def __init__(self, askers: Collection[str]) -> None:
        self._speech = Speech(askers)
        self._turns: list[Turn] = []
        self._untold: list[str] = []
        self._form: FormState | None = None
        self._length = 0
        self._resumed = 0  # The run was last taken up at this position.

    def turns(self, events: Sequence[ev.Event]) -> list[Turn]:
        """`events` begins with those of the last call."""
        for event in events[self._length :]:
            self._read(event)
            self._length += 1
        if turn := self._open_turn():
            turn.end, turn.form = self._length, self._form
        return self._turns

    @property
    def news(self) -> tuple[list[str], FormState | None]:
        """What the run has said since its last turn ended, and its form as it is now."""
        return self._untold, self._form

    def _open_turn(self) -> Turn | None:
        return self._turns[-1] if self._turns and not self._turns[-1].is_over else None

    def _read(self, event: ev.Event) -> None:
        if isinstance(event, ev.Resumed):
            self._resumed = self._length
        if (turn := self._open_turn()) and self._resumed > turn.start and _ends(turn, event):
            turn.end, turn.form, turn.is_over = self._resumed, self._form, True
        if event.receipt:
            self._turns.append(Turn(event.receipt, self._untold, self._length))
            self._untold = []
        match event:
            case ev.Filled(within=()):
                self._form = event.form
            case ev.Entered(within=()) if event.cause != "renamed":
                self._form = None
        turn = self._open_turn()
        if text := self._speech.text_of(event):
            said = turn.said if turn else self._untold
            # A phase or a form says its text again for each message, and once is enough.
            is_fixed = isinstance(event, ev.Said) and event.by in ("phase", "form")
            if not (is_fixed and said and f"\n{said[-1]}".endswith(f"\n{text}")):
                said.append(text)
        if turn:
            turn.ending = "answered" if text is not None else _ending(event, turn.ending)
            turn.met_an_outage = turn.met_an_outage or turn.ending == "outage"


def _ends(turn: Turn, event: ev.Event) -> bool:
    """Whether the event shows that the run has been taken up for something other than `turn`."""
    match event:
        case ev.Resumed():
            return event.with_message or turn.ending == "failed"
        case ev.Woken():
            return event.kind == "timer"
    return isinstance(event, ev.Decided | ev.Signalled | ev.Interrupted)


def _ending(event: ev.Event, before: Ending) -> Ending:
    match event:
        case ev.ModelFailed():
            return "outage"
        case ev.Transitioned(Trigger.LIMIT_REACHED, reason) if max(event.within, default=-1) < 0:
            if reason == "model_unavailable":
                return "outage"
            return "cancelled" if reason == "cancelled" else "failed"
        case ev.Paused() | ev.Replied() if before == "outage":
            return "waits"
    return before
