"""From a journal's records to a run."""

import os
from collections.abc import Sequence
from typing import Any

from toolstate.engine.journal.codec import FORMAT, from_record
from toolstate.engine.journal.file import FileJournal
from toolstate.engine.journal.protocol import Ending, Journal, JournalLike, Seekable
from toolstate.states.errors import BadValue, IllegalEvent, JournalError, UsageError
from toolstate.states.events import VERSION, ResultAdded
from toolstate.states.fold import apply
from toolstate.states.progress import progress
from toolstate.states.run import OrchestrationState
from toolstate.states.values import brief


def load(path: JournalLike) -> OrchestrationState:
    """The state that a journal holds. Needs no model, no tools and no lock."""
    journal = as_journal(path)
    if (run := read_run(journal)) is None:
        raise JournalError(f"{journal} holds no run: none has been started in it")
    return run


def as_journal(place: JournalLike, *, create: bool = False) -> Journal:
    if isinstance(place, str | os.PathLike):
        return FileJournal(place, create=create)
    if isinstance(place, FileJournal):  # A state remembers the journal that it came from.
        return place.reopened()
    if not isinstance(place, Journal):
        raise UsageError(f"a journal is a path or a Journal, not {brief(repr(place))}")
    return place


def read_run(journal: Journal) -> OrchestrationState | None:
    """None if the journal is empty."""
    try:
        records = journal.read()
    except Exception as error:
        raise failure(journal, "read", error) from error.__cause__
    if not records:
        return None
    run = _fold(records, journal)
    progress(run).journal = journal
    return run


def length_if_held(journal: Journal, run: OrchestrationState) -> int | None:
    """The length of a locked journal that ends in an event of `run`. None if in any doubt.

    An event's time, in microseconds, tells it from that of a state that took another way.
    """
    try:
        ending = journal.ending() if isinstance(journal, Seekable) else _read_ending(journal)
    except Exception as error:
        raise failure(journal, "read", error) from error.__cause__
    if ending is None or not 0 < ending.length <= len(run.events):
        return None
    event = run.events[ending.length - 1]
    if isinstance(event, ResultAdded):  # Such an event has no time of its own.
        return None
    try:
        ends = from_record(ending.header, run), from_record(ending.last, run)
    except BadValue:
        return None
    return ending.length if ends == (run.events[0], event) else None


def _read_ending(journal: Journal) -> Ending | None:
    records = journal.read()
    return Ending(records[0], records[-1], len(records)) if records else None


def _fold(records: Sequence[Any], source: object) -> OrchestrationState:
    """The run that one or more records hold. Errors name `source`."""
    _check_header(records[0], source)
    run = OrchestrationState()
    for seq, record in enumerate(records):
        try:
            if not isinstance(record, dict):
                raise BadValue("it is not a JSON object")
            if (found := record.get("seq")) != seq:
                raise BadValue(f"its seq is {brief(repr(found))} where event {seq} is due")
            event = from_record(record, run)
            apply(run, event)
            run.id = event.run_id
        except (BadValue, IllegalEvent) as error:
            place = f"event {seq}"
            if isinstance(source, FileJournal):
                place = f"line {source.line_of(seq)}"
            raise JournalError(f"{source}, {place}: {error}") from None
    return run


def failure(journal: JournalLike, verb: str, error: Exception) -> JournalError:
    """Whatever a store raises, as an error of ours that names it."""
    if isinstance(error, JournalError):
        return error
    cause = getattr(error, "strerror", None) or f"{type(error).__name__}: {error}"
    return JournalError(f"cannot {verb} {journal}: {cause}")


def _check_header(header: Any, source: object) -> None:
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        raise JournalError(f"{source} is not a toolstate journal: it does not start with a header")
    version = header.get("version")
    if type(version) is not int or not 1 <= version <= VERSION:
        newer = type(version) is int and version > VERSION
        raise JournalError(
            f"{source} has format version {brief(repr(version))}, and this toolstate reads "
            f"versions 1 to {VERSION}{': upgrade it to read the newer format' if newer else ''}"
        )
