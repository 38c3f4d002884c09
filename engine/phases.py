"""The two things that a user's workflow is declared with: phases and moves."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import timedelta
from typing import Any, Literal, get_args

from attrs import field, frozen

from toolstate.engine.models.protocol import Model
from toolstate.engine.replies.interpret import read_arguments
from toolstate.engine.replies.output import OutputType
from toolstate.states.errors import UsageError, expect
from toolstate.states.messages import Call
from toolstate.states.values import brief
from toolstate.states.workflow import MoveKind, PhaseSpec
from toolstate.tools.registry import ToolRegistry
from toolstate.tools.rules import check_takes, takes
from toolstate.tools.tool import is_async

Duration = float | timedelta
On = Literal["answer", "exhausted", "leave", "cancel"]
_LONGEST = timedelta(days=36_500)


class Phase:
    """One job for the model, with the tools that it may use for it.

    `enter` lists calls that are made on each entry, and `private` lists tools that the model may
    not call. `bind` fills parameters of the phase's tools from fields of the data. With `say`, no
    model is asked. `instructions`, `enter` and `say` may be functions of the data. No move leaves
    a `final` phase. `output`, `require`, `model` and `guided` replace the engine's.
    """

    def __init__(
        self,
        name: str,
        instructions: str | Callable[[Any], str] = "",
        *,
        tools: Iterable[Callable[..., Any]] = (),
        private: Iterable[Callable[..., Any]] = (),
        bind: Mapping[str, str] | None = None,
        enter: Iterable[Call] | Callable[[Any], Iterable[Call]] = (),
        say: str | Callable[[Any], str] | None = None,
        final: bool = False,
        output: Any = None,
        require: Iterable[str] = (),
        model: Model | None = None,
        guided: bool | None = None,
    ) -> None:
        if not isinstance(name, str) or name.strip() in ("", "*", "="):
            raise UsageError(f"{brief(repr(name))} cannot name a phase")
        own = f"phase {name}"
        expect(f"{own}: instructions", instructions, str | Callable, "text, or a function")
        expect(f"{own}: say", say, str | Callable | None, "text, or a function")
        expect(f"{own}: bind", bind, Mapping | None, "a dict from parameters to fields")
        expect(f"{own}: final", final, bool, "True or False")
        expect(f"{own}: model", model, Model | None, "a model")
        expect(f"{own}: guided", guided, bool | None, "True, False or None")
        for option, given in (("instructions", instructions), ("enter", enter), ("say", say)):
            check_takes(f"{own}: {option}", given, "data")
            if is_async(given):
                raise UsageError(f"{own}: {option} takes a plain function, not an async one")
        self.name, self.instructions, self.model, self.guided = name, instructions, model, guided
        self.say, self.final, self.bind, self.output = say, final, dict(bind or {}), output
        self.tools, self.private = ToolRegistry(tools), ToolRegistry(private)
        for tool in self.private:
            if (known := self.tools._get(tool.name)) is None or known.fn != tool.fn:
                self.tools.register(tool)
        self.require: tuple[str, ...] = listed(f"{own}: require", require, str, "names")
        self.enter = enter if callable(enter) else entry_calls(f"{own}: enter", enter)
        self._output = None if output is None else OutputType(output)

    @property
    def _spec(self) -> PhaseSpec:
        return PhaseSpec(
            self.name,
            "" if callable(self.instructions) else self.instructions,
            tuple([tool.name for tool in self.tools]),
            () if callable(self.enter) else self.enter,
            self._output.schema if self._output else None,
            self.model.name if self.model else None,
            self.bind,
            tuple([tool.name for tool in self.private]),
            "" if callable(self.say) else self.say,
            self.final,
        )

    def __repr__(self) -> str:
        return f"<Phase {self.name}, tools: {brief(', '.join(t.name for t in self.tools))}>"


@frozen
class Move:
    """A way from `source` (a name, a list of names or "*") to `dest`, with exactly one trigger.

    It is taken `after` a tool has succeeded or once it has `failed`, when the model wants to
    `choose` what the text describes, on a `signal`, after a `timeout`, or `on` one of four events.
    `when` may say no, and `set` returns the fields of the data to change. Each takes the trigger's
    value, or that and the data. With None as `dest`, the run stays in its phase.
    """

    source: str | Sequence[str]
    dest: str | None
    after: str | None = field(default=None, kw_only=True)
    failed: str | None = field(default=None, kw_only=True)
    choose: str | None = field(default=None, kw_only=True)
    signal: str | None = field(default=None, kw_only=True)
    timeout: Duration | None = field(default=None, kw_only=True)
    on: On | None = field(default=None, kw_only=True)
    when: Callable[..., bool | None] | None = field(default=None, kw_only=True)
    set: Callable[..., Mapping[str, Any]] | None = field(default=None, kw_only=True)

    def __attrs_post_init__(self) -> None:
        name = self._name
        if not listed(f"{name}: source", self.source, str, "names"):
            raise UsageError(f"{name} has no source")
        expect(f"{name}: dest", self.dest, str | None, "a phase's name, or None")
        for option in ("after", "failed", "choose", "signal"):
            expect(f"{name}: {option}", getattr(self, option), str | None, "text")
        if len(self._triggers) != 1:
            raise UsageError(
                f"{name} needs exactly one trigger: after, failed, choose, signal, timeout or on"
            )
        if self.on not in (None, *get_args(On)):
            raise UsageError(f"{name}: on takes one of {', '.join(get_args(On))}, not {self.on!r}")
        if self.timeout is not None and not seconds(f"{name}: timeout", self.timeout):
            raise UsageError(f"{name}: timeout must be a duration above zero")
        if self.dest is None and self._kind in ("choose", "exhausted", "leave"):
            raise UsageError(f"{name} needs a phase to go to, since its trigger is {self._kind}")
        for option, rule in (("when", self.when), ("set", self.set)):
            if rule is not None and (not callable(rule) or is_async(rule)):
                raise UsageError(
                    f"{name}: {option} takes a plain function, not {brief(repr(rule))}"
                )
            if rule is not None and not (takes(rule, 1) or takes(rule, 2)):
                raise UsageError(f"{name}: {option} takes a function of (result) or (result, data)")

    @property
    def _name(self) -> str:
        way = f"from {self.source} to {self.dest}" if self.dest else f"within {self.source}"
        return f"the move {way}"

    @property
    def _triggers(self) -> list[Any]:
        options = ("after", "failed", "choose", "signal", "timeout", "on")
        return [option for option in options if getattr(self, option) is not None]

    @property
    def _kind(self) -> MoveKind:
        kind: MoveKind = self.on or self._triggers[0]
        return kind


def seconds(name: str, duration: Duration) -> float:
    expect(name, duration, int | float | timedelta, "a duration: seconds, or a timedelta")
    length = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if isinstance(length, bool) or math.isnan(length) or length > _LONGEST.total_seconds():
        raise UsageError(f"{name} takes a duration of at most 100 years, not {duration!r}")
    if length < 0:
        raise UsageError(f"{name} cannot be a negative duration, and it is {duration!r}")
    return float(length)


def entry_calls(name: str, given: Any) -> tuple[Call, ...]:
    calls = tuple(map(read_arguments, listed(name, given, Call, "calls, made with call()")))
    for call in calls:
        if call.problem:
            raise UsageError(f"{name}: wrong arguments for {call.name}: {call.problem}")
    return calls


def listed(name: str, given: Any, kind: type, wanted: str) -> tuple[Any, ...]:
    items = tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)
    if not all(isinstance(item, kind) for item in items):
        raise UsageError(f"{name} takes a list of {wanted}, not {brief(repr(given))}")
    return items
