"""Which open call is next: the order within a round, and how many run at once.

Reads run side by side. A write waits for every call before it, and holds up all after it. A call
that can cause a move waits for those before it too, so that each is judged as soon as it ends.
"""

from collections.abc import Iterator

from toolstate.engine.core.checks import examine, pause, refusal
from toolstate.engine.core.endings import cancellation
from toolstate.engine.core.frame import Frame
from toolstate.engine.core.offers import not_on_offer
from toolstate.engine.effects import Waiting
from toolstate.engine.routines.targets import Awaited, Target, only_reads
from toolstate.engine.workflow import Choice
from toolstate.states.calls import DEFERRED
from toolstate.states.events import CallAnswered, CallStarted, Event, Paused
from toolstate.states.progress import OpenCall, entry_of
from toolstate.states.references import references_in
from toolstate.tools.tool import Tool

# While a call runs, no more blocked reads than this are passed over in search of one that is
# ready. Otherwise every link of a long chain would examine all the links after it.
_LOOK_AHEAD = 50


def schedule(frame: Frame) -> Waiting[Event | None]:
    """The event for the first open call that can move on now."""
    calls = frame.progress.open
    for open in [each for each in calls if each.cancelled or each.status in ("lost", "paused")]:
        if event := _forced_event(frame, open):
            return event
    statuses = [open.status for open in calls]
    if "waiting" not in statuses and "lost" not in statuses:
        return None
    limits, seconds = frame.base.limits, frame.seconds_left
    busy = statuses.count("running") + statuses.count("nested")
    if (seconds is not None and seconds <= 0) or busy >= (limits.max_parallel or busy + 1):
        return None
    for open, its_turn in _candidates(frame, busy):
        if not open.attempts and _calls_left(frame) <= 0:
            error = "The limit of tool calls is reached. Answer with what you have."
            return refusal(open, error, "LimitReached")
        event = yield from examine(frame, open)
        if its_turn or not isinstance(event, CallStarted | CallAnswered):
            return event
    return None


def unknown_outcome(frame: Frame, open: OpenCall) -> Paused:
    return pause(frame, open, open.arguments or {}, "unknown_outcome", open.effect)


def _forced_event(frame: Frame, open: OpenCall) -> Event | None:
    """What a crash, a cancellation or a move means for a call, whether or not its turn has come."""
    if open.cancelled:
        if open.status in ("ended", "nested", "running"):
            return None
        return refusal(open, *cancellation(open.cancelled))
    target = frame.target_of(open)
    if open.status == "lost":
        # The tool counts as a write if it was declared one then, or is now.
        writes = open.effect == "write" or (isinstance(target, Tool) and target._effect == "write")
        return unknown_outcome(frame, open) if writes or open.unsettled else None
    if isinstance(target, Awaited) and _holds_up_a_task(frame):
        return refusal(open, "The wait goes on in a later step.", DEFERRED)
    if frame.progress.moved and not open.attempts and (reason := not_on_offer(frame, open, target)):
        return refusal(open, reason, "NotOnOffer")
    return None


def _holds_up_a_task(frame: Frame) -> bool:
    """Whether one of several gathered waits has ended. Its task goes on only once the round has."""
    run = frame.run
    return any(open.result for open in frame.progress.open) or run.messages[-1].role == "tool"


def _candidates(frame: Frame, busy: int) -> Iterator[tuple[OpenCall, bool]]:
    """The calls that may be examined now, each with whether it may also start."""
    calls, calls_left = frame.progress.open, _calls_left(frame)
    config = frame.config_of(calls[0])
    first, behind_write, unstarted = True, False, 0
    for open in calls:
        if open.status != "ended":
            target = frame.target_of(open)
            reads = only_reads(target) and not (open.attempts and open.writes)
            if open.status in ("waiting", "lost"):
                beside = reads and not behind_write and not config.causes_moves(open.call.name)
                # A call that needs approval is examined early, so that a person sees all the
                # approvals of one round together.
                asks = open.call.review or (isinstance(target, Tool) and target.approval)
                early = asks and not open.approved and not busy
                affordable = open.attempts or unstarted < calls_left
                if first or (not open.attempts and calls_left <= 0):
                    yield open, True
                elif (beside or early) and affordable and _is_ready(frame, open, target):
                    yield open, beside
            first, behind_write = False, behind_write or not reads
            if not open.attempts:
                unstarted += 1
        if busy and (behind_write or unstarted > _LOOK_AHEAD):
            return


def _calls_left(frame: Frame) -> int:
    limit, now = frame.base.limits.max_tool_calls, frame.progress
    return len(now.open) if limit is None else limit - now.budget.calls


def _is_ready(frame: Frame, open: OpenCall, target: Target | None) -> bool:
    """Whether the call can be judged while calls before it are still open."""
    if not isinstance(target, Tool):
        return not isinstance(target, Choice)
    phase = frame.config_of(open).phase
    if target.guard or (phase and phase.bind and _follows_a_trigger(frame, open)):
        return False
    needed = (
        references_in(open.call.arguments) if open.takes_references and target.references else ()
    )
    return all(entry_of(frame.run, index) for index, _ in needed if 0 <= index < open.index)


def _follows_a_trigger(frame: Frame, open: OpenCall) -> bool:
    """Whether an earlier open call may yet change the data that this one is bound to."""
    config, calls = frame.config_of(open), frame.progress.open
    return any(config.causes_moves(each.call.name) for each in calls[: open.index - calls[0].index])
