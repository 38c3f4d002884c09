import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from scripting import PATIENCE, add, adding, echo, scripted

import toolstate as ts

RUNS = 64


class Relay(ts.Model):
    """Passes the prompt through two tools, and answers with what came back."""

    name = "relay"

    def send(self, request):
        last = request.messages[-1]
        if last.result:
            return ts.Reply(last.result.result)
        return ts.Reply([ts.call("meet", {"name": last.text}), ts.call("echo", {"value": "$[0]"})])


def assert_unmixed(runs):
    assert [run.final_result for run in runs] == [f"run {n} of {n}" for n in range(RUNS)]
    assert {(len(run.messages), len(run.transitions)) for run in runs} == {(5, 3)}
    assert len({run.id for run in runs}) == RUNS


def test_one_engine_serves_64_threads_at_once():
    everyone = threading.Barrier(RUNS, timeout=PATIENCE)

    def meet(name: str, context: ts.CallContext):
        everyone.wait()
        return f"{name} of {context.deps}"

    engine = ts.Engine(Relay(), [meet, echo])
    with ThreadPoolExecutor(RUNS) as pool:
        assert_unmixed(list(pool.map(lambda n: engine.run(f"run {n}", deps=n), range(RUNS))))


def test_one_engine_serves_64_tasks_at_once():
    everyone = asyncio.Barrier(RUNS)

    async def meet(name: str, context: ts.CallContext):
        await asyncio.wait_for(everyone.wait(), PATIENCE)
        return f"{name} of {context.deps}"

    engine = ts.Engine(Relay(), [meet, echo])

    async def main():
        return await asyncio.gather(*[engine.arun(f"run {n}", deps=n) for n in range(RUNS)])

    assert_unmixed(asyncio.run(main()))


async def cancel_once_set(started, running):
    task = asyncio.create_task(running)
    await asyncio.wait_for(started.wait(), PATIENCE)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert asyncio.all_tasks() == {asyncio.current_task()}


def test_cancelling_arun_cancels_its_tool_starts_nothing_more_and_frees_the_journal(tmp_path):
    started, log, path = asyncio.Event(), [], tmp_path / "run.jsonl"

    async def hang():
        try:
            started.set()
            await asyncio.sleep(PATIENCE)
        finally:
            log.append("stopped")

    later = ts.tool(lambda: log.append("later"), name="later")
    engine = scripted([[ts.call("hang"), ts.call("later")], "."], [hang, later])
    asyncio.run(cancel_once_set(started, engine.arun("Go.", journal=path)))
    assert (log, len(engine.model.requests)) == (["stopped"], 1)
    assert [each.reason for each in engine.resume(path).pending] == ["unknown_outcome"]


def test_cancelling_arun_cancels_the_request():
    started = asyncio.Event()

    class Silent(Relay):
        async def asend(self, request):
            started.set()
            await asyncio.sleep(PATIENCE)

    asyncio.run(cancel_once_set(started, ts.Engine(Silent()).arun("Go.")))


def test_cancelling_arun_ends_a_wait_between_tries():
    waiting = asyncio.Event()
    engine = scripted(
        [ConnectionError, "."],
        retry=ts.Retry(base_delay=PATIENCE),
        on_event=lambda event: event.type == "replied" and waiting.set(),
    )
    asyncio.run(cancel_once_set(waiting, engine.arun("Go.")))
    assert len(engine.model.requests) == 1


@pytest.mark.parametrize("timeout", [None, PATIENCE])
def test_ctrl_c_in_a_tool_propagates_with_the_run_so_far(timeout):
    @ts.tool(timeout=timeout)
    def interrupted():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as caught:
        scripted([[*adding(1), ts.call("interrupted")]], [add, interrupted]).run("Go.")
    assert caught.value.run.get_successful_tools() == ["add"]


def test_arun_uses_a_journal_from_one_thread_that_is_not_the_loops():
    threads = set()

    class Memory(list):
        def read(self):
            threads.add(threading.current_thread())
            return list(self)

        def append(self, records, expected, *, durable):
            threads.add(threading.current_thread())
            self.extend(records)

        def lock(self):
            return threading.RLock()  # only the thread that took it can release it

    journal = Memory()
    run = asyncio.run(scripted([*adding(2), "."], [add]).arun("Go.", journal=journal))
    assert len(threads) == 1
    assert threading.current_thread() not in threads
    assert ts.load(journal) == run
