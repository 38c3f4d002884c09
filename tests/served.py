"""A desk to serve, a model that does as it is told, and servers on loopback ports."""

import asyncio
import json
import os
import re
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Literal

import httpx
import uvicorn

import toolstate as ts

CLIENT, STAFF = "client-token-for-tests", "staff-token-for-tests"
TOKENS = {"TOOLSTATE_CLIENT_TOKEN": CLIENT, "TOOLSTATE_STAFF_TOKEN": STAFF}


def do(tool, **arguments):
    """The message that makes `Obedient` call a tool."""
    return f"do {tool} {json.dumps(arguments)}"


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline, "it did not happen within 30 seconds"
        time.sleep(0.02)


class Obedient(ts.Model):
    """It keeps no script, so any number of conversations and processes can share it."""

    name = "obedient"

    def __init__(self):
        self.requests, self.outage = [], None

    def send(self, request):
        self.requests.append(request)
        last = request.messages[-1]
        if self.outage:
            return ts.Scripted([self.outage]).send(request)
        if result := last.result:
            return ts.Reply(f"{result.tool}: {result.result if result.success else 'not done'}")
        if order := re.fullmatch(r"do (\w+) (.*)", last.text):
            return ts.Reply([ts.call(order[1], json.loads(order[2]))], "tool_use")
        return ts.Reply(f"You said: {last.text}")

    async def asend(self, request):
        return self.send(request)


@dataclass
class Address:
    street: str
    floor: int | None = None


@dataclass
class Desk:
    """`made` lists the writes. The tool `slow` sets `entered`, and ends once `gate` is set."""

    made: list = field(default_factory=list)
    model: Obedient = field(default_factory=Obedient)
    entered: threading.Event = field(default_factory=threading.Event)
    gate: threading.Event = field(default_factory=threading.Event)

    def engine(self, **options):
        made = self.made

        def note(text: str) -> str:
            """Write a note."""
            made.append(text)
            return "noted"

        @ts.tool(approval=True)
        def refund(order: str, amount: float = 10) -> str:
            """Pay an order back."""
            made.append((order, amount))
            return "paid"

        @ts.tool(approval=True)
        def ship(
            parcel: int,
            to: Address,
            day: date,
            speed: Literal["post", "courier"] = "post",
            insured: bool = False,
            labels: tuple[str, ...] = (),
        ) -> str:
            """Send a parcel."""
            made.append((parcel, to, day, speed, insured, labels))
            return "shipped"

        def charge(card: str) -> int:
            """Charge a card, and give the receipt's number."""
            made.append(card)
            if made.count(card) == 1:
                raise TimeoutError("the bank did not answer")
            return 7

        async def slow() -> str:
            """Take a while."""
            self.entered.set()
            while not self.gate.is_set():
                await asyncio.sleep(0.005)
            made.append("slow")
            return "over"

        @ts.tool(read_only=True)
        def whoami(context: ts.CallContext) -> str:
            """Say who the user is."""
            return str(context.deps)

        @ts.routine
        def checkout(card: str, steps: ts.Steps) -> int:
            """Take a payment."""
            return steps.call(charge, card=card)

        @ts.routine
        def collect(count: int, steps: ts.Steps) -> list[int]:
            """Wait for some payments."""
            return [steps.wait_for("paid", int) for _ in range(count)]

        @ts.routine
        def remind(seconds: float, steps: ts.Steps) -> str:
            """Write a note later."""
            steps.sleep(seconds)
            return steps.call(note, text="reminder")

        @ts.routine
        def discount(steps: ts.Steps, seconds: float | None = None) -> int:
            """Ask a manager."""
            return steps.ask("How many percent may I give?", int, timeout=seconds)

        tools = [note, refund, ship, slow, whoami, checkout, collect, remind, discount, ts.ask_user]
        return ts.Engine(self.model, tools, retry=ts.Retry(base_delay=0), **options)


