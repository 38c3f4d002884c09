"""The batch runner. It keeps a few runs under way, and a `Site` carries out each of them."""

from collections.abc import Callable, Collection, Generator, Iterable, Mapping
from concurrent.futures import Future
from contextlib import closing
from itertools import islice
from queue import SimpleQueue
from typing import Any, Protocol

from toolstate.engine.batch.folder import Folder, journals_in
from toolstate.engine.batch.results import Assignment, Batch, OnProgress, Prompts
from toolstate.engine.drivers.running_calls import in_thread
from toolstate.states.errors import UsageError
from toolstate.tools.retry import check_number
from toolstate.tools.rules import check_takes


class Site(Protocol):
    """Where a batch's runs are carried out: in this process, or on Temporal's workers."""

    def carry_out(self, assignment: Assignment) -> None:
        """Start the run or go on with it until it rests, and set its `run` and `reused`."""

    async def acarry_out(self, assignment: Assignment) -> None: ...

    def stop(self) -> None:
        """The batch has ended or was interrupted."""


class Runner:
    """The prompts of a list have no ids of their own, and nor have those listed in `unnamed`."""

    def __init__(
        self,
        site: Site,
        prompts: Prompts,
        journals: Folder | None,
        concurrency: int,
        progress: OnProgress | None,
        unnamed: Collection[Any] = (),
    ) -> None:
        check_number("concurrency", concurrency, least=1, whole=True)
        if progress is not None and not callable(progress):
            raise UsageError(f"progress takes a function of (ended, total), not {progress!r:.80}")
        check_takes("progress", progress, "ended", "total")
        if isinstance(prompts, str | bytes | set) or not isinstance(prompts, Iterable):
            raise UsageError(f"map takes a list of prompts, or a dict of them, not {prompts!r:.80}")
        if not isinstance(prompts, Mapping):
            prompts = unnamed = dict(enumerate(prompts))
        self._site, self._concurrency, self._progress = site, concurrency, progress
        self.journals = journals_in(journals, prompts, unnamed)
        self._ids, self._ended = list(prompts), 0
        self._waiting = (
            Assignment(id, each, self.journals.get(id)) for id, each in prompts.items()
        )
        self.under_way: dict[Any, Assignment] = {}  # The keys are futures or tasks.

    def finish(self) -> Batch:
        with closing(self.as_they_end()) as ended:
            return self._batch(ended)

    def as_they_end(self) -> Generator[Assignment, None, None]:
        """Once this generator is closed, no further run starts."""
        todo, ended = SimpleQueue[tuple[Future[None], Assignment] | None](), SimpleQueue[Any]()

        def work() -> None:
            for future, assignment in iter(todo.get, None):
                try:
                    self._site.carry_out(assignment)
                    future.set_result(None)
                except BaseException as error:
                    future.set_exception(error)

        def start(assignment: Assignment) -> Future[None]:
            todo.put((future := Future[None](), assignment))
            return future

        # A new thread for each run would double the CPU time of a short one.
        threads = [in_thread(work) for _ in range(min(self._concurrency, len(self._ids)))]
        try:
            while self._start_more(start, ended.put):
                yield self._end(ended.get())
        finally:
            for _ in threads:
                todo.put(None)
            self._site.stop()

    async def afinish(self) -> Batch:
        """Each run is a task, so that async tools run on the caller's event loop."""
        import asyncio

        def start(assignment: Assignment) -> asyncio.Task[None]:
            return asyncio.create_task(self._site.acarry_out(assignment))

        ended, results = asyncio.Queue[Any](), []
        try:
            while self._start_more(start, ended.put_nowait):
                results.append(self._end(await ended.get()))
        finally:
            self._site.stop()
            for task in self.under_way:
                task.cancel()
            await asyncio.gather(*self.under_way, return_exceptions=True)
        return self._batch(results)

    def _start_more(
        self, start: Callable[[Assignment], Any], on_end: Callable[[Any], None]
    ) -> bool:
        """Returns whether any run is under way."""
        for assignment in islice(self._waiting, self._concurrency - len(self.under_way)):
            future = start(assignment)
            self.under_way[future] = assignment
            future.add_done_callback(on_end)
        return bool(self.under_way)

    def _end(self, future: Any) -> Assignment:
        error = future.exception()
        if not isinstance(error, Exception | None):  # SystemExit and its like stop the batch.
            raise error
        assignment = self.under_way.pop(future)
        if error is not None:
            assignment.fail(error)
        self._ended += 1
        if self._progress:
            self._progress(self._ended, len(self._ids))
        return assignment

    def _batch(self, ended: Iterable[Assignment]) -> Batch:
        by_id = {each.id: each for each in ended}
        return Batch([by_id[id] for id in self._ids])
