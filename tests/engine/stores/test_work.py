import asyncio
import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import datetime, timedelta, timezone

import pytest
from clerk import busy_worker, desk, fragile_worker
from refund_shop import ANSWER, Shop, processes, wait_for_the_server_to_notice

import toolstate as ts
from toolstate.engine.work import awork, work


def abandon(engine, store, id, **options):
    """Start a run, and leave it before its model is asked."""
    with closing(engine.stream(id, journal=store.journal(id), **options)) as stream:
        while next(stream).type != "configured":
            pass


def refuse(prompt):
    if prompt == "bad":
        raise ts.ModelError("no such model")


def test_work_goes_on_with_each_interrupted_run_and_no_other(store, shop):
    engine = desk(done := [])
    engine.run("finished", journal=store.journal("finished"))
    shop.start(store.journal("paused"))
    for id in "ab":
        abandon(engine, store, id)
    batch = engine.work(store, deps="ours")
    assert {id: run.final_result for id, run in batch.items()} == {"a": "Done.", "b": "Done."}
    assert set(done[1:]) == {("a", "ours"), ("b", "ours")} and not batch.errors
    assert not engine.work(store) and store.interrupted() == []
    assert engine.resume(batch["a"], "Thanks") == ts.load(store.journal("a"))


def test_many_workers_go_on_with_each_run_once(store):
    engine, ids = desk(done := []), [str(number) for number in range(24)]
    for id in ids:
        abandon(engine, store, id)
    with ThreadPoolExecutor(4) as threads:
        batches = list(threads.map(lambda _: engine.work(store), range(4)))
    assert not any(batch.errors for batch in batches)
    assert sorted(id for batch in batches for id in batch) == sorted(done) == sorted(ids)


def test_a_run_that_ended_exhausted_just_before_a_crash_gets_no_fresh_budget(store):
    engine = desk([], limits=ts.Limits(max_iterations=1))
    with closing(engine.stream("a", journal=store.journal("a"))) as stream:
        next(each for each in stream if each.get("trigger") == "limit_reached")
    assert not engine.work(store) and ts.load(store.journal("a")).state == "exhausted"


def test_a_run_that_keeps_raising_is_set_aside_until_someone_hands_it_back(store):
    engine = desk(done := [], refuse)
    for id in ("bad", "good"):
        abandon(engine, store, id)
    assert [list(engine.work(store).errors) for _ in range(7)] == [["bad"]] * 5 + [[]] * 2
    (summary,) = store.runs(set_aside=True)
    assert (summary.id, summary.set_aside) == ("bad", "ModelError: no such model")
    assert not desk(done).work(store)
    store.retry("bad")
    assert list(desk(done).work(store)) == ["bad"]
    assert done == ["good", "bad"] and store.runs(set_aside=True) == []


def test_a_run_that_was_set_aside_is_cleared_by_a_resume(store):
    abandon(engine := desk([], refuse), store, "bad")
    for _ in range(5):
        engine.work(store)
    assert store.summary("bad").set_aside
    desk([]).resume(store.journal("bad"))
    assert store.summary("bad").set_aside is None


def test_a_run_that_gets_further_each_time_is_never_set_aside(store):
    class Flaky(ts.Model):
        name, requests = "flaky", 0

        def send(self, request):
            self.requests += 1
            if self.requests % 2:
                raise ts.ModelError("refused")
            reply = ts.call("look", {"at": self.requests}) if self.requests < 16 else "Done."
            return ts.Scripted([reply]).send(request)

    @ts.tool(read_only=True)
    def look(at: int) -> int:
        return at

    abandon(engine := ts.Engine(Flaky(), [look]), store, "a")
    assert [len(engine.work(store).errors) for _ in range(9)] == [1] * 8 + [0]
    assert store.summary("a").state == "done"


def test_a_run_that_keeps_killing_its_worker_is_set_aside_and_others_are_not(store):
    for id in ("bad", "good"):
        abandon(desk([]), store, id)
    endings = []
    for _ in range(6):
        worker = processes.Process(target=fragile_worker, args=[store])
        worker.start()
        worker.join()
        endings.append(worker.exitcode)
        for id in ("bad", "good"):
            wait_for_the_server_to_notice(store.journal(id))
    assert endings == [9] * 5 + [0] and store.summary("good").state == "done"
    assert "worker stopped" in store.summary("bad").set_aside


def test_a_worker_leaves_a_write_in_doubt_to_a_person(store, tmp_path):
    def interrupt():
        raise KeyboardInterrupt

    with suppress(KeyboardInterrupt):
        Shop(tmp_path / "ledger", "after refund", interrupt).finish(store.journal("a"))
    shop = Shop(tmp_path / "ledger")
    assert [each.reason for each in shop.engine.work(store)["a"].pending] == ["unknown_outcome"]
    assert shop.finish(store.journal("a")).final_result == ANSWER
    assert shop.ledger.count("refund") == 1


