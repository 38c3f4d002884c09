"""A process that carries out runs for a Temporal server."""

import asyncio
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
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
    # The system prompt and the schemas share a segment of events with the user's prompt.
    if excess := wire.excess(to_fields(engine._config().as_event()), wire.FULL_SEGMENT):
        raise UsageError(f"the system prompt and the tools' schemas are {excess}")
    asyncio.run(_serve(engine, address, namespace, task_queue, deps))


async def _serve(engine: Engine, address: str, namespace: str, task_queue: str, deps: Any) -> None:
    client = (await Server.connect(address, namespace)).client
    activities = Activities(engine, deps, client)
    worker = Worker(
        client,
        task_queue=task_queue,
        workflows=[RunWorkflow],
        activities=[activities.decide, activities.ask, activities.call, activities.copy],
        workflow_runner=UnsandboxedWorkflowRunner(),  # The workflow runs none of the user's code.
        max_heartbeat_throttle_interval=timedelta(seconds=HEARTBEAT),
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=5),
        graceful_shutdown_timeout=_GRACE,
    )
    with _set_by_a_signal() as stop:
        async with worker:
            await stop.wait()


@contextmanager
def _set_by_a_signal() -> Iterator[asyncio.Event]:
    """This uses `signal.signal`, because the event loop of Windows has no `add_signal_handler`."""
    loop, stop = asyncio.get_running_loop(), asyncio.Event()
    before = {}
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM):
            before[number] = signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
