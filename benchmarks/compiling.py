"""Does a compiled run pass the right arguments when its tools return other values?

This measures the compiler, not a model: a script plays each row's right calls, one to a reply.

    python benchmarks/compiling.py DATA_FOLDER

The folder holds nestful.jsonl, call sequences of NESTFUL (IBM Research, github.com/IBM/NESTFUL,
Apache License 2.0), in the format that engine_accuracy.py describes. Each row is played once with
its references, and once with the values copied in. Each run is compiled, and the routine is run
while the tools return other values. A row is right if every tool then receives what the row's
references mean. The routine is given only the row's own constants, by their names.

Every value that a tool returns in this data is distinct, so a copy has no rival there.
"""

import argparse
import json
import keyword
import re
import sys
from pathlib import Path

from engine_accuracy import read_rows

import toolstate as ts


def other(value):
    match value:
        case dict():
            return {key: other(item) for key, item in value.items()}
        case list():
            return list(map(other, value))
        case str():
            return f"other {value[::-1]}"
        case bool():
            return not value
        case int() | float():
            return value + 5000
    return value


def tools_of(calls, results, received):
    def recorder(name):
        def record(**arguments):
            received.append([name, arguments])
            return results[len(received) - 1]

        return record

    names = dict.fromkeys(call["name"] for call in calls)
    return [ts.Tool(name, "", {"type": "object"}, recorder(name)) for name in names]


def constants(calls):
    """The arguments with no reference in them, named as the manual says: `id`, `id_2`, `from_`."""
    values = {}
    for call in calls:
        for name, value in call["arguments"].items():
            known = values.setdefault(name, [])
            if not re.search(r"\$\[[0-9]", text := json.dumps(value)) and text not in known:
                known.append(text)
    return {
        f"{name}_{number}" if number > 1 else name + "_" * keyword.iskeyword(name): json.loads(text)
        for name, known in values.items()
        for number, text in enumerate(known, 1)
    }


def fault(calls, written):
    """What went wrong when the model wrote each call's `written`, or None."""
    results = [call["returns"] for call in calls]
    script = [[ts.call(call["name"], call[written])] for call in calls]
    engine = ts.Engine(ts.Scripted([*script, "Done."]), tools_of(calls, results, []))
    frame = {}
    exec(ts.to_routine(engine.run("Make the calls.")), frame)

    results, received = other(results), []
    routine = frame["make"](ts.ToolRegistry(tools_of(calls, results, received)))
    # A constant that was taken for a copy has no parameter, and shows in what the tool receives.
    given = {k: v for k, v in constants(calls).items() if k in routine.parameters["properties"]}
    run = ts.Engine(None, [routine]).run(ts.call("compiled", given))
    if run.state != "done":
        return run.error
    history = [{"result": result} for result in results]
    wanted = [[c["name"], ts.resolve_argument_dependencies(c["arguments"], history)] for c in calls]
    # As JSON text, since Python holds 1, 1.0 and True to be equal.
    got, wanted = (json.dumps(each, sort_keys=True) for each in (received, wanted))
    return None if got == wanted else f"the tools got {got}, not {wanted}"


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, help="the folder of nestful.jsonl")
    rows = read_rows(parser.parse_args().data / "nestful.jsonl")
    print("This measures the compiler, not a model: a script plays the right calls.")
    met = True
    for label, written, target in (("references", "arguments", 1), ("copies", "receives", 0.95)):
        right = 0
        for row in rows:
            if problem := fault(row["calls"], written):
                print(f"  {row['id']}: {problem}")
            right += not problem
        print(f"NESTFUL (IBM Research) with {label}: {right} of {len(rows)} (target {target:.0%})")
        met = met and right >= target * len(rows)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
