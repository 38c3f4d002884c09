"""The batch runner. It keeps a few runs under way, and a `Site` carries out each of them."""

from collections.abc import Callable, Collection, Generator, Iterable, Mapping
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
        # A run is in here from before it starts until its result has been taken. So a Ctrl-C at
        # any moment finds every run that may have made a write.
        self.under_way: set[Assignment] = set()

    def finish(self) -> Batch:
        with closing(self.as_they_end()) as ended:
            return self._batch(ended)

    def as_they_end(self) -> Generator[Assignment, None, None]:
        """Once this generator is closed, no further run starts."""
        todo = SimpleQueue[Assignment | None]()
        ended = SimpleQueue[tuple[Assignment, BaseException | None]]()

        def work() -> None:
            for assignment in iter(todo.get, None):
                try:
                    self._site.carry_out(assignment)
                    ended.put((assignment, None))
                except BaseException as error:
                    ended.put((assignment, error))

        # A new thread for each run would double the CPU time of a short one.
        threads = [in_thread(work) for _ in range(min(self._concurrency, len(self._ids)))]
        try:
            while self._start_more(todo.put):
                assignment, error = ended.get()
                yield self._end(assignment, error)
                self.under_way.remove(assignment)
        finally:
            for _ in threads:
                todo.put(None)
            self._site.stop()

    async def afinish(self) -> Batch:
        """Each run is a task, so that async tools run on the caller's event loop."""
        import asyncio

        tasks: dict[asyncio.Task[None], Assignment] = {}
        ended, results = asyncio.Queue[asyncio.Task[None]](), []

        def start(assignment: Assignment) -> None:
            tasks[task := asyncio.create_task(self._site.acarry_out(assignment))] = assignment
            task.add_done_callback(ended.put_nowait)

        try:
            while self._start_more(start):
                task = await ended.get()
                results.append(self._end(tasks[task], task.exception()))
                self.under_way.remove(tasks.pop(task))
        finally:
            self._site.stop()
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
        return self._batch(results)

    def _start_more(self, start: Callable[[Assignment], None]) -> bool:
        """Returns whether any run is under way."""
        for assignment in islice(self._waiting, self._concurrency - len(self.under_way)):
            self.under_way.add(assignment)
            start(assignment)
        return bool(self.under_way)

    def _end(self, assignment: Assignment, error: BaseException | None) -> Assignment:
        if not isinstance(error, Exception | None):  # SystemExit and its like stop the batch.
            raise error
        if error is not None:
            assignment.fail(error)
        self._ended += 1
        if self._progress:
            self._progress(self._ended, len(self._ids))
        return assignment

    def _batch(self, ended: Iterable[Assignment]) -> Batch:
        by_id = {each.id: each for each in ended}
        return Batch([by_id[id] for id in self._ids])