class Reader(Obedient):
    """It answers a form's questions for messages such as "Book: place is Lotus, name is Ada"."""

    def send(self, request):
        if request.format is None:
            return ts.Reply("We open at noon.")
        self.requests.append(request)
        words, fields = request.messages[-1].text.rpartition("Customer: ")[2], request.format
        if "given" in fields["properties"]:
            listed = fields["properties"]["given"]
            names = listed["items"]["properties"]["field"]["enum"]
            pairs = [each for each in re.findall(r"(\w+) is (\w+)", words) if each[0] in names]
            pairs = pairs or [("other", "")][: listed["minItems"]]
            given = [{"copy": value, "field": name} for name, value in pairs]
            return ts.Reply(json.dumps({"given": given}))
        options = fields["properties"]["answer"]["enum"]
        meant = ["asks"] if "?" in words else ["agrees"] if words == "Yes" else []
        return ts.Reply(json.dumps({"answer": next(o for o in meant + options if o in options)}))


@dataclass
class Guest:
    account: str = "account-7"


def restaurant(made, model):
    def book(account: str, place: str, name: str, guests: int = 2) -> str:
        """Book a table."""
        made.append((place, name, guests))
        return "table 4"

    workflow = ts.Workflow.of_forms([ts.Form(book, bind={"account": "account"})], data=Guest)
    hours = ts.tool(lambda: "noon", name="hours", read_only=True)  # A side question needs a tool.
    return ts.Engine(model, [hours], workflow=workflow)


class Site:
    """A server, with an HTTP client for each token."""

    def __init__(self, url):
        self.url = url
        self.client, self.staff = self.using(CLIENT), self.using(STAFF)

    def using(self, token):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        # Loading certificates for each client would take longer than most tests.
        options = {"timeout": 60, "trust_env": False, "verify": False}
        return httpx.Client(base_url=self.url, headers=headers, **options)

    def post(self, message, chat=None, key=None):
        path = f"/chats/{chat['handle']}" if chat else "/chats"
        body = {"message" if isinstance(message, str) else "fill": message}
        return self.client.post(path, json=body, headers={"Idempotency-Key": key} if key else {})

    def say(self, message, chat=None, key=None):
        response = self.post(message, chat, key)
        assert response.status_code == 200, response.text
        return response.json()

    def run(self, chat):
        return self.staff.get(f"/runs/{chat['id']}").json()

    def decide(self, chat, decision, id=None, **rest):
        body = {"id": id or self.run(chat)["pending"][0]["id"], "decision": decision, **rest}
        return self.staff.post(f"/runs/{chat['id']}/decisions", json=body)

    def close(self):
        self.client.close()
        self.staff.close()


class ChatClient:
    """OpenAI's client, and the history that a chat program would keep with it."""

    def __init__(self, site, stream=False, token=CLIENT):
        import openai

        http = openai.DefaultHttpxClient(trust_env=False, verify=False)
        self.client = openai.OpenAI(
            base_url=f"{site.url}/v1", api_key=token, max_retries=0, http_client=http
        )
        self.stream, self.history = stream, []

    def send(self, messages, **options):
        create = self.client.chat.completions.create
        reply = create(model="any", messages=messages, stream=self.stream, **options)
        if self.stream:
            return "".join(chunk.choices[0].delta.content or "" for chunk in reply)
        return reply.choices[0].message.content

    def say(self, text):
        """The answer, without its mark."""
        message = {"role": "user", "content": text}
        reply = self.send([*self.history, message])
        self.history += [message, {"role": "assistant", "content": reply}]
        return reply.rpartition("\n\n")[0]


@contextmanager
def in_a_thread(app, **options):
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none", **options))
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    site = Site(f"http://127.0.0.1:{listener.getsockname()[1]}")
    thread.start()
    try:
        yield site
    finally:
        site.close()
        server.should_exit = True
        thread.join()
        listener.close()


@contextmanager
def command(*arguments, cwd, env=TOKENS):
    """`toolstate serve` on a free port. The process has its two lines of output as `printed`."""
    inherited = {name: value for name, value in os.environ.items() if name not in TOKENS}
    with open(Path(cwd, "errors.log"), "a") as errors:
        process = subprocess.Popen(
            [sys.executable, "-m", "toolstate", "serve", "--bind", "127.0.0.1:0", *arguments],
            cwd=cwd,
            env=inherited | env,
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
        )
    with process:
        try:
            process.printed = process.stdout.readline() + process.stdout.readline()
            found = re.search(r"http://[\d.:]+", process.printed)
            assert found, Path(errors.name).read_text()
            process.url = found[0]
            yield process
        finally:
            process.kill()
