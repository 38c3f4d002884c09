"""A server that comes back as soon as it is killed: `phoenix.py STORE LEDGER SOCKET`.

Each life is a fork of this process, which spares it the imports, and prints its process id.
"""

import os
import socket
import sys
import time

import uvicorn
from served import CLIENT, STAFF, Obedient

import toolstate as ts

place, ledger, descriptor = sys.argv[1:]


def note(text: str) -> None:
    """Add a line to the ledger. A kill may come just before that, or just after."""
    time.sleep(0.02)
    with open(ledger, "a") as file:
        file.write(f"{text}\n")
    time.sleep(0.02)


@ts.tool(approval=True)
def pay(text: str) -> None:
    """Add a line to the ledger, once a person has agreed."""
    note(text)


@ts.routine
def collect(steps: ts.Steps) -> None:
    """Note the data of two signals."""
    for _ in range(2):
        steps.call(note, text=steps.wait_for("paid", str))


engine = ts.Engine(Obedient(), [ts.tool(note), pay, collect], name="desk")
store = ts.Postgres(place) if "://" in place else ts.SQLite(place)
app = ts.app(engine, store, client_token=CLIENT, staff_token=STAFF)
config = uvicorn.Config(app, log_level="warning", ws="none")
config.load()
listener = socket.socket(fileno=int(descriptor))
while child := os.fork():
    print(child, flush=True)
    os.waitpid(child, 0)
uvicorn.Server(config).run([listener])
