"""Letting one request at a time change a run, on this server and on all that share its store."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import Any, TypeVar

from attrs import define, field

from toolstate._server.held import Held
from toolstate._server.responses import SOON, Refusal
from toolstate.engine.journal.protocol import InUse
from toolstate.engine.stores.store import Store

T = TypeVar("T")

MAX_PER_RUN = 64  # So many requests may be waiting for one run or changing it,
MAX_IN_ALL = 500  # and so many for all runs together.
LOCK_SECONDS = 300  # A request waits this long for a run that another process is writing.

# The latest states are kept, so that a turn need not read its whole conversation again.
_KEPT_RUNS, _KEPT_EVENTS = 256, 50_000


@define
class _Queue:
    front: asyncio.Lock = field(factory=asyncio.Lock)  # It is given out in the order of asking.
    length: int = 0


class Queues:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._queues: dict[str, _Queue] = {}
        self._length = 0
        self._kept: OrderedDict[str, Held] = OrderedDict()
        # The loop's own threads may all be busy with a model that blocks.
        self._threads = ThreadPoolExecutor(8, "toolstate-server")

    def in_thread(self, work: Callable[..., T], *arguments: Any) -> asyncio.Future[T]:
        return asyncio.get_running_loop().run_in_executor(self._threads, work, *arguments)

    @asynccontextmanager
    async def holding(
        self, id: str, on_wait: Callable[[], object] = lambda: None
    ) -> AsyncIterator[Held]:
        """`on_wait` is called whenever the request finds another writer ahead of it."""
        if id in self._queues:
            on_wait()
        async with self._at_the_front(id):
            held = self._kept.pop(id, None) or Held(self._store, id)
            try:
                await self._take(held, on_wait)
                yield held
            finally:
                await self.in_thread(held.release)
                self._keep(held)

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

    async def _take(self, held: Held, on_wait: Callable[[], object]) -> None:
        deadline, pause = time.monotonic() + LOCK_SECONDS, 0.01
        while time.monotonic() < deadline:
            try:
                return await self.in_thread(held.take)
            except InUse:
                on_wait()
                await asyncio.sleep(pause)
                pause = min(2 * pause, 0.25)
        raise Refusal(503, f"another process has held this run for {LOCK_SECONDS} seconds", SOON)

    def _keep(self, held: Held) -> None:
        if held.run is None:
            return
        self._kept[held.id] = held
        while len(self._kept) > _KEPT_RUNS or self._kept_events() > _KEPT_EVENTS:
            self._kept.popitem(last=False)

    def _kept_events(self) -> int:
        return sum([len(each.run.events) for each in self._kept.values() if each.run])
