"""The plan of a turn. It rides in the thinking of each reply, so the record holds all of it."""

import re
from typing import Any

import cattrs
from attrs import define, field

from toolstate.states.messages import Result, Thinking
from toolstate.states.progress import progress
from toolstate.states.run import OrchestrationState
from toolstate.states.values import dumps, loads

_HEADING = "Plan: "
# Reasons for withholding a step that the user's next message may answer.
NOT_FOUND = "I could not find"
AMBIGUOUS = "I cannot tell which"


@define
class Need:
    """An argument, or one item of it, that the result of another step will give."""

    parameter: str
    source: int  # a position in the plan
    subject: str = ""  # the user's words for the thing


@define
class Step:
    tool: str
    arguments: dict[str, Any] = field(factory=dict)
    needs: list[Need] = field(factory=list)
    goal: bool = True  # the model asked for it, where a lookup only serves another step
    condition: str = ""
    index: int | None = None  # in `execution_history`, once it has been called
    withheld: str = ""  # why it will not be called
    after: list[int] = field(factory=list)  # positions that must come first, besides the needs
    repairs: int = 0


@define
class Plan:
    steps: list[Step] = field(factory=list)
    revisions: int = 0  # how often it has been looked over since its results came

    def add(self, step: Step) -> int:
        """The position of `step`, or of an equal one that is there already."""
        for position, other in enumerate(self.steps):
            if _identity(other) == _identity(step) and not other.withheld:
                other.goal |= step.goal
                return position
        self.steps.append(step)
        return len(self.steps) - 1

    def as_thinking(self) -> Thinking:
        return Thinking(_HEADING + dumps(_converter.unstructure(self)))

    @classmethod
    def of(cls, run: OrchestrationState) -> "Plan | None":
        """The plan of the turn in progress."""
        for message in reversed(run.messages[progress(run).stay.first_message :]):
            if message.role == "user":
                break
            if message.thinking.startswith(_HEADING):
                try:
                    return _converter.structure(loads(message.thinking[len(_HEADING) :]), cls)
                except (ValueError, cattrs.BaseValidationError):
                    break  # a model's own thinking
        return None


def failure(result: Result) -> str:
    """Why a result is of no use, if it is not. Many tools return their "not found"."""
    value = result.result
    if not result.success:
        return result.error or "it failed"
    if isinstance(value, dict):
        if value.get("error"):
            return str(value["error"])
        if any(value.get(flag) is False for flag in ("found", "success", "ok")):
            return dumps(value)
    if isinstance(value, str) and len(value) < 200:
        said = value.lower()
        for given in result.arguments.values():  # what it quotes back is not its verdict
            if isinstance(given, str) and given.strip():
                said = re.sub(rf"(?<!\w){re.escape(given[:200].lower())}(?!\w)", "…", said)
        if said.startswith(("error", "no such")) or "not found" in said:
            return value
    return ""


def _identity(step: Step) -> object:
    return step.tool, step.arguments, [(need.parameter, need.source) for need in step.needs]


_converter = cattrs.Converter(omit_if_default=True)
