"""Real worker processes on a real Temporal server."""

import json
import runpy
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from loopback import closed_port_url
from temporal_workers import DESK, PATIENCE, Site, call, script, until, worker_command
from temporalio.api.enums.v1 import EventType

import toolstate as ts


@pytest.fixture(scope="module")
def site(temporal_address, tmp_path_factory):
    with Site(temporal_address, tmp_path_factory.mktemp("site")) as site:
        site.add_worker()
        yield site


@pytest.fixture
def empty_site(temporal_address, tmp_path):
    with Site(temporal_address, tmp_path) as site:
        yield site


@pytest.fixture
def key():
    return uuid.uuid4().hex


@pytest.fixture
def local_engine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # where it leaves its traces
    return runpy.run_path(str(DESK))["engine"]


def test_a_run_is_the_same_as_without_temporal(site, key, local_engine):
    calls = [call("look", key=key), call("look", key="$[0].z"), call("pay", key="$[1].z")]
    lines = [calls, [call("flaky", key=key), call("nothing")], {"down": key}]
    remote, local = site.run(*lines), local_engine.run(script(*lines))

    assert remote.final_result == "ok"
    assert remote.transitions == local.transitions
    assert [each.content for each in remote.messages] == [each.content for each in local.messages]
    assert [each.result for each in remote.execution_history[2:4]] == ["paid", 3]


def test_the_machine_decides_retries_and_its_waits_are_timers(site, key):
    run = site.run([call("flaky", key=key)], {"down": key})
    (history,) = site.histories(run.id)

    fired = [each for each in history if each.event_type == EventType.EVENT_TYPE_TIMER_FIRED]
    assert len(fired) == run.path.count("retrying") == 3
    scheduled = [each.activity_task_scheduled_event_attributes for each in history]
    for name, count in (("ask", 3), ("call", 3)):
        tries = [
            it.retry_policy.maximum_attempts for it in scheduled if it.activity_type.name == name
        ]
        assert tries == [1] * count


def test_an_export_is_a_journal_that_loads_replays_and_draws(site, key, tmp_path, local_engine):
    id = site.start([call("look", key=key), call("refund", key=key)], "ok", metadata={"user": 7})
    paused = site.wait(id)
    run = site.resume(id, decisions={paused.pending[0].id: ts.Approve(by="ada")})
    site.temporal.export(run, path := tmp_path / "run.jsonl")

    assert ts.load(path) == run
    assert run.metadata == {"user": 7}
    assert ts.replay(path, local_engine).final_result == "ok"
    assert "refund" in ts.diagram(path, view="sequence")


def test_watching_yields_every_event_and_last_the_state(site, key):
    id = site.start([call("look", key=key, seconds=0.2)], "ok")
    *events, run = site.temporal.watch(id, timeout=PATIENCE)
    assert run.state == "done"
    assert events == run.events


def test_an_approval_sent_many_times_at_once_pays_once(site, key):
    run = site.run([call("refund", key=key)], "ok")
    assert site.traces("paused", run.id) and not site.traces("paid", key)
    decisions = {run.pending[0].id: ts.Approve()}
    with ThreadPoolExecutor() as pool:
        ends = list(pool.map(lambda _: site.resume(run, decisions=decisions), range(4)))
    assert {each.final_result for each in ends} == {"ok"}
    assert len(site.traces("paid", key)) == 1


def test_an_unknown_decision_is_refused_and_a_message_denies_what_is_pending(site, key):
    run = site.run([call("refund", key=key)], "ok")
    with pytest.raises(ts.ToolstateError, match=f"pending now: {run.pending[0].id}"):
        site.resume(run, decisions={"nope": ts.Approve()})
    assert site.temporal.load(run) == run

    run = site.resume(run, "as you wish")
    assert (run.final_result, run.execution_history[0].error_type) == ("as you wish", "Denied")
    assert site.resume(run, "and again").final_result == "and again"
    assert not site.traces("paid", key)


@pytest.mark.parametrize(
    ("fault", "kind", "words"),
    [("refuse", ts.ModelError, "no such model"), ("break", ts.ToolstateError, "KeyError")],
)
def test_a_fault_of_the_model_reaches_the_client_and_the_run_resumes(site, key, fault, kind, words):
    with pytest.raises(kind, match=words) as caught:
        site.run([call("pay", key=key)], {fault: key})
    assert "hunter2" not in str(caught.value)
    assert caught.value.run.get_successful_tools() == ["pay"]
    assert site.resume(caught.value.run).final_result == "ok"
    assert len(site.traces("paid", key)) == 1


