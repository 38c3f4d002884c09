"""The tools of scripts/demo. Its question takes all three, each fed by the one before.

toolstate chat --model granite3.3:2b --tools examples/demo.py
"""

from dataclasses import dataclass
from datetime import date

import toolstate as ts


@dataclass
class Customer:
    customer_id: str
    email: str


@dataclass
class Order:
    item: str
    placed: date
    tracking_code: str


@dataclass
class Parcel:
    status: str
    city: str


CUSTOMERS = {
    "Maya Okafor": Customer("C-204", "maya@example.com"),
    "Jonas Berg": Customer("C-617", "jonas@example.com"),
}
ORDERS = {
    "C-204": Order("telescope", date(2026, 3, 2), "TR-88215"),
    "C-617": Order("teapot", date(2026, 2, 24), "TR-40973"),
}
PARCELS = {
    "TR-88215": Parcel("in transit", "Rotterdam"),
    "TR-40973": Parcel("delivered", "Bergen"),
}


@ts.tool(read_only=True)
def find_customer(name: str) -> Customer:
    """Find a customer by full name."""
    if name not in CUSTOMERS:
        raise LookupError(f"no customer is named {name}")
    return CUSTOMERS[name]


@ts.tool(read_only=True)
def latest_order(customer_id: str) -> Order:
    """Get a customer's latest order."""
    if customer_id not in ORDERS:
        raise LookupError(f"no customer has the id {customer_id}")
    return ORDERS[customer_id]


@ts.tool(read_only=True)
def track_parcel(tracking_code: str) -> Parcel:
    """Get the status of a parcel and the city that it is in."""
    if tracking_code not in PARCELS:
        raise LookupError(f"no parcel has the tracking code {tracking_code}")
    return PARCELS[tracking_code]
