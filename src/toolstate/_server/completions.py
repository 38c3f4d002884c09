"""OpenAI's chat protocol, so that any chat client can talk to the engine."""

import asyncio
import json
import re
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

from fastapi import Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field

from toolstate._server.admission import router
from toolstate._server.chats import Key
from toolstate._server.conversations import Answer, answer
from toolstate._server.receipts import HANDLE, Sent, new_handle
from toolstate._server.responses import (
    PRIVATE,
    Refusal,
    error_body,
    error_response,
    json_response,
    refusal_of,
)
from toolstate._server.service import Served, Service
from toolstate.engine.requests.prompt import to_message
from toolstate.states.errors import UsageError
from toolstate.states.messages import Message

routes = router("client")

_QUIET_SECONDS = 5  # A stream is never silent for longer, so that proxies keep it open.

# Markdown takes this for the definition of a link, which it does not show.
_MARK = "\n\n[//]: # (toolstate:{handle}:{number})"
_MARKS = re.compile(rf"\(toolstate:({HANDLE}):([1-9][0-9]{{0,8}})\)")


class StreamOptions(BaseModel):
    include_usage: bool | None = None


class Completion(BaseModel):
    """Any other field is ignored, since the engine has its own model, tools and settings."""

    messages: list[dict[str, Any]] = Field(min_length=1)
    stream: bool | None = None
    stream_options: StreamOptions | None = None


@routes.get("/v1/models")
async def list_models(service: Served) -> Response:
    model = {"id": _name(service), "object": "model", "created": 0, "owned_by": "toolstate"}
    return json_response({"object": "list", "data": [model]})


@routes.post("/v1/chat/completions")
async def complete(
    body: Completion, request: Request, service: Served, key: Key = None
) -> Response:
    """Take the last message. The conversation is found by a mark in the last reply."""
    sent = _sent(body.messages, key, await request.json())
    coming = service.carry_out(answer(service, sent))
    # A stream waits a moment before it begins, so that a refusal can still have its status.
    await asyncio.wait([coming], timeout=_QUIET_SECONDS if body.stream else None)
    if coming.done() and isinstance(error := coming.exception(), Exception):
        refusal = refusal_of(error, for_staff=False)
        response = error_response(refusal)
        # OpenAI's clients would try these again. That is no use after a conflict, and a first
        # message with no key would begin a second conversation.
        if refusal.status_code == 409 or (sent.opens and not key and refusal.status_code >= 500):
            response.headers["x-should-retry"] = "false"
        return response
    head = {
        "id": f"chatcmpl-{secrets.token_hex(12)}",
        "created": int(time.time()),
        "model": _name(service),
    }
    if body.stream:
        with_usage = bool(body.stream_options and body.stream_options.include_usage)
        chunks = _chunks(head | {"object": "chat.completion.chunk"}, coming, with_usage)
        return StreamingResponse(chunks, headers=PRIVATE, media_type="text/event-stream")
    got = coming.result()
    message = {"role": "assistant", "content": _marked(got)}
    choice = {"index": 0, "message": message, "finish_reason": "stop"}
    whole = {"object": "chat.completion", "choices": [choice], "usage": _usage(got)}
    return json_response(head | whole)


def _sent(messages: list[dict[str, Any]], key: str | None, body: Any) -> Sent:
    *earlier, last = messages
    if last.get("role") != "user":
        raise Refusal(400, "the last message must be the user's")
    message = _message(last)
    for position in reversed(range(len(earlier))):
        reply = earlier[position]
        if reply.get("role") == "assistant" and (
            marks := _MARKS.findall(str(reply.get("content")))
        ):
            handle, number = marks[-1]
            unanswered = []
            for each in earlier[position + 1 :][-10:]:
                with suppress(Refusal):  # The server has taken no message that it cannot read.
                    unanswered.append(_message(each))
            return Sent(handle, message, after=int(number), unanswered=tuple(unanswered))
    return Sent(new_handle(key, body), message, opens=True)


def _message(given: dict[str, Any]) -> Message:
    try:
        return to_message([{"role": given.get("role"), "content": given.get("content")}])
    except UsageError as error:
        raise Refusal(400, str(error)) from None


async def _chunks(
    head: dict[str, Any], coming: asyncio.Future[Answer], with_usage: bool
) -> AsyncIterator[bytes]:
    """The answer comes whole, since a reply that is still arriving may be a call, or be refused."""

    def chunk(delta: dict[str, str], reason: str | None = None) -> bytes:
        return _event(head | {"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]})

    yield chunk({"role": "assistant", "content": ""})
    while not (await asyncio.wait([coming], timeout=_QUIET_SECONDS))[0]:
        yield b": working\n\n"
    try:
        got = coming.result()
    except Exception as error:
        yield _event(error_body(refusal_of(error, for_staff=False)))
        return
    yield chunk({"content": _marked(got)})
    yield chunk({}, "stop")
    if with_usage:
        yield _event(head | {"choices": [], "usage": _usage(got)})
    yield b"data: [DONE]\n\n"


def _event(data: dict[str, Any]) -> bytes:
    """The JSON is ASCII, since some clients take other line breaks for the end of an event."""
    return f"data: {json.dumps(data)}\n\n".encode()


def _marked(got: Answer) -> str:
    return got.text + _MARK.format(handle=got.handle, number=got.number)


def _usage(got: Answer) -> dict[str, int]:
    return {
        "prompt_tokens": got.usage.input_tokens,
        "completion_tokens": got.usage.output_tokens,
        "total_tokens": got.usage.total_tokens,
    }


def _name(service: Service) -> str:
    return service.engine.name or "toolstate"
