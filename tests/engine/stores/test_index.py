"""What SQLite and PostgreSQL answer alike."""

from datetime import UTC, datetime
from itertools import islice

import pytest
from refund_shop import ANSWER, NestedShop, Shop, finish, processes, wait_for_the_server_to_notice

import toolstate as ts


def chat(store, id, **metadata):
    return ts.Engine(ts.Scripted(["Hi."])).run("Hi", journal=store.journal(id), metadata=metadata)


def ids(store, **filters):
    return [each.id for each in store.runs(**filters)]


def kill(journal, ledger, point, kind=Shop):
    worker = processes.Process(target=finish, args=(journal, ledger, point, kind))
    worker.start()
    worker.join()
    wait_for_the_server_to_notice(journal)


def test_a_run_takes_the_id_of_its_journal(store):
    run = chat(store, "ticket/81 ✓")
    assert {run.id, *(each.run_id for each in run.events)} == {"ticket/81 ✓"}
    assert ts.load(store.journal(run.id)) == run
    assert ts.fork(store.journal(run.id), store.journal("what if"), at=1).id == "what if"


def test_a_summary_says_where_the_run_stands(store, shop):
    run = shop.engine.run(
        shop.prompt, journal=store.journal("a"), metadata={"z": "\0\ud800", "a": 1}
    )
    (summary,) = store.runs()
    assert summary == store.summary("a") and store.summary("b") is None
    assert (summary.id, summary.state, summary.phase) == ("a", ts.State.EXECUTING_TOOLS, None)
    assert [(each.kind, each.name, each.due) for each in summary.waits] == [
        ("approval", "refund", None)
    ]
    assert list(summary.metadata.items()) == [("z", "\0\ud800"), ("a", 1)]
    assert summary.updated == datetime.fromtimestamp(run.events[-1].at, UTC)
    assert summary.length == len(run.events)


def test_each_filter_sifts_the_runs_and_follows_them_as_they_move(store, shop):
    chat(store, "a", team="red", tags={"x": 1, "y": [2]})
    chat(store, "b", team="blue", number=1)
    shop.engine.run(shop.prompt, journal=store.journal("c"), metadata={"team": "red"})
    workflow = ts.Workflow(phases=[ts.Phase("greet", "Greet.")])
    ts.Engine(ts.Scripted(["Hi."]), workflow=workflow).run("Hi", journal=store.journal("d"))
    assert ids(store) == ["d", "c", "b", "a"]
    assert ids(store, state="done") == ids(store, waiting=False) == ["d", "b", "a"]
    assert ids(store, phase="greet") == ["d"] and ids(store, phase="'\0") == []
    assert ids(store, waiting=True) == ids(store, waiting="approval") == ["c"]
    assert ids(store, waiting="question") == []
    assert ids(store, metadata={"team": "red"}) == ["c", "a"]
    assert ids(store, metadata={"team": "red"}, state=ts.State.DONE) == ["a"]
    assert ids(store, metadata={"team": "red"}, waiting="approval") == ["c"]
    assert ids(store, metadata={"team": "red", "tags": {"y": [2], "x": 1}}) == ["a"]
    assert ids(store, metadata={"number": "1"}) == ids(store, metadata={"number": True}) == []
    shop.finish(store.journal("c"))
    assert ids(store, waiting=True) == ids(store, waiting="approval") == []
    assert ids(store, metadata={"team": "red"}, state="done") == ["c", "a"]


@pytest.mark.parametrize("filters", [{}, {"metadata": {"team": "red"}}])
def test_pages_hold_each_run_once_while_runs_move_begin_and_are_deleted(store, filters):
    runs = {id: chat(store, id, team="red") for id in "abcde"}
    assert ids(store, limit=2, **filters) == ["e", "d"]
    ts.Engine(ts.Scripted(["Again."])).resume(runs["a"], "Again")
    chat(store, "f", team="red")
    store.delete("d")
    assert ids(store, limit=2, after="d", **filters) == ["c", "b"]
    assert ids(store, limit=2, after="b", **filters) == ["a"]


