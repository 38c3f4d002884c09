"""A run with reads, a retry, writes and an approval, which can be killed and taken up again.

Whatever the model and the tools do goes into a ledger file, which outlives the process.
"""

import itertools
import multiprocessing
import os
import signal
from contextlib import suppress
from pathlib import Path

import toolstate as ts

PROMPT = "Refund order A-7"
ANSWER = "Refunded 30 €, and told ada@example.com."
RESULTS = {
    "find_order": {"id": "A-7", "total": 30, "email": "ada@example.com"},
    "check_stock": 4,
    "restock": "restocked",
    "refund": {"receipt": "R-1"},
    "send_mail": "sent",
}
WRITES = ("refund", "send_mail")
_REPLIES = [
    [ts.call("find_order", {"id": "A-7"}), ts.call("check_stock", {"id": "A-7"})],
    [ts.call("restock", {"id": "$[0].id"}), ts.call("refund", {"amount": "$[0].total"})],
    ts.call("send_mail", {"to": "$[0].email", "text": "Your receipt is $[3].receipt"}),
    ANSWER,
]

# Processes are forked from one that has done the imports, so that each starts in milliseconds.
processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload(
    [
        *(f"toolstate.engine.{name}" for name in ("engine", "journal.writer", "models.scripted")),
        *("httpx", "jsonschema", "portalocker", "psycopg", "pytest"),
    ]
)


class Shop(ts.Model):
    """The tools, and a model that answers by how far the conversation has come."""

    name, prompt = "shop", PROMPT

    def __init__(self, ledger, die_at=None, die=lambda: os.kill(os.getpid(), signal.SIGKILL)):
        self._ledger, self._die_at, self._die = Path(ledger), die_at, die
        self._ledger.touch()
        events = itertools.count()

        @ts.tool(read_only=True)
        def find_order(id: str):
            """Look up an order."""
            return self._do("find_order")

        @ts.tool(read_only=True)
        def check_stock(id: str, context: ts.CallContext):
            if context.attempt == 1:
                self._reach("failing check_stock")
                raise ConnectionError("the warehouse is busy")
            return self._do("check_stock")

        @ts.tool(idempotent=True)
        def restock(id: str):
            return self._do("restock")

        @ts.tool(approval=True)
        def refund(amount: int):
            return self._do("refund")

        @ts.tool(retry=ts.Retry(attempts=1))
        def send_mail(to: str, text: str):
            return self._do("send_mail")

        self.engine = ts.Engine(
            self,
            [find_order, check_stock, restock, refund, send_mail],
            system="You work at a shop.",
            retry=ts.Retry(base_delay=0),
            on_event=lambda _: self._reach(f"event {next(events)}"),
        )

    def send(self, request):
        round = sum(message.role == "assistant" for message in request.messages)
        self._do(f"reply {round}")
        return ts.Scripted([_REPLIES[round]]).send(request)

    @property
    def ledger(self):
        return self._ledger.read_text().splitlines()

    def start(self, journal):
        return self.engine.run(self.prompt, journal=journal, if_exists="resume")

    def finish(self, journal):
        """Run to the end, deciding as a person would who can read the ledger."""
        run = self.start(journal)
        while run.pending:
            decisions = {
                each.id: ts.Resolve(RESULTS[each.tool])
                if each.reason == "unknown_outcome" and each.tool in self.ledger
                else ts.Approve()
                for each in run.pending
            }
            run = self.engine.resume(run, decisions=decisions)
        return run

    def _do(self, name):
        self._reach(f"before {name}")
        with self._ledger.open("a") as file:
            file.write(f"{name}\n")
        self._reach(f"after {name}")
        return RESULTS.get(name)

    def _reach(self, point):
        if point == self._die_at:
            self._die()


class _Staff(ts.Model):
    def __init__(self, name, *replies):
        self.name, self._replies = name, replies

    def send(self, request):
        round = sum(message.role == "assistant" for message in request.messages)
        return ts.Scripted([self._replies[round]]).send(request)


class NestedShop(Shop):
    """The same tools, called by a routine, its child and its grandchild."""

    prompt = ts.call("settle")

    def __init__(self, *arguments):
        super().__init__(*arguments)
        tools = self.engine.tools
        paying = _Staff("cashier", ts.call("refund", {"amount": 30}), "Paid.")
        cashier = ts.Engine(paying, [tools["refund"]]).as_tool("cashier", "Pays.")
        calls = [ts.call("restock", {"id": "A-7"}), ts.call("cashier", {"task": "Pay 30."})]
        clerk = ts.Engine(_Staff("clerk", calls, ANSWER), [tools["restock"], cashier])

        @ts.routine
        def settle(steps: ts.Steps):
            order = steps.call(tools["find_order"], id="A-7")
            text = steps.run(clerk, PROMPT).final_result
            steps.call(tools["send_mail"], to=order["email"], text=text)
            return text

        self.engine = self.engine.replace(model=None, tools=[settle])


def finish(journal, ledger, die_at, kind=Shop):
    kind(ledger, die_at).finish(journal)


def approve(journal, ledger, id, barrier):
    engine = Shop(ledger).engine
    barrier.wait(60)
    with suppress(ts.JournalError):  # another process holds the lock
        engine.resume(journal, decisions={id: ts.Approve(by=str(os.getpid()))})


def wait_for_the_server_to_notice(journal):
    for _ in range(1000):
        try:
            with journal.lock():
                return
        except ts.JournalError:
            continue
