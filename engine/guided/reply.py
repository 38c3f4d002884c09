"""Guided mode's place in the loop: one question, the calls that are due, or the answer."""

from collections.abc import Generator, Iterator, Sequence
from datetime import datetime
from itertools import islice
from typing import Any

from toolstate.engine.config import Config
from toolstate.engine.effects import Effect, Send
from toolstate.engine.guided.catalog import Catalog
from toolstate.engine.guided.errand import Due, Errand, Unanswered, shortened
from toolstate.engine.guided.planner import COMPLETES, work
from toolstate.engine.guided.questions import drafted_tools
from toolstate.engine.models.protocol import Delta, Request
from toolstate.engine.reader.question import Question
from toolstate.engine.replies.text_calls.recover import recover
from toolstate.engine.replies.thoughts import thoughts_apart
from toolstate.engine.requests.plain_turns import joined, plain_turns, transcript
from toolstate.states.errors import BadValue
from toolstate.states.events import Consulted, Event, Prompted, Replied, Started
from toolstate.states.messages import Message, Reply, Usage
from toolstate.states.progress import progress
from toolstate.states.run import OrchestrationState
from toolstate.states.values import as_text, brief, loads, to_data
from toolstate.tools.schema.json_schema import validator

_LONGEST_CONTEXT, _EARLIER_MESSAGES = 1500, 10


def guided_reply(
    run: OrchestrationState,
    config: Config,
    messages: list[Message],
    timeout: float | None,
    required: Sequence[str],
    *,
    may_call: bool,
) -> Generator[Effect, Any, Reply | Consulted]:
    errand = _errand(run, config)
    try:
        work(errand, required)
    except Unanswered as unanswered:
        return (yield from _consult(unanswered.question, timeout))
    except Due as due:
        if may_call:
            return Reply(due.calls, "tool_use", usage=Usage())
        names = " and ".join(dict.fromkeys(call.name for call in due.calls))
        errand.note(f"I did not run {names}, because no more calls could be made.", trouble=True)
    format, again = config.output and config.output.schema, bool(progress(run).budget.discarded)
    account = "\n".join(dict.fromkeys(errand.account))
    if format or not (errand.troubles or (errand.catalog.reads and errand.last_write >= 0)):
        told = [each for each in messages if each.role == "system"] + plain_turns(messages)
        if errand.troubles:
            told = joined(told, Message("user", f"{account} Invent nothing."))
        elif errand.made:
            asked = f"{account}\nFrom these results, answer: {brief(errand.request, 300)}"
            told = joined(told, Message("user", asked))
        reply: Reply = yield Send(Request(told, (), format or None, timeout))
        if isinstance(reply, Reply) and not format and reply.stop_reason != "error":
            recovered = recover(reply, config.specs, may_ask=not again)
            # Nothing has checked where the values of a call in the answer came from.
            if recovered.calls or recovered.stop_reason == "malformed":
                return _malformed(reply, "it held a call. Answer in words")
        return reply
    yield Delta("text", account)
    return Reply(account, usage=Usage())


def _consult(
    question: Question, timeout: float | None
) -> Generator[Effect, Any, Reply | Consulted]:
    reply: Reply = yield Send(
        Request(list(question.messages), (), question.grammar, timeout), False
    )
    if not isinstance(reply, Reply) or reply.stop_reason in ("error", "max_tokens", "malformed"):
        return reply
    try:
        answer = to_data(loads(thoughts_apart(reply, ()).text))
    except (ValueError, BadValue):
        return _malformed(reply, "it must be JSON alone")
    if error := validator(question.grammar)(answer):
        return _malformed(reply, f"it does not fit its grammar: {error.message}")
    return Consulted(question.key, f"{question.name}: {question.text}", answer, reply.usage)


def _malformed(reply: Reply, problem: str) -> Reply:
    return Reply((), "malformed", problem=problem, usage=reply.usage)


def _errand(run: OrchestrationState, config: Config) -> Errand:
    now, messages = progress(run), run.messages
    asked = [at for at, each in enumerate(messages) if each.role == "user"] or [0]
    turns = _turns(run)
    _, events = next(turns)

    # A phase's `enter` calls are not the user's, so they stand in for nothing that was asked for.
    replies = [each for each in events if isinstance(each, Replied) and each.origin != "enter"]
    calls = {call.id: call for each in replies for call in each.reply.calls}
    results = [m.result for m in messages[asked[-1] :] if m.result and m.result.call_id in calls]
    answers = [as_text(r.result) for r in results if r.tool == "ask_user" and r.success]
    request = " ".join([messages[asked[-1]].text, *answers])
    system = "\n".join(
        [*(m.text for m in messages if m.role == "system"), str(config.system or "")]
    )
    said = [request, *(messages[at].text for at in asked[-2 : -_EARLIER_MESSAGES - 2 : -1])]

    # Each phase plans the request afresh, so it must not see the writes of the one before it.
    older = {call.id for m in messages[asked[-1] : now.stay.first_message] for call in m.calls}
    before = [each for each in results if each.call_id in older]
    done = {each.tool for each in before if each.success}
    catalog = Catalog([spec for spec in config.specs if spec.read_only or spec.name not in done])
    specs = now.configured.specs if now.configured else ()
    writes = {spec.name for spec in specs if not spec.read_only}
    guided = {call.id for each in replies if each.guided for call in each.reply.calls}
    gone = writes - catalog.tools.keys() - {call.name for call in calls.values()}
    return Errand(
        catalog=catalog,
        answers={each.key: each.answer for each in now.turn.consulted},
        request=request,
        context=transcript(messages[: asked[-1]][-40:])[-_LONGEST_CONTEXT:],
        system=system.strip(),
        said="\n".join([*map(shortened, said), system]),
        began=datetime.fromtimestamp(int(now.turn.began)),
        history=run.execution_history,
        made=[(calls[each.call_id], each) for each in results],
        unfinished=_unfinished(turns, {each.name for each in catalog.writes}),
        earlier=[each for each in before if each.call_id in guided and each.tool in writes],
        dropped=sorted(_drafted(events) & gone),
    )


def _turns(run: OrchestrationState) -> Iterator[tuple[str, list[Event]]]:
    """Each turn's message and its events, from the latest turn back. Nested runs are left out."""
    events: list[Event] = []
    for event in reversed(run.events):
        if event.within != run.events[0].within:
            continue
        if isinstance(event, Started | Prompted):
            prompt = event.messages if isinstance(event, Started) else (event.message,)
            yield "".join(each.text for each in prompt[-1:]), events
            events = []
        else:
            events.append(event)


def _unfinished(turns: Iterator[tuple[str, list[Event]]], writes: set[str]) -> str:
    """The last request, if it drafted a write and called none. It may span several messages."""
    said: list[str] = []
    for text, events in islice(turns, _EARLIER_MESSAGES):
        called = {c.name for each in events if isinstance(each, Replied) for c in each.reply.calls}
        if called & writes or not _drafted(events) & writes:
            return ""
        said.insert(0, text)
        answers = {e.question.split(":")[0]: e.answer for e in events if isinstance(e, Consulted)}
        if answers.get(COMPLETES) != {"answer": "yes"}:
            return " ".join(said)
    return ""


def _drafted(events: list[Event]) -> set[str]:
    return {name for e in events if isinstance(e, Consulted) for name in drafted_tools(e.answer)}
