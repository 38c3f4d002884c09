"""A person who is named through another: "Ann's manager" is not Ann."""

import re

from toolstate.engine.guided.plan import Need, Step
from toolstate.engine.guided.turn import Turn
from toolstate.engine.guided.words import stems

_RELATIONS = "manager|boss|supervisor|mentor|deputy|assistant|partner|spouse|parent|guardian"


def follow_relation(turn: Turn, step: Step, served: tuple[str, ...]) -> None:
    """Make a lookup of Ann into one of her manager, whom a first lookup of Ann names.

    `served` are the tools that wait for the lookup. One that speaks of managers wants Ann herself.
    """
    tool, request = turn.tool(step), turn.request
    for name, person in list(step.arguments.items()) if tool.spec.read_only else ():
        who = re.escape(str(person))
        pattern = rf"{who}'s (?:line )?({_RELATIONS})\b(?!,| and)|\b({_RELATIONS}) of {who}"
        relation = stems(" ".join(map(" ".join, re.findall(pattern, request.frame, re.I))))
        wants_more = served or tool.relevance(request.topics - relation)
        taken = any(turn.catalog.entries[each].relevance(relation) for each in served)
        if tool.relevance(relation) == 2 and wants_more and not taken:  # a field, not in its name
            first = turn.plan.add(Step(step.tool, dict(step.arguments), goal=False))
            step.needs.append(Need(name, first, step.arguments.pop(name)))
