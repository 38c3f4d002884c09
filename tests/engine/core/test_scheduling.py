import asyncio
import contextvars
import sqlite3
import threading
from contextlib import closing

import pytest
from scripting import PATIENCE, add, adding, both_drivers, scripted, triggers

import toolstate as ts


@both_drivers
def test_reads_run_side_by_side_and_are_reported_in_the_order_asked(drive):
    meeting, others_done = threading.Barrier(3, timeout=PATIENCE), threading.Semaphore(0)

    @ts.tool(read_only=True)
    def read(n: int):
        meeting.wait()
        assert n or all(others_done.acquire(timeout=PATIENCE) for _ in range(2))
        return n

    def on_event(event):
        if event.type == "call_ended":
            others_done.release()

    calls = [ts.call("read", {"n": n}) for n in range(3)]
    run = drive(scripted([calls, "."], [read], on_event=on_event))
    assert [entry.result for entry in run.execution_history] == [0, 1, 2]


@both_drivers
def test_no_more_than_max_parallel_reads_run_at_once(drive):
    running, most = set(), []

    @ts.tool(read_only=True)
    async def read(n: int):
        running.add(n)
        await asyncio.sleep(0.01)
        most.append(len(running))
        running.remove(n)

    calls = [ts.call("read", {"n": n}) for n in range(7)]
    run = drive(scripted([calls, "."], [read], limits=ts.Limits(max_parallel=2)))
    assert len(run.get_successful_tools()) == 7
    assert max(most) <= 2


@both_drivers
@pytest.mark.parametrize("options", [{"retry": ts.Retry(3, 0, writes=True)}, {"idempotent": True}])
def test_writes_run_alone_in_order_and_a_later_read_waits_for_their_retries(drive, options):
    log = []

    async def work(name: str):
        log.append(f"+{name}")
        await asyncio.sleep(0.005)
        log.append(f"-{name}")
        if name == "c" and log.count("+c") == 1:
            raise ConnectionError

    tools = [ts.tool(work, name="read", read_only=True), ts.tool(work, name="write", **options)]
    asked = zip(["read", "write", "write", "read"], "abcd", strict=True)
    drive(scripted([[ts.call(tool, {"name": name}) for tool, name in asked], "."], tools))
    assert " ".join(log) == "+a -a +b -b +c -c +c -c +d -d"


def test_a_lone_sync_tool_runs_on_the_callers_thread():
    with closing(sqlite3.connect(":memory:")) as db:
        count = ts.tool(lambda: db.execute("select 1").fetchone(), name="count")
        run = scripted([[ts.call("count")] * 2, "."], [count]).run("Go.")
    assert [entry.result for entry in run.execution_history] == [[1], [1]]


@both_drivers
def test_every_tool_sees_the_callers_context_variables(drive):
    user = contextvars.ContextVar("user")
    user.set("Ada")

    async def on_loop():
        return user.get()

    tools = [ts.tool(lambda: user.get(), name="on_thread", timeout=PATIENCE), on_loop]
    run = drive(scripted([[ts.call("on_thread"), ts.call("on_loop")], "."], tools))
    assert [entry.result for entry in run.execution_history] == ["Ada", "Ada"]


@both_drivers
def test_an_awaitable_that_a_plain_function_returns_is_awaited(drive):
    wrapped = ts.tool(lambda: asyncio.sleep(0, "slept"), name="wrapped")
    run = drive(scripted([ts.call("wrapped"), "."], [wrapped]))
    assert run.execution_history[0].result == "slept"


def test_run_works_inside_a_running_loop_and_inside_an_async_tool():
    async def inner():
        return "deep"

    async def outer():
        return scripted([ts.call("inner"), "."], [inner]).run("Go.").execution_history[0].result

    async def notebook():
        return scripted([ts.call("outer"), "."], [ts.tool(outer, timeout=PATIENCE)]).run("Go.")

    assert asyncio.run(notebook()).execution_history[0].result == "deep"


def test_a_sync_tool_does_not_block_the_loop_of_arun():
    async def main():
        loop = asyncio.get_running_loop()

        def needs_the_loop():
            return asyncio.run_coroutine_threadsafe(asyncio.sleep(0, "alive"), loop).result(
                PATIENCE
            )

        return await scripted([ts.call("needs_the_loop"), "."], [needs_the_loop]).arun("Go.")

    assert asyncio.run(main()).execution_history[0].result == "alive"


@pytest.fixture
def release():
    event = threading.Event()
    yield event
    event.set()


@both_drivers
def test_a_read_that_times_out_runs_again(drive, release):
    @ts.tool(read_only=True, timeout=0.3, retry=ts.Retry(attempts=20, base_delay=0))
    def read(context: ts.CallContext):
        return context.attempt > 1 or release.wait(PATIENCE)

    run = drive(scripted([ts.call("read"), "."], [read]))
    assert triggers(run)[1] == "tool_failed"
    assert run.execution_history[0].success


@both_drivers
def test_a_write_that_times_out_never_runs_again_and_the_model_is_told(drive, release):
    pay = ts.tool(lambda: release.wait(PATIENCE), name="pay", timeout=0.02)
    entry = drive(scripted([ts.call("pay"), "."], [pay])).execution_history[0]
    assert (entry.attempts, entry.error_type, entry.recoverable) == (1, "TimeoutError", False)
    assert "may have taken effect" in entry.error


@both_drivers
@pytest.mark.parametrize("kind", ["thread", "task that is slow to stop"])
def test_later_calls_wait_for_a_write_that_timed_out_and_still_runs(drive, kind):
    log, started = [], threading.Event()

    def on_thread():
        started.set()
        threading.Event().wait(0.4)
        log.append("write")

    async def on_loop():
        try:
            started.set()
            await asyncio.sleep(PATIENCE)
        finally:
            await asyncio.sleep(0.2)
            log.append("write")

    write = ts.tool(on_thread if kind == "thread" else on_loop, name="write", timeout=0.2)
    read = ts.tool(lambda: log.append("read"), name="read", read_only=True)
    drive(scripted([[ts.call("write"), ts.call("read")], "."], [write, read]))
    assert log == ["write"] * started.is_set() + ["read"]


def test_a_write_that_never_stops_fails_its_retry_and_later_calls_without_starting(release):
    started = []

    @ts.tool(idempotent=True, timeout=0.02)
    def write():
        started.append(1)
        release.wait(60)

    engine = scripted([[ts.call("write"), *adding(1)], ".", *adding(1), "."], [write, add])
    run = asyncio.run(engine.aresume(engine.run("Go."), "Again."))
    assert [entry.error_type for entry in run.execution_history] == ["NotStarted"] * 3
    assert "may take effect" in run.execution_history[0].error
    assert started == [1]
    assert [entry.attempts for entry in run.execution_history] == [1, 0, 0]


def test_a_read_far_behind_a_long_chain_still_runs():
    chain = [ts.call("add", {"a": f"$[{n - 1}]" if n else 0, "b": 1}) for n in range(120)]
    run = scripted([chain + adding(1), "."], [add]).run("Go.")
    assert [entry.result for entry in run.execution_history] == [*range(1, 121), 1]


@both_drivers
def test_a_timeout_may_be_longer_than_a_thread_can_wait(drive):
    nap = ts.tool(lambda: threading.Event().wait(0.05), name="nap", timeout=1e12)
    assert drive(scripted([ts.call("nap"), "."], [nap])).execution_history[0].success
