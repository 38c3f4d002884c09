"""A support desk on SQLite. A refund must follow a look-up, and waits for a person.

    python examples/support_desk.py ticket-1 "Order A-7 arrived broken. Please refund it."

It keeps shop.db and one journal a ticket in the current folder. Stop it at any point and give the
same command again: it goes on from there, and the refund is paid once.
"""

import argparse
import sqlite3
import sys
from contextlib import closing
from dataclasses import dataclass

import toolstate as ts

SCHEMA = """
    CREATE TABLE IF NOT EXISTS orders (id TEXT PRIMARY KEY, item TEXT, cents INTEGER);
    CREATE TABLE IF NOT EXISTS refunds (order_id TEXT PRIMARY KEY, cents INTEGER, key TEXT);
    INSERT OR IGNORE INTO orders VALUES ('A-7', 'kettle', 3900), ('A-8', 'teapot', 2400);
"""


@dataclass
class Order:
    id: str
    item: str
    cents: int


def query(database: str, sql: str, *values: object) -> list[tuple]:
    # Read-only tools may run on several threads at once, so each query has its own connection.
    with closing(sqlite3.connect(database)) as connection, connection:
        return connection.execute(sql, values).fetchall()


@ts.tool(read_only=True)
def find_order(order_id: str, context: ts.CallContext) -> Order:
    """Look up an order."""
    rows = query(context.deps, "SELECT id, item, cents FROM orders WHERE id = ?", order_id)
    if not rows:
        raise LookupError(f"there is no order {order_id}")
    return Order(*rows[0])


def looked_up(arguments, history) -> str | None:
    found = [call.result["id"] for call in history if call.tool == "find_order" and call.success]
    return None if arguments["order_id"] in found else "Look the order up with find_order first."


@ts.tool(approval=True, guard=looked_up, idempotent=True)
def refund(order_id: str, context: ts.CallContext) -> dict[str, int]:
    """Pay back the whole price of an order."""
    pay = "INSERT OR IGNORE INTO refunds SELECT id, cents, ? FROM orders WHERE id = ?"
    query(context.deps, pay, context.idempotency_key, order_id)
    [(cents, key)] = query(
        context.deps, "SELECT cents, key FROM refunds WHERE order_id = ?", order_id
    )
    # The key tells this call, run again after a crash, from a second request for the same money.
    if key != context.idempotency_key:
        raise ValueError(f"order {order_id} has already been refunded")
    return {"refunded_cents": cents}


def ask(pending) -> ts.Approve | ts.Deny:
    call = f"{pending.tool} with {pending.arguments}"
    if pending.attempts:
        print(f"Earlier tries: {pending.attempts}. The last: {pending.error or 'interrupted'!r}")
    if pending.reason == "unknown_outcome":  # a yes out of habit must not do it twice
        answer = input(f'{call} may already have taken effect. Type "again" to repeat it: ')
        return ts.Approve() if answer.strip().lower() == "again" else ts.Deny()
    answer = input(f"Allow {call}? [y/N] ")
    return ts.Approve() if answer.strip().lower() in ("y", "yes") else ts.Deny()


def main() -> None:
    parser = argparse.ArgumentParser(description="Answer a ticket of a support desk.")
    parser.add_argument("ticket", help="its name, which is also that of its journal")
    parser.add_argument("message", help="what the customer wrote")
    parser.add_argument("--model", default="qwen3:4b", help="an Ollama model")
    options = parser.parse_args()

    database = "shop.db"
    with closing(sqlite3.connect(database)) as connection:
        connection.executescript(SCHEMA)

    engine = ts.Engine(
        ts.Ollama(options.model),
        [find_order, refund],
        system="You work at the support desk of a shop. Answer briefly.",
        retry=ts.Retry(writes=False),
    )
    journal = f"{options.ticket}.jsonl"
    run = engine.run(options.message, journal=journal, if_exists="resume", deps=database)
    if run.exhausted_reason == "model_unavailable":  # perhaps last time, and it is back by now
        run = engine.resume(run, deps=database)
    while run.pending:
        run = engine.resume(run, decisions={p.id: ask(p) for p in run.pending}, deps=database)
    run.raise_for_state()
    print(run.final_result)


if __name__ == "__main__":
    try:
        main()
    except ts.ToolstateError as error:
        sys.exit(str(error))
    except (EOFError, KeyboardInterrupt):
        sys.exit("\nStopped. Give the same command again to go on.")
