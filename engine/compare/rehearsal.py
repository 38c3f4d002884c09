"""A recorded conversation put to a live model, with the record in place of the rest of the world.

The record's messages, signals, timers and decisions reach the core as any caller's would, each at
its recorded time. Between them, the clock moves only while the model is asked.
"""

import time
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from attrs import evolve

from toolstate.engine.compare.calls import NOT_RECORDED, Run, own_events, state_of
from toolstate.engine.compare.record import Record, RecordedCall, gist
from toolstate.engine.config import Config
from toolstate.engine.core.frame import Frame
from toolstate.engine.core.inputs import Input
from toolstate.engine.core.resuming import starting
from toolstate.engine.drivers.dry import DryRun
from toolstate.engine.drivers.requests import pieces
from toolstate.engine.effects import Delay, Describe, Send
from toolstate.engine.engine import Engine
from toolstate.states import events as ev
from toolstate.states.errors import ToolstateError, UsageError, expect
from toolstate.states.messages import Usage
from toolstate.states.nesting import nested_runs, run_at
from toolstate.states.progress import OpenCall, open_call, progress
from toolstate.states.run import OrchestrationState
from toolstate.tools.tool import Tool

_NO_RESULT = ev.Outcome(
    error="No result is available for this call with these arguments.", error_type=NOT_RECORDED
)


def rehearse(journal: Run, engine: Engine, *, deps: Any = None) -> OrchestrationState:
    """Put a recorded run's messages to the engine's live model, and return the new state.

    A call that is in the record gets the recorded decision and result, and any other an error. No
    tool, routine or sub-agent runs, and nothing waits for a person. Guards do run, and get `deps`.
    """
    expect("a rehearsal", engine, Engine, "an Engine")
    recorded = state_of(journal)
    if not any(message.role == "user" for message in recorded.messages):
        raise UsageError("this run has no prompt, so there is nothing to rehearse")
    rehearsal = _Rehearsal(engine._config(deps), recorded)
    try:
        for event in _inputs(recorded):
            rehearsal.decide(before=event)
            rehearsal.take(event)
        rehearsal.decide(before=None)
    except ToolstateError as error:
        error.run = rehearsal.run
        raise
    finally:
        rehearsal.config.fill_types(rehearsal.run)
    return rehearsal.run


def _inputs(recorded: OrchestrationState) -> Iterator[ev.Event]:
    """What came to the run from outside. What a routine or a sub-agent used is part of its call."""
    used = {each.signal for each in recorded.events if isinstance(each, ev.Woken) and each.within}
    signals = 0
    for event in own_events(recorded):
        match event:
            case ev.Signalled():
                signals += 1
                if signals not in used:
                    yield event
            case ev.Started() | ev.Prompted() | ev.ResultAdded() | ev.Woken(kind="timer"):
                yield event
            case ev.Interrupted(cause) if cause.kind in ("cancel", "operator"):
                yield event


