"""A run together with the settings that govern it. Nested runs make a tree of these."""

from __future__ import annotations

import hashlib
import operator
from collections.abc import Callable, Iterator
from types import MethodType
from typing import Any

from attrs import define, evolve, field

from toolstate.engine.config import Config, Limits
from toolstate.engine.effects import Await, Waiting
from toolstate.engine.models.protocol import Profile
from toolstate.engine.routines.kinds import SubAgent, has_a_run
from toolstate.engine.routines.playback import Playback, Round
from toolstate.engine.routines.steps import Steps
from toolstate.states.errors import UsageError
from toolstate.states.events import Configured, Event, Within
from toolstate.states.nesting import nested_runs
from toolstate.states.progress import OpenCall, Progress, open_call, progress
from toolstate.states.run import OrchestrationState
from toolstate.tools.failures import failure_of
from toolstate.tools.registry import ToolRegistry
from toolstate.tools.signature import CallContext
from toolstate.tools.tool import Tool, tool


@define(eq=False)
class Scope:
    """It lasts for one `run` or `resume`, and holds nothing that the record cannot give again."""

    run: OrchestrationState
    base: Config
    same: Callable[[Any, Any], bool] = operator.eq  # whether a step is the recorded one
    within: Within = ()
    parent: Scope | None = None
    call: OpenCall | None = None  # the parent's, whose run this is
    tool: Tool | None = None  # of that call
    playback: Playback | None = None  # if the tool is a routine
    checked_setup: Configured | None = None
    profiles: dict[int, Profile] = field(factory=dict)  # by the id of the model
    _inner: dict[int, Scope] = field(factory=dict)
    _made: dict[Any, Tool] = field(factory=dict)

    @property
    def progress(self) -> Progress:
        return progress(self.run)

    @property
    def config(self) -> Config:
        """The settings of the run's present phase."""
        return self.base.in_phase(self.run.phases[-1]) if self.run.phases else self.base

    def config_of(self, open: OpenCall) -> Config:
        """A call is judged by the phase in which it was asked for."""
        return self.config if open.phase is None else self.base.in_phase(open.phase)

    def lineage(self) -> Iterator[Scope]:
        """This scope and those around it, from the inside out."""
        scope: Scope | None = self
        while scope:
            yield scope
            scope = scope.parent

    @property
    def seconds_left(self) -> float | None:
        """Until this run, or one around it, is out of time."""
        around = self.parent.seconds_left if self.parent else None
        if (limit := self.base.limits.max_seconds) is None:
            return around
        left = limit - self.progress.budget.seconds
        return left if around is None else min(left, around)

    def context(self, open: OpenCall, attempt: int) -> CallContext:
        key = digest(self.run.id, open.index, open.asked_at)[:32]
        return CallContext(self.base.deps, attempt, key)

    def at(self, within: Within) -> Scope:
        """The scope of a nested run that has been entered."""
        return self._inner[within[0]].at(within[1:]) if within else self

    def listeners(self, within: Within) -> list[Callable[[Event], object]]:
        """The `on_event` of each engine on the way to a nested run, once each."""
        inner = self._inner.get(within[0]) if within else None
        if inner is None and within and len(nested_runs(self.run)[within[0]].events) == 1:
            open = open_call(self.run, within[0])  # whose run has just started
            assert open is not None
            inner = self._inner[open.index] = self._nested(open)
        found, own = inner.listeners(within[1:]) if inner else [], self.base.on_event
        return [own, *found] if own and own not in found else found

    def enter(self, open: OpenCall) -> Waiting[Scope]:
        """The scope of a call's own run. A routine's code has caught up with its record."""
        inner = self._inner.get(open.index)
        if inner is None:
            inner = self._inner[open.index] = self._nested(open)
        if inner.playback and inner.playback.is_behind:
            (yield Await(inner.playback.go_on())).result()
            wants = inner.playback.wants
            if (
                isinstance(wants, Round)
                and inner.base.tools._get(wants.tool.name) is not wants.tool
            ):
                inner.base = evolve(inner.base, tools=ToolRegistry([wants.tool]))
        return inner

    def enter_all(self) -> Waiting[None]:
        """Raises unless the present engine can go on with every nested run."""
        for open in self.progress.open:
            self.config_of(open)
            if open.status == "nested" and open.index in nested_runs(self.run):
                yield from (yield from self.enter(open)).enter_all()
        self.base.in_phase(self.run.phase)

    def leave(self, index: int) -> None:
        if inner := self._inner.pop(index, None):
            inner.close()

    def close(self) -> None:
        """Let go of the threads of routines."""
        for index in list(self._inner):
            self.leave(index)
        if self.playback:
            self.playback.close()

    def tool_of(self, open: OpenCall) -> Tool:
        """The routine or sub-agent of a call that has a run of its own."""
        found = self.config_of(open).tools._get(open.call.name)
        if found is None or not has_a_run(found):
            raise UsageError(
                f"call {open.index} is under way in {open.call.name}, and the engine has no "
                "routine or sub-agent of that name: put it back, or send a new message"
            )
        return found

    def _nested(self, open: OpenCall) -> Scope:
        called, around, run = self.tool_of(open), self.base, nested_runs(self.run)[open.index]
        if isinstance(called.fn, SubAgent):
            config = called.fn.configure(around.deps)
            if called.timeout is not None:
                seconds = min(called.timeout, config.limits.max_seconds or called.timeout)
                config = evolve(config, limits=evolve(config.limits, max_seconds=seconds))
        else:
            limits = Limits(None, None, None, called.timeout, around.limits.max_parallel)
            config = Config(
                tools=ToolRegistry(),
                limits=limits,
                retry=around.retry,
                deps=around.deps,
                warned=around.warned,
            )
        inner = Scope(run, config, self.same, (*self.within, open.index), self, open, called)
        if not isinstance(called.fn, SubAgent):
            retry = called.retry or around.retry

            def code(playback: Playback) -> Any:
                as_data = called._signature.steps_as_data
                steps = Steps(playback, inner._as_tool, is_async=called._is_async, as_data=as_data)
                context = self.context(open, open.attempts)
                return called._invoke(open.arguments or {}, lambda: context, steps)

            inner.playback = Playback(
                called.name, run, code, lambda e: failure_of(e, "routine", retry), self.same
            )
        return inner

    def _as_tool(self, fn: Callable[..., Any]) -> Tool:
        """A function that an engine has as a tool keeps that tool's name and rules as a step."""
        for scope in self.lineage():
            workflow = scope.base.workflow
            listed = workflow._listed.values() if workflow else ()
            tools: list[Tool] = [] if scope.playback else [*scope.config.tools, *listed]
            for known in tools:
                if known.fn == fn:
                    return known
        # A bound method is a new object each time. A tool keeps its `fn`, and so that id.
        key = (id(fn.__self__), fn.__func__) if isinstance(fn, MethodType) else id(fn)
        if key not in self._made:
            self._made[key] = tool(fn)
        return self._made[key]


def digest(*facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()
