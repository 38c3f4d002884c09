"""Carrying out effects on the caller's thread."""

import time
from collections.abc import Generator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing

from toolstate.engine.core.loop import advance, run_loop
from toolstate.engine.drivers.running_calls import RunningCalls, in_thread, watched
from toolstate.engine.drivers.session import Session
from toolstate.engine.effects import Collect, Describe, Send, Wait
from toolstate.engine.models.protocol import Delta
from toolstate.states.errors import ModelError
from toolstate.states.events import Event, Outcome


def drive(session: Session, *, streaming: bool) -> Generator[Delta | Event, None, None]:
    failure = None
    try:
        if (first_events := session.open()) is None:
            return
        session.watch()
        loop = run_loop(session.run, session.config, first_events)
        answer: object = None
        with closing(RunningCalls[Future[Outcome]](session.run.id)) as running:
            while (effect := advance(loop, answer)) is not None:
                answer = None
                match effect:
                    case Send() | Describe():
                        try:
                            if isinstance(effect, Describe):
                                answer = session.model.describe()
                            elif streaming and effect.shown:
                                with closing(session.model.stream(effect.request)) as pieces:
                                    for answer in pieces:
                                        if isinstance(answer, Delta):
                                            yield answer
                            else:
                                answer = session.model.send(effect.request)
                        except ModelError as error:
                            answer = error
                    case Delta():
                        if streaming:
                            yield effect
                    case Collect():
                        answer = collect(session, running)
                    case Wait():
                        time.sleep(effect.then.waited)
                    case _:
                        session.save(effect)
                        session.apply(effect)
                        yield effect
    except BaseException as error:
        failure = error
        raise
    finally:
        session.unlock()
        session.close(failure)


def collect(session: Session, running: RunningCalls[Future[Outcome]]) -> tuple[int, Outcome]:
    """Answer a Collect."""
    jobs = session.jobs(launched=running)
    if jobs and (overdue := running.overdue):
        wait([overdue.work], overdue.patience)
    for index, job in jobs.items():
        if outcome := running.blocked():
            return index, outcome
        if job.tool._is_async:
            from toolstate.tools.background import submit

            work = Future[None]()
            running.add(index, job, submit(watched(job.acall, work)), work)
        elif len(jobs) == 1 and job.tool.timeout is None and not running.futures:
            return index, job.call()
        else:
            thread = in_thread(job.call)
            running.add(index, job, thread, thread)
    while (finished := running.finished()) is None:
        wait(running.futures, running.patience, FIRST_COMPLETED)
    return finished
