"""The one loop. It does no I/O: it yields effects, and a driver answers them."""

from collections.abc import Callable, Generator
from typing import Any

from attrs import evolve

from toolstate.engine.core.asking import ask_model
from toolstate.engine.core.endings import ended
from toolstate.engine.core.scope import Scope
from toolstate.engine.core.step import Ask, step
from toolstate.engine.effects import Await, Collect, Describe, Effect, Send, Wait
from toolstate.engine.models.protocol import Delta
from toolstate.states.errors import ModelError
from toolstate.states.events import CallWithdrawn, Event, Outcome, Within, place
from toolstate.states.progress import open_call

Loop = Generator[Effect, Any, None]


def run_loop(top: Scope, ask: Callable[[Ask], Loop] = ask_model) -> Loop:
    """The driver applies each event to the run before it asks for the next effect."""
    while (due := (yield from step(top))) is not None:
        match due:
            case Ask():
                yield from _addressed(ask(due), due.scope)
            case Collect():
                yield collected(top, *(yield due))
            case Wait():
                yield due
                yield due.then
            case _:
                yield due


def collected(top: Scope, key: Within, outcome: Outcome | None) -> Event:
    """The event for the answer to a Collect. A call's key is its run's `within` and its index."""
    scope = top.at(key[:-1])
    open = open_call(scope.run, key[-1])
    assert open is not None
    if outcome is None:
        return place(CallWithdrawn(open.index, open.call.name), scope.within)
    retry = scope.config_of(open).retry_of(open.call.name)
    return place(ended(open, retry, outcome), scope.within)


def advance(loop: Loop, answer: object) -> Effect | None:
    """Answer the last effect and take the next. A ModelError is the answer to a fatal request."""
    try:
        return loop.throw(answer) if isinstance(answer, ModelError) else loop.send(answer)
    except StopIteration:
        return None


def advance_here(
    loop: Loop, answer: object
) -> Event | Describe | Send | Collect | Wait | Delta | None:
    """`advance`, for a driver that may block while the user's code runs."""
    while isinstance(effect := advance(loop, answer), Await):
        answer = effect.here()
    return effect


def _addressed(effects: Loop, scope: Scope) -> Loop:
    """Mark what asking a model gives with the model and with the run that it is for."""
    answer: object = None
    while (effect := advance(effects, answer)) is not None:
        match effect:
            case Send():
                effect = Send(effect.request, effect.shown, scope.config.model, scope.within)
            case Delta():
                effect = evolve(effect, within=scope.within)
            case Describe() | Collect() | Wait() | Await():
                pass
            case _:
                place(effect, scope.within)
        try:
            answer = yield effect
        except ModelError as error:
            answer = error
