"""Refusals in the words of real servers, each played by a stand-in that enforces the rule."""

import base64
import json
import re
import struct
from typing import Any

import pytest
from attrs import frozen
from conversations import add
from loopback import Response, Server, stream
from wires import PROTOCOLS, chunks_of, connect, event, reply

import toolstate as ts

every_protocol = pytest.mark.parametrize("protocol", PROTOCOLS)
ONCE = ts.Retry(attempts=1)
HELLO = [ts.Message("user", "Hello")]


@frozen
class Town:
    name: str


def refusal(message, status=400):
    return Response(status, {"error": {"message": message}})


def has_format(request):
    return bool(request.keys() & {"format", "response_format", "text", "output_config"})


@every_protocol
@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(
    "refused",
    [
        refusal("This response_format type is unavailable now"),
        refusal("response_format.type `json_schema` is unavailable now", 422),
        refusal("Unable to generate parser for this template. JSON schema conversion failed"),
        refusal("Failed to initialize samplers: failed to parse grammar", 500),
        refusal("invalid JSON schema in format", 500),
        refusal("Schemas contains too many parameters with union types (limit: 16)"),
    ],
)
def test_a_refused_format_is_left_out_and_the_answer_is_still_checked(protocol, streamed, refused):
    answers = iter(['{"name": "Oslo"}', '{"town": 1}', '{"name": "Rome"}'])

    def answer(request):
        return refused if has_format(request) else reply(protocol, next(answers))(request)

    with Server(answer) as server:
        engine = ts.Engine(connect(protocol, server.url), output=Town)
        runs = [list(engine.stream("Go"))[-1] if streamed else engine.run("Go") for _ in "ab"]
    assert [run.output for run in runs] == [Town("Oslo"), Town("Rome")]
    assert list(map(has_format, server.requests)) == [True, False, False, False]
    assert len(runs[0].transitions) == 1


def test_a_refused_schema_is_told_in_words_and_other_schemas_are_still_sent():
    def answer(request):
        if "boolean" in json.dumps(request.get("response_format")):
            return refusal("Too complex.")
        return reply("openai", "1")(request)

    with Server(answer) as server:
        model = connect("openai", server.url)
        for kind in "boolean", "integer":
            model.send(ts.Request(HELLO, format={"type": kind}))
    assert list(map(has_format, server.requests)) == [True, False, True]
    assert '{"type": "boolean"}' in server.requests[1]["messages"][0]["content"]


def test_a_format_is_not_blamed_for_a_refusal_that_stands_without_it():
    with Server([refusal("No credit."), refusal("No credit."), reply("openai", "1")]) as server:
        engine = ts.Engine(connect("openai", server.url), output=int)
        with pytest.raises(ts.ModelError, match="No credit"):
            engine.run("Go")
        engine.run("Go")
    assert list(map(has_format, server.requests)) == [True, False, True]


def test_a_stream_that_has_shown_text_is_not_sent_again_behind_the_engines_back():
    broken = stream(*chunks_of("openai", "12"), event({"error": {"message": "bad grammar"}}))
    with Server([broken]) as server:
        request = ts.Request(HELLO, format={"type": "integer"})
        *_, answer = connect("openai", server.url).stream(request)
    assert (answer.stop_reason, len(server.requests)) == ("error", 1)


@every_protocol
def test_llama_cpps_full_cache_is_waited_out_and_nothing_is_shortened(protocol):
    with Server([refusal("Context size has been exceeded.", 500), reply(protocol, "Hi")]) as server:
        run = ts.Engine(connect(protocol, server.url), retry=ts.Retry(base_delay=0)).run("Go")
    assert run.final_result == "Hi" and server.requests[0] == server.requests[1]


@pytest.mark.parametrize(
    "error",
    [
        "The model produced output that does not match the expected peg-native format",
        "Failed to parse input at pos 22: Is it too long for the context?",
        "tool 'sum' not found",
        "tool 'exceeds_context' not found",
        "empty function name",
        "mismatched arg_key and arg_value counts: 2 keys, 1 values",
    ],
)
def test_a_500_for_a_bad_call_is_no_outage_and_the_model_is_told(error):
    with Server(lambda _: refusal(error, 500)) as server:
        run = ts.Engine(connect("openai", server.url), [add]).run("Go")
    assert run.exhausted_reason == "bad_replies"
    assert error in server.requests[1]["messages"][-1]["content"]


