"""What a routine's saved step costs: `python benchmarks/steps.py`.

It needs `pip install dbos langgraph langgraph-checkpoint-sqlite`. A step adds one to a number. The
peers save to SQLite with its default of a sync for each commit. DBOS's step and LangGraph's node
are on disk before the next begins, as our write is. LangGraph's task is saved by a thread that the
next one does not wait for. We also sync before a write, so that a crash cannot repeat it, and we
do not sync for a read.
Growth is that of a run that makes its writes, pauses, and is resumed from its file. Times are this
process's processor time, the median of five tries that alternate. TMPDIR should be on a disk.
"""

import sqlite3
import statistics
import tempfile
import time
import uuid
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypedDict

import toolstate as ts

SHORT, LONG, COMPARED, TRIES = 1_000, 10_000, 200, 5
Counter = Callable[[int], int]


def increment(n: int) -> int:
    return n + 1


def ours(journal: Callable[[str], Any], *, pause: bool = False, read_only: bool = False) -> Counter:
    step = ts.tool(increment, read_only=read_only)

    @ts.routine
    def count(to: int, steps: ts.Steps) -> int:
        n = 0
        while n < to:
            n = steps.call(step, n=n)
        return n + steps.ask("How many more?", int) if pause else n

    def counter(to: int) -> int:
        engine, path = ts.Engine(None, [count]), journal(uuid.uuid4().hex)
        run = engine.run(ts.call("count", {"to": to}), journal=path)
        if pause:
            run = engine.resume(path, decisions={run.pending[0].id: ts.Resolve(0)})
        return run.output

    return counter


def langgraph_nodes(folder: Path) -> Counter:
    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.graph import END, START, StateGraph

    class Count(TypedDict):
        n: int
        to: int

    graph = StateGraph(Count)
    graph.add_node("step", lambda count: {"n": increment(count["n"])})
    graph.add_edge(START, "step")
    graph.add_conditional_edges("step", lambda count: "step" if count["n"] < count["to"] else END)
    saver = SqliteSaver(sqlite3.connect(folder / "nodes.db", check_same_thread=False))
    compiled = graph.compile(saver)

    def counter(to: int) -> int:
        thread = {"configurable": {"thread_id": str(uuid.uuid4())}, "recursion_limit": to + 1}
        return compiled.invoke({"n": 0, "to": to}, thread, durability="sync")["n"]

    return counter


def langgraph_tasks(folder: Path) -> Counter:
    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.func import entrypoint, task

    step = task(increment)

    @entrypoint(SqliteSaver(sqlite3.connect(folder / "langgraph.db", check_same_thread=False)))
    def count(to: int) -> int:
        n = 0
        while n < to:
            n = step(n).result()
        return n

    def counter(to: int) -> int:
        thread = {"configurable": {"thread_id": str(uuid.uuid4())}}
        return count.invoke(to, thread, durability="sync")

    return counter


def dbos(folder: Path) -> Counter:
    from dbos import DBOS

    url = f"sqlite:///{folder}/dbos.db"
    DBOS(config={"name": "steps", "system_database_url": url, "log_level": "ERROR"})
    step = DBOS.step()(increment)

    @DBOS.workflow()
    def count(to: int) -> int:
        n = 0
        while n < to:
            n = step(n)
        return n

    DBOS.launch()
    return count


def seconds(jobs: list[tuple[Counter, int]]) -> list[float]:
    samples: list[list[float]] = [[] for _ in jobs]
    for counter, _ in jobs:
        counter(10)
    for _ in range(TRIES):
        for (counter, to), taken in zip(jobs, samples, strict=True):
            start = time.process_time()
            assert counter(to) == to
            taken.append(time.process_time() - start)
    return [statistics.median(each) for each in samples]


def growth(folder: Path) -> None:
    short, long = seconds([(ours(folder.joinpath, pause=True), to) for to in (SHORT, LONG)])
    print(f"{SHORT:,} steps: {short:.2f} s. {LONG:,}: {long:.2f} s, {long / short:.1f} times.\n")


def comparison(folder: Path) -> None:
    from dbos import DBOS

    store = ts.SQLite(folder / "toolstate.db")
    counters = {
        "toolstate, a write on SQLite": ours(store.journal),
        "toolstate, a read on SQLite": ours(store.journal, read_only=True),
        "toolstate, a write to a file": ours(folder.joinpath),
        "toolstate, a write with no journal": ours(lambda _: None),
        f"LangGraph {version('langgraph')}, a node": langgraph_nodes(folder),
        f"LangGraph {version('langgraph')}, a task": langgraph_tasks(folder),
        f"DBOS {version('dbos')}": dbos(folder),
    }
    costs = seconds([(counter, COMPARED) for counter in counters.values()])
    DBOS.destroy()
    print("| | A saved step | Against our write on SQLite |\n|---|---|---|")
    for name, cost in zip(counters, costs, strict=True):
        print(f"| {name} | {cost / COMPARED * 1000:.2f} ms | {cost / costs[0]:.1f} times |")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        growth(Path(folder))
        comparison(Path(folder))


if __name__ == "__main__":
    main()
