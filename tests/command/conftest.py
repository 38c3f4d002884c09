"""The command as a person runs it: a real process, in a folder with a file of tools."""

import os
import pty
import select
import subprocess
import sys
from contextlib import ExitStack

import pytest
from loopback import Server

COMMAND = [sys.executable, "-m", "toolstate"]
PATIENCE = 120  # seconds

SHOP = '''
import os
import signal
from pathlib import Path

import toolstate as ts


@ts.tool(read_only=True)
def find_order(order_id: str) -> dict:
    """Look up an order."""
    return {"id": order_id, "total": 42}


@ts.tool(approval=True)
def refund(order_id: str, amount: int) -> str:
    """Refund an order."""
    with open("ledger", "a") as ledger:
        ledger.write(f"{order_id} {amount}\\n")
    if Path("crash").exists():
        os.kill(os.getpid(), signal.SIGKILL)
    if Path("slow").exists():
        raise TimeoutError("the bank is slow")
    return "refunded"


def _helper():
    """Not a tool."""
'''


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "shop.py").write_text(SHOP)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    return tmp_path


@pytest.fixture
def ledger(folder):
    """The refunds that were paid."""
    path = folder / "ledger"
    path.touch()
    return lambda: path.read_text().splitlines()


@pytest.fixture
def server():
    with Server() as server:
        yield server


@pytest.fixture
def flags(server):
    return "--model", "m", "--host", server.url, "--tools", "shop.py"


@pytest.fixture
def toolstate():
    """Run the command to its end, check its status, and see that it shows no traceback."""

    def run(*arguments, status=0, stdin=""):
        done = subprocess.run(
            [*COMMAND, *arguments],
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            errors="surrogateescape",
            timeout=PATIENCE,
        )
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr
        return done

    return run


class Terminal:
    """The command on a pseudo-terminal. `screen` is all that it has shown."""

    def __init__(self, *arguments):
        self._fd, child = pty.openpty()
        self.process = subprocess.Popen(
            [*COMMAND, *arguments], stdin=child, stdout=child, stderr=child, start_new_session=True
        )
        os.close(child)
        self._shown, self._seen = b"", 0

    @property
    def screen(self):
        return self._shown.decode(errors="replace")

    def expect(self, text):
        while (found := self.screen.find(text, self._seen)) < 0:
            assert self._read(), f"it ended without {text!r}:\n{self.screen}"
        self._seen = found + len(text)

    def answer(self, question, keys):
        self.expect(question)
        os.write(self._fd, keys.encode())

    def status(self):
        while self._read():
            pass
        return self.process.wait(PATIENCE)

    def _read(self):
        assert select.select([self._fd], [], [], PATIENCE)[0], f"it waits after:\n{self.screen}"
        try:
            data = os.read(self._fd, 65536)
        except OSError:  # how Linux says that the other end is closed
            data = b""
        self._shown += data
        return data

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self._fd)


@pytest.fixture
def terminal():
    def start(*arguments):
        started = Terminal(*arguments)
        stack.callback(started.close)
        return started

    with ExitStack() as stack:
        yield start
