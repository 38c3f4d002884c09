"""A small model answers what it can, and hands over to a larger one when it is stuck.

    python examples/hand_over.py "Are there enough kettles for three orders of two?"

The larger model sees the calls and results so far, so it need not make them again.
"""

import argparse
import sys

import toolstate as ts


@ts.tool(read_only=True)
def stock(item: str) -> int:
    """Count the items of one kind in the warehouse, such as "kettle"."""
    counts = {"kettle": 4, "teapot": 11}
    if item not in counts:
        raise LookupError(f"there is no {item}; there are: {', '.join(counts)}")
    return counts[item]


def ladder(large: ts.Model) -> ts.Workflow:
    return ts.Workflow(
        phases=[ts.Phase("small"), ts.Phase("large", model=large, final=True)],
        moves=[
            # The small model repeats itself, gives no usable reply, or cannot be reached.
            ts.Move("small", "large", on="exhausted"),
            ts.Move("small", "large", choose="The question is too hard for you."),
        ],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Answer a question about the warehouse.")
    parser.add_argument("question")
    parser.add_argument("--small", default="granite3.3:2b", help="the Ollama model that goes first")
    parser.add_argument("--large", default="granite3.3:8b", help="the one that takes over")
    options = parser.parse_args()

    # The engine's own tools are on offer in every phase.
    engine = ts.Engine(ts.Ollama(options.small), [stock], workflow=ladder(ts.Ollama(options.large)))
    run = engine.run(options.question)
    run.raise_for_state()
    print(f"{run.phase}: {run.final_result}")


if __name__ == "__main__":
    try:
        main()
    except ts.ToolstateError as error:
        sys.exit(str(error))
