"""Runs worth drawing, and a browser to look at them in."""

import contextlib
import functools
import itertools
import tempfile
from pathlib import Path

import desks
import pytest

import toolstate as ts

PRINTABLE = [
    "\"quoted\" 'single' `tick` ``` [a](b) |e|",
    "<script>window.hit=1</script>",
    "</pre></template><img src onerror=hit=1>",
    "<!-- ]]> &amp; &#60; #35; #quot; <br>",
    "%% note %%{init: {'theme':'dark'}}%%",
    "end",
    "a --> b; click a call hit() @{c} (d)",
    "direction LR style a fill:#f00;",
    "back\\slash \\N \\G \\l \\n \\",
    "[bold red]markup[/] **b** __u__ ~~s~~",
    "👩‍💻 🎉 日本語 שלום مرحبا",
    "$$x^2$$ $title ${script} fa:fa-car",
    "1. www.example.com a@example.com",
    "wrap: - \ufb02°°60¶ß",
]
# Each text, and how it reads on one line of a picture.
HOSTILE = {text: text for text in PRINTABLE} | {
    "two\nlines\r\nend\n": "two lines end",
    "\x1b[31mred\x07 \x00 \x9b \ud800": r"\x1b[31mred\x07 \x00 \x9b \ud800",
    "\u202eevil\u202c \uffff": r"\u202eevil\u202c \uffff",
}
NO_WAIT = ts.Retry(base_delay=0)


@ts.tool(read_only=True)
def find_order(order_id: str) -> dict:
    """Look up an order."""
    return {"id": order_id, "total": 42.5, "customer": {"email": "kim@example.com"}}


@ts.tool(approval=True)
def refund(order_id: str, amount: float) -> dict:
    """Pay an order back."""
    return {"receipt": "R-1"}


@ts.tool(read_only=True)
def check_stock(item: str) -> int:
    """Count an item."""
    raise LookupError(f"no item called {item}")


@ts.tool(read_only=True)
def count_up(n: int) -> dict:
    """Add one."""
    if n == 500:
        raise ValueError("unlucky")
    return {"next": n + 1}


def shop(replies, **options):
    outages = [ConnectionError("mail server is down")]

    @ts.tool(idempotent=True)
    def notify(to: str) -> str:
        """Send a mail."""
        if outages:
            raise outages.pop()
        return "sent"

    tools = [find_order, refund, check_stock, notify, count_up]
    return ts.Engine(ts.Scripted(replies), tools, retry=NO_WAIT, **options)


def any_tool(name, fn):
    return ts.Tool(name, "A tool.", {"type": "object"}, fn, read_only=True)


CHAIN = [
    ts.call("find_order", {"order_id": "A-7"}),
    ts.call("refund", {"order_id": "$[0].id", "amount": "$[0].total"}),
    ts.call("notify", {"to": "$[0].customer.email"}),
]


def paused():
    return shop([CHAIN]).run("Refund order A-7")


def chain():
    run = paused()
    return shop(["Refunded 42.50."]).resume(run, decisions={run.pending[0].id: ts.Approve()})


def troubled():
    extra = [ts.call("check_stock", {"item": "lamp"}), ts.call("notify", {"to": "$[9].x"})]
    asked = [CHAIN[:2], [CHAIN[2], *extra]]
    engine = shop([ConnectionError("refused"), "", *asked, "I could not refund it."])
    run = engine.run("Refund order A-7")
    return engine.resume(run, decisions={run.pending[0].id: ts.Deny("too late", by="support")})


def exhausted():
    replies = [ts.call("count_up", {"n": n}) for n in range(3)]
    return shop(replies, limits=ts.Limits(max_iterations=3)).run("Count")


def two_turns():
    engine = shop(["Hello.", "Goodbye."], system="Be brief.")
    return engine.resume(engine.run("Hi"), "Bye")


def refused():
    with pytest.raises(ts.ModelError) as caught:
        shop([]).run("Hi")
    return caught.value.run


def interrupted_write():
    """The run as its journal has it, and as it is once resumed."""

    def pay() -> None:
        raise KeyboardInterrupt

    with tempfile.TemporaryDirectory() as folder:
        journal = Path(folder, "run.jsonl")
        with pytest.raises(KeyboardInterrupt):
            ts.Engine(ts.Scripted([ts.call("pay")]), [pay]).run("Pay", journal=journal)
        return ts.load(journal), ts.Engine(ts.Scripted([]), [pay]).resume(journal)


def crashed():
    return interrupted_write()[0]


def unsure():
    return interrupted_write()[1]


def imported():
    run = shop(["It came to 42.50."]).run([*chain().messages, ts.Message("user", "How much?")])
    run.add_tool_result("lookup", {"q": 1}, None)
    return run


def hostile():
    def fail(text):
        raise ValueError(text)

    tools = [any_tool("echo", lambda **given: given), any_tool("fail", fail)]
    replies = [
        [ts.call("echo", {text: text}) for text in HOSTILE],
        [ts.call("fail", {"text": text}) for text in PRINTABLE[:4]],
        [ts.call("echo", {"x": f"$[{n}]['{text}']"}) for n, text in enumerate(PRINTABLE[1:9], 1)],
        " ".join(HOSTILE),
    ]
    engine = ts.Engine(ts.Scripted(replies), tools, system=PRINTABLE[1])
    return engine.run(" ".join(HOSTILE), metadata={text: text for text in HOSTILE})


