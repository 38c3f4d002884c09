"""What every store can do, whichever database it is in."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, get_args

from toolstate.engine.journal.protocol import Journal, in_use
from toolstate.engine.stores import index
from toolstate.engine.stores.database import Database
from toolstate.engine.stores.index import COLUMNS, UNTROUBLED, Row, Summary, label
from toolstate.engine.stores.journal import StoredJournal, checked_id
from toolstate.states.errors import BadValue, JournalError, UsageError, expect
from toolstate.states.events import WaitKind
from toolstate.states.table import State
from toolstate.states.values import to_data

MAX_FILTERS = 100  # entries of metadata that one call of `runs` may ask for
_LARGEST = 2**63 - 1


class NoSuchRun(JournalError):
    """The store holds no run under that id."""


class Store:
    """Many runs in one database. Threads and processes can share it."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._database.name}>"

    def journal(self, id: str) -> Journal:
        """The journal under an id of your choosing, for `run`, `resume`, `load` and the rest."""
        return StoredJournal(self._database, id)

    def runs(
        self,
        *,
        state: State | str | None = None,
        phase: str | None = None,
        waiting: bool | str | None = None,
        metadata: Mapping[str, Any] | None = None,
        set_aside: bool | None = None,
        limit: int = 100,
        after: str | None = None,
    ) -> list[Summary]:
        """Summaries of the runs that pass every filter, the one that began last first.

        `waiting` is whether the run waits for a person, or one kind of wait. `metadata` holds
        entries that the run's metadata must have. `after` is the last id of the page before.
        """
        if type(limit) is not int or not 0 < limit <= _LARGEST:
            raise UsageError(f"limit takes a whole number from 1 up, not {limit!r:.80}")
        conditions = _conditions(state, phase, waiting, set_aside)
        source, order = "toolstate_runs AS run", "run.number"
        if labels := _labels(waiting, metadata):
            # The first label's index yields its runs in order, and the other filters sift those.
            source, order = f"toolstate_labels AS hit CROSS JOIN {source}", "hit.number"
            conditions.append(("run.number = hit.number AND hit.label = ?", [labels[0]]))
            has = "EXISTS (SELECT 1 FROM toolstate_labels WHERE label = ? AND number = run.number)"
            conditions += [(has, [each]) for each in labels[1:]]
        if after is not None:
            conditions.append((f"{order} < ?", [self._place_of(after)]))
        where = " AND ".join(condition for condition, _ in conditions) or "TRUE"
        rows = self._ask(
            f"SELECT id, {COLUMNS} FROM {source} WHERE {where} ORDER BY {order} DESC LIMIT ?",
            [*(value for _, values in conditions for value in values), limit],
        )
        return [index.summary_of(id, Row(*row)) for id, *row in rows]

    def summary(self, id: str) -> Summary | None:
        """One run's summary, or None if the store has no such run."""
        rows = self._rows("id = ?", [checked_id(id)])
        return index.summary_of(id, rows[id]) if rows else None

    def waiting(self) -> list[str]:
        """The ids of the runs that wait for a person, the longest wait first.

        A run whose worker died in a write is among them, since only a person can settle it.
        """
        lost = self._unattended("writing = 1")
        rows = self._ask(
            "SELECT id, waiting FROM toolstate_runs"
            " WHERE waiting = 1 OR (moving = 1 AND writing = 1)"
            " ORDER BY coalesce(since, updated), number"
        )
        return [id for id, waiting in rows if waiting or id in lost]

    def due(self, now: datetime) -> list[str]:
        """The ids of the runs with a timer that is due by `now`, the longest overdue first."""
        query = "SELECT id FROM toolstate_runs WHERE due <= ? ORDER BY due, number"
        return [id for (id,) in self._ask(query, [seconds_of(now)])]

    def interrupted(self) -> list[str]:
        """The ids of the runs that stopped part-way and have no live writer, the oldest first."""
        return list(self._unattended("TRUE"))

    def delete(self, id: str) -> None:
        """Remove a run that no writer holds."""
        failure = f"cannot delete {(journal := self.journal(id))}"
        with self._database.lock(id, failure) as connection:
            if connection is None:
                raise in_use(journal)
            with connection.transaction(failure, durable=True) as sql:
                sql(
                    "INSERT INTO toolstate_deleted SELECT ?, number FROM toolstate_runs"
                    " WHERE id = ? ON CONFLICT (label) DO UPDATE SET number = excluded.number",
                    [label(id), id],
                )
                if not sql("DELETE FROM toolstate_events WHERE journal = ?", [id]).rowcount:
                    raise NoSuchRun(f"{journal} holds no run, so there is nothing to delete")
        self._database.forget()

    def retry(self, id: str) -> None:
        """Hand a run that was set aside back to the workers. Any other run is left as it is."""
        failure = f"cannot hand back {(journal := self.journal(id))}"
        with self._database.transaction(failure, durable=True) as sql:
            if (row := index.get(sql, id, self._database.for_update)) is None:
                raise NoSuchRun(f"{journal} holds no run, so there is nothing to try again")
            if row.set_aside:
                # A run that could not be read may have been mended, so it is read again.
                stale = int(row.stale or row.state is None)
                index.put(sql, id, row, row._replace(stale=stale, **UNTROUBLED))

    def _ask(self, query: str, parameters: Sequence[object] = ()) -> list[Any]:
        """Query the index, once each row that is behind its events has been made again."""
        failure = f"cannot read {self._database.name}"
        with self._database.use(failure) as sql:
            behind = "SELECT id, length FROM toolstate_runs WHERE stale = 1 ORDER BY number"
            if not (stale := sql(behind).fetchall()):
                return sql(query, parameters).fetchall()
        for id, length in stale:
            StoredJournal(self._database, id).reindex(length)
        with self._database.use(failure) as sql:
            return sql(query, parameters).fetchall()

    def _rows(self, condition: str, parameters: Sequence[object] = ()) -> dict[str, Row]:
        rows = self._ask(f"SELECT id, {COLUMNS} FROM toolstate_runs WHERE {condition}", parameters)
        return {id: Row(*row) for id, *row in rows}

    def _unattended(self, condition: str, parameters: Sequence[object] = ()) -> dict[str, Row]:
        """The runs that are under way by the index, and that nobody is writing."""
        condition = f"moving = 1 AND {condition} ORDER BY number"
        if not (before := self._rows(condition, parameters)):
            return {}
        locked = self._database.locked(before, f"cannot read {self._database.name}")
        # The rows are read again after the locks, or a run that has just ended would look lost.
        after = self._rows(condition, parameters)
        return {id: row for id, row in after.items() if id not in locked and before.get(id) == row}

    def _place_of(self, id: str) -> int:
        ((number,),) = self._ask(
            "SELECT coalesce((SELECT number FROM toolstate_runs WHERE id = ?),"
            " (SELECT number FROM toolstate_deleted WHERE label = ?))",
            [checked_id(id), label(id)],
        )
        if number is None:
            raise UsageError(
                f"after takes the last id of the page before, and {self._database.name} "
                f"has no run {id!r}"
            )
        return int(number)


