"""A person looks for what went wrong in a report, in Chromium, at a desk and on a phone."""

import base64
import os

import pytest
from attrs import evolve

import toolstate as ts

PHONE = {"width": 375, "height": 667}
CITIES = ["القاهرة", 10, "جدة", 20]
# For each place where the page shows all the words, the left edge of each.
EDGES = """(words) => [...document.querySelectorAll(
    '.title, .value, .card > span, .arrow > span, [data-field=Found] pre'
)].flatMap((place) => {
    const walker = document.createTreeWalker(place, NodeFilter.SHOW_TEXT), nodes = [];
    while (walker.nextNode()) nodes.push(walker.currentNode);
    const boxes = words.map((word) => {
        const node = nodes.find((each) => each.data.includes(word)), range = new Range();
        if (!node) return null;
        range.setStart(node, node.data.indexOf(word));
        range.setEnd(node, node.data.indexOf(word) + word.length);
        return range.getBoundingClientRect();
    });
    return boxes.includes(null) ? [] : [boxes.map((box) => [Math.round(box.top / 8), box.left])];
})"""


def run_of(fn, *arguments, answer="Done.", **options):
    """A run that calls `fn` once with each dict of arguments, in one reply."""
    tool = ts.Tool("act", "Acts.", {"type": "object"}, fn, **(options or {"read_only": True}))
    replies = [[ts.call("act", each) for each in arguments], answer]
    return ts.Engine(ts.Scripted(replies), [tool]).run("Go")


def field(page, name):
    return page.locator(f'#detail [data-field="{name}"] dd').inner_text()


def listed(page):
    return page.locator(".step:visible .title").all_inner_texts()


def search(page, query, matches):
    page.fill("#search", query)
    page.locator("#matches").get_by_text(f"{matches} of").wait_for(timeout=10_000)


def on_screen(locator):
    """Whether the middle of an element is what a person sees at that spot."""
    return locator.evaluate("""(element) => {
        const box = element.getBoundingClientRect();
        return element.contains(document.elementFromPoint(box.x + 5, box.y + box.height / 2));
    }""")


@pytest.mark.parametrize("name", ["paused", "unsure", "exhausted", "crashed", "refused"])
def test_a_run_that_is_not_done_says_what_to_do_next(open_page, sample, name):
    run = sample(name)
    advice = open_page(ts.report(run)).inner_text('[data-field="Next"]')
    assert "toolstate resume JOURNAL" in advice
    assert all(f"--approve {each.id}" in advice for each in run.pending)
    assert ("--resolve" in advice) == ("AGAIN" in advice) == (name == "unsure")


def test_a_long_argument_hides_no_other(open_page):
    page = open_page(ts.report(run_of(dict, {"memo": "word " * 5000, "sum": 975}, approval=True)))
    assert on_screen(page.locator(".pending").get_by_text("975", exact=True))
    for part in "[aria-current]", "#dataflow", "#sequence":
        assert "sum=975" in page.inner_text(part)


def test_a_pending_call_shows_its_earlier_tries_and_their_error(open_page):
    @ts.tool(approval=True)
    def pay() -> None:
        raise TimeoutError("the bank is slow")

    engine = ts.Engine(None, [pay])
    run = engine.run(ts.call("pay"))
    assert "tried" not in open_page(ts.report(run)).inner_text(".pending")
    for _ in range(2):
        run = engine.resume(run, decisions={run.pending[0].id: ts.Approve()})
    page = open_page(ts.report(run))
    for text in page.inner_text(".pending"), field(page, "Earlier tries"):
        assert "tried 2 times" in text and "TimeoutError: the bank is slow" in text
    assert "may already have taken effect" in page.inner_text(".pending")


@pytest.mark.parametrize("before", [100, 50_000])
@pytest.mark.parametrize("query", ["inv-4471", 'C:\\new "x" (1)', "ÉTÉ 🎉", "</script>"])
def test_the_search_finds_a_value_wherever_it_is_in_a_result(open_page, before, query):
    def read(n):
        return {
            "rows": "x" * before,
            "last": 'INV-4471 C:\\new "x" (1) été 🎉 </script>' * (n == 2),
        }

    page = open_page(ts.report(run_of(read, *({"n": n} for n in range(4)))))
    everything = listed(page)
    search(page, query, 1)
    assert [title[:12] for title in listed(page)] == ["$[2] act(n=2"]
    assert on_screen(page.locator("#detail mark").first) and "INV-4471" in field(page, "Found")
    search(page, "absent", 0)
    page.fill("#search", "")
    assert listed(page) == everything


