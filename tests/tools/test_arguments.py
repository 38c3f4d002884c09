from __future__ import annotations

import dataclasses
import datetime as dt
import enum
import functools
import uuid
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, NotRequired, TypedDict

import attrs
import pydantic
import pytest
from scripting import entry_of
from typing_extensions import TypeAliasType

import toolstate as ts

DAY = dt.date(2024, 1, 31)
Positive = Annotated[int, pydantic.Field(gt=0)]
Price = Annotated[Decimal, pydantic.Field(gt=0, multiple_of=0.01)]


class Unit(enum.Enum):
    C = "celsius"


class Size(enum.Enum):
    A4 = (210, 297)


@dataclasses.dataclass
class Sum:
    terms: list[Sum | Product | int]
    op: Literal["+"]


@dataclasses.dataclass
class Product:
    terms: list[Sum | Product | int]
    op: Literal["*"]


class Level(enum.IntEnum):
    HIGH = 2


@dataclasses.dataclass
class Line:
    sku: str
    count: int = 1


@dataclasses.dataclass
class Tree:
    name: str
    children: list[Tree] = dataclasses.field(default_factory=list)


@attrs.frozen
class Parcel:
    unit: Unit
    weight: float = attrs.field(default=1.0, validator=attrs.validators.gt(0))


class Query(TypedDict):
    since: dt.date
    limit: NotRequired[int]
    page: Annotated[NotRequired[int], "From 1."]


class Point(NamedTuple):
    x: int
    y: int


class Guest(pydantic.BaseModel, strict=True):
    born: dt.date
    unit: Unit = Unit.C


class Booking(pydantic.BaseModel):
    guests: list[Guest]
    nights: Positive = 1


def call_with(annotation, value):
    """What a tool that declares `annotation` received, and the entry of its call."""
    received = []

    def f(x):
        received.append(x)

    f.__annotations__["x"] = annotation
    return received, entry_of(f, {"x": value})


@pytest.mark.parametrize(
    ("annotation", "sent", "expected"),
    [
        (float, 3, 3.0),
        (str, "007", "007"),
        (str, '{"a": 1}', '{"a": 1}'),
        (Unit, "celsius", Unit.C),
        (Level, 2, Level.HIGH),
        (Size, [210, 297], Size.A4),
        (dict[Level, int], {"2": 1}, {Level.HIGH: 1}),
        (TypeAliasType("Days", list[dt.date]), ["2024-01-31"], [DAY]),
        (Price, "19.99", Decimal("19.99")),
        (Literal["a", "b"], "b", "b"),
        (dt.date, "2024-01-31", DAY),
        (dt.datetime, "2024-01-31T14:30Z", dt.datetime(2024, 1, 31, 14, 30, tzinfo=dt.UTC)),
        (dt.time, "14:30", dt.time(14, 30)),
        (dt.timedelta, 90, dt.timedelta(seconds=90)),
        (Decimal, 19.99, Decimal("19.99")),
        (uuid.UUID, str(uuid.UUID(int=1)), uuid.UUID(int=1)),
        (Path, "a/b", Path("a/b")),
        (list[dt.date], ["2024-01-31"], [DAY]),
        (set[int], [1], {1}),
        (tuple[int, ...], [1, 2], (1, 2)),
        (tuple[str, Unit], ["a", "celsius"], ("a", Unit.C)),
        (dict[int, Unit], {"1": "celsius"}, {1: Unit.C}),
        (int | None, None, None),
        (int | str, "3", "3"),
        (float | int, 3, 3),
        (dt.date | str, "soon", "soon"),
        (Positive | None, 1, 1),
        (Line | Parcel, {"unit": "celsius"}, Parcel(Unit.C)),
        (list[Line], [{"sku": "a"}], [Line("a")]),
        (Tree, {"name": "a", "children": [{"name": "b"}]}, Tree("a", [Tree("b")])),
        (Query, {"since": "2024-01-31"}, {"since": DAY}),
        (Query, {"since": "2024-01-31", "limit": 2}, {"since": DAY, "limit": 2}),
        (Point, {"x": 1, "y": 2}, Point(1, 2)),
        (Booking, {"guests": [{"born": "2024-01-31"}]}, Booking(guests=[Guest(born=DAY)])),
        (list[Guest] | None, [{"born": "2024-01-31"}], [Guest(born=DAY)]),
    ],
)
def test_a_tool_gets_the_type_that_it_declared(annotation, sent, expected):
    received, entry = call_with(annotation, sent)
    assert repr(received) == repr([expected]), entry.error


