"""The public face of the core and its drivers."""

import inspect
import os
from collections.abc import AsyncGenerator, Callable, Generator, Iterable, Mapping
from contextlib import aclosing
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack

from toolstate.engine.batch.folder import Folder
from toolstate.engine.batch.local import Local
from toolstate.engine.batch.results import Batch, OnProgress, Prompts
from toolstate.engine.batch.running import Runner
from toolstate.engine.config import Config, Limits, System
from toolstate.engine.core.fills import check_fills
from toolstate.engine.core.inputs import Input, cancel_input, move_input, resume_input, signal_input
from toolstate.engine.drivers.session import Resume, Session, Start
from toolstate.engine.drivers.sync import drive
from toolstate.engine.journal.protocol import Journal, JournalLike
from toolstate.engine.models.protocol import Delta, Model
from toolstate.engine.replies.output import OutputType
from toolstate.engine.requests.prompt import Prompt, to_messages
from toolstate.engine.routines.targets import SubAgent
from toolstate.engine.workflow import Workflow
from toolstate.states.errors import BadValue, UsageError, expect
from toolstate.states.events import Decision, Event
from toolstate.states.messages import Message
from toolstate.states.progress import progress
from toolstate.states.run import OrchestrationState
from toolstate.states.values import brief, to_data
from toolstate.tools.registry import ToolRegistry
from toolstate.tools.retry import Retry
from toolstate.tools.rules import check_takes
from toolstate.tools.tool import Options, Tool

if TYPE_CHECKING:
    from toolstate.engine.stores.store import Store

Item = Delta | Event | OrchestrationState
Resumable = OrchestrationState | JournalLike


class RunOptions(TypedDict, total=False):
    journal: JournalLike | None
    if_exists: Literal["error", "resume"]
    deps: Any
    metadata: Mapping[str, Any] | None
    data: Any


class ResumeOptions(TypedDict, total=False):
    decisions: Mapping[str, Decision] | None
    keep: bool
    deps: Any


