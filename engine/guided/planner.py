"""Guided mode: one reply of the run, put together from narrow questions to the model."""

from collections.abc import Sequence

from attrs import evolve

from toolstate.engine.config import Config
from toolstate.engine.guided import choosing, writes
from toolstate.engine.guided.binding import bind
from toolstate.engine.guided.catalog import Catalog, Entry
from toolstate.engine.guided.conditions import holds
from toolstate.engine.guided.grounding import ground
from toolstate.engine.guided.outcome import conclude
from toolstate.engine.guided.plan import Plan, Step
from toolstate.engine.guided.questions import Asking, Questioner, Unusable
from toolstate.engine.guided.repairs import repair
from toolstate.engine.guided.request import UserRequest
from toolstate.engine.guided.spans import ask_for_calls
from toolstate.engine.guided.turn import Turn
from toolstate.engine.guided.words import stems
from toolstate.engine.text_calls import recover
from toolstate.states.messages import Call, Message, Reply, Result
from toolstate.states.run import OrchestrationState
from toolstate.states.values import dumps

_MAX_EXTENSIONS = 3  # further questions for calls, before the first is made
_MAX_REVISIONS = 2  # and after the results
_EARLIER_MESSAGES = 10  # of the user's, searched for a value


def guided_reply(
    run: OrchestrationState,
    config: Config,
    messages: list[Message],
    timeout: float | None,
    required: Sequence[str],
) -> Asking[Reply]:
    """The calls that are due, or else the answer."""
    catalog = Catalog(config.specs)
    said = [each.text for each in reversed(run.messages) if each.role == "user"] or [""]
    request, *earlier = map(UserRequest.read, said[: _EARLIER_MESSAGES + 1])
    model, plan = Questioner(catalog, messages, timeout), Plan.of(run)
    if plan and not all(step.tool in catalog.entries for step in plan.steps):
        plan = None
    history, system = run.execution_history, config.system or ""
    turn = Turn(
        catalog, model, request, earlier, system, history, _last_results(run), plan or Plan()
    )
    try:
        if plan is None:
            yield from _plan(turn)
        calls = yield from _next_calls(turn, required)
        if calls:
            reply = Reply([turn.plan.as_thinking(), *calls], "tool_use")
        else:
            format = config.output.schema if config.output else None
            reply = yield from conclude(turn, format, again=bool(run._budget.discarded))
            if isinstance(reply, Reply) and not format and _holds_a_call(reply, config):
                reply = Reply((), "malformed", problem="it held a call. Answer in words")
    except Unusable as unusable:
        reply = unusable.reply
    return evolve(reply, usage=model.usage) if isinstance(reply, Reply) else reply


def _holds_a_call(reply: Reply, config: Config) -> bool:
    """A call that is written into the answer has no origin, so it must not run."""
    recovered = recover(reply, config.specs) if reply.usage.requests else reply
    return bool(recovered.calls) or recovered.stop_reason == "malformed"


def _last_results(run: OrchestrationState) -> list[Result]:
    results: list[Result] = []
    began = False
    for message in reversed(run.messages):
        if message.role == "user" and results:
            break
        began = began or message.role == "user"
        if began and message.result:
            results.append(message.result)
    return results[::-1]


def _plan(turn: Turn) -> Asking[None]:
    offer = yield from choosing.first_offer(turn)
    for _ in range(_MAX_EXTENSIONS + 1):
        if not offer or not (yield from _add_calls(turn, offer)):
            return
        offer = choosing.further_offer(turn)


def _add_calls(turn: Turn, offer: list[Entry], hint: str = "") -> Asking[bool]:
    """Ask for calls of these tools, and say whether the plan has grown."""
    before = len(turn.plan.steps)
    for call in _gathered((yield from ask_for_calls(turn, offer, hint))):
        tool, kept = turn.catalog.entries[call.name], len(turn.plan.steps)
        if kept and _is_padding(turn, tool, call):
            continue
        step, order = (yield from ground(turn, call)), writes.order_for(turn, tool)
        if tool.acts and not order and not step.withheld:
            if not (yield from writes.confirmed(turn, call)):
                del turn.plan.steps[kept:]
                step = Step(call.name, withheld="I cannot be sure that you asked for it")
        elif step.withheld and not order and (before or not choosing.is_personal(turn)):
            continue  # the model only guessed that the tool was meant
        step.condition = order.condition if order else ""
        if not step.withheld or all(each.tool != step.tool for each in turn.plan.steps):
            turn.plan.add(step)
    return len(turn.plan.steps) > before


