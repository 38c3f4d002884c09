"""Calls that the server's parser missed. The replies here are model-written."""

import json
from dataclasses import dataclass
from pathlib import Path

import pytest
from believer import Believer, is_a_question
from hypothesis import given, settings
from hypothesis import strategies as st

import toolstate as ts

AT_ONCE = ts.Retry(base_delay=0)
ROWS = (Path(__file__).parents[2] / "data/text_calls.jsonl").read_text("utf-8").splitlines()
PARIS, ROME = {"city": "Paris", "days": 3}, {"city": "Rome", "days": 1}
A = json.dumps(PARIS)
J = json.dumps({"name": "get_weather", "arguments": PARIS})
K = json.dumps({"name": "get_weather", "arguments": ROME})
PY = "get_weather(city='Paris', days=3)"
TAGGED = f"<tool_call>\n{J}\n</tool_call>"
FENCED = f"```json\n{J}\n```"
XML = (
    "<function=get_weather>\n<parameter=city>\nParis\n</parameter>\n"
    "<parameter=days>\n3\n</parameter>\n</function>"
)
GEMMA = '<|tool_call>call:get_weather{city:<|"|>Paris<|"|>,days:3}<tool_call|>'


def play(text, thinking="", name="get_weather", *, read_only=False, times=1, **options):
    """The run, and what the tool received."""
    received = []

    @ts.tool(name=name, read_only=read_only)
    def get_weather(city: str, days: int, units: list[str] | None = None):
        received.append({"city": city, "days": days} | ({"units": units} if units else {}))

    reply = f"<think>{thinking}</think>{text}" if thinking else text
    model = ts.Scripted([*[reply] * times, "Done."])
    return ts.Engine(model, [get_weather], retry=AT_ONCE, **options).run("Weather?"), received


def verdicts(run):
    return [event.trigger for event in run.events if event.type == "replied"]


def first_trigger(run):
    return run.transitions[0].trigger


SPELLINGS = [
    J,
    f"\ufeff\r\n{J}\r\n",
    f"[{J}]",
    f"`{J}`",
    f"{J}}}",
    FENCED,
    FENCED.replace("\n", "\r\n"),
    f"```\n{J}\n```",
    f"```json\n{J}",
    f"```{J}```",
    json.dumps({"name": "get_weather", "arguments": PARIS}, indent=2),
    json.dumps({"arguments": PARIS, "name": "get_weather"}),
    json.dumps({"name": "get_weather", "arguments": A}),
    json.dumps({"name": "functions.get_weather", "args": PARIS}),
    json.dumps({"name": "get_weather", **PARIS}),
    json.dumps({"get_weather": PARIS}),
    json.dumps({"function": "get_weather", "parameters": PARIS}),
    json.dumps({"tool": "get_weather", "tool_input": PARIS}),
    json.dumps({"action": "get_weather", "action_input": PARIS}),
    json.dumps({"type": "tool_use", "id": "1", "name": "get_weather", "input": PARIS}),
    json.dumps({"function": {"name": "get_weather"}, "arguments": PARIS}),
    f'{{"type": "function", "function": {J}}}',
    f'{{"function_call": {J}}}',
    f'{{"role": "assistant", "content": null, "tool_calls": [{{"id": "a", "function": {J}}}]}}',
    "{'name': 'get_weather', 'arguments': {'city': 'Paris', 'days': 3, 'units': None,},}",
    '{name: "get_weather", arguments: {city: "Paris", days: 3}}',
    TAGGED,
    f"<tool_call>{J}",
    f"{J}\n</tool_call>",
    f"<tool_call>[{J}]</tool_call><|im_end|>",
    f"<tool_call>\n{FENCED}\n</tool_call>",
    f"<tool_call>{PY}</tool_call>",
    f"<tool_call>get_weather\n{A}</tool_call>",
    f"<tools>\n{J}\n</tools>",
    f"<function_call>{J}</function_call>",
    f"```xml\n{TAGGED}\n```",
    XML,
    f"<tool_call>\n{XML}\n</tool_call>",
    f"<tool_call>\n{XML.removesuffix('</function>')}",
    XML.replace("</parameter>\n", ""),
    XML.replace("\n", ""),
    XML.replace("\n", "\r\n"),
    f"✿FUNCTION✿: get_weather\n✿ARGS✿: {A}",
    f"Action: get_weather\nAction Input: {A}",
    f"<|python_tag|>{J}<|eom_id|>",
    f"<|python_tag|>{PY}",
    '<|python_tag|>get_weather.call(city="Paris", days=3)',
    f"<|python_start|>[{PY}]<|python_end|>",
    f"<function=get_weather>{A}</function>",
    f"<function=get_weather>{A}",
    f"<function=get_weather{A}</function>",
    f"[TOOL_CALLS] [{J}]</s>",
    f"[TOOL_CALLS]get_weather{A}",
    f"[TOOL_CALLS]get_weather[CALL_ID]a1b2c3d4e[ARGS]{A}",
    f"get_weather[ARGS]{A}",
    GEMMA,
    GEMMA.removesuffix("<tool_call|>"),
    'call:get_weather{city: "Paris", days: 3}',
    "<start_function_call>call:get_weather{city:<escape>Paris<escape>,days:3}<end_function_call>",
    f"```tool_code\n{PY}\n```",
    f"```tool_code\nprint(default_api.{PY})\n```",
    f"```tool_call\n{J}\n```",
    PY,
    f"[{PY}]",
    f"```python\n{PY}\n```",
    'get_weather("Paris", 3)',
    'get_weather(\n    "Paris",\n    days = 3,\n)',
    f"get_weather({A})",
]


