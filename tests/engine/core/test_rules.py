from typing import Annotated

import pytest
from scripting import add, adding, both_drivers, echo, entry_of, scripted, text_of, triggers

import toolstate as ts


def looked_up(arguments, history):
    if not any(entry.success and entry.result == arguments["order"] for entry in history):
        return "Look the order up first."
    return None


@both_drivers
def test_a_guard_refuses_a_call_until_its_rule_holds(drive):
    refunded = []

    @ts.tool(guard=looked_up, retry=ts.Retry(attempts=1))
    def refund(order: int):
        refunded.append(order)

    asking = ts.call("refund", {"order": "7"})
    engine = scripted([asking, [ts.call("echo", {"value": 7}), asking], "."], [refund, echo])
    run = drive(engine)
    assert [entry.attempts for entry in run.execution_history] == [0, 1, 1]
    assert "Look the order up first." in text_of(engine.model.requests[1])
    assert refunded == [7]


def test_the_guard_of_a_read_sees_the_earlier_reads_of_its_reply():
    show = ts.tool(lambda order: order, name="show", read_only=True, guard=looked_up)
    calls = [ts.call("echo", {"value": 7}), ts.call("show", {"order": 7})]
    assert scripted([calls, "."], [echo, show]).run("Go.").execution_history[1].success


@pytest.mark.parametrize("guard", [lambda *_: 1 / 0, lambda *_: False, lambda *_: True])
def test_a_guard_that_fails_or_gives_no_clear_verdict_refuses(guard):
    entry = entry_of(ts.tool(echo, guard=guard), {"value": 1})
    assert (entry.error_type, entry.attempts) == ("Refused", 0)


def test_a_guard_cannot_change_the_arguments():
    guarded = ts.tool(echo, guard=lambda arguments, _: arguments["value"].clear())
    assert entry_of(guarded, {"value": [1]}).result == [1]


def test_a_guard_is_asked_before_a_person_and_again_after():
    verdicts = ["Closed.", None, "Closed again."]
    guarded = ts.tool(add, approval=True, guard=lambda *_: verdicts.pop(0))
    engine = scripted([*adding(2), "."], [guarded])
    run = engine.run("Go.")
    run = engine.resume(run, decisions={run.pending[0].id: ts.Approve()})
    assert [entry.error for entry in run.execution_history] == ["Closed.", "Closed again."]


def test_a_turn_cannot_end_before_a_required_tool_is_called():
    engine = scripted(["Guess.", *adding(1), "One.", *["Guess."] * 3], [add], require=["add"])
    run = engine.run("Go.")
    assert (triggers(run)[:3], run.final_result) == (
        ["malformed", "retry_model", "tool_use"],
        "One.",
    )
    assert "call add" in engine.model.requests[1].messages[-1].text
    run = engine.resume(run, "Again.")
    assert (run.exhausted_reason, run.final_result) == ("bad_replies", None)


def test_a_call_that_was_refused_does_not_meet_a_requirement():
    script = [ts.call("add", {}), "Guess.", *adding(1), "One."]
    assert scripted(script, [add], require=["add"]).run("Go.").final_result == "One."


@both_drivers
def test_a_call_context_is_hidden_and_its_key_lasts_through_retries(drive):
    seen, deps = [], object()

    @ts.tool(idempotent=True)
    def pay(context: ts.CallContext, amount: int):
        seen.append(context)
        if context.attempt == 1:
            raise TimeoutError

    for _ in range(2):
        engine = scripted([[ts.call("pay", {"amount": 5})] * 2, "."], [pay])
        drive(engine, deps=deps)
    assert list(engine.model.requests[0].tools[0].parameters["properties"]) == ["amount"]
    assert [(each.deps, each.attempt) for each in seen] == [(deps, 1), (deps, 2)] * 4
    keys = [each.idempotency_key for each in seen]
    assert keys[::2] == keys[1::2]
    assert len(set(keys)) == 4


def test_the_key_lasts_through_a_crash_and_deps_stay_out_of_the_journal(tmp_path):
    seen, path = [], tmp_path / "run.jsonl"

    @ts.tool(idempotent=True)
    def pay(context: ts.CallContext):
        seen.append(context)
        if context.attempt == 1:
            raise KeyboardInterrupt

    engine = scripted([ts.call("pay"), "."], [pay])
    with pytest.raises(KeyboardInterrupt):
        engine.run("Go.", journal=path, deps="first secret")
    engine.resume(path, deps="second secret")
    assert seen[1] == ts.CallContext("second secret", 2, seen[0].idempotency_key)
    assert "secret" not in path.read_text() + repr(seen)


@pytest.mark.parametrize("kind", [ts.CallContext | None, Annotated[ts.CallContext, "Who asks."]])
def test_a_model_cannot_see_or_pass_the_context(kind):
    def whoami(context: kind = None, **more: str):
        return context.attempt

    assert ts.tool(whoami).parameters["properties"] == {}
    assert entry_of(whoami).result == 1
    assert entry_of(whoami, {"context": "admin"}).error_type == "BadArguments"
