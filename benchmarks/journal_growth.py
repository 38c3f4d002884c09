"""How costs grow with a run: `python benchmarks/journal_growth.py [POSTGRES_URL]`.

A round is one scripted reply and one call that returns about 200 bytes. The time to load is the
least of nine tries. A turn is `resume(run, message)` with one round and an answer. Its cost is the
median of the 20 turns up to that one. Times are this process's processor time.
"""

import statistics
import sys
import tempfile
import time
import timeit
import uuid
from collections.abc import Callable
from pathlib import Path

import toolstate as ts

LENGTHS = (100, 1000)
SAMPLE = 20


@ts.tool(read_only=True)
def find_order(number: int) -> dict:
    """Look up an order."""
    return {"number": number, "status": "shipped", "note": "x" * 150}


class Clerk(ts.Model):
    """Looks an order up, then answers. Unlike Scripted, it keeps no request."""

    name = "clerk"

    def __init__(self, window: int | None) -> None:
        self.window = window

    def describe(self) -> ts.Profile:
        return ts.Profile(self.window)

    def send(self, request: ts.Request) -> ts.Reply:
        last = request.messages[-1]
        if last.role == "tool":
            return ts.Reply("It has shipped.")
        return ts.Reply([ts.call("find_order", {"number": int(last.text)})], "tool_use")


def size_and_load(rounds: int, path: Path) -> tuple[int, float]:
    script = [*(ts.call("find_order", {"number": number}) for number in range(rounds)), "Done."]
    engine = ts.Engine(ts.Scripted(script), [find_order], limits=ts.Limits(max_iterations=None))
    engine.run("Look up every order.", journal=path).raise_for_state()
    # timeit turns the garbage collector off, and a user's program has it on.
    timer = timeit.Timer(lambda: ts.load(path), "import gc; gc.enable()", time.process_time)
    return path.stat().st_size, min(timer.repeat(9, 1))


def turn_costs(
    new_journal: Callable[[], ts.Journal | Path | None], window: int | None
) -> list[float]:
    """The timed turns of a short and a long run alternate, so a busy machine slows both alike."""
    engine = ts.Engine(Clerk(window), [find_order])
    runs = []
    for turns in LENGTHS:
        run = engine.run("0", journal=new_journal())
        for turn in range(1, turns - SAMPLE):
            run = engine.resume(run, str(turn))
        runs.append(run)
    seconds: list[list[float]] = [[] for _ in runs]
    for turn in range(-SAMPLE, 0):
        for which, turns in enumerate(LENGTHS):
            start = time.process_time()
            runs[which] = engine.resume(runs[which], str(turns + turn))
            seconds[which].append(time.process_time() - start)
    assert [len(run.get_successful_tools()) for run in runs] == list(LENGTHS)
    return [statistics.median(each) for each in seconds]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:

        def new_file() -> Path:
            return Path(folder, f"{uuid.uuid4()}.jsonl")

        short, long = (size_and_load(rounds, new_file()) for rounds in LENGTHS)
        print("| Rounds | Size | Time to load |\n|---|---|---|")
        for rounds, (size, seconds) in zip(LENGTHS, (short, long), strict=True):
            print(f"| {rounds:,} | {size / 1000:.0f} kB | {seconds * 1000:.1f} ms |")
        print(f"| growth | {long[0] / short[0]:.1f} times | {long[1] / short[1]:.1f} times |")

        stores = {"none": (lambda: None, None), "a file": (new_file, None)}
        stores["none, with a window of 8,192 tokens"] = lambda: None, 8192
        if sys.argv[1:]:
            database = ts.Postgres(sys.argv[1])
            stores["PostgreSQL"] = lambda: database.journal(f"benchmark-{uuid.uuid4()}"), None
        print("\n| Journal | Turn 100 | Turn 1,000 | Growth |\n|---|---|---|---|")
        for name, setting in stores.items():
            early, late = (seconds * 1000 for seconds in turn_costs(*setting))
            print(f"| {name} | {early:.2f} ms | {late:.2f} ms | {late / early:.1f} times |")


if __name__ == "__main__":
    main()
