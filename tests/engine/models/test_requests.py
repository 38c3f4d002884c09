"""Whatever the engine asks, a strict server takes it: see tests/server_rules.py."""

import json

import httpx
import pytest
from conversations import ADD, BASE64, KINDS, add, converse, with_an_image
from hypothesis import given, settings
from hypothesis import strategies as st
from loopback import Response, Server
from wires import PROTOCOLS, connect, reply

import toolstate as ts

every_protocol = pytest.mark.parametrize("protocol", PROTOCOLS)


def two_results():
    """A question, a reply with two calls, and their results."""
    script = [[ts.call("add", {"a": 1, "b": n}) for n in range(2)], "Done."]
    return ts.Engine(ts.Scripted(script), [add]).run("Go").messages[:4]


@every_protocol
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_request_is_taken(protocol, kind):
    run, _ = converse(kind, protocol)
    assert (run.state, run.final_result) == ("done", '{"total": 3}')


@pytest.fixture
def verdict(strict_llama_cpp_url):
    """What llama.cpp says to a request, once Mistral's template has rendered or refused it.

    A tool that outgrows the context is added, so that the model need not run.
    """

    def verdict(path, body):
        schema = {"type": "object", "properties": {}}
        tool = {"name": "pad", "description": "word " * 300}
        tool = {
            "/v1/chat/completions": {"type": "function", "function": tool | {"parameters": schema}},
            "/v1/responses": tool | {"type": "function", "parameters": schema},
            "/v1/messages": tool | {"input_schema": schema},
        }[path]
        for item in body.get("input", ()):
            if "summary" in item:  # the stand-in wrote it, and llama.cpp writes its own thus
                item["content"] = [{"type": "reasoning_text", "text": "Hmm."}]
        body = body | {"tools": [*body.get("tools", ()), tool]}
        return client.post(path, json=body).json()["error"]["message"]

    with httpx.Client(base_url=strict_llama_cpp_url, timeout=120, trust_env=False) as client:
        yield verdict


@pytest.mark.parametrize("protocol", ["openai", "responses", "anthropic"])
@pytest.mark.parametrize("kind", KINDS)
def test_mistrals_template_renders_every_kind_of_request(verdict, protocol, kind):
    _, received = converse(kind, protocol)
    for each in received:
        assert "exceeds the available context" in verdict(each.path, each.body)


def test_that_template_does_refuse_a_note_straight_after_a_result(verdict):
    _, (_, last) = converse("no more tools", "openai")
    del last.body["messages"][-2]
    assert "roles must alternate" in verdict(last.path, last.body)


@every_protocol
def test_any_sequence_of_messages_alternates_and_loses_no_words(protocol):
    _, asked, first, second = two_results()
    rounds = {"calls": [asked, first, second], "images": [asked, with_an_image(first), second]}
    kinds = st.sampled_from(["system", "user", "assistant", "empty", *rounds])

    @settings(max_examples=60, deadline=None, derandomize=True, database=None)
    @given(st.lists(kinds, max_size=8))
    def check(sequence):
        messages = []
        for at, kind in enumerate([*sequence, "user"]):
            plain = ts.Message("assistant", " ") if kind == "empty" else ts.Message(kind, f"<{at}>")
            messages += rounds.get(kind, [plain])
        assert model.send(ts.Request(messages)).text == "Hi"
        sent = json.dumps(server.requests[-1])
        assert all(each.text.strip() in sent for each in messages)
        assert sent.count(BASE64) == sequence.count("images")

    with Server(reply(protocol, "Hi")) as server, connect(protocol, server.url) as model:
        check()


def thinking_in(request):
    blocks = [block for each in request.body["messages"] for block in each["content"]]
    return sum(block["type"] == "thinking" for block in blocks)


def test_anthropic_loses_only_the_thinking_that_came_after_a_note():
    _, received = converse("a retry after a result", "anthropic")
    assert list(map(thinking_in, received)) == [0, 1, 1, 1]


def test_anthropic_keeps_the_thinking_of_the_present_phase_alone():
    _, received = converse("a phase after a call", "anthropic")
    assert list(map(thinking_in, received)) == [0, 1, 0, 1]


