"""Letting one request at a time change a run, on this server and on all that share its store."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager, nullcontext
from typing import Any, TypeVar

from attrs import define, field

from toolstate._server.responses import SOON, Refusal
from toolstate.engine.journal.protocol import InUse
from toolstate.engine.journal.reading import length_if_held, read_run
from toolstate.engine.stores import index
from toolstate.engine.stores.journal import StoredJournal
from toolstate.engine.stores.store import Store
from toolstate.states.progress import progress
from toolstate.states.run import OrchestrationState

T = TypeVar("T")

MAX_PER_RUN = 64  # So many requests may be waiting for one run or changing it,
MAX_IN_ALL = 500  # and so many for all runs together.
LOCK_SECONDS = 300  # A request waits this long for a run that another process is writing.

# The latest states are kept, so that a turn need not read its whole conversation again.
_KEPT_RUNS, _KEPT_EVENTS = 256, 20_000


class Held(StoredJournal):
    """A run's journal, locked for a whole request, so that what it has checked stays true."""

    def __init__(self, store: Store, id: str) -> None:
        super().__init__(store._database, id)
        self.run: OrchestrationState | None = None  # It is None while the journal is empty.
        self.was_interrupted = False  # Its last writer stopped part-way.
        self._exits = ExitStack()

    def take(self, known: OrchestrationState | None) -> None:
        self._exits.enter_context(super().lock())
        with self._connection().use(f"cannot read {self}") as sql:
            row = index.get(sql, self.id)
        self.was_interrupted = bool(row and (row.moving or row.stale))
        if known and length_if_held(self, known) == len(known.events):
            progress(known).journal = self
            self.run = known
        else:
            self.run = read_run(self)

    def release(self) -> None:
        self._exits.close()

    def lock(self) -> Any:
        return nullcontext()


@define
class _Queue:
    front: asyncio.Lock = field(factory=asyncio.Lock)  # It is given out in the order of asking.
    length: int = 0


class Queues:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._queues: dict[str, _Queue] = {}
        self._length = 0
        self._kept: OrderedDict[str, OrchestrationState] = OrderedDict()
        # The loop's own threads may all be busy with a model that blocks.
        self._threads = ThreadPoolExecutor(8, "toolstate-server")

    def in_thread(self, work: Callable[..., T], *arguments: Any) -> asyncio.Future[T]:
        return asyncio.get_running_loop().run_in_executor(self._threads, work, *arguments)

    @asynccontextmanager
    async def holding(self, id: str) -> AsyncIterator[Held]:
        held = Held(self._store, id)
        async with self._at_the_front(id):
            try:
                await self._take(held)
                yield held
            finally:
                if held.run:
                    self._keep(id, held.run)
                await self.in_thread(held.release)

    def forget(self, id: str) -> None:
        self._kept.pop(id, None)

    @asynccontextmanager
    async def _at_the_front(self, id: str) -> AsyncIterator[None]:
        queue = self._queues.get(id) or _Queue()
        if queue.length >= MAX_PER_RUN:
            raise Refusal(429, f"{MAX_PER_RUN} requests already wait for this run", SOON)
        if self._length >= MAX_IN_ALL:
            raise Refusal(429, f"the server already has {MAX_IN_ALL} requests under way", SOON)
        self._queues[id] = queue
        queue.length += 1
        self._length += 1
        try:
            async with queue.front:
                yield
        finally:
            queue.length -= 1
            self._length -= 1
            if not queue.length:
                del self._queues[id]

    async def _take(self, held: Held) -> None:
        known, deadline, pause = (
            self._kept.pop(held.id, None),
            time.monotonic() + LOCK_SECONDS,
            0.01,
        )
        while time.monotonic() < deadline:
            try:
                return await self.in_thread(held.take, known)
            except InUse:
                await asyncio.sleep(pause)
                pause = min(2 * pause, 0.25)
        raise Refusal(503, f"another process has held this run for {LOCK_SECONDS} seconds", SOON)

    def _keep(self, id: str, run: OrchestrationState) -> None:
        self._kept[id] = run
        events = sum([len(each.events) for each in self._kept.values()])
        while len(self._kept) > 1 and (len(self._kept) > _KEPT_RUNS or events > _KEPT_EVENTS):
            events -= len(self._kept.popitem(last=False)[1].events)
