"""Driving the loop within one activity, up to the next thing that the workflow must do."""

import logging
from collections.abc import Iterable
from contextlib import closing
from typing import Any

from attrs import define, field

from toolstate.engine.core.checks import refusal
from toolstate.engine.core.loop import advance_here, collected, run_loop
from toolstate.engine.core.resuming import resuming, starting
from toolstate.engine.drivers.session import Session
from toolstate.engine.effects import Collect, Describe, Send, Wait, waited_for
from toolstate.engine.journal.codec import from_fields, to_fields, to_record
from toolstate.engine.models.protocol import Delta
from toolstate.engine.temporal import wire
from toolstate.engine.temporal.wire import Batch, Cue, Resumption
from toolstate.states import events as ev
from toolstate.states.errors import ModelError
from toolstate.states.nesting import open_calls, run_at
from toolstate.states.progress import open_call
from toolstate.states.table import State
from toolstate.states.values import brief, encode


@define
class ActivityDriver:
    """Its events count only once the workflow has its batch, so `session.run` is a copy."""

    session: Session
    run_size: int
    may_ask: bool  # for one reply
    _records: list[wire.Fields] = field(factory=list)
    _size: int = 0

    def go(self, cue: Cue) -> Batch:
        """Raises UsageError if the cue is a resumption that the run cannot take."""
        with closing(self.session.scope):
            return self._go(cue)

    def _go(self, cue: Cue) -> Batch:
        if cue.halt or (events := self._opening(cue)) is None:
            return self._batch("rest", error=cue.halt)
        try:
            for event in events:
                self._record(event)
            return self._drive(cue.waited)
        except ModelError as error:
            return self._batch("rest", error=_text(error), model_failed=True)
        except BaseException as error:  # under `Engine.run`, it would reach the caller
            logging.getLogger("toolstate").exception("run %s failed", self.session.run.id)
            return self._batch("rest", error=f"{type(error).__name__}: {_text(error)}")

    def _opening(self, cue: Cue) -> Iterable[ev.Event] | None:
        top = self.session.scope
        if cue.started is not None:
            started = from_fields("started", cue.started)
            return starting(top, started["messages"], started["metadata"])
        if cue.resumption is not None:
            given = Resumption(**cue.resumption)
            message = from_fields("prompted", given.prompted)["message"] if given.prompted else None
            decided = [from_fields("decided", each) for each in given.decided]
            return waited_for(resuming(top, message, {d["id"]: d["decision"] for d in decided}))
        if cue.ended is not None:
            key, outcome = cue.ended
            waited_for(top.enter_all())
            return [collected(top, wire.key_from(key), wire.outcome_from(outcome))]
        return ()

    def _drive(self, waited: bool) -> Batch:
        loop = run_loop(self.session.scope)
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
                case Wait() if waited:
                    waited = False
                case Wait():
                    return self._batch("wait", seconds=effect.then.waited)
                case ev.ModelFailed():
                    self._record(ev.ModelFailed(_text(effect.error), within=effect.within))
                case _ if self._size > wire.FULL_BATCH:
                    return self._batch("decide")
                case _ if excess := wire.excess(to_fields(effect)):
                    answer = self._decline(effect, excess)
                case _:
                    self._record(effect)
        return self._batch("rest")

    def _ask(self, effect: Send | Describe) -> object:
        if self.run_size > wire.MAX_RUN:
            return ModelError(
                f"the run is too large for Temporal: {self.run_size:,} bytes, over "
                f"{wire.MAX_RUN:,}. Export it, and resume it from that journal"
            )
        model = effect.model
        try:
            return model.send(effect.request) if isinstance(effect, Send) else model.describe()
        except ModelError as error:
            return error

    def _decline(self, event: ev.Event, excess: str) -> ModelError | None:
        """An event that cannot be recorded does not happen."""
        if not isinstance(event, ev.CallStarted | ev.CallRefused | ev.Paused):
            return ModelError(f"the model's reply is {excess}. Limit the length of its replies")
        index = event.pending.index if isinstance(event, ev.Paused) else event.index
        open = open_call(run_at(self.session.run, event.within), index)
        assert open is not None
        self._record(
            ev.place(refusal(open, f"The arguments are {excess}.", "TooLarge"), event.within)
        )
        return None

    def _record(self, event: ev.Event) -> None:
        self.session.save(event)
        self.session.apply(event)
        self._records.append(to_record(event, len(self.session.run.events) - 1))
        self._size += len(encode(self._records[-1]))
        self.may_ask = self.may_ask and event.get("origin") != "model"

    def _batch(self, due: Any, **details: Any) -> Batch:
        run = self.session.run
        return Batch(
            first=len(run.events) - len(self._records),
            records=self._records,
            due=due,
            running=[
                wire.key_of(within, open.index)
                for within, open in open_calls(run)
                if open.status == "running"
            ],
            finished=run.state in (State.DONE, State.EXHAUSTED),
            **details,
        )


def _text(error: object) -> str:
    return brief(str(error), 2_000)
