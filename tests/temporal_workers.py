"""Worker processes for the tests to start, watch and stop."""

import asyncio
import json
import subprocess
import sys
import time
import uuid
from pathlib import Path

from temporalio.client import Client

import toolstate as ts

DESK = Path(__file__).parent / "engine/temporal/desk.py"
PATIENCE = 400  # A test has hung after this many seconds.


def worker_command(address, *flags, engine="engine", file=DESK):
    command = [sys.executable, "-m", "toolstate", "worker", "--engine", f"{file}:{engine}"]
    return [*command, "--address", address, *flags]


class Site:
    """A task queue of its own, its workers, and the traces that their tools leave."""

    def __init__(self, address, folder):
        self.address, self.folder, self.queue = address, folder, uuid.uuid4().hex
        self.temporal = ts.Temporal(address, task_queue=self.queue)
        self.workers = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for worker in self.workers:
            worker.kill()
            worker.wait()

    def add_worker(self, engine="engine", *flags, file=DESK):
        flags = "--task-queue", self.queue, *flags
        command = worker_command(self.address, *flags, engine=engine, file=file)
        self.workers.append(subprocess.Popen(command, cwd=self.folder))
        return self.workers[-1]

    def start(self, *lines, **options):
        return self.temporal.start(script(*lines), **options)

    def wait(self, run):
        return self.temporal.wait(run, timeout=PATIENCE)

    def run(self, *lines):
        return self.wait(self.start(*lines))

    def resume(self, run, *lines, decisions=None):
        message = script(*lines) if lines else None
        return self.temporal.resume(run, message, decisions=decisions, timeout=PATIENCE)

    def traces(self, what, key):
        """The process of each time that it happened."""
        path = self.folder / f"{what}-{key}"
        return [int(pid) for pid in path.read_text().split()] if path.exists() else []

    def ask_temporal(self, id, question, execution=None):
        async def ask():
            client = await Client.connect(self.address)
            return await question(client.get_workflow_handle(id, run_id=execution))

        return asyncio.run(ask())

    def histories(self, id):
        """Temporal's events for each execution of a run, the latest first."""
        found, execution = [], None
        while execution != "":
            found.append(self.ask_temporal(id, lambda it: it.fetch_history(), execution).events)
            start = found[-1][0].workflow_execution_started_event_attributes
            execution = start.continued_execution_run_id
        return found


def script(*lines):
    """A message for desk.Actor. A reference that a user's message spells out would be ambiguous."""
    return json.dumps(lines).replace("$", "\\u0024")


def call(name, /, **arguments):
    return [name, arguments]


def until(condition, pause=0.05):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(pause)
