"""Data, timers, signals, cancelling, asides and forms in the report and the pictures."""

from datetime import timedelta

import desks
from drawing import drawn

import toolstate as ts


def titles(page):
    return page.locator(".step:visible .title").all_inner_texts()


def in_order(texts, *wanted):
    rest = iter(texts)
    return all(any(words in text for text in rest) for words in wanted)


def test_a_workflow_shows_its_bound_parameters_final_phases_and_every_kind_of_move():
    nodes, edges = drawn(desks.DESK, None)
    assert nodes["phase1"] == ["resolve", "tools: refund", "customer_id = data.customer"]
    assert nodes["phase3"] == ["locked", "says: Please call us.", "final"]
    for edge in (
        ("phase0", "phase0", ["after verify", "sets data and stays"]),
        ("phase1", "phase3", ["if refund fails"]),
        ("phase1", "phase2", ["on the signal settled"]),
        ("phase1", "phase2", ["after 3 days"]),
    ):
        assert edge in edges


def test_a_run_numbers_its_internal_moves_and_timeouts_and_an_operators_move(sample):
    def taken(name):
        return sorted(
            lines[0] for *_, lines in drawn(sample(name), "phases")[1] if "#" in str(lines)
        )

    assert taken("edited") == ["#1 after verify", "#2 after verify"]
    assert taken("timed_out") == ["#1 after verify", "#2 after 3 days"]
    assert taken("moved") == ["#1 an operator moves it"]


def test_the_report_shows_the_data_after_each_change(open_page, sample):
    page = open_page(ts.report(sample("edited")))
    shown = []
    for row in page.locator(".step", has_text="The data changes").all():
        row.click()
        shown.append(page.inner_text('#detail [data-field="Data"] dd'))
    assert shown == ['{"customer": null, "tries": 1}', '{"customer": "C-1", "tries": 1}']
    assert shown[-1] in page.inner_text("header")


def test_a_reviewers_edit_is_named_with_who_made_it(open_page, sample):
    told = titles(open_page(ts.report(sample("edited"))))
    assert in_order(
        told, "amount=900", "kim approves $[2] refund, changed to amount=90", "(amount=90, "
    )
    assert "changed to amount=90" in ts.diagram(sample("edited"), view="sequence")


def test_a_run_that_waited_three_days_tells_each_rest_signal_and_aside(open_page, sample):
    page = open_page(ts.report(sample("three_days")))
    assert in_order(
        titles(page),
        "steps.sleep(1 day) sleeps until Tue 2030-03-05 09:00",
        "24 hours later, Tue 2030-03-05 09:00",
        'steps.wait_for("paid") waits for the signal until Tue 2030-03-12',
        "User, aside: Any news?",
        "aside1/0 verify",
        "Not paid yet.",
        "2 days later, Thu 2030-03-07",
        "The signal paid arrives: 40",
        "release",
        "It is paid.",
    )
    assert "3 days at rest" in page.inner_text("header")
    arrows = page.locator(".arrow").all_inner_texts()
    assert in_order(arrows, "hours later", "Aside: Any news?", "Not paid yet.", "signal paid")


def test_a_run_that_sleeps_says_until_when(open_page, sample):
    header = open_page(ts.report(sample("sleeping"))).inner_text("header")
    assert "Waiting" in header and "until Tue 2030-03-05 09:00" in header


def test_a_cancelled_run_shows_the_reason_and_its_clean_up_and_no_way_on(open_page, sample):
    page = open_page(ts.report(sample("cancelled")))
    assert in_order(titles(page), "5 hours later", "cancelled: out of stock", "release(")
    assert "Cancelled" in page.inner_text(".outcome")
    assert not page.locator('[data-field="Next"]').count()


def test_a_timeout_and_an_operators_move_head_their_phases(open_page, sample):
    assert "Phase closed (after 3 days)" in titles(open_page(ts.report(sample("timed_out"))))
    assert "Phase locked (moved by kim)" in titles(open_page(ts.report(sample("moved"))))


def test_a_form_shows_what_it_holds_says_and_calls(open_page, sample):
    run = sample("booked")
    told = titles(open_page(ts.report(run)))
    wanted = "fills in people=2", "lacks place", "The form says", "agrees", "The form calls"
    assert in_order(told, *wanted)
    assert ["book_table", "form for book_table"] in [
        n[:2] for n in drawn(run, "phases")[0].values()
    ]


def test_a_month_of_daily_wakings_is_folded(open_page):
    @ts.routine
    def watch(steps: ts.Steps) -> None:
        for _ in range(30):
            steps.sleep(timedelta(days=1))

    engine = ts.Engine(None, [watch], clock=(clock := desks.Clock()))
    run = engine.run(ts.call("watch"))
    while run.due:
        clock.advance(days=1)
        run = engine.resume(run)
    page = open_page(ts.report(run))
    assert len(titles(page)) < 20 and "30 days at rest" in page.inner_text("header")


def test_a_write_in_doubt_is_not_shown_as_a_plain_failure(open_page):
    def pay(sum: int) -> None:
        raise TimeoutError("the bank is slow")

    run = ts.Engine(ts.Scripted([ts.call("pay", {"sum": 5}), "Paid."]), [pay]).run("Pay")
    page = open_page(ts.report(run))
    assert "pay(sum=5) may have taken effect" in page.inner_text("header")
    for part in "#timeline", "#dataflow", "#sequence":
        assert "is in doubt: the bank is slow" in page.inner_text(part)


def test_a_signal_an_operators_name_and_a_reason_stay_text(open_page, sample):
    page = open_page(ts.report(sample("hostile_waits")))
    for row in page.locator(".step").all():
        row.click()
        assert page.evaluate("document.querySelectorAll('script, img, a').length") == 1
    assert "Signals that nothing has used yet: <script>" in page.inner_text("header")
    assert page.evaluate("window.hit") is None


def test_a_redacted_copy_is_drawn_without_its_secrets(sample, tmp_path):
    secrets = ["259200", "C-1", "Lotus", "86400", "lamp"]
    for name in "timed_out", "booked", "three_days":
        ts.save(sample(name), tmp_path / name, redact=secrets)
        html = ts.report(tmp_path / name)
        assert "Done" in html and not any(each in html for each in ("C-1", "Lotus", "a lamp"))
