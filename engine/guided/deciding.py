"""Guided mode's place in the loop: a question, the plan, the calls that are due, or the answer."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import islice
from typing import Any

from attrs import asdict, evolve

from toolstate.engine.config import Config
from toolstate.engine.guided.catalog import Catalog, Parameter
from toolstate.engine.guided.errand import Doubt, Due, Errand, failure
from toolstate.engine.guided.lookups import look_up
from toolstate.engine.guided.planner import plan
from toolstate.engine.guided.runner import values
from toolstate.engine.guided.searching import describe
from toolstate.engine.guided.values import Value
from toolstate.engine.guided.writing import Execution, reported
from toolstate.engine.models.protocol import Request
from toolstate.engine.reader.dates import ISO_DAY
from toolstate.engine.reader.question import Question, Unanswered, from_answers
from toolstate.engine.reader.slots import Slot
from toolstate.engine.replies.text_calls.recover import recover
from toolstate.engine.requests.plain_turns import joined, plain_turns, transcript, without_bound
from toolstate.states import events as ev
from toolstate.states import plans as p
from toolstate.states.messages import Call, Message, Reply
from toolstate.states.progress import progress
from toolstate.states.run import OrchestrationState
from toolstate.states.values import as_text, brief

_LONGEST_MESSAGE, _LONGEST_CONTEXT, _EARLIER_MESSAGES = 8000, 1500, 10
_MOST_QUESTIONS = 2  # With `ask_user`, the user is asked this many times in one turn.


def decide(
    run: OrchestrationState,
    config: Config,
    messages: list[Message],
    required: Sequence[str],
    *,
    may_call: bool,
) -> Question | p.Plan | list[Call] | str | Request:
    """The text is the answer, and the request is for the model to word one."""
    execution = Execution(errand := _errand(run, config), progress(run).turn.plan or p.Plan(""))
    try:
        execution.errand = errand = _completed(errand, run)
        if execution.plan.request != errand.request:
            return plan(_dated(errand), required)
        execution.run(execution.plan.steps)
        _ask_the_user(errand, execution.plan)
    except Unanswered as unanswered:
        return unanswered.question
    except Due as due:
        if may_call:
            return list(due.calls)
        names = " and ".join(dict.fromkeys(call.name for call in due.calls))
        execution.trouble(f"I did not run {names}, because no more calls could be made.")
    _report_omissions(execution, run)
    account = "\n".join(dict.fromkeys(execution.account))
    is_told_by_code = execution.has_trouble or (errand.catalog.reads and execution.has_written)
    if is_told_by_code and not config.output:
        return account
    told = [each for each in messages if each.role == "system"] + plain_turns(messages)
    if execution.has_trouble:
        told = joined(told, Message("user", f"{account} Invent nothing."))
    elif errand.made:
        idle = "" if execution.has_written or not errand.catalog.reads else "Nothing was changed. "
        asked = f"{idle}From these results, answer: {brief(errand.text, 300)}"
        told = joined(told, Message("user", asked))
    return Request(told, (), (config.output and config.output.schema) or None)


def looked_up(run: OrchestrationState, config: Config, slot: Slot, words: str) -> Any:
    """The one id that a form's user has described, or None. It raises `Unanswered` and `Due`."""
    errand = evolve(_errand(run, config), request=words, text=words, context="")
    wanted = Parameter(**asdict(slot, recurse=False), role="id")
    try:
        found = values(errand, look_up(errand, wanted, describe(errand), [""]))
    except Doubt:
        return None
    return found[0].data if len(found) == 1 and not errand.cut else None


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
    # A phase's `enter` calls are not the user's, so they stand in for nothing that was asked for.
    calls = {c.id: c for e in next(_turns(run)) if e.get("by") != "phase" for c in _calls(e)}
    results = [m.result for m in messages[asked[-1] :] if m.result and m.result.call_id in calls]
    answers = [as_text(r.result) for r in results if r.tool == "ask_user" and r.success]
    request = " ".join([messages[asked[-1]].text, *answers]).strip() or "…"
    system = "\n".join(
        [*(m.text for m in messages if m.role == "system"), str(config.system or "")]
    )
    said = [request, *(messages[at].text for at in asked[-2 : -_EARLIER_MESSAGES - 2 : -1])]
    # Each phase plans the request afresh, so it must not see the writes of the one before it.
    older = {call.id for m in messages[asked[-1] : now.stay.first_message] for call in m.calls}
    done = {each.tool for each in results if each.call_id in older and each.success}
    too_long = f"the request is longer than {_LONGEST_MESSAGE:,} characters"
    return Errand(
        catalog=Catalog([spec for spec in config.specs if spec.read_only or spec.name not in done]),
        ask=from_answers({each.key: each.answer for each in now.turn.consulted}),
        request=brief(request, _LONGEST_MESSAGE),
        text=brief(request, _LONGEST_MESSAGE),
        context=transcript(messages[: asked[-1]][-40:])[-_LONGEST_CONTEXT:],
        system=system.strip(),
        said="\n".join([*(brief(each, _LONGEST_MESSAGE) for each in said), system]),
        now=now.local(int(now.turn.began)).replace(tzinfo=None),
        history=run.execution_history,
        made=[(calls[r.call_id], without_bound(r, calls[r.call_id].arguments)) for r in results],
        cut=[too_long] if len(request) > _LONGEST_MESSAGE else [],
    )