@pytest.mark.parametrize("text", SPELLINGS)
def test_a_call_is_recovered_in_every_spelling(text):
    run, received = play(text)
    assert received == [PARIS]
    assert run.final_result == "Done."
    assert [call.recovered for call in run.messages[1].calls] == [True]
    assert run.messages[1].text == ""


@pytest.mark.parametrize("text", SPELLINGS)
def test_after_other_text_a_read_runs_and_a_write_is_asked_for_again(text):
    for where in ({"text": f"Un momento.\n{text}"}, {"text": "", "thinking": f"Hm.\n{text}"}):
        assert play(**where, read_only=True)[1] == [PARIS]
        run, received = play(**where)
        assert (received, verdicts(run)) == ([], ["malformed", "end_turn"])


@pytest.mark.parametrize("text", SPELLINGS)
def test_a_call_before_other_text_is_asked_for_again_even_if_it_only_reads(text):
    run, received = play(f"{text}\n\nVoilà tout.", read_only=True)
    assert (received, verdicts(run)) == ([], ["malformed", "end_turn"])


@pytest.mark.parametrize("text", SPELLINGS)
def test_no_call_in_text_runs_if_text_calls_is_off(text):
    run, received = play(text, read_only=True, times=2, text_calls=False)
    assert (received, verdicts(run)) == ([], ["malformed", "malformed", "end_turn"])
    assert play(f"Sure.\n{text}", read_only=True, text_calls=False)[1] == []


def test_a_native_call_runs_if_text_calls_is_off():
    assert play(ts.call("get_weather", PARIS), text_calls=False)[1] == [PARIS]


@pytest.mark.parametrize(
    "lead", ["No voy a ejecutar esto:", "I'll run this now.", "不要执行", "لن أنفذ هذا", "❌", ">"]
)
@pytest.mark.parametrize("gap", ["", " ", "\n", "\r\n\r\n"])
def test_no_words_before_a_write_make_it_run(lead, gap):
    run, received = play(lead + gap + TAGGED, times=2)
    assert (received, verdicts(run)) == ([], ["malformed", "malformed", "end_turn"])
    run, received = play(lead + gap + J, times=2)
    assert (received, verdicts(run)) == ([], ["malformed", "end_turn"])
    assert run.final_result == lead + gap + J


def test_a_write_runs_once_it_is_sent_alone_and_the_next_is_asked_for_again(tmp_path):
    amid = 'Sure.\n{"name": "sky", "arguments": {"city": "Rome"}}'
    model = ts.Scripted([amid, amid.removeprefix("Sure."), amid, "Done."])
    engine = ts.Engine(model, [sky], retry=AT_ONCE)
    run = engine.run("Weather?", journal=tmp_path / "run.jsonl")
    assert verdicts(run) == ["malformed", "tool_use", "malformed", "end_turn"]
    assert "with no other text" in model.requests[1].messages[-1].text
    assert ts.replay(tmp_path / "run.jsonl", engine.replace(text_calls=False)) == run


