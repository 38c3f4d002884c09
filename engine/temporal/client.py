"""Starting, watching and resuming runs that Temporal's workers carry out."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Coroutine, Iterator, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from attrs import evolve

from toolstate.engine.batch.folder import Folder
from toolstate.engine.batch.results import Batch, OnProgress, Prompts, stopped_by_outage
from toolstate.engine.batch.running import Runner
from toolstate.engine.core.decisions import decided_events
from toolstate.engine.core.inputs import Input, cancel_input, move_input, resume_input, signal_input
from toolstate.engine.journal.codec import to_fields
from toolstate.engine.journal.copying import save
from toolstate.engine.journal.protocol import JournalLike
from toolstate.engine.requests.prompt import Prompt, to_messages
from toolstate.engine.temporal.batch import OnWorkers
from toolstate.engine.tracing.observers import current_span
from toolstate.states import errors
from toolstate.states.errors import BadValue, Conflict, ToolstateError, UsageError, missing_extra
from toolstate.states.events import VERSION, Decision, Event, Started
from toolstate.states.progress import new_id, progress
from toolstate.states.run import OrchestrationState
from toolstate.states.values import brief, to_data
from toolstate.tools.background import submit
from toolstate.tools.retry import check_number

if TYPE_CHECKING:
    from toolstate.engine.temporal.history import History

T = TypeVar("T")
Run = str | OrchestrationState

_SERVER_TIMEOUT = 30  # This is in seconds.


class Temporal:
    """A connection to a Temporal server, which threads can share. A run is named by its id or by
    any state of it. One that has ended and waits for nothing stays open for `keep_open` seconds."""

    def __init__(
        self,
        address: str = "localhost:7233",
        *,
        namespace: str = "default",
        task_queue: str = "toolstate",
        keep_open: float = 7 * 24 * 3600,
    ) -> None:
        try:
            from toolstate.engine.temporal import wire
            from toolstate.engine.temporal.server import Server
        except ModuleNotFoundError:
            raise missing_extra("temporal", "Temporal") from None
        _check_names(address=address, namespace=namespace, task_queue=task_queue)
        check_number("keep_open", keep_open, least=1)
        if keep_open > wire.LONGEST_TIMER:
            raise UsageError(f"keep_open is at most 1e9 seconds, not {keep_open!r}")
        self._wire, self._task_queue, self._keep_open = wire, task_queue, keep_open
        self._server = submit(Server.connect(address, namespace)).result()
        self._stopped = threading.Event()  # A batch copies the client, and sets this to stop.

    def start(
        self,
        prompt: Prompt,
        *,
        id: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        data: Any = None,
    ) -> str:
        """Queue a run and return its id. An id that is taken is refused."""
        id = new_id() if id is None else id
        _check_names(id=id)
        if not isinstance(metadata, Mapping | None):
            raise UsageError(f"metadata takes a dict, not {brief(repr(metadata))}")
        try:
            metadata, data = to_data(metadata or {}), to_data(data)
        except BadValue as error:
            raise UsageError(f"a value in metadata or in data is {error}") from None
        if not isinstance(data, dict | None):
            raise UsageError(f"data takes a record or a dict, not {brief(repr(data))}")
        started = to_fields(Started(to_messages(prompt), dict(metadata), data=data))
        if excess := self._wire.excess(started):
            raise UsageError(f"the prompt is {excess}")
        launch = self._wire.Launch(self._keep_open, started, caller=current_span())
        self._call(self._server.start(id, self._task_queue, launch))
        return id

    def wait(self, run: Run, *, timeout: float | None = None) -> OrchestrationState:
        """The state once the run is at rest: it is done, is exhausted or waits."""
        history = self._history(run)
        for _ in self._follow(history, _deadline(timeout)):
            pass
        return history.run

    def watch(
        self, run: Run, *, timeout: float | None = None
    ) -> Iterator[Event | OrchestrationState]:
        """`wait`, yielding every event from the run's first, and last the state."""
        history = self._history(run)
        yield from self._follow(history, _deadline(timeout))
        yield history.run

    def resume(
        self,
        run: Run,
        message: Prompt | None = None,
        *,
        decisions: Mapping[str, Decision] | None = None,
        keep: bool = False,
        timeout: float | None = None,
    ) -> OrchestrationState:
        """As `Engine.resume`. A run that is moving is first left to come to rest."""
        return self._give(run, resume_input(message, decisions, keep), timeout)

    def signal(
        self,
        run: Run,
        name: str,
        data: Any = None,
        *,
        id: str | None = None,
        timeout: float | None = None,
    ) -> OrchestrationState:
        """As `Engine.signal`. Temporal keeps the signal even if no worker is there to take it."""
        return self._give(run, signal_input(name, data, id), timeout)

    def cancel(
        self, run: Run, reason: str = "", *, timeout: float | None = None
    ) -> OrchestrationState:
        """As `Engine.cancel`. A run that is moving is first left to come to rest."""
        return self._give(run, cancel_input(reason), timeout)

    def move(
        self, run: Run, phase: str, *, by: str | None = None, timeout: float | None = None
    ) -> OrchestrationState:
        """As `Engine.move`."""
        return self._give(run, move_input(phase, by), timeout)

    def map(
        self,
        prompts: Prompts,
        *,
        journals: Folder | None = None,
        concurrency: int = 4,
        progress: OnProgress | None = None,
        deps: None = None,
    ) -> Batch:
        """As `Engine.map`, on the workers, which have their own `deps`."""
        return Runner(OnWorkers(self, deps), prompts, journals, concurrency, progress).finish()

    async def amap(
        self,
        prompts: Prompts,
        *,
        journals: Folder | None = None,
        concurrency: int = 4,
        progress: OnProgress | None = None,
        deps: None = None,
    ) -> Batch:
        site = OnWorkers(self, deps)
        return await Runner(site, prompts, journals, concurrency, progress).afinish()

    def load(self, run: Run) -> OrchestrationState:
        """The state as it is now. Needs no worker."""
        history = self._history(run)
        self._call(self._server.read(history))
        return history.run

    def export(self, run: Run, to: JournalLike) -> None:
        """Write the run so far as a new journal. Needs no worker."""
        state = self.load(run)
        if not state.events:
            raise ToolstateError(f"run {state.id} has nothing to export: no worker has begun it")
        save(state, to)

    def _give(self, run: Run, given: Input, timeout: float | None) -> OrchestrationState:
        """Send an input, raise if the run refuses it, and otherwise wait for the run to rest."""
        history, deadline, wire = self._history(run), _deadline(timeout), self._wire
        sent = evolve(
            wire.resumption_of(given), caller=current_span(), ticket=new_id(), sent=time.time()
        )
        if excess := wire.excess(wire.fields_of(sent)):
            raise UsageError(f"the input is {excess}")
        self._call(self._server.read(history))
        if not history.ending:
            # A worker of an earlier release would ignore a signal, but it refuses an update.
            as_signal = given.signal is not None and progress(history.run).version == VERSION
            sending = self._server.send(history.run.id, sent, as_signal=as_signal)
            if as_signal:
                self._call(sending)
            else:
                try:
                    _result(sending, deadline)
                except TimeoutError:
                    raise _late(history) from None
        for _ in self._polls(history, deadline):
            if sent.ticket in history.answers:
                break
            if history.ending:
                if _changes_nothing(given, history.run):
                    return history.run
                raise _closed(history, Conflict)
        if refusal := history.answers[sent.ticket]:
            raise _failure(history, f"did not take the input: {refusal[1]}", _kind(refusal[0]))
        for _ in self._follow(history, deadline):
            pass
        return history.run

    def _go_on(self, run: str) -> OrchestrationState:
        """`wait`, after resuming a run that an error or an outage has stopped."""
        history = self._history(run)
        self._call(self._server.read(history))
        stopped = history.last.error or stopped_by_outage(history.run)
        return self.resume(run) if stopped else self.wait(run)

    def _history(self, run: Run) -> History:
        id = run.id if isinstance(run, OrchestrationState) else run
        _check_names(run=id)
        return self._server.history(id)

    def _follow(self, history: History, deadline: float) -> Iterator[Event]:
        told = 0
        for _ in self._polls(history, deadline):
            yield from history.run.events[told:]
            told, last = len(history.run.events), history.last
            if last.error:
                kind = _kind("ModelError" if last.model_failed else last.error_type)
                raise _failure(history, f"stopped: {last.error}", kind)
            if last.due == "rest":
                return
            if history.ending:
                raise _closed(history)

    def _polls(self, history: History, deadline: float) -> Iterator[None]:
        """Read the history again and again, less often as time passes."""
        began = time.monotonic()
        while True:
            self._call(self._server.read(history))
            yield
            now = time.monotonic()
            pause = min(0.05 + (now - began) / 10, 2, deadline - now)
            if now >= deadline or self._stopped.wait(pause):
                raise _late(history)

    def _call(self, work: Coroutine[Any, Any, T]) -> T:
        try:
            return _result(work, time.monotonic() + _SERVER_TIMEOUT)
        except TimeoutError:
            address = self._server.address
            raise ToolstateError(f"cannot reach Temporal at {address}: no answer") from None


