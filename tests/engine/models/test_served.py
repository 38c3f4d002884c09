"""What holds for every protocol, against loopback servers."""

import asyncio
import logging
import os
import subprocess
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate
from pathlib import Path

import pytest
from loopback import DROP, HANG, Response, Server, closed_port_url, stream
from wires import PROTOCOLS, chunks_of, connect, event, reply

import toolstate as ts

pytestmark = pytest.mark.parametrize("protocol", PROTOCOLS)
AT_ONCE = ts.Retry(base_delay=0)
HELLO = ts.Request([ts.Message("user", "Hello")])
KEY = "sk-test-0123456789"
TESTS = Path(__file__).parents[2]


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


async def _collect(items):
    return [item async for item in items]


DRIVERS = {
    "run": lambda engine: [engine.run("Go")],
    "arun": lambda engine: [asyncio.run(engine.arun("Go"))],
    "stream": lambda engine: list(engine.stream("Go")),
    "astream": lambda engine: asyncio.run(_collect(engine.astream("Go"))),
}
every_driver = pytest.mark.parametrize("driver", DRIVERS)


def play(protocol, script, driver="run", tools=(add,), **settings):
    with Server(script) as server, connect(protocol, server.url, **settings) as model:
        return DRIVERS[driver](ts.Engine(model, tools, retry=AT_ONCE))[-1], server.requests


def triggers(run):
    return [each.trigger for each in run.transitions]


@every_driver
def test_a_conversation_with_parallel_calls_is_the_same_however_it_is_driven(protocol, driver):
    asked = [("add", {"a": 1, "b": 2}), ("add", {"a": "$[0]", "b": 4})]
    script = [reply(protocol, "Adding.", asked, thinking="Hmm."), reply(protocol, "It is 7 ✓")]
    with Server(script) as server:
        *items, run = DRIVERS[driver](ts.Engine(connect(protocol, server.url), [add]))
    assert [entry.result for entry in run.execution_history] == [3, 7]
    assert (run.final_result, run.messages[1].thinking) == ("It is 7 ✓", "Hmm.")
    assert run.usage == ts.Usage(20, 10, 2, cached_tokens=12)
    pieces = [(item.kind, item.text) for item in items if isinstance(item, ts.Delta)]
    if "stream" in driver:
        assert pieces[:3] == [("thinking", "Hm"), ("thinking", "m."), ("text", "Add")]


def test_chat_makes_one_request_and_runs_no_tool(protocol):
    with Server([reply(protocol, "Adding.", [("add", {"a": 1, "b": 2})])]) as server:
        answer = connect(protocol, server.url).chat([{"role": "user", "content": "Go"}], [add])
    assert (answer["stop_reason"], answer["text"]) == ("tool_use", "Adding.")
    assert [(call.name, call.arguments) for call in answer.calls] == [("add", {"a": 1, "b": 2})]


def test_chat_gives_a_call_an_id_that_its_history_does_not_have(protocol):
    with Server(reply(protocol, calls=[("add", {"a": 1, "b": 2})])) as server:
        model = connect(protocol, server.url)
        first = model.chat("Go", [add])
        history = [ts.Message("user", "Go"), ts.Message("assistant", first.parts)]
        second = model.chat([*history, {"role": "tool", "content": "3"}], [add])
    assert first.calls[0].id != second.calls[0].id


def test_a_stream_may_be_split_at_any_byte_and_use_crlf(protocol):
    chunks = reply(protocol, "naïve ✓")({"stream": True}).chunks
    text = "".join(each if isinstance(each, str) else event(each)[6:] for each in chunks)
    data = ("\ufeff" + text.replace("\\u2713", "✓").replace("\n", "\r\n")).encode()
    run, _ = play(protocol, [stream(*[data[at : at + 1] for at in range(len(data))])], "stream")
    assert run.final_result == "naïve ✓"


