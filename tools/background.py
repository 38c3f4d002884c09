"""An event loop for async tools that sync code calls.

All share one, so that a client which a tool keeps between calls stays on the loop that made it.
"""

import asyncio
import functools
import os
import threading
from collections.abc import Awaitable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")

# An async tool that runs an engine blocks its loop, so that engine's tools need the next one.
_nesting = ContextVar("toolstate_nesting", default=0)
_starting = threading.Lock()


@functools.cache
def _loop(process: int, nesting: int) -> asyncio.AbstractEventLoop:
    def serve() -> None:
        while True:
            with suppress(KeyboardInterrupt, SystemExit):  # a tool's: its future carries it
                loop.run_forever()

    loop = asyncio.new_event_loop()
    threading.Thread(target=serve, name="toolstate-loop", daemon=True).start()
    return loop


def submit(awaitable: Awaitable[T]) -> Future[T]:
    """Start `awaitable` with a copy of the context variables. Cancelling the future cancels it."""
    nesting = _nesting.get()

    async def run() -> T:
        _nesting.set(nesting + 1)
        return await awaitable

    with _starting:
        loop = _loop(os.getpid(), nesting)
    return asyncio.run_coroutine_threadsafe(run(), loop)
