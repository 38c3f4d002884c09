"""A server's grammar lets every right value through. These ask a real Ollama and llama.cpp."""

import json
import re
from typing import Any, Literal

import httpx
import pytest
from attrs import frozen
from loopback import Server, say
from wires import PROTOCOLS, connect, reply

import toolstate as ts

EXAMPLE = [ts.Message("user", "The capital of France?"), ts.Message("assistant", '["Paris"]')]


@pytest.fixture(params=["Ollama", "llama.cpp"])
def model(request, ollama_host, ollama_model, llama_cpp_url):
    if request.param == "Ollama":
        options = {"temperature": 0, "num_predict": 40, "num_ctx": 4096}
        return connect("ollama", ollama_host, ollama_model, options=options)
    return connect("openai", llama_cpp_url, options={"temperature": 0, "max_tokens": 40})


def test_a_tuple_holds_its_own_types(model):
    pair = ts.Engine(model, output=tuple[bool, bool]).run("Give a pair.").output
    assert list(map(type, pair)) == [bool, bool]


def test_a_value_of_any_type_can_be_text(model):
    request = ts.Request([*EXAMPLE * 3, EXAMPLE[0]], format={"type": "array", "items": {}})
    assert json.loads(model.send(request).text) == ["Paris"]


@pytest.mark.parametrize("pattern", [r"^\d{5}$", r"^[\dA-F]{2}\.(\w|-)$"])
def test_a_pattern_with_short_classes_binds_the_answer(model, pattern):
    request = ts.Request(EXAMPLE[:1], format={"type": "string", "pattern": pattern})
    assert re.fullmatch(pattern, json.loads(model.send(request).text))


@pytest.mark.parametrize("protocol", ["ollama", "openai"])
@pytest.mark.parametrize(
    "bound",
    [{"pattern": each} for each in ("abc", r"^\s+$", r"^(?=a)\w$", "^a.*$", "^a+?$", "^a{3000}$")]
    + [{"maxLength": 5000}],
)
def test_a_bound_that_llama_cpp_cannot_compile_is_not_sent(protocol, bound):
    with Server([reply(protocol, "Hi")]) as server:
        request = ts.Request(EXAMPLE[:1], format={"type": "string", **bound})
        connect(protocol, server.url).send(request)
    assert '{"type": "string"}' in json.dumps(server.requests[0])


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_no_parameter_is_sent_without_a_type(protocol):
    def keep(value, values: list[Any], named: dict[str, Any]):
        """Keep values."""

    with Server([reply(protocol, "Hi")]) as server:
        connect(protocol, server.url).chat("Go", [keep])
    (tool,) = server.requests[0]["tools"]
    fields = (tool.get("input_schema") or tool.get("function", tool)["parameters"])["properties"]
    assert "string" in fields["value"]["type"] and "{}" not in json.dumps(fields)


def test_optional_fields_keep_their_order_when_ollama_sorts_keys(ollama_host, ollama_model):
    @frozen
    class Contact:
        name: Literal["Ada"]
        phone: Literal["1"] | None = None
        email: Literal["a"] | None = None

    whole = '{"name": "Ada", "phone": "1", "email": "a"}'
    example = [ts.Message("user", "Who?"), ts.Message("assistant", whole)]
    options = {"temperature": 0, "num_predict": 40, "num_ctx": 4096}
    with Server([say(whole)]) as server:
        model = ts.Ollama(ollama_model, host=server.url, options=options)
        ts.Engine(model, output=Contact).run([*example * 3, example[0]])
    # Ollama sorts the keys from 0.30 on. Sorting them here shows the same on any version.
    body = json.dumps(server.requests[0], sort_keys=True)
    answer = httpx.post(f"{ollama_host}/api/chat", content=body, timeout=120, trust_env=False)
    assert json.loads(answer.json()["message"]["content"]) == json.loads(whole)
