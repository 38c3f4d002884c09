import time

from scripting import add, adding, both_drivers, scripted, triggers

import toolstate as ts


@both_drivers
def test_the_calls_of_the_last_reply_run_and_then_the_run_is_exhausted(drive):
    run = drive(scripted(adding(20), [add]))
    assert (run.state, run.exhausted_reason) == ("exhausted", "max_iterations")
    assert (run.final_result, len(run.execution_history), run.usage.requests) == (None, 10, 10)


def test_an_exhausted_run_resumes_with_a_fresh_budget():
    engine = scripted([*adding(3), "Done."], [add], limits=ts.Limits(max_iterations=2))
    run = engine.resume(engine.run("Go."))
    assert "resume_model" in triggers(run)
    assert (run.final_result, run.exhausted_reason) == ("Done.", None)
    assert len(run.execution_history) == 3


def test_every_limit_counts_per_turn():
    turn = [ts.Reply(adding(1), usage=ts.Usage(60, 0, 1)), "One."]
    limits = ts.Limits(max_iterations=2, max_tool_calls=1, max_total_tokens=100)
    engine = scripted(turn * 3, [add], limits=limits)
    run = engine.resume(engine.resume(engine.run("Go."), "Again."), "Again.")
    assert (run.state, run.get_successful_tools()) == ("done", ["add"] * 3)


def test_none_means_no_limit():
    limits = ts.Limits(max_iterations=None, max_parallel=None)
    assert scripted([*adding(40), adding(20), "."], [add], limits=limits).run("Go.").state == "done"


@both_drivers
def test_single_tool_mode_refuses_further_calls_and_asks_once_more_without_tools(drive):
    engine = scripted([adding(3), "One."], [add], limits=ts.Limits(max_tool_calls=1))
    run = drive(engine)
    assert [entry.error_type for entry in run.execution_history] == [None, *["LimitReached"] * 2]
    assert [len(request.tools) for request in engine.model.requests] == [1, 0]
    assert run.final_result == "One."


def test_a_model_that_still_calls_when_its_calls_are_spent_exhausts_the_run():
    run = scripted(adding(3), [add], limits=ts.Limits(max_tool_calls=1)).run("Go.")
    assert (run.exhausted_reason, run.usage.requests) == ("max_tool_calls", 2)
    assert [entry.success for entry in run.execution_history] == [True, False]


def test_the_last_calls_allowed_go_to_those_asked_for_first():
    calls = [*adding(1), ts.call("add", {"a": "$[0]", "b": 1}), *adding(1)]
    run = scripted([calls, "."], [add], limits=ts.Limits(max_tool_calls=2)).run("Go.")
    assert [entry.success for entry in run.execution_history] == [True, True, False]


def test_a_call_that_never_starts_spends_no_call():
    script = [ts.call("add", {}), *adding(1), "One."]
    run = scripted(script, [add], limits=ts.Limits(max_tool_calls=1)).run("Go.")
    assert run.get_successful_tools() == ["add"]


def test_no_request_is_made_once_the_tokens_are_spent():
    script = [ts.Reply([call], usage=ts.Usage(40, 10, 1)) for call in adding(5)]
    run = scripted(script, [add], limits=ts.Limits(max_total_tokens=100)).run("Go.")
    assert (run.exhausted_reason, len(run.execution_history)) == ("max_total_tokens", 2)


def test_no_call_starts_once_the_time_is_spent_and_resume_runs_the_rest():
    slow = ts.tool(lambda: time.sleep(0.6), name="slow")
    script = [[ts.call("slow"), *adding(1)], "Done."]
    engine = scripted(script, [slow, add], limits=ts.Limits(max_seconds=0.5))
    run = engine.run("Go.")
    assert (run.exhausted_reason, run.get_successful_tools()) == ("max_seconds", ["slow"])
    assert 0 < engine.model.requests[0].timeout <= 0.5
    run = engine.replace(limits=ts.Limits()).resume(run)
    assert triggers(run)[1:3] == ["limit_reached", "resume_tools"]
    assert run.get_successful_tools() == ["slow", "add"]


def test_a_wait_that_would_pass_the_time_limit_is_not_made():
    limits, retry = ts.Limits(max_seconds=20), ts.Retry(base_delay=30)
    run = scripted([ConnectionError("refused")], limits=limits, retry=retry).run("Go.")
    assert (triggers(run), run.exhausted_reason) == (["error", "limit_reached"], "max_seconds")
    assert "refused" in run.error


def test_time_spent_paused_does_not_count():
    script, tools = [*adding(1), "One."], [ts.tool(add, approval=True)]
    engine = scripted(script, tools, limits=ts.Limits(max_seconds=1))
    run = engine.run("Go.")
    time.sleep(1.05)
    assert engine.resume(run, decisions={run.pending[0].id: ts.Approve()}).state == "done"


def test_resuming_from_a_pause_refills_nothing():
    engine = scripted(adding(2), [ts.tool(add, approval=True)], limits=ts.Limits(max_iterations=1))
    run = engine.run("Go.")
    run = engine.resume(run, decisions={run.pending[0].id: ts.Approve()})
    assert run.exhausted_reason == "max_iterations"
