"""Which open call is next: the order within a reply, and how many run at once."""

from toolstate.engine.core.checks import examine, outcome_unknown, pause, refusal
from toolstate.engine.core.phases import not_on_offer
from toolstate.engine.core.scope import Scope
from toolstate.engine.effects import Waiting
from toolstate.engine.workflow import GoTo
from toolstate.states.call_table import allows
from toolstate.states.events import CallStarted, Event
from toolstate.states.progress import OpenCall, entry_of
from toolstate.states.references import references_in
from toolstate.tools.tool import Tool

# While a call runs, no more blocked reads than this are passed over in search of one that is
# ready. Otherwise every link of a long chain would examine all the links after it.
_LOOK_AHEAD = 50


def schedule(scope: Scope, *, may_start: bool) -> Waiting[Event | None]:
    """The event for the first open call that can move on now.

    Reads run side by side. A write waits for every call before it, and holds up all after it.
    """
    now, limits = scope.progress, scope.base.limits
    statuses = [open.status for open in now.open]
    running = statuses.count("running") + statuses.count("nested")
    if running and limits.max_parallel is not None and running >= limits.max_parallel:
        return None
    calls_left = (
        len(now.open) if limits.max_tool_calls is None else limits.max_tool_calls - now.budget.calls
    )
    tools = scope.config_of(now.open[0]).tools  # the open calls are all of one reply
    first, behind_write, unstarted = True, False, 0
    for open in now.open:
        if open.status == "ended":
            continue
        tool = tools._get(open.call.name)
        reads = tool is not None and tool.read_only and not (open.attempts and open.writes)
        if open.status == "lost" and outcome_unknown(open, tool):
            return pause(scope, open, open.arguments or {}, "unknown_outcome")
        overtaken = now.moved and open.status == "paused" and not open.attempts
        if overtaken and (reason := not_on_offer(scope, open, tool)):
            return refusal(open, reason, "NotOnOffer")
        if may_start and allows(open.status, "start"):
            if not open.attempts and calls_left <= 0:
                error = "The limit of tool calls is reached. Answer with what you have."
                return refusal(open, error, "LimitReached")
            its_turn = first or (reads and not behind_write)
            # A call that needs approval is examined early, so that a person sees all the
            # approvals of one reply together. It may pause or be refused, but not start.
            early = not running and tool is not None and tool.approval and not open.approved
            affordable = open.attempts or unstarted < calls_left
            if (its_turn or early) and affordable and (first or _ready(scope, open, tool)):
                event = yield from examine(scope, open)
                if its_turn or not isinstance(event, CallStarted):
                    return event
        first, behind_write = False, behind_write or not reads
        unstarted += not open.attempts
        if running and (behind_write or unstarted > _LOOK_AHEAD):
            break
    return None


def _ready(scope: Scope, open: OpenCall, tool: Tool | None) -> bool:
    """Whether the call can be judged while calls before it are still open."""
    if tool is None:
        return True
    if tool.guard or isinstance(tool.fn, GoTo):
        return False
    needed = references_in(open.call.arguments) if open.takes_references and tool.references else ()
    return all(entry_of(scope.run, index) for index, _ in needed if 0 <= index < open.index)
