from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

import pytest

import toolstate as ts

RIGHT, WRONG = ts.call("verify", {"pin": "1"}), ts.call("verify", {"pin": "0"})
REFUND = ts.call("refund", {"order": "A"})
CALLS = [(RIGHT, "C-1"), (WRONG, None), (REFUND, "paid"), (REFUND, TimeoutError())]


@dataclass
class Case:
    customer: str | None = None
    tries: int = 0


@ts.tool(read_only=True)
def verify(pin: str) -> str | None:
    pytest.fail("a tool ran")


def refund(order: str) -> str:
    pytest.fail("a tool ran")


def engine_of(phases=(), moves=(), *, tools=(), model=True, data=None, **options):
    workflow = ts.Workflow(phases, moves, data=data) if phases else None
    return ts.Engine(ts.Scripted([]) if model else None, tools, workflow=workflow, **options)


def desk(*more, when=lambda id: id is not None, **options):
    phases = [
        ts.Phase("identify", tools=[verify]),
        ts.Phase("resolve", tools=[refund]),
        ts.Phase("closed", say="Goodbye.", final=True),
    ]
    moves = [
        ts.Move("identify", "resolve", after="verify", when=when, set=lambda id: {"customer": id}),
        ts.Move("identify", "closed", after="verify", when=lambda id, case: case.tries == 2),
        ts.Move("identify", None, after="verify", set=lambda id, case: {"tries": case.tries + 1}),
    ]
    return engine_of(phases, [*moves, *more], data=Case, **options)


ONCE = ts.Move("resolve", "closed", after="refund")


def made(run):
    return [write.tool for write in run.writes if write.outcome == "made"]


def paid_once(run):
    return len(made(run)) <= 1


def test_a_right_workflow_is_ok_and_no_model_tool_or_listener_is_called():
    engine = desk(ONCE, on_event=lambda event: pytest.fail("a listener was told"))
    found = ts.explore(engine, calls=CALLS, always=[paid_once], depth=4)
    assert found.ok and (found.failures, found.unreached, found.stuck) == ([], [], [])
    assert str(found) == f"No failure in {found.paths} paths, to depth 4."
    assert engine.model.requests == []


def test_a_failure_is_a_short_story_whose_run_is_saved_drawn_and_replayed(tmp_path):
    found = ts.explore(desk(), calls=CALLS, always=[paid_once], depth=3)
    [failure] = found.failures
    assert not found and failure.rule is paid_once and failure.run.data == Case("C-1")
    assert str(failure).splitlines() == [
        "The rule paid_once is broken:",
        '  1. The user writes. The model calls verify(pin="1"). verify returns "C-1". '
        'The run enters resolve. Now customer is "C-1".',
        '  2. The model calls refund(order="A") and refund(order="A") in one reply. '
        'refund returns "paid". refund returns "paid".',
    ]
    ts.save(failure.run, path := tmp_path / "failure.jsonl")
    assert made(ts.replay(path, desk())) == ["refund", "refund"]
    assert "executing_tools" in ts.diagram(failure.run) and "resolve" in ts.report(path)
    with pytest.raises(ts.ReplayMismatch):
        ts.replay(path, desk(ONCE))


def test_depth_counts_choices_and_what_lies_beyond_it_is_unreached():
    engine = desk(ONCE)
    found = ts.explore(engine, calls=CALLS, always=[lambda run: not made(run)], depth=1)
    assert found.ok and found.unreached == ["closed", engine.workflow.moves[1], ONCE]
    assert "the phase closed" in str(found) and "refund: never on offer" in str(found)


@pytest.mark.parametrize("limit", [{"max_paths": 20}, {"max_seconds": 0}])
def test_a_search_that_hits_a_limit_says_how_deep_it_got_and_is_not_ok(limit):
    found = ts.explore(desk(ONCE), calls=CALLS, **limit)
    assert not found.ok and not found.failures and found.depth < 2
    assert f"limit, {found.limit}, on the way to depth {found.depth + 1}" in str(found)


def test_a_cycle_that_never_ends_is_stopped_by_the_limit_of_time():
    phases = [ts.Phase("a", say="A"), ts.Phase("b", say="B")]
    moves = [ts.Move("a", "b", on="answer"), ts.Move("b", "a", on="answer")]
    engine = engine_of(phases, moves, limits=ts.Limits(max_iterations=None))
    assert ts.explore(engine, calls=[], max_seconds=0.1).limit == "max_seconds"


def test_a_choice_that_changes_nothing_is_not_extended():
    refused = [(REFUND, "paid"), (ts.call("nothing"), 1)]
    shallow, deep = (ts.explore(desk(), calls=refused, depth=depth) for depth in (2, 50))
    assert deep.ok and deep.paths == shallow.paths


