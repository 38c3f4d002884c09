"""The official `ollama` client, as a transport for requests that are already encoded.

It resolves OLLAMA_HOST and OLLAMA_API_KEY, and its HTTP session carries every request. Its `chat`
is passed over: that drops call ids and parts of schemas, cannot send `truncate`, and encodes the
whole history each time. The session is private, so pyproject.toml bounds the client's version.
"""

from typing import Any

import httpx

from toolstate.engine.models.connections import Dialer
from toolstate.states.errors import UsageError


class OfficialClient(Dialer):
    def __init__(self, host: str | None, headers: dict[str, str]) -> None:
        try:
            import ollama

            session = ollama.Client(host, headers=headers, transport=httpx.BaseTransport())._client
        except (ValueError, AttributeError, TypeError, httpx.InvalidURL):
            raise UsageError(
                "host or OLLAMA_HOST must be an address such as localhost:11434, "
                "and OLLAMA_API_KEY must be ASCII text"
            ) from None
        self.url, self.headers = str(session.base_url), dict(session.headers)

    def dial(self, settings: dict[str, Any]) -> httpx.BaseTransport:
        import ollama

        client = ollama.Client(self.url, follow_redirects=False, transport=super().dial(settings))
        return _Session(client._client)

    def adial(self, settings: dict[str, Any]) -> httpx.AsyncBaseTransport:
        import ollama

        transport = super().adial(settings)
        client = ollama.AsyncClient(self.url, follow_redirects=False, transport=transport)
        return _AsyncSession(client._client)


class _NoCookies(httpx.Cookies):
    """Looking for cookies, which are never sent back, takes a sixth of a request's CPU."""

    def extract_cookies(self, response: httpx.Response) -> None:
        pass


class _Session(httpx.BaseTransport):
    def __init__(self, session: httpx.Client) -> None:
        self._session, session._cookies = session, _NoCookies()

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        return self._session.send(request, stream=True)

    def close(self) -> None:
        self._session.close()


class _AsyncSession(httpx.AsyncBaseTransport):
    def __init__(self, session: httpx.AsyncClient) -> None:
        self._session, session._cookies = session, _NoCookies()

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        return await self._session.send(request, stream=True)

    async def aclose(self) -> None:
        await self._session.aclose()
