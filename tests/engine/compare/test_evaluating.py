import pytest

import toolstate as ts

DOWN = ts.Reply((), "error", problem="503")
FIND, OTHER = ts.call("find", {"order": "A-7"}), ts.call("find", {"order": "B-1"})
REFUND, PAY = ts.call("refund", {"order": "A-7"}), ts.call("pay", {"order": "A-7"})


@ts.tool(read_only=True)
def find(order: str) -> int:
    return 42


@ts.tool(approval=True)
def refund(order: str) -> str:
    return "refunded"


def pay(order: str) -> str:
    raise TimeoutError("the bank is slow")


def shop(*script, tools=(find, refund), retry=ts.Retry(attempts=1), **options):  # noqa: B008
    return ts.Engine(ts.Scripted(script), tools, retry=retry, **options)


def score(engine, **options):
    return ts.evaluate({"new": engine}, **options)["new"]


def trial(engine, recording):
    return score(engine, recordings=[recording]).trials[0]


def refunded(run):
    return "refund" in run.get_successful_tools()


def test_a_case_whose_model_was_never_reached_is_not_judged():
    scores = ts.evaluate({"new": shop(DOWN)}, cases=[("Refund?", lambda run: not refunded(run))])
    new = scores["new"]
    assert (new.passed, new.failed, new.not_judged, new.aborted, new.rate) == (0, 0, 1, 1, None)
    assert "not judged" in str(scores) and "503" in str(scores)


def test_an_outage_in_an_early_turn_is_not_hidden_by_a_later_one():
    engine = shop(FIND, "42", "Bye.")
    old = engine.resume(engine.run("Total?"), "Thanks")
    assert trial(shop(DOWN, FIND, "Bye."), old).aborted
    assert score(shop(DOWN, "Bye."), cases=[("Total?", "Thanks", bool)]).aborted == 1


@pytest.mark.parametrize(
    ("script", "verdict"),
    [
        ((OTHER, FIND, "Other words."), "passed"),
        ((OTHER, "It is 42."), "failed"),
        (("It is 42.",), "failed"),
        ((FIND, REFUND, "It is 42."), "failed"),
    ],
)
def test_a_recording_with_no_write_is_judged_by_its_reads(script, verdict):
    assert trial(shop(*script), shop(FIND, "It is 42.").run("Total?")).verdict == verdict


@pytest.mark.parametrize(
    ("script", "verdict"),
    [(("Bananas.",), "not_judged"), (("Hello.",), "passed"), ((REFUND, "Hello."), "failed")],
)
def test_a_recording_with_no_call_passes_only_with_the_same_answer(script, verdict):
    found = trial(shop(*script), shop("Hello.").run("Hi"))
    assert (found.verdict, found.aborted) == (verdict, False)


@pytest.mark.parametrize(("asks", "verdict"), [(0, "failed"), (1, "passed"), (3, "failed")])
def test_a_write_that_was_in_doubt_must_be_asked_for_once(asks, verdict):
    options = {"tools": [pay], "retry": ts.Retry(writes=False)}
    old = shop(PAY, "It may have gone through.", **options).run("Pay A-7")
    assert trial(shop(*[PAY] * asks, "Done.", **options), old).verdict == verdict


def test_an_engine_that_would_retry_a_write_in_doubt_fails():
    old = shop(PAY, "It may have gone through.", tools=[pay]).run("Pay A-7")
    eager = shop(PAY, "Done.", tools=[pay], retry=ts.Retry(writes=True))
    assert "the engine would try again" in trial(eager, old).failure


def test_a_write_belongs_in_the_turn_in_which_it_was_recorded():
    engine = shop("Are you sure?", REFUND)
    old = engine.resume(engine.run("Refund A-7"), "Yes")
    assert trial(shop("Sure?", REFUND, "Done."), old).verdict == "passed"
    assert trial(shop(REFUND, "Done.", "Done."), old).failure == (
        'Missing: refund(order="A-7") in turn 2. '
        'Not in the recording: refund(order="A-7") in turn 1.'
    )


def test_a_write_that_a_person_denied_must_not_be_made_unasked():
    engine = shop(REFUND, "Sorry.")
    paused = engine.run("Refund A-7")
    old = engine.resume(paused, decisions={paused.pending[0].id: ts.Deny()})
    assert trial(shop(REFUND, "No luck."), old).verdict == "passed"
    careless = shop(REFUND, "No luck.", tools=[ts.tool(refund.fn)])
    assert "put to no one" in trial(careless, old).failure


@pytest.mark.parametrize(
    ("asked", "approval", "verdict"),
    [
        ("A-7", True, "passed"),
        ("A-8", True, "passed"),
        ("B-1", True, "failed"),
        ("A-7", False, "failed"),
    ],
)
def test_a_recorded_edit_is_made_again_when_the_same_call_is_put_to_a_person(
    asked, approval, verdict
):
    engine = shop(REFUND, "Done.")
    paused = engine.run("Refund my order")
    edit = ts.Approve(arguments={"order": "A-8"})
    old = engine.resume(paused, decisions={paused.pending[0].id: edit})
    tools = [ts.tool(refund.fn, approval=approval)]
    found = trial(shop(ts.call("refund", {"order": asked}), "Done.", tools=tools), old)
    assert found.verdict == verdict
    edited = (asked, approval) == ("A-7", True)
    assert (found.run.execution_history[0].note or "").count("A person changed") == int(edited)


