"""The index of a store: a row that says where each run stands, and labels to find it by."""

import functools
import hashlib
import json
from datetime import UTC, datetime
from typing import Any, NamedTuple

from attrs import frozen

from toolstate.engine.stores.database import Sql
from toolstate.states.events import CallEnded, Event, Transitioned, usage_of
from toolstate.states.nesting import open_calls
from toolstate.states.progress import progress
from toolstate.states.record import Record
from toolstate.states.run import OrchestrationState
from toolstate.states.table import State, Trigger
from toolstate.states.waits import Wait, waits

# `{number}` is the database's type for a key that counts up and is never used twice.
# A label is a digest of one fact about a run: an entry of its metadata, or a kind of wait.
# toolstate_deleted keeps the place of a deleted run, so that a page can still begin after it.
TABLES = """
    CREATE TABLE IF NOT EXISTS toolstate_events (
        journal text, seq integer, record text NOT NULL, PRIMARY KEY (journal, seq)
    );
    CREATE TABLE toolstate_runs (
        number {number},
        id text NOT NULL UNIQUE,
        header integer NOT NULL DEFAULT 0,
        length integer NOT NULL DEFAULT 0,
        stale integer NOT NULL DEFAULT 1,
        engine text NOT NULL DEFAULT '""',
        state text,
        phase text NOT NULL DEFAULT 'null',
        updated double precision NOT NULL DEFAULT 0,
        due double precision,
        waiting integer NOT NULL DEFAULT 0,
        since double precision,
        moving integer NOT NULL DEFAULT 0,
        writing integer NOT NULL DEFAULT 0,
        tries integer NOT NULL DEFAULT 0,
        set_aside integer NOT NULL DEFAULT 0,
        error text NOT NULL DEFAULT 'null',
        waits text NOT NULL DEFAULT '[]',
        metadata text NOT NULL DEFAULT '{{}}',
        FOREIGN KEY (id, header) REFERENCES toolstate_events ON DELETE CASCADE
    );
    CREATE INDEX toolstate_by_state ON toolstate_runs (state, number);
    CREATE INDEX toolstate_by_phase ON toolstate_runs (phase, number);
    CREATE INDEX toolstate_by_waiting ON toolstate_runs (waiting, number);
    CREATE INDEX toolstate_due ON toolstate_runs (due) WHERE due IS NOT NULL;
    CREATE INDEX toolstate_moving ON toolstate_runs (number) WHERE moving = 1;
    CREATE INDEX toolstate_stale ON toolstate_runs (number) WHERE stale = 1;
    CREATE INDEX toolstate_set_aside ON toolstate_runs (number) WHERE set_aside = 1;
    CREATE TABLE toolstate_labels (
        label text,
        number bigint REFERENCES toolstate_runs ON DELETE CASCADE,
        PRIMARY KEY (label, number)
    );
    CREATE INDEX toolstate_labels_of_run ON toolstate_labels (number);
    CREATE TABLE toolstate_deleted (label text PRIMARY KEY, number bigint NOT NULL)
"""


class Row(NamedTuple):
    """A run's row. A flag is 0 or 1, and a time is in seconds since the epoch.

    Text that comes from a program is kept as JSON, since a text column cannot hold every string.
    """

    length: int = 0  # This is how many events the run has.
    stale: int = 1  # The run has events that the rest of this row does not reflect yet.
    engine: str = '""'
    state: str | None = None  # It is None if the run's events cannot be read.
    phase: str = "null"
    updated: float = 0.0
    due: float | None = None
    waiting: int = 0  # The run waits for a person, and has done so since `since`.
    since: float | None = None
    moving: int = 0  # The run has been written to, and has not come to rest.
    writing: int = 0  # A write that must not be repeated is in flight.
    tries: int = 0  # Workers have taken the run up this often since it last got anywhere.
    set_aside: int = 0
    error: str = "null"  # This is why the last of those tries failed.
    waits: str = "[]"
    metadata: str = "{}"


COLUMNS = ", ".join(Row._fields)
UNTROUBLED: dict[str, Any] = {"tries": 0, "set_aside": 0, "error": "null"}


@frozen
class Summary(Record):
    """Where a run stands, as its store's index has it."""

    id: str
    state: State | None  # It is None if the run's events are damaged.
    phase: str | None
    waits: list[Wait]  # Each has its kind, name and due time, and only the run has its `pending`.
    metadata: dict[str, Any]
    updated: datetime  # This is the time of the last event.
    engine: str  # This is the name of the engine that last ran it.
    length: int  # This is how many events it has.
    set_aside: str | None  # If workers leave the run alone, this says why.