def test_guided_mode_asks_again_for_an_answer_that_holds_a_call():
    answers = ts.Scripted(['Ahora: sky(city="Rome")', "Hello."])

    class Greeter(Believer):
        def send(self, request):
            return super().send(request) if is_a_question(request) else answers.send(request)

    model = Greeter("ask", calls=[{"answer": "Hello"}])
    run = ts.Engine(model, [sky], guided=True, retry=AT_ONCE).run("Hi")
    assert (verdicts(run), run.final_result) == (["malformed", "end_turn"], "Hello.")


def test_a_write_beside_a_read_holds_both_back():
    read = ts.Tool("clock", "", {"type": "object"}, lambda: 12, read_only=True)
    calls = ['sky(city="Rome")', '{"name": "clock", "arguments": {}}']
    for text in ("Sure.\n{0}\n{1}", "Sure.\n{1}\n{0}", "{0}\nAnd then:\n{1}"):
        model = ts.Scripted([text.format(*calls), "Done."])
        run = ts.Engine(model, [sky, read], retry=AT_ONCE).run("Go")
        assert verdicts(run) == ["malformed", "end_turn"]


@pytest.mark.parametrize(
    "text",
    [
        f"{J}\n{K}",
        f"{J}{K}",
        f"{J}; {K}",
        f"[{J}, {K}]",
        f"{FENCED}\n\n```json\n{K}\n```",
        f"{TAGGED}\n<tool_call>{K}</tool_call>",
        f"<tool_call>{J}<tool_call>{K}",
        f"1. {PY}\n2. {K}",
        f"[TOOL_CALLS]get_weather[ARGS]{A}[TOOL_CALLS]get_weather[ARGS]{json.dumps(ROME)}",
        f"{PY}\nget_weather(city='Rome', days=1)",
        f"{XML}\n{XML.replace('Paris', 'Rome').replace('3', '1')}",
        GEMMA + GEMMA.replace("Paris", "Rome").replace("3", "1"),
    ],
)
def test_several_calls_run_in_order(text):
    assert play(text)[1] == [PARIS, ROME]


@pytest.mark.parametrize(
    "text",
    [
        f"Let me check the weather so you can pack: {J}",
        f"I can help with that.{TAGGED}",
        f"I'll call {PY} for this.\n{TAGGED}",
    ],
)
def test_a_read_that_ends_the_reply_runs_once_and_keeps_the_words_before_it(text):
    run, received = play(text, read_only=True)
    assert received == [PARIS]
    assert run.messages[1].text and text.startswith(run.messages[1].text)


@pytest.mark.parametrize(
    "text",
    [
        f"Use `{PY}` to get the forecast.",
        f"It is sunny, according to {PY}.",
        f"{PY} returned 20 degrees.",
        f"I called this:\n{FENCED}\nIt is sunny.",
        f"{FENCED}\nThat is how a call is written.",
        f"It is sunny (source: {PY})",
        f"I'll put it in a loop.\n```python\nfor _ in range(3):\n    {PY}\n```",
    ],
)
def test_untagged_text_that_comes_with_a_call_twice_is_the_answer(text):
    run, received = play(text, read_only=True, times=2)
    assert (received, verdicts(run), run.final_result) == ([], ["malformed", "end_turn"], text)


@pytest.mark.parametrize(
    "text",
    [
        '<\uff5cDSML\uff5cinvoke name="get_weather">\n<\uff5cDSML\uff5cparameter name="city">Paris',
        'Sure.\n\n<\uff5cDSML\uff5cfunction_calls><\uff5cDSML\uff5cinvoke name="get_weather">',
        f"<|tool_call_begin|>functions.get_weather:0<|tool_call_argument_begin|>{A}",
        "<|action_start|><|plugin|>\nname: get_weather\ncity: Paris<|action_end|>",
        '<acme:invoke name="get_weather"><acme:value name="city">Paris</acme:value>',
        "<use_tool>\n<server>sky</server>\n<tool_name>get_weather</tool_name>\n</use_tool>",
        "<get_weather><city>Paris</city></get_weather>",
        '<action name="get_weather"><city>Paris</city></action>',
        "[CALL] get_weather city=Paris [/CALL]",
        "◁call▷get_weather Paris◁/call▷",
        "<<run>>get_weather: Paris<</run>>",
        "get_weather<|args|>Paris",
    ],
)
def test_markup_of_an_unknown_family_is_never_the_answer(text):
    run, received = play(text, times=2)
    assert (received, verdicts(run)) == ([], ["malformed", "malformed", "end_turn"])


