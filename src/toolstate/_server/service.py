"""The engine at work on its store: for requests, and in the background."""

import asyncio
import contextvars
import functools
import inspect
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from typing import Annotated, Any, TypeVar

from fastapi import Depends, Request

from toolstate._server.held import Held
from toolstate._server.queues import Queues
from toolstate._server.responses import SOON, Refusal, log
from toolstate.engine.core.inputs import Input
from toolstate.engine.drivers.asyncio import adrive
from toolstate.engine.drivers.session import Session
from toolstate.engine.engine import Engine
from toolstate.engine.stores.store import Store
from toolstate.engine.work import awork
from toolstate.states.errors import UsageError, expect
from toolstate.states.progress import progress
from toolstate.states.run import OrchestrationState

T = TypeVar("T")

GRACE_SECONDS = 15  # A stopping server waits this long for requests, and as long again for runs.
_WORK_EVERY = 0.5  # The store is searched for work at this interval, in seconds.
_MAX_PASSES = 4  # Passes over the store overlap, so that a slow run delays no other run's timer.


class Service:
    def __init__(self, engine: Engine, store: Store, deps: Any) -> None:
        expect("app: engine", engine, Engine, "an Engine")
        expect("app: store", store, Store, 'a store such as SQLite("toolstate.db")')
        if inspect.iscoroutinefunction(deps):
            raise UsageError("deps takes an object or a plain function, not an async function")
        self.engine, self.store, self.queues = engine, store, Queues(store)
        self._deps = deps
        self._deps_vary = inspect.isroutine(deps) or isinstance(deps, functools.partial)
        self._tasks: set[asyncio.Task[Any]] = set()
        self._worker: asyncio.Task[None] | None = None
        self._stopping = False

    def carry_out(self, work: Coroutine[Any, Any, T]) -> asyncio.Future[T]:
        """Start `work` as a task of its own, which goes on even if its client hangs up."""
        if self._stopping:
            work.close()
            raise Refusal(503, "the server is stopping", SOON)
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return asyncio.shield(task)

    def owns(self, run: OrchestrationState) -> bool:
        configured = progress(run).configured
        return configured is None or configured.name == self.engine.name

    def deps_of(self, metadata: dict[str, Any]) -> Any:
        return self._deps(metadata) if self._deps_vary else self._deps

    def session(self, run: OrchestrationState, given: Input) -> Session:
        return self.engine._going_on(run, given, self.deps_of(run.metadata))

    async def drive(self, held: Held, session: Session) -> OrchestrationState:
        """`held.run` becomes the new state, even if an error stops the run part-way."""
        try:
            async for _ in adrive(session, streaming=False):
                pass
        finally:
            if session.run.events:
                held.run = session.run
        return session.run

    def is_due(self, run: OrchestrationState) -> bool:
        due = run.due
        return due is not None and due <= self.engine._config().now()

    @asynccontextmanager
    async def lifespan(self, _: object) -> AsyncIterator[None]:
        self._stopping = False
        self.keep_working()
        try:
            yield
        finally:
            await self._stop()

    def keep_working(self) -> None:
        """Each request calls this too, since an app that is mounted in another has no lifespan."""
        if not self._stopping and (self._worker is None or self._worker.done()):
            self._worker = asyncio.create_task(self._work(), context=contextvars.Context())

    async def _work(self) -> None:
        passes: list[asyncio.Future[None]] = []
        while True:
            passes = [each for each in passes if not each.done()]
            if len(passes) < _MAX_PASSES:
                passes.append(self.carry_out(self._one_pass()))
            await asyncio.sleep(_WORK_EVERY)

    async def _one_pass(self) -> None:
        try:
            batch = await awork(self.engine, self.store, deps_of=self.deps_of)
        except Exception as error:
            log.error("cannot look for work: %s", error)
            await asyncio.sleep(10 * _WORK_EVERY)
            return
        for id, failure in batch.errors.items():
            log.error("cannot go on with the run %r: %s", id, failure)

    async def _stop(self) -> None:
        """A run that is cut off here is interrupted, so the next server goes on with it."""
        self._stopping = True
        if self._worker:
            self._worker.cancel()
        if self._tasks:
            _, late = await asyncio.wait(self._tasks, timeout=GRACE_SECONDS)
            for task in late:
                task.cancel()
            await asyncio.gather(*late, return_exceptions=True)


async def service_of(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


Served = Annotated[Service, Depends(service_of)]
