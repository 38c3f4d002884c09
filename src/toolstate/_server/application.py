"""Putting the routes together."""

import logging
import re
from importlib.metadata import version
from typing import Any

from fastapi import Depends, FastAPI, Request, Response
from fastapi.security import HTTPBearer
from starlette.exceptions import HTTPException

from toolstate._server import chats, completions, pages, staff
from toolstate._server.admission import Tokens
from toolstate._server.receipts import HANDLE
from toolstate._server.responses import ErrorBody, error_response, refusal_of
from toolstate._server.service import Service
from toolstate.engine.engine import Engine
from toolstate.engine.stores.store import Store


def application(
    engine: Engine, store: Store, client_token: str, staff_token: str, deps: Any
) -> FastAPI:
    service = Service(engine, store, deps)
    app = FastAPI(
        title="toolstate",
        version=version("toolstate"),
        lifespan=service.lifespan,
        docs_url=None,  # FastAPI's own pages load their scripts from another host.
        redoc_url=None,
        redirect_slashes=False,
        exception_handlers={HTTPException: _no_route},
    )
    app.state.service, app.state.tokens = service, Tokens(client_token, staff_token)
    logging.getLogger("uvicorn.access").addFilter(_hide_handles)
    # These two only complete the OpenAPI description. Each route checks its own token.
    described: dict[str, Any] = {
        "dependencies": [Depends(HTTPBearer(auto_error=False))],
        "responses": {"default": {"model": ErrorBody, "description": "A refusal or a failure"}},
    }
    for routes in (completions.routes, chats.routes, staff.routes):
        app.include_router(routes, **described)
    for routes in (pages.routes, pages.files):
        app.include_router(routes, include_in_schema=False)
    return app


def _hide_handles(record: logging.LogRecord) -> bool:
    """The access log has each request's path, and a handle in it is a secret."""
    if isinstance(record.args, tuple):
        record.args = tuple(
            re.sub(f"/chats/{HANDLE}", "/chats/HANDLE", each) if isinstance(each, str) else each
            for each in record.args
        )
    return True


async def _no_route(_: Request, error: Exception) -> Response:
    return error_response(refusal_of(error, for_staff=False))
