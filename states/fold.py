"""Applying an event: the only way that a run changes."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, assert_never

import attrs

from toolstate.states import calls
from toolstate.states import events as ev
from toolstate.states.errors import IllegalEvent
from toolstate.states.messages import Call, Message, Usage
from toolstate.states.progress import Budget, OpenCall, Stay, Turn, open_call
from toolstate.states.table import Condition, Facts, State, Trigger, first_allowed, move
from toolstate.states.values import written

if TYPE_CHECKING:
    from toolstate.states.run import OrchestrationState

_OF_OTHER_EVENTS = {
    "end_turn", "tool_use", "max_tokens", "malformed", "error", "user_message", "next_phase"
}  # fmt: skip


def apply(run: OrchestrationState, event: ev.Event) -> None:
    """An event applies whole, even under Ctrl-C, or not at all if it is illegal."""
    count = len(run.events)
    try:
        _apply(run, event, event.within)
    except BaseException as error:
        # Folding afresh costs nothing until it is needed, and a copy before each event would.
        refold(run, run.events[:count] + ([] if isinstance(error, Exception) else [event]))
        raise


def refold(run: OrchestrationState, events: Iterable[ev.Event]) -> None:
    """Make `run` the fold of `events`."""
    fresh = type(run)(id=run.id)
    for event in events:
        _apply(fresh, event, event.within)
    fresh._progress.journal = run._progress.journal
    for field in attrs.fields(type(run)):
        setattr(run, field.name, getattr(fresh, field.name))


def detached(run: OrchestrationState) -> OrchestrationState:
    """A nested run as a run of its own. What the runs around it did to it becomes its events."""
    alone, depth = type(run)(id=run.id), len(run.events[0].within)
    for position, event in enumerate(run.events):
        due: list[ev.Event] = [ev.Resumed()] * (position in run._progress.resumed_before)
        if trigger := allowed(alone, Trigger.RESUME_TOOLS, Trigger.RESUME_MODEL):
            due = [ev.Resumed(), ev.Moved(trigger)]
        for each in (*due, event):
            each = attrs.evolve(each, at=event.at, run_id=run.id, within=each.within[depth:])
            _apply(alone, each, each.within)
    return alone


def allowed(run: OrchestrationState, *triggers: Trigger) -> Trigger | None:
    """The first of `triggers` that the table allows now."""
    return first_allowed(run.state, _facts(run), *triggers)


def _facts(run: OrchestrationState) -> Facts:
    open = run._progress.open
    facts: Facts = (Condition.CALL_LEFT,) if open else (Condition.NOTHING_OPEN,)
    if run.state is State.RETRYING:
        of_a_call = run.transitions[-1].trigger is Trigger.TOOL_FAILED
        return (*facts, Condition.AFTER_A_CALL if of_a_call else Condition.AFTER_A_REPLY)
    if run.exhausted_reason and calls.can_reopen(run):
        return (*facts, Condition.CALL_LEFT)
    if open and any(each.status == "failed" for each in open):
        return (*facts, Condition.RETRY_DUE)
    return facts


def _apply(run: OrchestrationState, event: ev.Event, below: ev.Within) -> None:
    now = run._progress
    if (isinstance(event, ev.Started) and not below) == bool(run.events):
        raise IllegalEvent("a run has one started event, and it comes first")
    if run.events and not isinstance(event, ev.Resumed):
        now.budget.seconds += max(0.0, event.at - now.clock)
    now.clock = event.at
    if below:
        _pass_down(run, event, below)
    else:
        _take(run, event)
    run.events.append(event)


def _pass_down(run: OrchestrationState, event: ev.Event, below: ev.Within) -> None:
    index = below[0]
    if (open := open_call(run, index)) is None or open.status != "nested":
        raise IllegalEvent(f"call {index} has no run of its own under way")
    if index not in run._nested:
        run._nested[index] = type(run)(id=f"{run.id}/{index}")
    _apply(run._nested[index], event, below[1:])
    if usage := ev.usage_of(event):
        _spend(run, usage)
        run.error = None
    elif isinstance(event, ev.ModelFailed):
        run.error = event.error


def _take(run: OrchestrationState, event: ev.Event) -> None:
    now = run._progress
    match event:
        case ev.Replied():
            _replied(run, event)
        case ev.CallStarted():
            calls.started(run, event)
            if (nested := run._nested.get(event.index)) and nested.state is State.EXHAUSTED:
                nested._progress.clock = event.at
                _resume(nested, allowed(nested, Trigger.RESUME_TOOLS) or Trigger.RESUME_MODEL)
        case ev.CallEnded():
            _end_nested(run, event.index, event.outcome.error)
            calls.ended(run, event)
        case ev.Moved():
            _moved(run, event)
        case ev.CallRefused():
            _end_nested(run, event.index, event.error)
            calls.refused(run, event)
        case ev.CallWithdrawn():
            calls.withdrawn(run, event)
        case ev.Paused():
            calls.paused(run, event)
        case ev.Decided():
            calls.decided(run, event)
        case ev.Started():
            _begin_turn(run, event.messages, event.at)
        case ev.Prompted():
            _move(run, Trigger.USER_MESSAGE)
            now.handovers = tuple([at for at in now.handovers if at < len(run.messages)])
            _begin_turn(run, [event.message], event.at)
            _refill(run)
        case ev.Resumed():
            _crashed(run, event.at)
        case ev.ResultAdded():
            _result_added(run, event)
        case ev.Configured():
            now.configured = event
            now.stay.triggers = _triggers(run)
        case ev.Briefed():
            now.turn.briefed, now.turn.system = True, event.system
        case ev.Entered():
            _entered(run, event)
        case ev.Stayed():
            now.stay.unjudged = tuple([each for each in now.stay.unjudged if each != event.index])
        case ev.Consulted() | ev.Summarised():
            _aside(run, event)
        case ev.ModelFailed():
            run.error = event.error
        case ev.Warned():
            now.budget.warned, now.budget.warning = True, event.text
        case ev.Shortened():
            now.shortened, now.budget.overflowed = event, False
        case _:
            assert_never(event)


def _move(run: OrchestrationState, trigger: Trigger) -> None:
    transition = move(run.state, trigger, _facts(run))
    run.transitions.append(transition)
    run.state = transition.dest


def _refill(run: OrchestrationState) -> None:
    now = run._progress
    now.budget = Budget()
    run.final_result = run.exhausted_reason = run.error = now.output = now.typed_output = None
    for open in now.open:
        open.failures = 0


def _spend(run: OrchestrationState, usage: Usage) -> None:
    run.usage += usage
    run._progress.budget.tokens += usage.total_tokens


def _aside(run: OrchestrationState, event: ev.Consulted | ev.Summarised) -> None:
    """A request whose reply is for the engine."""
    if run.state is not State.AWAITING_MODEL:
        raise IllegalEvent(f"{event.type} cannot happen in {run.state}")
    now = run._progress
    _spend(run, event.usage)
    run.error = None
    if isinstance(event, ev.Summarised):
        now.summary = event
    else:
        now.turn.consulted += (event,)


def _begin_turn(run: OrchestrationState, messages: Iterable[Message], at: float) -> None:
    now, call = run._progress, None
    for message in messages:
        if message.role == "user" and message.calls:
            call = message.calls[0]
            message = Message("user", written(call.name, call.arguments))
        elif result := message.result:
            message = Message("tool", (attrs.evolve(result, imported=True),))
        calls.add_message(run, message)
    now.turn, now.closed = Turn(at, len(run.execution_history), call=call), []


def _replied(run: OrchestrationState, event: ev.Replied) -> None:
    now, reply, asked = run._progress, event.reply, event.reply.calls
    budget, first = now.budget, len(run.execution_history)
    _move(run, event.trigger)
    if event.origin == "model":
        _spend(run, reply.usage)
        if run.state is State.RETRYING:
            budget.discarded.append(event)
            budget.overflowed = reply.overflow
            return
        budget.iterations += 1
        budget.discarded, budget.warning = [], None
        budget.asked_without_tools = event.tools_withheld and event.next_phase is None
    elif event.origin == "prompt" and asked:
        now.turn.call_index = first
    if event.discarded or bool(asked) != (run.state is State.EXECUTING_TOOLS):
        raise IllegalEvent(f"a reply with {len(asked)} calls cannot be {reply.stop_reason}")
    if not all(isinstance(call.arguments, dict) for call in asked):
        raise IllegalEvent("the arguments of a call must be an object")
    run.error, budget.learned = None, False
    run.messages.append(Message("assistant", reply.parts))
    now.origin, now.moved, now.closed = event.origin, False, []
    now.stay.entering, now.stay.next_phase = False, event.next_phase
    phase = run.phase
    now.open = [
        OpenCall(index, call, event.at, event.origin, phase)
        for index, call in enumerate(asked, first)
    ]
    if run.state is State.DONE:
        run.final_result, now.output = reply.text, event.output


def _moved(run: OrchestrationState, event: ev.Moved) -> None:
    trigger, budget = event.trigger, run._progress.budget
    if trigger in _OF_OTHER_EVENTS:
        raise IllegalEvent(f"{trigger} needs the message that caused it")
    if trigger in (Trigger.RESUME_MODEL, Trigger.RESUME_TOOLS):
        _resume(run, trigger)
        return
    _move(run, trigger)
    match trigger:
        case Trigger.TOOLS_FINISHED:
            budget.stale_rounds = 0 if budget.learned else budget.stale_rounds + 1
            budget.warned = budget.warned and not budget.learned
        case Trigger.LIMIT_REACHED:
            run.exhausted_reason, run.error = event.reason, event.error
        case Trigger.RETRY_TOOLS:
            calls.move_calls(run, "retry")


def _resume(run: OrchestrationState, trigger: Trigger) -> None:
    _move(run, trigger)
    if trigger is Trigger.RESUME_MODEL:
        run._progress.shortened = None  # the window may have grown
    elif not run._progress.open:
        calls.reopen(run)
    _refill(run)
    calls.move_calls(run, "retry")


def _crashed(run: OrchestrationState, at: float) -> None:
    run._progress.clock = at
    calls.move_calls(run, "crash")
    for open in run._progress.open:
        if nested := run._nested.get(open.index):
            nested._progress.resumed_before += (len(nested.events),)
            _crashed(nested, at)


def _end_nested(run: OrchestrationState, index: int, error: str | None) -> None:
    """A routine's run ends with its call."""
    nested = run._nested.get(index)
    if nested is None or nested.state in (State.DONE, State.EXHAUSTED):
        return
    if error is None:
        _move(nested, Trigger.END_TURN)
    else:
        _moved(nested, ev.Moved(Trigger.LIMIT_REACHED, "call_failed", error))


