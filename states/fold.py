"""Applying an event: the only way that a run changes."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any, assert_never

import attrs

from toolstate.states import events as ev
from toolstate.states.call_table import CALL_TABLE, CallTrigger, allows
from toolstate.states.errors import IllegalEvent
from toolstate.states.messages import Call, Message, Result
from toolstate.states.progress import Budget, OpenCall
from toolstate.states.table import State, Trigger, move

if TYPE_CHECKING:
    from toolstate.states.run import OrchestrationState

_canonical = json.JSONEncoder(sort_keys=True).encode
_OF_MESSAGES = {"end_turn", "tool_use", "max_tokens", "malformed", "error", "user_message"}


def apply(run: OrchestrationState, event: ev.Event) -> None:
    """An event applies whole, even under Ctrl-C, or not at all if it is illegal."""
    count = len(run.events)
    try:
        _apply(run, event)
    except BaseException as error:
        # Folding afresh costs nothing until it is needed, and a copy before each event would.
        fresh = type(run)(id=run.id)
        for each in run.events[:count] + ([] if isinstance(error, Exception) else [event]):
            _apply(fresh, each)
        for field in attrs.fields(type(run)):
            if field.init:
                setattr(run, field.name, getattr(fresh, field.name))
        raise


def _apply(run: OrchestrationState, event: ev.Event) -> None:
    if isinstance(event, ev.Started) == bool(run.events):
        raise IllegalEvent("a run has one started event, and it comes first")
    if run.events and not isinstance(event, ev.Resumed):
        run._budget.seconds += max(0.0, event.at - run.events[-1].at)
    match event:
        case ev.Replied():
            _replied(run, event)
        case ev.CallStarted():
            _call_started(run, event)
        case ev.CallEnded():
            _call_ended(run, event)
        case ev.Moved():
            _moved(run, event)
        case ev.CallRefused():
            open = _move_call(run, event.index, "refuse")
            open.arguments = open.arguments or event.arguments
            _end(run, open, ev.Outcome(error=event.error, error_type=event.error_type))
        case ev.Paused():
            open = _move_call(run, event.pending.index, "pause")
            open.pending = event.pending
            open.arguments, open.approved = event.pending.arguments, False
        case ev.Decided():
            _decided(run, event)
        case ev.Started():
            for message in event.messages:
                _add(run, message)
            run._turn_start = len(run.execution_history)
        case ev.Prompted():
            _nothing_open(run, event)
            _move(run, Trigger.USER_MESSAGE)
            _add(run, event.message)
            run._turn_start = len(run.execution_history)
            _refill(run)
        case ev.Resumed():
            _move_calls(run, "crash")
        case ev.ResultAdded():
            _nothing_open(run, event)
            index = len(run.execution_history)
            call = Call(event.tool, event.arguments, free_call_id(run._call_ids, index))
            _add(run, Message("assistant", (call,)))
            run._open.append(OpenCall(index, call, event.at))
            _end(run, _move_call(run, index, "add"), ev.Outcome(event.result))
        case ev.Configured():
            run._configured = event
        case ev.ModelFailed():
            run.error = event.error
        case ev.Warned():
            run._budget.warned, run._budget.warning = True, event.text
        case ev.Shortened():
            run._shortened, run._budget.overflowed = event, False
        case _:
            assert_never(event)
    run.events.append(event)


def free_call_id(taken: dict[str, int], index: int) -> str:
    """An id for a call whose own is absent or taken. Mistral's templates want nine characters."""
    while (id := f"call{index:05d}") in taken:
        index += 1
    return id


def _move(run: OrchestrationState, trigger: Trigger) -> None:
    transition = move(run.state, trigger)
    run.transitions.append(transition)
    run.state = transition.dest


def _refill(run: OrchestrationState) -> None:
    run._budget = Budget()
    run.final_result = run.exhausted_reason = run.error = run._output = run._typed_output = None
    for open in run._open:
        open.failures = 0


def _add(run: OrchestrationState, message: Message) -> None:
    run.messages.append(message)
    if result := message.result:
        run.execution_history.append(result)
        run._call_ids[result.call_id] = result.index


def _replied(run: OrchestrationState, event: ev.Replied) -> None:
    reply, budget, calls = event.reply, run._budget, event.reply.calls
    _move(run, event.trigger)
    run.usage += reply.usage
    budget.tokens += reply.usage.total_tokens
    if run.state is State.RETRYING:
        budget.discarded.append(event)
        budget.overflowed = reply.overflow
        return
    if bool(calls) != (run.state is State.EXECUTING_TOOLS):
        raise IllegalEvent(f"a reply with {len(calls)} calls cannot be {reply.stop_reason}")
    if not all(isinstance(call.arguments, dict) for call in calls):
        raise IllegalEvent("the arguments of a call must be an object")
    budget.replies += 1
    budget.discarded, budget.warning, budget.learned = [], None, False
    budget.asked_without_tools = event.tools_withheld
    run.error = None
    run.messages.append(Message("assistant", reply.parts))
    first = len(run.execution_history)
    run._open = [OpenCall(index, call, event.at) for index, call in enumerate(calls, first)]
    if not calls:
        run.final_result, run._output = reply.text, event.output


