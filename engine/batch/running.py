"""Carrying out the runs of a batch, a few at a time, on threads or as tasks."""

import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from queue import SimpleQueue
from typing import Any

from toolstate.engine.batch.folder import Folder, check_not_on_temporal, journals_in
from toolstate.engine.batch.results import (
    Batch,
    Ending,
    OnProgress,
    Prompts,
    by_id,
    stopped_by_outage,
)
from toolstate.engine.drivers.running_calls import in_thread
from toolstate.engine.drivers.session import Resume, Session
from toolstate.engine.drivers.sync import drive
from toolstate.states.events import CallEnded, CallStarted, Event
from toolstate.states.progress import progress


class Runs:
    """`starting` is the engine's, and makes the session for a prompt."""

    def __init__(
        self,
        starting: Callable[..., Session],
        prompts: Prompts,
        journals: Folder | None,
        concurrency: int,
        on_progress: OnProgress | None,
        deps: Any,
    ) -> None:
        self._starting, self._on_progress, self._deps = starting, on_progress, deps
        self.prompts = by_id(prompts, concurrency, on_progress)
        self.journals = journals_in(journals, self.prompts)
        self._workers = range(min(concurrency, len(self.prompts)))
        self.under_way: dict[Any, Session] = {}
        self._endings: dict[Any, Ending] = {}

    def finish(self) -> Batch:
        with closing(self.as_they_end()) as endings:
            for id, ending in endings:
                self._note(id, ending)
        return self._batch()

    def as_they_end(
        self, on_wait: Callable[[int], None] | None = None
    ) -> Generator[tuple[Any, Ending], None, None]:
        """Interrupted or closed, it starts nothing more, and waits for the writes under way.

        `on_wait` is then told how many those are.
        """
        ids, gate = iter(self.prompts), _Gate()
        ended = SimpleQueue[tuple[Any, Ending] | BaseException]()

        def work() -> None:
            try:
                while (id := gate.next_of(ids)) is not gate:
                    ended.put((id, self._one(id, gate)))
            except BaseException as error:
                ended.put(error)

        try:
            for _ in self._workers:
                in_thread(work)
            for _ in self.prompts:
                if isinstance(item := ended.get(), BaseException):
                    raise item
                yield item
                self.under_way.pop(item[0], None)
        finally:
            gate.close(on_wait)

    async def afinish(self) -> Batch:
        import asyncio

        ids = iter(self.prompts)

        async def work() -> None:
            for id in ids:
                self._note(id, await self._aone(id))

        try:
            async with asyncio.TaskGroup() as tasks:
                for _ in self._workers:
                    tasks.create_task(work())
        except BaseExceptionGroup as errors:
            raise errors.exceptions[0] from None
        return self._batch()

    def _one(self, id: Any, gate: "_Gate") -> Ending:
        try:
            session = self.under_way[id] = _Gated(self._session(id), gate)
            if not session.finish() and (again := _after_outage(session)):
                session = self.under_way[id] = _Gated(again, gate)
                session.finish()
        except Exception as error:
            return error
        return session.run

    async def _aone(self, id: Any) -> Ending:
        from toolstate.engine.drivers.asyncio import adrive

        try:
            session = self._session(id)
            events = [each async for each in adrive(session, streaming=False)]
            if not events and (again := _after_outage(session)):
                async for _ in adrive(session := again, streaming=False):
                    pass
        except Exception as error:
            return error
        return session.run

    def _session(self, id: Any) -> Session:
        if journal := self.journals.get(id):
            check_not_on_temporal(journal)
        return self._starting(
            self.prompts[id], journal=journal, if_exists="resume", deps=self._deps
        )

    def _note(self, id: Any, ending: Ending) -> None:
        self._endings[id] = ending
        if self._on_progress:
            self._on_progress(len(self._endings), len(self.prompts))

    def _batch(self) -> Batch:
        return Batch({id: self._endings[id] for id in self.prompts})


def _after_outage(session: Session) -> Session | None:
    """For a session that found its run ended already."""
    if not stopped_by_outage(run := session.run):
        return None
    return Session(session.config, Resume(run, progress(run).journal, None, {}))


class _Stopped(BaseException):
    """Unwinds a run whose batch has stopped."""


class _Gate:
    """Once it is closed, no run and no call starts. A request under way is not waited for."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._closed = False
        self._writing: set[Session] = set()

    def next_of(self, ids: Iterator[Any]) -> Any:
        """The gate itself if there is no more to do."""
        with self._changed:
            return self if self._closed else next(ids, self)

    def check(self) -> None:
        if self._closed:
            raise _Stopped

    def enter(self, session: Session) -> None:
        with self._changed:
            self.check()
            self._writing.add(session)

    def leave(self, session: Session) -> None:
        with self._changed:
            self._writing.discard(session)
            self._changed.notify_all()

    def close(self, on_wait: Callable[[int], None] | None) -> None:
        with self._changed:
            self._closed = True
            if self._writing and on_wait:
                on_wait(len(self._writing))
            self._changed.wait_for(lambda: not self._writing)


class _Gated(Session):
    """Holds the gate from before a write's start is on the record until its end is."""

    def __init__(self, session: Session, gate: _Gate) -> None:
        super().__init__(session.config, session.intent)
        self._gate = gate

    def finish(self) -> bool:
        """Whether there was anything to do."""
        event = None
        try:
            with closing(drive(self, streaming=False)) as events:
                for event in events:
                    self._gate.check()
                    if isinstance(event, CallEnded):  # a write runs alone
                        self._gate.leave(self)
        finally:
            self._gate.leave(self)
        return event is not None

    def save(self, event: Event) -> None:
        if isinstance(event, CallStarted) and event.effect in ("write", "idempotent"):
            self._gate.enter(self)
        super().save(event)
