"""Taking a client's message exactly once, however often it is sent and to whichever server."""

import hashlib
import hmac
import json
import re
import secrets
from contextlib import suppress
from typing import Any

from attrs import evolve, field, frozen

from toolstate._server.queues import Held
from toolstate._server.responses import SOON, Refusal, log
from toolstate._server.service import Service
from toolstate._server.turns import Turn, turns_of
from toolstate.engine.core.fills import check_fills
from toolstate.engine.core.inputs import Input
from toolstate.engine.drivers.session import Session, Start
from toolstate.engine.engine import Engine
from toolstate.engine.routines.steps import ask_user
from toolstate.states import events as ev
from toolstate.states.errors import ModelError, ReplayMismatch, UsageError
from toolstate.states.forms import Fill, FormState
from toolstate.states.messages import Message, Usage
from toolstate.states.progress import progress
from toolstate.states.run import OrchestrationState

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


@frozen
class Answer:
    id: str
    handle: str
    number: int
    text: str
    form: FormState | None
    usage: Usage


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


async def answer(service: Service, sent: Sent) -> Answer:
    id = run_id(sent.handle)
    # This is asked before the queue, since the sender cannot have seen what happens meanwhile.
    on_arrival = service.queues.in_thread(service.store.summary, id)
    async with service.queues.holding(id) as held:
        summary = await on_arrival
        conversation = _Conversation(service, held, sent, summary.length if summary else 0)
        return await conversation.answer()


