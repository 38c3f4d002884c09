"""New journals made from a run that has already happened."""

from collections.abc import Iterator, Sequence
from typing import Any

from attrs import evolve

from toolstate.engine.journal.codec import to_record
from toolstate.engine.journal.protocol import JournalLike
from toolstate.engine.journal.reading import as_journal, load
from toolstate.engine.journal.redaction import Secrets, redacted
from toolstate.engine.journal.writer import Writer
from toolstate.states.errors import UsageError
from toolstate.states.events import VERSION, Event, Forked, Started, Upgraded, stamp
from toolstate.states.fold import apply
from toolstate.states.progress import new_id, progress
from toolstate.states.run import OrchestrationState
from toolstate.states.values import brief


def save(
    run: OrchestrationState | JournalLike, to: JournalLike, *, redact: Secrets = ()
) -> OrchestrationState:
    """Write a state, or copy a journal, to a new journal. Returns the state of the copy.

    Each value or compiled pattern in `redact` is replaced by a placeholder wherever it occurs.
    Such a copy can be replayed, but not resumed.
    """
    events = (run if isinstance(run, OrchestrationState) else load(run)).events
    if not events:
        raise UsageError("this run has not started, so there is nothing to save")
    kept = redacted(events, redact)
    records: Sequence[dict[str, Any]]
    if isinstance(run, OrchestrationState) or kept is not events:
        records = _records(kept)
    else:  # A plain copy of a journal keeps its records as they are, whatever their format.
        records = as_journal(run).read()[: len(events)]
    with Writer(to, create=True) as writer:
        writer.copy(records)
    return load(to)


def fork(path: JournalLike, to: JournalLike, *, at: int) -> OrchestrationState:
    """Start a new run from the first `at` transitions of a journal. Returns its state.

    If the fork comes to a write that the original made after that point, it waits for a person.
    """
    original = load(path)
    if type(at) is not int or not 0 <= at <= len(original.transitions):
        raise UsageError(
            f"{path} has {len(original.transitions)} transitions, so at must be a whole number "
            f"from 0 to that, not {brief(repr(at))}"
        )
    with Writer(to, create=True) as writer:
        run = OrchestrationState(id=writer.run_id or new_id())
        # The calls that the two runs share keep their idempotency keys.
        header, *rest = original.events
        assert isinstance(header, Started)
        for event in (evolve(header, seed=header.seed or original.id), *rest):
            apply(run, evolve(event, run_id=run.id))
            if len(run.transitions) == at:
                break
        for news in _news(original, run):
            apply(run, stamp(news, run.id, run.events[-1].at))
        writer.copy(_records(run.events))
    return load(to)


def _news(original: OrchestrationState, fork: OrchestrationState) -> Iterator[Event]:
    """What the original has written that the fork has no record of."""
    known = {write.place for write in fork.writes if write.outcome != "not_made"}
    ledger = progress(original).ledger.values()
    later = [w for w in ledger if w.outcome != "not_made" and (w.inherited or w.place not in known)]
    if later and progress(fork).version < VERSION:
        yield Upgraded(VERSION)
    if later:
        yield Forked(tuple(later))


def _records(events: Sequence[Event]) -> list[dict[str, Any]]:
    return [to_record(event, seq) for seq, event in enumerate(events)]
