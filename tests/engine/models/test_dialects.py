"""Servers that add to OpenAI's protocol, each played by a stand-in that enforces its own rules."""

import asyncio
import json

import pytest
from loopback import Response, Server, stream
from wires import PROTOCOLS, connect, event, reply

import toolstate as ts

CALL = {"id": "c1", "type": "function", "function": {"name": "pay", "arguments": "{}"}}
SIGNED = {"google": {"thought_signature": "opaque"}}
EARLIER = [
    {"role": "user", "content": "Go"},
    {"role": "assistant", "tool_calls": [CALL]},
    {"role": "tool", "content": "paid"},
]


def pay() -> str:
    """Pay."""
    return "paid"


def thought(text):
    return {"type": "thinking", "thinking": [{"type": "text", "text": text}]}


def detail(index, kind="text", **fields):
    return {"type": f"reasoning.{kind}", "index": index, "format": "v1", **fields}


# What each sends with a call: whole, and in the pieces of a stream.
DIALECTS = {
    "DeepSeek": ({"reasoning_content": "Hmm."}, [{"reasoning_content": t} for t in ("Hm", "m.")]),
    "Groq": (
        {"reasoning": "Hmm."},
        [{"reasoning": text, "channel": "analysis"} for text in ("Hm", "m.")],
    ),
    "Mistral": (
        {"content": [thought("Hmm."), {"type": "text", "text": "Paying."}]},
        [{"content": [thought("Hm")]}, {"content": [thought("m.")]}, {"content": "Paying."}],
    ),
    "OpenRouter": (
        {
            "reasoning": "Hmm.",
            "reasoning_details": [
                detail(0, text="Hmm.", signature="opaque"),
                detail(1, "encrypted", data="one"),
                detail(1, "encrypted", data="two"),
            ],
        },
        [
            {"reasoning": "Hm", "reasoning_details": [detail(0, text="Hm", signature="")]},
            {"reasoning": "m.", "reasoning_details": [detail(0, text="m.")]},
            {"reasoning": None, "reasoning_details": [detail(0, signature="opaque")]},
            {"reasoning_details": [detail(1, "encrypted", data="one")]},
            {"reasoning_details": [detail(1, "encrypted", data="two")]},
        ],
    ),
    "Gemini": ({"tool_calls": [CALL | {"extra_content": SIGNED}]}, []),
}


def calling(dialect):
    fields, pieces = DIALECTS[dialect]
    message = {"role": "assistant", "content": "", "tool_calls": [CALL]} | fields

    def answer(request):
        if not request["stream"]:
            return {"choices": [{"message": message, "finish_reason": "tool_calls"}]}
        choices = [{"delta": each} for each in [*pieces, {"tool_calls": message["tool_calls"]}]]
        choices.append({"delta": {}, "finish_reason": "tool_calls"})
        return stream(*[event({"choices": [each]}) for each in choices])

    return message, answer


def refusal(message, status=400, **more):
    return Response(status, {"error": {"message": message, **more}})


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_server_gets_back_what_it_sent_even_after_a_restart(dialect, streamed, tmp_path):
    message, answer = calling(dialect)
    journal, tools = tmp_path / "run.jsonl", [ts.tool(pay, approval=True)]
    with Server([answer, reply("openai", "Done.")]) as server:
        engine = ts.Engine(connect("openai", server.url), tools)
        run = list(engine.stream("Go", journal=journal))[-1] if streamed else None
        run = run or engine.run("Go", journal=journal)
        assert run.messages[1].thinking == ("" if dialect == "Gemini" else "Hmm.")
        engine = ts.Engine(connect("openai", server.url), tools)
        run = engine.resume(journal, decisions={run.pending[0].id: ts.Approve()})
    assert run.final_result == "Done."
    assert server.requests[1]["messages"][-2] == message


@pytest.mark.parametrize("other", PROTOCOLS)
@pytest.mark.parametrize("dialect", [*DIALECTS, "responses", "anthropic"])
def test_no_other_server_gets_it(dialect, other):
    protocol = "openai" if dialect in DIALECTS else dialect
    first = reply(protocol, calls=[("pay", {})], thinking="Hmm.")
    first = calling(dialect)[1] if dialect in DIALECTS else first
    with Server([first, reply(protocol, "Done.")]) as one, Server(reply(other, "Hi")) as two:
        run = ts.Engine(connect(protocol, one.url), [pay]).run("Go")
        ts.Engine(connect(other, two.url), [pay]).resume(run, "Again")
    sent = json.dumps(two.requests)
    assert "paid" in sent and "Hmm" not in sent and "opaque" not in sent


def gemini(request):
    made = [each["tool_calls"][0] for each in request["messages"] if "tool_calls" in each]
    if not all(call.get("extra_content", {}).get("google") for call in made):
        message = "Function call is missing a thought_signature in functionCall parts."
        return Response(400, [{"error": {"code": 400, "message": message}}])
    return reply("openai", "Done.")(request)


def deepseek(request):
    said = [each for each in request["messages"] if each["role"] == "assistant"]
    if not all(each.get("reasoning_content") for each in said):
        return refusal("The `reasoning_content` in the thinking mode must be passed back.")
    return reply("openai", "Done.")(request)


def newest_openai(request):
    if "messages" in request:
        return refusal(
            "Function tools with reasoning_effort are not supported for m in /v1/chat/completions. "
            "To use function tools, use /v1/responses or set reasoning_effort to 'none'."
        )
    return reply("responses", "Done.")(request)


