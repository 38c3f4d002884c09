"""What one waking of a routine costs after it has slept many times: `python benchmarks/waking.py`.

Each waking runs the routine's code from the top, so its cost grows with the steps so far. Times are
this process's processor time, the least of the last five wakings. "State" resumes the state that
the last waking returned, and "journal" resumes the file, which must first be read.
"""

import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import toolstate as ts

SLEEPS = (100, 1000, 2000)
SAMPLE = 5


@ts.routine
def watch(steps: ts.Steps) -> None:
    while True:
        steps.sleep(timedelta(hours=1))


def main(journal: Path) -> None:
    now = datetime(2026, 1, 1, tzinfo=UTC)
    engine = ts.Engine(None, [watch], clock=lambda: now)
    run = engine.run(ts.call("watch"), journal=journal)
    from_state, from_journal = [], []
    for count in range(1, max(SLEEPS) + 1):
        now += timedelta(hours=1)
        reads = any(0 <= last - count < 2 * SAMPLE for last in SLEEPS) and count % 2
        began = time.process_time()
        run = engine.resume(journal if reads else run)
        (from_journal if reads else from_state).append(1000 * (time.process_time() - began))
        if count in SLEEPS:
            state, file = min(from_state[-SAMPLE:]), min(from_journal[-SAMPLE:])
            print(f"waking {count:>5,}: state {state:6.1f} ms, journal {file:6.1f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder, "watch.jsonl"))