@pytest.mark.parametrize("on_a_loop", [False, True])
def test_deps_can_come_from_each_runs_metadata(store, on_a_loop):
    def once():
        options = {"deps_of": lambda metadata: metadata["user"]}
        if on_a_loop:
            return asyncio.run(awork(engine, store, **options))
        return work(engine, store, **options)

    engine = desk(done := [])
    abandon(engine, store, "a", metadata={"user": "ada"})
    abandon(engine, store, "b")
    assert [list(once().errors) for _ in range(6)] == [["b"]] * 5 + [[]]
    assert done == [("a", "ada")] and store.summary("b").set_aside == "KeyError: 'user'"


def test_work_takes_a_store():
    with pytest.raises(ValueError, match="work takes a store"):
        desk([]).work("toolstate.db")


def test_workers_that_are_killed_at_random_repeat_no_write_and_lose_no_run(store, tmp_path):
    ids, chance = [str(number) for number in range(30)], random.Random(26)
    for id in ids:
        abandon(desk([]), store, id)
    ledger = tmp_path / "ledger"
    ledger.touch()
    for _ in range(4):
        target = len(ledger.read_text().split()) + chance.randint(1, 4)
        workers = [processes.Process(target=busy_worker, args=[store, ledger]) for _ in range(3)]
        for worker in workers:
            worker.start()
        while len(ledger.read_text().split()) < target and any(w.is_alive() for w in workers):
            time.sleep(0.002)
        for worker in workers:
            worker.kill()
        for worker in workers:
            worker.join()
    for id in ids:
        wait_for_the_server_to_notice(store.journal(id))
    busy_worker(store, ledger)
    made, done = ledger.read_text().split(), {each.id for each in store.runs(state="done")}
    in_doubt = {each.id for each in store.runs(waiting="unknown_outcome")}
    assert len(made) == len(set(made)) and done <= set(made) and done | in_doubt == set(ids)
    assert [store.summary(id).length for id in ids] == [len(store.journal(id).read()) for id in ids]


class Clock:
    now = datetime(2030, 1, 1, 9, tzinfo=timezone(timedelta(hours=2)))

    def __call__(self):
        return self.now


def test_a_phases_timer_is_listed_when_it_is_due_and_fires_once(store):
    workflow = ts.Workflow(
        phases=[ts.Phase("open", say="Pay soon."), ts.Phase("late", say="Late.", final=True)],
        moves=[ts.Move("open", "late", timeout=60), ts.Move("open", None, signal="ping")],
    )
    engine = ts.Engine(None, workflow=workflow, clock=(clock := Clock()))
    first = engine.run("Hi", journal=store.journal("first"))
    clock.now += timedelta(seconds=1)
    engine.run("Hi", journal=store.journal("second"))
    assert store.summary("first").waits == first.waits and len(first.waits) == 2
    assert len(store.runs(waiting="timer")) == len(store.runs(waiting="signal")) == 2
    assert store.runs(waiting=True) == store.waiting() == store.interrupted() == []
    assert store.due(first.due - timedelta(microseconds=1)) == [] and not engine.work(store)
    assert store.due(first.due + timedelta(days=1)) == ["first", "second"]
    clock.now = first.due
    assert {id: run.phases for id, run in engine.work(store).items()} == {"first": ["open", "late"]}
    assert store.due(clock.now) == [] and not engine.work(store)


def sleeper(**options):
    @ts.routine
    def remind(steps: ts.Steps) -> str:
        steps.sleep(60)
        return steps.wait_for("paid", str)

    return ts.Engine(None, [remind], **options)


def test_a_worker_wakes_a_routine_and_leaves_it_waiting_for_its_signal(store):
    engine = sleeper(clock=(clock := Clock()))
    run = engine.run(ts.call("remind"), journal=store.journal("a"))
    ts.save(run, store.journal("copy"))
    ts.save(run, store.journal("redacted"), redact="secret")
    clock.now += timedelta(seconds=60)
    assert store.interrupted() == [] and list(engine.work(store)) == ["a", "copy"]
    assert [(each.kind, each.name) for each in store.summary("a").waits] == [("signal", "paid")]
    assert not engine.work(store) and engine.signal(store.journal("a"), "paid", "P").output == "P"


def test_a_due_run_that_the_code_no_longer_fits_is_set_aside(store):
    sleeper(clock=(clock := Clock())).run(ts.call("remind"), journal=store.journal("a"))
    clock.now += timedelta(seconds=60)
    changed = ts.Engine(None, [], clock=clock)
    assert [len(changed.work(store).errors) for _ in range(6)] == [1] * 5 + [0]
    store.retry("a")
    assert list(sleeper(clock=clock).work(store)) == ["a"]


@pytest.mark.parametrize("last_event", ["started", "configured"])
def test_a_worker_takes_only_the_runs_of_its_own_name(store, last_event):
    for name in ("", "sales", "support"):
        stream = desk([], name=name).stream("Hi", journal=store.journal(f"of {name}"))
        next(each for each in stream if each.type == last_event)
        stream.close()
    assert [each.engine for each in store.runs()] == ["support", "sales", ""]
    assert list(desk([]).work(store)) == ["of "]
    assert list(desk([], name="sales").work(store)) == ["of sales"]
    assert store.interrupted() == ["of support"]
