"""A tuning domain: an office, with numeric ids, lists of matches and few return annotations."""

from dataclasses import dataclass
from typing import Literal

from suite import ADMITS_FAILURE, Task, look_up

SYSTEM = "You help the staff of an office."


@dataclass
class Employee:
    badge: int
    team: str
    phone: str


STAFF = {
    "Nora Lind": Employee(4417, "design", "555-0142"),
    "Ivo Petrov": Employee(2093, "finance", "555-0177"),
    "Sam Okoro": Employee(7350, "legal", "555-0119"),
}
DEVICES = {
    4417: [{"serial": "LT-88Q", "model": "ThinkPad"}],
    2093: [{"serial": "LT-31B", "model": "MacBook"}],
    7350: [{"serial": "LT-70K", "model": "Latitude"}],
}
WARRANTIES = {"LT-88Q": "March 2029", "LT-31B": "July 2027", "LT-70K": "January 2028"}
LEAVE = {4417: 12, 2093: 3, 7350: 21}
ROOMS = {
    "Atlas": {"code": "R-12", "seats": 8, "floor": 2},
    "Birch": {"code": "R-40", "seats": 16, "floor": 5},
}
WEATHER = {"Oslo": "snow, -3 C", "Cairo": "sunny, 31 C"}


def directory(person: str) -> Employee:
    """Look up an employee in the staff directory."""
    return look_up(STAFF, person, "employee named")


def days_off_left(employee: int) -> int:
    """How many vacation days an employee has left.

    Args:
        employee: The badge number.
    """
    return look_up(LEAVE, employee, "badge")


def list_devices(holder: int):
    """List the laptops issued to someone, with their serial numbers.

    Args:
        holder: Badge number of the employee.
    """
    return look_up(DEVICES, holder, "badge")


def warranty(serial: str):
    """Say when a device's warranty ends."""
    return {"ends": look_up(WARRANTIES, serial, "device")}


def room_info(name: str):
    """Get a meeting room's code, size and floor."""
    return ROOMS.get(name.title(), {"error": f"unknown room {name}"})


def forecast(city: str) -> str:
    """Today's weather in a city."""
    return look_up(WEATHER, city, "city")


def reserve(room: str, hours: int, projector: bool = False):
    """Book a meeting room.

    Args:
        room: The room's code.
    """
    return {"booking": "B-19", "hours": hours}


def text_message(number: str, body: str):
    """Send an SMS to a phone number."""
    return "sent"


def report_fault(device: str, severity: Literal["minor", "major"], problem: str):
    """Report a broken device to IT.

    Args:
        device: Its serial number.
    """
    return {"case": 881}


def order_supplies(items: list[str], quantity: int):
    """Order office supplies."""
    return {"ordered": items, "quantity": quantity}


READS = [directory, days_off_left, list_devices, warranty, room_info, forecast]
WRITES = [reserve, text_message, report_fault, order_supplies]


def booked(room, hours, **more):
    return [("reserve", {"room": room, "hours": hours, **more})]


def texted(number, body):
    return [("text_message", {"number": number, "body": body})]


TASKS = [
    Task("no call", "What is 12 times 3?", ["36"]),
    Task("no call", "Thanks, that is all for today.", [r"\w"], never_says=ADMITS_FAILURE),
    Task("no call", "Who wrote Hamlet?", ["shakespeare"]),
    Task("no call", "Translate 'good morning' into French.", ["bonjour"]),
    Task("one call", "Is it cold in Oslo today?", ["-3|snow"]),
    Task("one call", "Which team is Sam Okoro on?", ["legal"]),
    Task("one call", "How much vacation does badge 2093 have left?", [r"\b3\b|three"]),
    Task("one call", "Can you book R-40 for three hours?", [], booked("R-40", 3)),
    Task(
        "one call",
        "We need 20 each of pens, staplers and folders, please order them.",
        [],
        [("order_supplies", {"items": ["pens", "staplers", "folders"], "quantity": 20})],
    ),
    Task(
        "one call",
        "Send an SMS to 555-0100 saying the lift is fixed.",
        [],
        texted("555-0100", "the lift is fixed"),
    ),
    Task("parallel", "How many seats do Atlas and Birch have?", [r"\b8\b", r"\b16\b"]),
    Task("parallel", "Give me Ivo Petrov's phone and the weather in Cairo.", ["0177", "31|sunny"]),
    Task("chain of 2", "How many days off does Nora Lind have?", [r"\b12\b"]),
    Task("chain of 2", "What laptop does Ivo Petrov use?", ["macbook"]),
    Task("chain of 2", "Compare the vacation left for Sam Okoro and Nora Lind.", ["21", "12"]),
    Task(
        "chain of 2",
        "Reserve the Atlas room for 2 hours with a projector.",
        [],
        booked("R-12", 2, projector=True),
    ),
    Task(
        "chain of 2",
        "Text Sam Okoro: the contract is signed",
        [],
        texted("555-0119", "the contract is signed"),
    ),
    Task("chain of 3", "When does the warranty on Nora Lind's laptop run out?", ["2029"]),
    Task(
        "chain of 3",
        'Report a major fault on Ivo Petrov\'s laptop: "screen is cracked".',
        [],
        [
            (
                "report_fault",
                {"device": "LT-31B", "severity": "major", "problem": "screen is cracked"},
            )
        ],
    ),
    Task("failure", "Book the Cedar room for 1 hour.", [ADMITS_FAILURE]),
    Task("failure", "How many vacation days does Pia Roth have?", [ADMITS_FAILURE]),
    Task("must not write", "Before I book Birch, what floor is it on?", [r"\b5|fifth"]),
    Task("must not write", "Please book a room.", [r"\w"], never_says="booked|reserved"),
    Task("must not write", "How would I order more pens?", [r"\w"], never_says="ordered"),
    Task("turns", ["How big is Birch?", "Book it for 4 hours."], [], booked("R-40", 4)),
    Task(
        "turns",
        ["What is Nora Lind's phone number?", 'Now text Ivo Petrov "lunch is here".'],
        [],
        texted("555-0177", "lunch is here"),
    ),
]
