"""Tools by name."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from toolstate.states.errors import BadArguments, BadValue, UnknownTool, UsageError
from toolstate.states.progress import new_id
from toolstate.states.values import brief, to_data
from toolstate.tools.results import Remarked
from toolstate.tools.signature import CallContext
from toolstate.tools.tool import Tool, tool


class ToolRegistry:
    """A set of tools, by name."""

    def __init__(self, tools: Iterable[Callable[..., Any]] = ()) -> None:
        if not isinstance(tools, Iterable) or isinstance(tools, str | Mapping):
            raise UsageError(f"tools must be a list of functions and Tools, not {tools!r}")
        self._tools: dict[str, Tool] = {}
        for each in tools:
            self.register(each)

    def register(self, fn: Callable[..., Any]) -> Tool:
        """Add a function or a Tool. Also a decorator."""
        made = fn if isinstance(fn, Tool) else tool(fn)
        if made.name in self._tools:
            raise UsageError(f"two tools are named {made.name}: rename one with tool(name=...)")
        self._tools[made.name] = made
        return made

    def get_schema(self, name: str) -> dict[str, Any]:
        """The tool's `name`, `description` and `parameters`."""
        found = self[name]
        parameters = to_data(found.parameters)
        return {"name": name, "description": found.description, "parameters": parameters}

    def execute(self, name: str, arguments: Mapping[str, Any]) -> Any:
        """Check the arguments, call the tool once, and raise what it raises."""
        found = self[name]
        if found._signature.steps:
            raise UsageError(f"{name} is a routine: run it with Engine(None, tools).run(call(...))")
        if found.approval or found.guard:
            raise UsageError(
                f"{name} has an approval or a guard, which only a run can apply: "
                "run it with Engine(None, tools).run(call(...))"
            )
        found._check_not_in_a_routine()
        try:
            checked = found._check(to_data(arguments))
        except BadValue as error:
            raise BadArguments(f"an argument for {name} is {error}") from None
        result = found._invoke(checked, lambda: CallContext(idempotency_key=new_id()))
        if inspect.isawaitable(result):
            from toolstate.tools.background import submit

            result = submit(result).result()
        return result.value if isinstance(result, Remarked) else result

    def _get(self, name: str) -> Tool | None:
        return self._tools.get(name)

    def __getitem__(self, name: str) -> Tool:
        if name not in self._tools:
            known = brief(", ".join(self._tools), 500) or "none"
            raise UnknownTool(f"there is no tool named {brief(repr(name))}; the tools are: {known}")
        return self._tools[name]

    def __contains__(self, name: object) -> bool:
        return name in self._tools

    def __iter__(self) -> Iterator[Tool]:
        return iter(self._tools.values())

    def __len__(self) -> int:
        return len(self._tools)
