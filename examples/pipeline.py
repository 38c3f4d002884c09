"""A pipeline for the post: sort a letter, extract its facts, and check an invoice.

    python examples/pipeline.py "Invoice for order P-12: three kettles, 45.00 in all."

The model only reads the letter. Code looks up the order that it found there, and compares the
prices, so the order that is checked is always the one that was extracted.
"""

import argparse
import sys
from dataclasses import asdict, dataclass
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
class Letter:
    """What is known of the letter so far."""

    order_id: str | None = None
    cents: int | None = None
    ordered_cents: int | None = None


@ts.tool(read_only=True)
def find_order(order_id: str) -> int | None:
    """Look up the agreed price of an order, which is null if there is no such order."""
    return ORDERS.get(order_id)


def objection(letter: Letter) -> str:
    if letter.ordered_cents is None:
        return f"There is no order {letter.order_id}."
    return f"{letter.order_id} was ordered for {letter.ordered_cents} cents, not {letter.cents}."


post = ts.Workflow(
    data=Letter,
    phases=[
        ts.Phase(
            "sort", "Say what the letter is.", output=Literal["invoice", "complaint", "other"]
        ),
        ts.Phase("extract_invoice", "Copy out the order and the total.", output=Invoice),
        ts.Phase("extract_complaint", "Sum up the complaint in a sentence.", output=Complaint),
        ts.Phase(
            "check",
            private=[find_order],
            bind={"order_id": "order_id"},
            enter=[ts.call("find_order")],
        ),
        ts.Phase("accept", say=lambda letter: f"{letter.order_id} is right.", final=True),
        ts.Phase("dispute", say=objection, final=True),
    ],
    moves=[  # An answer that no move takes ends the run.
        ts.Move("sort", "extract_invoice", on="answer", when=lambda kind: kind == "invoice"),
        ts.Move("sort", "extract_complaint", on="answer", when=lambda kind: kind == "complaint"),
        ts.Move("extract_invoice", "check", on="answer", set=asdict),
        ts.Move(
            "check", "accept", after="find_order", when=lambda cents, letter: cents == letter.cents
        ),
        ts.Move("check", "dispute", after="find_order", set=lambda cents: {"ordered_cents": cents}),
    ],
)


def main() -> None:
    parser = argparse.ArgumentParser(description="Sort a letter and extract its facts.")
    parser.add_argument("letter", help="its text")
    parser.add_argument("--model", default="granite3.3:2b", help="an Ollama model")
    options = parser.parse_args()

    run = ts.Engine(ts.Ollama(options.model), workflow=post).run(options.letter)
    run.raise_for_state()
    print(" > ".join(run.phases))
    print(run.output or run.final_result)


if __name__ == "__main__":
    try:
        main()
    except ts.ToolstateError as error:
        sys.exit(str(error))
