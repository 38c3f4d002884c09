"""The runs of a batch on Temporal's workers, and the folder by which a second call finds them."""

import asyncio
import copy
import threading
from collections.abc import Iterator
from concurrent.futures import Future, as_completed
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol

from toolstate.engine.batch.folder import TEMPORAL_MARK, Folder, journals_in
from toolstate.engine.batch.results import (
    Batch,
    Ending,
    OnProgress,
    Prompts,
    by_id,
    stopped_by_outage,
)
from toolstate.engine.drivers.running_calls import in_thread
from toolstate.engine.journal.copying import save
from toolstate.engine.journal.reading import load
from toolstate.engine.requests.prompt import Prompt, to_messages
from toolstate.states.errors import JournalError, UsageError
from toolstate.states.run import OrchestrationState, new_id
from toolstate.states.table import State


class Client(Protocol):
    _stopped: threading.Event

    def start(self, prompt: Prompt, *, id: str | None = None) -> str: ...
    def load(self, run: str) -> OrchestrationState: ...
    def wait(self, run: str) -> OrchestrationState: ...
    def _go_on(self, run: str) -> OrchestrationState: ...


class Runs:
    """Once it is interrupted it starts no more runs. Those that have started go on."""

    def __init__(
        self,
        client: Client,
        prompts: Prompts,
        journals: Folder | None,
        concurrency: int,
        on_progress: OnProgress | None,
        deps: Any,
    ) -> None:
        if deps is not None:
            raise UsageError("deps cannot travel to a worker: give each worker --deps MODULE:NAME")
        self._client, self._on_progress = copy.copy(client), on_progress
        self._client._stopped = threading.Event()
        self._prompts = by_id(prompts, concurrency, on_progress)
        self._journals = journals_in(journals, self._prompts)
        self._name = _name_of_batch(Path(journals)) if journals is not None else ""
        self._endings = {id: Future[Ending]() for id in self._prompts}
        ids = iter(self._prompts)
        for _ in range(min(concurrency, len(self._prompts))):
            in_thread(self._work, ids)

    def finish(self) -> Batch:
        try:
            for ended, _ in enumerate(as_completed(self._endings.values()), 1):
                self._tell(ended)
        finally:
            self._client._stopped.set()
        return self._batch()

    async def afinish(self) -> Batch:
        try:
            endings = [asyncio.wrap_future(each) for each in self._endings.values()]
            for ended, ending in enumerate(asyncio.as_completed(endings), 1):
                await ending
                self._tell(ended)
        finally:
            self._client._stopped.set()
        return self._batch()

    def _work(self, ids: Iterator[Any]) -> None:
        for id in ids:
            ending: Ending
            try:
                ending = self._one(self._prompts[id], self._journals.get(id))
            except Exception as error:
                ending = error
            if self._client._stopped.is_set():
                return
            self._endings[id].set_result(ending)

    def _one(self, prompt: Prompt, journal: Path | None) -> OrchestrationState:
        """A run has its journal only once it is over, so that no Engine takes up an open one."""
        client = self._client
        if journal is None:
            return client.wait(client.start(prompt))
        if journal.exists() and journal.stat().st_size:
            run = _checked(load(journal), prompt, journal)
            if not _is_over(run):
                raise JournalError(f"{journal} holds a run that an Engine began: resume it there")
            return run
        # Temporal forgets a run in time, and this mark keeps it from being started afresh then.
        id, started = f"{self._name}-{journal.stem}", journal.with_suffix(".started")
        if started.exists():
            _checked(client.load(id), prompt, started)
            run = client._go_on(id)
        else:
            with suppress(JournalError):  # a crash came between the start and its mark
                client.start(prompt, id=id)
            started.write_text(f"{id}\n")
            run = _checked(client.wait(id), prompt, started)
        if _is_over(run):
            partial = journal.with_suffix(f".{new_id()}.part")
            save(run, partial)
            partial.replace(journal)
            started.unlink(missing_ok=True)
        return run

    def _tell(self, ended: int) -> None:
        if self._on_progress:
            self._on_progress(ended, len(self._endings))

    def _batch(self) -> Batch:
        return Batch({id: ending.result() for id, ending in self._endings.items()})


def _name_of_batch(folder: Path) -> str:
    """What the ids of its runs begin with."""
    path = folder / TEMPORAL_MARK
    try:
        with path.open("a+") as file:  # of two that come at once, the first line counts for both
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
