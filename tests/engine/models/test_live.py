"""One contract for all three protocols, against a real Ollama. It tests the wire, not the model."""

import asyncio
import json

import httpx
import pytest
from loopback import Server, say
from wires import PROTOCOLS, connect

import toolstate as ts

CITY = {
    "type": "object",
    "properties": {"city": {"enum": ["Paris", "Rome"]}},
    "required": ["city"],
}
every_protocol = pytest.mark.parametrize("protocol", PROTOCOLS)
every_way = pytest.mark.parametrize("way", ["send", "asend", "stream", "astream"])


@ts.tool(name="sky.weather", read_only=True)
def weather(city: str) -> str:
    """Get the weather in a city."""
    return f"sunny in {city}"


@pytest.fixture
def live(ollama_host, ollama_model):
    def live(protocol, tokens, name=ollama_model, stop=None):
        options = {"temperature": 0, "max_tokens": tokens}
        if protocol == "ollama":  # the other two get the default window, and a change reloads
            options = {"temperature": 0, "num_predict": tokens, "num_ctx": 4096}
        options["stop_sequences" if protocol == "anthropic" else "stop"] = stop
        return connect(protocol, ollama_host, name, options=options)

    return live


def ask(model, way, request):
    async def collect():
        return [each async for each in model.astream(request)]

    if way == "send":
        return model.send(request)
    if way == "asend":
        return asyncio.run(model.asend(request))
    *pieces, reply = model.stream(request) if way == "stream" else asyncio.run(collect())
    assert "".join(each.text for each in pieces if each.kind == "text") == reply.text
    return reply


def user(text):
    return [ts.Message("user", text)]


@every_protocol
@every_way
def test_a_whole_answer_ends_the_turn_and_a_cut_off_one_does_not(live, protocol, way):
    request = ts.Request(user("What is the capital of France?"))
    whole = ask(live(protocol, 20, stop=[" of"]), way, request)
    assert (whole.stop_reason, whole.text) == ("end_turn", "The capital")
    cut = ask(live(protocol, 2), way, request)
    assert (cut.stop_reason, cut.usage.output_tokens) == ("max_tokens", 2)
    assert cut.usage.input_tokens > 5


def calling_history():
    """So small a model calls a tool only by imitation."""
    history = []
    for city in ("Oslo", "Rome", "Lima"):
        call = {"function": {"name": "sky.weather", "arguments": {"city": city}}}
        history.append({"role": "user", "content": f"Weather in {city}?"})
        history.append({"role": "assistant", "tool_calls": [call]})
        history.append({"role": "tool", "content": "sunny"})
        history.append({"role": "assistant", "content": "It is sunny."})
    return [*history, {"role": "user", "content": "Weather in Paris?"}]


@every_protocol
@pytest.mark.parametrize("streamed", [False, True])
def test_a_call_runs_and_its_result_is_accepted(live, protocol, streamed):
    engine = ts.Engine(live(protocol, 40), [weather], limits=ts.Limits(max_iterations=2))
    prompt = calling_history()
    run = list(engine.stream(prompt))[-1] if streamed else engine.run(prompt)
    assert [each.trigger for each in run.transitions] == ["tool_use", "tools_finished", "end_turn"]
    assert run.execution_history[3].result == "sunny in Paris"
    assert not run.messages[-3].calls[0].recovered


@every_protocol
@every_way
def test_a_model_that_is_not_there_is_a_final_fault(live, protocol, way):
    with pytest.raises(ts.ModelError, match="no-such-model"):
        ask(live(protocol, 2, "no-such-model"), way, ts.Request(user("Hi")))


@pytest.mark.parametrize("protocol", ["ollama", "openai"])  # Ollama's /v1/messages has no format
def test_a_format_constrains_the_reply(live, protocol):
    reply = live(protocol, 30).send(ts.Request(user("Name a city as JSON."), format=CITY))
    assert json.loads(reply.text)["city"] in ("Paris", "Rome")


def test_the_server_describes_its_model(ollama_host, ollama_model):
    profile = ts.Ollama(ollama_model, host=ollama_host).describe()
    assert (profile.window, profile.native_tools) == (8192, True)


def test_the_server_reports_an_overflow_instead_of_dropping_messages(live):
    assert live("ollama", 2).send(ts.Request(user("word " * 5000))).overflow


def test_bounds_and_definitions_reach_the_prompt_that_the_server_renders(ollama_host, ollama_model):
    schema = {
        "type": "object",
        "$defs": {"Box": {"type": "object", "properties": {"depth": {"minimum": 17}}}},
        "properties": {"box": {"$ref": "#/$defs/Box"}},
    }
    with Server([say("Hi")]) as server:
        model = ts.Ollama(ollama_model, host=server.url, options={"num_ctx": 4096})
        model.chat("Hi", [{"name": "pack", "parameters": schema}])
    ours = server.requests[0] | {"_debug_render_only": True}
    raw = ours | {
        "tools": [{"type": "function", "function": {"name": "pack", "parameters": schema}}]
    }

    def rendered(body):
        response = httpx.post(f"{ollama_host}/api/chat", json=body, timeout=120, trust_env=False)
        return response.json()["_debug_info"]["rendered_template"]

    assert "at least 17" in rendered(ours)
    assert '"box":{}' in rendered(raw)
