"""A key from the environment goes only to its vendor, or to the environment's own server."""

import httpx
import pytest
from loopback import Response, Server
from wires import reply

import toolstate as ts

KEY = "sk-from-the-environment"
ADDRESSES = {
    "OpenAI": "OPENAI_BASE_URL",
    "Anthropic": "ANTHROPIC_BASE_URL",
    "Ollama": "OLLAMA_HOST",
}
VENDORS = {"OpenAI": "api.openai.com", "Anthropic": "api.anthropic.com", "Ollama": "ollama.com"}
pytestmark = pytest.mark.parametrize("kind", VENDORS)


@pytest.fixture(autouse=True)
def environment(kind, monkeypatch):
    monkeypatch.setenv(f"{kind.upper()}_API_KEY", KEY)
    monkeypatch.delenv(ADDRESSES[kind], raising=False)


def model_at(kind, url):
    return getattr(ts, kind)("m", **{"host" if kind == "Ollama" else "base_url": url})


def test_an_address_in_code_gets_the_key_only_if_the_environment_names_it_too(kind, monkeypatch):
    with Server(reply(kind.lower(), "Hi")) as named, Server(reply(kind.lower(), "Hi")) as other:
        model_at(kind, other.url).chat("Go")
        monkeypatch.setenv(ADDRESSES[kind], named.url)
        model_at(kind, other.url).chat("Go")
        model_at(kind, named.url).chat("Go")
    assert len(other.requests) == 2 and KEY not in str(other.received)
    assert KEY in str(named.received[-1].headers)


@pytest.mark.parametrize(
    ("address", "gets_it"),
    [
        ("https://{}", True),
        ("https://{}:443/", True),
        ("http://{}", False),
        ("https://{}:8443", False),
        ("https://{}.example.test", False),
        ("https://{}@example.test", False),
    ],
)
def test_the_vendor_gets_the_key_over_https_alone(kind, address, gets_it, monkeypatch):
    requests = []

    def keep_unsent(transport, request):
        requests.append(request)
        raise httpx.ConnectError("This test sends nothing.")

    monkeypatch.setattr(httpx.HTTPTransport, "handle_request", keep_unsent)
    model_at(kind, address.format(VENDORS[kind])).chat("Go")
    assert any(KEY in value for value in requests[-1].headers.values()) == gets_it


def test_a_key_in_the_path_is_hidden_when_the_server_quotes_it(kind):
    key = "a-key-that-is-in-the-path"
    server = Server([Response(404, f"Cannot POST /{key}/chat")])
    with server, pytest.raises(ts.ModelError, match=r"POST /\*\*\*/chat"):
        model_at(kind, f"{server.url}/{key}").chat("Go")
