import asyncio

import pytest
from scripting import add, entry_of

import toolstate as ts


def test_the_decorator_works_with_and_without_arguments_and_leaves_a_callable():
    @ts.tool
    def double(n: int):
        """Double it."""
        return 2 * n

    @ts.tool(name="math.halve", read_only=True)
    async def halve(n: int):
        return n // 2

    assert (double(2), double.__name__, double.__doc__) == (4, "double", "Double it.")
    assert asyncio.run(halve(n=4)) == 2
    assert ts.ToolRegistry([double, halve]).execute("math.halve", {"n": "8"}) == 4


def test_a_tool_can_be_declared_again_with_other_options():
    changed = ts.tool(add, name="plus", timeout=5)
    assert (changed.name, changed.read_only, changed.timeout) == ("plus", True, 5)
    assert (add.name, add.timeout) == ("add", None)
    assert entry_of(changed, {"a": 1, "b": "2"}).result == 3


def test_execute_checks_calls_once_and_raises_what_the_tool_raises():
    registry, tries = ts.ToolRegistry(), []

    @registry.register
    def fetch(page: int):
        tries.append(page)
        raise ConnectionError("down")

    with pytest.raises(ts.ToolstateError, match="page"):
        registry.execute("fetch", {"page": 1.5})
    with pytest.raises(ConnectionError, match="down"):
        registry.execute("fetch", {"page": "1"})
    assert tries == [1]


def test_an_unknown_name_lists_the_tools():
    registry = ts.ToolRegistry([add])
    with pytest.raises(ts.ToolstateError, match=r"'sum'.*add"):
        registry.get_schema("sum")
    with pytest.raises(ts.ToolstateError, match=r"'sum'.*add"):
        registry.execute("sum", {})


def test_a_duplicate_name_is_an_error():
    with pytest.raises(ts.ToolstateError, match="two tools are named add"):
        ts.ToolRegistry([add]).register(ts.tool(lambda: 1, name="add"))


def generator():
    yield 1


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: ts.tool("add"), "must be a function"),
        (lambda: ts.tool(lambda: 1), "cannot name a tool"),
        (lambda: ts.tool(generator), "generator"),
        (lambda: ts.tool(lambda *values: 1, name="f"), "by name"),
        (lambda: ts.tool(lambda self: 1, name="f"), "method of an instance"),
        (lambda: ts.tool(add, readonly=True), "no option readonly"),
        (lambda: ts.tool(add, read_only="false"), "True or False"),
        (lambda: ts.tool(add, timeout=-1), "timeout"),
        (lambda: ts.tool(add, timeout=0), "timeout"),
        (lambda: ts.tool(add, retry=3), "takes a Retry"),
        (lambda: ts.tool(add, approval="yes"), "approval"),
        (lambda: ts.ToolRegistry(add), "list of functions"),
        (lambda: ts.ToolRegistry([add]).get_schema(add), "no tool named"),
        (lambda: ts.Retry(attempts=0), "attempts"),
        (lambda: ts.Retry(base_delay=float("nan")), "base_delay"),
        (lambda: ts.Retry(jitter=2), "jitter"),
        (lambda: ts.Retry(on=["ValueError"]), "exception classes"),
    ],
)
def test_a_mistake_in_set_up_fails_when_the_object_is_built(build, cause):
    with pytest.raises(ts.ToolstateError, match=cause):
        build()