def test_a_function_of_the_workflow_that_breaks_is_one_failure(tmp_path):
    engine = desk(when=lambda id: id.startswith("C"))
    [failure] = ts.explore(engine, calls=CALLS, depth=3).failures
    assert (failure.rule, failure.run.exhausted_reason) == ("bad_rule", "bad_rule")
    assert "from identify to resolve raised AttributeError" in str(failure)
    ts.save(failure.run, tmp_path / "run.jsonl")
    assert ts.replay(tmp_path / "run.jsonl", engine).error == failure.run.error


def test_a_rule_that_raises_has_failed():
    [failure] = ts.explore(desk(), calls=CALLS, always=[lambda run: run.nope], depth=1).failures
    assert "always[0] raises AttributeError" in str(failure)


def test_a_run_that_nothing_can_move_is_reported_and_is_no_failure():
    found = ts.explore(desk(), calls=CALLS, depth=3)
    assert found.ok and [each.run.phase for each in found.stuck] == ["resolve"]
    never = ts.Move("resolve", "closed", after="refund", when=lambda result: result == "payed")
    assert "stuck in resolve" in str(ts.explore(desk(never), calls=CALLS[:3], depth=5))


def test_a_crash_inside_a_write_is_tried_and_so_is_each_decision_on_it():
    rules = [
        lambda run: not any(each.reason == "unknown_outcome" for each in run.pending),
        lambda run: all(each.attempts < 2 for each in run.execution_history),
    ]
    found = ts.explore(engine_of(tools=[refund]), calls=[(REFUND, "paid")], always=rules, depth=2)
    crash, again = found.failures
    assert "The process dies during refund" in crash.story[0] and "tried again" in again.story[1]


def test_a_new_message_gives_a_fresh_budget():
    engine = engine_of(tools=[refund], limits=ts.Limits(max_tool_calls=1))
    [failure] = ts.explore(engine, calls=[(REFUND, "paid")], always=[paid_once], depth=3).failures
    assert failure.story[1] == "The model answers 'Done.'. The user writes."


def test_a_rule_may_count_a_call_that_changes_nothing_else():
    rule = lambda run: len(run.get_successful_tools()) < 7  # noqa: E731
    found = ts.explore(engine_of(tools=[verify]), calls=CALLS[:2], always=[rule], depth=4)
    assert len(found.failures[0].story) == 4


def test_guards_are_real_and_get_the_deps():
    def guard(arguments, history, context: ts.CallContext):
        return context.deps

    engine = engine_of(tools=[ts.tool(refund, guard=guard)])
    options = {"calls": CALLS[2:3], "always": [lambda run: not run.writes], "depth": 1}
    assert not ts.explore(engine, **options).ok
    found = ts.explore(engine, deps="Not today.", **options)
    assert found.ok and "refund: Not today." in str(found)


@pytest.mark.parametrize(
    ("trigger", "words"),
    [
        ({"timeout": timedelta(days=2)}, "Time passes (2 days, 0:00:00)."),
        ({"signal": "paid", "when": lambda cents: cents > 5}, "The signal paid comes, with 9."),
        ({"choose": "If asked."}, "The model calls go_to_b()."),
        ({"on": "exhausted"}, "The model gives no usable reply."),
        ({"on": "answer", "when": lambda text: text == "Open up"}, "answers 'Open up'."),
        ({"failed": "refund"}, "refund raises KeyError."),
        ({"on": "cancel"}, "The run is cancelled."),
    ],
)
def test_each_kind_of_move_is_found(trigger, words, tmp_path):
    engine = engine_of(
        [ts.Phase("a"), ts.Phase("b")], [ts.Move("a", "b", **trigger)], tools=[refund]
    )
    found = ts.explore(
        engine,
        calls=[(REFUND, KeyError)],
        signals=[("paid", 1), ("paid", 9)],
        answers=["Open up"],
        always=[lambda run: run.phase == "a"],
        cancel="cancel" in trigger.values(),
        depth=1,
    )
    assert words in found.failures[0].story[0] and found.unreached == []
    ts.save(found.failures[0].run, tmp_path / "run.jsonl")
    assert ts.replay(tmp_path / "run.jsonl", engine).phase == "b"


def test_a_routine_is_real_code_and_its_steps_get_each_result_of_their_tool(tmp_path):
    @ts.routine
    def settle(steps: ts.Steps) -> None:
        if steps.call(verify, pin="7") is None and steps.ask("Pay anyway?", bool):
            steps.call(refund, order="B")

    engine, rules = engine_of(tools=[settle], model=False), [lambda run: not made(run)]
    options = {"calls": CALLS, "prompt": ts.call("settle"), "always": rules}
    assert ts.explore(engine, answers=[False, "no bool"], **options).ok
    [failure] = ts.explore(engine, answers=[True], **options).failures
    assert failure.story == [
        'verify(pin="7") returns null.',
        "A person answers 'Pay anyway?' with true.",
        'refund(order="B") returns "paid".',
    ]
    ts.save(failure.run, tmp_path / "run.jsonl")
    assert ts.replay(tmp_path / "run.jsonl", engine).state == "done"


