"""Shorthand for tests that drive an engine with a script."""

import asyncio
import json

import pytest

import toolstate as ts

QUICK = ts.Retry(base_delay=0)
PATIENCE = 20  # seconds that a test waits for another thread before it fails


def scripted(replies, tools=(), **options):
    return ts.Engine(ts.Scripted(replies), tools, **{"retry": QUICK, **options})


def run_sync(engine, prompt="Go.", **options):
    return engine.run(prompt, **options)


def run_async(engine, prompt="Go.", **options):
    return asyncio.run(engine.arun(prompt, **options))


both_drivers = pytest.mark.parametrize("drive", [run_sync, run_async], ids=["run", "arun"])


def entry_of(tool, arguments=None, **options):
    """The history entry that one call of `tool` leaves."""
    tool = tool if isinstance(tool, ts.Tool) else ts.tool(tool, name="f")
    run = scripted([ts.call(tool.name, arguments), "Done."], [tool], **options).run("Go.")
    assert run.state == "done"
    return run.execution_history[0]


def triggers(run):
    return [str(transition.trigger) for transition in run.transitions]


def results_in(request):
    """What a request tells the model about each call."""
    return [json.loads(message.content) for message in request.messages if message.role == "tool"]


def text_of(request):
    return "\n".join(message.content for message in request.messages)


def nested(depth):
    value = []
    for _ in range(depth - 1):
        value = [value]
    return value


@ts.tool(read_only=True)
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@ts.tool(read_only=True)
def echo(value):
    """Return the value."""
    return value


def adding(count):
    """Calls that all differ, so that they are no loop."""
    return [ts.call("add", {"a": n, "b": 1}) for n in range(count)]
