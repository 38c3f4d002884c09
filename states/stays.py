"""The part of the fold that takes a run from phase to phase, and changes its data."""

from toolstate.states import events as ev
from toolstate.states import turns
from toolstate.states.nesting import open_runs
from toolstate.states.progress import RunData, Stay
from toolstate.states.table import State, Trigger
from toolstate.states.workflow import Cause


def read_workflow(run: RunData) -> None:
    """Note what the recorded workflow says of the present phase."""
    now = run._progress
    workflow = now.configured.workflow if now.configured else None
    moves = workflow.moves_from(run.phase) if workflow else []
    now.stay.triggers = frozenset([move.trigger for move in moves])
    now.stay.waits = any(move.kind in ("signal", "timeout") for move in moves)
    if workflow and workflow.phase(run.phase):
        now.stay.workflow = workflow


def entered(run: RunData, event: ev.Entered) -> None:
    now = run._progress
    run.phases.append(event.phase)
    if event.cause == "renamed":
        read_workflow(run)
        for open in (*now.open, *now.closed):
            open.phase = event.phase
        return
    cause = _judged(run, event.cause)
    if cause and now.configured and now.configured.workflow:
        now.passed[cause.trigger, event.phase] = now.configured.workflow
    now.change(event.data)
    if event.wakes:
        if run.state is not State.AWAITING_MODEL:
            turns.fire(run, Trigger.NEXT_PHASE)
        turns.begin(run, (), event.at, prompted=False)
    elif event.cause != "operator":
        _resume_after_bad_rule(run)
    budget = now.budget
    if event.cause == "exhausted":
        turns.fire(run, Trigger.NEXT_PHASE)
        budget.discarded, budget.overflowed, now.shortened = [], False, None
        budget.stale_rounds, budget.warned, budget.warning = 0, False, None
    if event.wakes or event.cause == "answer":
        now.handovers = (*[at for at in now.handovers if at < len(run.messages)], len(run.messages))
    if event.cause != "start":
        now.moved = True
        # A move that code has caused counts as an iteration, so that every cycle ends.
        if event.cause == "exhausted" or not (event.wakes or now.decider in ("model", "guided")):
            budget.iterations += 1
    now.turn.consulted, now.turn.plan = (), None
    now.stay = Stay(len(run.messages), event.at, entering=True)
    read_workflow(run)


def stayed(run: RunData, event: ev.Stayed) -> None:
    now, broken = run._progress, run.exhausted_reason == "bad_rule"
    cause = _judged(run, event.cause)
    now.change(event.data)
    if event.move is not None and event.index == now.stay.failed_entry:
        now.stay.failed_entry = None
    if now.cancelled is None:
        _resume_after_bad_rule(run)
    over = (cause and cause.kind == "answer") or (broken and now.had_answered)
    if over and run.state is State.AWAITING_MODEL:
        turns.fire(run, Trigger.END_TURN)
        run.final_result = now.answer


def _judged(run: RunData, kind: str) -> Cause | None:
    """Take the cause that the workflow has just judged."""
    now, queue = run._progress, run._progress.stay.unjudged
    if queue and queue[0].kind == kind:
        now.stay.unjudged = queue[1:]
        return queue[0]
    if (cause := now.interruption) and cause.kind == kind:
        now.interruption = Cause("message") if now.held and now.cancelled is None else None
        return cause
    return None


def _resume_after_bad_rule(run: RunData) -> None:
    """A rule that had ended the turn has now given a verdict, so the turn goes on."""
    if run.exhausted_reason == "bad_rule":
        turns.resume(run, Trigger.RESUME_TOOLS if run._progress.open else Trigger.RESUME_MODEL)


def woken(run: RunData, event: ev.Woken) -> None:
    """One of the phase's own waits has ended."""
    stay = run._progress.stay
    if event.kind == "timer":
        stay.fired += (event.name,)
    stay.unjudged += (
        Cause("timeout" if event.kind == "timer" else "signal", event.name, None, event.data),
    )


def interrupted(run: RunData, event: ev.Interrupted) -> None:
    now, cause, earlier = run._progress, event.cause, run._progress.interruption
    if event.message:
        now.held += (event.message,)
    else:  # The interruption's own move overrides any that was yet to be judged.
        now.stay.unjudged, now.stay.next_phase, now.stay.entering = (), None, False
        now.stay.failed_entry = None
    now.resumed_since_exhausted, now.aside = True, None
    if cause.kind == "cancel":
        now.cancelled = cause.value or ""
    if not (earlier and event.message):
        now.interruption = cause
    # The calls that are open during an earlier interruption are its clean-up, so they go on.
    for within, inner in open_runs(run) if earlier is None else ():
        for open in inner._progress.open:
            if not open.result:
                open.cancelled = cause.kind
        if within and not inner._progress.open:
            inner._progress.cancels_next = cause.kind
