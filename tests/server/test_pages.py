"""The pages' jobs, in Chromium."""

from datetime import date

import pytest
from loopback import Response, Server
from served import CLIENT, STAFF, Address, Guest, Reader, do, restaurant, wait_until

import toolstate as ts

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect

HOSTILE = "<img src=x onerror=hit=1></script><script>hit=1</script>"
on_a_phone_too = pytest.mark.parametrize("width", [1280, 360], ids=["desk", "phone"])


# Playwright keeps an event loop running in this thread, which must not outlast these tests.
@pytest.fixture(scope="module")
def context(chromium):
    expect.set_options(timeout=30_000)
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium)
        yield browser.new_context()
        browser.close()


@pytest.fixture(scope="module")
def tab(context):
    return context.new_page()


@pytest.fixture
def width():
    return 1280


@pytest.fixture
def visit(tab, width, serve):
    """Signs in. The test fails on an exception in a page, or on a request to another host."""
    problems, urls, sites = [], [], []
    listeners = {
        "pageerror": lambda error: problems.append(error),
        "request": lambda request: urls.append(request.url),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)
    tab.set_viewport_size({"width": width, "height": 740})

    def visit(site, token=STAFF):
        sites.append(site.url)
        tab.goto(f"{site.url}/#token={token}")
        return tab

    yield visit
    fits(tab)
    tab.goto("about:blank")
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert not problems
    assert all(url.startswith(tuple(sites)) and STAFF not in url.split("#")[0] for url in urls)


def fits(page):
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


@on_a_phone_too
def test_a_call_is_shown_whole_and_approved_with_edits_in_real_fields(site, desk, visit):
    street, parcel = "Long" * 3000 + " End", 12345678901234567891
    chat = site.say("My lamp is broken")
    site.say(do("ship", parcel=parcel, to={"street": street}, day="2030-01-07"), chat)
    page = visit(site)
    card = page.get_by_role("article")
    expect(card.get_by_text("User: My lamp is broken")).to_be_visible()
    expect(card.get_by_text(street, exact=True)).to_be_visible()
    expect(card.get_by_text(str(parcel), exact=True)).to_be_visible()
    assert STAFF not in page.url
    page.get_by_label("Your name").fill("Kim")
    press(card, "Edit…")
    fits(page)
    expect(card.get_by_label("day")).to_have_attribute("type", "date")
    card.get_by_label("day").fill("2030-02-01")
    card.get_by_label("floor").fill("3")
    card.get_by_label("speed").select_option(label="courier")
    card.get_by_label("insured").select_option(label="yes")
    card.get_by_label("labels").fill("fragile\nup")
    press(card, "Approve with these values")
    expect(card).to_contain_text("You approved this.")
    wait_until(lambda: desk.made)
    edited = (Address(street, 3), date(2030, 2, 1), "courier", True, ("fragile", "up"))
    assert desk.made == [(parcel, *edited)]


def test_the_inbox_updates_by_itself_and_says_who_decided_first(site, desk, visit):
    page = visit(site)
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    chats = [site.say(do("refund", order=order)) for order in "ABC"]
    typed, raced, watched = (page.get_by_role("article").nth(n) for n in range(3))
    press(typed, "Deny…")
    typed.get_by_label("Reason").fill("Too late")
    site.decide(chats[2], "deny", by="Lee")
    expect(watched).to_contain_text("Lee denied this first.")
    expect(watched.get_by_role("button", name="Approve")).to_be_hidden()

    def overtake(route):
        site.decide(chats[1], "approve", by="Lee")
        route.continue_()

    page.route("**/decisions", overtake, times=1)
    press(raced, "Approve")
    expect(raced).to_contain_text("Lee approved this first.")
    press(typed, "Deny")
    expect(typed).to_contain_text("You denied this.")
    assert "Too late" in site.run(chats[0])["execution_history"][0]["error"]
    assert desk.made == [("B", 10)]


