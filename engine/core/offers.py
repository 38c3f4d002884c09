"""What the engines and phases around a call have to say about its tool.

Rules follow the function. A routine or a sub-agent that wraps a listed function again, or gives it
another name, gets that function's approval, guard, phase and bound parameters with it.
"""

from collections.abc import Iterator
from typing import Any

from toolstate.engine.config import Config
from toolstate.engine.core.frame import Frame
from toolstate.engine.routines.targets import Target
from toolstate.engine.workflow import Choice
from toolstate.states.progress import OpenCall
from toolstate.states.values import brief
from toolstate.states.workflow import Cause, WorkflowSpec
from toolstate.tools.tool import Tool


def tools_whose_rules_apply(frame: Frame, tool: Tool) -> list[Tool]:
    """The tools whose approval and guard hold for a call of `tool`. The first is `tool` itself."""
    found = [tool]
    for around in frame.parent.lineage() if frame.parent else ():
        found += [each for each in _same(tool, list(around.listed_tools())) if each not in found]
    return found


def _same(tool: Tool, listed: list[Tool]) -> list[Tool]:
    """An engine may list one function under two names, and each name then has its own rules."""
    same = [each for each in listed if each._shares_code_with(tool)]
    named = [each for each in same if each.name == tool.name]
    return named[:1] or same


def _workflows(
    frame: Frame, open: OpenCall, target: Target | None
) -> Iterator[tuple[Frame, Config, list[str]]]:
    """Each frame whose workflow lists the call's tool, the phase that was asked, and its names."""
    asked = open
    for each in frame.lineage():
        if workflow := each.base.workflow:
            names = [open.call.name] if open.call.name in workflow._listed else []
            if isinstance(target, Tool) and workflow._listed.get(target.name) is not target:
                names = [t.name for t in _same(target, [*workflow._listed.values()])] or names
            if names:
                yield each, each.config_of(asked), names
        asked = each.call or asked


def not_on_offer(frame: Frame, open: OpenCall, target: Target | None) -> str | None:
    """Why a phase, of this run or of one around it, keeps the call from running."""
    name, now = open.call.name, frame.progress
    if isinstance(target, Choice):
        if now.moved:
            return f"An earlier call of this reply has already led on to {frame.run.phase}."
        return None if name in frame.offer().choices else _elsewhere(frame, name)
    judged = frame.base.workflow is not None and frame.config_of(open).causes_moves(name)
    if judged and now.moved and open.by_a_model and frame.config.causes_moves(name):
        return f"An earlier call of this reply has led on to {frame.run.phase}: call {name} again."
    if open.by_a_model and _would_go_uncounted(frame, target):
        return f"{name} decides where the workflow goes, so a sub-agent cannot call it."
    for each, config, names in _workflows(frame, open, target):
        # After a move, a read that can cause no move may still run in the phase that it has left.
        harmless = isinstance(target, Tool) and target.read_only and not judged
        for phase in [config] if harmless else [config, each.config]:
            if any(phase.offers(known, open.by) for known in names):
                continue
            if any(each.config.offers(known, open.by) for known in names):
                return f"{name} was not yet on offer for this call. It is now: call it again."
            return _elsewhere(each, name)
        gate = config.phase and missed_gate(each, config.phase.name)
        is_clean_up = each.progress.interruption or each.progress.cancelled is not None
        if gate and not is_clean_up:
            return f"{name} cannot run, since this run has not passed the gate {gate}."
    return None


def _would_go_uncounted(frame: Frame, target: Target | None) -> bool:
    """Whether a workflow around this run judges each result of the tool, as it does a PIN's.

    Only a run's own calls move it, so a nested model could otherwise guess as often as it liked.
    """
    for around in frame.parent.lineage() if frame.parent else ():
        if (workflow := around.base.workflow) and isinstance(target, Tool):
            names = {each.name for each in _same(target, list(around.listed_tools()))}
            moves = [m for m in workflow._spec.moves_from(around.run.phase) if m.tool in names]
            if any(m.conditional or m.dest is None or m.kind == "failed" for m in moves):
                return True
    return False


def _elsewhere(frame: Frame, name: str) -> str:
    return f"{name} was not on offer for this call. The tools now are: {on_offer(frame)}"


def on_offer(frame: Frame) -> str:
    return brief(", ".join([spec.name for spec in frame.offer().specs]), 500) or "none"


def bound(frame: Frame, open: OpenCall, tool: Tool) -> dict[str, Any]:
    """The values that the data gives to the call's parameters, which may still be None."""
    values, workflow = {}, frame.base.workflow
    # A form looks an id up with the engine's tools, and must not find another customer's.
    if open.by == "guided" and workflow and (form := workflow._forms.get(open.phase or "")):
        taken = form.bind.keys() & tool.parameters.get("properties", {}).keys()
        values = {name: (frame.progress.data or {}).get(form.bind[name]) for name in sorted(taken)}
    for each, config, names in _workflows(frame, open, tool):
        for parameter, field in config.phase.bind.items() if config.phase else ():
            takers = [tool, *[config.tools[name] for name in names if name in config.tools]]
            if any(parameter in taker.parameters.get("properties", ()) for taker in takers):
                values[parameter] = (each.progress.data or {}).get(field)
    return values


def missed_gate(frame: Frame, phase: str) -> str | None:
    """A trigger on every way to `phase` under the present workflow, which the record lacks."""
    workflow, passed = frame.base.workflow, frame.progress.passed
    if workflow is None or frame.memo.get(("gates", phase)):
        return None
    for gate in sorted(workflow._gates[phase], key=lambda gate: gate.trigger):
        moves = [
            (dest, then) for (trigger, dest), then in passed.items() if trigger == gate.trigger
        ]
        if not any(_led_toward(phase, gate, dest, then, workflow._spec) for dest, then in moves):
            return f'"{gate.trigger}"'
    frame.memo["gates", phase] = True
    return None


def _led_toward(phase: str, gate: Cause, dest: str, then: WorkflowSpec, now: WorkflowSpec) -> bool:
    """Whether a recorded move to `dest` left the run on the far side of the gate."""
    if now.phase(dest):
        # If the trigger no longer leads straight to `dest`, a phase may have been put in between.
        direct = any((move.trigger, move.dest) == (gate.trigger, dest) for move in now.moves)
        beyond = not direct and dest in now.reached_from(phase, without=gate.trigger)
        return beyond or phase in now.reached_from(dest, without=gate.trigger)
    # The destination has been renamed since, so the workflow of that time has to say. There, a
    # phase whose name is gone stands for the present one if it had one of the same tools.
    present, reached = now.phase(phase), then.reached_from(dest, without=gate.trigger)
    gone = [each for each in then.phases if each.name in reached and not now.phase(each.name)]
    return phase in reached or any(present and {*each.tools} & {*present.tools} for each in gone)
