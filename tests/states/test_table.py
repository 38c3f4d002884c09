import itertools

import pytest

import toolstate as ts
from toolstate.states.table import TABLE, Trigger, move

PROMISED = {
    ("awaiting_model", "end_turn"): "done",
    ("awaiting_model", "tool_use"): "executing_tools",
    ("awaiting_model", "max_tokens"): "retrying",
    ("awaiting_model", "malformed"): "retrying",
    ("awaiting_model", "error"): "retrying",
    ("executing_tools", "tools_finished"): "awaiting_model",
    ("executing_tools", "tool_failed"): "retrying",
    ("retrying", "retry_model"): "awaiting_model",
    ("retrying", "retry_tools"): "executing_tools",
    ("awaiting_model", "limit_reached"): "exhausted",
    ("executing_tools", "limit_reached"): "exhausted",
    ("retrying", "limit_reached"): "exhausted",
    ("done", "user_message"): "awaiting_model",
    ("exhausted", "user_message"): "awaiting_model",
    ("awaiting_model", "user_message"): "awaiting_model",
    ("exhausted", "resume_model"): "awaiting_model",
    ("exhausted", "resume_tools"): "executing_tools",
    ("awaiting_model", "next_phase"): "awaiting_model",
    ("retrying", "next_phase"): "awaiting_model",
    ("done", "next_phase"): "awaiting_model",
    ("exhausted", "next_phase"): "awaiting_model",
    ("done", "limit_reached"): "exhausted",
    ("exhausted", "limit_reached"): "exhausted",
}


def test_there_are_exactly_five_states_and_each_is_a_string():
    assert list(ts.State) == ["awaiting_model", "executing_tools", "retrying", "done", "exhausted"]


def test_the_table_holds_the_promised_rows_once_each():
    rows = [((row.source, row.trigger), row.dest) for row in TABLE]
    assert sorted(rows) == sorted(PROMISED.items())


def test_the_machine_makes_every_move_of_the_table_and_no_other():
    for source, trigger in itertools.product(ts.State, Trigger):
        if (source, trigger) in PROMISED:
            assert move(source, trigger).dest == PROMISED[source, trigger]
        else:
            with pytest.raises(ts.ToolstateError, match=f"{trigger} in {source}"):
                move(source, trigger)
