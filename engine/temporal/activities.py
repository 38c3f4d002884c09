"""What a worker does for the workflow. An activity is told little, and reads the run itself, so
no request repeats the conversation in the history."""

import asyncio
import functools
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, wait
from contextlib import closing
from typing import Any, TypeVar

from attrs import evolve
from temporalio import activity
from temporalio.client import Client
from temporalio.exceptions import ApplicationError

from toolstate.engine.drivers.running_calls import RunningCalls, in_thread
from toolstate.engine.drivers.session import Resume, Session
from toolstate.engine.drivers.sync import collect
from toolstate.engine.effects import waited_for
from toolstate.engine.engine import Engine
from toolstate.engine.journal.codec import to_record
from toolstate.engine.temporal import wire
from toolstate.engine.temporal.driver import ActivityDriver
from toolstate.engine.temporal.history import History
from toolstate.engine.temporal.wire import Batch, Cue, Landing, Order, Page
from toolstate.states.errors import UsageError
from toolstate.states.events import Outcome, Resumed
from toolstate.states.nesting import open_calls
from toolstate.states.progress import copy_of
from toolstate.states.values import encode

T = TypeVar("T")

HEARTBEAT = 2.0  # seconds
_REMEMBERED_RUNS = 500


class Activities:
    def __init__(self, engine: Engine, deps: Any, client: Client) -> None:
        self._engine, self._deps = engine, deps
        self._histories = functools.lru_cache(_REMEMBERED_RUNS)(functools.partial(History, client))

    @activity.defn
    async def decide(self, cue: Cue) -> Batch:
        try:
            return await _beating(self._drive(cue, may_ask=False))
        except UsageError as error:
            raise ApplicationError(str(error), non_retryable=True) from None

    @activity.defn
    async def ask(self, cue: Cue) -> Batch:
        return await _beating(self._drive(cue, may_ask=True))

    @activity.defn
    async def call(self, order: Order) -> Landing:
        return await _beating(self._call(order))

    @activity.defn
    async def copy(self, page: Page) -> Batch:
        """Temporal deletes a closed execution in time, so the next one holds the whole run."""
        history = await _beating(self._read(page.execution))
        records: list[wire.Fields] = []
        size = 0
        for seq, event in enumerate(history.run.events[page.first :], page.first):
            if size > wire.FULL_BATCH:
                return Batch(first=page.first, records=records, due="copy")
            records.append(to_record(event, seq))
            size += len(encode(records[-1]))
        return evolve(history.last, first=page.first, records=records)

    async def _drive(self, cue: Cue, *, may_ask: bool) -> Batch:
        history = await self._read()
        return await _off_loop(
            ActivityDriver(self._session(history), history.size, may_ask).go, cue
        )

    async def _call(self, order: Order) -> Landing:
        session = self._session(await self._read())
        key = wire.key_from(order.index)
        is_open = any((*at, open.index) == key for at, open in open_calls(session.run))
        since = session.run.events[order.events :]
        if not is_open or any(isinstance(event, Resumed) for event in since):
            raise ApplicationError("this worker stalled, and the run has gone on without it")
        session.unlaunched = [key]  # the calls beside it have activities of their own
        return await _off_loop(_try_call, session)

    async def _read(self, execution: str | None = None) -> History:
        info = activity.info()
        history = self._histories(info.workflow_id, execution or info.workflow_run_id)
        await history.read()
        return history

    def _session(self, history: History) -> Session:
        engine, run = self._engine, copy_of(history.run)
        intent = Resume(run, None, None, {})
        return Session(engine._config(self._deps), intent, run)


def _try_call(session: Session) -> Landing:
    with closing(session.scope), closing(RunningCalls[Future[Outcome]](session.run.id)) as running:
        try:
            waited_for(session.scope.enter_all())
            _, outcome = collect(session, running)
        except (SystemExit, KeyboardInterrupt) as stop:  # a crash of this call, not of the worker
            raise ApplicationError(f"the tool raised {stop!r}") from None
    if excess := wire.excess(wire.outcome_fields(outcome)):
        error = f"The tool ran, but its result is {excess}. Do not run it again."
        outcome = Outcome(error=error, error_type="TooLarge")
    # The next call may go to another worker, which cannot wait for a thread of this one.
    if overdue := running.overdue:
        wait([overdue.work], overdue.patience)
    blocked = running.blocked()
    return Landing(wire.outcome_fields(outcome), wire.outcome_fields(blocked) if blocked else None)


async def _off_loop(work: Callable[..., T], *arguments: Any) -> T:
    """A tool or a guard that blocked the worker's loop would stop every heartbeat."""
    return await asyncio.wrap_future(in_thread(work, *arguments))


async def _beating(work: Awaitable[T]) -> T:
    task = asyncio.ensure_future(work)
    try:
        while not (await asyncio.wait([task], timeout=HEARTBEAT))[0]:
            activity.heartbeat()
        return task.result()
    finally:
        task.cancel()