@on_a_phone_too
def test_an_unknown_outcome_says_what_to_check_and_what_each_button_does(site, desk, visit):
    chats = [site.say(do("checkout", card=card)) for card in ("made", "lost", "left")]
    page = visit(site)
    made, lost, left = (page.get_by_role("article").nth(n) for n in range(3))
    for words in ("the bank did not answer", "What to check", "Nothing runs", "is made now"):
        expect(made).to_contain_text(words)
    press(made, "It took effect…")
    result = made.get_by_label("What charge would have returned")
    expect(result).to_have_attribute("title", "A whole number")
    result.fill("12")
    press(made, "Record it as made")
    press(lost, "Run it again…")
    press(lost, "Run charge now")
    press(left, "Leave it…")
    press(left, "Leave it")
    expected = ["checkout: 12", "checkout: 7", "checkout: not done"]
    wait_until(lambda: [site.run(each)["final_result"] for each in chats] == expected)
    assert desk.made == ["made", "lost", "left", "lost"]


def test_a_bound_value_cannot_be_edited_and_a_refused_edit_says_why(serve, desk, visit):
    amount = {"type": "number", "maximum": 100, "default": 10}
    schema = {"type": "object", "properties": {"order": {"type": "string"}, "amount": amount}}
    refund = ts.Tool("refund", "Pay.", schema, lambda **got: desk.made.append(got), approval=True)
    phase = ts.Phase("pay", tools=[refund], bind={"order": "account"})
    site = serve(ts.Engine(desk.model, workflow=ts.Workflow([phase], data=Guest)))
    site.say(do("refund", amount=5))
    card = visit(site).get_by_role("article")
    press(card, "Edit…")
    expect(card.get_by_label("order")).to_be_disabled()
    for typed in ("", "101"):
        card.get_by_label("amount").fill(typed)
        press(card, "Approve with these values")
    expect(card.get_by_role("alert")).to_contain_text("amount")
    assert not desk.made


def test_a_question_is_answered_and_a_call_approved_by_keyboard_alone(site, desk, visit):
    asked = site.say(do("discount"))
    site.say(do("refund", order="A"))
    page = visit(site)
    expect(page.get_by_role("article")).to_have_count(2)

    def tab_to(control):
        for _ in range(15):
            page.keyboard.press("Tab")
            if control.evaluate("control => control === document.activeElement"):
                return
        pytest.fail("the control cannot be reached")

    tab_to(page.get_by_label("Your answer"))
    page.keyboard.type("15\n")
    expect(page.get_by_text("You answered this.")).to_be_visible()
    tab_to(page.get_by_role("button", name="Approve"))
    page.keyboard.press("Enter")
    wait_until(lambda: desk.made and site.run(asked)["final_result"] == "discount: 15")


def test_a_run_that_was_set_aside_is_shown_and_tried_again(serve, desk, store, visit):
    desk.model.outage = ts.ModelError("no such model")
    with pytest.raises(ts.ModelError):
        desk.engine().run("Hello", journal=store.journal("stuck"))
    while not store.runs(set_aside=True):
        desk.engine().work(store)
    page = visit(serve())
    expect(page.get_by_role("article")).to_contain_text("no such model")
    desk.model.outage = None
    press(page, "Try again")
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    assert store.summary("stuck").state == "done"


@on_a_phone_too
def test_a_form_is_tried_in_the_chat_and_its_run_is_found_read_and_deleted(serve, desk, visit):
    site = serve(restaurant(desk.made, Reader()))
    site.say({"form": "book"})
    page = visit(site)
    page.get_by_role("link", name="Chat").click()
    page.get_by_label("Metadata").fill('{"user": "ada"}')
    page.get_by_label("Message").fill("A table, and the place is Lotus")
    page.keyboard.press("Enter")
    expect(page.get_by_text("phase: book")).to_be_visible()
    expect(page.get_by_label("place")).to_have_value("Lotus")
    page.get_by_label("name", exact=True).fill("Ada")
    press(page, "Send values")
    press(page, "Confirm")
    expect(page.get_by_role("log")).to_contain_text("table 4")
    assert desk.made == [("Lotus", "Ada", 2)]
    fits(page)

    page.get_by_role("link", name="Runs").click()
    rows = page.locator("tbody tr")
    expect(rows).to_have_count(2)
    expect(page.get_by_text("1 run rests here")).to_have_count(2)
    page.get_by_label("Metadata").fill("user=ada")
    press(page, "Search")
    expect(rows).to_have_count(1)
    fits(page)
    rows.get_by_role("link").click()
    report = page.frame_locator("iframe")
    report.get_by_role("button", name="Next").click()
    expect(report.locator("#position")).to_contain_text("Step 2")
    fits(page)
    press(page, "Delete…")
    press(page, "Delete the run")
    expect(page.locator("tbody tr")).to_have_count(1)


