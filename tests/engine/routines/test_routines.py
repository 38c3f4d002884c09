import asyncio
import dataclasses
import threading
import time
from datetime import date

import pydantic
import pytest
from scripting import PATIENCE, QUICK, add, echo, outcomes, results_in, scripted

import toolstate as ts
from toolstate import call

JOB = call("job")


def alone(code, *tools, **options):
    """An engine with no model, and `code` as its routine `job`."""
    return ts.Engine(None, [ts.routine(code, name="job", **options), *tools], retry=QUICK)


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    def pay(amount: int) -> int:
        paid.append(amount)
        return amount

    return pay


def test_the_model_sees_one_call_and_one_result(driver, pay):
    @ts.routine
    def double(amount: int, steps: ts.Steps) -> int:
        """Pay twice as much."""
        return steps.call(pay, amount=steps.call(add, a=amount, b=amount))

    engine = scripted([call("double", {"amount": 2}), "."], [double])
    [entry] = driver.run(engine).execution_history
    assert [(step.tool, step.result) for step in entry.steps] == [("add", 4), ("pay", 4)]
    first, second = engine.model.requests
    assert [list(spec.parameters["properties"]) for spec in first.tools] == [["amount"]]
    assert results_in(second) == [{"success": True, "index": 0, "result": 4}]


def test_a_pause_gets_through_except_and_finished_steps_do_not_run_again(driver, pay, paid):
    def job(steps: ts.Steps):
        steps.call(pay, amount=1)
        try:
            return steps.call(ts.tool(pay, approval=True), amount=steps.ask("How much?", int))
        except Exception:
            return "caught"
        finally:
            steps.call(pay, amount=3)

    engine = alone(job)
    [asked] = driver.run(engine, JOB).pending
    assert (asked.reason, asked.arguments["question"]) == ("question", "How much?")
    assert asked.schema == {"type": "integer"}
    for wrong in (ts.Resolve("two"), ts.Resolve(True), ts.Approve()):
        with pytest.raises(ts.ToolstateError, match="How much"):
            driver.decide(engine, wrong)
    assert ts.load(driver.journal).pending == [asked]
    [approval] = driver.decide(engine, ts.Resolve(2)).pending
    assert (approval.reason, approval.arguments, paid) == ("approval", {"amount": 2}, [1])
    assert (driver.decide(engine, ts.Approve()).output, paid) == (2, [1, 2, 3])


def test_an_async_routine_awaits_its_steps_and_may_be_a_step(driver):
    async def slow(n: int):
        await asyncio.sleep(0)
        return n

    @ts.routine
    async def inner(steps: ts.Steps):
        both = await asyncio.gather(steps.call(slow, n=1), steps.ask("And?", int))
        return await steps.map(slow, [{"n": n} for n in both])

    def job(steps: ts.Steps):
        return steps.call(inner)

    driver.run(alone(job), JOB)
    run = driver.decide(alone(job), ts.Resolve(2))
    assert run.output == [1, 2]
    assert outcomes(run.execution_history[0].steps[0].steps) == [
        "slow",
        "steps.ask",
        "slow",
        "slow",
    ]


@dataclasses.dataclass
class Order:
    day: date


class Address(pydantic.BaseModel):
    zip_code: str = pydantic.Field("none", alias="zipCode")

    @pydantic.computed_field
    def label(self) -> str:
        return self.zip_code


@pytest.mark.parametrize(
    ("declared", "returned", "seen"),
    [
        (list[Order], [Order(date(2024, 1, 2))], [Order(date(2024, 1, 2))]),
        (Address | None, Address(zipCode="1"), Address(zipCode="1")),
        (object, Order(date(2024, 1, 2)), {"day": "2024-01-02"}),
        (str, None, None),
        (bool, "no", "no"),
        (int, 2.5, 2.5),
    ],
)
def test_a_step_returns_its_declared_type_or_else_json_data(declared, returned, seen):
    def make() -> declared:
        return returned

    def job(steps: ts.Steps):
        found.append(steps.call(make))
        steps.ask("Go on?")

    found, engine = [], alone(job)
    run = engine.run(JOB)
    engine.resume(run, decisions={run.pending[0].id: ts.Resolve("Yes.")})
    assert found == [seen, seen]


