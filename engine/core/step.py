"""What must happen next. It reads the run and asks the user's code, and records nothing."""

from attrs import frozen

from toolstate.engine.core.endings import ended, outcome_of_run, with_writes
from toolstate.engine.core.own_replies import calling, for_the_prompt
from toolstate.engine.core.phases import due_move, instead_of
from toolstate.engine.core.retries import exhausted, retrying
from toolstate.engine.core.scheduling import schedule
from toolstate.engine.core.scope import Scope
from toolstate.engine.core.setup import briefing, due_setup
from toolstate.engine.core.stalls import stalled
from toolstate.engine.effects import Collect, Wait, Waiting
from toolstate.engine.routines.kinds import SubAgent
from toolstate.engine.routines.playback import Round
from toolstate.states.events import Event, Moved, Outcome, Started, place
from toolstate.states.messages import Call, Message
from toolstate.states.nesting import nested_runs, open_calls
from toolstate.states.progress import OpenCall
from toolstate.states.table import State, Trigger


@frozen
class Ask:
    """The model of `scope` is to reply."""

    scope: Scope
    tools_withheld: bool


Due = Event | Ask | Collect | Wait | None


def step(scope: Scope) -> Waiting[Due]:
    """None means that the run has ended or waits for a person."""
    if scope.base.workflow and (move := due_move(scope)):
        return move
    match scope.run.state:
        case State.AWAITING_MODEL:
            due = _awaiting_model(scope)
            if isinstance(due, Ask) and callable(scope.base.system):
                return due if scope.progress.turn.briefed else (yield from briefing(scope))
            return due
        case State.EXECUTING_TOOLS:
            return (yield from _executing_tools(scope))
        case State.RETRYING:
            return retrying(scope)
    return None


def _awaiting_model(scope: Scope) -> Event | Ask:
    now, config = scope.progress, scope.config
    budget, limits = now.budget, config.limits
    entering = now.stay.entering and config.enter
    if now.turn.call and not entering:
        return for_the_prompt(scope, now.turn.call)
    calls_spent = _reached(budget.calls, limits.max_tool_calls)
    if calls_spent and budget.asked_without_tools:
        return exhausted("max_tool_calls")
    if _reached(budget.iterations, limits.max_iterations):
        return exhausted("max_iterations")
    if reason := _spent(scope):
        return exhausted(reason)
    if not entering:
        return Ask(scope, calls_spent)
    if ending := stalled(scope.run):
        return instead_of(scope, ending)
    return calling(scope, config.enter, "enter")


def _executing_tools(scope: Scope) -> Waiting[Due]:
    calls = scope.progress.open
    if not calls:
        return Moved(Trigger.TOOLS_FINISHED)
    left = scope.seconds_left
    if event := (yield from schedule(scope, may_start=left is None or left > 0)):
        return event
    statuses = {open.status for open in calls}
    if "running" in statuses and "nested" not in statuses:
        return Collect()
    slow: list[Ask | Collect | Wait] = [Collect()] if "running" in statuses else []
    for open in calls if "nested" in statuses else ():
        if open.status == "nested" and (due := (yield from _nested(scope, open))):
            if not isinstance(due, Ask | Collect | Wait):
                return due
            slow.append(due)
    # A request or a wait holds up the loop, so running calls are seen to their end first.
    due = min(slow, key=lambda each: (Collect, Ask, Wait).index(type(each)), default=None)
    if isinstance(due, Collect) or (due and not _spent(scope, due)):
        return due
    if "failed" in statuses:
        return Moved(Trigger.TOOL_FAILED)
    if due is None and any(open.pending for _, open in open_calls(scope.run)):
        return None
    reason = _spent(scope, due)
    return exhausted(reason) if reason else None  # or else a run around it is out of time


def _nested(scope: Scope, open: OpenCall) -> Waiting[Due]:
    """What is due in a call's own run. Once that is over, the call ends."""
    within = (*scope.within, open.index)
    if open.index not in nested_runs(scope.run):
        fn, task = scope.tool_of(open).fn, (open.arguments or {}).get("task", "")
        prompt = (fn.messages or (Message("user", task),)) if isinstance(fn, SubAgent) else ()
        return place(Started(prompt), within)
    inner = yield from scope.enter(open)
    due: Due | Outcome
    if inner.run.state in (State.DONE, State.EXHAUSTED):
        due = outcome_of_run(inner)
    elif inner.playback is None:
        due = due_setup(inner) or (yield from step(inner))
    elif inner.run.state is not State.AWAITING_MODEL:
        due = yield from step(inner)
    elif isinstance(wants := inner.playback.wants, Round):  # the code is this run's model
        due = calling(inner, [Call(wants.tool.name, each) for each in wants.arguments], "routine")
    else:
        due = wants
    if isinstance(due, Outcome):
        scope.leave(open.index)
        retry = scope.config_of(open).retry_of(open.call.name)
        return ended(open, retry, with_writes(due, inner.run))
    event = due.then if isinstance(due, Wait) else due
    if not isinstance(event, Ask | Collect | None) and not event.within:
        place(event, within)
    return due


def _spent(scope: Scope, due: Due = None) -> str | None:
    """The run's own limit that forbids what is due in a nested run, or else a request."""
    budget, limits = scope.progress.budget, scope.base.limits
    asking = isinstance(due, Ask) or scope.run.state is State.AWAITING_MODEL
    if asking and _reached(budget.tokens, limits.max_total_tokens):
        return "max_total_tokens"
    wait = due.then.waited if isinstance(due, Wait) else 0.0
    return "max_seconds" if _reached(budget.seconds + wait, limits.max_seconds) else None


def _reached(spent: float, limit: float | None) -> bool:
    return limit is not None and spent >= limit
