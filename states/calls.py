"""The part of the fold that takes one call through its table."""

import json
from typing import Any

from toolstate.states import events as ev
from toolstate.states.call_table import CALL_TABLE, CallTrigger, allows
from toolstate.states.errors import IllegalEvent
from toolstate.states.messages import Message, Result
from toolstate.states.progress import OpenCall, RunData, open_call
from toolstate.states.table import State
from toolstate.states.values import brief, written
from toolstate.states.workflow import Cause

DEFERRED = "Deferred"  # This is the error of a gathered wait that goes on in a later step.
_canonical = json.JSONEncoder(sort_keys=True).encode


def free_call_id(taken: dict[str, int], index: int) -> str:
    """An id for a call whose own is absent or taken. Mistral's templates want nine characters."""
    while (id := f"call{index:05d}") in taken:
        index += 1
    return id


def add_message(run: RunData, message: Message) -> None:
    run.messages.append(message)
    if result := message.result:
        run.execution_history.append(result)
        run._progress.call_ids[result.call_id] = result.index


def move_call(run: RunData, index: int, trigger: CallTrigger) -> OpenCall:
    open, (sources, dest) = open_call(run, index), CALL_TABLE[trigger]
    if open is None or open.status not in sources:
        found = open.status if open else "not open"
        raise IllegalEvent(f"call {index} is {found}, and this event needs it {sources[0]}")
    open.status = dest
    return open


def retry(run: RunData) -> None:
    for open in run._progress.open:
        if allows(open.status, "retry"):
            move_call(run, open.index, "retry")


def crash(run: RunData) -> None:
    for open in run._progress.open:
        if allows(open.status, "crash"):
            move_call(run, open.index, "crash")
            open.in_doubt = open.writes


def started(run: RunData, event: ev.CallStarted) -> None:
    open = move_call(run, event.index, "descend" if event.effect == "routine" else "start")
    if run.state is not State.EXECUTING_TOOLS:
        raise IllegalEvent(f"no call can start in {run.state}")
    if not open.attempts:
        run._progress.budget.calls += 1
    open.arguments, open.effect, open.listed_as = event.arguments, event.effect, event.listed_as
    open.in_doubt = open.in_doubt and open.writes  # The doubts of a nested run are its own again.
    open.attempts, open.error, open.unsettled = open.attempts + 1, None, False
    _repeat(open, event.repeats)


def ended(run: RunData, event: ev.CallEnded) -> None:
    outcome = event.outcome
    trigger: CallTrigger = "fail" if event.will_retry else "doubt" if event.unsettled else "finish"
    open = move_call(run, event.index, trigger)
    if outcome.error_type == "NotStarted" and not outcome.raised:
        _uncount(run, open)  # Only the driver could see that an earlier write was in its way.
    if open.writes:
        open.approved = None  # One approval is good for one try of a write.
    if open.effect != "read":
        open.in_doubt = open.in_doubt or outcome.in_doubt
    if trigger == "finish":
        end(run, open, outcome)
    else:
        open.failures, open.unsettled = open.failures + 1, event.unsettled
        open.error = f"{outcome.error_type}: {outcome.error}"


def answered(run: RunData, event: ev.CallAnswered) -> None:
    open = move_call(run, event.index, "answer")
    open.effect, open.attempts = "read", 1
    run._progress.budget.calls += 1
    end(run, open, ev.Outcome(event.result))


def withdrawn(run: RunData, event: ev.CallWithdrawn) -> None:
    _uncount(run, move_call(run, event.index, "withdraw"))


def refused(run: RunData, event: ev.CallRefused) -> None:
    open = move_call(run, event.index, "refuse")
    open.arguments = open.arguments or event.arguments
    if open.pending and event.error_type == DEFERRED:
        run._progress.deferred[open.index] = open.pending
    end(run, open, ev.Outcome(error=event.error, error_type=event.error_type))


def paused(run: RunData, event: ev.Paused) -> None:
    open = move_call(run, event.pending.index, "pause")
    open.pending, open.arguments, open.approved = event.pending, event.pending.arguments, None
    if not open.attempts:
        open.effect = event.effect
    _repeat(open, event.pending.repeats)


def decided(run: RunData, event: ev.Decided) -> None:
    approved = isinstance(event.decision, ev.Approve)
    open = move_call(run, event.index, "approve" if approved else "settle")
    if (pending := open.pending) is None or pending.id != event.id:
        raise IllegalEvent(f"nothing is pending under the id {event.id}")
    match event.decision:
        case ev.Approve(arguments=edit):
            open.approved, open.pending = pending.reason, None
            if edit and (arguments := pending.arguments | edit) != pending.arguments:
                open.arguments, open.edited = arguments, True
        case ev.Deny(reason):
            error, is_forbidden = (
                "A person denied this call, and it did not run.",
                open.effect != "read",
            )
            if pending.reason == "question":
                error = "The person declined to answer."
            elif open.in_doubt and open.by_a_model:
                error = "A person denied another try of this call. The last may have taken effect."
            elif open.in_doubt:
                # This states a fact and forbids nothing, so the call has simply failed.
                error, open.in_doubt = "A person says that this call did not take effect.", False
                is_forbidden = False
            if reason:
                error += f" Reason: {reason}"
            end(run, open, ev.Outcome(error=error, error_type="Denied"), denied=is_forbidden)
        case ev.Resolve(result):
            end(run, open, ev.Outcome(result))