@pytest.mark.parametrize(
    "text",
    [
        "<p>get_weather is a tool.</p>",
        "<h1>get_weather</h1><p>It gives a forecast.</p>",
        "get_weather <city_name>",
        "[ERROR] get_weather: timed out",
        "★New★ get_weather",
        "The token <|im_end|> ends a turn, and the get_weather tool has none.",
        "```python\ndef get_weather(city: str, days: int):\n    return 1\n```",
        "get_weather(city, days) gives a forecast.",
        "Calls go between <tool_call> and </tool_call> tags.",
        "Mistral starts with [TOOL_CALLS] and then a list.",
        '{"name": "Paris", "parameters": {"population": 2}}',
        '{"name": "get_weather", "purpose": "forecasts"}',
        '{"name": "get_weather", "parameters": {"type": "object", "properties": {}}}',
        json.dumps({"name": "get_weather", "arguments": PARIS, "result": "sunny"}),
        f'{{"log": {J}}}',
        A,
        "[1, 2, 3]",
        'print("hello")',
        "[len(x) for x in rows]",
        "The set {1, 2} has two members, and :-{ is a face.",
    ],
)
def test_text_or_data_with_no_call_is_the_answer_at_once(text):
    run, received = play(text)
    assert (received, run.final_result) == ([], text)


@pytest.mark.parametrize(
    "text",
    [
        "<tool_call>",
        "</tool_call>",
        "I'll check.\n<tool_call>",
        "<tool_call>\nthe weather in Paris\n</tool_call>",
        '<tool_call>{"city": "Paris"}</tool_call>',
        '{"name": "get_wea',
        '{"name": "get_weather", "arguments": {"city": Paris, "days": 3}}',
        'Sure: {"name": "get_weather", "arguments": {"ci',
        f"{J}\n{K[:5]}",
        f"{TAGGED}\n<tool_call>",
        f"[{J}, {K[:-9]}",
        f"[{J}, 7]",
        f"[{PY}, get_wea",
        "[TOOL_CALLS]get_weather",
        "get_weather(city=input(), days=3)",
        "get_weather(city='Paris', city='Rome', days=3)",
        "get_weather('Paris', 3, None, 4)",
    ],
)
def test_a_broken_call_neither_runs_nor_is_the_answer(text):
    run, received = play(text)
    assert (received, first_trigger(run), run.final_result) == ([], "malformed", "Done.")


@pytest.mark.parametrize("whole", [TAGGED, FENCED, XML, GEMMA, PY, f"[TOOL_CALLS][{J}]"])
def test_a_call_cut_off_anywhere_in_its_arguments_is_retried(whole):
    for end in range(whole.index("get_weather") + 12, whole.index("3") + 2):
        run, received = play(whole[:end])
        assert (received, first_trigger(run)) == ([], "malformed"), whole[:end]


@pytest.mark.parametrize("text", [J, TAGGED, XML, f"[{PY}]"])
def test_the_model_is_told_of_a_tool_that_it_invented(text):
    run, received = play(text.replace("get_weather", "get_forecast"))
    assert received == []
    assert "get_forecast" in run.execution_history[0].error


