"""Carrying out effects on an event loop, without blocking it."""

import asyncio
import contextvars
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import aclosing, closing, suppress
from typing import Any, TypeVar

from toolstate.engine.core.loop import advance, collected
from toolstate.engine.drivers.requests import apieces
from toolstate.engine.drivers.running_calls import (
    LAST_WAIT,
    Collected,
    RunningCalls,
    in_thread,
    watched,
)
from toolstate.engine.drivers.session import Session
from toolstate.engine.effects import Await, Collect, Delay, Describe, Send
from toolstate.engine.models.protocol import Delta
from toolstate.states.errors import JournalError
from toolstate.states.events import Event

T = TypeVar("T")


async def adrive(session: Session, *, streaming: bool) -> AsyncGenerator[Delta | Event, None]:
    failure, running, journal = None, None, _JournalThread(session)
    try:
        loop = await journal.do(session.open)
        running = RunningCalls[asyncio.Future[Any]](session.run.id)
        answer: object = None
        while (effect := advance(loop, answer)) is not None:
            answer = None
            match effect:
                case Send() | Describe():
                    await asyncio.sleep(0)  # A model that never waits must not starve other tasks.
                    async with aclosing(apieces(effect, streaming)) as reply:
                        async for answer in reply:
                            if isinstance(answer, Delta):
                                yield answer
                case Delta():
                    if streaming:
                        yield effect
                case Collect(requests):
                    for key in [key for key in requests if key not in running.requests]:
                        running.requests[key] = asyncio.create_task(
                            _whole(requests[key], streaming)
                        )
                    key, result = answer = await _collect(session, running)
                    if isinstance(result, list):
                        for delta in result[:-1]:
                            yield delta
                        answer = key, result[-1]
                case Delay():
                    await asyncio.sleep(effect.then.waited)
                case Await():
                    answer = await _done(effect.work)
                case _:
                    yield await journal.do(session.save, effect, then=session.announce)
        await journal.do(session.rest)
    except BaseException as error:
        failure = error
        with suppress(JournalError, asyncio.CancelledError):  # The write then stays in doubt.
            for event in [*session.withdrawals(), *await _last_write(session, running)]:
                await journal.do(session.save, event, then=session.announce)
        raise
    finally:
        try:
            if running and (abandoned := running.futures):
                running.close()
                await asyncio.wait(abandoned, timeout=1)  # This lets an async tool clean up.
        finally:
            with closing(journal):
                session.close(failure)
                await journal.do(session.unlock)


async def _whole(request: Send, streaming: bool) -> list[object]:
    return [piece async for piece in apieces(request, streaming)]


async def _done(work: Awaitable[Any] | Future[Any]) -> asyncio.Future[Any]:
    future = asyncio.wrap_future(work) if isinstance(work, Future) else asyncio.ensure_future(work)
    with suppress(Exception):  # The core takes the error from the future.
        await future
    return future


async def _last_write(
    session: Session, running: RunningCalls[asyncio.Future[Any]] | None
) -> list[Event]:
    """The end of a write that is under way, if it comes in time. Cancelling again changes nothing:
    a web framework does that until the task is gone."""
    deadline = time.monotonic() + LAST_WAIT
    while running and running.has_a_write and not session.torn:
        if finished := running.finished():
            return [collected(session.frame, *finished)]
        if (left := deadline - time.monotonic()) <= 0:
            break
        with suppress(asyncio.CancelledError):
            await asyncio.wait(running.futures, timeout=min(left, running.patience or left))
    return []


class _JournalThread:
    """Does a session's journal work off the loop, on one thread: a lock may be tied to it."""

    def __init__(self, session: Session) -> None:
        journalled = session.intent.journal is not None
        self._thread = ThreadPoolExecutor(1, "toolstate-journal") if journalled else None

    async def do(
        self, work: Callable[..., T], *arguments: Any, then: Callable[..., None] | None = None
    ) -> T:
        """Cancellation waits for `work` and for `then`, so that the state and the journal agree
        and no lock is left behind."""
        cancelled = None
        if self._thread is None:
            result = work(*arguments)
        else:
            context = contextvars.copy_context()
            future = asyncio.wrap_future(self._thread.submit(context.run, work, *arguments))
            while not future.done():
                try:
                    await asyncio.wait([future])
                except asyncio.CancelledError as error:
                    cancelled = error
            if cancelled and future.exception():
                raise cancelled
            result = future.result()
        if then:
            then(result)
        if cancelled:
            raise cancelled
        return result

    def close(self) -> None:
        if self._thread:
            self._thread.shutdown(wait=False)


async def _collect(session: Session, running: RunningCalls[asyncio.Future[Any]]) -> Collected:
    loop = asyncio.get_running_loop()

    def finish(awaitable: Awaitable[Any]) -> Any:
        return asyncio.run_coroutine_threadsafe(asyncio.wait_for(awaitable, None), loop).result()

    if session.unlaunched and (overdue := running.overdue):
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.wrap_future(overdue.work), overdue.patience)
    for key, job in session.jobs():
        if outcome := running.blocked():
            return key, outcome
        if job.tool._is_async:
            work = Future[None]()
            running.add(key, job, loop.create_task(watched(job.acall, work)), work)
        else:
            thread = in_thread(job.call, finish)
            running.add(key, job, asyncio.wrap_future(thread), thread)
    while (finished := running.finished()) is None:
        await asyncio.wait(
            running.futures, timeout=running.patience, return_when=asyncio.FIRST_COMPLETED
        )
    return finished
