"""The life of one call: which status may follow which."""

from typing import Literal

# A call is lost if no one knows what became of its last try, as when the process died under it.
# It is failed while it waits to pass through `retrying`, and nested while it is a routine or a
# sub-agent whose own run is under way.
CallStatus = Literal["waiting", "running", "nested", "lost", "failed", "paused", "ended"]
CallTrigger = Literal[
    "start",
    "descend",
    "finish",
    "fail",
    "retry",
    "withdraw",
    "crash",
    "pause",
    "approve",
    "settle",
    "refuse",
    "answer",
    "reopen",
    "doubt",
]

# Each trigger, with the statuses that allow it and the status that it leads to.
CALL_TABLE: dict[CallTrigger, tuple[tuple[CallStatus, ...], CallStatus]] = {
    "start": (("waiting", "lost"), "running"),
    "descend": (("waiting", "lost"), "nested"),
    "finish": (("running", "nested"), "ended"),
    "fail": (("running", "nested"), "failed"),
    "retry": (("failed",), "waiting"),
    "withdraw": (("running",), "waiting"),
    "crash": (("running",), "lost"),
    "pause": (("waiting", "lost", "paused"), "paused"),
    "approve": (("paused",), "waiting"),
    "settle": (("paused",), "ended"),
    "refuse": (("waiting", "lost", "failed", "paused", "nested"), "ended"),
    "answer": (("waiting", "lost"), "ended"),
    "reopen": (("ended",), "waiting"),
    "doubt": (("running", "nested", "ended"), "lost"),
}


def allows(status: CallStatus, trigger: CallTrigger) -> bool:
    return status in CALL_TABLE[trigger][0]
