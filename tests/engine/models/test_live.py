"""One contract for every protocol, on a real Ollama and llama.cpp. It tests wires, not a model."""

import asyncio
import json
from typing import Literal

import httpx
import pytest
from attrs import frozen
from loopback import Server, say
from wires import PROTOCOLS, connect

import toolstate as ts

CITY = {
    "type": "object",
    "properties": {"city": {"enum": ["Paris", "Rome"]}},
    "required": ["city"],
}
every_protocol = pytest.mark.parametrize("protocol", PROTOCOLS)
llama_cpps_protocols = pytest.mark.parametrize("protocol", ["openai", "responses", "anthropic"])
every_way = pytest.mark.parametrize("way", ["send", "asend", "stream", "astream"])


@ts.tool(name="sky.weather", read_only=True)
def weather(city: str) -> str:
    """Get the weather in a city."""
    return f"sunny in {city}"


@pytest.fixture
def live(ollama_host, ollama_model):
    def live(protocol, tokens, name=ollama_model):
        options = {"temperature": 0, "max_tokens": tokens}
        if protocol == "ollama":  # the others get the default window, and a change reloads
            options = {"temperature": 0, "num_predict": tokens, "num_ctx": 4096}
        return connect(protocol, ollama_host, name, options=options)

    return live


@pytest.fixture
def llama_cpp(llama_cpp_url):
    return lambda protocol, tokens: connect(
        protocol, llama_cpp_url, options={"temperature": 0, "max_tokens": tokens}
    )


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


def check_endings(server, protocol, way):
    example = [*user("Say yes."), ts.Message("assistant", "Yes.")]
    whole = ask(server(protocol, 20), way, ts.Request([*example, *example, *user("Say yes.")]))
    assert (whole.stop_reason, whole.text) == ("end_turn", "Yes.")
    limit = 16 if protocol == "responses" else 2  # it allows no less
    cut = ask(server(protocol, limit), way, ts.Request(user("Tell a long story.")))
    assert (cut.stop_reason, cut.usage.output_tokens) == ("max_tokens", limit)
    assert cut.usage.input_tokens > 5


@every_protocol
@every_way
def test_a_whole_answer_ends_the_turn_and_a_cut_off_one_does_not(live, protocol, way):
    check_endings(live, protocol, way)


@llama_cpps_protocols
@pytest.mark.parametrize("way", ["send", "stream"])
def test_llama_cpp_tells_a_whole_answer_from_a_cut_off_one(llama_cpp, protocol, way):
    check_endings(llama_cpp, protocol, way)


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


def check_a_call(model, streamed):
    engine = ts.Engine(model, [weather], limits=ts.Limits(max_iterations=2))
    prompt = calling_history()
    run = list(engine.stream(prompt))[-1] if streamed else engine.run(prompt)
    assert [each.trigger for each in run.transitions] == ["tool_use", "tools_finished", "end_turn"]
    assert run.execution_history[3].result == "sunny in Paris"
    assert not run.messages[-3].calls[0].recovered


@every_protocol
@pytest.mark.parametrize("streamed", [False, True])
def test_a_call_runs_and_its_result_is_accepted(live, protocol, streamed):
    check_a_call(live(protocol, 40), streamed)


@llama_cpps_protocols
@pytest.mark.parametrize("streamed", [False, True])
def test_a_call_of_llama_cpps_runs_and_its_result_is_accepted(llama_cpp, protocol, streamed):
    check_a_call(llama_cpp(protocol, 40), streamed)


@every_protocol
@every_way
def test_a_model_that_is_not_there_is_a_final_fault(live, protocol, way):
    with pytest.raises(ts.ModelError, match="no-such-model"):
        ask(live(protocol, 2, "no-such-model"), way, ts.Request(user("Hi")))


@pytest.mark.parametrize("protocol", ["ollama", "openai", "responses"])  # /v1/messages has none
def test_a_format_constrains_the_reply(live, protocol):
    reply = live(protocol, 30).send(ts.Request(user("Name a city as JSON."), format=CITY))
    assert json.loads(reply.text)["city"] in ("Paris", "Rome")


def test_llama_cpp_gives_a_typed_answer(llama_cpp):
    @frozen
    class Trip:
        city: Literal["Paris", "Rome"]

    run = ts.Engine(llama_cpp("openai", 30), output=Trip).run("Name a city.")
    assert run.output in (Trip("Paris"), Trip("Rome"))


@llama_cpps_protocols
@pytest.mark.parametrize("way", ["send", "stream"])
def test_llama_cpps_overflow_is_known(llama_cpp, protocol, way):
    assert ask(llama_cpp(protocol, 2), way, ts.Request(user("word " * 2000))).overflow


def test_a_conversation_that_overflows_llama_cpp_is_shortened_and_answered(llama_cpp):
    long = [*user("word " * 1100), ts.Message("assistant", "Yes.")]
    short = [*user("Say yes."), ts.Message("assistant", "Yes.")]
    run = ts.Engine(llama_cpp("openai", 20)).run([*long, *short, *short, *user("Say yes.")])
    assert (run.transitions[0].trigger, run.state) == ("error", "done")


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
