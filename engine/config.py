"""What the user has decided about a run, apart from the model."""

from typing import Any

from attrs import frozen

from toolstate.engine.replies.output import OutputType
from toolstate.states.events import Configured
from toolstate.states.messages import ToolSpec
from toolstate.tools.registry import ToolRegistry
from toolstate.tools.retry import Retry, check_number


@frozen
class Limits:
    """What one turn may spend. None means no limit."""

    max_iterations: int | None = 10
    max_tool_calls: int | None = None
    max_total_tokens: int | None = None
    max_seconds: float | None = None
    max_parallel: int | None = 8

    def __attrs_post_init__(self) -> None:
        least = {"max_iterations": 1, "max_tool_calls": 0, "max_total_tokens": 1, "max_parallel": 1}
        for name in (*least, "max_seconds"):
            if (value := getattr(self, name)) is not None:
                check_number(f"Limits.{name}", value, least=least.get(name, 0), whole=name in least)


@frozen(kw_only=True)
class Config:
    model_name: str
    adapter: dict[str, Any] | None
    tools: ToolRegistry
    specs: tuple[ToolSpec, ...]
    system: str | None
    limits: Limits
    retry: Retry
    guided: bool | None
    output: OutputType | None
    require: tuple[str, ...]
    text_calls: bool
    warned: set[str]  # the writes whose retry the engine has warned of

    def retry_of(self, tool: str) -> Retry:
        return (self.tools[tool].retry if tool in self.tools else None) or self.retry

    def as_event(self) -> Configured:
        output = self.output.schema if self.output else None
        return Configured(self.model_name, self.system, self.specs, output, self.adapter)
