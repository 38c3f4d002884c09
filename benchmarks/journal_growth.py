"""How a journal's size and the time to load it grow with the run.

A round is one scripted reply and one call that returns about 200 bytes. The time is the
processor time of `load`, the least of nine tries.
"""

import tempfile
import time
import timeit
from pathlib import Path

import toolstate as ts

ROUNDS = (100, 1000)


@ts.tool(read_only=True)
def find_order(number: int) -> dict:
    """Look up an order."""
    return {"number": number, "status": "shipped", "note": "x" * 150}


def measure(rounds: int, path: Path) -> tuple[int, float]:
    script = [*(ts.call("find_order", {"number": number}) for number in range(rounds)), "Done."]
    engine = ts.Engine(ts.Scripted(script), [find_order], limits=ts.Limits(max_iterations=None))
    engine.run("Look up every order.", journal=path).raise_for_state()
    # timeit turns the garbage collector off, and a user's program has it on.
    timer = timeit.Timer(lambda: ts.load(path), "import gc; gc.enable()", time.process_time)
    return path.stat().st_size, min(timer.repeat(9, 1))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        short, long = (measure(rounds, Path(folder, f"{rounds}.jsonl")) for rounds in ROUNDS)
    print("| Rounds | Size | Time to load |\n|---|---|---|")
    for rounds, (size, seconds) in zip(ROUNDS, (short, long), strict=True):
        print(f"| {rounds:,} | {size / 1000:.0f} kB | {seconds * 1000:.1f} ms |")
    print(f"| growth | {long[0] / short[0]:.1f} times | {long[1] / short[1]:.1f} times |")


if __name__ == "__main__":
    main()
