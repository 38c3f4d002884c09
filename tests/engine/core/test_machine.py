import asyncio
import copy

import pytest
from scripting import add, adding, both_drivers, results_in, scripted, text_of, triggers

import toolstate as ts


@both_drivers
def test_an_answer_ends_the_run_in_one_transition(drive):
    run = drive(scripted(["Hello."], [add]))
    assert [(t.source, t.trigger, t.dest) for t in run.transitions] == [
        ("awaiting_model", "end_turn", "done")
    ]
    assert [message.role for message in run.messages] == ["user", "assistant"]
    assert (run.final_result, run.exhausted_reason, run.error) == ("Hello.", None, None)


@both_drivers
def test_each_call_gets_one_result_in_order_after_one_assistant_message(drive):
    engine = scripted([["Adding.", *adding(2), ts.call("sum")], "Done."], [add])
    run = drive(engine)
    assert triggers(run) == ["tool_use", "tools_finished", "end_turn"]
    _, asked, *answers, _ = run.messages
    assert [(call.id, call.name) for call in asked.calls] == [
        (message.result.call_id, message.result.tool) for message in answers
    ]
    assert results_in(engine.model.requests[1]) == [
        {"success": True, "index": 0, "result": 1},
        {"success": True, "index": 1, "result": 2},
        {
            "success": False,
            "index": 2,
            "error": "there is no tool named 'sum'; the tools are: add",
            "error_type": "UnknownTool",
            "recoverable": False,
        },
    ]


def test_call_ids_that_a_server_repeats_are_made_unique():
    def reply(n):
        call = ts.call("add", {"a": n, "b": 1})
        return [type(call)(call.name, call.arguments, "call00001")] * 2

    run = scripted([reply(1), reply(2), "."], [add]).run("Go.")
    assert len({entry.call_id for entry in run.execution_history}) == 4


@pytest.mark.parametrize(
    ("reply", "trigger"),
    [
        ("", "malformed"),
        (" \n", "malformed"),
        ("<think>Hm.</think>", "malformed"),
        (ts.call(""), "malformed"),
        (ts.Reply("Adding.", "tool_use"), "malformed"),
        (adding(2001), "malformed"),
        (ts.Reply("The sum i", "max_tokens"), "max_tokens"),
        (ts.Reply(adding(1), "max_tokens"), "max_tokens"),
        (ts.Reply(adding(1), "error"), "error"),
    ],
)
def test_an_unusable_reply_is_retried_and_none_of_it_counts(reply, trigger):
    engine = scripted([reply, "Two."], [add], limits=ts.Limits(max_iterations=1))
    run = engine.run("Go.")
    assert triggers(run) == [trigger, "retry_model", "end_turn"]
    assert [message.text for message in run.messages] == ["Go.", "Two."]
    assert run.execution_history == []
    first, second = map(text_of, engine.model.requests)
    assert (first == second) is (trigger == "error")


def test_thinking_in_the_text_is_no_part_of_the_answer():
    run = scripted(["<think>One and one.</think>\nTwo."]).run("Go.")
    assert (run.final_result, run.messages[-1].thinking) == ("Two.", "One and one.")


def test_replies_that_stay_unusable_exhaust_the_run():
    run = scripted([""] * 3).run("Go.")
    assert (run.state, run.exhausted_reason, run.final_result) == ("exhausted", "bad_replies", None)
    assert "empty" in run.error


def test_a_usable_reply_restores_the_attempts():
    run = scripted(["", "", *adding(1), "", "", "One."], [add]).run("Go.")
    assert run.final_result == "One."


@both_drivers
def test_a_fatal_fault_raises_with_the_run_so_far_which_resumes(drive):
    engine = scripted([*adding(1), ts.ModelError("no such model"), "One.", "Hi."], [add])
    with pytest.raises(ts.ModelError, match="no such model") as caught:
        drive(engine)
    run = caught.value.run
    assert (run.state, run.error) == ("awaiting_model", "no such model")
    assert run.get_successful_tools() == ["add"]
    resumed = engine.resume(run)
    assert (resumed.final_result, resumed.error) == ("One.", None)
    assert triggers(engine.resume(run, "Say hi."))[-2:] == ["user_message", "end_turn"]


