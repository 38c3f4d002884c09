"""Getting one reply: what the model is sent, and what is made of its answer."""

from collections.abc import Generator
from typing import Any

from attrs import evolve

from toolstate.engine.config import Config
from toolstate.engine.core.answers import review, still_required
from toolstate.engine.core.consulting import consult
from toolstate.engine.core.deciders import Ask, issued
from toolstate.engine.core.forms import form_turn, without_forms
from toolstate.engine.core.moves import move_or_ending, with_its_move
from toolstate.engine.core.setup import system_of
from toolstate.engine.core.stalls import stalled, warning
from toolstate.engine.effects import Describe, Effect, Loop, Send
from toolstate.engine.models.protocol import Delta, Profile, Request
from toolstate.engine.reader.question import Question
from toolstate.engine.replies.interpret import interpret
from toolstate.engine.replies.text_calls.syntax import imitates_a_result
from toolstate.engine.requests import window
from toolstate.engine.requests.plain_turns import plain_turns
from toolstate.engine.requests.summaries import due_summary, summary_from
from toolstate.states.errors import ModelError
from toolstate.states.events import (
    Consulted,
    Event,
    ModelFailed,
    Planned,
    Replied,
    Said,
    Transitioned,
    exhausted,
)
from toolstate.states.messages import Message
from toolstate.states.plans import Plan
from toolstate.states.progress import progress
from toolstate.states.run import OrchestrationState
from toolstate.states.table import Trigger
from toolstate.states.values import brief, dumps

_REFERENCES = (
    'To pass the result of an earlier call to a tool, write "$[n]" or "$[n].field" as the '
    "argument, where n is the index of that call. Calls count from 0 over the whole conversation."
)
_NO_MORE_CALLS = Message("user", "No more tools can be called. Answer now with what you have.")
_FROM_THE_RESULTS = Message("user", "From these results, answer me in a sentence.")


def ask_model(ask: Ask) -> Loop:
    frame, model = ask.frame, ask.config.model
    if ask.config.workflow and ask.config.workflow._forms:
        if (yield from form_turn(ask)):
            return
        ask = without_forms(ask)
    if warned := warning(frame.run):
        yield warned
    elif ending := stalled(frame.run):
        yield move_or_ending(frame, ending)
    else:
        try:
            if model is None:
                raise ModelError("this engine has no model, so its prompt must be a call()")
            if id(model) not in frame.profiles or frame.progress.budget.discarded:
                frame.profiles[id(model)] = yield Describe(model)
            yield (yield from _decision(ask, frame.profiles[id(model)]))
        except ModelError as error:
            yield ModelFailed(str(error))
            raise


def _decision(ask: Ask, profile: Profile) -> Generator[Effect, Any, Event]:
    frame, run, config, now = ask.frame, ask.frame.run, ask.config, ask.frame.progress
    # A phase with no tools still needs guided mode's account of what the turn has done.
    has_tools = config.specs or len(run.execution_history) > now.turn.first_call
    guided = bool(has_tools) and (
        not profile.native_tools if config.guided is None else config.guided
    )
    # A server cannot take tools and a format at once, so the format waits for a misfit.
    answer_now = ask.tools_withheld or any(e.broken_rule == "output" for e in now.budget.discarded)
    in_plain_words = not guided and _only_echoes(run, config)
    tools = () if answer_now or in_plain_words else config.specs
    system = _system(ask, profile, references=bool(tools) and not guided)
    notes = [_plain_question(run)] if in_plain_words else _notes(run, ask)

    wrapping = window.Wrapping(system, tools, notes, config.instructions)
    if verdict := window.fit(
        run, evolve(wrapping, tools=()) if guided else wrapping, profile.window
    ):
        if isinstance(verdict, Transitioned):
            return verdict
        yield verdict
    if config.summarise and (due := due_summary(run, profile.window)):
        reply = interpret(
            (yield Send(Request([due[0]], timeout=frame.seconds_left), False)), run, ()
        )
        if reply.stop_reason == "end_turn":
            return summary_from(reply, due[1], profile.window)
        return Replied(reply, tools_withheld=ask.tools_withheld, guided=guided)
    messages = window.view(run, wrapping)

    if guided:
        return (yield from _guided(ask, messages, may_call=bool(tools)))
    if in_plain_words:
        messages = [each for each in messages if each.role == "system"] + plain_turns(messages)
    format = config.output.schema if config.output and not tools else None
    reply = yield Send(Request(messages, tools, format, frame.seconds_left))
    offered = () if format else config.specs
    reply = interpret(reply, run, offered, text_calls=config.text_calls, output=config.output)
    return review(frame, reply, tools_withheld=ask.tools_withheld, guided=False)