def test_a_run_is_signalled_moved_and_cancelled_from_its_page(serve, desk, visit):
    phases = [ts.Phase("open"), ts.Phase("paid", say="Thank you.")]
    site = serve(desk.engine(workflow=ts.Workflow(phases, [ts.Move("open", "paid", signal="in")])))
    chat, page = site.say("Hello"), visit(site)
    page.get_by_role("link", name="Runs").click()
    page.get_by_role("link", name=chat["id"]).click()
    press(page, "Signal…")
    press(page, "Send the signal")
    expect(page.get_by_text("phase: paid")).to_be_visible()
    press(page, "Move…")
    page.get_by_label("To the phase").select_option("open")
    press(page, "Move the run")
    expect(page.get_by_text("phase: open")).to_be_visible()
    press(page, "Cancel…")
    press(page, "Cancel the run")
    expect(page.get_by_text("exhausted: cancelled")).to_be_visible()


def test_text_from_users_models_and_tools_stays_text(serve, desk, store, visit):
    schema = {"type": "object", "properties": {HOSTILE: {"description": HOSTILE}}}
    tools = [ts.Tool("pay", HOSTILE, schema, lambda **_: 1, approval=True)]
    workflow = ts.Workflow([ts.Phase(HOSTILE, tools=tools)])
    engine = desk.engine(workflow=workflow, name=HOSTILE)
    run = engine.run(HOSTILE, journal=store.journal(HOSTILE), metadata={HOSTILE: HOSTILE})
    engine.resume(run, do("pay", **{HOSTILE: f"{HOSTILE}\u202e"}))
    page = visit(serve(engine))

    def is_text(within):
        expect(within).to_contain_text(HOSTILE)
        assert not page.locator("body img, body script").count()
        assert all(frame.evaluate("!window.hit") for frame in page.frames)

    expect(page.locator("dd")).to_have_text(HOSTILE + r"\u{202e}")
    press(page, "Edit…")
    is_text(page.get_by_role("article"))
    page.get_by_role("link", name="Open run").click()
    is_text(page.frame_locator("iframe").locator("body"))
    page.get_by_role("link", name="Runs").click()
    is_text(page.locator(".preview"))
    page.get_by_role("link", name="Chat").click()
    page.get_by_label("Message").fill(HOSTILE)
    press(page, "Send")
    expect(page.get_by_role("log")).to_contain_text("You said")
    is_text(page.get_by_role("log"))


def test_a_clients_token_does_not_sign_in_and_signing_out_forgets_the_token(site, visit):
    page = visit(site, CLIENT)
    expect(page.get_by_text("needs the staff token")).to_be_visible()
    page.get_by_label("Staff token").fill(STAFF)
    page.keyboard.press("Enter")
    press(page, "Sign out")
    page.reload()
    expect(page.get_by_label("Staff token")).to_be_visible()


def test_a_page_on_another_origin_cannot_act_for_a_colleague(site, desk, visit, context):
    chat = site.say(do("refund", order="A"))
    expect(visit(site).get_by_role("article")).to_be_visible()
    body = {"id": site.run(chat)["pending"][0]["id"], "decision": "approve"}
    with Server() as other, context.new_page() as page:
        framing = f"<iframe src='{site.url}/'></iframe>"
        other.listing = Response(200, framing, {"Content-Type": "text/html"})
        page.goto(other.url)
        with page.expect_response("**/decisions") as posted:
            page.evaluate(
                """([url, body]) => fetch(url, {
                    method: "POST", mode: "no-cors", credentials: "include",
                    body: JSON.stringify(body),
                }).catch(() => {})""",
                [f"{site.url}/runs/{chat['id']}/decisions", body],
            )
        assert posted.value.status == 401
        assert not page.frames[1].url.startswith(site.url)
    assert not desk.made and not context.cookies()
