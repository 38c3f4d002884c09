"""Carrying out effects on the caller's thread."""

import time
from collections.abc import Generator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing

from toolstate.engine.conduct import advance, conduct
from toolstate.engine.effects import Collect, Describe, Send, Wait
from toolstate.engine.flights import Flights, in_thread, watched
from toolstate.engine.models.protocol import Delta
from toolstate.engine.session import Session
from toolstate.states.errors import ModelError
from toolstate.states.events import Event, Outcome


def drive(session: Session, *, streaming: bool) -> Generator[Delta | Event, None, None]:
    failure = None
    try:
        if (opening := session.open()) is None:
            return
        session.watch()
        loop = conduct(session.run, session.config, opening)
        answer: object = None
        with closing(Flights[Future[Outcome]](session.run.id)) as flights:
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
                        answer = collect(session, flights)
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


def collect(session: Session, flights: Flights[Future[Outcome]]) -> tuple[int, Outcome]:
    """Answer a Collect."""
    jobs = session.jobs(launched=flights)
    if jobs and (straggler := flights.straggler):
        wait([straggler.work], straggler.patience)
    for index, job in jobs.items():
        if outcome := flights.blocked():
            return index, outcome
        if job.tool._is_async:
            from toolstate.tools.background import submit

            work = Future[None]()
            flights.add(index, job, submit(watched(job.acall, work)), work)
        elif len(jobs) == 1 and job.tool.timeout is None and not flights.futures:
            return index, job.call()
        else:
            thread = in_thread(job.call)
            flights.add(index, job, thread, thread)
    while (landed := flights.landed()) is None:
        wait(flights.futures, flights.patience, FIRST_COMPLETED)
    return landed