def _guided(ask: Ask, messages: list[Message], *, may_call: bool) -> Generator[Effect, Any, Event]:
    """Guided mode decides on a question, a plan, calls, an answer, or to let the model word one."""
    from toolstate.engine.guided.deciding import checked_answer, decide

    frame, run, config = ask.frame, ask.frame.run, ask.config
    told = evolve(config, system=f"{system_of(frame) or ''}\n\n{config.instructions}".strip())
    required = still_required(run, config)
    match decide(run, told, messages, required, may_call=may_call):
        case Question() as question:
            event = yield from consult(frame, question)
            return (
                event
                if isinstance(event, Consulted)
                else evolve(event, tools_withheld=ask.tools_withheld)
            )
        case Plan() as plan:
            return Planned(plan)
        case list(calls):
            return issued(frame, calls, "guided")
        case str(account) if required:
            return move_or_ending(
                frame,
                exhausted(
                    "bad_replies", f"call {' and '.join(required)} before you answer. {account}"
                ),
            )
        case str(account):
            yield Delta("text", account)
            return with_its_move(frame, Said(account, "guided"))
        case request:
            reply = yield Send(evolve(request, timeout=frame.seconds_left))
            reply = interpret(checked_answer(reply, run, config), run, ())
            return review(frame, reply, tools_withheld=ask.tools_withheld, guided=True)


def _only_echoes(run: OrchestrationState, config: Config) -> bool:
    """A small model goes on with a list of results for as long as it is shown one."""
    if not (discarded := progress(run).budget.discarded):
        return False
    echoes = sum(imitates_a_result(each.reply.text) for each in discarded)
    has_results = len(run.execution_history) > progress(run).turn.first_call
    return echoes > 1 and has_results and not still_required(run, config)


def _plain_question(run: OrchestrationState) -> Message:
    """The note that goes with results as plain text.

    A small model that is told it has no tools says that it never called them, so that wording is
    kept for a failure, where asking for an answer would make it invent one.
    """
    succeeded = all(each.success for each in run.execution_history[progress(run).turn.first_call :])
    return _FROM_THE_RESULTS if succeeded else _NO_MORE_CALLS


def _system(ask: Ask, profile: Profile, *, references: bool) -> str:
    # Any system message takes the place of the model's own, so that one is passed on.
    frame, config = ask.frame, ask.config
    paragraphs = [system_of(frame) or profile.system, config.instructions]
    if references and any(spec.references for spec in config.specs):
        paragraphs.append(_REFERENCES)
    if config.output:
        schema = dumps(config.output.schema)
        paragraphs.append(f"Give your final answer as JSON alone, fitting this schema: {schema}")
    return "\n\n".join(filter(None, paragraphs))


def _notes(run: OrchestrationState, ask: Ask) -> list[Message]:
    """What the engine tells the model in this request alone."""
    notes = []
    if warned := progress(run).budget.warning:
        notes.append(Message("user", warned))
    if ask.tools_withheld and progress(run).budget.calls:
        notes.append(_NO_MORE_CALLS)
    for event in progress(run).budget.discarded:
        if event.trigger is not Trigger.ERROR:
            said = event.reply.text.strip()
            if said and not imitates_a_result(said):  # It would believe that result.
                notes.append(Message("assistant", brief(said, 600)))
            notes.append(Message("user", f"That reply was not usable: {event.problem}. Try again."))
    return notes
