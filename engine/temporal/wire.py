"""What passes between client, workflow and activities. Histories hold these, so a field is never
renamed, and a new one has a default."""

import json
from collections.abc import Sequence
from typing import Any, Literal

import attrs
from attrs import field, frozen
from temporalio.api.common.v1 import Payload
from temporalio.converter import DataConverter, PayloadConverter

from toolstate.engine.core.inputs import Input
from toolstate.engine.core.resuming import Stage
from toolstate.engine.journal.codec import from_fields, to_fields
from toolstate.engine.journal.migration import migrate
from toolstate.states import events as ev
from toolstate.states.messages import Image
from toolstate.states.progress import RunData
from toolstate.states.values import dumps, encode

WORKFLOW = "toolstate"
# Histories tag a segment's payload with this. Under any other tag, a client of an earlier release
# would pass over new segments, and take a stale state for the present one.
_SEGMENT = b"Batch"

# Temporal allows 2 MB in a payload, and 50 MB and 51,200 events in a history.
MAX_EVENT = 1_000_000  # An event may take this many bytes as JSON.
FULL_SEGMENT = 500_000  # A segment of this many bytes takes no further event.
MAX_RUN = 16_000_000  # All events may take this many bytes, since each new history copies them.
HISTORY_GROWTH = 8_000_000  # The workflow continues as new once it has gained this many bytes,
HISTORY_LENGTH = 4_000  # or once it has this many of Temporal's events.
LONGEST_TIMER = 1e9  # A timer of many more seconds would leave the workflow stuck.

Fields = dict[str, Any]  # These spell an event as the journal's codec does, or another record.
Key = int | str  # This is a call's index, or within a nested run its whole key, as in "3.0".


@frozen
class Launch:
    """The workflow's input. Without `started`, it continues an earlier execution."""

    keep_open: float
    started: Fields | None = None
    blocked: Fields | None = None
    caller: Fields = field(factory=dict)  # This is the client's span.
    inbox: list[Fields] = field(factory=list)  # The earlier execution left these Resumptions.
    offered: Fields | None = None  # It had begun to take this one.


@frozen
class Resumption:
    """A client's input, as an update or a signal. An empty one takes the run up after a crash."""

    prompted: Fields | None = None
    decided: list[Fields] = field(factory=list)
    caller: Fields = field(factory=dict)
    keep: bool = False
    signalled: Fields | None = None
    interrupted: Fields | None = None  # An operator cancels the run, or moves it.
    ticket: str = ""  # The client finds out by this id what has become of its input.
    sent: float | None = None  # This is in seconds since the epoch.


@frozen(kw_only=True)
class Cue:
    """What has happened since the last segment. At most one thing has."""

    started: Fields | None = None
    caller: Fields = field(factory=dict)  # This goes with `started`.
    resumption: Fields | None = None
    ended: tuple[Key, Fields] | None = None
    waited: bool = False  # The delay before a retry is over.
    woken: bool = False  # The time in `wake_at` has come.
    halt: str | None = None  # The run is to stop where it is, for this reason.


@frozen(kw_only=True)
class Segment:
    """The run's next events from number `first` on, and what is due after them."""

    first: int
    records: list[Fields]
    due: Literal["decide", "ask", "collect", "wait", "offer", "copy", "rest"]
    running: list[Key] = field(factory=list)
    seconds: float = 0.0  # A "wait" lasts this long.
    relay: Fields | None = None  # The next worker needs this to go on with the same spans.

    # The fields of this group are about the input that the run is taking, or has just dealt with.
    ticket: str = ""
    stage: Stage | None = None  # The input is not taken yet, and must be offered again.
    refusal: tuple[str, str] | None = None  # These are the name of the error's class, and its text.

    # The fields of this group are about a run at rest.
    finished: bool = False  # The run is done or exhausted, and waits for nothing.
    wake_at: float | None = None  # A timer is due then, in seconds since the epoch.
    error: str | None = None  # This error has interrupted the run.
    error_type: str = ""
    model_failed: bool = False  # Histories of formats 1 and 2 have this in place of `error_type`.


@frozen
class Order:
    """Try call `index`, which was running once the run had `events` events."""

    index: Key
    events: int


@frozen
class Landing:
    outcome: Fields  # It is empty if the try does not count.
    blocked: Fields | None = None  # Later calls get this outcome, as this one could not be stopped.


@frozen
class Page:
    """The events of an earlier execution, from number `first` on."""

    execution: str
    first: int


def resumption_of(given: Input) -> Resumption:
    return Resumption(
        prompted=to_fields(ev.Prompted(given.message)) if given.message else None,
        decided=[to_fields(ev.Decided(str(id), 0, it)) for id, it in given.decisions.items()],
        keep=given.keep,
        signalled=to_fields(given.signal) if given.signal else None,
        interrupted=to_fields(ev.Interrupted(given.order)) if given.order else None,
    )


def input_of(sent: Resumption) -> Input:
    def read(type: str, fields: Fields | None) -> Any:
        return None if fields is None else from_fields(type, fields)

    prompted, interrupted = read("prompted", sent.prompted), read("interrupted", sent.interrupted)
    decided = [read("decided", each) for each in sent.decided]
    return Input(
        prompted.message if prompted else None,
        {each.id: each.decision for each in decided},
        sent.keep,
        read("signalled", sent.signalled),
        interrupted.cause if interrupted else None,
    )


def fields_of(record: Any) -> Fields:
    return attrs.asdict(record, recurse=False)


def key_of(within: ev.Within, index: int) -> Key:
    return ".".join(map(str, (*within, index))) if within else index


def key_from(key: Key) -> ev.Within:
    return tuple(map(int, str(key).split(".")))


def outcome_fields(outcome: ev.Outcome | None) -> Fields:
    return attrs.asdict(outcome) if outcome else {}


def outcome_from(fields: Fields, key: ev.Within, run: RunData) -> ev.Outcome | None:
    """The outcome of call `key`, which a worker of an earlier release may have sent."""
    if not fields:
        return None
    given = {name: value for name, value in fields.items() if value is not None}
    _, ended = migrate("call_ended", {"within": key[:-1], "index": key[-1], "outcome": given}, run)
    images = tuple(Image(**each) for each in given.get("images", ()))
    return ev.Outcome(**{**ended["outcome"], "images": images})


def too_large(excess: str, *, writes: bool) -> ev.Outcome:
    error = f"The tool ran, but its result is {excess}. Do not run it again."
    return ev.Outcome(error=error, error_type="TooLarge", in_doubt=writes, lossy=True)


def excess(data: Any, limit: int = MAX_EVENT) -> str | None:
    """Words for an error, if `data` cannot be sent."""
    size = len(encode(data))
    return f"too large for Temporal: {size:,} bytes, over {limit:,}" if size > limit else None


def segment_in(payload: Payload) -> Segment | None:
    is_one = payload.metadata.get("type") == _SEGMENT
    return Segment(**json.loads(payload.data)) if is_one else None


def _tag(value: Any) -> bytes:
    return _SEGMENT if isinstance(value, Segment) else type(value).__name__.encode()


class _Json(PayloadConverter):
    """Temporal's own converter sorts keys, which would change what the model and tools are sent."""

    def to_payloads(self, values: Sequence[Any]) -> list[Payload]:
        return [
            Payload(
                metadata={"encoding": b"json/plain", "type": _tag(value)},
                data=dumps(fields_of(value) if attrs.has(type(value)) else value).encode(
                    "utf-8",
                    "surrogatepass",  # As escapes, two lone surrogates could read as a pair.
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