def _result_added(run: OrchestrationState, event: ev.ResultAdded) -> None:
    now, index = run._progress, len(run.execution_history)
    if now.open:
        raise IllegalEvent(f"{event.type} cannot happen while call {now.open[0].index} is open")
    call = Call(event.tool, event.arguments, calls.free_call_id(now.call_ids, index))
    calls.add_message(run, Message("assistant", (call,)))
    now.open, now.closed, unjudged = [OpenCall(index, call, event.at)], [], now.stay.unjudged
    calls.end(run, calls.move_call(run, index, "add"), ev.Outcome(event.result))
    now.stay.unjudged = unjudged  # only the run's own calls move it


def _entered(run: OrchestrationState, event: ev.Entered) -> None:
    now, budget = run._progress, run._progress.budget
    if event.cause == "exhausted":
        _move(run, Trigger.NEXT_PHASE)
        budget.discarded, budget.overflowed, now.shortened = [], False, None
        budget.stale_rounds, budget.warned, budget.warning = 0, False, None
    elif event.cause == "answer":
        now.handovers += (len(run.messages),)
    if event.cause != "start":
        now.moved = True
        if event.cause == "exhausted" or now.origin != "model":
            budget.iterations += 1  # so that every cycle ends
    run.phases.append(event.phase)
    now.turn.consulted = ()
    now.stay = Stay(len(run.messages), entering=True, triggers=_triggers(run))


def _triggers(run: OrchestrationState) -> tuple[str, ...]:
    workflow = run._progress.configured and run._progress.configured.workflow
    return tuple([m.tool for m in workflow.moves_from(run.phase) if m.tool]) if workflow else ()
