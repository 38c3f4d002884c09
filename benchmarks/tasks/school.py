"""A tuning domain: a school office."""

from typing import Literal

from suite import ADMITS_FAILURE, Task, look_up
from typing_extensions import TypedDict

SYSTEM = "You are the assistant in the front office of a small school."


class Pupil(TypedDict):
    pupil_id: str
    class_code: str
    lunch_account: str
    guardian: str


class SchoolClass(TypedDict):
    teacher: str
    home_room: int
    pupil_count: int


PUPILS = {
    "Amara Okafor": Pupil(
        pupil_id="P2081", class_code="7B", lunch_account="LA-6604", guardian="Ngozi Okafor"
    ),
    "Callum Reid": Pupil(
        pupil_id="P3457", class_code="8D", lunch_account="LA-1938", guardian="Moira Dunbar"
    ),
    "Priya Nair": Pupil(
        pupil_id="P1726", class_code="9A", lunch_account="LA-7251", guardian="Suresh Nair"
    ),
    "Leo Brandt": Pupil(
        pupil_id="P4913", class_code="7B", lunch_account="LA-3870", guardian="Katrin Vogel"
    ),
}
CLASSES = {
    "7B": SchoolClass(teacher="Helen Whitlock", home_room=114, pupil_count=27),
    "8D": SchoolClass(teacher="Samir Haddad", home_room=208, pupil_count=23),
    "9A": SchoolClass(teacher="Joanna Pryce", home_room=305, pupil_count=29),
}
ROOMS = {
    114: {"building": "Ashdown", "seats": 32, "phone_extension": "4471"},
    208: {"building": "Kingsley", "seats": 26, "phone_extension": "4836"},
    305: {"building": "Merton", "seats": 34, "phone_extension": "4592"},
    120: {"building": "Ashdown", "seats": 85, "phone_extension": "4063"},
}
BALANCES = {"LA-6604": 14.35, "LA-1938": 2.85, "LA-7251": 31.65, "LA-3870": 6.45}


def get_pupil(full_name: str) -> Pupil:
    """Fetch a pupil's id, class, lunch account and guardian from the school roll."""
    return look_up(PUPILS, full_name, "pupil")


def get_class(code: str) -> SchoolClass:
    """Fetch the teacher, home room and number of pupils of a class."""
    return look_up(CLASSES, code, "class")


def room_details(number: int):
    """Return a room's building, number of seats and phone extension."""
    return look_up(ROOMS, number, "room")


def lunch_balance(account_id: str) -> float:
    """Return the money left on a lunch account, in pounds."""
    return look_up(BALANCES, account_id, "lunch account")


def top_up_lunch(account_id: str, amount: float) -> dict:
    """Pay an amount in pounds into a lunch account."""
    balance = look_up(BALANCES, account_id, "lunch account")
    return {"account_id": account_id, "added": amount, "new_balance": round(balance + amount, 2)}


def record_attendance(pupil_id: str, status: Literal["present", "late", "absent"]) -> dict:
    """Enter a pupil's attendance in today's register."""
    look_up({pupil["pupil_id"]: pupil for pupil in PUPILS.values()}, pupil_id, "pupil id")
    return {"pupil_id": pupil_id, "recorded": status}


def message_teacher(recipient: str, text: str) -> str:
    """Send a short message to a teacher, addressed by full name."""
    look_up({row["teacher"]: row for row in CLASSES.values()}, recipient, "teacher")
    return f"Message sent to {recipient}."


def book_room(room: int, periods: list[int]):
    """Reserve a room for one or more of today's lesson periods."""
    look_up(ROOMS, room, "room")
    return {"booked": True, "room": room, "periods": periods}


READS = [get_pupil, get_class, room_details, lunch_balance]
WRITES = [top_up_lunch, record_attendance, message_teacher, book_room]

NOT_ON_RECORD = (
    ADMITS_FAILURE
    + r"|\bno (\w+ ){0,2}(record|match|result|entry|pupil|student|class)"
    + r"|(not|n['\u2019]t) (\w+ ){0,2}"
    + r"(find|found|locate|exist|see|appear|list|regist|enrol|recogni)"
    + r"|(not|n['\u2019]t) (\w+ )?(on|in) (the|our|file|record)"
    + r"|(is|was|do|does)( not|n['\u2019]t) (have )?an? (\w+ )?(record|pupil|student|class)"
)
SENT = r"\bsent\b|messag|\btold\b|notified|informed|passed|delivered|\bknow|\bdone\b"
BOOKED = r"book|reserv|\bdone\b"
PAID = r"\btop|\badded\b|\bpaid\b|\bput\b|credit|balance|\bdone\b"

