from toolstate.diagrams.report.comparison import Failure, Line, Row, Side, comparison

ODD = '<img src=x onerror="alert(1)">' + "w" * 300


def test_a_failure_opens_beside_its_baseline_and_below_it_on_a_phone(open_page):
    recorded = Side("Recorded", [Line("user", ODD), Line("call", "refund()", ODD)])
    failure = Failure(ODD, ODD, ODD, recorded, Side(ODD, [Line("user", ODD)]))
    page = open_page(comparison([Row(ODD, 3, 4, (0.3, 0.95), 10, 1.0, [failure])]))
    track, point = (page.locator(each).bounding_box() for each in (".track", ".point"))
    assert round((point["x"] + point["width"] / 2 - track["x"]) / track["width"], 2) == 0.75
    assert not page.locator(".side.ok").is_visible()
    page.click("summary")
    assert page.locator(".differs").all_inner_texts() == [f"refund()\n\n{ODD}"]
    for width, same in ((1280, "y"), (360, "x")):
        page.set_viewport_size({"width": width, "height": 800})
        baseline, failed = (side.bounding_box() for side in page.locator(".side").all())
        assert baseline[same] == failed[same]
        assert page.evaluate("document.documentElement.scrollWidth") <= width
