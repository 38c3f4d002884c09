"""Histories that the releases with journal formats 1 and 2 left on a Temporal server.

In those of format 2, a routine waited for the approval of its second step. The open one still
waits. To put such a run on a live server, these tests answer each activity with the result that
the old worker gave. At some point they stop, and a worker of today takes over.
"""

import asyncio
import copy
import json
import re
import runpy
import uuid
from datetime import timedelta
from pathlib import Path

import pytest
from temporal_workers import DESK, PATIENCE, Site
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import (
    PollActivityTaskQueueRequest,
    RespondActivityTaskCompletedRequest,
)
from temporalio.client import Client, WorkflowHistory, WorkflowUpdateFailedError
from temporalio.worker import Replayer, UnsandboxedWorkflowRunner, Worker

import toolstate as ts
from toolstate.engine.temporal.wire import CONVERTER
from toolstate.engine.temporal.workflow import RunWorkflow

WORKFLOWS = {"workflows": [RunWorkflow], "workflow_runner": UnsandboxedWorkflowRunner()}


def recorded(name):
    path = Path(__file__).parents[2] / f"data/temporal-{name}.json"
    return WorkflowHistory.from_json("old", path.read_text())


def results_in(name):
    return results_of(recorded(name).events)


def results_of(events):
    ends = [event.activity_task_completed_event_attributes for event in events]
    return [each.result for each in ends if each.result.payloads]


def renamed(result, id):
    """A journal's header names its run, which is here another workflow."""
    result = copy.deepcopy(result)
    payload = result.payloads[0]
    payload.data = re.sub(rb'"run_id": ?"\w+"', f'"run_id": "{id}"'.encode(), payload.data)
    return result


def leave_open(site, name, runs):
    """Begin each run as the history `name` did, answer its activities, and return the runs' ids."""
    start = recorded(name).events[0].workflow_execution_started_event_attributes
    launch = json.loads(start.input.payloads[0].data)
    ids = [uuid.uuid4().hex for _ in runs]

    async def answer():
        client = await Client.connect(site.address, data_converter=CONVERTER)
        service, left = client.workflow_service, {}
        poll = PollActivityTaskQueueRequest(
            namespace="default", task_queue=TaskQueue(name=site.queue)
        )
        sticky = {"sticky_queue_schedule_to_start_timeout": timedelta(seconds=1)}
        async with Worker(client, task_queue=site.queue, **sticky, **WORKFLOWS):
            # All runs get their last answer in one round, so no poll takes a task beyond it.
            for count in range(max(map(len, runs)), 0, -1):
                for id, results in zip(ids, runs, strict=True):
                    if len(results) == count:
                        left[id] = iter(results)
                        await client.start_workflow(
                            "toolstate", launch, id=id, task_queue=site.queue
                        )
                for task in [await service.poll_activity_task_queue(poll) for _ in left]:
                    id = task.workflow_execution.workflow_id
                    result = renamed(next(left[id]), id)
                    await service.respond_activity_task_completed(
                        RespondActivityTaskCompletedRequest(
                            namespace="default", task_token=task.task_token, result=result
                        )
                    )

    asyncio.run(asyncio.wait_for(answer(), PATIENCE))
    return ids


@pytest.fixture
def site(temporal_address, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Site(temporal_address, tmp_path) as site:
        yield site


@pytest.mark.parametrize("name", ["v1", "v2-finished", "v2-open"])
def test_a_recorded_history_of_an_earlier_release_still_replays(name):
    replayer = Replayer(data_converter=CONVERTER, **WORKFLOWS)
    assert asyncio.run(replayer.replay_workflow(recorded(name))).replay_failure is None


@pytest.mark.parametrize(("name", "engine"), [("v1", "engine"), ("v2-open", "upgraded")])
def test_an_old_run_goes_on_under_new_workers_wherever_it_stood(site, name, engine):
    results = results_in(name)
    ids = leave_open(site, name, [results[:count] for count in range(1, len(results) + 1)])
    before = [site.temporal.load(id) for id in ids]
    site.add_worker(engine)

    for old in before:
        (pending,) = site.wait(old).pending
        run = site.resume(old, decisions={pending.id: ts.Approve()})
        assert run.final_result == "ok"
        assert run.events[: len(old.events)] == old.events
        assert run.events[len(old.events)].type == "upgraded"
        assert [(write.tool, write.outcome) for write in run.writes] == [("refund", "made")]
        site.temporal.export(run, path := site.folder / f"{run.id}.jsonl")
        assert ts.load(path) == run
        assert ts.replay(path, runpy.run_path(str(DESK))[engine]).final_result == "ok"
    assert before[-1].pending == [pending]
    assert len(site.traces("paid", pending.arguments["key"])) == len(ids)


def test_an_old_run_takes_a_signal_and_a_cancel_but_nothing_from_an_old_client(site):
    (id,) = leave_open(site, "v2-open", [results_in("v2-open")])
    site.add_worker("upgraded")
    old_update = {"prompted": None, "decided": [], "caller": {}}
    with pytest.raises(WorkflowUpdateFailedError) as caught:
        site.ask_temporal(id, lambda it: it.execute_update("resume", old_update))
    assert "upgrade this client" in str(caught.value.cause)

    assert site.temporal.signal(id, "paid", timeout=PATIENCE).events[-1].type == "signalled"
    assert site.temporal.cancel(id, timeout=PATIENCE).exhausted_reason == "cancelled"
    assert not site.traces("paid", "a")

    # An old client knows a segment by its tag, and must not pass over the new ones.
    tags = {each.payloads[0].metadata["type"] for each in results_of(site.histories(id)[0])}
    assert tags == {each.payloads[0].metadata["type"] for each in results_in("v2-open")}
