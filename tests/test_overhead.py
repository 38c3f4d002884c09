"""The overhead benchmark still runs, with the contestants that need no peer installed."""

import re
import subprocess
import sys
from pathlib import Path

COMMAND = [sys.executable, Path(__file__).parents[1] / "benchmarks/overhead/run.py"]


def benchmark(*options):
    return subprocess.run([*COMMAND, *options], capture_output=True, text=True)


def test_the_chosen_contestants_and_measures_become_tables_with_ratios():
    contestants = ["--contestants", "httpx", "toolstate", "toolstate-saving"]
    done = benchmark("--env", sys.prefix, *contestants, "--measures", "cpu10", "--seconds", "0")
    assert done.returncode == 0, done.stderr
    assert re.search(r"\| toolstate saving to a journal \| [\d.]+ \|", done.stdout)
    assert re.search(r"ours / the floor \| [\d.]+ \| ≤ 1.25 \| (yes|no) \|", done.stdout)
    assert "LangGraph" not in done.stdout and "memory" not in done.stdout


def test_a_folder_that_is_no_environment_is_refused(tmp_path):
    done = benchmark("--env", tmp_path)
    assert done.returncode == 2 and "has no bin/python" in done.stderr
