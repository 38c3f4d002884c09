import dataclasses
import datetime as dt
import enum
import functools
from collections.abc import Callable
from typing import Annotated, Any, Literal, NewType

import pydantic
import pytest

import toolstate as ts


def schema(fn):
    made = ts.tool(fn, name="f")
    return ts.ToolRegistry([made]).get_schema("f")


def taking(annotation):
    def f(x): ...

    f.__annotations__["x"] = annotation
    return f


def google(city: str, days: int = 3):
    """Get the forecast.

    It is updated hourly.

    Args:
        city (str): Where to
            look.
        days: How far ahead.

    Returns:
        The forecast.
    """


def numpy(city: str, days: int = 3):
    """Get the forecast.

    It is updated hourly.

    Parameters
    ----------
    city : str
        Where to
        look.
    days : int, optional
        How far ahead.

    Returns
    -------
    str
        The forecast.
    """


def sphinx(city: str, days: int = 3):
    """Get the forecast.

    It is updated hourly.

    :param str city: Where to
        look.
    :param days: How far ahead.
    :type days: int
    :returns: The forecast.
    """


@pytest.mark.parametrize("fn", [google, numpy, sphinx])
def test_each_style_of_docstring_gives_the_same_schema(fn):
    assert ts.ToolRegistry([fn]).get_schema(fn.__name__) == {
        "name": fn.__name__,
        "description": "Get the forecast.\n\nIt is updated hourly.",
        "parameters": {
            "type": "object",
            "properties": {
                "city": {"type": "string", "description": "Where to look."},
                "days": {"type": "integer", "description": "How far ahead.", "default": 3},
            },
            "required": ["city"],
            "additionalProperties": False,
        },
    }


def test_numpy_parameters_that_share_a_line_share_its_description():
    def f(x: int, y: int):
        """Move.

        Parameters
        ----------
        x, y : int
            A position.
        """

    properties = schema(f)["parameters"]["properties"]
    assert [each["description"] for each in properties.values()] == ["A position."] * 2


class Unit(enum.Enum):
    C = "celsius"
    F = "fahrenheit"


@dataclasses.dataclass
class Line:
    sku: str
    tags: list[str] = dataclasses.field(default_factory=list)


@pytest.mark.parametrize(
    ("annotation", "expected"),
    [
        (Any, {}),
        (float, {"type": "number"}),
        (bool, {"type": "boolean"}),
        ("int", {"type": "integer"}),
        (NewType("Id", str), {"type": "string"}),
        (dt.date, {"type": "string", "format": "date"}),
        (Unit, {"type": "string", "enum": ["celsius", "fahrenheit"]}),
        (Literal[1, 2], {"type": "integer", "enum": [1, 2]}),
        (list[int], {"type": "array", "items": {"type": "integer"}}),
        (dict[str, int], {"type": "object", "additionalProperties": {"type": "integer"}}),
        (int | None, {"anyOf": [{"type": "integer"}, {"type": "null"}]}),
        (Annotated[str, "A name."], {"type": "string", "description": "A name."}),
        (
            Annotated[int, pydantic.Field(ge=1, description="A count.")],
            {"type": "integer", "minimum": 1, "description": "A count."},
        ),
        (
            Line,
            {
                "type": "object",
                "properties": {
                    "sku": {"type": "string"},
                    "tags": {"type": "array", "items": {"type": "string"}},
                },
                "required": ["sku"],
                "additionalProperties": False,
            },
        ),
    ],
)
def test_an_annotation_becomes_its_json_schema(annotation, expected):
    assert schema(taking(annotation))["parameters"]["properties"]["x"] == expected


@pytest.mark.parametrize(
    "annotation",
    [bytes, complex, Callable[[], int], list[Exception], dict[tuple[int], int], "Missing", [int]],
)
def test_an_unsupported_annotation_fails_when_the_tool_is_built(annotation):
    with pytest.raises(ts.ToolstateError, match="tool f: x: "):
        ts.tool(taking(annotation))


@pytest.mark.parametrize("pattern", ["(", r"\p{Nothing}"])
def test_a_pattern_that_is_not_valid_fails_when_the_tool_is_built(pattern):
    with pytest.raises(ts.ToolstateError, match="pattern"):
        ts.tool(taking(Annotated[str, pydantic.Field(pattern=pattern)]))
    with pytest.raises(ts.ToolstateError, match="pattern"):
        ts.Tool("f", "", {"patternProperties": {pattern: {}}}, dict)


def test_a_bound_that_no_schema_can_hold_fails_when_the_tool_is_built():
    with pytest.raises(ts.ToolstateError, match="bound 2024-01-31"):
        ts.tool(taking(Annotated[dt.date, pydantic.Field(gt=dt.date(2024, 1, 31))]))


def test_a_return_annotation_with_no_json_form_is_no_obstacle():
    def f() -> "Missing": ...  # noqa: F821

    assert schema(f)["parameters"]["properties"] == {}


def test_methods_partials_and_callable_objects_show_only_what_the_model_may_pass():
    class Shop:
        def find(self, order: str): ...
        def __call__(self, order: str): ...

    def find(db: sorted, order: str, *, user: bytes): ...

    for fn in (Shop().find, Shop(), functools.partial(find, None, user=b"me")):
        assert schema(fn)["parameters"]["properties"] == {"order": {"type": "string"}}


def test_changing_a_schema_that_was_handed_out_leaves_the_tool_alone():
    registry = ts.ToolRegistry([google])
    registry.get_schema("google")["parameters"]["required"].clear()
    assert registry.get_schema("google")["parameters"]["required"] == ["city"]


@pytest.mark.parametrize(
    "parameters",
    [
        "object",
        {"type": "array"},
        {"properties": {"x": {"type": "int"}}},
        {"properties": {"x": {"$ref": "#/$defs/missing"}}},
        {"properties": {"x": {"$ref": "other.json"}}},
    ],
)
def test_a_bad_raw_schema_fails_when_the_tool_is_built(parameters):
    with pytest.raises(ts.ToolstateError, match="tool f: bad schema"):
        ts.Tool("f", "", parameters, dict)


def test_a_raw_schema_may_hold_keywords_of_its_own():
    parameters = {"properties": {"x": {"type": "integer", "x-ui": {"properties": 3}}}}
    assert ts.ToolRegistry([ts.Tool("f", "", parameters, dict)]).execute("f", {"x": 1}) == {"x": 1}
