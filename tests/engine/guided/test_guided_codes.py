"""Guided mode where things go by short codes and plain numbers, and the talk is casual."""

from dataclasses import dataclass

import pytest
from careless import calls_made

import toolstate as ts


@dataclass
class Player:
    team_code: str
    wallet_id: str
    kit_locker: int


@dataclass
class Team:
    coach: str
    home_pitch: int


@ts.tool(read_only=True)
def get_player(full_name: str) -> Player:
    """Fetch a player's team and wallet."""
    return {"Ida Lund": Player("4B", "W-7", 31)}[full_name]


@ts.tool(read_only=True)
def get_team(code: str) -> Team:
    """Fetch the coach and home pitch of a team."""
    return {"4B": Team("Bo Ek", 12), "6C": Team("Al Roy", 15)}[code]


@ts.tool(read_only=True)
def pitch_details(number: int):
    """Return the surface of a pitch."""


@ts.tool(read_only=True)
def search_web(query: str):
    """Search the internet."""


def book_pitch(pitch: int, slots: list[int]):
    """Reserve a pitch."""


def top_up(wallet_id: str, amount: float):
    """Pay into a wallet."""


def set_heating(degrees: int):
    """Set the heating."""


def open_locker(locker: int, minutes: int):
    """Unlock a locker for a time."""


CLUB = [get_player, get_team, pitch_details, book_pitch, top_up, set_heating, open_locker]


def made(turns, *calls, tools=CLUB):
    return calls_made(turns, calls, tools, system="You are a club's clerk.")


@pytest.mark.parametrize(("team", "pitch"), [("4B", 12), ("6C", 15)])
@pytest.mark.parametrize("whole", [True, False])
def test_a_numbered_thing_is_looked_up_through_its_owner(team, pitch, whole):
    written = {"pitch": team if whole else int(team[0]), "slots": [2]}
    calls = ("book_pitch", written), ("get_team", {"code": team})
    assert made([f"Reserve {team}'s home pitch for slot 2."], *calls) == [
        ("get_team", team),
        ("book_pitch", pitch, [2]),
    ]


@pytest.mark.parametrize("code", ["4B", "4-B", "4C's room", "4C2"])
def test_the_digits_of_a_code_are_no_amount(code):
    assert made([f"Set the heating for {code}."], ("set_heating", {"degrees": 4})) == []


@pytest.mark.parametrize("said", ["21C", "21°C", "21 degrees", "Twenty-one"])
def test_a_number_with_its_unit_is_an_amount(said):
    call = ("set_heating", {"degrees": 21})
    assert made([f"Set the heating to {said}."], call) == [("set_heating", 21)]


def test_the_number_of_one_parameter_is_not_the_key_of_another():
    call = ("book_pitch", {"pitch": 3, "slots": [3]})
    assert made(["Book a pitch for slot 3."], call) == []
    assert made(["Book pitch 3 for slot 3."], call) == [("book_pitch", 3, [3])]


@pytest.mark.parametrize("opening", ["Great,", "Perfect!", "Oh, lovely.", "Good morning!"])
def test_a_pleasantry_is_not_a_name(opening):
    calls = ("get_player", {"full_name": "Ida Lund"}), ("top_up", {"wallet_id": "", "amount": 5})
    turns = ["Which wallet has Ida Lund?", f"{opening} Top it up by 5 please."]
    assert made(turns, *calls) == [("top_up", "W-7", 5)]


def test_a_follow_up_takes_the_field_that_fits_best_and_not_the_newest():
    calls = ("get_player", {"full_name": "Ida Lund"}), ("get_team", {"code": "Ida Lund"})
    turns = ["What team is Ida Lund in?", "And who coaches them?"]
    assert made(turns, *calls) == [("get_team", "4B")]


def test_a_general_question_that_the_model_cannot_answer_gets_only_a_search():
    turns, call = ["What does VAR stand for?"], ("search_web", {"query": "VAR"})
    assert made(turns, ("get_player", {"full_name": "VAR"})) == []
    assert made(turns, call, tools=[*CLUB, search_web]) == [("search_web", "VAR")]


def test_a_numbered_thing_that_only_a_result_gives_is_looked_up():
    calls = (
        ("open_locker", {"locker": "Ida Lund", "minutes": 5}),
        ("get_player", {"full_name": "Ida Lund"}),
    )
    assert made(["Open Ida Lund's locker for 5 minutes."], *calls)[-1] == ("open_locker", 31, 5)


@pytest.mark.parametrize(
    ("prompt", "call"),
    [
        ("Set the heating higher.", ("set_heating", {"degrees": 1})),
        ("Set the heating a bit higher.", ("set_heating", {"degrees": 1})),
        ("Book a pitch for slot 2.", ("book_pitch", {"pitch": 1, "slots": [2]})),
        ("Open a locker for 5 minutes.", ("open_locker", {"locker": 1, "minutes": 5})),
    ],
)
def test_an_article_that_counts_nothing_is_not_the_number_one(prompt, call):
    assert made([prompt], call) == []


@pytest.mark.parametrize(("locker", "time", "minutes"), [(1, "5 minutes", 5), (7, "a minute", 1)])
def test_an_article_may_count_and_a_thing_may_be_number_one(locker, time, minutes):
    call = ("open_locker", {"locker": locker, "minutes": minutes})
    assert made([f"Open locker {locker} for {time}."], call) == [("open_locker", locker, minutes)]


def test_a_surname_that_is_another_tools_word_is_not_dropped():
    call = ("get_player", {"full_name": "Al Pitch"})
    assert made(["Which wallet has the player Al Pitch?"], call) == [("get_player", "Al Pitch")]


@pytest.mark.parametrize("pitch", [1, 7])
def test_a_write_takes_no_number_from_an_earlier_turn_that_it_does_not_point_at(pitch):
    turns = [f"What surface has pitch {pitch}?", "Book a pitch for slot 2."]
    calls = ("pitch_details", {"number": pitch}), ("book_pitch", {"pitch": pitch, "slots": [2]})
    assert made(turns, *calls) == []
