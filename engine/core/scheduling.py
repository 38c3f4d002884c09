"""Which open call may start, must wait for a person, or is refused."""

import hashlib
from typing import Any, Literal

from toolstate.engine.config import Config
from toolstate.states.call_table import allows
from toolstate.states.errors import BadArguments, BadReference, BadValue, UnknownTool
from toolstate.states.events import CallRefused, CallStarted, Event, Paused, Pending
from toolstate.states.messages import Result
from toolstate.states.progress import OpenCall
from toolstate.states.references import references_in
from toolstate.states.run import OrchestrationState
from toolstate.states.values import brief, to_data
from toolstate.tools.resolver import resolve
from toolstate.tools.tool import Tool

# While a call runs, no more blocked reads than this are passed over in search of one that is
# ready. Otherwise every link of a long chain would examine all the links after it.
_LOOK_AHEAD = 50


def schedule(run: OrchestrationState, config: Config, *, may_start: bool) -> Event | None:
    """The event for the first open call that can move on now."""
    limits = config.limits
    running = [open.status for open in run._open].count("running")
    if running and limits.max_parallel is not None and running >= limits.max_parallel:
        return None
    calls_left = (
        len(run._open)
        if limits.max_tool_calls is None
        else limits.max_tool_calls - run._budget.calls
    )
    first, behind_write, unstarted = True, False, 0
    for open in run._open:
        if open.status == "ended":
            continue
        tool = config.tools._get(open.call.name)
        reads = (
            tool is not None and tool.read_only and not (open.attempts and open.effect != "read")
        )
        if open.status == "lost" and outcome_unknown(open, config):
            return _pause(run, open, open.arguments or {}, "unknown_outcome")
        if allows(open.status, "start") and may_start:
            if not open.attempts and calls_left <= 0:
                error = "The limit of tool calls is reached. Answer with what you have."
                return refusal(open, error, "LimitReached")
            its_turn = first or (reads and not behind_write)
            # Looking ahead lets a person see all the approvals of one reply together.
            ahead = not running and tool is not None and tool.approval and not open.approved
            affordable = open.attempts or unstarted < calls_left
            if (its_turn or ahead) and affordable and _ready(run, open, tool, first):
                event = _examine(run, config, open)
                if its_turn or not isinstance(event, CallStarted):
                    return event
        first, behind_write = False, behind_write or not reads
        unstarted += not open.attempts
        if running and (behind_write or unstarted > _LOOK_AHEAD):
            break
    return None


def outcome_unknown(open: OpenCall, config: Config) -> bool:
    """Whether a call that was in flight may not simply run again, as declared then or now."""
    name = open.call.name
    now_a_write = name in config.tools and config.tools[name]._effect == "write"
    return open.effect == "write" or now_a_write


def refusal(
    open: OpenCall, error: str, error_type: str, arguments: dict[str, Any] | None = None
) -> CallRefused:
    if open.attempts and open.effect != "read":
        error += " An earlier try of this call may have taken effect."
    return CallRefused(open.index, open.call.name, error, error_type, arguments)


def digest(*facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()


def _ready(run: OrchestrationState, open: OpenCall, tool: Tool | None, first: bool) -> bool:
    """Whether the earlier results that the call or its guard will read are there."""
    if first or tool is None:
        return True
    if tool.guard:
        return False
    needed = references_in(open.call.arguments) if tool.references else ()
    return all(_entry(run, index) for index, _ in needed if 0 <= index < open.index)


def _entry(run: OrchestrationState, index: int) -> Result | None:
    open = run._open_call(index)
    return open.result if open else run.execution_history[index]


def _examine(run: OrchestrationState, config: Config, open: OpenCall) -> Event:
    call, resolved = open.call, open.arguments
    try:
        tool = config.tools[call.name]
        if call.problem:
            raise BadArguments(f"wrong arguments for {call.name}: {call.problem}")
        if resolved is None and tool.references:
            resolved = resolve(call.arguments, lambda index: _entry(run, index), open.index)
        elif resolved is None:
            resolved = call.arguments
        arguments = tool._check(resolved)
    except (UnknownTool, BadReference, BadArguments) as error:
        return refusal(open, str(error), type(error).__name__, resolved)
    except BadValue as error:
        return refusal(open, f"the arguments of {call.name} are {error}", "BadArguments")

    if not open.attempts and (reason := _objection(tool, arguments, run)):
        return refusal(open, reason, "Refused", arguments)
    if not (open.approved and arguments == open.arguments) and _needs_approval(tool, arguments):
        tried = open.attempts and open.effect == "write"
        return _pause(run, open, arguments, "unknown_outcome" if tried else "approval")
    unmended = None if arguments == resolved else resolved
    return CallStarted(open.index, call.name, arguments, tool._effect, unmended)


def _objection(tool: Tool, arguments: dict[str, Any], run: OrchestrationState) -> str | None:
    if tool.guard is None:
        return None
    try:
        verdict = tool.guard(to_data(arguments), tuple(run.execution_history))
    except Exception as error:
        return brief(f"The guard of {tool.name} failed: {type(error).__name__}: {error}", 500)
    if verdict is None or (isinstance(verdict, str) and verdict):
        return verdict
    return f"The guard of {tool.name} returned {brief(repr(verdict))}, not a reason or None."


def _needs_approval(tool: Tool, arguments: dict[str, Any]) -> bool:
    if isinstance(tool.approval, bool):
        return tool.approval
    try:
        return bool(tool.approval(to_data(arguments)))
    except Exception:  # a rule that cannot say leaves it to a person
        return True


def _pause(
    run: OrchestrationState,
    open: OpenCall,
    arguments: dict[str, Any],
    reason: Literal["approval", "unknown_outcome"],
) -> Paused:
    id = digest(run.id, len(run.events), run.events[-1].at)[:12]
    return Paused(
        Pending(id, open.index, open.call.name, arguments, reason, open.attempts, open.error)
    )
