"""A live connection to an MCP server.

The SDK's client must open and close in one task and stay on one loop. It gets a thread of its own,
so that any thread or loop can call it, and a tool that blocks its own loop cannot stall it.
"""

import asyncio
import math
import threading
from concurrent.futures import Future
from typing import Any

import anyio
from mcp import Client, types

from toolstate.states.errors import BadArguments, ToolstateError
from toolstate.states.values import brief, dumps
from toolstate.tools.mcp.transports import Http, Stdio

_SHORTEST_SECRET = 6  # masking a setting such as "1" or "true" would garble every message


class McpError(ToolstateError):
    """Never a ConnectionError or TimeoutError, which would ask for a second try of a write."""


class Connection:
    def __init__(self, transport: Stdio | Http, connect_timeout: float) -> None:
        self._transport, self._connect_timeout = transport, connect_timeout
        self._live: tuple[Client, asyncio.AbstractEventLoop] | None = None
        self.listed: Future[list[types.Tool]] = Future()
        self._closing: Future[None] = Future()
        self._closed: Future[None] = Future()
        for future in (self.listed, self._closing, self._closed):
            future.set_running_or_notify_cancel()  # so that a waiter cannot cancel it
        threading.Thread(target=self._serve, name="toolstate-mcp", daemon=True).start()

    async def call(self, tool: str, arguments: dict[str, Any]) -> types.CallToolResult:
        name = self._transport.name
        if (live := self._live) is None:
            cause = "its `with` block has ended" if self._closing.done() else "it has failed"
            raise McpError(f"{tool} did not run: the MCP server {name} is closed, as {cause}")
        try:
            dumps(arguments).encode()
        except UnicodeEncodeError:  # the SDK would drop the whole connection
            raise BadArguments(f"an argument for {tool} is not valid Unicode") from None
        client, loop = live
        sent = asyncio.run_coroutine_threadsafe(client.call_tool(tool, arguments), loop)
        try:
            return await asyncio.wrap_future(sent)
        except Exception as error:
            cause = self._cause(error)
        if isinstance(self._transport, Stdio) and cause == "Connection closed":
            self._live = None  # so that later calls are known not to have run
        raise McpError(f"the MCP server {name} failed: {cause}. The call may have taken effect.")

    def close(self) -> Future[None]:
        """The future is done when the server's process has ended."""
        self._closing.set_result(None)
        return self._closed

    def error(self, text: str) -> McpError:
        return McpError(self._masked(text))

    def _serve(self) -> None:
        try:
            asyncio.run(self._hold())
        finally:
            self._closed.set_result(None)

    async def _hold(self) -> None:
        closing = asyncio.wrap_future(self._closing)
        try:
            with anyio.fail_after(self._connect_timeout) as scope:
                closing.add_done_callback(lambda _: scope.cancel())
                async with Client(self._transport.open(), cache=None) as client:
                    listed = await _list_tools(client)
                    scope.deadline = math.inf
                    self._live = client, asyncio.get_running_loop()
                    self.listed.set_result(listed)
                    await anyio.sleep_forever()
        except Exception as error:
            if not self.listed.done():
                self.listed.set_exception(self._not_connected(error))
        finally:
            self._live = None
        await closing  # the loop outlives a failure, so that calls in flight get their errors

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
        return brief(self._masked(text).splitlines()[0].rstrip("."), 300)

    def _masked(self, text: str) -> str:
        for secret in sorted(self._transport.secrets, key=len, reverse=True):
            if len(secret) >= _SHORTEST_SECRET:
                text = text.replace(secret, "***")
        return text


async def _list_tools(client: Client) -> list[types.Tool]:
    tools: dict[str, types.Tool] = {}
    cursor, seen = None, set[str | None]()
    while cursor not in seen:  # the last page points at None, and a faulty one at an earlier page
        seen.add(cursor)
        page = await client.list_tools(cursor=cursor)
        tools |= {tool.name: tool for tool in page.tools}
        cursor = page.next_cursor
    return list(tools.values())
