"""How workers share the runs that are due or interrupted, and when they give up on one."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime

from toolstate.engine.journal.protocol import InUse
from toolstate.engine.stores import index
from toolstate.engine.stores.database import Database
from toolstate.engine.stores.index import Row
from toolstate.engine.stores.journal import StoredJournal
from toolstate.engine.stores.store import Store, seconds_of
from toolstate.states.errors import JournalError
from toolstate.states.values import brief

MAX_TRIES = 5  # tries in a row that get a run no further, after which it is set aside
_DIED = f"its worker stopped under it {MAX_TRIES} times in a row"


class Claim(StoredJournal):
    """A run's journal as a worker takes it up.

    The first lock counts a try, before any of the run's code can end the process. It raises InUse
    if there is no longer anything for this worker to do.
    """

    def __init__(self, database: Database, id: str, listed: Row, now: float) -> None:
        super().__init__(database, id)
        self.listed, self._now = listed, now
        self.taken = False

    @property
    def may_kill(self) -> bool:
        """Whether the last worker that tried the run left no word of how that ended."""
        return self.listed.tries > 0 and json.loads(self.listed.error) is None

    @contextmanager
    def lock(self) -> Iterator[None]:
        with super().lock():
            if not self.taken:
                if not self._count_try():
                    raise InUse(f"{self} needs this worker no longer")
                self.taken = True
            yield

    def failed(self, error: Exception) -> None:
        """If this cannot be recorded, the try still counts, as one whose worker died."""
        cause = json.dumps(brief(f"{type(error).__name__}: {error}", 1000))
        with (
            suppress(JournalError),
            super().lock(),
            self._connection().transaction(f"cannot write to {self}", durable=False) as sql,
        ):
            if (row := self._row(sql)) and row.tries:
                given_up = int(row.tries >= MAX_TRIES)
                index.put(sql, self.id, row, row._replace(error=cause, set_aside=given_up))

    def _count_try(self) -> bool:
        with self._connection().transaction(f"cannot write to {self}", durable=False) as sql:
            row = self._row(sql)
            if row is None or row.stale or row.set_aside or row.engine != self.listed.engine:
                return False
            if not row.moving and (row.due is None or row.due > self._now):
                return False
            if row.tries > self.listed.tries:  # Another worker has tried it since it was listed.
                return False
            if row.tries >= MAX_TRIES:
                index.put(sql, self.id, row, row._replace(set_aside=1, error=json.dumps(_DIED)))
                return False
            index.put(sql, self.id, row, row._replace(tries=row.tries + 1, error="null"))
            return True


def claims(store: Store, engine: str, now: datetime) -> list[Claim]:
    """One for each run of the engine with this name that is interrupted or due."""
    ours, name, seconds = "set_aside = 0 AND engine = ?", json.dumps(engine), seconds_of(now)
    rows = store._unattended(ours, [name]) | store._rows(
        f"due <= ? AND {ours} ORDER BY due, number", [seconds, name]
    )
    return [Claim(store._database, id, row, seconds) for id, row in rows.items()]
