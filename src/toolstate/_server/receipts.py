"""How a conversation is named, and how a message is known again when it is sent twice."""

import hashlib
import hmac
import json
import re
import secrets
from typing import Any

from attrs import evolve, field, frozen

from toolstate._server.responses import Refusal
from toolstate._server.turns import Turn
from toolstate.engine.drivers.session import Session
from toolstate.states import events as ev
from toolstate.states.messages import Message

HANDLE = "[0-9a-f]{40}"


@frozen
class Sent:
    """A client's message, and what tells whether it has been sent before."""

    handle: str
    message: Message
    opens: bool = False  # It is the conversation's first.
    metadata: dict[str, Any] = field(factory=dict)
    key: str | None = None  # This is its Idempotency-Key.
    after: int | None = None  # The client has had the answers of this many turns,
    unanswered: tuple[Message, ...] = ()  # and has sent these since, before this one.

    @property
    def receipt(self) -> str:
        """The digests are keyed by the handle, so the record gives nothing away."""
        return f"{self.digest(self.message)}.{self.digest(self.key) if self.key else ''}"

    def digest(self, value: Message | str) -> str:
        return _digest(self.handle.encode(), value if isinstance(value, str) else value.to_dict())

    def says(self, message: Message, turn: Turn) -> bool:
        return turn.receipt.partition(".")[0] == self.digest(message)


def new_handle(key: str | None, body: Any, secret: bytes = b"") -> str:
    """With a key, every server makes the same handle from the same body, and so finds one run."""
    if key is None:
        return secrets.token_hex(20)
    digits = key.replace("-", "")
    is_short = len(digits) < 32 if re.fullmatch("[0-9a-fA-F]*", digits) else len(key) < 22
    if is_short:
        raise Refusal(
            400,
            "the Idempotency-Key of a first message must hold 128 random bits, such as a UUID, "
            "since whoever guesses it can reach the conversation",
        )
    return _digest(secret, [key, body], 40)


def run_id(handle: str) -> str:
    """Nobody can work back from the id to the handle, and the handle is stored nowhere."""
    return hashlib.sha256(handle.encode()).hexdigest()[:24]


def _digest(key: bytes, data: Any, length: int = 24) -> str:
    return hmac.new(key, json.dumps(data, sort_keys=True).encode(), "sha256").hexdigest()[:length]


class Receiving(Session):
    """Puts a receipt on the event that carries a message, so that both are saved or neither."""

    def __init__(self, session: Session, message: Message, receipt: str) -> None:
        super().__init__(session.config, session.intent)
        self._message = message
        self._receipt: str | None = receipt

    def save(self, event: ev.Event) -> ev.Event:
        if self._receipt and self._carries_the_message(event):
            event, self._receipt = evolve(event, receipt=self._receipt), None
        return super().save(event)

    def _carries_the_message(self, event: ev.Event) -> bool:
        """This session brings no decision, so one can only be the message answering a question."""
        carried = (event.get("message"), *event.get("messages", ()))
        return isinstance(event, ev.Decided) or any(each is self._message for each in carried)

    def _must_last(self, event: ev.Event) -> bool:
        return event.receipt is not None or super()._must_last(event)
