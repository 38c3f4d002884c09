"""An `async def` routine, on an event loop of its own.

Each step that the code awaits is put aside until all of its tasks wait. The steps that have come
together by then are taken as one round, so gathered reads overlap. When one of several gathered
waits ends, the core defers the others, and they are asked for again once that task waits too.
"""

import asyncio
import selectors
from collections.abc import Awaitable, Callable, Sequence
from itertools import islice, takewhile
from typing import Any

from attrs import define, evolve

from toolstate.engine.routines.playback import GROUP, Playback, Step, Suspended
from toolstate.engine.routines.targets import Awaited, Fact, only_reads
from toolstate.states.errors import Cancelled, UsageError
from toolstate.states.messages import Result
from toolstate.states.progress import progress


@define(eq=False)
class _Queued:
    steps: Sequence[Step]
    results: asyncio.Future[list[Result]]
    deferred: bool = False  # It is a wait that has given way to another task's steps.


class _Selector(selectors.DefaultSelector):
    """An event loop asks its selector to block only when no task is ready to run."""

    on_idle: Callable[[], bool]

    def select(self, timeout: float | None = None) -> Any:
        return super().select(0 if timeout == 0 or self.on_idle() else timeout)


class Gatherer:
    def __init__(self, playback: Playback) -> None:
        self._playback, self._failed, self._cancelled = playback, False, False
        self._queue: list[_Queued] = []

    def run(self, code: Awaitable[Any]) -> Any:
        selector = _Selector()
        selector.on_idle = self._take_a_round
        with asyncio.Runner(loop_factory=lambda: asyncio.SelectorEventLoop(selector)) as runner:
            return runner.run(self._main(code))

    async def results(self, steps: Sequence[Step]) -> list[Result]:
        self._playback.check_may_step()
        self._queue.append(queued := _Queued(steps, asyncio.Future()))
        return await queued.results

    async def _main(self, code: Awaitable[Any]) -> Any:
        try:
            value = await code
            await asyncio.sleep(0)  # A task that was made and forgotten now shows its first step.
            forgotten = [each for each in self._waiting() if not each.deferred]
            if forgotten and not self._failed:
                name = forgotten[0].steps[0].name
                raise UsageError(f"the routine returned before its step {name} was awaited")
            return value
        finally:
            if self._cancelled and not self._playback.stopped:  # Each task gets to clean up.
                others = asyncio.all_tasks() - {asyncio.current_task()}
                await asyncio.gather(*others, return_exceptions=True)
            self._queue.clear()

    def _waiting(self) -> list[_Queued]:
        self._queue = [each for each in self._queue if not each.results.done()]
        return self._queue

    def _take_a_round(self) -> bool:
        if not self._waiting():
            return False
        taken = self._as_recorded() or self._next_in_line()
        try:
            entries = self._playback.results([step for each in taken for step in each.steps])
        except Suspended:
            asyncio.get_running_loop().set_exception_handler(lambda *_: None)
            self._raise_in_all(Suspended)
            return True
        results = iter(entries)
        for queued in taken:
            self._answer(queued, list(islice(results, len(queued.steps))))
        if any(entry.index in progress(self._playback.run).cancelled_calls for entry in entries):
            self._cancelled = True
            self._raise_in_all(lambda: Cancelled("the routine has been cancelled"))
        return True

    def _answer(self, queued: _Queued, entries: list[Result]) -> None:
        if entries[0].index in progress(self._playback.run).deferred:
            [step], resumes = queued.steps, {"resumes": entries[0].index}
            queued.steps, queued.deferred = (
                [evolve(step, arguments=step.arguments | resumes)],
                True,
            )
        else:
            self._failed = self._failed or not all(entry.success for entry in entries)
            queued.results.set_result(entries)

    def _raise_in_all(self, error: Callable[[], BaseException]) -> None:
        for queued in self._waiting():
            queued.results.set_exception(error())

    def _as_recorded(self) -> list[_Queued]:
        """The queued steps that make up the record's next round, if they are all here."""
        calls, same, taken = self._playback.recorded_round(), self._playback.same, []
        for queued in self._queue:
            pairs = zip(queued.steps, calls, strict=False)
            if len(queued.steps) <= len(calls) and all(s.is_recorded_as(c, same) for s, c in pairs):
                taken.append(queued)
                calls = calls[len(queued.steps) :]
        return [] if calls else taken

    def _next_in_line(self) -> list[_Queued]:
        """Facts go first and waits last. Reads that are next in line go together, a write alone."""
        facts = [each for each in self._queue if isinstance(each.steps[0].target, Fact)]
        work = [each for each in self._queue if not isinstance(each.steps[0].target, Awaited)]
        reads = takewhile(lambda each: only_reads(each.steps[0].target), work[:GROUP])
        return facts or list(reads) or work[:1] or self._queue
