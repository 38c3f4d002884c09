"""What a call can name besides a tool. The core carries these out itself."""

from collections.abc import Callable
from datetime import datetime
from typing import Any, Literal, NoReturn

from attrs import frozen

from toolstate.engine.config import Config
from toolstate.engine.replies.output import OutputType
from toolstate.engine.workflow import Choice
from toolstate.states.errors import UsageError
from toolstate.states.messages import Message
from toolstate.tools.tool import Tool


@frozen(eq=False)
class SubAgent:
    """Another engine's run. It is a step by itself, or else the body of a tool from `as_tool`."""

    configure: Callable[[Any], Config]  # This takes the deps.
    messages: tuple[Message, ...] | None = None  # Without these, the call's task is the prompt.

    def __call__(self, task: str) -> NoReturn:
        raise UsageError("a sub-agent runs only within a run: give it to an Engine")


@frozen(eq=False)
class Awaited:
    """A step that waits. What comes must fit `answer`."""

    kind: Literal["question", "signal", "timer"]
    answer: OutputType | None = None


@frozen(eq=False)
class Fact:
    """A step whose result follows from the time at which it was taken."""

    result: Callable[[datetime], Any]


Target = Tool | SubAgent | Awaited | Fact | Choice


def only_reads(target: Target | None) -> bool:
    """Whether calls of the target may run side by side."""
    if isinstance(target, Tool):
        return target.read_only
    if isinstance(target, SubAgent):
        return target.configure(None).only_reads
    return target is not None


def has_a_run(target: Target | None) -> bool:
    """Whether a call of the target is a nested run."""
    if isinstance(target, Tool):
        return bool(target._signature.steps) or isinstance(target.fn, SubAgent)
    return isinstance(target, SubAgent)
