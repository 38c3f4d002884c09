"""JSON responses, and the one shape that every error has."""

import logging
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from toolstate.engine.stores.database import Unavailable
from toolstate.engine.stores.store import NoSuchRun
from toolstate.states.errors import Conflict, JournalError, ModelError, ReplayMismatch, UsageError
from toolstate.states.values import brief, encode

log = logging.getLogger("toolstate.server")

PRIVATE = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
SOON = {"Retry-After": "1"}


class Refusal(HTTPException):
    """An error whose message is fit for whoever sent the request."""

    def __init__(self, status: int, message: str, headers: Mapping[str, str] = {}) -> None:
        super().__init__(status, message, headers)


class Problem(BaseModel):
    message: str
    type: str


class ErrorBody(BaseModel):
    """This is OpenAI's shape, so that chat clients show the message."""

    error: Problem


def json_response(
    data: Any, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    return Response(encode(data), status, {**PRIVATE, **(headers or {})}, "application/json")


def error_body(error: HTTPException) -> dict[str, Any]:
    kind = HTTPStatus(error.status_code).phrase.lower().replace(" ", "_")
    return {"error": {"message": error.detail, "type": kind}}


def error_response(error: HTTPException) -> Response:
    return json_response(error_body(error), error.status_code, error.headers)


def refusal_of(error: Exception, *, for_staff: bool) -> HTTPException:
    """The engine's errors name calls and stores, so only staff are told what they say."""
    match error:
        case HTTPException():
            return error
        case RequestValidationError():
            first = error.errors()[0]
            place = ".".join(map(str, first["loc"]))
            return Refusal(400, f"{brief(place)}: {first['msg']}")
        case Unavailable():
            log.error("%s", error)
            return Refusal(503, str(error) if for_staff else "the store is unavailable", SOON)
        case ModelError() if for_staff:
            return Refusal(503, str(error), SOON)
        case NoSuchRun() if for_staff:
            return Refusal(404, str(error))
        case Conflict() | ReplayMismatch() | JournalError() if for_staff:
            return Refusal(409, str(error))
        case UsageError() if for_staff:
            return Refusal(400, str(error))
    log.error("a request failed", exc_info=error)
    return Refusal(500, "something went wrong in the server, and its log has the cause")
