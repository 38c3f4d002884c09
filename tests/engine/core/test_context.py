"""What the user's own functions are told, and what a run tells the user."""

import asyncio
import json

import pytest
from scripting import PATIENCE, add, adding, outcomes, scripted

import toolstate as ts
from toolstate import call


def test_the_function_for_the_system_prompt_is_called_once_a_turn():
    def system(context):
        told.append(context)
        return f"Turn {len(told)} of {context.deps}."

    told = []
    engine = scripted([*adding(1), ".", "."], [ts.tool(add, approval=True)], system=system)
    run = engine.run("Go.", deps="Ada")
    run = engine.resume(run, decisions={run.pending[0].id: ts.Approve()}, deps="Ada")
    engine.resume(run, "More.", deps="Bo")
    prompts = [request.messages[0].text.split("\n")[0] for request in engine.model.requests]
    assert prompts == ["Turn 1 of Ada.", "Turn 1 of Ada.", "Turn 2 of Bo."]
    assert told[0].now.timestamp() == pytest.approx(run.events[0].at, abs=1e-5)


def test_a_replay_gives_that_function_the_recorded_time_and_compares_every_turn(driver):
    engine = scripted([".", "."], system=lambda context: f"{context.deps} at {context.now}")
    driver.run(engine, deps="Ada")
    driver.resume(engine, "More.", deps="Ada")
    with pytest.raises(ts.ReplayMismatch, match=r"transition 1 .*system prompt"):
        ts.replay(driver.journal, engine, deps="Bo")


def test_guards_and_approval_rules_may_be_async_and_take_the_context(driver):
    async def guard(context: ts.CallContext, arguments, history):
        await asyncio.sleep(0)
        return None if arguments["a"] in context.deps else "Not yours."

    async def approval(arguments, *, context: ts.CallContext):
        return context.deps[arguments["a"]]

    engine = scripted([adding(3), "."], [ts.tool(add, guard=guard, approval=approval)])
    run = driver.run(engine, deps={1: False, 2: True})
    assert outcomes(run.execution_history) == ["add: Refused", "add"]
    assert [each.index for each in run.pending] == [2]


def test_a_guard_sees_the_calls_that_ran_and_no_imported_one(driver):
    def guard(arguments, history):
        return str([entry.imported for entry in history])

    earlier = scripted([*adding(1), "."], [add]).run("Go.").messages
    engine = scripted(
        [[*adding(1), call("check")], "."], [add, ts.tool(lambda: 1, name="check", guard=guard)]
    )
    run = driver.run(engine, [*earlier, {"role": "user", "content": "More."}])
    assert run.execution_history[-1].error == "[False]"


@pytest.mark.parametrize("lack", ["deps", "tool"])
def test_an_approval_that_could_run_nothing_is_refused_before_it_is_recorded(driver, lack):
    @ts.tool(approval=True)
    def pay(context: ts.CallContext):
        return context.deps

    engine = scripted([call("pay"), "."], [pay])
    driver.run(engine, deps="bank")
    before = driver.journal.read_bytes()
    with pytest.raises(ts.ToolstateError, match=lack):
        if lack == "deps":
            driver.decide(engine, ts.Approve())
        else:
            driver.decide(scripted([], [ts.tool(pay, name="send")]), ts.Approve(), deps="bank")
    assert driver.journal.read_bytes() == before
    assert driver.decide(engine, ts.Approve(), deps="bank").execution_history[0].result == "bank"


@pytest.mark.parametrize("prompt", ["hang", "job"])
def test_max_seconds_cuts_off_an_async_read_and_resume_runs_it_again(driver, prompt):
    @ts.tool(read_only=True)
    async def hang():
        await asyncio.sleep(waits.pop())

    @ts.routine
    def job(steps: ts.Steps):
        return steps.call(hang)

    waits = [0, PATIENCE]
    engine = scripted([call(prompt), "."], [hang, job], limits=ts.Limits(max_seconds=0.5))
    run = driver.run(engine)
    assert (run.exhausted_reason, run.execution_history) == ("max_seconds", [])
    assert outcomes(driver.resume(engine).execution_history) == [prompt]


def test_a_run_and_its_parts_give_copies_that_are_json_data():
    engine = scripted([*adding(1), call("ask_user", {"question": "Who?"})], [add, ts.ask_user])
    run = engine.run("Go.")
    for kind, records in [
        (ts.OrchestrationState, [run]),
        (ts.Event, run.events),
        (ts.Result, run.execution_history),
        (ts.Pending, run.pending),
    ]:
        assert records
        for record in records:
            assert isinstance(record, kind)
            assert json.loads(json.dumps(record.to_dict())) == record.to_dict()
    run.to_dict()["execution_history"][0]["arguments"].clear()
    assert run.to_dict()["execution_history"][0]["arguments"] == {"a": 0, "b": 1}
