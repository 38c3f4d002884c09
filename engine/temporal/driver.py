"""Driving the loop within one activity, up to the next thing that the workflow must do."""

import logging
from collections.abc import Iterable
from contextlib import closing
from typing import Any

from attrs import define, evolve, field

from toolstate.engine.core.checks import refusal
from toolstate.engine.core.loop import advance_here, collected, run_loop
from toolstate.engine.core.resuming import resuming, starting
from toolstate.engine.drivers.session import Session
from toolstate.engine.effects import Collect, Delay, Describe, Send, waited_for
from toolstate.engine.journal.codec import from_fields, to_fields, to_record
from toolstate.engine.models.protocol import Delta
from toolstate.engine.temporal import wire
from toolstate.engine.temporal.wire import Batch, Cue, Resumption
from toolstate.engine.tracing.observers import Relay
from toolstate.states import events as ev
from toolstate.states.errors import ModelError, ToolstateError, UsageError
from toolstate.states.nesting import open_calls
from toolstate.states.table import State
from toolstate.states.values import brief, encode


@define
class ActivityDriver:
    """Its events count only once the workflow has its batch, so `session.run` is a copy."""

    session: Session
    relay: Relay
    run_size: int
    may_ask: bool  # until an answer is on the record
    _records: list[wire.Fields] = field(factory=list)
    _size: int = 0
    _has_sent: bool = False
    _first: int = field(init=False)

    def go(self, cue: Cue) -> Batch:
        """Raises UsageError if the cue is a client's resumption that the run cannot take."""
        self._first = len(self.session.run.events)
        with closing(self.session.frame):
            try:
                batch = self._drive(cue.waited) if self._open(cue) else self._batch("rest")
            except BaseException as error:  # under `Engine.run`, it would reach the caller
                words = _text(error)
                if not isinstance(error, ToolstateError):
                    logging.getLogger("toolstate").exception("run %s failed", self.session.run.id)
                    words = f"{type(error).__name__}: {words}"
                if cue.resumption and not self._records:
                    raise UsageError(words) from None
                self.session.close(error)
                return self._batch("rest", error=words, model_failed=isinstance(error, ModelError))
            if batch.due == "rest":
                self.session.close(None)
            return batch

    def _open(self, cue: Cue) -> bool:
        """Record what the cue tells. False if there is nothing to do."""
        top = self.session.frame
        events: Iterable[ev.Event] | None = ()
        if cue.halt:
            raise ToolstateError(cue.halt)
        if cue.started is not None:
            started = from_fields("started", cue.started)
            events = starting(top, started["messages"], started["metadata"])
        elif cue.resumption is not None:
            given = Resumption(**cue.resumption)
            message = from_fields("prompted", given.prompted)["message"] if given.prompted else None
            decided = [from_fields("decided", each) for each in given.decided]
            events = waited_for(resuming(top, message, {d["id"]: d["decision"] for d in decided}))
        elif cue.ended is not None:
            self._end_call(wire.key_from(cue.ended[0]), wire.outcome_from(cue.ended[1]))
        for event in events or ():
            self._record(event)
        return events is not None

    def _end_call(self, key: ev.Within, outcome: ev.Outcome | None) -> None:
        try:
            waited_for(self.session.frame.enter_all())
        except BaseException:  # this worker's code cannot go on, but the call has happened
            call = key[-1], self.session._call(key).call.name
            ending = ev.CallEnded(*call, outcome) if outcome else ev.CallWithdrawn(*call)
            self._record(ev.place(ending, key[:-1]))
            raise
        self._record(collected(self.session.frame, key, outcome))

    def _drive(self, waited: bool) -> Batch:
        loop = run_loop(self.session.frame)
        answer: object = None
        while (effect := advance_here(loop, answer)) is not None:
            answer = None
            match effect:
                case Send() | Describe() if self.may_ask:
                    answer = self._ask(effect)
                case Send() | Describe():
                    return self._batch("ask")
                case Delta():
                    pass
                case Collect():
                    return self._batch("collect")
                case Delay() if waited:
                    waited = False
                case Delay():
                    return self._batch("wait", seconds=effect.then.waited)
                case ev.ModelFailed():
                    self._record(ev.ModelFailed(_text(effect.error), within=effect.within))
                case ev.Replied(origin="routine") if self.run_size > wire.MAX_RUN:
                    raise ToolstateError(self._overgrown)
                case _ if self._size > wire.FULL_BATCH:
                    return self._batch("decide")
                case _ if excess := wire.excess(to_fields(effect)):
                    answer = self._decline(effect, excess)
                case _:
                    self._record(effect)
        return self._batch("rest")

    def _ask(self, effect: Send | Describe) -> object:
        if self.run_size > wire.MAX_RUN:
            return ModelError(self._overgrown)
        model, self._has_sent = effect.model, self._has_sent or isinstance(effect, Send)
        try:
            return model.send(effect.request) if isinstance(effect, Send) else model.describe()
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
            case ev.CallEnded():
                self._record(evolve(event, outcome=wire.too_large(excess), will_retry=False))
            case _ if ev.usage_of(event):
                return ModelError(f"the model's reply is {excess}. Limit the length of its replies")
            case _:
                raise ToolstateError(
                    f"its next event ({event.type}) is {excess}. Export the run, and resume it "
                    "from that journal"
                )
        return None

    def _record(self, event: ev.Event) -> None:
        self.session.save(event)
        self.session.apply(event)
        self._records.append(to_record(event, len(self.session.run.events) - 1))
        self._size += len(encode(self._records[-1]))
        self.may_ask = self.may_ask and not self._has_sent

    def _batch(self, due: Any, **details: Any) -> Batch:
        run = self.session.run
        return Batch(
            first=self._first,
            records=self._records,
            due=due,
            running=[
                wire.key_of(within, open.index)
                for within, open in open_calls(run)
                if open.status == "running"
            ],
            finished=run.state in (State.DONE, State.EXHAUSTED),
            relay=wire.fields_of(self.relay),
            **details,
        )


def _text(error: object) -> str:
    return brief(str(error), 2_000)
