"""Whether a call whose turn has come starts, waits or is refused."""

from collections.abc import Callable
from typing import Any, assert_never

from attrs import evolve

from toolstate.engine.core.arguments import resolved, with_defaults
from toolstate.engine.core.frame import Frame
from toolstate.engine.core.offers import not_on_offer, on_offer, tools_whose_rules_apply
from toolstate.engine.effects import Waiting, settled
from toolstate.engine.routines.targets import Awaited, Fact, SubAgent, has_a_run
from toolstate.engine.workflow import Choice
from toolstate.states import events as ev
from toolstate.states.errors import BadArguments, BadReference, BadValue, UsageError
from toolstate.states.ledger import doubts
from toolstate.states.nesting import entries
from toolstate.states.progress import OpenCall, digest, key_of
from toolstate.states.values import brief, to_data, written
from toolstate.tools.failures import words_of
from toolstate.tools.rules import call_rule, takes_context
from toolstate.tools.tool import Tool

MAX_DEPTH = 10  # Routines and sub-agents may be nested this deep.


def examine(frame: Frame, open: OpenCall) -> Waiting[ev.Event]:
    call, target = open.call, frame.target_of(open)
    has_phases = frame.parent or frame.base.workflow
    if has_phases and (reason := not_on_offer(frame, open, target)):
        return refusal(open, reason, "NotOnOffer")
    match target:
        case Tool():
            return (yield from _examine_tool(frame, open, target))
        case None:
            error = (
                f"there is no tool named {brief(repr(call.name))}; the tools are: {on_offer(frame)}"
            )
            return refusal(open, error, "UnknownTool")
        case Choice() if call.arguments or call.problem:
            return refusal(open, f"wrong arguments for {call.name}: it takes none", "BadArguments")
        case Choice():
            return ev.CallAnswered(open.index, call.name, f"You are now in {target.dest}.")
        case Fact():
            asked = frame.top.progress.local(open.asked_at)
            return ev.CallAnswered(open.index, call.name, target.result(asked))
        case Awaited():
            return awaiting(frame, open, target, call.arguments)
        case SubAgent():
            return ev.CallStarted(open.index, call.name, call.arguments, "routine")
    assert_never(target)


def _examine_tool(frame: Frame, open: OpenCall, tool: Tool) -> Waiting[ev.Event]:
    name, asked = open.call.name, None
    try:
        arguments = tool._check(asked := resolved(frame, open, tool))
    except (BadReference, BadArguments) as error:
        return refusal(open, str(error), type(error).__name__, asked)
    except BadValue as error:
        return refusal(open, f"the arguments of {name} are {error}", "BadArguments")
    effect: ev.CallEffect = "routine" if has_a_run(tool) else tool._effect
    rules = tools_whose_rules_apply(frame, tool)
    if reason := _out_of_bounds(frame, tool):
        return refusal(open, reason, "Refused", arguments)
    if objection := (yield from _objection(frame, open, rules, arguments)):
        return objection

    doubt, repeats = _doubt(frame, open, rules, arguments) if effect != "read" else (None, None)
    if doubt and open.approved != "unknown_outcome" and (effect == "write" or doubt.inherited):
        who = "Another copy of this run" if doubt.inherited else "An earlier call"
        why = f"{who} may already have made {brief(written(doubt.tool, doubt.arguments), 300)}."
        shown = with_defaults(tool, arguments)
        return pause(frame, open, shown, "unknown_outcome", effect, error=why, repeats=repeats)
    if not _is_approved(open, tool, arguments):
        if open.in_doubt and effect == "write" and not frame.retry_of(tool).writes:
            # The try was scheduled under settings that allowed it, and the present ones do not.
            return pause(frame, open, arguments, "unknown_outcome", effect)
        if open.call.review or (yield from _needs_approval(frame, open, rules, arguments)):
            kind: ev.WaitKind = (
                "unknown_outcome" if open.in_doubt and effect == "write" else "approval"
            )
            shown = with_defaults(tool, arguments)
            return pause(frame, open, shown, kind, "read" if tool.read_only else effect)
        if (halted := frame.progress.halted) and halted.index < open.index and not tool.read_only:
            why = f"Not run, since the call of {halted.tool} before it did not go through."
            return refusal(open, why, "NotRun", arguments)
    if tool._signature._contexts and not (open.by_a_model and frame.top.progress.turn.prompted):
        _check_deps(frame, open, tool.fn)  # A clean-up or a timer's work has no second chance.
    unmended, listed_as = None if arguments == asked else asked, rules[-1].name
    return ev.CallStarted(
        open.index,
        name,
        arguments,
        effect,
        unmended,
        repeats,
        None if listed_as == name else listed_as,
    )


def refusal(
    open: OpenCall, error: str, error_type: str, arguments: dict[str, Any] | None = None
) -> ev.CallRefused:
    if open.in_doubt:
        error += " An earlier try of this call may have taken effect."
    return ev.CallRefused(open.index, open.call.name, error, error_type, arguments)


