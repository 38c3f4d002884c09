import copy
import json

import cattrs
import pytest
from scripting import add, adding, echo, results_in, scripted

import toolstate as ts

pay = ts.tool(lambda: "paid", name="pay", approval=True)


def test_records_read_as_attributes_and_as_items():
    run = scripted([*adding(1), "One."], [add]).run("Go.")
    entry = run.execution_history[0]
    fields = ["tool", "arguments", "result", "success", "error", "attempts"]
    assert [entry[name] for name in fields] == ["add", {"a": 0, "b": 1}, 1, True, None, 1]
    assert entry.result == 1
    assert run.transitions[0]["dest"] == run.transitions[0].dest == "executing_tools"
    assert run.messages[0]["content"] == "Go."
    assert ts.Reply(["a", "b"])["text"] == "ab"
    with pytest.raises(KeyError):
        entry["nothing"]


def test_get_successful_tools_names_the_calls_that_succeeded_in_order():
    calls = [ts.call("echo", {"value": 1}), ts.call("add", {}), *adding(1)]
    assert scripted([calls, "."], [add, echo]).run("Go.").get_successful_tools() == ["echo", "add"]


def test_raise_for_state_raises_unless_the_run_is_done():
    scripted(["Hi."]).run("Go.").raise_for_state()
    exhausted = scripted([ConnectionError("refused")] * 3).run("Go.")
    with pytest.raises(ts.ToolstateError, match=r"model_unavailable.*refused") as caught:
        exhausted.raise_for_state()
    assert caught.value.run is exhausted
    with pytest.raises(ts.ToolstateError, match="paused on pay"):
        scripted([ts.call("pay")], [pay]).run("Go.").raise_for_state()


def test_an_added_result_takes_the_next_index_and_feeds_references():
    engine = scripted([*adding(1), "One.", ts.call("echo", {"value": "$[1].id"}), "."], [add, echo])
    run = engine.run("Go.")
    run.add_tool_result("find", {"name": "Ada"}, {"id": 7})
    assert [entry.tool for entry in run.execution_history] == ["add", "find"]
    assert engine.resume(run, "Again.").execution_history[2].result == 7
    assert results_in(engine.model.requests[2])[1]["result"] == {"id": 7}


def test_a_new_state_takes_results_and_then_a_first_message():
    run = ts.OrchestrationState()
    run.add_tool_result("find", {}, {"id": 7})
    assert ts.resolve_argument_dependencies({"x": "$[0].id"}, run.execution_history) == {"x": 7}
    with pytest.raises(ts.ToolstateError, match="no prompt"):
        scripted([]).resume(run)
    assert scripted(["Seven."]).resume(run, "Which id?").final_result == "Seven."


def test_the_next_resume_journals_an_added_result(tmp_path):
    engine = scripted(["Hi."])
    run = engine.run("Go.", journal=tmp_path / "run.jsonl")
    run.add_tool_result("find", {}, 7)
    engine.resume(run)
    assert ts.load(tmp_path / "run.jsonl") == run


def test_a_result_cannot_be_added_while_calls_are_open():
    run = scripted([ts.call("pay")], [pay]).run("Go.")
    with pytest.raises(ts.ToolstateError, match="calls are open"):
        run.add_tool_result("find", {}, 7)


@pytest.mark.parametrize("given", [(None, {}, 1), ("find", [], 1), ("find", {}, object())])
def test_a_result_that_cannot_be_recorded_is_refused_and_changes_nothing(given):
    run = scripted(["Hi."]).run("Go.")
    before = copy.deepcopy(run)
    with pytest.raises(ts.ToolstateError):
        run.add_tool_result(*given)
    assert run == before


def test_a_paused_state_that_went_through_cattrs_and_json_is_equal_and_resumes():
    engine = scripted([[*adding(1), ts.call("pay")], "Paid."], [add, pay])
    run = engine.run("Go.")
    back = cattrs.structure(json.loads(json.dumps(cattrs.unstructure(run))), ts.OrchestrationState)
    assert back == run
    assert engine.resume(back, decisions={back.pending[0].id: ts.Approve()}).state == "done"


def test_a_state_prints_as_one_short_line():
    run = scripted([*adding(1), "word " * 500], [add]).run("Go.")
    assert repr(run).startswith("<OrchestrationState done, 1 call")
    assert len(repr(run)) < 150