def seconds_of(now: datetime) -> float:
    if not isinstance(now, datetime) or now.utcoffset() is None:
        raise UsageError(
            f"due takes a datetime with a time zone, such as datetime.now(UTC), not {now!r:.80}"
        )
    return now.timestamp()


def _conditions(
    state: State | str | None, phase: str | None, waiting: bool | str | None, set_aside: bool | None
) -> list[tuple[str, list[object]]]:
    """The filters that are columns of a run's row, each with its parameters."""
    expect("phase", phase, str | None, "the name of a phase")
    expect("set_aside", set_aside, bool | None, "True or False")
    conditions: list[tuple[str, list[object]]] = []
    if state is not None:
        if state not in list(State):
            raise UsageError(f"state takes one of {', '.join(State)}, not {state!r:.80}")
        conditions.append(("state = ?", [State(state).value]))
    if phase is not None:
        conditions.append(("phase = ?", [json.dumps(phase)]))
    if isinstance(waiting, bool):
        conditions.append((f"waiting = {waiting:d}", []))
    if set_aside is not None:
        conditions.append((f"set_aside = {set_aside:d}", []))
    return conditions


def _labels(waiting: bool | str | None, metadata: Mapping[str, Any] | None) -> list[str]:
    """The filters that are labels. Metadata comes first, as it tends to match the fewest runs."""
    expect("metadata", metadata, Mapping | None, "a dict")
    try:
        entries = to_data(metadata or {})
    except BadValue as error:
        raise UsageError(f"a value in metadata is {error}") from None
    if len(entries) > MAX_FILTERS:
        raise UsageError(f"metadata takes at most {MAX_FILTERS} entries, not {len(entries)}")
    labels = [label("metadata", *entry) for entry in entries.items()]
    if waiting is None or isinstance(waiting, bool):
        return labels
    if waiting not in (kinds := get_args(WaitKind)):
        raise UsageError(
            f"waiting takes True, False or one of {', '.join(kinds)}, not {waiting!r:.80}"
        )
    return [*labels, label("wait", waiting)]
