import subprocess
import sys
from typing import Annotated

import pydantic
import pytest
from langchain_core import tools as lc
from scripting import both_drivers, entry_of, scripted

import toolstate as ts


@lc.tool(parse_docstring=True)
def find_user(name: str, limit: int = 1) -> dict:
    """Look up a user.

    Args:
        name: Their first name.
        limit: How many.
    """
    return {"id": 7, "name": name}


@lc.tool
async def double(number: int) -> int:
    """Double a number."""
    return 2 * number


class Counter(lc.BaseTool):
    name: str = "count"
    description: str = "Count up."
    total: int = 0

    def _run(self, step: int):
        self.total += step
        return self.total


class AsyncCounter(Counter):
    def _run(self, step: int):
        raise NotImplementedError

    async def _arun(self, step: int):
        return super()._run(step)


@both_drivers
@pytest.mark.parametrize("kind", [Counter, AsyncCounter])
def test_langchain_tools_run_as_they_are_and_feed_references(kind, drive):
    calls = [
        ts.call("find_user", {"name": "Ada"}),
        ts.call("double", {"number": "$[0].id"}),
        ts.call("count", {"step": "3"}),
        ts.call("count", {"step": "many"}),
    ]
    counter = kind()
    history = drive(scripted([calls, "."], [find_user, double, counter])).execution_history
    assert [entry.result for entry in history[1:3]] == [14, 3]
    assert (history[3].error_type, counter.total) == ("BadArguments", 3)


def test_its_name_description_and_schema_reach_the_model_and_options_apply():
    tool = ts.tool(find_user, approval=True)
    assert (tool.name, tool.description) == ("find_user", "Look up a user.")
    assert tool.parameters["properties"]["name"]["description"] == "Their first name."
    assert tool.parameters["required"] == ["name"]
    assert scripted([ts.call("find_user", {"name": "Ada"})], [tool]).run("Go.").pending


def test_a_tool_of_one_text_and_one_with_a_raw_schema_work():
    shout = ts.tool(lc.Tool("Shout It", str.upper, "Shout."), name="shout")
    assert entry_of(shout, {"tool_input": "hi"}).result == "HI"
    schema = {"type": "object", "properties": {"type": {"type": "string"}}}
    raw = lc.StructuredTool(name="raw", args_schema=schema, func=lambda **given: given)
    for kind in "plain", "tool_call":
        assert entry_of(ts.tool(raw), {"type": kind}).result == {"type": kind}


def test_its_validators_apply_and_an_error_that_it_handles_is_still_a_failure():
    class Order(pydantic.BaseModel):
        id: Annotated[str, pydantic.AfterValidator(str.upper)]

    def find(id):
        if id != "A":
            raise lc.ToolException("no such order")
        return {"id": id}

    tool = ts.tool(
        lc.StructuredTool.from_function(
            find, description="Find.", args_schema=Order, handle_tool_error="Ask for the number."
        )
    )
    assert entry_of(tool, {"id": "a"}).result == {"id": "A"}
    assert entry_of(tool, {"id": "b"}).error == "Ask for the number."


def test_a_call_id_is_injected_and_any_other_injected_argument_is_refused():
    @lc.tool
    def mark(id: Annotated[str, lc.InjectedToolCallId], text: str) -> str:
        """Mark."""
        return text if id else ""

    @lc.tool
    def mine(user: Annotated[str, lc.InjectedToolArg]) -> str:
        """List."""

    assert entry_of(ts.tool(mark), {"text": "a"}).result == "a"
    assert entry_of(ts.tool(mark), {"text": "a", "id": "1"}).error_type == "BadArguments"
    with pytest.raises(ts.ToolstateError, match="inject its argument user"):
        ts.tool(mine)


def test_langchain_is_not_imported():
    program = "import sys, toolstate as ts; ts.tool(lambda: 1, name='f'); print(*sys.modules)"
    assert "langchain_core" not in subprocess.check_output(
        [sys.executable, "-c", program], text=True
    )
