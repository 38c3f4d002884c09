"""An order that waits for days, with no process running in between.

    python examples/order.py

It holds the stock, waits for the payment, reminds the customer after a day, and asks a manager
about a large amount. If it is late, declined or cancelled, it releases the stock and refunds what
was paid. It needs no model.
"""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta

import toolstate as ts

DAY = timedelta(days=1)
LIMIT = 50_000  # A manager is asked about a payment of more cents than this.


def hold_stock(order: str) -> None:
    print(f"held {order}")


def release_stock(order: str) -> None:
    print(f"released {order}")


def remind(order: str) -> None:
    print(f"reminded {order}")


def ship(order: str) -> None:
    print(f"shipped {order}")


def refund(order: str, cents: int) -> None:
    print(f"refunded {order} {cents}")


def payment(order: str, steps: ts.Steps) -> int:
    """The cents that were paid. Raises `Expired` two days after the reminder."""
    try:
        return int(steps.wait_for("paid", int, timeout=DAY))
    except ts.Expired:
        steps.call(remind, order=order)
    return int(steps.wait_for("paid", int, timeout=2 * DAY))


@ts.routine
def fulfil(order: str, steps: ts.Steps) -> str:
    """Ship an order once it is paid for."""
    steps.call(hold_stock, order=order)
    cents, shipped = 0, False
    try:
        cents = payment(order, steps)
        question = f"Ship {order}, for which {cents} cents were paid?"
        if cents > LIMIT and not steps.ask(question, bool, timeout=7 * DAY):
            return "declined"
        steps.call(ship, order=order)
        shipped = True
        return "shipped"
    except ts.Expired:
        return "late"
    finally:  # These steps also run when the order is cancelled.
        if not shipped:
            steps.call(release_stock, order=order)
            if cents:
                steps.call(refund, order=order, cents=cents)


def make_engine(clock: Callable[[], datetime]) -> ts.Engine:
    return ts.Engine(None, [fulfil], clock=clock)


engine = make_engine(lambda: datetime.now(UTC))


def main() -> None:
    """Play one order against a clock that jumps, so that nobody has to wait."""
    now = datetime.now(UTC)
    shop = make_engine(lambda: now)
    run = shop.run(ts.call("fulfil", {"order": "A-7"}))

    now += DAY
    run = shop.resume(run)  # A worker does this once `run.due` has passed.
    run = shop.signal(run, "paid", 80_000, id="payment-1")  # The bank's webhook does this.

    [waiting] = run.pending
    print(waiting.arguments["question"])
    run = shop.resume(run, decisions={waiting.id: ts.Resolve(True, by="manager")})
    print(run.output)


if __name__ == "__main__":
    main()