@pytest.mark.parametrize("row", [*map(json.loads, ROWS)], ids=lambda row: row["kind"])
def test_a_write_runs_only_if_it_is_meant_and_is_never_lost_in_an_answer(row):
    tools = [
        ts.Tool(name, "", {"type": "object", "properties": fields, "required": [*fields]}, dict)
        for name, fields in [
            ("get_weather", {"city": {"type": "string"}, "days": {"type": "integer"}}),
            ("get_time", {}),
            ("search", {"query": {"type": "string"}}),
        ]
    ]
    thinking = f"<think>{row['thinking']}</think>" if "thinking" in row else ""
    model = ts.Scripted([thinking + row["text"], "Done."])
    run = ts.Engine(model, tools, retry=AT_ONCE).run("Go")
    allowed = {"call": "tool_use", "explanation": "end_turn"}.get(row["kind"])
    assert first_trigger(run) in (allowed, "malformed")
    if first_trigger(run) == "tool_use":
        assert [each.success for each in run.execution_history] == [True] * row["calls"]


def test_calls_after_an_invented_result_do_not_run():
    invented = '<tool_response>{"next": "Rome"}</tool_response>'
    assert play(f"{TAGGED}\n{invented}\n<tool_call>{K}</tool_call>")[1] == [PARIS]
    assert play(f"{TAGGED}\n{invented}\nSo geht das.", read_only=True)[1] == [PARIS]
    assert play(f"{TAGGED}\n{invented}\nSo geht das.")[1] == []


def test_thoughts_give_only_their_last_call_and_only_if_there_is_no_answer():
    drafts = f"<tool_call>{K}</tool_call> No, Paris.\n{TAGGED}"
    assert play("", thinking=drafts, read_only=True)[1] == [PARIS]
    assert play("", thinking=TAGGED)[1] == [PARIS]
    assert play("It is sunny.", thinking=TAGGED)[1] == []
    assert play("42", thinking=TAGGED)[1] == []
    assert play("", thinking=f"I could use {PY} but there is no need.")[1] == []


@pytest.mark.parametrize(
    "thoughts",
    [
        "Hm…</think>",
        "Hm\r\n</think>\r\n\r\n",
        "so Tuesday </think> ",
        "I end with `</think>`. Hm.</think>",
        f"Maybe {K}. No.\n</think>\n",
        "Hm</seed:think>",
        "[THINK]Hm[/THINK]",
        "◁think▷Hm◁/think▷",
    ],
)
def test_thoughts_are_no_part_of_what_follows_them_even_with_no_opening_tag(thoughts):
    run, _ = play(f"{thoughts}Tuesday.")
    assert run.final_result == "Tuesday." and run.messages[1].thinking
    assert play(thoughts + J)[1] == [PARIS]


@pytest.mark.parametrize(
    "text",
    [
        "Thoughts end with </think>.",
        "The </think> tag ends them.",
        "Split on `</think>` or on '</think>'.",
        "They look like <think>this</think>, mostly.",
        '{"tag": "a</think>b"}',
        "```\nHm\n</think>\n```",
    ],
)
def test_an_answer_may_quote_the_tag_that_ends_thoughts(text):
    assert play(text)[0].final_result == text


@dataclass
class Job:
    name: str
    parameters: dict


@pytest.mark.parametrize("name", ["x", "get_weather"])
@pytest.mark.parametrize("wrap", ["{}", "```json\n{}\n```"])
def test_a_typed_answer_that_is_shaped_like_a_call_is_the_answer(name, wrap):
    job = json.dumps({"name": name, "parameters": PARIS})
    assert play(wrap.format(job), output=Job)[0].output == Job(name, PARIS)
    assert play(wrap.format(f"[{job}]"), output=list[Job])[0].output == [Job(name, PARIS)]


@pytest.mark.parametrize(("text", "output"), [(TAGGED, Job), (J, Job), (J, dict), (J, str)])
def test_a_real_call_is_not_taken_for_a_typed_answer(text, output):
    model = ts.Scripted([text])
    tool = ts.Tool("get_weather", "", {"type": "object"}, dict)
    run = ts.Engine(model, [tool], output=output, limits=ts.Limits(max_iterations=1)).run("Go")
    assert verdicts(run) == ["tool_use"]


def test_a_misfit_that_is_shaped_like_a_call_is_told_of_its_schema():
    model = ts.Scripted(['{"name": "x", "arguments": {}}', '{"name": "x", "parameters": {}}'])
    run = ts.Engine(model, [sky], output=Job, retry=AT_ONCE).run("Go")
    assert run.output == Job("x", {}) and "schema" in model.requests[1].messages[-1].text


