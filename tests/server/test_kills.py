"""Servers are killed again and again, under clients that send each request until it is answered."""

import http.client
import itertools
import json
import os
import random
import signal
import socket
import subprocess
import sys
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import pytest
from served import STAFF, do

import toolstate as ts

CLIENTS, REQUESTS_PER_KILL = 50, 45


@contextmanager
def phoenix(place, ledger):
    here = Path(__file__).parent
    path = os.pathsep.join([str(here.parent), *sys.path])
    with socket.create_server(("127.0.0.1", 0), backlog=512) as listener:
        process = subprocess.Popen(
            [sys.executable, here / "phoenix.py", place, ledger, str(listener.fileno())],
            env=os.environ | {"PYTHONPATH": path},
            pass_fds=[listener.fileno()],
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        process.port = listener.getsockname()[1]
    with process:
        try:
            yield process
        finally:
            os.killpg(process.pid, signal.SIGKILL)


class Storm:
    """Sends requests to any of the servers, and kills one after every so many answers."""

    def __init__(self, servers, ledger, store):
        self.servers, self.ledger, self.store = servers, ledger, store
        self.deadline, self.ids = time.monotonic() + 240, {}
        self.kills = self.resent = 0
        self._answers = itertools.count(1)
        self._killing, self._finding = threading.Lock(), threading.Lock()

    def send(self, dice, path, body=None, key=None):
        headers = {"Authorization": f"Bearer {STAFF}"} | ({"Idempotency-Key": key} if key else {})
        request = ("GET", path, None) if body is None else ("POST", path, json.dumps(body))
        while time.monotonic() < self.deadline:
            port = dice.choice(self.servers).port
            try:
                with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=120)) as wire:
                    wire.request(*request, headers)
                    response = wire.getresponse()
                    status, text = response.status, response.read()
            except (OSError, http.client.HTTPException):
                self.resent += 1
                continue
            assert status == 200, text
            if next(self._answers) % REQUESTS_PER_KILL == 0:
                self.kill()
            return json.loads(text)
        raise TimeoutError(path)

    def kill(self):
        with self._killing:
            server = self.servers[self.kills % len(self.servers)]
            os.kill(int(server.stdout.readline()), signal.SIGKILL)
            self.kills += 1

    def id_of(self, first_message):
        """OpenAI's protocol does not give a run's id, so the run is found by how it began."""
        with self._finding:
            for id in {each.id for each in self.store.runs()} - {*self.ids.values()}:
                self.ids[ts.load(self.store.journal(id)).messages[0].text] = id
        return self.ids[first_message]

    def customer(self, number):
        """One conversation: two writes, an approved write, and two writes that signals cause."""
        dice, history = random.Random(number), []

        def settle(run):
            """Do what staff would: approve, and look up a write in doubt in the ledger."""
            while run["pending"]:
                [item] = run["pending"]
                made = item["arguments"]["text"] in self.ledger.read_text().split()
                is_done = made and item["reason"] == "unknown_outcome"
                decision = {"id": item["id"], "decision": "resolve" if is_done else "approve"}
                run = self.send(dice, f"{path}/decisions", decision)

        def say(text):
            """Half of the customers use OpenAI's protocol."""
            key = uuid.uuid4().hex
            if number % 2:
                history.append({"role": "user", "content": text})
                body = {"messages": history}
                reply = self.send(dice, "/v1/chat/completions", body, None if history[1:] else key)
                history.append(reply["choices"][0]["message"])
            else:
                route = f"/chats/{history[0]['handle']}" if history else "/chats"
                history.append(self.send(dice, route, {"message": text}, key))

        say(first := do("note", text=f"{number}-first"))
        path = f"/runs/{self.id_of(first)}"
        settle(self.send(dice, path))
        for message in (do("note", text=f"{number}-next"), do("pay", text=f"{number}-approved")):
            say(message)
            settle(self.send(dice, path))
        say(do("collect"))
        for data in (f"{number}-signal1", f"{number}-signal2"):
            settle(self.send(dice, f"{path}/signals/paid", data, data))


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_no_write_is_repeated_and_no_input_is_lost(kind, request, tmp_path):
    shared = kind == "postgres"
    place = request.getfixturevalue("fresh_postgres") if shared else str(tmp_path / "runs.db")
    store = ts.Postgres(place) if shared else ts.SQLite(place)
    ledger = tmp_path / "ledger"
    ledger.touch()
    with ExitStack() as stack:
        servers = [stack.enter_context(phoenix(place, ledger)) for _ in range(2 if shared else 1)]
        storm = Storm(servers, ledger, store)
        with ThreadPoolExecutor(CLIENTS) as pool:
            list(pool.map(storm.customer, range(CLIENTS)))

    assert storm.kills >= 10 and storm.resent >= storm.kills
    kinds = ("first", "next", "approved", "signal1", "signal2")
    expected = [f"{number}-{each}" for number in range(CLIENTS) for each in kinds]
    assert sorted(ledger.read_text().split()) == sorted(expected)
    runs = [ts.load(store.journal(each.id)) for each in store.runs()]
    assert len(runs) == CLIENTS
    for run in runs:
        assert run.final_result == "collect: None"
        assert [each.role for each in run.messages].count("user") == 4
        assert [each.type for each in run.events].count("signalled") == 2
    print(f"{storm.kills} kills, {storm.resent} requests sent again")
