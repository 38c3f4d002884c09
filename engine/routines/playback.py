"""A routine's code, run from the top against the steps that are recorded.

The code has a thread of its own, which takes turns with the loop: only one of them runs at a time.
So the code can stop in the middle of a step under any driver, and the loop carries the step out.
"""

import contextvars
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from queue import SimpleQueue
from types import FrameType
from typing import Any, NoReturn

from attrs import frozen

from toolstate.engine.routines.targets import Awaited, Target
from toolstate.states.errors import ReplayMismatch, UsageError
from toolstate.states.events import Outcome
from toolstate.states.messages import Call, Result
from toolstate.states.run import OrchestrationState
from toolstate.states.table import State
from toolstate.states.values import brief, written
from toolstate.tools.tool import in_routine

GROUP = 100  # A round has about this many reads at most, as each event looks over its open calls.
_MOST_STEPS_AFTER_STOP = 50  # Nested `finally` blocks try some. Only a loop tries more.


@frozen
class Step:
    name: str
    arguments: dict[str, Any]
    target: Target

    def is_recorded_as(self, call: Call, same: Callable[[Any, Any], bool]) -> bool:
        """A deployment may reword a question, or change how long a step waits."""
        old, new = call.arguments, self.arguments
        if isinstance(self.target, Awaited):
            old, new = (each | {"question": None, "seconds": None} for each in (old, new))
        return call.name == self.name and same(old, new)


@frozen
class Round:
    """The steps that the code waits for."""

    steps: Sequence[Step]
    first: int  # The first step is the call with this index.
    end: int  # The run has this many messages once they have all ended.


class Suspended(BaseException):
    """Unwinds a routine whose run is pausing or stopping. `except Exception` lets it through."""


class Playback:
    def __init__(
        self,
        name: str,
        run: OrchestrationState,
        code: Callable[["Playback"], Outcome],
        same: Callable[[Any, Any], bool],
        recorded_run: OrchestrationState | None,
    ) -> None:
        """In a replay, `recorded_run` is what `run` came to in the end."""
        self.run, self.same, self.stopped = run, same, False
        self.wants: Round | Outcome | None = None  # It is an Outcome once the code has ended.
        self._name, self._record, self._in_replay = (
            name,
            recorded_run or run,
            recorded_run is not None,
        )
        self._position = self._calls = 0  # The code has passed so many messages, and so many calls.
        self._steps_after_stop = 0
        self._turns = SimpleQueue[bool]()
        self._handed = Future[None]()
        self._thread = threading.Thread(
            target=contextvars.copy_context().run,
            args=(self._play, code),
            name="toolstate-routine",
            daemon=True,
        )

    @property
    def is_behind(self) -> bool:
        """Whether the code can go on."""
        if isinstance(self.wants, Round):
            return len(self.run.messages) >= self.wants.end
        return self.wants is None

    def step_at(self, index: int) -> Step | None:
        wants = self.wants
        return wants.steps[index - wants.first] if isinstance(wants, Round) else None

    def go_on(self) -> Future[None]:
        """Let the code run until it `wants` something new."""
        handed = self._handed = Future()
        handed.set_running_or_notify_cancel()
        if self._thread.ident is None:
            self._thread.start()
        else:
            self._turns.put(True)
        return handed

    def close(self) -> None:
        self.stopped = True
        self._turns.put(False)
        if self._handed.done():  # Or else the code is busy, and it stops at its next step.
            self._thread.join(1)

    # The methods from here on run on the code's own thread.

    def recorded_round(self) -> list[Call]:
        """The calls that the record has next, if it has any."""
        messages = self._record.messages
        return messages[self._position].calls if self._position < len(messages) else []

    def has_passed_without(self, step: Step) -> bool:
        """Whether the record goes on from here, and never takes this step."""
        later = [call for each in self._record.messages[self._position :] for call in each.calls]
        ended = self._in_replay and self._record.state in (State.DONE, State.EXHAUSTED)
        return (bool(later) or ended) and not any(step.is_recorded_as(c, self.same) for c in later)

    def check_may_step(self) -> None:
        if threading.current_thread() is not self._thread:
            raise UsageError(
                f"only the code of {self._name} itself can take its steps, and on its own thread: "
                "use steps.map to take several at once"
            )
        if self.stopped:
            self._steps_after_stop += 1
            if self._steps_after_stop > _MOST_STEPS_AFTER_STOP:
                _break_out()
            raise Suspended

    def results(self, steps: Sequence[Step]) -> list[Result]:
        """What these steps came to, now or before."""
        self.check_may_step()
        messages, first = self.run.messages, self._position + 1
        end = first + len(steps)
        if recorded := self.recorded_round():
            self._compare(recorded, steps)
        if len(messages) < end:
            self.wants = Round(steps, self._calls, end)
            self._handed.set_result(None)
            if not self._turns.get():
                raise Suspended
        self._position, self._calls = end, self._calls + len(steps)
        return [message.result for message in messages[first:end] if message.result]

    def _play(self, code: Callable[["Playback"], Outcome]) -> None:
        try:
            in_routine.set(self._name)
            outcome = code(self)
            if self.stopped:
                return
            if self._position < len(self.run.messages) and (recorded := self.recorded_round()):
                raised = f"raises {outcome.error_type}: {outcome.error}"
                self._differ(recorded[0], "returns" if outcome.error is None else raised)
            self.wants = outcome
            self._handed.set_result(None)
        except BaseException as error:
            if not self._handed.done():
                self._handed.set_exception(error)

    def _compare(self, recorded: list[Call], present: Sequence[Step]) -> None:
        for call, step in zip(recorded, present, strict=False):
            if not step.is_recorded_as(call, self.same):
                self._differ(call, written(step.name, step.arguments))
        if len(recorded) != len(present):
            self._differ(recorded[0], f"{len(present)} calls at once, and not {len(recorded)}")

    def _differ(self, recorded: Call, now: str) -> NoReturn:
        """Hand the error straight to the loop, since the code might catch it."""
        self.stopped = True
        self._handed.set_exception(
            ReplayMismatch(
                f"the routine {self._name} has changed at its step {recorded.id} "
                f"({recorded.name}): put its code back, or end it with a new message or cancel\n"
                f"- recorded: {brief(written(recorded.name, recorded.arguments), 300)}\n"
                f"+ now: {brief(now, 300)}"
            )
        )
        raise Suspended


def _break_out() -> None:
    """End a loop whose bare `except:` swallows Suspended, by raising it again in that handler."""

    def raise_at_next_line(frame: FrameType, event: str, _: object) -> Any:
        if event == "line" and frame.f_globals.get("__package__") != __package__:
            raise Suspended
        return raise_at_next_line

    frame: FrameType | None = sys._getframe(2)
    while frame:
        frame.f_trace, frame = raise_at_next_line, frame.f_back
    sys.settrace(lambda *_: None)
