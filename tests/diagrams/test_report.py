"""Chromium opens the report from a file, as a person would."""

import toolstate as ts
from toolstate.states.events import Consulted


def lit_state(page):
    return page.locator(".state.now").get_attribute("data-state")


def field(page, name):
    return page.locator(f'#detail [data-field="{name}"] dd').inner_text()


def test_every_report_opens_and_ends_in_the_state_of_its_run(open_page, any_run):
    page = open_page(ts.report(any_run))
    if any_run.events:
        page.locator("[aria-current]").press("End")
        assert lit_state(page) == any_run.state
    assert page.evaluate("document.documentElement.scrollWidth") <= 1280


def test_the_keys_step_through_every_state_of_the_run(open_page, sample):
    run = sample("troubled")
    page = open_page(ts.report(run))
    seen = [lit_state(page)]
    for _ in range(page.locator(".step").count()):
        page.keyboard.press("ArrowRight")
        if (state := lit_state(page)) != seen[-1]:
            seen.append(state)
    assert seen == run.path
    page.keyboard.press("ArrowLeft")
    assert lit_state(page) == "awaiting_model"
    page.locator("[aria-current]").press("Home")
    assert field(page, "Message") == "Refund order A-7"


def test_a_click_shows_a_call_as_asked_and_as_resolved(open_page, sample):
    page = open_page(ts.report(sample("chain")))
    page.locator(".step", has_text="mail server is down").click()
    assert "$[0].customer.email" in field(page, "Arguments as asked")
    assert "kim@example.com" in field(page, "Arguments as resolved")
    assert field(page, "Error") == "mail server is down"
    assert "took" in page.inner_text("#detail")
    page.click("#next")
    assert lit_state(page) == "retrying"
    page.click("#previous")
    assert lit_state(page) == "executing_tools"
    page.locator(".card", has_text="$[1] refund").click()
    assert "R-1" in field(page, "Result")
    page.locator(".arrow", has_text="Refunded").click()
    assert lit_state(page) == "done"


def test_the_summary_gives_the_outcome_and_the_tokens(open_page):
    reply = ts.Reply("Hello.", usage=ts.Usage(1200, 34, 1))
    summary = open_page(ts.report(ts.Engine(ts.Scripted([reply])).run("Hi"))).inner_text("header")
    for fact in ("Done", "1,234 tokens", "1,200 in, 34 out", "Hi", "Hello."):
        assert fact in summary


def test_guided_modes_questions_are_folded_under_their_reply_once_there_is_one(open_page):
    *before, reply = ts.Engine(ts.Scripted(["Hello."])).run("Hi").events
    asked = [Consulted(key, f"Is it {key}?", "no", ts.Usage(7, 1, 1), at=reply.at) for key in "ab"]
    page = open_page(ts.report(ts.OrchestrationState(events=[*before, *asked])))
    assert page.locator(".step", has_text="a short question").count() == 2
    page = open_page(ts.report(ts.OrchestrationState(events=[*before, *asked, reply])))
    assert page.locator(".step", has_text="a short question").count() == 0
    page.locator(".step", has_text="after 2 questions").click()
    assert field(page, "Questions") == 'Is it a?\n→ "no"\n\nIs it b?\n→ "no"'
    assert "14 tokens in" in page.inner_text("#detail")


def test_the_summary_lists_what_is_pending(open_page, sample):
    run = sample("paused")
    summary = open_page(ts.report(run)).inner_text("header")
    for fact in ("Paused", "refund waits for approval", '"A-7"', "42.5", run.pending[0].id):
        assert fact in summary


def test_trouble_has_a_mark_as_well_as_a_colour(open_page, sample):
    page = open_page(ts.report(sample("troubled")))
    assert page.locator(".card .mark").all_inner_texts() == ["✓", "⊘", "↻", "✗", "✗"]


def test_the_page_follows_the_light_or_dark_setting(open_page, sample):
    page = open_page(ts.report(sample("chain")))
    red = "(name) => +getComputedStyle(document.body)[name].match(/\\d+/)[0]"
    assert page.evaluate(red, "color") < 60 < 200 < page.evaluate(red, "backgroundColor")
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(red, "backgroundColor") < 60 < 200 < page.evaluate(red, "color")


def test_hostile_text_stays_text_at_every_step(open_page, sample, hostile_texts):
    page = open_page(ts.report(sample("hostile")))
    for text in hostile_texts.values():
        assert text in " ".join(field(page, "Message").split())
    for _ in range(page.locator(".step").count()):
        page.keyboard.press("ArrowRight")
        assert page.evaluate("document.querySelectorAll('script, img, a').length") == 1
    assert page.evaluate("window.hit") is None


def test_a_thousand_rounds_are_folded_and_each_can_still_be_reached(open_page, sample):
    page = open_page(ts.report(sample("long_chain")))
    assert page.locator("#timeline > *").count() < 20
    assert page.locator("#timeline > .failed").is_visible()
    for _ in range(6):
        page.keyboard.press("ArrowRight")
    assert page.locator("details [aria-current]").is_visible()
    assert field(page, "Arguments as resolved") == '{"n": 1}'


def test_a_five_megabyte_result_is_cut_and_says_so(open_page, sample):
    html = ts.report(sample("big_result"))
    assert len(html) < 100_000
    page = open_page(html)
    page.locator(".card", has_text="$[0] read").click()
    assert field(page, "Result").endswith("Cut at 10,000 characters.")


def test_a_run_shows_itself_in_a_notebook_and_leaves_the_page_alone(open_page, sample):
    cells = sample("hostile")._repr_html_() + sample("chain")._repr_html_()
    page = open_page(f'<meta charset="utf-8"><link rel="icon" href="data:,">{cells}')
    assert page.locator("script, img").count() == 0
    assert page.locator("svg.path").count() == 2
    for fact in ("Done", "Refunded 42.50.", "$[1] refund", "customer.email"):
        assert fact in page.locator(".preview").last.inner_text()
    selectors = page.evaluate("[...document.styleSheets[0].cssRules].map((r) => r.selectorText)")
    assert all(selector.startswith(".toolstate") for selector in selectors if selector)
