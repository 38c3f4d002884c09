"""The tool is read-only, so a journal gets every event but no fsync around each call."""

from contextlib import asynccontextmanager

import toolstate as ts
from contestants import MOST_ROUNDS


def _engine(job, tool):
    # The window holds the whole conversation, so that as much is sent as by the others.
    model = ts.Ollama("m", host=job.url, options={"num_ctx": 1_000_000})
    limits = ts.Limits(max_iterations=MOST_ROUNDS)
    return ts.Engine(model, [ts.tool(tool, read_only=True)], limits=limits)


def _journal(job):
    return job.folder and f"{job.folder}/{job.new_id()}.jsonl"


def blocking(job):
    engine = _engine(job, job.tool)
    return lambda prompt: engine.run(prompt, journal=_journal(job)).final_result


@asynccontextmanager
async def concurrent(job):
    engine = _engine(job, job.atool)

    async def run(prompt):
        return (await engine.arun(prompt, journal=_journal(job))).final_result

    async with engine.model:
        yield run
