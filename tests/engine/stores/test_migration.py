"""A PostgreSQL database that an earlier release wrote is upgraded in place."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from psycopg.errors import UndefinedTable

import toolstate as ts

EVENTS = "SELECT * FROM toolstate_events ORDER BY 1, 2"


@pytest.fixture(params=[1, 2], autouse=True)
def released(request, sql):
    sql((Path(__file__).parent / "data" / f"postgres-v{request.param}.sql").read_bytes())


def desk(paid):
    @ts.tool(approval=True)
    def refund(order: str) -> str:
        paid.append(order)
        return "refunded"

    return ts.Engine(ts.Scripted(["Refunded."]), [refund])


def test_old_runs_are_indexed_in_order_and_their_events_are_untouched(connect, sql):
    before, store = sql(EVENTS).fetchall(), connect()
    assert [(each.id, each.state, len(each.waits)) for each in store.runs()] == [
        ("also paused", "executing_tools", 1),
        ("died", "executing_tools", 0),
        ("done", "done", 0),
        ("paused", "executing_tools", 1),
    ]
    assert store.waiting() == ["paused", "died", "also paused"]
    assert store.interrupted() == ["died"]
    assert [each.id for each in store.runs(metadata={"customer": "done"})] == ["done"]
    assert sql(EVENTS).fetchall() == before


def test_an_old_run_goes_on_under_its_own_id(connect, sql):
    ((header,),) = sql("SELECT record FROM toolstate_events WHERE journal = 'paused' AND seq = 0")
    store, paid = connect(), []
    journal = store.journal("paused")
    run = desk(paid).resume(journal, decisions={ts.load(journal).pending[0].id: ts.Approve()})
    assert (run.id, paid) == (json.loads(header)["run_id"], ["A-7"])
    assert [each.id for each in store.runs(metadata={"customer": "paused"}, state="done")] == [
        "paused"
    ]


def test_a_worker_does_not_repeat_the_write_that_an_old_run_died_in(connect):
    store, paid = connect(), []
    (run,) = desk(paid).work(store).values()
    assert [each.reason for each in run.pending] == ["unknown_outcome"] and not paid


def test_many_workers_can_start_the_upgrade_together(connect):
    with ThreadPoolExecutor(6) as threads:
        assert set(threads.map(lambda _: len(connect().runs()), range(6))) == {4}


def test_what_an_old_worker_writes_after_the_upgrade_is_indexed_too(connect, sql):
    store = connect()
    store.runs()
    copy = "INSERT INTO toolstate_events SELECT 'late', seq, record FROM toolstate_events"
    sql(f"{copy} WHERE journal = 'done' AND seq < 2 ORDER BY seq")
    assert store.interrupted() == ["died", "late"]
    sql(f"{copy} WHERE journal = 'done' AND seq >= 2 ORDER BY seq")
    assert store.interrupted() == ["died"] and store.summary("late").state == "done"


def test_a_role_that_may_not_upgrade_the_tables_is_told_and_changes_nothing(connect, sql, schema):
    sql(f"CREATE ROLE {schema} LOGIN; GRANT ALL ON SCHEMA {schema} TO {schema}")
    try:
        with pytest.raises(ts.JournalError, match=r"cannot make or upgrade.*permission denied"):
            connect(user=schema).runs()
        with pytest.raises(UndefinedTable):
            sql("SELECT FROM toolstate_runs")
    finally:
        sql(f"DROP OWNED BY {schema}; DROP ROLE {schema}")
