"""Events as the JSON objects of a journal, and back."""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, get_args

import attrs
import cattrs
from cattrs.gen import make_dict_unstructure_fn, override

from toolstate.engine.journal.migration import migrate
from toolstate.states.errors import BadValue
from toolstate.states.events import VERSION, Decision, Event, Started, stamp
from toolstate.states.messages import Part
from toolstate.states.plans import Node
from toolstate.states.progress import RunData, progress
from toolstate.states.table import Trigger
from toolstate.states.values import MAX_DEPTH, brief, dumps, loads

FORMAT = "toolstate-journal"
MAX_NESTING = 2 * MAX_DEPTH  # a reference can put one deep value inside another

# JSON reads two lone surrogates that happen to make a pair as one character, so a record keeps
# them apart with one more spacer than the text had there.
_SPACER = "\u2060"
_HALVES = re.compile(f"[\ud800-\udbff]{_SPACER}*(?=[\udc00-\udfff])")


def to_record(event: Event, seq: int) -> dict[str, Any]:
    """Event number `seq` of its run. The record shares its JSON data with the event."""
    time = datetime.fromtimestamp(event.at, UTC).isoformat(timespec="microseconds")
    record = {"seq": seq, "type": event.type, "time": time, "data": to_fields(event)}
    if not (text := dumps(record["data"])).isascii() and _HALVES.search(text):
        record |= {"data": loads(_HALVES.sub(rf"\g<0>{_SPACER}", text)), "spaced": True}
    if isinstance(event, Started) and not event.within:
        return {"format": FORMAT, "version": VERSION, "run_id": event.run_id, **record}
    return record


def from_record(record: Any, run: RunData) -> Event:
    """The event that follows those of `run`, whatever its format. Raises BadValue."""
    try:
        run_id = run.id
        type, fields = record["type"], record["data"]
        if record.get("spaced") is True:
            fields = loads(_HALVES.sub(lambda found: found[0].removesuffix(_SPACER), dumps(fields)))
        if progress(run).version < VERSION:
            type, fields = migrate(type, fields, run)
        event = from_fields(type, fields)
        if isinstance(event, Started) and not event.within:
            run_id = _exactly(record["run_id"], str)
            event = attrs.evolve(event, version=min(event.version, record["version"]))
        time = datetime.fromisoformat(record["time"])
        if time.tzinfo is None:
            raise ValueError("its time has no zone")
        return stamp(event, run_id, time.astimezone(UTC).timestamp())
    except KeyError as error:
        raise BadValue(f"it has no {error}") from None
    except (TypeError, AttributeError, ValueError, OverflowError, RecursionError) as error:
        raise BadValue(brief(str(error), 300)) from None


def to_fields(event: Event) -> dict[str, Any]:
    """The `data` of an event's record."""
    fields: dict[str, Any] = _converter.unstructure(event)
    return fields


def from_fields(type: object, fields: object) -> Event:
    """The event that has this `type` and `data`, not yet stamped. Raises BadValue."""
    if not isinstance(type, str) or type not in _EVENTS:
        raise BadValue(f"unknown event type {brief(repr(type))}: a newer toolstate may know it")
    try:
        event: Event = _converter.structure(fields, _EVENTS[type])
    except (cattrs.BaseValidationError, ValueError) as error:
        causes = cattrs.transform_error(error, "data", _cause)
        raise BadValue(f"bad {type} event: {causes[0]}") from None
    return event


def _cause(error: BaseException, _: object) -> str:
    return "a field is missing" if isinstance(error, KeyError) else str(error)


def _exactly(value: Any, kind: type) -> Any:
    if type(value) is not kind:
        raise ValueError(f"expected {kind.__name__}, found {type(value).__name__}")
    return value


def _number(value: Any, _: object) -> float:
    return float(value if type(value) is int else _exactly(value, float))


def _json(value: Any, _: object = None) -> Any:
    level = [value]
    for _ in range(MAX_NESTING):
        level = [
            item
            for holder in level
            if isinstance(holder, dict | list)
            for item in (holder.values() if isinstance(holder, dict) else holder)
        ]
        if not level:
            return value
    raise ValueError(f"nested more than {MAX_NESTING} levels deep")


def _by_tag(union: Any) -> dict[str, Any]:
    return {attrs.fields(member).type.default: member for member in get_args(union)}


def _tagged(union: Any) -> Callable[[Any, Any], Any]:
    members = _by_tag(union)

    def structure(value: Any, _: object) -> Any:
        tag = _exactly(_exactly(value, dict)["type"], str)
        if tag not in members:
            raise ValueError(f"unknown type {brief(tag)!r}: a newer toolstate may know it")
        return _converter.structure(value, members[tag])

    return structure


def _record_reader(cls: Any) -> Callable[[Any, Any], Any]:
    structure = _converter.gen_structure_attrs_fromdict(cls)
    return lambda value, _: structure(_exactly(value, dict), cls)


def _record_writer(cls: Any) -> Callable[[Any], Any]:
    special: dict[str, Any] = {"type": override(omit_if_default=False)}
    if cls in _EVENTS.values():
        special = {name: override(omit=True) for name in ("type", "at", "run_id")}
    return make_dict_unstructure_fn(cls, _converter, _cattrs_omit_if_default=True, **special)


def _tuple_reader(kind: Any) -> Callable[[Any, Any], Any]:
    item, _ = get_args(kind)
    structure = _converter.structure  # which finds the hook late, as a Result holds Results
    return lambda value, _: tuple([structure(each, item) for each in _exactly(value, list)])


def _is_tuple(kind: Any) -> bool:
    return getattr(kind, "__origin__", None) is tuple


_EVENTS = _by_tag(Event)

# By default cattrs would read "false" as True, 3.7 as 3, and a string as a list of letters.
_converter = cattrs.Converter(unstruct_collection_overrides={tuple: list})
for _kind in (str, int, bool):
    _converter.register_structure_hook(_kind, _exactly)
_converter.register_structure_hook(float, _number)
_converter.register_structure_hook(Trigger, lambda value, _: Trigger(value))
_converter.register_structure_hook_func(lambda kind: kind is Any, _json)
_converter.register_structure_hook_func(
    lambda kind: kind == dict[str, Any], lambda value, _: _json(_exactly(value, dict))
)
_converter.register_structure_hook_factory(_is_tuple, _tuple_reader)
_converter.register_structure_hook_factory(attrs.has, _record_reader)
_converter.register_structure_hook(Part, _tagged(Part))
_converter.register_structure_hook(Node, _tagged(Node))
_converter.register_structure_hook(Decision, _tagged(Decision))
_converter.register_unstructure_hook_factory(attrs.has, _record_writer)
_converter.register_unstructure_hook_func(lambda kind: kind in (Any, dict[str, Any]), lambda v: v)
