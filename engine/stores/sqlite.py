"""A store in one SQLite file, for the processes of one machine."""

import hashlib
import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from toolstate.engine.journal.locks import try_lock, unlock
from toolstate.engine.stores.database import Connection, Sql, Unavailable
from toolstate.engine.stores.index import TABLES
from toolstate.engine.stores.store import Store
from toolstate.states.errors import UsageError, expect

_PATIENCE = 30  # seconds to wait for another process's transaction

# fullfsync makes macOS flush the drive's own cache. secure_delete overwrites a deleted run.
_SETTINGS = ("foreign_keys = ON", "fullfsync = ON", "secure_delete = ON", "synchronous = NORMAL")


class SQLite(Store):
    """A store in one file, which is made on first use and which only its owner can read."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        expect("SQLite", path, str | os.PathLike, "the path of a file")
        if os.fspath(path) in ("", ":memory:") or "\0" in os.fspath(path):
            raise UsageError(f"SQLite takes the path of a file, not {path!r:.80}")
        # Every way to spell the path must lead to the same locks, whatever the working directory.
        super().__init__(_File(Path(os.path.realpath(path))))


class _File:
    """The threads of a process take turns on one connection, as SQLite has one writer at a time."""

    for_update = ""  # A transaction here holds the whole database.

    def __init__(self, path: Path) -> None:
        self._path, self.name = path, str(path)
        self._locks = path.with_name(f"{path.name}-locks")
        self._turn = threading.Lock()
        self._connection: sqlite3.Connection | None = None
        self._opened: os.stat_result | None = None
        self._durable = False
        with _FILES_TURN:
            _FILES.add(self)

    def __reduce__(self) -> tuple[type["_File"], tuple[Path]]:
        return _File, (self._path,)

    def __del__(self) -> None:
        self._close()

    @contextmanager
    def use(self, failure: str) -> Iterator[Sql]:
        try:
            with self._turn:
                yield self._connected().execute
        except (sqlite3.Error, OSError) as error:
            raise _unavailable(failure, error) from None

    @contextmanager
    def transaction(self, failure: str, *, durable: bool) -> Iterator[Sql]:
        try:
            with self._turn, self._connected() as connection:  # It commits or rolls back.
                if durable != self._durable:
                    connection.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
                    self._durable = durable
                connection.execute("BEGIN IMMEDIATE")
                yield connection.execute
        except (sqlite3.Error, OSError) as error:
            raise _unavailable(failure, error) from None

    @contextmanager
    def lock(self, id: str, failure: str) -> Iterator[Connection | None]:
        """A run's lock is a file of its own beside the database, kept only while it is held."""
        path, fd = self._lock_file(id), None
        try:
            # `locked` takes a free lock for a moment, and the transaction keeps that moment away.
            with self.transaction(failure, durable=False):
                self._locks.mkdir(0o700, exist_ok=True)
                fd = _take(path)
            yield None if fd is None else self
        finally:
            if fd is not None:
                _release(path, fd)

    def forget(self) -> None:
        """The write-ahead log keeps old copies of pages until it is emptied."""
        with suppress(Unavailable), self.use("cannot empty the log") as sql:
            # While another program is reading, the log is left to be overwritten in due course.
            sql("PRAGMA busy_timeout = 0")
            try:
                sql("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
            finally:
                sql(f"PRAGMA busy_timeout = {_PATIENCE * 1000}")

    def locked(self, ids: Collection[str], failure: str) -> set[str]:
        with self.transaction(failure, durable=False):
            return {id for id in ids if _is_taken(self._lock_file(id))}

    def _lock_file(self, id: str) -> Path:
        return self._locks / hashlib.sha256(id.encode()).hexdigest()[:32]

    def _connected(self) -> sqlite3.Connection:
        if self._connection is None:
            self._connection, self._durable = _connect(self._path), False
            self._opened = os.stat(self.name)
        elif not _leads_to(self.name, self._opened):
            # SQLite would go on writing to the file that it has open, where nobody could read it.
            self._close()
            raise OSError("the file was moved, replaced or removed while it was open")
        return self._connection

    def _close(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None


def _connect(path: Path) -> sqlite3.Connection:
    # A file that exists must not be opened here: closing it would drop SQLite's locks on it.
    with _MAKING, suppress(FileExistsError):
        os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
    if path.is_file() and not path.stat().st_size:  # Someone else may have made the empty file.
        with suppress(OSError):
            path.chmod(0o600)
    connection = sqlite3.connect(path, _PATIENCE, isolation_level=None, check_same_thread=False)
    try:
        _start_logging_ahead(connection)
        for setting in _SETTINGS:
            connection.execute(f"PRAGMA {setting}")
        if not _has_tables(connection):
            with connection:
                connection.execute("BEGIN IMMEDIATE")
                if not _has_tables(connection):
                    tables = TABLES.format(number="integer PRIMARY KEY AUTOINCREMENT")
                    for statement in tables.split(";"):
                        connection.execute(statement)
    except BaseException:
        connection.close()
        raise
    return connection


def _start_logging_ahead(connection: sqlite3.Connection) -> None:
    """SQLite does not wait for its lock when two processes change a new file's mode at once."""
    deadline = time.monotonic() + _PATIENCE
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def _has_tables(connection: sqlite3.Connection) -> bool:
    query = "SELECT 1 FROM sqlite_master WHERE name = 'toolstate_runs'"
    return bool(connection.execute(query).fetchall())


def _unavailable(failure: str, error: Exception) -> Unavailable:
    return Unavailable(f"{failure}: {getattr(error, 'strerror', None) or error}")


def _leads_to(path: str | Path, opened: os.stat_result | None) -> bool:
    try:
        return opened is not None and os.path.samestat(os.stat(path), opened)
    except FileNotFoundError:
        return False


def _take(path: Path) -> int | None:
    """The descriptor that holds the lock, or None if another does."""
    while True:
        fd = os.open(path, os.O_CREAT | os.O_RDWR, 0o600)
        if not try_lock(fd):
            os.close(fd)
            return None
        if _leads_to(path, os.fstat(fd)):
            return fd
        os.close(fd)  # The last writer removed this file just after it was opened here.


def _release(path: Path, fd: int) -> None:
    """Removing a file that another writer has locked would let in a third."""
    if os.name == "posix":
        with suppress(OSError):
            path.unlink()
    unlock(fd)
    os.close(fd)
    if os.name == "nt":  # Windows removes a file only if nobody has it open.
        with suppress(OSError):
            path.unlink()


def _is_taken(path: Path) -> bool:
    try:
        fd = os.open(path, os.O_RDWR)
    except FileNotFoundError:
        return False
    try:
        if not try_lock(fd):
            return True
        unlock(fd)
        return False
    finally:
        os.close(fd)


# A connection that is carried across a fork can corrupt its database, so each one is closed before
# a fork, and is opened again on its next use.
_FILES = weakref.WeakSet[_File]()
_FILES_TURN, _MAKING = threading.Lock(), threading.Lock()
_paused: list[_File] = []


def _before_fork() -> None:
    _FILES_TURN.acquire()
    for file in list(_FILES):
        file._turn.acquire()
        _paused.append(file)
        file._close()


def _after_fork() -> None:
    while _paused:
        _paused.pop()._turn.release()
    _FILES_TURN.release()


if os.name == "posix":
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
    )
