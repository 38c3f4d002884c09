"""Journals in PostgreSQL, for a service with several workers."""

from __future__ import annotations

import json
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import TYPE_CHECKING, Any

from attrs import define

from toolstate.engine.journal.postgres_link import Link, settings_of
from toolstate.engine.journal.protocol import Ending, Journal, Seekable, in_use
from toolstate.engine.journal.unsettled import Unsettled, unsettled_after
from toolstate.states.errors import JournalError, UsageError
from toolstate.states.values import brief

if TYPE_CHECKING:
    from psycopg import Connection

MAX_ID = 200  # characters

# `record` is text, since jsonb reorders keys and cannot hold every string.
# toolstate_pending points at each pause, and at the start of each write that is in flight. Its
# `call` is the index of a paused top-level call, as writers of format 1 expect, and otherwise -seq.
_TABLES = """
    SELECT pg_advisory_xact_lock(hashtextextended('toolstate', 0));
    CREATE TABLE IF NOT EXISTS toolstate_events (
        journal text, seq integer, record text NOT NULL, PRIMARY KEY (journal, seq)
    );
    CREATE TABLE IF NOT EXISTS toolstate_pending (
        journal text,
        call integer,
        seq integer NOT NULL,
        since timestamptz NOT NULL DEFAULT now(),
        PRIMARY KEY (journal, call),
        FOREIGN KEY (journal, seq) REFERENCES toolstate_events ON DELETE CASCADE
    );
"""
# The table's oid keeps equal ids in different schemas from sharing a lock.
_KEY = "hashtextextended({}, 'toolstate_events'::regclass::oid::bigint)"
_UNATTENDED = f"""
    SELECT journal, seq FROM toolstate_pending WHERE {_KEY.format("journal")} NOT IN (
        SELECT classid::bigint << 32 | objid::bigint FROM pg_locks
        WHERE locktype = 'advisory' AND objsubid = 1 AND granted
            AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
    ) AND call < 0
"""
# A record's type follows its seq. PostgreSQL's JSON functions would fail on a NUL further on.
_WAITING = """
    SELECT journal FROM toolstate_pending JOIN toolstate_events USING (journal, seq)
    WHERE strpos(left(record, 50), '"paused"') > 0
        OR (journal, seq) IN (SELECT * FROM unnest(%s::text[], %s::integer[]))
    GROUP BY 1 ORDER BY min(since), 1
"""
_ROWS = "SELECT seq, record FROM toolstate_events WHERE journal = %(id)s"
_ENDS = f"({_ROWS} ORDER BY seq LIMIT 1) UNION ({_ROWS} ORDER BY seq DESC LIMIT 1) ORDER BY seq"
_UNSETTLED = (
    f"{_ROWS} AND seq = ANY(ARRAY(SELECT seq FROM toolstate_pending WHERE journal = %(id)s))"
)


class Postgres:
    """A database of journals. It connects on use, and makes its two tables the first time."""

    def __init__(self, url: str) -> None:
        self._settings = settings_of(url)
        host, port, database = (self._settings.get(key, "") for key in ("host", "port", "dbname"))
        self._name = f"postgresql://{host}{f':{port}' if port else ''}/{database}"
        self._has_tables = False

    def journal(self, id: str) -> Journal:
        """The journal under an id of your choosing, for `run`, `resume`, `load` and the rest."""
        if not isinstance(id, str) or not 0 < len(id) <= MAX_ID or not id.isprintable():
            raise UsageError(
                f"a journal's id is 1 to {MAX_ID} printable characters, not {brief(repr(id))}"
            )
        return _PostgresJournal(self, id)

    def waiting(self) -> list[str]:
        """The ids of the journals whose run waits for a person, the longest wait first."""
        with closing(self._connect()) as link, link.use(f"cannot read {self._name}") as connection:
            # Rows are read again after the locks, or a write that has just ended would look lost.
            lost = connection.execute(_UNATTENDED).fetchall()
            columns = [id for id, _ in lost], [seq for _, seq in lost]
            return [id for (id,) in connection.execute(_WAITING, columns)]

    def __repr__(self) -> str:
        return f"<Postgres {self._name}>"

    def _connect(self) -> Link:
        link = Link(self._settings, self._name)
        try:
            if not self._has_tables:
                with link.use(f"cannot make the tables for journals in {self._name}") as connection:
                    # Looking first spares a role that may not create tables.
                    if not _one(connection, "SELECT to_regclass('toolstate_pending')"):
                        connection.execute(_TABLES)
                self._has_tables = True
        except BaseException:
            link.close()
            raise
        return link


