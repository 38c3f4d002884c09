"""However a run is stopped and taken up, a write repeats only if a person has knowingly said so."""

import asyncio
import random
import signal
import time
from collections import Counter
from contextlib import aclosing, closing

import pytest

import toolstate as ts

WRITES = 4


class Desk(ts.Model):
    """Asks for writes of every kind, some of which time out after they have taken effect."""

    name = "desk"

    def __init__(self, rng, journal):
        self.rng, self.journal, self.run = rng, journal, None
        self.effects, self.knowing_approvals, self.sent = Counter(), Counter(), {}
        self.timing_out = {n for n in range(WRITES) if rng.random() < 0.3}
        self.stop, self.moments, self.stops = None, 0, 0

        def write(n: int):
            self.effects[n] += 1
            self.moment()
            time.sleep(0.001)
            return self.end(n)

        async def awrite(n: int):
            self.effects[n] += 1
            self.moment()
            await asyncio.sleep(0.001)
            return self.end(n)

        tools = {}
        for n in range(WRITES):
            rule = rng.choice([{"approval": True}, {"retry": ts.Retry(writes=False)}])
            timeout = rng.choice([None, 60])
            tools[f"w{n}"] = ts.tool(
                rng.choice([write, awrite]), name=f"w{n}", timeout=timeout, **rule
            )

        def relay(n: int, steps: ts.Steps):
            return steps.call(tools[f"w{n}"], n=n)

        calls = [ts.call(rng.choice([f"w{n}", "relay"]), {"n": n}) for n in range(WRITES)]
        self.replies = [calls[:1], calls[1:], ["Done."]]
        self.engine = ts.Engine(self, [*tools.values(), relay], retry=ts.Retry(3, 0))

    def send(self, request):
        self.moment()
        return ts.Reply(self.replies[sum(each.role == "assistant" for each in request.messages)])

    def end(self, n):
        if n in self.timing_out:
            raise TimeoutError
        return n

    def moment(self):
        """Stops the run if its time has come."""
        self.moments -= 1
        if self.moments == 0 and self.stop:
            self.stops += 1
            self.stop()

    def go_on(self, way):
        if self.run is None:
            name, given, options = way, "Go.", {"journal": self.journal}
        else:
            name = way.replace("run", "resume").replace("stream", "stream_resume")
            given, options = self.journal or self.run, {"decisions": self.decisions()}
        start = getattr(self.engine, name)
        self.stop, self.moments = None, self.rng.randint(1, 12 if "stream" in way else 3)
        getattr(self, f"_{way}")(lambda: start(given, **options))
        if self.journal:
            self.run = ts.load(self.journal)

    def decisions(self):
        """Each decision so far is sent again."""
        for each in self.run.pending:
            n = each.arguments["n"]
            if each.reason == "unknown_outcome":
                assert n in self.timing_out, "stopping a run made work for a person"
                assert (each.attempts, each.error) == (
                    self.effects[n],
                    "TimeoutError: TimeoutError",
                )
            if each.id not in self.sent:
                choices = (
                    [ts.Approve(), ts.Deny(), ts.Resolve(n)] if each.attempts else [ts.Approve()]
                )
                self.sent[each.id] = self.rng.choice(choices)
                if each.reason == "unknown_outcome" and self.sent[each.id] == ts.Approve():
                    self.knowing_approvals[n] += 1
        return self.sent

    def _run(self, start):
        self.stop = lambda: signal.raise_signal(signal.SIGINT)
        try:
            self.run = start()
        except KeyboardInterrupt as error:
            self.run = error.run

    def _stream(self, start):
        with closing(start()) as items:
            for _ in items:
                if self._hangs_up():
                    break

    def _arun(self, start):
        async def main():
            loop, task = asyncio.get_running_loop(), asyncio.current_task()
            self.stop = lambda: loop.call_soon_threadsafe(task.cancel)
            try:
                self.run = await start()
            except asyncio.CancelledError as error:
                self.run = getattr(error, "run", None)

        asyncio.run(main())

    def _astream(self, start):
        async def read():
            async with aclosing(start()) as items:
                async for _ in items:
                    if self._hangs_up():
                        break

        self._arun(read)

    def _hangs_up(self):
        self.moments -= 1
        self.stops += self.moments == 0
        return self.moments == 0


@pytest.mark.parametrize("seeds", [range(n, n + 25) for n in (0, 25, 50, 75)], ids=str)
def test_no_write_repeats_and_no_stop_makes_work_for_a_person(seeds, tmp_path):
    stops = repeats = 0
    for seed in seeds:
        rng = random.Random(seed)
        desk = Desk(rng, tmp_path / f"{seed}" if seed % 3 else None)
        ways = ["run", "arun", "stream", "astream"] if desk.journal else ["run", "arun"]
        for _ in range(100):
            desk.go_on(rng.choice(ways))
            if desk.run.state == "done":
                break
        assert desk.run.final_result == "Done.", seed
        assert desk.effects == Counter(range(WRITES)) + desk.knowing_approvals, seed
        if desk.journal:
            assert ts.replay(desk.journal, desk.engine) == desk.run, seed
        stops, repeats = stops + desk.stops, repeats + desk.knowing_approvals.total()
    assert stops > len(seeds)
    assert repeats
