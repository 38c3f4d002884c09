"""What a store needs of its database. All the SQL above this file is the same for each one."""

from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

from toolstate.states.errors import JournalError


class Unavailable(JournalError):
    """The database has failed or cannot be reached, which says nothing about any run in it."""


class Cursor(Protocol):
    @property
    def rowcount(self) -> int: ...

    def fetchall(self) -> list[Any]: ...


class Sql(Protocol):
    """Runs one statement, in which each `?` stands for a parameter."""

    def __call__(self, statement: str, parameters: Sequence[object] = (), /) -> Cursor: ...


class Connection(Protocol):
    """`failure` opens the message of the Unavailable that any fault becomes."""

    def use(self, failure: str) -> AbstractContextManager[Sql]:
        """For statements that each stand alone."""

    def transaction(self, failure: str, *, durable: bool) -> AbstractContextManager[Sql]:
        """With `durable`, it ends only once it and all before it would survive a loss of power."""


class Database(Connection, Protocol):
    name: str  # It holds no password.
    # This ends a SELECT whose rows nobody else may change until the transaction is over.
    for_update: str

    def lock(self, id: str, failure: str) -> AbstractContextManager[Connection | None]:
        """Gives the connection that the run must be written over, or None if it has a writer."""

    def forget(self) -> None:
        """Erase what the database's own files still hold of deleted rows, as far as it can."""

    def locked(self, ids: Collection[str], failure: str) -> set[str]:
        """Those of `ids` that have a live writer."""
