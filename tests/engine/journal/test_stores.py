"""What holds for a file, SQLite and PostgreSQL alike."""

import asyncio
import re

import pytest
from refund_shop import ANSWER, PROMPT, Shop, approve, processes

import toolstate as ts


def saying(*replies, tools=(), **options):
    return ts.Engine(ts.Scripted(replies), tools, **options)


def naming(journal, cause):
    return pytest.raises(ts.JournalError, match=f"{re.escape(str(journal))}.*{cause}")


def test_a_loaded_state_equals_the_state_that_wrote_it(shop, journal):
    paused = shop.start(journal)
    assert paused.pending and ts.load(journal) == paused
    done = shop.finish(journal)
    assert done.final_result == ANSWER and ts.load(journal) == done


@pytest.mark.parametrize(
    "value",
    [
        [0, "", [], {}, None, False, 1.0, 1e300, 10**40, -0.0],
        "NUL \0, a lone \ud800, line ends \r\n\u2028\x85, \ufeff, 😀 and '); DROP TABLE x; %s",
        {"z": 1, "a": {"type": "call", "seq": 3}},
    ],
    ids=["scalars", "text", "keys"],
)
def test_values_come_back_as_they_were(journal, value):
    echo = ts.Tool("echo", "", {}, lambda: value)
    saying(ts.call("echo"), "ok", tools=[echo]).run("go", journal=journal, metadata={"v": value})
    run = ts.load(journal)
    assert repr(run.execution_history[0].result) == repr(run.metadata["v"]) == repr(value)


def test_the_async_driver_writes_the_same_journal(shop, journal):
    async def run():
        paused = await shop.engine.arun(PROMPT, journal=journal)
        return await shop.engine.aresume(journal, decisions={paused.pending[0].id: ts.Approve()})

    assert asyncio.run(run()) == ts.load(journal) == ts.replay(journal, shop.engine)


def test_a_state_goes_on_writing_to_its_journal(journal):
    engine = saying("one", "two", "three")
    engine.resume(engine.run("1", journal=journal), "2")
    assert engine.resume(ts.load(journal), "3") == ts.load(journal)
    assert len(ts.load(journal).messages) == 6


def test_a_state_that_has_fallen_behind_is_refused(shop, journal):
    paused = shop.start(journal)
    done = shop.finish(journal)
    with pytest.raises(ts.JournalError, match="fallen behind"):
        shop.engine.resume(paused, decisions={paused.pending[0].id: ts.Approve()})
    assert shop.ledger.count("refund") == 1 and ts.load(journal) == done


def test_a_state_is_refused_once_another_has_taken_a_different_way(journal):
    engine = saying("one", "two")
    first, second = engine.run("1", journal=journal), ts.load(journal)
    for run, city in ((first, "Oslo"), (second, "Rome")):
        run.add_tool_result("weather", {"city": city}, 4)
        run.add_tool_result("time", {}, 12)
    engine.resume(first)
    with pytest.raises(ts.JournalError, match="differs from"):
        engine.resume(second, "2")


def test_an_added_result_is_journalled_by_the_next_resume(journal):
    engine = saying("one", "two")
    run = engine.run("1", journal=journal)
    run.add_tool_result("weather", {"city": "Oslo"}, 4)
    engine.resume(run, "2")
    assert ts.load(journal).execution_history[0].result == 4


def test_run_refuses_a_journal_that_holds_a_run(journal):
    first = saying("one").run("1", journal=journal)
    with naming(journal, "already holds a run"):
        saying("two").run("1", journal=journal)
    with naming(journal, "different prompt"):
        saying("two").run("2", journal=journal, if_exists="resume")
    assert saying().run("1", journal=journal, if_exists="resume") == first == ts.load(journal)


