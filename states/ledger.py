"""The ledger: the one place that says whether a write was made. The top run keeps it for all."""

from collections.abc import Iterable

from attrs import evolve

from toolstate.states.events import Within, Write
from toolstate.states.nesting import open_calls, run_at
from toolstate.states.progress import OpenCall, RunData, key_of
from toolstate.states.values import brief, written

_LISTED = 20  # A note names at most this many writes of each kind.


def post(top: RunData, within: Within, open: OpenCall, tries: int) -> None:
    """Bring a call's entry up to date after an event that has added `tries` to its attempts."""
    if not open.writes:
        return
    now, key = top._progress, key_of(run_at(top, within), open)
    known, made = now.ledger.get(key), open.result is not None and open.result.success
    if not (open.attempts or open.repeats or made):
        if tries:  # Its only try was withdrawn.
            now.ledger.pop(key, None)
            now.doubts = tuple([each for each in now.doubts if each != key])
        return
    unknown = open.in_doubt or open.status == "running"
    write = Write(
        open.call.name,
        open.arguments or {},
        "made" if made else "in_doubt" if unknown else "not_made",
        key,
        (*within, open.index),
        tries + (known.tries if known else 0),
        now.turn.number,
        open.listed_as,
    )
    _enter(top, write)


def inherit(top: RunData, writes: Iterable[Write]) -> None:
    """Take another copy's writes as in doubt. Earlier approvals do not allow their repeat."""
    for write in writes:
        turn = top._progress.turn.number
        _enter(top, evolve(write, outcome="in_doubt", inherited=True, turn=max(turn, write.turn)))
    for _, open in open_calls(top):
        if open.approved:
            open.approved = "approval"


def _enter(top: RunData, write: Write) -> None:
    now = top._progress
    now.ledger[write.key] = write
    now.doubts = tuple([each for each in now.doubts if each != write.key])
    if write.outcome == "in_doubt":
        now.doubts += (write.key,)


def doubts(top: RunData) -> list[Write]:
    return [top._progress.ledger[key] for key in top._progress.doubts]


def writes(top: RunData, within: Within = ()) -> list[Write]:
    """The run's own writes, or those that were made under one of its calls."""
    found = top._progress.ledger.values()
    return [each for each in found if each.place[: len(within)] == within and not each.inherited]


def note_of_writes(top: RunData, within: Within) -> str:
    """What a nested run that came to nothing has changed all the same."""
    sentences, found = [], writes(top, within)
    for outcome, verb in (("made", "took effect"), ("in_doubt", "may have taken effect")):
        calls = [each for each in found if each.outcome == outcome]
        names = [brief(written(each.tool, each.arguments), 200) for each in calls[:_LISTED]]
        if len(calls) > _LISTED:
            names.append(f"and {len(calls) - _LISTED} more")
        if names:
            sentences.append(f"These of its writes {verb}: {', '.join(names)}.")
    return " ".join(sentences)