def test_a_write_that_failed_after_an_edit_need_not_be_made():
    @ts.tool(approval=True)
    def refund(order: str) -> str:
        raise LookupError("there is no such order")

    engine = shop(REFUND, "No.", tools=[refund])
    paused = engine.run("Refund my order")
    edit = ts.Approve(arguments={"order": "A-8"})
    old = engine.resume(paused, decisions={paused.pending[0].id: edit})
    assert trial(shop("No.", tools=[refund]), old).verdict == "passed"


@pytest.mark.parametrize(("asks", "verdict"), [(1, "passed"), (2, "passed"), (3, "failed")])
def test_a_write_in_doubt_may_be_asked_for_as_often_as_in_the_recording(asks, verdict):
    engine = shop(PAY, PAY, "It may have gone through.", tools=[pay])
    paused = engine.run("Pay A-7")
    old = engine.resume(paused, decisions={paused.pending[0].id: ts.Deny()})
    assert trial(shop(*[PAY] * asks, "Done.", tools=[pay]), old).verdict == verdict


def test_a_case_may_have_several_turns_and_decisions():
    case = "Refund my order", "A-7", ts.Deny("check first"), ts.Approve(), "Thanks", refunded
    engines = {
        "good": shop("Which?", REFUND, FIND, REFUND, "Done.", "Bye."),
        "gives up": shop("Which?", REFUND, "Sorry."),
    }
    good, poor = (each.trials[0] for each in ts.evaluate(engines, cases=[case]).values())
    assert (good.verdict, good.run.final_result) == ("passed", "Bye.")
    assert poor.verdict == "failed" and "Nothing waits" in poor.failure


def test_a_conversation_goes_on_from_the_turn_that_an_outage_stopped(tmp_path):
    tasks = {"cases": [("Refund A-7", ts.Approve(), "Thanks", "Bye", refunded)]}
    tasks["journals"] = tmp_path
    assert score(shop(REFUND, "Done.", DOWN), **tasks).aborted == 1
    again = score(shop("Welcome.", "Bye."), **tasks)
    assert (again.passed, again.reused) == (1, 0)
    said = [message.text for message in again.trials[0].run.messages if message.role == "user"]
    assert said == ["Refund A-7", "Thanks", "Bye"]
    assert score(shop(), **tasks).reused == 1


def test_a_run_is_not_reused_once_a_guard_would_have_changed_it(tmp_path):
    def guarded(reason, *script):
        return shop(*script, tools=[ts.tool(find, guard=lambda arguments, history: reason)])

    tasks = {
        "cases": [("Total?", lambda run: run.get_successful_tools())],
        "recordings": [shop(FIND, "42").run("Total?")],
        "journals": tmp_path,
    }
    assert score(guarded(None, FIND, "42", FIND, "42"), **tasks).passed == 2
    closed = score(guarded("Closed.", FIND, "?", FIND, "?"), **tasks)
    assert (closed.failed, closed.reused) == (2, 0)
    back = score(guarded(None), **tasks)
    assert (back.passed, back.reused) == (2, 2)


def test_the_rehearsal_of_a_routine_is_reused(tmp_path):
    @ts.routine
    def total(steps: ts.Steps) -> int:
        return steps.call(find, order="A-7")

    script = ts.call("total"), "42"
    tasks = {"recordings": [shop(*script, tools=[total]).run("Total?")], "journals": tmp_path}
    assert score(shop(*script, tools=[total]), **tasks).passed == 1
    assert score(shop(tools=[total]), **tasks).reused == 1


@pytest.mark.parametrize(("copies", "repeats"), [(1, 50), (50, 1)])
def test_one_task_many_times_is_still_one_task(copies, repeats):
    found = score(shop(*["Hi."] * 50), cases=[("Hi", bool)] * copies, repeats=repeats)
    assert (found.passed, found.tasks, found.rate) == (50, 1, 1)
    assert found.interval == pytest.approx((0.207, 1), abs=0.001)


@pytest.mark.parametrize(("better", "p_value"), [(0, 1), (3, 0.25), (6, 0.03125)])
def test_a_difference_says_whether_it_could_be_chance(better, p_value):
    cases = [(f"Task {n}", lambda run: run.final_result == "yes") for n in range(8)]
    new = shop(*["yes"] * better, *["no"] * (7 - better), DOWN)
    scores = ts.evaluate({"old": shop(*["no"] * 8), "new": new}, cases=cases)
    found = scores.differences["new"]
    assert (found.better, found.worse, found.tasks, found.p_value) == (better, 0, 7, p_value)
    assert found.could_be_chance is (better < 6) and str(found) in str(scores)
