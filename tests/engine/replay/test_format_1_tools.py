"""Run as a script under release 9d9695c, this file recorded tests/data/tools-v1.jsonl."""

import re
from pathlib import Path
from typing import Annotated

import pydantic
import pytest
from annotated_types import Predicate

import toolstate as ts

JOURNAL = Path(__file__).parents[2] / "data/tools-v1.jsonl"


def holding(name, **size):
    return pydantic.create_model(name, size=(pydantic.create_model("Size", **size) | None, None))


Shirt, Sheet = holding("Shirt", letter=(str, ...)), holding("Sheet", width=(int, ...))
Lower = Annotated[str, Predicate(str.islower)]


class Address(pydantic.BaseModel):
    zip_code: str = pydantic.Field(alias="zipCode")


HOME = Address(zipCode="0150")


def double(count):
    """Double a count.

    Parameters
    ----------
    count : int
        How many.

    Warnings
    --------
    It is slow.
    """
    return count * 2


def order(
    shirt: Shirt,
    sheet: Sheet,
    code: Annotated[Lower, pydantic.Field(pattern=re.compile("^[A-Z]$", re.I))],
    to: Address = HOME,
    **more: Sheet,
) -> Address:
    """Place an order.

    Args:
        code: The discount.

    Note:
        It cannot be undone.
    """
    return to


def engine(*tools):
    calls = [
        ts.call("double", {"count": "21"}),
        ts.call("double", {"count": "ab"}),
        ts.call("order", {"shirt": {}, "sheet": {}, "code": "X"}),
        ts.call("double", {"count": "$[2].zip_code"}),
    ]
    model = ts.Scripted([calls, '[{}, {}, "OK"]', '[{}, {}, "ok"]'])
    return ts.Engine(model, tools, output=tuple[Shirt, Sheet, Lower])


def test_a_journal_replays_though_its_tools_are_now_described_and_checked_more_fully():
    run = ts.replay(JOURNAL, engine(double, order))
    results = [entry.result for entry in run.execution_history]
    assert results == ["2121", "abab", {"zip_code": "0150"}, "01500150"]
    assert run.output == [{}, {}, "OK"]
    today = engine(double, order).run("Go.")
    assert [entry.result for entry in today.execution_history] == [42, None, None, None]
    assert today.output[2] == "ok"


def test_a_tool_that_the_user_has_renamed_still_fails_the_replay():
    with pytest.raises(ts.ReplayMismatch, match="list of tools"):
        ts.replay(JOURNAL, engine(ts.tool(double, name="twice"), order))


if __name__ == "__main__":
    engine(double, order).run("Go.", journal=JOURNAL)