@pytest.mark.parametrize(
    ("annotation", "sent", "expected"),
    [
        (int, "3", 3),
        (int, " -3 ", -3),
        (int, 3.0, 3),
        (int, "3.0", 3),
        (int, "12345678901234567890", 12345678901234567890),
        (float, "0.1", 0.1),
        (bool, "false", False),
        (bool, "True", True),
        (str, 42, "42"),
        (Level, "2", Level.HIGH),
        (int | None, "3", 3),
        (list[str] | None, '["C", "F"]', ["C", "F"]),
        (list[int], ["1", 2], [1, 2]),
        (dict[str, bool], '{"a": "false"}', {"a": False}),
        (Line, '{"sku": "a", "count": "2"}', Line("a", 2)),
        (Line, {"sku": "a", "count": None}, Line("a", 1)),
        (Booking, {"guests": "[]", "nights": "2"}, Booking(guests=[], nights=2)),
    ],
)
def test_a_slip_with_one_meaning_is_mended(annotation, sent, expected):
    received, entry = call_with(annotation, sent)
    assert repr(received) == repr([expected]), entry.error


@pytest.mark.parametrize(
    ("annotation", "sent"),
    [
        *[(int, value) for value in (3.7, "3.7", True, None, "", "three", "1_000", "1,000", [3])],
        *[(int, value) for value in (1e30, "9007199254740993.0", "3.00000000000000000001")],
        *[(float, value) for value in ("nan", float("inf"), "1e999", 2**60 + 1, 10**400, False)],
        (float, "1e" + "9" * 30),
        *[(bool, value) for value in (1, "yes", "", None)],
        *[(str, value) for value in (None, True, 1.10, ["a"], {})],
        *[(list[str], value) for value in ("abc", '["a"', '{"a": 1}', [None])],
        (Unit, "kelvin"),
        (Literal[1], True),
        (Positive, 0),
        *[(Price, value) for value in ("-5", -5, 19.999)],
        (dt.date, "2024-02-30"),
        (dt.date, "2024-01-31T14:30"),
        (Decimal, "NaN"),
        (uuid.UUID, "nope"),
        (tuple[int, int], [1, 2, 3]),
        (Line, {}),
        (Line, {"sku": "a", "colour": "red"}),
        (Parcel, {"unit": "celsius", "weight": -1}),
        (Query, {"limit": 1}),
        (Booking, {"guests": [], "nights": 0}),
        (Booking, {"guests": [{"born": "2024-01-31", "age": 3}]}),
    ],
    ids=lambda value: str(value)[:30],
)
def test_anything_lossy_missing_or_unknown_is_an_error_and_the_tool_does_not_run(annotation, sent):
    received, entry = call_with(annotation, sent)
    assert received == []
    assert (entry.error_type, entry.attempts) == ("BadArguments", 0)
    assert "f: x" in entry.error


def test_a_class_that_holds_itself_may_be_defined_in_a_function():
    @attrs.frozen
    class Node:
        _name: str
        next: Node | None = None

    received, entry = call_with(Node, {"_name": "a", "next": {"_name": "b"}})
    assert received == [Node("a", Node("b"))], entry.error


def test_a_deep_tree_of_unions_is_read():
    sent, expected = "1", 1
    for _ in range(30):
        sent, expected = {"terms": [sent], "op": "*"}, Product([expected], "*")
    assert call_with(Sum | Product, sent)[0] == [expected]


def weather(city: str, days: int = 3, unit: str | None = "C"):
    return [city, days, unit]


def test_null_means_the_default_unless_the_parameter_takes_none():
    sent = {"city": "Oslo", "days": None, "unit": None}
    assert entry_of(weather, sent).result == ["Oslo", 3, None]


def test_one_error_names_every_fault_and_the_known_parameters():
    assert entry_of(weather, {"town": "Oslo", "days": "few"}).error == (
        "wrong arguments for f: city is missing; town is unknown (known: city, days, unit); "
        'days: must be of type integer, not "few"'
    )


def test_the_history_holds_the_arguments_that_ran():
    assert entry_of(weather, '{"city": "Oslo", "days": "2"}').arguments == {
        "city": "Oslo",
        "days": 2,
    }


@pytest.mark.parametrize("arguments", ['{"city": ', "[1]", ["Oslo"], 3])
def test_arguments_that_are_no_object_are_refused(arguments):
    entry = entry_of(weather, arguments)
    assert (entry.error_type, entry.attempts) == ("BadArguments", 0)


def test_a_tool_that_changes_its_arguments_does_not_change_the_record():
    assert entry_of(lambda items: items.clear(), {"items": [1]}).arguments == {"items": [1]}