def test_xml_values_take_the_types_of_the_schema():
    units = "<parameter=units>['C', 'F']</parameter></function>"
    text = XML.replace("Paris", "007").replace("</function>", units)
    assert play(text)[1] == [{"city": "007", "days": 3, "units": ["C", "F"]}]


def test_a_dotted_name_is_found_as_any_server_spells_it():
    for name in ("sky.get", "sky_get"):
        assert play(f"{name}(city='Paris', days=3)", name="sky.get")[1] == [PARIS]


def test_a_reference_needs_no_quotes():
    run, _ = play(f"[{PY}, get_weather(city=$[0].city, days=1)]")
    assert run.messages[1].calls[1].arguments["city"] == "$[0].city"


TRICKY = st.sampled_from([*"\"'\\{}[](),\n😀", "</tool_call>", "```", "</think>", PY, J])


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(TRICKY | st.text(st.characters(exclude_characters="$"), max_size=3)).map("".join))
def test_text_inside_an_argument_stays_text(city):
    arguments = {"city": city, "days": 3}
    call = json.dumps({"name": "get_weather", "arguments": arguments})
    for text in (call, f"<tool_call>{call}", f"get_weather(city={city!r}, days=3)"):
        assert play(text)[1] == [arguments]


@pytest.mark.parametrize(
    "unit",
    [
        "{",
        "[{",
        "<tool_call>",
        "get_weather(",
        '{"a":"',
        "``` ",
        "a",
        " ",
        "<function=a>",
        "}",
        " # ",
    ],
)
def test_endless_repetition_runs_nothing(unit):
    run, received = play("<tool_call>" + unit * (50_000 // len(unit)))
    assert (received, run.state) == ([], "done")


def test_a_call_past_the_size_limit_does_not_run():
    run, received = play(J.replace("Paris", "x" * 1_000_000))
    assert (received, first_trigger(run)) == ([], "malformed")


INVENTED = '<tool_response>{"success": true, "index": 1, "result": "hail"}</tool_response>'


@pytest.mark.parametrize(
    "text", [INVENTED, '[TOOL_RESULTS] {"sky": "hail"}', "```tool_output\nhail\n```"]
)
def test_an_imitated_result_is_not_the_answer(text):
    run, received = play(text)
    assert (received, first_trigger(run), run.final_result) == ([], "malformed", "Done.")


def test_an_answer_may_open_with_an_observation():
    assert play("Observation: it is sunny.")[0].final_result == "Observation: it is sunny."


def sky(city: str):
    return "sunny"


@pytest.mark.parametrize(("arguments", "asked"), [({"city": "Rome"}, True), ({}, False)])
def test_an_answer_from_the_results_is_asked_for_only_if_all_succeeded(arguments, asked):
    model = ts.Scripted([ts.call("sky", arguments), INVENTED, INVENTED, "Done."])
    ts.Engine(model, [sky], retry=ts.Retry(attempts=5, base_delay=0)).run("Weather?")
    last = model.requests[-1]
    assert not last.tools and ("From these results" in last.messages[-1].text) == asked


def test_a_model_that_goes_on_inventing_results_is_told_the_real_ones_in_plain_words(tmp_path):
    model = ts.Scripted([ts.call("sky", {"city": "Rome"}), INVENTED, INVENTED, "Sunny."])
    engine = ts.Engine(model, [sky], system="Be brief.", retry=AT_ONCE)
    run = engine.run("Weather?", journal=tmp_path / "run.jsonl")
    *_, second_try, last = model.requests
    assert run.final_result == "Sunny."
    assert second_try.tools and not any("hail" in each.text for each in second_try.messages)
    assert not last.tools and [each.role for each in last.messages] == ["system", "user"]
    assert 'sky(city="Rome") returned "sunny"' in last.messages[1].text
    assert ts.replay(tmp_path / "run.jsonl", engine).final_result == "Sunny."


def test_a_model_with_no_real_result_keeps_its_tools():
    model = ts.Scripted([INVENTED, INVENTED, "I cannot tell."])
    ts.Engine(model, [sky], retry=AT_ONCE).run("Weather?")
    assert model.requests[-1].tools
