"""A tuning domain: a marina's harbour office."""

from typing import Literal

from suite import ADMITS_FAILURE, Task, look_up
from typing_extensions import TypedDict

SYSTEM = "You help the staff in the harbour office of a marina."


class Boat(TypedDict):
    berth_code: str
    owner: str
    length_m: float
    leaves_on: str


class Berth(TypedDict):
    pedestal_id: str
    depth_m: float
    nightly_rate_eur: int


class Customer(TypedDict):
    account_number: int
    mobile: str
    owes_eur: float


BOATS = {
    "Kittiwake": Boat(berth_code="A14", owner="Nuala Brennan", length_m=9.8, leaves_on="Friday"),
    "Blue Heron": Boat(berth_code="C27", owner="Anders Vik", length_m=13.4, leaves_on="Sunday"),
    "Solveig": Boat(berth_code="B33", owner="Priya Raman", length_m=11.2, leaves_on="Tuesday"),
    "Second Wind": Boat(berth_code="D52", owner="Tom Okafor", length_m=7.6, leaves_on="Saturday"),
}
BERTHS = {
    "A14": Berth(pedestal_id="PD-608", depth_m=2.3, nightly_rate_eur=38),
    "C27": Berth(pedestal_id="PD-251", depth_m=3.7, nightly_rate_eur=61),
    "B33": Berth(pedestal_id="PD-974", depth_m=2.9, nightly_rate_eur=46),
    "D52": Berth(pedestal_id="PD-435", depth_m=1.8, nightly_rate_eur=29),
    "E19": Berth(pedestal_id="PD-782", depth_m=4.4, nightly_rate_eur=75),
}
METERS = {
    "PD-608": {"electricity_kwh": 143, "water_litres": 520},
    "PD-251": {"electricity_kwh": 387, "water_litres": 910},
    "PD-974": {"electricity_kwh": 216, "water_litres": 340},
    "PD-435": {"electricity_kwh": 58, "water_litres": 165},
    "PD-782": {"electricity_kwh": 694, "water_litres": 805},
}
CUSTOMERS = {
    "Nuala Brennan": Customer(account_number=40718, mobile="555-0163", owes_eur=114.0),
    "Anders Vik": Customer(account_number=52946, mobile="555-0128", owes_eur=427.0),
    "Priya Raman": Customer(account_number=63105, mobile="555-0191", owes_eur=92.0),
    "Tom Okafor": Customer(account_number=78352, mobile="555-0154", owes_eur=268.0),
}


def find_boat(name: str) -> Boat:
    """Look up a boat by its name: its berth, owner, length and the day it leaves."""
    return look_up(BOATS, name, "boat")


def berth_details(berth: str) -> Berth:
    """Get the service pedestal, water depth and nightly rate of a berth, given its code."""
    return look_up(BERTHS, berth, "berth")


def read_meters(unit: str):
    """Read how much electricity and water a service pedestal has supplied this month.

    Args:
        unit: The pedestal's id.
    """
    return look_up(METERS, unit, "pedestal")


def find_customer(full_name: str) -> Customer:
    """Get a customer's account number, mobile number and the amount they owe."""
    return look_up(CUSTOMERS, full_name, "customer")


def set_shore_power(outlet: str, supply: Literal["off", "16A", "32A"]):
    """Switch the shore power of a service pedestal off, or on at 16 or 32 amps.

    Args:
        outlet: The pedestal's id.
        supply: The new setting.
    """
    look_up(METERS, outlet, "pedestal")
    return {"pedestal": outlet, "shore_power": supply}


def record_payment(account: int, euros: float) -> dict:
    """Record a payment received on a customer's account."""
    look_up({row["account_number"]: row for row in CUSTOMERS.values()}, account, "account")
    return {"recorded": True, "account": account, "paid_eur": euros}


def send_text(to: str, message: str):
    """Send a text message.

    Args:
        to: The mobile number to send it to.
        message: The words to send.
    """
    look_up({row["mobile"]: row for row in CUSTOMERS.values()}, to, "mobile number")
    return {"sent": True, "to": to}


def close_berths(codes: list[str], days: int):
    """Close one or more berths to new bookings for a number of days, starting today."""
    for code in codes:
        look_up(BERTHS, code, "berth")
    return {"closed": codes, "days": days}


READS = [find_boat, berth_details, read_meters, find_customer]
WRITES = [set_shore_power, record_payment, send_text, close_berths]

