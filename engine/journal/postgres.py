"""Journals in PostgreSQL, for a service with several workers."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import TYPE_CHECKING, Any

from toolstate.engine.journal.protocol import Journal, in_use
from toolstate.states.errors import JournalError, UsageError, missing_extra
from toolstate.states.values import brief

if TYPE_CHECKING:
    from psycopg import Connection

MAX_ID = 200  # characters
_CONNECT_SECONDS = 10

# `record` is text, since jsonb reorders keys and cannot hold every string.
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
_KEY = "hashtextextended(%s, 'toolstate_events'::regclass::oid::bigint)"
_COMMIT_TO_DISK = """
    SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') = 'off'
"""


class Postgres:
    """A database of journals. It connects on use, and makes its two tables the first time."""

    def __init__(self, url: str) -> None:
        self._settings = _settings(url)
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
        query = "SELECT journal FROM toolstate_pending GROUP BY 1 ORDER BY min(since), 1"
        with closing(self._connect()) as connection, _explained(f"cannot read {self._name}"):
            return [id for (id,) in connection.execute(query)]

    def __repr__(self) -> str:
        return f"<Postgres {self._name}>"

    def _connect(self) -> Connection[Any]:
        import psycopg

        advice = "check that the server is running, and the URL's host, user and password"
        with _explained(f"cannot connect to {self._name}", advice):
            connection = psycopg.connect(**self._settings, autocommit=True)
        try:
            if not self._has_tables:
                with _explained(f"cannot make the tables for journals in {self._name}"):
                    # Looking first spares a role that may not create tables.
                    if not _one(connection, "SELECT to_regclass('toolstate_pending')"):
                        connection.execute(_TABLES)
                self._has_tables = True
        except BaseException:
            connection.close()
            raise
        return connection


class _PostgresJournal:
    def __init__(self, database: Postgres, id: str) -> None:
        self._database, self._id = database, id
        # Writes share the lock's connection, so a writer that has lost the lock cannot write.
        self._locked: Connection[Any] | None = None

    def __repr__(self) -> str:
        return f"journal {self._id!r} in {self._database._name}"

    def read(self) -> list[dict[str, Any]]:
        query = "SELECT seq, record FROM toolstate_events WHERE journal = %s ORDER BY seq"
        with closing(self._database._connect()) as connection, _explained(f"cannot read {self}"):
            rows = connection.execute(query, [self._id]).fetchall()
        records = []
        for seq, text in rows:
            try:
                records.append(json.loads(text))
            except (ValueError, RecursionError):
                raise JournalError(f"{self}, event {seq} is damaged: it is not JSON") from None
        return records

    def append(self, records: Sequence[dict[str, Any]], expected: int, *, durable: bool) -> None:
        if (connection := self._locked) is None:
            raise JournalError(f"{self} can be written only while its lock is held")
        count = "SELECT coalesce(max(seq) + 1, 0) FROM toolstate_events WHERE journal = %s"
        with _explained(f"cannot write to {self}"), connection.transaction():
            if _one(connection, count, self._id) != expected:
                raise JournalError(f"{self} was changed while this run was writing to it")
            for seq, record in enumerate(records, expected):
                self._insert(connection, seq, record)

    @contextmanager
    def lock(self) -> Iterator[None]:
        import psycopg

        with closing(self._database._connect()) as connection:
            with _explained(f"cannot lock {self}"):
                connection.execute(_COMMIT_TO_DISK)
                if not _one(connection, f"SELECT pg_try_advisory_lock({_KEY})", self._id):
                    raise in_use(self)
            self._locked = connection
            try:
                yield
            finally:
                self._locked = None
                # Closing frees the lock too, but perhaps not before the next writer asks.
                with suppress(psycopg.Error):
                    connection.execute("SELECT pg_advisory_unlock_all()")

    def _insert(self, connection: Connection[Any], seq: int, record: dict[str, Any]) -> None:
        connection.execute(
            "INSERT INTO toolstate_events VALUES (%s, %s, %s)", [self._id, seq, json.dumps(record)]
        )
        match record:
            case {"type": "paused", "data": {"pending": {"index": call}}}:
                connection.execute(
                    "INSERT INTO toolstate_pending VALUES (%s, %s, %s)", [self._id, call, seq]
                )
            case {"type": "decided" | "call_refused", "data": {"index": call}}:
                connection.execute(
                    "DELETE FROM toolstate_pending WHERE journal = %s AND call = %s",
                    [self._id, call],
                )


def _settings(url: str) -> dict[str, Any]:
    try:
        import psycopg
    except ImportError:
        raise missing_extra("postgres", "A journal in PostgreSQL") from None
    settings: dict[str, Any] | None = None
    with suppress(psycopg.Error, UnicodeError):  # its message would quote the password
        settings = psycopg.conninfo.conninfo_to_dict(url) if isinstance(url, str) and url else None
    # An unescaped @ or / spills a part of the password into the fields that errors name.
    if (
        settings is None
        or any("@" in settings.get(key, "") for key in ("host", "dbname"))
        or not re.fullmatch("[0-9,]*", settings.get("port", ""))
    ):
        raise UsageError(
            "Postgres takes a URL such as postgresql://user:password@host:5432/database, "
            "with any special characters of the password percent-encoded"
        )
    patience = os.environ.get("PGCONNECT_TIMEOUT", _CONNECT_SECONDS)
    return {"connect_timeout": patience, "client_encoding": "utf8", **settings}


def _one(connection: Connection[Any], query: str, *parameters: object) -> Any:
    return connection.execute(query, parameters).fetchall()[0][0]


@contextmanager
def _explained(failure: str, advice: str = "") -> Iterator[None]:
    import psycopg

    try:
        yield
    except psycopg.Error as error:
        cause = str(error).strip().partition("\n")[0]
        raise JournalError(f"{failure}: {cause}{f'; {advice}' if advice else ''}") from None
