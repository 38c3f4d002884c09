import dataclasses
import datetime as dt
import json
import re
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Literal, NewType, NotRequired, TypedDict

import annotated_types as at
import attrs
import pydantic
import pytest
from pydantic import AfterValidator, Field
from scripting import entry_of, scripted, triggers
from typing_extensions import TypeAliasType

import toolstate as ts


def no_dotdot(path):
    if ".." in path:
        raise ValueError("it leaves the folder")
    return path


Safe = Annotated[str, AfterValidator(no_dotdot)]
Even = Annotated[int, at.Predicate(lambda number: number % 2 == 0)]
Doubled = Annotated[int, Field(le=10), AfterValidator(lambda number: 2 * number)]
Name = Annotated[str, pydantic.StringConstraints(strip_whitespace=True, min_length=1)]


@dataclasses.dataclass
class File:
    path: Safe


@attrs.frozen
class Span:
    start: Even
    end: int


class Query(TypedDict):
    path: NotRequired[Safe]


@pydantic.dataclasses.dataclass
class Count:
    number: Doubled


def ordered(span):
    assert span.start <= span.end
    return span


def taking(annotation):
    def f(x):
        return repr(x)

    f.__annotations__["x"] = annotation
    return f


CASES = [
    (Safe, "a", "a", "../x"),
    (Safe | None, None, None, "../x"),
    (list[Safe], ["a"], ["a"], ["a", "../x"]),
    (tuple[Safe, Even], ["a", 2], ("a", 2), ["a", 1]),
    (dict[Safe, Even], {"a": 2}, {"a": 2}, {"..": 2}),
    (NewType("Path", Safe), "a", "a", ".."),
    (TypeAliasType("Paths", set[Safe]), ["a"], {"a"}, [".."]),
    (File, {"path": "a"}, File("a"), {"path": ".."}),
    (Query, {"path": "a"}, {"path": "a"}, {"path": ".."}),
    (Span, {"start": 2, "end": 1}, Span(2, 1), {"start": 1, "end": 1}),
    (
        Annotated[Span, AfterValidator(ordered)],
        {"start": 2, "end": 3},
        Span(2, 3),
        {"start": 2, "end": 1},
    ),
    (Annotated[str, pydantic.BeforeValidator(no_dotdot)], "a", "a", ".."),
    (Annotated[str, pydantic.PlainValidator(no_dotdot)], "a", "a", ".."),
    (Annotated[str, pydantic.WrapValidator(lambda v, inner: no_dotdot(inner(v)))], "a", "a", ".."),
    (Annotated[Safe, Field(pattern="^(?!/)")], "a", "a", "/a"),
    (Annotated[Safe, at.Predicate(str.islower)], "a", "a", "A"),
    (at.IsDigit[str], "12", "12", "1a"),
    (Doubled, 8, 16, 11),
    (Count, {"number": 4}, Count(4), {"number": 11}),
    (Name, " a ", "a", "  "),
    (Annotated[Decimal | None, Field(decimal_places=2)], "1.25", Decimal("1.25"), "1.255"),
    (pydantic.DirectoryPath, ".", Path("."), "no/such/folder"),
    (
        Annotated[dt.datetime, at.Timezone(None)],
        "2024-01-31",
        dt.datetime(2024, 1, 31),
        "2024-01-31T00:00Z",
    ),
    (Annotated[dt.time, at.Timezone(...)], "14:30Z", dt.time(14, 30, tzinfo=dt.UTC), "14:30"),
    (Annotated[dict[str, int], at.MaxLen(1)], {"a": 1}, {"a": 1}, {"a": 1, "b": 2}),
    (Annotated[set[int], at.MinLen(2)], [1, 2], {1, 2}, [1, 1]),
    (Annotated[str | list[str], at.Len(1, 2)], "ab", "ab", "abc"),
    (dict[Annotated[int, at.Gt(0)], int], {"1": 1}, {1: 1}, {"0": 1}),
    (Annotated[pydantic.PositiveInt, at.Gt(-5)], 1, 1, -1),
    (Annotated[str, Field(pattern="^a"), Field(pattern="b$")], "ab", "ab", "b"),
    (Annotated[str, Field(pattern=re.compile("^a$", re.I))], "A", "A", "b"),
    (Annotated[str, Field(pattern=r"^\p{L}+$")], "Åsa", "Åsa", "1"),
    (Annotated[int | Literal["all"], at.Interval(gt=0, le=5)], "all", "all", 6),
    (Annotated[pydantic.StrictInt, at.Unit("kg"), object(), at.Ge(0)], 1, 1, -1),
]
each_case = pytest.mark.parametrize(("annotation", "good", "expected", "bad"), CASES)


@each_case
def test_a_constraint_is_applied_once_before_the_tool_runs(annotation, good, expected, bad):
    assert entry_of(taking(annotation), {"x": good}).result == repr(expected)
    entry = entry_of(taking(annotation), {"x": bad})
    assert (entry.error_type, entry.attempts) == ("BadArguments", 0)


@each_case
def test_an_answer_that_breaks_a_constraint_is_asked_for_again(annotation, good, expected, bad):
    run = scripted([json.dumps(bad), json.dumps(good)], output=annotation).run("Go.")
    assert triggers(run) == ["malformed", "retry_model", "end_turn"]
    assert run.output == expected


def test_the_model_is_told_why_and_extra_keywords_are_held_too():
    def f(**paths: Safe): ...

    assert "it leaves the folder" in entry_of(f, {"source": "../x"}).error


def test_a_function_that_validates_its_own_calls_is_not_validated_twice():
    @pydantic.validate_call
    def f(number: Doubled):
        return number

    assert entry_of(f, {"number": 2}).result == 4


@dataclasses.dataclass
class FieldAsDefault:
    count: int = Field(gt=0)


class Prime(at.BaseMetadata): ...


@pytest.mark.parametrize(
    "annotation",
    [
        Annotated[str, no_dotdot],
        Annotated[str, at.Not(str.isdigit)],
        Annotated[int, Prime()],
        Annotated[str, at.Gt("a")],
        Annotated[list[int], at.Gt(0)],
        Annotated[list[str] | None, Field(pattern="a")],
        Annotated[int, at.MaxLen(3)],
        Annotated[dt.datetime, at.Timezone("Europe/Oslo")],
        FieldAsDefault,
    ],
)
def test_a_constraint_that_cannot_be_applied_is_refused_at_the_start(annotation):
    with pytest.raises(ts.ToolstateError, match="tool f: x: "):
        ts.tool(taking(annotation))
    with pytest.raises(ts.ToolstateError, match="output: "):
        scripted([], output=annotation)
