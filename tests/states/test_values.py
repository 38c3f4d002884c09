import dataclasses
import datetime as dt
import enum
import sqlite3
import uuid
from contextlib import closing
from decimal import Decimal
from pathlib import PurePosixPath
from typing import NamedTuple

import attrs
import pydantic
import pytest
from scripting import echo, entry_of, nested, results_in, scripted

import toolstate as ts


class Colour(enum.Enum):
    RED = "red"


@dataclasses.dataclass
class Data:
    day: dt.date


@attrs.frozen
class Attrs:
    colour: Colour


class Model(pydantic.BaseModel):
    day: dt.date


class Pair(NamedTuple):
    x: int
    y: int


def circular():
    value = []
    value.append(value)
    return value


def doubling():
    value = ["x" * 1000]
    for _ in range(60):
        value = [value, value]
    return value


@pytest.mark.parametrize(
    ("value", "data"),
    [
        *[(value, value) for value in (0, "", [], {}, None, False, 2**80, "é\ud800\x00")],
        ((1, 2), [1, 2]),
        ({10, 9}, [9, 10]),
        ({1: "a"}, {"1": "a"}),
        (float("nan"), "NaN"),
        (Decimal("19.990"), "19.990"),
        (uuid.UUID(int=1), "00000000-0000-0000-0000-000000000001"),
        (PurePosixPath("a/b"), "a/b"),
        (dt.timedelta(minutes=1), 60.0),
        (Data(dt.date(2024, 1, 31)), {"day": "2024-01-31"}),
        (Model(day=dt.date(2024, 1, 31)), {"day": "2024-01-31"}),
        ([Attrs(Colour.RED)], [{"colour": "red"}]),
        (Pair(1, 2), {"x": 1, "y": 2}),
    ],
    ids=ascii,
)
def test_a_returned_value_is_kept_as_json_data(value, data):
    entry = entry_of(lambda: value)
    assert (entry.success, entry.result, type(entry.result)) == (True, data, type(data))


def test_an_sqlite_row_is_kept_as_an_object():
    with closing(sqlite3.connect(":memory:")) as db:
        db.row_factory = sqlite3.Row
        assert entry_of(lambda: db.execute("select 1 as id").fetchall()).result == [{"id": 1}]


def test_a_result_is_a_copy_of_what_the_tool_returned():
    stock = {"items": [1]}
    entry = entry_of(lambda: stock)
    stock["items"].append(2)
    assert entry.result == {"items": [1]}


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (object, "no JSON form"),
        (lambda: b"\xff", "no JSON form"),
        (circular, "circular"),
        (lambda: nested(5000), "100 levels"),
        (lambda: "x" * 33_000_000, "32 MB"),
        (lambda: range(10**12), "32 MB"),
        (doubling, "32 MB"),
        (lambda: 10**5000, "too many digits"),
    ],
)
def test_a_result_that_cannot_be_kept_is_reported_as_having_run(make, cause):
    calls = [ts.call("make"), ts.call("echo", {"value": "$[0]"})]
    engine = scripted([calls, "."], [ts.tool(lambda: make(), name="make"), echo])
    run = engine.run("Go.")
    made, used = results_in(engine.model.requests[1])
    assert made["success"]
    assert cause in made["note"]
    assert run.execution_history[0].attempts == 1
    assert used["error_type"] == "BadReference"


def test_values_just_inside_the_limit_of_depth_pass_both_ways():
    assert entry_of(echo, {"value": nested(99)}).result == nested(99)


@pytest.mark.parametrize(
    "make",
    [
        lambda: {"value": nested(101)},
        lambda: {"value": nested(5000)},
        lambda: '{"value": ' + "[" * 100_000 + "]" * 100_000 + "}",
        lambda: {"value": "x" * 33_000_000},
    ],
)
def test_arguments_past_the_limits_are_refused(make):
    entry = entry_of(echo, make())
    assert (entry.success, entry.attempts, entry.error_type) == (False, 0, "BadArguments")
    assert "100 levels" in entry.error or "32 MB" in entry.error


def test_references_cannot_multiply_a_value_past_the_limits():
    big = ts.tool(lambda: ["x" * 1_000_000, nested(90)], name="big")
    deep = "$[0][1]"
    for _ in range(20):
        deep = [deep]
    calls = [ts.call("echo", {"value": value}) for value in ("$[0][0] " * 10_000, deep)]
    _, wide, tall = (
        scripted([[ts.call("big"), *calls], "."], [big, echo]).run("Go.").execution_history
    )
    assert "32 MB" in wide.error
    assert "100 levels" in tall.error
