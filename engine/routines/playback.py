"""A routine's code, run from the top against the steps that are recorded.

The code has a thread of its own, which takes turns with the loop: only one of them runs at a time.
So the code can stop in the middle of a step under any driver, and the loop carries the step out.
"""

import contextvars
import inspect
import threading
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any, NoReturn

from attrs import frozen

from toolstate.states.errors import ReplayMismatch, UsageError
from toolstate.states.events import Outcome
from toolstate.states.messages import Call, Result
from toolstate.states.run import OrchestrationState
from toolstate.states.values import brief, written
from toolstate.tools.results import outcome_of
from toolstate.tools.tool import Tool


@frozen
class Round:
    """The calls that the code waits for."""

    tool: Tool
    arguments: list[dict[str, Any]]
    end: int  # how many messages the run has once they have ended


class Suspended(BaseException):
    """Unwinds a routine whose run is pausing or stopping. `except Exception` lets it through."""


class Playback:
    def __init__(
        self,
        name: str,
        run: OrchestrationState,
        code: Callable[["Playback"], Any],
        on_error: Callable[[Exception], Outcome],
        same: Callable[[Any, Any], bool],
    ) -> None:
        self.run = run
        self.wants: Round | Outcome | None = None  # an Outcome once the code has ended
        self._name, self._on_error, self._same = name, on_error, same
        self._position = 0  # in the run's messages
        self._turns = SimpleQueue[bool]()
        self._handed = Future[None]()
        self._stopped = False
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
        self._stopped = True
        self._turns.put(False)
        if self._handed.done():  # or else the code is busy, and stops at its next step
            self._thread.join(1)

    def results(self, tool: Tool, arguments: list[dict[str, Any]]) -> list[Result]:
        """For the code: what these calls came to, now or before."""
        if threading.current_thread() is not self._thread:
            raise UsageError(
                f"only the code of {self._name} itself can take its steps, and on its own thread: "
                "use steps.map to take several at once"
            )
        if self._stopped:
            raise Suspended
        messages, first = self.run.messages, self._position + 1
        end = first + len(arguments)
        if self._position < len(messages):
            self._compare(messages[self._position].calls, [Call(tool.name, a) for a in arguments])
        if len(messages) < end:
            self.wants = Round(tool, arguments, end)
            self._handed.set_result(None)
            if not self._turns.get():
                raise Suspended
        self._position = end
        return [message.result for message in messages[first:end] if message.result]

    def _play(self, code: Callable[["Playback"], Any]) -> None:
        try:
            try:
                value = code(self)
                if inspect.isawaitable(value):
                    import asyncio

                    value = asyncio.run(asyncio.wait_for(value, None))
                outcome, now = outcome_of(value), "returns"
            except Exception as error:
                outcome = self._on_error(error)
                now = f"raises {outcome.error_type}: {outcome.error}"
            if self._stopped:
                return
            if self._position < len(self.run.messages):
                self._differ(self.run.messages[self._position].calls[0], now)
            self.wants = outcome
            self._handed.set_result(None)
        except BaseException as error:
            if not self._handed.done():
                self._handed.set_exception(error)

    def _compare(self, recorded: list[Call], present: list[Call]) -> None:
        for old, new in zip(recorded, present, strict=False):
            if not self._same([old.name, old.arguments], [new.name, new.arguments]):
                self._differ(old, written(new.name, new.arguments))
        if len(recorded) != len(present):
            self._differ(recorded[0], f"{len(present)} calls at once, and not {len(recorded)}")

    def _differ(self, recorded: Call, now: str) -> NoReturn:
        """The error goes past the code, which might catch it."""
        self._stopped = True
        self._handed.set_exception(
            ReplayMismatch(
                f"the routine {self._name} has changed at its step {recorded.id} "
                f"({recorded.name}): put its code back, or end it with a new message\n"
                f"- recorded: {brief(written(recorded.name, recorded.arguments), 300)}\n"
                f"+ now: {brief(now, 300)}"
            )
        )
        raise Suspended