def test_the_search_reaches_folded_steps(open_page, sample):
    page = open_page(ts.report(sample("long_chain")))
    search(page, '"next": 778', 1)
    assert field(page, "Result") == '{"next": 778}' and len(listed(page)) == 1


def test_a_value_that_the_search_has_no_room_for_says_so(open_page):
    page = open_page(ts.report(run_of(lambda n: "x" * 8_000_000, {"n": 0}, {"n": 1}, {"n": 2})))
    left_out = []
    for card in page.locator(".card").all():
        card.click()
        left_out.append(field(page, "Result").endswith("The rest is not on this page."))
    assert sorted(left_out) == [False, False, True]  # The calls may end in any order.


def test_the_filter_leaves_the_failures_and_the_buttons_step_through_them(open_page, sample):
    page = open_page(ts.report(sample("troubled")))
    page.check("#failures")
    causes = ["Request failed", "Reply unusable", "too late", "server is down", "lamp", "$[9]"]
    assert len(listed(page)) == len(causes)
    seen = ""
    for _ in causes:
        seen += page.inner_text("[aria-current]")
        page.click("#next")
    assert all(cause in seen for cause in causes)
    search(page, "lamp", 1)


def test_failures_are_folded_only_with_those_of_the_same_error(open_page):
    def fail(n):
        raise ValueError("disk is full" if n == 50 else "no such row")

    page = open_page(ts.report(run_of(fail, *({"n": n} for n in range(100)))))
    assert len(listed(page)) < 15
    for part in "#timeline", "#dataflow", "#sequence":
        assert "disk is full" in page.inner_text(part) and "no such row" in page.inner_text(part)


def test_a_failed_call_shows_its_error_first_and_only_the_frames_of_the_tool(open_page):
    def fail(n):
        raise LookupError("no such row")

    run = run_of(fail, {"n": 1})
    page = open_page(ts.report(run))
    page.click(".card")
    assert page.locator("#detail dt").all_inner_texts() == ["Error", "Arguments", "Traceback"]
    heading, frame, source, error = field(page, "Traceback").strip().splitlines()
    assert heading.startswith("Traceback") and os.path.basename(__file__) in frame
    assert "raise LookupError" in source and error == "LookupError: no such row"


@pytest.mark.parametrize(
    ("name", "title"),
    [
        ("paused", "waits for approval"),
        ("unsure", "outcome unknown"),
        ("exhausted", "Exhausted (max_iterations)"),
        ("refused", "The server refused"),
        ("crashed", "started"),
        ("chain", "User: Refund"),
    ],
)
def test_a_report_opens_where_its_run_stopped(open_page, sample, name, title):
    assert title in open_page(ts.report(sample(name))).inner_text("[aria-current]")


def test_a_reload_keeps_the_step_and_an_address_names_one(open_page, sample):
    page = open_page(ts.report(sample("chain")))
    page.locator(".step", has_text="mail server is down").click()
    page.reload()
    assert field(page, "Error") == "mail server is down"
    for fragment, step in ("step-3", 3), ("step-999", 1), ("step-2", 2), ("x", 1):
        page.evaluate("(fragment) => { location.hash = fragment }", fragment)
        page.get_by_text(f"Step {step} of").wait_for(timeout=10_000)


@pytest.mark.parametrize("key", ["ArrowDown", "End"])
def test_the_keys_scroll_the_page_unless_the_timeline_has_the_focus(open_page, sample, key):
    page = open_page(ts.report(sample("troubled")))
    for _ in range(100):  # on a busy machine, Chromium drops a key that comes before it has drawn
        page.keyboard.press(key)
        page.wait_for_timeout(100)
        if page.evaluate("scrollY"):
            break
    assert page.evaluate("scrollY") > 0
    assert page.inner_text("#position").startswith("Step 1 of")
    page.locator("#search").press("ArrowRight")
    assert page.inner_text("#position").startswith("Step 1 of")
    page.locator("[aria-current]").press(key)
    assert not page.inner_text("#position").startswith("Step 1 of")


