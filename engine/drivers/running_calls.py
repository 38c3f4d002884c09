"""Calls in flight: their threads, their deadlines, and writes that outlive their timeout."""

import contextvars
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import CancelledError, Future
from typing import Any, Generic, Protocol, TypeVar

from attrs import frozen

from toolstate.engine.drivers.job import Job
from toolstate.states.events import Outcome, Within

T = TypeVar("T")
# A call comes to an Outcome or to None. A request comes to a list of its reply's pieces.
Collected = tuple[Within, Any]
LAST_WAIT = 10.0  # A run that is told to stop waits this many seconds for a write to end.
_GRACE = 5.0  # Later calls wait at least this many seconds for a write that has timed out.


class _Future(Protocol):
    def done(self) -> bool: ...
    def cancel(self) -> bool: ...
    def result(self) -> Any: ...


F = TypeVar("F", bound=_Future)


@frozen
class OverdueWrite:
    """A write that has been given up on, and has not stopped."""

    tool: str
    work: Future[Any]
    deadline: float

    @property
    def patience(self) -> float:
        return _until(self.deadline)


# By run id, since an overdue write may outlive the `run` or `resume` that started it.
_overdue_writes: dict[str, OverdueWrite] = {}


@frozen
class _RunningCall(Generic[F]):
    job: Job
    future: F
    work: Future[Any]  # This is done once the tool's code has stopped, even if cancelled.
    deadline: float | None


class RunningCalls(Generic[F]):
    """The bookkeeping that both drivers share. Only the kind of future differs."""

    def __init__(self, run_id: str) -> None:
        self._run_id = run_id
        self._calls: dict[Within, _RunningCall[F]] = {}
        self.requests: dict[Within, F] = {}  # These go to models, beside the calls.

    @property
    def has_a_write(self) -> bool:
        """A write runs alone."""
        return any(not call.job.tool.read_only for call in self._calls.values())

    @property
    def futures(self) -> list[F]:
        return [*self.requests.values(), *[call.future for call in self._calls.values()]]

    @property
    def overdue(self) -> OverdueWrite | None:
        found = _overdue_writes.get(self._run_id)
        return None if found is None or found.work.done() else found

    @property
    def patience(self) -> float | None:
        """Seconds until the first deadline."""
        deadlines = [each.deadline for each in self._calls.values() if each.deadline is not None]
        return _until(min(deadlines)) if deadlines else None

    def add(self, key: Within, job: Job, future: F, work: Future[Any]) -> None:
        limits = [each for each in (job.tool.timeout, job.cutoff) if each is not None]
        deadline = time.monotonic() + min(limits) if limits else None
        self._calls[key] = _RunningCall(job, future, work, deadline)

    def blocked(self) -> Outcome | None:
        """What becomes of a call that would start now, if an overdue write is in its way."""
        if overdue := self.overdue:
            error = (
                f"Not started: an earlier call of {overdue.tool} did not finish in time. "
                "That call is still running, and may take effect."
            )
            return Outcome(error=error, error_type="NotStarted")
        return None

    def finished(self) -> Collected | None:
        """Take the first call that has ended or run out of time, or else the first request."""
        for key, call in self._calls.items():
            if call.future.done():
                return key, self._calls.pop(key).future.result()
            if call.deadline is not None and call.deadline <= time.monotonic():
                self._abandon(self._calls.pop(key))
                cutoff, timeout = call.job.cutoff, call.job.tool.timeout
                cut_off = cutoff is not None and (timeout is None or cutoff < timeout)
                return key, None if cut_off else call.job.timed_out()
        key = next((key for key, request in self.requests.items() if request.done()), ())
        return (key, self.requests.pop(key).result()) if key else None

    def close(self) -> None:
        while self.requests:
            self.requests.popitem()[1].cancel()
        while self._calls:
            self._abandon(self._calls.popitem()[1])

    def _abandon(self, call: _RunningCall[F]) -> None:
        call.future.cancel()
        tool, run_id = call.job.tool, self._run_id
        if not call.work.cancel() and not tool.read_only:
            deadline = time.monotonic() + max(_GRACE, tool.timeout or 0)
            _overdue_writes[run_id] = OverdueWrite(tool.name, call.work, deadline)
            call.work.add_done_callback(lambda _: _overdue_writes.pop(run_id, None))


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
