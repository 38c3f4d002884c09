"""Getting one reply: what the model is sent, and what is made of its answer."""

from collections.abc import Generator
from typing import Any

from attrs import evolve

from toolstate.engine.config import Config
from toolstate.engine.core.answers import review, still_required
from toolstate.engine.core.phases import after_answer, instead_of
from toolstate.engine.core.scope import Scope
from toolstate.engine.core.setup import system_of
from toolstate.engine.core.stalls import stalled, warning
from toolstate.engine.core.step import Ask
from toolstate.engine.effects import Describe, Effect, Send
from toolstate.engine.models.protocol import Profile, Request
from toolstate.engine.replies.interpret import interpret
from toolstate.engine.replies.text_calls.syntax import imitates_a_result
from toolstate.engine.requests import window
from toolstate.engine.requests.plain_turns import plain_turns
from toolstate.engine.requests.summaries import due_summary, summary_from
from toolstate.states.errors import ModelError
from toolstate.states.events import Consulted, ModelFailed, Moved
from toolstate.states.messages import Message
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


def ask_model(ask: Ask) -> Generator[Effect, Any, None]:
    scope, model = ask.scope, ask.scope.config.model
    if warned := warning(scope.run):
        yield warned
    elif ending := stalled(scope.run):
        yield instead_of(scope, ending)
    else:
        try:
            if model is None:
                raise ModelError("this engine has no model, so its prompt must be a call()")
            if id(model) not in scope.profiles or scope.progress.budget.discarded:
                scope.profiles[id(model)] = yield Describe(model)
            yield from _request_reply(ask, scope.profiles[id(model)])
        except ModelError as error:
            yield ModelFailed(str(error))
            raise


def _request_reply(ask: Ask, profile: Profile) -> Generator[Effect, Any, None]:
    scope, run, config = ask.scope, ask.scope.run, ask.scope.config
    guided = bool(config.specs) and (
        not profile.native_tools if config.guided is None else config.guided
    )
    discarded = progress(run).budget.discarded
    # A server cannot take tools and a format at once, so the format waits for a misfit.
    answer_now = ask.tools_withheld or any(each.broken_rule == "output" for each in discarded)
    in_plain_words = not guided and _only_echoes(run, config)
    tools = () if answer_now or in_plain_words else config.specs
    system = _system(scope, profile, references=bool(tools) and not guided)
    notes = [_plain_question(run)] if in_plain_words else _notes(run, ask)

    frame = sized = window.Frame(system, tools, notes, config.instructions)
    if guided:
        from toolstate.engine.guided.reply import guided_reply

        sized = evolve(frame, tools=())
    if verdict := window.fit(run, sized, profile.window):
        yield verdict
        if isinstance(verdict, Moved):
            return
    if config.summarise and (due := due_summary(run, profile.window)):
        reply = yield Send(Request([due[0]], timeout=scope.seconds_left), shown=False)
        reply = interpret(reply, run, ())
        if reply.stop_reason == "error":
            yield review(run, config, reply, tools_withheld=ask.tools_withheld, guided=guided)
        else:
            yield summary_from(run, reply, due[1], profile.window)
        return
    messages = window.view(run, frame)

    if guided:
        required = still_required(run, config)
        told = evolve(config, system=f"{system_of(scope) or ''}\n\n{config.instructions}".strip())
        reply = yield from guided_reply(
            run, told, messages, scope.seconds_left, required, may_call=bool(tools)
        )
        if isinstance(reply, Consulted):
            yield reply
            return
        reply = interpret(reply, run, ())
    else:
        if in_plain_words:
            messages = [each for each in messages if each.role == "system"] + plain_turns(messages)
        format = config.output.schema if config.output and not tools else None
        reply = yield Send(Request(messages, tools, format, scope.seconds_left))
        offered = () if format else config.specs
        reply = interpret(reply, run, offered, text_calls=config.text_calls, output=config.output)
    replied = review(run, config, reply, tools_withheld=ask.tools_withheld, guided=guided)
    yield from after_answer(scope, replied)


def _only_echoes(run: OrchestrationState, config: Config) -> bool:
    """A small model goes on with a list of results for as long as it is shown one."""
    if not (discarded := progress(run).budget.discarded):
        return False
    echoes = sum(imitates_a_result(each.reply.text) for each in discarded)
    has_results = len(run.execution_history) > progress(run).turn.first_call
    return echoes > 1 and has_results and not still_required(run, config)


def _plain_question(run: OrchestrationState) -> Message:
    """Told it has no tools, a small model denies its work. Told to answer a failure, it invents."""
    succeeded = all(each.success for each in run.execution_history[progress(run).turn.first_call :])
    return _FROM_THE_RESULTS if succeeded else _NO_MORE_CALLS


def _system(scope: Scope, profile: Profile, *, references: bool) -> str:
    # Any system message takes the place of the model's own, so that one is passed on.
    config = scope.config
    paragraphs = [system_of(scope) or profile.system, config.instructions]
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
            if said and not imitates_a_result(said):  # it would take its own result for true
                notes.append(Message("assistant", brief(said, 600)))
            notes.append(Message("user", f"That reply was not usable: {event.problem}. Try again."))
    return notes
