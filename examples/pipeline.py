"""A pipeline for the post: sort a letter, extract its facts, and check an invoice.

    python examples/pipeline.py "Invoice for order P-12: three kettles, 45.00 in all."

Each phase has one job and one type of answer. The first answer chooses the route.
"""

import argparse
import sys
from dataclasses import dataclass
from typing import Literal

import toolstate as ts

ORDERS = {"P-12": 4000, "P-13": 1250}


@dataclass
class Invoice:
    order_id: str
    cents: int


@dataclass
class Complaint:
    summary: str


@dataclass
class Checked:
    invoice: Invoice
    ordered_cents: int | None


@ts.tool(read_only=True)
def find_order(order_id: str) -> dict[str, int | None]:
    """Look up the agreed price of an order, which is null if there is no such order."""
    return {"ordered_cents": ORDERS.get(order_id)}


post = ts.Workflow(
    phases=[
        ts.Phase(
            "sort", "Say what the letter is.", output=Literal["invoice", "complaint", "other"]
        ),
        ts.Phase("extract_invoice", "Copy out the order and the total.", output=Invoice),
        ts.Phase("extract_complaint", "Sum up the complaint in a sentence.", output=Complaint),
        ts.Phase(
            "check",
            "Look up the order, and give its price beside the invoice.",
            tools=[find_order],
            require=["find_order"],
            output=Checked,
        ),
    ],
    moves=[  # an answer that no move takes ends the run
        ts.Move("sort", "extract_invoice", on="answer", when=lambda kind: kind == "invoice"),
        ts.Move("sort", "extract_complaint", on="answer", when=lambda kind: kind == "complaint"),
        ts.Move("extract_invoice", "check", on="answer"),
    ],
)


def main() -> None:
    parser = argparse.ArgumentParser(description="Sort a letter and extract its facts.")
    parser.add_argument("letter", help="its text")
    parser.add_argument("--model", default="qwen3:4b", help="an Ollama model")
    options = parser.parse_args()

    run = ts.Engine(ts.Ollama(options.model), workflow=post).run(options.letter)
    run.raise_for_state()
    print(" > ".join(run.phases))
    print(run.output)


if __name__ == "__main__":
    try:
        main()
    except ts.ToolstateError as error:
        sys.exit(str(error))
