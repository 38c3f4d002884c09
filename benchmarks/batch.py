"""A large journalled batch: `python benchmarks/batch.py [RUNS]`, by default 10,000.

Each run is two requests to a loopback server and one write. `Engine.map` carries them out, 16 at a
time, in a process that may open 1,024 files. CPU is that of the call alone, without the start of
Python. A further batch is killed once the server has had half of its requests, and started again.
"""

import json
import resource
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from overhead.server import SHOWN, as_ollama

import toolstate as ts


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.asked: list[int] = []  # the run of each request
        self.kill_at, self.client = None, None
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def batch(self, runs: int, folder: Path, kill_at: int | None = None) -> dict:
        """What the process reports, unless it is killed."""
        self.asked, self.kill_at = [], kill_at
        command = [sys.executable, __file__, str(runs), str(self.server_port), folder]
        self.client = subprocess.Popen(command, stdout=subprocess.PIPE)
        report = self.client.communicate()[0]
        assert self.client.returncode == (-9 if kill_at else 0)
        return json.loads(report or "{}")


class Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm, wbufsize = "HTTP/1.1", True, -1

    def handle(self) -> None:
        with suppress(ConnectionError, ValueError):  # the client has been killed
            super().handle()

    def do_POST(self) -> None:
        request, answer = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), SHOWN
        if messages := request.get("messages"):
            run = int(next(each["content"] for each in messages if each["role"] == "user"))
            self.server.asked.append(run)
            if self.server.kill_at and len(self.server.asked) >= self.server.kill_at:
                self.server.client.kill()
            answer = as_ollama([] if messages[-1]["role"] == "tool" else [{"n": run}])
        body = json.dumps(answer).encode()
        self.send_response_only(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def client(runs: int, port: str, folder: Path) -> None:
    def step(n: int) -> str:
        """Book an invoice."""
        with open(folder / "ledger", "a") as ledger:
            ledger.write(f"{n}\n")
        return "booked"

    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
    engine = ts.Engine(ts.Ollama("m", host=f"127.0.0.1:{port}"), [step])
    start = time.process_time()
    batch = engine.map(map(str, range(runs)), journals=folder / "runs", concurrency=16)
    cpu, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    assert not batch.errors, batch.errors
    done = sum(run.state == "done" for run in batch.values())
    doubts = sum(p.reason == "unknown_outcome" for run in batch.values() for p in run.pending)
    megabytes = peak * (1 if sys.platform == "darwin" else 1024) / 1e6
    print(json.dumps({"done": done, "in doubt": doubts, "CPU s": cpu, "peak MB": megabytes}))


def killed_and_restarted(server: Server, runs: int, folder: Path) -> dict:
    server.batch(runs, folder, kill_at=runs)
    finished = set()
    for path in (folder / "runs").iterdir():
        with suppress(ts.JournalError):  # it may be empty
            if ts.load(path).state == "done":
                finished.add(int(path.stem))
    report = server.batch(runs, folder)
    writes = Counter((folder / "ledger").read_text().split())
    return report | {
        "finished before the kill": len(finished),
        "requests of those since": sum(run in finished for run in server.asked),
        "repeated writes": writes.total() - len(writes),
    }


def main(runs: int) -> None:
    def show(title: str, report: dict) -> None:
        print(f"{title}:", json.dumps({name: round(value, 2) for name, value in report.items()}))

    with tempfile.TemporaryDirectory() as root, Server() as server:
        small, large = (server.batch(n, Path(root, str(n))) for n in (runs // 10, runs))
        show(f"{runs // 10:,} runs", small)
        show(f"{runs:,} runs", large | {"times the CPU": large["CPU s"] / small["CPU s"]})
        show("Killed and started again", killed_and_restarted(server, runs, Path(root, "killed")))


if __name__ == "__main__":
    match sys.argv[1:]:
        case [runs, port, folder]:
            client(int(runs), port, Path(folder))
        case given:
            main(int(given[0]) if given else 10_000)
