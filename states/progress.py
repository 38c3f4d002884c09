"""What a run is made of. Only the fold changes any of it."""

from __future__ import annotations

import copy
import hashlib
import os
from datetime import datetime, timedelta, timezone
from typing import Any, Self, TypeVar

from attrs import define, evolve, field

from toolstate.states import events as ev
from toolstate.states.call_table import CallStatus
from toolstate.states.forms import FormState
from toolstate.states.messages import Call, Message, Result, Usage
from toolstate.states.plans import Plan
from toolstate.states.table import State, Transition
from toolstate.states.workflow import Cause, CauseKind, WorkflowSpec


@define
class OpenCall:
    """A call that is not yet in `execution_history`."""

    index: int
    call: Call
    asked_at: float
    by: ev.Decider = "model"
    phase: str | None = None  # The call was asked for in this phase.
    alone: bool = True  # Its round has no other call.
    status: CallStatus = "waiting"
    arguments: dict[str, Any] | None = None  # They are fixed once the call has paused or started.
    effect: ev.CallEffect = "write"
    attempts: int = 0
    failures: int = 0
    error: str | None = None  # The last try failed with this.
    in_doubt: bool = False  # A try may have taken effect, and no one has said whether it did.
    unsettled: bool = False  # Only a person can say so, even if the tool is idempotent.
    repeats: str | None = None  # The call has taken this idempotency key from an earlier one.
    approved: ev.WaitKind | None = None  # A person has approved the next try, for this reason.
    listed_as: str | None = None  # An engine around this run has the function under this name.
    edited: bool = False  # The person who approved it has changed its arguments.
    cancelled: CauseKind | None = None
    judged: bool = False  # The workflow has had its chance to move on this call.
    pending: ev.Pending | None = None
    result: Result | None = None  # An ended call stays open until all before it have ended.

    @property
    def by_a_model(self) -> bool:
        return self.by in ("model", "guided")

    @property
    def takes_references(self) -> bool:
        """The arguments of a step, of a form and of a call that is the prompt are plain values."""
        return self.by in ("model", "guided", "phase")

    @property
    def writes(self) -> bool:
        """Whether a try changes something. A routine leaves that to its steps."""
        return self.effect in ("idempotent", "write")

    @property
    def is_lost_write(self) -> bool:
        """Whether the call stopped part-way, may not simply run again, and is not pending yet."""
        return self.status in ("running", "lost") and (self.effect == "write" or self.unsettled)


@define
class Budget:
    """What has been spent since the turn began, or since it was resumed from `exhausted`."""

    iterations: int = 0
    calls: int = 0
    tokens: int = 0
    seconds: float = 0.0
    asked_without_tools: bool = False
    discarded: list[ev.Replied] = field(factory=list)  # These came since the last usable reply.
    overflowed: bool = False  # The last request did not fit, and nothing has been shortened since.
    last_index: dict[str, int] = field(factory=dict)  # Each distinct call was last made here.
    stale_rounds: int = 0  # So many rounds in a row have only repeated calls and results.
    learned: bool = False  # This round has brought something new.
    warned: bool = False
    warning: str | None = None  # It is sent until the model has answered it.


@define
class Turn:
    """What holds from one message of the user's, or one waking of the run, to the next."""

    number: int = 0
    began: float = 0.0
    first_call: int = 0
    prompted: bool = True  # A message began the turn, and not a signal or a timer.
    briefed: bool = False
    system: str | None = None  # This is what the briefing gave.
    call: Call | None = None  # This call was the prompt.
    call_index: int | None = None  # That call has been made under this index.
    consulted: tuple[ev.Consulted, ...] = ()  # These were answered in the present phase.
    plan: Plan | None = None  # Guided mode has made this in the present phase.


@define
class Stay:
    """The run's time in its present phase."""

    first_message: int = 0
    began: float = 0.0
    entering: bool = False  # The phase's `enter` calls are yet to be made.
    failed_entry: int | None = None  # This `enter` call has failed, and no move has followed.
    workflow: WorkflowSpec | None = None  # This is the latest one that had the phase.
    triggers: frozenset[str] = frozenset()  # The moves from this phase have these triggers.
    waits: bool = False  # One of those is a signal or a timeout.
    unjudged: tuple[Cause, ...] = ()  # These match a trigger, and the moves have yet to judge them.
    next_phase: str | None = None  # An answer has chosen it, and it is yet to be entered.
    fired: tuple[str, ...] = ()  # These timers of the phase have gone off.
    form: FormState | None = None


