"""The page of `toolstate compare`, opened in Chromium."""

import pytest

import toolstate as ts
from toolstate._cli.comparison_page import comparison_page

ODD = '<img src=x onerror="alert(1)">' + "w" * 300


def pay(memo: str, sum: int) -> str:
    return ODD


def engine(*replies):
    return ts.Engine(ts.Scripted(replies), [pay], retry=ts.Retry(base_delay=0))


def paying(*sums, memo="rent"):
    """An engine that pays one sum for each prompt."""
    return engine(*(r for n in sums for r in (ts.call("pay", {"memo": memo, "sum": n}), "Paid.")))


def recordings(number, **options):
    return [paying(1, **options).run(f"{n} {ODD}") for n in range(number)]


@pytest.fixture
def compare(open_page):
    return lambda engines, runs: open_page(comparison_page(ts.evaluate(engines, recordings=runs)))


def test_a_failure_opens_beside_its_baseline_and_below_it_on_a_phone(compare):
    page = compare({ODD: paying(1, 1, 1, 2)}, recordings(4))
    track, point = (page.locator(each).bounding_box() for each in (".track", ".point"))
    assert round((point["x"] + point["width"] / 2 - track["x"]) / track["width"], 2) == 0.75
    assert not page.locator(".side.ok").is_visible()
    page.click("summary")
    assert page.locator(".differs mark").all_inner_texts() == ["1", "2"]
    for width, same in ((1280, "y"), (360, "x")):
        page.set_viewport_size({"width": width, "height": 800})
        baseline, failed = (side.bounding_box() for side in page.locator(".side").all())
        assert baseline[same] == failed[same]
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_the_page_says_whether_each_difference_could_be_chance(compare):
    engines = {"old": paying(*[1] * 8), "near": paying(2, *[1] * 7), "far": paying(*[2] * 8)}
    old, near, far = compare(engines, recordings(8)).locator(".remarks").all_inner_texts()
    assert not old and "could be chance" in near and "unlikely to be chance" in far


def test_an_outage_shows_beside_the_rate_and_is_no_failure(compare):
    page = compare({"down": engine(*[ConnectionError("refused")] * 20)}, recordings(2))
    assert "2 of them because of an outage" in page.inner_text("header")
    assert "0%" not in page.inner_text(".figure") and not page.locator(".point").count()
    assert "0 failures, 2 not judged" in page.inner_text("h2")


def test_a_poor_baseline_is_named_at_the_top_and_at_its_failure(compare):
    poor = paying(1).replace(limits=ts.Limits(max_iterations=1)).run("Pay")
    page = compare({"new": paying(2)}, [poor])
    for part in "header", "summary":
        assert "poor baseline: it is exhausted (max_iterations)" in page.inner_text(part)


def test_a_long_argument_hides_neither_its_own_difference_nor_another(compare):
    old, new = (f"{'word ' * 3000}{place}{' word' * 3000}" for place in ("Oslo", "Bern"))
    page = compare({"new": paying(2, memo=new)}, recordings(1, memo=old))
    page.click("summary")
    assert page.locator("mark").all_inner_texts() == ["Oslo", "1", "Bern", "2"]
    assert "sum=1" in page.inner_text(".cause") and "sum=2" in page.inner_text(".cause")
    told = str(ts.diff(paying(1, memo=old).run("Pay"), paying(2, memo=new).run("Pay")))
    assert all(value in told for value in ("Oslo", "Bern", "sum=1", "sum=2"))


def test_the_one_call_that_differs_is_shown_however_many_come_before_it(compare):
    def many(last):
        asked = [ts.call("pay", {"memo": "rent", "sum": n}) for n in [*range(120), last]]
        return engine(asked, "Paid.").replace(limits=ts.Limits(max_tool_calls=200))

    page = compare({"new": many(777)}, [many(555).run("Pay")])
    page.click("summary")
    assert page.locator("mark").all_inner_texts() == ["555", "777"]


def test_long_labels_that_differ_at_their_ends_stay_different(compare):
    labels = [f"{'prompts/' * 20}{name}.txt" for name in ("old", "new")]
    page = compare({label: paying(1) for label in labels}, recordings(1))
    assert page.locator("header a").all_inner_texts() == labels
