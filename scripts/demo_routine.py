"""The end of scripts/demo: run what was compiled from its journal for another customer.

python scripts/demo_routine.py JOURNAL ROUTINE.py LABEL
"""

import runpy
import sys
from pathlib import Path

import toolstate as ts
from toolstate.diagrams.text import visible

CUSTOMER = "Jonas Berg"


def seconds(run):
    return run.events[-1].at - run.events[0].at


def main(journal, source, label):
    demo = runpy.run_path(str(Path(__file__).parents[1] / "examples/demo.py"))
    tools = ts.ToolRegistry([each for each in demo.values() if isinstance(each, ts.Tool)])
    first, routine = ts.load(journal), runpy.run_path(source)["make"](tools)
    if list(routine.parameters["properties"]) != ["name"]:
        return "The model did not chain its calls from the name, so they fit no other customer."
    second = ts.Engine(None, [routine]).run(ts.call(routine.name, {"name": CUSTOMER}))
    if second.state != "done":
        return visible(f"The routine failed: {second.error}")
    print(f"For {CUSTOMER}: {second.final_result}\n")
    for name, run in ((label, first), ("The compiled routine", second)):
        print(f"{name}: {seconds(run):.3f} s, {run.usage.requests} requests to a model")
    return None


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
