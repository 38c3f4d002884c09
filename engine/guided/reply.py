"""Guided mode's place in the loop: one question, the calls that are due, or the answer."""

from collections.abc import Generator, Sequence
from datetime import datetime
from typing import Any

from toolstate.engine.config import Config
from toolstate.engine.effects import Effect, Send
from toolstate.engine.guided.catalog import Catalog
from toolstate.engine.guided.planner import work
from toolstate.engine.guided.questions import Question
from toolstate.engine.guided.turn import Due, Turn
from toolstate.engine.models.protocol import Delta, Request
from toolstate.engine.replies.text_calls.recover import recover
from toolstate.engine.replies.thoughts import thoughts_apart
from toolstate.engine.requests.plain_turns import joined, plain_turns, transcript
from toolstate.states.errors import BadValue
from toolstate.states.events import Consulted
from toolstate.states.messages import Message, Reply, Usage
from toolstate.states.progress import progress
from toolstate.states.run import OrchestrationState
from toolstate.states.values import as_text, brief, loads, to_data
from toolstate.tools.schema.json_schema import validator

_LONGEST_REQUEST, _LONGEST_CONTEXT, _EARLIER_MESSAGES = 8000, 1500, 10


def guided_reply(
    run: OrchestrationState,
    config: Config,
    messages: list[Message],
    timeout: float | None,
    required: Sequence[str],
    *,
    may_call: bool,
) -> Generator[Effect, Any, Reply | Consulted]:
    turn, unfinished = _turn(run, config)
    try:
        work(turn, required, unfinished)
    except Question as question:
        return (yield from _consult(question, timeout))
    except Due as due:
        if may_call:
            return Reply(due.calls, "tool_use", usage=Usage())
        names = " and ".join(dict.fromkeys(call.name for call in due.calls))
        turn.note(f"I did not run {names}, because no more calls could be made.", trouble=True)
    format, again = config.output and config.output.schema, bool(progress(run).budget.discarded)
    account = "\n".join(dict.fromkeys(turn.account))
    if format or not (turn.troubles or (turn.catalog.reads and turn.last_write >= 0)):
        told = [each for each in messages if each.role == "system"] + plain_turns(messages)
        if turn.troubles:
            told = joined(told, Message("user", f"{account} Invent nothing."))
        elif turn.made:
            asked = f"{account}\nFrom these results, answer: {brief(turn.request, 300)}"
            told = joined(told, Message("user", asked))
        reply: Reply = yield Send(Request(told, (), format or None, timeout))
        if isinstance(reply, Reply) and not format and reply.stop_reason != "error":
            recovered = recover(reply, config.specs, may_ask=not again)
            if recovered.calls or recovered.stop_reason == "malformed":  # they have no origin
                return _malformed(reply, "it held a call. Answer in words")
        return reply
    yield Delta("text", account)
    return Reply(account, usage=Usage())


def _consult(
    question: Question, timeout: float | None
) -> Generator[Effect, Any, Reply | Consulted]:
    reply: Reply = yield Send(Request(question.messages, (), question.format, timeout), False)
    if not isinstance(reply, Reply) or reply.stop_reason in ("error", "max_tokens", "malformed"):
        return reply
    try:
        answer = to_data(loads(thoughts_apart(reply, ()).text))
    except (ValueError, BadValue):
        return _malformed(reply, "it must be JSON alone")
    if error := validator(question.format)(answer):
        return _malformed(reply, f"it does not fit its grammar: {error.message}")
    return Consulted(question.key, f"{question.name}: {question.text}", answer, reply.usage)


def _malformed(reply: Reply, problem: str) -> Reply:
    return Reply((), "malformed", problem=problem, usage=reply.usage)


def _turn(run: OrchestrationState, config: Config) -> tuple[Turn, str]:
    now, messages = progress(run), run.messages
    asked = [at for at, each in enumerate(messages) if each.role == "user"] or [0]
    calls = {call.id: call for each in messages[asked[-1] :] for call in each.calls}
    results = [each.result for each in messages[asked[-1] :] if each.result]
    made = [(calls[each.call_id], each) for each in results if each.call_id in calls]
    replies = [as_text(r.result) for r in results if r.tool == "ask_user" and r.success]
    request = " ".join([_shortened(messages[asked[-1]].text), *replies])
    system = "\n".join(
        [*(m.text for m in messages if m.role == "system"), str(config.system or "")]
    )
    earlier = [_shortened(messages[at].text) for at in asked[-_EARLIER_MESSAGES - 1 : -1]]

    # Each phase plans the request afresh, so it must not see the writes of the one before it.
    before = [each.result for each in messages[asked[-1] : now.stay.first_message] if each.result]
    done = {each.tool for each in before if each.success}
    turn = Turn(
        Catalog([spec for spec in config.specs if spec.read_only or spec.name not in done]),
        {each.key: each.answer for each in now.turn.consulted},
        request,
        request,
        transcript(messages[: asked[-1]][-40:])[-_LONGEST_CONTEXT:],
        system.strip(),
        "\n".join([request, *reversed(earlier), system]),
        datetime.fromtimestamp(int(now.turn.began)),
        run.execution_history,
        made,
    )
    unfinished = earlier and messages[asked[-1] - 1].text.startswith("I did not run ")
    return turn, earlier[-1] if unfinished else ""


def _shortened(text: str) -> str:
    half = _LONGEST_REQUEST // 2
    return text if len(text) <= _LONGEST_REQUEST else f"{text[:half]} … {text[-half:]}"
