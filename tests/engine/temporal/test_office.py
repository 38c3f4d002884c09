"""Phases, routines, sub-agents, spans and batches on real workers."""

import asyncio
import json
import runpy
import signal
import sys
import uuid
from pathlib import Path
from types import SimpleNamespace

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from temporal_workers import PATIENCE, Site, call, until

import toolstate as ts

OFFICE = Path(__file__).with_name("office.py")
ODD = "😀" + chr(0xD83D) + chr(0xDE00)  # one character, and its two halves apart
EVERY_MOVE = [
    [call("identify", name="bob", ok=True), call("identify", name="ada", ok=False)],
    [call("identify", name="ada", ok=True)],
    "the place of enter's reply",
    [call("go_to_draft")],
    "mumble",
    "sign",
]


def hire(site, engine="engine"):
    return site.add_worker(engine, "--deps", f"{OFFICE}:DEPS", file=OFFICE)


@pytest.fixture(scope="module")
def site(temporal_address, tmp_path_factory):
    with Site(temporal_address, tmp_path_factory.mktemp("office")) as site:
        hire(site), hire(site)
        yield site


@pytest.fixture
def empty_site(temporal_address, tmp_path):
    with Site(temporal_address, tmp_path) as site:
        yield site


@pytest.fixture
def key():
    return uuid.uuid4().hex


@pytest.fixture
def office(tmp_path, monkeypatch):
    """The workers' engines in this process."""
    monkeypatch.chdir(tmp_path)  # where they leave their traces
    monkeypatch.syspath_prepend(OFFICE.parent)
    yield SimpleNamespace(**runpy.run_path(str(OFFICE), run_name="office"))
    del sys.modules["desk"]


def decide(site, run, decision):
    return site.resume(run, decisions={run.pending[0].id: decision})


def activities(site, run, name):
    events = [event for history in site.histories(run.id) for event in history]
    return sum(
        e.activity_task_scheduled_event_attributes.activity_type.name == name for e in events
    )


def test_every_kind_of_move_is_taken_as_without_temporal(site, office, tmp_path):
    run = site.run(*EVERY_MOVE)
    local = office.engine.run(json.dumps(EVERY_MOVE), deps=office.DEPS)

    assert run.phases == ["identify", "resolve", "draft", "escalate", "close"]
    assert run.final_result == "main: You serve ada."
    assert run.execution_history[0].error == "Not your account."
    assert run.execution_history[3].result == "hello"
    assert [event.type for event in run.events] == [event.type for event in local.events]
    assert run.messages == local.messages
    site.temporal.export(run, path := tmp_path / "run.jsonl")
    assert ts.replay(path, office.engine, deps=office.DEPS).phases == run.phases


def test_a_routine_with_a_child_and_a_grandchild_asks_and_waits_at_the_top(
    site, office, key, tmp_path
):
    run = site.wait(site.temporal.start(ts.call("outer", {"key": key})))
    assert (run.pending[0].reason, run.pending[0].within) == ("question", (0, 1))
    with pytest.raises(ts.ToolstateError, match="no answer to 'How much"):
        decide(site, run, ts.Resolve(f"plenty{ODD}"))
    run = decide(site, run, ts.Resolve(12))
    assert (run.pending[0].tool, run.pending[0].within) == ("refund", (0, 1, 5))
    run = decide(site, run, ts.Approve())

    assert run.output == [3, 12, "child: You help."]
    assert [len(site.traces("paid", each)) for each in (key, f"{key}-child")] == [1, 1]
    assert (activities(site, run, "call"), activities(site, run, "ask")) == (6, 2)
    site.temporal.export(run, path := tmp_path / "run.jsonl")
    assert ts.replay(path, office.engine, deps=office.DEPS).output == run.output


def test_a_sub_agent_asks_the_user_and_a_new_message_ends_it(site, key):
    task = json.dumps([[call("ask_user", question="Which?")], [call("refund", key=key)], "sign"])
    run = site.run([call("helper", task=task)], "ok")
    assert run.pending[0].arguments["question"] == "Which?"
    run = decide(site, run, ts.Resolve("This one."))
    assert run.pending[0].tool == "refund"
    run = site.resume(run, "never mind")
    assert (run.final_result, run.execution_history[0].error_type) == ("never mind", "Denied")
    assert not site.traces("paid", key)