def summary_of(id: str, row: Row) -> Summary:
    awaited = [
        Wait(kind, name, None if due is None else datetime.fromtimestamp(due, UTC))
        for kind, name, due in json.loads(row.waits)
    ]
    return Summary(
        id,
        None if row.state is None else State(row.state),
        json.loads(row.phase),
        awaited,
        json.loads(row.metadata),
        datetime.fromtimestamp(row.updated, UTC),
        json.loads(row.engine),
        row.length,
        json.loads(row.error) if row.set_aside else None,
    )


def row_of(run: OrchestrationState, before: Row, *, moving: bool) -> Row:
    """The row of `run`, which carries on what only the row `before` it can tell."""
    last, configured = run.events[-1], progress(run).configured
    awaited, due, since = [], None, None
    for wait in waits(run):
        seconds = wait.due.timestamp() if wait.due else None
        awaited.append([wait.kind, wait.name, seconds])
        if seconds is not None and (due is None or seconds < due):
            due = seconds
        if wait.pending and wait.pending.is_for_a_person:
            since = last.at if before.since is None else before.since
    if run.events[0]["redacted"]:  # Nothing can go on with such a run.
        moving, due = False, None
    elif _has_just_run_out(last):  # A worker's resume would give it a fresh budget.
        moving = False
    return Row(
        length=len(run.events),
        stale=0,
        engine=as_column(configured.name) if configured else before.engine,
        state=run.state.value,
        phase=as_column(run.phase),
        updated=last.at,
        due=due,
        waiting=int(since is not None),
        since=since,
        moving=int(moving),
        writing=int(_is_writing(run)),
        tries=before.tries,
        set_aside=before.set_aside,
        error=before.error,
        waits=json.dumps(awaited) if awaited else "[]",
        metadata=json.dumps(run.metadata) if before.stale else before.metadata,
    )


@functools.lru_cache(256)
def as_column(name: str | None) -> str:
    return json.dumps(name)


def stopped_part_way(run: OrchestrationState) -> bool:
    """Judges by its events alone a run whose writer has not said whether it came to rest."""
    calls = [open for _, open in open_calls(run)]
    if run.state in (State.DONE, State.EXHAUSTED):
        return run.state is State.DONE and progress(run).interruption is not None
    return not any(open.pending for open in calls) or any(
        open.status in ("running", "lost", "failed") or (open.status == "waiting" and open.approved)
        for open in calls
    )


def is_progress(event: Event) -> bool:
    """Whether the event is work that a later try of its run will not have to do again."""
    return isinstance(event, CallEnded) or usage_of(event) is not None


def _has_just_run_out(last: Event) -> bool:
    is_of_the_top_run = isinstance(last, Transitioned) and not last.within
    return is_of_the_top_run and last["trigger"] is Trigger.LIMIT_REACHED


def _is_writing(run: OrchestrationState) -> bool:
    return any(open.is_lost_write for _, open in open_calls(run))


def label(*fact: object) -> str:
    return hashlib.sha256(json.dumps(fact, sort_keys=True).encode()).hexdigest()[:32]


def _labels(row: Row) -> set[str]:
    return {label("metadata", *entry) for entry in json.loads(row.metadata).items()} | {
        label("wait", kind) for kind, *_ in json.loads(row.waits)
    }


def get(sql: Sql, id: str, ending: str = "") -> Row | None:
    found = sql(f"SELECT {COLUMNS} FROM toolstate_runs WHERE id = ? {ending}", [id]).fetchall()
    return Row(*found[0]) if found else None


def put(sql: Sql, id: str, before: Row | None, row: Row) -> None:
    """Only what has changed is set, so that the database leaves its other indexes alone."""
    if before is None:
        sql(f"INSERT INTO toolstate_runs (id, {COLUMNS}) VALUES (?{', ?' * len(row)})", [id, *row])
        before = Row()
    elif changed := tuple([at for at, value in enumerate(row) if value != before[at]]):
        sql(_update(changed), [*[row[at] for at in changed], id])
    if (row.waits, row.metadata) != (before.waits, before.metadata):
        old, new = _labels(before), _labels(row)
        number = "(SELECT number FROM toolstate_runs WHERE id = ?)"
        for each in old - new:
            sql(f"DELETE FROM toolstate_labels WHERE label = ? AND number = {number}", [each, id])
        for each in new - old:
            sql(f"INSERT INTO toolstate_labels VALUES (?, {number})", [each, id])


@functools.lru_cache(256)
def _update(columns: tuple[int, ...]) -> str:
    changes = ", ".join(f"{Row._fields[at]} = ?" for at in columns)
    return f"UPDATE toolstate_runs SET {changes} WHERE id = ?"