def woken(run: RunData, event: ev.Woken, index: int) -> None:
    open = move_call(run, index, "settle")
    if event.kind == "timer" and open.pending and open.pending.reason != "timer":
        end(run, open, ev.Outcome(error="Nothing came in time.", error_type="Expired"))
    else:
        end(run, open, ev.Outcome(event.data))


def end(run: RunData, open: OpenCall, outcome: ev.Outcome, *, denied: bool = False) -> None:
    now, nested, note = run._progress, run._nested.get(open.index), outcome.note
    arguments = open.call.arguments if open.arguments is None else open.arguments
    if open.edited:
        edit = f"A person changed this call to {brief(written(open.call.name, arguments), 2000)}."
        note = f"{edit} {note}" if note else edit
    open.pending = None
    open.result = Result(
        index=open.index,
        call_id=open.call.id,
        tool=open.call.name,
        arguments=arguments,
        success=outcome.error is None,
        result=outcome.result,
        error=outcome.error,
        error_type=outcome.error_type,
        recoverable=outcome.recoverable,
        attempts=open.attempts,
        detail=outcome.detail,
        note=note,
        images=outcome.images,
        steps=tuple(nested.execution_history) if nested else (),
    )
    if open.cancelled:
        now.cancelled_calls |= {open.index}
    if outcome.lossy:
        now.lossy_calls |= {open.index}
    denied = denied or (nested is not None and nested._progress.has_denial)
    now.has_denial = now.has_denial or denied
    halts = denied or (open.by == "phase" and outcome.error is not None)
    if halts and (now.halted is None or open.index < now.halted.index):
        now.halted = open.result
    _close_ended(run)


def can_reopen(run: RunData) -> bool:
    return run.exhausted_reason == "call_failed" and any(
        open.result and not open.result.success for open in run._progress.closed
    )


def reopen(run: RunData) -> None:
    """Give the failed calls of the last round another try. Those that succeeded stand."""
    now = run._progress
    now.open, now.closed, now.halted, now.stay.failed_entry = now.closed, [], None, None
    del run.execution_history[-len(now.open) :], run.messages[-len(now.open) :]
    for open in now.open:
        if open.result and not open.result.success:
            move_call(run, open.index, "doubt" if open.in_doubt else "reopen")
            open.error, open.result = f"{open.result.error_type}: {open.result.error}", None
    _close_ended(run)


def _repeat(open: OpenCall, key: str | None) -> None:
    if key:
        open.repeats, open.in_doubt = key, True


def _uncount(run: RunData, open: OpenCall) -> None:
    open.attempts -= 1
    if not open.attempts:
        run._progress.budget.calls -= 1


def _close_ended(run: RunData) -> None:
    now = run._progress
    while now.open and (result := now.open[0].result):
        open = now.open.pop(0)
        if not open.by_a_model:
            now.closed.append(open)
        if open.takes_references:
            _note_news(run, result)
        if now.configured and now.configured.workflow and not open.judged:
            _queue_move(run, open, result)
        open.judged = result.success
        add_message(run, Message("tool", (result,)))


def _queue_move(run: RunData, open: OpenCall, result: Result) -> None:
    """Leave a call that has ended for the workflow to judge. A round causes one move at most."""
    now, stay = run._progress, run._progress.stay
    if now.moved or open.cancelled or (now.interruption and now.interruption.kind != "message"):
        return
    causes = []
    if result.success:
        causes = [Cause("after", result.tool, open.index), Cause("choose", result.tool, open.index)]
    elif not open.in_doubt and (
        open.attempts or result.error_type == "Denied" or not open.by_a_model
    ):
        causes = [Cause("failed", result.tool, open.index)]
        if open.by == "phase" and stay.failed_entry is None:
            stay.failed_entry = open.index
    stay.unjudged += tuple([each for each in causes if each.trigger in stay.triggers])


def _note_news(run: RunData, result: Result) -> None:
    """Notice whether a call has told the model anything that the same call had not."""

    def gist(entry: Result) -> Any:
        # Our own refusals quote the call's index, so only a tool's words can be news.
        return entry.result, entry.error_type, entry.error if entry.attempts else None

    budget, key = run._progress.budget, _canonical((result.tool, result.arguments))
    last = budget.last_index.get(key)
    if last is None or last >= result.index or gist(run.execution_history[last]) != gist(result):
        budget.learned = True
    budget.last_index[key] = result.index
