import pytest
from attrs import frozen
from drawing import drawn

import toolstate as ts

TIMES = "\N{MULTIPLICATION SIGN}"


@frozen
class Ticket:
    summary: str


def verify(code: str) -> bool:
    return code == "1234"


def refund() -> str:
    return "paid"


def page_staff() -> str:
    return "paged"


SUPPORT = ts.Workflow(
    [
        ts.Phase("identify", tools=[verify]),
        ts.Phase("resolve", tools=[refund]),
        ts.Phase("wrap_up", output=Ticket),
        ts.Phase("hand_over", tools=[page_staff], enter=[ts.call("page_staff")]),
    ],
    [
        ts.Move("identify", "resolve", after="verify", when=bool),
        ts.Move("resolve", "wrap_up", after="refund"),
        ts.Move("*", "hand_over", choose="They ask for a person."),
    ],
)
HANDED_OVER = [ts.call("verify", {"code": "1234"}), ts.call("go_to_hand_over"), "We will call."]


def moves(subject):
    nodes, edges = drawn(subject, "phases")
    return {(nodes[a][0], nodes[b][0]): lines for a, b, lines in edges if a != "start"}


def test_a_workflow_is_drawn_with_its_tools_and_triggers():
    nodes, edges = drawn(SUPPORT, None)
    assert [nodes[dest] for source, dest, _ in edges if source == "start"] == [nodes["phase0"]]
    assert [nodes[f"phase{n}"] for n in range(4)] == [
        ["identify", "tools: verify"],
        ["resolve", "tools: refund"],
        ["wrap_up", "gives a typed answer"],
        ["hand_over", "tools: page_staff", "on entry: page_staff"],
    ]
    assert moves(SUPPORT) == {
        ("identify", "resolve"): ["after verify", "if a condition holds"],
        ("resolve", "wrap_up"): ["after refund"],
        ("any other phase", "hand_over"): ["the model chooses", "They ask for a person."],
    }
    assert ts.diagram(SUPPORT, format="png").startswith(b"\x89PNG")


def test_a_journal_alone_gives_the_moves_that_its_run_took(tmp_path):
    journal = tmp_path / "run.jsonl"
    ts.Engine(ts.Scripted(HANDED_OVER), workflow=SUPPORT).run("Help", journal=journal)
    assert {pair: lines[0] for pair, lines in moves(journal).items() if "#" in lines[0]} == {
        ("identify", "resolve"): "#1 after verify",
        ("resolve", "hand_over"): "#2 the model chooses",
    }
    assert drawn(journal, "phases")[0]["phase3"][-1] == "ended here"


def test_a_cycle_is_counted():
    loop = ts.Workflow([ts.Phase("pay", tools=[refund])], [ts.Move("pay", "pay", after="refund")])
    run = ts.Engine(ts.Scripted([*[ts.call("refund")] * 2, "Paid."]), workflow=loop).run("Pay")
    assert moves(run) == {("pay", "pay"): [f"after refund {TIMES}2", "#1 #2"]}


def test_a_phase_that_the_workflow_has_since_lost_is_still_on_the_path():
    run = ts.Engine(ts.Scripted(HANDED_OVER), workflow=SUPPORT).run("Help")
    shorter = ts.Workflow([ts.Phase("hand_over")])
    run = ts.Engine(ts.Scripted(["Soon."]), workflow=shorter).resume(run, "When?")
    assert moves(run) == {
        ("identify", "resolve"): ["#1 after verify"],
        ("resolve", "hand_over"): ["#2 the model chooses"],
    }


def test_the_phases_of_a_child_are_not_the_parents():
    child = ts.Engine(ts.Scripted(HANDED_OVER), workflow=SUPPORT).as_tool("desk", "Ask the desk.")
    run = ts.Engine(None, [child]).run(ts.call("desk", {"task": "Help"}))
    with pytest.raises(ts.ToolstateError, match="no workflow"):
        ts.diagram(run, view="phases")


def test_a_workflow_has_no_view_of_a_run():
    with pytest.raises(ts.ToolstateError, match="shows a run"):
        ts.diagram(SUPPORT, view="dataflow")


def test_a_workflow_shows_itself_in_a_notebook(open_page):
    page = open_page(
        f'<meta charset="utf-8"><link rel="icon" href="data:,">{SUPPORT._repr_html_()}'
    )
    assert page.locator(".card b").all_inner_texts()[:2] == ["identify", "resolve"]
    assert {"after verify", "if a condition holds"} < {
        *page.locator(".label span").all_inner_texts()
    }


def test_the_report_groups_steps_by_phase_and_a_phase_leads_to_its_steps(open_page, sample):
    page = open_page(ts.report(sample("nested")))
    assert "look → settle → close" in page.inner_text("header")
    headings = ["Phase look", "Phase settle (after find)", "Phase close (on answer)"]
    assert page.locator(".step.phase .title").all_inner_texts() == headings
    page.click('#phases [data-name="settle"]')
    assert "Settle it." in page.inner_text("#detail")
    assert page.inner_text("#phases .now b") == "settle"


def test_hostile_names_of_phases_stay_text_in_graphviz(hostile_workflow, hostile_texts):
    nodes, _ = drawn(hostile_workflow, None)
    assert {lines[0] for lines in nodes.values() if lines} == set(hostile_texts.values())
