"""Guided mode on values that must be worked out: ranks, trends, shifts and free time."""

from typing import Literal

import pytest
from careless import Careless, calls_of

import toolstate as ts

SYSTEM = "Today is Thursday, 2031-03-13. The hall is open from 9am to 1pm."
SOLD = {"tea": [10, 30, 12], "coffee": [20, 1, 10]}
SLOTS = [
    {
        "slot_id": f"S-{n}",
        "host": f"{host}@example.com",
        "start": f"2031-03-14 {at}",
        "length": long,
    }
    for n, (host, at, long) in enumerate(
        [("ida", "09:00:00", 60), ("tom", "10:00:00", 30), ("ida", "11:00:00", 60)]
    )
]
PERIOD = "\n\nArgs:\n    day_from: As YYYY-MM-DD.\n    day_to: As YYYY-MM-DD.\n"
MOMENT = "As YYYY-MM-DD HH:MM:SS."
SINCE = {"when": "since Monday", "relation": "since", "day": "Monday"}
TOMORROW = {"when": "tomorrow", "relation": "on", "day": "tomorrow"}


def sales(day_from: str, day_to: str, drink: Literal["tea", "coffee"]):
    return {f"2031-03-1{day}": cups for day, cups in enumerate(SOLD[drink])}


def chart(day_from: str, day_to: str, series: str):
    pass


def search_slots(query: str = "", time_from: str = "", time_to: str = ""):
    """It returns two matches at most, as real searches return a page."""
    within = [each for each in SLOTS if time_from <= each["start"] <= (time_to or "~")]
    return [each for each in within if query.lower() in each["host"]][: 3 if query else 2]


def book_slot(start: str, length: int):
    pass


def move_slot(slot_id: str, start: str):
    pass


def thank(to: str):
    """Thank someone at their address."""


sales.__doc__ = f"Count the cups sold each day.{PERIOD}"
chart.__doc__ = f'Draw a chart.{PERIOD}    series: "cups_tea" or "cups_coffee".'
search_slots.__doc__ += f"\n\nArgs:\n    time_from: {MOMENT}\n    time_to: {MOMENT}"
book_slot.__doc__ = move_slot.__doc__ = f"Set the time of a slot.\n\nArgs:\n    start: {MOMENT}"
WRITES = [chart, book_slot, move_slot, thank]


def written(prompt, *calls, system=SYSTEM, **answers):
    reads = [ts.tool(each, read_only=True) for each in (sales, search_slots)]
    engine = ts.Engine(Careless(*calls, **answers), reads + WRITES, system=system, guided=True)
    return [c[1:] for c in calls_of(engine.run(prompt)) if c[0] not in ("sales", "search_slots")]


def charting(series):
    return "chart", {"day_from": "", "day_to": "", "series": series}


@pytest.mark.parametrize(("end", "series"), [("most", "cups_tea"), ("least", "cups_coffee")])
def test_code_finds_the_choice_with_the_most_or_least(end, series):
    answers = {"date": SINCE, "rank": {"words": "drink", "answer": end}}
    made = written(f"Chart the {end} sold drink since Monday.", charting("cups_tea"), **answers)
    assert made == [("2031-03-10", "2031-03-12", series)]


def test_a_date_that_cannot_be_moved_is_not_written(monkeypatch):
    monkeypatch.setitem(SLOTS[1], "start", "9999-12-31 23:00:00")
    shift = {"words": "2 hours", "answer": "later", "by": "2", "unit": "hours"}
    call = "move_slot", {"slot_id": "Tom", "start": "2031-03-13 09:00:00"}
    assert written("Move Tom's slot by 2 hours.", call, shift=shift, select={"person": "Tom"}) == []


def test_code_finds_who_has_the_most():
    answers = {"rank": {"words": "slots", "answer": "most"}, "select": {"title": "example"}}
    whom = "whoever has the most example slots"
    assert written(f"Thank {whom}.", ("thank", {"to": whom}), **answers) == [("ida@example.com",)]


@pytest.mark.parametrize(
    ("measure", "percent", "holds"),
    [("growth", 19, True), ("growth", 21, False), ("fall", 1, False)],
)
def test_a_change_is_compared_with_a_percentage_and_lends_its_period(measure, percent, holds):
    condition = f"If tea moved by more than {percent}% since Monday"
    answers = {
        "condition": {"order": "if", "word": "If", "condition": condition, "otherwise": ""},
        "test": {"subject": "tea", "operator": ">", "value": f"{percent}%"},
        "trend": {"subject": "tea", "measure": measure, "operator": ">", "than": ""},
        "date": SINCE,
        "option": {"words": "tea", "answer": "cups_tea"},
    }
    read = "sales", {"day_from": "", "day_to": "", "drink": "tea"}
    made = written(f"{condition}, chart it for then.", read, charting("cups_tea"), **answers)
    assert made == ([("2031-03-10", "2031-03-12", "cups_tea")] if holds else [])