@pytest.mark.parametrize(
    ("arguments", "result", "words"),
    [
        ({}, CITIES, CITIES),
        ({}, {"חיפה": 10, "עכו": 20}, ["חיפה", 10, "עכו", 20]),
        ({"حد": 10, "عدد": 20}, None, ["حد", 10, "عدد", 20]),
    ],
)
def test_right_to_left_values_are_drawn_in_their_order(open_page, arguments, result, words):
    run = run_of(lambda **given: result, arguments, answer=str(words))
    page = open_page(ts.report(run))
    page.locator(".step.tool").click()
    search(page, "20", 2 + bool(arguments))
    page.locator(".step.tool").click()
    places = page.evaluate(EDGES, [str(word) for word in words])
    assert len(places) >= 6
    assert all(place == sorted(place) for place in places), places


def test_on_a_phone_the_path_can_be_read(open_page, sample):
    run = sample("troubled")
    page = open_page(ts.report(run))
    page.set_viewport_size(PHONE)
    assert not page.is_visible("svg.path")
    text = page.inner_text("#path")
    assert all(move.trigger in text and move.dest in text for move in run.transitions)
    sizes = "(all) => all.map((each) => parseFloat(getComputedStyle(each).fontSize))"
    assert min(page.locator(".stops *").evaluate_all(sizes)) >= 12
    assert page.inner_text(".stop.now > b") == "awaiting_model"


