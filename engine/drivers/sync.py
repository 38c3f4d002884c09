"""Carrying out effects on the caller's thread."""

import time
from collections.abc import Generator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing, suppress
from typing import Any

from toolstate.engine.core.loop import advance_here
from toolstate.engine.drivers.interrupts import Interrupts
from toolstate.engine.drivers.requests import pieces
from toolstate.engine.drivers.running_calls import Collected, RunningCalls, in_thread, watched
from toolstate.engine.drivers.session import Session
from toolstate.engine.effects import Collect, Delay, Describe, Send
from toolstate.engine.models.protocol import Delta
from toolstate.states.errors import JournalError
from toolstate.states.events import Event


def drive(session: Session, *, streaming: bool) -> Generator[Delta | Event, None, None]:
    failure, interrupts = None, Interrupts()
    try:
        loop = session.open()
        answer: object = None
        with closing(RunningCalls[Future[Any]](session.run.id)) as running:
            while (effect := advance_here(loop, answer)) is not None:
                answer = None
                match effect:
                    case Send() | Describe():
                        with closing(pieces(effect, streaming)) as reply:
                            for answer in reply:
                                if isinstance(answer, Delta):
                                    yield answer
                    case Delta():
                        if streaming:
                            yield effect
                    case Collect(requests):
                        if session.unlaunched_writes():
                            interrupts.hold()
                        for key in [key for key in requests if key not in running.requests]:
                            running.requests[key] = in_thread(
                                list, pieces(requests[key], streaming)
                            )
                        key, result = answer = collect(session, running)
                        if isinstance(result, list):
                            yield from result[:-1]
                            answer = key, result[-1]
                    case Delay():
                        time.sleep(effect.then.waited)
                    case _:
                        session.announce(event := session.save(effect))
                        if interrupts.release():
                            raise KeyboardInterrupt
                        yield event
        session.rest()
    except BaseException as error:
        failure = error
        with suppress(JournalError):  # The write then stays in doubt.
            for event in session.withdrawals():
                session.announce(session.save(event))
        raise
    finally:
        interrupts.release()
        session.unlock()
        session.close(failure)


def collect(session: Session, running: RunningCalls[Future[Any]]) -> Collected:
    """Launch the calls that have started, and wait for one of them or of the requests."""
    if session.unlaunched and (overdue := running.overdue):
        wait([overdue.work], overdue.patience)
    for key, job in session.jobs():
        if outcome := running.blocked():
            return key, outcome
        if job.tool._is_async:
            from toolstate.tools.background import submit

            work = Future[None]()
            running.add(key, job, submit(watched(job.acall, work)), work)
        elif not session.unlaunched and job.tool.timeout is None and not running.futures:
            return key, job.call()
        else:
            thread = in_thread(job.call)
            running.add(key, job, thread, thread)
    while (finished := running.finished()) is None:
        wait(running.futures, running.patience, FIRST_COMPLETED)
    return finished
