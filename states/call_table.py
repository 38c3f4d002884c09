"""The life of one call: which status may follow which."""

from typing import Literal

# lost: it was running when the process died. failed: it waits to pass through `retrying`.
CallStatus = Literal["waiting", "running", "lost", "failed", "paused", "ended"]
CallTrigger = Literal[
    "start", "finish", "fail", "retry", "crash", "pause", "approve", "settle", "refuse", "add"
]

# Each trigger, with the statuses that allow it and the status that it leads to.
CALL_TABLE: dict[CallTrigger, tuple[tuple[CallStatus, ...], CallStatus]] = {
    "start": (("waiting", "lost"), "running"),
    "finish": (("running",), "ended"),
    "fail": (("running",), "failed"),
    "retry": (("failed",), "waiting"),
    "crash": (("running",), "lost"),
    "pause": (("waiting", "lost"), "paused"),
    "approve": (("paused",), "waiting"),
    "settle": (("paused",), "ended"),
    "refuse": (("waiting", "lost", "failed", "paused"), "ended"),
    "add": (("waiting",), "ended"),
}


def allows(status: CallStatus, trigger: CallTrigger) -> bool:
    return status in CALL_TABLE[trigger][0]
