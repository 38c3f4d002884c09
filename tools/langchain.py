"""A LangChain tool as a schema and a function. LangChain itself is never imported."""

from collections.abc import Callable
from typing import Any, Protocol, TypeGuard

from toolstate.states.errors import ToolstateError, UsageError
from toolstate.states.progress import new_id
from toolstate.tools.results import data_in
from toolstate.tools.schema.json_schema import Schema


class LangChainTool(Protocol):
    name: str
    description: str

    @property
    def tool_call_schema(self) -> Any: ...


class ToolException(ToolstateError):
    """A failure that a LangChain tool has put into words itself."""


def is_langchain_tool(thing: object) -> TypeGuard[LangChainTool]:
    return hasattr(type(thing), "tool_call_schema") and hasattr(thing, "invoke")


def parameters_of(tool: Any) -> Schema:
    """What the model may pass, which leaves out injected arguments."""
    if tool.args_schema is None and hasattr(tool, "func"):  # Such a tool takes a single text.
        return {"properties": tool.args, "required": list(tool.args)}
    schema = tool.tool_call_schema
    if not isinstance(schema, dict):
        schema = (getattr(schema, "model_json_schema", None) or schema.schema)()
    for name, field in _injected(tool).items():
        if field.is_required() and not _is_call_id(field):
            raise UsageError(
                f"tool {tool.name}: nothing here can inject its argument {name}: wrap it in a "
                "function that takes a CallContext"
            )
    return {key: value for key, value in schema.items() if key not in ("title", "description")}


def function_of(tool: Any) -> Callable[..., Any]:
    """Goes through `invoke`, so that the tool's validators, callbacks and handlers apply."""
    # Given a whole tool call, LangChain injects its id and marks an error that it has handled, but
    # turns the result into text. So a tool that needs neither gets only its arguments.
    whole = tool.handle_tool_error or tool.handle_validation_error
    whole = whole or any(map(_is_call_id, _injected(tool).values()))

    def request(arguments: dict[str, Any]) -> dict[str, Any]:
        if whole or arguments.get("type") == "tool_call":
            return {"type": "tool_call", "name": tool.name, "args": arguments, "id": new_id()}
        return arguments

    async def acall(**arguments: Any) -> Any:
        return _result(await tool.ainvoke(request(arguments)))

    def call(**arguments: Any) -> Any:
        try:
            return _result(tool.invoke(request(arguments)))
        except NotImplementedError:  # A subclass that has only `_arun` raises this.
            own = sum("_arun" in vars(cls) for cls in type(tool).__mro__) > 1
            if hasattr(tool, "func") or not own:
                raise
        return acall(**arguments)

    return acall if getattr(tool, "coroutine", None) and not getattr(tool, "func", None) else call


def _result(answer: Any) -> Any:
    if not hasattr(answer, "tool_call_id") or not hasattr(answer, "status"):
        return answer
    if answer.status == "error":
        raise ToolException(answer.content)
    return data_in(answer.content) if isinstance(answer.content, str) else answer.content


def _injected(tool: Any) -> dict[str, Any]:
    shown = getattr(tool.tool_call_schema, "model_fields", None)
    if shown is None:
        return {}
    return {k: v for k, v in tool.get_input_schema().model_fields.items() if k not in shown}


def _is_call_id(field: Any) -> bool:
    kinds = (note if isinstance(note, type) else type(note) for note in field.metadata)
    return any(kind.__name__ == "InjectedToolCallId" for kind in kinds)
