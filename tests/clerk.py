"""An engine for the tests of workers, which other processes can import."""

import os
import threading

import toolstate as ts
from toolstate.engine.work import work


class Clerk(ts.Model):
    """It calls `job` once with the prompt, and then answers."""

    name = "clerk"

    def __init__(self, before=lambda prompt: None):
        self._before = before

    def send(self, request):
        prompt = next(each.text for each in request.messages if each.role == "user")
        self._before(prompt)
        asked = any(each.role == "assistant" for each in request.messages)
        return ts.Scripted(["Done." if asked else ts.call("job", {"name": prompt})]).send(request)


def desk(done, before=lambda prompt: None, **options):
    @ts.tool
    def job(name: str, context: ts.CallContext) -> None:
        done.append(name if context.deps is None else (name, context.deps))

    return ts.Engine(Clerk(before), [job], **options)


def fragile_worker(store):
    """The run "bad" ends the process, and "good" is slow enough to be under way each time."""
    bad_began = threading.Event()

    def before(prompt):
        if prompt == "bad":
            bad_began.set()
            threading.Event().wait(0.1)
            os._exit(9)
        if bad_began.wait(0.2):
            threading.Event().wait()

    work(desk([], before), store)


def busy_worker(store, ledger):
    class Ledger:
        def append(self, name):
            with ledger.open("a") as file:
                file.write(f"{name}\n")

    assert not work(desk(Ledger()), store).errors