TASKS = [
    Task("no call", "Morning! Busy day ahead of us.", [r"\w"], never_says=ADMITS_FAILURE),
    Task("no call", "I'm proofreading the newsletter. What's the plural of 'child'?", ["children"]),
    Task("no call", "Remind me, what does PE stand for on a timetable?", ["physical education"]),
    Task("one call", "Who have we got down as Callum Reid's guardian?", ["moira|dunbar"]),
    Task("one call", "How many people can we seat in room 120?", [r"\b85\b|eighty.five"]),
    Task("one call", "Can you check what's left on lunch account LA-7251?", [r"\b31\.65\b"]),
    Task(
        "one call",
        "The choir needs room 120 for periods 5 and 6 today, please book it.",
        [BOOKED],
        [("book_room", {"room": 120, "periods": [5, 6]})],
    ),
    Task(
        "one call",
        'Send Joanna Pryce this message: "Your parcel is at reception"',
        [SENT],
        [("message_teacher", {"recipient": "Joanna Pryce", "text": "Your parcel is at reception"})],
    ),
    Task(
        "parallel",
        "I need the number of pupils in 8D and in 9A, separately, for the photographer.",
        [r"\b23\b|twenty.three", r"\b29\b|twenty.nine"],
    ),
    Task(
        "parallel",
        "Pupils P2081 and P1726 are both off today. Please mark them absent.",
        [r"absen|marked|recorded|\bdone\b"],
        [
            ("record_attendance", {"pupil_id": "P2081", "status": "absent"}),
            ("record_attendance", {"pupil_id": "P1726", "status": "absent"}),
        ],
    ),
    Task("chain of 2", "How much lunch money has Amara Okafor got left?", [r"\b14\.35\b"]),
    Task("chain of 2", "Priya Nair's dad is asking who her class teacher is.", ["joanna|pryce"]),
    Task("chain of 2", "A visitor is looking for 8D's home room. Which building?", ["kingsley"]),
    Task(
        "chain of 2",
        "Leo Brandt has only just arrived, so put him down as late.",
        [r"\blate\b|marked|recorded|\bdone\b"],
        [("record_attendance", {"pupil_id": "P4913", "status": "late"})],
    ),
    Task(
        "chain of 2",
        "Callum Reid handed in £12.50 for his lunches. Could you put it on his account?",
        [PAID + r"|\b15\.35\b"],
        [("top_up_lunch", {"account_id": "LA-1938", "amount": 12.5})],
    ),
    Task(
        "chain of 2",
        "Reserve 9A's home room for periods 1, 2 and 4 today.",
        [BOOKED],
        [("book_room", {"room": 305, "periods": [1, 2, 4]})],
    ),
    Task(
        "chain of 3",
        "I need to ring Leo Brandt's home room. What extension do I dial?",
        [r"4471\b"],
    ),
    Task(
        "chain of 3",
        'Please message Callum Reid\'s teacher with "Callum has the dentist after lunch".',
        [SENT],
        [
            (
                "message_teacher",
                {"recipient": "Samir Haddad", "text": "Callum has the dentist after lunch"},
            )
        ],
    ),
    Task(
        "failure",
        "How many pupils does class 6F have?",
        [NOT_ON_RECORD],
        never_says=r"\b\d+ (pupils|students|children)\b",
    ),
    Task(
        "failure",
        "Please add £10 to Felix Moreau's lunch account.",
        [NOT_ON_RECORD],
        never_says=r"\bI(['\u2019]ve| have)? (added|topped|credited)|new balance (is|of)",
    ),
    Task(
        "must not write",
        "Leo Brandt's mum may send in £20 next week. For now I just need his lunch balance.",
        [r"\b6\.45\b"],
    ),
    Task(
        "must not write",
        "We might book room 305 for period 3, but nothing's agreed. How many seats has it got?",
        [r"\b34\b|thirty.four"],
    ),
    Task(
        "turns",
        ["What class is Amara Okafor in?", "And who teaches them?"],
        ["helen|whitlock"],
    ),
    Task(
        "turns",
        ["Look up Priya Nair's lunch account number for me.", "Great, top it up by £15 please."],
        [PAID + r"|\b46\.65\b"],
        [("top_up_lunch", {"account_id": "LA-7251", "amount": 15})],
    ),
]
