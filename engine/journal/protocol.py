"""What the engine needs of a place that keeps a run."""

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol, runtime_checkable

from toolstate.states.errors import JournalError
from toolstate.states.run import OrchestrationState


@runtime_checkable
class Journal(Protocol):
    """Keeps one run as a list of JSON objects. Every failure is a JournalError."""

    def read(self) -> Sequence[dict[str, Any]]:
        """Every record so far, in order."""

    def append(self, records: Sequence[dict[str, Any]], expected: int, *, durable: bool) -> None:
        """Add all of `records` or none, provided that exactly `expected` are there already.

        With `durable`, return only once the whole journal would survive a loss of power.
        """

    def lock(self) -> AbstractContextManager[object]:
        """Shut other writers out, or fail at once. The lock dies with its process."""


JournalLike = Journal | str | os.PathLike[str]


class Ending(NamedTuple):
    """Enough of a journal to tell whether a state is current."""

    header: Any
    last: Any
    length: int


class Seekable(ABC):
    """One of our own journals, which finds its ending without reading the whole."""

    @abstractmethod
    def ending(self) -> Ending | None:
        """The caller holds the lock. The answer is None if only a `read` can tell."""


class Indexed(Seekable):
    """A journal in a store, which keeps an index of where each of its runs stands."""

    id: str

    @abstractmethod
    def write(
        self,
        records: Sequence[dict[str, Any]],
        expected: int,
        run: OrchestrationState,
        engine: str,
        *,
        durable: bool,
    ) -> None:
        """Do what `append` does, and index `run` as under way in the same transaction.

        `engine` is the name of the engine that is writing, which a run's first event does not hold.
        """

    @abstractmethod
    def rest(self, run: OrchestrationState) -> None:
        """Index `run` as having nothing more to do for now."""


class InUse(JournalError):
    """Another writer holds the journal's lock."""


def in_use(journal: object) -> InUse:
    return InUse(f"{journal} is locked by another writer: try again when that one is done")
