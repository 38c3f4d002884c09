import asyncio
import os
import signal
import sys
import threading

import pytest

import toolstate as ts

ONCE = ts.Retry(attempts=1)


class Clerk(ts.Model):
    """Pays what the prompt names, and then says so."""

    name = "clerk"

    def __init__(self, down=()):
        self.down, self.asked = down, []

    def send(self, request):
        name = next(each.text for each in request.messages if each.role == "user")
        self.asked.append(name)
        usage = ts.Usage(10, 5, 1)
        if request.messages[-1].role != "tool":
            return ts.Reply([ts.call("pay", {"name": name})], "tool_use", usage=usage)
        if name == "refused":
            raise ts.ModelError("no such model")
        if name in self.down:
            return ts.Reply((), "error", problem="503")
        return ts.Reply(f"paid {name}", usage=usage)


@pytest.fixture(params=["map", "amap"])
def batch(request):
    if request.param == "map":
        return lambda engine, *args, **options: engine.map(*args, **options)
    return lambda engine, *args, **options: asyncio.run(engine.amap(*args, **options))


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    def pay(name: str) -> str:
        paid.append(name)
        return "ok"

    return pay


def test_states_come_in_the_order_of_the_prompts_and_a_failure_stops_no_other(batch, pay):
    seen = []
    prompts = {"z": "ada", "y": "refused", "x": " ", None: "bob"}
    runs = batch(ts.Engine(Clerk(), [pay]), prompts, progress=lambda *now: seen.append(now))
    assert [(id, run.final_result) for id, run in runs.items()] == [
        ("z", "paid ada"),
        (None, "paid bob"),
    ]
    assert list(runs.errors) == ["y", "x"] and isinstance(runs.errors["y"], ts.ModelError)
    assert runs.usage == ts.Usage(50, 25, 5)
    assert seen == [(1, 4), (2, 4), (3, 4), (4, 4)]


def test_just_so_many_runs_go_on_at_once_and_all_get_the_deps(batch):
    together, inside, most = threading.Barrier(3), set(), []

    def pay(name: str, context: ts.CallContext) -> str:
        inside.add(name)
        together.wait(30)
        most.append(len(inside))
        together.wait(30)
        inside.remove(name)
        return context.deps

    runs = batch(ts.Engine(Clerk(), [pay]), list("abcdef"), concurrency=3, deps="bank")
    assert list(runs) == list(range(6)) and max(most) == 3
    assert {run.execution_history[0].result for run in runs.values()} == {"bank"}


def test_a_second_call_goes_on_after_an_outage_and_redoes_nothing(batch, pay, paid, tmp_path):
    prompts, folder = ["ada", "bob"], tmp_path / "new" / "runs"
    first = batch(ts.Engine(Clerk(down=["bob"]), [pay], retry=ONCE), prompts, journals=folder)
    assert first[1].exhausted_reason == "model_unavailable"
    second = batch(ts.Engine(model := Clerk(), [pay]), prompts, journals=folder)
    assert [run.final_result for run in second.values()] == ["paid ada", "paid bob"]
    assert model.asked == ["bob"] and sorted(paid) == prompts
    assert ts.load(folder / "1.jsonl") == second[1]


