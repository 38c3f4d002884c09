"""A recorded conversation put to a live model, with the record in place of every tool.

Each call is ended in the moment that it starts, so the driver is never asked to launch one.
"""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from attrs import evolve

from toolstate.engine.compare.calls import NOT_RECORDED, Run, own_events, same_call, state_of
from toolstate.engine.config import Config
from toolstate.engine.core.inputs import Input
from toolstate.engine.core.loop import advance
from toolstate.engine.drivers.session import Resume, Session, Start
from toolstate.engine.drivers.sync import drive
from toolstate.engine.effects import Collect, Loop
from toolstate.engine.engine import Engine
from toolstate.states import events as ev
from toolstate.states.call_tree import CallNode, CallTree, calls_of, with_steps
from toolstate.states.errors import ModelError, UsageError, expect
from toolstate.states.messages import Call
from toolstate.states.progress import open_call
from toolstate.states.run import OrchestrationState
from toolstate.states.table import Trigger

_NO_RESULT = ev.Outcome(
    error="No result is available for this call with these arguments.", error_type=NOT_RECORDED
)


def rehearse(journal: Run, engine: Engine, *, deps: Any = None) -> OrchestrationState:
    """Put a recorded run's messages to the engine's live model, and return the new state.

    A call that is in the record gets the recorded result, and any other an error. No tool, routine
    or sub-agent runs, and nothing waits for a person. Guards do run, and get `deps`.
    """
    expect("a rehearsal", engine, Engine, "an Engine")
    recorded = state_of(journal)
    if not any(message.role == "user" for message in recorded.messages):
        raise UsageError("this run has no prompt, so there is nothing to rehearse")
    record, run = _Record(recorded), OrchestrationState()
    for event in own_events(recorded):
        intent: Start | Resume
        match event:
            case ev.Started(messages, metadata) if messages:
                intent = Start(messages, None, False, metadata | {"rehearsal_of": recorded.id})
            case ev.Prompted(message):
                intent = Resume(run, None, Input(message))
            case ev.ResultAdded(tool, arguments, result):
                run.add_tool_result(tool, arguments, result)
                continue
            case _:
                continue
        session = _Rehearsal(_as_of(event.at, engine._config(deps)), intent, record)
        for _ in drive(session, streaming=False):
            pass
        run = session.run
    return run


def _as_of(time: float, config: Config) -> Config:
    """The function for the system prompt is told the recorded time."""
    system, now = config.system, datetime.fromtimestamp(time, UTC)
    then = (lambda context: system(evolve(context, now=now))) if callable(system) else system
    return evolve(config, system=then)


class _Record:
    """Of equal calls it gives the one from the same turn, and from between the same writes."""

    def __init__(self, recorded: OrchestrationState) -> None:
        self._places: dict[
            CallNode, tuple[int, int]
        ] = {}  # the turn, and the writes up to the call
        self._used: set[CallNode] = set()
        self._writes = writes = 0
        self._written = {each.place for each in recorded.writes if each.outcome != "not_made"}
        for top in calls_of(recorded):
            for call in with_steps([top]):
                writes += self._wrote(call)
                # Whether the engine refuses a call is for the present one to say.
                if call.entry and (call.effect or call.entry.success):
                    self._places[call] = top.turn, writes

    def _wrote(self, call: CallNode) -> bool:
        return call.place in self._written

    def take(self, asked: CallNode) -> CallNode | None:
        def remoteness(call: CallNode) -> tuple[bool, bool, int]:
            turn, writes = self._places[call]
            spent = call.effect != "read" and call in self._used
            return turn != asked.turn, spent, abs(writes - self._wrote(call) - self._writes)

        equal = [call for call in self._places if same_call(asked, call)]
        if not equal:
            return None
        least = min(map(remoteness, equal))
        nearest = [call for call in equal if remoteness(call) == least]
        found = next((call for call in nearest if call not in self._used), nearest[-1])
        for call in with_steps([found]):
            self._used.add(call)
            if self._wrote(call) and call in self._places:
                self._writes = self._places[call][1]
        return found


class _Rehearsal(Session):
    def __init__(self, config: Config, intent: Start | Resume, record: _Record) -> None:
        super().__init__(config, intent)
        self._record = record
        self._tree: CallTree | None = None

    def open(self) -> Loop:
        return self._without_tools(super().open())

    def announce(self, event: ev.Event) -> None:
        """No call is queued, and no listener or trace is told of calls that do not happen."""

    def _without_tools(self, loop: Loop) -> Loop:
        answer: object = None
        while (effect := advance(loop, answer)) is not None:
            answer = None
            assert not isinstance(effect, Collect)
            match effect:
                case ev.CallStarted():
                    yield from self._answered(effect)
                case ev.Paused(pending):
                    yield effect
                    yield ev.Decided(pending.id, pending.index, ev.Approve(by="rehearsal"))
                case _:
                    try:
                        answer = yield effect
                    except ModelError as error:
                        answer = error

    def _answered(self, start: ev.CallStarted) -> Iterator[ev.Event]:
        open = open_call(self.run, start.index)
        assert open is not None
        tool = self.frame.config_of(open).tools[start.tool]
        self._tree = self._tree or CallTree(self.run)
        self._tree.advance()
        asked = self._tree.at((*start.within, start.index))
        found = self._record.take(evolve(asked, arguments=start.arguments))
        if found and found.effect:
            return _retold(start, found)
        outcome = _outcome(found) if found else _NO_RESULT
        end = ev.CallEnded(start.index, start.tool, outcome)
        return iter([evolve(start, effect=tool._effect), end])


def _retold(start: ev.CallStarted, call: CallNode) -> Iterator[ev.Event]:
    """A recorded call as one try. Its steps come with it, for the guards and the reader."""
    yield evolve(start, effect=call.effect or "read")
    if call.effect == "routine":
        within = (*start.within, start.index)
        yield ev.Started(within=within)
        for index, step in enumerate(call.steps):
            yield ev.Issued(
                (Call(step.tool, step.arguments, str(index)),), "routine", within=within
            )
            yield from _retold(
                ev.CallStarted(index, step.tool, step.arguments, "read", within=within), step
            )
            yield ev.Transitioned(Trigger.TOOLS_FINISHED, within=within)
    yield ev.CallEnded(start.index, start.tool, _outcome(call), within=start.within)


def _outcome(call: CallNode) -> ev.Outcome:
    if call.entry is None:
        return _NO_RESULT
    return ev.Outcome(
        **{name: call.entry[name] for name in ev.Outcome.__match_args__ if name in call.entry}
    )
