"""Driving the loop within one activity, up to the next thing that the workflow must do."""

import logging
import time
import traceback
from contextlib import closing
from datetime import timedelta
from typing import Any

from attrs import define, evolve, field

from toolstate.engine.core.checks import refusal
from toolstate.engine.core.inputs import Input
from toolstate.engine.core.loop import advance_here, collected
from toolstate.engine.core.resuming import InputLoop, Stage, loop_at, starting, taking, zone_of
from toolstate.engine.drivers.session import Session
from toolstate.engine.effects import Await, Collect, Delay, Describe, Loop, Send, waited_for
from toolstate.engine.engine import Engine
from toolstate.engine.journal.codec import from_fields, to_fields, to_record
from toolstate.engine.models.protocol import Delta
from toolstate.engine.temporal import wire
from toolstate.engine.temporal.wire import Cue, Resumption, Segment
from toolstate.engine.tracing.observers import Relay
from toolstate.states import events as ev
from toolstate.states.errors import ModelError, ToolstateError
from toolstate.states.nesting import open_calls
from toolstate.states.table import State
from toolstate.states.values import brief, encode
from toolstate.tools.masking import masked

_TIMER_RETRY = 60  # A timer that the worker's code cannot fire is tried again after these seconds.


@define
class ActivityDriver:
    """Its events count only once the workflow has its segment, so `session.run` is a copy.

    The loop may have work to do before an input can be taken, and that work may need other
    activities. Each segment then names the input's stage, and the workflow keeps the input and
    offers it again. Only a segment that has its ticket and no stage tells the client the result.
    """

    engine: Engine
    session: Session
    relay: Relay
    last: Segment
    run_size: int
    may_ask: bool  # This holds until an answer is on the record.
    _records: list[wire.Fields] = field(factory=list)
    _size: int = 0
    _has_sent: bool = False
    _ticket: str = ""
    _stage: Stage | None = None
    _refusal: tuple[str, str] | None = None

    def go(self, cue: Cue) -> Segment:
        if self.last.stage:
            self._ticket, self._stage = self.last.ticket, self.last.stage
        with closing(self.session.frame):
            try:
                segment = self._answer(cue)
            except BaseException as error:  # Under `Engine.run`, it would reach the caller.
                kind, words = self._reported(error)
                if self._stage:
                    self._stage, self._refusal = None, (kind, words)
                self.session.close(error)
                return self._rest(words, kind)
            if segment.due == "rest":
                self.session.close(None)
            return segment

    def _answer(self, cue: Cue) -> Segment:
        if cue.resumption:
            return self._offer(Resumption(**cue.resumption))
        top, now = self.session.frame, self.session.config.now()
        if cue.halt:
            raise ToolstateError(cue.halt)
        if cue.started is not None:
            started = from_fields("started", cue.started)
            assert isinstance(started, ev.Started)
            data = self.engine._first_data(started.data)
            return self._drive(starting(top, evolve(started, data=data, zone=zone_of(now))))
        if cue.woken and not (top.run.due and top.run.due <= now):
            return self._rest(self.last.error, self.last.error_type)
        is_resumed = cue.woken or cue.resumption is not None
        if is_resumed and not self._take(taking(top, Input(), now)):
            return self._end()
        if cue.ended is not None:
            self._end_call(wire.key_from(cue.ended[0]), cue.ended[1])
        return self._drive(loop_at(top, self._stage), cue.waited)

    def _offer(self, given: Resumption) -> Segment:
        session, top, reached = self.session, self.session.frame, self._stage
        self._ticket, self._stage = given.ticket, None
        config = session.config
        try:
            now = config.now()
            if reached:
                waited_for(top.enter_all())
            elif given.sent and (due := top.run.due):
                # An input that came in time must not lose to a timer because it had to queue.
                sent = now - timedelta(seconds=time.time() - given.sent)
                if sent < due <= now:
                    now, session.config = sent, evolve(config, clock=lambda: sent)
            stage = self._take(taking(top, wire.input_of(given), now, reached))
        except BaseException as error:
            self._refusal = self._reported(error)
            logging.getLogger("toolstate").warning(
                "run %s refused an input with %s", top.run.id, self._refusal[0]
            )
            if reached in ("unheard", "queued"):  # The loop has left a turn half-way for it.
                return self._segment("decide")
            return self._rest(self.last.error, self.last.error_type)
        finally:
            session.config = config
        if stage is None:
            return self._rest()
        self._stage = None if stage == "taken" else stage
        return self._drive(loop_at(top, stage))

    def _take(self, steps: InputLoop) -> Stage | None:
        answer: object = None
        while True:
            try:
                effect = steps.send(answer)
            except StopIteration as stop:
                stage: Stage | None = stop.value
                return stage
            if isinstance(effect, Await):
                answer = effect.here()
            else:
                assert isinstance(effect, ev.Event)
                answer = None
                self._record(effect)

    def _end_call(self, key: ev.Within, fields: wire.Fields) -> None:
        outcome = wire.outcome_from(fields, key, self.session.run)
        try:
            waited_for(self.session.frame.enter_all())
        except BaseException:  # This worker's code cannot go on, but the call has happened.
            open = self.session._call(key)
            ending: ev.Event = ev.CallWithdrawn(open.index, open.call.name)
            if outcome:
                unsettled = open.writes and outcome.in_doubt
                ending = ev.CallEnded(open.index, open.call.name, outcome, unsettled=unsettled)
            self._record(ev.place(ending, key[:-1]))
            raise
        self._record(collected(self.session.frame, key, outcome))

    def _drive(self, loop: Loop, waited: bool = False) -> Segment:
        answer: object = None
        while (effect := advance_here(loop, answer)) is not None:
            answer = None
            match effect:
                case Send() | Describe() if self.may_ask:
                    answer = self._ask(effect)
                case Send() | Describe():
                    return self._segment("ask")
                case Delta():
                    pass
                case Collect():
                    return self._segment("collect")
                case Delay() if waited:
                    waited = False
                case Delay():
                    return self._segment("wait", seconds=effect.then.waited)
                case ev.ModelFailed():
                    self._record(ev.ModelFailed(_text(effect.error), within=effect.within))
                case ev.Issued() | ev.Woken() if self.run_size > wire.MAX_RUN:
                    raise ToolstateError(self._overgrown)
                case _ if self._size > wire.FULL_SEGMENT:
                    return self._segment("decide")
                case _ if self.session.run.events and (excess := wire.excess(to_fields(effect))):
                    answer = self._decline(effect, excess)
                case _:
                    self._record(effect)
        return self._end()

    def _ask(self, effect: Send | Describe) -> object:
        if self.run_size > wire.MAX_RUN:
            return ModelError(self._overgrown)
        model, self._has_sent = effect.model, self._has_sent or isinstance(effect, Send)
        try:
            if isinstance(effect, Describe):
                return model.describe()
            return effect.known or model.send(effect.request)
        except ModelError as error:
            return error

    @property
    def _overgrown(self) -> str:
        return (
            f"the run is too large for Temporal: {self.run_size:,} bytes, over "
            f"{wire.MAX_RUN:,}. Export it, and resume it from that journal"
        )

    def _decline(self, event: ev.Event, excess: str) -> ModelError | None:
        """An event that cannot be recorded does not happen."""
        match event:
            case ev.CallStarted(index) | ev.CallRefused(index) | ev.Paused(ev.Pending(index=index)):
                open = self.session._call((*event.within, index))
                refused = refusal(open, f"The arguments are {excess}.", "TooLarge")
                self._record(ev.place(refused, event.within))
            case ev.CallEnded():  # A routine or a sub-agent has ended. Only its steps write.
                outcome = wire.too_large(excess, writes=False)
                self._record(evolve(event, outcome=outcome, will_retry=False))
            case _ if ev.usage_of(event):
                return ModelError(f"the model's reply is {excess}. Limit the length of its replies")
            case _:
                raise ToolstateError(
                    f"its next event ({event.type}) is {excess}. Export the run, and resume it "
                    "from that journal"
                )
        return None

    def _record(self, event: ev.Event) -> None:
        # A run of an older format may be in mid-flight, where no input has taken it up.
        if self.session.frame.progress.version < ev.VERSION and event.type != "upgraded":
            self._record(ev.Upgraded(ev.VERSION))
        self.session.announce(event := self.session.save(event))
        self._records.append(to_record(event, len(self.session.run.events) - 1))
        self._size += len(encode(self._records[-1]))
        self.may_ask = self.may_ask and not self._has_sent

    def _reported(self, error: BaseException) -> tuple[str, str]:
        """The name of the class that the client raises, and its text."""
        if isinstance(error, ToolstateError):
            return type(error).__name__, _text(error)
        details = masked("".join(traceback.format_exception(error)))
        logging.getLogger("toolstate").error("run %s failed\n%s", self.session.run.id, details)
        return "ToolstateError", f"{type(error).__name__}: {_text(error)}"

    def _end(self) -> Segment:
        return self._segment("offer") if self._stage else self._rest()

    def _rest(self, error: str | None = None, error_type: str = "") -> Segment:
        run, wake_at = self.session.run, None
        if run.due:
            seconds = (run.due - self.session.config.now()).total_seconds()
            wake_at = time.time() + (_TIMER_RETRY if error and seconds <= 0 else seconds)
        has_ended = run.state in (State.DONE, State.EXHAUSTED) or not run.events
        finished = has_ended and not run.waits
        return self._segment(
            "rest", finished=finished, wake_at=wake_at, error=error, error_type=error_type
        )

    def _segment(self, due: Any, **details: Any) -> Segment:
        run = self.session.run
        return Segment(
            first=len(run.events) - len(self._records),
            records=self._records,
            due=due,
            running=[
                wire.key_of(within, open.index)
                for within, open in open_calls(run)
                if open.status == "running"
            ],
            relay=wire.fields_of(self.relay),
            ticket=self._ticket,
            stage=self._stage,
            refusal=self._refusal,
            **details,
        )


def _text(error: object) -> str:
    return brief(masked(str(error)), 2_000)
