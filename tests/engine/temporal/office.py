"""Engines with phases, routines and sub-agents for the workers to serve, which also trace."""

import asyncio
import json
import os

from desk import Actor, look, pay, refund, trace
from opentelemetry import trace as tracing
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

import toolstate as ts

DEPS = {"user": "ada"}


class Named(Actor):
    """Its answers say who gave them, and under which system prompt."""

    def __init__(self, name):
        self.name = name

    def send(self, request):
        reply = super().send(request)
        if reply.text == "sign":
            return ts.Reply(f"{self.name}: {request.messages[0].text.splitlines()[0]}")
        if reply.text == "mumble" and self.name == "small":
            return ts.Reply((), "max_tokens")
        return reply


class Terse(ts.Model):
    """Gives the first answer that a question's grammar allows."""

    name = "terse"

    def send(self, request):
        return ts.Reply(json.dumps(first_of(request.format)) if request.format else "Hello.")


def first_of(schema):
    if "anyOf" in schema:
        return first_of(schema["anyOf"][0])
    if "properties" in schema:
        return {name: first_of(each) for name, each in schema["properties"].items()}
    return schema.get("enum", [[] if schema.get("type") == "array" else "a"])[0]


async def only_ada(arguments, history, context: ts.CallContext):
    await asyncio.sleep(0)
    return None if arguments["name"] == context.deps["user"] else "Not your account."


@ts.tool(read_only=True, guard=only_ada)
def verify(name: str, ok: bool, context: ts.CallContext) -> dict:
    with tracing.get_tracer("app").start_as_current_span("query"):
        return {"ok": ok, "user": context.deps["user"]}


@ts.tool(read_only=True, guard=only_ada)
def identify(name: str, ok: bool, context: ts.CallContext) -> dict:
    return verify(name, ok, context)


@ts.tool(read_only=True)
def echo(text: str) -> str:
    return text


@ts.tool(retry=ts.Retry(base_delay=0, writes=False))
def wire(key: str) -> None:
    trace("paid", key)
    raise TimeoutError("no answer from the bank")


@ts.tool(approval=True, retry=ts.Retry(base_delay=0, writes=True))
def transfer(key: str) -> None:
    trace("paid", key)
    raise TimeoutError("no answer from the bank")


async def system(context):
    return f"You serve {context.deps['user']}."


child = ts.Engine(Named("child"), [refund, ts.ask_user], system="You help.")


@ts.routine
def settle(key: str, steps: ts.Steps, held: bool = False) -> list:
    found = steps.map(look, [{"key": f"{key}-{n}"} for n in range(3)])
    steps.call(pay, key=key, held=held)
    amount = steps.ask("How much?", int)
    script = [[["refund", {"key": f"{key}-child"}]], "sign"]
    return [len(found), amount, steps.run(child, json.dumps(script)).final_result]


@ts.routine
async def outer(key: str, steps: ts.Steps) -> list:
    await steps.call(verify, name="ada", ok=True)
    return await steps.call(settle, key=key)


@ts.routine
def gather(size: int, count: int, steps: ts.Steps) -> list:
    def blob(n: int) -> str:
        return "x" * size

    return [steps.call(blob, n=n) for n in range(count)]


def order(first):
    def steps_of(key: str, steps: ts.Steps) -> str:
        steps.call(first, key=f"{key}-first")
        steps.call(ts.tool(look, read_only=False), key=key, seconds=3)
        return steps.call(refund, key=key)

    return ts.routine(steps_of, name="order")


workflow = ts.Workflow(
    [
        ts.Phase("identify", tools=[identify]),
        ts.Phase("resolve", enter=[ts.call("echo", {"text": "hello"})]),
        ts.Phase("draft", model=Named("small")),
        ts.Phase("escalate", model=Named("large")),
        ts.Phase("close", "Sign off."),
    ],
    [
        ts.Move("identify", "resolve", after="identify", when=lambda result: result["ok"]),
        ts.Move("resolve", "draft", choose="All is settled."),
        ts.Move("draft", "escalate", on="exhausted"),
        ts.Move("escalate", "close", on="answer"),
    ],
)
guided = ts.Engine(Terse(), [echo], guided=True).as_tool("guided", "Chats.")
routines = [settle, outer, gather, guided, child.as_tool("helper", "Helps."), ts.ask_user]
engine = ts.Engine(
    Named("main"),
    [echo, wire, transfer, refund, *routines],
    system=system,
    workflow=workflow,
    limits=ts.Limits(max_iterations=30),
    retry=ts.Retry(base_delay=0),
)
bare = ts.Engine(None, [settle, order(look)])
changed = ts.Engine(None, [order(pay)])

if __name__ != "office":  # a worker, and not a test that has imported this
    provider = TracerProvider()
    out = open(f"spans-{os.getpid()}", "w")  # noqa: SIM115
    exporter = ConsoleSpanExporter(out=out, formatter=lambda span: span.to_json(None) + "\n")
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    tracing.set_tracer_provider(provider)
