"""What guided mode carries from one phase, or one message, to the next."""

import pytest
from believer import Believer, calls_of, writes_of

import toolstate as ts


@ts.tool(read_only=True)
def opening_hours():
    """Get the opening hours."""
    return "9 to 5"


def cancel(order_id: str):
    """Cancel an order."""


def archive(box: str):
    """Archive a box."""


def transfer(account: str, euros: int):
    """Transfer money out of an account."""


@pytest.mark.parametrize("entered", ["A-0", "A-1"])
def test_an_enter_call_does_not_stand_in_for_the_users_own(entered):
    enter = [ts.call("cancel", {"order_id": entered})]
    workflow = ts.Workflow([ts.Phase("desk", tools=[opening_hours, cancel], enter=enter)])
    engine = ts.Engine(Believer(calls=[{"order_id": "A-1"}]), workflow=workflow, guided=True)
    assert calls_of(engine.run("Cancel order A-1.")) == [("cancel", entered), ("cancel", "A-1")]


@pytest.mark.parametrize("left", [[opening_hours], []])
@pytest.mark.parametrize(
    ("prompt", "calls", "told"),
    [
        (
            "Cancel A-1 and B-2.",
            [{"order_id": "A-1"}, {"order_id": "B-2"}],
            'I could not complete cancel(order_id="B-2")',
        ),
        (
            "Cancel order A-1, then archive B-2.",
            [{"order_id": "A-1", "box": "B-2"}],
            "I did not run archive",
        ),
    ],
)
def test_a_write_that_a_move_cuts_off_is_reported(prompt, calls, told, left):
    phases = [
        ts.Phase("open", tools=[opening_hours, cancel, archive]),
        ts.Phase("shut", tools=left),
    ]
    engine = ts.Engine(
        Believer("cancel", "archive", calls=calls, clauses=[("do", "Cancel"), ("do", "archive")]),
        workflow=ts.Workflow(phases, [ts.Move("open", "shut", after="cancel")]),
        limits=ts.Limits(max_parallel=1),
        guided=True,
    )
    run = engine.run(prompt)
    assert run.get_successful_tools().count("cancel") == 1
    assert 'I ran cancel(order_id="A-1")' in run.final_result
    assert told in run.final_result


def chat(messages, run=None, beliefs=()):
    for message in messages:
        model = Believer(*beliefs, ("answer", ""), calls=[{"account": "A-1", "euros": "50"}])
        engine = ts.Engine(model, [opening_hours, transfer], guided=True)
        run = engine.resume(run, message) if run else engine.run(message)
    return run


def test_an_order_may_be_completed_over_several_messages():
    run = chat(["Transfer some money.", "Off A-1.", "50 euros."])
    assert writes_of(run) == [("transfer", "A-1", 50)]


def test_an_answer_that_only_reads_like_a_withheld_write_brings_no_order_back():
    script = [ts.call("transfer", {"account": "A-1", "euros": 50}), "I did not run any checks."]
    first = ts.Engine(ts.Scripted(script), [transfer]).run("Transfer 50 euros off A-1.")
    assert writes_of(chat(["Good."], first, ["ask"])) == [("transfer", "A-1", 50)]
