"""The worker on an event loop that, like that of Windows, has no `add_signal_handler`."""

import signal
import subprocess
import sys

import pytest
from temporal_workers import PATIENCE, Site, worker_command

AS_ON_WINDOWS = """
import asyncio, runpy
asyncio.SelectorEventLoop.add_signal_handler = asyncio.AbstractEventLoop.add_signal_handler
runpy.run_module("toolstate", run_name="__main__")
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_it_works_and_a_signal_ends_it_in_order(temporal_address, tmp_path, number):
    with Site(temporal_address, tmp_path) as site:
        arguments = worker_command(temporal_address, "--task-queue", site.queue)[3:]
        worker = subprocess.Popen([sys.executable, "-c", AS_ON_WINDOWS, *arguments], cwd=tmp_path)
        site.workers.append(worker)
        assert site.temporal.wait(site.start("ok"), timeout=60).final_result == "ok"
        worker.send_signal(number)
        assert worker.wait(PATIENCE) == 0
