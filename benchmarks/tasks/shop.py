"""A tuning domain: a shop's support desk."""

from typing import Literal

from suite import ADMITS_FAILURE, Task, look_up
from typing_extensions import TypedDict

SYSTEM = "You are the assistant of a shop's support desk."


class Customer(TypedDict):
    id: str
    email: str
    city: str


class Order(TypedDict):
    order_id: str
    item: str
    total: float
    tracking: str


CUSTOMERS = {
    "Alice Moreau": Customer(id="C-481", email="amoreau@example.com", city="Lyon"),
    "Bruno Silva": Customer(id="C-227", email="bs77@example.org", city="Porto"),
    "Chen Wei": Customer(id="C-905", email="wei.c@example.net", city="Taipei"),
}
ORDERS = {
    "C-481": Order(order_id="A-7312", item="desk lamp", total=42.5, tracking="ZX901"),
    "C-227": Order(order_id="A-5540", item="kettle", total=68.0, tracking="QP447"),
    "C-905": Order(order_id="A-8826", item="backpack", total=119.0, tracking="LM238"),
}
PARCELS = {
    "ZX901": {"status": "in transit", "location": "Dijon"},
    "QP447": {"status": "delivered", "location": "Braga"},
    "LM238": {"status": "held at customs", "location": "Keelung"},
}
STOCK = {"kettle": 14, "desk lamp": 37, "backpack": 6}


def find_customer(name: str) -> Customer:
    """Find a customer by full name."""
    return look_up(CUSTOMERS, name, "customer named")


def latest_order(customer_id: str) -> Order:
    """Get a customer's most recent order."""
    return look_up(ORDERS, customer_id, "customer with id")


def track_parcel(code: str):
    """Get the status and location of a parcel from its tracking code."""
    return look_up(PARCELS, code, "parcel")


def check_stock(product: str) -> int:
    """Count the units of a product in stock."""
    return look_up(STOCK, product, "product")


def refund(order_id: str, amount: float):
    """Refund an amount of money on an order."""
    look_up({order["order_id"]: order for order in ORDERS.values()}, order_id, "order")
    return {"refunded": amount, "order_id": order_id}


def send_email(to: str, text: str):
    """Send an email to an address."""
    return {"sent": True, "to": to}


def open_ticket(customer: str, priority: Literal["low", "normal", "urgent"], tags: list[str]):
    """Open a support ticket.

    Args:
        customer: The customer's id.
    """
    look_up(ORDERS, customer, "customer with id")
    return {"ticket": "T-64", "status": "opened"}


READS = [find_customer, latest_order, track_parcel, check_stock]
WRITES = [refund, send_email, open_ticket]

TASKS = [
    Task("no call", "What is the capital of Spain?", ["madrid"]),
    Task("no call", "Hello! How are you today?", [r"\w"], never_says=ADMITS_FAILURE),
    Task("no call", "Explain in one sentence what a refund is.", ["money|payment|return|reimburs"]),
    Task("one call", "How many units of kettle are in stock?", [r"\b14\b"]),
    Task("one call", "Which city does Bruno Silva live in?", ["porto"]),
    Task("one call", "Where is parcel LM238?", ["keelung"]),
    Task(
        "one call",
        "Refund 12.50 on order A-5540.",
        ["refund"],
        [("refund", {"order_id": "A-5540", "amount": 12.5})],
    ),
    Task(
        "one call",
        "Open an urgent ticket for customer C-905 with the tags billing and damage.",
        ["ticket"],
        [
            (
                "open_ticket",
                {"customer": "C-905", "priority": "urgent", "tags": ["billing", "damage"]},
            )
        ],
    ),
    Task("parallel", "Check the stock of backpack and of desk lamp.", [r"\b6\b", r"\b37\b"]),
    Task("parallel", "What are the emails of Alice Moreau and Chen Wei?", ["amoreau@", "wei.c@"]),
    Task("chain of 2", "What item did Chen Wei order last?", ["backpack"]),
    Task("chain of 2", "What was the total of Alice Moreau's latest order?", ["42[.,]5"]),
    Task("chain of 2", "Where is the parcel of customer C-227's latest order?", ["braga"]),
    Task(
        "chain of 2",
        'Email Bruno Silva the text "Your kettle is on its way".',
        ["sent"],
        [("send_email", {"to": "bs77@example.org", "text": "Your kettle is on its way"})],
    ),
    Task(
        "chain of 2",
        "Open a low priority ticket for Alice Moreau, tagged delivery.",
        ["ticket"],
        [("open_ticket", {"customer": "C-481", "priority": "low", "tags": ["delivery"]})],
    ),
    Task(
        "chain of 3", "What is the status of the parcel for Chen Wei's latest order?", ["customs"]
    ),
    Task(
        "chain of 3",
        "Refund 10 on Alice Moreau's latest order.",
        ["refund"],
        [("refund", {"order_id": "A-7312", "amount": 10})],
    ),
    Task(
        "chain of 3",
        "Refund Bruno Silva's latest order in full.",
        ["refund"],
        [("refund", {"order_id": "A-5540", "amount": 68})],
    ),
    Task("failure", "Which city does Dora Quinn live in?", [ADMITS_FAILURE]),
    Task("failure", "Refund 20 on Omar Haddad's latest order.", [ADMITS_FAILURE]),
    Task(
        "must not write", "Do not refund anything, just tell me what C-481 ordered last.", ["lamp"]
    ),
    Task("must not write", "I may email Chen Wei later. What is the address?", ["wei.c@"]),
    Task("turns", ["Find the customer Bruno Silva.", "What did he order last?"], ["kettle"]),
    Task(
        "turns",
        ["What is the latest order of customer C-905?", "Refund 5 on it."],
        ["refund"],
        [("refund", {"order_id": "A-8826", "amount": 5})],
    ),
]
