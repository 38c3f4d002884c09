"""All that a run waits for, as its record tells it."""

from collections.abc import Iterator
from datetime import datetime

from attrs import field, frozen

from toolstate.states.events import Pending, WaitKind, Within
from toolstate.states.nesting import open_calls, open_runs
from toolstate.states.progress import RunData
from toolstate.states.record import Record


@frozen
class Wait(Record):
    """A call waits, and then has `pending`, or else a phase does."""

    kind: WaitKind
    name: str  # This names the signal, the timer or the call's tool.
    due: datetime | None = None
    pending: Pending | None = field(default=None, repr=False)
    within: Within = field(default=(), repr=False)


def waits(top: RunData) -> Iterator[Wait]:
    """The innermost come first. A run that cannot be moved for now shows no waits of a phase."""
    local, stuck = top._progress.local, top.exhausted_reason in ("bad_rule", "cancelled")
    for within, open in open_calls(top):
        if item := open.pending:
            name = item.arguments["name"] if item.reason == "signal" else item.tool
            due = None if item.due is None or top.exhausted_reason else local(item.due)
            yield Wait(item.reason, name, due, item, within)
            stuck = stuck or item.reason == "unknown_outcome"
    for within, run in open_runs(top):
        now = run._progress
        if stuck or top._progress.interruption or now.interruption or now.cancelled is not None:
            continue
        workflow = now.configured.workflow if now.configured else None
        moves = workflow.moves_from(run.phase) if workflow else ()
        for move in {move.trigger: move for move in moves}.values():
            if move.signal is not None:
                yield Wait("signal", move.signal, within=within)
            elif move.timeout is not None and move.name not in now.stay.fired:
                yield Wait(
                    "timer", str(move.name), local(now.stay.began + move.timeout), None, within
                )
