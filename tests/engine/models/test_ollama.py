"""Ollama's own protocol: what is sent, and what is made of what comes back."""

import asyncio
import base64
import json
import subprocess
import sys

import pytest
from loopback import Response, Server, calls, say, shown

import toolstate as ts

HELLO = [ts.Message("user", "Hello")]
PNG = b"\x89PNG\r\n\x1a\n"
ORDER = {
    "type": "object",
    "$defs": {
        "Line": {
            "type": "object",
            "properties": {
                "count": {"type": "integer", "minimum": 1, "default": 2},
                "part": {"$ref": "#/$defs/Line"},
            },
        }
    },
    "properties": {
        "lines": {"type": "array", "items": {"$ref": "#/$defs/Line"}},
        "code": {"anyOf": [{"type": "string", "pattern": "^A"}, {"type": "null"}]},
        "day": {"type": "string", "format": "date"},
        "kind": {"const": "order"},
    },
}


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def play(script, tools=(add,), show=None, **settings):
    with Server(script, show=show) as server:
        model = ts.Ollama("m", host=server.url, **settings)
        return ts.Engine(model, tools, retry=ts.Retry(base_delay=0)).run("Go"), server.requests


def sent(request, **settings):
    with Server([say("Hi")]) as server:
        ts.Ollama("m", host=server.url, **settings).send(request)
    return server.requests[0]


CALL = {"function": {"name": "add", "arguments": {"a": 1, "b": 2}}}


@pytest.mark.parametrize(
    ("body", "stop_reason"),
    [
        (say("Hi", tool_calls=[CALL]) | {"error": "runner stopped"}, "error"),
        (say("Hi", tool_calls=[CALL]) | {"done": False}, "malformed"),
        (say("Hi", tool_calls=[CALL], done_reason="load"), "malformed"),
        (say("Hi", tool_calls=[CALL], done_reason="length"), "max_tokens"),
        (say("Hi", tool_calls=[CALL]), "tool_use"),
        (say(json.dumps(CALL)), "tool_use"),
        (say(thinking=f"<tool_call>{json.dumps(CALL)}</tool_call>"), "tool_use"),
        (say(" \n"), "malformed"),
        (say(None), "malformed"),
        (say(tool_calls=[{"function": {"arguments": {}}}]), "malformed"),
        (say("Hi"), "end_turn"),
    ],
)
def test_the_stop_reason_is_derived_in_order(body, stop_reason):
    with Server([body]) as server:
        reply = ts.Ollama("m", host=server.url).chat("Go", [add])
    assert reply.stop_reason == stop_reason
    assert bool(reply.calls) == (stop_reason == "tool_use")


@pytest.mark.parametrize("status", [200, 500])
@pytest.mark.parametrize(
    "error",
    [
        "error parsing tool call: raw='{', err=unexpected end of JSON input",
        "XML syntax error on line 3: element <parameter> closed by </function>",
        "invalid character 'x' looking for beginning of value",
        "EOF",
        "error parsing tool call: raw='Is it too long for the context?', err=invalid character",
    ],
)
def test_a_call_that_the_server_cannot_parse_is_bad_output_and_the_model_is_told(status, error):
    run, requests = play(lambda _: Response(status, {"error": error}))
    assert run.exhausted_reason == "bad_replies"
    assert error in requests[1]["messages"][-1]["content"]


@pytest.mark.parametrize(
    ("status", "error", "advice"),
    [
        (500, 'option "temperature" must be of type float32', "options"),
        (500, "template: :1: error parsing the template", "check the model"),
        (400, "m does not support tools", "guided=True"),
    ],
)
def test_a_request_that_can_never_work_is_not_retried(status, error, advice):
    with pytest.raises(ts.ModelError, match=advice):
        play([Response(status, {"error": error})])


def test_calls_go_back_as_one_message_then_one_result_each_with_distinct_ids():
    as_text = {"function": {"name": "add", "arguments": '{"a": 3, "b": 4}'}}
    made = [{"id": "x", **CALL}, {"id": "x", **as_text}, CALL]
    _, requests = play([say(None, thinking="Hmm.", tool_calls=made), say("Done.")])
    asked, *results = requests[1]["messages"][-4:]
    ids = [call["id"] for call in asked["tool_calls"]]
    assert (asked["content"], asked["thinking"], ids[0], len(set(ids))) == ("", "Hmm.", "x", 3)
    assert asked["tool_calls"][1]["function"] == {"name": "add", "arguments": {"a": 3, "b": 4}}
    linked = [(each["role"], each["tool_name"], each["tool_call_id"]) for each in results]
    assert linked == [("tool", "add", id) for id in ids]


