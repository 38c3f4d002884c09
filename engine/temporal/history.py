"""Reading a run out of Temporal's history, which needs no worker."""

import asyncio
from collections.abc import AsyncIterator

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.enums.v1 import EventType
from temporalio.api.history.v1 import HistoryEvent
from temporalio.api.workflowservice.v1 import GetWorkflowExecutionHistoryReverseRequest
from temporalio.client import Client

from toolstate.engine.journal.codec import from_record
from toolstate.engine.temporal.wire import Batch, batch_in
from toolstate.engine.tracing.observers import Relay
from toolstate.states.errors import BadValue, IllegalEvent, JournalError
from toolstate.states.fold import apply
from toolstate.states.run import OrchestrationState
from toolstate.states.values import encode

_ENDINGS = {
    EventType.EVENT_TYPE_WORKFLOW_EXECUTION_COMPLETED: "closed",
    EventType.EVENT_TYPE_WORKFLOW_EXECUTION_CANCELED: "been cancelled",
    EventType.EVENT_TYPE_WORKFLOW_EXECUTION_FAILED: "failed",
    EventType.EVENT_TYPE_WORKFLOW_EXECUTION_TERMINATED: "been terminated",
    EventType.EVENT_TYPE_WORKFLOW_EXECUTION_TIMED_OUT: "timed out",
}


class History:
    """One run, as far as it has been read. Without `execution`, it follows the latest."""

    def __init__(self, client: Client, id: str, execution: str = "") -> None:
        self._client, self._execution = client, execution
        self._reading = asyncio.Lock()
        self.run = OrchestrationState(id=id)
        self.size = 0  # bytes of its events
        self.last = Batch(first=0, records=[], due="decide")
        self.ending: str | None = None  # the workflow "has ..."

    @property
    def relay(self) -> Relay:
        return Relay(**self.last.relay) if self.last.relay else Relay(0, {})

    async def read(self) -> None:
        """Catch up. This reads backwards, so it costs only what is new."""
        async with self._reading:
            batches: list[Batch] = []
            async for event in self._backwards():
                self.ending = self.ending or _ENDINGS.get(event.event_type)
                for payload in event.activity_task_completed_event_attributes.result.payloads:
                    batch = batch_in(payload)
                    # While a copy is unfinished, the execution before it speaks for the run.
                    if batch and (batches or batch.due != "copy"):
                        batches.append(batch)
                if batches and batches[-1].first <= len(self.run.events):
                    break
            for batch in reversed(batches):
                self._take(batch)

    async def _backwards(self) -> AsyncIterator[HistoryEvent]:
        execution, token, page_size = self._execution, b"", 8
        while True:
            request = GetWorkflowExecutionHistoryReverseRequest(
                namespace=self._client.namespace,
                execution=WorkflowExecution(workflow_id=self.run.id, run_id=execution),
                maximum_page_size=page_size,
                next_page_token=token,
            )
            service = self._client.workflow_service
            page = await service.get_workflow_execution_history_reverse(request, retry=True)
            for event in page.history.events:
                yield event
                if event.event_id == 1:
                    start = event.workflow_execution_started_event_attributes
                    if not (execution := start.continued_execution_run_id):
                        return
            token, page_size = page.next_page_token, min(2 * page_size, 256)

    def _take(self, batch: Batch) -> None:
        try:
            for record in batch.records[len(self.run.events) - batch.first :]:
                apply(self.run, from_record(record, self.run))
                self.size += len(encode(record))
        except (BadValue, IllegalEvent) as error:
            place = f"Temporal's run {self.run.id}, event {len(self.run.events)}"
            raise JournalError(f"{place}: {error}") from None
        self.last = batch
