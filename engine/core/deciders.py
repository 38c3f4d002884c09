"""Who says what comes next, in a frame that awaits a decision.

A decider is a function from a frame to an event, or to None if it has nothing to say. The first
in `_DECIDERS` that has something decides. If none has, the model is asked.

The turn's limits count only the model's replies. So a decider must work out from the record that it
has had its say, as `_prompt` does, or it will be asked and answer for ever.
"""

from collections.abc import Iterable

from attrs import frozen

from toolstate.engine.config import Config
from toolstate.engine.core.form_history import names_a_form
from toolstate.engine.core.frame import Frame
from toolstate.engine.core.moves import end_of_cancelled, move_or_ending, with_its_move
from toolstate.engine.core.setup import briefing
from toolstate.engine.core.stalls import stalled
from toolstate.engine.effects import Delay, Waiting
from toolstate.engine.routines.playback import Round
from toolstate.states.calls import free_call_id
from toolstate.states.events import Decider, Event, Issued, Said, Transitioned, exhausted
from toolstate.states.messages import Call, Result
from toolstate.states.values import as_text


@frozen
class Ask:
    """The model of `frame` is to be asked, under the settings in `config`."""

    frame: Frame
    config: Config
    tools_withheld: bool


def decide(frame: Frame) -> Waiting[Event | Ask]:
    for decider in _DECIDERS:
        if event := decider(frame):
            return event
    if ending := _out_of_budget(frame):
        return ending
    if callable(frame.base.system) and not frame.progress.turn.briefed:
        return (yield from briefing(frame))
    calls_spent = _reached(frame.progress.budget.calls, frame.base.limits.max_tool_calls)
    return Ask(frame, frame.offer(), calls_spent)


def _routine(frame: Frame) -> Event | None:
    """A routine's code takes its next steps."""
    if frame.playback is None or not isinstance(wants := frame.playback.wants, Round):
        return None
    steps = enumerate(wants.steps, wants.first)
    return Issued(tuple([Call(s.name, s.arguments, str(index)) for index, s in steps]), "routine")


def _entry(frame: Frame) -> Event | None:
    """A phase makes its `enter` calls, and goes no further if one has failed."""
    stay = frame.progress.stay
    if stay.failed_entry is not None:
        entry, phase = frame.run.execution_history[stay.failed_entry], frame.config.phase
        # A denial is no fault. The model is told of it, if the phase has one to tell.
        if entry.error_type != "Denied" or entry.attempts or (phase and phase.say is not None):
            return _call_failed(entry)
    if not stay.entering or not (calls := frame.config.entry_calls(frame.progress.data)):
        return None
    if ending := _out_of_budget(frame):
        return ending
    if ending := stalled(frame.run):
        return move_or_ending(frame, ending)
    return issued(frame, calls, "phase")


def _prompt(frame: Frame) -> Event | None:
    """A call that is the prompt is made. If it fails and no move follows, the turn ends."""
    turn = frame.progress.turn
    if turn.call_index is None:
        return issued(frame, [turn.call], "prompt") if turn.call else None
    entry = frame.run.execution_history[turn.call_index]
    return None if entry.success or frame.progress.moved else _call_failed(entry)


def _phase(frame: Frame) -> Event | None:
    """A phase that has `say` ends the turn with it."""
    if not frame.run.phases or (text := frame.config.saying(frame.progress.data)) is None:
        return None
    if frame.config.choices and names_a_form(frame.run):
        return None
    # Saying costs no iteration, but a move on the answer does, so a cycle of them still ends.
    if _reached(frame.progress.budget.iterations - 1, frame.base.limits.max_iterations):
        return exhausted("max_iterations")
    return with_its_move(frame, Said(text, "phase"))


def _result(frame: Frame) -> Event | None:
    """The result of a call that was the prompt is the answer."""
    turn = frame.progress.turn
    if turn.call_index is None:
        # With no model, a phase that a signal or a timer woke has nothing more to do.
        return None if turn.prompted or frame.config.model else Said("", "phase")
    entry = frame.run.execution_history[turn.call_index]
    return (
        Said(as_text(entry.result), "prompt", entry.result)
        if entry.success
        else _call_failed(entry)
    )


_DECIDERS = (_routine, _entry, end_of_cancelled, _prompt, _phase, _result)


def issued(frame: Frame, calls: Iterable[Call], by: Decider) -> Issued:
    """The event for calls that code asks for, each with an id that is free."""
    numbered, index = [], len(frame.run.execution_history)
    for call in calls:
        id = free_call_id(frame.progress.call_ids, index)
        numbered.append(Call(call.name, call.arguments, id, review=call.review))
        index = int(id.removeprefix("call")) + 1
    return Issued(tuple(numbered), by)


def _call_failed(entry: Result) -> Transitioned:
    cause = f"{entry.tool} failed with {entry.error_type}: {entry.error}"
    if entry.note:
        cause = f"{cause.removesuffix('.')}. {entry.note}"
    return exhausted("call_failed", cause)


def _out_of_budget(frame: Frame) -> Transitioned | None:
    budget, limits = frame.progress.budget, frame.base.limits
    if budget.asked_without_tools and _reached(budget.calls, limits.max_tool_calls):
        return exhausted("max_tool_calls")
    if _reached(budget.iterations, limits.max_iterations):
        return exhausted("max_iterations")
    if _reached(budget.tokens, limits.max_total_tokens):
        return exhausted("max_total_tokens")
    return exhausted("max_seconds") if _reached(budget.seconds, limits.max_seconds) else None


def spent(frame: Frame, due: object) -> str | None:
    """The frame's own limit that forbids what is due in a run nested in it."""
    budget, limits = frame.progress.budget, frame.base.limits
    if isinstance(due, Ask) and _reached(budget.tokens, limits.max_total_tokens):
        return "max_total_tokens"
    delay = due.then.waited if isinstance(due, Delay) else 0.0
    return "max_seconds" if _reached(budget.seconds + delay, limits.max_seconds) else None


def _reached(spent: float, limit: float | None) -> bool:
    return limit is not None and spent >= limit
