import os
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing

import pytest
from refund_shop import ANSWER, Shop, finish, processes

import toolstate as ts


@pytest.fixture
def path(tmp_path):
    (tmp_path / "store").mkdir()
    return tmp_path / "store" / "runs.db"


@pytest.mark.parametrize("made_empty", [False, True])
def test_every_file_of_the_store_is_private(path, tmp_path, made_empty):
    modes = []

    def look():
        modes.extend(stat.S_IMODE(each.stat().st_mode) for each in path.parent.rglob("*"))

    if made_empty:
        path.touch(0o644)
    Shop(tmp_path / "ledger", "after refund", look).finish(ts.SQLite(path).journal("a"))
    assert sorted(modes) == [0o600] * 4 + [0o700]
    assert not list((path.parent / "runs.db-locks").iterdir())


def test_an_event_is_not_saved_if_its_index_cannot_be(path, shop):
    store = ts.SQLite(path)
    paused = shop.start(store.journal("a"))
    with closing(sqlite3.connect(path)) as connection:
        connection.execute(
            "CREATE TRIGGER fault BEFORE UPDATE ON toolstate_runs WHEN NEW.writing"
            " BEGIN SELECT RAISE(ABORT, 'the disk is full'); END"
        )
    with pytest.raises(ts.JournalError, match=r"cannot write to journal 'a'.*the disk is full"):
        shop.engine.resume(paused, decisions={paused.pending[0].id: ts.Approve()})
    events = ts.load(store.journal("a")).events
    assert "refund" not in shop.ledger and store.summary("a").length == len(events)
    assert not [each for each in events if each.type == "call_started" and each.tool == "refund"]


def test_a_file_that_is_no_database_is_named_and_left_as_it_is(path, shop):
    shop.start(path)
    before = path.read_bytes()
    with pytest.raises(ts.JournalError, match=r"runs\.db: file is not a database"):
        ts.SQLite(path).runs()
    assert path.read_bytes() == before


def test_a_folder_that_is_missing_is_named(tmp_path):
    with pytest.raises(ts.JournalError, match=r"nowhere.*No such file"):
        ts.SQLite(tmp_path / "nowhere" / "runs.db").runs()


@pytest.mark.parametrize("bad", ["", ":memory:", "a\0b", None, 3])
def test_what_is_no_path_is_refused(bad):
    with pytest.raises(ValueError, match="the path of a file"):
        ts.SQLite(bad)


def test_a_run_whose_database_is_removed_starts_no_write(path, tmp_path):
    shop = Shop(tmp_path / "ledger", "after reply 1", path.unlink)
    with pytest.raises(ts.JournalError, match="moved, replaced or removed"):
        shop.finish(ts.SQLite(path).journal("a"))
    assert "restock" not in shop.ledger


def test_two_paths_to_one_file_share_their_locks(path, tmp_path):
    (tmp_path / "link.db").symlink_to(path)
    with ts.SQLite(path).journal("a").lock(), pytest.raises(ts.JournalError, match="another"):
        ts.SQLite(tmp_path / "link.db").delete("a")


def test_a_deleted_run_leaves_no_text_in_any_file(path):
    store = ts.SQLite(path)
    engine = ts.Engine(ts.Scripted(["Noted."]))
    engine.run("I am Quintessa", journal=store.journal("Quintessa"), metadata={"who": "Quintessa"})
    store.delete("Quintessa")
    assert not [each for each in path.parent.glob("*.db*") if holds(each, "Quintessa")]


def holds(file, text):
    # Another process reads the file, since closing it here would drop SQLite's locks.
    return subprocess.run(["grep", "-rq", text, file]).returncode == 0


def test_processes_can_make_one_store_together(path, tmp_path):
    arguments = [(ts.SQLite(path).journal(id), tmp_path / id, None) for id in "abcdef"]
    workers = [processes.Process(target=finish, args=each) for each in arguments]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert [ts.load(journal).final_result for journal, *_ in arguments] == [ANSWER] * 6


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_process_loses_nothing_when_its_parent_closes_the_store(path):
    program = """if True:
        import os, sys, toolstate as ts
        store = ts.SQLite(sys.argv[1])
        chat = lambda id: ts.Engine(ts.Scripted(["Hi."])).run("Hi", journal=store.journal(id))
        chat("parent")
        (ready, say_ready), (closed, say_closed) = os.pipe(), os.pipe()
        if not os.fork():
            chat("before")
            os.write(say_ready, b".")
            os.read(closed, 1)
            chat("after")
            os._exit(0)
        os.read(ready, 1)
        store.runs()
        del store
        __import__("gc").collect()
        os.write(say_closed, b".")
        os.wait()
    """
    subprocess.run([sys.executable, "-c", program, path], check=True, timeout=120)
    assert [each.id for each in ts.SQLite(path).runs()] == ["after", "before", "parent"]
