"""Calls that a model wrote as text."""

from collections.abc import Sequence

from toolstate.states.messages import Call, Reply, ToolSpec
from toolstate.states.values import loads


def recover(reply: Reply, tools: Sequence[ToolSpec]) -> Reply:
    """`reply`, which has no calls, with those of its text; as it is; or marked `malformed`."""
    try:
        data = loads(reply.text)
    except ValueError:
        return reply
    if isinstance(data, dict) and any(data.get("name") == tool.name for tool in tools):
        call = Call(data["name"], data.get("arguments"), recovered=True)
        return Reply((call,), "tool_use", usage=reply.usage)
    return reply
