"""Speaking to a Temporal server, whose failures become errors of ours."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from attrs import frozen
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client, WorkflowUpdateFailedError
from temporalio.common import WorkflowIDReusePolicy
from temporalio.envconfig import ClientConfig
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from toolstate.engine.temporal import wire
from toolstate.engine.temporal.history import History
from toolstate.states.errors import JournalError, ToolstateError, UsageError
from toolstate.tools.masking import masked

_CONNECT_TIMEOUT = 10  # This is in seconds.


@frozen
class Server:
    client: Client
    address: str  # This is for errors, so any password in it is masked.

    @classmethod
    async def connect(cls, address: str, namespace: str) -> "Server":
        shown = masked(f"grpc://{address}").removeprefix("grpc://")
        try:
            # TLS and keys are set as for Temporal's own tools: TEMPORAL_API_KEY and the like.
            settings: dict[str, Any] = {
                **ClientConfig.load_client_connect_config(disable_file=True),
                "target_host": address,
                "namespace": namespace,
            }
            async with asyncio.timeout(_CONNECT_TIMEOUT):
                client = await Client.connect(**settings, data_converter=wire.CONVERTER)
                question = DescribeNamespaceRequest(namespace=namespace)
                await client.workflow_service.describe_namespace(question)
        except (RPCError, RuntimeError, ValueError, OSError) as error:
            if isinstance(error, RPCError) and error.status is RPCStatusCode.NOT_FOUND:
                raise UsageError(f"Temporal at {shown} has no namespace {namespace}") from None
            raise _unreachable(shown, error) from None
        return cls(client, shown)

    async def start(self, id: str, task_queue: str, launch: wire.Launch) -> None:
        try:
            with self._asking(id):
                await self.client.start_workflow(
                    wire.WORKFLOW,
                    launch,
                    id=id,
                    task_queue=task_queue,
                    id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                )
        except WorkflowAlreadyStartedError:
            raise JournalError(
                f"Temporal already holds a run {id}: wait for it, or choose another id"
            ) from None

    def history(self, id: str) -> History:
        return History(self.client, id)

    async def read(self, history: History) -> None:
        with self._asking(history.run.id):
            await history.read()

    async def send(self, id: str, resumption: wire.Resumption, *, as_signal: bool) -> None:
        """Put an input in the workflow's inbox. If the workflow has closed, its history says so."""
        handle = self.client.get_workflow_handle(id)
        with self._asking(id):
            try:
                if as_signal:
                    await handle.signal("signal", resumption)
                else:
                    await handle.execute_update("resume", resumption)
            except WorkflowUpdateFailedError as error:
                raise ToolstateError(
                    f"run {id} did not take the input: check that its workers have the same "
                    f"release of toolstate as this client ({error.cause})"
                ) from None
            except RPCError as error:
                if error.status is not RPCStatusCode.NOT_FOUND:
                    raise

    @contextmanager
    def _asking(self, id: str) -> Iterator[None]:
        try:
            yield
        except RPCError as error:
            if error.status is RPCStatusCode.NOT_FOUND:
                raise JournalError(f"Temporal at {self.address} holds no run {id}") from None
            if error.status is RPCStatusCode.INVALID_ARGUMENT:
                raise UsageError(f"Temporal at {self.address} refuses this: {error}") from None
            raise _unreachable(self.address, error) from None


def _unreachable(address: str, error: Exception) -> ToolstateError:
    return ToolstateError(
        f"cannot reach Temporal at {address}: check its host:port, or start a server with "
        f"`temporal server start-dev` ({masked(str(error)) or 'no answer'})"
    )
