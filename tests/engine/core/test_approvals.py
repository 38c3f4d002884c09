import pytest
from scripting import both_drivers, echo, scripted, triggers

import toolstate as ts


class Crash(BaseException):
    pass


class Bank:
    def __init__(self, *errors, **options):
        self.paid, self._errors = [], list(errors)
        self.tool = ts.tool(self.pay, **options)

    def pay(self, amount: int):
        self.paid.append(amount)
        if self._errors:
            raise self._errors.pop(0)
        return "receipt"


def paying(*amounts):
    return [ts.call("pay", {"amount": amount}) for amount in amounts]


def decide(engine, run, decision):
    return engine.resume(run, decisions={run.pending[0].id: decision})


def crashed(engine):
    with pytest.raises(Crash) as caught:
        engine.run("Go.")
    return caught.value.run


@both_drivers
def test_a_run_pauses_in_executing_tools_and_what_is_approved_is_what_runs(drive):
    bank = Bank(approval=True)
    calls = [ts.call("echo", {"value": "5"}), *paying("$[0]"), ts.call("echo", {"value": "$[1]"})]
    engine = scripted([calls, "Paid."], [echo, bank.tool])
    run = drive(engine)
    (pending,) = run.pending
    assert (pending.tool, pending.arguments, pending.reason) == ("pay", {"amount": 5}, "approval")
    assert (run.state, bank.paid) == ("executing_tools", [])
    pending.arguments["amount"] = 500
    run = decide(engine, run, ts.Approve(by="ada"))
    assert (bank.paid, run.pending, run.execution_history[2].result) == ([5], [], "receipt")
    assert triggers(run) == ["tool_use", "tools_finished", "end_turn"]
    assert [event.decision.by for event in run.events if event.type == "decided"] == ["ada"]


def test_deny_tells_the_model_why_and_resolve_gives_it_a_result():
    bank = Bank(approval=True)
    engine = scripted([paying(1, 2), "."], [bank.tool])
    run = engine.run("Go.")
    first, second = run.pending
    decisions = {first.id: ts.Deny("too much"), second.id: ts.Resolve({"id": 9})}
    denied, resolved = engine.resume(run, decisions=decisions).execution_history
    assert "too much" in denied.error
    assert (resolved.success, resolved.result, bank.paid) == (True, {"id": 9}, [])


def test_a_call_with_no_decision_stays_pending_and_holds_back_later_writes():
    bank = Bank(approval=True)
    engine = scripted([paying(1, 2), "."], [bank.tool])
    run = engine.run("Go.")
    assert engine.resume(run) == run
    first, second = run.pending
    run = engine.resume(run, decisions={second.id: ts.Approve()})
    assert (run.pending, bank.paid) == ([first], [])
    assert (decide(engine, run, ts.Approve()).state, bank.paid) == ("done", [1, 2])


def test_a_rule_decides_which_calls_need_a_person_and_one_that_fails_asks():
    bank = Bank(approval=lambda arguments: 100 / arguments["amount"] < 1)
    run = scripted([paying("5", 500, 0)], [bank.tool]).run("Go.")
    assert (bank.paid, [each.arguments["amount"] for each in run.pending]) == ([5], [500, 0])


def test_no_person_is_asked_about_a_call_that_cannot_run():
    run = scripted([paying("lots"), "."], [Bank(approval=True).tool]).run("Go.")
    assert (run.state, run.execution_history[0].error_type) == ("done", "BadArguments")


def test_one_approval_buys_one_try_and_sending_it_twice_is_harmless():
    bank = Bank(TimeoutError(), approval=True, retry=ts.Retry(base_delay=0, writes=True))
    engine = scripted([paying(5), "Paid."], [bank.tool])
    run = engine.run("Go.")
    approval = {run.pending[0].id: ts.Approve()}
    run = engine.resume(engine.resume(run, decisions=approval), decisions=approval)
    assert bank.paid == [5]
    assert run.pending[0].id not in approval
    assert "may have taken effect" in decide(engine, run, ts.Deny()).execution_history[0].error


def test_a_repeated_approval_buys_an_exhausted_run_no_new_budget():
    engine = scripted([paying(5)], [Bank(approval=True).tool], limits=ts.Limits(max_iterations=1))
    run = engine.run("Go.")
    approval = {run.pending[0].id: ts.Approve()}
    run = engine.resume(run, decisions=approval)
    assert engine.resume(run, decisions=approval) == run


def test_a_new_message_denies_what_is_open():
    bank = Bank(approval=True)
    engine = scripted([[*paying(5), ts.call("echo", {"value": 1})], "Fine."], [bank.tool, echo])
    run = engine.resume(engine.run("Go."), "Never mind.")
    assert [m.role for m in run.messages[1:]] == ["assistant", "tool", "tool", "user", "assistant"]
    assert (run.get_successful_tools(), run.pending, bank.paid) == ([], [], [])


@pytest.mark.parametrize(
    ("decisions", "message", "cause"),
    [
        (lambda id: {"other": ts.Approve()}, None, "nothing was ever pending"),
        (lambda id: {id: True}, None, "must be Approve"),
        (lambda id: {id: ts.Approve}, None, "must be Approve"),
        (lambda id: [ts.Approve()], None, "maps a pending id"),
        (lambda id: {id: ts.Resolve(object())}, None, "no JSON form"),
        (lambda id: {id: ts.Approve()}, "And then?", "approval first"),
    ],
)
def test_a_bad_decision_is_an_error_and_runs_nothing(decisions, message, cause):
    bank = Bank(approval=True)
    engine = scripted([paying(5)], [bank.tool])
    run = engine.run("Go.")
    with pytest.raises(ts.ToolstateError, match=cause):
        engine.resume(run, message, decisions=decisions(run.pending[0].id))
    assert bank.paid == []


@pytest.mark.parametrize("options", [{"read_only": True}, {"idempotent": True}])
def test_a_call_that_is_safe_to_repeat_runs_again_after_a_crash(options):
    bank = Bank(Crash(), **options)
    engine = scripted([paying(5), "Paid."], [bank.tool])
    assert (engine.resume(crashed(engine)).state, bank.paid) == ("done", [5, 5])


@pytest.mark.parametrize(
    ("decision", "paid", "result"),
    [(ts.Approve(), [5, 5], "receipt"), (ts.Deny(), [5], None), (ts.Resolve("seen"), [5], "seen")],
)
def test_a_write_in_flight_at_a_crash_waits_for_a_person(decision, paid, result):
    bank = Bank(Crash())
    engine = scripted([paying(5), "."], [bank.tool])
    lost = crashed(engine)
    paused = engine.resume(lost)
    assert ([each.reason for each in paused.pending], bank.paid) == (["unknown_outcome"], [5])
    for run in (lost, paused):
        with pytest.raises(ts.ToolstateError, match="unknown"):
            engine.resume(run, "Hello?")
    assert decide(engine, paused, decision).execution_history[0].result == result
    assert bank.paid == paid


@pytest.mark.parametrize(("then", "now"), [(False, True), (True, False)])
def test_a_call_in_flight_counts_as_a_write_if_it_was_or_is_declared_one(then, now):
    bank = Bank(Crash(), read_only=then)
    engine = scripted([paying(5)], [bank.tool])
    run = engine.replace(tools=[ts.tool(bank.tool, read_only=now)]).resume(crashed(engine))
    assert (run.pending[0].reason, bank.paid) == ("unknown_outcome", [5])
