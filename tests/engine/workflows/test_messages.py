"""What a message does depends on what the run is waiting for."""

import pytest
from bank import DELEGATE, Bank, decide, pay, reasons
from scripting import add, results_in, text_of
from waiting import DAY, Puppet, assert_replays, note, offered

import toolstate as ts

ASK = ts.call("ask_user", {"question": "Which order?"})


def test_a_message_answers_a_question_of_ask_user(driver):
    engine = ts.Engine(Puppet(ASK, "Found it."), [ts.ask_user])
    assert reasons(driver.run(engine)) == ["question"]
    run = driver.resume(engine, "A-7")
    assert (run.final_result, run.execution_history[0].result) == ("Found it.", "A-7")


def test_a_message_answers_a_question_that_a_sub_agent_put_to_the_user(driver):
    child = ts.Engine(Puppet(ASK), [ts.ask_user])
    engine = ts.Engine(Puppet(DELEGATE), [child.as_tool("clerk", "Finds orders.")])
    driver.run(engine)
    run = driver.resume(engine, "A-7")
    assert (run.state, run.get_successful_tools()) == ("done", ["clerk"])
    assert [each["result"] for each in results_in(child.model.requests[-1])] == ["A-7"]


def holding(notes, wait):
    @ts.routine
    def book(steps: ts.Steps) -> str:
        try:
            wait(steps)
            return "booked"
        finally:
            steps.call(notes.note, text="released")

    return book


def test_a_message_denies_an_approval_and_the_routine_around_it_cleans_up(driver, notes):
    tool = (bank := Bank()).tool(approval=True)
    book = holding(notes, lambda steps: steps.call(tool, amount=30))
    engine = ts.Engine(Puppet(ts.call("book"), "Then I will not."), [book])
    driver.run(engine)
    run = driver.resume(engine, "Never mind.")
    assert (run.final_result, run.get_successful_tools()) == ("Then I will not.", [])
    assert (bank.paid, notes) == ([], ["released"])


def test_a_message_that_denies_an_approval_ends_a_sub_agent_without_asking_its_model(driver):
    child = ts.Engine(Puppet(pay()), [(bank := Bank()).tool(approval=True)])
    engine = ts.Engine(Puppet(DELEGATE), [child.as_tool("clerk", "Pays.")])
    driver.run(engine)
    assert driver.resume(engine, "Never mind.").state == "done"
    assert (bank.paid, len(child.model.requests)) == ([], 1)


def test_a_message_is_refused_while_an_outcome_is_unknown(driver):
    engine = ts.Engine(Puppet(pay(), pay()), [Bank(TimeoutError).pay])
    run = driver.run(engine)
    with pytest.raises(ts.ToolstateError, match="pay"):
        driver.resume(engine, "Well?")
    assert ts.load(driver.journal) == run


@pytest.mark.parametrize("kind", ["question", "signal", "timer"])
def test_a_message_is_answered_aside_while_a_routine_waits(driver, clock, notes, kind):
    wait, told = {
        "question": (lambda steps: steps.ask("Is the hall free?"), "Is the hall free?"),
        "signal": (lambda steps: steps.wait_for("deposit_paid"), "deposit_paid"),
        "timer": (lambda steps: steps.sleep(DAY), "book"),
    }[kind]
    tools = [holding(notes, wait), add, notes.note]
    engine = ts.Engine(model := Puppet(ts.call("book")), tools, clock=clock)
    before = driver.run(engine)
    assert before.aside is None

    model.will = [[ts.call("add", {"a": 4000, "b": 321}), note("written aside")], "Not yet."]
    run = driver.resume(engine, "Any news?")
    assert (run.aside, run.final_result, notes) == ("Not yet.", None, [])
    assert (run.pending, run.waits, run.due) == (before.pending, before.waits, before.due)
    assert offered(model.requests[1]) == ["add"]
    assert told in text_of(model.requests[1]) and "Any news?" in text_of(model.requests[1])
    assert "4321" in text_of(model.requests[2])

    model.will = ["Still nothing."]
    run = driver.resume(engine, "And now?")
    assert run.aside == "Still nothing."

    model.will = ["It is booked."]
    if kind == "question":
        run = decide(engine, run, ts.Resolve("Yes."))
    elif kind == "signal":
        run = engine.signal(run, "deposit_paid")
    else:
        clock.now += DAY
        run = engine.resume(run)
    assert (run.final_result, notes) == ("It is booked.", ["released"])
    assert run.execution_history[0].result == "booked"
    assert_replays(driver.journal, engine)


@pytest.mark.parametrize("reason", ["approval", "unknown_outcome"])
def test_a_message_with_keep_leaves_a_decision_open(driver, reason):
    if reason == "approval":
        model, tool = Puppet(pay()), (bank := Bank()).tool(approval=True)
    else:
        model, tool = Puppet(pay(), pay()), (bank := Bank(TimeoutError)).pay
    engine = ts.Engine(model, [tool])
    before, paid = driver.run(engine), list(bank.paid)
    assert reasons(before) == [reason]

    model.will = [pay(31), "A person is looking at it."]
    run = driver.resume(engine, "Any news?", keep=True)
    assert (run.aside, run.pending) == ("A person is looking at it.", before.pending)
    assert bank.paid == paid
    assert (driver.decide(engine, ts.Approve()).state, bank.paid) == ("done", [*paid, 30])


def test_keep_changes_nothing_when_nothing_waits(driver):
    engine = ts.Engine(Puppet("Hello.", "Goodbye."))
    driver.run(engine)
    run = driver.resume(engine, "Bye.", keep=True)
    assert (run.final_result, run.aside) == ("Goodbye.", None)
