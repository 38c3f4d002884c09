"""The workflow: it carries out what each segment says is due.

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
from toolstate.engine.temporal.wire import Cue, Landing, Launch, Order, Page, Resumption, Segment

T = TypeVar("T")

HEARTBEAT_TIMEOUT = timedelta(seconds=10)  # A worker that is silent this long counts as dead.
_MOST_CRASHES = 3  # A run stops after this many crashes with nothing achieved in between.
_ONCE = RetryPolicy(maximum_attempts=1)
_UNTIL_DONE = RetryPolicy(maximum_interval=timedelta(seconds=10))


@workflow.defn(name=wire.WORKFLOW)
class RunWorkflow:
    def __init__(self) -> None:
        self._segment = Segment(first=0, records=[], due="copy")
        self._calls: dict[wire.Key, asyncio.Task[Landing | None]] = {}
        self._lost: set[wire.Key] = set()
        self._blocked: wire.Fields | None = None
        self._crashes = 0
        self._inbox: list[wire.Fields] = []  # These Resumptions wait for the run to come to rest.
        self._offered: wire.Fields | None = None  # This is the last one that has left the inbox.
        self._first_size = 0

    @workflow.run
    async def run(self, launch: Launch) -> None:
        self._blocked, self._offered = launch.blocked, launch.offered
        self._inbox[:0] = launch.inbox
        if launch.started is not None:
            await self._decide(Cue(started=launch.started, caller=launch.caller))
        while self._segment.due == "copy":
            page = Page(workflow.info().continued_run_id or "", self._events)
            self._segment = await _activity("copy", page, Segment, _UNTIL_DONE)
        self._first_size = workflow.info().get_current_history_size()

        while self._calls or self._lost or not self._history_is_full():
            match self._segment.due:
                case "decide":
                    await self._decide(Cue())
                case "ask":
                    await self._ask()
                case "collect":
                    await self._collect()
                case "wait":
                    await workflow.sleep(self._segment.seconds)
                    await self._decide(Cue(waited=True))
                case "offer":
                    await self._decide(Cue(resumption=self._offered))
                case _:
                    if not await self._rest(launch.keep_open):
                        return
        workflow.continue_as_new(self._next_launch(launch.keep_open))

    @workflow.signal
    def signal(self, resumption: Resumption) -> None:
        self._inbox.append(wire.fields_of(resumption))

    @workflow.update
    async def resume(self, resumption: Resumption) -> None:
        if resumption.ticket:
            self.signal(resumption)
        else:  # Histories of formats 1 and 2 hold updates that came at rest, and did this.
            await self._offer(wire.fields_of(resumption))

    @resume.validator
    def _expect_a_ticket(self, resumption: Resumption) -> None:
        if not resumption.ticket:
            raise ApplicationError("the workers have a newer toolstate: upgrade this client too")

    @property
    def _events(self) -> int:
        return self._segment.first + len(self._segment.records)

    def _history_is_full(self) -> bool:
        """Inputs that are too large to hand on to the next execution are taken in this one."""
        info = workflow.info()
        is_full = (
            info.get_current_history_length() > wire.HISTORY_LENGTH
            or info.get_current_history_size() > self._first_size + wire.HISTORY_GROWTH
        )
        return is_full and not wire.excess(wire.fields_of(self._next_launch(0)))

    def _next_launch(self, keep_open: float) -> Launch:
        offered = self._offered if self._segment.stage else None
        return Launch(keep_open, blocked=self._blocked, inbox=self._inbox, offered=offered)

    async def _decide(self, cue: Cue) -> None:
        """Temporal may repeat this, since it reaches no model and no tool."""
        self._segment = await _activity("decide", cue, Segment, _UNTIL_DONE)

    async def _offer(self, resumption: wire.Fields) -> None:
        self._offered = resumption
        await self._decide(Cue(resumption=resumption))
        if not self._segment.refusal:
            self._blocked, self._crashes = None, 0

    async def _ask(self) -> None:
        if segment := await _once("ask", Cue(), Segment):
            self._segment, self._crashes = segment, 0
        else:
            await self._recover()

    async def _collect(self) -> None:
        # A full history takes no new call. The next execution launches those that are left.
        if self._lost or not self._history_is_full():
            for index in self._segment.running:
                if index not in self._calls and index not in self._lost:
                    self._calls[index] = asyncio.create_task(self._call(index, self._events))
        if not self._calls:
            # Recovery waits until now, because a resumed run counts every running call as lost.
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
        """Wait for an input or a timer. False if the run is finished and no input came in time."""
        await asyncio.gather(*self._calls.values())  # There are some only after an error.
        self._calls.clear()
        self._lost.clear()
        self._offered, segment = None, self._segment
        seconds = keep_open if segment.finished else None
        if segment.wake_at is not None:
            # A worker whose clock is behind finds nothing due yet, and must not be asked in a loop.
            least = 0.001 if segment.records else 1
            seconds = min(max(segment.wake_at - workflow.time(), least), wire.LONGEST_TIMER)
        with suppress(TimeoutError):
            await workflow.wait_condition(
                lambda: bool(self._inbox or self._offered), timeout=seconds
            )
        await workflow.wait_condition(workflow.all_handlers_finished)
        if self._offered:
            return True
        if self._inbox:
            await self._offer(self._inbox.pop(0))
        elif segment.finished:
            return False
        else:
            self._blocked, self._crashes = None, 0
            await self._decide(Cue(woken=True))
        return True


async def _activity(name: str, argument: Any, result: type[T], retry: RetryPolicy) -> T:
    answer: T = await workflow.execute_activity(
        name,
        argument,
        result_type=result,
        retry_policy=retry,
        heartbeat_timeout=HEARTBEAT_TIMEOUT,
        start_to_close_timeout=timedelta(days=365),  # Models and tools have their own timeouts.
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
