"""How long `explore` takes on the booking desk, and how `rehearse` grows with a run's calls.

    python benchmarks/exploring.py [--depth 8]

Times are CPU seconds. Memory is the peak of the whole process, with its imports.
"""

import argparse
import resource
import runpy
import time
from pathlib import Path

import toolstate as ts

TABLE = ts.call("book_table", {"restaurant": "Lotus", "day": "2030-01-05", "time": "19:30:00"})
TAXI = ts.call("order_taxi", {"destination": "Lotus"})
CALLS = [
    (ts.call("verify", {"pin": "4821"}), "C-204"),
    (ts.call("verify", {"pin": "0000"}), None),
    (TABLE, "held"),
    (TABLE, TimeoutError()),
    (TAXI, "on its way"),
    (ts.call("opening_hours", {"restaurant": "Lotus"}), "From noon."),
]


def for_the_verified_customer(run: ts.OrchestrationState) -> bool:
    return all(write.arguments["customer_id"] == "C-204" for write in run.writes)


def three_pins_at_most(run: ts.OrchestrationState) -> bool:
    return run.get_successful_tools().count("verify") <= 3


def exploring(depth: int) -> None:
    example = runpy.run_path(str(Path(__file__).parents[1] / "examples/booking_desk.py"))
    rules = [for_the_verified_customer, three_pins_at_most]
    began = time.process_time()
    found = ts.explore(example["engine"], calls=CALLS, always=rules, depth=depth, max_seconds=900)
    seconds = time.process_time() - began
    assert found.ok and not found.unreached, found
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(
        f"explore to depth {depth}: {found.paths:,} paths in {seconds:.1f} s, "
        f"{found.paths / seconds:,.0f} a second, {megabytes:.0f} MB"
    )


def rehearsing(calls: int) -> tuple[float, float]:
    """The seconds of a run that reads and writes by turns, and those of its rehearsal."""

    def engine() -> ts.Engine:
        look = ts.tool(lambda: 0, name="look", read_only=True)
        put = ts.tool(lambda number: number, name="put")
        rounds = [(ts.call("look"), ts.call("put", {"number": n})) for n in range(calls // 2)]
        model = ts.Scripted([*[call for pair in rounds for call in pair], "Done."])
        return ts.Engine(model, [look, put], limits=ts.Limits(max_iterations=None))

    first, second, began = engine(), engine(), time.process_time()
    run = first.run("Go.")
    between = time.process_time()
    again = ts.rehearse(run, second)
    ended = time.process_time()
    assert len(again.get_successful_tools()) == calls
    return between - began, ended - between


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--depth", type=int, default=8)
    exploring(parser.parse_args().depth)
    (_, small), (run, large) = (min(rehearsing(n) for _ in range(3)) for n in (100, 1000))
    print(
        f"rehearse: 10 times the calls take {large / small:.1f} times the CPU, "
        f"which is {large / run:.2f} times that of the run itself"
    )


if __name__ == "__main__":
    main()
