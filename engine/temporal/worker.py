"""A process that carries out runs for a Temporal server."""

import asyncio
import signal
import threading
from datetime import timedelta
from typing import Any

from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from toolstate.engine.engine import Engine
from toolstate.engine.journal.codec import to_fields
from toolstate.engine.temporal import wire
from toolstate.engine.temporal.activities import HEARTBEAT, Activities
from toolstate.engine.temporal.server import Server
from toolstate.engine.temporal.workflow import RunWorkflow
from toolstate.states.errors import UsageError

_GRACE = timedelta(seconds=30)


def serve(
    engine: Engine, *, address: str, namespace: str, task_queue: str, deps: Any = None
) -> None:
    """Work until SIGINT or SIGTERM, and then give what is in flight 30 seconds to end."""
    if not task_queue:
        raise UsageError("the task queue needs a name")
    # They share a batch with the prompt.
    if excess := wire.excess(to_fields(engine._config().as_event()), wire.FULL_BATCH):
        raise UsageError(f"the system prompt and the tools' schemas are {excess}")
    asyncio.run(_serve(engine, address, namespace, task_queue, deps))


async def _serve(engine: Engine, address: str, namespace: str, task_queue: str, deps: Any) -> None:
    client = (await Server.connect(address, namespace)).client
    activities = Activities(engine, deps, client)
    loop, stop = asyncio.get_running_loop(), asyncio.Event()
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(number, stop.set)
    async with Worker(
        client,
        task_queue=task_queue,
        workflows=[RunWorkflow],
        activities=[activities.decide, activities.ask, activities.call, activities.copy],
        workflow_runner=UnsandboxedWorkflowRunner(),  # the workflow runs no code but its own
        max_heartbeat_throttle_interval=timedelta(seconds=HEARTBEAT),
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=5),
        graceful_shutdown_timeout=_GRACE,
    ):
        await stop.wait()
