"""A booking desk of forms: a PIN, and then a table or a taxi for that customer. The PIN is 4821.

toolstate chat --engine examples/booking_desk.py:engine
toolstate chat --workflow examples/booking_desk.py:desk --model granite3.3:2b
"""

from dataclasses import dataclass
from datetime import date, time
from typing import Annotated, Literal

import toolstate as ts


@dataclass
class Case:
    customer: str | None = None
    tries: int = 0


@ts.tool(read_only=True)
def verify(pin: Annotated[str, "The customer's PIN"]) -> str | None:
    """Check the customer's PIN."""
    return {"4821": "C-204"}.get(pin)


def book_table(
    customer_id: str,
    restaurant: Annotated[str, "Which restaurant?"],
    day: Annotated[date, "On which day?"],
    time: Annotated[time, "What time?"],
    people: Annotated[int, "How many people?"] = 2,
) -> str:
    """Book a table at a restaurant."""
    if not 1 <= people <= 8:
        raise ValueError("our tables seat from one to eight people.")
    return f"The table is held for customer {customer_id}."


def order_taxi(
    customer_id: str,
    destination: Annotated[str, "Where to?"],
    size: Literal["car", "minibus"] = "car",
) -> str:
    """Order a taxi."""
    return f"A {size} is on its way to customer {customer_id}."


@ts.tool(read_only=True)
def opening_hours(restaurant: str) -> str:
    """Get the opening hours of a restaurant."""
    return "Every day from noon to 11 pm."


customer = {"customer_id": "customer"}  # Neither the user nor the model can set this parameter.
desk = ts.Workflow(
    data=Case,
    phases=[
        ts.Form(verify, confirm=False, ask={"pin": "What is your PIN, please?"}),
        ts.Phase("menu", "Ask whether the customer would like a table or a taxi."),
        ts.Form(book_table, bind=customer),
        ts.Form(order_taxi, bind=customer),
        ts.Phase("locked", say="That was the third wrong PIN. Please call us.", final=True),
    ],
    moves=[
        ts.Move("verify", "menu", after="verify", when=bool, set=lambda id: {"customer": id}),
        ts.Move("verify", "locked", after="verify", when=lambda _, case: case.tries == 2),
        ts.Move("verify", None, after="verify", set=lambda _, case: {"tries": case.tries + 1}),
        ts.Move(["menu", "order_taxi"], "book_table", choose="Book a table at a restaurant"),
        ts.Move(["menu", "book_table"], "order_taxi", choose="Order a taxi"),
        ts.Move("book_table", "menu", after="book_table"),
        ts.Move("order_taxi", "menu", after="order_taxi"),
    ],
)
engine = ts.Engine(ts.Ollama("granite3.3:2b"), [opening_hours], workflow=desk)