@define
class Progress:
    """What the core must know of a run, and that is no part of the public interface."""

    # A round is the calls that one decider has asked for at once.
    open: list[OpenCall] = field(factory=list)
    closed: list[OpenCall] = field(factory=list)  # Code asked for these, so they may be reopened.
    decider: ev.Decider = "model"  # It began the last round, or gave the last answer.
    moved: bool = False  # A phase has been entered since then.
    halted: Result | None = None  # This write was denied, or this `enter` call failed.
    has_denial: bool = False  # A person has denied a write in this run, or in one nested in it.

    budget: Budget = field(factory=Budget)
    turn: Turn = field(factory=Turn)
    stay: Stay = field(factory=Stay)
    version: int = ev.VERSION  # The latest event was recorded under this format.
    clock: float = 0.0  # This is the time of the latest event.
    resumed: float = 0.0  # The run was last taken up at this time.
    zone: int = 0
    seed: str = ""
    configured: ev.Configured | None = None
    call_ids: dict[str, int] = field(factory=dict)
    handovers: tuple[int, ...] = ()  # A phase began at each of these `messages` with no prompt.
    shortened: ev.Shortened | None = None
    summary: ev.Summarised | None = None
    answer: str | None = None
    output: Any = None

    data: dict[str, Any] | None = None  # A change replaces the dict, and never edits it.
    # This maps the trigger and the destination of each move taken to the workflow that had it.
    passed: dict[tuple[str, str], WorkflowSpec] = field(factory=dict)
    resumed_since_exhausted: bool = False  # An exhausted run acts only once this is set again.
    had_answered: bool = False  # The run was done before it was exhausted.

    interruption: Cause | None = None  # It takes effect once no call is open.
    held: tuple[Message, ...] = ()  # These messages wait for that.
    cancelled: str | None = None  # The run has been cancelled, for this reason.
    cancels_next: CauseKind | None = None  # This routine was between steps when it was cancelled.
    cancelled_calls: frozenset[int] = frozenset()  # These steps raise Cancelled in their routine.
    lossy_calls: frozenset[int] = frozenset()  # These returned something that has no JSON form.
    deferred: dict[int, ev.Pending] = field(factory=dict)  # These waits gave way to other steps.

    aside_count: int = 0
    aside: int | None = None  # This nested run answers the latest message.

    # Only the top run has the fields of this group.
    ledger: dict[str, ev.Write] = field(factory=dict)  # The keys are idempotency keys.
    doubts: tuple[str, ...] = ()  # These keys of the ledger are in doubt.
    signals: dict[int, ev.Signalled] = field(factory=dict)  # Nothing has used these yet.
    signal_count: int = 0
    signal_ids: set[str] = field(factory=set)
    abandoned: tuple[str, ...] = ()  # These say what cancelled routines could not undo.

    # These are objects of this process, and no part of the record.
    typed_output: Any = field(default=None, eq=False)
    typed_data: Any = field(default=None, eq=False)
    journal: Any = field(default=None, eq=False)

    def local(self, at: float) -> datetime:
        """A recorded time, in the zone of the engine's clock."""
        return datetime.fromtimestamp(at, timezone(timedelta(seconds=self.zone)))

    def change(self, fields: dict[str, Any] | None) -> None:
        if fields:
            self.data = (self.data or {}) | fields

    def copy(self) -> Progress:
        budget = self.budget
        return evolve(
            self,
            open=[evolve(open) for open in self.open],
            closed=[evolve(open) for open in self.closed],
            budget=evolve(budget, discarded=[*budget.discarded], last_index={**budget.last_index}),
            turn=evolve(self.turn),
            stay=evolve(self.stay),
            call_ids=self.call_ids.copy(),
            deferred=self.deferred.copy(),
            passed=self.passed.copy(),
            ledger=self.ledger.copy(),
            signals=self.signals.copy(),
            signal_ids=self.signal_ids.copy(),
            typed_output=None,
            typed_data=None,
        )


def new_id() -> str:
    return os.urandom(12).hex()


def digest(*facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()


@define(repr=False, kw_only=True)
class RunData:
    """The fields of an `OrchestrationState`. Its methods need the fold, which needs these."""

    id: str = field(factory=new_id)
    state: State = State.AWAITING_MODEL
    messages: list[Message] = field(factory=list)
    transitions: list[Transition] = field(factory=list)
    execution_history: list[Result] = field(factory=list)
    final_result: str | None = None
    exhausted_reason: str | None = None
    error: str | None = None
    usage: Usage = field(factory=Usage)
    events: list[ev.Event] = field(factory=list)
    phases: list[str] = field(factory=list)  # The run has entered these, in this order.

    _progress: Progress = field(factory=Progress, init=False)
    _nested: dict[int, Self] = field(factory=dict, init=False)

    @property
    def phase(self) -> str | None:
        return self.phases[-1] if self.phases else None


Run = TypeVar("Run", bound=RunData)


def progress(run: RunData) -> Progress:
    return run._progress


def open_call(run: RunData, index: int) -> OpenCall | None:
    calls, position = run._progress.open, index - len(run.execution_history)
    return calls[position] if 0 <= position < len(calls) else None


def entry_of(run: RunData, index: int) -> Result | None:
    """None until the call has ended."""
    open = open_call(run, index)
    return open.result if open else run.execution_history[index]


def key_of(run: RunData, open: OpenCall) -> str:
    """The call's idempotency key."""
    return open.repeats or digest(run._progress.seed or run.id, open.index, open.asked_at)[:32]


def copy_of(run: Run) -> Run:
    """A state that can go on without changing `run`. What can change no more is shared."""
    now, twin = run._progress, copy.copy(run)
    for name in ("messages", "transitions", "execution_history", "events", "phases", "_nested"):
        setattr(twin, name, getattr(run, name).copy())
    for index in (*[open.index for open in (*now.open, *now.closed)], now.aside):
        if index in twin._nested:
            twin._nested[index] = copy_of(twin._nested[index])
    twin._progress = now.copy()
    return twin
