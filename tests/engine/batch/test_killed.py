import json
import subprocess
import sys
from pathlib import Path

BENCHMARK = Path(__file__).parents[3] / "benchmarks/batch.py"


def test_a_batch_that_is_killed_and_started_again_repeats_no_finished_run_and_no_write():
    lines = subprocess.check_output([sys.executable, BENCHMARK, "80"], text=True).splitlines()
    report = json.loads(lines[-1].partition(":")[2])
    assert 0 < report["finished before the kill"] < 80 == report["done"] + report["in doubt"]
    assert report["requests of those since"] == report["repeated writes"] == 0
