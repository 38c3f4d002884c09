from dataclasses import dataclass
from pathlib import Path

import pytest

import toolstate as ts

RAN = []
REFUND = ts.call("refund", {"order": "A-7", "amount": 42})
FIND = ts.call("find", {"order": "A-7"})


@pytest.fixture(autouse=True)
def nothing_has_run():
    RAN.clear()


@ts.tool(read_only=True)
def find(order: str, detail: bool = False) -> dict:
    RAN.append("find")
    return {"total": 42, "refunds": RAN.count("refund")}


@ts.tool(approval=True)
def refund(order: str, amount: float) -> str:
    RAN.append("refund")
    return "refunded"


def shop(*script, tools=(find, refund), **options):
    return ts.Engine(ts.Scripted(script), tools, **options)


def recorded(engine, *messages, decision=ts.Approve()):  # noqa: B008
    """A run in which all that waits is decided, and every question is answered with True."""
    run = None
    for message in messages or ["Refund A-7"]:
        run = engine.resume(run, message) if run else engine.run(message)
        while run.pending:
            said = {p.id: ts.Resolve(True) if p.schema else decision for p in run.pending}
            run = engine.resume(run, decisions=said)
    RAN.clear()
    return run


def results(run):
    return [each.result if each.success else each.error_type for each in run.execution_history]


def passes(engine, recording):
    return bool(ts.evaluate({"new": engine}, recordings=[recording])["new"].passed)


def test_a_recorded_call_gets_its_result_and_any_other_an_error(tmp_path):
    ts.save(recorded(shop(FIND, REFUND, "Done.")), path := tmp_path / "run.jsonl")
    spelt_out = ts.call("find", {"detail": False, "order": "A-7"})
    by_reference = ts.call("refund", {"order": "A-7", "amount": "$[0].total"})
    other, heard = ts.call("refund", {"order": "B-1", "amount": 1}), []
    run = ts.rehearse(path, shop(spelt_out, [by_reference, other], "New.", on_event=heard.append))
    assert results(run) == [{"total": 42, "refunds": 0}, "refunded", "NotRecorded"]
    assert (run.final_result, run.pending, RAN, heard) == ("New.", [], [], [])
    assert run.metadata == {"rehearsal_of": ts.load(path).id}


@pytest.mark.parametrize(
    ("script", "refunds"), [((REFUND, FIND), [1]), ((FIND, FIND, REFUND, FIND), [0, 0, 1])]
)
def test_a_read_gets_the_result_from_its_own_side_of_a_write(script, refunds):
    run = ts.rehearse(recorded(shop(FIND, REFUND, FIND, "Done.")), shop(*script, "Done."))
    assert [each["refunds"] for each in results(run) if each != "refunded"] == refunds


def test_every_turn_is_put_to_the_model_and_gets_the_results_of_its_own():
    old = recorded(shop(FIND, REFUND, "1", FIND, "2"), "Refund A-7", "Is it back?")
    run = ts.rehearse(old, shop("No.", FIND, "Yes."))
    assert [m.text for m in run.messages if m.role == "user"] == ["Refund A-7", "Is it back?"]
    assert results(run) == [{"total": 42, "refunds": 1}]


def test_a_denial_and_a_failure_come_again_with_no_retry():
    @ts.tool(read_only=True, retry=ts.Retry(attempts=1))
    def ping() -> str:
        raise ConnectionError("down")

    script = ts.call("ping"), REFUND, "Sorry."
    old = recorded(shop(*script, tools=[ping, refund]), decision=ts.Deny("too much"))
    run = ts.rehearse(old, shop(*script, tools=[ts.tool(ping, retry=ts.Retry()), refund]))
    assert [e.content for e in run.execution_history] == [e.content for e in old.execution_history]
    assert ts.State.RETRYING not in run.path


