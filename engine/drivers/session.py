"""One `run` or `resume`: its state, its journal, and those who watch it."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, Any

from attrs import define, field

from toolstate.engine.config import Config
from toolstate.engine.core.frame import Frame
from toolstate.engine.core.inputs import Input
from toolstate.engine.core.loop import collected
from toolstate.engine.core.resuming import resuming, starting, zone_of
from toolstate.engine.drivers.job import Job, inner_runs
from toolstate.engine.drivers.siblings import Siblings
from toolstate.engine.effects import Loop
from toolstate.engine.tracing.observers import Observer, Relay, observers
from toolstate.states import events as ev
from toolstate.states.errors import JournalError, UsageError
from toolstate.states.fold import apply, refold
from toolstate.states.messages import Message
from toolstate.states.nesting import run_at
from toolstate.states.progress import OpenCall, copy_of, open_call, progress
from toolstate.states.run import OrchestrationState
from toolstate.states.table import State

if TYPE_CHECKING:
    from toolstate.engine.journal.protocol import JournalLike
    from toolstate.engine.journal.writer import Writer

# An input that the caller has been told is accepted must survive a loss of power, as must a pause.
_LASTING = (ev.Paused, ev.Decided, ev.Signalled, ev.Interrupted)


@define
class Start:
    messages: tuple[Message, ...]
    journal: JournalLike | None
    resume_if_exists: bool
    metadata: dict[str, Any]
    data: dict[str, Any] | None = None


@define
class Resume:
    run: OrchestrationState | None
    journal: JournalLike | None
    given: Input = field(factory=Input)


class Session:
    def __init__(
        self, config: Config, intent: Start | Resume, run: OrchestrationState | None = None
    ) -> None:
        self.config, self.intent = config, intent
        self.frame = Frame(run or OrchestrationState(), config)
        self.unlaunched: list[ev.Within] = []  # These calls are only recorded as started.
        self.torn = False  # An event is part of the way from the core to those who watch.
        self._writer: Writer | None = None
        self._siblings: Siblings | None = None
        self._observers: list[Observer] | None = None
        self._exits = ExitStack()

    @property
    def run(self) -> OrchestrationState:
        return self.frame.run

    def open(self) -> Loop:
        """Lock and read the journal, and return the loop."""
        intent = self.intent
        if intent.journal is not None:
            from toolstate.engine.journal.writer import Writer

            writer = Writer(
                intent.journal, create=isinstance(intent, Start), engine=self.config.name
            )
            self._writer = self._exits.enter_context(writer)
        loop = self._start(intent) if isinstance(intent, Start) else self._resume(intent)
        if self._writer:
            progress(self.run).journal = self._writer.journal
        return loop

    def watch(self, relay: Relay | None = None) -> list[Observer]:
        if self._observers is None:
            self._observers = observers(self.frame, relay)
        return self._observers

    def save(self, event: ev.Event) -> ev.Event:
        """Apply an event and write it. Returns the event, or the one that has taken its place."""
        if self._siblings and isinstance(event, ev.CallStarted) and self._must_last(event):
            event = self._siblings.claim(self.run, event)
        elif self._siblings and isinstance(event, ev.Decided):
            self._siblings.agree(self.run, event)
        at = self.config.now().timestamp() if self.config.clock else time.time()
        self.torn = True
        ev.stamp(event, self.run.id, round(at * 1e6) / 1e6)
        durable = self._writer is not None and self._must_last(event)
        apply(self.run, event)
        if self._siblings and isinstance(event, ev.CallEnded | ev.CallWithdrawn):
            self._siblings.release(self.run)
        if self._writer:
            try:
                self._writer.write([event], self.run, durable=durable)
            except BaseException:  # So a write whose start cannot be saved never starts.
                refold(self.run, self.run.events[:-1])
                raise
        return event

    def announce(self, event: ev.Event) -> None:
        """Tell those who watch of an event that has been saved."""
        if isinstance(event, ev.CallStarted) and event.effect != "routine":
            self.unlaunched.append((*event.within, event.index))
        for observer in self.watch():
            observer.event(self.run, event)
        for listener in self.frame.listeners(event.within):
            try:
                listener(event)
            except Exception:
                import logging

                logging.getLogger("toolstate").exception("on_event failed on %s", event.type)
        self.torn = False

    def rest(self) -> None:
        """The run has nothing more to do for now."""
        if self._writer:
            self._writer.rest(self.run)

    def jobs(self) -> Iterator[tuple[ev.Within, Job]]:
        """A call that has been taken from here counts as launched."""
        while self.unlaunched:
            key = self.unlaunched[0]
            spans = [each.calling(key) for each in self._observers or ()]
            job = Job.of(self.frame.at(key[:-1]), self._call(key), spans)
            yield self.unlaunched.pop(0), job

    def unlaunched_writes(self) -> list[ev.Within]:
        return [key for key in self.unlaunched if self._call(key).writes]

    def withdrawals(self) -> list[ev.Event]:
        """For a run that stops now: no one need wonder about a write that was never launched."""
        keys = [] if self.torn else self.unlaunched_writes()
        return [collected(self.frame, key, None) for key in keys]

    def unlock(self) -> None:
        self._exits.close()

    def close(self, error: BaseException | None) -> None:
        self.frame.close()
        if error is not None and self.run.events and not isinstance(error, GeneratorExit):
            with suppress(AttributeError):  # The exception may be frozen.
                error.run = self.run  # type: ignore[attr-defined]
        self.config.fill_types(self.run)
        if (started_by_a_tool := inner_runs.get()) is not None:
            started_by_a_tool[self.run.id] = self.run
        for observer in self._observers or ():
            observer.close(self.run, error)

    def _start(self, intent: Start) -> Loop:
        recorded = self._writer.load() if self._writer else None
        if self._writer is None or recorded is None:
            seed, zone = "", zone_of(self.config.now())
            if self._writer and self._writer.run_id:
                # A store's id may be used again, so the keys still come from the random one.
                seed, self.run.id = self.run.id, self._writer.run_id
            started = ev.Started(
                intent.messages, intent.metadata, data=intent.data, seed=seed, zone=zone
            )
            return starting(self.frame, started)
        if not intent.resume_if_exists:
            raise JournalError(
                f'{self._writer.name} already holds a run: pass if_exists="resume" to go on with '
                "it, or choose another journal"
            )
        self._take(recorded)
        if recorded.events[0]["messages"] != intent.messages:
            raise JournalError(f"{self._writer.name} holds a run with a different prompt")
        # Running the same line again buys no fresh budget, but an outage has spent none.
        is_over = (
            recorded.state is State.EXHAUSTED and recorded.exhausted_reason != "model_unavailable"
        )
        return self._going_on(None if is_over else Input())

    def _resume(self, intent: Resume) -> Loop:
        if intent.run is not None:
            self._take(copy_of(intent.run))
            if self._writer:
                self._writer.catch_up(self.run)
            else:
                self._siblings = Siblings()
        elif self._writer:
            if (recorded := self._writer.load()) is None:
                raise JournalError(f"{self._writer.name} holds no run")
            self._take(recorded)
        return self._going_on(intent.given)

    def _going_on(self, given: Input | None) -> Loop:
        try:
            if given:
                yield from resuming(self.frame, given, self.config.now())
        except UsageError as error:
            if self._writer:
                raise type(error)(f"{self._writer.name}: {error}") from None
            raise

    def _take(self, run: OrchestrationState) -> None:
        if run.events and run.events[0]["redacted"]:
            raise JournalError(
                f"{self._writer.name if self._writer else 'this run'} is redacted, so it can be "
                "replayed but not resumed: tools would get placeholders instead of real values"
            )
        self.frame.run = run

    def _call(self, key: ev.Within) -> OpenCall:
        open = open_call(run_at(self.run, key[:-1]), key[-1])
        assert open is not None
        return open

    def _must_last(self, event: ev.Event) -> bool:
        if isinstance(event, ev.CallStarted):
            return event.effect in ("idempotent", "write")
        if isinstance(event, ev.CallEnded):
            return self._call((*event.within, event.index)).writes
        return isinstance(event, _LASTING)
