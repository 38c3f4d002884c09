import collections as c
import dataclasses
import enum
import math
import sqlite3
import typing as t
from collections import abc
from datetime import date
from decimal import Decimal
from fractions import Fraction
from pathlib import PurePosixPath
from types import MappingProxyType

import attrs
import pydantic
import pytest
from typing_extensions import TypeAliasType

import toolstate as ts

DAY = date(2024, 1, 31)
T = t.TypeVar("T")


class Level(enum.IntEnum):
    HIGH = 2


class Sku(str): ...


class Days(list[date]): ...


class Index(dict[str, T], t.Generic[T]): ...


class Point(t.NamedTuple):
    x: int
    y: int


@dataclasses.dataclass(frozen=True)
class Page(t.Generic[T]):
    items: tuple[T, ...]


class DayPage(Page[date]): ...


class Box(t.TypedDict, t.Generic[T]):
    item: T


@dataclasses.dataclass
class Bill:
    cents: int
    rate: dataclasses.InitVar[int] = 100
    paid: date | None = dataclasses.field(init=False, default=None)

    def __post_init__(self, rate):
        self.cents *= rate


@dataclasses.dataclass
class Login:
    password: dataclasses.InitVar[str]
    since: date


@attrs.frozen
class Queue:
    _days: c.deque[date]


class Guest(pydantic.BaseModel):
    born: date

    @pydantic.computed_field
    def year(self) -> int:
        return self.born.year


def paid_bill():
    bill = Bill(2)
    bill.paid = DAY
    return bill


def returning(declared, returned=None):
    def make():
        return returned

    make.__annotations__["return"] = declared
    return ts.tool(make)


def seen_by_a_routine(declared, returned):
    seen = []

    @ts.routine
    def job(steps: ts.Steps):
        seen.append(steps.call(returning(declared, returned)))

    assert ts.Engine(None, [job]).run(ts.call("job", {})).state == "done"
    return seen[-1]


CASES = [
    (c.deque[date], c.deque([DAY])),
    (c.deque, c.deque([1])),
    (c.OrderedDict[str, date], c.OrderedDict(b=DAY, a=DAY)),
    (c.defaultdict[int, list[date]], c.defaultdict(list, {1: [DAY]})),
    (c.defaultdict, c.defaultdict(None, a=1)),
    (c.Counter[date], c.Counter([DAY, DAY])),
    (c.ChainMap[str, date], c.ChainMap({"a": DAY})),
    (c.UserList[date], c.UserList([DAY])),
    (c.UserDict[str, date], c.UserDict(a=DAY)),
    (MappingProxyType[str, date], MappingProxyType({"a": DAY})),
    (abc.Iterable[date], [DAY]),
    (abc.Collection[date], [DAY]),
    (abc.Sequence[date], (DAY,)),
    (abc.MutableSequence[date], [DAY]),
    (abc.Set[date], frozenset([DAY])),
    (abc.MutableSet[date], {DAY}),
    (abc.Mapping[date, Level], {DAY: Level.HIGH}),
    (abc.KeysView[date], {DAY: 1}.keys()),
    (abc.ValuesView[date], {1: DAY}.values()),
    (abc.ItemsView[int, date], {1: DAY}.items()),
    (t.Deque[date], c.deque([DAY])),  # noqa: UP006
    (t.Tuple, (1, 2)),  # noqa: UP006
    (set, {(1, 2)}),
    (frozenset[frozenset[int]], frozenset([frozenset([1])])),
    (dict[tuple[int, date], int], {(1, DAY): 1}),
    (dict[Point, int], {Point(1, 2): 1}),
    (dict[float, bool], {1.5: True}),
    (dict[bool, int], {True: 1}),
    (dict[int | None, int], {None: 1, 2: 3}),
    (dict[Decimal, Level], {Decimal("1.50"): Level.HIGH}),
    (dict[Level, int], {Level.HIGH: 1}),
    (tuple[date, float], (DAY, math.inf)),
    (tuple[Sku, Fraction, PurePosixPath], (Sku("a"), Fraction(1, 3), PurePosixPath("a"))),
    (Days, Days([DAY])),
    (Index[date], Index(a=DAY)),
    (Page[date], Page((DAY,))),
    (Page[Page[date]] | None, Page((Page((DAY,)),))),
    (DayPage, DayPage((DAY,))),
    (Box[date], {"item": DAY}),
    (TypeAliasType("Many", c.deque[T], type_params=(T,))[date], c.deque([DAY])),
    (t.NewType("Line", c.deque[date]), c.deque([DAY])),
    (t.Annotated[c.deque[date], "The days."], c.deque([DAY])),
    (t.Annotated[int, pydantic.AfterValidator(lambda number: 2 * number)], 4),
    (str | c.deque[date], c.deque([DAY])),
    (sqlite3.Row | Point, Point(1, 2)),
    (list[Bill], [paid_bill()]),
    (Login, Login("secret", DAY)),
    (Queue, Queue(c.deque([DAY]))),
    (c.deque[Guest], c.deque([Guest(born=DAY)])),
]


@pytest.mark.parametrize(("declared", "returned"), CASES)
def test_a_step_gives_back_what_its_tool_returned(declared, returned):
    seen = seen_by_a_routine(declared, returned)
    assert type(seen) is type(returned)
    assert repr(seen) == repr(returned)


def test_a_named_tuple_and_a_plain_one_stand_in_for_each_other():
    assert repr(seen_by_a_routine(tuple[int, int], Point(1, 2))) == "(1, 2)"
    assert repr(seen_by_a_routine(Point, (1, 2))) == "Point(x=1, y=2)"


def test_a_class_that_cannot_be_built_from_json_spoils_nothing_around_it():
    database = sqlite3.connect(":memory:")
    database.row_factory = sqlite3.Row
    row = database.execute("select 1 as id").fetchone()
    assert seen_by_a_routine(tuple[date, sqlite3.Row], (DAY, row)) == (DAY, {"id": 1})
    database.close()


@pytest.mark.parametrize(
    ("declared", "given", "recorded"),
    [
        (int, "3", 3),
        (c.deque[date], [DAY], ["2024-01-31"]),
        (Guest, Guest(born=DAY), {"born": "2024-01-31", "year": 2024}),
        (Bill, paid_bill(), {"cents": 200, "paid": "2024-01-31"}),
        (t.Any, {"a": (1,)}, {"a": [1]}),
    ],
)
def test_a_result_that_a_person_gives_is_recorded_as_the_tools_own(declared, given, recorded):
    assert returning(declared)._signature.check_result(given) == recorded


@pytest.mark.parametrize(
    ("declared", "given", "cause"),
    [
        (int, "three", "must be of type integer"),
        (str, None, "must be of type string"),
        (c.deque[date], ["soon"], r"\[0\]: 'soon' is not a date"),
        (Point, {"x": 1}, "y is missing"),
        (Point, {"x": 1, "y": 2, "z": 3}, "z is unknown"),
        (pydantic.PositiveInt, 0, "minimum"),
        (t.Any, b"", "no JSON form"),
    ],
)
def test_a_result_that_a_person_gives_is_refused_unless_it_fits(declared, given, cause):
    with pytest.raises(ts.ToolstateError, match=f"the result.*{cause}"):
        returning(declared)._signature.check_result(given)