def pause(
    frame: Frame,
    open: OpenCall,
    arguments: dict[str, Any],
    reason: ev.WaitKind,
    effect: ev.CallEffect,
    **details: Any,
) -> ev.Paused:
    run = frame.run
    id = digest(run.id, len(run.events), run.events[-1].at)[:12]
    pending = ev.Pending(
        id, open.index, open.call.name, arguments, reason, open.attempts, open.error, frame.within
    )
    details.setdefault("repeats", open.repeats)
    return ev.Paused(evolve(pending, note=open.call.review, **details), effect)


def awaiting(
    frame: Frame, open: OpenCall, awaited: Awaited, arguments: dict[str, Any]
) -> ev.Paused:
    """A timer runs from when its step was taken. A wait that was deferred goes on as it was."""
    seconds, schema = open.call.arguments.get("seconds"), arguments.get("schema")
    details = {"due": None if seconds is None else open.asked_at + seconds, "schema": schema}
    if (earlier := frame.progress.deferred.get(arguments.get("resumes", -1))) and not open.pending:
        details |= {"due": earlier.due, "id": earlier.id}
    return pause(frame, open, arguments, awaited.kind, "read", **details)


def _doubt(
    frame: Frame, open: OpenCall, rules: list[Tool], arguments: dict[str, Any]
) -> tuple[ev.Write | None, str | None]:
    """A write in doubt that this call might repeat, and its key if the arguments are equal."""
    top, tool = frame.top, rules[0]
    if not top.progress.doubts:
        return None, None
    names, own = {each.name for each in rules}, key_of(frame.run, open)
    others = [
        w
        for w in doubts(top.run)
        if {w.tool, w.listed_as} & names and (w.inherited or w.key != own)
    ]
    for write in others:
        if with_defaults(tool, write.arguments) == with_defaults(tool, arguments):
            return write, write.key
    return next((w for w in others if w.turn == top.progress.turn.number), None), None


def _is_approved(open: OpenCall, tool: Tool, arguments: dict[str, Any]) -> bool:
    """An approval holds only for the values that the person saw, or gave."""
    if not open.approved:
        return False
    try:
        approved = tool._check(open.arguments or {})
    except BadArguments:
        return False
    return with_defaults(tool, arguments) == with_defaults(tool, approved)


def _out_of_bounds(frame: Frame, tool: Tool) -> str | None:
    """What the routines and sub-agents around a call have against it."""
    if frame.parent is None:
        return None
    around = [each.tool for each in frame.lineage() if each.tool]
    if has_a_run(tool):
        if len(around) >= MAX_DEPTH:
            return f"Routines and sub-agents cannot be nested more than {MAX_DEPTH} deep."
    elif not tool.read_only and (reader := next((t for t in around if t.read_only), None)):
        return f"{reader.name} is read-only, so it cannot call {tool.name}, which is not."
    return None


def _objection(
    frame: Frame, open: OpenCall, rules: list[Tool], arguments: dict[str, Any]
) -> Waiting[ev.CallRefused | None]:
    """A guard is asked before every try of a call but the engine's own retries."""
    guards = [each.guard for each in rules if each.guard]
    for guard in dict.fromkeys(guards) if open.approved or not open.failures else ():
        # A client could forge the calls that came with the prompt, so a guard never sees them.
        runs = [each.run for each in frame.lineage()][::-1]
        history = tuple([entry for run in runs for entry in entries(run) if not entry.imported])
        own = f"The guard of {open.call.name}"
        _check_deps(frame, open, guard)
        try:
            context = frame.context(open, open.attempts + 1)
            verdict = yield from settled(call_rule(guard, context, to_data(arguments), history))
        except Exception as error:
            why = brief(f"{own} failed: {type(error).__name__}: {words_of(error)}", 500)
            return refusal(open, why, "Refused", arguments)
        if isinstance(verdict, str) and verdict:
            return evolve(refusal(open, verdict, "Refused", arguments), by_guard=True)
        if verdict is not None:
            why = f"{own} returned {brief(repr(verdict))}, not a reason or None."
            return refusal(open, why, "Refused", arguments)
    return None


def _needs_approval(
    frame: Frame, open: OpenCall, rules: list[Tool], arguments: dict[str, Any]
) -> Waiting[bool]:
    for rule in [each.approval for each in rules if each.approval]:
        if not callable(rule):
            return True
        _check_deps(frame, open, rule)
        try:
            context, shown = (
                frame.context(open, open.attempts + 1),
                with_defaults(rules[0], arguments),
            )
            if (yield from settled(call_rule(rule, context, to_data(shown)))):
                return True
        except Exception:  # A rule that cannot say leaves it to a person.
            return True
    return False


def _check_deps(frame: Frame, open: OpenCall, rule: Callable[..., Any]) -> None:
    if frame.top.lacks_deps and takes_context(rule):
        raise UsageError(
            f"this run had deps, and {open.call.name} or a rule of it takes a CallContext: "
            "pass deps= (or --deps) as well"
        )
