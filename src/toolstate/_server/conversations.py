"""Taking a client's message exactly once, however often it is sent and to whichever server."""

import asyncio
from contextlib import suppress

from attrs import evolve, frozen

from toolstate._server.held import Held
from toolstate._server.receipts import Receiving, Sent, run_id
from toolstate._server.responses import SOON, Refusal, log
from toolstate._server.service import Service
from toolstate._server.turns import Transcript, Turn, askers
from toolstate.engine.core.fills import check_fills
from toolstate.engine.core.inputs import Input
from toolstate.engine.drivers.session import Session, Start
from toolstate.engine.stores.index import Summary
from toolstate.states.errors import ModelError, ReplayMismatch, UsageError
from toolstate.states.forms import Fill, FormState
from toolstate.states.messages import Message, Usage
from toolstate.states.progress import progress
from toolstate.states.run import OrchestrationState

_GONE = "there is no such conversation: it may have been deleted"


@frozen
class Answer:
    id: str
    handle: str
    number: int
    text: str
    form: FormState | None
    usage: Usage


async def answer(service: Service, sent: Sent) -> Answer:
    id = run_id(sent.handle)
    on_arrival: list[asyncio.Future[Summary | None]] = []

    def on_wait() -> None:
        """The sender cannot have seen what the run does while the message is in the queue."""
        if not on_arrival:
            on_arrival.append(service.queues.in_thread(service.store.summary, id))

    async with service.queues.holding(id, on_wait) as held:
        known = len(held.run.events) if held.run else 0
        if on_arrival:
            known = summary.length if (summary := await on_arrival[0]) else 0
        return await _Conversation(service, held, sent, known).answer()


async def news(service: Service, handle: str) -> Answer:
    """What will lead the next answer. Reading it records nothing."""
    async with service.queues.holding(run_id(handle)) as held:
        if not (held.run and service.owns(held.run)):
            raise Refusal(404, _GONE)
        transcript = _transcript(service, held)
        turns = transcript.turns(held.run.events)
        texts, form = transcript.news
        return Answer(held.id, handle, len(turns), "\n\n".join(texts), form, Usage())


def _transcript(service: Service, held: Held) -> Transcript:
    held.transcript = held.transcript or Transcript(askers(service.engine))
    return held.transcript


class _Conversation:
    def __init__(self, service: Service, held: Held, sent: Sent, known: int) -> None:
        self.service, self.held, self.sent = service, held, sent
        self.known = known  # The run had this many events when the message arrived.
        self.told = self._told() if sent.after is None else sent.after

    @property
    def turns(self) -> list[Turn]:
        held = self.held
        return _transcript(self.service, held).turns(held.run.events if held.run else ())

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
            raise Refusal(404, _GONE)
        number = self._number()
        if number > len(self.turns) and self._needs_a_model(run):
            raise Refusal(400, "this engine has no model to read words: send a fill")
        try:
            if run is None:
                await self._start()
            elif number > len(self.turns):
                await self._take(run)
            elif self._is_unfinished(self.turns[number - 1], run):
                await self.service.drive(self.held, self.service.session(run, Input()))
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
        again = turns and turns[-1].met_an_outage and turns[-1].receipt == sent.receipt
        return len(turns) if again else len(turns) + 1

    def _number_after_the_mark(self) -> int:
        sent, turns, passed = self.sent, self.turns, self.told
        for message in sent.unanswered:
            if passed < len(turns) and sent.says(message, turns[passed]):
                passed += 1
        for number, turn in enumerate(turns[passed:], passed + 1):
            if sent.says(sent.message, turn):
                return number
            if not turn.met_an_outage:  # A client may drop a message that got an error.
                break
            passed = number
        if passed == len(turns):
            return passed + 1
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
        await self.service.drive(
            self.held, Receiving(Session(config, start), sent.message, sent.receipt)
        )

    async def _take(self, run: OrchestrationState) -> None:
        # What a worker would have done comes first, so that the message cuts none of it short.
        if self.held.was_interrupted or self.service.is_due(run):
            with suppress(ModelError):
                await self.service.drive(self.held, self.service.session(run, Input()))
            run = self.held.run or run
        self._check_fill(run.phase)
        message = self._as_it_was_meant(run)
        session = self.service.session(run, Input(message, keep=True))
        await self.service.drive(self.held, Receiving(session, message, self.sent.receipt))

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

    def _recorded(self, number: int) -> Answer:
        run = self.held.run
        turn = self.turns[number - 1] if number <= len(self.turns) else None
        if run is None or turn is None or (turn.ending == "outage" and not turn.is_over):
            raise Refusal(503, "the model is unavailable: send the same message again later", SOON)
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
