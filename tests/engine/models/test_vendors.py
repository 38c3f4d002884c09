"""OpenAI's and Anthropic's protocols, against loopback servers written from their references."""

import base64
import json
import re
from unittest.mock import ANY

import pytest
from loopback import Server, stream
from wires import connect, event, reply

import toolstate as ts

HELLO = [ts.Message("user", "Hello")]
PNG = b"\x89PNG\r\n\x1a\n"
BASE64 = base64.b64encode(PNG).decode()
CITY = {"type": "object", "properties": {"city": {"type": "string"}}}
hosted = pytest.mark.parametrize("protocol", ["openai", "responses", "anthropic"])


def divide(a: int, b: int) -> float:
    """Divide a by b."""
    return a / b


def play(protocol, script, prompt="Go", tools=(divide,), streamed=False, **settings):
    with Server(script) as server:
        engine = ts.Engine(connect(protocol, server.url, **settings), tools, system="Be brief.")
        engine = engine.replace(retry=ts.Retry(base_delay=0))
        return list(engine.stream(prompt))[-1] if streamed else engine.run(prompt), server.requests


def sent(protocol, request, **settings):
    with Server([reply(protocol, "Hi")]) as server:
        connect(protocol, server.url, **settings).send(request)
    return server.requests[0]


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(
    ("protocol", "stop", "with_a_call", "without"),
    [
        ("openai", "stop", "tool_use", "end_turn"),
        ("openai", "tool_calls", "tool_use", "malformed"),
        ("openai", "function_call", "tool_use", "malformed"),
        ("openai", "length", "max_tokens", "max_tokens"),
        ("openai", "content_filter", "malformed", "malformed"),
        ("openai", "abort", "error", "error"),
        ("responses", None, "tool_use", "end_turn"),
        ("responses", "max_output_tokens", "max_tokens", "max_tokens"),
        ("responses", "content_filter", "malformed", "malformed"),
        ("responses", "something_new", "error", "error"),
        ("anthropic", "end_turn", "tool_use", "end_turn"),
        ("anthropic", "stop_sequence", "tool_use", "end_turn"),
        ("anthropic", "tool_use", "tool_use", "malformed"),
        ("anthropic", "max_tokens", "max_tokens", "max_tokens"),
        ("anthropic", "model_context_window_exceeded", "max_tokens", "max_tokens"),
        ("anthropic", "pause_turn", "malformed", "malformed"),
        ("anthropic", "refusal", "malformed", "malformed"),
        ("anthropic", "schema_enforcement_failed", "malformed", "malformed"),
        ("anthropic", "something_new", "error", "error"),
    ],
)
def test_every_stop_reason_is_mapped(protocol, stop, with_a_call, without, streamed):
    for calls, trigger in ([("divide", {"a": 1, "b": 2})], with_a_call), ([], without):
        script = [reply(protocol, "Well", calls, stop=stop), reply(protocol, "Done.")]
        run, _ = play(protocol, script, streamed=streamed)
        assert (run.transitions[0].trigger, run.state) == (trigger, "done")
        assert bool(run.execution_history) == (trigger == "tool_use")


@hosted
def test_names_that_the_server_forbids_travel_under_distinct_legal_ones(protocol):
    names = ["math.add", "a.b", "a_b", "long." * 12 + "name_1", "long." * 12 + "name_2"]
    tools = [ts.Tool(name, "A tool.", {"type": "object"}, lambda n=name: n) for name in names]

    def offered(request):
        return [each.get("function", each)["name"] for each in request["tools"]]

    def call_all(request):
        return reply(protocol, calls=[(name, {}) for name in offered(request)])(request)

    run, requests = play(protocol, [call_all, reply(protocol, "Done.")], tools=tools, streamed=True)
    assert [(each.tool, each.result) for each in run.execution_history] == [(n, n) for n in names]
    legal = offered(requests[0])
    assert legal[0] == "math_add" and all(re.fullmatch(r"[\w-]{1,64}", name) for name in legal)
    assert re.findall(r'"name": "(.*?)"', json.dumps(requests[1] | {"tools": []})) == legal


