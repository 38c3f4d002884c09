"""Steps and children stand under their call in every picture."""

import re
import threading

from drawing import drawn

import toolstate as ts

TIMES = "\N{MULTIPLICATION SIGN}"


def arrows(run):
    source = ts.diagram(run, view="sequence").replace("#34;", '"').replace("#58;", ":")
    return [row.strip() for row in source.splitlines()[4:]]


def test_a_call_as_the_prompt_involves_no_model_in_the_sequence(sample):
    told = arrows(sample("asked"))
    assert told[0] == 'user->>tools: $[0] settle(order_id="A-7")'
    assert told[1].startswith("Note over tools: $[0]/0 find_order(")
    assert told[2:] == ['tools-->>user: $[0]/1 steps.ask("Refund 42.5?") waits for an answer']


def test_the_dataflow_holds_each_step_and_what_passed_between_steps(sample):
    nodes, edges = drawn(sample("call_failed"), "dataflow")
    titles = ["$[0] settle", "$[0]/0 find_order", "$[0]/1 steps.ask", "$[0]/2 check_stock"]
    assert sorted(lines[0] for lines in nodes.values()) == titles
    assert ("call0_0", "call0_2", ["customer.email (copied)"]) in edges


def test_routines_that_ran_side_by_side_are_told_one_after_the_other(open_page):
    meeting = threading.Barrier(2, timeout=20)

    @ts.tool(read_only=True)
    def meet(n: int) -> None:
        meeting.wait()

    @ts.routine(read_only=True)
    def meet_twice(who: str, steps: ts.Steps) -> None:
        steps.call(meet, n=1)
        steps.call(meet, n=2)

    both = [ts.call("meet_twice", {"who": who}) for who in "ab"]
    run = ts.Engine(ts.Scripted([both, "Done."]), [meet_twice]).run("Go")
    assert all(step.success for entry in run.execution_history for step in entry.steps)
    page = open_page(ts.report(run))
    nests = [re.findall(r"\$\S+", text) for text in page.locator(".nest").all_inner_texts()]
    assert nests == [["$[0]/0", "$[0]/1"], ["$[1]/0", "$[1]/1"]]


def test_the_report_opens_on_a_nested_question_and_says_how_to_answer(open_page, sample):
    run = sample("asked")
    page = open_page(ts.report(run))
    for fact in ("Refund 42.5?", "yes or no", f"--answer {run.pending[0].id}=ANSWER"):
        assert fact in page.inner_text("header")
    assert "waits for an answer" in page.inner_text(".nest [aria-current]")


def test_the_report_of_a_failed_call_says_that_finished_steps_are_kept(open_page, sample):
    assert "keeping any finished" in open_page(ts.report(sample("call_failed"))).inner_text(
        "header"
    )


def test_a_box_leads_to_a_step_of_a_grandchild(open_page, sample):
    page = open_page(ts.report(sample("nested")))
    page.locator(".card", has_text="$[2]/0/0 find").click()
    assert page.inner_text(".nest .nest [aria-current] .title").startswith("$[2]/0/0 find")


def test_a_long_routine_folds_around_the_step_that_failed(open_page, sample):
    nodes, _ = drawn(sample("long_routine"), "dataflow")
    titles = {"$[0] count_all", f"count_up {TIMES}999", "$[0]/500 count_up"}
    assert {lines[0] for lines in nodes.values()} == titles
    page = open_page(ts.report(sample("long_routine")))
    assert page.locator(".nest > *").count() < 10
    assert page.locator(".nest > .failed").is_visible()


def test_a_long_routine_that_never_repeats_is_folded_whole(open_page):
    def fail(n: int) -> None:
        raise ValueError(f"no {n}")

    @ts.routine
    def try_all(steps: ts.Steps) -> None:
        steps.map(ts.tool(fail, read_only=True), [{"n": n} for n in range(70)])

    page = open_page(ts.report(ts.Engine(None, [try_all]).run(ts.call("try_all"))))
    assert page.inner_text(".nest summary") == "70 calls: 70 failed"
    assert not page.locator(".nest .step").last.is_visible()
    page.fill("#search", "no 69")
    page.locator(".nest [aria-current]").wait_for()
