"""A person's decisions on what is pending. One that cannot be carried out is not recorded."""

from collections.abc import Mapping

from toolstate.engine.core.scope import Scope
from toolstate.engine.routines.kinds import Question
from toolstate.states import events as ev
from toolstate.states.errors import BadArguments, BadValue, UsageError
from toolstate.states.progress import open_call
from toolstate.states.run import OrchestrationState
from toolstate.states.values import brief, to_data
from toolstate.tools.rules import takes_context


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


def decided_events(
    run: OrchestrationState, decisions: Mapping[str, ev.Decision]
) -> list[ev.Decided]:
    """A decision on what has been settled already is passed over."""
    waiting = {each.id: each for each in run.pending} if decisions else {}
    if settled := decisions.keys() - waiting.keys():
        known = {event.pending.id for event in run.events if isinstance(event, ev.Paused)}
        if unknown := settled - known:
            raise UsageError(
                f"nothing was ever pending under the id {brief(repr(unknown.pop()))}; "
                f"pending now: {', '.join(waiting) or 'nothing'}"
            )
    return [
        ev.Decided(id, each.index, decisions[id], within=each.within)
        for id, each in waiting.items()
        if id in decisions
    ]


def check_decision(top: Scope, event: ev.Decided) -> None:
    scope = top.at(event.within)
    open = open_call(scope.run, event.index)
    assert open is not None
    name, tool = open.call.name, scope.config_of(open).tools._get(open.call.name)
    if tool and isinstance(tool.fn, Question):
        _check_answer(tool.fn, open.call.arguments["question"], event.decision)
    elif isinstance(event.decision, ev.Approve):
        if tool is None:
            raise UsageError(
                f"the engine has no tool named {name}, so approving it would run nothing: "
                "resume with the engine that asked, or deny the call"
            )
        had_deps = top.progress.configured and top.progress.configured.with_deps
        needs_deps = tool._signature._contexts or takes_context(tool.guard)
        if had_deps and needs_deps and top.base.deps is None:
            raise UsageError(
                f"this run had deps, and {name} takes a CallContext: pass deps= to resume as well"
            )


def _check_answer(question: Question, words: str, decision: ev.Decision) -> None:
    if isinstance(decision, ev.Approve):
        raise UsageError(f"{brief(repr(words))} is a question: answer it with Resolve(answer)")
    if isinstance(decision, ev.Resolve):
        try:
            question.answer.build(decision.result)
        except BadArguments as error:
            raise UsageError(f"that is no answer to {brief(repr(words))}: {error}") from None