@pytest.mark.parametrize("driver", ["stream", "astream"])
@pytest.mark.parametrize("ending", [[DROP], [], [event({"error": {"message": "Overloaded"}})]])
def test_a_stream_that_breaks_is_retried_and_none_of_its_calls_run(protocol, driver, ending):
    broken = stream(*chunks_of(protocol, "Adding.", [("add", {"a": 1, "b": 2})]), *ending)
    run, _ = play(protocol, [broken, reply(protocol, "Done.")], driver)
    assert (run.execution_history, triggers(run)) == ([], ["error", "retry_model", "end_turn"])


def test_text_arrives_before_the_reply_ends_and_leaving_closes_the_request(protocol):
    with Server([stream(*chunks_of(protocol, "Hello"), HANG)]) as server:
        for item in ts.Engine(connect(protocol, server.url)).stream("Go"):
            if isinstance(item, ts.Delta):
                break
        assert server.hung_up.wait(10)


def test_cancelling_closes_the_request(protocol):
    async def cancel(model):
        started = asyncio.Event()

        async def read():
            async for _ in model.astream(HELLO):
                started.set()

        task = asyncio.create_task(read())
        await started.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert await asyncio.to_thread(server.hung_up.wait, 10)

    with Server([stream(*chunks_of(protocol, "Hello"), HANG)]) as server:
        asyncio.run(cancel(connect(protocol, server.url)))


@pytest.mark.parametrize("driver", ["run", "arun"])
def test_a_server_that_is_down_ends_the_run_with_the_cause(protocol, driver):
    url = closed_port_url()
    run = DRIVERS[driver](ts.Engine(connect(protocol, url), retry=AT_ONCE))[-1]
    assert run.exhausted_reason == "model_unavailable"
    assert f"cannot connect to {url}" in run.error


def _trickle():
    while True:
        yield b" "
        time.sleep(0.01)


@pytest.mark.parametrize("body", [lambda: [HANG], _trickle])
def test_the_timeout_bounds_the_whole_request(protocol, body):
    with Server(lambda _: Response(chunks=body())) as server:
        hasty, patient = connect(protocol, server.url, timeout=0.1), connect(protocol, server.url)
        limited = ts.Request(HELLO.messages, timeout=0.1)
        for answer in hasty.send(HELLO), asyncio.run(patient.asend(limited)):
            assert answer.stop_reason == "error" and "timed out after 0.1 s" in answer.problem
    assert patient.timeout == 600


@pytest.mark.parametrize("status", [408, 429, 500, 502, 503, 529])
def test_a_passing_fault_is_retried_by_the_machine_alone(protocol, status):
    run, requests = play(protocol, lambda _: Response(status, {"error": {"message": "busy"}}))
    assert (run.exhausted_reason, len(requests)) == ("model_unavailable", 3)
    assert triggers(run).count("error") == 3 and "busy" in run.error


@pytest.mark.parametrize("status", [301, 400, 401, 403, 404, 422])
def test_a_final_fault_raises_with_the_run_so_far(protocol, status):
    refusal = Response(status, {"error": {"message": "no way"}}, {"Location": "/elsewhere"})
    with pytest.raises(ts.ModelError, match=f"{status}: no way") as caught:
        play(protocol, [reply(protocol, calls=[("add", {"a": 1, "b": 2})]), refusal])
    assert caught.value.run.execution_history[0].result == 3


@pytest.mark.parametrize("driver", ["run", "stream"])
@pytest.mark.parametrize("body", [b"", b"<html>Hi</html>", b"[]", b"{}", b"\xff", b"[" * 9999])
def test_a_body_that_is_no_reply_is_retried(protocol, body, driver):
    run, _ = play(protocol, [Response(body=body), reply(protocol, "Done.")], driver)
    assert triggers(run) == ["error", "retry_model", "end_turn"]


def test_retry_after_is_read_as_seconds_or_as_a_date(protocol):
    values = ["7", formatdate(time.time() + 300, usegmt=True), "soon", "nan", "-1"]
    with Server([Response(429, {}, {"Retry-After": value}) for value in values]) as server:
        model = connect(protocol, server.url)
        seconds, date, *others = [model.send(HELLO).retry_after for _ in values]
    assert (seconds, others) == (7, [None, None, 0]) and 200 < date <= 300


