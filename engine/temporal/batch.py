"""The runs of a batch on Temporal's workers, and the folder by which a second call finds them."""

import asyncio
import copy
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol

from toolstate.engine.batch.folder import TEMPORAL_MARK
from toolstate.engine.batch.results import Assignment, stopped_by_outage
from toolstate.engine.drivers.running_calls import in_thread
from toolstate.engine.journal.copying import save
from toolstate.engine.journal.reading import load
from toolstate.engine.requests.prompt import Prompt, to_messages
from toolstate.states.errors import JournalError, UsageError
from toolstate.states.progress import new_id
from toolstate.states.run import OrchestrationState
from toolstate.states.table import State


class Client(Protocol):
    _stopped: threading.Event

    def start(self, prompt: Prompt, *, id: str | None = None) -> str: ...
    def load(self, run: str) -> OrchestrationState: ...
    def wait(self, run: str) -> OrchestrationState: ...
    def _go_on(self, run: str) -> OrchestrationState: ...


class OnWorkers:
    """The `Site` of a batch on Temporal. Stopping ends our waits, and the runs themselves go on."""

    def __init__(self, client: Client, deps: Any) -> None:
        if deps is not None:
            raise UsageError("deps cannot travel to a worker: give each worker --deps MODULE:NAME")
        self._client = copy.copy(client)
        self._client._stopped = threading.Event()

    def carry_out(self, assignment: Assignment) -> None:
        prompt, journal = assignment.prompt, assignment.journal
        if journal is None:
            assignment.run = self._client.wait(self._client.start(prompt))
        elif journal.exists() and journal.stat().st_size:
            run = _checked(load(journal), prompt, journal)
            if not _is_over(run):
                raise JournalError(f"{journal} holds a run that an Engine began: resume it there")
            assignment.run, assignment.reused = run, True
        else:
            assignment.run = self._journalled(prompt, journal)

    async def acarry_out(self, assignment: Assignment) -> None:
        await asyncio.wrap_future(in_thread(self.carry_out, assignment))

    def stop(self) -> None:
        self._client._stopped.set()

    def _journalled(self, prompt: Prompt, journal: Path) -> OrchestrationState:
        """A run has its journal only once it is over, so that no Engine takes up an open one."""
        client, id = self._client, f"{_name_of_batch(journal.parent)}-{journal.stem}"
        # Temporal forgets a run in time, and this mark keeps it from being started afresh then.
        started = journal.with_suffix(".started")
        if started.exists():
            _checked(client.load(id), prompt, started)
            run = client._go_on(id)
        else:
            with suppress(JournalError):  # A crash may have come between a start and its mark.
                client.start(prompt, id=id)
            started.write_text(f"{id}\n")
            run = _checked(client.wait(id), prompt, started)
        if _is_over(run):
            partial = journal.with_suffix(f".{new_id()}.part")
            save(run, partial)
            partial.replace(journal)
            started.unlink(missing_ok=True)
        return run


def _name_of_batch(folder: Path) -> str:
    """The ids of a batch's runs on Temporal begin with this name."""
    path = folder / TEMPORAL_MARK
    try:
        with path.open("a+") as file:  # If several write at once, the first line counts for all.
            if not file.tell():
                print(new_id(), file=file, flush=True)
            file.seek(0)
            return file.readline().strip()
    except OSError as error:
        raise JournalError(f"cannot write {path}: {error.strerror}") from None


def _checked(run: OrchestrationState, prompt: Prompt, place: Path) -> OrchestrationState:
    if run.events and run.events[0]["messages"] != to_messages(prompt):
        raise JournalError(f"{place} is for a run with a different prompt")
    return run


def _is_over(run: OrchestrationState) -> bool:
    return run.state in (State.DONE, State.EXHAUSTED) and not stopped_by_outage(run)
