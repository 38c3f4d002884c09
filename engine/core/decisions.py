"""A person's decisions on what is pending. One that cannot be carried out is not recorded."""

from collections.abc import Mapping

from toolstate.engine.core.frame import Frame
from toolstate.engine.core.offers import bound
from toolstate.engine.routines.targets import Awaited
from toolstate.states import events as ev
from toolstate.states.errors import BadArguments, Conflict, UsageError
from toolstate.states.progress import OpenCall, open_call
from toolstate.states.run import OrchestrationState
from toolstate.states.values import brief
from toolstate.tools.rules import takes_context
from toolstate.tools.tool import Tool


def decided_events(
    run: OrchestrationState, decisions: Mapping[str, ev.Decision]
) -> list[ev.Decided]:
    """A decision that has been made already is passed over. One that comes too late raises."""
    waiting = {each.id: each for each in run.pending} if decisions else {}
    for id in decisions.keys() - waiting.keys():
        asked = [e.pending for e in run.events if isinstance(e, ev.Paused) and e.pending.id == id]
        made = [e.decision for e in run.events if isinstance(e, ev.Decided) and e.id == id]
        if not asked or not asked[0].is_for_a_person:
            raise UsageError(
                f"nothing was ever pending under the id {brief(repr(id))}; "
                f"pending now: {', '.join(waiting) or 'nothing'}"
            )
        item = f"{id} ({asked[0].tool})"
        if not made:
            raise Conflict(f"{item} has lapsed, so the decision was not carried out")
        if _gist(made[0], asked[0]) != _gist(decisions[id], asked[0]):
            by = f" by {made[0].by}" if made[0].by else ""
            raise Conflict(f"{item} was already decided otherwise{by}: {made[0].type}")
    return [
        ev.Decided(id, each.index, decisions[id], within=each.within)
        for id, each in waiting.items()
        if id in decisions
    ]


def _gist(decision: ev.Decision, pending: ev.Pending) -> object:
    return (
        decision.type,
        decision.get("result"),
        pending.arguments | (decision.get("arguments") or {}),
    )


def check_decision(top: Frame, event: ev.Decided) -> None:
    frame, decision = top.at(event.within), event.decision
    open = open_call(frame.run, event.index)
    assert open is not None
    name, target = open.call.name, frame.target_of(open)
    match target, decision:
        case Awaited(), ev.Approve():
            words = brief(repr(open.call.arguments["question"]))
            raise UsageError(f"{words} is a question: answer it with Resolve(answer)")
        case Awaited(answer=answer), ev.Resolve(result) if answer:
            try:
                answer.build(result)
            except BadArguments as error:
                words = brief(repr(open.call.arguments["question"]))
                raise UsageError(f"that is no answer to {words}: {error}") from None
        case Tool() as tool, ev.Resolve(result):
            try:
                tool._signature.check_result(result)
            except BadArguments as error:
                raise UsageError(f"that cannot be the result of {name}: {error}") from None
        case Tool() as tool, ev.Approve():
            if top.lacks_deps and (tool._signature._contexts or takes_context(tool.guard)):
                raise UsageError(
                    f"this run had deps, and {name} takes a CallContext: "
                    "pass deps= to resume as well"
                )
            _check_edit(frame, open, tool, decision)
        case None, ev.Approve():
            raise UsageError(
                f"the engine has no tool named {name}, so approving it would run nothing: "
                "resume with the engine that asked, or deny the call"
            )


def _check_edit(frame: Frame, open: OpenCall, tool: Tool, approval: ev.Approve) -> None:
    shown = open.arguments or {}
    edit = approval.arguments or {}
    changed = [name for name in edit if name not in shown or edit[name] != shown[name]]
    if not changed:
        return
    if open.in_doubt:
        raise UsageError(
            f"the arguments of {tool.name} cannot be edited, since another try keeps the "
            "idempotency key of the first: approve it as it is, or deny it"
        )
    if fixed := [name for name in changed if name in bound(frame, open, tool)]:
        raise UsageError(f"{fixed[0]} is bound to the workflow's data, so it cannot be edited")
    try:
        checked = tool._check(shown | edit)
    except BadArguments as error:
        raise UsageError(str(error)) from None
    # A model's null stands for the default, but a person must see the value that is to run.
    if blank := [name for name in changed if name not in checked]:
        raise UsageError(f"{blank[0]} cannot be None: give the value that {tool.name} is to get")