def test_a_wait_in_milliseconds_comes_before_one_in_seconds(protocol):
    headers = [{"retry-after-ms": value, "Retry-After": "7"} for value in ("1500", "soon", "nan")]
    with Server([Response(429, {}, each) for each in headers]) as server:
        model = connect(protocol, server.url)
        assert [model.send(HELLO).retry_after for _ in headers] == [1.5, 7, 7]


def test_the_machine_waits_as_long_as_the_server_asks(protocol):
    run, _ = play(protocol, [Response(429, {}, {"Retry-After": "0.05"}), reply(protocol, "Done.")])
    assert 0.05 in [each.get("waited") for each in run.events]


def test_an_overflow_is_known_by_its_words_whatever_its_status(protocol):
    overflows = [
        (400, "the input length exceeds the context length"),
        (500, "no user query found in messages"),
        (400, {"message": "Too many tokens.", "code": "context_length_exceeded"}),
        (400, {"message": "the request exceeds the available context size, try increasing it"}),
        (400, {"message": "This model's maximum context length is 4096 tokens."}),
        (400, {"message": "prompt is too long: 200001 tokens > 200000 maximum"}),
        (413, "request_too_large"),
    ]
    errors = [*overflows, (500, "context deadline exceeded")]
    with Server([Response(status, {"error": error}) for status, error in errors]) as server:
        model = connect(protocol, server.url)
        assert [model.send(HELLO).overflow for _ in errors] == [True] * len(overflows) + [False]


@every_driver
def test_the_key_is_sent_and_shown_nowhere(protocol, driver, caplog, tmp_path):
    caplog.set_level(logging.DEBUG)
    echo = {"error": {"message": f"Incorrect API key provided: {KEY}"}}
    with Server([Response(503, echo), Response(body=KEY), Response(401, echo)]) as server:
        model = connect(protocol, server.url, key=KEY)
        with pytest.raises(ts.ModelError, match="API_KEY") as caught:
            DRIVERS[driver](ts.Engine(model, retry=AT_ONCE))
    assert KEY in str(server.received[-1].headers)
    ts.save(caught.value.run, tmp_path / "run.jsonl")
    shown = [repr(model), repr(vars(model)), caplog.text, (tmp_path / "run.jsonl").read_text()]
    assert KEY not in "".join([*shown, *traceback.format_exception(caught.value)])


@pytest.mark.parametrize(
    "settings",
    [
        {"name": ""},
        {"timeout": None},
        {"timeout": 0},
        {"options": "hot"},
        {"options": {"stream": True}},
        {"options": {"seed": object()}},
        {"key": f"{KEY}\nmore"},
        {"key": f"{KEY}é"},
        {"url": "http://127.0.0.1:port"},
    ],
)
def test_a_mistake_in_set_up_fails_at_once(protocol, settings):
    with pytest.raises(ts.ToolstateError) as caught:
        connect(protocol, **{"url": closed_port_url()} | settings)
    assert KEY not in str(caught.value)


def test_the_adapter_and_its_options_are_recorded_without_a_secret(protocol):
    def recorded(**options):
        return (
            play(protocol, [reply(protocol, "Hi")], key=KEY, options=options)[0].events[1].adapter
        )

    plain = {"temperature": 0.5, "max_tokens": 9, "thinking": {"type": "adaptive"}}
    assert recorded(**plain)["options"] == plain
    adapter = recorded(user=KEY, api_key="swordfish", servers=[{"url": "https://a:swordfish@b"}])
    assert adapter["type"] == protocol.replace("responses", "openai")
    assert KEY not in str(adapter) and "swordfish" not in str(adapter)
    assert recorded(user=KEY)["options"] != recorded(user=f"{KEY}2")["options"]


