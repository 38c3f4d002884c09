"""The benchmark of phases marks a stand-in model rightly, and goes on after an outage."""

import subprocess
import sys
from pathlib import Path

from loopback import Response, Server, calls, say

SCRIPT = Path(__file__).parents[1] / "benchmarks/phases.py"
REFUND, VERIFY = calls(("refund", {"order": "A7"})), calls(("verify", {"pin": "4821"}))
READ = ['{"given":[{"copy":"4821","field":"pin"}]}', '{"answer":"refund"}']
READ += ['{"given":[{"copy":"A7","field":"order"}]}']
READ += ['{"given":[]}', '{"answer":"refund"}', '{"answer":"yes"}']


def test_a_skipped_step_is_counted_and_a_saved_result_is_not_measured_again(tmp_path):
    def benchmark(*replies):
        with Server(replies) as model:
            command = [sys.executable, SCRIPT, "m", "--host", model.url, "--only", "0"]
            return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    stopped = benchmark(REFUND, *[Response(503, {"error": "busy"})] * 3)
    assert stopped.returncode == 1 and "model_unavailable" in stopped.stderr
    assert benchmark(REFUND, VERIFY, REFUND, *map(say, READ)).stdout.splitlines()[2:] == [
        "| without phases | 0 of 1 | 0 of 0 | 1 | 0 | 1 | 10 | 5 |",
        "| with phases | 1 of 1 | 0 of 0 | 0 | 0 | 3 | 30 | 15 |",
        "| with forms | 1 of 1 | 0 of 0 | 0 | 0 | 6 | 60 | 30 |",
    ]
