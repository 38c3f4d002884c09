"""Carrying out effects on an event loop, without blocking it."""

import asyncio
import contextvars
from collections.abc import AsyncGenerator, Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import aclosing, closing, suppress
from typing import Any, TypeVar

from toolstate.engine.conduct import advance, conduct
from toolstate.engine.effects import Collect, Describe, Send, Wait
from toolstate.engine.flights import Flights, in_thread, watched
from toolstate.engine.models.protocol import Delta
from toolstate.engine.session import Session
from toolstate.states.errors import ModelError
from toolstate.states.events import Event, Outcome

T = TypeVar("T")


async def adrive(session: Session, *, streaming: bool) -> AsyncGenerator[Delta | Event, None]:
    failure, flights, scribe = None, None, _Scribe(session)
    try:
        if (opening := await scribe.do(session.open)) is None:
            return
        session.watch()
        loop = conduct(session.run, session.config, opening)
        flights = Flights[asyncio.Future[Outcome]](session.run.id)
        answer: object = None
        while (effect := advance(loop, answer)) is not None:
            answer = None
            match effect:
                case Send() | Describe():
                    await asyncio.sleep(0)  # a model that never waits must not starve the loop
                    try:
                        if isinstance(effect, Describe):
                            answer = await session.model.adescribe()
                        elif streaming and effect.shown:
                            async with aclosing(session.model.astream(effect.request)) as pieces:
                                async for answer in pieces:
                                    if isinstance(answer, Delta):
                                        yield answer
                        else:
                            answer = await session.model.asend(effect.request)
                    except ModelError as error:
                        answer = error
                case Delta():
                    if streaming:
                        yield effect
                case Collect():
                    answer = await _collect(session, flights)
                case Wait():
                    await asyncio.sleep(effect.then.waited)
                case _:
                    await scribe.do(session.save, effect, then=session.apply)
                    yield effect
    except BaseException as error:
        failure = error
        raise
    finally:
        try:
            if flights and (abandoned := flights.futures):
                flights.close()
                await asyncio.wait(abandoned, timeout=1)  # lets an async tool clean up
        finally:
            with closing(scribe):
                session.close(failure)
                await scribe.do(session.unlock)


class _Scribe:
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
            then(*arguments)
        if cancelled:
            raise cancelled
        return result

    def close(self) -> None:
        if self._thread:
            self._thread.shutdown(wait=False)


async def _collect(
    session: Session, flights: Flights[asyncio.Future[Outcome]]
) -> tuple[int, Outcome]:
    loop = asyncio.get_running_loop()

    def finish(awaitable: Awaitable[Any]) -> Any:
        return asyncio.run_coroutine_threadsafe(asyncio.wait_for(awaitable, None), loop).result()

    jobs = session.jobs(launched=flights)
    if jobs and (straggler := flights.straggler):
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.wrap_future(straggler.work), straggler.patience)
    for index, job in jobs.items():
        if outcome := flights.blocked():
            return index, outcome
        if job.tool._is_async:
            work = Future[None]()
            flights.add(index, job, loop.create_task(watched(job.acall, work)), work)
        else:
            thread = in_thread(job.call, finish)
            flights.add(index, job, asyncio.wrap_future(thread), thread)
    while (landed := flights.landed()) is None:
        await asyncio.wait(
            flights.futures, timeout=flights.patience, return_when=asyncio.FIRST_COMPLETED
        )
    return landed
