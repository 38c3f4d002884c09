"""What the official `ollama` package does for us: it reads an address, and lists a server's models.

We post chat requests ourselves. The package's `chat` drops call ids and nested schemas, cannot send
`truncate`, and encodes the whole history each time, which adds 0.6 of a round's CPU with five
rounds of history and 2.0 with fifty. Its `show` drops the model's system prompt.
"""

import os
from types import ModuleType
from urllib.parse import urlsplit

import httpx

from toolstate.engine.models.endpoint import Endpoint
from toolstate.states.errors import UsageError

_UNREADABLE = (ImportError, ValueError, OSError, AttributeError, TypeError, httpx.InvalidURL)


def address_of(host: str | None) -> str:
    """The URL that the package makes of `host` or OLLAMA_HOST, with the login that it drops."""

    def unsent(request: httpx.Request) -> httpx.Response:
        raise httpx.RequestError("Only its URL is wanted.", request=request)

    host = host or os.environ.get("OLLAMA_HOST", "")
    try:
        login = urlsplit(host if "://" in host else f"//{host}").netloc.rpartition("@")[0]
        _package().Client(host, transport=httpx.MockTransport(unsent)).list()
    except httpx.RequestError as error:
        url = str(error.request.url).removesuffix("/api/tags")
        return url.replace("://", f"://{login}@", 1) if login else url
    except _UNREADABLE:
        pass
    raise UsageError(
        "host and OLLAMA_HOST must be addresses such as localhost:11434, "
        "OLLAMA_API_KEY must be ASCII text, and SSL_CERT_FILE must be readable"
    )


def models_at(endpoint: Endpoint, seconds: float) -> list[str]:
    """The names of the models that a server has, or none if it will not say."""

    # The package would send OLLAMA_API_KEY to any host, so its request takes our headers.
    def send(request: httpx.Request) -> httpx.Response:
        url = endpoint.url(request.url.path)
        return endpoint.connections.fetch(request.method, url, request.read(), seconds)

    package = _package()
    try:
        listed = package.Client(endpoint.address, transport=httpx.MockTransport(send)).list()
    except (package.ResponseError, httpx.HTTPError, *_UNREADABLE):
        return []
    return [each.model for each in listed.models if each.model]


def _package() -> ModuleType:
    try:
        import ollama
    except (ImportError, ValueError, httpx.InvalidURL):
        # Importing the package builds a default client, which fails if any proxy variable holds
        # what httpx cannot use, such as a SOCKS address. We never use that client.
        before, os.environ["no_proxy"] = os.environ.get("no_proxy"), "*"
        try:
            import ollama
        finally:
            del os.environ["no_proxy"]
            if before is not None:
                os.environ["no_proxy"] = before
    return ollama