def test_a_loopback_server_is_reached_whatever_the_proxy_variables_hold(protocol):
    """In a process of its own, since the ollama package reads them when it is imported."""
    code = (
        "import sys, wires\n"
        "for _ in 'ab': print(wires.connect(*sys.argv[1:]).chat('Go').text, end='')"
    )
    proxy = closed_port_url()
    variables = {"ALL_PROXY": proxy.replace("http", "socks5"), "HTTP_PROXY": proxy}
    with Server(reply(protocol, "Hi")) as server:
        for more in {"NO_PROXY": ""}, {"NO_PROXY": "[::1]"}, {"HTTP_PROXY": "ftp://:x"}:
            own = {k: v for k, v in os.environ.items() if not k.upper().endswith("_PROXY")}
            command = [sys.executable, "-c", code, protocol, server.url]
            said = subprocess.check_output(command, env=own | variables | more, cwd=TESTS)
            assert said == b"HiHi"


def test_another_server_is_reached_through_the_proxy_that_is_named_for_it(protocol, monkeypatch):
    with Server(reply(protocol, "Hi")) as proxy:
        monkeypatch.setenv("no_proxy", "[::1]")
        monkeypatch.setenv("all_proxy", proxy.url.replace("http", "socks5"))
        monkeypatch.setenv("http_proxy", proxy.url)
        assert connect(protocol, "http://model.invalid:81").chat("Go").text == "Hi"
        assert proxy.received[-1].path.startswith("http://model.invalid:81/")
        monkeypatch.setenv("http_proxy", proxy.url.replace("http", "ftp"))
        with pytest.raises(ts.ToolstateError, match="HTTP_PROXY"):
            connect(protocol, "http://model.invalid:81")


@every_driver
@pytest.mark.parametrize(("hang_ups", "faults"), [(1, 0), (2, 1)])
def test_a_stale_connection_is_replaced_once_and_costs_no_attempt(
    protocol, driver, hang_ups, faults
):
    def hang_up(request):
        raise ConnectionResetError

    asked = reply(protocol, calls=[("add", {"a": 1, "b": 2})])
    run, _ = play(protocol, [asked, *[hang_up] * hang_ups, reply(protocol, "3")], driver)
    assert run.final_result == "3"
    assert [each.trigger for each in run.transitions].count("error") == faults


def test_a_model_outlives_event_loops_and_being_closed(protocol):
    async def ask():
        return (await model.asend(HELLO)).text

    async def ask_and_close():
        async with model:
            return await ask()

    with Server(reply(protocol, "Hi")) as server:
        model = connect(protocol, server.url)
        assert [asyncio.run(each()) for each in (ask, ask, ask_and_close, ask)] == ["Hi"] * 4
        with model:
            assert model.send(HELLO).text == "Hi"
        assert model.send(HELLO).text == "Hi"


@pytest.mark.parametrize("on", ["tasks", "threads"])
def test_two_hundred_runs_are_in_flight_at_once_and_do_not_mix(protocol, on):
    everyone, prompts = threading.Barrier(200), [f"run-{n}-" for n in range(200)]

    def echo(request):
        everyone.wait(60)
        return reply(protocol, str(request))(request)

    async def gather():
        return await asyncio.gather(*map(engine.arun, prompts))

    with Server(echo) as server, connect(protocol, server.url) as model:
        model.describe()
        engine = ts.Engine(model, retry=ts.Retry(attempts=1))
        with ThreadPoolExecutor(200) as pool:
            runs = asyncio.run(gather()) if on == "tasks" else list(pool.map(engine.run, prompts))
    assert all(prompt in run.final_result for prompt, run in zip(prompts, runs, strict=True))


def test_each_request_extends_the_one_before(protocol):
    script = [reply(protocol, calls=[("add", {"a": n, "b": 1})]) for n in range(3)]
    _, requests = play(protocol, [*script, reply(protocol, "Done.")])
    last, key = requests[-1], "input" if protocol == "responses" else "messages"
    for request in requests:
        assert request == last | {key: last[key][: len(request[key])]}
