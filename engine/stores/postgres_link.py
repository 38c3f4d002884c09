"""The few connections that a process has to a PostgreSQL database. Nothing waits without bound.

A run's lock belongs to a session, and the run must be written over that same session. An ordinary
pool lends a connection to one user at a time, so each run under way would keep one to itself. Here
many runs share each connection, and take turns for each transaction.
"""

from __future__ import annotations

import os
import selectors
import socket
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from toolstate.engine.stores.database import Cursor, Sql, Unavailable

if TYPE_CHECKING:
    from psycopg import Connection

MAX_LINKS = 8  # connections of one process to one database
PATIENCE = 10  # seconds for connecting and for each use, unless the user has set others
_GRACE = 2  # seconds in which a server that still answers reports its own timeout
_IDLE = 5  # seconds after which a connection that nobody has borrowed is closed

# A session is idle while a tool runs, and ending it then would free the run's lock in the middle of
# a write. The keepalives free the locks of a machine that has vanished, after a minute. A merge
# join would read all the newer runs on its way to a page of old ones.
_SET_UP = f"""
    SELECT set_config(name, wanted, false) FROM pg_settings JOIN (VALUES
        ('synchronous_commit', 'on'), ('statement_timeout', '{PATIENCE}s'),
        ('idle_session_timeout', '0'), ('default_transaction_isolation', 'read committed'),
        ('tcp_keepalives_idle', '30'), ('tcp_keepalives_interval', '10'),
        ('tcp_keepalives_count', '3'), ('tcp_user_timeout', '60000'), ('enable_mergejoin', 'off')
    ) AS ours (name, wanted) USING (name)
    WHERE CASE
        WHEN name = 'synchronous_commit' THEN setting = 'off'
        WHEN name = 'statement_timeout' THEN setting = '0'
        WHEN starts_with(name, 'tcp_') THEN source = 'default'
        ELSE TRUE
    END;
    SET toolstate.keeps_index = on
"""
_TIMEOUT = "SELECT extract(epoch FROM current_setting('statement_timeout')::interval)::float"


class Link:
    """One connection, which threads take turns on. It connects on its first use."""

    def __init__(self, pool: _Pool) -> None:
        self.locks: set[str] = set()  # These are the ids of the runs whose locks it holds.
        self.borrowers = 0
        self.returned = time.monotonic()
        self._pool = pool
        self._turn = threading.Lock()
        self._connection: Connection[Any] | None = None
        self._wire: socket.socket | None = None
        self._refusal: str | None = None
        self._seconds: float = PATIENCE + _GRACE
        self._deadline: float | None = None
        self._was_cut = False

    @property
    def has_connected(self) -> bool:
        return self._wire is not None

    def connect(self) -> None:
        """Those who borrowed the link while it was connecting share the outcome."""
        import psycopg

        failure = f"cannot connect to {self._pool.name}"
        if self.has_connected:
            return
        with self._turn:
            if self._wire is None and self._refusal is None:
                self._refusal = f"{failure}: the attempt was interrupted"
                try:
                    self._connection = psycopg.connect(**self._pool.settings, autocommit=True)
                    wire = socket.socket(fileno=socket.dup(self._connection.fileno()))
                    self._deadline = time.monotonic() + self._seconds
                    threading.Thread(target=self._watch, args=[wire], daemon=True).start()
                    self._connection.execute(_SET_UP)
                    self._seconds = self._connection.execute(_TIMEOUT).fetchall()[0][0] + _GRACE
                    self._wire, self._refusal = wire, None
                except psycopg.Error as error:
                    self._refusal = (
                        f"{failure}: {_cause(error)}; check that the server is running, and the "
                        "URL's host, user and password"
                    )
                finally:
                    self._deadline = None
            if self._refusal:
                raise Unavailable(self._refusal)

    @contextmanager
    def use(self, failure: str, *, patient: bool = False) -> Iterator[Sql]:
        import psycopg

        advice = "try again once the server is free, or raise its statement_timeout"
        silence = f"{failure}: no answer in {self._seconds:g} seconds; {advice}"
        if not self._turn.acquire(timeout=self._seconds):
            raise Unavailable(silence)
        try:
            self._deadline = None if patient else time.monotonic() + self._seconds
            yield self._execute
        except psycopg.Error as error:
            if self._was_cut:
                raise Unavailable(silence) from None
            if isinstance(error, psycopg.errors.QueryCanceled):
                raise Unavailable(f"{failure}: {_cause(error)}; {advice}") from None
            raise Unavailable(f"{failure}: {_cause(error)}") from None
        finally:
            self._deadline = None
            # An interrupt can leave a transaction open, and the next borrower must not join it.
            if self._connection and self._connection.pgconn.transaction_status:
                self._connection.close()
            self._turn.release()

    @contextmanager
    def transaction(self, failure: str, *, durable: bool, patient: bool = False) -> Iterator[Sql]:
        """Every commit is durable. A `patient` transaction may take any time."""
        with self.use(failure, patient=patient) as sql:
            assert self._connection is not None
            with self._connection.transaction():
                yield sql

    def retire(self) -> None:
        """Lend the link no more, so that it closes once its present borrowers are done."""
        self._pool.remove(self)

    def is_broken(self) -> bool:
        """A server sends an idle session nothing, unless it has ended that session."""
        if self._connection is None or self._wire is None:
            return False
        if not self._turn.acquire(blocking=False):
            return self._connection.closed
        try:
            if self._connection.closed:
                return True
            with selectors.DefaultSelector() as selector:
                selector.register(self._wire, selectors.EVENT_READ)
                return bool(selector.select(0))
        finally:
            self._turn.release()

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()

    def _execute(self, statement: str, parameters: Sequence[object] = (), /) -> Cursor:
        assert self._connection is not None
        return self._connection.execute(statement.replace("?", "%s").encode(), parameters or None)

    def _watch(self, wire: socket.socket) -> None:
        """A frozen server or a dead network enforces no timeout, so its socket is cut from here."""
        assert self._connection is not None
        with wire:
            while not self._connection.closed:
                time.sleep(0.5)
                if (deadline := self._deadline) is not None and time.monotonic() > deadline:
                    self._was_cut = True
                    with suppress(OSError):
                        wire.shutdown(socket.SHUT_RDWR)
                self._pool.close_if_idle(self)


