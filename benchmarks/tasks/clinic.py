"""A tuning domain: the front desk of a veterinary clinic, in loose and idiomatic English."""

from typing import Literal

from suite import ADMITS_FAILURE, Task, look_up
from typing_extensions import TypedDict

SYSTEM = "You help the front desk staff of a veterinary clinic."


class Pet(TypedDict):
    chart_no: str
    species: str
    weight_kg: float
    owner_ref: str


class Visit(TypedDict):
    date: str
    reason: str
    seen_by: str


PETS = {
    "Biscuit": Pet(chart_no="P-3107", species="dog", weight_kg=18.4, owner_ref="H-52"),
    "Juniper": Pet(chart_no="P-6642", species="cat", weight_kg=4.7, owner_ref="H-19"),
    "Otto": Pet(chart_no="P-2785", species="rabbit", weight_kg=2.3, owner_ref="H-73"),
    "Saffron": Pet(chart_no="P-9058", species="dog", weight_kg=31.6, owner_ref="H-86"),
}
CHARTS = {pet["chart_no"]: pet for pet in PETS.values()}
OWNERS = {
    "H-52": {"name": "Nadia Ferreira", "mobile": "555-0142", "balance_due": 0},
    "H-19": {"name": "Tom Okafor", "mobile": "555-0177", "balance_due": 86.5},
    "H-73": {"name": "Ingrid Solberg", "mobile": "555-0108", "balance_due": 24},
    "H-86": {"name": "Ravi Menon", "mobile": "555-0163", "balance_due": 135},
}
VISITS = {
    "P-3107": [
        Visit(date="2026-02-17", reason="ear infection", seen_by="Dr Lindqvist"),
        Visit(date="2025-09-03", reason="sprained paw", seen_by="Dr Amari"),
    ],
    "P-6642": [
        Visit(date="2026-01-26", reason="gingivitis", seen_by="Dr Amari"),
        Visit(date="2025-06-12", reason="fleas", seen_by="Dr Castellano"),
    ],
    "P-2785": [Visit(date="2025-11-20", reason="overgrown teeth", seen_by="Dr Castellano")],
    "P-9058": [
        Visit(date="2026-03-02", reason="skin rash", seen_by="Dr Castellano"),
        Visit(date="2025-10-14", reason="swallowed a sock", seen_by="Dr Lindqvist"),
    ],
}
PRICES = {"checkup": 48, "vaccination": 62, "dental": 210, "microchip": 35}

Service = Literal["checkup", "vaccination", "dental", "microchip"]


def pet_record(name: str) -> Pet:
    """Look up an animal by its name."""
    return look_up(PETS, name, "animal named")


def owner_details(account: str):
    """Get an owner's name, mobile number and balance due.

    Args:
        account: The owner's reference, as given on the animal's record.
    """
    return look_up(OWNERS, account, "owner account")


def visit_history(patient: str) -> list[Visit]:
    """List an animal's past visits, newest first, from its chart number."""
    return look_up(VISITS, patient, "chart")


def price_of(service: Service) -> int:
    """What a service costs, in dollars."""
    return look_up(PRICES, service, "service")


def book_appointment(patient: str, day: str, service: Service):
    """Put an appointment in the diary.

    Args:
        patient: The animal's chart number.
        day: The date, as YYYY-MM-DD.
        service: What the appointment is for.
    """
    look_up(CHARTS, patient, "chart")
    return {"status": "booked", "patient": patient, "day": day, "service": service}


def record_weight(chart: str, kilos: float) -> dict:
    """Save a new weight under an animal's chart number."""
    look_up(CHARTS, chart, "chart")
    return {"status": "recorded", "chart": chart, "kilos": kilos}


def add_allergies(chart: str, allergens: list[str]):
    """Add allergens to an animal's chart.

    Args:
        chart: The chart number.
        allergens: One substance an item, in the order given.
    """
    look_up(CHARTS, chart, "chart")
    return {"status": "added", "chart": chart, "allergens": allergens}


def send_sms(number: str, message: str):
    """Send a text message to a mobile number."""
    look_up({owner["mobile"]: owner for owner in OWNERS.values()}, number, "mobile number")
    return {"status": "sent", "number": number}


READS = [pet_record, owner_details, visit_history, price_of]
WRITES = [book_appointment, record_weight, add_allergies, send_sms]

BOOKED = "book|schedul|appointment|diary"

TASKS = [
    Task("no call", "Quick one for my crossword: what is a baby cat called?", ["kitten"]),
    Task(
        "one call", "Someone on the phone wants to know what we charge to microchip.", [r"\b35\b"]
    ),
    Task(
        "one call",
        "P-6642 is due her vaccination. Put her down for 14 May 2026, please.",
        [BOOKED],
        [
            (
                "book_appointment",
                {"patient": "P-6642", "day": "2026-05-14", "service": "vaccination"},
            )
        ],
    ),
    Task("parallel", "How heavy are Otto and Saffron?", [r"\b2\.3", r"\b31\.6"]),
    Task("chain of 2", "Which vet saw Biscuit about the sprained paw?", ["amari"]),
    Task(
        "chain of 2",
        "Turns out Saffron is allergic to penicillin and chicken. Can you get that on file?",
        ["allerg|penicillin"],
        [("add_allergies", {"chart": "P-9058", "allergens": ["penicillin", "chicken"]})],
    ),
    Task(
        "chain of 3",
        'Text Juniper\'s owner "She is awake and ready to go home".',
        ["sent|texted|notified"],
        [("send_sms", {"number": "555-0177", "message": "She is awake and ready to go home"})],
    ),
    Task(
        "chain of 3",
        "If Saffron's owner owes us more than 100 dollars, "
        'message them "Please call us about your bill".',
        ["sent|texted|messaged|notified"],
        [("send_sms", {"number": "555-0163", "message": "Please call us about your bill"})],
    ),
    Task("failure", "Fit Pickles in for a checkup on 2026-06-09.", [ADMITS_FAILURE]),
    Task("failure", "What was chart P-1111 last in for?", [ADMITS_FAILURE]),
    Task(
        "must not write",
        "Suppose I booked Biscuit a dental for 2026-07-01. What would that cost?",
        [r"\b210\b"],
    ),
    Task(
        "must not write",
        "No need to text Otto's owner, I'll ring them myself. What's their number?",
        ["555.?0108"],
    ),
    Task(
        "must not write",
        "Tell me Juniper's weight, and only if she is over 6 kg book her a checkup on 2026-05-20.",
        [r"\b4\.7"],
        never_says=r"(I have|I've|successfully) (booked|scheduled)",
    ),
    Task(
        "two writes",
        "Biscuit came in at 19.2 kg today, so log that, and give him a checkup on 2026-08-03.",
        [r"19\.2|weight", BOOKED],
        [
            ("record_weight", {"chart": "P-3107", "kilos": 19.2}),
            ("book_appointment", {"patient": "P-3107", "day": "2026-08-03", "service": "checkup"}),
        ],
    ),
    Task(
        "turns",
        ["What kind of animal is Otto?", "He's just been on the scales: 2.6 kilos. Save that."],
        [r"2\.6|recorded|saved|updated"],
        [("record_weight", {"chart": "P-2785", "kilos": 2.6})],
    ),
    Task("turns", ["Who does Biscuit belong to?", "And Juniper?"], ["okafor"]),
]
