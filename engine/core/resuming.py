"""The events with which a caller's input enters a run."""

from collections.abc import Iterator, Mapping
from typing import Any

from toolstate.engine.core.checks import outcome_unknown, refusal
from toolstate.engine.core.decisions import check_decision, decided_events
from toolstate.engine.core.endings import note_of_writes
from toolstate.engine.core.phases import due_move
from toolstate.engine.core.scope import Scope
from toolstate.engine.core.setup import due_setup
from toolstate.engine.core.step import step
from toolstate.engine.effects import Waiting
from toolstate.states import events as ev
from toolstate.states.call_table import allows
from toolstate.states.errors import UsageError
from toolstate.states.fold import allowed
from toolstate.states.messages import Message
from toolstate.states.nesting import nested_runs, open_calls, run_at
from toolstate.states.table import State, Trigger


def starting(
    top: Scope, messages: tuple[Message, ...], metadata: dict[str, Any]
) -> Iterator[ev.Event]:
    """Each event is to be applied before the next is taken."""
    yield ev.Started(messages, metadata)
    yield from iter(lambda: due_setup(top), None)


def resuming(
    top: Scope, message: Message | None, decisions: Mapping[str, ev.Decision]
) -> Waiting[Iterator[ev.Event] | None]:
    """None if there is nothing to do. What is wrong is raised before anything is recorded."""
    run, decided = top.run, decided_events(top.run, decisions)
    top.base.in_phase(run.phase)
    top.base.in_phase(top.progress.stay.next_phase)
    if message:
        _check_message(top, decided)
        return _resume_events(top, message, decided)
    if not any(each.role == "user" for each in run.messages):
        raise UsageError("this run has no prompt yet: resume it with a message")
    yield from top.enter_all()
    for each in decided:
        check_decision(top, each)
    if run.state is State.EXHAUSTED:
        if decisions and not decided:  # an approval that was sent twice buys no fresh budget
            return None
    elif not decided and (run.state is State.DONE or run.pending) and not (yield from step(top)):
        return None
    return _resume_events(top, None, decided)


def _resume_events(
    top: Scope, message: Message | None, decided: list[ev.Decided]
) -> Iterator[ev.Event]:
    run = top.run
    if not run.events:
        yield ev.Started()
    yield ev.Resumed(with_message=message is not None)
    yield from iter(lambda: due_setup(top), None)
    yield from decided
    if message:
        yield from _closing(top)
        yield ev.Prompted(message)
    elif trigger := allowed(run, Trigger.RESUME_TOOLS, Trigger.RESUME_MODEL):
        yield ev.Moved(trigger)


def _check_message(top: Scope, decided: list[ev.Decided]) -> None:
    if any(isinstance(each.decision, ev.Approve) for each in decided):
        raise UsageError(
            "a new message closes every open call, so it cannot go with Approve(): "
            "resume with the approval first, then with the message"
        )
    settled = {each.id for each in decided}
    for within, open in open_calls(top.run):
        tool = None if within else top.config.tools._get(open.call.name)
        in_flight = open.status in ("running", "lost") and outcome_unknown(open, tool)
        asked = open.pending and open.pending.reason == "unknown_outcome" and open.pending.id
        if in_flight or (asked and asked not in settled):
            raise UsageError(
                f"the outcome of call {open.index} ({open.call.name}) is unknown: resume without "
                "a message, and decide on what is pending first"
            )


def _closing(top: Scope) -> Iterator[ev.Event]:
    run = top.run
    for within, open in list(open_calls(run)):
        if allows(open.status, "refuse"):
            error = "The user sent a new message instead of this call."
            if nested := nested_runs(run_at(run, within)).get(open.index):
                error = f"{error} {note_of_writes(nested)}".strip()
            yield ev.place(refusal(open, error, "Denied"), within)
    yield from iter(lambda: due_move(top), None)
    while trigger := allowed(run, Trigger.RETRY_TOOLS, Trigger.RETRY_MODEL, Trigger.TOOLS_FINISHED):
        yield ev.Moved(trigger)
