"""What guided mode carries from one phase, or one message, to the next."""

import pytest
from careless import Careless, calls_of

import toolstate as ts


@ts.tool(read_only=True)
def opening_hours():
    """Get the opening hours."""
    return "9 to 5"


def cancel(order_id: str):
    """Cancel an order."""


def archive(order_id: str):
    """Archive an order."""


def transfer(account_id: str, euros: int):
    """Transfer money out of an account."""


def run_in(phases, moves, prompt, *calls):
    workflow = ts.Workflow(phases, moves)
    return ts.Engine(Careless(*calls), workflow=workflow, guided=True).run(prompt)


@pytest.mark.parametrize("entered", ["A-0", "A-1"])
def test_an_enter_call_does_not_stand_in_for_the_users_own(entered):
    enter = [ts.call("cancel", {"order_id": entered})]
    phase = ts.Phase("desk", tools=[opening_hours, cancel], enter=enter)
    run = run_in([phase], [], "Cancel order A-1.", ("cancel", {"order_id": "A-1"}))
    assert calls_of(run) == [("cancel", entered), ("cancel", "A-1")]


@pytest.mark.parametrize("left", [[opening_hours], []])
@pytest.mark.parametrize(
    ("prompt", "second", "told"),
    [
        ("Cancel A-1 and B-2.", "cancel", 'I could not complete cancel(order_id="B-2")'),
        ("Cancel A-1, then archive B-2.", "archive", "I did not run archive"),
    ],
)
def test_a_write_that_a_move_cuts_off_is_reported(prompt, second, told, left):
    phases = [
        ts.Phase("open", tools=[opening_hours, cancel, archive]),
        ts.Phase("shut", tools=left),
    ]
    calls = ("cancel", {"order_id": "A-1"}), (second, {"order_id": "B-2"})
    engine = ts.Engine(
        Careless(*calls, quiz="Done"),
        workflow=ts.Workflow(phases, [ts.Move("open", "shut", after="cancel")]),
        limits=ts.Limits(max_parallel=1),
        guided=True,
    )
    run = engine.run(prompt)
    assert run.get_successful_tools().count("cancel") == 1
    assert 'I ran cancel(order_id="A-1")' in run.final_result
    assert told in run.final_result


def chat(messages, drafts, run=None):
    answers = {"intent": lambda text: "do" if "Transfer" in text else "ask", "completes": "yes"}
    for message, draft in zip(messages, drafts, strict=True):
        model = Careless(("transfer", draft), quiz="Fine", **answers)
        engine = ts.Engine(model, [opening_hours, transfer], guided=True)
        run = engine.resume(run, message) if run else engine.run(message)
    return run


def test_an_order_may_be_completed_over_several_messages():
    drafts = [{"account_id": "A-1", "euros": 50}] * 3
    run = chat(["Transfer some money.", "Off A-1.", "50 euros."], drafts)
    assert [each for each in calls_of(run) if each[0] == "transfer"] == [("transfer", "A-1", 50)]


def test_an_answer_that_only_reads_like_a_withheld_write_brings_no_order_back():
    script = [ts.call("transfer", {"account_id": "A-1", "euros": 50}), "I did not run any checks."]
    first = ts.Engine(ts.Scripted(script), [transfer]).run("Transfer 50 euros off A-1.")
    run = chat(["Good."], [{"account_id": "A-1", "euros": 50}], first)
    assert calls_of(run) == [("transfer", "A-1", 50)]