@define
class _Hold:
    """A lock. Writes share its connection, so a writer that has lost the lock cannot write."""

    link: Link
    taken_by: tuple[int, int]
    unsettled: Unsettled


class _PostgresJournal(Seekable):
    def __init__(self, database: Postgres, id: str) -> None:
        self._database, self._id = database, id
        self._hold: _Hold | None = None

    def __repr__(self) -> str:
        return f"journal {self._id!r} in {self._database._name}"

    def read(self) -> list[dict[str, Any]]:
        return [record for _, record in self._select(f"{_ROWS} ORDER BY seq")]

    def ending(self) -> Ending | None:
        rows = self._select(_ENDS)
        return Ending(rows[0][1], rows[-1][1], rows[-1][0] + 1) if rows else None

    def append(self, records: Sequence[dict[str, Any]], expected: int, *, durable: bool) -> None:
        if (hold := self._hold) is None:
            raise JournalError(f"{self} can be written only while its lock is held")
        count = "SELECT coalesce(max(seq) + 1, 0) FROM toolstate_events WHERE journal = %s"
        numbered = dict(enumerate(records, expected))
        unsettled = unsettled_after(hold.unsettled, numbered.items())
        with hold.link.use(f"cannot write to {self}") as connection, connection.transaction():
            if _one(connection, count, self._id) != expected:
                raise JournalError(f"{self} was changed while this run was writing to it")
            connection.execute(
                "INSERT INTO toolstate_events SELECT %s, * FROM unnest(%s::integer[], %b::text[])",
                [self._id, list(numbered), [json.dumps(record) for record in records]],
            )
            if settled := {*hold.unsettled.values()} - {*unsettled.values()}:
                connection.execute(
                    "DELETE FROM toolstate_pending WHERE journal = %s AND seq = ANY(%s)",
                    [self._id, list(settled)],
                )
            for key, seq in unsettled.items():
                if seq >= expected:
                    call = key[0] if len(key) == 1 and numbered[seq]["type"] == "paused" else -seq
                    connection.execute(
                        "INSERT INTO toolstate_pending VALUES (%s, %s, %s)", [self._id, call, seq]
                    )
        hold.unsettled = unsettled

    @contextmanager
    def lock(self) -> Iterator[None]:
        take = f"SELECT pg_try_advisory_lock({_KEY.format('%s')})"
        with closing(self._database._connect()) as link:
            with link.use(f"cannot lock {self}") as connection:
                if not _one(connection, take, self._id):
                    raise in_use(self)
            try:
                unsettled = unsettled_after({}, self._select(_UNSETTLED, link))
                self._hold = _Hold(link, _this_thread(), unsettled)
                yield
            finally:
                self._hold = None
                # Closing frees the lock too, but perhaps not before the next writer asks.
                with suppress(JournalError), link.use(f"cannot unlock {self}") as connection:
                    connection.execute("SELECT pg_advisory_unlock_all()")

    def _select(self, query: str, link: Link | None = None) -> list[tuple[int, Any]]:
        """A writer reads over its lock's connection, and any other reader over a short one."""
        if link is None:
            if (hold := self._hold) and hold.taken_by == _this_thread():
                return self._select(query, hold.link)
            with closing(self._database._connect()) as link:
                return self._select(query, link)
        with link.use(f"cannot read {self}") as connection:
            rows = connection.execute(query, {"id": self._id}).fetchall()
        records = []
        for seq, text in rows:
            try:
                records.append((seq, json.loads(text)))
            except (ValueError, RecursionError):
                raise JournalError(f"{self}, event {seq} is damaged: it is not JSON") from None
        return records


def _this_thread() -> tuple[int, int]:
    return os.getpid(), threading.get_ident()


def _one(connection: Connection[Any], query: str, *parameters: object) -> Any:
    return connection.execute(query, parameters).fetchall()[0][0]
