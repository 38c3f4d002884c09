"""Guided mode tells a value that the user gave from one that it must look up."""

from typing import Annotated, Literal, TypedDict

import pytest
from believer import Believer, calls_of, writes_of

import toolstate as ts


class Boat(TypedDict):
    name: str
    berth_code: str


@ts.tool(read_only=True)
def find_boat(name: str) -> Boat:
    """Find a boat."""
    return {"name": name, "berth_code": {"Grey Heron": "C27"}[name]}


@ts.tool(read_only=True)
def list_boats(kind: Literal["yacht", "barge"]) -> list[Boat]:
    """List the boats of a kind."""
    return [{"name": "Tern", "berth_code": "D4"}]


@ts.tool(read_only=True)
def weather(town: str) -> str:
    """Get the weather."""
    return "Calm"


def close(berth: Annotated[str, ts.Id("berth")]):
    """Close a berth."""


def charge(berth: Annotated[str, ts.Id("berth")], euros: float):
    """Charge a berth."""


def run_of(prompt, call, *beliefs, **more):
    model = Believer(*beliefs, calls=[call], **more)
    tools = [weather, list_boats, find_boat, close, charge]
    return ts.Engine(model, tools, guided=True).run(prompt)


def test_a_code_that_was_copied_with_its_label_is_not_looked_up():
    run = run_of("Close berth B9.", {"berth": "berth B9"}, "close")
    assert calls_of(run) == [("close", "B9")]


def test_an_id_comes_from_the_read_that_declares_it_and_can_be_called():
    run = run_of("Close where the Grey Heron lies.", {}, "close", "weather", words=["Grey Heron"])
    assert calls_of(run) == [("find_boat", "Grey Heron"), ("close", "C27")]


@pytest.mark.parametrize(("said", "euros"), [("12.50", 12.5), ("40", 40)])
def test_a_number_may_be_drafted_as_a_number(said, euros):
    run = run_of(f"Charge berth B9 {said} euros.", {"berth": "B9", "euros": euros}, "charge")
    assert writes_of(run) == [("charge", "B9", euros)]


def test_a_drafted_number_that_the_user_never_gave_is_not_written():
    run = run_of("Charge berth B9 40 euros.", {"berth": "B9", "euros": 400}, "charge")
    assert (run.writes, run.pending) == ([], [])


def test_a_question_is_answered_though_the_order_beside_it_cannot_be_done():
    clauses = [("do", "Charge berth"), ("ask", "What is")]
    prompt, call = (
        "Charge berth B9. What is the weather in Cowes?",
        {"berth": "B9", "town": "Cowes"},
    )
    run = run_of(prompt, call, "charge", "weather", clauses=clauses)
    assert calls_of(run) == [("weather", "Cowes")] and "euros" in run.final_result


@pytest.mark.parametrize("words", ["Heron", "Grey Heron boat"])
def test_a_name_that_finds_nothing_is_tried_whole_and_without_its_kind(words):
    run = run_of("Close where the Grey Heron boat lies.", {}, "close", words=[words])
    assert writes_of(run) == [("close", "C27")]


def test_a_limit_is_compared_with_a_field_that_holds_a_number():
    boat = ts.tool(lambda: {"model": "Sloop", "metres": 12}, name="boat", read_only=True)
    clauses = [("if", "If the"), ("do", "close berth")]
    model = Believer("more than", calls=[{"berth": "B9", "limit": "10"}], clauses=clauses)
    run = ts.Engine(model, [boat, close], guided=True).run("If the boat is over 10, close berth B9")
    assert writes_of(run) == [("close", "B9")]


def test_a_records_name_may_stand_for_its_owner_and_the_write_is_shown():
    @ts.tool(read_only=True)
    def address_of(name: str) -> str:
        """Find the address of a member."""
        raise LookupError(name)

    @ts.tool(read_only=True)
    def search(boat: str = "", port: str = ""):
        """Search the boats."""
        return [{"berth": "00012", "boat": "Tern", "owner": "ida@example.org"}] * (boat == "Tern")

    def invite(address: str):
        """Invite a member."""

    model = Believer("invite", ("address", "address"), calls=[{"address": "Tern"}])
    run = ts.Engine(model, [address_of, search, invite, close], guided=True).run(
        "Invite whoever owns Tern"
    )
    [pending] = run.pending
    assert pending.note == 'I took "Tern" to mean ida@example.org.'


def returning(record):
    return ts.tool(lambda name: record if name == "Ida" else [], name="find", read_only=True)


@pytest.mark.parametrize("other", [{"berth_since": "2030-03-01"}, {"berth_fee": "40.50"}])
def test_a_field_is_not_taken_for_an_id_by_its_name_alone(other):
    model = Believer("place", words=["Ida"])
    engine = ts.Engine(model, [returning(other | {"place": "B9"}), close], guided=True)
    assert writes_of(engine.run("Close where Ida lies")) == [("close", "B9")]


def text(to: str):
    """Text a mobile."""


def test_a_phone_number_may_be_all_digits():
    model = Believer(("to", "address"), "mobile", calls=[{"to": "Ida"}])
    find = returning({"email": "ida@example.org", "mobile": "07700900123"})
    run = ts.Engine(model, [find, text], guided=True).run("Text Ida")
    assert writes_of(run) == [("text", "07700900123")]


def test_a_labelled_code_that_leads_to_no_address_ends_the_search():
    owner = ts.tool(lambda berth: [], name="owner_of", read_only=True)
    model = Believer(("to", "address"), calls=[{"to": "berth C27", "answer": "berth C27"}])
    run = ts.Engine(model, [owner, text], guided=True).run("Text berth C27")
    assert (run.writes, "found nothing" in run.final_result) == ([], True)


def enrolling(**call):
    def enrol(name: str, coach: str = "", email: str = ""):
        """Enrol a member."""

    roles = ("name", "person"), ("coach", "address"), ("email", "address")
    model = Believer("enrol", *roles, calls=[call])
    return ts.Engine(model, [returning({"email": "ida@example.org"}), enrol], guided=True)


def test_an_optional_address_that_only_repeats_a_name_does_not_stop_the_write():
    run = enrolling(name="Tom Fox", email="Tom Fox").run("Enrol Tom Fox")
    assert writes_of(run) == [("enrol", "Tom Fox")]


def test_an_address_that_the_model_gives_to_two_parameters_is_shown_first():
    engine = enrolling(name="Tom", coach="tom@example.org", email="tom@example.org")
    [pending] = engine.run("Enrol Tom (tom@example.org) with Ida").pending
    assert pending.note == '"tom@example.org" could also be the email.'
