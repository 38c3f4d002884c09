import asyncio
import select
import socket
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from urllib.parse import urlsplit

import pytest
from loopback import closed_port_url
from psycopg.conninfo import conninfo_to_dict
from refund_shop import ANSWER, PROMPT

import toolstate as ts


@pytest.fixture
def database(connect):
    return connect()


@pytest.fixture
def relay(postgres_url):
    """A port that leads to the server, and a switch after which nothing passes either way."""
    server, frozen, over = conninfo_to_dict(postgres_url), threading.Event(), threading.Event()

    def carry():
        address = server["host"], server.get("port", 5432)
        with listener.accept()[0] as near, socket.create_connection(address) as far:
            while (ready := select.select([near, far], [], [])[0]) and not frozen.is_set():
                (far if ready[0] is near else near).sendall(ready[0].recv(65536))
            over.wait()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=carry, daemon=True).start()
        yield listener.getsockname()[1], frozen
        frozen.set()
        over.set()


def test_runs_make_do_with_one_connection_if_the_server_allows_no_more(connect, sql, schema, shop):
    sql(f"CREATE ROLE {schema} LOGIN CONNECTION LIMIT 1; GRANT ALL ON SCHEMA {schema} TO {schema}")
    try:
        database = connect(user=schema)
        with database.journal("a").lock(), database.journal("b").lock():
            assert shop.start(database.journal("c")).pending and database.waiting() == ["c"]
    finally:
        sql(f"DROP OWNED BY {schema}; DROP ROLE {schema}")


def test_a_state_that_is_current_resumes_without_reading_its_rows(database, sql):
    engine = ts.Engine(ts.Scripted(["one", "two"]))
    run = engine.run("1", journal=database.journal("a"))
    sql("UPDATE toolstate_events SET record = 'unreadable' WHERE seq = 1")
    assert engine.resume(run, "2").final_result == "two"


def test_locked_tables_fail_every_use_and_lose_nothing(connect, shop, sql):
    database = connect("-c statement_timeout=1s")
    paused = shop.start(journal := database.journal("a"))
    approval = {paused.pending[0].id: ts.Approve()}
    sql("BEGIN; LOCK TABLE toolstate_events, toolstate_runs")
    for use in (
        database.waiting,
        journal.read,
        lambda: shop.engine.resume(paused, decisions=approval),
    ):
        with pytest.raises(ts.JournalError, match=r"timeout.*try again"):
            use()
    sql("COMMIT")
    assert shop.engine.resume(paused, decisions=approval).final_result == ANSWER


def test_a_run_on_a_locked_table_can_be_cancelled_with_no_timeout_set(database, shop, sql):
    async def cancel():
        stream = shop.engine.astream(PROMPT, journal=database.journal("a"))
        await anext(stream)
        sql("BEGIN; LOCK TABLE toolstate_events")
        stalled = asyncio.ensure_future(anext(stream))
        await asyncio.sleep(0.1)
        stalled.cancel()
        await asyncio.wait([stalled], timeout=60)
        sql("COMMIT")
        return stalled.cancelled()

    assert asyncio.run(cancel())
    assert shop.finish(database.journal("a")).final_result == ANSWER


def test_a_server_that_falls_silent_stops_the_run(connect, relay, shop):
    port, frozen = relay
    database = connect("-c statement_timeout=1s", host="127.0.0.1", port=port)
    with closing(shop.engine.stream(PROMPT, journal=database.journal("a"))) as stream:
        next(stream)
        frozen.set()
        with pytest.raises(ts.JournalError, match=r"cannot write to .*no answer in 3 seconds"):
            list(stream)
    assert not shop.ledger


def test_deleting_a_run_takes_it_off_the_waiting_list(database, shop, sql):
    shop.start(database.journal("a"))
    sql("DELETE FROM toolstate_events WHERE journal = 'a'")
    assert database.waiting() == []


def test_a_writer_that_loses_its_connection_does_not_start_its_write(database, shop, sql, schema):
    journal = database.journal("a")
    decisions = {shop.start(journal).pending[0].id: ts.Approve()}
    stream = shop.engine.stream_resume(journal, decisions=decisions)
    while next(stream).type != "decided":
        pass
    ours = "FROM pg_stat_activity WHERE application_name = %s"
    sql(f"SELECT pg_terminate_backend(pid, 60000) {ours}", [schema])
    with pytest.raises(ts.JournalError, match="cannot write to journal 'a'"):
        list(stream)
    assert "refund" not in shop.ledger
    assert shop.finish(journal).final_result == ANSWER


