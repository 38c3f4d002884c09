"""The one writer that a journal has at a time."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import Any, Self

from toolstate.engine.journal.codec import to_record
from toolstate.engine.journal.protocol import Indexed, JournalLike
from toolstate.engine.journal.reading import as_journal, failure, length_if_held, read_run
from toolstate.states.errors import JournalError
from toolstate.states.events import Event, Issued, Transitioned
from toolstate.states.run import OrchestrationState
from toolstate.states.table import Trigger


class Writer:
    """Holds the lock while it is entered. Call `load` or `catch_up` before the first write."""

    def __init__(self, journal: JournalLike, *, create: bool, engine: str = "") -> None:
        self.journal = as_journal(journal, create=create)
        self.name = str(self.journal)
        self._indexed = self.journal if isinstance(self.journal, Indexed) else None
        self._engine = engine
        self._count = 0
        self._ahead: OrchestrationState | None = None  # This run has events that were held back.
        self._lock = ExitStack()

    def __enter__(self) -> Self:
        try:
            self._lock.enter_context(self.journal.lock())
        except Exception as error:
            raise failure(self.journal, "open", error) from error.__cause__
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock, suppress(JournalError):
            self._write_what_was_held_back()

    @property
    def run_id(self) -> str | None:
        """The id that a new run takes from its store. A file gives none."""
        return self._indexed.id if self._indexed else None

    def load(self) -> OrchestrationState | None:
        """None if the journal is empty."""
        run = read_run(self.journal)
        self._count = len(run.events) if run else 0
        return run

    def catch_up(self, run: OrchestrationState) -> None:
        """Check that `run` continues the journal, and write what only `run` has."""
        if length := length_if_held(self.journal, run):
            self._count = length
        else:
            self._compare(run)
        if unsaved := run.events[self._count :]:
            self.write(unsaved, run, durable=True)

    def _compare(self, run: OrchestrationState) -> None:
        recorded = self.load()
        if recorded is None or recorded.id != run.id:
            raise JournalError(f"{self.name} no longer holds the run {run.id}")
        if run.events[: self._count] != recorded.events:
            behind = run.events == recorded.events[: len(run.events)]
            raise JournalError(
                f"this state {'has fallen behind' if behind else 'differs from'} {self.name}: "
                "resume from the journal, or fork it to go on from an earlier point"
            )

    def write(self, events: Sequence[Event], run: OrchestrationState, *, durable: bool) -> None:
        """Add `events` to the journal. `run` is the state after them."""
        if self._indexed and not durable and all(map(_can_wait, events)):
            self._ahead = run
        else:
            self._append(run, durable)

    def rest(self, run: OrchestrationState) -> None:
        """Say that `run` has nothing more to do for now, so that its store leaves it alone."""
        if self._indexed:
            self._write_what_was_held_back()
            self._indexed.rest(run)

    def _write_what_was_held_back(self) -> None:
        if self._ahead is not None:
            self._append(self._ahead, False)

    def _append(self, run: OrchestrationState, durable: bool) -> None:
        self._ahead = None
        try:
            unsaved = enumerate(run.events[self._count :], self._count)
            records = [to_record(event, seq) for seq, event in unsaved]
            if self._indexed:
                self._indexed.write(records, self._count, run, self._engine, durable=durable)
            else:
                self.journal.append(records, self._count, durable=durable)
        except Exception as error:
            raise failure(self.journal, "write to", error) from error.__cause__
        self._count += len(records)

    def copy(self, records: Sequence[dict[str, Any]]) -> None:
        """Fill an empty journal. A store judges by `records` whether their run stopped part-way."""
        if self.load():
            raise JournalError(f"{self.name} already holds a run: choose a new journal")
        try:
            self.journal.append(records, 0, durable=True)
        except Exception as error:
            raise failure(self.journal, "write to", error) from error.__cause__
        self._count = len(records)


def _can_wait(event: Event) -> bool:
    """Whether the event can share the transaction of the next one, which halves a step's commits.

    Such an event starts nothing, and a resumed run would derive it again from those before it.
    """
    if isinstance(event, Transitioned):
        return bool(event.within) and event.trigger is Trigger.TOOLS_FINISHED
    return isinstance(event, Issued) and event.by == "routine"
