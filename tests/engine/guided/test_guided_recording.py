"""Guided mode against a recording of Granite 3.3 2B, not a live model.

A change to a question fails the tasks that ask it. CONTRIBUTING.md says how to record them again.
"""

import subprocess
import sys
from pathlib import Path

import pytest
from loopback import Response, Server

TASKS = Path(__file__).parents[3] / "benchmarks/tasks"


@pytest.mark.parametrize(
    ("tasks", "passed"),
    [("shop guided --language en", "10/10"), ("studio guided --only 6 9", "2/2")],
)
def test_the_recorded_tasks_ask_nothing_new_and_pass_as_they_did(tasks, passed):
    command = [sys.executable, TASKS / "run.py", *tasks.split()]
    command += ["--model", "granite", "--cache", TASKS / "recording-granite.jsonl"]
    with Server([Response(400, {"error": "not recorded"})] * 20) as server:
        done = subprocess.run([*command, "--host", f"{server.url}/v1"], capture_output=True)
    printed = done.stdout.decode(errors="replace")
    touched = [line for line in printed.splitlines() if ": None [" in line]
    assert (touched, server.requests) == ([], []), "these tasks ask a question that has changed"
    assert f"| guided | {passed} | 0 |" in printed, done.stderr