def test_a_read_that_keeps_crashing_stops_its_run_and_spares_the_worker(site, key):
    with pytest.raises(ts.ToolstateError, match="crashed 3 times in a row") as caught:
        site.run([call("crash", key=key)], "ok")
    assert site.resume(caught.value.run).final_result == "ok"
    assert site.traces("crashed", key) == [site.workers[0].pid] * 4


def test_a_write_that_timed_out_holds_back_the_calls_after_it(site, key):
    def after_a_write_of(seconds):
        name = f"{key}{seconds}"
        return site.start([call("slow", key=name, seconds=seconds), call("pay", key=name)], "ok")

    ended, hung = map(site.wait, [after_a_write_of(1), after_a_write_of(600)])
    assert [each.error_type for each in ended.execution_history] == ["TimeoutError", None]
    assert [each.error_type for each in hung.execution_history] == ["TimeoutError", "NotStarted"]
    assert not site.traces("paid", f"{key}600")


def test_history_grows_with_the_run_and_not_with_its_square(site):
    def size(rounds):
        run = site.run(*[[call("blob", size=10_000 + n)] for n in range(rounds)], "ok")
        return sum(each.ByteSize() for history in site.histories(run.id) for each in history)

    assert size(8) < 4.5 * size(2)


def test_a_run_larger_than_a_payload_continues_as_new(site, key):
    blobs = [call("blob", size=900_000 + n) for n in range(4)]
    first = site.run(blobs, [call("pay", key=key), call("refund", key=f"{key}2")], "ok")
    run = site.resume(first, decisions={first.pending[0].id: ts.Approve()})

    assert len(site.histories(run.id)) == 2
    assert [len(each.result) for each in run.execution_history[:4]] == [*range(900_000, 900_004)]
    assert [each.attempts for each in run.execution_history] == [1] * 6
    assert run.final_result == "ok"


def test_what_is_too_large_for_temporal_is_a_clear_error(site):
    doubled = call("blob", size=1, texts=["$[1]", "$[1]"])
    run = site.run([call("blob", size=3_000_000), call("blob", size=600_000), doubled], "ok")
    result, _, arguments = run.execution_history
    assert "ran, but its result is too large for Temporal" in result.error
    assert "arguments are too large for Temporal" in arguments.error
    assert arguments.attempts == 0

    with pytest.raises(ts.ModelError, match="reply is too large for Temporal"):
        site.run({"say": 3_000_000})
    with pytest.raises(ts.ToolstateError, match="prompt is too large for Temporal"):
        site.start("x" * 3_000_000)
    with pytest.raises(ts.ToolstateError, match="too large for Temporal"):
        site.resume(run, "x" * 3_000_000)


def test_a_write_whose_result_is_too_large_is_in_doubt_and_not_made_again(site, key):
    run = site.run([call("print_out", key=key)], [call("print_out", key=key)], "ok")
    assert run.execution_history[0].error_type == "TooLarge"
    assert [each.outcome.lossy for each in run.events if each.type == "call_ended"] == [True]
    assert (run.writes[0].outcome, run.pending[0].reason) == ("in_doubt", "unknown_outcome")
    assert len(site.traces("paid", key)) == 1


def test_a_finished_run_closes_in_time_and_a_paused_one_does_not(site, key):
    brief = ts.Temporal(site.address, task_queue=site.queue, keep_open=1)
    paused = site.wait(brief.start(json.dumps([[call("refund", key=key)], "ok"])))
    done = site.wait(brief.start('["ok"]'))
    site.ask_temporal(done.id, lambda it: it.result())

    assert site.resume(done) == done
    with pytest.raises(ts.ToolstateError, match="has closed: export it"):
        site.resume(done, "more")
    assert site.resume(paused, decisions={paused.pending[0].id: ts.Deny()}).state == "done"


@pytest.mark.parametrize(("end", "words"), [("terminate", "terminated"), ("cancel", "cancelled")])
def test_a_workflow_that_was_stopped_exports_a_run_that_knows_its_write(
    site, key, tmp_path, local_engine, end, words
):
    id = site.start([call("pay", key=key, held=True)], "ok")
    until(lambda: site.traces("paid", key))
    site.ask_temporal(id, lambda it: getattr(it, end)())
    with pytest.raises(ts.ToolstateError, match=words):
        site.wait(id)
    site.temporal.export(id, path := tmp_path / "run.jsonl")
    assert local_engine.resume(path).pending[0].reason == "unknown_outcome"


