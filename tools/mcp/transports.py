"""The two ways to reach an MCP server. A command's arguments and a URL's path may hold a key, so
a server's `name` has neither."""

import os
import re
import sys
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any

import httpx2
from mcp.client import Transport
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from toolstate.states.errors import UsageError
from toolstate.states.values import MAX_SIZE

_SHORTEST_KEY = 12  # A part of a URL's path that is this long may be a key.
_PROBE = {"jsonrpc": "2.0", "id": "toolstate-probe", "method": "tools/list"}
_WANTED = 'a command as a list, such as ["python", "server.py"], or an http:// or https:// URL'


def transport_for(server: Any, env: Any, cwd: Any, headers: Any) -> "Stdio | Http":
    if isinstance(server, str):
        if env is not None or cwd is not None:
            raise UsageError("env and cwd are for an MCP command; a URL takes headers")
        return Http(server, _texts("headers", headers))
    words = server if isinstance(server, list | tuple) else ()
    if not words or not all(isinstance(word, str | os.PathLike) for word in words):
        raise UsageError(f"an MCP server is {_WANTED}")
    if headers is not None:
        raise UsageError("headers are for an MCP URL; a command takes env")
    if cwd is not None and not (isinstance(cwd, str | os.PathLike) and os.path.isdir(cwd)):
        raise UsageError(f"cwd must be a folder, and {cwd!r} is not")
    return Stdio([os.fspath(word) for word in words], _texts("env", env), cwd)


def _texts(name: str, given: Any) -> dict[str, str]:
    if not isinstance(given, Mapping | None):
        raise UsageError(f"{name} takes a dict")
    for key, value in (given or {}).items():
        if not isinstance(key, str) or not isinstance(value, str):
            raise UsageError(f"{name}[{key!r}] must be text, not {type(value).__name__}")
    return dict(given or {})


class Stdio:
    def __init__(self, command: list[str], env: dict[str, str], cwd: Any) -> None:
        # A whole command line given as one word must not show its arguments either.
        self.name = command[0] if os.path.exists(command[0]) else command[0].partition(" ")[0]
        self.secrets = list(env.values())
        self._parameters = StdioServerParameters(
            command=command[0], args=command[1:], env=env, cwd=cwd and os.fspath(cwd)
        )

    def open(self) -> Transport:
        # A notebook's sys.stderr is no file that a process could write to.
        return stdio_client(self._parameters, sys.__stderr__ or sys.stderr)

    def advice(self, error: BaseException) -> str:
        if isinstance(error, OSError) and not isinstance(error, TimeoutError):
            return "Install it or give its full path, with each argument as an item of the list."
        return "See what it wrote to standard error, and check that it speaks MCP over stdio."


class Http:
    def __init__(self, url: str, headers: dict[str, str]) -> None:
        try:
            parsed = httpx2.URL(url.strip())
        except httpx2.InvalidURL:
            parsed = httpx2.URL()
        if parsed.scheme not in ("http", "https") or not parsed.host:
            raise UsageError(f"an MCP server is {_WANTED}")
        self._headers = {name: value.strip() for name, value in headers.items()}
        for name, value in self._headers.items():
            if not re.fullmatch(r"[ -~]*", name + value):
                raise UsageError(f"the header {name!r} holds a character that HTTP does not allow")
        self.name = f"{parsed.scheme}://{parsed.netloc.decode()}"
        path = parsed.raw_path.decode().partition("?")[0].rstrip("/")
        self.secrets = [parsed.password or parsed.username, parsed.query.decode(), path]
        self.secrets += parsed.params.values()
        self.secrets += [part for part in parsed.path.split("/") if len(part) >= _SHORTEST_KEY]
        self.secrets += [value.rpartition(" ")[2] for value in self._headers.values()]
        self._url = str(parsed.copy_with(userinfo=b""))
        self._auth = (parsed.username, parsed.password) if parsed.userinfo else None
        self._status = 0

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Any]:
        async def note_status(response: httpx2.Response) -> None:
            self._status = response.status_code
            if response.status_code == 400 and await _session_is_lost(http, response.request):
                response.status_code = 404  # This is the only status that the SDK reads so.

        self._status = 0
        async with (
            httpx2.AsyncClient(
                headers=self._headers,
                auth=self._auth,
                timeout=httpx2.Timeout(30, read=None),  # each tool has its own timeout
                event_hooks={"response": [note_status]},
            ) as http,
            streamable_http_client(
                self._url,
                http_client=http,
                max_sse_event_size=MAX_SIZE,
                keep_open_on_network_error=True,
            ) as streams,
        ):
            yield streams

    def advice(self, error: BaseException) -> str:
        if self._status in (401, 403):
            return f"It answered {self._status}: check the key that you pass in headers."
        if self._status:
            return f"It answered {self._status}: check the URL's path, which often ends in /mcp."
        return "Check that it is running, and the URL."


async def _session_is_lost(http: httpx2.AsyncClient, refused: httpx2.Request) -> bool:
    """Whether a request got its 400 because the server has forgotten the session.

    Many servers say so with a 400 in place of the standard's 404, each in words of its own. So we
    ask for the tools again, which worked when the session began, and see whether that fails too.
    """
    headers = {name: value for name, value in refused.headers.items() if name != "content-length"}
    if (
        refused.method == "POST"
        and "mcp-session-id" in headers
        and not refused.extensions.get("probe")
    ):
        probe = http.stream(
            "POST", refused.url, json=_PROBE, headers=headers, extensions={"probe": True}
        )
        with suppress(httpx2.HTTPError):
            async with probe as answer:
                return answer.status_code in (400, 404)
    return False
