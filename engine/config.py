"""What the user has decided about a run."""

from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import Any

from attrs import evolve, field, frozen

from toolstate.engine.models.protocol import Model
from toolstate.engine.replies.output import OutputType
from toolstate.engine.workflow import Workflow
from toolstate.states.errors import BadArguments, UsageError
from toolstate.states.events import Configured, Event
from toolstate.states.messages import Call, ToolSpec
from toolstate.states.progress import progress
from toolstate.states.run import OrchestrationState
from toolstate.states.table import State
from toolstate.tools.registry import ToolRegistry
from toolstate.tools.retry import Retry, check_number


@frozen
class Limits:
    """What one turn may spend. None means no limit."""

    max_iterations: int | None = 10
    max_tool_calls: int | None = None
    max_total_tokens: int | None = None
    max_seconds: float | None = None
    max_parallel: int | None = 8

    def __attrs_post_init__(self) -> None:
        least = {"max_iterations": 1, "max_tool_calls": 0, "max_total_tokens": 1, "max_parallel": 1}
        for name in (*least, "max_seconds"):
            if (value := getattr(self, name)) is not None:
                check_number(f"Limits.{name}", value, least=least.get(name, 0), whole=name in least)


@frozen
class TurnContext:
    """What a function that gives the system prompt is told."""

    deps: Any = field(repr=False)
    now: datetime  # when the turn began, in UTC. On replay it is the recorded time.


System = str | Callable[[TurnContext], Any] | None


@frozen(kw_only=True)
class Config:
    """An engine's settings for one `run` or `resume`, or those of one of its phases."""

    model: Model | None = None
    tools: ToolRegistry
    specs: tuple[ToolSpec, ...] = ()
    system: System = None
    instructions: str = ""
    enter: tuple[Call, ...] = ()
    limits: Limits
    retry: Retry
    guided: bool | None = None
    output: OutputType | None = None
    require: tuple[str, ...] = ()
    text_calls: bool = True
    summarise: bool = False
    workflow: Workflow | None = None
    on_event: Callable[[Event], object] | None = None
    deps: Any = None
    warned: set[str]  # the writes whose retry the engine has warned of
    _phases: dict[str, "Config"] = field(factory=dict, init=False)

    def in_phase(self, name: str | None) -> "Config":
        if name is None:
            return self
        if name not in self._phases:
            if self.workflow is None or name not in self.workflow._phases:
                lack = "its workflow has no such phase" if self.workflow else "it has no workflow"
                raise UsageError(
                    f"the run is in the phase {name}, and the engine cannot be: {lack}"
                )
            phase = self.workflow._phases[name]
            tools = ToolRegistry([*self.tools, *self.workflow._offers[name].values()])
            self._phases[name] = evolve(
                self,
                model=phase.model or self.model,
                tools=tools,
                specs=tuple([tool._spec for tool in tools]),
                instructions=phase.instructions,
                enter=phase.enter,
                guided=self.guided if phase.guided is None else phase.guided,
                output=phase._output or self.output,
                require=phase.require or self.require,
            )
        return self._phases[name]

    def retry_of(self, tool: str) -> Retry:
        return (self.tools[tool].retry if tool in self.tools else None) or self.retry

    def fill_output(self, run: OrchestrationState) -> None:
        """Give a finished run its answer as the user's type, which a journal does not hold."""
        now = progress(run)
        if run.state is State.DONE and now.origin == "model":
            # If it was recorded under another type or workflow, it stays JSON data.
            with suppress(BadArguments, UsageError):
                if output := self.in_phase(run.phase).output:
                    now.typed_output = output.build(now.output)

    def as_event(self) -> Configured:
        return Configured(
            self.model.name if self.model else "",
            self.system if isinstance(self.system, str) else None,
            self.specs,
            self.output.schema if self.output else None,
            getattr(self.model, "_adapter", None),
            self.workflow._spec if self.workflow else None,
            self.deps is not None,
        )
