"""New journals made from a run that has already happened."""

from attrs import evolve

from toolstate.engine.journal.protocol import JournalLike
from toolstate.engine.journal.reading import load
from toolstate.engine.journal.redaction import Secrets, redacted
from toolstate.engine.journal.writer import Writer
from toolstate.states.errors import UsageError
from toolstate.states.fold import apply
from toolstate.states.run import OrchestrationState, new_id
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
    with Writer(to, create=True) as writer:
        writer.copy(kept)
    return load(to)


def fork(path: JournalLike, to: JournalLike, *, at: int) -> OrchestrationState:
    """Start a new run from the first `at` transitions of a journal. Returns its state.

    A write that the original made after that point can run again in the fork.
    """
    original = load(path)
    if type(at) is not int or not 0 <= at <= len(original.transitions):
        raise UsageError(
            f"{path} has {len(original.transitions)} transitions, so at must be a whole number "
            f"from 0 to that, not {brief(repr(at))}"
        )
    with Writer(to, create=True) as writer:
        run = OrchestrationState(id=writer.run_id or new_id())
        for event in original.events:
            apply(run, evolve(event, run_id=run.id))
            if len(run.transitions) == at:
                break
        writer.copy(run.events)
    return load(to)
