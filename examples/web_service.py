"""A FastAPI service that streams answers and takes approvals. Runs live in PostgreSQL, so any
worker can go on with any of them. Needs the postgres extra, fastapi and uvicorn.

    export DATABASE_URL=postgresql://localhost/shop MODEL=qwen3:4b
    uvicorn --app-dir examples web_service:app --workers 2

    curl -N localhost:8000/tickets/t1 --json '{"message": "Please refund order A-7."}'
    curl localhost:8000/approvals
    curl localhost:8000/tickets/t1/approvals/ID --json '{"approve": true, "by": "support"}'

It has no login. Add yours before others can reach it, and take `by` from it.
"""

import asyncio
import json
import os
from contextlib import aclosing, asynccontextmanager
from typing import Annotated

import psycopg
from fastapi import Depends, FastAPI, HTTPException
from fastapi.responses import JSONResponse, StreamingResponse
from psycopg.rows import dict_row
from pydantic import BaseModel

import toolstate as ts

DATABASE_URL = os.environ["DATABASE_URL"]
SCHEMA = """
    SELECT pg_advisory_xact_lock(1);  -- workers start at the same time
    CREATE TABLE IF NOT EXISTS orders (id text PRIMARY KEY, item text, cents integer);
    CREATE TABLE IF NOT EXISTS refunds (order_id text PRIMARY KEY, cents integer, key text);
    INSERT INTO orders VALUES ('A-7', 'kettle', 3900), ('A-8', 'teapot', 2400)
        ON CONFLICT DO NOTHING;
"""


def connect() -> psycopg.Connection:
    return psycopg.connect(DATABASE_URL, row_factory=dict_row)


@ts.tool(read_only=True)
def find_order(order_id: str) -> dict:
    """Look up an order."""
    with connect() as shop:
        order = shop.execute("SELECT * FROM orders WHERE id = %s", [order_id]).fetchone()
    if order is None:
        raise LookupError(f"there is no order {order_id}")
    return order


@ts.tool(approval=True, idempotent=True)
def refund(order_id: str, context: ts.CallContext) -> dict:
    """Pay back the whole price of an order."""
    cents, key = find_order(order_id)["cents"], context.idempotency_key
    with connect() as shop:
        pay = "INSERT INTO refunds VALUES (%s, %s, %s) ON CONFLICT DO NOTHING"
        shop.execute(pay, [order_id, cents, key])
        paid = shop.execute("SELECT key FROM refunds WHERE order_id = %s", [order_id]).fetchone()
    # The key tells this call, run again after a crash, from a second request for the same money.
    if paid["key"] != key:
        raise ValueError(f"order {order_id} has already been refunded")
    return {"refunded_cents": cents}


journals = ts.Postgres(DATABASE_URL)
engine = ts.Engine(
    ts.Ollama(os.environ.get("MODEL", "qwen3:4b")),
    [find_order, refund],
    system="You work at the support desk of a shop. Answer briefly.",
)


@asynccontextmanager
async def lifespan(app: FastAPI):
    with connect() as shop:
        shop.execute(SCHEMA)
    async with engine.model:
        yield


app = FastAPI(lifespan=lifespan)


class Question(BaseModel):
    message: str


class Verdict(BaseModel):
    approve: bool
    by: str
    reason: str = ""
    again: bool = False  # needed to approve a call that may already have taken effect


@app.exception_handler(ts.ToolstateError)
def explain(request, error: ts.ToolstateError) -> JSONResponse:
    # The usual JournalError is that another worker has the run just now.
    statuses = {ts.JournalError: 409, ts.ModelError: 502, ts.ToolstateError: 400}
    status = next(status for kind, status in statuses.items() if isinstance(error, kind))
    return JSONResponse({"detail": str(error)}, status)


def existing(ticket: str) -> ts.Journal:
    journal = journals.journal(ticket)
    if not journal.read():
        raise HTTPException(404, "there is no such ticket")
    return journal


Ticket = Annotated[ts.Journal, Depends(existing)]


def summary(run: ts.OrchestrationState) -> dict:
    shown = "id", "tool", "arguments", "reason", "attempts", "error"
    pending = [{name: getattr(each, name) for name in shown} for each in run.pending]
    return {"state": run.state, "answer": run.final_result, "error": run.error, "pending": pending}


def line(item) -> str:
    match item:
        case ts.Delta():
            data = {"type": item.kind, "text": item.text}
        case ts.OrchestrationState():
            data = {"type": "run", **summary(item)}
        case _ if item.type == "replied" and item.discarded:
            data = {"type": "discard"}  # the text of this reply is void
        case _:
            data = {"type": "event", "event": item.type}
    return json.dumps(data) + "\n"


@app.post("/tickets/{ticket}")
async def start(ticket: str, question: Question) -> StreamingResponse:
    """Stream a run as lines of JSON. After a broken connection, send the same request again."""
    items = engine.astream(question.message, journal=journals.journal(ticket), if_exists="resume")
    first = await anext(items)  # a refusal comes now, while it can still be a status code

    async def lines():
        async with aclosing(items):
            yield line(first)
            try:
                async for item in items:
                    yield line(item)
            except ts.ToolstateError as error:
                yield json.dumps({"type": "error", "detail": str(error)}) + "\n"

    return StreamingResponse(lines(), media_type="application/x-ndjson")


@app.get("/tickets/{ticket}")
def show(journal: Ticket) -> dict:
    return summary(ts.load(journal))


@app.get("/approvals")
def approvals() -> dict:
    """What waits for a person, by ticket."""
    return {id: summary(ts.load(journals.journal(id)))["pending"] for id in journals.waiting()}


@app.post("/tickets/{ticket}/approvals/{id}")
async def decide(journal: Ticket, id: str, verdict: Verdict) -> dict:
    """Sending a verdict twice is harmless. It is not streamed, so hanging up cannot cancel it."""
    run, by = await asyncio.to_thread(ts.load, journal), verdict.by
    unknown = [each.id for each in run.pending if each.reason == "unknown_outcome"]
    if verdict.approve and id in unknown and not verdict.again:
        raise HTTPException(400, 'it may already have taken effect: add "again": true to repeat it')
    decision = ts.Approve(by=by) if verdict.approve else ts.Deny(verdict.reason, by=by)
    return summary(await engine.aresume(journal, decisions={id: decision}))
