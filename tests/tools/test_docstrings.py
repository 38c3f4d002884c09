import datetime
import functools

import pytest
from scripting import entry_of

import toolstate as ts


def documented(text):
    def f(count):
        return repr(count * 2)

    f.__doc__ = text
    return ts.tool(f)


@pytest.mark.parametrize(
    "text",
    [
        "Double.\n\nArgs:\n    count (int): How many.",
        "Double.\n\nParameters\n----------\ncount : int\n    How many.",
        "Double.\n\nParameters\n---\ncount : int, default 1\n    How many.",
        "Double.\n\nKeyword Args:\n    count (int): How\n        many.",
        "Double.\n\n:param int count: How many.",
        "Double.\n\n:param count: How many.\n:type count: :class:`int`",
    ],
)
def test_a_documented_type_counts_where_there_is_no_annotation(text):
    tool = documented(text)
    assert tool.description == "Double."
    assert tool.parameters["properties"]["count"] == {"type": "integer", "description": "How many."}
    assert entry_of(tool, {"count": "21"}).result == "42"


@pytest.mark.parametrize(
    ("spelt", "annotation"),
    [
        ("float, optional", float),
        ("boolean", bool),
        ("list of str", list[str]),
        ("List[int]", list[int]),
        ("list of Widget", list),
        ("tuple of int", tuple[int, ...]),
        ("tuple[int, str]", tuple[int, str]),
        ("dict of str to int", dict),
        ("Optional[int]", int | None),
        ("int or list of int", int | list[int]),
        ("int, float or None", int | float | None),
        ("datetime.date", datetime.date),
        ("array_like", object),
        ("int or Widget", object),
        ("bytes", object),
        ("datetime", object),
        ("anything (really", object),
        ("print('run')", object),
    ],
)
def test_a_documented_type_is_read_as_far_as_it_is_understood(spelt, annotation):
    def annotated(count: annotation): ...

    tool = documented(f"Do.\n\nParameters\n----------\ncount : {spelt}")
    assert tool.parameters == ts.tool(annotated).parameters


def test_an_annotation_wins_and_choices_and_a_default_of_none_are_kept():
    def f(a: str, b, c=None):
        """Do.

        Parameters
        ----------
        a : int
        b : {'C', 'F'}
        c : int
        """
        return [a, b, c]

    assert entry_of(f, {"a": "1", "b": "C", "c": None}).result == ["1", "C", None]
    assert entry_of(f, {"a": "1", "b": "K"}).error_type == "BadArguments"


@pytest.mark.parametrize(
    ("entries", "rest"),
    [
        ("Args:\n    count (int): How many.", "Never call it twice."),
        ("Args:\n    count (int): How many.\nReturns:\n    Twice that.", "Note:\n    It is slow."),
        ("Args:\n    count (int): How many.", "Warning: it is slow.\n\nExample:\n    f(2)"),
        ("Parameters\n----------\ncount : int\n    How many.", "Warnings\n--------\nIt is slow."),
        ("Parameters\n----------\ncount : int\n    How many.", "Never call it\ntwice: it is slow."),
        (":param count: How many.\n:type count: int", "Never call it twice."),
        (":param int count: How many.\n:raises ValueError: Never.", ".. note:: It is slow."),
        (":param int count: How many.", ":warning: It is slow."),
    ],
)
def test_all_the_prose_reaches_the_model_wherever_it_stands(entries, rest):
    for parts in (entries, rest), (rest, entries):
        tool = documented("\n\n".join(["Double.", *parts]))
        assert tool.description == f"Double.\n\n{rest}"
        assert tool.parameters["properties"] == {
            "count": {"type": "integer", "description": "How many."}
        }


def test_prose_among_the_arguments_costs_none_of_them():
    tool = documented("Double.\n\nArgs:\n    count (int): How many.\n\n    Never call it twice.")
    assert tool.description == "Double.\n\nNever call it twice."
    assert entry_of(tool, {"count": "21"}).result == "42"


def test_an_entry_on_no_parameter_is_prose_and_one_on_a_hidden_parameter_stays_hidden():
    def f(db, context: ts.CallContext, **filters):
        """Search.

        Args:
            db: The connection.
            context: From the engine.
            **filters: Such as colour.
        """

    description = ts.tool(functools.partial(f, None)).description
    assert description == "Search.\n\n**filters: Such as colour."