def test_the_arguments_of_a_step_or_a_prompt_are_values(driver):
    def job(text: str, steps: ts.Steps):
        return [steps.call(echo, value=1), steps.call(echo, value=text)]

    assert driver.run(alone(job), call("job", {"text": "$[0]"})).output == [1, "$[0]"]


def test_a_step_is_checked_guarded_retried_and_timed_like_any_call(driver):
    def flaky(context: ts.CallContext):
        if context.attempt < 2:
            raise ConnectionError
        return context.deps

    async def hang():
        await asyncio.sleep(PATIENCE)

    def only_once(arguments, history):
        return "Added already." if "add" in outcomes(history) else None

    def job(steps: ts.Steps):
        once, found = ts.tool(add, guard=only_once), []
        for tool, arguments in [
            (add, {"a": "x"}),
            *[(once, {"a": "1", "b": 1})] * 2,
            (ts.tool(flaky, read_only=True), {}),
            (ts.tool(hang, read_only=True, timeout=0.01), {}),
            (ts.tool(echo, approval=True), {"value": 1}),
        ]:
            try:
                found.append(steps.call(tool, **arguments))
            except ts.StepFailed as error:
                found.append(error.entry.error_type)
        return found

    driver.run(alone(job), JOB, deps="db")
    run = driver.decide(alone(job), ts.Deny())
    assert run.output == ["BadArguments", 2, "Refused", "db", "TimeoutError", "Denied"]


def test_a_function_keeps_the_rules_that_the_engine_has_for_it(driver, pay, paid):
    def job(steps: ts.Steps):
        return steps.call(pay, amount=1)

    run = driver.run(alone(job, ts.tool(pay, approval=True)), JOB)
    assert (len(run.pending), paid) == (1, [])


def test_map_runs_reads_side_by_side_up_to_the_limit_and_keeps_their_order(driver):
    together, running, most = threading.Barrier(3), [], []

    @ts.tool(read_only=True)
    def meet(n: int):
        running.append(n)
        most.append(len(running))
        together.wait(PATIENCE)
        running.remove(n)
        return n

    def job(steps: ts.Steps):
        return steps.map(meet, []) + steps.map(meet, ({"n": n} for n in range(6)))

    run = driver.run(alone(job).replace(limits=ts.Limits(max_parallel=3)), JOB)
    assert (run.output, max(most)) == (list(range(6)), 3)


def test_a_long_map_keeps_its_order_across_a_pause():
    asks = ts.tool(echo, read_only=True, approval=lambda arguments: arguments["value"] == 150)

    def job(steps: ts.Steps):
        return steps.map(asks, [{"value": n} for n in range(201)])

    run = alone(job).run(JOB)
    run = alone(job).resume(run, decisions={run.pending[0].id: ts.Approve()})
    assert run.output == list(range(201))


def test_map_starts_no_write_after_one_that_was_denied(pay, paid):
    asks = ts.tool(pay, approval=lambda arguments: arguments["amount"] == 2)

    def job(steps: ts.Steps):
        return steps.map(asks, [{"amount": n} for n in (1, 2, 3)])

    run = alone(job).run(JOB)
    run = alone(job).resume(run, decisions={run.pending[0].id: ts.Deny()})
    assert (run.exhausted_reason, paid) == ("call_failed", [1])


def test_a_retry_of_a_routine_keeps_its_finished_steps(driver, pay, paid):
    def busy_once():
        tries.append(1)
        if len(tries) == 1:
            raise ValueError("busy")

    def job(steps: ts.Steps):
        steps.call(pay, amount=1)
        steps.call(busy_once)

    tries = []
    run = driver.run(alone(job, retry=ts.Retry(2, 0, on=ts.StepFailed)), JOB)
    assert (run.state, run.execution_history[0].attempts, paid) == ("done", 2, [1])


def test_a_failed_prompt_says_what_took_effect_and_resumes_at_the_failed_step(driver, pay, paid):
    def send(to: int):
        if to in down:
            raise ValueError("no line")
        return to

    @ts.routine
    def inner(steps: ts.Steps):
        return [steps.call(pay, amount=1), *steps.map(send, [{"to": 2}, {"to": 3}])]

    def job(steps: ts.Steps):
        return steps.call(inner)

    down = [2]
    run = driver.run(alone(job), JOB)
    assert (run.state, run.exhausted_reason) == ("exhausted", "call_failed")
    assert "no line" in run.error
    assert "took effect: pay(amount=1)." in run.execution_history[0].content
    down.clear()
    run = driver.resume(alone(job))
    assert (run.output, paid, len(run.execution_history)) == ([1, 2, 3], [1], 1)