def test_positional_only_and_extra_keyword_parameters_are_filled():
    def f(a: int, b: int = 2, /, **more: int):
        return [a, b, more]

    assert entry_of(f, {"a": 1, "c": "3"}).result == [1, 2, {"c": 3}]


def test_a_model_cannot_override_what_a_partial_has_bound():
    def search(user: str, **filters: str):
        return user

    mine = functools.partial(search, user="me")
    assert entry_of(mine, {"topic": "tea"}).result == "me"
    assert entry_of(mine, {"user": "someone else"}).error_type == "BadArguments"


RAW = {
    "type": "object",
    "properties": {
        "days": {"type": "integer", "minimum": 1, "default": 3},
        "code": {"$ref": "#/$defs/code"},
    },
    "$defs": {"code": {"type": "string", "pattern": "^[A-Z]+$"}},
}


@pytest.mark.parametrize(
    ("sent", "received"),
    [
        ({"days": "2", "code": "AB"}, {"days": 2, "code": "AB"}),
        ({"days": None}, {}),
        ({"days": 0}, None),
        ({"code": "ab"}, None),
        ({"other": 1}, None),
    ],
)
def test_a_raw_schema_is_mended_and_enforced(sent, received):
    entry = entry_of(ts.Tool("math.f", "", RAW, lambda **given: given), sent)
    assert (entry.result, entry.attempts) == (received, int(received is not None))


def test_a_raw_schema_that_lists_nothing_passes_what_the_function_takes():
    anything = {"type": "object", "properties": {}}
    assert entry_of(ts.Tool("f", "", anything, lambda **given: given), {"a": 1}).result == {"a": 1}
    entry = entry_of(ts.Tool("f", "", anything, lambda: 1), {"a": 1})
    assert (entry.error_type, entry.attempts) == ("BadArguments", 0)


def test_two_spellings_of_one_key_lose_no_item():
    def total(counts: dict[int, int]):
        return sum(counts.values())

    assert entry_of(total, {"counts": {"1": 1, "-2": 2}}).result == 3
    assert entry_of(total, {"counts": {"1": 1, "01": 2}}).error_type == "BadArguments"


@pytest.mark.parametrize(
    ("pattern", "good", "bad"),
    [
        (r"^\p{L}+$", "Åsa", "p{L}"),
        (r"^\P{Script=Greek}$", "a", "λ"),
        (r"^(?<letter>[a-z])\k<letter>$", "aa", "ab"),
        (r"^[\w-.]+$", "a-b.c", "a b"),
        (r"^\u{1F600}$", "😀", "\ud83d"),
        (r"(?<=a+)b", "aab", "b"),
        (r"^[^]$", "\n", "ab"),
        (r"(?i)^(?P<word>yes)\Z", "YES", "no"),
    ],
    ids=ascii,
)
def test_a_pattern_is_enforced_in_the_dialect_of_json_schema_or_of_python(pattern, good, bad):
    schema = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "properties": {"#text": {"pattern": pattern}, "#inner": {"$ref": "#"}},
        "patternProperties": {pattern: {"const": 1}},
        "additionalProperties": False,
    }
    tool = ts.Tool("f", "", schema, dict)
    assert entry_of(tool, {"#text": good, "#inner": {good: 1}}).success
    for sent in {"#text": bad}, {"#inner": {"#text": bad}}, {bad: 1}, {good: 2}:
        assert entry_of(tool, sent).error_type == "BadArguments"


def boxed(**size):
    """A model that holds, two levels down, a class named Size."""
    inner = pydantic.create_model("Size", **size)
    return pydantic.create_model("Item", box=(pydantic.create_model("Box", size=(inner, ...)), ...))


def test_classes_of_one_name_keep_their_own_schemas():
    shirt, sheet = boxed(letter=(str, ...)), boxed(width=(int, ...))

    @dataclasses.dataclass
    class Size:
        smaller: Size | None = None

    def f(a, b, c, d, **more):
        return [a.box.size.letter, b.box.size.width, c.smaller, d.box.size.letter, more]

    f.__annotations__ = {"a": shirt, "b": sheet, "c": Size, "d": shirt, "more": Tree}
    a, b = {"box": {"size": {"letter": "M"}}}, {"box": {"size": {"width": 3}}}
    tree = {"name": "x", "children": [{"name": "y", "children": []}]}
    sent = {"a": a, "b": b, "c": {"smaller": {}}, "d": a, "e": tree}
    assert entry_of(f, sent).result == ["M", 3, {"smaller": None}, "M", {"e": tree}]
    assert "a.box.size.letter is missing" in entry_of(f, {**sent, "a": b}).error
