"""Where a run is kept: in a journal file, or under an id in a store or on Temporal."""

import functools
import os
import re
import shlex
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from attrs import frozen

import toolstate as ts
from toolstate.engine.journal.protocol import Journal
from toolstate.engine.journal.reading import as_journal, read_run
from toolstate.states.errors import JournalError, UsageError
from toolstate.states.run import OrchestrationState

if TYPE_CHECKING:
    from toolstate.engine.stores.store import Store
    from toolstate.engine.temporal.client import Temporal

Command = Callable[..., None]

# Only a URL of this form is ever printed, since it has no room for a password.
_HARMLESS_URL = re.compile(r"\w+://([\w.-]+@)?[\w.-]*(:\d+)?(/[\w.-]*)?")
_TEMPORAL = re.compile(r"temporal://(?P<address>[^/@]+)(/(?P<namespace>[^/@]*))?")
_SQLITE_HEADER = b"SQLite format 3\0"

store_option = click.option(
    "--store",
    metavar="FILE|URL",
    help="The run has an id here: in a SQLite file, a PostgreSQL URL or temporal://HOST:PORT.",
)


@frozen
class InJournal:
    journal: Path | Journal
    words: str  # A command line names the run with these words, which are quoted for a shell.

    def __str__(self) -> str:
        return str(self.journal)

    @property
    def file(self) -> Path | None:
        return self.journal if isinstance(self.journal, Path) else None

    def load(self) -> OrchestrationState:
        if self.file and _is_sqlite(self.file):
            raise UsageError(
                f"{self} is a database, not a journal: list its runs with `toolstate runs "
                f"{self.words}`, and name one as `--store {self.words} ID`"
            )
        return ts.load(self.journal)

    def recorded(self) -> OrchestrationState | None:
        """The run, or None if none has been started here."""
        return None if self.file and not self.file.exists() else read_run(as_journal(self.journal))


@frozen
class OnTemporal:
    client: "Temporal"
    id: str
    words: str
    file = None

    def __str__(self) -> str:
        return f"run {self.id} on Temporal"

    def load(self) -> OrchestrationState:
        return self.client.load(self.id)


Place = InJournal | OnTemporal


def in_file(path: Path) -> InJournal:
    return InJournal(path, shlex.quote(str(path)))


def place_of(name: str, store: str | None) -> Place:
    """`name` is a file's, or else an id in `store`."""
    if store is None or (url := _TEMPORAL.fullmatch(store)) is None:
        return journal_of(name, store)
    client = ts.Temporal(url["address"], namespace=url["namespace"] or "default")
    return OnTemporal(client, name, store_words(store, name))


def journal_of(name: str, store: str | None, *, new: bool = False) -> InJournal:
    """Only a `new` run may make the file or the store."""
    if store is not None:
        return InJournal(store_at(store, new=new).journal(name), store_words(store, name))
    if _is_address(name) and (not new or "://" in name):
        raise UsageError("there is no such journal. A URL comes after --store, and then a run's id")
    if not new and not Path(name).exists():
        raise JournalError(f"the journal {name} does not exist. For the id of a run, add --store")
    if Path(name).is_dir():
        raise UsageError(f"{name} is a directory, not a journal")
    return in_file(Path(name))


def store_words(store: str, id: str) -> str:
    return shlex.join(["--store", printable(store), id])


def printable(store: str) -> str:
    return store if not _is_address(store) or _HARMLESS_URL.fullmatch(store) else "URL"


def store_at(address: str, *, new: bool = False) -> "Store":
    """A store makes its file and tables on first use, so a mistyped name is caught here."""
    if address.startswith("temporal://"):
        raise UsageError(
            "temporal://HOST:PORT[/NAMESPACE] serves only to look at one run or to go on with it. "
            "Start or export runs with ts.Temporal, and list them with Temporal's own tools"
        )
    if _is_address(address):
        return ts.Postgres(address)
    if not new and not _holds_runs(Path(address)):
        problem = "is not a store of runs" if Path(address).exists() else "does not exist"
        raise UsageError(f"{address} {problem}: name a store's SQLite file, or a PostgreSQL URL")
    return ts.SQLite(address)


def run_argument(command: Command) -> Command:
    """Give a command the argument RUN, which it gets as `place`."""

    @functools.wraps(command)
    def placing(*, run: str, store: str | None, **options: Any) -> None:
        command(place=place_of(run, store), **options)

    return click.argument("run")(store_option(placing))


def _is_address(text: str) -> bool:
    """Whatever may be a URL or a connection string is taken for one, so no error quotes it."""
    return bool(re.search("://|[@=]", text)) and not os.path.exists(text)


def _is_sqlite(path: Path) -> bool:
    if not path.is_file():  # Reading the start of a pipe would take it away from the next reader.
        return False
    with path.open("rb") as file:
        return file.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER


def _holds_runs(path: Path) -> bool:
    import sqlite3

    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=rw", 30, uri=True)) as file:
            query = "SELECT 1 FROM sqlite_master WHERE name = 'toolstate_runs'"
            return bool(file.execute(query).fetchall())
    except sqlite3.Error as error:
        if _is_sqlite(path):
            raise JournalError(f"cannot read {path}: {error}") from None
        return False