@pytest.mark.parametrize("as_step", [False, True])
def test_resuming_asks_a_person_before_it_repeats_a_write_that_timed_out(driver, paid, as_step):
    @ts.tool(retry=ts.Retry(writes=False))
    def pay():
        paid.append(1)
        raise TimeoutError

    def job(steps: ts.Steps):
        return steps.call(pay)

    engine = alone(job, pay)
    assert "may have taken effect" in driver.run(engine, JOB if as_step else call("pay")).error
    assert [each.reason for each in driver.resume(engine).pending] == ["unknown_outcome"]
    assert (driver.decide(engine, ts.Resolve("paid")).output, paid) == ("paid", [1])


def test_a_routine_that_runs_out_of_time_names_a_write_that_it_was_to_retry(driver):
    @ts.tool(retry=ts.Retry(base_delay=PATIENCE, writes=True))
    def pay():
        raise TimeoutError

    def job(steps: ts.Steps):
        return steps.call(pay)

    [entry] = driver.run(alone(job, timeout=5), JOB).execution_history
    assert entry.error_type == "TimeoutError"
    assert entry.note == "These of its writes may have taken effect: pay()."


def test_time_spent_paused_does_not_count_against_a_routine(monkeypatch):
    def job(steps: ts.Steps):
        return steps.call(echo, value=steps.ask("Well?"))

    run, now = alone(job, timeout=60).run(JOB), time.time
    monkeypatch.setattr(time, "time", lambda: now() + 3600)
    run = alone(job, timeout=60).resume(run, decisions={run.pending[0].id: ts.Resolve("Late.")})
    assert run.output == "Late."


def test_the_writes_of_a_read_only_routine_are_refused_at_any_depth(driver, pay, paid):
    @ts.routine
    def inner(steps: ts.Steps):
        return steps.call(pay, amount=1)

    def job(steps: ts.Steps):
        return steps.call(inner)

    assert "job is read-only" in driver.run(alone(job, read_only=True), JOB).error
    assert not paid


def test_a_new_message_ends_a_routine_that_waits_for_an_approval(pay, tmp_path):
    @ts.routine
    def job(steps: ts.Steps):
        steps.call(pay, amount=1)
        steps.call(ts.tool(echo, approval=True), value=1)

    engine = scripted([JOB, "Stopped."], [job])
    run = engine.resume(engine.run("Go.", journal=tmp_path / "run"), "Stop.")
    assert (run.final_result, run.pending) == ("Stopped.", [])
    assert "took effect: pay(amount=1)" in results_in(engine.model.requests[1])[0]["note"]
    assert ts.replay(tmp_path / "run", engine) == run


def test_max_tool_calls_and_require_count_top_level_calls_only(driver):
    @ts.routine
    def job(steps: ts.Steps):
        return steps.map(add, [{"a": n, "b": n} for n in range(3)])

    script = [JOB, "Early.", call("add", {"a": 1, "b": 1}), "Now."]
    engine = scripted(script, [job, add], require=["add"], limits=ts.Limits(max_tool_calls=2))
    run = driver.run(engine)
    assert (outcomes(run.execution_history), run.final_result) == (["job", "add"], "Now.")


def test_routines_nest_ten_deep_and_no_deeper(driver):
    def job(levels: int, steps: ts.Steps):
        return levels == 1 or steps.call(job, levels=levels - 1)

    assert driver.run(alone(job), call("job", {"levels": 10})).output is True
    run = driver.run(alone(job), call("job", {"levels": 11}))
    assert run.exhausted_reason == "call_failed"
    assert "more than 10 deep" in run.error


@pytest.mark.parametrize("change", ["argument", "tool", "fewer", "raises"])
def test_a_changed_routine_names_its_step_and_nothing_runs(driver, pay, paid, change):
    def job(steps: ts.Steps):
        steps.call(echo, value=1)
        steps.ask("Pay?")

    def changed(steps: ts.Steps):
        if change == "fewer":
            return 1
        try:
            assert change != "raises"
            steps.call(echo, value=2) if change == "argument" else steps.call(pay, amount=1)
        except ts.ToolstateError:
            steps.call(pay, amount=2)

    driver.run(alone(job), JOB)
    before = driver.journal.read_bytes()
    with pytest.raises(ts.ToolstateError, match=r"step 0 \(echo\)"):
        driver.decide(alone(changed), ts.Resolve("Yes."))
    assert (paid, driver.journal.read_bytes()) == ([], before)
    with pytest.raises(ts.ReplayMismatch, match=r'(?s)recorded.*(value=1|"value": 1).*\n\+'):
        ts.replay(driver.journal, alone(changed))
    assert driver.decide(alone(job), ts.Resolve("Yes.")).state == "done"


