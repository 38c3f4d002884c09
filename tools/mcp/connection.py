"""A live connection to an MCP server.

The SDK's client must open and close in one task and stay on one loop. It gets a thread of its own,
so that any thread or loop can call it, and a tool that blocks its own loop cannot stall it.
"""

import asyncio
import math
import threading
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

import anyio
from anyio.abc import TaskGroup, TaskStatus
from attrs import define, field
from mcp import Client, MCPError, SessionNotFoundError, types

from toolstate.states.errors import BadArguments, InDoubt, ToolstateError
from toolstate.states.values import as_text, brief, dumps
from toolstate.tools.masking import masked
from toolstate.tools.mcp.logs import mask_in_this_thread
from toolstate.tools.mcp.transports import Http, Stdio

_LONGEST_ERROR = 10_000
_SHORTEST_SECRET = 6  # Masking a setting such as "1" or "true" would garble every message.


class McpError(ToolstateError):
    """An MCP server cannot be used, or has reported that a call failed."""


class McpInDoubt(McpError, InDoubt):
    """A call was sent to an MCP server, and no result came back."""


@define
class _Link:
    client: Client
    tools: list[types.Tool]
    expired: bool = False
    calls: int = 0  # This counts the calls in flight.
    over: asyncio.Event = field(factory=asyncio.Event)

    async def call(self, tool: str, arguments: dict[str, Any]) -> types.CallToolResult:
        self.calls += 1
        try:
            return await self.client.call_tool(tool, arguments)
        except SessionNotFoundError:
            self.expired = True
            raise
        finally:
            self.calls -= 1
            # Closing the session any sooner would lose the answers to its other calls.
            if self.expired and not self.calls:
                self.over.set()


class Connection:
    _session: _Link
    _sessions: TaskGroup

    def __init__(self, transport: Stdio | Http, connect_timeout: float) -> None:
        self._transport, self._connect_timeout = transport, connect_timeout
        self._loop: asyncio.AbstractEventLoop | None = None  # It is set while calls can be made.
        self._renewing = asyncio.Lock()
        self.listed: Future[list[types.Tool]] = Future()
        self._closing: Future[None] = Future()
        self._closed: Future[None] = Future()
        for future in (self.listed, self._closing, self._closed):
            future.set_running_or_notify_cancel()  # A waiter then cannot cancel it.
        threading.Thread(target=self._serve, name="toolstate-mcp", daemon=True).start()

    async def call(self, tool: str, arguments: dict[str, Any]) -> types.CallToolResult:
        name = self._transport.name
        if (loop := self._loop) is None:
            cause = "its `with` block has ended" if self._closing.done() else "it has failed"
            raise McpError(f"{tool} did not run: the MCP server {name} is closed, as {cause}")
        try:
            dumps(arguments).encode()
        except UnicodeEncodeError:  # The SDK would drop the whole connection over it.
            raise BadArguments(f"an argument for {tool} is not valid Unicode") from None
        sent = asyncio.run_coroutine_threadsafe(self._send(tool, arguments), loop)
        try:
            return await asyncio.wrap_future(sent)
        except McpError:
            raise
        except Exception as error:
            cause = self._cause(error)
        if isinstance(self._transport, Stdio) and cause == "Connection closed":
            self._loop = None  # Later calls are then known not to have run.
        # The warning comes first, since a model reads only the start of a long error.
        raise McpInDoubt(
            f"the MCP server {name} failed, and the call may have taken effect: {cause}"
        )

    def close(self) -> Future[None]:
        """The future is done when the server's process has ended."""
        self._closing.set_result(None)
        return self._closed

    def error(self, text: str) -> McpError:
        return McpError(self._masked(text))

    def _serve(self) -> None:
        mask_in_this_thread(self._masked)
        try:
            asyncio.run(self._hold())
        finally:
            self._closed.set_result(None)

    async def _hold(self) -> None:
        closing = asyncio.wrap_future(self._closing)
        try:
            async with anyio.create_task_group() as self._sessions:
                closing.add_done_callback(lambda _: self._sessions.cancel_scope.cancel())
                self._session = await self._sessions.start(self._keep_session)
                self._loop = asyncio.get_running_loop()
                self.listed.set_result(self._session.tools)
                await anyio.sleep_forever()
        except Exception as error:
            if not self.listed.done():
                self.listed.set_exception(self._not_connected(error))
        finally:
            self._loop = None
        await closing  # The loop outlives a failure, so that calls in flight get their errors.
        if calls := asyncio.all_tasks() - {asyncio.current_task()}:
            await asyncio.wait(calls, timeout=1)

    async def _keep_session(self, *, task_status: TaskStatus[_Link]) -> None:
        with anyio.fail_after(self._connect_timeout) as scope:
            # The SDK's check of a result fails after the tool has run, even for a valid pattern.
            client = Client(self._transport.open(), cache=None, validate_tool_results=False)
            async with client:
                session = _Link(client, await _list_tools(client))
                scope.deadline = math.inf
                task_status.started(session)
                await session.over.wait()

    async def _send(self, tool: str, arguments: dict[str, Any]) -> types.CallToolResult:
        """A server that has forgotten a session runs nothing, so even a write can be sent again."""
        for _ in range(2):
            async with self._renewing:
                if self._session.expired:
                    try:
                        self._session = await self._sessions.start(self._keep_session)
                    except Exception as error:
                        raise McpError(
                            f"{tool} did not run: {self._not_connected(error)}"
                        ) from None
            with suppress(SessionNotFoundError):
                return await self._session.call(tool, arguments)
        name = self._transport.name
        raise McpError(f"{tool} did not run: the MCP server {name} forgot a new session at once")

    def _not_connected(self, error: Exception) -> McpError:
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        cause = self._cause(error)
        if isinstance(error, TimeoutError):
            cause = f"no answer within {self._connect_timeout:g} s (connect_timeout)"
        name, advice = self._transport.name, self._transport.advice(error)
        return McpError(f"cannot use the MCP server {name}: {cause}. {advice}")

    def _cause(self, error: Exception) -> str:
        text = getattr(error, "strerror", None) or str(error).strip() or type(error).__name__
        if isinstance(error, MCPError) and error.data not in (None, ""):
            text += f"\n{as_text(error.data)}"
        return brief(self._masked(text).rstrip("."), _LONGEST_ERROR)

    def _masked(self, text: str) -> str:
        for secret in sorted(self._transport.secrets, key=len, reverse=True):
            if len(secret) >= _SHORTEST_SECRET:
                text = text.replace(secret, "***")
        return masked(text)


async def _list_tools(client: Client) -> list[types.Tool]:
    tools: dict[str, types.Tool] = {}
    cursor, seen = None, set[str | None]()
    # The last page points at None, and a faulty one at an earlier page.
    while cursor not in seen:
        seen.add(cursor)
        page = await client.list_tools(cursor=cursor)
        tools |= {tool.name: tool for tool in page.tools}
        cursor = page.next_cursor
    return list(tools.values())
