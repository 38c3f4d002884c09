"""One measure of one contestant, in a process of its own. It prints its figures as JSON.

Usage: worker.py CONTESTANT MEASURE URL FOLDER SECONDS CPU_LIMIT

It imports little, so that time and memory are the contestant's. To profile a contestant, start
server.py and run this file under a profiler.
"""

import json
import resource
import signal
import sys
import time
from importlib import import_module

from contestants import CONTESTANTS

CROWD, CROWD_ROUNDS = 200, 3
CHAIN, FAN_OUT, SLOW_SECONDS = 3, 5, 0.2  # five fit the default thread pool of any machine


class Job:
    """What a contestant is given. `folder` is None unless it is to save every step."""

    def __init__(self, url, folder):
        self.url, self.folder = url, folder
        self.delay, self.called, self._ids = 0.0, [], 0
        self.tool, self.atool = self._tool(), self._atool()

    def new_id(self):
        self._ids += 1
        return f"run-{self._ids}"

    def check(self, answers, calls):
        """A figure counts only if every run made each call once and reached the answer."""
        if set(answers) != {"done"} or sorted(self.called) != sorted(
            [*range(calls)] * len(answers)
        ):
            sys.exit(f"wrong outcome: {len(self.called)} calls, and the answers {set(answers)}")
        self.called.clear()

    def _tool(self):
        def step(n: int) -> int:
            """Give the next number."""
            self.called.append(n)
            if self.delay:
                time.sleep(self.delay)
            return n + 1

        return step

    def _atool(self):
        async def step(n: int) -> int:
            """Give the next number."""
            self.called.append(n)
            if self.delay:
                import asyncio

                await asyncio.sleep(self.delay)
            return n + 1

        return step


class Bench:
    def __init__(self, contestant, job, seconds, cpu_limit):
        self.contestant, self.job = contestant, job
        self.seconds, self.cpu_limit = seconds, cpu_limit

    def rounds(self, count):
        run = self._warm()
        if count == 1000:  # the signal ends the process, which tells the command of the limit
            signal.setitimer(signal.ITIMER_PROF, self.cpu_limit)
        cpu = self._median(time.process_time, run, count)
        signal.setitimer(signal.ITIMER_PROF, 0)
        return {f"cpu{count}": cpu / count * 1000}

    def start(self):
        began = time.perf_counter()
        import_module(self.contestant.imports)
        imported = time.perf_counter()
        self._time(time.perf_counter, self._module().blocking(self.job), 1)
        return {"import": (imported - began) * 1000, "first": (time.perf_counter() - began) * 1000}

    def memory(self):
        self._time(time.perf_counter, self._module().blocking(self.job), 100)
        return {"memory": peak_megabytes()}

    def slow(self):
        run = self._warm()
        self.job.delay = SLOW_SECONDS
        return {
            "chain": self._median(time.perf_counter, run, CHAIN) * 1000,
            "fan_out": self._median(time.perf_counter, run, FAN_OUT, FAN_OUT) * 1000,
        }

    def crowd(self):
        import asyncio

        async def together(run, count):
            began = time.perf_counter()
            answers = await asyncio.gather(*(run(prompt(CROWD_ROUNDS)) for _ in range(count)))
            seconds = time.perf_counter() - began
            self.job.check(answers, CROWD_ROUNDS)
            return seconds

        async def main():
            async with self._module().concurrent(self.job) as run:
                await together(run, 1)
                return await together(run, CROWD)

        return {"crowd": asyncio.run(main()), "crowd_memory": peak_megabytes()}

    def _module(self):
        return import_module(f"contestants.{self.contestant.module}")

    def _warm(self):
        run = self._module().blocking(self.job)
        self._time(time.perf_counter, run, 10)
        return run

    def _median(self, *what):
        deadline, samples = time.monotonic() + self.seconds, [self._time(*what)]
        while time.monotonic() < deadline:
            samples.append(self._time(*what))
        return sorted(samples)[(len(samples) - 1) // 2]

    def _time(self, clock, run, calls, width=1):
        began = clock()
        answer = run(prompt(calls, width))
        spent = clock() - began
        self.job.check([answer], calls)
        return spent


def prompt(calls, width=1):
    return f"calls={calls} width={width}"


def peak_megabytes():
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


MEASURES = {
    "cpu10": lambda bench: bench.rounds(10),
    "cpu100": lambda bench: bench.rounds(100),
    "cpu1000": lambda bench: bench.rounds(1000),
    "start": Bench.start,
    "memory": Bench.memory,
    "crowd": Bench.crowd,
    "slow": Bench.slow,
}

if __name__ == "__main__":
    name, measure, url, folder, seconds, cpu_limit = sys.argv[1:]
    chosen = CONTESTANTS[name]
    job = Job(url, folder if chosen.saves else None)
    print(json.dumps(MEASURES[measure](Bench(chosen, job, float(seconds), float(cpu_limit)))))
