"""The engine that the workers serve. Its tools leave traces in the working directory."""

import json
import os
import random
import time
from pathlib import Path

import toolstate as ts


def trace(what, key):
    """Note that `what` happened to `key`. Returns how often it has."""
    with open(f"{what}-{key}", "a") as file:
        file.write(f"{os.getpid()}\n")
    return len(Path(f"{what}-{key}").read_text().split())


def hold(what, key):
    """The first time, stay in flight until the worker is killed."""
    if trace(what, key) == 1:
        time.sleep(600)


class Actor(ts.Model):
    """The user's message is a script in JSON, so any worker knows the next reply."""

    name = "actor"

    def send(self, request):
        asked = max(at for at, each in enumerate(request.messages) if each.content[:1] == "[")
        replies = sum(each.role == "assistant" for each in request.messages[asked:])
        match line := json.loads(request.messages[asked].text)[replies]:
            case {"hold": key}:
                hold("asked", key)
            case {"down": key} if trace("asked", key) == 1:
                return ts.Reply((), "error", problem="the server is down")
            case {"refuse": key} if trace("asked", key) == 1:
                raise ts.ModelError("no such model")
            case {"break": key} if trace("asked", key) == 1:
                raise KeyError("postgresql://ada:hunter2@db/shop")
            case {"say": size}:
                return ts.Reply("x" * size)
            case list():
                return ts.Reply([ts.call(*each) for each in line], "tool_use")
        return ts.Reply(line if isinstance(line, str) else "ok")


@ts.tool(read_only=True)
def look(key: str, held: bool = False, seconds: float = 0) -> dict:
    (hold if held else trace)("looked", key)
    time.sleep(seconds)
    return {"z": key, "a": "é\ud800"}


@ts.tool(retry=ts.Retry(attempts=1))
def pay(key: str, held: bool = False) -> str:
    (hold if held else trace)("paid", key)
    return "paid"


@ts.tool(approval=True)
def refund(key: str) -> str:
    trace("paid", key)
    return "refunded"


@ts.tool(idempotent=True)
async def flaky(key: str, context: ts.CallContext) -> int:
    if trace("tried", key + context.idempotency_key) < 3:
        raise ConnectionError("reset")
    return context.attempt


@ts.tool(timeout=0.2)
def slow(key: str, seconds: float) -> None:
    time.sleep(seconds)
    trace("slowed", key)


@ts.tool(read_only=True)
def blob(size: int, texts: list[str] | None = None) -> str:
    return "x" * size


@ts.tool(guard=lambda arguments, history: random.choice([None, "Not this time."]))
def fickle(key: str) -> None:
    trace("paid", key)


@ts.tool(read_only=True)
def crash(key: str) -> None:
    if trace("crashed", key) <= 3:
        raise SystemExit(2)


def print_out(key: str) -> str:
    trace("paid", key)
    return "x" * 3_000_000


@ts.routine
def settle(key: str, steps: ts.Steps) -> str:
    """The recorded histories of format 2 are runs of this routine."""
    steps.call(look, key=key)
    return steps.call(refund, key=key)


engine = ts.Engine(
    Actor(),
    [look, pay, refund, flaky, slow, blob, fickle, crash, print_out],
    limits=ts.Limits(max_iterations=30),
    retry=ts.Retry(base_delay=0.05),
    on_event=lambda event: event.type == "paused" and trace("paused", event.run_id),
)
upgraded = ts.Engine(Actor(), [look, settle])
changed = engine.replace(system="Be brief.", limits=ts.Limits(max_iterations=2))
