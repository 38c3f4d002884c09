"""One `run` or `resume`: its state, its journal, and those who watch it."""

from __future__ import annotations

import time
import warnings
from collections.abc import Callable, Container, Iterable, Mapping
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, Any

from attrs import define, field

from toolstate.engine.config import Config
from toolstate.engine.core.resuming import resuming, starting
from toolstate.engine.drivers.job import Job
from toolstate.engine.models.protocol import Model
from toolstate.engine.tracing.observers import Observer, observers
from toolstate.states import events as ev
from toolstate.states.errors import BadArguments, JournalError, UsageError
from toolstate.states.fold import apply
from toolstate.states.messages import Message
from toolstate.states.progress import OpenCall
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


@define
class Session:
    config: Config
    model: Model
    on_event: Callable[[ev.Event], object] | None
    deps: Any
    intent: Start | Resume
    run: OrchestrationState = field(factory=OrchestrationState)
    _writer: Writer | None = None
    _observers: list[Observer] = field(factory=list)
    _exits: ExitStack = field(factory=ExitStack)

    def open(self) -> Iterable[ev.Event] | None:
        """Lock and read the journal. Returns the first events, or None if nothing is to do."""
        intent = self.intent
        if intent.journal is not None:
            from toolstate.engine.journal.writer import Writer

            writer = Writer(intent.journal, create=isinstance(intent, Start))
            self._writer = self._exits.enter_context(writer)
        events = self._start(intent) if isinstance(intent, Start) else self._resume(intent)
        if self._writer:
            self.run._journal = self._writer.journal
        return events

    def watch(self) -> None:
        provider = getattr(self.model, "_provider", "toolstate")
        self._observers = observers(self.model.name, provider)

    def save(self, event: ev.Event) -> None:
        """An event is saved before it is applied, so a write whose start is lost never starts."""
        ev.stamp(event, self.run.id, round(time.time(), 6))
        if self._writer:
            self._writer.write([event], durable=self._must_last(event))

    def apply(self, event: ev.Event) -> None:
        apply(self.run, event)
        for observer in self._observers:
            observer.event(self.run, event)
        if self.on_event:
            try:
                self.on_event(event)
            except Exception:
                import logging

                logging.getLogger("toolstate").exception("on_event failed on %s", event.type)

    def jobs(self, launched: Container[int]) -> dict[int, Job]:
        """The calls that have been recorded as started, and not yet launched."""
        for open in self.run._open:
            if open.status == "running" and open.failures:
                self._warn_of_retry(open)
        return {
            open.index: Job.of(
                self.run.id,
                open,
                self.config,
                self.deps,
                [observer.calling(open.index) for observer in self._observers],
            )
            for open in self.run._open
            if open.status == "running" and open.index not in launched
        }

    def unlock(self) -> None:
        self._exits.close()

    def close(self, error: BaseException | None) -> None:
        if error is not None and self.run.events and not isinstance(error, GeneratorExit):
            with suppress(AttributeError):  # a frozen exception
                error.run = self.run  # type: ignore[attr-defined]
        fill_output(self.run, self.config)
        for observer in self._observers:
            observer.close(self.run, error)

    def _start(self, intent: Start) -> Iterable[ev.Event] | None:
        recorded = self._writer.load() if self._writer else None
        if self._writer is None or recorded is None:
            return starting(self.config, intent.messages, intent.metadata)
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
        return resuming(recorded, self.config, None, {})

    def _resume(self, intent: Resume) -> Iterable[ev.Event] | None:
        if intent.run is not None:
            self._take(intent.run._copy())
            if self._writer:
                self._writer.catch_up(self.run)
        elif self._writer:
            if (recorded := self._writer.load()) is None:
                raise JournalError(f"{self._writer.name} holds no run")
            self._take(recorded)
        try:
            return resuming(self.run, self.config, intent.message, intent.decisions)
        except UsageError as error:
            if self._writer:
                raise UsageError(f"{self._writer.name}: {error}") from None
            raise

    def _take(self, run: OrchestrationState) -> None:
        if run.events and run.events[0]["redacted"]:
            raise JournalError(
                f"{self._writer.name if self._writer else 'this run'} is redacted, so it can be "
                "replayed but not resumed: tools would get placeholders instead of real values"
            )
        self.run = run

    def _warn_of_retry(self, open: OpenCall) -> None:
        name = open.call.name
        if open.effect == "write" and not open.approved and name not in self.config.warned:
            self.config.warned.add(name)
            warnings.warn(
                f"{name} is being tried again, though its last try may have taken effect: pass "
                "Retry(writes=False), or declare the tool read_only or idempotent",
                RuntimeWarning,
                stacklevel=1,
            )

    def _must_last(self, event: ev.Event) -> bool:
        if isinstance(event, ev.CallStarted):
            return event.effect != "read"
        if isinstance(event, ev.CallEnded):
            open = self.run._open_call(event.index)
            return open is not None and open.effect != "read"
        return isinstance(event, ev.Paused | ev.Decided)


def fill_output(run: OrchestrationState, config: Config) -> None:
    """Give a finished run its answer as the engine's type, which a journal does not hold."""
    if config.output and run.state is State.DONE:
        with suppress(BadArguments):  # it was recorded under another type, and stays JSON data
            run._typed_output = config.output.build(run._output)
