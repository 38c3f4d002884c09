"""One `run` or `resume`: its state, its journal, and those who watch it."""

from __future__ import annotations

import time
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, Any

from attrs import define

from toolstate.engine.config import Config
from toolstate.engine.core.loop import Loop, collected, run_loop
from toolstate.engine.core.resuming import resuming, starting
from toolstate.engine.core.scope import Scope
from toolstate.engine.drivers.job import Job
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


@define
class Start:
    messages: tuple[Message, ...]
    journal: JournalLike | None
    resume_if_exists: bool
    metadata: dict[str, Any]


@define
class Resume:
    run: OrchestrationState | None
    journal: JournalLike | None
    message: Message | None
    decisions: Mapping[str, ev.Decision]


class Session:
    def __init__(
        self, config: Config, intent: Start | Resume, run: OrchestrationState | None = None
    ) -> None:
        self.config, self.intent = config, intent
        self.scope = Scope(run or OrchestrationState(), config)
        self.unlaunched: list[ev.Within] = []  # the keys of calls that are only recorded as started
        self.torn = False  # an event is part of the way from the core to those who watch
        self._writer: Writer | None = None
        self._observers: list[Observer] | None = None
        self._exits = ExitStack()

    @property
    def run(self) -> OrchestrationState:
        return self.scope.run

    def open(self) -> Loop | None:
        """Lock and read the journal. Returns the loop, or None if nothing is to do."""
        intent = self.intent
        if intent.journal is not None:
            from toolstate.engine.journal.writer import Writer

            writer = Writer(intent.journal, create=isinstance(intent, Start))
            self._writer = self._exits.enter_context(writer)
        loop = self._start(intent) if isinstance(intent, Start) else self._resume(intent)
        if self._writer:
            progress(self.run).journal = self._writer.journal
        return loop

    def watch(self, relay: Relay | None = None) -> list[Observer]:
        if self._observers is None:
            self._observers = observers(self.scope, relay)
        return self._observers

    def save(self, event: ev.Event) -> None:
        """Apply an event and write it. A write whose start cannot be saved never starts."""
        self.torn = True
        ev.stamp(event, self.run.id, round(time.time() * 1e6) / 1e6)
        durable = self._writer is not None and self._must_last(event)
        apply(self.run, event)
        if self._writer:
            try:
                self._writer.write([event], self.run, durable=durable)
            except BaseException:
                refold(self.run, self.run.events[:-1])
                raise

    def rest(self) -> None:
        """The run has nothing more to do for now."""
        if self._writer:
            self._writer.rest(self.run)

    def apply(self, event: ev.Event) -> None:
        """Tell those who watch of an event that has been saved."""
        if isinstance(event, ev.CallStarted) and event.effect != "routine":
            self.unlaunched.append((*event.within, event.index))
        for observer in self.watch():
            observer.event(self.run, event)
        for listener in self.scope.listeners(event.within):
            try:
                listener(event)
            except Exception:
                import logging

                logging.getLogger("toolstate").exception("on_event failed on %s", event.type)
        self.torn = False

    def jobs(self) -> Iterator[tuple[ev.Within, Job]]:
        """A call that has been taken from here counts as launched."""
        while self.unlaunched:
            key = self.unlaunched[0]
            scope, open = self.scope.at(key[:-1]), self._call(key)
            if open.failures:
                _warn_of_retry(open, scope.base.warned)
            job = Job.of(scope, open, [each.calling(key) for each in self._observers or ()])
            yield self.unlaunched.pop(0), job

    def unlaunched_writes(self) -> list[ev.Within]:
        return [key for key in self.unlaunched if self._call(key).writes]

    def withdrawals(self) -> list[ev.Event]:
        """For a run that stops now: no one need wonder about a write that was never launched."""
        keys = [] if self.torn else self.unlaunched_writes()
        return [collected(self.scope, key, None) for key in keys]

    def unlock(self) -> None:
        self._exits.close()

    def close(self, error: BaseException | None) -> None:
        self.scope.close()
        if error is not None and self.run.events and not isinstance(error, GeneratorExit):
            with suppress(AttributeError):  # a frozen exception
                error.run = self.run  # type: ignore[attr-defined]
        self.config.fill_output(self.run)
        for observer in self._observers or ():
            observer.close(self.run, error)

    def _start(self, intent: Start) -> Loop | None:
        recorded = self._writer.load() if self._writer else None
        if self._writer is None or recorded is None:
            if self._writer and self._writer.run_id:
                self.run.id = self._writer.run_id
            return self._from_the_start(intent)
        if not intent.resume_if_exists:
            raise JournalError(
                f'{self._writer.name} already holds a run: pass if_exists="resume" to go on with '
                "it, or choose another journal"
            )
        self._take(recorded)
        if recorded.events[0]["messages"] != intent.messages:
            raise JournalError(f"{self._writer.name} holds a run with a different prompt")
        if recorded.state in (State.DONE, State.EXHAUSTED):
            return None
        return self._from_where_it_is(None, {})

    def _resume(self, intent: Resume) -> Loop:
        if intent.run is not None:
            self._take(copy_of(intent.run))
            if self._writer:
                self._writer.catch_up(self.run)
        elif self._writer:
            if (recorded := self._writer.load()) is None:
                raise JournalError(f"{self._writer.name} holds no run")
            self._take(recorded)
        return self._from_where_it_is(intent.message, intent.decisions)

    def _from_the_start(self, intent: Start) -> Loop:
        yield from starting(self.scope, intent.messages, intent.metadata)
        yield from run_loop(self.scope)

    def _from_where_it_is(
        self, message: Message | None, decisions: Mapping[str, ev.Decision]
    ) -> Loop:
        try:
            events = yield from resuming(self.scope, message, decisions)
        except UsageError as error:
            if self._writer:
                raise UsageError(f"{self._writer.name}: {error}") from None
            raise
        if events is not None:
            yield from events
            yield from run_loop(self.scope)

    def _take(self, run: OrchestrationState) -> None:
        if run.events and run.events[0]["redacted"]:
            raise JournalError(
                f"{self._writer.name if self._writer else 'this run'} is redacted, so it can be "
                "replayed but not resumed: tools would get placeholders instead of real values"
            )
        self.scope.run = run

    def _call(self, key: ev.Within) -> OpenCall:
        open = open_call(run_at(self.run, key[:-1]), key[-1])
        assert open is not None
        return open

    def _must_last(self, event: ev.Event) -> bool:
        if isinstance(event, ev.CallStarted):
            return event.effect in ("idempotent", "write")
        if isinstance(event, ev.CallEnded):
            return self._call((*event.within, event.index)).writes
        return isinstance(event, ev.Paused | ev.Decided)


def _warn_of_retry(open: OpenCall, warned: set[str]) -> None:
    name = open.call.name
    if open.effect == "write" and not open.approved and name not in warned:
        warned.add(name)
        warnings.warn(
            f"{name} is being tried again, though its last try may have taken effect: pass "
            "Retry(writes=False), or declare the tool read_only or idempotent",
            RuntimeWarning,
            stacklevel=1,
        )
