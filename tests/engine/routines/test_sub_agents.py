import dataclasses

import pytest
from scripting import add, adding, outcomes, results_in, scripted

import toolstate as ts
from toolstate import call

ASK = call("helper", {"task": "Help."})


@dataclasses.dataclass
class Sum:
    total: int


class Crash(BaseException):
    pass


def parent_of(child, script=(ASK, "Done."), **options):
    return scripted(script, [child.as_tool("helper", "Helps.")], **options)


def costing(parts):
    return ts.Reply(parts, usage=ts.Usage(60, 40, 1))


@pytest.mark.parametrize(("output", "result"), [(None, '{"total": 1}'), (Sum, {"total": 1})])
def test_a_sub_agent_takes_a_task_and_returns_its_output_or_text(driver, output, result):
    child = scripted([*adding(1), '{"total": 1}'], [add], output=output)
    engine = parent_of(child)
    [entry] = driver.run(engine).execution_history
    assert (entry.result, outcomes(entry.steps)) == (result, ["add"])
    assert list(engine.model.requests[0].tools[0].parameters["properties"]) == ["task"]
    assert [m.text for m in child.model.requests[0].messages if m.role == "user"] == ["Help."]
    assert len(results_in(engine.model.requests[1])) == 1


def test_what_a_grandchild_waits_for_is_decided_at_the_top_and_gets_the_deps(driver):
    @ts.tool(approval=True)
    def pay(context: ts.CallContext):
        return context.deps

    engine = parent_of(parent_of(scripted([call("pay"), "Paid."], [pay])))
    run = driver.run(engine, deps="bank")
    assert (run.state, [each.tool for each in run.pending]) == ("executing_tools", ["pay"])
    with pytest.raises(ts.ToolstateError, match="deps="):
        driver.decide(engine, ts.Approve())
    run = driver.decide(engine, ts.Approve(), deps="bank")
    assert run.execution_history[0].steps[0].steps[0].result == "bank"
    assert run.usage.requests == 6


def test_the_tokens_of_a_child_count_against_its_parent(driver):
    child = scripted([*(costing([each]) for each in adding(2)), costing("Two.")], [add])
    engine = parent_of(child, limits=ts.Limits(max_total_tokens=150))
    run = driver.run(engine)
    assert (run.exhausted_reason, run.usage.total_tokens) == ("max_total_tokens", 200)
    run = driver.resume(engine)
    assert (run.final_result, run.usage.total_tokens) == ("Done.", 300)


def test_a_child_that_gives_up_is_a_failed_call_that_names_its_writes(driver):
    child = scripted(adding(1), [ts.tool(add, read_only=False)], limits=ts.Limits(1))
    [entry] = driver.run(parent_of(child)).execution_history
    assert "max_iterations" in entry.error
    assert "took effect: add(a=0, b=1)" in entry.note


def test_a_routine_gets_the_finished_state_of_a_child_with_its_own_workflow(driver):
    phases = [ts.Phase("work", tools=[add]), ts.Phase("tell", output=Sum)]
    workflow = ts.Workflow(phases, [ts.Move("work", "tell", after="add")])
    child = scripted([*adding(1), '{"total": 1}'], workflow=workflow, system=lambda _: "Add.")
    tired = scripted([""] * 3)

    @ts.routine
    def job(steps: ts.Steps):
        run = steps.run(child, "Add up.")
        steps.ask("Go on?")
        try:
            steps.run(tired, "Try.")
        except ts.StepFailed as error:
            return [run.state, run.phases, run.output.total, error.run.exhausted_reason]

    engine = ts.Engine(None, [job])
    driver.run(engine, call("job"))
    run = driver.decide(engine, ts.Resolve("Yes."))
    assert run.output == ["done", ["work", "tell"], 1, "bad_replies"]
    assert (run.phases, len(child.model.requests)) == ([], 2)


def test_the_state_of_a_child_that_was_stopped_and_resumed_is_a_run_of_its_own(driver, tmp_path):
    @ts.tool(read_only=True)
    def crash(context: ts.CallContext):
        if context.attempt == 1:
            raise Crash

    child = scripted([call("crash"), *[""] * 3, "Helped."], [crash])

    @ts.routine
    def job(steps: ts.Steps):
        states.append(steps.run(child, "Help."))

    states, engine = [], ts.Engine(None, [job])
    with pytest.raises(Crash):
        driver.run(engine, call("job"))
    assert driver.resume(engine).exhausted_reason == "call_failed"
    assert driver.resume(engine).state == "done"
    assert states[0].final_result == "Helped."
    assert ts.save(states[0], tmp_path / "child").path == states[0].path


def test_a_fatal_fault_of_a_childs_model_raises_and_the_run_resumes(driver):
    engine = parent_of(scripted([ts.ModelError("no key"), "Helped."]))
    with pytest.raises(ts.ModelError, match="no key"):
        driver.run(engine)
    assert driver.resume(engine).execution_history[0].result == "Helped."


def test_the_events_and_deltas_of_a_child_say_where_they_belong():
    heard, by_child = [], []
    engine = parent_of(scripted(["Helped."], on_event=by_child.append), on_event=heard.append)
    *items, run = engine.stream("Go.")
    deltas = [(item.within, item.text) for item in items if isinstance(item, ts.Delta)]
    assert deltas == [((0,), "Helped."), ((), "Done.")]
    assert heard == run.events
    assert by_child == [event for event in heard if event.within == (0,)]


def test_a_changed_child_fails_the_replay(tmp_path):
    parent_of(scripted(["Helped."], system="Be brief.")).run("Go.", journal=tmp_path / "run")
    with pytest.raises(ts.ReplayMismatch, match="system prompt of a sub-agent"):
        ts.replay(tmp_path / "run", parent_of(scripted([], system="Be long.")))


def test_a_fork_keeps_or_redoes_the_whole_of_a_child(tmp_path):
    parent_of(scripted(["First."])).run("Go.", journal=tmp_path / "run")
    for at, result in [(1, "Second."), (2, "First.")]:
        ts.fork(tmp_path / "run", tmp_path / f"{at}", at=at)
        engine = parent_of(scripted(["Second."]), ["Done."])
        assert engine.resume(tmp_path / f"{at}").execution_history[0].result == result
        ts.replay(tmp_path / f"{at}", engine)
