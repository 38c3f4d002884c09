"""Trying a step that failed in another way. A write that ran is never tried again."""

import re

from attrs import evolve

from toolstate.engine.guided.grounding import ground, look_up
from toolstate.engine.guided.plan import Need, Step
from toolstate.engine.guided.questions import Asking
from toolstate.engine.guided.request import first_stretch, is_identifier, mentions
from toolstate.engine.guided.spans import ask_for_calls
from toolstate.engine.guided.turn import Turn
from toolstate.engine.guided.words import stems, topics
from toolstate.states.values import as_text


def repair(turn: Turn, position: int) -> Asking[None]:
    """Put a second try in the place of a failed step, if there is one to make."""
    step = turn.plan.steps[position]
    result = turn.result(step)
    if result is None or step.repairs or not turn.problem(step):
        return
    step.repairs += 1
    if result.error_type == "Refused":
        again = yield from _after_a_lookup(turn, step, result.error or "")
    elif result.error_type == "BadArguments" and not result.attempts:
        again = yield from _rewritten(turn, step)
    elif turn.tool(step).spec.read_only and result.error_type != "Denied" and not step.needs:
        again = _respelt(turn, step) or (yield from _looked_up(turn, step))
    else:
        again = None
    if again and not again.withheld:
        turn.plan.steps[position] = evolve(again, goal=step.goal, index=None, repairs=1)


def relink(turn: Turn) -> bool:
    """A read that failed on the name that began a chain wants what that chain has found."""
    steps = turn.plan.steps
    found = [step for step in steps if turn.result(step) and not turn.problem(step)]
    for position, step in enumerate(steps):
        failed = turn.tool(step).spec.read_only and turn.result(step) and turn.problem(step)
        for name, value in step.arguments.items() if failed and step.goal else ():
            others = (as_text([*e.arguments.values()]) for e in found if e.tool != step.tool)
            if isinstance(value, str) and any(mentions(each, value) for each in others):
                newest = max(found, key=lambda each: each.index or 0)
                rest = {other: each for other, each in step.arguments.items() if other != name}
                need = Need(name, steps.index(newest))
                steps[position] = Step(step.tool, rest, [need], repairs=1)
                return True
    return False


def _after_a_lookup(turn: Turn, step: Step, reason: str) -> Asking[Step | None]:
    """A guard's refusal often names the call that must come first."""
    named = [tool for tool in turn.catalog.lookups if tool.relevance(topics(reason)) >= 2]
    before = len(turn.plan.steps)
    for call in (yield from ask_for_calls(turn, named)) if named else ():
        lookup = yield from ground(turn, call, (step.tool,))
        if not lookup.withheld:
            turn.plan.add(lookup)
    added = list(range(before, len(turn.plan.steps)))
    return evolve(step, after=added) if added else None


def _rewritten(turn: Turn, step: Step) -> Asking[Step | None]:
    """The model has the error before it. What the call is aimed at may not change."""
    tool = turn.tool(step)
    if tool.acts:
        return None  # a limit on a write is for the user to hear of, not to be worked around
    calls = yield from ask_for_calls(turn, [tool], "Correct that call. ")
    again = yield from ground(turn, calls[0])
    return None if (again.arguments, again.needs) == (step.arguments, step.needs) else again


def _respelt(turn: Turn, step: Step) -> Step | None:
    """ "The Atlas room" may be known as "Atlas", or the reverse, and "kettles" as "kettle"."""
    for name, value in step.arguments.items():
        free = not turn.tool(step).parameters[name].options
        if isinstance(value, str) and free and not is_identifier(value):
            # A surname may be any tool's word, and "Pete" is not "Pete Low".
            kinds, own = turn.catalog.vocabulary, frozenset(turn.tool(step).vocabulary)
            following = re.search(rf"{re.escape(value)} (\w+)", turn.request.frame, re.I)
            spellings = [
                first_stretch(value.split(), own if value.istitle() else kinds),
                re.sub(r"(?<=[a-z][^s])s$", "", value),
            ]
            if following and stems(following[1]) & own:
                spellings.append(following[0])
            for spelling in spellings:
                if spelling and spelling != value and (value.islower() or " " in value + spelling):
                    return evolve(step, arguments=step.arguments | {name: spelling})
    return None


def _looked_up(turn: Turn, step: Step) -> Asking[Step | None]:
    """The user's word may be the name of the thing whose key the tool wants."""
    for name, value in step.arguments.items():
        rest = {other: each for other, each in step.arguments.items() if other != name}
        again, parameter = Step(step.tool, rest), turn.tool(step).parameters[name]
        # An id that the user gave and that is not found is simply not there.
        if (
            step.goal
            and not is_identifier(as_text(value))
            and (yield from look_up(turn, again, parameter, as_text(value)))
        ):
            return again
    return None
