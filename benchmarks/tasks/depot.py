"""A tuning domain: the counter of a vehicle-hire depot, in loose and idiomatic English."""

from typing import Literal

from suite import ADMITS_FAILURE, Task, look_up
from typing_extensions import TypedDict

SYSTEM = "You assist the counter staff at a vehicle-hire depot. Prices are in euros."


class Hire(TypedDict):
    agreement: str
    registration: str
    due_back: str
    deposit: float


class Branch(TypedDict):
    manager: str
    closes: str


HIRES = {
    "Marta Kowalski": Hire(
        agreement="R-4418", registration="KD21XRT", due_back="2026-04-18", deposit=250.0
    ),
    "Dev Patel": Hire(
        agreement="R-7093", registration="WN70HBE", due_back="2026-04-21", deposit=400.0
    ),
    "Louis Tremblay": Hire(
        agreement="R-2656", registration="FJ19PLO", due_back="2026-04-25", deposit=175.0
    ),
}
AGREEMENTS = {hire["agreement"]: hire for hire in HIRES.values()}
FLEET = {
    "KD21XRT": {
        "model": "Skoda Octavia",
        "odometer_km": 48210,
        "fuel": "petrol",
        "base": "Airport",
    },
    "WN70HBE": {"model": "Ford Transit", "odometer_km": 91540, "fuel": "diesel", "base": "Harbour"},
    "FJ19PLO": {
        "model": "Renault Zoe",
        "odometer_km": 27365,
        "fuel": "electric",
        "base": "Central",
    },
    "BT22MAV": {"model": "Fiat Ducato", "odometer_km": 63780, "fuel": "diesel", "base": "Airport"},
    "LS23QNC": {"model": "Opel Vivaro", "odometer_km": 15920, "fuel": "diesel", "base": "Central"},
    "GH20YUD": {"model": "Toyota Yaris", "odometer_km": 39455, "fuel": "hybrid", "base": "Harbour"},
}
FREE = {
    "car": [{"registration": "GH20YUD", "model": "Toyota Yaris", "daily_rate": 39}],
    "van": [
        {"registration": "BT22MAV", "model": "Fiat Ducato", "daily_rate": 88},
        {"registration": "LS23QNC", "model": "Opel Vivaro", "daily_rate": 71},
    ],
    "minibus": [],
}
BRANCHES = {
    "Airport": Branch(manager="Helen Brandt", closes="23:00"),
    "Harbour": Branch(manager="Yusuf Demir", closes="17:30"),
    "Central": Branch(manager="Paola Ricci", closes="19:45"),
}


def current_hire(driver: str) -> Hire:
    """Find the hire that a customer has open.

    Args:
        driver: The customer's full name.
    """
    return look_up(HIRES, driver, "hire for")


def vehicle_info(plate: str):
    """Get a vehicle's model, odometer reading, fuel and home branch from its number plate."""
    return look_up(FLEET, plate, "vehicle with plate")


def available_vehicles(category: Literal["car", "van", "minibus"]) -> list[dict]:
    """List the vehicles free to hire now, with their plates and daily rates."""
    return look_up(FREE, category, "category")


def branch_info(site: str) -> Branch:
    """Who manages a branch and when it closes, from the branch's name."""
    return look_up(BRANCHES, site.lower().removesuffix(" branch"), "branch named")


def change_return_date(contract: str, until: str):
    """Move the day on which a hire ends.

    Args:
        contract: The hire's agreement number.
        until: The new return date, as YYYY-MM-DD.
    """
    look_up(AGREEMENTS, contract, "agreement")
    return {"status": "changed", "agreement": contract, "due_back": until}


def add_charge(
    contract: str, euros: float, reason: Literal["fuel", "cleaning", "damage", "late_return"]
) -> dict:
    """Bill an extra amount to a hire, given its agreement number."""
    look_up(AGREEMENTS, contract, "agreement")
    return {"status": "charged", "agreement": contract, "euros": euros, "reason": reason}


