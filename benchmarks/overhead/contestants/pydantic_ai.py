"""The tool is always async, which spares the agent a thread for each call. Pydantic AI saves steps
only through a separate workflow engine, so it has no saving row."""

from contextlib import asynccontextmanager

from pydantic_ai import Agent, UsageLimits
from pydantic_ai.models.ollama import OllamaModel
from pydantic_ai.providers.ollama import OllamaProvider

from contestants import MOST_ROUNDS

LIMITS = UsageLimits(request_limit=MOST_ROUNDS)


def _agent(job):
    provider = OllamaProvider(base_url=f"{job.url}/v1")
    return Agent(OllamaModel("m", provider=provider), name="benchmark", tools=[job.atool])


def blocking(job):
    agent = _agent(job)
    return lambda prompt: agent.run_sync(prompt, usage_limits=LIMITS).output


@asynccontextmanager
async def concurrent(job):
    async def run(prompt):
        return (await agent.run(prompt, usage_limits=LIMITS)).output

    async with _agent(job) as agent:
        yield run
