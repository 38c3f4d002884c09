"""A store in PostgreSQL, for workers on several machines."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from toolstate.engine.stores.database import Connection, Sql, Unavailable
from toolstate.engine.stores.index import TABLES
from toolstate.engine.stores.postgres_link import PATIENCE, Link, borrowed
from toolstate.engine.stores.store import Store
from toolstate.states.errors import UsageError, missing_extra

# A run's lock is an advisory lock of the session. The table's oid keeps equal ids in different
# schemas from sharing a lock.
_KEY = "hashtextextended({}, 'toolstate_events'::regclass::oid::bigint)"
_LOCK = f"SELECT key, pg_try_advisory_lock(key) FROM (SELECT {_KEY.format('?')} AS key) AS wanted"
_LOCKED = f"""
    SELECT id FROM unnest(?::text[]) AS id WHERE {_KEY.format("id")} IN (
        SELECT classid::bigint << 32 | objid::bigint FROM pg_locks
        WHERE locktype = 'advisory' AND objsubid = 1 AND granted
            AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
    )
"""
# Events that a release without the index has written, before or during an upgrade, get a stale
# row. The store makes such a row again from the events before it next answers from the index.
_MIGRATION = """
    CREATE OR REPLACE FUNCTION toolstate_mark_stale() RETURNS trigger
    LANGUAGE plpgsql SET search_path FROM CURRENT AS $$ BEGIN
        INSERT INTO toolstate_runs (id, length) VALUES (NEW.journal, NEW.seq + 1)
        ON CONFLICT (id) DO UPDATE SET stale = 1, length = excluded.length;
        RETURN NULL;
    END $$;
    DROP TRIGGER IF EXISTS toolstate_unindexed ON toolstate_events;
    CREATE TRIGGER toolstate_unindexed AFTER INSERT ON toolstate_events FOR EACH ROW
    WHEN (current_setting('toolstate.keeps_index', true) IS DISTINCT FROM 'on')
    EXECUTE FUNCTION toolstate_mark_stale();
    INSERT INTO toolstate_runs (id) SELECT journal FROM toolstate_events WHERE seq = 0
    ORDER BY substring(left(record, 300) FROM '"time": "([^"]*)"') COLLATE "C", journal
"""


class Postgres(Store):
    """A store in a PostgreSQL database. It connects on use, and makes its tables the first time."""

    def __init__(self, url: str) -> None:
        super().__init__(_Server(_settings_of(url)))


class _Server:
    for_update = "FOR UPDATE"

    def __init__(self, settings: dict[str, Any]) -> None:
        self._settings = settings
        host, port, database = (settings.get(key, "") for key in ("host", "port", "dbname"))
        self.name = f"postgresql://{host}{f':{port}' if port else ''}/{database}"
        self._has_tables = False

    @contextmanager
    def use(self, failure: str) -> Iterator[Sql]:
        with self._link() as link, link.use(failure) as sql:
            yield sql

    @contextmanager
    def transaction(self, failure: str, *, durable: bool) -> Iterator[Sql]:
        with self._link() as link, link.transaction(failure, durable=durable) as sql:
            yield sql

    @contextmanager
    def lock(self, id: str, failure: str) -> Iterator[Connection | None]:
        with self._link() as link:
            key = _lock(link, id, failure)
            try:
                yield None if key is None else link
            finally:
                if key is not None:
                    _unlock(link, id, key)

    def forget(self) -> None:
        """The server's vacuum does that in its own time."""

    def locked(self, ids: Collection[str], failure: str) -> set[str]:
        with self.use(failure) as sql:
            return {id for (id,) in sql(_LOCKED, [list(ids)]).fetchall()}

    @contextmanager
    def _link(self) -> Iterator[Link]:
        with borrowed(self._settings, self.name) as link:
            if not self._has_tables:
                _make_tables(link, f"cannot make or upgrade the tables for runs in {self.name}")
                self._has_tables = True
            yield link


def _lock(link: Link, id: str, failure: str) -> int | None:
    """The key of the lock that was taken, or None if the run has a writer."""
    try:
        with link.use(failure) as sql:
            # The server would grant a session the same lock twice, and many runs share this one.
            if id in link.locks:
                return None
            ((key, taken),) = sql(_LOCK, [id]).fetchall()
            if not taken:
                return None
            link.locks.add(id)
            return int(key)
    except BaseException:
        link.retire()  # The server may have granted the lock, and then only closing frees it.
        raise


def _unlock(link: Link, id: str, key: int) -> None:
    freed = False
    try:
        with suppress(Unavailable), link.use("cannot unlock a run") as sql:
            sql("SELECT pg_advisory_unlock(?::bigint)", [key])
            link.locks.remove(id)
            freed = True
    finally:
        if not freed:
            link.retire()


def _make_tables(link: Link, failure: str) -> None:
    """All of it happens or none, and looking first spares a role that may not create tables."""
    # to_regclass would not see a table that another session made while this one waited.
    look = "SELECT 1 FROM pg_class WHERE relname = 'toolstate_runs' AND pg_table_is_visible(oid)"
    with link.use(failure) as sql:
        if sql(look).fetchall():
            return
    with link.transaction(failure, durable=True, patient=True) as sql:
        sql("SET LOCAL statement_timeout = 0")  # A large database takes as long as it takes.
        sql("SELECT pg_advisory_xact_lock(hashtextextended('toolstate', 0))")
        if not sql(look).fetchall():
            sql(f"SET LOCAL lock_timeout = '{PATIENCE}s'")
            sql(TABLES.format(number="bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY"))
            sql(_MIGRATION)


def _settings_of(url: str) -> dict[str, Any]:
    try:
        import psycopg
    except ImportError:
        raise missing_extra("postgres", "A store in PostgreSQL") from None
    settings: dict[str, Any] | None = None
    with suppress(psycopg.Error, UnicodeError):  # Its message would quote the password.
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
    patience = os.environ.get("PGCONNECT_TIMEOUT", PATIENCE)
    return {"connect_timeout": patience, "client_encoding": "utf8", **settings}
