"""Reading a run out of Temporal's history, which needs no worker."""

import asyncio
from collections.abc import AsyncIterator

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.enums.v1 import EventType
from temporalio.api.history.v1 import HistoryEvent
from temporalio.api.workflowservice.v1 import GetWorkflowExecutionHistoryReverseRequest
from temporalio.client import Client

from toolstate.engine.journal.codec import from_record
from toolstate.engine.temporal.wire import Segment, segment_in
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
        self._newest: HistoryEvent | None = None  # This event holds the segment `last`.
        self.size = 0  # The run's events take this many bytes.
        self.last = Segment(first=0, records=[], due="decide")
        self.ending: str | None = None  # This completes "the workflow has ...".
        # This has the ticket of each input that has been dealt with, and its refusal if any.
        self.answers: dict[str, tuple[str, str] | None] = {}

    @property
    def relay(self) -> Relay:
        return Relay(**self.last.relay) if self.last.relay else Relay(0, {})

    async def read(self) -> None:
        """Catch up. This reads backwards, so it costs only what is new."""
        async with self._reading:
            found: list[tuple[HistoryEvent, Segment]] = []
            async for event in self._backwards():
                if event == self._newest:
                    break
                self.ending = self.ending or _ENDINGS.get(event.event_type)
                for payload in event.activity_task_completed_event_attributes.result.payloads:
                    segment = segment_in(payload)
                    # While a copy is unfinished, the execution before it speaks for the run.
                    if segment and (found or segment.due != "copy"):
                        found.append((event, segment))
                if found and found[-1][1].first == 0 and self._newest is None:
                    break
            for event, segment in reversed(found):
                self._take(segment)
                self._newest = event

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

    def _take(self, segment: Segment) -> None:
        try:
            for record in segment.records[len(self.run.events) - segment.first :]:
                apply(self.run, from_record(record, self.run))
                self.size += len(encode(record))
        except (BadValue, IllegalEvent) as error:
            place = f"Temporal's run {self.run.id}, event {len(self.run.events)}"
            raise JournalError(f"{place}: {error}") from None
        self.last = segment
        if segment.ticket and not segment.stage:
            self.answers[segment.ticket] = segment.refusal
