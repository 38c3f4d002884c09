"""What `toolstate serve` costs: `python benchmarks/serving.py [--postgres URL]`.

The server is a process of its own on loopback, and its model answers at once. Its CPU time and
memory are read from /proc, so this needs Linux. The PostgreSQL database must be one to spare.
"""

import argparse
import asyncio
import http.client
import json
import os
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import toolstate as ts

TOKEN = uuid.uuid4().hex


class Instant(ts.Model):
    name = "instant"

    def send(self, request):
        return ts.Reply("Your order left our depot on Monday, and should reach you by Thursday.")

    async def asend(self, request):
        if request.messages[-1].text == "Take your time.":
            await asyncio.sleep(8)
        return self.send(request)


@ts.tool(approval=True)
def refund(order: str) -> None:
    """Pay an order back."""


engine = ts.Engine(Instant(), [refund])


class Server:
    def __init__(self, pid, port):
        self.pid, self.port = pid, port

    def post(self, path, body):
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)) as wire:
            wire.request("POST", path, json.dumps(body), {"Authorization": f"Bearer {TOKEN}"})
            response = wire.getresponse()
            assert response.status == 200, response.read()
            return json.load(response)

    def cpu(self):
        """The seconds that all its threads have used, including those that have ended."""
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def megabytes(self):
        pages = int(Path(f"/proc/{self.pid}/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGE_SIZE") / 1e6


@contextmanager
def serving(store):
    flags = ["--engine", f"{__file__}:engine", "--store", store, "--bind", "127.0.0.1:0"]
    with subprocess.Popen(
        [sys.executable, "-m", "toolstate", "serve", *flags],
        env=os.environ | {"TOOLSTATE_CLIENT_TOKEN": TOKEN},
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            yield Server(process.pid, urlsplit(process.stdout.readline().split()[-1]).port)
        finally:
            process.terminate()


def turns(server, route, conversations=20):
    """The server's CPU for a turn, in ms: over turns 2 to 11, and over turns 96 to 105."""
    histories, costs = [[] for _ in range(conversations)], {}
    for number in range(1, 106):
        before = server.cpu()
        for history in histories:
            text = f"Where is my order number {number}?"
            if route == "/chats":
                path = f"/chats/{history[0]['handle']}" if history else "/chats"
                history.append(server.post(path, {"message": text}))
            else:
                history.append({"role": "user", "content": text})
                history.append(server.post(route, {"messages": history})["choices"][0]["message"])
        costs[number] = 1000 * (server.cpu() - before) / conversations
    return [statistics.mean(costs[n] for n in range(first, first + 10)) for first in (2, 96)]


def fill(path, count):
    """A store of runs that wait for an approval. One is run, and its rows are copied."""
    asking = engine.replace(model=ts.Scripted([ts.call("refund", {"order": "A-7"})]))
    asking.run("Refund order A-7", journal=ts.SQLite(path).journal("0"))
    numbers = f"WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT {count - 1})"
    with closing(sqlite3.connect(path)) as database, database:
        names = [row[1] for row in database.execute("PRAGMA table_info(toolstate_runs)")][2:]
        for copy in (
            """INSERT INTO toolstate_events
                SELECT i, seq, replace(record, '"run_id": "0"', '"run_id": "' || i || '"')
                FROM n, toolstate_events WHERE journal = '0'""",
            f"""INSERT INTO toolstate_runs
                SELECT i + 1, i, {", ".join(names)} FROM n, toolstate_runs WHERE id = '0'""",
            "INSERT INTO toolstate_labels SELECT label, i + 1 FROM n, toolstate_labels",
        ):
            database.execute(f"{numbers} {copy}")
    assert ts.load(ts.SQLite(path).journal(str(count - 1))).pending


def connections(url, conversations=200):
    """The most connections that the server has, and the most runs that it has under way."""
    import psycopg

    others = "SELECT count(*) FROM pg_stat_activity WHERE application_name = %s"
    name, peak, moving = f"serving_{TOKEN[:8]}", 0, 0
    with (
        serving(f"{url}{'&' if '?' in url else '?'}application_name={name}") as server,
        psycopg.connect(url, autocommit=True) as watcher,
        ThreadPoolExecutor(conversations) as pool,
    ):
        body = {"message": "Take your time."}
        chats = [pool.submit(server.post, "/chats", body) for _ in range(conversations)]
        while not all(each.done() for each in chats):
            peak = max(peak, watcher.execute(others, [name]).fetchone()[0])
            under_way = watcher.execute("SELECT count(*) FROM toolstate_runs WHERE moving = 1")
            moving = max(moving, under_way.fetchone()[0])
            time.sleep(0.05)
        assert all(each.result()["answer"] for each in chats)
    return peak, moving


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", metavar="URL")
    parser.add_argument("--waiting", type=int, default=100_000, metavar="N")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        fill(path := f"{folder}/runs.db", options.waiting)
        with serving(path) as server:
            server.post("/chats", {"message": "Hello"})
            before = server.cpu()
            time.sleep(10)
            share = (server.cpu() - before) / 10
            print(f"Idle, with {options.waiting:,} waiting runs: {server.megabytes():.0f} MB,")
            print(f"  and {share:.1%} of a core")
            for route in ("/chats", "/v1/chat/completions"):
                early, late = turns(server, route)
                print(f"A turn through {route} on SQLite:")
                print(f"  {early:.1f} ms of CPU at turns 2 to 11, {late:.1f} ms at 96 to 105")
    if options.postgres:
        with serving(options.postgres) as server:
            early, late = turns(server, "/chats", 10)
        print("A turn through /chats on PostgreSQL, without the database's own CPU:")
        print(f"  {early:.1f} ms of CPU at turns 2 to 11, {late:.1f} ms at 96 to 105")
        peak, moving = connections(options.postgres)
        print(f"{moving} conversations at once: {peak} connections to PostgreSQL")


if __name__ == "__main__":
    main()
