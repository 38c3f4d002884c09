import itertools

import pytest
from scripting import add, adding, scripted, text_of

import toolstate as ts

A, B, C = adding(3)
NO_LIMIT = ts.Limits(max_iterations=None)


@pytest.mark.parametrize(
    ("cycle", "replies"),
    [
        ([A], 5),
        ([A, B], 5),
        ([A, B, C], 6),
        ([[A, B], [B, A]], 5),
        ([A, ts.call("add", {"b": "1", "a": 0})], 5),
        ([ts.call("sum")], 5),
        ([ts.call("add", {"a": "$[99]", "b": 1})], 5),
    ],
)
def test_the_same_calls_with_the_same_results_get_one_warning_and_then_end(cycle, replies):
    engine = scripted(cycle * 20, [add], limits=NO_LIMIT)
    run = engine.run("Go.")
    assert (run.exhausted_reason, run.usage.requests) == ("no_progress", replies)
    assert sum("repeating" in text_of(request) for request in engine.model.requests) == 1


def test_a_model_that_heeds_the_warning_finishes():
    assert scripted([A, A, A, B, C, "Done."], [add]).run("Go.").final_result == "Done."


@pytest.mark.parametrize("how", ["returns", "raises"])
def test_polling_whose_result_changes_goes_on(how):
    progress = itertools.count()

    def poll():
        status = f"{next(progress) // 2}% done"
        if how == "raises":
            raise LookupError(status)
        return status

    run = scripted([*[ts.call("poll")] * 20, "Ready."], [poll], limits=NO_LIMIT).run("Go.")
    assert run.final_result == "Ready."


def test_the_same_call_in_each_turn_is_no_loop():
    engine = scripted([A, "One."] * 8, [add])
    run = engine.run("Go.")
    for _ in range(7):
        run = engine.resume(run, "Again.")
    assert run.state == "done"
    assert "warned" not in [event.type for event in run.events]