def test_anthropic_gets_the_thinking_that_came_after_a_change_even_after_a_restart(tmp_path):
    calls, done = reply("anthropic", calls=ADD, thinking="Hmm."), reply("anthropic", "Done.")
    journal = tmp_path / "run.jsonl"
    with Server([calls, done, calls, done, done]) as server:
        ts.Engine(connect("anthropic", server.url), [add]).run("Go", journal=journal)
        for _ in range(2):
            engine = ts.Engine(connect("anthropic", server.url), [add], system="Be kind.")
            engine.resume(journal, "Again")
    assert list(map(thinking_in, server.received)) == [0, 1, 0, 1, 1]


def test_anthropic_gets_a_tools_image_inside_its_result():
    *start, last = two_results()
    with Server(reply("anthropic", "Hi")) as server:
        connect("anthropic", server.url).send(ts.Request([*start, with_an_image(last)]))
    text, image = server.requests[0]["messages"][-1]["content"][1]["content"]
    assert (text["text"], image["source"]["data"]) == (last.content, BASE64)


@every_protocol
def test_a_model_without_sight_is_told_of_a_tools_image_and_refuses_the_users_own(protocol):
    def blind(request):
        if BASE64 in json.dumps(request):
            return Response(500, {"error": {"message": "image input is not supported"}})
        return reply(protocol, "Hi")(request)

    *start, last = two_results()
    with Server(blind) as server:
        model = connect(protocol, server.url)
        assert model.send(ts.Request([*start, with_an_image(last)])).text == "Hi"
        assert "cannot be shown" in json.dumps(server.requests[1])
        with pytest.raises(ts.ModelError, match="image input"):
            model.chat(["Look", *with_an_image(last).result.images])


def test_a_tools_images_count_against_the_window_and_are_the_first_to_go():
    question, asked, first, second = two_results()
    history = [question, asked, with_an_image(first), second] * 4
    with Server(reply("openai", "Hi")) as server:
        ts.Engine(connect("openai", server.url, window=3000), [add]).run(history)
    sent = json.dumps(server.requests)
    assert 0 < sent.count(BASE64) < 4 and "Images are left out" in sent


@every_protocol
def test_alternatives_at_the_top_and_arrays_without_items_are_sent_plainly_and_enforced(protocol):
    by_id = {"properties": {"id": {"type": "integer"}}, "required": ["id", "tags"]}
    by_name = {"properties": {"name": {"type": "string"}}, "required": ["name", "tags"]}
    schema = {
        "type": "object",
        "properties": {"tags": {"type": ["array", "null"]}},
        "patternProperties": {"^x": {"type": "array"}},
        "oneOf": [by_id, {"$ref": "#/$defs/by_name"}],
        "not": {"required": ["force"]},
        "$defs": {"by_name": by_name},
    }
    tool = ts.Tool("find", "Find.", schema, lambda **_: "found", read_only=True)
    asked = [("find", {"tags": []}), ("find", {"tags": [1], "name": "Ada"})]
    with Server([reply(protocol, calls=asked), reply(protocol, "Done.")]) as server:
        run = ts.Engine(connect(protocol, server.url), [tool]).run("Go")
    assert [each.success for each in run.execution_history] == [False, True]
    (sent,) = server.requests[0]["tools"]
    sent = sent.get("input_schema") or sent.get("function", sent)["parameters"]
    assert (sent["properties"].keys(), sent["required"]) == ({"id", "name", "tags"}, ["tags"])
    assert sent["description"] == "(give id, tags; or name, tags)"
    assert "items" not in json.dumps(tool.parameters)


def test_the_spellings_of_older_dialects_are_sent_in_todays():
    fields = {
        "note": {"type": "string", "nullable": True},
        "count": {"type": "integer", "minimum": 0, "exclusiveMinimum": True},
    }
    tool = ts.Tool("keep", "Keep.", {"type": "object", "properties": fields}, lambda **_: None)
    with Server([reply("openai", "Hi")]) as server:
        connect("openai", server.url).chat("Go", [tool])
    sent = server.requests[0]["tools"][0]["function"]["parameters"]["properties"]
    assert '"null"' in json.dumps(sent["note"]) and "nullable" not in sent["note"]
    assert sent["count"]["description"] == "(above 0)"
