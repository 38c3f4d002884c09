"""From what a tool raised to what is recorded."""

import traceback

from toolstate.states.events import CallEffect, Outcome
from toolstate.states.values import brief
from toolstate.tools.retry import Retry


def failure_of(error: Exception, effect: CallEffect, retry: Retry) -> Outcome:
    recoverable = isinstance(error, (TimeoutError, ConnectionError, *retry.on))
    if not recoverable and effect != "write":
        import httpx

        recoverable = isinstance(error, httpx.TransportError)
    note = None
    if effect == "write" and recoverable:
        # A broken pipe is often the tool's own print, after its work was done.
        recoverable = retry.writes and not isinstance(error, BrokenPipeError)
        if not recoverable or isinstance(error, TimeoutError):
            note = "It may have taken effect."
    kind = type(error).__name__
    try:
        text = str(error).strip()
    except Exception:
        text = ""
    # An error may quote another program's traceback, whose last line says what happened.
    if "Traceback (most recent call last)" in text:
        text = text.splitlines()[-1]
    detail = brief("".join(traceback.format_exception(error)), 100_000)
    return Outcome(None, brief(text or kind, 500), kind, recoverable, detail, note)
