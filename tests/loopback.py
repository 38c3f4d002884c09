"""A loopback HTTP server that plays scripted responses and records what it was sent.

script = [calls(("add", {"a": 1, "b": 2})), Response(503, {"error": "busy"}), say("3")]
with Server(script) as s:
    run = ts.Engine(ts.Ollama("m", host=s.url), tools=[add]).run("1 + 2?")
s.requests[0]["messages"]
"""

import json
import select
import socket
import threading
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple

from attrs import field, frozen
from server_rules import Refused, check

HANG = object()  # as a chunk: send nothing more until the client or the server closes
DROP = object()  # as a chunk: close the connection in the middle of the body


@frozen
class Response:
    """`body` is bytes, text or JSON data. With `chunks`, each is sent as it is produced."""

    status: int = 200
    body: Any = b""
    headers: dict[str, str] = field(factory=dict)
    chunks: Iterable[Any] | None = None


class Received(NamedTuple):
    path: str
    headers: dict[str, str]  # the names in lower case
    raw: bytes
    body: Any


def say(content="", *, done_reason="stop", **message):
    """The body of an Ollama reply. `message` may add `thinking` or `tool_calls`."""
    return {
        "model": "m",
        "created_at": "2026-01-01T00:00:00Z",
        "message": {"role": "assistant", "content": content, **message},
        "done": True,
        "done_reason": done_reason,
        "prompt_eval_count": 10,
        "eval_count": 5,
    }


def calls(*pairs, content=""):
    """The body of an Ollama reply that calls each (name, arguments)."""
    return say(content, tool_calls=[{"function": {"name": n, "arguments": a}} for n, a in pairs])


def piece(content="", **message):
    """A line of an Ollama stream that is not the last."""
    return {"message": {"role": "assistant", "content": content, **message}, "done": False}


def shown(capabilities=("completion", "tools"), context_length=8192, parameters=""):
    """The body of Ollama's /api/show."""
    info = {"general.architecture": "llama", "llama.context_length": context_length}
    return {"capabilities": list(capabilities), "parameters": parameters, "model_info": info}


def stream(*chunks):
    """A response in chunks. A dict is sent as one line of JSON."""
    return Response(chunks=chunks, headers={"Content-Type": "application/x-ndjson"})


def closed_port_url():
    """The address of a server that has just stopped."""
    with Server() as server:
        return server.url


class Server:
    """Each request takes the next item of `script`: a Response, a body for status 200, or a
    function from the request's body to either. A function in place of the list answers them all.

    /api/show is answered with `show` (by default a 404), and is left out of `requests`. A request
    that breaks a rule of its wire is refused, and takes no item.
    """

    def __init__(self, script=(), *, show=None):
        self._answer = script if callable(script) else None
        self.script = deque(() if callable(script) else script)
        self.show = Response(404, {"error": "not found"}) if show is None else show
        self.listing = Response(404, {"error": "not found"})  # The answer to any GET.
        self.received = []
        self.hung_up = threading.Event()  # a client closed its connection during a response
        self._closing = threading.Event()
        self._http = _Http(("127.0.0.1", 0), _Handler)
        self._http.owner = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def requests(self):
        """The JSON body of each chat request, in order."""
        return [each.body for each in self.received if not each.path.endswith("/api/show")]

    def close(self):
        self._closing.set()
        self._http.shutdown()
        self._http.server_close()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.close()

    def _respond(self, request):
        self.received.append(request)
        if request.path.endswith("/api/show"):
            item = self.show
        else:
            try:
                check(request.path, request.body)
                item = self._answer or self.script.popleft()
            except Refused as refusal:
                item = Response(400, {"error": {"message": str(refusal)}})
            except IndexError:
                item = Response(400, {"error": "the loopback server's script has run out"})
        item = item(request.body) if callable(item) else item
        return item if isinstance(item, Response) else Response(body=item)


class _Http(ThreadingHTTPServer):
    request_queue_size = 512


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        self._send(self.server.owner.listing)

    def do_POST(self):
        owner = self.server.owner
        raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if owner._closing.is_set():  # a connection that was kept alive must not outlive the server
            self.close_connection = True
            return
        headers = {name.lower(): value for name, value in self.headers.items()}
        self._send(owner._respond(Received(self.path, headers, raw, json.loads(raw))))

    def _send(self, response):
        self.send_response(response.status)
        for name, value in {"Content-Type": "application/json", **response.headers}.items():
            self.send_header(name, value)
        try:
            if response.chunks is None:
                body = _bytes(response.body)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)
            else:
                self._send_chunks(response.chunks)
        except ConnectionError:
            self.close_connection = True
            self.server.owner.hung_up.set()

    def _send_chunks(self, chunks):
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for chunk in chunks:
            while chunk is HANG and not self.server.owner._closing.is_set():
                if select.select([self.connection], [], [], 0.02)[0]:
                    raise ConnectionResetError
            if chunk is HANG or chunk is DROP:
                self.close_connection = True
                self.connection.shutdown(socket.SHUT_WR)
                return
            data = _bytes(chunk)
            self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))
        self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *args):
        pass


def _bytes(body):
    if isinstance(body, bytes):
        return body
    return (body if isinstance(body, str) else json.dumps(body) + "\n").encode()