def test_a_run_outlives_a_random_guard_and_a_change_of_engine(empty_site, key):
    site, fickle = empty_site, [call("fickle", key=f"{key}{n}") for n in range(8)]
    old = site.add_worker()
    id = site.start(fickle, [call("look", key=key, seconds=1), call("refund", key=key)], "ok")
    until(lambda: site.traces("looked", key))
    old.terminate()
    assert old.wait(PATIENCE) == 0

    site.add_worker("changed")
    run = site.resume(id, decisions={site.wait(id).pending[0].id: ts.Approve()})
    assert run.exhausted_reason == "max_iterations"
    assert site.resume(run).final_result == "ok"
    paid = [len(site.traces("paid", f"{key}{n}")) for n in range(8)]
    assert paid == [each.success for each in run.execution_history[:8]]
    assert len(site.traces("looked", key)) == 1  # SIGTERM let it end


def test_two_workers_carry_200_runs_while_one_is_killed(empty_site):
    site, keys = empty_site, [str(n) for n in range(200)]
    doomed = site.add_worker()
    # These are sure to be in flight at the kill.
    write = site.start([call("pay", key="write", held=True)], "ok")
    read = site.start([call("look", key="read", held=True), call("look", key="beside")], "ok")
    request = site.start({"hold": "request"})
    held = [("paid", "write"), ("looked", "read"), ("asked", "request")]
    until(lambda: all(site.traces(*each) for each in held))
    until(lambda: any(each.type == "call_ended" for each in site.temporal.load(read).events))

    survivor = site.add_worker()
    until(
        lambda: (
            site.run([call("look", key="up")], "ok") and survivor.pid in site.traces("looked", "up")
        )
    )
    ids = [site.start([call("pay", key=key)], "ok") for key in keys]
    until(lambda: sum(bool(site.traces("paid", key)) for key in keys) >= len(keys) // 4)
    doomed.kill()

    for key, run in zip(keys, map(site.wait, ids), strict=True):
        paid = len(site.traces("paid", key))
        if run.pending:
            assert (run.pending[0].reason, paid <= 1) == ("unknown_outcome", True)
            decision = ts.Resolve("paid") if paid else ts.Approve()
            run = site.resume(run, decisions={run.pending[0].id: decision})
        assert run.final_result == "ok"
    payers = [site.traces("paid", key) for key in keys]
    assert {tuple(each) for each in payers} == {(doomed.pid,), (survivor.pid,)}

    assert [each.attempts for each in site.wait(read).execution_history] == [2, 1]
    assert site.wait(request).final_result == "ok"
    (pending,) = site.wait(write).pending
    assert pending.reason == "unknown_outcome"
    with pytest.raises(ts.ToolstateError, match="is unknown"):
        site.resume(write, "never mind")
    assert site.resume(write, decisions={pending.id: ts.Resolve("paid")}).final_result == "ok"
    assert site.traces("paid", "write") == [doomed.pid]


def test_a_run_without_a_worker_waits_and_says_so(empty_site, tmp_path):
    id = empty_site.start("ok")
    with pytest.raises(ts.ToolstateError, match="check that a worker"):
        empty_site.temporal.wait(id, timeout=0.1)
    with pytest.raises(ts.ToolstateError, match="no worker has begun it"):
        empty_site.temporal.export(id, tmp_path / "run.jsonl")


def test_a_wrong_name_is_a_clear_error(site, key):
    site.start("ok", id=key)
    with pytest.raises(ts.JournalError, match=f"already holds a run {key}"):
        site.start("ok", id=key)
    with pytest.raises(ts.JournalError, match="holds no run nope"):
        site.wait("nope")
    with pytest.raises(ts.ToolstateError, match="has no namespace nope"):
        ts.Temporal(site.address, namespace="nope")
    for id in ("", 7, "\ud800", "x" * 2_000):
        with pytest.raises(ts.ToolstateError, match=r"takes a name|refuses this"):
            site.start("ok", id=id)


def test_temporals_own_variables_turn_tls_on(temporal_address, monkeypatch):
    monkeypatch.setenv("TEMPORAL_TLS", "true")  # which the development server does not speak
    with pytest.raises(ts.ToolstateError, match="cannot reach Temporal"):
        ts.Temporal(temporal_address)


def test_an_unreachable_server_is_a_clear_error():
    address = closed_port_url().removeprefix("http://")
    with pytest.raises(ts.ToolstateError, match=f"cannot reach Temporal at {address}"):
        ts.Temporal(address)
    with pytest.raises(ts.ToolstateError, match="cannot reach Temporal") as caught:
        ts.Temporal(f"ada:hunter2@{address}")
    assert "hunter2" not in str(caught.value)
    worker = subprocess.run(worker_command(address), capture_output=True, text=True)
    assert worker.returncode != 0
    assert f"cannot reach Temporal at {address}" in worker.stderr
    assert "Traceback" not in worker.stderr
