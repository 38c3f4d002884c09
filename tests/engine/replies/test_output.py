import dataclasses
import datetime as dt
import enum
from typing import TypedDict

import pydantic
import pytest
from scripting import add, adding, both_drivers, scripted, text_of, triggers

import toolstate as ts


@dataclasses.dataclass
class Total:
    amount: int


class Mood(enum.Enum):
    GLAD = "glad"


class Visit(pydantic.BaseModel):
    day: dt.date


class Row(TypedDict):
    mood: Mood


@pytest.mark.parametrize(
    ("output", "text", "expected"),
    [
        (Total, '{"amount": "3"}', Total(3)),
        (Total, '```json\n{"amount": 3}\n```', Total(3)),
        (Total, 'Here it is:\n```JSON\n{"amount": 3}\n```', Total(3)),
        (Visit, '{"day": "2024-01-31"}', Visit(day=dt.date(2024, 1, 31))),
        (list[Row], '[{"mood": "glad"}]', [{"mood": Mood.GLAD}]),
        (Mood, "glad", Mood.GLAD),
        (Mood, '"glad"', Mood.GLAD),
        (str, "42", "42"),
        (int, "0", 0),
        (bool, "false", False),
        (bool, "True", True),
        (str | None, "In stock.", "In stock."),
        (str, 'Write:\n```\n"a"\n```', 'Write:\n```\n"a"\n```'),
        (dt.date | None, "2024-01-31", dt.date(2024, 1, 31)),
        (Total | None, "null", None),
    ],
)
def test_the_answer_comes_as_the_type_asked_for(output, text, expected):
    run = scripted([text], output=output).run("Go.")
    assert (repr(run.output), run.final_result) == (repr(expected), text)


@both_drivers
def test_an_answer_that_does_not_fit_is_retried_with_the_reason_and_tools_still_work(drive):
    script = [*adding(1), '{"amount": 1.5}', '{"amount": 1}']
    engine = scripted(script, [add], output=Total)
    run = drive(engine)
    assert triggers(run)[2:] == ["malformed", "retry_model", "end_turn"]
    assert run.output == Total(1)
    requests = engine.model.requests
    assert "amount: must be of type integer" in text_of(requests[2])
    assert [(bool(r.tools), bool(r.format)) for r in requests] == [(1, 0), (1, 0), (0, 1)]


@pytest.mark.parametrize("text", ["About three.", "{}", '{"amount": 1, "x": 2}', "[" * 50_000])
def test_answers_that_never_fit_exhaust_the_run(text):
    run = scripted([text] * 3, output=Total).run("Go.")
    assert (run.exhausted_reason, run.output, run.final_result) == ("bad_replies", None, None)
    assert "does not fit" in run.error


def test_a_loaded_run_holds_json_data_and_the_engine_gives_it_its_type_back(tmp_path):
    engine, path = scripted(['{"amount": 3}'], output=Total), tmp_path / "run.jsonl"
    run = engine.run("Go.", journal=path)
    assert ts.load(path) == run
    assert ts.load(path).output == {"amount": 3}
    assert engine.resume(path).output == Total(3)


@pytest.mark.parametrize("output", [str, bool, Total])
def test_an_answer_recorded_with_no_type_is_not_forced_into_one(output):
    run = scripted(["Hello."]).run("Go.")
    assert scripted([], output=output).resume(run).output is None


def test_a_new_turn_clears_the_last_answer():
    engine = scripted(["1", "a", "b", "c"], output=int)
    assert engine.resume(engine.run("Go."), "Again.").output is None


def test_a_fenced_answer_may_hold_a_code_block_inside_a_string():
    reply = 'Here:\n```json\n{"code": "```py\\nprint(1)\\n```"}\n```'
    run = ts.Engine(ts.Scripted([reply]), output=dict[str, str]).run("Go.")
    assert run.output == {"code": "```py\nprint(1)\n```"}
