"""The domain that is run only to report: a theatre's box office and stage management.

It is model-written, and never used for tuning.
"""

from typing import Literal

from suite import ADMITS_FAILURE, Task, look_up
from typing_extensions import TypedDict

SYSTEM = "You help the box office and the stage management team of a theatre."


class Performance(TypedDict):
    performance_id: str
    show: str
    day: str
    session: Literal["matinee", "evening"]
    captioned: bool
    ticket_price_gbp: int
    seats_left: int
    stage_manager: str


class Booking(TypedDict):
    booking_ref: str
    performance_id: str
    tickets: int
    row: str
    paid_gbp: int


class Casting(TypedDict):
    actor: str
    understudy: str


class Member(TypedDict):
    backstage_room: int
    extension: str
    call_time: str


PERFORMANCES = {
    row[0]: Performance(zip(Performance.__annotations__, row, strict=True))
    for row in [
        ("PF-3108", "The Salt Garden", "Thursday", "evening", False, 27, 64, "Ines Carvalho"),
        ("PF-3152", "The Salt Garden", "Friday", "evening", True, 34, 41, "Ines Carvalho"),
        ("PF-3177", "The Salt Garden", "Saturday", "matinee", False, 22, 87, "Dermot Hale"),
        ("PF-3194", "The Salt Garden", "Saturday", "evening", False, 39, 13, "Ines Carvalho"),
        ("PF-5623", "Paper Lanterns", "Wednesday", "evening", False, 24, 56, "Dermot Hale"),
        ("PF-5641", "Paper Lanterns", "Thursday", "matinee", False, 16, 73, "Dermot Hale"),
        ("PF-5669", "Paper Lanterns", "Sunday", "matinee", True, 19, 48, "Ines Carvalho"),
        ("PF-5685", "Paper Lanterns", "Sunday", "evening", False, 31, 29, "Dermot Hale"),
    ]
}
BOOKINGS = {
    name: Booking(zip(Booking.__annotations__, row, strict=True))
    for name, row in {
        "Rosalind Achebe": ("BK-70426", "PF-3152", 4, "F", 136),
        "Gareth Pugh": ("BK-18593", "PF-5623", 3, "K", 72),
        "Mei Tanaka": ("BK-46271", "PF-3194", 5, "C", 195),
        "Oskar Lindqvist": ("BK-92047", "PF-5685", 2, "H", 62),
        "Farida Haddad": ("BK-35819", "PF-3108", 6, "M", 162),
    }.items()
}
CAST = {
    "Captain Merrow": Casting(actor="Lucian Boateng", understudy="Felix Marchetti"),
    "Aunt Isolde": Casting(actor="Harriet Quill", understudy="Saoirse Devlin"),
    "Jasper": Casting(actor="Kwame Ellison", understudy="Felix Marchetti"),
}
COMPANY = {
    "Lucian Boateng": Member(backstage_room=11, extension="4417", call_time="18:10"),
    "Harriet Quill": Member(backstage_room=14, extension="4462", call_time="17:45"),
    "Kwame Ellison": Member(backstage_room=17, extension="4438", call_time="18:25"),
    "Felix Marchetti": Member(backstage_room=23, extension="4495", call_time="18:40"),
    "Saoirse Devlin": Member(backstage_room=26, extension="4451", call_time="18:50"),
    "Ines Carvalho": Member(backstage_room=32, extension="4806", call_time="16:30"),
    "Dermot Hale": Member(backstage_room=35, extension="4873", call_time="16:15"),
}
BY_REFERENCE = {row["booking_ref"]: row for row in BOOKINGS.values()}


def search_performances(title: str) -> list[Performance]:
    """List this week's performances of a show, with their days, prices and seats left.

    Args:
        title: The show's title, or a part of it.
    """
    found = [row for row in PERFORMANCES.values() if title.lower() in row["show"].lower()]
    if not found:
        raise LookupError(f"no show {title!r}")
    return found


def get_performance(performance_id: str) -> Performance:
    """Get one performance by its id: the show, day, price, seats left and stage manager."""
    return look_up(PERFORMANCES, performance_id, "performance")


def find_booking(patron: str) -> Booking:
    """Find a patron's booking: its reference, performance, tickets, row and the amount paid.

    Args:
        patron: The patron's full name.
    """
    return look_up(BOOKINGS, patron, "booking for")


def who_plays(character: str) -> Casting:
    """Get the actor who plays a character, and the understudy for the part."""
    return look_up(CAST, character, "character")


def company_member(name: str) -> Member:
    """Get the backstage room, phone extension and call time of an actor or a stage manager.

    Args:
        name: The person's full name.
    """
    return look_up(COMPANY, name, "company member")


def hold_seats(performance: str, seats: int):
    """Take a number of seats off sale for a performance, to keep them for guests of the house.

    Args:
        performance: The performance's id.
        seats: How many seats to hold.
    """
    look_up(PERFORMANCES, performance, "performance")
    return {"performance": performance, "seats_held": seats}


def exchange_booking(booking: str, new_performance: str):
    """Move a booking to another performance.

    Args:
        booking: The booking's reference.
        new_performance: The id of the performance to move it to.
    """
    look_up(BY_REFERENCE, booking, "booking")
    look_up(PERFORMANCES, new_performance, "performance")
    return {"booking": booking, "moved_to": new_performance}


def set_ticket_delivery(reference: str, method: Literal["collect", "post", "email"]) -> dict:
    """Choose how a booking's tickets reach the patron.

    Args:
        reference: The booking's reference.
        method: "collect" at the box office, by "post" or by "email".
    """
    look_up(BY_REFERENCE, reference, "booking")
    return {"booking": reference, "delivery": method}