def _result(work: Coroutine[Any, Any, T], deadline: float) -> T:
    future = submit(work)
    try:
        return future.result(None if deadline == math.inf else deadline - time.monotonic())
    finally:
        future.cancel()


def _deadline(timeout: float | None) -> float:
    if timeout is None:
        return math.inf
    check_number("timeout", timeout, least=0)
    return time.monotonic() + timeout


def _check_names(**names: object) -> None:
    for option, name in names.items():
        if not isinstance(name, str) or not name or not name.isprintable():
            raise UsageError(f"{option} takes a name in printable text, not {brief(repr(name))}")


def _late(history: History) -> ToolstateError:
    return _failure(
        history, "did not come to rest in time, and goes on: check that a worker serves its queue"
    )


def _changes_nothing(given: Input, run: OrchestrationState) -> bool:
    """Whether a run that is over has had this input already. Raises if a decision has lapsed."""
    if given.signal:
        return given.signal.id in progress(run).signal_ids
    is_cancelled = run.exhausted_reason == "cancelled"
    if given.order:
        return given.order.kind == "cancel" and is_cancelled
    is_over = run.final_result is not None or is_cancelled
    return is_over and not (given.message or decided_events(run, given.decisions))


def _kind(name: str) -> type[ToolstateError]:
    kind: type[ToolstateError] = getattr(errors, name, ToolstateError)
    return kind


def _closed(history: History, kind: type[ToolstateError] = ToolstateError) -> ToolstateError:
    return _failure(
        history,
        f"cannot go on in Temporal, because its workflow has {history.ending}: export it and "
        "resume that journal, or start a new run with its messages",
        kind,
    )


def _failure(
    history: History, what: str, kind: type[ToolstateError] = ToolstateError
) -> ToolstateError:
    error = kind(f"run {history.run.id} {what}")
    error.run = history.run
    return error
