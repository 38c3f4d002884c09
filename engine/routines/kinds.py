"""The functions of the tools that the core carries out itself."""

from collections.abc import Callable
from typing import Any, NoReturn

from attrs import frozen

from toolstate.engine.config import Config
from toolstate.engine.replies.output import OutputType
from toolstate.states.errors import UsageError
from toolstate.states.messages import Message
from toolstate.tools.tool import Tool

MAX_DEPTH = 10  # routines and sub-agents within one another


@frozen(eq=False)
class SubAgent:
    configure: Callable[[Any], Config]  # takes the deps
    messages: tuple[Message, ...] | None = None  # from `steps.run`; else the task is the prompt

    def __call__(self, task: str) -> NoReturn:
        raise UsageError("a sub-agent runs only within a run: give it to an Engine")


@frozen(eq=False)
class Question:
    answer: OutputType

    def __call__(self, question: str, schema: dict[str, Any]) -> NoReturn:
        raise UsageError("a question is answered by a person, with Resolve(answer)")


def has_a_run(tool: Tool) -> bool:
    """Whether a call of the tool is a nested run."""
    return bool(tool._signature.steps) or isinstance(tool.fn, SubAgent)