class _Conversation:
    def __init__(self, service: Service, held: Held, sent: Sent, known: int) -> None:
        self.service, self.held, self.sent = service, held, sent
        self.known = known  # The run had this many events when the message arrived.
        self.askers = askers(service.engine)
        self.turns = turns_of(held.run.events, self.askers) if held.run else []
        self.told = self._told() if sent.after is None else sent.after

    def _told(self) -> int:
        """How many turns have been answered. A crash or an outage may have cut off the latest."""
        told = len(self.turns)
        if told and self.held.was_interrupted and not self.turns[-1].is_over:
            told -= 1
        while told and self.turns[told - 1].ending == "outage":
            told -= 1
        return told

    async def answer(self) -> Answer:
        sent, run = self.sent, self.held.run
        if not (self.service.owns(run) if run else sent.opens):
            raise Refusal(404, "there is no such conversation: it may have been deleted")
        number = self._number()
        if number > len(self.turns) and self._needs_a_model(run):
            raise Refusal(400, "this engine has no model to read words: send a fill")
        try:
            if run is None:
                await self._start()
            elif number > len(self.turns):
                await self._take(run)
            elif self._is_unfinished(self.turns[number - 1], run):
                await self._drive(self.service.session(run, Input()))
        except (UsageError, ReplayMismatch) as error:
            log.warning("the run %s cannot take a message: %s", self.held.id, error)
            raise self._refusal() from None
        except ModelError as error:
            log.error("the model failed in the run %s: %s", self.held.id, error)
        return self._recorded(number)

    def _number(self) -> int:
        """The message's turn, counted from 1. It is past the last turn if the message is new."""
        sent, turns = self.sent, self.turns
        if sent.opens:
            return 1
        if sent.after is not None:
            return self._number_after_the_mark()
        key = sent.receipt.partition(".")[2]
        for number, turn in enumerate(turns if key else (), 1):
            if turn.receipt.endswith(key):
                if not sent.says(sent.message, turn):
                    raise Refusal(409, "this Idempotency-Key has been used for another message")
                return number
        # The sender of a message that met an outage has been told to send it again.
        again = turns and turns[-1].ending == "outage" and turns[-1].receipt == sent.receipt
        return len(turns) if again else len(turns) + 1

    def _number_after_the_mark(self) -> int:
        sent, turns, passed = self.sent, self.turns, self.told
        for message in sent.unanswered:
            if passed < len(turns) and sent.says(message, turns[passed]):
                passed += 1
        if passed < len(turns) and sent.says(sent.message, turns[passed]):
            return passed + 1
        # A message that met an outage has no answer, so a client may have dropped it.
        if passed <= len(turns) and all(each.ending == "outage" for each in turns[passed:]):
            return len(turns) + 1
        raise Refusal(
            409,
            f"this conversation has had {len(turns)} turns, and this message would take the place "
            f"of turn {passed + 1}. What has been said cannot be edited: go on from the last "
            "reply, or start a new conversation",
        )

    def _needs_a_model(self, run: OrchestrationState | None) -> bool:
        """Whether the message has words that nothing could ever take."""
        engine = self.service.engine
        workflow = engine.workflow
        if engine.model or not self.sent.message.text or (run and run.pending):
            return False
        if workflow is None:
            return True
        phase = workflow._phases.get((run and run.phase) or workflow.phases[0].name)
        return phase is not None and not (phase.model or phase.enter or phase.say is not None)

    def _is_unfinished(self, turn: Turn, run: OrchestrationState) -> bool:
        stalled = run.exhausted_reason == "model_unavailable"
        return not turn.is_over and (stalled or self.held.was_interrupted)

    async def _start(self) -> None:
        engine, sent = self.service.engine, self.sent
        self._check_fill(None)
        config = engine._config(self.service.deps_of(dict(sent.metadata)))
        messages = engine._checked((sent.message,))
        start = Start(messages, self.held, False, sent.metadata, engine._first_data(None))
        await self._drive(_Receiving(Session(config, start), sent.message, sent.receipt))

    async def _take(self, run: OrchestrationState) -> None:
        # What a worker would have done comes first, so that the message cuts none of it short.
        if self.held.was_interrupted or self.service.is_due(run):
            with suppress(ModelError):
                await self._drive(self.service.session(run, Input()))
            run = self.held.run or run
        self._check_fill(run.phase)
        message = self._as_it_was_meant(run)
        session = self.service.session(run, Input(message, keep=True))
        await self._drive(_Receiving(session, message, self.sent.receipt))

    def _check_fill(self, phase: str | None) -> None:
        """The engine checks this too. Here it is known that the error is fit for a client."""
        try:
            check_fills(self.service.engine.workflow, phase, self.sent.message)
        except UsageError as error:
            raise Refusal(400, str(error)) from None

    def _as_it_was_meant(self, run: OrchestrationState) -> Message:
        """A message cannot agree to a showing that its sender had not seen."""
        message, form = self.sent.message, run.form
        seen = [each.form for each in self.turns[: self.told] if each.end <= self.known]
        if not (form and form.confirming):
            return message
        if seen and seen[-1] and seen[-1].confirming == form.confirming:
            return message
        match message.parts:
            case [Fill(agree=True) as fill]:
                return Message("user", [evolve(fill, agree=False)])
            case [Fill()]:
                return message
        return Message("user", [*message.parts, Fill()])

    async def _drive(self, session: Session) -> None:
        try:
            await self.service.drive(self.held, session)
        finally:
            self.turns = turns_of(self.held.run.events, self.askers) if self.held.run else []

    def _recorded(self, number: int) -> Answer:
        run = self.held.run
        if run is None or number > len(self.turns) or self.turns[number - 1].ending == "outage":
            raise Refusal(503, "the model is unavailable: send the same message again later", SOON)
        turn = self.turns[number - 1]
        missed = [text for each in self.turns[self.told : number - 1] for text in each.said]
        text = "\n\n".join([*missed, *turn.texts])
        return Answer(run.id, self.sent.handle, number, text, turn.form, turn.usage(run.events))

    def _refusal(self) -> Refusal:
        """The engine's own words may name calls, so the client is told only where the run is."""
        run = self.held.run
        if run and progress(run).cancelled is not None:
            return Refusal(409, "this conversation has been closed: start a new one")
        if run and any(each.pending for each in run.waits):
            return Refusal(409, "this conversation is waiting, and cannot take this message now")
        return Refusal(409, "this conversation cannot take this message: the server's log says why")


class _Receiving(Session):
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


def askers(engine: Engine) -> set[str]:
    """The names under which the engine, or anything within it, may call `ask_user`."""
    phases = engine.workflow.phases if engine.workflow else ()
    tools = [*engine.tools, *(tool for phase in phases for tool in phase.tools)]
    return {ask_user.name, *(tool.name for tool in tools if tool.fn is ask_user.fn)}
