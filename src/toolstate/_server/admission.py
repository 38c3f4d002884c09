"""What a request must pass before its route sees it: a token, and the limits on its body."""

import asyncio
import hmac
import json
import math
import re
from collections.abc import Callable, Coroutine
from typing import Any, Literal

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute
from starlette.requests import ClientDisconnect

from toolstate._server.responses import Refusal, error_response, refusal_of
from toolstate._server.service import service_of
from toolstate.states.errors import UsageError
from toolstate.states.values import to_data

MAX_BODY = 1_000_000  # A body has at most this many bytes,
BODY_SECONDS = 60  # and must arrive within this time.

Role = Literal["client", "staff"]


class Tokens:
    def __init__(self, client: str, staff: str) -> None:
        for name, token in (("client", client), ("staff", staff)):
            if not isinstance(token, str) or not re.fullmatch("[!-~]+", token):
                raise UsageError(f"the {name} token must be ASCII text with no spaces, not empty")
        if client == staff:
            raise UsageError("the client token and the staff token must differ")
        self.client, self.staff = client.encode(), staff.encode()

    def role_of(self, request: Request) -> Role:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        given = token.strip().encode() if scheme.lower() == "bearer" else b""
        if hmac.compare_digest(given, self.staff):
            return "staff"
        if hmac.compare_digest(given, self.client):
            return "client"
        problem = "the token is wrong" if given else "send a token, as Authorization: Bearer TOKEN"
        raise Refusal(401, problem, {"WWW-Authenticate": "Bearer"})


def router(role: Role) -> APIRouter:
    """Routes that are meant for `role`. Staff may use a client's routes too."""

    class Route(APIRoute):
        def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
            handler = super().get_route_handler()

            async def admit(request: Request) -> Response:
                try:
                    return await handler(await _admitted(request, role))
                except Exception as error:
                    return error_response(refusal_of(error, for_staff=role == "staff"))

            return admit

    return APIRouter(route_class=Route, tags=[role])


class _JsonRequest(Request):
    """A request whose body has been read, and counts as JSON whatever its Content-Type says."""

    def __init__(self, request: Request, body: bytes) -> None:
        headers = [(b"content-type", b"application/json"), *request.scope["headers"]]
        super().__init__({**request.scope, "headers": headers}, request.receive)
        self._bytes, self._data = body, _parsed(body) if body else None

    async def body(self) -> bytes:
        return self._bytes

    async def json(self) -> Any:
        return self._data


async def _admitted(request: Request, needed: Role) -> Request:
    request.state.role = role = request.app.state.tokens.role_of(request)
    if needed == "staff" and role != "staff":
        raise Refusal(403, "this route needs the staff token")
    service = await service_of(request)
    service.keep_working()
    return _JsonRequest(request, await _body(request))


async def _body(request: Request) -> bytes:
    too_large = Refusal(413, f"the body is larger than the limit of {MAX_BODY:,} bytes")
    declared = request.headers.get("content-length", "")
    if declared.isdecimal() and float(declared) > MAX_BODY:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > MAX_BODY:
                    raise too_large
    except (TimeoutError, ClientDisconnect):
        raise Refusal(408, f"the body did not arrive within {BODY_SECONDS} seconds") from None
    return bytes(body)


def _parsed(body: bytes) -> Any:
    try:
        return to_data(json.loads(body, parse_float=_finite, parse_constant=_finite))
    except RecursionError:
        raise Refusal(400, "the body is nested too deeply") from None
    except ValueError as error:
        raise Refusal(400, f"the body cannot be read as JSON: {error}") from None


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text:.30} is not a finite number")
    return number