def test_a_damaged_row_is_named(database, shop, sql):
    shop.start(database.journal("a"))
    sql("UPDATE toolstate_events SET record = '{' WHERE seq = 3")
    with pytest.raises(ts.JournalError, match=r"journal 'a'.*event 3"):
        ts.load(database.journal("a"))


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://ada:hunter2@{place}/shop",
        "postgresql://{place}/shop?password=hunter2",
        "host=127.0.0.1 port={port} password=hunter2",
    ],
)
def test_an_unreachable_database_says_what_to_do_and_shows_no_password(shop, url):
    place = urlsplit(closed_port_url())
    database = ts.Postgres(url.format(place=place.netloc, port=place.port))
    journal = database.journal("a")
    for use in (database.waiting, lambda: shop.engine.run(PROMPT, journal=journal)):
        with pytest.raises(ts.JournalError, match=f"{place.netloc}.*server is running") as caught:
            use()
        assert "hunter2" not in "".join(traceback.format_exception(caught.value))
    assert "hunter2" not in f"{database!r} {database} {journal!r} {journal}"
    assert not shop.ledger


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://ada:a@hunter2@127.0.0.1/shop",
        "postgresql://ada:hunter2/a@127.0.0.1/shop",
        "postgresql://ada:12/hunter2@127.0.0.1/shop",
        "postgresql://ada:hunter2%zz@127.0.0.1/shop",
        "mysql://ada:hunter2@127.0.0.1/shop",
        b"postgresql://ada:hunter2@127.0.0.1/shop",
        "",
        None,
    ],
)
def test_a_url_that_cannot_be_read_is_refused_without_being_quoted(url):
    with pytest.raises(ts.ToolstateError, match="percent-encoded") as caught:
        ts.Postgres(url)
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


def test_a_slow_write_outlasts_the_servers_limit_on_idle_sessions(connect):
    @ts.tool
    def pay() -> str:
        time.sleep(0.6)
        return "paid"

    journal = connect("-c idle_session_timeout=300ms").journal("a")
    run = ts.Engine(ts.Scripted([ts.call("pay"), "Paid."]), [pay]).run("Pay", journal=journal)
    assert run.final_result == "Paid." and ts.load(journal) == run


def test_200_runs_at_once_share_8_connections(database, sql, schema):
    ours = "SELECT count(*) FROM pg_stat_activity WHERE application_name = %s"
    seen = []
    together = threading.Barrier(200, lambda: seen.append(sql(ours, [schema]).fetchone()[0]))

    @ts.tool
    def pay() -> int:
        return together.wait(120)

    def converse(number):
        engine = ts.Engine(ts.Scripted([ts.call("pay"), "Paid."]), [pay])
        return engine.run("Pay", journal=database.journal(str(number))).get_successful_tools()

    with ThreadPoolExecutor(200) as threads:
        assert list(threads.map(converse, range(200))) == [["pay"]] * 200
    assert seen == [8] and len(database.runs(state="done", limit=500)) == 200


def test_runs_that_share_a_connection_keep_their_locks_apart(database):
    with ExitStack() as locks:
        for number in range(20):
            locks.enter_context(database.journal(str(number)).lock())
        for number in range(20):
            with database.journal(f"other {number}").lock():
                pass
            with pytest.raises(ts.JournalError, match="another writer"):
                locks.enter_context(database.journal(str(number)).lock())


def test_a_connection_that_the_server_ended_between_uses_is_replaced(database, shop, sql, schema):
    shop.start(database.journal("a"))
    ours = "FROM pg_stat_activity WHERE application_name = %s"
    assert sql(f"SELECT pg_terminate_backend(pid, 60000) {ours}", [schema]).fetchall() == [(True,)]
    assert shop.finish(database.journal("a")).final_result == ANSWER


def test_a_store_that_is_not_in_use_gives_up_its_connections(database, sql, schema):
    database.waiting()
    ours = "SELECT count(*) FROM pg_stat_activity WHERE application_name = %s"
    deadline = time.monotonic() + 60
    while sql(ours, [schema]).fetchone()[0]:
        assert time.monotonic() < deadline
        time.sleep(0.2)
    assert database.waiting() == []


def test_a_damaged_run_is_listed_as_set_aside_until_it_is_mended(database, shop, sql):
    shop.start(database.journal("a"))
    sql("INSERT INTO toolstate_events SELECT 'a', count(*), '{' FROM toolstate_events")
    (summary,) = database.runs(set_aside=True)
    assert summary.state is None and "is damaged" in summary.set_aside
    sql("DELETE FROM toolstate_events WHERE record = '{'")
    database.retry("a")
    assert database.waiting() == ["a"] and database.runs(set_aside=True) == []