def test_guided_mode_goes_as_without_temporal(site, office):
    prompt = ts.call("guided", {"task": "Good morning!"})
    run, local = site.wait(site.temporal.start(prompt)), office.engine.run(prompt, deps=office.DEPS)
    types = [event.type for event in run.events]
    assert (run.output, types) == ("Hello.", [event.type for event in local.events])
    assert activities(site, run, "ask") == types.count("consulted") + 1


def test_lone_surrogates_stay_as_they_were_on_every_way_in_and_out(site):
    id = site.temporal.start(ts.call("echo", {"text": ODD}), metadata={ODD: ODD})
    run = site.wait(id)
    assert (run.output, run.metadata) == (ODD, {ODD: ODD})
    run = site.temporal.resume(run, ts.call("ask_user", {"question": ODD}), timeout=PATIENCE)
    assert run.pending[0].arguments["question"] == ODD
    assert decide(site, run, ts.Resolve(ODD, by=ODD)).output == ODD


def test_a_write_that_may_have_taken_effect_is_not_repeated_unasked(site, key):
    run = site.run([call("wire", key=key), call("transfer", key=f"{key}2")], "ok")
    assert run.execution_history[0].note == "It may have taken effect."
    (pending,) = decide(site, run, ts.Approve()).pending
    assert (pending.reason, pending.attempts) == ("unknown_outcome", 1)
    assert decide(site, run, ts.Approve()).pending == [pending]  # the first approval, sent again
    assert [len(site.traces("paid", each)) for each in (key, f"{key}2")] == [1, 1]


def test_a_routine_whose_result_is_too_large_fails_like_any_tool(site):
    run = site.run([call("gather", size=600_000, count=2)], "ok")
    assert (run.execution_history[0].error_type, run.final_result) == ("TooLarge", "ok")


def test_a_changed_routine_stops_its_run_and_keeps_the_write_in_flight(empty_site, key):
    site = empty_site
    old = hire(site, "bare")
    id = site.temporal.start(ts.call("order", {"key": key}))
    until(lambda: site.traces("looked", key))
    old.terminate()  # which lets that step end
    assert old.wait(PATIENCE) == 0

    new = hire(site, "changed")
    with pytest.raises(ts.ToolstateError, match="order has changed at its step 0") as caught:
        site.wait(id)
    assert caught.value.run.events[-1].outcome.result["z"] == key
    with pytest.raises(ts.ToolstateError, match="order has changed at its step 0"):
        site.resume(id)
    new.terminate()
    new.wait(PATIENCE)

    hire(site, "bare")
    assert decide(site, site.resume(id), ts.Approve()).output == "refunded"
    assert (len(site.traces("looked", key)), site.traces("paid", f"{key}-first")) == (1, [])
    with pytest.raises(ts.ToolstateError, match="has no model"):
        site.resume(id, "words")


def test_a_frozen_worker_is_taken_over_and_repeats_no_step_when_it_wakes(empty_site, key):
    site = empty_site
    frozen = hire(site, "bare")
    id = site.temporal.start(ts.call("settle", {"key": key, "held": True}))
    until(lambda: site.traces("paid", key))
    frozen.send_signal(signal.SIGSTOP)
    hire(site, "bare")
    run = site.wait(id)
    assert (run.pending[0].reason, run.pending[0].within) == ("unknown_outcome", (0,))

    frozen.send_signal(signal.SIGCONT)
    for decision in (ts.Resolve("paid"), ts.Resolve(5), ts.Approve()):
        run = decide(site, run, decision)
    assert run.output == [3, 5, "child: You help."]
    assert site.traces("paid", key) == site.traces("looked", f"{key}-0") == [frozen.pid]


def outline(spans, parent):
    """The names of the spans under one, with those under each in turn."""
    children = sorted((s for s in spans if s["parent_id"] == parent), key=lambda s: s["start_time"])
    return [(span["name"], outline(spans, span["context"]["span_id"])) for span in children]


