"""The events with which a caller's input enters a run."""

from collections.abc import Iterator, Mapping
from typing import Any

from attrs import evolve

from toolstate.engine.config import Config
from toolstate.engine.core.scheduling import outcome_unknown, refusal
from toolstate.engine.core.step import step
from toolstate.states import events as ev
from toolstate.states.call_table import allows
from toolstate.states.errors import BadValue, UsageError
from toolstate.states.messages import Message
from toolstate.states.run import OrchestrationState
from toolstate.states.table import State, Trigger
from toolstate.states.values import brief, to_data


def starting(
    config: Config, messages: tuple[Message, ...], metadata: dict[str, Any]
) -> Iterator[ev.Event]:
    yield ev.Started(messages, metadata)
    yield config.as_event()


def resuming(
    run: OrchestrationState,
    config: Config,
    message: Message | None,
    decisions: Mapping[str, ev.Decision],
) -> Iterator[ev.Event] | None:
    """None if there is nothing to do. Each event is to be applied before the next is taken."""
    decided = _decided(run, decisions)
    if message:
        _check_message(run, config, decided)
    elif not any(each.role == "user" for each in run.messages):
        raise UsageError("this run has no prompt yet: resume it with a message")
    elif run.state is State.EXHAUSTED:
        if decisions and not decided:  # an approval that was sent twice buys no fresh budget
            return None
    elif not decided and step(run, config) is None:
        return None
    return _resume_events(run, config, message, decided)


def _resume_events(
    run: OrchestrationState, config: Config, message: Message | None, decided: list[ev.Decided]
) -> Iterator[ev.Event]:
    if not run.events:
        yield ev.Started()
    yield ev.Resumed(with_message=message is not None)
    configured, known = config.as_event(), run._configured
    if known is None or evolve(known, at=0.0, run_id="") != configured:
        yield configured
    yield from decided
    if message:
        yield from _closing(run)
        yield ev.Prompted(message)
    elif run.state is State.EXHAUSTED:
        yield ev.Moved(Trigger.RESUME_TOOLS if run._open else Trigger.RESUME_MODEL)


def checked_decisions(decisions: Mapping[str, ev.Decision] | None) -> dict[str, ev.Decision]:
    """A copy that holds JSON data alone."""
    if not isinstance(decisions, Mapping | None):
        raise UsageError(
            "decisions maps a pending id to Approve(), Deny(reason) or Resolve(result)"
        )
    checked: dict[str, ev.Decision] = {}
    for id, decision in (decisions or {}).items():
        if not isinstance(decision, ev.Decision):
            raise UsageError(
                f"the decision for {id} must be Approve(), Deny(reason) or Resolve(result), "
                f"not {brief(repr(decision))}"
            )
        if not isinstance(decision.by, str | None) or type(decision.get("reason", "")) is not str:
            raise UsageError(f"the decision for {id} takes text as its reason and as by=")
        try:
            resolves = isinstance(decision, ev.Resolve)
            checked[id] = (
                ev.Resolve(to_data(decision["result"]), by=decision.by) if resolves else decision
            )
        except BadValue as error:
            raise UsageError(f"the result for {id} is {error}") from None
    return checked


def _decided(run: OrchestrationState, decisions: Mapping[str, ev.Decision]) -> list[ev.Decided]:
    waiting = {open.pending.id: open.index for open in run._open if open.pending}
    if settled := decisions.keys() - waiting.keys():
        known = {event.pending.id for event in run.events if isinstance(event, ev.Paused)}
        if unknown := settled - known:
            raise UsageError(
                f"nothing was ever pending under the id {brief(repr(unknown.pop()))}; "
                f"pending now: {', '.join(waiting) or 'nothing'}"
            )
    return [
        ev.Decided(id, index, decisions[id]) for id, index in waiting.items() if id in decisions
    ]


def _check_message(run: OrchestrationState, config: Config, decided: list[ev.Decided]) -> None:
    if any(isinstance(each.decision, ev.Approve) for each in decided):
        raise UsageError(
            "a new message closes every open call, so it cannot go with Approve(): "
            "resume with the approval first, then with the message"
        )
    settled = {each.index for each in decided}
    for open in run._open:
        in_flight = open.status in ("running", "lost") and outcome_unknown(open, config)
        asked = open.pending is not None and open.pending.reason == "unknown_outcome"
        if in_flight or (asked and open.index not in settled):
            raise UsageError(
                f"the outcome of call {open.index} ({open.call.name}) is unknown: resume without "
                "a message, and decide on what is pending first"
            )


def _closing(run: OrchestrationState) -> Iterator[ev.Event]:
    for open in list(run._open):
        if allows(open.status, "refuse"):
            yield refusal(open, "The user sent a new message instead of this call.", "Denied")
    if run.state is State.RETRYING:
        of_tools = run.transitions[-1].trigger is Trigger.TOOL_FAILED
        yield ev.Moved(Trigger.RETRY_TOOLS if of_tools else Trigger.RETRY_MODEL)
    if run.state is State.EXECUTING_TOOLS:
        yield ev.Moved(Trigger.TOOLS_FINISHED)
