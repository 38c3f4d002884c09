"""An engine and its store, served over HTTP.

`application.py` puts the routes together: `chats.py` and `completions.py` for clients, and
`staff.py` and `pages.py` for staff. Every request passes `admission.py` first. One that changes a
run waits its turn in `queues.py`, and is carried out by `service.py`. The server remembers nothing
that it needs: `turns.py` reads a conversation's turns from the run's own events.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from toolstate.states.errors import missing_extra

if TYPE_CHECKING:
    from fastapi import FastAPI

    from toolstate.engine.engine import Engine
    from toolstate.engine.stores.store import Store


def app(
    engine: Engine, store: Store, *, client_token: str, staff_token: str, deps: Any = None
) -> FastAPI:
    """An ASGI application that serves `engine` and works `store`. It needs the server extra.

    If `deps` is a function, it gets a run's metadata and returns that run's deps.
    """
    try:
        from toolstate._server.application import application
    except ModuleNotFoundError:
        raise missing_extra("server", "serving") from None
    return application(engine, store, client_token, staff_token, deps)