@pytest.mark.parametrize(
    ("status", "error", "overflow"),
    [
        (429, "Request too large for gpt-4o on tokens per min (TPM): Limit 30000", True),
        (429, "Rate limit reached for gpt-4o on tokens per min (TPM): Limit 30000", False),
        (400, "Cannot truncate prompt with n_keep (4270) >= n_ctx (4096)", True),
        (400, "This model's maximum prompt length is 131072 but the request contains more", True),
    ],
)
def test_each_vendors_overflow_is_known(status, error, overflow):
    with Server([refusal(error, status)]) as server:
        assert connect("openai", server.url).chat("Go").overflow == overflow


def png(width, height, weight=0):
    header = struct.pack(">I4sII5BI", 13, b"IHDR", width, height, 8, 2, 0, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + header + bytes(weight)


def images_in(request):
    found = re.findall(r"iVBOR[\w+/=]+", json.dumps(request))
    return [(*struct.unpack(">II", base64.b64decode(each)[16:24]), len(each)) for each in found]


def with_anthropics_limits(protocol, script):
    script = iter(script)

    def answer(request):
        images = images_in(request)
        for width, height, size in images:
            if max(width, height) > (2000 if len(images) > 20 else 8000):
                return refusal("At least one of the image dimensions exceed max allowed size")
            if size > 5 * 2**20:
                return refusal(f"image exceeds 5 MB maximum: {size} bytes > 5242880 bytes")
        return next(script)(request)

    return Server(answer)


@pytest.mark.parametrize("protocol", ["anthropic", "openai"])
@pytest.mark.parametrize(
    ("large", "small"), [((1440, 8570), 1), ((2001, 9), 20), ((9, 9, 4_000_000), 1)]
)
def test_a_tools_image_that_is_too_large_is_left_out_and_the_others_stay(protocol, large, small):
    def capture(page: int) -> Any:
        return ts.image(png(800, page) if page else png(*large))

    asked = [("capture", {"page": page}) for page in range(small + 1)]
    script = [reply(protocol, calls=asked), reply(protocol, "Done.")]
    with with_anthropics_limits(protocol, script) as server:
        run = ts.Engine(connect(protocol, server.url), [capture], retry=ONCE).run("Go")
    assert run.final_result == "Done." and "too large" in json.dumps(server.requests[-1])
    assert [width for width, *_ in images_in(server.requests[-1])] == [800] * small


def test_the_user_is_told_that_their_own_image_is_too_large_and_can_go_on():
    with with_anthropics_limits("anthropic", [reply("anthropic", "Hi")]) as server:
        engine = ts.Engine(connect("anthropic", server.url))
        with pytest.raises(ts.ModelError, match="image dimensions") as caught:
            engine.run(["Look", ts.image(png(9000, 9))])
        history = [*caught.value.run.messages, ts.Message("user", "Never mind")]
        assert engine.run(history).final_result == "Hi"


@pytest.mark.parametrize("protocol", ["anthropic", "openai"])
def test_parameters_with_forbidden_names_travel_under_others_and_arrive_as_declared(protocol):
    inner = {"type": "object", "properties": {"ids[]": {"type": "string"}}}
    fields = {"año": {"type": "string"}, "a_o": {"type": "string"}, "$filter": inner}
    schema = {"type": "object", "properties": fields, "required": list(fields)}
    tool = ts.Tool("find", "Find.", schema, lambda **given: given)

    def answer(request):
        sent = request["tools"][0]
        sent = sent.get("input_schema") or sent["function"]["parameters"]
        year, plain, filter = sent["required"]
        (ids,) = sent["properties"][filter]["properties"]
        if not re.fullmatch(r"[\w.-]+", year + plain + filter + ids, re.ASCII):
            return refusal("input_schema.properties: Property keys should match pattern")
        if "success" in json.dumps(request["messages"][-1]):
            assert year in json.dumps(request["messages"][-2])
            return reply(protocol, "Done.")(request)
        assert "año" in sent["properties"][year]["description"]
        return reply(protocol, calls=[("find", {year: "1", plain: "2", filter: {ids: "3"}})])(
            request
        )

    with Server(answer) as server:
        run = ts.Engine(connect(protocol, server.url), [tool], retry=ONCE).run("Go")
    assert run.execution_history[0].result == {"año": "1", "a_o": "2", "$filter": {"ids[]": "3"}}
    assert (run.final_result, len(server.requests)) == ("Done.", 3)


@pytest.mark.parametrize("protocol", ["anthropic", "openai"])
@pytest.mark.parametrize(
    "error",
    [
        "The toolConfig field must be defined when using toolUse and toolResult content blocks.",
        "Bedrock doesn't support tool calling without `tools=` param specified.",
    ],
)
def test_a_last_phase_without_tools_gets_earlier_calls_in_words(protocol, error):
    def answer(request):
        if "tools" in request:
            return reply(protocol, calls=[("add", {"a": 40, "b": 2})])(request)
        if re.search("tool_use|tool_calls", json.dumps(request)):
            return refusal(error)
        return reply(protocol, "Done.")(request)

    phases = [ts.Phase("work", tools=[add]), ts.Phase("report", "Be kind.")]
    workflow = ts.Workflow(phases=phases, moves=[ts.Move("work", "report", after="add")])
    with Server(answer) as server:
        run = ts.Engine(connect(protocol, server.url), workflow=workflow, retry=ONCE).run("Go")
    last = json.dumps(server.requests[-1])
    assert run.final_result == "Done." and "returned 42" in last and "Be kind." in last


@every_protocol
@pytest.mark.parametrize(
    ("spelling", "runs"),
    [
        ("{}<|channel|>commentary", True),
        ("functions.{}<|channel|>commentary <|constrain|>json", True),
        ("{}</arg_value>", True),
        ("<tool_call>{}\n", True),
        ("[TOOL_CALLS]{}[ARGS]", True),
        ("<|tool_call_begin|>functions.{}:0", True),
        ("{}<arg_key>cents</arg_key><arg_value>5", False),
        ("other<|channel|>{}", False),
    ],
)
def test_special_tokens_are_taken_off_a_calls_name_unless_more_came_with_them(
    protocol, spelling, runs
):
    @ts.tool(name="bank.pay")
    def pay(cents: int = 100) -> int:
        return cents

    name = spelling.format("bank.pay" if protocol == "ollama" else "bank_pay")
    with Server([reply(protocol, calls=[(name, {})]), reply(protocol, "Done.")]) as server:
        (entry,) = ts.Engine(connect(protocol, server.url), [pay]).run("Go").execution_history
    assert (entry.success, entry.tool == "bank.pay") == (runs, runs)


def temperatures_of_a_form(protocol, *, refuses=False, **options):
    def book(place: str) -> None: ...

    def temperature(request):
        return request.get("options", request).get("temperature")

    def answer(request):
        if refuses and temperature(request) is not None:
            return refusal("Unsupported value: 'temperature' does not support 0 with this model.")
        assert has_format(request)
        return reply(protocol, '{"given": [{"copy": "Lotus", "field": "place"}]}')(request)

    with Server(answer) as server:
        model = connect(protocol, server.url, **options)
        run = ts.Engine(model, workflow=ts.Workflow([ts.Form(book)])).run("Lotus")
    assert run.form.values == {"place": "Lotus"}
    return list(map(temperature, server.requests))


@every_protocol
def test_a_narrow_question_is_not_sampled_unless_the_user_or_the_server_says_so(protocol):
    assert temperatures_of_a_form(protocol) == [0]
    assert temperatures_of_a_form(protocol, options={"temperature": 0.3}) == [0.3]
    assert temperatures_of_a_form(protocol, refuses=True) == [0, None]
