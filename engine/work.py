"""Going on with the runs of a store that are due or interrupted."""

from collections.abc import Callable, Iterator
from typing import Any, Protocol

from toolstate.engine.batch.local import Announcing, Local
from toolstate.engine.batch.results import Assignment, Batch
from toolstate.engine.batch.running import Runner
from toolstate.engine.config import Config
from toolstate.engine.drivers.session import Session
from toolstate.engine.journal.protocol import InUse, Journal
from toolstate.engine.stores.claims import Claim, claims
from toolstate.engine.stores.index import summary_of
from toolstate.engine.stores.store import Store
from toolstate.states.errors import expect
from toolstate.tools.retry import check_number

DepsOf = Callable[[dict[str, Any]], Any]


class Worker(Protocol):
    """What `work` needs of an Engine."""

    def _config(self) -> Config: ...

    def _resuming(self, run: Journal, message: None, *, deps: Any) -> Session: ...


def work(
    engine: Worker,
    store: Store,
    deps: Any = None,
    *,
    deps_of: DepsOf | None = None,
    concurrency: int = 4,
) -> Batch:
    """Go on once with each of the engine's runs that is due or interrupted.

    The result leaves out the runs that other workers took. `deps_of`, if given, makes each run's
    `deps` from its metadata.
    """
    site = _Working(engine, store, deps, deps_of, concurrency)
    for runner in site.runners(site.find()):
        runner.finish()
    return site.batch()


async def awork(
    engine: Worker,
    store: Store,
    deps: Any = None,
    *,
    deps_of: DepsOf | None = None,
    concurrency: int = 4,
) -> Batch:
    """`work`, with each run as a task on the caller's event loop."""
    import asyncio

    site = _Working(engine, store, deps, deps_of, concurrency)
    for runner in site.runners(await asyncio.to_thread(site.find)):
        await runner.afinish()
    return site.batch()


class _Working(Local):
    def __init__(
        self, engine: Worker, store: Store, deps: Any, deps_of: DepsOf | None, concurrency: int
    ) -> None:
        expect("work", store, Store, 'a store such as SQLite("toolstate.db")')
        check_number("concurrency", concurrency, least=1, whole=True)
        super().__init__(engine._resuming, deps)
        self._engine, self._store = engine, store
        self._deps_of, self._concurrency = deps_of, concurrency
        self._claims: dict[str, Claim] = {}
        self._taken: dict[str, Assignment] = {}

    def find(self) -> list[Claim]:
        config = self._engine._config()
        return claims(self._store, config.name, config.now())

    def runners(self, found: list[Claim]) -> Iterator[Runner]:
        """A run that may have killed its last worker goes last and alone, so that if it kills this
        one too, no other run shares the blame."""
        self._claims = {each.id: each for each in found}
        for may_kill, concurrency in ((False, self._concurrency), (True, 1)):
            self._stopped = False
            ids = {each.id: "" for each in found if each.may_kill is may_kill}
            yield Runner(self, ids, None, concurrency, None)

    def batch(self) -> Batch:
        return Batch([self._taken[id] for id in self._claims if id in self._taken])

    def carry_out(self, assignment: Assignment) -> None:
        try:
            super().carry_out(assignment)
        except Exception as error:
            self._failed(assignment, error)
        else:
            self._taken[assignment.id] = assignment

    async def acarry_out(self, assignment: Assignment) -> None:
        import asyncio

        try:
            await super().acarry_out(assignment)
        except Exception as error:
            await asyncio.to_thread(self._failed, assignment, error)
        else:
            self._taken[assignment.id] = assignment

    def _sessions(self, assignment: Assignment, on_write: Callable[[], None]) -> Iterator[Session]:
        claim, deps = self._claims[assignment.id], self._deps
        if self._deps_of:
            try:
                deps = self._deps_of(summary_of(claim.id, claim.listed).metadata)
            except Exception:
                with claim.lock():  # This failure counts as a try, as any other would.
                    raise
        new = self._engine._resuming(claim, None, deps=deps)
        yield (session := Announcing(new.config, new.intent, on_write))
        assignment.run = session.run

    def _failed(self, assignment: Assignment, error: Exception) -> None:
        claim = self._claims[assignment.id]
        if claim.taken:
            claim.failed(error)
        elif isinstance(error, InUse):
            return
        assignment.fail(error)
        self._taken[assignment.id] = assignment
