"""What passes between client, workflow and activities. Histories hold these, so a field is never
renamed, and a new one has a default."""

import json
from collections.abc import Sequence
from typing import Any, Literal

import attrs
from attrs import field, frozen
from temporalio.api.common.v1 import Payload
from temporalio.converter import DataConverter, PayloadConverter

from toolstate.states.events import Outcome, Within
from toolstate.states.messages import Image
from toolstate.states.values import dumps, encode

WORKFLOW = "toolstate"
BUSY = "Busy"  # the type of the failure of an update that came while the run was moving

# Temporal allows 2 MB in a payload, and 50 MB and 51,200 events in a history.
MAX_EVENT = 1_000_000  # bytes of JSON
FULL_BATCH = 500_000  # bytes, after which a batch takes no further event
MAX_RUN = 16_000_000  # bytes of all events, which each new history starts with
HISTORY_GROWTH = 8_000_000  # bytes that a history gains before the workflow continues as new
HISTORY_LENGTH = 4_000  # likewise, in Temporal's events

Fields = dict[str, Any]  # an event as the journal's codec spells it, or an Outcome
Key = int | str  # a call's index, or within a nested run its whole key, as in "3.0"


@frozen
class Plan:
    """The workflow's input. Without `started`, it continues an earlier execution."""

    keep_open: float
    started: Fields | None = None
    blocked: Fields | None = None
    caller: Fields = field(factory=dict)  # the client's span


@frozen
class Resumption:
    """The update. An empty one takes the run up as after a crash."""

    prompted: Fields | None = None
    decided: list[Fields] = field(factory=list)
    caller: Fields = field(factory=dict)


@frozen(kw_only=True)
class Cue:
    """What has happened since the last batch. At most one thing has."""

    started: Fields | None = None
    caller: Fields = field(factory=dict)  # with started
    resumption: Fields | None = None  # empty after a crash
    ended: tuple[Key, Fields] | None = None
    waited: bool = False
    halt: str | None = None  # why the run is to stop where it is


@frozen(kw_only=True)
class Batch:
    """The run's next events from number `first` on, and what is due after them."""

    first: int
    records: list[Fields]
    due: Literal["decide", "ask", "collect", "wait", "copy", "rest"]
    running: list[Key] = field(factory=list)
    seconds: float = 0.0  # with wait
    finished: bool = False  # with rest: done or exhausted, so it waits for no one
    error: str | None = None  # with rest: what interrupted the run
    model_failed: bool = False
    relay: Fields | None = None  # what the next worker needs to go on with the same spans


@frozen
class Order:
    """Try call `index`, which was running once the run had `events` events."""

    index: Key
    events: int


@frozen
class Landing:
    outcome: Fields  # empty if the try does not count
    blocked: Fields | None = None  # the outcome of later calls, if this one could not be stopped


@frozen
class Page:
    """The events of an earlier execution, from number `first` on."""

    execution: str
    first: int


def fields_of(record: Any) -> Fields:
    return attrs.asdict(record, recurse=False)


def key_of(within: Within, index: int) -> Key:
    return ".".join(map(str, (*within, index))) if within else index


def key_from(key: Key) -> Within:
    return tuple(map(int, str(key).split(".")))


def outcome_fields(outcome: Outcome | None) -> Fields:
    return attrs.asdict(outcome) if outcome else {}


def outcome_from(fields: Fields) -> Outcome | None:
    if not fields:
        return None
    images = tuple(Image(**each) for each in fields.get("images", ()))
    return Outcome(**{**fields, "images": images})


def too_large(excess: str) -> Outcome:
    error = f"The tool ran, but its result is {excess}. Do not run it again."
    return Outcome(error=error, error_type="TooLarge")


def excess(data: Any, limit: int = MAX_EVENT) -> str | None:
    """Words for an error, if `data` cannot be sent."""
    size = len(encode(data))
    return f"too large for Temporal: {size:,} bytes, over {limit:,}" if size > limit else None


def batch_in(payload: Payload) -> Batch | None:
    return Batch(**json.loads(payload.data)) if payload.metadata.get("type") == b"Batch" else None


class _Json(PayloadConverter):
    """Temporal's own converter sorts keys, which would change what the model and tools are sent."""

    def to_payloads(self, values: Sequence[Any]) -> list[Payload]:
        return [
            Payload(
                metadata={"encoding": b"json/plain", "type": type(value).__name__.encode()},
                data=dumps(fields_of(value) if attrs.has(type(value)) else value).encode(
                    "utf-8",
                    "surrogatepass",  # as escapes, two lone ones could read as a pair
                ),
            )
            for value in values
        ]

    def from_payloads(
        self, payloads: Sequence[Payload], type_hints: list[type] | None = None
    ) -> list[Any]:
        values = [json.loads(payload.data) for payload in payloads]
        for at, kind in enumerate((type_hints or [])[: len(values)]):
            if attrs.has(kind):
                values[at] = kind(**values[at])
        return values


CONVERTER = DataConverter(payload_converter_class=_Json)
