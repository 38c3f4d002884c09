"""What a worker does for the workflow. An activity is told little, and reads the run itself, so
no request repeats the conversation in the history.

A worker keeps no routine between activities. Each one runs the code from the top against the
record, as after a crash, so any worker can take any step.
"""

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
from toolstate.engine.temporal.wire import Cue, Landing, Order, Page, Segment
from toolstate.engine.tracing.observers import Relay
from toolstate.states.errors import ToolstateError
from toolstate.states.events import Outcome, Resumed, Within
from toolstate.states.nesting import open_calls
from toolstate.states.progress import copy_of
from toolstate.states.values import encode

T = TypeVar("T")

HEARTBEAT = 2.0  # A worker shows that it is alive once in this many seconds.
_REMEMBERED_RUNS = 500


class Activities:
    def __init__(self, engine: Engine, deps: Any, client: Client) -> None:
        self._engine, self._deps = engine, deps
        self._histories = functools.lru_cache(_REMEMBERED_RUNS)(functools.partial(History, client))

    @activity.defn
    async def decide(self, cue: Cue) -> Segment:
        return await _beating(self._drive(cue, may_ask=False))

    @activity.defn
    async def ask(self, cue: Cue) -> Segment:
        return await _beating(self._drive(cue, may_ask=True))

    @activity.defn
    async def call(self, order: Order) -> Landing:
        return await _beating(self._call(order))

    @activity.defn
    async def copy(self, page: Page) -> Segment:
        """Temporal deletes a closed execution in time, so the next one holds the whole run."""
        history = await _beating(self._read(page.execution))
        records: list[wire.Fields] = []
        size = 0
        for seq, event in enumerate(history.run.events[page.first :], page.first):
            if size > wire.FULL_SEGMENT:
                return Segment(first=page.first, records=records, due="copy")
            records.append(to_record(event, seq))
            size += len(encode(records[-1]))
        return evolve(history.last, first=page.first, records=records)

    async def _drive(self, cue: Cue, *, may_ask: bool) -> Segment:
        history = await self._read()
        relay = history.relay
        if cue.started is not None or cue.woken or (cue.resumption and not history.last.stage):
            caller = (cue.resumption or {}).get("caller", cue.caller)
            relay = Relay(len(history.run.events), caller)
        session = self._session(history, relay)
        driver = ActivityDriver(self._engine, session, relay, history.last, history.size, may_ask)
        return await _off_loop(driver.go, cue)

    async def _call(self, order: Order) -> Landing:
        history = await self._read()
        session = self._session(history, history.relay)
        key = wire.key_from(order.index)
        is_open = any((*at, open.index) == key for at, open in open_calls(session.run))
        since = session.run.events[order.events :]
        if not is_open or any(isinstance(event, Resumed) for event in since):
            raise ApplicationError("this worker stalled, and the run has gone on without it")
        session.unlaunched = [key]  # The calls beside it have activities of their own.
        return await _off_loop(_try_call, session, key)

    async def _read(self, execution: str | None = None) -> History:
        info = activity.info()
        history = self._histories(info.workflow_id, execution or info.workflow_run_id)
        await history.read()
        return history

    def _session(self, history: History, relay: Relay) -> Session:
        run = copy_of(history.run)
        session = Session(self._engine._config(self._deps), Resume(run, None), run)
        session.frame.overlaps = False  # Each request to a model is an activity of its own.
        session.watch(relay)
        return session


def _try_call(session: Session, key: Within) -> Landing:
    with closing(session.frame), closing(RunningCalls[Future[Outcome]](session.run.id)) as running:
        try:
            waited_for(session.frame.enter_all())  # Only a routine's code knows its step's tool.
            _, outcome = collect(session, running)
        except (SystemExit, KeyboardInterrupt) as stop:  # This crashes the call, not the worker.
            raise ApplicationError(f"the tool raised {type(stop).__name__}") from None
        except ToolstateError:
            if not session.unlaunched:
                raise
            outcome = None  # This worker has other code than the one that started the call.
    if excess := wire.excess(wire.outcome_fields(outcome)):
        outcome = wire.too_large(excess, writes=session._call(key).writes)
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
