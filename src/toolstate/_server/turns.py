"""A conversation as its client sees it, read from the run's events.

The event that carries a client's message also carries its receipt, and so begins a turn. The turn
lasts until the run is taken up for some other reason, such as a decision, a signal or a timer. What
the run says from then on leads the next turn's answer. Going on after a crash is no such reason,
so every server finds the same answers in the same record.
"""

from collections.abc import Collection, Sequence
from typing import Literal

from attrs import define, field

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
    is_over: bool = False  # Nothing that the run does from now on belongs to this turn.

    @property
    def texts(self) -> list[str]:
        return self.said if self.ending == "answered" else [*self.said, NOTICES[self.ending]]

    def usage(self, events: Sequence[ev.Event]) -> Usage:
        return sum(filter(None, map(ev.usage_of, events[self.start : self.end])), Usage())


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


def turns_of(events: Sequence[ev.Event], askers: Collection[str]) -> list[Turn]:
    speech, turns = Speech(askers), list[Turn]()
    untold: list[str] = []
    turn: Turn | None = None
    form: FormState | None = None
    resumed = 0  # The run was last taken up at this position.
    for position, event in enumerate(events):
        if isinstance(event, ev.Resumed):
            resumed = position
        if turn and resumed > turn.start and _ends(turn, event):
            turn.end, turn.form, turn.is_over = resumed, form, True
            turn = None
        if event.receipt:
            turns.append(turn := Turn(event.receipt, untold, position))
            untold = []
        if isinstance(event, ev.Filled | ev.Entered) and not event.within:
            form = event.get("form", form if event.get("cause") == "renamed" else None)
        if text := speech.text_of(event):
            (turn.said if turn else untold).append(text)
        if turn:
            turn.ending = "answered" if text is not None else _ending(event, turn.ending)
    if turn:
        turn.end, turn.form = len(events), form
    return turns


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