@pytest.mark.parametrize(
    ("length", "free", "system", "start"),
    [
        (30, "yes", SYSTEM, "10:30"),
        (45, "yes", SYSTEM, "12:00"),
        (90, "yes", SYSTEM, None),
        (30, "no", SYSTEM, None),
        (30, "yes", "Today is 2031-03-13.", None),
    ],
)
def test_code_finds_the_first_gap_in_the_stated_hours(length, free, system, start):
    answers = {"date": TOMORROW, "free": free, "hours": {"opens": "09:00", "closes": "13:00"}}
    call = "book_slot", {"start": "2031-03-14 09:00:00", "length": length}
    made = written(f"Book {length} minutes early tomorrow.", call, system=system, **answers)
    assert made == ([(f"2031-03-14 {start}:00", length)] if start else [])


def test_a_time_of_day_that_the_model_made_up_is_not_booked():
    date = TOMORROW | {"day": "tomorrow at 16:00"}
    call = "book_slot", {"start": "2031-03-14 16:00:00", "length": 30}
    assert written("Book 30 minutes tomorrow.", call, date=date) == []


@pytest.mark.parametrize(
    ("words", "answers", "start"),
    [
        ("by 2 hours", {"answer": "later"}, "2031-03-14 12:00:00"),
        ("by 2 hours", {"answer": "earlier"}, "2031-03-14 08:00:00"),
        ("to Monday", {"answer": "none"}, "2031-03-17 10:00:00"),
    ],
)
def test_a_date_moves_from_what_the_record_has(words, answers, start):
    answers = {
        "shift": {"words": "2 hours", "by": "2", "unit": "hours"} | answers,
        "select": {"person": "Tom"},
        "date": {"when": "Monday", "relation": "on", "day": "Monday"},
    }
    call = "move_slot", {"slot_id": "Tom", "start": "2031-03-13 09:00:00"}
    assert written(f"Move Tom's slot {words}.", call, **answers) == [("S-1", start)]


@pytest.mark.parametrize(
    ("clock", "half", "start"),
    [("3:30", "pm", "15:30"), ("3:30", "am", "03:30"), ("03:30", "pm", "03:30")],
)
def test_an_early_hour_is_asked_about_unless_it_has_a_zero_before_it(clock, half, start):
    date = TOMORROW | {"day": "tomorrow at 3:30"}
    call = "book_slot", {"start": "2031-03-14 03:30:00", "length": 45}
    made = written(f"Book 45 minutes tomorrow at {clock}.", call, date=date, half=half)
    assert made == [(f"2031-03-14 {start}:00", 45)]


@pytest.mark.parametrize(("days", "holds"), [(2, True), (9, False)])
def test_an_age_holds_if_no_record_is_that_recent(days, holds):
    condition = f"If it has been over {days} days since Tom's last slot"
    when = f"over {days} days"
    answers = {
        "condition": {"order": "if", "word": "If", "condition": condition, "otherwise": ""},
        "test": {"subject": "time", "operator": ">", "value": str(days)},
        "date": {"when": when, "relation": "since", "day": f"{days} days ago"},
        "select": {"person": "Tom", "traits": [when]},
    }
    call = "thank", {"to": "tom@example.com"}
    prompt, system = f"{condition}, thank tom@example.com.", "Today is 2031-03-20."
    assert written(prompt, call, system=system, **answers) == (
        [("tom@example.com",)] if holds else []
    )


def test_one_day_shows_no_change_so_neither_branch_is_taken(monkeypatch):
    monkeypatch.setitem(SOLD, "tea", [10])
    condition, otherwise = "If tea grew by more than 5% since Monday", "otherwise thank a@b.org"
    answers = {
        "condition": {"order": "if", "word": "If", "condition": condition, "otherwise": otherwise},
        "trend": {"subject": "tea", "measure": "growth", "operator": ">", "than": ""},
        "date": SINCE,
    }
    calls = ("sales", {"day_from": "", "day_to": "", "drink": "tea"}), ("thank", {"to": "a@b.org"})
    assert written(f"{condition}, chart it for then, {otherwise}", *calls, **answers) == []