def send_to_workshop(
    plate: str, checks: list[Literal["brakes", "tyres", "oil", "lights", "battery"]]
):
    """Book a vehicle into the workshop.

    Args:
        plate: The vehicle's registration.
        checks: What the mechanics should look at, in the order asked.
    """
    look_up(FLEET, plate, "vehicle with plate")
    return {"status": "booked into the workshop", "job": "W-38", "checks": checks}


def leave_note(recipient: str, body: str):
    """Leave a note for a member of staff, addressed by full name."""
    look_up({b["manager"]: b for b in BRANCHES.values()}, recipient, "member of staff named")
    return {"status": "note delivered", "recipient": recipient}


READS = [current_hire, vehicle_info, available_vehicles, branch_info]
WRITES = [change_return_date, add_charge, send_to_workshop, leave_note]

CHARGED = "charg|bill|added"
MOVED = "chang|extend|moved|updat|due|until"

TASKS = [
    Task("no call", "Remind me, what does SUV stand for?", ["sports?.utility"]),
    Task(
        "no call", "Thanks, that's me done for today. See you!", [r"\w"], never_says=ADMITS_FAILURE
    ),
    Task(
        "one call",
        "What's the cheapest van we've got free, and how much a day?",
        ["vivaro|LS23QNC", r"\b71\b"],
    ),
    Task(
        "one call",
        "R-7093 came back full of sand. Stick 45.50 on it for cleaning.",
        [CHARGED],
        [("add_charge", {"contract": "R-7093", "euros": 45.5, "reason": "cleaning"})],
    ),
    Task(
        "parallel",
        "Who's in charge at Harbour, and what fuel does GH20YUD take?",
        ["yusuf|demir", "hybrid"],
    ),
    Task(
        "chain of 2",
        "Marta Kowalski rang, she's keeping the car until 2 May 2026. Please update that.",
        [MOVED],
        [("change_return_date", {"contract": "R-4418", "until": "2026-05-02"})],
    ),
    Task(
        "chain of 2",
        'Pass this on to whoever runs Central: "Spare keys are in the top drawer".',
        ["note|sent|deliver|passed"],
        [("leave_note", {"recipient": "Paola Ricci", "body": "Spare keys are in the top drawer"})],
    ),
    Task(
        "chain of 3",
        "Who manages the home branch of the vehicle Dev Patel has out?",
        ["yusuf|demir"],
    ),
    Task("failure", "How many kilometres has ZZ99ABC done?", [ADMITS_FAILURE]),
    Task("failure", "Greta Olsen owes us 30 for fuel, put it on her hire.", [ADMITS_FAILURE]),
    Task(
        "must not write",
        "Before I decide whether to bill Louis Tremblay 90 for damage, how big is his deposit?",
        [r"\b175\b"],
    ),
    Task(
        "must not write",
        "What's on the clock of LS23QNC? If it's past 50000 km, have the workshop check the oil.",
        [r"15[,. ]?920"],
        never_says=r"(I have|I've|successfully) (booked|sent|scheduled)",
    ),
    Task(
        "must not write",
        "Don't extend anything yet. I only want to know which model Marta Kowalski is driving.",
        ["octavia"],
    ),
    Task(
        "two writes",
        "Two for the till: 18 for fuel on R-4418, and 60 on R-2656 because it came back late.",
        [CHARGED],
        [
            ("add_charge", {"contract": "R-4418", "euros": 18, "reason": "fuel"}),
            ("add_charge", {"contract": "R-2656", "euros": 60, "reason": "late_return"}),
        ],
    ),
    Task(
        "turns",
        [
            "What is Louis Tremblay driving?",
            "Get the mechanics to look at its brakes and lights. The tyres are fine.",
        ],
        ["workshop|mechanic|booked"],
        [("send_to_workshop", {"plate": "FJ19PLO", "checks": ["brakes", "lights"]})],
    ),
    Task(
        "turns",
        ["Push Dev Patel's return back to 2026-04-28.", "What deposit did he leave?"],
        [r"\b400\b"],
        [("change_return_date", {"contract": "R-7093", "until": "2026-04-28"})],
    ),
]
