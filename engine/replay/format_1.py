"""A journal of format 1 replays under the rules by which its tools were described and checked."""

from collections.abc import Callable
from typing import Any

from attrs import evolve

from toolstate.engine.config import Config
from toolstate.states.events import Configured
from toolstate.tools.registry import ToolRegistry
from toolstate.tools.tool import Tool


def as_recorded(config: Config, recorded: Configured, same: Callable[[Any, Any], bool]) -> Config:
    """`config` with each tool and the output in its old form, where that is what was recorded.

    A later release may have resumed the run, and recorded the present forms.
    """
    specs = {spec.name: spec.to_dict() for spec in recorded.tools}

    def chosen(tool: Tool) -> Tool:
        old = same(specs.get(tool.name), tool._spec_in_format_1.to_dict())
        return tool._in_format_1() if old else tool

    tools, output = ToolRegistry(map(chosen, config.tools)), config.output
    if output and same(recorded.output, (old := output.in_format_1()).schema):
        output = old
    return evolve(config, tools=tools, specs=tuple(tool._spec for tool in tools), output=output)
