"""How a store scales: `python benchmarks/stores.py [POSTGRES_URL]`.

Each run waits for an approval and for a timer. A thousand are started by an engine. For the large
store, SQL then copies their events and index rows 99 times under new ids. In both stores 100 runs
are due, and one customer has 100. A time is the least of 100 tries that alternate between the
stores, by the clock, since PostgreSQL works in another process. In PostgreSQL the benchmark makes
its own schemas and drops them.
"""

import sqlite3
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime, timedelta
from typing import Any

import toolstate as ts
from toolstate.engine.stores.index import COLUMNS, label

SMALL, LARGE, TRIES, CONVERSATIONS = 1_000, 100_000, 100, 200
START = datetime(2030, 1, 1, tzinfo=UTC)
DUE_BY = START + timedelta(days=1, seconds=99)
Sql = Callable[..., Any]

QUESTIONS: dict[str, Callable[[Any], list[Any]]] = {
    "the first page of `runs`": lambda store: store.runs(),
    "a late page": lambda store: store.runs(after="run 500"),
    "a page of those that wait for a person": lambda store: store.runs(waiting=True),
    "a page of those that wait for an approval": lambda store: store.runs(waiting="approval"),
    "a page in one phase": lambda store: store.runs(phase="open"),
    "a page of one customer's": lambda store: store.runs(metadata={"customer": 3}),
    "`due`": lambda store: store.due(DUE_BY),
}


@ts.tool(approval=True)
def refund(order: str) -> None: ...


def start_runs(store: Any) -> None:
    workflow = ts.Workflow(
        phases=[ts.Phase("open", "Help.", tools=[refund]), ts.Phase("closed", say="Closed.")],
        moves=[ts.Move("open", "closed", timeout=timedelta(days=1))],
    )

    def start(number: int) -> None:
        model = ts.Scripted([ts.call("refund", {"order": str(number)})])
        now = START + timedelta(seconds=number)
        ts.Engine(model, workflow=workflow, clock=lambda: now).run(
            "Refund it", journal=store.journal(f"run {number}"), metadata={"customer": number % 10}
        )

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(start, range(SMALL)))


def multiply(sql: Sql) -> None:
    """The copies are due later, and lack the label of the customer who is looked for."""
    columns = COLUMNS.replace("due", "due + 1000000")
    for copy in range(1, LARGE // SMALL):
        sql(
            f"INSERT INTO toolstate_events SELECT 'copy {copy} of ' || journal, seq, record"
            " FROM toolstate_events WHERE journal BETWEEN 'run' AND 'ruo'"
        )
        sql(
            f"INSERT INTO toolstate_runs (id, {COLUMNS}) SELECT 'copy {copy} of ' || id, {columns}"
            f" FROM toolstate_runs WHERE number <= {SMALL} ORDER BY number"
        )
        sql(
            f"INSERT INTO toolstate_labels SELECT label, number + {copy * SMALL}"
            f" FROM toolstate_labels WHERE number <= {SMALL}"
            f" AND label <> '{label('metadata', 'customer', 3)}'"
        )


@contextmanager
def sqlite() -> Iterator[tuple[Any, Sql]]:
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(sqlite3.connect(f"{folder}/runs.db", isolation_level=None)) as connection,
    ):
        yield ts.SQLite(f"{folder}/runs.db"), connection.execute


@contextmanager
def postgres(url: str) -> Iterator[tuple[Any, Sql]]:
    import psycopg

    schema = f"benchmark_{uuid.uuid4().hex}"
    options = f"-c search_path={schema}"
    ours = psycopg.conninfo.make_conninfo(url, options=options, application_name=schema)
    with psycopg.connect(url, options=options, autocommit=True) as connection:
        connection.execute(f"CREATE SCHEMA {schema}; SET toolstate.keeps_index = on")
        try:
            yield ts.Postgres(ours), connection.execute
        finally:
            connection.execute(f"DROP SCHEMA {schema} CASCADE")


def listing(name: str, new_store: Callable[[], Any]) -> None:
    with ExitStack() as stack:
        (small, small_sql), (large, large_sql) = (stack.enter_context(new_store()) for _ in "ab")
        start_runs(small)
        start_runs(large)
        multiply(large_sql)
        if name == "PostgreSQL":  # Its autovacuum would do this within a minute.
            for sql in (small_sql, large_sql):
                sql("ANALYZE toolstate_runs, toolstate_labels")
        assert (len(small.waiting()), len(large.waiting())) == (SMALL, LARGE)
        print(f"| {name} | {SMALL:,} runs | {LARGE:,} runs | Growth |\n|---|---|---|---|")
        for question, ask in QUESTIONS.items():
            least = [float("inf")] * 2
            for _ in range(TRIES):
                for position, store in enumerate((small, large)):
                    start = time.perf_counter()
                    assert len(ask(store)) == 100
                    least[position] = min(least[position], (time.perf_counter() - start) * 1000)
            few, many = least
            print(f"| {question} | {few:.2f} ms | {many:.2f} ms | {many / few:.1f} times |")
        print()


def connections(url: str) -> None:
    """The server counts the connections while every conversation is in the middle of a write."""
    with postgres(url) as (store, sql):
        query = "SELECT count(*) FROM pg_stat_activity WHERE application_name = current_schema"
        counts: list[int] = []
        together = threading.Barrier(CONVERSATIONS, lambda: counts.append(sql(query).fetchone()[0]))

        @ts.tool
        def pay() -> int:
            return together.wait(120)

        def converse(number: int) -> list[str]:
            engine = ts.Engine(ts.Scripted([ts.call("pay"), "Paid."]), [pay])
            return engine.run("Pay", journal=store.journal(str(number))).get_successful_tools()

        with ThreadPoolExecutor(CONVERSATIONS) as threads:
            assert list(threads.map(converse, range(CONVERSATIONS))) == [["pay"]] * CONVERSATIONS
        print(f"{CONVERSATIONS} conversations at once had {counts[0]} connections to PostgreSQL.")


def main() -> None:
    listing("SQLite", sqlite)
    if sys.argv[1:]:
        url = sys.argv[1]
        listing("PostgreSQL", lambda: postgres(url))
        connections(url)


if __name__ == "__main__":
    main()