def test_a_model_that_returns_no_reply_is_a_model_error():
    class Wrong(ts.Model):
        name = "wrong"

        def send(self, request):
            return "text"

    with pytest.raises(ts.ModelError, match="must return a Reply"):
        ts.Engine(Wrong()).run("Go.")


@pytest.mark.parametrize(
    ("reply", "field"),
    [
        (ts.Reply(["Hi.", 3]), "parts"),
        (ts.Reply("Hi.", "stop"), "stop_reason"),
        (ts.Reply("Hi.", usage={"input_tokens": 1}), "usage"),
        (ts.Reply("Hi.", usage=ts.Usage(None, None)), "usage"),
        (ts.Reply("Hi.", usage=ts.Usage(1.0, 2)), "usage"),
        (ts.Reply((), "error", problem=OSError("down")), "problem"),
        (ts.Reply((), "error", retry_after="3"), "retry_after"),
        (ts.Reply((), "error", overflow=1), "overflow"),
    ],
)
def test_a_mistyped_reply_is_a_model_error_and_leaves_a_journal_that_loads(reply, field, tmp_path):
    with pytest.raises(ts.ModelError, match=f"{field}=") as caught:
        scripted([reply]).run("Go.", journal=tmp_path / "run.jsonl")
    assert ts.load(tmp_path / "run.jsonl") == caught.value.run


def test_usage_adds_up_over_all_requests_the_retried_ones_too():
    usage = ts.Usage(10, 5, 1)
    run = scripted([ts.Reply(text, usage=usage) for text in ("", "Hi.")]).run("Go.")
    assert (run.usage, run.usage.total_tokens) == (ts.Usage(20, 10, 2), 30)


def test_resume_goes_on_with_a_message_and_leaves_the_given_state_alone():
    engine = scripted(["Hello.", *adding(1), "One.", "Bye."], [add])
    first = engine.run("Hi.")
    before = copy.deepcopy(first)
    second = engine.resume(first, "Add.")
    third = asyncio.run(engine.aresume(first, {"role": "user", "content": "Go."}))
    assert first == before
    assert triggers(second)[:3] == ["end_turn", "user_message", "tool_use"]
    assert second.final_result == "One."
    assert [message.text for message in third.messages] == ["Hi.", "Hello.", "Go.", "Bye."]


def test_a_finished_run_with_no_message_comes_back_as_it_is():
    engine = scripted(["Hello."])
    run = engine.run("Hi.")
    assert engine.resume(run) == run


def test_replace_gives_a_changed_copy():
    engine = scripted(["Old."], ts.ToolRegistry([add]), system="Be brief.")
    other = engine.replace(model=ts.Scripted([*adding(1), "New."]))
    assert other.run("Go.").get_successful_tools() == ["add"]
    assert other.system == "Be brief."
    assert engine.run("Go.").final_result == "Old."


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: ts.Engine("qwen3:4b"), "Ollama"),
        (lambda: ts.Engine(ts.Scripted), "takes a model"),
        (lambda: scripted([], [add, add]), "two tools"),
        (lambda: scripted([], limits=10), "Limits"),
        (lambda: scripted([], system=["Be brief."]), "system"),
        (lambda: scripted([], output=bytes), "output"),
        (lambda: scripted([], require=["add"]), "require"),
        (lambda: scripted([], on_event=asyncio.sleep), "astream"),
        (lambda: scripted([]).replace(modle=None), "no modle"),
        (lambda: scripted([]).run("Go.", if_exists="replace"), "if_exists"),
        (lambda: scripted([]).resume(None), "a state, a path"),
        (lambda: ts.Limits(max_iterations=0), "max_iterations"),
        (lambda: ts.Limits(max_tool_calls=-1), "max_tool_calls"),
        (lambda: ts.Limits(max_total_tokens="many"), "max_total_tokens"),
        (lambda: ts.Limits(max_seconds=-1), "max_seconds"),
        (lambda: ts.Limits(max_parallel=1.5), "max_parallel"),
    ],
)
def test_a_mistake_in_set_up_says_what_is_wrong(build, cause):
    with pytest.raises(ts.ToolstateError, match=cause):
        build()
