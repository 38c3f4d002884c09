"""Guided mode's place in the loop: one question, the calls that are due, or the answer."""

from collections.abc import Iterator, Sequence
from itertools import islice

from toolstate.engine.config import Config
from toolstate.engine.guided.catalog import Catalog
from toolstate.engine.guided.errand import Due, Errand, shortened
from toolstate.engine.guided.planner import COMPLETES, work
from toolstate.engine.guided.questions import drafted_tools
from toolstate.engine.models.protocol import Request
from toolstate.engine.reader.question import Question, Unanswered
from toolstate.engine.replies.text_calls.recover import recover
from toolstate.engine.requests.plain_turns import joined, plain_turns, transcript
from toolstate.states.events import Consulted, Event, Issued, Prompted, Replied, Started
from toolstate.states.messages import Call, Message, Reply
from toolstate.states.progress import progress
from toolstate.states.run import OrchestrationState
from toolstate.states.values import as_text, brief

_LONGEST_CONTEXT, _EARLIER_MESSAGES = 1500, 10


def decide(
    run: OrchestrationState,
    config: Config,
    messages: list[Message],
    required: Sequence[str],
    *,
    may_call: bool,
) -> Question | list[Call] | str | Request:
    """A question, the calls that are due, the answer, or a request for the model to word it."""
    errand = _errand(run, config)
    try:
        work(errand, required)
    except Unanswered as unanswered:
        return unanswered.question
    except Due as due:
        if may_call:
            return list(due.calls)
        names = " and ".join(dict.fromkeys(call.name for call in due.calls))
        errand.note(f"I did not run {names}, because no more calls could be made.", trouble=True)
    account = "\n".join(dict.fromkeys(errand.account))
    if not config.output and (errand.troubles or (errand.catalog.reads and errand.last_write >= 0)):
        return account
    told = [each for each in messages if each.role == "system"] + plain_turns(messages)
    if errand.troubles:
        told = joined(told, Message("user", f"{account} Invent nothing."))
    elif errand.made:
        asked = f"{account}\nFrom these results, answer: {brief(errand.request, 300)}"
        told = joined(told, Message("user", asked))
    return Request(told, (), (config.output and config.output.schema) or None)


def checked_answer(reply: Reply, run: OrchestrationState, config: Config) -> Reply:
    """An answer may hold no call, since nothing has checked where its values came from."""
    if not isinstance(reply, Reply) or config.output or reply.stop_reason == "error":
        return reply
    recovered = recover(reply, config.specs, may_ask=not progress(run).budget.discarded)
    if recovered.calls or recovered.stop_reason == "malformed":
        return Reply((), "malformed", problem="it held a call. Answer in words", usage=reply.usage)
    return reply


def _errand(run: OrchestrationState, config: Config) -> Errand:
    now, messages = progress(run), run.messages
    asked = [at for at, each in enumerate(messages) if each.role == "user"] or [0]
    turns = _turns(run)
    _, events = next(turns)

    # A phase's `enter` calls are not the user's, so they stand in for nothing that was asked for.
    calls = {call.id: call for e in events if e.get("by") != "phase" for call in _calls(e)}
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
    guided = {call.id for e in events if e.get("by") == "guided" for call in _calls(e)}
    gone = writes - catalog.tools.keys() - {call.name for call in calls.values()}
    return Errand(
        catalog=catalog,
        answers={each.key: each.answer for each in now.turn.consulted},
        request=request,
        context=transcript(messages[: asked[-1]][-40:])[-_LONGEST_CONTEXT:],
        system=system.strip(),
        said="\n".join([*map(shortened, said), system]),
        began=now.local(int(now.turn.began)).replace(tzinfo=None),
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
        called = {c.name for each in events for c in _calls(each)}
        if called & writes or not _drafted(events) & writes:
            return ""
        said.insert(0, text)
        answers = {e.question.split(":")[0]: e.answer for e in events if isinstance(e, Consulted)}
        if answers.get(COMPLETES) != {"answer": "yes"}:
            return " ".join(said)
    return ""


def _calls(event: Event) -> Sequence[Call]:
    if isinstance(event, Replied):
        return event.reply.calls
    return event.calls if isinstance(event, Issued) else ()


def _drafted(events: list[Event]) -> set[str]:
    return {name for e in events if isinstance(e, Consulted) for name in drafted_tools(e.answer)}
