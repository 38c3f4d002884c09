"""A frame: one run, with the settings that govern it. Nested runs make a tree of frames."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from types import MethodType
from typing import Any

from attrs import define, evolve, field

from toolstate.engine.config import Config, Limits
from toolstate.engine.effects import Await, Loop, Waiting
from toolstate.engine.models.protocol import Profile
from toolstate.engine.routines.playback import Playback
from toolstate.engine.routines.steps import Steps
from toolstate.engine.routines.targets import SubAgent, Target, has_a_run
from toolstate.states.errors import ReplayMismatch, UsageError
from toolstate.states.events import Configured, Event, Outcome, Within
from toolstate.states.nesting import nested_runs
from toolstate.states.progress import OpenCall, Progress, key_of, open_call, progress
from toolstate.states.run import OrchestrationState
from toolstate.tools.failures import failure_of
from toolstate.tools.registry import ToolRegistry
from toolstate.tools.results import outcome_of
from toolstate.tools.retry import Retry
from toolstate.tools.signature import CallContext
from toolstate.tools.tool import Tool, tool


@define(eq=False)
class Frame:
    """It lasts for one `run` or `resume`, and holds nothing that the record cannot give again."""

    run: OrchestrationState
    base: Config  # These are the engine's settings, before a phase changes any.
    same: Callable[[Any, Any], bool] = operator.eq  # This says whether a step is the recorded one.
    recorded_run: OrchestrationState | None = None  # In a replay, `run` comes to this in the end.
    overlaps: bool = True  # The driver can send requests while other things are under way.
    within: Within = ()
    parent: Frame | None = None
    call: OpenCall | None = None  # This frame is the run of this call of the parent's.
    tool: Tool | None = None  # That call names this routine or sub-agent.
    playback: Playback | None = None  # This runs the routine's code.
    asking: Loop | None = None  # This waits for the reply to a request that is under way.
    lacks_deps: bool = False  # The run has had deps, and this `resume` was given none.
    checked_setup: Configured | None = None
    profiles: dict[int, Profile] = field(factory=dict)  # The key is the id of a model.
    memo: dict[Any, Any] = field(factory=dict)  # What is slow to derive is kept here.
    _inner: dict[int, Frame] = field(factory=dict)

    @property
    def progress(self) -> Progress:
        return progress(self.run)

    @property
    def top(self) -> Frame:
        return self.parent.top if self.parent else self

    @property
    def config(self) -> Config:
        """The settings of the run's present phase."""
        return self._in_phase(self.run.phases[-1]) if self.run.phases else self.base

    def config_of(self, open: OpenCall) -> Config:
        """A call is judged by the phase in which it was asked for."""
        return self.config if open.phase is None else self._in_phase(open.phase)

    def _in_phase(self, name: str) -> Config:
        """A clean-up must run even if its phase is gone, and then has the tools of every phase."""
        workflow = self.base.workflow
        if self.progress.interruption and workflow and name not in workflow._phases:
            tools = ToolRegistry([*self.base.tools, *workflow._listed.values()])
            return evolve(self.base, tools=tools)
        return self.base.in_phase(name)

    def offer(self) -> Config:
        """`config` with the instructions and choices that the data now gives. Raises BadRule."""
        config, data = self.config, self.progress.data
        if config.phase is None:
            return config
        known = self.memo.get(key := ("offer", config.phase.name))
        if known is None or known[0] is not data:
            known = self.memo[key] = data, config.with_data(data)
        offer: Config = known[1]
        return offer

    def target_of(self, open: OpenCall) -> Target | None:
        """What the call names, or None if its phase has no such thing."""
        if self.playback:
            step = self.playback.step_at(open.index)
            return step.target if step else None
        config = self.config_of(open)
        return config.tools._get(open.call.name) or config.choices.get(open.call.name)

    def retry_of(self, target: Target | None) -> Retry:
        """A Retry that says nothing of writes takes that from the nearest engine that does."""
        retry = (target.retry if isinstance(target, Tool) else None) or self.base.retry
        for frame in self.lineage() if retry.writes is None else ():
            if frame.base.retry.writes is not None:
                return evolve(retry, writes=frame.base.retry.writes)
        return retry

    def lineage(self) -> Iterator[Frame]:
        """This frame and those around it, from the inside out."""
        frame: Frame | None = self
        while frame:
            yield frame
            frame = frame.parent

    @property
    def has_busy_sibling(self) -> bool:
        """Whether another call is under way beside one that leads to this frame."""
        return self.parent is not None and any(
            open is not frame.call and open.status in ("running", "nested")
            for frame in self.lineage()
            if frame.parent and frame.call
            for open in frame.parent.progress.open
        )

    @property
    def seconds_left(self) -> float | None:
        """Until this run, or one around it, is out of time. An aside has time of its own."""
        around = self.parent.seconds_left if self.parent and self.call else None
        if (limit := self.base.limits.max_seconds) is None:
            return around
        left = limit - self.progress.budget.seconds
        return left if around is None else min(left, around)

    def context(self, open: OpenCall, attempt: int) -> CallContext:
        return CallContext(self.base.deps, attempt, key_of(self.run, open), self.top.run.id)

    def at(self, within: Within) -> Frame:
        return self.inner(within[0]).at(within[1:]) if within else self

    def inner(self, index: int) -> Frame:
        """The frame of a nested run. Raises UsageError if the engine has lost what it runs."""
        if index not in self._inner:
            self._inner[index] = self._nested(index)
        return self._inner[index]

    def listeners(self, within: Within) -> list[Callable[[Event], object]]:
        """The `on_event` of each engine on the way to a nested run, once each."""
        inner = self._inner.get(within[0]) if within else None
        if inner is None and within and len(nested_runs(self.run)[within[0]].events) == 1:
            inner = self.inner(within[0])  # Its run has just started.
        found, own = inner.listeners(within[1:]) if inner else [], self.base.on_event
        return [own, *found] if own and own not in found else found

    def enter(self, index: int) -> Waiting[Frame]:
        """`inner`, once a routine's code has caught up with its record."""
        inner = self.inner(index)
        if inner.playback and inner.playback.is_behind:
            caught_up = yield Await(inner.playback.go_on())
            if caught_up.exception():
                self.leave(index)
            caught_up.result()
        return inner

    def enter_all(self) -> Waiting[None]:
        """Raises unless the present engine can go on with every nested run."""
        self.base.in_phase(self.run.phase)
        for open in self.progress.open:
            self.config_of(open)
            if open.status != "nested" or open.index not in nested_runs(self.run):
                continue
            try:
                yield from (yield from self.enter(open.index)).enter_all()
            except (ReplayMismatch, UsageError):
                if not open.cancelled:  # A cancelled call can end without its code.
                    raise

    def forget(self, within: Within) -> None:
        """Drop the frame of a nested run that has ended, if there is one."""
        if len(within) == 1:
            self.leave(within[0])
        elif inner := self._inner.get(within[0]):
            inner.forget(within[1:])

    def leave(self, index: int) -> None:
        if inner := self._inner.pop(index, None):
            inner.close()

    def close(self) -> None:
        """Let go of the threads of routines."""
        for index in list(self._inner):
            self.leave(index)
        if self.playback:
            self.playback.close()

    def body_of(self, open: OpenCall) -> Tool | SubAgent:
        """The routine or the sub-agent that a call with a run of its own carries out."""
        target = self.target_of(open)
        if not (has_a_run(target) and isinstance(target, Tool | SubAgent)):
            raise UsageError(
                f"call {open.index} is under way in {open.call.name}, and the engine has no "
                "routine or sub-agent of that name: put it back, send a new message, or cancel"
            )
        return target.fn if isinstance(target, Tool) and isinstance(target.fn, SubAgent) else target

    def _nested(self, index: int) -> Frame:
        run, around, open = nested_runs(self.run)[index], self.base, open_call(self.run, index)
        recorded_run = self.recorded_run and nested_runs(self.recorded_run).get(index)
        inner = Frame(
            run, around, self.same, recorded_run, self.overlaps, (*self.within, index), self, open
        )
        if open is None:
            inner.base = self.offer().for_an_aside(has_a_run)
            return inner
        body, target = self.body_of(open), self.target_of(open)
        inner.tool = target if isinstance(target, Tool) else None
        timeout = inner.tool.timeout if inner.tool else None
        if isinstance(body, SubAgent):
            inner.base = config = body.configure(around.deps)
            if timeout is not None:
                seconds = min(timeout, config.limits.max_seconds or timeout)
                inner.base = evolve(config, limits=evolve(config.limits, max_seconds=seconds))
            return inner

        def code(playback: Playback) -> Outcome:
            steps, context = (
                Steps(playback, body, inner._as_tool),
                self.context(open, open.attempts),
            )
            try:
                value = steps._play(
                    lambda: body._invoke(open.arguments or {}, lambda: context, steps)
                )
            except Exception as error:
                # The steps were already retried, so only the routine's own Retry applies.
                return failure_of(error, "routine", body.retry or Retry())
            return outcome_of(value)

        limits = Limits(None, None, None, timeout, around.limits.max_parallel)
        inner.base = Config(
            tools=ToolRegistry(), limits=limits, retry=around.retry, deps=around.deps
        )
        inner.playback = Playback(body.name, run, code, self.same, recorded_run)
        return inner

    def listed_tools(self) -> Iterator[Tool]:
        """The tools of this frame's engine and of its workflow, with the present phase's first."""
        yield from self.config.tools
        if self.base.workflow:
            yield from self.base.workflow._listed.values()

    def _as_tool(self, fn: Callable[..., Any]) -> Tool:
        """A function that an engine has as a tool keeps that tool's name and rules as a step."""
        for frame in self.lineage():
            for known in frame.listed_tools():
                if known.fn == fn:
                    return known
        # A bound method is a new object each time. The tool keeps `fn` alive, and so its id.
        key = (id(fn.__self__), fn.__func__) if isinstance(fn, MethodType) else id(fn)
        if key not in self.memo:
            self.memo[key] = tool(fn)
        made: Tool = self.memo[key]
        return made
