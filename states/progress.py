"""A run's working state: what the core must know that is no part of the public interface."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from attrs import define, evolve, field

from toolstate.states.call_table import CallStatus
from toolstate.states.events import (
    CallEffect,
    Configured,
    Consulted,
    Origin,
    Pending,
    Replied,
    Shortened,
    Summarised,
)
from toolstate.states.messages import Call, Result

if TYPE_CHECKING:
    from toolstate.states.run import OrchestrationState


@define
class OpenCall:
    """A call that is not yet in `execution_history`."""

    index: int
    call: Call
    asked_at: float
    origin: Origin = "model"
    phase: str | None = None  # in which it was asked for
    status: CallStatus = "waiting"
    arguments: dict[str, Any] | None = None  # fixed once the call has paused or started
    effect: CallEffect = "write"
    attempts: int = 0
    failures: int = 0
    error: str | None = None  # of the last try
    approved: bool = False
    pending: Pending | None = None
    result: Result | None = None  # an ended call stays open until all before it have ended

    @property
    def takes_references(self) -> bool:
        """The arguments of a step, or of a call that is the prompt, are plain values."""
        return self.origin in ("model", "enter")

    @property
    def writes(self) -> bool:
        """Whether a try changes something. A routine leaves that to its steps."""
        return self.effect in ("idempotent", "write")


@define
class Budget:
    """What has been spent since the turn began, or since it was resumed from `exhausted`."""

    iterations: int = 0
    calls: int = 0
    tokens: int = 0
    seconds: float = 0.0
    asked_without_tools: bool = False
    discarded: list[Replied] = field(factory=list)  # since the last usable reply
    overflowed: bool = False  # the last request did not fit, and nothing has been shortened since
    last_index: dict[str, int] = field(factory=dict)  # where each distinct call was last made
    stale_rounds: int = 0  # rounds in a row that only repeated earlier calls and results
    learned: bool = False  # whether this round has brought anything new
    warned: bool = False
    warning: str | None = None  # until the model has answered it


@define
class Turn:
    """What holds from one message of the user's to the next."""

    began: float = 0.0
    first_call: int = 0
    briefed: bool = False
    system: str | None = None  # once briefed
    call: Call | None = None  # if a call was the prompt
    call_index: int | None = None  # once it has been made
    consulted: tuple[Consulted, ...] = ()  # in the present phase


@define
class Stay:
    """The run's time in its present phase."""

    first_message: int = 0
    entering: bool = False  # its `enter` calls are yet to be made
    triggers: tuple[str, ...] = ()  # the tools whose calls can end it
    unjudged: tuple[int, ...] = ()  # calls of those tools that have succeeded
    next_phase: str | None = None  # an answer has chosen it, and it is yet to be entered


@define
class Progress:
    open: list[OpenCall] = field(factory=list)
    closed: list[OpenCall] = field(factory=list)  # of the last reply, if they may be reopened
    origin: Origin = "model"  # of the last usable reply
    moved: bool = False  # a phase has been entered since that reply
    budget: Budget = field(factory=Budget)
    turn: Turn = field(factory=Turn)
    stay: Stay = field(factory=Stay)
    handovers: tuple[int, ...] = ()  # the positions in `messages` where an answer led on
    clock: float = 0.0  # up to when its time has been counted
    call_ids: dict[str, int] = field(factory=dict)
    writes: list[int] = field(factory=list)  # in a nested run: those that did or may have happened
    resumed_before: tuple[int, ...] = ()  # in a nested run: its first event after each resume
    configured: Configured | None = None
    shortened: Shortened | None = None
    summary: Summarised | None = None
    output: Any = None

    # Objects of this process, which are no part of the record.
    typed_output: Any = field(default=None, init=False, eq=False)
    journal: Any = field(default=None, init=False, eq=False)

    def copy(self) -> Progress:
        budget = self.budget
        twin = evolve(
            self,
            open=[evolve(open) for open in self.open],
            closed=[evolve(open) for open in self.closed],
            budget=evolve(budget, discarded=[*budget.discarded], last_index={**budget.last_index}),
            turn=evolve(self.turn),
            stay=evolve(self.stay),
            call_ids=self.call_ids.copy(),
            writes=self.writes.copy(),
        )
        twin.typed_output, twin.journal = self.typed_output, self.journal
        return twin


def progress(run: OrchestrationState) -> Progress:
    """The core reads this, and only the fold changes it."""
    return run._progress


def open_call(run: OrchestrationState, index: int) -> OpenCall | None:
    calls, position = run._progress.open, index - len(run.execution_history)
    return calls[position] if 0 <= position < len(calls) else None


def entry_of(run: OrchestrationState, index: int) -> Result | None:
    """None until the call has ended."""
    open = open_call(run, index)
    return open.result if open else run.execution_history[index]


def copy_of(run: OrchestrationState) -> OrchestrationState:
    """A state that can go on without changing `run`. What can change no more is shared."""
    now, nested = run._progress, run._nested.copy()
    for open in (*now.open, *now.closed):
        if open.index in nested:
            nested[open.index] = copy_of(nested[open.index])
    return evolve(
        run,
        messages=run.messages.copy(),
        transitions=run.transitions.copy(),
        execution_history=run.execution_history.copy(),
        events=run.events.copy(),
        phases=run.phases.copy(),
        progress=now.copy(),
        nested=nested,
    )
