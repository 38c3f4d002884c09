"""The least that a client can do: no checks, no retries, no record."""

from contextlib import asynccontextmanager

import httpx

PARAMETERS = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
STEP = {"name": "step", "description": "Give the next number.", "parameters": PARAMETERS}


def _body(prompt):
    tools = [{"type": "function", "function": STEP}]
    messages = [{"role": "user", "content": prompt}]
    return {"model": "m", "stream": False, "tools": tools, "messages": messages}


def _result(value):
    return {"role": "tool", "tool_name": "step", "content": str(value)}


def blocking(job):
    client = httpx.Client(base_url=job.url, timeout=None)

    def run(prompt):
        body = _body(prompt)
        while True:
            message = client.post("/api/chat", json=body).json()["message"]
            if "tool_calls" not in message:
                return message["content"]
            body["messages"].append(message)
            for call in message["tool_calls"]:
                body["messages"].append(_result(job.tool(**call["function"]["arguments"])))

    return run


@asynccontextmanager
async def concurrent(job):
    async def run(prompt):
        body = _body(prompt)
        while True:
            message = (await client.post("/api/chat", json=body)).json()["message"]
            if "tool_calls" not in message:
                return message["content"]
            body["messages"].append(message)
            for call in message["tool_calls"]:
                body["messages"].append(_result(await job.atool(**call["function"]["arguments"])))

    async with httpx.AsyncClient(base_url=job.url, timeout=None) as client:
        yield run
