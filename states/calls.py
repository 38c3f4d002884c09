"""The part of the fold that takes one call through its table."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

from attrs import evolve

from toolstate.states import events as ev
from toolstate.states.call_table import CALL_TABLE, CallTrigger, allows
from toolstate.states.errors import IllegalEvent
from toolstate.states.messages import Message, Result
from toolstate.states.progress import OpenCall, open_call
from toolstate.states.table import State

if TYPE_CHECKING:
    from toolstate.states.run import OrchestrationState

_canonical = json.JSONEncoder(sort_keys=True).encode


def free_call_id(taken: dict[str, int], index: int) -> str:
    """An id for a call whose own is absent or taken. Mistral's templates want nine characters."""
    while (id := f"call{index:05d}") in taken:
        index += 1
    return id


def add_message(run: OrchestrationState, message: Message) -> None:
    run.messages.append(message)
    if result := message.result:
        run.execution_history.append(result)
        run._progress.call_ids[result.call_id] = result.index


def move_call(run: OrchestrationState, index: int, trigger: CallTrigger) -> OpenCall:
    open, (sources, dest) = open_call(run, index), CALL_TABLE[trigger]
    if open is None or open.status not in sources:
        found = open.status if open else "not open"
        raise IllegalEvent(f"call {index} is {found}, and this event needs it {sources[0]}")
    open.status = dest
    return open


def move_calls(run: OrchestrationState, trigger: CallTrigger) -> None:
    for open in run._progress.open:
        if allows(open.status, trigger):
            move_call(run, open.index, trigger)


def started(run: OrchestrationState, event: ev.CallStarted) -> None:
    open = move_call(run, event.index, "descend" if event.effect == "routine" else "start")
    if run.state is not State.EXECUTING_TOOLS:
        raise IllegalEvent(f"no call can start in {run.state}")
    if not open.attempts:
        run._progress.budget.calls += 1
    open.arguments, open.effect = event.arguments, event.effect
    open.attempts, open.error = open.attempts + 1, None


def ended(run: OrchestrationState, event: ev.CallEnded) -> None:
    open = move_call(run, event.index, "fail" if event.will_retry else "finish")
    if event.outcome.error_type == "NotStarted" and not event.outcome.raised:
        _uncount(run, open)  # only the driver could see that an earlier write was in its way
    open.approved = open.approved and not open.writes  # one approval, one try of a write
    if event.will_retry:
        open.failures += 1
        open.error = f"{event.outcome.error_type}: {event.outcome.error}"
    else:
        end(run, open, event.outcome)


def withdrawn(run: OrchestrationState, event: ev.CallWithdrawn) -> None:
    _uncount(run, move_call(run, event.index, "withdraw"))


def refused(run: OrchestrationState, event: ev.CallRefused) -> None:
    open = move_call(run, event.index, "refuse")
    open.arguments = open.arguments or event.arguments
    end(run, open, ev.Outcome(error=event.error, error_type=event.error_type))


def paused(run: OrchestrationState, event: ev.Paused) -> None:
    open = move_call(run, event.pending.index, "pause")
    open.pending, open.arguments, open.approved = event.pending, event.pending.arguments, False
    if event.pending.reason == "question":
        open.effect = "read"
    elif open.attempts and open.effect == "write":  # format 1 recorded this as a first approval
        tries: dict[str, Any] = {"attempts": open.attempts, "error": open.error}
        open.pending = evolve(event.pending, reason="unknown_outcome", **tries)


def decided(run: OrchestrationState, event: ev.Decided) -> None:
    approved = isinstance(event.decision, ev.Approve)
    open = move_call(run, event.index, "approve" if approved else "settle")
    if open.pending is None or open.pending.id != event.id:
        raise IllegalEvent(f"nothing is pending under the id {event.id}")
    match event.decision:
        case ev.Approve():
            open.approved, open.pending = True, None
        case ev.Deny(reason):
            error = "A person denied this call, and it did not run."
            if open.pending.reason == "question":
                error = "The person declined to answer."
            elif open.attempts:
                error = "A person denied another try of this call. The last may have taken effect."
            error += f" Reason: {reason}" if reason else ""
            end(run, open, ev.Outcome(error=error, error_type="Denied"))
        case ev.Resolve(result):
            end(run, open, ev.Outcome(result))


def end(run: OrchestrationState, open: OpenCall, outcome: ev.Outcome) -> None:
    nested = run._nested.get(open.index)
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
        steps=tuple(nested.execution_history) if nested else (),
    )
    if run.events[0].within and open.writes and (open.result.success or _in_doubt(open)):
        run._progress.writes.append(open.index)
    _close_ended(run)


def can_reopen(run: OrchestrationState) -> bool:
    return run.exhausted_reason == "call_failed" and any(
        open.result and not open.result.success for open in run._progress.closed
    )


def reopen(run: OrchestrationState) -> None:
    """Give the failed calls of the last reply another try. Those that succeeded stand."""
    now = run._progress
    now.open, now.closed = now.closed, []
    del run.execution_history[-len(now.open) :], run.messages[-len(now.open) :]
    for open in now.open:
        if open.result and not open.result.success:
            unknown = open.effect == "write" and _in_doubt(open)
            move_call(run, open.index, "doubt" if unknown else "reopen")
            open.error, open.result = f"{open.result.error_type}: {open.result.error}", None
            now.writes = [index for index in now.writes if index != open.index]
    _close_ended(run)


def _in_doubt(open: OpenCall) -> bool:
    """Whether a write that failed may have taken effect: all but a plain error of its own may."""
    result = open.result
    assert result is not None
    plain = result.detail is not None and not (result.recoverable or result.note or open.failures)
    return bool(open.attempts) and not plain


def _uncount(run: OrchestrationState, open: OpenCall) -> None:
    open.attempts -= 1
    if not open.attempts:
        run._progress.budget.calls -= 1


def _close_ended(run: OrchestrationState) -> None:
    now = run._progress
    while now.open and (result := now.open[0].result):
        open = now.open.pop(0)
        if open.origin in ("prompt", "routine"):
            now.closed.append(open)
        else:
            _note_news(run, result)
        if result.success and result.tool in now.stay.triggers and not now.moved:
            now.stay.unjudged += (result.index,)
        add_message(run, Message("tool", (result,)))


def _note_news(run: OrchestrationState, result: Result) -> None:
    def gist(entry: Result) -> Any:
        # Our own refusals quote the call's index, so only a tool's words can be news.
        return entry.result, entry.error_type, entry.error if entry.attempts else None

    budget, key = run._progress.budget, _canonical((result.tool, result.arguments))
    last = budget.last_index.get(key)
    if last is None or gist(run.execution_history[last]) != gist(result):
        budget.learned = True
    budget.last_index[key] = result.index
