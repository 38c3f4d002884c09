"""What the user has decided about a run."""

from collections.abc import Callable, Collection
from contextlib import suppress
from datetime import datetime
from typing import Any

from attrs import evolve, field, frozen

from toolstate.engine.models.protocol import Model
from toolstate.engine.phases import Phase, entry_calls
from toolstate.engine.replies.output import OutputType
from toolstate.engine.workflow import Choice, Workflow, ruled
from toolstate.states.errors import BadArguments, BadRule, UsageError
from toolstate.states.events import Configured, Decider, Event
from toolstate.states.messages import Call, ToolSpec
from toolstate.states.progress import progress
from toolstate.states.run import OrchestrationState
from toolstate.states.table import State
from toolstate.states.values import brief
from toolstate.tools.registry import ToolRegistry
from toolstate.tools.retry import Retry, check_number
from toolstate.tools.tool import Tool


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
    now: datetime  # The turn began at this time, in UTC. A replay gives the recorded one.


System = str | Callable[[TurnContext], Any] | None


@frozen(kw_only=True)
class Config:
    """An engine's settings for one `run` or `resume`, or those of one of its phases."""

    name: str = ""
    model: Model | None = None
    tools: ToolRegistry
    specs: tuple[ToolSpec, ...] = ()  # The model is offered these.
    system: System = None
    limits: Limits
    retry: Retry
    guided: bool | None = None
    output: OutputType | None = None
    require: tuple[str, ...] = ()
    text_calls: bool = True
    summarise: bool = False
    workflow: Workflow | None = None
    on_event: Callable[[Event], object] | None = None
    clock: Callable[[], datetime] | None = None
    deps: Any = None
    phase: Phase | None = None
    instructions: str = ""
    choices: dict[str, Choice] = field(factory=dict)
    move_triggers: frozenset[str | None] = frozenset()  # A call of one of these can cause a move.
    _phases: dict[str, "Config"] = field(factory=dict, init=False)

    def now(self) -> datetime:
        if self.clock is None:
            return datetime.now().astimezone()
        now = self.clock()
        if not isinstance(now, datetime) or now.utcoffset() is None:
            raise UsageError(
                f"the clock must return an aware datetime, with a time zone, and not a naive one "
                f"or anything else; it returned {brief(repr(now))}"
            )
        return now

    def in_phase(self, name: str | None) -> "Config":
        if name is None:
            return self
        if name not in self._phases:
            if self.workflow is None or name not in self.workflow._phases:
                lack = "its workflow has no such phase" if self.workflow else "it has no workflow"
                raise UsageError(
                    f"the engine cannot be in the phase {name}, as {lack}: "
                    "if the phase was renamed, use engine.move or toolstate move"
                )
            phase, choices = self.workflow._phases[name], self.workflow._choices[name]
            public = [tool._spec for tool in phase.tools if tool.name not in phase.private]
            self._phases[name] = evolve(
                self,
                phase=phase,
                model=phase.model or self.model,
                tools=ToolRegistry([*self.tools, *phase.tools]),
                specs=(*self.specs, *[without(spec, phase.bind) for spec in public]),
                choices=choices,
                move_triggers=frozenset(
                    [move.tool for move in self.workflow._spec.moves_from(name)]
                ),
                guided=self.guided if phase.guided is None else phase.guided,
                output=phase._output or self.output,
                require=phase.require or self.require,
            )
        return self._phases[name]

    def causes_moves(self, tool: str) -> bool:
        return tool in self.move_triggers

    def offers(self, tool: str, to: Decider) -> bool:
        is_private = self.phase is not None and tool in self.phase.private
        return tool in self.tools and (not is_private or to in ("phase", "routine", "form"))

    @property
    def only_reads(self) -> bool:
        phased = self.workflow._listed.values() if self.workflow else ()
        return all(tool.read_only for tool in (*self.tools, *phased))

    # The next three methods ask the phase's functions of the data, and may raise BadRule.

    def with_data(self, data: dict[str, Any] | None) -> "Config":
        """These settings with the phase's instructions, and with the choices that are open."""
        phase, workflow = self.phase, self.workflow
        assert phase is not None and workflow is not None
        choices = {n: c for n, c in self.choices.items() if workflow._is_open(phase.name, n, data)}
        return evolve(
            self,
            instructions=self._text("instructions", phase.instructions, data),
            choices=choices,
            specs=(*self.specs, *[choice.spec for choice in choices.values()]),
        )

    def saying(self, data: dict[str, Any] | None) -> str | None:
        say = self.phase.say if self.phase else None
        return None if say is None else self._text("say", say, data)

    def entry_calls(self, data: dict[str, Any] | None) -> tuple[Call, ...]:
        if self.phase is None or not callable(enter := self.phase.enter):
            return self.phase.enter if self.phase else ()  # type: ignore[return-value]
        calls: tuple[Call, ...] = self._of_data(
            "enter", lambda d: entry_calls("it", enter(d)), data
        )
        return calls

    def _text(self, option: str, given: str | Callable[[Any], str], data: Any) -> str:
        text = self._of_data(option, given, data) if callable(given) else given
        if not isinstance(text, str):
            raise BadRule(f"{self._name_of(option)} returned {brief(repr(text))}, and not text")
        return text

    def _of_data(self, option: str, function: Callable[[Any], Any], data: Any) -> Any:
        workflow = self.workflow
        assert workflow is not None
        return ruled(self._name_of(option), lambda: function(workflow._typed(data)))

    def _name_of(self, option: str) -> str:
        return f"the {option} of the phase {self.phase and self.phase.name}"

    def for_an_aside(self, has_a_run: Callable[[Tool], bool]) -> "Config":
        """The same model, with only those tools that change nothing and wait for no one."""
        offered = {spec.name: spec for spec in self.specs}
        reads = [tool for tool in self.tools if tool.read_only and tool.name in offered]
        # A guess at a PIN would go uncounted here, so a tool that can cause a move is left out.
        tools = [
            t for t in reads if not (t.approval or has_a_run(t) or t.name in self.move_triggers)
        ]
        plain = Config(tools=ToolRegistry(tools), limits=self.limits, retry=self.retry)
        kept = ("model", "system", "instructions", "guided", "text_calls", "deps")
        specs = tuple([offered[tool.name] for tool in tools])
        return evolve(plain, specs=specs, **{name: getattr(self, name) for name in kept})

    def fill_types(self, run: OrchestrationState) -> None:
        """Give a run its answer and its data in the user's types, which a journal does not hold."""
        now = progress(run)
        # What was recorded under another type or workflow stays JSON data.
        with suppress(BadArguments, UsageError):
            if self.workflow and now.data is not None:
                now.typed_data = self.workflow._typed(now.data)
        with suppress(BadArguments, UsageError):
            answered = run.state is State.DONE and now.decider in ("model", "guided")
            if answered and (output := self.in_phase(run.phase).output):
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
            self.name,
        )


def without(spec: ToolSpec, hidden: Collection[str]) -> ToolSpec:
    """A tool as the model sees it, less the parameters that the data gives."""
    schema = spec.parameters
    properties = {n: each for n, each in schema.get("properties", {}).items() if n not in hidden}
    if len(properties) == len(schema.get("properties", ())):
        return spec
    required = [name for name in schema.get("required", ()) if name not in hidden]
    return evolve(spec, parameters=schema | {"properties": properties, "required": required})