class _Rehearsal(DryRun):
    def __init__(self, config: Config, recorded: OrchestrationState) -> None:
        self._recorded, self._record = recorded, Record(recorded)
        self._time_of = progress(recorded).local
        self._order = {id(event): number for number, event in enumerate(recorded.events)}
        self._signals = [each for each in recorded.events if isinstance(each, ev.Signalled)]
        self._found: dict[int, RecordedCall | None] = {}  # The keys are indexes of new calls.
        self._turn = 0
        super().__init__(config, OrchestrationState(), self._time_of(recorded.events[0].at))

    def take(self, event: ev.Event) -> None:
        """Give the run an input of the record's."""
        self.now = self._time_of(event.at)
        match event:
            case ev.Started(messages, metadata, data=data, zone=zone):
                self._turn = sum(message.role == "user" for message in messages)
                metadata = metadata | {"rehearsal_of": self._recorded.id}
                started = ev.Started(messages, metadata, data=self._first_data(data), zone=zone)
                if self._turn:
                    self.play(lambda top: starting(top, started))
                else:
                    self.record(started)
            case ev.Prompted(message):
                self._turn += 1
                self.give(Input(message))
            case ev.ResultAdded(tool, arguments, result):
                self.run.add_tool_result(tool, arguments, result)
            case ev.Signalled():
                self.give(Input(signal=evolve(event, within=())))
            case ev.Interrupted(cause):
                self.give(Input(order=cause))
            case ev.Woken(name=name):
                # A slower model enters a phase later, and the phase's timer is then due later.
                dues = [each.due for each in self.run.waits if each.name == name and each.due]
                self.now = max([self.now, *dues])
                if (due := self.run.due) and due <= self.now:
                    self.give(Input())

    def decide(self, before: ev.Event | None) -> None:
        """Settle what is pending, unless the record shows that it waited for longer than this."""
        while True:
            decisions = {
                item.id: decision
                for item in self.run.pending
                if (decision := self._decision(item, before))
            }
            if not decisions:
                return
            # A timer that is due by then goes first, and what it has let lapse needs no decision.
            if (due := self.run.due) and due <= self.now:
                self.give(Input())
            else:
                self.give(Input(decisions=decisions))

    def answer(self, top: Frame, effect: Describe | Send | Delay) -> object:
        began, answer = time.monotonic(), None
        if isinstance(effect, Delay):
            time.sleep(effect.then.waited)
        else:
            [answer] = pieces(effect, streaming=False)
        self.now += timedelta(seconds=time.monotonic() - began)
        return answer

    def outcome(self, frame: Frame, open: OpenCall) -> ev.Outcome:
        return _outcome(self._match(open.index, open.arguments or {}))

    def record(self, event: ev.Event) -> None:
        if isinstance(event, ev.CallEnded):  # The record has the call's end, so one try is enough.
            event = evolve(event, will_retry=False, unsettled=False)
        super().record(event)
        if isinstance(event, ev.CallStarted) and event.effect == "routine":
            found = self._match(event.index, event.arguments)
            if found:
                self._copy_steps(found, (*event.within, event.index))
            super().record(ev.CallEnded(event.index, event.tool, _outcome(found)))

    def _decision(self, item: ev.Pending, before: ev.Event | None) -> ev.Decision | None:
        call, tool = self._call(item.index, item.arguments), self._tool(item.index)
        shown = item.reason, gist(tool, item.arguments)
        for paused, decided in call.pauses if call else ():
            if (paused.pending.reason, gist(tool, paused.pending.arguments)) != shown:
                continue
            if decided and self._precedes(decided, before):
                self.now = max(self.now, self._time_of(decided.at))
            # A message can close an approval, but not a write whose outcome is unknown.
            elif (
                before and self._precedes(paused, before) and (decided or item.reason == "approval")
            ):
                return None
            if decided:
                return decided.decision
        return ev.Approve(by="rehearsal")

    def _precedes(self, event: ev.Event, other: ev.Event | None) -> bool:
        return other is None or self._order[id(event)] < self._order[id(other)]

    def _tool(self, index: int) -> Tool:
        open = open_call(self.run, index)
        assert open is not None
        return self.config.in_phase(open.phase).tools[open.call.name]

    def _call(self, index: int, arguments: dict[str, Any]) -> RecordedCall | None:
        if index not in self._found:
            self._found[index] = self._record.take(self._tool(index), arguments, self._turn)
        return self._found[index]

    def _match(self, index: int, arguments: dict[str, Any]) -> RecordedCall | None:
        """The recorded call, if it ran with these arguments and not with a person's edit."""
        call, tool = self._call(index, arguments), self._tool(index)
        return call if call and gist(tool, call.node.arguments) == gist(tool, arguments) else None

    def _copy_steps(self, call: RecordedCall, within: ev.Within) -> None:
        """A routine's or a sub-agent's own run comes with it, for the guards and for the reader."""
        *above, index = call.node.place
        nested = nested_runs(run_at(self._recorded, tuple(above))).get(index)
        events = nested.events[:] if nested else []
        if events and id(events[-1]) not in self._order:
            events.pop()  # The fold derives the last event of a routine from the end of its call.
        for event in events:
            if isinstance(event, ev.Resumed):
                self.now = max(self.now, self._time_of(event.at))
            elif isinstance(event, ev.Woken) and event.signal:
                super().record(evolve(self._signals[event.signal - 1]))
                event = evolve(event, signal=progress(self.run).signal_count)
            super().record(_copy(event, (*within, *event.within[len(events[0].within) :])))

    def _first_data(self, data: dict[str, Any] | None) -> dict[str, Any] | None:
        kind = self.config.workflow and self.config.workflow._data
        if not kind:
            return None
        return kind.completed({name: v for name, v in (data or {}).items() if name in kind.fields})


def _copy(event: ev.Event, within: ev.Within) -> ev.Event:
    """An event of a nested run at its new place. It costs no tokens, as no model is asked."""
    match event:
        case ev.Replied(reply):
            event = evolve(event, reply=evolve(reply, usage=Usage()))
        case ev.Consulted() | ev.Summarised():
            event = evolve(event, usage=Usage())
        case ev.Paused(pending):
            event = evolve(event, pending=evolve(pending, within=within))
    return evolve(event, within=within)


def _outcome(call: RecordedCall | None) -> ev.Outcome:
    if call is None or (entry := call.node.entry) is None:
        return _NO_RESULT
    # A person may have settled the call after its last try, or in place of one.
    if call.last_try and (last := call.last_try.outcome).error == entry.error:
        return last
    return ev.Outcome(entry.result, entry.error, entry.error_type)
