"""One connection to PostgreSQL, on which nothing waits without bound."""

from __future__ import annotations

import os
import re
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from toolstate.states.errors import JournalError, UsageError, missing_extra

if TYPE_CHECKING:
    from psycopg import Connection

_PATIENCE = 10  # seconds, for connecting and for each use, unless the user has set others
_GRACE = 2  # seconds in which a server that still answers reports its own timeout
_SET_UP = f"""
    SELECT set_config(name, wanted, false)
    FROM (VALUES ('synchronous_commit', 'off', 'on'), ('statement_timeout', '0', '{_PATIENCE}s'))
        AS settings (name, unwanted, wanted)
    WHERE current_setting(name) = unwanted
"""
_TIMEOUT = "SELECT extract(epoch FROM current_setting('statement_timeout')::interval)::float"


class Link:
    def __init__(self, settings: dict[str, Any], name: str) -> None:
        import psycopg

        failure = f"cannot connect to {name}"
        try:
            self._connection = psycopg.connect(**settings, autocommit=True)
        except psycopg.Error as error:
            raise JournalError(
                f"{failure}: {_cause(error)}; check that the server is running, and the URL's "
                "host, user and password"
            ) from None
        self._turn = threading.Lock()
        self._seconds: float = _PATIENCE + _GRACE
        try:
            with self.use(failure) as connection:
                connection.execute(_SET_UP)
                self._seconds = connection.execute(_TIMEOUT).fetchall()[0][0] + _GRACE
        except BaseException:
            self.close()
            raise

    @contextmanager
    def use(self, failure: str) -> Iterator[Connection[Any]]:
        """A frozen server or a dead network enforces no timeout, so its socket is cut from here."""
        import psycopg

        cut = threading.Event()
        try:
            with self._turn, socket.socket(fileno=socket.dup(self._connection.fileno())) as wire:
                timer = threading.Timer(self._seconds, _cut, [wire, cut])
                timer.daemon = True
                try:
                    timer.start()
                    yield self._connection
                finally:
                    timer.cancel()
        except psycopg.Error as error:
            cause = f"no answer in {self._seconds:g} seconds" if cut.is_set() else _cause(error)
            if cut.is_set() or isinstance(error, psycopg.errors.QueryCanceled):
                cause += "; try again once the server is free, or raise its statement_timeout"
            raise JournalError(f"{failure}: {cause}") from None

    def close(self) -> None:
        self._connection.close()


def settings_of(url: str) -> dict[str, Any]:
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
    patience = os.environ.get("PGCONNECT_TIMEOUT", _PATIENCE)
    return {"connect_timeout": patience, "client_encoding": "utf8", **settings}


def _cut(wire: socket.socket, cut: threading.Event) -> None:
    cut.set()
    with suppress(OSError):
        wire.shutdown(socket.SHUT_RDWR)


def _cause(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
