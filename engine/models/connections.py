"""HTTP requests with one deadline each, from any thread or event loop.

We keep a pool of httpx's transports, each serving one request at a time, because `httpx.Client`
costs too much. With httpx 0.29 it adds a tenth to a round's CPU, and its pool triples the CPU of a
request when 200 tasks share it. It also logs each URL, bounds each read and not the whole request,
and refuses every host if one proxy variable holds what it cannot use.
"""

import os
import re
import socket
import ssl
import threading
import time
import urllib.request
import weakref
from collections.abc import AsyncGenerator, Generator
from contextlib import aclosing, suppress
from typing import TYPE_CHECKING, Any

import httpx

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

_CONNECT_SECONDS = 10.0
_SLACK_SECONDS = 0.05  # A request may run this far past its deadline.
_LOOPBACK = re.compile(r"(.+\.)?localhost\.?|(::ffff:)?127(\.\d+){1,3}|0\.0\.0\.0|[0:]+1?")
# A server may close a kept connection just as we reuse it, as llama.cpp does after each stream.
# The request is then sent once more, and the transport opens a new connection for it.
_HUNG_UP = (httpx.RemoteProtocolError, httpx.ReadError, httpx.WriteError)

_Idle = list[httpx.AsyncBaseTransport]


class Connections:
    """The connections to one server. `post` and `apost` yield a response, then its bytes."""

    def __init__(self, url: httpx.URL, headers: httpx.Headers) -> None:
        self._headers = httpx.Headers({"host": url.netloc.decode(), **headers})
        # Loading certificates takes time and memory, so plain HTTP gets a context that trusts none.
        secure = url.scheme == "https"
        verify = httpx.create_ssl_context() if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._settings: dict[str, Any] = {"verify": verify, "proxy": _proxy(url)}
        if self._settings["proxy"]:
            httpx.HTTPTransport(**self._settings)  # An unusable proxy must fail at once.
        # Each process has its own list, so that a forked child shares no socket with its parent.
        self._idle: dict[int, list[httpx.BaseTransport]] = {}
        self._loops: dict[AbstractEventLoop, tuple[_Idle, AsyncGenerator[None, None]]] = {}
        weakref.finalize(self, _close_all, self._idle)

    def fetch(self, method: str, url: httpx.URL, body: bytes, seconds: float) -> httpx.Response:
        """A whole response."""
        chunks: list[Any] = list(self.post(url, body, seconds, method))
        return httpx.Response(chunks[0].status_code, content=b"".join(chunks[1:]))

    def post(
        self, url: httpx.URL, body: bytes, seconds: float, method: str = "POST"
    ) -> Generator[httpx.Response | bytes, None, None]:
        deadline = time.monotonic() + seconds
        idle = self._idle.setdefault(os.getpid(), [])
        try:
            transport, reused = idle.pop(), True
        except IndexError:
            transport, reused = httpx.HTTPTransport(**self._settings), False
        try:
            request = self._request(method, url, body, seconds)
            try:
                response = transport.handle_request(request)
            except _HUNG_UP:
                if not reused:
                    raise
                request = self._request(method, url, body, max(deadline - time.monotonic(), 0.001))
                response = transport.handle_request(request)
            try:
                yield response
                yield from _until(deadline, request, response)
            finally:
                response.close()
        finally:
            if self._idle.get(os.getpid()) is idle:
                idle.append(transport)
            else:
                transport.close()

    async def apost(
        self, url: httpx.URL, body: bytes, seconds: float
    ) -> AsyncGenerator[httpx.Response | bytes, None]:
        import asyncio

        loop = asyncio.get_running_loop()
        deadline = loop.time() + seconds
        idle = await self._idle_on(loop)
        reused, request = bool(idle), self._request("POST", url, body, None)
        transport = idle.pop() if idle else httpx.AsyncHTTPTransport(**self._settings)
        finished = False
        try:
            # A timeout must not span a yield, or it would cancel the consumer's own work.
            async with asyncio.timeout_at(deadline):
                try:
                    response = await transport.handle_async_request(request)
                except _HUNG_UP:
                    if not reused:
                        raise
                    response = await transport.handle_async_request(request)
            async with aclosing(response), aclosing(response.aiter_raw()) as chunks:  # type: ignore[type-var]
                yield response
                while loop.time() < deadline:
                    async with asyncio.timeout_at(deadline):
                        chunk = await anext(chunks, None)
                    if chunk is None:
                        finished = True
                        return
                    yield chunk
                raise TimeoutError
        finally:
            if finished and self._loops.get(loop, (None,))[0] is idle:
                idle.append(transport)
            else:
                await transport.aclose()

    def close(self) -> None:
        _close_all(self._idle)
        self._loops.clear()  # Each loop then finishes its keeper, which closes its transports.

    async def aclose(self) -> None:
        import asyncio

        if entry := self._loops.pop(asyncio.get_running_loop(), None):
            await entry[1].aclose()
        self.close()

    def _request(
        self, method: str, url: httpx.URL, body: bytes, seconds: float | None
    ) -> httpx.Request:
        connect = min(seconds or _CONNECT_SECONDS, _CONNECT_SECONDS)
        extensions = {"timeout": {"connect": connect, "write": seconds, "read": seconds}}
        # Given `content`, httpx would work out all the headers again.
        request = httpx.Request(
            method, url, headers=self._headers, stream=httpx.ByteStream(body), extensions=extensions
        )
        request.headers["content-length"] = str(len(body))
        return request

    async def _idle_on(self, loop: "AbstractEventLoop") -> _Idle:
        if entry := self._loops.get(loop):
            return entry[0]
        for old in list(self._loops):
            if old.is_closed():
                self._loops.pop(old, None)
        idle: _Idle = []
        keeper = _keeper(idle)
        self._loops[loop] = idle, keeper
        await anext(keeper)
        return idle


async def _keeper(idle: _Idle) -> AsyncGenerator[None, None]:
    """Close `idle` when its loop ends. A loop's only shutdown hook is to finish its generators."""
    try:
        yield
    finally:
        while idle:
            await idle.pop().aclose()


def _close_all(idle: dict[int, list[httpx.BaseTransport]]) -> None:
    for transport in idle.pop(os.getpid(), ()):
        transport.close()


def _until(
    deadline: float, request: httpx.Request, response: httpx.Response
) -> Generator[bytes, None, None]:
    """Yield the body. httpx gives each read the same timeout, so a slow body needs a timer too."""
    began, timer = time.monotonic(), None
    request.extensions["timeout"]["read"] = max(deadline - began, _SLACK_SECONDS)
    try:
        for chunk in response.iter_raw():
            yield chunk
            now = time.monotonic()
            if now > deadline:
                raise TimeoutError
            if timer is None and now - began > _SLACK_SECONDS:
                timer = threading.Timer(deadline - now, _cut, [response])
                timer.daemon = True
                timer.start()
    except httpx.TransportError:
        if time.monotonic() < deadline:
            raise
        raise TimeoutError from None
    finally:
        if timer:
            timer.cancel()


def _cut(response: httpx.Response) -> None:
    with suppress(OSError):
        response.extensions["network_stream"].get_extra_info("socket").shutdown(socket.SHUT_RDWR)


def _proxy(url: httpx.URL) -> httpx.Proxy | None:
    """The proxy that urllib would choose, or None for this machine."""
    if _LOOPBACK.fullmatch(url.host) or urllib.request.proxy_bypass(url.netloc.decode()):
        return None
    proxies = urllib.request.getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    return httpx.Proxy(proxy if "://" in proxy else f"http://{proxy}") if proxy else None
