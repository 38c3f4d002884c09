"""A run as the server holds it: locked while a request changes it, and kept for the next one."""

from contextlib import ExitStack, nullcontext, suppress
from typing import Any

from toolstate._server.turns import Transcript
from toolstate.engine.journal.codec import from_record
from toolstate.engine.journal.reading import read_run
from toolstate.engine.stores import index
from toolstate.engine.stores.journal import StoredJournal
from toolstate.engine.stores.store import Store
from toolstate.states.errors import BadValue, IllegalEvent
from toolstate.states.fold import apply
from toolstate.states.run import OrchestrationState

_FROM = "SELECT seq, record FROM toolstate_events WHERE journal = ? AND seq >= ? ORDER BY seq"


class Held(StoredJournal):
    """A journal whose lock lasts for a whole request, so that what it has checked stays true."""

    def __init__(self, store: Store, id: str) -> None:
        super().__init__(store._database, id)
        self.run: OrchestrationState | None = None  # It is None while the journal is empty.
        self.transcript: Transcript | None = None  # It is of `run`, once someone has needed it.
        self.was_interrupted = False  # The run's last writer stopped part-way.
        self._exits = ExitStack()

    def take(self) -> None:
        """Lock the journal and bring `run` up to date. Raises InUse."""
        self._exits.enter_context(super().lock())
        with self._connection().use(f"cannot read {self}") as sql:
            row = index.get(sql, self.id)
        self.was_interrupted = bool(row and (row.moving or row.stale))
        if not (self.run and self._catch_up(self.run)):
            self.run = self.transcript = None
            self.run = read_run(self) if row else None

    def release(self) -> None:
        self._exits.close()

    def lock(self) -> Any:
        return nullcontext()

    def _catch_up(self, run: OrchestrationState) -> bool:
        """Apply what other writers have added. False means that the journal must be read afresh."""
        parameters: list[Any] = [self.id, len(run.events) - 1]
        records = [record for _, record in self._select(_FROM, parameters)]
        with suppress(BadValue, IllegalEvent):
            if records and from_record(records[0], run) == run.events[-1]:
                for record in records[1:]:
                    apply(run, from_record(record, run))
                return True
        return False
