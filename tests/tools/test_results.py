import dataclasses
import sqlite3
import threading
from contextlib import closing
from typing import Any

import pydantic
import pytest
from pydantic import AliasChoices, Field
from pydantic.alias_generators import to_camel
from scripting import both_drivers, echo, entry_of, scripted

import toolstate as ts

PNG = b"\x89PNG" + bytes(300)


def passing_on(value, *references, to=echo, **options):
    """The run in which a tool returns `value` and each reference goes to another tool."""
    calls = [ts.call("make"), *(ts.call(to.name, {"value": each}) for each in references)]
    return scripted([calls, "."], [ts.tool(lambda: value, name="make"), to]).run("Go.", **options)


class Address(pydantic.BaseModel):
    zip_code: str = Field(alias="zipCode")


class Odd(pydantic.BaseModel, serialize_by_alias=True):
    read: int = Field(validation_alias="In")
    written: int = Field(serialization_alias="Out")
    either: int = Field(validation_alias=AliasChoices("first", "second"))


class Person(pydantic.BaseModel, alias_generator=to_camel):
    past_homes: list[Address]
    by_year: dict[int, Odd]


@pydantic.dataclasses.dataclass
class Parcel:
    to_address: Address = Field(alias="to")


HOME, ODD = Address(zipCode="0150"), Odd(In=1, written=2, second=3)


@pytest.mark.parametrize(
    "value",
    [
        HOME,
        ODD,
        Person(pastHomes=[HOME], byYear={2024: ODD}),
        Parcel(to=HOME),
        pydantic.RootModel[list[Address]]([HOME]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_model_with_aliases_can_be_passed_to_a_tool_that_takes_its_class(value):
    def same(value: type(value)):
        received.append(value)

    received = []
    run = passing_on(value, "$[0]", to=ts.tool(same))
    assert received == [value], run.execution_history[1].error


def test_a_field_with_an_alias_is_recorded_and_referred_to_by_its_name():
    made, passed = passing_on(HOME, "$[0].zip_code").execution_history
    assert (made.result, passed.result) == ({"zip_code": "0150"}, "0150")


class Loose(pydantic.BaseModel, extra="allow"):
    zip_code: str = Field("none", alias="zipCode")


class Plain(pydantic.BaseModel):
    zip_code: str


@pytest.mark.parametrize(
    ("kind", "sent", "expected"),
    [
        (Address, {"zipCode": "0150"}, HOME),
        (list[Address | None], [{"zip_code": "0150"}], [HOME]),
        (Loose, {"zip_code": "0150"}, Loose(zipCode="0150")),
        (Address | Plain, {"zip_code": "0150"}, Plain(zip_code="0150")),
        (Address, {"zipCode": "0150", "zip_code": "9"}, None),
    ],
)
def test_an_argument_is_read_by_either_name_but_not_by_both(kind, sent, expected):
    def take(value: kind):
        return value == expected

    entry = entry_of(take, {"value": sent})
    assert entry.result if expected else entry.error_type == "BadArguments"


@dataclasses.dataclass
class Row:
    id: int
    photo: Any


class Record(pydantic.BaseModel):
    id: int
    photo: Any
    password: str = Field("secret", exclude=True)


class Unreadable:
    def keys(self):
        raise RuntimeError


@pytest.mark.parametrize("row", [dict, Row, Record])
@pytest.mark.parametrize("photo", [b"\xff", threading.Lock(), Unreadable(), object()])
def test_a_value_with_no_json_form_is_replaced_alone_and_named(row, photo):
    rows = [row(id=1, photo=None), row(id=2, photo=photo)]
    good, bad = ["$[0][0]", "$[0][1].id"], ["$[0]", "$[0][1]", "See $[0][1].photo"]
    made, *used = passing_on(rows, *good, *bad).execution_history
    assert made.success and [list(each) for each in made.result] == [["id", "photo"]] * 2
    assert f"[1].photo ({type(photo).__name__})" in made.note
    assert [entry.result for entry in used[:2]] == [{"id": 1, "photo": None}, 2]
    assert [entry.error_type for entry in used[2:]] == ["BadReference"] * 3


def test_a_placeholder_is_not_passed_on_from_a_journal_or_a_plain_entry(tmp_path):
    passing_on({b"a": 1, b"b": 2}, journal=tmp_path / "run.jsonl")
    [entry] = ts.load(tmp_path / "run.jsonl").execution_history
    assert list(entry.result.values()) == [1, 2]
    for history in [entry], [{"result": entry.result}]:
        with pytest.raises(ts.BadReference, match="placeholder"):
            ts.resolve_argument_dependencies({"x": "$[0]"}, history)


def test_a_note_stays_short_however_many_values_were_replaced():
    note = entry_of(lambda: [b""] * 1000).note
    assert "and 995 more" in note and len(note) < 200


@pytest.mark.parametrize(
    "holding",
    [
        lambda image: image,
        lambda image: ["A chart.", image],
        lambda image: Record(id=1, photo=image),
    ],
)
def test_a_returned_image_reaches_the_model_as_an_image(holding, tmp_path):
    image = ts.image(PNG)
    calls = [ts.call("draw"), ts.call("echo", {"value": "$[0]"})]
    engine = scripted([calls, "."], [ts.tool(lambda: holding(image), name="draw"), echo])
    run = engine.run("Go.", journal=tmp_path / "run.jsonl")
    told = engine.model.requests[1].messages[-2]
    assert told.result.images == (image,) and image.data not in told.content
    assert run.execution_history[1].error_type == "BadReference"
    assert ts.load(tmp_path / "run.jsonl").execution_history[0].images == (image,)
    imported = scripted(["."]).run([*run.messages, {"role": "user", "content": "And now?"}])
    assert imported.execution_history[0].images == (image,)


def test_a_camera_that_sees_something_new_each_time_is_no_loop():
    frames = (ts.image(PNG + bytes([n])) for n in range(8))
    look = ts.tool(lambda: next(frames), name="look")
    assert scripted([ts.call("look")] * 8 + ["."], [look]).run("Go.").state == "done"


async def later():
    return 1


async def streaming():
    yield 1


async def forgets_to_await():
    return later()


@both_drivers
@pytest.mark.parametrize(
    "fn", [lambda: (n for n in [1]), lambda: map(print, [1]), lambda: streaming(), forgets_to_await]
)
def test_returning_work_that_never_ran_is_a_failure(fn, drive):
    [entry] = drive(scripted([ts.call("f"), "."], [ts.tool(fn, name="f")])).execution_history
    assert (entry.success, entry.attempts) == (False, 1)
    assert "never ran" in entry.error


def test_a_generator_inside_a_result_is_named_as_never_run():
    assert (
        "sent (a lazy generator that never ran)"
        in entry_of(lambda: {"sent": (n for n in [1])}).note
    )


def test_a_write_that_returns_its_cursor_has_succeeded():
    with closing(sqlite3.connect(":memory:")) as db:
        assert entry_of(lambda: db.execute("create table t (x)")).success
