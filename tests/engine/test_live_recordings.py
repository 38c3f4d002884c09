"""Replays of recordings made with SmolLM2-1.7B-Instruct on Ollama, in native mode.

To record again, set TOOLSTATE_TEST_OLLAMA and run this file with --toolstate-record.
"""

import os

import pytest

import toolstate as ts

refunded = []


@ts.tool(read_only=True)
def order_status(order_id: str) -> dict:
    """Get the status of an order."""
    return {"order_id": order_id, "status": "shipped"}


@ts.tool(approval=True)
def refund(order_id: str) -> dict:
    """Refund an order."""
    refunded.append(order_id)
    return {"order_id": order_id, "refunded": True}


@pytest.fixture
def model():
    host = os.environ.get("TOOLSTATE_TEST_OLLAMA")
    options = {"temperature": 0, "num_ctx": 4096, "num_predict": 64}
    with ts.Ollama("smollm2-tools:1.7b", host=host, options=options) as model:
        yield model


def test_a_lookup(recorded, model):
    engine = ts.Engine(model, [order_status], guided=False)
    run = recorded.run(engine, "What is the status of order A-7?", run_tools=True)
    assert run.path == ["awaiting_model", "executing_tools", "awaiting_model", "done"]
    assert run.execution_history[0].arguments == {"order_id": "A-7"}
    assert "shipped" in run.final_result


def test_an_approved_refund(recorded, model, request):
    engine = ts.Engine(model, [refund], guided=False)
    run = recorded.run(engine, "Refund order A-7.")
    (pending,) = run.pending
    assert (pending.tool, pending.arguments) == ("refund", {"order_id": "A-7"})
    run = recorded.resume(engine, run, decisions={pending.id: ts.Approve()})
    assert (run.state, run.get_successful_tools()) == ("done", ["refund"])
    assert refunded == (["A-7"] if request.config.getoption("toolstate_record") else [])
