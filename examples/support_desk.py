"""A support desk on SQLite. A refund needs the customer's PIN, and then a person's approval.

    python examples/support_desk.py ticket-1 "Order A-7 arrived broken. I am ada@example.com."

Ada's PIN is 1234, and the third wrong PIN locks the ticket. The desk keeps shop.db and one journal
a ticket in the current folder. Stop it at any point and give the same command again: it goes on
from there, and the refund is paid once.
"""

import argparse
import sqlite3
import sys
from contextlib import closing
from dataclasses import dataclass

import toolstate as ts

SCHEMA = """
    CREATE TABLE IF NOT EXISTS customers (email TEXT PRIMARY KEY, pin TEXT);
    CREATE TABLE IF NOT EXISTS orders (id TEXT PRIMARY KEY, item TEXT, cents INTEGER, email TEXT);
    CREATE TABLE IF NOT EXISTS refunds (order_id TEXT PRIMARY KEY, cents INTEGER, key TEXT);
    CREATE TABLE IF NOT EXISTS callbacks (key TEXT PRIMARY KEY);
    INSERT OR IGNORE INTO customers VALUES ('ada@example.com', '1234'), ('bo@example.com', '9876');
    INSERT OR IGNORE INTO orders VALUES
        ('A-7', 'kettle', 3900, 'ada@example.com'), ('A-8', 'teapot', 2400, 'bo@example.com');
"""


@dataclass
class Ticket:
    """What the desk remembers. Only the `set` of a move changes it, so the model cannot."""

    customer: str | None = None
    wrong_pins: int = 0
    refunded_cents: int = 0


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
def verify(email: str, pin: str, context: ts.CallContext) -> str | None:
    """Check a customer's PIN. Gives their address if it is right, and null if it is wrong."""
    sql = "SELECT email FROM customers WHERE email = ? AND pin = ?"
    found = query(context.deps, sql, email.lower(), pin)
    return found[0][0] if found else None


@ts.tool(read_only=True)
def list_orders(customer: str, context: ts.CallContext) -> list[Order]:
    """List the customer's orders."""
    sql = "SELECT id, item, cents FROM orders WHERE email = ?"
    return [Order(*row) for row in query(context.deps, sql, customer)]


def own_order(arguments, history, context: ts.CallContext) -> str | None:
    """A guard runs before anyone is asked, so nobody can approve a stranger's order by mistake."""
    sql = "SELECT 1 FROM orders WHERE id = ? AND email = ?"
    if query(context.deps, sql, arguments["order_id"], arguments["customer"]):
        return None
    return "The customer has no such order."


@ts.tool(approval=True, guard=own_order, idempotent=True)
def refund(order_id: str, customer: str, context: ts.CallContext) -> int:
    """Pay back the whole price of an order. Gives the cents that were paid."""
    pay = "INSERT OR IGNORE INTO refunds SELECT id, cents, ? FROM orders WHERE id = ? AND email = ?"
    query(context.deps, pay, context.idempotency_key, order_id, customer)
    [(cents, key)] = query(
        context.deps, "SELECT cents, key FROM refunds WHERE order_id = ?", order_id
    )
    # The key tells this call, run again after a crash, from a second request for the same money.
    if key != context.idempotency_key:
        raise ValueError(f"order {order_id} has already been refunded")
    return cents


@ts.tool(idempotent=True)
def page_staff(context: ts.CallContext) -> None:
    """Have a person call the customer."""
    query(context.deps, "INSERT OR IGNORE INTO callbacks VALUES (?)", context.idempotency_key)


def count_wrong_pin(customer: None, ticket: Ticket) -> dict[str, int]:
    return {"wrong_pins": ticket.wrong_pins + 1}


support = ts.Workflow(
    data=Ticket,
    phases=[
        ts.Phase("identify", "Verify the customer's address and PIN.", tools=[verify, ts.ask_user]),
        ts.Phase(
            "resolve",
            "Settle the complaint.",
            tools=[list_orders, refund],
            bind={"customer": "customer"},  # The model neither sees nor sets this parameter.
        ),
        ts.Phase(
            "refunded",
            say=lambda ticket: f"We have refunded {ticket.refunded_cents / 100:.2f}.",
            final=True,
        ),
        ts.Phase("locked", say="That was the third wrong PIN. Please call us.", final=True),
        ts.Phase(
            "hand_over",
            private=[page_staff],
            enter=[ts.call("page_staff")],
            say="A person will call you.",
            final=True,
        ),
    ],
    moves=[  # The first move that matches is taken.
        ts.Move(
            "identify",
            "resolve",
            after="verify",
            when=lambda customer: customer is not None,
            set=lambda customer: {"customer": customer},
        ),
        ts.Move(
            "identify",
            "locked",
            after="verify",
            when=lambda customer, ticket: ticket.wrong_pins == 2,
            set=count_wrong_pin,
        ),
        ts.Move("identify", None, after="verify", set=count_wrong_pin),
        ts.Move("resolve", "refunded", after="refund", set=lambda cents: {"refunded_cents": cents}),
        ts.Move("*", "hand_over", choose="The customer asks for a person."),
    ],
)


def ask(pending: ts.Pending) -> ts.Approve | ts.Deny | ts.Resolve:
    if pending.reason == "question":
        return ts.Resolve(input(f"The desk asks {pending.arguments['question']!r}: "))
    call = f"{pending.tool} with {pending.arguments}"
    if pending.attempts or pending.error:
        print(f"An earlier try: {pending.error or 'interrupted'!r}")
    if pending.reason == "unknown_outcome":  # A yes out of habit must not do it twice.
        answer = input(f'{call} may already have taken effect. Type "again" to repeat it: ')
        return ts.Approve() if answer.strip().lower() == "again" else ts.Deny()
    answer = input(f"Allow {call}? [y/N] ")
    return ts.Approve() if answer.strip().lower() in ("y", "yes") else ts.Deny()


def main() -> None:
    parser = argparse.ArgumentParser(description="Answer a ticket of a support desk.")
    parser.add_argument("ticket", help="its name, which is also that of its journal")
    parser.add_argument("message", help="what the customer wrote")
    parser.add_argument("--model", default="granite3.3:2b", help="an Ollama model")
    options = parser.parse_args()

    database = "shop.db"
    with closing(sqlite3.connect(database)) as connection:
        connection.executescript(SCHEMA)

    engine = ts.Engine(
        ts.Ollama(options.model),
        workflow=support,
        system="You work at the support desk of a shop. Answer briefly.",
    )
    journal = f"{options.ticket}.jsonl"
    run = engine.run(options.message, journal=journal, if_exists="resume", deps=database)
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
