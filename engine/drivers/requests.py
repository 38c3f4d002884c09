"""Sending one request to a model: on the driver's own thread or task, or beside other work."""

from collections.abc import AsyncGenerator, Generator
from contextlib import aclosing, closing

from toolstate.engine.effects import Describe, Send
from toolstate.engine.models.protocol import Delta
from toolstate.states.errors import ModelError


def pieces(effect: Send | Describe, streaming: bool) -> Generator[object, None, None]:
    """Any Deltas of the reply, and then the answer to the effect."""
    try:
        if isinstance(effect, Describe):
            yield effect.model.describe()
        elif effect.known:
            yield effect.known
        elif streaming and effect.shown:
            with closing(effect.model.stream(effect.request)) as stream:
                for piece in stream:
                    yield effect.placed(piece) if isinstance(piece, Delta) else piece
        else:
            yield effect.model.send(effect.request)
    except ModelError as error:
        yield error


async def apieces(effect: Send | Describe, streaming: bool) -> AsyncGenerator[object, None]:
    try:
        if isinstance(effect, Describe):
            yield await effect.model.adescribe()
        elif effect.known:
            yield effect.known
        elif streaming and effect.shown:
            async with aclosing(effect.model.astream(effect.request)) as stream:
                async for piece in stream:
                    yield effect.placed(piece) if isinstance(piece, Delta) else piece
        else:
            yield await effect.model.asend(effect.request)
    except ModelError as error:
        yield error
