"""An engine that waits, for the workers to serve."""

from dataclasses import dataclass
from datetime import datetime

from desk import Actor, look, pay, refund, trace

import toolstate as ts


@dataclass
class Case:
    key: str = ""
    cents: int = 0


def release(key: str) -> None:
    trace("released", key)


@ts.routine
def collect(key: str, steps: ts.Steps, seconds: float = 3600, count: int = 1) -> list:
    try:
        return [steps.wait_for("cents", int, timeout=seconds) for _ in range(count)]
    except ts.Expired:
        return []
    finally:
        steps.call(release, key=key)


@ts.routine
def confirm(key: str, seconds: float, steps: ts.Steps) -> str:
    try:
        return steps.ask("Go ahead?", str, timeout=seconds)
    except ts.Expired:
        return "no answer"
    finally:
        steps.call(pay, key=key)


@ts.routine
def tick(steps: ts.Steps) -> None:
    while True:
        steps.sleep(0.01)


@ts.routine
def hoard(key: str, steps: ts.Steps) -> int:
    def blob(n: int) -> str:
        return "x" * 900_000

    steps.call(look, key=key, seconds=1)
    for n in range(4):
        steps.call(blob, n=n)
    return steps.wait_for("cents", int) + steps.wait_for("cents", int)


engine = ts.Engine(
    Actor(),
    [collect, confirm, tick, hoard, look, refund],
    workflow=ts.Workflow(
        data=Case,
        phases=[
            ts.Phase("open"),
            ts.Phase("billed", say="Please pay."),
            ts.Phase("paid", say=lambda case: f"{case.key} paid {case.cents}."),
            ts.Phase("closed", say="Closed.", final=True),
        ],
        moves=[
            ts.Move("open", "billed", choose="The bill is due."),
            ts.Move("billed", "paid", signal="paid", set=lambda cents: {"cents": cents}),
            ts.Move("paid", "closed", timeout=3),
        ],
    ),
)
naive = engine.replace(clock=datetime.now)
