"""Whether a call whose turn has come starts, waits for a person, or is refused."""

from typing import Any, Literal

from toolstate.engine.core.phases import not_on_offer
from toolstate.engine.core.scope import Scope, digest
from toolstate.engine.effects import Waiting, settled
from toolstate.engine.routines.kinds import MAX_DEPTH, Question, SubAgent, has_a_run
from toolstate.states.errors import BadArguments, BadReference, BadValue, UnknownTool
from toolstate.states.events import CallEffect, CallRefused, CallStarted, Event, Paused, Pending
from toolstate.states.nesting import entries
from toolstate.states.progress import OpenCall, entry_of
from toolstate.states.values import brief, to_data
from toolstate.tools.resolver import resolve
from toolstate.tools.rules import call_rule
from toolstate.tools.tool import Tool


def examine(scope: Scope, open: OpenCall) -> Waiting[Event]:
    call, resolved, tools = open.call, open.arguments, scope.config_of(open).tools
    if reason := not_on_offer(scope, open, tools._get(call.name)):
        return refusal(open, reason, "NotOnOffer")
    try:
        tool = tools[call.name]
        if call.problem:
            raise BadArguments(f"wrong arguments for {call.name}: {call.problem}")
        if resolved is None and tool.references and open.takes_references:
            resolved = resolve(call.arguments, lambda at: entry_of(scope.run, at), open.index)
        elif resolved is None:
            resolved = call.arguments
        arguments = tool._check(resolved)
    except (UnknownTool, BadReference, BadArguments) as error:
        return refusal(open, str(error), type(error).__name__, resolved)
    except BadValue as error:
        return refusal(open, f"the arguments of {call.name} are {error}", "BadArguments")

    if isinstance(tool.fn, Question):
        return pause(scope, open, arguments, "question")
    effect: CallEffect = "routine" if has_a_run(tool) else tool._effect
    reason = _out_of_bounds(scope, tool, effect) if scope.parent else None
    if tool.guard and not reason and not open.attempts:
        reason = yield from _objection(scope, open, tool, arguments)
    if reason:
        return refusal(open, reason, "Refused", arguments)
    cleared = not tool.approval or (open.approved and arguments == open.arguments)
    if not cleared and (yield from _needs_approval(scope, open, tool, arguments)):
        tried = open.attempts and open.effect == "write"
        return pause(scope, open, arguments, "unknown_outcome" if tried else "approval")
    unmended = None if arguments == resolved else resolved
    return CallStarted(open.index, call.name, arguments, effect, unmended)


def outcome_unknown(open: OpenCall, tool: Tool | None) -> bool:
    """Whether a call that was in flight may not simply run again, as declared then or now."""
    return open.effect == "write" or (tool is not None and tool._effect == "write")


def refusal(
    open: OpenCall, error: str, error_type: str, arguments: dict[str, Any] | None = None
) -> CallRefused:
    if open.attempts and open.writes:
        error += " An earlier try of this call may have taken effect."
    return CallRefused(open.index, open.call.name, error, error_type, arguments)


def pause(
    scope: Scope,
    open: OpenCall,
    arguments: dict[str, Any],
    reason: Literal["approval", "unknown_outcome", "question"],
) -> Paused:
    run, name = scope.run, open.call.name
    id = digest(run.id, len(run.events), run.events[-1].at)[:12]
    schema = arguments["schema"] if reason == "question" else None
    tries = open.attempts, open.error
    return Paused(Pending(id, open.index, name, arguments, reason, *tries, scope.within, schema))


def _out_of_bounds(scope: Scope, tool: Tool, effect: CallEffect) -> str | None:
    """What the routines and sub-agents around a call have against it."""
    around = [each.tool for each in scope.lineage() if each.tool]
    if effect == "routine":
        # The engine of a `steps.run` is on the level of the routine that runs it.
        levels = [t for t in (tool, *around) if not (isinstance(t.fn, SubAgent) and t.fn.messages)]
        if len(levels) > MAX_DEPTH:
            return f"Routines and sub-agents cannot be nested more than {MAX_DEPTH} deep."
    elif effect != "read" and (reader := next((t for t in around if t.read_only), None)):
        return f"{reader.name} is read-only, so it cannot call {tool.name}, which is not."
    return None


def _objection(
    scope: Scope, open: OpenCall, tool: Tool, arguments: dict[str, Any]
) -> Waiting[str | None]:
    assert tool.guard is not None
    history = [entry for each in [*scope.lineage()][::-1] for entry in entries(each.run)]
    try:
        context = scope.context(open, open.attempts + 1)
        verdict = yield from settled(
            call_rule(tool.guard, context, to_data(arguments), tuple(history))
        )
    except Exception as error:
        return brief(f"The guard of {tool.name} failed: {type(error).__name__}: {error}", 500)
    if verdict is None or (isinstance(verdict, str) and verdict):
        return verdict
    return f"The guard of {tool.name} returned {brief(repr(verdict))}, not a reason or None."


def _needs_approval(
    scope: Scope, open: OpenCall, tool: Tool, arguments: dict[str, Any]
) -> Waiting[bool]:
    if isinstance(tool.approval, bool):
        return tool.approval
    try:
        context = scope.context(open, open.attempts + 1)
        return bool((yield from settled(call_rule(tool.approval, context, to_data(arguments)))))
    except Exception:  # a rule that cannot say leaves it to a person
        return True
