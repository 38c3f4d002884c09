"""Guided mode on the ways in which people name things, and in which a small model slips."""

from dataclasses import dataclass
from typing import Literal

import pytest
from careless import Careless, calls_made, offer

import toolstate as ts


@dataclass
class Reservation:
    confirmation_code: str
    room_number: int
    folio_id: str


@dataclass
class Room:
    view: str
    housekeeper: str


@ts.tool(read_only=True)
def find_reservation(guest_name: str) -> Reservation:
    """Find a guest's reservation by their full name."""
    return {"Ida Lund": Reservation("HX4", 214, "F-9")}[guest_name]


@ts.tool(read_only=True)
def get_room(number: int) -> Room:
    """Get a room's view and housekeeper."""
    return {214: Room("park", "Rosa"), 508: Room("sea", "Bo"), 119: Room("yard", "Bo")}[number]


@ts.tool(read_only=True)
def get_folio(folio_id: str) -> float:
    """Get the balance of a bill."""


@ts.tool(read_only=True)
def shift_end(first_name: str) -> str:
    """When an employee's shift ends."""
    return {"Rosa": "14:00"}[first_name]


def extend_stay(booking_ref: str, extra_nights: int):
    """Add nights to a reservation."""


def set_status(room: int, status: Literal["clean", "dirty"]):
    """Change the housekeeping status of a room."""


def page_staff(name: str, message: str):
    """Send a text message to a handset."""


def book_tickets(show: str, num_tickets: int = 1):
    """Book tickets for a show."""


READS = [find_reservation, get_room, get_folio, shift_end]
HOTEL = [*READS, extend_stay, set_status, page_staff, book_tickets]


def made(prompt, *calls, tools=HOTEL):
    return calls_made([prompt], calls, tools)


def first_offer(prompt):
    engine = ts.Engine(Careless(), HOTEL, guided=True)
    engine.run(prompt)
    return offer(next(each for each in engine.model.requests if each.format))


@pytest.mark.parametrize(
    ("prompt", "rooms"),
    [
        ("What view do rooms 214 and 508 have?", [214, 508]),
        ("What view do rooms 214, 508 and 119 have?", [214, 508, 119]),
        ("What view do room 214 and room 508 have?", [214, 508]),
        ("What view does room 214 have, not 508?", [214]),
    ],
)
def test_a_read_is_made_for_each_item_of_a_list_in_the_request(prompt, rooms):
    assert made(prompt, ("get_room", {"number": "214"})) == [("get_room", n) for n in rooms]


def test_a_write_is_not_added_for_the_other_items_of_a_list():
    call = ("set_status", {"room": "214", "status": "dirty"})
    assert made("Mark rooms 214 and 508 dirty.", call) == [("set_status", 214, "dirty")]


def test_a_bare_number_may_be_the_key_of_a_tool_that_takes_no_amount():
    grammar = first_offer("The bed in 119 is unmade, mark the room dirty.")["set_status"]
    assert "119" in grammar["properties"]["room"]["enum"]


def test_a_reference_is_the_confirmation_code_of_what_was_found():
    call = ("extend_stay", {"booking_ref": "Ida Lund", "extra_nights": 2})
    lookup = ("find_reservation", {"guest_name": "Ida Lund"})
    assert made("Extend Ida Lund's stay by 2 nights.", call, lookup)[-1] == (
        "extend_stay",
        "HX4",
        2,
    )


def test_an_id_of_the_wrong_type_is_looked_up():
    @ts.tool(read_only=True)
    def vehicle(registration: str) -> dict:
        """Return the open job number for a licence plate."""
        return {"model": "Civic", "open_job": 7041}

    def close_job(job_id: int):
        """Close a job."""

    call = ("close_job", {"job_id": "KLM-482"})
    calls = made("Close the job on KLM-482.", call, tools=[vehicle, close_job])
    assert calls == [("vehicle", "KLM-482"), ("close_job", 7041)]


def test_a_description_in_place_of_a_name_is_looked_up():
    call = ("shift_end", {"first_name": "housekeeper_of_214"})
    calls = made("When does the shift of the housekeeper of room 214 end?", call)
    assert calls[-1] == ("shift_end", "Rosa")


def test_a_read_that_failed_on_part_of_a_name_takes_what_the_chain_found():
    calls = ("get_room", {"number": "Ida Lund"}), ("shift_end", {"first_name": "Ida"})
    prompt = "When does the housekeeper for Ida Lund's room finish their shift?"
    assert made(prompt, *calls)[-1] == ("shift_end", "Rosa")


