"""A run's calls as a tree, in which a routine's or a sub-agent's calls stand under its own.

Pictures, diffs, spans and compiling all read this tree. A run forgets who asked for a call, and in
which turn and phase, once the call has ended. The tree keeps those facts.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, Literal

from attrs import define, field

from toolstate.states import events as ev
from toolstate.states.messages import Call, Message, Result, ToolSpec
from toolstate.states.nesting import run_at
from toolstate.states.progress import RunData, entry_of

# A call is `retried` if its last try failed and it has not ended, and `lost` if its process died.
Status = Literal[
    "waiting", "running", "lost", "retried", "paused", "approved", "ok", "failed", "denied"
]


@define(eq=False)
class CallNode:
    place: ev.Within  # The call's index follows the indexes of the calls that it is within.
    asked: Call
    by: ev.Decider | None  # No decider of this run asked for a result that was imported or added.
    arguments: dict[str, Any]  # These are as asked, until the engine or a person has fixed them.
    turn: int
    phase: str | None
    setup: ev.Configured | None
    parent: CallNode | None
    steps: list[CallNode] = field(factory=list)
    status: Status = "waiting"
    effect: ev.CallEffect | None = None  # A call has no effect until it starts or waits.
    attempts: int = 0
    began: int = 0  # This is the number of the event that began the latest try.
    pending: ev.Pending | None = None  # The call waits for this, or did so last.
    entry: Result | None = None  # A call has no entry until it has ended.

    @property
    def tool(self) -> str:
        return self.asked.name

    @property
    def spec(self) -> ToolSpec | None:
        specs = self.setup.specs if self.setup else ()
        return next((spec for spec in specs if spec.name == self.tool), None)

    @property
    def error_type(self) -> str | None:
        return self.entry.error_type if self.entry else None


@define
class Branch:
    """The calls of one run, which is the top run or a nested one, and how that run stands."""

    caller: CallNode | None  # The top run and an aside have no caller.
    calls: list[CallNode]
    turn: int = 0
    setup: ev.Configured | None = None
    phase: str | None = None
    entered: int = 0  # This is the number of the event that entered the phase.


class CallTree:
    """Follows `run`, whose events it takes in only when `advance` is called."""

    def __init__(self, run: RunData) -> None:
        self.run, self.seen = run, 0
        self.branches: dict[ev.Within, Branch] = {(): Branch(None, [])}
        self.running: dict[ev.Within, CallNode] = {}

    def at(self, place: ev.Within) -> CallNode:
        return self.branches[place[:-1]].calls[place[-1]]

    def advance(self, count: int | None = None) -> None:
        """Take in the run's first `count` events, or else all of them."""
        for event in self.run.events[self.seen : count]:
            self._take(event)
            self.seen += 1

    def _take(self, event: ev.Event) -> None:
        within = event.within
        if within not in self.branches:
            caller = self.at(within) if within[-1] >= 0 else None
            self.branches[within] = Branch(caller, caller.steps if caller else [])
        branch = self.branches[within]
        match event:
            case ev.Started(messages):
                self._hear(within, messages)
            case ev.Prompted(message):
                self._hear(within, [message])
            case ev.Configured():
                branch.setup = event
            case ev.Entered(phase):
                branch.phase, branch.entered = phase, self.seen
            case ev.Replied(reply) if not event.discarded:
                self._ask(within, reply.calls, "guided" if event.guided else "model")
            case ev.Issued(calls, by):
                self._ask(within, calls, by)
            case ev.ResultAdded(tool, arguments):
                self._ask(within, [Call(tool, arguments)], None)
                self._end(branch.calls[-1])
            case ev.Resumed():
                for call in [each for each in self.running.values() if each.effect != "routine"]:
                    self.running.pop(call.place).status = "lost"
            case _ if place := place_of(event):
                self._change(self.at(place), event)

    def _hear(self, within: ev.Within, messages: Iterable[Message]) -> None:
        """A prompt may bring the calls and results of an earlier conversation."""
        branch = self.branches[within]
        for message in messages:
            if message.role == "user":
                branch.turn += 1
            elif (result := message.result) is None:
                self._ask(within, message.calls, None)
            else:
                if result.index == len(branch.calls):
                    self._ask(within, [Call(result.tool, result.arguments)], None)
                self._end(branch.calls[result.index])

    def _ask(self, within: ev.Within, calls: Iterable[Call], by: ev.Decider | None) -> None:
        branch = self.branches[within]
        facts = branch.turn, branch.phase, branch.setup, branch.caller
        for index, call in enumerate(calls, len(branch.calls)):
            branch.calls.append(CallNode((*within, index), call, by, call.arguments, *facts))

    def _change(self, call: CallNode, event: ev.Event) -> None:
        self.running.pop(call.place, None)
        call.entry = None  # A call that had failed for good may be reopened.
        match event:
            case ev.CallStarted(_, _, arguments, effect):
                call.status, call.arguments, call.effect = "running", arguments, effect
                call.attempts, call.began = call.attempts + 1, self.seen
                self.running[call.place] = call
            case ev.CallEnded() if event.will_retry or event.unsettled:
                call.status = "retried"
            case ev.CallWithdrawn():
                call.status, call.attempts = "waiting", call.attempts - 1
            case ev.Paused(pending, effect):
                call.status, call.arguments, call.pending = "paused", pending.arguments, pending
                call.effect = call.effect or effect
            case ev.Decided(decision=ev.Approve(arguments=edit)):
                call.status, call.arguments = "approved", call.arguments | (edit or {})
            case _:
                self._end(call)

    def _end(self, call: CallNode) -> None:
        entry = call.entry = entry_of(run_at(self.run, call.place[:-1]), call.place[-1])
        call.status = "ok" if entry and entry.success else "failed"
        if entry:  # The run is ahead of the tree, so it may have reopened the call by now.
            call.arguments = entry.arguments
            if entry.error_type == "Denied":
                call.status = "denied"


def place_of(event: ev.Event) -> ev.Within | None:
    """The place of the call that an event changes, if it changes one."""
    match event:
        case ev.Paused(pending):
            return *event.within, pending.index
        case (
            ev.CallStarted() | ev.CallEnded() | ev.CallAnswered() | ev.CallWithdrawn()
            | ev.CallRefused() | ev.Decided() | ev.Woken()
        ) if event.index is not None:  # fmt: skip
            return *event.within, event.index
    return None


def calls_of(run: RunData) -> list[CallNode]:
    """The run's own calls in order, open or ended, but for those that came with a prompt."""
    tree = CallTree(run)
    tree.advance()
    return [call for call in tree.branches[()].calls if not (call.entry and call.entry.imported)]


def with_steps(calls: Iterable[CallNode]) -> Iterator[CallNode]:
    for call in calls:
        yield call
        yield from with_steps(call.steps)


def declared_name(setup: ev.Configured | None, tool: str) -> str:
    """A tool's name, or "unknown" if a model made it up, since it may then quote anything."""
    if setup is None:  # A routine's own code names its steps.
        return tool
    moves = setup.workflow.moves if setup.workflow else ()
    known = [spec.name for spec in setup.specs] + [move.tool for move in moves]
    return tool if tool in known else "unknown"
