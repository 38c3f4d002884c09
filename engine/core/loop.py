"""The one loop. It does no I/O: it yields effects, and a driver answers them."""

from collections.abc import Generator, Iterable
from typing import Any

from toolstate.engine.config import Config
from toolstate.engine.core.asking import request_reply
from toolstate.engine.core.stalls import check_stall
from toolstate.engine.core.step import Ask, ended, step
from toolstate.engine.effects import Collect, Describe, Effect, Wait
from toolstate.states.errors import ModelError
from toolstate.states.events import Event, ModelFailed
from toolstate.states.run import OrchestrationState

Loop = Generator[Effect, Any, None]


def run_loop(run: OrchestrationState, config: Config, first_events: Iterable[Event]) -> Loop:
    """The driver applies each event to `run` before it asks for the next effect."""
    yield from first_events
    profile = None
    while (due := step(run, config)) is not None:
        match due:
            case Ask():
                if verdict := check_stall(run):
                    yield verdict
                    continue
                try:
                    if profile is None or run._budget.discarded:
                        profile = yield Describe()
                    yield from request_reply(run, config, due, profile)
                except ModelError as error:
                    yield ModelFailed(str(error))
                    raise
            case Collect():
                index, outcome = yield due
                yield ended(run, config, index, outcome)
            case Wait():
                yield due
                yield due.then
            case _:
                yield due


def advance(loop: Loop, answer: object) -> Effect | None:
    """Answer the last effect and take the next. A ModelError is the answer to a fatal request."""
    try:
        return loop.throw(answer) if isinstance(answer, ModelError) else loop.send(answer)
    except StopIteration:
        return None