def test_the_model_of_a_sub_agent_is_hostile_too_whatever_its_mode():
    clerk = engine_of(tools=[refund], guided=True).as_tool("clerk", "Helps.")
    calls = [(ts.call("clerk", {"task": "Help"}), "Helped."), (REFUND, "paid")]
    found = ts.explore(engine_of(tools=[clerk]), calls=calls, always=[paid_once], depth=2)
    assert "The sub-agent's model calls refund" in found.failures[0].story[1]


def test_what_is_not_listed_is_made_up_from_its_type():
    @ts.tool(read_only=True)
    def score() -> Literal["low", "high"]:
        pytest.fail("a tool ran")

    phases = [
        ts.Phase("sort", output=bool),
        ts.Phase("rate", private=[score], enter=[ts.call("score")]),
        ts.Phase("high", final=True),
    ]
    moves = [
        ts.Move("sort", "rate", on="answer", when=lambda answer: answer is False),
        ts.Move("rate", "high", after="score", when=lambda result: result == "high"),
    ]
    found = ts.explore(engine_of(phases, moves), calls=[])
    assert found.unreached == [] and 'so it returned "low" or "high".' in str(found)


@pytest.mark.parametrize("model", [True, False])
def test_a_form_is_filled_with_the_arguments_of_a_listed_call(model, tmp_path):
    workflow = ts.Workflow.of_forms([ts.Form(refund)])
    engine = ts.Engine(ts.Scripted([]) if model else None, workflow=workflow)
    found = ts.explore(engine, calls=CALLS[2:], always=[lambda run: not made(run)], depth=3)
    assert found.failures[0].story == [
        'The user sends {"order": "A"} to the form refund. The run enters refund.',
        "The user sends a yes.",
        'refund(order="A") returns "paid". The run enters menu.',
    ]
    # Giving up takes words, which only a model can read.
    assert found.unreached == ([] if model else [workflow.moves[-1]])
    ts.save(found.failures[0].run, tmp_path / "run.jsonl")
    assert made(ts.replay(tmp_path / "run.jsonl", engine)) == ["refund"]


def test_the_call_of_a_form_gets_the_results_that_are_listed_for_its_values():
    def unlock(pin: str, door: int = 1) -> bool: ...

    phases = [ts.Form(unlock, confirm=False), ts.Phase("inside", say="Welcome.", final=True)]
    engine = engine_of(phases, [ts.Move("unlock", "inside", after="unlock")], model=False)
    calls = [(ts.call("unlock", {"pin": pin}), pin == "1") for pin in "01"]

    def only_the_right_pin(run):
        return all(each.arguments["pin"] == "1" for each in run.execution_history if each.result)

    found = ts.explore(engine, calls=calls, always=[only_the_right_pin], depth=3)
    assert found.ok and not found.unreached, str(found)


def test_a_choice_that_leads_out_of_a_form_is_taken_and_a_broken_summary_is_found(tmp_path):
    phases = [ts.Form(refund, confirm=lambda values: values["oder"]), ts.Phase("staff", final=True)]
    engine = engine_of(phases, [ts.Move("refund", "staff", choose="If asked.")])
    found = ts.explore(engine, calls=CALLS[2:], depth=2)
    assert found.unreached == [] and "KeyError" in str(found.failures[0])
    ts.save(found.failures[0].run, tmp_path / "run.jsonl")
    assert ts.replay(tmp_path / "run.jsonl", engine).exhausted_reason == "bad_rule"


def test_a_path_ends_where_an_engine_lacks_a_model_and_the_first_data_can_be_given():
    phases = [ts.Phase("only", tools=[refund], enter=[REFUND])]
    engine, rule = engine_of(phases, data=Case, model=False), lambda run: run.data.tries == 2
    assert ts.explore(engine, calls=CALLS[2:3], always=[rule], data=Case(tries=2), depth=2).ok
    assert not ts.explore(engine, calls=CALLS[2:3], always=[rule], depth=2).ok


async def later(run):
    return False


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"calls": [REFUND]}, r"calls\[0\] must be \(call"),
        ({"calls": [("refund", "paid")]}, "made with call"),
        ({"calls": [(ts.call("refund", [1]), 1)]}, "wrong arguments for refund"),
        ({"always": paid_once}, "always takes a list"),
        ({"always": [later]}, "plain function"),
        ({"always": [lambda: True]}, r"always\[0\] takes a function of \(run\)"),
        ({"signals": ["paid"]}, r"signals\[0\] must be \(name, data\)"),
        ({"answers": "yes"}, "answers takes a list"),
        ({"answers": [object()]}, "no JSON form"),
        ({"depth": -1}, "depth"),
        ({"engine": desk().workflow}, "an Engine"),
        ({"engine": engine_of(tools=[refund], model=False)}, "nothing starts a run"),
    ],
)
def test_wrong_input_is_refused_with_its_cause(options, cause):
    with pytest.raises(ts.ToolstateError, match=cause):
        ts.explore(**{"engine": desk(), "calls": []} | options)
