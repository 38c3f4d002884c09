import pytest

import toolstate as ts


@pytest.mark.parametrize(
    ("mistake", "told"),
    [
        (lambda: ts.Move("a", "b", on="answer", when=lambda: True), r"when .* of \(result\)"),
        (lambda: ts.Engine(None, system=lambda: "Hi"), r"system .* of \(context\)"),
        (lambda: ts.Engine(None).map([], progress=lambda ended: 0), r"of \(ended, total\)"),
        (lambda: ts.routine(as_data="no"), "True or False"),
        (lambda: ts.Workflow([ts.Phase("a")]).prerequisites(3), "no phase lists"),
    ],
)
def test_an_argument_that_could_never_work_is_refused_at_once(mistake, told):
    with pytest.raises(ts.ToolstateError, match=told):
        mistake()


def test_a_mistake_in_a_check_shows_under_the_score_that_it_spoils():
    engines = {"new": ts.Engine(ts.Scripted(["Hello."]))}
    table = str(ts.evaluate(engines, cases=[("Hi", lambda run: run.outptu)]))
    assert "0/1" in table and "AttributeError" in table and "outptu" in table
