"""The part of the fold that takes a run through its five states, from turn to turn."""

from collections.abc import Iterable, Sequence

import attrs

from toolstate.states import calls
from toolstate.states import events as ev
from toolstate.states.errors import IllegalEvent
from toolstate.states.messages import Call, Message, Part, Usage
from toolstate.states.progress import Budget, OpenCall, RunData, Turn
from toolstate.states.table import Condition, Facts, State, Trigger, first_allowed, move
from toolstate.states.values import written
from toolstate.states.workflow import Cause

_OF_OTHER_EVENTS = {
    "end_turn", "tool_use", "max_tokens", "malformed", "error", "user_message", "next_phase"
}  # fmt: skip


def allowed(run: RunData, *triggers: Trigger) -> Trigger | None:
    """The first of `triggers` that the table allows now."""
    return first_allowed(run.state, _facts(run), *triggers)


def _facts(run: RunData) -> Facts:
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


def fire(run: RunData, trigger: Trigger) -> None:
    transition = move(run.state, trigger, _facts(run))
    run.transitions.append(transition)
    run.state = transition.dest


def spend(run: RunData, usage: Usage, *, counts: bool = True) -> None:
    run.usage += usage
    if counts:
        run._progress.budget.tokens += usage.total_tokens
    if run.state is not State.EXHAUSTED:
        run.error = None


def begin(run: RunData, messages: Iterable[Message], at: float, *, prompted: bool = True) -> None:
    """Begin a turn, with a fresh budget."""
    now, call = run._progress, None
    for message in messages:
        if message.role == "user" and message.calls:
            call = message.calls[0]
            message = Message("user", written(call.name, call.arguments))
        elif result := message.result:
            message = Message("tool", (attrs.evolve(result, imported=True),))
        calls.add_message(run, message)
    now.turn = Turn(now.turn.number + 1, at, len(run.execution_history), prompted, call=call)
    now.closed, now.stay.failed_entry = [], None
    _refill(run)


def prompted(run: RunData, event: ev.Prompted) -> None:
    now = run._progress
    fire(run, Trigger.USER_MESSAGE)
    now.handovers = tuple([at for at in now.handovers if at < len(run.messages)])
    now.held = now.held[1:]
    if not now.held:
        now.interruption = None
    begin(run, [event.message], event.at)


def _refill(run: RunData) -> None:
    now = run._progress
    now.budget = Budget()
    run.final_result = run.exhausted_reason = run.error = None
    for open in now.open:
        open.failures = 0


def resume(run: RunData, trigger: Trigger) -> None:
    """Go on from `exhausted`."""
    fire(run, trigger)
    if trigger is Trigger.RESUME_MODEL:
        run._progress.shortened = None  # The model's window may have grown meanwhile.
    elif not run._progress.open:
        calls.reopen(run)
    _refill(run)
    calls.retry(run)


def replied(run: RunData, event: ev.Replied) -> None:
    reply, budget = event.reply, run._progress.budget
    fire(run, event.trigger)
    spend(run, reply.usage)
    if run.state is State.RETRYING:
        budget.discarded.append(event)
        budget.overflowed = reply.overflow
        return
    if bool(reply.calls) != (run.state is State.EXECUTING_TOOLS):
        raise IllegalEvent(f"a reply with {len(reply.calls)} calls cannot be {reply.stop_reason}")
    _decided(run, reply.parts, "guided" if event.guided else "model", event.at)
    budget.asked_without_tools = event.tools_withheld and event.next_phase is None
    if not reply.calls:
        _answered(run, reply.text, event)


def issued(run: RunData, event: ev.Issued) -> None:
    if not event.calls:
        raise IllegalEvent("a round needs at least one call")
    if event.by == "prompt":
        run._progress.turn.call_index = len(run.execution_history)
    fire(run, Trigger.TOOL_USE)
    _decided(run, event.calls, event.by, event.at)


def said(run: RunData, event: ev.Said) -> None:
    fire(run, Trigger.END_TURN if event.next_phase is None else Trigger.NEXT_PHASE)
    _decided(run, event.text, event.by, event.at)
    _answered(run, event.text, event)


def _decided(run: RunData, parts: str | Sequence[Part], by: ev.Decider, at: float) -> None:
    now, budget, message = run._progress, run._progress.budget, Message("assistant", parts)
    asked: list[Call] = message.calls
    if not all(isinstance(call.arguments, dict) for call in asked):
        raise IllegalEvent("the arguments of a call must be an object")
    if by in ("model", "guided"):
        budget.iterations += 1
    budget.discarded, budget.warning, budget.learned, run.error = [], None, False, None
    run.messages.append(message)
    now.decider, now.moved, now.halted, now.closed = by, False, None, []
    now.stay.entering, now.stay.failed_entry = False, None
    now.open = [
        OpenCall(index, call, at, by, run.phase, len(asked) == 1, cancelled=now.cancels_next)
        for index, call in enumerate(asked, len(run.execution_history))
    ]
    now.cancels_next = None


def _answered(run: RunData, text: str, event: ev.Replied | ev.Said) -> None:
    now = run._progress
    now.answer, now.output = text, event.output
    if run.state is State.DONE:
        run.final_result = text
    now.change(event.data)
    now.stay.next_phase = event.next_phase
    if event.unjudged:
        now.stay.unjudged += (Cause("answer"),)


def transitioned(run: RunData, event: ev.Transitioned) -> None:
    trigger, now, source = event.trigger, run._progress, run.state
    if trigger in _OF_OTHER_EVENTS:
        raise IllegalEvent(f"{trigger} needs the message that caused it")
    if trigger in (Trigger.RESUME_MODEL, Trigger.RESUME_TOOLS):
        resume(run, trigger)
        return
    fire(run, trigger)
    match trigger:
        case Trigger.TOOLS_FINISHED if now.budget.learned:
            now.budget.stale_rounds, now.budget.warned = 0, False
        case Trigger.TOOLS_FINISHED:
            now.budget.stale_rounds += 1
        case Trigger.RETRY_TOOLS:
            calls.retry(run)
        case Trigger.LIMIT_REACHED:
            run.final_result, run.exhausted_reason, run.error = None, event.reason, event.error
            now.resumed_since_exhausted = False
            if source is not State.EXHAUSTED:
                now.had_answered = source is State.DONE
            if event.cause:
                now.stay.unjudged += (event.cause,)