def test_a_redacted_routine_replays_and_a_changed_result_does_not(tmp_path):
    def job(name: str, steps: ts.Steps):
        return steps.ask(f"Is it {steps.call(echo, value=name)}?")

    def changed(name: str, steps: ts.Steps):
        return [job(name, steps)]

    run = alone(job).run(call("job", {"name": "Ada"}))
    run = alone(job).resume(run, decisions={run.pending[0].id: ts.Resolve("Ada, yes.")})
    ts.save(run, tmp_path / "run", redact=["Ada"])
    assert "Ada" not in (tmp_path / "run").read_text()
    assert ts.replay(tmp_path / "run", alone(job)).output == "[redacted-1], yes."
    with pytest.raises(ts.ReplayMismatch, match="result of call 0"):
        ts.replay(tmp_path / "run", alone(changed))


def test_resuming_leaves_the_given_state_and_its_steps_alone():
    def job(steps: ts.Steps):
        return steps.ask("Which?")

    run = alone(job).run(JOB)
    for answer in "ab":
        decisions = {run.pending[0].id: ts.Resolve(answer)}
        assert alone(job).resume(run, decisions=decisions).output == answer


def test_the_model_can_ask_the_user(driver):
    asking = [call("ask_user", {"question": each}) for each in ("Who?", "Why?")]
    engine = scripted([asking, "."], [ts.ask_user])
    who, why = driver.run(engine).pending
    assert list(engine.model.requests[0].tools[0].parameters["properties"]) == ["question"]
    assert driver.resume(engine, decisions={why.id: ts.Deny()}).pending == [who]
    named, declined = driver.decide(engine, ts.Resolve("Ada")).execution_history
    assert named.result == "Ada"
    assert "declined" in declined.error


def test_a_call_as_the_prompt_asks_no_model(driver):
    engine = scripted(["Three."], [add])
    run = driver.run(engine, call("add", {"a": 1, "b": 2}))
    assert (run.state, run.output, run.usage.requests) == ("done", 3, 0)
    assert driver.resume(engine, "In words?").final_result == "Three."
    assert driver.resume(engine, call("missing")).exhausted_reason == "call_failed"
    with pytest.raises(ValueError, match="no model"):
        ts.Engine(None, [add]).run("Add.")


def test_a_routine_needs_its_steps():
    with pytest.raises(ValueError, match="Steps"):
        ts.routine(add.fn)


def test_the_cause_of_a_failed_prompt_stands_apart_from_the_list_of_writes():
    def send(): ...

    @ts.routine
    def job(steps: ts.Steps):
        steps.call(send)
        raise ValueError("no")

    run = ts.Engine(None, [job]).run(ts.call("job"))
    assert run.error == "job failed with ValueError: no. These of its writes took effect: send()."


@pytest.mark.parametrize("run_tools", [True, ["stock"]])
def test_replay_can_run_a_tool_that_is_only_a_step(tmp_path, pay, paid, run_tools):
    @ts.tool(read_only=True)
    def stock() -> int:
        return left

    def job(steps: ts.Steps):
        return steps.call(pay, amount=steps.call(stock))

    left, journal = 1, tmp_path / "run.jsonl"
    alone(job).run(JOB, journal=journal)
    assert ts.replay(journal, alone(job), run_tools=run_tools).output == 1
    left = 2
    with pytest.raises(ts.ReplayMismatch, match="stock"):
        ts.replay(journal, alone(job), run_tools=run_tools)
    assert paid == [1]


def test_replaying_the_reads_runs_no_step_that_writes_under_the_name_of_one(tmp_path, pay, paid):
    def job(steps: ts.Steps):
        return steps.call(pay, amount=1)

    engine = alone(job, ts.tool(echo, name="pay", read_only=True))
    engine.run(JOB, journal=tmp_path / "run.jsonl")
    ts.replay(tmp_path / "run.jsonl", engine, run_tools=True)
    assert paid == [1]
