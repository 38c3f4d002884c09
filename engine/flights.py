"""Calls in flight: their threads, their deadlines, and writes that outlive their timeout."""

import contextvars
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import CancelledError, Future
from typing import Any, Generic, Protocol, TypeVar

from attrs import frozen

from toolstate.engine.job import Job
from toolstate.states.events import Outcome

T = TypeVar("T")
_GRACE = 5.0  # seconds that later calls wait for a write that timed out, if its timeout is less


class _Future(Protocol):
    def done(self) -> bool: ...
    def cancel(self) -> bool: ...
    def result(self) -> Outcome: ...


F = TypeVar("F", bound=_Future)


@frozen
class Straggler:
    """A write that has been given up on, and has not stopped."""

    tool: str
    work: Future[Any]
    deadline: float

    @property
    def patience(self) -> float:
        return _until(self.deadline)


# By run id, since a straggler may outlive the `run` or `resume` that started it.
_stragglers: dict[str, Straggler] = {}


@frozen
class _Flight(Generic[F]):
    job: Job
    future: F
    work: Future[Any]  # done once the tool's code has stopped, which cancelling does not ensure
    deadline: float | None


class Flights(Generic[F]):
    """The bookkeeping that both drivers share. Only the kind of future differs."""

    def __init__(self, run_id: str) -> None:
        self._run_id = run_id
        self._flights: dict[int, _Flight[F]] = {}

    def __contains__(self, index: object) -> bool:
        return index in self._flights

    @property
    def futures(self) -> list[F]:
        return [flight.future for flight in self._flights.values()]

    @property
    def straggler(self) -> Straggler | None:
        found = _stragglers.get(self._run_id)
        return None if found is None or found.work.done() else found

    @property
    def patience(self) -> float | None:
        """Seconds until the first deadline."""
        deadlines = [each.deadline for each in self._flights.values() if each.deadline is not None]
        return _until(min(deadlines)) if deadlines else None

    def add(self, index: int, job: Job, future: F, work: Future[Any]) -> None:
        deadline = None if job.tool.timeout is None else time.monotonic() + job.tool.timeout
        self._flights[index] = _Flight(job, future, work, deadline)

    def blocked(self) -> Outcome | None:
        """What becomes of a call that would start now, if a straggler is in its way."""
        if straggler := self.straggler:
            error = (
                f"Not started: an earlier call of {straggler.tool} did not finish in time. "
                "That call is still running, and may take effect."
            )
            return Outcome(error=error, error_type="NotStarted")
        return None

    def landed(self) -> tuple[int, Outcome] | None:
        """Take the first call that has ended or run out of time."""
        for index, flight in self._flights.items():
            if flight.future.done():
                return index, self._flights.pop(index).future.result()
            if flight.deadline is not None and flight.deadline <= time.monotonic():
                self._abandon(self._flights.pop(index))
                return index, flight.job.timed_out()
        return None

    def close(self) -> None:
        while self._flights:
            self._abandon(self._flights.popitem()[1])

    def _abandon(self, flight: _Flight[F]) -> None:
        flight.future.cancel()
        tool, run_id = flight.job.tool, self._run_id
        if not flight.work.cancel() and not tool.read_only:
            deadline = time.monotonic() + max(_GRACE, tool.timeout or 0)
            _stragglers[run_id] = Straggler(tool.name, flight.work, deadline)
            flight.work.add_done_callback(lambda _: _stragglers.pop(run_id, None))


def _until(deadline: float) -> float:
    return min(max(0.0, deadline - time.monotonic()), threading.TIMEOUT_MAX)


async def watched(function: Callable[[], Awaitable[T]], work: Future[None]) -> T:
    """Await `function()`, with `work` running for as long as it does."""
    if not work.set_running_or_notify_cancel():
        raise CancelledError
    try:
        return await function()
    finally:
        work.set_result(None)


def in_thread(function: Callable[..., T], *arguments: Any) -> Future[T]:
    """Start a thread of its own: a pool would fill up with hung tools, and hold the process."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def work() -> None:
        try:
            future.set_result(function(*arguments))
        except BaseException as error:
            future.set_exception(error)

    context = contextvars.copy_context()
    threading.Thread(target=context.run, args=(work,), name="toolstate", daemon=True).start()
    return future
