"""Workflows that hold data and wait, and a clock that a test moves."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import toolstate as ts


class Clock:
    def __init__(self):
        self.now = datetime(2030, 3, 4, 9, tzinfo=UTC)

    def __call__(self):
        return self.now

    def advance(self, **time):
        self.now += timedelta(**time)


@dataclass
class Case:
    customer: str | None = None
    tries: int = 0


@ts.tool(read_only=True)
def verify(pin: str) -> str | None:
    return "C-1" if pin == "1" else None


@ts.tool(approval=True)
def refund(customer_id: str, amount: int) -> str:
    return "paid"


def hold(item: str) -> str:
    return "held"


def release(item: str) -> str:
    return "released"


DESK = ts.Workflow(
    data=Case,
    phases=[
        ts.Phase("identify", tools=[verify]),
        ts.Phase("resolve", tools=[refund], bind={"customer_id": "customer"}),
        ts.Phase("closed", say="Goodbye.", final=True),
        ts.Phase("locked", say="Please call us.", final=True),
    ],
    moves=[
        ts.Move("identify", "resolve", after="verify", when=bool, set=lambda id: {"customer": id}),
        ts.Move("identify", "locked", after="verify", when=lambda _, case: case.tries == 2),
        ts.Move("identify", None, after="verify", set=lambda _, case: {"tries": case.tries + 1}),
        ts.Move("resolve", "locked", failed="refund"),
        ts.Move("resolve", "closed", signal="settled"),
        ts.Move("resolve", "closed", timeout=timedelta(days=3)),
    ],
)


def desk(*pins, then=("Hello.",), clock=None):
    replies = [*(ts.call("verify", {"pin": pin}) for pin in pins), *then]
    return ts.Engine(ts.Scripted(replies), workflow=DESK, clock=clock or Clock())


@ts.routine
def order(item: str, steps: ts.Steps) -> int:
    steps.call(hold, item=item)
    try:
        steps.sleep(timedelta(days=1))
        return steps.wait_for("paid", int, timeout=timedelta(days=7))
    finally:
        steps.call(release, item=item)


def ordering(*replies):
    """An engine, its clock, and a run whose routine sleeps for a day and then awaits a signal."""
    clock, asked = Clock(), ts.call("order", {"item": "lamp"})
    engine = ts.Engine(ts.Scripted([asked, *replies]), [order, verify], clock=clock)
    return engine, clock, engine.run("Order a lamp")


def three_days():
    engine, clock, run = ordering(ts.call("verify", {"pin": "1"}), "Not paid yet.", "It is paid.")
    clock.advance(days=1)
    run = engine.resume(engine.resume(run), "Any news?")
    clock.advance(days=2)
    return engine.signal(run, "paid", 40)


def sleeping():
    return ordering()[2]


def cancelled():
    engine, clock, run = ordering()
    clock.advance(hours=5)
    return engine.cancel(run, "out of stock")


def edited():
    engine = desk("0", "1", then=[ts.call("refund", {"amount": 900}), "Refunded."])
    run = engine.run("Refund me")
    edit = ts.Approve(arguments={"amount": 90}, by="kim")
    return engine.resume(run, decisions={run.pending[0].id: edit})


def timed_out():
    engine = desk("1", then=[ts.call("refund", {"amount": 900})], clock=(clock := Clock()))
    run = engine.run("Refund me")
    clock.advance(days=3)
    return engine.resume(run)


def moved():
    engine = desk()
    return engine.move(engine.run("Hi"), "locked", by="kim")


def book_table(people: int, place: str) -> str:
    """Book a table."""
    return "booked"


def booked():
    engine = ts.Engine(None, workflow=ts.Workflow.of_forms([ts.Form(book_table)]))
    run = engine.run(ts.Fill({"people": 2}, form="book_table"))
    run = engine.resume(run, ts.Fill({"place": "Lotus"}))
    return engine.resume(run, ts.Fill(agree=True))