def test_definitions_are_inlined_and_bounds_are_put_in_words_and_enforced():
    tool = ts.Tool("shop.order", "Order.", ORDER, lambda **_: "ordered")
    run, requests = play([calls(("shop.order", {"lines": [{"count": 0}]})), say("No.")], [tool])
    line = {
        "count": {"type": "integer", "description": "(at least 1, default: 2)"},
        "part": {"type": "object"},
    }
    assert requests[0]["tools"][0]["function"]["parameters"]["properties"] == {
        "lines": {"type": "array", "items": {"type": "object", "properties": line}},
        "code": {"anyOf": [{"type": "string", "description": "(matching ^A)"}, {"type": "null"}]},
        "day": {"type": "string", "description": "(format: date)"},
        "kind": {"enum": ["order"]},
    }
    assert not run.execution_history[0].success


def test_the_environment_is_read_as_the_official_client_reads_it(monkeypatch):
    with Server([say("Hi")]) as server:
        monkeypatch.setenv("OLLAMA_HOST", server.url.removeprefix("http://") + "/behind/proxy")
        monkeypatch.setenv("OLLAMA_API_KEY", "secret")
        model = ts.Ollama("m", options={"seed": 1}, think=False, keep_alive="5m")
        model.chat(["Look", ts.image(PNG)])
    request = server.received[-1]
    assert request.path == "/behind/proxy/api/chat"
    assert request.headers["authorization"] == "Bearer secret"
    assert request.body == {
        "model": "m",
        "stream": False,
        "truncate": False,
        "options": {"num_ctx": 16_384, "num_predict": 16_384, "seed": 1},
        "think": False,
        "keep_alive": "5m",
        "messages": [
            {"role": "user", "content": "Look", "images": [base64.b64encode(PNG).decode()]}
        ],
    }


def test_the_other_protocols_do_not_import_the_ollama_package():
    code = "import sys, toolstate as ts; ts.OpenAI, ts.Ollama; assert 'ollama' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_format_is_never_sent_with_tools():
    model = ts.Scripted(["Hi"])
    ts.Engine(model, [add]).run("Go")
    tools, format = model.requests[0].tools, {"type": "integer"}
    assert sent(ts.Request(HELLO, (), format))["format"] == format
    assert "format" not in sent(ts.Request(HELLO, tools, format))


@pytest.mark.parametrize(("own", "limit"), [(None, 50), (-1, 50), (20, 20), (99, 50)])
def test_the_lower_limit_on_a_replys_length_holds(own, limit):
    request = sent(ts.Request(HELLO, max_tokens=50), options={"num_predict": own})
    assert request["options"]["num_predict"] == limit


@pytest.mark.parametrize(
    ("show", "num_ctx", "window"),
    [
        (shown(context_length=8192), None, 8192),
        (shown(context_length=131_072), None, 16_384),
        (shown(context_length=131_072, parameters="stop x\nnum_ctx   32768"), None, 32_768),
        (shown(parameters="num_ctx 4096"), 2048, 2048),
        (shown(context_length=8192), 99_000, 8192),
        (None, 2048, 2048),
        (None, None, 16_384),
        (Response(body="<html>"), None, 16_384),
        ({"model_info": 7}, None, 16_384),
    ],
)
def test_the_window_is_known_set_and_asked_for_once(show, num_ctx, window):
    with Server(lambda _: say("Hi"), show=show) as server:
        model = ts.Ollama("m", host=server.url, options={"num_ctx": num_ctx})
        asyncio.run(ts.Engine(model).arun("Go"))
        ts.Engine(model).run("Go")
        assert model.describe() == ts.Profile(window)
    assert [each["options"]["num_ctx"] for each in server.requests] == [num_ctx or window] * 2
    assert len(server.received) == 3


