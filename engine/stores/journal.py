"""One run's journal in a store."""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from attrs import define

from toolstate.engine.journal.protocol import Ending, Indexed, in_use
from toolstate.engine.journal.reading import read_run
from toolstate.engine.stores import index
from toolstate.engine.stores.database import Connection, Database, Sql, Unavailable
from toolstate.engine.stores.index import UNTROUBLED, Row
from toolstate.states.errors import JournalError, UsageError
from toolstate.states.run import OrchestrationState
from toolstate.states.values import brief

MAX_ID = 200  # characters

_OF_RUN = "FROM toolstate_events WHERE journal = ?"
_LENGTH = f"SELECT coalesce(max(seq) + 1, 0) {_OF_RUN}"
_EVENTS = f"SELECT seq, record {_OF_RUN} ORDER BY seq"
_ENDS = f"SELECT seq, record {_OF_RUN} AND seq IN (0, ({_LENGTH}) - 1) ORDER BY seq"
_APPEND = f"INSERT INTO toolstate_events SELECT ?, ?, ? WHERE ? = ({_LENGTH})"


@define
class _Hold:
    """A lock. The run is written over its connection, so a writer that has lost it cannot write."""

    connection: Connection
    process: int
    row: Row | None = None  # This is what the index holds, once this writer has written.


class StoredJournal(Indexed):
    def __init__(self, database: Database, id: str) -> None:
        self._database, self.id = database, checked_id(id)
        self._name = f"journal {id!r} in {database.name}"
        self._hold: _Hold | None = None

    def __repr__(self) -> str:
        return self._name

    def read(self) -> list[dict[str, Any]]:
        return [record for _, record in self._select(_EVENTS, [self.id])]

    def ending(self) -> Ending | None:
        rows = self._select(_ENDS, [self.id, self.id])
        return Ending(rows[0][1], rows[-1][1], rows[-1][0] + 1) if rows else None

    @contextmanager
    def lock(self) -> Iterator[None]:
        with self._database.lock(self.id, f"cannot lock {self}") as connection:
            if connection is None:
                raise in_use(self)
            hold = self._hold = _Hold(connection, os.getpid())
            try:
                yield
                if hold.row and hold.row.stale:
                    with suppress(Unavailable):  # The index's next reader will try again.
                        self.reindex(hold.row.length)
            finally:
                self._hold = None

    def append(self, records: Sequence[dict[str, Any]], expected: int, *, durable: bool) -> None:
        """The records come without their run, so its row is marked to be made again from them."""

        def row_after(before: Row | None) -> Row:
            return (before or Row())._replace(stale=1, length=expected + len(records))

        if records:
            self._commit(records, expected, row_after, durable)

    def write(
        self,
        records: Sequence[dict[str, Any]],
        expected: int,
        run: OrchestrationState,
        engine: str,
        *,
        durable: bool,
    ) -> None:
        def row_after(before: Row | None) -> Row:
            row = index.row_of(run, before or Row(engine=index.as_column(engine)), moving=True)
            if (row.tries or row.set_aside) and any(map(index.is_progress, run.events[expected:])):
                return row._replace(**UNTROUBLED)
            return row

        self._commit(records, expected, row_after, durable)

    def rest(self, run: OrchestrationState) -> None:
        def row_after(before: Row | None) -> Row:
            return index.row_of(run, before or Row(), moving=False)._replace(**UNTROUBLED)

        self._commit([], len(run.events), row_after, False)

    def reindex(self, length: int) -> None:
        """Make a stale row again from the events, unless it no longer has this `length`."""
        run, problem = None, None
        try:
            run = read_run(self)
        except Unavailable:
            raise
        except JournalError as error:
            problem = str(error)
        with self._connection().transaction(f"cannot index {self}", durable=False) as sql:
            before = self._row(sql)
            if before is None or not before.stale or before.length != length:
                return
            if run is None:
                row = Row(length, stale=0, set_aside=1, error=json.dumps(problem))
            else:
                row = index.row_of(run, before, moving=index.stopped_part_way(run))
            index.put(sql, self.id, before, row)

    def _commit(
        self,
        records: Sequence[dict[str, Any]],
        expected: int,
        row_after: Callable[[Row | None], Row],
        durable: bool,
    ) -> None:
        if (hold := self._hold) is None:
            raise JournalError(f"{self} can be written only while its lock is held")
        texts = [json.dumps(record) for record in records]
        with hold.connection.transaction(f"cannot write to {self}", durable=durable) as sql:
            for seq, text in enumerate(texts, expected):
                if sql(_APPEND, (self.id, seq, text, seq, self.id)).rowcount != 1:
                    raise JournalError(f"{self} was changed while this run was writing to it")
            # Any reader may make a stale row again, so what this writer remembers of it is no use.
            before = hold.row if hold.row and not hold.row.stale else self._row(sql)
            row = row_after(before)
            index.put(sql, self.id, before, row)
        hold.row = row

    def _row(self, sql: Sql) -> Row | None:
        return index.get(sql, self.id, self._database.for_update)

    def _connection(self) -> Connection:
        """A writer reads over its lock's connection, so that a run needs only one."""
        hold = self._hold
        return hold.connection if hold and hold.process == os.getpid() else self._database

    def _select(self, query: str, parameters: list[str]) -> list[tuple[int, Any]]:
        with self._connection().use(f"cannot read {self}") as sql:
            rows = sql(query, parameters).fetchall()
        records = []
        for seq, text in rows:
            try:
                records.append((seq, json.loads(text)))
            except (ValueError, RecursionError):
                raise JournalError(f"{self}, event {seq} is damaged: it is not JSON") from None
        return records


def checked_id(id: str) -> str:
    if not isinstance(id, str) or not 0 < len(id) <= MAX_ID or not id.isprintable():
        raise UsageError(
            f"a journal's id is 1 to {MAX_ID} printable characters, not {brief(repr(id))}"
        )
    return id
