"""The real Mermaid parses and renders our source, in Chromium."""

from pathlib import Path

import pytest

import toolstate as ts

MERMAID = Path(__file__).parent / "node_modules/mermaid/dist/mermaid.min.js"
RENDER = """async (source) => {
    document.body.innerHTML = (await mermaid.render("picture", source)).svg;
}"""


@pytest.fixture(scope="module")
def page(browser):
    if not MERMAID.exists():
        pytest.skip("needs Mermaid: run npm install --prefix tests/diagrams --no-package-lock")
    page = browser.new_page()
    page.add_script_tag(path=MERMAID)
    return page


def parse(page, source):
    return page.evaluate("(source) => mermaid.parse(source)", source)["diagramType"]


def test_the_parser_refuses_broken_source(page):
    with pytest.raises(Exception, match="line 2"):
        parse(page, 'flowchart TB\n    a("a "quoted" word")')


def test_the_parser_accepts_the_machine(page):
    assert parse(page, ts.diagram()).startswith("state")


def test_the_parser_accepts_every_view_of_every_run(page, any_run):
    assert parse(page, ts.diagram(any_run, view="path")).startswith("flowchart")
    assert parse(page, ts.diagram(any_run, view="dataflow")).startswith("flowchart")
    assert parse(page, ts.diagram(any_run, view="sequence")) == "sequence"


def test_hostile_text_comes_out_of_a_flowchart_as_it_went_in(page, sample, hostile_titles):
    page.evaluate(RENDER, ts.diagram(sample("hostile_names"), view="dataflow"))
    # Mermaid wraps long lines, so spaces are left out of the comparison.
    labels = {"".join(text.split()) for text in page.locator(".node").all_text_contents()}
    assert labels == {"".join(title.split()) + "→0" for title in hostile_titles}
    assert page.locator("body :is(script, img, a, i, em, strong, math)").count() == 0


def test_hostile_text_comes_out_of_a_sequence_as_it_went_in(page, sample, hostile_texts):
    page.evaluate(RENDER, ts.diagram(sample("hostile_names"), view="sequence"))
    said = page.locator(".messageText").all_text_contents()
    assert said[0 : 2 * len(hostile_texts) : 2] == list(hostile_texts.values())


def test_the_steps_of_a_call_are_drawn_in_its_frame(page, sample):
    page.evaluate(RENDER, ts.diagram(sample("nested"), view="dataflow"))
    frames = set(page.locator(".cluster").all_text_contents())
    assert frames == {"steps of $[2] settle", "steps of $[2]/0 steps.run"}


def test_hostile_names_of_phases_come_out_as_they_went_in(page, hostile_workflow, hostile_texts):
    page.evaluate(RENDER, ts.diagram(hostile_workflow))
    labels = {"".join(text.split()) for text in page.locator(".node").all_text_contents()}
    assert labels - {""} == {"".join(text.split()) for text in hostile_texts.values()}


def test_final_phases_and_every_kind_of_move_are_drawn(page, sample):
    page.evaluate(RENDER, ts.diagram(sample("timed_out"), view="phases"))
    text = " ".join(page.locator(".node, .edgeLabel").all_text_contents())
    for words in "final", "customer_id = data.customer", "#2 after 3 days", "sets data and stays":
        assert words.replace(" ", "") in text.replace(" ", "")
