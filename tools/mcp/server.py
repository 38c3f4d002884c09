"""The tools of an MCP server, as Tools."""

from __future__ import annotations

import asyncio
import json
import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from toolstate.states.errors import UsageError, missing_extra
from toolstate.states.values import as_text, brief, loads
from toolstate.tools.results import Remarked, Remarking, data_in
from toolstate.tools.retry import check_number
from toolstate.tools.tool import Tool

if TYPE_CHECKING:
    from mcp import types

    from toolstate.tools.mcp.connection import Connection
    from toolstate.tools.mcp.transports import Http, Stdio

_canonical = json.JSONEncoder(sort_keys=True).encode


def mcp(
    server: str | Sequence[str | os.PathLike[str]],
    *,
    env: Mapping[str, str] | None = None,
    cwd: str | os.PathLike[str] | None = None,
    headers: Mapping[str, str] | None = None,
    trust_hints: bool = False,
    timeout: float | None = 60,
    connect_timeout: float = 60,
) -> McpTools:
    """Gives a server's tools, as a list, to a `with` or `async with` block.

    `server` is a command as a list, which takes `env` and `cwd`, or a URL, which takes `headers`.
    Every tool counts as a write, unless `trust_hints` lets the server say otherwise.
    """
    try:
        from toolstate.tools.mcp.transports import transport_for
    except ImportError as error:
        raise missing_extra("mcp", "An MCP server") from error
    check_number("connect_timeout", connect_timeout, least=0)
    if timeout is not None:
        check_number("timeout", timeout, least=0)
    if 0 in (timeout, connect_timeout):
        raise UsageError("a timeout must be above 0")
    if not isinstance(trust_hints, bool):
        raise UsageError(f"trust_hints takes True or False, not {trust_hints!r}")
    return McpTools(transport_for(server, env, cwd, headers), trust_hints, timeout, connect_timeout)


class McpTools:
    def __init__(
        self,
        transport: Stdio | Http,
        trust_hints: bool,
        timeout: float | None,
        connect_timeout: float,
    ) -> None:
        self._transport, self._trust_hints = transport, trust_hints
        self._timeout, self._connect_timeout = timeout, connect_timeout
        self._connection: Connection | None = None

    def __enter__(self) -> list[Tool]:
        connection = self._open()
        try:
            return self._tools(connection, connection.listed.result())
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *error: object) -> None:
        if connection := self._release():
            connection.close().result()

    async def __aenter__(self) -> list[Tool]:
        connection = self._open()
        try:
            listed = await asyncio.wrap_future(connection.listed)
            return await asyncio.to_thread(self._tools, connection, listed)
        except BaseException:
            await self.__aexit__()
            raise

    async def __aexit__(self, *error: object) -> None:
        if connection := self._release():
            await asyncio.wrap_future(connection.close())

    def __repr__(self) -> str:
        return f"<MCP server {self._transport.name}: a `with` block gives its tools>"

    def _open(self) -> Connection:
        from toolstate.tools.mcp.connection import Connection

        if self._connection:
            raise UsageError(f"the MCP server {self._transport.name} is already open")
        self._connection = Connection(self._transport, self._connect_timeout)
        return self._connection

    def _release(self) -> Connection | None:
        connection, self._connection = self._connection, None
        return connection

    def _tools(self, connection: Connection, listed: list[types.Tool]) -> list[Tool]:
        tools = []
        for declared in listed:
            try:
                tools.append(self._tool(connection, declared))
            except UsageError as error:  # One bad tool must not cost the user all the others.
                logging.getLogger("toolstate").warning(
                    "a tool of the MCP server %s is left out: %r",
                    self._transport.name,
                    brief(str(error), 300),
                )
        return tools

    def _tool(self, connection: Connection, declared: types.Tool) -> Tool:
        inner = _inner_schema(declared.output_schema)
        hints = declared.annotations if self._trust_hints else None

        async def call(**arguments: Any) -> Remarked:
            result = await connection.call(declared.name, arguments)
            texts, value = list(map(_text, result.content)), result.structured_content
            if result.is_error:
                said = [*_beside(value, texts), *([] if value is None else [as_text(value)])]
                raise connection.error(
                    "\n".join(said) or f"{declared.name} failed and gave no reason"
                )
            if value is None:
                return Remarked(data_in("\n".join(texts)))
            texts = _beside(value, texts)
            if inner is not None and isinstance(value, dict) and list(value) == ["result"]:
                value = value["result"]
            return Remarked(value, "\n".join(_beside(value, texts)))

        return Tool(
            declared.name,
            declared.description or "",
            declared.input_schema,
            Remarking(call),
            returns=declared.output_schema if inner is None else inner,
            read_only=bool(hints and hints.read_only_hint),
            idempotent=bool(hints and hints.idempotent_hint),
            timeout=self._timeout,
        )


def _inner_schema(schema: dict[str, Any] | None) -> dict[str, Any] | None:
    """Servers send a value that is no object as {"result": value}. This is that value's schema."""
    match schema:
        case {"properties": {"result": dict(inner), **others}, "required": ["result"], **rest}:
            definitions = {key: rest[key] for key in ("$defs", "definitions") if key in rest}
            return None if others else inner | definitions
    return None


def _beside(value: Any, texts: list[str]) -> list[str]:
    """The texts that do more than repeat structured content, or one item of it."""
    spelt = set(map(_canonical, _pieces(value)))

    def repeats(text: str) -> bool:
        with suppress(ValueError):
            if _canonical(loads(text)) in spelt:
                return True
        return _canonical(text) in spelt

    return [text for text in texts if text and not repeats(text)]


def _pieces(value: Any) -> Iterator[Any]:
    yield value
    for item in value if isinstance(value, list) else ():
        yield from _pieces(item)


def _text(block: types.ContentBlock) -> str:
    if block.type == "text":
        return block.text
    if block.type == "resource_link":
        return f"[{block.name}: {block.uri}]"
    if block.type == "resource":
        return getattr(block.resource, "text", f"[binary data left out: {block.resource.uri}]")
    return f"[{block.type} left out: {block.mime_type}]"
