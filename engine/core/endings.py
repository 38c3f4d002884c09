"""How a call ends: whether it gets another try, and what a nested run comes to."""

from attrs import evolve

from toolstate.engine.core.scope import Scope
from toolstate.states.events import CallEnded, Outcome
from toolstate.states.nesting import open_calls, writes
from toolstate.states.progress import OpenCall
from toolstate.states.run import OrchestrationState
from toolstate.states.table import State
from toolstate.states.values import brief, written
from toolstate.tools.retry import Retry

_LISTED = 20  # writes that a note names


def ended(open: OpenCall, retry: Retry, outcome: Outcome) -> CallEnded:
    attempts = retry.attempts if retry.writes or open.effect != "write" else 1
    again = outcome.recoverable and open.failures + 1 < attempts
    return CallEnded(open.index, open.call.name, outcome, again)


def outcome_of_run(inner: Scope) -> Outcome:
    """For a sub-agent that has ended, or a routine that has run out of time."""
    run, now = inner.run, inner.progress
    if run.state is State.DONE:
        typed = inner.config.output or now.origin == "prompt"
        return Outcome(now.output if typed else run.final_result)
    if inner.playback and inner.tool:
        error = f"{inner.tool.name} did not finish within {inner.tool.timeout:g} s."
        return Outcome(error=error, error_type="TimeoutError")
    cause = f": {run.error}" if run.error else ""
    error = brief(f"The sub-agent gave up ({run.exhausted_reason}){cause}", 500)
    return Outcome(error=error, error_type="Exhausted")


def with_writes(outcome: Outcome, run: OrchestrationState) -> Outcome:
    return outcome if outcome.error is None else evolve(outcome, note=note_of_writes(run) or None)


def note_of_writes(run: OrchestrationState) -> str:
    """What a nested run that came to nothing has changed all the same."""
    found = [(each.success, each.tool, each.arguments) for each in writes(run)]
    for _, open in open_calls(run):
        if open.attempts and open.writes and not open.result:  # stopped between two tries
            found.append((False, open.call.name, open.arguments or {}))
    sentences = []
    for success, verb in ((True, "took effect"), (False, "may have taken effect")):
        calls = [(tool, arguments) for known, tool, arguments in found if known == success]
        names = [brief(written(*each), 200) for each in calls[:_LISTED]]
        if len(calls) > _LISTED:
            names.append(f"and {len(calls) - _LISTED} more")
        if names:
            sentences.append(f"These of its writes {verb}: {', '.join(names)}.")
    return " ".join(sentences)