def two_calls(protocol):
    asked = [("divide", {"a": 4, "b": 2}), ("divide", {"a": 1, "b": 0})]
    return [reply(protocol, calls=asked, thinking="Hmm."), reply(protocol, "Done.")]


def test_openai_gets_arguments_as_text_and_one_message_a_result():
    _, requests = play("openai", two_calls("openai"), ["Look", ts.image(PNG)])
    system, user, asked, *results = requests[1]["messages"]
    assert system["role"] == "system" and system["content"].startswith("Be brief.")
    assert user["content"] == [
        {"type": "text", "text": "Look"},
        {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{BASE64}"}},
    ]
    function = {"name": "divide", "arguments": '{"a": 4, "b": 2}'}
    assert asked["tool_calls"][0] == {
        "id": "call_divide0",
        "type": "function",
        "function": function,
    }
    linked = [(each["role"], each["tool_call_id"]) for each in results]
    assert linked == [("tool", "call_divide0"), ("tool", "call_divide1")]


@pytest.mark.parametrize("streamed", [False, True])
def test_anthropic_gets_its_thinking_back_and_all_results_in_one_user_message(streamed):
    prompt = ["Look", ts.image(PNG)]
    _, requests = play("anthropic", two_calls("anthropic"), prompt, streamed=streamed)
    user, asked, results = requests[1]["messages"]
    assert requests[1]["system"].startswith("Be brief.") and requests[1]["max_tokens"] == 4096
    source = {"type": "base64", "media_type": "image/png", "data": BASE64}
    assert user["content"][1] == {"type": "image", "source": source}
    assert asked["content"][:2] == [
        {"type": "thinking", "thinking": "Hmm.", "signature": ANY},
        {"type": "tool_use", "id": "toolu_divide0", "name": "divide", "input": {"a": 4, "b": 2}},
    ]
    assert results["role"] == "user"
    assert [(b["type"], b["tool_use_id"], b["is_error"]) for b in results["content"]] == [
        ("tool_result", "toolu_divide0", False),
        ("tool_result", "toolu_divide1", True),
    ]


def test_anthropic_gets_redacted_thinking_back_unchanged():
    use = {"type": "tool_use", "id": "t", "name": "divide", "input": {"a": 1, "b": 1}}
    blocks = [{"type": "redacted_thinking", "data": "opaque"}, use]
    first = {"type": "message", "content": blocks, "stop_reason": "tool_use"}
    _, requests = play("anthropic", [first, reply("anthropic", "Done.")])
    assert requests[1]["messages"][1]["content"] == blocks


def test_anthropic_is_sent_nothing_that_it_refuses_from_another_models_history():
    call = {"id": "functions.divide:0", "function": {"name": "divide", "arguments": {}}}
    history = [
        {"role": "user", "content": "Go"},
        {"role": "assistant", "content": "\n", "thinking": "Unsigned.", "tool_calls": [call]},
        {"role": "tool", "content": "2"},
        {"role": "assistant", "content": ""},
        {"role": "user", "content": "Again"},
    ]
    _, (request,) = play("anthropic", [reply("anthropic", "Done.")], history)
    _, (use,), (result,), _, _ = [each["content"] for each in request["messages"]]
    assert use["id"] == result["tool_use_id"] and re.fullmatch(r"[\w-]+", use["id"])


def delta(**given):
    return event({"choices": [{"delta": given}]})


def fragment(arguments, name=None, **head):
    return delta(tool_calls=[{**head, "function": {"name": name, "arguments": arguments}}])


@pytest.mark.parametrize(
    "chunks",
    [
        [
            fragment('{"a": 4,', "divide", index=0, id="x"),
            fragment('{"a": 9,', "divide", index=1, id="y"),
            ": keep-alive\n\n",
            fragment('"b": 2}', index=0),
            fragment('"b": 3}', index=1),
        ],
        [
            fragment('{"a": 4, "b": 2}', "divide", index=0, id="x"),
            fragment('{"a": 9, "b": 3}', "divide", index=0, id="y"),
        ],
        [fragment({"a": 4, "b": 2}, "divide"), fragment({"a": 9, "b": 3}, "divide")],
    ],
    ids=["interleaved", "all numbered 0", "with no numbers"],
)
def test_streamed_calls_are_put_together_however_a_server_numbers_them(chunks):
    end = event({"choices": [{"delta": {}, "finish_reason": "tool_calls"}]})
    run, _ = play("openai", [stream(*chunks, end), reply("openai", "Done.")], streamed=True)
    assert [each.result for each in run.execution_history] == [2, 3]


def test_the_chunk_that_counts_tokens_needs_no_choices():
    end = event({"choices": [{"delta": {}, "finish_reason": "stop"}]})
    usage = event({"usage": {"prompt_tokens": 8, "completion_tokens": 1}})
    run, _ = play("openai", [stream(delta(content="Hi"), end, usage)], streamed=True)
    assert (run.final_result, run.usage.total_tokens) == ("Hi", 9)


def test_a_script_can_stand_in_for_a_model_that_a_program_closes():
    with ts.Scripted(["Hi"]) as model:
        model.close()
        assert ts.Engine(model).run("Hello").final_result == "Hi"


def test_openai_arguments_that_are_not_json_are_refused_and_the_model_is_told():
    message = {"function_call": {"name": "divide", "arguments": '{"a": 4, '}}
    first = {"choices": [{"message": message, "finish_reason": "function_call"}]}
    _, requests = play("openai", [first, reply("openai", "Done.")])
    assert "not valid JSON" in requests[1]["messages"][-1]["content"]


def test_a_refusal_in_the_models_own_words_is_its_answer():
    choice = {"message": {"content": None, "refusal": "I cannot."}, "finish_reason": "stop"}
    assert play("openai", [{"choices": [choice]}])[0].final_result == "I cannot."


def test_a_format_and_a_limit_are_sent_in_each_protocols_terms():
    request = ts.Request(HELLO, format=CITY, max_tokens=50)
    openai = sent("openai", request, options={"temperature": 0})
    assert openai["response_format"]["json_schema"]["schema"] == CITY
    assert (openai["max_tokens"], openai["temperature"]) == (50, 0)
    newer = sent("openai", request, options={"max_completion_tokens": 99})
    assert newer["max_completion_tokens"] == 50 and "max_tokens" not in newer
    responses = sent("responses", ts.Request(HELLO, format=CITY, max_tokens=4))
    assert (responses["text"]["format"]["schema"], responses["max_output_tokens"]) == (CITY, 16)
    anthropic = sent("anthropic", request)
    assert anthropic["output_config"]["format"]["schema"] == CITY | {"additionalProperties": False}
    assert anthropic["max_tokens"] == 50
    assert "output_config" not in sent("anthropic", ts.Request(HELLO, format={"type": "object"}))


def test_anthropic_caches_the_prompt_unless_it_is_told_otherwise():
    request, hour = ts.Request(HELLO), {"type": "ephemeral", "ttl": "1h"}
    assert sent("anthropic", request)["cache_control"] == {"type": "ephemeral"}
    assert sent("anthropic", request, options={"cache_control": hour})["cache_control"] == hour
    assert "cache_control" not in sent("anthropic", request, options={"cache_control": False})


@hosted
def test_a_stated_window_is_kept_to(protocol):
    def read() -> str:
        return "word " * 4000

    script = [reply(protocol, calls=[("read", {})]), reply(protocol, "Done.")]
    _, requests = play(protocol, script, tools=[read], window=1000)
    assert len(json.dumps(requests[1])) < 4000


@pytest.mark.parametrize(
    ("kind", "suffix", "path", "header"),
    [
        ("OpenAI", "/v1/", "/v1/chat/completions", ("authorization", "Bearer secret")),
        ("Anthropic", "", "/v1/messages", ("x-api-key", "secret")),
        ("Anthropic", "/v1", "/v1/messages", ("anthropic-version", "2023-06-01")),
    ],
)
def test_the_address_and_key_may_come_from_the_environment(kind, suffix, path, header, monkeypatch):
    with Server([reply(kind.lower(), "Hi")]) as server:
        monkeypatch.setenv(f"{kind.upper()}_BASE_URL", server.url + suffix)
        monkeypatch.setenv(f"{kind.upper()}_API_KEY", "secret\r\n")
        assert getattr(ts, kind)("m").chat("Go").text == "Hi"
    assert server.received[0].path == path and header in server.received[0].headers.items()
