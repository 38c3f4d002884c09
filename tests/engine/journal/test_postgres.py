import traceback
import uuid
from urllib.parse import urlsplit

import psycopg
import pytest
from loopback import closed_port_url
from psycopg.conninfo import make_conninfo
from refund_shop import ANSWER, PROMPT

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
def database(postgres_url, schema, sql):
    options = f"-c search_path={schema}"
    return ts.Postgres(make_conninfo(postgres_url, options=options, application_name=schema))


def test_waiting_lists_the_runs_that_wait_for_a_person_oldest_first(database, shop):
    assert database.waiting() == []
    runs = {id: shop.start(database.journal(id)) for id in ("c", "b'; --", "a", "d")}
    assert database.waiting() == ["c", "b'; --", "a", "d"]
    shop.engine.resume(runs["c"], decisions={runs["c"].pending[0].id: ts.Deny("no")})
    shop.engine.resume(runs["a"], "Never mind")
    ts.save(runs["d"], database.journal("copy"))
    assert database.waiting() == ["b'; --", "d", "copy"]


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
