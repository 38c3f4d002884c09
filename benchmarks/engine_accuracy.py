"""Does every tool receive exactly the right arguments?

This measures the engine, not a model: a script plays each row's right calls in one reply.

    python benchmarks/engine_accuracy.py DATA_FOLDER

The folder holds two files of other people's data, both under the Apache License 2.0:

- nestful.jsonl: call sequences of NESTFUL (IBM Research, github.com/IBM/NESTFUL), with references
  spelt `$[n].field`. A row has `id` and `calls`, each with `name`, `arguments`, what the tool
  `receives` and what it `returns`.
- bfcl.jsonl: cases of the Berkeley Function Calling Leaderboard v4 (UC Berkeley,
  github.com/ShishirPatil/gorilla), with types spelt as JSON Schema. A row has `id`, `messages`,
  `tools` and `calls`, each with `name` and `arguments`.
"""

import argparse
import json
import sys
from pathlib import Path

import toolstate as ts


def nestful(row):
    names = dict.fromkeys(call["name"] for call in row["calls"])
    tools = [{"name": name, "description": "", "parameters": {"type": "object"}} for name in names]
    return fault("Make the calls.", tools, row["calls"])


def bfcl(row):
    calls = [{**call, "receives": call["arguments"], "returns": None} for call in row["calls"]]
    return fault(row["messages"], row["tools"], calls)


def fault(prompt, tools, calls):
    """What went wrong when the engine was given `calls`, or None."""
    received = []

    def recorder(name):
        def record(**arguments):
            received.append([name, arguments])
            return calls[len(received) - 1]["returns"]

        return record

    model = ts.Scripted([[ts.call(call["name"], call["arguments"]) for call in calls], "Done."])
    made = [
        ts.Tool(t["name"], t["description"], t["parameters"], recorder(t["name"])) for t in tools
    ]
    run = ts.Engine(model, made).run(prompt)
    for entry in run.execution_history:
        if not entry.success:
            return f"call {entry.index}: {entry.error}"
    # As JSON text, since Python holds 1, 1.0 and True to be equal.
    got = json.dumps(received, sort_keys=True)
    wanted = json.dumps([[call["name"], call["receives"]] for call in calls], sort_keys=True)
    if got != wanted:
        return f"the tools got {got}, not {wanted}"
    return None if run.state == "done" else f"the run ended as {run.state}"


def read_rows(path):
    rows = []
    try:
        lines = path.read_text(encoding="utf-8-sig").split("\n")
    except (OSError, UnicodeError) as error:
        sys.exit(f"cannot read {path}: {error}")
    for number, line in enumerate(lines, 1):
        try:
            rows += [json.loads(line)] if line.strip() else []
        except ValueError as error:
            sys.exit(f"{path}, line {number}: not JSON: {error}")
    return rows or sys.exit(f"{path} holds no rows")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, help="the folder of nestful.jsonl and bfcl.jsonl")
    folder = parser.parse_args().data
    print("This measures the engine, not a model: a script plays the right calls.")
    all_right = True
    for check, credit in ((nestful, "NESTFUL (IBM Research)"), (bfcl, "BFCL v4 (UC Berkeley)")):
        rows, right = read_rows(folder / f"{check.__name__}.jsonl"), 0
        for row in rows:
            try:
                problem = check(row)
            except ts.ToolstateError as error:
                problem = str(error)
            if problem:
                print(f"  {row['id']}: {problem}")
            right += not problem
        calls = sum(len(row["calls"]) for row in rows)
        print(f"{credit}: {right} of {len(rows)} rows exactly right ({calls} calls)")
        all_right = all_right and right == len(rows)
    return 0 if all_right else 1


if __name__ == "__main__":
    sys.exit(main())