def hostile_names():
    """Each text is a whole prompt, answer and name of a tool."""
    run = None
    for text in HOSTILE:
        engine = shop([text])
        run = engine.resume(run, text) if run else engine.run(text)
    for text in HOSTILE:
        run.add_tool_result(text, {}, 0)
    return run


def long_chain():
    replies = [ts.call("count_up", {"n": 0})]
    for n in range(1, 1000):
        replies.append(ts.call("count_up", {"n": 501 if n == 501 else f"$[{n - 1}].next"}))
    return shop([*replies, "Counted."], limits=ts.Limits(max_iterations=1001)).run("Count")


def wide():
    """1,000 calls in one reply, in which nothing repeats."""
    tools = [any_tool(f"tool_{n}", lambda **given: 1) for n in range(1000) if n != 700]
    asked = [ts.call(f"tool_{n}", {"x": f"$[{n // 2}]" if n else 0}) for n in range(1000)]
    return ts.Engine(ts.Scripted([asked, "All done."]), tools).run("Call everything")


def big_result():
    tools = [any_tool("read", lambda: {"text": "word " * 1_000_000}), any_tool("size", lambda x: 5)]
    replies = [[ts.call("read"), ts.call("size", {"x": "$[0].text"})], "It is long. " * 100_000]
    return ts.Engine(ts.Scripted(replies), tools).run("Read it")


def nested():
    """Phases, and a routine with a child, a question and an approval."""
    return ts.load(Path(__file__).parents[1] / "data/journal-v2.jsonl")


@ts.routine
def settle(order_id: str, steps: ts.Steps) -> dict:
    """Refund an order, if a person agrees."""
    order = steps.call(find_order, order_id=order_id)
    if steps.ask(f"Refund {order['total']}?", bool):
        steps.call(check_stock, item=order["customer"]["email"])
    return order


def asked():
    return ts.Engine(None, [settle]).run(ts.call("settle", {"order_id": "A-7"}))


def call_failed():
    run = asked()
    return ts.Engine(None, [settle]).resume(run, decisions={run.pending[0].id: ts.Resolve(True)})


def hostile_routine():
    def ask_all(steps: ts.Steps) -> None:
        steps.ask(" ".join(HOSTILE))

    phase = ts.Phase(PRINTABLE[2], PRINTABLE[1], tools=[ts.routine(ask_all)])
    return ts.Engine(ts.Scripted([ts.call("ask_all")]), workflow=ts.Workflow([phase])).run("Ask")


def hostile_waits():
    """The texts are a run's data, a signal, an operator's name and the reason for a cancel."""
    text, engine = " ".join(HOSTILE), desks.desk("1")
    run = engine.run("Hi", data=desks.Case(text))
    run = engine.signal(run, PRINTABLE[1] + PRINTABLE[4], text)
    return engine.cancel(engine.move(run, "closed", by=PRINTABLE[2]), text)


def long_routine():
    @ts.routine
    def count_all(steps: ts.Steps) -> None:
        with contextlib.suppress(ts.StepFailed):
            steps.map(count_up, [{"n": n} for n in range(600)])
        steps.map(count_up, [{"n": n} for n in range(600, 1000)])

    return ts.Engine(None, [count_all]).run(ts.call("count_all"))


def empty():
    return ts.OrchestrationState()


ORDINARY = [
    chain,
    paused,
    troubled,
    exhausted,
    two_turns,
    refused,
    crashed,
    unsure,
    imported,
    empty,
    nested,
    asked,
    call_failed,
    hostile_routine,
    hostile_waits,
    desks.three_days,
    desks.sleeping,
    desks.cancelled,
    desks.edited,
    desks.timed_out,
    desks.moved,
    desks.booked,
]
RUNS = {
    make.__name__: functools.cache(make)
    for make in [*ORDINARY, hostile, hostile_names, long_chain, wide, big_result, long_routine]
}


@pytest.fixture
def sample():
    """`sample(name)` is the run that the function of that name makes."""
    return lambda name: RUNS[name]()


@pytest.fixture(params=RUNS)
def any_run(request):
    return RUNS[request.param]()


@pytest.fixture(params=["long_chain", "wide", "big_result", "long_routine"])
def huge_run(request):
    return RUNS[request.param]()


@pytest.fixture
def hostile_texts():
    return HOSTILE


@pytest.fixture
def hostile_workflow():
    names = list(HOSTILE)
    moves = [ts.Move(source, dest, on="answer") for source, dest in itertools.pairwise(names)]
    return ts.Workflow(map(ts.Phase, names), moves)


@pytest.fixture
def hostile_titles():
    """The titles of the calls of `hostile_names`."""
    return {f"$[{index}] {text}" for index, text in enumerate(HOSTILE.values())}


# Playwright keeps an event loop running in this thread, which must not outlast these tests.
@pytest.fixture(scope="module")
def browser(chromium):
    playwright = pytest.importorskip("playwright.sync_api")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium)
        yield browser
        browser.close()


@pytest.fixture(scope="module")
def context(browser):
    return browser.new_context(viewport={"width": 1280, "height": 860}, has_touch=True)


@pytest.fixture
def open_page(context, tmp_path):
    """Opens HTML, and fails the test on any console message, exception or request."""
    file, page, noise = tmp_path / "report.html", context.new_page(), []
    page.on("console", lambda message: noise.append(message.text))
    page.on("pageerror", lambda error: noise.append(str(error)))
    page.on("request", lambda request: noise.append(request.url.partition("#")[0]))

    def open(html):
        file.write_text(html, encoding="utf-8")
        page.goto("about:blank")
        page.goto(file.as_uri())
        return page

    yield open
    page.close()
    assert set(noise) == {file.as_uri()}