def test_the_workers_spans_make_the_same_tree_as_one_process_does(site, office, key, monkeypatch):
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", provider)
    prompt = json.dumps([*EVERY_MOVE[:3], [call("outer", key=key)], *EVERY_MOVE[3:]])

    def traced(start, resume):
        with trace.get_tracer("app").start_as_current_span("request") as request:
            run = start()
            for decision in (ts.Resolve(1), ts.Approve()):
                run = resume(run, decisions={run.pending[0].id: decision})
        return f"0x{request.get_span_context().span_id:016x}"

    remote = traced(lambda: site.wait(site.temporal.start(prompt)), site.resume)
    local = traced(
        lambda: office.engine.run(prompt, deps=office.DEPS),
        lambda run, **options: office.engine.resume(run, deps=office.DEPS, **options),
    )
    lines = [line for path in site.folder.glob("spans-*") for line in path.read_text().splitlines()]
    own = [json.loads(span.to_json()) for span in exporter.get_finished_spans()]
    tree = outline([*map(json.loads, lines)], remote)
    assert [name for name, _ in tree] == ["invoke_agent"] * 3
    assert tree == outline(own, local)


def test_map_runs_each_prompt_and_one_failure_stops_no_other(site, key):
    prompts = {"a": '["one"]', "../b": json.dumps([{"refuse": key}]), "c": "", "d": '["two"]'}
    told = []
    batch = site.temporal.map(prompts, progress=lambda *counts: told.append(counts))
    assert [(id, run.final_result) for id, run in batch.items()] == [("a", "one"), ("d", "two")]
    assert isinstance(batch.errors["../b"], ts.ModelError) and "empty" in str(batch.errors["c"])
    assert told == [(1, 4), (2, 4), (3, 4), (4, 4)]
    assert asyncio.run(site.temporal.amap(['["one"]']))[0].final_result == "one"
    with pytest.raises(ts.ToolstateError, match="--deps"):
        site.temporal.map(prompts, deps=1)


def test_a_second_map_redoes_nothing_and_goes_on_with_what_was_stopped(site, office, key, tmp_path):
    folder = tmp_path / "runs"
    prompts = {
        "done": json.dumps([[call("wire", key=key)], "ok"]),
        "refused": json.dumps([[call("wire", key=f"{key}2")], {"refuse": key}]),
        "../paused": json.dumps([[call("refund", key=f"{key}3")], "ok"]),
    }
    first = site.temporal.map(prompts, journals=folder)
    assert list(first.errors) == ["refused"]
    assert [path.name for path in folder.glob("*.jsonl")] == ["done.jsonl"]
    decide(site, first["../paused"], ts.Approve())

    second = site.temporal.map(prompts, journals=folder)
    assert [run.final_result for run in second.values()] == ["ok"] * 3
    assert [len(site.traces("paid", key + n)) for n in ("", "2", "3")] == [1, 1, 1]
    assert dict(office.engine.map(prompts, journals=folder)) == dict(second)
    changed = site.temporal.map({"done": '["other"]'}, journals=folder)
    assert "different prompt" in str(changed.errors["done"])


def test_a_cancelled_map_starts_no_more_and_a_second_finds_its_runs(empty_site, key, tmp_path):
    site, folder = empty_site, tmp_path / "runs"
    prompts = [json.dumps([[call("wire", key=n)], "ok"]) for n in "abc"]

    async def cancelled():
        task = asyncio.create_task(site.temporal.amap(prompts, journals=folder, concurrency=2))
        await asyncio.to_thread(until, lambda: len([*folder.glob("*.started")]) == 2)
        task.cancel()
        await asyncio.wait([task])

    asyncio.run(cancelled())
    hire(site)
    for mark in folder.glob("*.started"):
        site.wait(mark.read_text().strip())
    assert [len(site.traces("paid", n)) for n in "abc"] == [1, 1, 0]
    assert len(site.temporal.map(prompts, journals=folder)) == 3
    assert [len(site.traces("paid", n)) for n in "abc"] == [1, 1, 1]
