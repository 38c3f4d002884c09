"""Carrying out a batch's runs in this process."""

import threading
from collections.abc import Callable, Iterator
from contextlib import closing
from queue import SimpleQueue
from typing import Any

from toolstate.engine.batch.folder import check_not_on_temporal
from toolstate.engine.batch.results import Assignment, stopped_by_outage
from toolstate.engine.config import Config
from toolstate.engine.drivers.session import Resume, Session, Start
from toolstate.engine.drivers.sync import drive
from toolstate.states.errors import JournalError
from toolstate.states.events import CallEnded, CallStarted, Configured, Event
from toolstate.states.progress import progress
from toolstate.states.table import State


class Local:
    """`starting` is the engine's method that makes a session for a prompt.

    `on_wait` is told how many writes `stop` has to wait for.
    """

    def __init__(
        self,
        starting: Callable[..., Session],
        deps: Any,
        on_wait: Callable[[int], None] | None = None,
    ) -> None:
        self._starting, self._deps, self._on_wait = starting, deps, on_wait
        self._lock = threading.Lock()
        self._stopped = False
        self._writing: set[Assignment] = set()
        # `stop` waits on a queue, because a Ctrl-C in `Condition.wait` can become a RuntimeError.
        self._last_writes = SimpleQueue[Assignment]()

    def carry_out(self, assignment: Assignment) -> None:
        try:
            for session in self._sessions(assignment, lambda: self._hold(assignment)):
                with closing(drive(session, streaming=False)) as events:
                    for event in events:
                        assignment.run, assignment.reused = session.run, False
                        if self._stopped:
                            return
                        if isinstance(event, CallEnded):  # A write runs alone, so it has ended.
                            self._release(assignment)
        finally:
            self._release(assignment)

    async def acarry_out(self, assignment: Assignment) -> None:
        from toolstate.engine.drivers.asyncio import adrive

        # The asyncio driver itself waits for a write when its task is cancelled.
        for session in self._sessions(assignment, lambda: None):
            async for _ in adrive(session, streaming=False):
                assignment.reused = False

    def stop(self) -> None:
        """Start no further call, and wait for the writes under way, but not for any request."""
        with self._lock:
            self._stopped, writes = True, len(self._writing)
        if writes and self._on_wait:
            self._on_wait(writes)
        for _ in range(writes):
            self._last_writes.get()

    def _sessions(self, assignment: Assignment, on_write: Callable[[], None]) -> Iterator[Session]:
        """The caller drives each session before it takes the next, and clears `reused` if the
        session records anything."""
        if journal := assignment.journal:
            check_not_on_temporal(journal)
        assignment.reused = True
        new = self._starting(
            assignment.prompt, journal=journal, if_exists="resume", deps=self._deps
        )
        session = Announcing(new.config, new.intent, on_write)
        yield session
        if assignment.reused and stopped_by_outage(run := session.run):
            session = Announcing(new.config, Resume(run, progress(run).journal), on_write)
            yield session
        if assignment.reused and session.run.state in (State.DONE, State.EXHAUSTED):
            _check_same_engine(session, assignment)
        assignment.run = session.run

    def _hold(self, assignment: Assignment) -> None:
        with self._lock:
            if self._stopped:
                raise InterruptedError("the batch has stopped")
            self._writing.add(assignment)

    def _release(self, assignment: Assignment) -> None:
        with self._lock:
            if self._stopped and assignment in self._writing:
                self._last_writes.put(assignment)
            self._writing.discard(assignment)


class Announcing(Session):
    """Calls `on_write` before a write's start is saved. Any later, the process could end in
    between and leave a write in doubt that never ran."""

    def __init__(
        self, config: Config, intent: Start | Resume, on_write: Callable[[], None]
    ) -> None:
        super().__init__(config, intent)
        self._on_write = on_write

    def save(self, event: Event) -> Event:
        if isinstance(event, CallStarted) and event.effect in ("write", "idempotent"):
            self._on_write()
        return super().save(event)


def _check_same_engine(session: Session, assignment: Assignment) -> None:
    """A finished run is not run again, because that would repeat its writes."""
    present = _setup(session.config.as_event())
    recorded = _setup(progress(session.run).configured or session.config.as_event())
    if differing := [part for part in present if present[part] != recorded[part]]:
        raise JournalError(
            f"{assignment.journal} holds the answer of an engine that differs in its "
            f"{' and '.join(differing)}: go on with that engine, or choose a new folder to run "
            "every prompt again"
        )


def _setup(configured: Configured) -> dict[str, object]:
    phases = configured.workflow.phases if configured.workflow else ()
    return {
        "model": configured.model,
        "system prompt": configured.system or "",
        "tools": {spec.name: spec.description for spec in configured.specs},
        "output type": configured.output,
        "phases": {phase.name: phase.instructions for phase in phases},
    }
