"""Chat Completions with tracing off, as for any server but OpenAI's. The tool is always async,
which spares the SDK a thread for each call."""

from contextlib import asynccontextmanager, closing, nullcontext

import agents
from openai import AsyncOpenAI

from contestants import MOST_ROUNDS

agents.set_tracing_disabled(True)


def _agent(job):
    client = AsyncOpenAI(base_url=f"{job.url}/v1", api_key="none")
    model = agents.OpenAIChatCompletionsModel("m", client)
    return agents.Agent(name="benchmark", model=model, tools=[agents.function_tool(job.atool)])


def _session(job):
    if not job.folder:
        return nullcontext()
    return closing(agents.SQLiteSession(job.new_id(), f"{job.folder}/runs.db"))


def blocking(job):
    agent = _agent(job)

    def run(prompt):
        with _session(job) as session:
            result = agents.Runner.run_sync(agent, prompt, max_turns=MOST_ROUNDS, session=session)
        return result.final_output

    return run


@asynccontextmanager
async def concurrent(job):
    agent = _agent(job)

    async def run(prompt):
        with _session(job) as session:
            result = await agents.Runner.run(agent, prompt, max_turns=MOST_ROUNDS, session=session)
        return result.final_output

    yield run