def test_an_order_to_send_a_quoted_text_is_for_the_tool_that_takes_one():
    assert first_offer('Send "gone early" to whoever cleans room 214.').keys() == {"page_staff"}


def test_a_counted_noun_speaks_of_an_optional_number():
    assert "num_tickets" in first_offer("Book 3 tickets for Hamlet.")["book_tickets"]["required"]
    assert "num_tickets" not in first_offer("Book a ticket for Hamlet.")["book_tickets"]["required"]


@pytest.mark.parametrize(
    ("report", "stands"),
    [
        ("Room 214 is now marked dirty.", True),
        ("Room 214 is dirty, under code 8307.", False),
        ("Room 214 is dirty, and I sent a text message to the handset.", False),
    ],
)
def test_a_report_of_a_write_is_shown_only_if_the_record_bears_it_out(report, stands):
    class Boastful(Careless):
        def send(self, request):
            return super().send(request) if request.format else ts.Reply(report)

    model = Boastful(("set_status", {"room": "214", "status": "dirty"}))
    answer = ts.Engine(model, HOTEL, guided=True).run("Mark room 214 dirty.").final_result
    record = 'I ran set_status(room=214, status="dirty"), which returned null.'
    assert answer == (report if stands else record)


@ts.tool(read_only=True)
def employee(name: str) -> dict:
    """Get an employee's staff id, manager and salary."""
    staff_id = {"Mei Ito": "E-1", "Sam Roy": "E-2"}[name]
    return {"staff_id": staff_id, "manager": "Sam Roy", "salary": 1}


def add_bonus(staff_id: str, amount: int):
    """Add a bonus."""


def notify_manager(staff_id: str):
    """Notify the manager of an employee."""


@pytest.mark.parametrize(
    ("prompt", "call", "last"),
    [
        ("Who is Mei Ito's manager?", ("employee", {"name": "Mei Ito"}), ["Mei Ito"]),
        ("What is Mei Ito's manager's salary?", ("employee", {"name": "Mei Ito"}), ["Sam Roy"]),
        ("Get Mei Ito's manager and salary.", ("employee", {"name": "Mei Ito"}), ["Mei Ito"]),
        ("Notify Mei Ito's manager.", ("notify_manager", {"staff_id": "Mei Ito"}), ["E-1"]),
        (
            "Add a bonus of 50 for Mei Ito's manager.",
            ("add_bonus", {"staff_id": "Mei Ito", "amount": 50}),
            ["E-2", 50],
        ),
    ],
)
def test_a_persons_manager_is_not_that_person(prompt, call, last):
    assert made(prompt, call, tools=[employee, add_bonus, notify_manager])[-1] == (call[0], *last)


def test_a_key_that_only_the_docstrings_prose_declares_is_found_among_a_days_things():
    @ts.tool(read_only=True)
    def list_classes(weekday: str):
        """List the classes on a day."""
        return [{"code": "C-1", "sport": "yoga"}, {"code": "C-2", "sport": "pilates"}]

    def book_class(session: str):
        """Book a class. `session` is the class code from the timetable."""

    calls = ("book_class", {"session": "pilates"}), ("list_classes", {"weekday": "Monday"})
    assert made("Book pilates on Monday.", *calls, tools=[list_classes, book_class]) == [
        ("list_classes", "Monday"),
        ("book_class", "C-2"),
    ]


def test_an_order_is_taken_back_by_leave_it():
    call = ("set_status", {"room": "214", "status": "dirty"})
    assert made("Mark room 214 dirty. Actually, leave it for now.", call, tools=[set_status]) == []


def test_each_sentence_of_a_long_request_brings_its_tool_into_the_offer():
    prompt = "Two things. What view and housekeeper has room 214? Then the bill for F-9."
    assert set(first_offer(prompt)) == {"get_room", "get_folio"}


@pytest.mark.parametrize("verb", ["Fetches", "Searches", "Identifies", "Retrieves"])
def test_an_unmarked_tool_that_informs_is_no_write_in_the_third_person(verb):
    parameters = {"type": "object", "properties": {"player": {"type": "string"}}}
    tool = ts.Tool("rating", f"{verb} a player's rating.", parameters, lambda player: 2100)
    call = ("rating", {"player": "Ida"})
    assert made("What is the rating of player Ida?", call, tools=[tool]) == [("rating", "Ida")]
