"""Steps under `asyncio.gather`."""

import asyncio
import threading
import time

import pytest
from scripting import PATIENCE, scripted

import toolstate as ts


def gathering(tool, count, parameter="key", **options):
    @ts.routine
    async def survey(steps: ts.Steps) -> list[str]:
        calls = [steps.call(tool, **{parameter: str(n)}) for n in range(count)]
        return list(await asyncio.gather(*calls))

    return scripted([], [survey], **options)


SURVEY = ts.call("survey")


def test_gathered_reads_overlap(driver):
    together = threading.Barrier(3, timeout=PATIENCE)

    @ts.tool(read_only=True)
    def look(key: str) -> str:
        together.wait()
        return key

    assert driver.run(gathering(look, 3), SURVEY).output == ["0", "1", "2"]


def test_gathered_read_only_sub_agents_overlap(driver):
    together = threading.Barrier(3, timeout=PATIENCE)

    class Parrot(ts.Model):
        name = "parrot"

        def send(self, request):
            together.wait()
            return ts.Reply(request.messages[-1].text)

    scout = ts.Engine(Parrot()).as_tool("scout", "Looks around.", read_only=True)
    assert driver.run(gathering(scout, 3, "task"), SURVEY).output == ["0", "1", "2"]


@pytest.mark.parametrize(("read_only", "most"), [(True, 2), (False, 1)])
def test_gathered_reads_keep_to_max_parallel_and_writes_run_alone(driver, read_only, most):
    running, crowds = set(), []

    @ts.tool(read_only=read_only)
    def work(key: str) -> str:
        running.add(key)
        crowds.append(len(running))
        time.sleep(0.01)
        running.remove(key)
        return key

    run = driver.run(gathering(work, 6, limits=ts.Limits(max_parallel=2)), SURVEY)
    assert (run.output, len(crowds)) == (list("012345"), 6)
    assert max(crowds) <= most


def test_gathered_branches_come_back_the_same_after_a_crash_at_any_event(journal, tmp_path):
    delays = {"a": 0.02, "b": 0.01}

    @ts.tool(read_only=True)
    def look(key: str) -> str:
        time.sleep(delays.get(key, 0))
        return key + "!"

    @ts.routine
    async def survey(steps: ts.Steps) -> list[str]:
        async def branch(key):
            return await steps.call(look, key=await steps.call(look, key=key))

        return list(await asyncio.gather(*map(branch, "abc")))

    engine = scripted([], [survey])
    assert engine.run(SURVEY, journal=journal).output == ["a!!", "b!!", "c!!"]
    delays = {"c": 0.01}  # The branches now finish in another order.
    lines = journal.read_bytes().splitlines(keepends=True)
    for kept in range(1, len(lines) + 1):
        (cut := tmp_path / f"{kept}.jsonl").write_bytes(b"".join(lines[:kept]))
        run = engine.resume(cut)
        assert run.output == ["a!!", "b!!", "c!!"], kept
        assert ts.replay(cut, engine) == run