@pytest.mark.parametrize(
    "bad",
    [
        {"state": "paused"},
        {"state": []},
        {"phase": 1},
        {"waiting": "person"},
        {"waiting": 1},
        {"metadata": "team=red"},
        {"metadata": {"a": b""}},
        {"metadata": dict.fromkeys(map(str, range(101)))},
        {"set_aside": "yes"},
        {"limit": 0},
        {"limit": 10**30},
        {"after": "never there"},
    ],
    ids=lambda bad: next(iter(bad)),
)
def test_a_bad_filter_is_named(tmp_path, bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        ts.SQLite(tmp_path / "runs.db").runs(**bad)


def test_due_refuses_a_time_with_no_zone(store):
    with pytest.raises(ValueError, match="time zone"):
        store.due(datetime(2030, 1, 1))


@pytest.mark.parametrize("id", ["", "a\0b", "\ud800", "x" * 201, 7, None], ids=range(6))
def test_an_id_is_short_printable_text(tmp_path, id):
    store = ts.SQLite(tmp_path / "runs.db")
    for use in (store.journal, store.summary, store.delete, store.retry):
        with pytest.raises(ts.ToolstateError, match="printable characters"):
            use(id)


def test_waiting_lists_the_runs_that_wait_for_a_person_oldest_first(store, shop):
    assert store.waiting() == []
    runs = {id: shop.start(store.journal(id)) for id in ("c", "b'; -- %s ?", "a", "d")}
    assert store.waiting() == ["c", "b'; -- %s ?", "a", "d"]
    shop.engine.resume(runs["c"], decisions={runs["c"].pending[0].id: ts.Deny("no")})
    shop.engine.resume(runs["a"], "Never mind")
    ts.save(runs["d"], store.journal("copy"))
    assert store.waiting() == ["b'; -- %s ?", "d", "copy"] and store.interrupted() == []


@pytest.mark.parametrize(
    ("kind", "point", "listed"),
    [
        (Shop, "after refund", ["a"]),
        (NestedShop, "after refund", ["a"]),
        (Shop, "after restock", []),
        (NestedShop, "after find_order", []),
        (Shop, "after reply 2", []),
    ],
)
def test_a_killed_run_is_interrupted_and_waits_if_it_died_in_a_write(
    store, tmp_path, kind, point, listed
):
    kill(journal := store.journal("a"), tmp_path / "ledger", point, kind)
    assert (store.interrupted(), store.waiting()) == (["a"], listed)
    shop = kind(tmp_path / "ledger")
    if listed:
        assert [each.reason for each in shop.engine.resume(journal).pending] == ["unknown_outcome"]
        assert (store.interrupted(), store.waiting()) == ([], listed)
    shop.finish(journal)
    assert store.interrupted() == store.waiting() == []


def test_a_run_whose_worker_is_alive_is_not_listed_and_cannot_be_deleted(store, tmp_path):
    seen = []

    def look():
        with pytest.raises(ts.JournalError, match="another writer"):
            store.delete(id)
        seen.append(store.waiting() + store.interrupted())

    shop = Shop(tmp_path / "ledger", "after refund", look)
    for id in "abcdef":  # In PostgreSQL, the keys of their locks have either sign.
        assert shop.finish(store.journal(id)).final_result == ANSWER
    assert seen == [[]] * 6


def test_a_deleted_run_is_gone_and_its_id_is_free(store, shop):
    old = shop.engine.run(shop.prompt, journal=store.journal("a"), metadata={"team": "red"})
    store.delete("a")
    assert store.runs() == store.waiting() == store.journal("a").read() == []
    with pytest.raises(ts.JournalError, match=r"'a'.* holds no run"):
        store.delete("a")
    new = chat(store, "a")
    assert ids(store) == ["a"] and ids(store, metadata={"team": "red"}) == []
    with pytest.raises(ts.JournalError, match=r"differs from|no longer holds"):
        shop.engine.resume(old, decisions={old.pending[0].id: ts.Approve()})
    assert ts.load(store.journal("a")) == new and "refund" not in shop.ledger


def test_a_run_moves_between_a_file_and_a_store(store, shop, tmp_path):
    shop.finish(path := tmp_path / "run.jsonl")
    ts.save(path, store.journal("a"))
    ts.save(store.journal("a"), tmp_path / "back.jsonl")
    assert (tmp_path / "back.jsonl").read_bytes() == path.read_bytes()
    assert ids(store, state="done") == ["a"]


def test_a_copy_that_stops_part_way_is_interrupted_unless_it_is_redacted(store, shop):
    shop.finish(store.journal("a"))
    ts.save(ts.fork(store.journal("a"), store.journal("b"), at=1), store.journal("c"), redact="A-7")
    assert store.interrupted() == ["b"]


def test_a_journal_that_a_user_has_wrapped_is_indexed_all_the_same(store, tmp_path):
    class Wrapped:
        def __init__(self, journal):
            self.read, self.append, self.lock = journal.read, journal.append, journal.lock

    seen = []
    shop = Shop(tmp_path / "ledger", "after refund", lambda: seen.append(store.runs()[0].state))
    shop.start(Wrapped(store.journal("a")))
    assert store.waiting() == ["a"]
    shop.finish(Wrapped(store.journal("a")))
    assert seen == ["executing_tools"] and ids(store, state="done", waiting=False) == ["a"]


def test_an_append_needs_the_lock_and_the_right_count(store):
    journal = store.journal("a")
    with pytest.raises(ts.JournalError, match="lock"):
        journal.append([{"n": 0}], 0, durable=True)
    with journal.lock():
        journal.append([{"n": 0}], 0, durable=True)
        for expected in (0, 2):
            with pytest.raises(ts.JournalError, match="changed"):
                journal.append([{"n": 1}], expected, durable=True)
    assert journal.read() == [{"n": 0}]


def test_a_routines_stream_that_is_closed_after_any_event_leaves_them_all_in_the_store(tmp_path):
    @ts.routine
    def twice(steps: ts.Steps) -> None:
        for _ in range(2):
            steps.call(look)

    look = ts.Tool("look", "", {}, lambda: None, read_only=True)
    store, engine = ts.SQLite(tmp_path / "runs.db"), ts.Engine(None, [twice])
    for count in range(1, len(engine.run(ts.call("twice")).events) + 1):
        stream = engine.stream(ts.call("twice"), journal=store.journal(str(count)))
        seen = list(islice((each for each in stream if not isinstance(each, ts.Delta)), count))
        stream.close()
        assert ts.load(store.journal(str(count))).events == seen
        assert store.summary(str(count)).length == count