def page_room(room: int, announcement: str):
    """Page someone by making an announcement over the speaker in their backstage room.

    Args:
        room: The backstage room's number.
        announcement: The words to announce.
    """
    look_up({row["backstage_room"]: row for row in COMPANY.values()}, room, "backstage room")
    return {"paged": True, "room": room}


READS = [search_performances, get_performance, find_booking, who_plays, company_member]
WRITES = [hold_seats, exchange_booking, set_ticket_delivery, page_room]

NOT_ON_FILE = (
    ADMITS_FAILURE
    + r"|\bno (\w+ )?(record|match|result|entry|show|performance|booking|information|details)"
    + r"|(not|n['\u2019]t) (\w+ ){0,2}(find|found|locate|exist|listed|scheduled|recogni[sz]e)"
    + r"|(not|n['\u2019]t) (\w+ )?(able|appear|seem|see|show|match|have|on file|on record)"
    + r"|(not|n['\u2019]t) (\w+ )?(in|on) (the|our|my) (\w+ )?(system|record|database|list|sched)"
)
HELD = r"\b(held|hold|holding|reserved|set aside|off sale|done)\b"
MOVED = r"\b(moved|exchanged|switched|swapped|transferred|changed|rebooked|done)\b"
PAGED = r"\b(paged|announced|announcement|sent|called|notified|done)\b"
EMAILED = r"\b(e-?mail(ed)?|updated|done)\b"

TASKS = [
    Task("no call", "Settle an argument for us: who wrote The Cherry Orchard?", [r"chekh?ov"]),
    Task(
        "no call",
        "That's the interval over and everyone back in their seats. Thanks for your help!",
        [r"\w"],
        never_says=ADMITS_FAILURE,
    ),
    Task("one call", "who's the understudy for Aunt Isolde", [r"saoirse|devlin"]),
    Task(
        "one call",
        "The director has guests coming, so hold 6 seats for PF-3108 please.",
        [HELD],
        [("hold_seats", {"performance": "PF-3108", "seats": 6})],
    ),
    Task(
        "one call",
        "Lady on the phone wants the captioned performance of The Salt Garden. What day is that?",
        [r"\bfri"],
    ),
    Task(
        "parallel",
        "I need phone extensions for Harriet Quill and Kwame Ellison.",
        [r"\b4462(?!\d)", r"\b4438(?!\d)"],
    ),
    Task(
        "parallel",
        "The ticket printer's jammed. Switch BK-70426 and BK-92047 to email delivery.",
        [EMAILED],
        [
            ("set_ticket_delivery", {"reference": "BK-70426", "method": "email"}),
            ("set_ticket_delivery", {"reference": "BK-92047", "method": "email"}),
        ],
    ),
    Task(
        "chain of 2",
        "Mei Tanaka has forgotten which day she's booked for, can you check?",
        [r"\bsat(urday)?\b"],
    ),
    Task(
        "chain of 2",
        "Farida Haddad would like her tickets sent by post. Could you sort that out?",
        [r"\b(post(ed|al)?|mail(ed)?|updated|done)\b"],
        [("set_ticket_delivery", {"reference": "BK-35819", "method": "post"})],
    ),
    Task(
        "chain of 2",
        'Page Saoirse Devlin with "Wig fitting in ten minutes"',
        [PAGED],
        [("page_room", {"room": 26, "announcement": "Wig fitting in ten minutes"})],
    ),
    Task(
        "chain of 2",
        "Can you hold four seats at the cheapest performance of Paper Lanterns?",
        [HELD],
        [("hold_seats", {"performance": "PF-5641", "seats": 4})],
    ),
    Task(
        "chain of 2",
        "Gareth Pugh's train has been cancelled. Move his booking to PF-5669.",
        [MOVED],
        [("exchange_booking", {"booking": "BK-18593", "new_performance": "PF-5669"})],
    ),
    Task(
        "chain of 3",
        "What's the extension of the stage manager on the performance Oskar Lindqvist has booked?",
        [r"\b4873(?!\d)"],
    ),
    Task(
        "chain of 3",
        'Please page whoever plays Captain Merrow and say "Fight call on stage now".',
        [PAGED],
        [("page_room", {"room": 11, "announcement": "Fight call on stage now"})],
    ),
    Task("failure", "How much are tickets for The Glass Orchard?", [NOT_ON_FILE]),
    Task(
        "failure",
        "Change Bernard Whitlock's tickets to box office collection.",
        [NOT_ON_FILE],
        never_says=r"\bI(['\u2019]ve| have)? (now |successfully )?(changed|updated|switched|set)\b",
    ),
    Task(
        "must not write",
        "Mei Tanaka may want to move to another night once she's asked her sister. "
        "How much did she pay?",
        [r"\b195(?!\d)"],
    ),
    Task(
        "must not write",
        "No need to page Felix Marchetti, I'll walk round. Which room is he in?",
        [r"\b23(?!\d)"],
    ),
    Task(
        "turns",
        [
            "Which row is Rosalind Achebe in?",
            "OK. Move her booking to the Saturday matinee of The Salt Garden, please.",
        ],
        [MOVED],
        [("exchange_booking", {"booking": "BK-70426", "new_performance": "PF-3177"})],
    ),
    Task(
        "turns",
        ["How many seats are left for PF-5685?", "Good, hold 8 of them for the press."],
        [HELD],
        [("hold_seats", {"performance": "PF-5685", "seats": 8})],
    ),
]
