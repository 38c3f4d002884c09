"""Starting, watching and resuming runs that Temporal's workers carry out."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Coroutine, Iterator, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from toolstate.engine.batch.folder import Folder
from toolstate.engine.batch.results import Batch, OnProgress, Prompts, stopped_by_outage
from toolstate.engine.batch.running import Runner
from toolstate.engine.core.inputs import resume_input
from toolstate.engine.journal.codec import to_fields
from toolstate.engine.journal.copying import save
from toolstate.engine.journal.protocol import JournalLike
from toolstate.engine.requests.prompt import Prompt, to_message, to_messages
from toolstate.engine.temporal.batch import OnWorkers
from toolstate.engine.tracing.observers import current_span
from toolstate.states.errors import BadValue, ModelError, ToolstateError, UsageError, missing_extra
from toolstate.states.events import Decided, Decision, Event, Prompted, Started
from toolstate.states.progress import new_id
from toolstate.states.run import OrchestrationState
from toolstate.states.values import brief, to_data
from toolstate.tools.background import submit
from toolstate.tools.retry import check_number

if TYPE_CHECKING:
    from toolstate.engine.temporal.history import History

T = TypeVar("T")
Run = str | OrchestrationState

_SERVER_TIMEOUT = 30  # seconds


class Temporal:
    """A connection to a Temporal server, which threads can share. A run is named by its id or by
    any state of it. One that is done or exhausted can be resumed for `keep_open` seconds."""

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
        if keep_open > 1e9:  # a timer too long for Temporal would leave the workflow stuck
            raise UsageError(f"keep_open is at most 1e9 seconds, not {keep_open!r}")
        self._wire, self._task_queue, self._keep_open = wire, task_queue, keep_open
        self._server = submit(Server.connect(address, namespace)).result()
        self._stopped = threading.Event()  # a batch has a copy with its own, which ends its waits

    def start(
        self, prompt: Prompt, *, id: str | None = None, metadata: Mapping[str, Any] | None = None
    ) -> str:
        """Queue a run and return its id. An id that is taken is refused."""
        id = new_id() if id is None else id
        _check_names(id=id)
        if not isinstance(metadata, Mapping | None):
            raise UsageError(f"metadata takes a dict, not {brief(repr(metadata))}")
        try:
            started = to_fields(Started(to_messages(prompt), to_data(metadata or {})))
        except BadValue as error:
            raise UsageError(f"a value in metadata is {error}") from None
        if excess := self._wire.excess(started):
            raise UsageError(f"the prompt is {excess}")
        plan = self._wire.Plan(self._keep_open, started, caller=current_span())
        self._call(self._server.start(id, self._task_queue, plan))
        return id

    def wait(self, run: Run, *, timeout: float | None = None) -> OrchestrationState:
        """The state once the run is done, exhausted or waits for a person."""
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
        timeout: float | None = None,
    ) -> OrchestrationState:
        """As `Engine.resume`. A run that is moving is first left to come to rest."""
        history, deadline = self._history(run), _deadline(timeout)
        resumption = self._wire.Resumption(
            None if message is None else to_fields(Prompted(to_message(message))),
            [
                to_fields(Decided(str(id), 0, it))
                for id, it in resume_input(None, decisions).decisions.items()
            ],
            current_span(),
        )
        if excess := self._wire.excess(self._wire.fields_of(resumption)):
            raise UsageError(f"the message with the decisions is {excess}")
        for _ in self._polls(history, deadline):
            if history.ending:
                if message is None and history.run.final_result is not None:
                    return history.run
                raise _closed(history)
            if history.last.due == "rest":
                try:
                    if _result(self._server.offer(history.run.id, resumption), deadline):
                        break
                except TimeoutError:
                    raise _late(history) from None
        for _ in self._follow(history, deadline):
            pass
        return history.run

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
                kind = ModelError if last.model_failed else ToolstateError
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


def _closed(history: History) -> ToolstateError:
    return _failure(
        history,
        f"cannot go on in Temporal, because its workflow has {history.ending}: export it and "
        "resume that journal, or start a new run with its messages",
    )


def _failure(
    history: History, what: str, kind: type[ToolstateError] = ToolstateError
) -> ToolstateError:
    error = kind(f"run {history.run.id} {what}")
    error.run = history.run
    return error