class _Pool:
    def __init__(self, settings: dict[str, Any], name: str) -> None:
        self.settings, self.name = settings, name
        self._links: list[Link] = []
        self._turn = threading.RLock()
        self._full_until = 0.0

    def lend(self) -> Link:
        """The link with the fewest borrowers, or a new one while all are busy and there is room."""
        with self._turn:
            while link := min(self._links, key=lambda each: each.borrowers, default=None):
                if not link.is_broken():
                    break
                self.remove(link)
            has_room = len(self._links) < MAX_LINKS and time.monotonic() >= self._full_until
            if link is None or (link.borrowers and has_room):
                self._links.append(link := Link(self))
            link.borrowers += 1
            return link

    def refused(self, link: Link) -> bool:
        """Drop a link that could not connect. Returns whether one that did is there to share."""
        with self._turn:
            self.remove(link)
            self._full_until = time.monotonic() + _IDLE
            return any(each.has_connected for each in self._links)

    def take_back(self, link: Link) -> None:
        with self._turn:
            link.borrowers -= 1
            link.returned = time.monotonic()
            if not link.borrowers and link not in self._links:
                link.close()

    def remove(self, link: Link) -> None:
        with self._turn:
            if link in self._links:
                self._links.remove(link)
            if not link.borrowers:
                link.close()

    def close_if_idle(self, link: Link) -> None:
        with self._turn:
            if not link.borrowers and time.monotonic() > link.returned + _IDLE:
                self.remove(link)


# A forked process must not use its parent's connections, so the key holds the process's id.
_POOLS: dict[tuple[int, frozenset[tuple[str, Any]]], _Pool] = {}


@contextmanager
def borrowed(settings: dict[str, Any], name: str) -> Iterator[Link]:
    """Stores that have the same settings share their connections."""
    key = os.getpid(), frozenset(settings.items())
    pool = _POOLS.get(key) or _POOLS.setdefault(key, _Pool(settings, name))
    while True:
        link = pool.lend()
        try:
            try:
                link.connect()
            except BaseException as error:
                # A server that has no connection to spare still serves those that it has given.
                if pool.refused(link) and isinstance(error, Unavailable):
                    continue
                raise
            yield link
            return
        finally:
            pool.take_back(link)


def _cause(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
