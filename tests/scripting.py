"""Shorthand for tests that drive an engine with a script."""

import asyncio
import json
import threading
import uuid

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


class Driver:
    """One of the four ways to run an engine. Each run is journalled, and must load and replay."""

    def __init__(self, name, folder):
        self._name, self._folder = name, folder

    def run(self, engine, prompt="Go.", **options):
        self.journal = self._folder / f"{uuid.uuid4().hex}.jsonl"
        return self._drive(engine, self._name, prompt, journal=self.journal, **options)

    def resume(self, engine, message=None, **options):
        """From the journal alone, as another process would."""
        name = self._name.replace("run", "resume").replace("stream", "stream_resume")
        return self._drive(engine, name, self.journal, message, **options)

    def decide(self, engine, decision, **options):
        decisions = {each.id: decision for each in ts.load(self.journal).pending}
        assert decisions
        return self.resume(engine, decisions=decisions, **options)

    def _drive(self, engine, name, *arguments, **options):
        async def last(items):
            return [item async for item in items][-1]

        run = getattr(engine, name)(*arguments, **options)
        if "stream" in name:
            run = asyncio.run(last(run)) if name.startswith("a") else list(run)[-1]
        elif name.startswith("a"):
            run = asyncio.run(run)
        assert run == ts.load(self.journal)
        assert run == ts.replay(self.journal, engine, deps=options.get("deps"))
        assert json.loads(json.dumps(run.to_dict())) == run.to_dict()
        assert "toolstate-routine" not in [thread.name for thread in threading.enumerate()]
        return run


def outcomes(entries):
    """Each call as its tool's name, and the type of its error if it failed."""
    return [f"{each.tool}: {each.error_type}" if each.error else each.tool for each in entries]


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