def older_openai(request):
    if request.get("include"):
        return refusal("Encrypted content is not supported with this model.")
    return reply("responses", "Done.")(request)


def uncached(request):
    if "cache_control" in request:
        return refusal("cache_control: Extra inputs are not permitted")
    return reply("anthropic", "Done.")(request)


@pytest.mark.parametrize(
    ("protocol", "answer"),
    [
        ("openai", gemini),
        ("openai", deepseek),
        ("openai", newest_openai),
        ("responses", older_openai),
        ("anthropic", uncached),
    ],
)
def test_what_a_refusal_asks_for_is_learnt_once_and_costs_no_attempt(protocol, answer):
    async def together():
        return await asyncio.gather(*[engine.arun(EARLIER) for _ in range(5)])

    with Server(answer) as server:
        engine = ts.Engine(connect(protocol, server.url), [pay], retry=ts.Retry(attempts=1))
        assert list(engine.stream(EARLIER))[-1].final_result == "Done."
        assert engine.run(EARLIER).final_result == "Done."
        assert len(server.requests) == 3
        engine = engine.replace(model=connect(protocol, server.url))
        assert [run.final_result for run in asyncio.run(together())] == ["Done."] * 5


@pytest.mark.parametrize("is_cured", [True, False])
def test_a_grammar_that_thinking_tags_break_is_kept_if_llama_cpp_can_allow_for_them(is_cured):
    def llama_cpp(request):
        if "response_format" in request and not (is_cured and "reasoning_format" in request):
            return refusal("Failed to initialize samplers: std::exception")
        return reply("openai", "{}")(request)

    request = ts.Request([ts.Message("user", "Go")], format={"type": "object"})
    with Server(llama_cpp) as server:
        assert connect("openai", server.url).send(request).text == "{}"
    assert ("response_format" in server.requests[-1]) == is_cured


def test_a_refusal_that_stands_after_the_change_is_final():
    server = Server(lambda _: refusal("Use /v1/responses."))
    with server, pytest.raises(ts.ModelError, match="Use /v1/responses"):
        connect("openai", server.url).chat("Go")
    assert [each.path for each in server.received] == ["/v1/chat/completions", "/v1/responses"]


def test_options_follow_a_model_to_the_responses_api():
    options = {"reasoning_effort": "low", "max_completion_tokens": 99, "temperature": 1}
    with Server(newest_openai) as server:
        connect("openai", server.url, options=options).chat("Go", [pay])
    expected = {"reasoning": {"effort": "low"}, "max_output_tokens": 99, "temperature": 1}
    assert expected.items() <= server.requests[1].items()


@pytest.mark.parametrize("streamed", [False, True])
def test_the_responses_api_gets_its_reasoning_and_its_phase_back(streamed):
    script = [reply("responses", "Paying.", [("pay", {})], thinking="Hmm."), newest_openai]
    with Server(script) as server:
        engine = ts.Engine(connect("responses", server.url), [pay])
        list(engine.stream("Go")) if streamed else engine.run("Go")
    reasoning, said, call, result = server.requests[1]["input"][-4:]
    assert (reasoning["encrypted_content"], said["phase"]) == ("opaque", "commentary")
    assert call["call_id"] == result["call_id"] == "call_pay0"


@pytest.mark.parametrize(
    "ending",
    [
        {"type": "error", "code": "context_length_exceeded", "message": "No."},
        {
            "type": "response.failed",
            "response": {"error": {"code": "context_length_exceeded", "message": "No."}},
        },
    ],
)
def test_a_fault_in_a_stream_of_responses_is_judged_like_any_other(ending):
    with Server([stream(event(ending))]) as server:
        (answer,) = connect("responses", server.url).stream(ts.Request([ts.Message("user", "Go")]))
    assert answer.overflow


@pytest.mark.parametrize(("written", "stop"), [(15, "tool_use"), (16, "max_tokens")])
def test_a_response_that_fills_its_limit_is_cut_off_whatever_its_status(written, stop):
    call = {"type": "function_call", "name": "pay", "arguments": "{}"}
    response = {"status": "completed", "output": [call], "usage": {"output_tokens": written}}
    with Server([response]) as server:
        model = connect("responses", server.url, options={"max_tokens": 16})
        assert model.chat("Go", [pay]).stop_reason == stop


def test_a_call_that_groq_cannot_use_is_bad_output_and_the_model_is_told():
    failed = refusal("Failed to call a function.", code="tool_use_failed", failed_generation="{")
    with Server([failed, reply("openai", "Done.")]) as server:
        run = ts.Engine(connect("openai", server.url), [pay]).run("Go")
    assert (run.transitions[0].trigger, run.final_result) == ("malformed", "Done.")
    assert "Failed to call a function" in server.requests[1]["messages"][-1]["content"]


def test_geminis_overflow_is_known_inside_its_list():
    message = "The input token count (34000) exceeds the maximum number of tokens allowed (32768)."
    with Server([Response(400, [{"error": {"code": 400, "message": message}}])]) as server:
        assert connect("openai", server.url).chat("Go").overflow


def test_a_fault_of_the_servers_that_mentions_tool_calls_is_not_blamed_on_the_model():
    template = "Jinja Exception: roles must alternate except for tool calls and results."
    with Server([refusal("the tool call worker died", 500), refusal(template, 500)]) as server:
        model = connect("openai", server.url)
        assert model.chat("Go").stop_reason == "error"
        with pytest.raises(ts.ModelError, match="Jinja"):
            model.chat("Go")
