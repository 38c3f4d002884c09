"""What real runs have reached of a workflow."""

import pytest
from desks import DESK, Case, desk, timed_out, verify
from drawing import drawn

import toolstate as ts


def test_coverage_gives_the_names_of_phases_and_the_users_own_moves(tmp_path):
    desk("0", "1").run("Hi", journal=tmp_path / "run.jsonl")
    found = ts.coverage(DESK, [tmp_path / "run.jsonl", timed_out()])
    phase, *moves = found.unreached
    assert phase == "locked" and len(moves) == 3
    assert all(move is DESK.moves[at] for move, at in zip(moves, (1, 3, 4), strict=True))
    assert "moves[3], from resolve to locked (if refund fails)" in str(found)


def test_without_runs_nothing_is_reached():
    assert len(ts.coverage(DESK, []).unreached) == len(DESK.phases) + len(DESK.moves)


@pytest.mark.parametrize(("pin", "left"), [("1", 1), ("0", 0)])
def test_two_moves_that_differ_only_in_their_condition_are_told_apart(pin, left):
    moves = [
        ts.Move("ask", None, after="verify", when=bool, set=lambda id: {"customer": id}),
        ts.Move("ask", None, after="verify", set=lambda id: {"tries": 1}),
    ]
    workflow = ts.Workflow([ts.Phase("ask", tools=[verify])], moves, data=Case)
    engine = ts.Engine(ts.Scripted([ts.call("verify", {"pin": pin}), "Done."]), workflow=workflow)
    (unreached,) = ts.coverage(workflow, [engine.run("Hi")]).unreached
    assert unreached is moves[left]


def test_runs_of_an_earlier_version_count_for_the_moves_that_it_shares():
    added = ts.Move("identify", "closed", signal="gone")
    later = ts.Workflow(DESK.phases, [added, *DESK.moves], data=Case)
    unreached = ts.coverage(later, [desk("1").run("Hi")]).unreached
    assert added in unreached and DESK.moves[0] not in unreached


def test_the_diagram_counts_runs_and_not_how_often_each_took_a_move():
    runs = [desk(*pins).run("Hi") for pins in ("001", "1", "0", "000")]
    nodes, edges = drawn(DESK, None, runs=iter(runs))
    resting = {lines[0]: lines[-1] for lines in nodes.values() if "rest" in str(lines)}
    one, two = "1 run rests here", "2 runs rest here"
    assert resting == {"identify": one, "resolve": two, "locked": one}
    counts = {(a, b): lines[0] for a, b, lines in edges if "run" in str(lines)}
    assert counts == {
        ("phase0", "phase0"): "3 runs",
        ("phase0", "phase1"): "2 runs",
        ("phase0", "phase3"): "1 run",
    }


def test_the_results_of_a_batch_can_be_counted():
    runs = desk("1").map({"a": "Hi"})
    assert "resolve" not in ts.coverage(DESK, runs).unreached


def test_runs_that_are_no_list_or_have_no_workflow_to_be_counted_on_are_refused():
    run = desk().run("Hi")
    for runs in "run.jsonl", run:
        with pytest.raises(ts.ToolstateError, match="a list of states or journals"):
            ts.coverage(DESK, runs)
    with pytest.raises(ts.ToolstateError, match="a Workflow"):
        ts.coverage(run, [run])
    with pytest.raises(ts.ToolstateError, match="counted on a workflow"):
        ts.diagram(run, runs=[run])