def test_on_a_phone_no_report_is_wider_than_the_screen(open_page, any_run):
    page = open_page(ts.report(any_run))
    page.set_viewport_size(PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


def test_on_a_phone_a_tapped_row_and_its_detail_share_the_screen(open_page, sample):
    page = open_page(ts.report(sample("troubled")))
    page.set_viewport_size(PHONE)
    for row in page.locator(".step").all():
        page.evaluate("scrollTo(0, 0)")
        row.tap()
        assert on_screen(row) and on_screen(page.locator("#detail h3"))


def test_calls_that_came_with_the_prompt_are_marked(open_page, sample):
    page = open_page(ts.report(sample("imported")))
    for part in ".step.tool", ".card":
        marked = ["(imported)" in text for text in page.locator(part).all_inner_texts()]
        assert marked == [True, True, True, False]
    page.locator(".card").first.click()
    assert "did not make the call" in field(page, "Imported")


def test_the_images_of_a_result_are_shown_and_nothing_else_gets_in(open_page):
    png = ts.image(open_page('<link rel="icon" href="data:,">').screenshot())
    svg = '<svg xmlns="http://www.w3.org/2000/svg" onload="window.hit=1"/>'
    images = (
        png,
        evolve(png, data=base64.b64encode(svg.encode()).decode(), media_type="image/svg+xml"),
        evolve(png, data='" onerror="window.hit=1'),
        evolve(png, media_type='image/png" onload="window.hit=1'),
    )
    run = run_of(dict, {})
    run.events[:] = [
        evolve(event, outcome=evolve(event.outcome, images=images))
        if event.type == "call_ended"
        else event
        for event in run.events
    ]
    page = open_page(ts.report(run))
    page.locator(".step", has_text="[4 images]").click()
    assert page.locator("img").evaluate("(it) => it.decode().then(() => it.naturalWidth)") == 1280
    assert field(page, "Images").count("Not shown") == 3
    assert page.evaluate("window.hit") is None


def test_the_image_of_a_prompt_is_shown(open_page):
    png = ts.image(open_page('<link rel="icon" href="data:,">').screenshot())
    page = open_page(ts.report(ts.Engine(ts.Scripted(["Blank."])).run(["What is this?", png])))
    assert page.locator("img").evaluate("(it) => it.decode().then(() => it.naturalWidth)") == 1280


# The elements that hide part of their text.
CLIPPED = """(selector) => [...document.querySelectorAll(selector)].filter((each) => {
    const box = each.getBoundingClientRect();
    const panel = each.closest('.panel').getBoundingClientRect();
    const hidden = each.scrollHeight - each.clientHeight + each.scrollWidth - each.clientWidth;
    return box.right > panel.right || (getComputedStyle(each).overflow != 'visible' && hidden > 1);
}).map((each) => each.textContent)"""


@pytest.mark.parametrize("width", [1280, 375])
def test_the_header_hides_part_of_a_value_only_above_a_control_that_unfolds_it(open_page, width):
    arguments = {"rows": [{"sku": n, "sum": n} for n in range(8)], "memo": "word " * 1000}
    tool = ts.Tool("act", "Acts.", {"type": "object"}, dict, approval=True)
    prompt = "\n".join(f"line {n}" for n in range(30))
    page = open_page(
        ts.report(ts.Engine(ts.Scripted([ts.call("act", arguments)]), [tool]).run(prompt))
    )
    page.set_viewport_size({"width": width, "height": 700})
    assert [text[:6] for text in page.evaluate(CLIPPED, "header .value")] == ["line 0", '"word ']
    for control in page.locator("header").get_by_text("Unfold all").all():
        control.click()
    assert page.evaluate(CLIPPED, "header .value") == []


@pytest.mark.parametrize("name", ["chain", "nested", "wide", "hostile"])
def test_on_a_phone_every_card_shows_all_of_its_text(open_page, sample, name):
    page = open_page(ts.report(sample(name)))
    page.set_viewport_size(PHONE)
    assert page.locator(".card").count() > 2
    assert page.evaluate(CLIPPED, ".column, .card, .card > *") == []


@pytest.mark.parametrize(
    "sentence", ["שלח ABC אל Kim", "Kim שלח את ABC היום", "أرسل ABC إلى Kim الآن"]
)
def test_a_right_to_left_sentence_with_latin_words_reads_from_the_right(open_page, sentence):
    def fail(text):
        raise ValueError(text)

    tool = ts.Tool("act", "Acts.", {"type": "object"}, fail, read_only=True)
    engine = ts.Engine(ts.Scripted([ts.call("act", {"text": sentence}), sentence]), [tool])
    page = open_page(ts.report(engine.run(sentence)))
    page.locator(".step.tool").click()
    places = page.evaluate(EDGES, sentence.split())
    assert len(places) >= 10
    for place in places:
        assert place == sorted(place, key=lambda edge: (edge[0], -edge[1])), places


@pytest.mark.parametrize("query", ['{"sku":7,"tags":["a","é"]}', '"sku" : 7', r'["a", "\u00e9"]'])
def test_the_search_finds_json_however_it_is_spaced(open_page, query):
    rows = [{"sku": n, "tags": ["a", "é" if n == 7 else "b"]} for n in range(20)]
    page = open_page(ts.report(run_of(lambda: rows, {})))
    search(page, query, 1)
    assert '"sku": 7' in field(page, "Found")


def test_the_search_shows_every_hit_of_a_step(open_page):
    result = [f"{'x' * 9000} needle {n}" for n in range(3)]
    page = open_page(ts.report(run_of(lambda q: result, {"q": "needle"})))
    search(page, "needle", 2)
    page.locator(".step.tool").click()
    assert page.inner_text("#matches").endswith("5 hits")
    found = page.inner_text('[data-field="Found"]')
    assert all(f"needle {n}" in found for n in range(3)) and "Found in Arguments" in found


def test_a_routine_around_a_waiting_step_is_not_counted_as_waiting(open_page, sample):
    assert "1 waiting, 1 unfinished" in open_page(ts.report(sample("asked"))).inner_text(".facts")


def test_the_header_says_how_to_decide_each_thing_that_waits(open_page):
    run = run_of(dict, {"n": 1}, {"n": 2}, {"n": 3}, approval=True, read_only=True)
    advice = open_page(ts.report(run)).inner_text('[data-field="Next"]')
    assert len(run.pending) == 3
    assert all(f"--approve {each.id}" in advice for each in run.pending)


@pytest.mark.parametrize("size", [(1280, 500), (375, 667), (667, 320)])
def test_the_row_that_has_the_keyboards_focus_stays_on_the_screen(open_page, sample, size):
    page = open_page(ts.report(sample("troubled")))
    page.set_viewport_size({"width": size[0], "height": size[1]})
    page.locator("[aria-current]").focus()
    for key in ["ArrowDown"] * page.locator(".step").count() + ["Enter", "Home", "Enter", "End"]:
        page.keyboard.press(key)
        assert on_screen(page.locator(":focus")), key
