"""Guided mode: one reply of the run, put together from narrow questions to the model."""

from collections.abc import Sequence

from attrs import evolve

from toolstate.engine.config import Config
from toolstate.engine.guided import choosing, writes
from toolstate.engine.guided.catalog import Catalog, Entry
from toolstate.engine.guided.conversation import current_turn
from toolstate.engine.guided.fields import fields_of
from toolstate.engine.guided.grounding import ground
from toolstate.engine.guided.habits import completed, gathered, is_padding
from toolstate.engine.guided.origins import is_quoted
from toolstate.engine.guided.outcome import conclude
from toolstate.engine.guided.plan import Plan, Step
from toolstate.engine.guided.questions import Answered, Asking, Questioner, Unusable, functions
from toolstate.engine.guided.repairs import relink, repair
from toolstate.engine.guided.schedule import due
from toolstate.engine.guided.scope import covers
from toolstate.engine.guided.spans import ask_for_calls
from toolstate.engine.guided.turn import Turn
from toolstate.engine.replies.text_calls.recover import recover
from toolstate.states.events import Consulted
from toolstate.states.messages import Call, Message, Reply, ToolSpec
from toolstate.states.progress import progress
from toolstate.states.run import OrchestrationState

_MAX_EXTENSIONS = 3  # further questions for calls, before the first is made
_MAX_REVISIONS = 2  # and after the results


def guided_reply(
    run: OrchestrationState,
    config: Config,
    messages: list[Message],
    timeout: float | None,
    required: Sequence[str],
    *,
    may_call: bool,
) -> Asking[Reply | Consulted]:
    """The calls that are due, or else the answer, once each question on the way is recorded."""
    catalog, plan = Catalog(_still_to_do(run, config)), Plan.of(run)
    if plan and not all(step.tool in catalog.entries for step in plan.steps):
        plan = None
    model = Questioner(catalog, messages, timeout, progress(run).turn.consulted)
    turn = current_turn(run, str(config.system or ""), catalog, model, plan or Plan())
    try:
        if plan is None:
            yield from _plan(turn)
        calls = yield from _next_calls(turn, required)
        if calls and may_call:
            reply = Reply([turn.plan.as_thinking(), *calls], "tool_use")
        else:
            for step in turn.plan.steps:
                if not turn.result(step) and not step.withheld:
                    step.withheld = "no more calls could be made"
            format = config.output.schema if config.output else None
            again = bool(progress(run).budget.discarded)
            reply = yield from conclude(turn, format, again=again)
            if isinstance(reply, Reply) and not format and _holds_a_call(reply, config, again):
                reply = Reply((), "malformed", problem="it held a call. Answer in words")
    except Answered as answered:
        return answered.event
    except Unusable as unusable:
        reply = unusable.reply
    return evolve(reply, usage=model.usage) if isinstance(reply, Reply) else reply


def listing(config: Config) -> Message:
    """What guided mode sends in place of the tools' schemas."""
    return Message("system", functions(Catalog(config.specs)))


def _still_to_do(run: OrchestrationState, config: Config) -> tuple[ToolSpec, ...]:
    """Each phase plans the request afresh, so it must not see the writes of the one before it."""
    now = progress(run)
    before = [each.result for each in run.messages[: now.stay.first_message] if each.result]
    done = {each.tool for each in before if each.success and each.index >= now.turn.first_call}
    return tuple([spec for spec in config.specs if spec.read_only or spec.name not in done])


def _holds_a_call(reply: Reply, config: Config, again: bool) -> bool:
    """A call that is written into the answer has no origin, so it must not run."""
    recovered = recover(reply, config.specs, may_ask=not again) if reply.usage.requests else reply
    return bool(recovered.calls) or recovered.stop_reason == "malformed"


def _plan(turn: Turn) -> Asking[None]:
    offer = yield from choosing.first_offer(turn)
    for _ in range(_MAX_EXTENSIONS + 1):
        if not offer or not (yield from _add_calls(turn, offer)):
            return
        offer = choosing.further_offer(turn)


def _add_calls(turn: Turn, offer: list[Entry], hint: str = "") -> Asking[bool]:
    """Ask for calls of these tools, and say whether the plan has grown."""
    before, declined = len(turn.plan.steps), []
    calls = yield from ask_for_calls(turn, offer, hint)
    for call in completed(turn, gathered(calls)):
        tool, kept = turn.catalog.entries[call.name], len(turn.plan.steps)
        if kept and is_padding(turn, tool, call):
            continue
        targets = _targets(turn, call)
        if stray := [each for each in targets if not covers(turn, tool, each)]:
            declined.append(Step(call.name, withheld=f"you did not ask for it on {stray[0]}"))
            continue
        step, order = (yield from ground(turn, call)), writes.order_for(turn, tool, targets)
        if tool.acts and not order and not step.withheld:
            if not (yield from writes.confirmed(turn, call)):
                del turn.plan.steps[kept:]
                step = Step(call.name, withheld="I cannot be sure that you asked for it")
        elif step.withheld and not order and (before or not choosing.is_personal(turn)):
            continue  # the model only guessed that the tool was meant
        step.condition = order.condition if order else ""
        if step.withheld:
            declined.append(step)
        else:
            turn.plan.add(step)
    for step in declined:
        if all(each.tool != step.tool for each in turn.plan.steps):
            turn.plan.add(step)
    return len(turn.plan.steps) > before


def _targets(turn: Turn, call: Call) -> list[str]:
    """The user's words that the model has written for the keys of a call."""
    tool = turn.catalog.entries[call.name]
    keys = [
        call.arguments.get(name)
        for name, each in tool.parameters.items()
        if turn.catalog.is_key(tool, each)
    ]
    texts = [str(field.value) for field in fields_of(keys)]
    return [text for text in texts if is_quoted(turn, text)]


def _next_calls(turn: Turn, required: Sequence[str]) -> Asking[list[Call]]:
    for position in range(len(turn.plan.steps)):
        yield from repair(turn, position)
    calls = yield from due(turn)
    if not calls and turn.plan.steps and turn.plan.revisions < _MAX_REVISIONS:
        turn.plan.revisions += 1
        yield from _revise(turn)
        calls = yield from due(turn)
    declined = {step.tool for step in turn.plan.steps if step.withheld}
    offer = [turn.catalog.entries[name] for name in required if name not in declined]
    offer = [tool for tool in offer if not (tool.acts and writes.is_ruled_out(turn, tool))]
    if not calls and offer:
        for call in (yield from ask_for_calls(turn, offer)):
            turn.plan.add((yield from ground(turn, call)))
        calls = yield from due(turn)
    return calls


def _revise(turn: Turn) -> Asking[None]:
    """Plan again, if the results leave part of the request open."""
    steps, hint = turn.plan.steps, ""
    if any(map(turn.problem, steps)):
        if relink(turn):
            return
        if turn.plan.revisions == 1 and (offer := choosing.second_guess(turn)):
            steps[:] = [evolve(step, goal=False) for step in steps]
            yield from _add_calls(turn, offer)
        return
    offer = choosing.further_offer(turn)
    if not offer:
        name, offer = choosing.overlooked(turn)
        hint = f"Now look up {name}. " if offer else ""
    if offer := offer or choosing.trail(turn):
        yield from _add_calls(turn, offer, hint)
