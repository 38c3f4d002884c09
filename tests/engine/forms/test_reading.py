"""Words become values: the model names a day or a time, and code does the arithmetic."""

from datetime import date, datetime, time
from typing import Literal

import pytest
from readers import NOW

import toolstate as ts


def read(reader, kind, words, *, before=None, **answers):
    def note(value): ...

    note.__annotations__ = {"value": kind}
    engine = ts.Engine(reader, workflow=ts.Workflow([ts.Form(note)]), clock=lambda: NOW)
    message = " and ".join(words) if isinstance(words, list) else words
    run = engine.run(ts.Fill({"value": before}))
    run = engine.resume(run, reader.means(message, {"value": words}, reply="change", **answers))
    return run.form.values.get("value")


@pytest.mark.parametrize(
    ("words", "notation", "day"),
    [
        ("übermorgen", "in 2 days", "2030-03-10"),
        ("Friday", "Friday", "2030-03-08"),
        ("Monday", "Monday", "2030-03-11"),
        ("next Saturday", "next Saturday", "2030-03-16"),
        ("Saturday next week", "Saturday next week", "2030-03-16"),
        ("last Friday", "last Friday", "2030-03-01"),
        ("the 3rd", "day 3", "2030-04-03"),
        ("31st of next month", "day 31 of next month", None),
        ("5 January", "January 5", "2031-01-05"),
        ("29 February", "February 29", "2032-02-29"),
        ("3 May 1984", "May 3 1984", "1984-05-03"),
        ("2030-12-01", "none", "2030-12-01"),
        ("Monday at 3:30", "Monday at 3:30 pm", "2030-03-11"),
        ("Monday 16:00", "Monday 16:00", "2030-03-11"),
        ("Friday, March 22", "Friday, March 22", "2030-03-22"),
        ("Tuesday the 19th", "Tuesday the 19", "2030-03-19"),
        ("the fifth at 10:30", "day 5", "2030-04-05"),
    ],
)
def test_code_counts_the_days(reader, words, notation, day):
    reader.notation["date"][words] = notation
    assert read(reader, date, words) == day


@pytest.mark.parametrize(
    ("words", "notation", "clock"),
    [
        ("quarter to four in the afternoon", "quarter to 4 pm", "15:45:00"),
        ("quarter to noon", "quarter to 12 pm", "11:45:00"),
        ("halb acht", "half to 8", "19:30:00"),
        ("in an hour", "in 60 minutes", "10:00:00"),
        ("in the evening", "pm", "18:10:00"),
        ("12:15 am", None, "00:15:00"),
        ("8 AM", None, "08:00:00"),
        ("07:30", None, "07:30:00"),
        ("11:00", None, "11:00:00"),
    ],
)
def test_code_sets_the_clock(reader, words, notation, clock):
    reader.notation["time"][words] = notation
    assert read(reader, time, words, before="06:10:00") == clock


@pytest.mark.parametrize(
    ("kind", "words", "value"),
    [(int, "$1,250", 1250), (float, "12,50", 12.5), (int, "-5", -5), (int, "many", None)],
)
def test_figures_need_no_model(reader, kind, words, value):
    assert read(reader, kind, words) == value
    assert ("number" in reader.asked) == (value is None)


def test_a_new_time_keeps_the_day_of_a_moment(reader):
    assert read(reader, datetime, "19:30") is None
    assert read(reader, datetime, "19:30", before="2030-04-01T08:00") == "2030-04-01T19:30:00"


def test_a_choice_and_a_boolean_are_converted_from_words(reader):
    assert read(reader, Literal["car", "minibus"], "Minibus") == "minibus"
    assert read(reader, Literal["car", "minibus"], "coche", choice="car") == "car"
    assert read(reader, Literal["car"] | Literal[7] | None, "7") == 7
    assert read(reader, bool, "lieber nicht", boolean="no") is False


@pytest.mark.parametrize(
    ("change", "items"), [("add", [1, 2, 3]), ("remove", [1]), ("replace", [2, 3])]
)
def test_a_list_is_added_to_taken_from_or_replaced(reader, change, items):
    assert read(reader, list[int], ["2", "three"], before=[1, 2], list=change) == items


def test_a_language_without_spaces_can_be_quoted(reader):
    def book(place: str): ...

    engine = ts.Engine(reader, workflow=ts.Workflow([ts.Form(book)]))
    run = engine.run(reader.means("我想在莲花餐厅订位", {"place": "莲花餐厅"}))
    assert run.form.values == {"place": "莲花餐厅"}


def test_words_that_leave_a_choice_open_give_none(reader):
    assert read(reader, Literal["car", "minibus"], "car or minibus", choice="car") is None