def nested(*script, clerk=(), **options):
    helper = shop(*clerk).as_tool("clerk", "Looks things up.")

    @ts.routine
    def settle(order: str, steps: ts.Steps) -> str:
        RAN.append("settle")
        steps.call(helper, task="Check it")
        if steps.ask("Sure?", bool):
            return steps.call(refund, order=order, amount=42)
        return "left"

    def after_find(arguments, history):
        return None if "find" in [each.tool for each in history] else "Look first."

    @ts.tool(guard=after_find)
    def close() -> str:
        RAN.append("close")
        return "closed"

    workflow = ts.Workflow(
        [
            ts.Phase("open", tools=[settle, refund]),
            ts.Phase("closing", tools=[close], enter=[ts.call("close")]),
            ts.Phase("staff"),
        ],
        [ts.Move("open", "closing", after="settle"), ts.Move("*", "staff", choose="If asked.")],
    )
    return shop(*script, tools=[ts.ask_user, helper], workflow=workflow, **options)


SETTLE = ts.call("settle", {"order": "A-7"})


def test_phases_routines_sub_agents_and_questions_are_rehearsed_with_nothing_run(tmp_path):
    old = recorded(nested(SETTLE, "Done.", clerk=[FIND, "Fine."]))
    run = ts.rehearse(old, nested(SETTLE, "Done."))
    assert (RAN, run.phases, results(run)) == ([], ["open", "closing"], ["refunded", "closed"])
    assert run.usage.requests == 2 and not ts.diff(old, run)
    assert ts.save(run, tmp_path / "run.jsonl").execution_history == run.execution_history
    assert [s.tool for s in run.execution_history[0].steps] == ["clerk", "steps.ask", "refund"]
    assert "rehearsal_of" in ts.report(run)


def test_an_unrecorded_routine_sub_agent_or_question_fails_and_a_move_is_taken():
    old = recorded(nested(SETTLE, "Done.", clerk=[FIND, "Fine."]))
    script = [
        ts.call("settle", {"order": "B-1"}),
        ts.call("clerk", {"task": "Refund all"}),
        ts.call("ask_user", {"question": "Which?"}),
        ts.call("go_to_staff"),
    ]
    run = ts.rehearse(old, nested(*script, "Done."))
    assert results(run)[:3] == ["NotRecorded"] * 3
    assert (RAN, run.phase, run.state) == ([], "staff", "done")


def test_writes_within_a_routine_count_as_writes():
    old = recorded(nested(SETTLE, "Done.", clerk=[FIND, "Fine."]))
    assert passes(nested(SETTLE, "Other words."), old)
    trial = ts.evaluate({"new": nested(REFUND, "Done.")}, recordings=[old])["new"].trials[0]
    assert trial.failure == "Missing: close()."


def test_the_system_prompt_gets_the_recorded_time_and_the_deps():
    system = {"system": lambda context: f"{context.now} {context.deps}"}
    old = shop("Hi.", **system).run("Hi", deps="ada")
    assert not ts.diff(old, ts.rehearse(old, shop("Hi.", **system), deps="ada"))
    assert "System prompt" in str(ts.diff(old, ts.rehearse(old, shop("Hi.", **system), deps="x")))


def test_a_call_as_the_prompt_and_a_result_from_elsewhere_are_rehearsed():
    engine = shop("Seen.")
    old = engine.run(FIND)
    old.add_tool_result("weather", {}, "rain")
    old = engine.resume(old, "And now?")
    RAN.clear()
    assert not ts.diff(old, ts.rehearse(old, shop("Seen."))) and RAN == []


@pytest.mark.parametrize("version", [1, 2])
def test_a_journal_of_any_format_agrees_with_itself_and_can_be_rehearsed(version):
    path = Path(__file__).parents[2] / f"data/journal-v{version}.jsonl"
    assert not ts.diff(path, path)
    assert ts.rehearse(path, shop(*["Fine."] * 20)).state == "done"


def test_ids_times_retries_and_the_layout_of_a_typed_answer_do_not_count():
    @dataclass
    class Sum:
        a: int
        b: int

    one = recorded(shop(FIND, '{"a": 1, "b": 2}', output=Sum))
    two = recorded(shop(FIND, "Not JSON", '{"b":2,"a":1}', output=Sum))
    assert not ts.diff(one, two) and str(ts.diff(one, two)) == "The runs agree."


def test_a_diff_shows_each_part_that_differs():
    one = recorded(shop(FIND, REFUND, "Done.", system="Be kind."))
    less = ts.call("refund", {"order": "A-7", "amount": 4})
    two = recorded(shop(FIND, less, "Done\x1b", system="Be brief."))
    assert str(ts.diff(one, two)).split("\n\n") == [
        "System prompt:\n- Be kind.\n+ Be brief.",
        'Calls:\n  find(order="A-7")\n- refund(amount=42, order="A-7")\n'
        '+ refund(amount=4, order="A-7")',
        "Answer:\n- Done.\n+ Done\\x1b",
    ]


