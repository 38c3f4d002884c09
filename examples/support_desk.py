"""A support desk on SQLite, in phases. A refund must follow `verify`, and waits for a person.

    python examples/support_desk.py ticket-1 "Order A-7 arrived broken. I am ada@example.com."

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
    CREATE TABLE IF NOT EXISTS orders (id TEXT PRIMARY KEY, item TEXT, cents INTEGER, email TEXT);
    CREATE TABLE IF NOT EXISTS refunds (order_id TEXT PRIMARY KEY, cents INTEGER, key TEXT);
    CREATE TABLE IF NOT EXISTS callbacks (key TEXT PRIMARY KEY);
    INSERT OR IGNORE INTO orders VALUES
        ('A-7', 'kettle', 3900, 'ada@example.com'), ('A-8', 'teapot', 2400, 'bo@example.com');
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
def verify(order_id: str, email: str, context: ts.CallContext) -> dict[str, bool]:
    """Check that an order belongs to the customer with this email address."""
    sql = "SELECT 1 FROM orders WHERE id = ? AND email = ?"
    return {"ok": bool(query(context.deps, sql, order_id, email.lower()))}


def own_order(arguments, history) -> str | None:
    """A phase decides which tools may run. A guard decides on which arguments."""
    passed = [call for call in history if call.tool == "verify" and call.result == {"ok": True}]
    if arguments["order_id"] in [call.arguments["order_id"] for call in passed]:
        return None
    return "That is not the order that the customer was verified for."


@ts.tool(read_only=True, guard=own_order)
def find_order(order_id: str, context: ts.CallContext) -> Order:
    """Look up an order."""
    [row] = query(context.deps, "SELECT id, item, cents FROM orders WHERE id = ?", order_id)
    return Order(*row)


@ts.tool(approval=True, guard=own_order, idempotent=True)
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


@ts.tool(idempotent=True)
def page_staff(context: ts.CallContext) -> str:
    """Have a person call the customer."""
    query(context.deps, "INSERT OR IGNORE INTO callbacks VALUES (?)", context.idempotency_key)
    return "paged"


support = ts.Workflow(
    phases=[
        ts.Phase("identify", "Verify the customer's order.", tools=[verify, ts.ask_user]),
        ts.Phase("resolve", "Settle the complaint.", tools=[find_order, refund]),
        ts.Phase("wrap_up", "Tell the customer what was refunded."),
        ts.Phase(
            "hand_over",
            "Say that a person will call.",
            tools=[page_staff],
            enter=[ts.call("page_staff")],
        ),
    ],
    moves=[
        ts.Move("identify", "resolve", after="verify", when=lambda result: result["ok"]),
        ts.Move("resolve", "wrap_up", after="refund"),
        ts.Move("*", "hand_over", choose="The customer asks for a person."),
    ],
)


def ask(pending: ts.Pending) -> ts.Approve | ts.Deny | ts.Resolve:
    if pending.reason == "question":
        return ts.Resolve(input(f"The desk asks {pending.arguments['question']!r}: "))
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
        workflow=support,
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
