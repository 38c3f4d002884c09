"""The workflow: it carries out what each batch says is due.

No code of the user's and no rule of the engine's runs here. So a guard may read a clock, and tools
and limits may change under an open run, and Temporal still replays the workflow the same way.
"""

import asyncio
from contextlib import suppress
from datetime import timedelta
from typing import Any, TypeVar

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError, is_cancelled_exception

from toolstate.engine.temporal import wire
from toolstate.engine.temporal.wire import Batch, Cue, Landing, Order, Page, Plan, Resumption

T = TypeVar("T")

HEARTBEAT_TIMEOUT = timedelta(seconds=10)  # of silence, after which a worker counts as dead
_MOST_CRASHES = 3  # with nothing achieved in between
_ONCE = RetryPolicy(maximum_attempts=1)
_UNTIL_DONE = RetryPolicy(maximum_interval=timedelta(seconds=10))


@workflow.defn(name=wire.WORKFLOW)
class RunWorkflow:
    def __init__(self) -> None:
        self._batch = Batch(first=0, records=[], due="copy")
        self._calls: dict[wire.Key, asyncio.Task[Landing | None]] = {}
        self._lost: set[wire.Key] = set()
        self._blocked: wire.Fields | None = None
        self._crashes = 0
        self._resting = False
        self._first_size = 0

    @workflow.run
    async def run(self, plan: Plan) -> None:
        self._blocked = plan.blocked
        if plan.started is not None:
            await self._decide(Cue(started=plan.started, caller=plan.caller))
        while self._batch.due == "copy":
            page = Page(workflow.info().continued_run_id or "", self._events)
            self._batch = await _activity("copy", page, Batch, _UNTIL_DONE)
        self._first_size = workflow.info().get_current_history_size()

        while self._calls or self._lost or not self._history_is_full():
            match self._batch.due:
                case "decide":
                    await self._decide(Cue())
                case "ask":
                    await self._ask()
                case "collect":
                    await self._collect()
                case "wait":
                    await workflow.sleep(self._batch.seconds)
                    await self._decide(Cue(waited=True))
                case _:
                    if not await self._rest(plan.keep_open):
                        return
        workflow.continue_as_new(Plan(plan.keep_open, blocked=self._blocked))

    @workflow.update
    async def resume(self, resumption: Resumption) -> None:
        self._expect_rest(resumption)
        self._resting = False
        try:
            await self._decide(Cue(resumption=wire.fields_of(resumption)))
        except ActivityError as error:
            raise error.cause or error from None
        self._blocked, self._crashes = None, 0

    @resume.validator
    def _expect_rest(self, resumption: Resumption) -> None:
        if not self._resting:
            raise ApplicationError("the run is moving", type=wire.BUSY)

    @property
    def _events(self) -> int:
        return self._batch.first + len(self._batch.records)

    def _history_is_full(self) -> bool:
        info = workflow.info()
        return (
            info.get_current_history_length() > wire.HISTORY_LENGTH
            or info.get_current_history_size() > self._first_size + wire.HISTORY_GROWTH
        )

    async def _decide(self, cue: Cue) -> None:
        """Temporal may repeat this, since it reaches no model and no tool."""
        self._batch = await _activity("decide", cue, Batch, _UNTIL_DONE)

    async def _ask(self) -> None:
        if batch := await _once("ask", Cue(), Batch):
            self._batch, self._crashes = batch, 0
        else:
            await self._recover()

    async def _collect(self) -> None:
        # A full history takes no new call. The next execution launches those that are left.
        if self._lost or not self._history_is_full():
            for index in self._batch.running:
                if index not in self._calls and index not in self._lost:
                    self._calls[index] = asyncio.create_task(self._call(index, self._events))
        if not self._calls:
            # Only now, because a resumed run counts every running call as lost.
            await self._recover()
            return
        await workflow.wait(self._calls.values(), return_when=asyncio.FIRST_COMPLETED)
        index = next(index for index, call in self._calls.items() if call.done())
        if landing := self._calls.pop(index).result():
            self._blocked, self._crashes = landing.blocked or self._blocked, 0
            await self._decide(Cue(ended=(index, landing.outcome)))
        else:
            self._lost.add(index)

    async def _call(self, index: wire.Key, events: int) -> Landing | None:
        if self._blocked:
            return Landing(self._blocked)
        return await _once("call", Order(index, events), Landing)

    async def _recover(self) -> None:
        self._lost.clear()
        self._crashes += 1
        if self._crashes < _MOST_CRASHES:
            await self._decide(Cue(resumption={}))
        else:
            halt = f"it crashed {self._crashes} times in a row: see the workers' logs, then resume"
            await self._decide(Cue(halt=halt))

    async def _rest(self, keep_open: float) -> bool:
        """Wait for an update. False if the run is finished and none has come in time."""
        await asyncio.gather(*self._calls.values())  # there are some only after an error
        self._calls.clear()
        self._lost.clear()
        self._resting = True
        with suppress(TimeoutError):
            await workflow.wait_condition(
                lambda: not self._resting, timeout=keep_open if self._batch.finished else None
            )
        await workflow.wait_condition(workflow.all_handlers_finished)
        return not self._resting


async def _activity(name: str, argument: Any, result: type[T], retry: RetryPolicy) -> T:
    answer: T = await workflow.execute_activity(
        name,
        argument,
        result_type=result,
        retry_policy=retry,
        heartbeat_timeout=HEARTBEAT_TIMEOUT,
        start_to_close_timeout=timedelta(days=365),  # the model and the tools have their own
    )
    return answer


async def _once(name: str, argument: Any, result: type[T]) -> T | None:
    """None if nobody knows what became of the activity."""
    try:
        return await _activity(name, argument, result, _ONCE)
    except ActivityError as error:
        if is_cancelled_exception(error):
            raise
        return None