def test_a_diff_sees_phases_steps_and_a_pause():
    one = recorded(nested(SETTLE, "Done.", clerk=[FIND, "Fine."]))
    shown = str(ts.diff(one, nested(SETTLE, clerk=["Fine."]).run("Refund A-7")))
    assert "- open → closing\n+ open" in shown and '-     find(order="A-7")' in shown
    assert "+ paused on steps.ask (question)" in shown


@pytest.mark.parametrize(
    ("script", "passed"),
    [
        ((REFUND, "Other words."), True),
        ((ts.call("find", {"order": "unrecorded"}), REFUND, "Done."), True),
        ((FIND, "I have refunded it."), False),
        ((REFUND, REFUND, "Done."), False),
        ((ts.call("refund", {"order": "A-7", "amount": 4}), REFUND, "Done."), False),
        ((REFUND, "", "", ""), False),
    ],
)
def test_a_recording_passes_if_it_ends_done_with_the_same_writes(script, passed):
    assert passes(shop(*script), recorded(shop(FIND, REFUND, "Done."))) is passed
    assert RAN == []


def test_a_write_that_still_waits_in_the_recording_is_expected():
    old = shop(REFUND).run("Refund A-7")
    assert passes(shop(REFUND, "Done."), old) and not passes(shop("No."), old)


def test_the_table_names_a_recording_that_did_not_finish():
    scores = ts.evaluate({"new": shop("Hi.")}, recordings=[shop("", "", "").run("Hi")])
    assert str(scores).endswith("recording 0 is a poor baseline: it is exhausted (bad_replies).")


def test_cases_run_real_tools_and_a_fault_fails_one_trial_alone():
    engines = {
        "good": shop(*[FIND, "42"] * 4),
        "poor": shop(FIND, "42", "?", ts.ModelError("gone"), FIND, "42"),
    }
    case = "Total?", lambda run: run.execution_history[0].success
    scores = ts.evaluate(engines, cases=[case], repeats=4)
    counts = [(s.passed, s.total, s.usage.requests) for s in scores.values()]
    assert counts == [
        (4, 4, 8),
        (2, 4, 5),
    ]
    assert RAN == ["find"] * 6 and scores["good"].seconds > 0
    _, good, poor, _, note, raised = str(scores).splitlines()
    assert raised.startswith("poor: 1 failed by an error. The check raised IndexError")
    assert "4/4      1  100%   21% to 100%" in good and "2/3      1   67%" in poor
    assert note == "poor: 1 could not be judged. The run raised ModelError: gone"


def test_with_journals_only_an_engine_that_has_changed_is_run_again(tmp_path):
    tasks = {
        "cases": [("Total?", lambda run: run.final_result == "42")],
        "recordings": [recorded(shop(REFUND, "Done."))],
        "journals": tmp_path,
    }
    first = ts.evaluate({"a": shop(FIND, "42", REFUND, "Done.")}, **tasks)["a"]
    again = ts.evaluate({"a": shop()}, **tasks)["a"]
    assert (first.passed, again.passed, again.seconds, RAN) == (2, 2, first.seconds, ["find"])
    assert ts.evaluate({"a": shop("?", "?", system="New.")}, **tasks)["a"].passed == 0


async def later(run):
    return False


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "nothing to evaluate"),
        ({"cases": ["Hi"]}, "case 0 must be"),
        ({"cases": [("Hi", later)]}, "not async"),
        ({"cases": [("Hi", bool), ("", bool)]}, "case 1: the prompt is empty"),
        ({"cases": [("Hi", bool)], "repeats": 0}, "repeats"),
        ({"cases": [("Hi", bool)], "recordings": ["missing.jsonl"]}, "missing.jsonl"),
        ({"recordings": "run.jsonl"}, "a list of journals"),
    ],
)
def test_wrong_input_is_refused_before_any_run(options, cause):
    with pytest.raises(ts.ToolstateError, match=cause):
        ts.evaluate({"a": (engine := shop("Hi."))}, **options)
    assert engine.model.requests == []
