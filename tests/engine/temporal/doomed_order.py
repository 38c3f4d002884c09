"""examples/order.py for a worker that is about to be killed.

A run's id ends in a number n. While the file `doomed` exists, the run hangs at its nth moment. A
moment is an event, or the instant after a tool has done its work.
"""

import runpy
import time
from datetime import timedelta
from pathlib import Path

from desk import trace


class Day(timedelta):
    """A single day passes at once, and several last as long as ever."""

    def __rmul__(self, count):
        return timedelta(days=count)


def moment(id):
    if trace("moments", id) == int(id.rpartition("-")[2]) and Path("doomed").exists():
        trace("hung", id)
        time.sleep(600)


def printed(line):
    what, id, *_ = line.split()
    trace(what, id)
    moment(id)


example = runpy.run_path(str(Path(__file__).parents[3] / "examples/order.py"))
example["payment"].__globals__.update(DAY=Day(seconds=0.2), print=printed)
engine = example["engine"].replace(on_event=lambda event: moment(event.run_id))