def _moved(run: OrchestrationState, event: ev.Moved) -> None:
    trigger, budget = event.trigger, run._budget
    if trigger in _OF_MESSAGES:
        raise IllegalEvent(f"{trigger} needs the message that caused it")
    if trigger in (Trigger.TOOLS_FINISHED, Trigger.RETRY_MODEL, Trigger.RESUME_MODEL):
        _nothing_open(run, event)
    _move(run, trigger)
    match trigger:
        case Trigger.TOOLS_FINISHED:
            budget.stale_rounds = 0 if budget.learned else budget.stale_rounds + 1
            budget.warned = budget.warned and not budget.learned
        case Trigger.LIMIT_REACHED:
            run.exhausted_reason, run.error = event.reason, event.error
        case Trigger.RESUME_MODEL:
            run._shortened = None  # the window may have grown
            _refill(run)
        case Trigger.RESUME_TOOLS:
            _refill(run)
    if trigger in (Trigger.RETRY_TOOLS, Trigger.RESUME_TOOLS):
        _move_calls(run, "retry")


def _call_started(run: OrchestrationState, event: ev.CallStarted) -> None:
    open = _move_call(run, event.index, "start")
    if run.state is not State.EXECUTING_TOOLS:
        raise IllegalEvent(f"no call can start in {run.state}")
    if not open.attempts:
        run._budget.calls += 1
    open.arguments, open.effect = event.arguments, event.effect
    open.attempts, open.error = open.attempts + 1, None


def _call_ended(run: OrchestrationState, event: ev.CallEnded) -> None:
    open = _move_call(run, event.index, "fail" if event.will_retry else "finish")
    if event.outcome.error_type == "NotStarted" and not event.outcome.raised:
        open.attempts -= 1  # only the driver could see that an earlier write was in its way
        if not open.attempts:
            run._budget.calls -= 1
    if event.will_retry:
        open.failures += 1
        open.error = f"{event.outcome.error_type}: {event.outcome.error}"
        open.approved = open.approved and open.effect == "read"  # one approval, one try of a write
    else:
        _end(run, open, event.outcome)


def _decided(run: OrchestrationState, event: ev.Decided) -> None:
    approved = isinstance(event.decision, ev.Approve)
    open = _move_call(run, event.index, "approve" if approved else "settle")
    if open.pending is None or open.pending.id != event.id:
        raise IllegalEvent(f"nothing is pending under the id {event.id}")
    match event.decision:
        case ev.Approve():
            open.approved, open.pending = True, None
        case ev.Deny(reason):
            error = "A person denied this call, and it did not run."
            if open.attempts:
                error = "A person denied another try of this call. The last may have taken effect."
            error += f" Reason: {reason}" if reason else ""
            _end(run, open, ev.Outcome(error=error, error_type="Denied"))
        case ev.Resolve(result):
            _end(run, open, ev.Outcome(result))


def _end(run: OrchestrationState, open: OpenCall, outcome: ev.Outcome) -> None:
    open.pending = None
    open.result = Result(
        index=open.index,
        call_id=open.call.id,
        tool=open.call.name,
        arguments=open.call.arguments if open.arguments is None else open.arguments,
        success=outcome.error is None,
        result=outcome.result,
        error=outcome.error,
        error_type=outcome.error_type,
        recoverable=outcome.recoverable,
        attempts=open.attempts,
        detail=outcome.detail,
        note=outcome.note,
        images=outcome.images,
    )
    while run._open and (result := run._open[0].result):
        del run._open[0]
        _note_progress(run, result)
        _add(run, Message("tool", (result,)))


def _note_progress(run: OrchestrationState, result: Result) -> None:
    def gist(entry: Result) -> Any:
        # Our own refusals quote the call's index, so only a tool's words can be news.
        return entry.result, entry.error_type, entry.error if entry.attempts else None

    budget, key = run._budget, _canonical((result.tool, result.arguments))
    last = budget.last_index.get(key)
    if last is None or gist(run.execution_history[last]) != gist(result):
        budget.learned = True
    budget.last_index[key] = result.index


def _move_call(run: OrchestrationState, index: int, trigger: CallTrigger) -> OpenCall:
    open, (sources, dest) = run._open_call(index), CALL_TABLE[trigger]
    if open is None or open.status not in sources:
        found = open.status if open else "not open"
        raise IllegalEvent(f"call {index} is {found}, and this event needs it {sources[0]}")
    open.status = dest
    return open


def _move_calls(run: OrchestrationState, trigger: CallTrigger) -> None:
    for open in run._open:
        if allows(open.status, trigger):
            _move_call(run, open.index, trigger)


def _nothing_open(run: OrchestrationState, event: ev.Event) -> None:
    if run._open:
        what = event.trigger if isinstance(event, ev.Moved) else event.type
        raise IllegalEvent(f"{what} cannot happen while call {run._open[0].index} is open")