class Engine:
    """A model, its tools and their rules. It holds no run's state, so it can be shared."""

    def __init__(
        self,
        model: Model | None,
        tools: ToolRegistry | Iterable[Callable[..., Any]] = (),
        *,
        system: System = None,
        limits: Limits = Limits(),  # noqa: B008 (frozen)
        retry: Retry = Retry(),  # noqa: B008 (frozen)
        guided: bool | None = None,
        output: Any = None,
        require: Iterable[str] = (),
        on_event: Callable[[Event], object] | None = None,
        text_calls: bool = True,
        workflow: Workflow | None = None,
        summarise: bool = False,
        clock: Callable[[], datetime] | None = None,
        name: str = "",
    ) -> None:
        expect("name", name, str, "text")
        expect("clock", clock, Callable | None, "a function that returns an aware datetime")
        check_takes("clock", clock)
        expect("model", model, Model | None, 'a model such as Ollama("granite3.3:2b")')
        expect("system", system, str | Callable | None, "text, or a function that gives it")
        check_takes("system", system, "context")
        expect("workflow", workflow, Workflow | None, "a Workflow")
        expect("limits", limits, Limits, "a Limits")
        expect("retry", retry, Retry, "a Retry")
        expect("guided", guided, bool | None, "True, False or None")
        expect("text_calls", text_calls, bool, "True or False")
        expect("summarise", summarise, bool, "True or False")
        expect("require", require, Iterable, "a list of tools' names")
        if on_event is not None and (
            not callable(on_event) or inspect.iscoroutinefunction(on_event)
        ):
            raise UsageError("on_event takes a plain function; for async code, use astream")
        self.model, self.tools, self.system = model, ToolRegistry(tools), system
        self.limits, self.retry, self.guided = limits, retry, guided
        self.output, self.on_event, self.text_calls = output, on_event, text_calls
        self.require = (require,) if isinstance(require, str) else tuple(require)
        for name in self.require:
            if not isinstance(name, str) or name not in self.tools:
                raise UsageError(f"require takes names of the engine's tools, not {name!r}")
        self.workflow, self.summarise, self.clock, self.name = workflow, summarise, clock, name
        if workflow:
            workflow._check_with(self.tools)
        self._output = None if output is None else OutputType(output)

    def replace(self, **changes: Any) -> "Engine":
        """A copy with some of the constructor's arguments changed."""
        names = inspect.signature(Engine).parameters
        if unknown := changes.keys() - names.keys():
            raise UsageError(f"an Engine has no {min(unknown)}; it has {', '.join(names)}")
        return Engine(**{name: getattr(self, name) for name in names} | changes)

    def as_tool(self, name: str, description: str, **options: Unpack[Options]) -> Tool:
        """A sub-agent: a tool that hands its one parameter, `task`, to this engine.

        The engine's run is part of the run that calls the tool, and shares its journal.
        """
        if self.model is None:
            raise UsageError("an engine with no model cannot take a task in words")
        task = {"type": "string", "minLength": 1}
        parameters = {"type": "object", "properties": {"task": task}, "required": ["task"]}
        return Tool(name, description, parameters, SubAgent(self._config), **options)

    def run(self, prompt: Prompt, **options: Unpack[RunOptions]) -> OrchestrationState:
        """Hold a conversation until it is done, exhausted or waits for a person.

        `journal` is a path or a Journal. If it holds a run, `if_exists="resume"` goes on with it.
        Tools get `deps` through their CallContext, and `metadata` is recorded with the run.
        `data` is the first value of the workflow's data.
        """
        return _finish(self._starting(prompt, **options))

    def resume(
        self, run: Resumable, message: Prompt | None = None, **options: Unpack[ResumeOptions]
    ) -> OrchestrationState:
        """Go on with a state or a journal. The given state is left as it is.

        `decisions` maps ids in `run.pending` to Approve(), Deny(reason) or Resolve(result). With
        `keep`, a message leaves approvals waiting, and its answer is `run.aside`.
        """
        return _finish(self._resuming(run, message, **options))

    def stream(self, prompt: Prompt, **options: Unpack[RunOptions]) -> Generator[Item, None, None]:
        """`run`, yielding Deltas and events as they come, and last the state."""
        return _stream(self._starting(prompt, **options))

    def stream_resume(
        self, run: Resumable, message: Prompt | None = None, **options: Unpack[ResumeOptions]
    ) -> Generator[Item, None, None]:
        return _stream(self._resuming(run, message, **options))

    async def arun(self, prompt: Prompt, **options: Unpack[RunOptions]) -> OrchestrationState:
        return await _afinish(self._starting(prompt, **options))

    async def aresume(
        self, run: Resumable, message: Prompt | None = None, **options: Unpack[ResumeOptions]
    ) -> OrchestrationState:
        return await _afinish(self._resuming(run, message, **options))

    def astream(self, prompt: Prompt, **options: Unpack[RunOptions]) -> AsyncGenerator[Item, None]:
        return _astream(self._starting(prompt, **options))

    def astream_resume(
        self, run: Resumable, message: Prompt | None = None, **options: Unpack[ResumeOptions]
    ) -> AsyncGenerator[Item, None]:
        return _astream(self._resuming(run, message, **options))

    def signal(
        self,
        run: Resumable,
        name: str,
        data: Any = None,
        *,
        id: str | None = None,
        deps: Any = None,
    ) -> OrchestrationState:
        """Tell a run that something has happened, and go on with it.

        A signal that nothing waits for yet is kept, and used once. A repeated `id` does nothing.
        """
        return _finish(self._going_on(run, signal_input(name, data, id), deps))

    async def asignal(
        self,
        run: Resumable,
        name: str,
        data: Any = None,
        *,
        id: str | None = None,
        deps: Any = None,
    ) -> OrchestrationState:
        return await _afinish(self._going_on(run, signal_input(name, data, id), deps))

    def cancel(self, run: Resumable, reason: str = "", *, deps: Any = None) -> OrchestrationState:
        """End a run for good. Its waiting routines get `Cancelled`, and may clean up."""
        return _finish(self._going_on(run, cancel_input(reason), deps))

    async def acancel(
        self, run: Resumable, reason: str = "", *, deps: Any = None
    ) -> OrchestrationState:
        return await _afinish(self._going_on(run, cancel_input(reason), deps))

    def move(
        self, run: Resumable, phase: str, *, by: str | None = None, deps: Any = None
    ) -> OrchestrationState:
        """Put a run in another phase, or in the new name of its own. This passes no gate."""
        return _finish(self._going_on(run, move_input(phase, by), deps))

    async def amove(
        self, run: Resumable, phase: str, *, by: str | None = None, deps: Any = None
    ) -> OrchestrationState:
        return await _afinish(self._going_on(run, move_input(phase, by), deps))

    def map(
        self,
        prompts: Prompts,
        *,
        journals: Folder | None = None,
        concurrency: int = 4,
        progress: OnProgress | None = None,
        deps: Any = None,
    ) -> Batch:
        """Run each prompt of a list, or of a dict by id. One run's failure stops no other.

        With `journals`, a folder, a second call goes on with what a crash or an outage stopped,
        and redoes nothing. `progress(ended, total)` is called after each run.
        """
        site = Local(self._starting, deps)
        return Runner(site, prompts, journals, concurrency, progress).finish()

    async def amap(
        self,
        prompts: Prompts,
        *,
        journals: Folder | None = None,
        concurrency: int = 4,
        progress: OnProgress | None = None,
        deps: Any = None,
    ) -> Batch:
        site = Local(self._starting, deps)
        return await Runner(site, prompts, journals, concurrency, progress).afinish()

    def work(self, store: "Store", *, deps: Any = None) -> Batch:
        """Go on once with each run of this engine's that is due or was interrupted."""
        from toolstate.engine.work import work

        return work(self, store, deps)

    def __repr__(self) -> str:
        model = self.model.name if self.model else "with no model"
        return f"<Engine {model}, tools: {brief(', '.join(t.name for t in self.tools))}>"

    def _config(self, deps: Any = None) -> Config:
        return Config(
            model=self.model,
            tools=self.tools,
            specs=tuple([tool._spec for tool in self.tools]),
            system=self.system,
            limits=self.limits,
            retry=self.retry,
            guided=self.guided,
            output=self._output,
            require=self.require,
            text_calls=self.text_calls,
            summarise=self.summarise,
            workflow=self.workflow,
            on_event=self.on_event,
            deps=deps,
            clock=self.clock,
            name=self.name,
        )

    def _checked(self, messages: tuple[Message, ...]) -> tuple[Message, ...]:
        is_a_call = messages[-1].role == "user" and messages[-1].calls
        if self.model is None and self.workflow is None and not is_a_call:
            raise UsageError("this engine has no model, so its prompt must be a call()")
        check_fills(self.workflow, None, messages[-1])
        return messages

    def _starting(
        self,
        prompt: Prompt,
        *,
        journal: JournalLike | None = None,
        if_exists: str = "error",
        deps: Any = None,
        metadata: Mapping[str, Any] | None = None,
        data: Any = None,
    ) -> Session:
        if if_exists not in ("error", "resume"):
            raise UsageError(f'if_exists takes "error" or "resume", not {if_exists!r}')
        if journal is not None:
            expect("journal", journal, str | os.PathLike | Journal, "a path or a Journal")
        expect("metadata", metadata, Mapping | None, "a dict")
        try:
            intent = Start(
                self._checked(to_messages(prompt)),
                journal,
                if_exists == "resume",
                to_data(metadata or {}),
                self._first_data(data),
            )
        except BadValue as error:
            raise UsageError(f"a value in metadata is {error}") from None
        return Session(self._config(deps), intent)

    def _first_data(self, data: Any) -> dict[str, Any] | None:
        if self.workflow and self.workflow._data:
            return self.workflow._data.completed({} if data is None else data)
        if data is not None:
            raise UsageError("data= needs a workflow that has some: pass Workflow(data=...)")
        return None

    def _resuming(
        self,
        run: Resumable,
        message: Prompt | None,
        *,
        decisions: Mapping[str, Decision] | None = None,
        keep: bool = False,
        deps: Any = None,
    ) -> Session:
        return self._going_on(run, resume_input(message, decisions, keep), deps)

    def _going_on(self, run: Resumable, given: Input, deps: Any) -> Session:
        if isinstance(run, OrchestrationState):
            return Session(self._config(deps), Resume(run, progress(run).journal, given))
        expect("resume", run, str | os.PathLike | Journal, "a state, a path or a Journal")
        return Session(self._config(deps), Resume(None, run, given))


def _finish(session: Session) -> OrchestrationState:
    for _ in drive(session, streaming=False):
        pass
    return session.run


def _stream(session: Session) -> Generator[Item, None, None]:
    yield from drive(session, streaming=True)
    yield session.run


async def _afinish(session: Session) -> OrchestrationState:
    from toolstate.engine.drivers.asyncio import adrive

    async for _ in adrive(session, streaming=False):
        pass
    return session.run


async def _astream(session: Session) -> AsyncGenerator[Item, None]:
    from toolstate.engine.drivers.asyncio import adrive

    async with aclosing(adrive(session, streaming=True)) as items:
        async for item in items:
            yield item
    yield session.run
