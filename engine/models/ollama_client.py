"""The official `ollama` client, as a transport for requests that are already encoded.

It resolves OLLAMA_HOST and OLLAMA_API_KEY, and its HTTP session carries every request. Its `chat`
is passed over: that drops call ids and parts of schemas, cannot send `truncate`, and encodes the
whole history each time. The session is private, so pyproject.toml bounds the client's version.
"""

from contextlib import suppress
from typing import Any

import httpx

from toolstate.states.errors import UsageError


def resolve(host: str | None, headers: dict[str, str]) -> tuple[str, dict[str, str]]:
    """The address and headers that the official client would use."""
    # The package's last act is to build a default client, which fails on proxy variables that
    # httpx cannot read. We have no use for that one, and its module is loaded by then.
    with suppress(ImportError, ValueError, OSError, httpx.InvalidURL):
        import ollama  # noqa: F401
    from ollama._client import Client

    try:
        session = Client(host, headers=headers, transport=httpx.BaseTransport())._client
    except (ValueError, AttributeError, TypeError, httpx.InvalidURL):
        raise UsageError(
            "host or OLLAMA_HOST must be an address such as localhost:11434, "
            "and OLLAMA_API_KEY must be ASCII text"
        ) from None
    return str(session.base_url), dict(session.headers)


class Session(httpx.BaseTransport, httpx.AsyncBaseTransport):
    def __init__(self, url: str, transport: Any) -> None:
        from ollama._client import AsyncClient, Client

        kind = Client if isinstance(transport, httpx.BaseTransport) else AsyncClient
        self._session: Any = kind(url, follow_redirects=False, transport=transport)._client
        # Looking for cookies, which are never sent back, takes a sixth of a request's CPU.
        self._session.cookies.extract_cookies = lambda response: None

    def handle_request(self, request: httpx.Request) -> Any:
        return self._session.send(request, stream=True)

    async def handle_async_request(self, request: httpx.Request) -> Any:
        return await self._session.send(request, stream=True)

    def close(self) -> None:
        self._session.close()

    async def aclose(self) -> None:
        await self._session.aclose()