def _is_padding(turn: Turn, tool: Entry, call: Call) -> bool:
    """A small model that has made its call goes on through the options that nobody asked for."""
    options = [name for name, each in tool.parameters.items() if each.options]
    spoken = stems(turn.request.text) & stems(dumps(list(call.arguments.values())))
    return bool(options) and len(options) == len(tool.parameters) and not spoken


def _gathered(calls: list[Call]) -> list[Call]:
    """A small model makes one call for each item where the tool takes the whole list."""
    first = calls[0]
    for name in first.arguments if len(calls) > 1 else ():
        lists = [call.arguments.get(name) for call in calls]
        if all(isinstance(each, list) and len(each) == 1 for each in lists) and all(
            call.name == first.name and call.arguments | {name: lists[0]} == first.arguments
            for call in calls
        ):
            items = [each.arguments[name][0] for each in calls]
            return [Call(first.name, first.arguments | {name: items})]
    return calls


def _next_calls(turn: Turn, required: Sequence[str]) -> Asking[list[Call]]:
    for position in range(len(turn.plan.steps)):
        yield from repair(turn, position)
    calls = yield from _due(turn)
    if not calls and turn.plan.steps and turn.plan.revisions < _MAX_REVISIONS:
        turn.plan.revisions += 1
        yield from _revise(turn)
        calls = yield from _due(turn)
    if not calls and required:
        offer = [turn.catalog.entries[name] for name in required]
        for call in (yield from ask_for_calls(turn, offer)):
            turn.plan.add((yield from ground(turn, call)))
        calls = yield from _due(turn)
    return calls


def _revise(turn: Turn) -> Asking[None]:
    """Plan again, if the results leave part of the request open."""
    steps, hint = turn.plan.steps, ""
    if any(map(turn.problem, steps)):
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


def _due(turn: Turn) -> Asking[list[Call]]:
    """The calls of the steps that wait for nothing. Nothing overtakes a write."""
    calls: list[Call] = []
    steps, known = turn.plan.steps, len(turn.history)

    def ended(step: Step) -> bool:
        return bool(step.withheld) or (step.index is not None and step.index < known)

    for step in _in_order(turn):
        if step.index is not None or step.withheld:
            continue
        sources = [steps[at] for at in (*step.after, *(need.source for need in step.needs))]
        if turn.tool(step).acts:  # as in "refund it, and tell her so"
            sources += [
                s
                for s in steps[: _position(steps, step)]
                if turn.tool(s).acts and s.tool != step.tool
            ]
        if step.condition:
            sources += [each for each in steps if not turn.tool(each).acts]
        if not all(map(ended, sources)):
            if turn.tool(step).acts:
                break
        elif any(map(turn.problem, sources)):
            step.withheld = "a step that it rests on failed"
        elif step.condition and not (yield from holds(turn, step.condition)):
            step.withheld = f'the results do not show that "{step.condition}" is met'
        elif made := (yield from bind(turn, step)):
            step.index = known + len(calls)
            steps += [Step(step.tool, index=step.index + n) for n in range(1, len(made))]
            calls += made
    return calls


def _position(steps: list[Step], step: Step) -> int:
    return next(at for at, each in enumerate(steps) if each is step)


def _in_order(turn: Turn) -> list[Step]:
    """Lookups and the reads that a condition rests on come first, then the rest as planned."""
    steps = turn.plan.steps
    conditional = any(step.condition for step in steps)
    reads = [step for step in steps if not turn.tool(step).acts and (conditional or not step.goal)]
    reads += [steps[need.source] for step in steps for need in step.needs]
    early = {id(step) for step in reads if not turn.tool(step).acts}
    return sorted(steps, key=lambda step: id(step) not in early)
