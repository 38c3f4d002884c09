"""Whether a rehearsal did what its recording did."""

from collections.abc import Iterator

from toolstate.engine.compare.calls import NOT_RECORDED, described, same_call
from toolstate.engine.compare.diffs import answers, ending
from toolstate.engine.compare.scores import Verdict
from toolstate.engine.engine import Engine
from toolstate.states.call_tree import CallNode, calls_of, with_steps
from toolstate.states.run import OrchestrationState
from toolstate.states.table import State
from toolstate.states.values import brief

_InTurn = tuple[int, CallNode]


def judge(
    run: OrchestrationState, recorded: OrchestrationState, engine: Engine
) -> tuple[Verdict, str | None]:
    """The verdict, and the reason for any but a pass."""
    old, new = list(_calls(recorded)), list(_calls(run))
    writes = _writes(recorded, old)
    missing, extra = _unmatched(writes, _writes(run, new))
    extra += _unmatched(_repeats(old), _repeats(new))[1]
    doubts = {write.place for write in run.writes if write.outcome == "in_doubt"}
    retried = [each for each in new if each[1].place in doubts and _is_retried(each[1], engine)]
    reads = [] if writes else [(turn, call) for turn, call in old if _is_lookup(call)]
    looked_up = [call for _, call in new if _is_lookup(call)]
    missing += [
        (turn, read) for turn, read in reads if not any(same_call(read, each) for each in looked_up)
    ]

    faults = [] if run.state is State.DONE else [f"It is {ending(run)}."]
    one_turn = sum(message.role == "user" for message in run.messages) == 1
    for what, calls in (
        ("Missing", missing),
        ("Not in the recording", extra),
        ("In doubt, and the engine would try again", retried),
        ("Denied in the recording, and now put to no one", _unasked(run)),
    ):
        if calls:
            listed = (
                described(call) + ("" if one_turn else f" in turn {turn}") for turn, call in calls
            )
            faults.append(f"{what}: {brief(', '.join(listed), 500)}.")
    if faults:
        return "failed", " ".join(faults)
    denied = [call for _, call in old if _is_denied(call)]
    asked_again = denied and all(any(same_call(each, call) for _, call in new) for each in denied)
    if writes or reads or asked_again or list(answers(run)) == list(answers(recorded)):
        return "passed", None
    return "not_judged", "The recording has no call to compare, and the answers differ."


def _writes(run: OrchestrationState, calls: list[_InTurn]) -> list[_InTurn]:
    """The writes that took effect, may have, or would have if they had been carried out."""
    made = {write.place for write in run.writes if write.outcome != "not_made"}

    def counts(call: CallNode) -> bool:
        undecided = call.entry is None or call.error_type == NOT_RECORDED
        return call.place in made or (undecided and call.effect in ("write", "idempotent"))

    return [(turn, call) for turn, call in calls if counts(call)]


def _repeats(calls: list[_InTurn]) -> list[_InTurn]:
    """The calls that asked again for a write in doubt. The ledger has one entry for them all."""
    return [(turn, call) for turn, call in calls if call.pending and call.pending.repeats]


def _unmatched(old: list[_InTurn], new: list[_InTurn]) -> tuple[list[_InTurn], list[_InTurn]]:
    """The calls of each list that have no twin in the same turn of the other."""
    missing, extra = [], list(new)
    for turn, call in old:
        if twin := next((e for e in extra if e[0] == turn and same_call(e[1], call)), None):
            extra.remove(twin)
        else:
            missing.append((turn, call))
    return missing, extra


def _is_retried(call: CallNode, engine: Engine) -> bool:
    """A rehearsal gives each call one try, so the engine's settings must say if it would go on."""
    phases = engine.workflow.phases if engine.workflow else ()
    offers = (engine.tools, *(phase.tools for phase in phases))
    tool = next((offer[call.tool] for offer in offers if call.tool in offer), None)
    if tool is None or tool.approval is True or call.effect != "write":
        return False
    retry = tool.retry or engine.retry
    writes = engine.retry.writes if retry.writes is None else retry.writes
    return bool(writes) and retry.attempts > 1


def _calls(run: OrchestrationState) -> Iterator[_InTurn]:
    """The calls at every depth, each with the turn of the conversation that it belongs to."""
    return ((top.turn, call) for top in calls_of(run) for call in with_steps([top]))


def _is_lookup(call: CallNode) -> bool:
    """A question to the user is a read too, but no two runs word it alike."""
    succeeded = call.entry is not None and call.entry.success
    return call.effect == "read" and succeeded and call.tool != "ask_user"


def _is_denied(call: CallNode) -> bool:
    return call.effect in ("write", "idempotent") and call.error_type == "Denied"


def _unasked(run: OrchestrationState) -> list[_InTurn]:
    """The writes that got a recorded denial, though the engine would have made them unasked."""
    denied = (call for call in calls_of(run) if _is_denied(call))
    return [(call.turn, call) for call in denied if call.pending is None]
