"""Which calls of a run may need a person, as its records tell it without being folded."""

from collections.abc import Iterable
from typing import Any

# A call's key is the indexes of the calls that it is nested in, and then its own.
Unsettled = dict[tuple[int, ...], int]


def unsettled_after(known: Unsettled, records: Iterable[tuple[int, Any]]) -> Unsettled:
    """Each call that is paused, or is a write in flight, with the seq of its record."""
    calls = dict(known)
    for seq, record in records:
        match record:
            case {"type": "paused", "data": {"pending": {"index": index}} as data}:
                calls[*data.get("within", ()), index] = seq
            case {"type": "call_started", "data": {"index": index, "effect": "write"} as data}:
                calls[*data.get("within", ()), index] = seq
            case {"type": "decided" | "call_withdrawn", "data": {"index": index} as data}:
                calls.pop((*data.get("within", ()), index), None)
            case {"type": "call_ended" | "call_refused", "data": {"index": index} as data}:
                key = (*data.get("within", ()), index)
                calls.pop(key, None)
                if not data.get("will_retry"):  # whatever was nested in it ends with it
                    calls = {each: at for each, at in calls.items() if each[: len(key)] != key}
    return calls
