"""The routes of a conversation, for a team's own front end."""

import re
from typing import Annotated, Any

from fastapi import Header, Request, Response
from pydantic import BaseModel, ConfigDict

from toolstate._server.admission import router
from toolstate._server.conversations import Answer, answer, news
from toolstate._server.receipts import HANDLE, Sent, new_handle
from toolstate._server.responses import Refusal, json_response
from toolstate._server.service import Served
from toolstate.engine.requests.prompt import to_message
from toolstate.states.errors import UsageError
from toolstate.states.forms import Fill
from toolstate.states.messages import Message

routes = router("client")

Key = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        min_length=1,
        max_length=255,
        description="A request that is sent again with the same key acts only once.",
    ),
]


class Strict(BaseModel):
    """A field that is misspelt or of another type is refused, and not guessed at."""

    model_config = ConfigDict(extra="forbid", strict=True)


class Fields(Strict):
    """What `Fill` takes."""

    values: dict[str, Any] | None = None
    form: str | None = None
    agree: bool | str = False


class Said(Strict):
    """Give `message` or `fill`. Only staff may give `metadata`, with the first message."""

    message: str | None = None
    fill: Fields | None = None
    metadata: dict[str, Any] | None = None


class FormView(BaseModel):
    tool: str
    values: dict[str, Any]
    missing: list[str]
    confirming: str | None


class Reply(BaseModel):
    id: str
    handle: str
    answer: str
    form: FormView | None


@routes.post("/chats", response_model=Reply)
async def start_a_chat(said: Said, request: Request, service: Served, key: Key = None) -> Response:
    """Begin a conversation. An Idempotency-Key must hold 128 random bits."""
    _check_metadata(said, request)
    # A client must not be able to work out the handle of a chat that only staff can begin.
    secret = request.app.state.tokens.staff if said.metadata else b""
    handle = new_handle(key, await request.json(), secret)
    sent = Sent(handle, _message(said), opens=True, metadata=said.metadata or {})
    return _reply(await service.carry_out(answer(service, sent)))


@routes.post("/chats/{handle}", response_model=Reply)
async def take_a_turn(
    handle: str, said: Said, request: Request, service: Served, key: Key = None
) -> Response:
    _check_metadata(said, request)
    if said.metadata:
        raise Refusal(400, "metadata can be given only with a conversation's first message")
    sent = Sent(_checked(handle), _message(said), key=key)
    return _reply(await service.carry_out(answer(service, sent)))


@routes.get("/chats/{handle}", response_model=Reply)
async def read_the_news(handle: str, service: Served) -> Response:
    """What the run has said since the last answer, such as the outcome of an approval."""
    return _reply(await service.carry_out(news(service, _checked(handle))))


def _checked(handle: str) -> str:
    if not re.fullmatch(HANDLE, handle):
        raise Refusal(404, "there is no such conversation: use its handle, and not its id")
    return handle


def _check_metadata(said: Said, request: Request) -> None:
    if said.metadata is not None and request.state.role != "staff":
        raise Refusal(403, "only the staff token may add metadata")


def _message(said: Said) -> Message:
    try:
        match said.message, said.fill:
            case str(text), None:
                return to_message(text)
            case None, Fields() as fill:
                return Message("user", [Fill(fill.values or {}, form=fill.form, agree=fill.agree)])
    except UsageError as error:
        raise Refusal(400, str(error)) from None
    raise Refusal(400, "give either message or fill")


def _reply(got: Answer) -> Response:
    # A form's state also holds the values that are bound to the data, which are not the client's.
    form = got.form and {name: got.form[name] for name in FormView.model_fields}
    return json_response({"id": got.id, "handle": got.handle, "answer": got.text, "form": form})
