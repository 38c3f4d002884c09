"""The agent loop of Ollama's tool-calling guide, which passes the function itself as the tool."""

from contextlib import asynccontextmanager

import ollama


def _result(value):
    return {"role": "tool", "tool_name": "step", "content": str(value)}


def blocking(job):
    client = ollama.Client(job.url)

    def run(prompt):
        messages = [{"role": "user", "content": prompt}]
        while True:
            message = client.chat("m", messages, tools=[job.tool]).message
            if not message.tool_calls:
                return message.content
            messages.append(message)
            for call in message.tool_calls:
                messages.append(_result(job.tool(**call.function.arguments)))

    return run


@asynccontextmanager
async def concurrent(job):
    client = ollama.AsyncClient(job.url)

    async def run(prompt):
        messages = [{"role": "user", "content": prompt}]
        while True:
            message = (await client.chat("m", messages, tools=[job.atool])).message
            if not message.tool_calls:
                return message.content
            messages.append(message)
            for call in message.tool_calls:
                messages.append(_result(await job.atool(**call.function.arguments)))

    yield run