def _dated(errand: Errand) -> Errand:
    """The system prompt may give today's date."""
    if stated := ISO_DAY.search(errand.system):
        around = errand.system[max(0, stated.start() - 100) : stated.end() + 100]
        if (
            errand.choose("notes", f"{around}\nWhat is today's date?", [stated[0], "unknown"])
            == stated[0]
        ):
            clock = re.match(r"[^.\n]*?(\d\d:\d\d)", errand.system[stated.end() :])
            try:
                errand.now = datetime.fromisoformat(f"{stated[0]} {clock[1] if clock else '00:00'}")
            except ValueError:
                errand.cut.append(f"the system prompt's date, {stated[0]}, does not exist")
    return errand


def _completed(errand: Errand, run: OrchestrationState) -> Errand:
    """The errand with the order before it, if its message supplies what that one lacked."""
    before = next(islice(_turns(run), 1, None), [])
    last = next((each.plan for each in before if isinstance(each, ev.Planned)), p.Plan(""))
    if (stop := _lack(last)) and errand.agrees(
        "completes", f"{errand.context}\nUser: {errand.text}"
    ):
        whole, reply = f"{last.request} {errand.request}", (stop.lacks or "", errand.request)
        return evolve(errand, request=whole, text=whole, context="", reply=reply)
    return errand


def _lack(plan: p.Plan) -> p.Stop | None:
    nodes = (each for step in plan.steps for each in p.parts(step))
    return next(
        (each for each in nodes if isinstance(each, p.Stop) and each.lacks is not None), None
    )


def _ask_the_user(errand: Errand, plan: p.Plan) -> None:
    tool, asked = errand.catalog.ask_user, [r for _, r in errand.made if r.tool == "ask_user"]
    may_ask = len(asked) < _MOST_QUESTIONS and all(each.success for each in asked)
    if tool and may_ask and (stop := _lack(plan)):
        errand.call(tool, {"question": Value(stop.text)}, max((r.index for r in asked), default=-1))


def _report_omissions(execution: Execution, run: OrchestrationState) -> None:
    """Say what earlier phases did, and what was left undone. The model would say that all was."""
    errand, configured = execution.errand, progress(run).configured
    for doubt in execution.plan.doubts if execution.has_written else ():
        execution.trouble(doubt)
    writes = {spec.name for spec in configured.specs if not spec.read_only} if configured else set()
    writes -= {"ask_user"}
    plans = [each.plan for each in next(_turns(run)) if isinstance(each, ev.Planned)][1:]
    planned = {each.get("tool") for one in plans for s in one.steps for each in p.parts(s)} & writes
    earlier = [r for _, r in errand.made if r.tool in planned and r not in errand.used]
    for name in sorted(planned - {result.tool for _, result in errand.made}):
        execution.trouble(f"I did not run {name}, because it is no longer on offer.")
    made = [(r.tool, r.arguments) for _, r in errand.made if not failure(r)]
    if execution.has_trouble or any((r.tool, r.arguments) not in made for r in earlier):
        execution.account[:0] = [reported(each, failure(each)) for each in earlier]
        execution.has_trouble = True


def _turns(run: OrchestrationState) -> Iterator[list[ev.Event]]:
    """The events of each turn, from the latest back. Those of nested runs are left out."""
    events: list[ev.Event] = []
    for event in (each for each in reversed(run.events) if each.within == run.events[0].within):
        if isinstance(event, ev.Started | ev.Prompted):
            yield events
            events = []
        else:
            events.append(event)


def _calls(event: ev.Event) -> Sequence[Call]:
    return event.reply.calls if isinstance(event, ev.Replied) else event.get("calls", ())
