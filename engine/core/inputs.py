"""What a caller brings to a run, checked and copied before the run is touched."""

from collections.abc import Mapping
from typing import Any

from attrs import evolve, field, frozen

from toolstate.engine.requests.prompt import Prompt, to_message
from toolstate.states import events as ev
from toolstate.states.errors import BadValue, UsageError, expect
from toolstate.states.messages import Message
from toolstate.states.values import brief, to_data
from toolstate.states.workflow import Cause


@frozen
class Input:
    """What a caller brings to a run. With nothing, the run just goes on."""

    message: Message | None = None
    decisions: Mapping[str, ev.Decision] = field(factory=dict)
    keep: bool = False  # The message leaves approvals and unknown outcomes waiting.
    signal: ev.Signalled | None = None
    order: Cause | None = None  # An operator cancels the run, or moves it.


def resume_input(
    message: Prompt | None, decisions: Mapping[str, ev.Decision] | None, keep: bool = False
) -> Input:
    expect("keep", keep, bool, "True or False")
    if not isinstance(decisions, Mapping | None):
        raise UsageError(
            "decisions maps a pending id to Approve(), Deny(reason) or Resolve(result)"
        )
    checked = {id: _as_data(id, decision) for id, decision in (decisions or {}).items()}
    return Input(None if message is None else to_message(message), checked, keep)


def signal_input(name: str, data: Any, id: str | None) -> Input:
    expect("a signal's name", name, str, "text")
    expect("a signal's id", id, str | None, "text")
    try:
        return Input(signal=ev.Signalled(name, to_data(data), id))
    except BadValue as error:
        raise UsageError(f"the data of the signal {name} is {error}") from None


def cancel_input(reason: str) -> Input:
    expect("the reason", reason, str, "text")
    return Input(order=Cause("cancel", value=reason))


def move_input(phase: str, by: str | None) -> Input:
    expect("move", phase, str, "a phase's name")
    expect("by", by, str | None, "text")
    return Input(order=Cause("operator", phase, value=by))


def _as_data(id: str, decision: ev.Decision) -> ev.Decision:
    if not isinstance(decision, ev.Decision):
        raise UsageError(
            f"the decision for {id} must be Approve(), Deny(reason) or Resolve(result), "
            f"not {brief(repr(decision))}"
        )
    if not isinstance(decision.by, str | None) or type(decision.get("reason", "")) is not str:
        raise UsageError(f"the decision for {id} takes text as its reason and as by=")
    if not isinstance(decision.get("arguments"), Mapping | None):
        raise UsageError(f"the decision for {id} takes a dict as its arguments")
    try:
        values = {
            name: to_data(decision[name]) for name in ("result", "arguments") if name in decision
        }
    except BadValue as error:
        raise UsageError(f"a value in the decision for {id} is {error}") from None
    return evolve(decision, **values)