@pytest.mark.parametrize(
    ("name", "show", "window"),
    [
        ("m:cloud", shown(context_length=262_144), 262_144),
        ("m:120b-cloud", None, None),
        ("m", shown(context_length=262_144) | {"remote_host": "elsewhere"}, 262_144),
    ],
)
def test_a_cloud_model_has_its_whole_context(name, show, window):
    with Server([say("Hi")], show=show) as server:
        model = ts.Ollama(name, host=server.url)
        model.chat("Go")
    assert (model.describe().window, server.requests[0]["options"]) == (window, {})


def test_a_user_who_is_signed_out_is_told_where_to_sign_in():
    link = f"https://ollama.invalid/connect?name=box&key={'k' * 110}"
    with pytest.raises(ts.ModelError) as caught:
        play([Response(401, {"error": "unauthorized", "signin_url": link})])
    assert link in str(caught.value)


def test_a_reply_is_bounded_and_counts_as_cut_off_once_it_has_outgrown_the_window():
    script = [say("On and on", tool_calls=[CALL]) | {"eval_count": 8190}, say("Done.")]
    run, requests = play(script, show=shown(parameters="num_predict 9000"))
    assert (run.transitions[0].trigger, run.execution_history) == ("max_tokens", [])
    assert requests[0]["options"] == {"num_ctx": 8192, "num_predict": 9000}


def test_the_profile_tells_of_tool_support_and_the_models_own_system_prompt():
    with Server(show=shown(["completion"]) | {"system": "Be brief."}) as server:
        assert ts.Ollama("m", host=server.url).describe() == ts.Profile(8192, False, "Be brief.")


@pytest.mark.parametrize("status", [404, 503])
def test_a_model_that_was_missing_or_busy_is_described_afresh(status):
    fault = Response(status, {"error": "not now"})
    with Server([Response(404, {"error": "not found"})], show=fault) as server:
        model = ts.Ollama("m", host=server.url)
        if status == 404:
            with pytest.raises(ts.ModelError):
                model.chat("Go")
        else:
            model.describe()
        server.show = shown()
        assert model.describe().window == 8192


def test_an_overflow_is_shortened_and_sent_again():
    def read() -> str:
        return "word " * 2000

    overflow = Response(400, {"error": "the input length exceeds the context length"})
    run, requests = play([calls(("read", {})), overflow, say("Done.")], [read])
    assert run.final_result == "Done."
    assert len(str(requests[2])) < len(str(requests[1]))


@pytest.mark.parametrize("setting", [{"think": 3}, {"keep_alive": []}, {"options": {"num_ctx": 0}}])
def test_a_wrong_setting_fails_at_once(setting):
    with pytest.raises(ts.ToolstateError, match="must be"):
        ts.Ollama("m", **setting)


@pytest.mark.parametrize("scheme", ["http://", ""])
@pytest.mark.parametrize("from_the_environment", [False, True])
def test_a_login_in_the_host_is_sent_and_shown_nowhere(scheme, from_the_environment, monkeypatch):
    monkeypatch.setenv("OLLAMA_API_KEY", "for-the-cloud")
    with Server([Response(401, {"error": "not p@ssword"})]) as server:
        host = server.url.replace("http://", f"{scheme}ada:p%40ssword@")
        if from_the_environment:
            monkeypatch.setenv("OLLAMA_HOST", host)
        model = ts.Ollama("m", host=None if from_the_environment else host)
        with pytest.raises(ts.ModelError) as caught:
            model.chat("Go")
    login = base64.b64encode(b"ada:p@ssword").decode()
    assert {each.headers["authorization"] for each in server.received} == {f"Basic {login}"}
    assert "ssword" not in f"{model!r} {caught.value}"


@pytest.mark.parametrize("way", ["run", "arun"])
def test_the_error_for_a_missing_model_names_those_that_the_server_has(way):
    with Server([Response(404, {"error": "model 'qwen' not found"})]) as server:
        server.listing = Response(body={"models": [{"model": "qwen3:4b"}, {"model": "phi4:14b"}]})
        engine = ts.Engine(ts.Ollama("qwen", host=server.url))
        with pytest.raises(ts.ModelError, match=r"ollama pull qwen.*has qwen3:4b, phi4:14b"):
            engine.run("Go") if way == "run" else asyncio.run(engine.arun("Go"))