def test_a_restarted_job_gives_an_exhausted_run_no_fresh_budget(shop, journal):
    engine = shop.engine.replace(limits=ts.Limits(max_iterations=1))
    first = engine.run(PROMPT, journal=journal)
    assert first.state == "exhausted"
    assert engine.run(PROMPT, journal=journal, if_exists="resume") == first


def test_a_journal_that_is_not_there_is_named(journal):
    for use in (ts.load, saying().resume, lambda path: ts.replay(path, saying())):
        with naming(journal, "(No such file|holds no run)"):
            use(journal)


def test_a_second_writer_is_refused_and_a_reader_is_not(journal):
    stream = saying("one").stream("1", journal=journal)
    next(stream)
    with naming(journal, "another writer"):
        saying("two").resume(journal)
    assert ts.load(journal).state == "awaiting_model"
    stream.close()
    assert saying("two").resume(journal).final_result == "two"


def test_an_unknown_decision_id_changes_nothing(shop, journal):
    paused = shop.start(journal)
    with pytest.raises(ts.ToolstateError, match=f"{re.escape(str(journal))}.*'nope'"):
        shop.engine.resume(
            journal, decisions={paused.pending[0].id: ts.Approve(), "nope": ts.Deny()}
        )
    assert ts.load(journal) == paused and "refund" not in shop.ledger


def test_a_pause_waits_for_its_decision_and_records_who_made_it(shop, journal, tmp_path):
    paused = shop.start(journal)
    engine = Shop(tmp_path / "ledger").engine
    assert engine.resume(journal).pending == paused.pending
    decisions = {paused.pending[0].id: ts.Approve(by="desk 4")}
    done = engine.resume(journal, decisions=decisions)
    assert engine.resume(journal, decisions=decisions) == done
    assert shop.ledger.count("refund") == 1
    assert [e.decision.by for e in ts.load(journal).events if e.type == "decided"] == ["desk 4"]


def test_eight_processes_approve_one_refund_and_it_is_paid_once(shop, journal, tmp_path):
    (pending,) = shop.start(journal).pending
    arguments = (journal, tmp_path / "ledger", pending.id, processes.Barrier(8))
    workers = [processes.Process(target=approve, args=arguments) for _ in range(8)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert [worker.exitcode for worker in workers] == [0] * 8
    assert shop.ledger.count("refund") == 1
    assert ts.load(journal).final_result == ANSWER


def test_a_run_without_a_journal_can_be_saved_and_resumed(shop, journal):
    paused = shop.start(None)
    assert ts.save(paused, journal) == paused == ts.load(journal)
    assert shop.finish(journal).final_result == ANSWER


def test_a_fork_ends_after_its_transitions_and_is_a_new_run(shop, journal, new_journal):
    original = shop.finish(journal)
    for at in range(len(original.transitions) + 1):
        fork = ts.fork(journal, to := new_journal(), at=at)
        assert fork.transitions == original.transitions[:at]
        assert fork.id != original.id and fork == ts.load(to)
    assert ts.load(journal) == original


def test_a_fork_resumes_with_another_engine_and_replays_with_it(shop, journal, new_journal):
    shop.finish(journal)
    ts.fork(journal, to := new_journal(), at=0)
    engine = saying("No.", system="Refuse.")
    assert engine.resume(to).final_result == ts.replay(to, engine).final_result == "No."


def test_a_fork_taken_before_a_write_waits_for_a_person_to_repeat_it(shop, journal, new_journal):
    shop.finish(journal)
    fork = shop.engine.resume(ts.fork(journal, new_journal(), at=5))
    waiting = [(pending.tool, pending.reason) for pending in fork.pending]
    assert waiting == [("restock", "unknown_outcome"), ("refund", "unknown_outcome")]


def test_a_copy_never_overwrites_a_run(shop, journal):
    run = shop.finish(journal)
    with naming(journal, "already holds a run"):
        ts.fork(journal, journal, at=1)
    with naming(journal, "already holds a run"):
        ts.save(saying("one").run("1"), journal)
    assert ts.load(journal) == run
