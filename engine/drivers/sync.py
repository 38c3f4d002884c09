"""Carrying out effects on the caller's thread."""

import time
from collections.abc import Generator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing, suppress

from toolstate.engine.core.loop import advance_here
from toolstate.engine.drivers.interrupts import Interrupts
from toolstate.engine.drivers.running_calls import Collected, RunningCalls, in_thread, watched
from toolstate.engine.drivers.session import Session
from toolstate.engine.effects import Collect, Describe, Send, Wait
from toolstate.engine.models.protocol import Delta
from toolstate.states.errors import JournalError, ModelError
from toolstate.states.events import Event, Outcome


def drive(session: Session, *, streaming: bool) -> Generator[Delta | Event, None, None]:
    failure, interrupts = None, Interrupts()
    try:
        if (loop := session.open()) is None:
            return
        answer: object = None
        with closing(RunningCalls[Future[Outcome]](session.run.id)) as running:
            while (effect := advance_here(loop, answer)) is not None:
                answer = None
                match effect:
                    case Send() | Describe():
                        try:
                            if isinstance(effect, Describe):
                                answer = effect.model.describe()
                            elif streaming and effect.shown:
                                with closing(effect.model.stream(effect.request)) as pieces:
                                    for answer in pieces:
                                        if isinstance(answer, Delta):
                                            yield effect.placed(answer)
                            else:
                                answer = effect.model.send(effect.request)
                        except ModelError as error:
                            answer = error
                    case Delta():
                        if streaming:
                            yield effect
                    case Collect():
                        if session.unlaunched_writes():
                            interrupts.hold()
                        answer = collect(session, running)
                    case Wait():
                        time.sleep(effect.then.waited)
                    case _:
                        session.save(effect)
                        session.apply(effect)
                        if interrupts.release():
                            raise KeyboardInterrupt
                        yield effect
        session.rest()
    except BaseException as error:
        failure = error
        with suppress(JournalError):  # the write then stays in doubt
            for event in session.withdrawals():
                session.save(event)
                session.apply(event)
        raise
    finally:
        interrupts.release()
        session.unlock()
        session.close(failure)


def collect(session: Session, running: RunningCalls[Future[Outcome]]) -> Collected:
    """Answer a Collect."""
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
