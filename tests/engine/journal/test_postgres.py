import asyncio
import select
import socket
import threading
import traceback
import uuid
from contextlib import closing
from urllib.parse import urlsplit

import psycopg
import pytest
from loopback import closed_port_url
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from refund_shop import ANSWER, PROMPT, Shop, finish, processes, wait_for_the_server_to_notice

import toolstate as ts


@pytest.fixture
def schema():
    return f"test_{uuid.uuid4().hex}"


@pytest.fixture
def sql(postgres_url, schema):
    with psycopg.connect(postgres_url, autocommit=True) as connection:
        connection.execute(f"CREATE SCHEMA {schema}; SET search_path = {schema}")
        yield connection.execute
        connection.execute(f"DROP SCHEMA {schema} CASCADE")


@pytest.fixture
def connect(postgres_url, schema, sql):
    def connect(options="", **settings):
        settings.update(options=f"-c search_path={schema} {options}", application_name=schema)
        return ts.Postgres(make_conninfo(postgres_url, **settings))

    return connect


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


def test_waiting_lists_the_runs_that_wait_for_a_person_oldest_first(database, shop):
    assert database.waiting() == []
    runs = {id: shop.start(database.journal(id)) for id in ("c", "b'; --", "a", "d")}
    assert database.waiting() == ["c", "b'; --", "a", "d"]
    shop.engine.resume(runs["c"], decisions={runs["c"].pending[0].id: ts.Deny("no")})
    shop.engine.resume(runs["a"], "Never mind")
    ts.save(runs["d"], database.journal("copy"))
    assert database.waiting() == ["b'; --", "d", "copy"]


@pytest.mark.parametrize(
    ("point", "listed"),
    [
        ("after refund", ["a"]),
        ("after restock", []),
        ("after find_order", []),
        ("after reply 2", []),
    ],
)
def test_waiting_lists_a_run_that_died_in_a_write(database, shop, tmp_path, point, listed):
    journal = database.journal("a")
    worker = processes.Process(target=finish, args=(journal, tmp_path / "ledger", point))
    worker.start()
    worker.join()
    wait_for_the_server_to_notice(journal)
    assert database.waiting() == listed
    if listed:
        assert [each.reason for each in shop.engine.resume(journal).pending] == ["unknown_outcome"]
        assert database.waiting() == listed
    shop.finish(journal)
    assert database.waiting() == []


def test_waiting_leaves_out_a_write_whose_worker_is_alive(database, tmp_path):
    seen = []
    shop = Shop(tmp_path / "ledger", "after refund", lambda: seen.append(database.waiting()))
    for id in "abcdef":  # the keys of their locks have either sign
        shop.finish(database.journal(id))
    assert seen == [[]] * 6


def test_waiting_tells_nested_calls_from_those_of_the_top_run(database):
    journal = database.journal("a")

    def waits_after(type, *within, **data):
        with journal.lock():
            seq = len(journal.read())
            data |= {"within": list(within), "text": "\0 \ud800"}
            journal.append([{"seq": seq, "type": type, "data": data}], seq, durable=True)
        return database.waiting() == ["a"]

    assert not waits_after("call_started", index=0, effect="routine")
    assert waits_after("call_started", 0, index=0, effect="write")
    assert waits_after("call_ended", 0, 1, index=0)
    assert not waits_after("call_ended", 0, index=0)
    assert waits_after("call_started", 0, index=1, effect="write")
    assert not waits_after("call_withdrawn", 0, index=1)
    assert waits_after("paused", 0, pending={"index": 1})
    assert waits_after("paused", pending={"index": 1})
    assert waits_after("decided", index=1)
    assert waits_after("call_started", index=0, effect="routine")
    assert not waits_after("call_refused", index=0)


def test_a_run_needs_one_connection(connect, sql, schema, shop):
    sql(f"CREATE ROLE {schema} LOGIN CONNECTION LIMIT 1; GRANT ALL ON SCHEMA {schema} TO {schema}")
    try:
        assert shop.start(connect(user=schema).journal("a")).pending
    finally:
        sql(f"DROP OWNED BY {schema}; DROP ROLE {schema}")


def test_a_state_that_is_current_resumes_without_reading_its_rows(database, sql):
    engine = ts.Engine(ts.Scripted(["one", "two"]))
    run = engine.run("1", journal=database.journal("a"))
    sql("UPDATE toolstate_events SET record = 'unreadable' WHERE seq = 1")
    assert engine.resume(run, "2").final_result == "two"


def test_a_state_is_refused_once_its_id_holds_a_fork_of_it(database, sql):
    engine = ts.Engine(ts.Scripted(["one", "two"]))
    run = engine.run("1", journal=database.journal("a"))
    ts.save(run, database.journal("b"))
    sql("DELETE FROM toolstate_events WHERE journal = 'a'")
    ts.fork(database.journal("b"), database.journal("a"), at=1)
    with pytest.raises(ts.JournalError, match="no longer holds"):
        engine.resume(run, "2")


def test_locked_tables_fail_every_use_and_lose_nothing(connect, shop, sql):
    database = connect("-c statement_timeout=1s")
    paused = shop.start(journal := database.journal("a"))
    approval = {paused.pending[0].id: ts.Approve()}
    sql("BEGIN; LOCK TABLE toolstate_events")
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


def test_a_run_moves_between_a_file_and_the_database(database, path, tmp_path):
    ts.save(path, database.journal("a"))
    ts.save(database.journal("a"), tmp_path / "back.jsonl")
    assert (tmp_path / "back.jsonl").read_bytes() == path.read_bytes()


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


def test_an_append_needs_the_lock_and_the_right_count(database):
    journal = database.journal("a")
    with pytest.raises(ts.JournalError, match="lock"):
        journal.append([{"n": 0}], 0, durable=True)
    with journal.lock():
        journal.append([{"n": 0}], 0, durable=True)
        for expected in (0, 2):
            with pytest.raises(ts.JournalError, match="changed"):
                journal.append([{"n": 1}], expected, durable=True)
    assert journal.read() == [{"n": 0}]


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


@pytest.mark.parametrize("id", ["", "a\0b", "\ud800", "x" * 201, 7, None], ids=range(6))
def test_an_id_is_short_printable_text(postgres_url, id):
    with pytest.raises(ts.ToolstateError, match="printable characters"):
        ts.Postgres(postgres_url).journal(id)