def test_a_second_call_leaves_a_limit_a_pause_and_another_prompt_alone(batch, pay, tmp_path):
    held = ts.tool(pay, approval=lambda arguments: arguments["name"] == "bob")
    engine = ts.Engine(Clerk(), [held], limits=ts.Limits(max_iterations=1))
    batch(engine, dict(enumerate(["ada", "bob", "cy"])), journals=tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    runs = batch(engine, dict(enumerate(["ada", "bob", "dee"])), journals=tmp_path)
    assert runs[0].exhausted_reason == "max_iterations" and runs[1].pending
    assert "different prompt" in str(runs.errors[2])
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_prompts_without_ids_are_matched_by_their_content(batch, pay, paid, tmp_path):
    engine = ts.Engine(Clerk(), [pay])
    assert batch(engine, ["a", "b", "c"], journals=tmp_path).reused == []
    runs = batch(engine, prompts := ["new", "a", "c", "b", "a"], journals=tmp_path)
    assert [run.final_result for run in runs.values()] == [f"paid {each}" for each in prompts]
    assert sorted(paid) == ["a", "a", "b", "c", "new"]
    assert runs.reused == [1, 2, 3] and "3 reused" in repr(runs)
    assert ts.load(tmp_path / "2.jsonl").final_result == "paid c"


def test_a_folder_with_numbered_journals_and_no_index_is_matched_too(pay, paid, tmp_path):
    engine = ts.Engine(Clerk(), [pay])
    for number, name in ((0, "a"), (2, "c")):
        engine.run(name, journal=tmp_path / f"{number}.jsonl")
    assert engine.map(["c", "new", "b", "a"], journals=tmp_path).reused == [0, 3]
    assert sorted(paid) == ["a", "b", "c", "new"]


def test_a_job_that_overlaps_another_with_a_longer_list_repeats_nothing(pay, paid, tmp_path):
    def second_job(ended, total):
        if ended == 1:
            engine.map(["new", "a", "b", "c"], journals=tmp_path)

    engine = ts.Engine(Clerk(), [pay])
    runs = engine.map(["a", "b", "c"], journals=tmp_path, concurrency=1, progress=second_job)
    assert runs.reused == [1, 2] and sorted(paid) == ["a", "b", "c", "new"]


@pytest.mark.parametrize(
    ("change", "part"),
    [({"system": "Be brief."}, "system prompt"), ({"model": ts.Scripted([])}, "model")],
)
def test_the_answer_of_another_engine_is_an_error(batch, pay, paid, tmp_path, change, part):
    engine = ts.Engine(Clerk(), [pay])
    batch(engine, ["ada"], journals=tmp_path)
    runs = batch(engine.replace(**change), ["ada"], journals=tmp_path)
    assert (len(runs), runs.reused, paid) == (0, [], ["ada"])
    assert f"differs in its {part}" in str(runs.errors[0])


def test_amap_runs_async_tools_on_the_loop_of_its_caller():
    async def pay(name: str, context: ts.CallContext) -> bool:
        return asyncio.get_running_loop() is context.deps

    async def main():
        return await ts.Engine(Clerk(), [pay]).amap(["ada"], deps=asyncio.get_running_loop())

    assert asyncio.run(main())[0].execution_history[0].result is True


def test_a_routine_goes_on_once_its_service_is_back(batch, pay, paid, tmp_path):
    failures = [ConnectionError("down")]

    @ts.tool(read_only=True)
    def receipt() -> str:
        if failures:
            raise failures.pop()
        return "r-1"

    @ts.routine
    def settle(steps: ts.Steps) -> str:
        steps.call(pay, name="ada")
        return steps.call(receipt)

    engine, prompts = ts.Engine(None, [settle], retry=ONCE), [ts.call("settle")]
    assert batch(engine, prompts, journals=tmp_path)[0].exhausted_reason == "call_failed"
    assert batch(engine, prompts, journals=tmp_path)[0].output == "r-1"
    assert paid == ["ada"]


def test_every_id_has_a_journal_of_its_own_inside_the_folder(pay, tmp_path):
    ids = ["../up", str(tmp_path / "abs"), "a/b", "a_b", "A_B", "..", "", "nul", "x" * 999, "\0"]
    ids += ["é", "è", "\ud800", "-rf", ("a", 1), 7]
    runs = ts.Engine(Clerk(), [pay]).map(dict.fromkeys(ids, "ada"), journals=tmp_path / "runs")
    assert list(runs) == ids and os.listdir(tmp_path) == ["runs"]
    assert len({name.lower() for name in os.listdir(tmp_path / "runs")}) == len(ids)


@pytest.mark.parametrize(
    ("prompts", "options", "cause"),
    [
        ("ada", {}, "a list of prompts"),
        (["ada"], {"concurrency": 0}, "concurrency"),
        (["ada"], {"progress": True}, "a function"),
        ({1: "ada", "1": "bob"}, {"journals": "runs"}, "share a journal"),
        (["ada"], {"journals": __file__}, "cannot make the folder"),
    ],
)
def test_wrong_arguments_are_refused_before_any_run(batch, prompts, options, cause):
    with pytest.raises(ts.ToolstateError, match=cause):
        batch(ts.Engine(model := Clerk()), prompts, **options)
    assert model.asked == []


def test_ctrl_c_lets_a_write_end_and_starts_no_other(tmp_path, paid):
    def pay(name: str) -> str:
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        threading.Event().wait(0.5)
        paid.append(name)
        return "ok"

    with pytest.raises(KeyboardInterrupt):
        ts.Engine(Clerk(), [pay]).map(["ada", "bob"], journals=tmp_path, concurrency=1)
    assert paid == ["ada"] and not (tmp_path / "1.jsonl").exists()
    assert ts.load(tmp_path / "0.jsonl").get_successful_tools() == ["pay"]


@pytest.mark.parametrize("calls_later", range(1, 25))
def test_a_second_ctrl_c_stays_an_interrupt_wherever_it_lands(calls_later):
    paying, stopped = threading.Event(), threading.Event()

    def pay(name: str) -> str:
        if name == "bob":
            paying.set()
            stopped.wait(0.1)
        return "ok"

    def second(frame, event, argument):
        nonlocal calls_later
        if event == "c_return":  # Python handles a signal after a call like this.
            calls_later -= 1
            if calls_later == 0:
                raise KeyboardInterrupt

    def first(ended, total):
        paying.wait(30)
        sys.setprofile(second)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        try:
            ts.Engine(Clerk(), [pay]).map(["ada", "bob"], progress=first)
        finally:
            sys.setprofile(None)
            stopped.set()


def test_a_run_that_may_be_open_on_temporal_is_not_started_again(tmp_path):
    ts.Engine(Clerk()).map({"over": "Hi"}, journals=tmp_path)
    (tmp_path / "temporal-batch").write_text("1234\n")
    model = Clerk()
    runs = ts.Engine(model).map({"over": "Hi", "open": "Ada"}, journals=tmp_path)
    assert (list(runs), model.asked) == (["over"], [])
    assert "Temporal.map" in str(runs.errors["open"])
    assert not (tmp_path / "open.jsonl").exists()
