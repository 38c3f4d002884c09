"""Lifting the records of formats 1 and 2 to format 3, as they are read.

Each old record becomes exactly one new one, so a run's events keep their numbers, and the journal
itself is never rewritten. A record that has been lifted already comes back as it is.
"""

from typing import Any

from toolstate.states.nesting import run_at
from toolstate.states.progress import RunData, open_call, progress

_DECIDERS = {"enter": "phase", "prompt": "prompt", "routine": "routine"}
# Those formats retried only Python's own errors of time and transport, and so marked no others.
_UNCERTAIN = ("Timeout", "ConnectionError", "ReadError", "WriteError", "ProtocolError", "URLError")


def migrate(type: str, data: dict[str, Any], run: RunData) -> tuple[str, dict[str, Any]]:
    """The type and the data of an old record. `run` is the fold of the records before it."""
    match type, data:
        case "replied", {"reply": dict(reply)}:
            return _reply(data, reply)
        case "stayed", {"error": str()} if data.get("index") is None:
            return type, data | {"cause": "answer"}
        case "call_ended", {"outcome": {"error": str()} as outcome, "index": int(index)}:
            open = open_call(_run_of(data, run), index)
            in_doubt = open is not None and open.writes and _is_in_doubt(outcome)
            return type, data | {"outcome": {"in_doubt": in_doubt} | outcome}
        case "paused", {"pending": {"index": int(index), "reason": str()} as pending}:
            return type, data | _pause(pending, index, _run_of(data, run))
    return type, data


def _reply(data: dict[str, Any], reply: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """What code had decided was recorded as if a model had replied with it."""
    by = _DECIDERS.get(data.get("origin", "model"))
    is_usable = not data.get("rejection") and reply.get("stop_reason") in (None, "tool_use")
    if data.get("guided") and reply.get("usage") == {} and is_usable:
        by = "guided"
    if by is None:
        return "replied", data
    kept = {name: data[name] for name in ("within", "output", "next_phase") if name in data}
    parts = reply.get("parts", [])
    if calls := [part for part in parts if part["type"] == "call"]:
        return "issued", kept | {"calls": calls, "by": by}
    return "said", kept | {"text": "".join(part.get("text", "") for part in parts), "by": by}


def _is_in_doubt(outcome: dict[str, Any]) -> bool:
    """Every failure of a write was in doubt, but for a plain error that the tool had raised."""
    kind = outcome.get("error_type") or ""
    if "detail" not in outcome:
        return kind != "NotStarted"
    return bool(outcome.get("recoverable") or outcome.get("note") or kind.endswith(_UNCERTAIN))


def _pause(pending: dict[str, Any], index: int, run: RunData) -> dict[str, Any]:
    open, setup = open_call(run, index), progress(run).configured
    reads = [spec.name for spec in setup.specs if spec.read_only] if setup else []
    if pending["reason"] == "question" or pending.get("tool") in reads:
        return {"effect": "read"}
    if open and open.attempts and open.effect == "write":
        # Format 1 asked for another try of a write as it did for the first.
        tries = {"reason": "unknown_outcome", "attempts": open.attempts, "error": open.error}
        return {"pending": pending | tries}
    return {}


def _run_of(data: dict[str, Any], run: RunData) -> RunData:
    return run_at(run, data.get("within", ()))
