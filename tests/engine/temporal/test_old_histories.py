"""Histories that the release with journal format 2 left on a Temporal server.

In each, a routine waited for the approval of its second step. The open one still waits.
"""

import asyncio
from pathlib import Path

import pytest
from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer, UnsandboxedWorkflowRunner

from toolstate.engine.temporal.wire import CONVERTER
from toolstate.engine.temporal.workflow import RunWorkflow


@pytest.mark.parametrize("name", ["finished", "open"])
def test_a_recorded_history_of_the_second_release_still_replays(name):
    recorded = (Path(__file__).parents[2] / f"data/temporal-v2-{name}.json").read_text()
    replayer = Replayer(
        workflows=[RunWorkflow],
        data_converter=CONVERTER,
        workflow_runner=UnsandboxedWorkflowRunner(),
    )
    replayed = asyncio.run(replayer.replay_workflow(WorkflowHistory.from_json("old", recorded)))
    assert replayed.replay_failure is None