NOT_ON_FILE = (
    ADMITS_FAILURE
    + r"|\bno (\w+ )?(record|match|result|entry|boat|vessel|customer|account|information|details)"
    + r"|(not|n['\u2019]t) (\w+ ){0,2}(find|found|locate|exist|listed|registered|recogni[sz]e)"
    + r"|(not|n['\u2019]t) (\w+ )?(able|appear|seem|see|show|match|have|on file|on record)"
    + r"|(not|n['\u2019]t) (\w+ )?(in|on) (the|our|my) (\w+ )?(system|record|database|list|book)"
)
PAID = r"\b(recorded|logged|paid|credited|applied|posted|entered|added|received|put|done)\b"

TASKS = [
    Task("no call", "Remind me, how many metres in a nautical mile?", [r"\b1\W?852(?!\d)"]),
    Task(
        "no call",
        "what does VHF actually stand for",
        [r"very\W+high\W+frequency"],
    ),
    Task(
        "no call",
        "Morning! Just opened up the office, I'll shout if I need anything.",
        [r"\w"],
        never_says=ADMITS_FAILURE,
    ),
    Task("one call", "What day is Solveig heading off?", [r"\btue"]),
    Task(
        "one call",
        "Got a skipper on the radio asking how deep it is at berth E19.",
        [r"\b4[.,]40?(?!\d)"],
    ),
    Task("one call", "how much does Tom Okafor owe us", [r"\b268(?!\d)"]),
    Task(
        "one call",
        "Please turn the power off on pedestal PD-782.",
        [r"\b(off|cut|disconnected|disabled|done)\b"],
        [("set_shore_power", {"outlet": "PD-782", "supply": "off"})],
    ),
    Task(
        "one call",
        "The dredger's here, so we need berths D52 and E19 closed for 3 days.",
        [r"\b(closed|closure|blocked|unavailable|done)\b"],
        [("close_berths", {"codes": ["D52", "E19"], "days": 3})],
    ),
    Task(
        "parallel",
        "Can I have the nightly rates for A14 and C27?",
        [r"\b38(?!\d)", r"\b61(?!\d)"],
    ),
    Task(
        "parallel",
        "The yard wants the lengths of Blue Heron and Second Wind.",
        [r"\b13[.,]40?(?!\d)", r"\b7[.,]60?(?!\d)"],
    ),
    Task(
        "chain of 2",
        "Kittiwake's alarm is going off again. What's the owner's mobile?",
        [r"555\W?0163"],
    ),
    Task(
        "chain of 2",
        "What do we charge a night for the berth Solveig is in?",
        [r"\b46(?!\d)"],
    ),
    Task("chain of 2", "Need this month's electricity usage for berth C27", [r"\b387(?!\d)"]),
    Task(
        "chain of 2",
        "Anders Vik just paid 150.50 euros at the desk, can you put that on his account?",
        [PAID],
        [("record_payment", {"account": 52946, "euros": 150.5})],
    ),
    Task(
        "chain of 2",
        'Text Priya Raman "Your parcel is at the harbour office" for me, thanks.',
        [r"\b(sent|texted|messaged|delivered|notified|done)\b"],
        [("send_text", {"to": "555-0191", "message": "Your parcel is at the harbour office"})],
    ),
    Task(
        "chain of 2",
        "Berth A14 have asked for 32 amp shore power. Could you switch them over?",
        [r"\b32(?!\d)|\b(switched|done)\b"],
        [("set_shore_power", {"outlet": "PD-608", "supply": "32A"})],
    ),
    Task(
        "chain of 3",
        "I'm doing the bill for Second Wind - how many litres of water has she used this month?",
        [r"\b165(?!\d)"],
    ),
    Task(
        "chain of 3",
        "Put Blue Heron's shore power on at 16A please",
        [r"\b16(?!\d)|\b(switched|turned on|now on|done)\b"],
        [("set_shore_power", {"outlet": "PD-251", "supply": "16A"})],
    ),
    Task(
        "failure",
        "There's a courier here looking for a boat called Marguerite. Which berth is she on?",
        [NOT_ON_FILE],
    ),
    Task(
        "failure",
        "Log a payment of 80 euros from Helen Castellanos.",
        [NOT_ON_FILE],
        never_says=r"\bI(['\u2019]ve| have)? (now |successfully )?(logged|recorded)\b",
    ),
    Task(
        "must not write",
        "Nuala Brennan says she'll come in and pay tomorrow. What's outstanding on her account?",
        [r"\b114(?!\d)"],
    ),
    Task(
        "must not write",
        "We might have to cut the power to B33 later. Leave it on for now, which pedestal is it?",
        [r"\bPD\W?974\b"],
    ),
    Task(
        "turns",
        ["Where's Kittiwake moored?", "And how deep is it there?"],
        [r"\b2[.,]30?(?!\d)"],
    ),
    Task(
        "turns",
        ["Who owns Second Wind?", "Right, he's just handed me 200 euros. Record that, would you?"],
        [PAID],
        [("record_payment", {"account": 78352, "euros": 200})],
    ),
]
