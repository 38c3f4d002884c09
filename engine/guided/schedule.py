"""Which steps of the plan are called next."""

from toolstate.engine.guided.binding import bind
from toolstate.engine.guided.conditions import holds
from toolstate.engine.guided.plan import Step
from toolstate.engine.guided.questions import Asking
from toolstate.engine.guided.turn import Turn
from toolstate.states.messages import Call
from toolstate.tools.resolver import resolve_argument_dependencies

_REPEAT = "it repeats a write"


def due(turn: Turn) -> Asking[list[Call]]:
    """The calls of the steps that wait for nothing. Nothing overtakes a write."""
    calls: list[Call] = []
    steps, known = turn.plan.steps, len(turn.history)

    def ended(step: Step) -> bool:
        return bool(step.withheld) or turn.result(step) is not None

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
        elif any(turn.problem(each) for each in sources if each.withheld != _REPEAT):
            step.withheld = "a step that it rests on failed"
        elif step.condition and not (yield from holds(turn, step.condition)):
            step.withheld = f'the results do not show that "{step.condition}" is met'
        elif made := (yield from bind(turn, step)):
            if turn.tool(step).acts and _is_a_repeat(turn, made[0], calls):
                step.goal, step.withheld = False, _REPEAT
                continue
            step.index = known + len(calls)
            steps += [Step(step.tool, index=step.index + n) for n in range(1, len(made))]
            calls += made
    return calls


def _is_a_repeat(turn: Turn, call: Call, beside: list[Call]) -> bool:
    """Two steps may come to the same write, one by a thing's name and one by its id."""

    def resolved(call: Call) -> object:
        if not turn.catalog.entries[call.name].spec.references:
            return call.arguments
        return resolve_argument_dependencies(call.arguments, turn.history)

    made = [each.arguments for each in turn.results if each.tool == call.name and each.attempts]
    return resolved(call) in [*made, *(resolved(c) for c in beside if c.name == call.name)]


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
