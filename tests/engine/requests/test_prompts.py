import copy

import pytest
from scripting import add, adding, echo, scripted

import toolstate as ts

OLLAMA = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Add."},
    {
        "role": "assistant",
        "content": "",
        "tool_calls": [
            {"function": {"name": "add", "arguments": {"a": 1, "b": 2}}},
            {"function": {"name": "find", "arguments": {}}},
        ],
    },
    {"role": "tool", "tool_name": "find", "content": '{"id": 7}'},
    {"role": "tool", "tool_name": "add", "content": "3"},
    {"role": "user", "content": "Which id?"},
]
OPENAI = [
    {"role": "developer", "content": "Be brief."},
    {"role": "user", "content": [{"type": "text", "text": "Add."}]},
    {
        "role": "assistant",
        "content": None,
        "tool_calls": [
            {"id": "x", "function": {"name": "add", "arguments": '{"a": 1, "b": 2}'}},
            {"id": "y", "type": "function", "function": {"name": "find", "arguments": "{}"}},
        ],
    },
    {"role": "tool", "tool_call_id": "y", "content": '{"success": true, "result": {"id": 7}}'},
    {"role": "tool", "tool_call_id": "x", "content": "3"},
    {"role": "user", "content": "Which id?"},
]


@pytest.mark.parametrize("prompt", [OLLAMA, OPENAI], ids=["ollama", "openai"])
def test_calls_in_message_dicts_fill_the_history_and_never_run(prompt):
    before = copy.deepcopy(prompt)
    engine = scripted([ts.call("echo", {"value": "$[1].id"}), "7"], [add, echo])
    run = engine.run(prompt)
    assert [(e.tool, e.arguments, e.result, e.attempts) for e in run.execution_history] == [
        ("add", {"a": 1, "b": 2}, 3, 0),
        ("find", {}, {"id": 7}, 0),
        ("echo", {"value": 7}, 7, 1),
    ]
    sent = engine.model.requests[0].messages
    assert [m.role for m in sent] == ["system", "user", "assistant", "tool", "tool", "user"]
    assert sent[0].text.startswith("Be brief.")
    assert prompt == before


def test_an_earlier_runs_messages_are_a_prompt():
    first = scripted([[ts.call("sum"), *adding(1)], "One."], [add]).run("Go.")
    prompt = [*first.messages, {"role": "user", "content": "Again."}]
    run = scripted([ts.call("echo", {"value": "$[1]"}), "One."], [add, echo]).run(prompt)
    assert run.execution_history[:2] == first.execution_history
    assert run.execution_history[2].result == 1


def test_a_call_in_a_prompt_that_has_no_result_is_closed_and_not_run():
    run = scripted(["."], [add]).run(OLLAMA[:3])
    assert [(e.error_type, e.attempts) for e in run.execution_history] == [("NoResult", 0)] * 2


def test_calls_in_a_prompt_spend_nothing_of_the_turn():
    run = scripted([*adding(1), "."], [add], limits=ts.Limits(max_tool_calls=1)).run(OLLAMA)
    assert run.execution_history[2].success


def test_reference_syntax_in_a_prompt_stays_text():
    assert scripted(["."], [echo]).run("What is $[0] {x}?").messages[0].text == "What is $[0] {x}?"


def test_a_prompt_can_hold_an_image(tmp_path):
    path = tmp_path / "dot.png"
    path.write_bytes(b"\x89PNG\r\n\x1a\n")
    picture = ts.image(path)
    url = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{picture.data}"}}
    for prompt in (
        ["What?", picture],
        [{"role": "user", "content": "What?", "images": [picture.data]}],
        [{"role": "user", "content": [{"type": "text", "text": "What?"}, url]}],
    ):
        assert scripted(["."]).run(prompt).messages[0] == ts.Message("user", ["What?", picture])


@pytest.mark.parametrize(
    ("prompt", "cause"),
    [
        ("", "empty"),
        (" \n", "empty"),
        ([], "empty"),
        (OLLAMA[:1], "empty"),
        ([{"role": "user", "content": None}], "empty"),
        (None, "a string or a list"),
        (b"Go.", "a string or a list"),
        ([7], "message 0"),
        ([OLLAMA[1], ts.Message("assistant", [7])], "message 1"),
        ([{"content": "Go."}], "no 'role'"),
        ([{"role": "robot", "content": "Go."}], "no role 'robot'"),
        ([{"role": "user", "content": 7}], "neither text nor an image"),
        ([{"role": "user", "content": "Go.", "images": ["cat.png"]}], "base64"),
        ([OLLAMA[1], OLLAMA[3]], "message 1.*no call before it"),
        ([OLLAMA[1], {"role": "assistant", "tool_calls": [{}]}], "message 1"),
    ],
)
def test_a_bad_prompt_is_a_clear_error_before_anything_is_sent(prompt, cause):
    with pytest.raises(ts.ToolstateError, match=cause):
        scripted([]).run(prompt)


def test_a_prompt_past_the_limit_of_size_is_refused():
    with pytest.raises(ts.ToolstateError, match="32 MB"):
        scripted([]).run("x" * 33_000_000)


def test_an_empty_next_message_is_an_error_too():
    engine = scripted(["Hi."])
    with pytest.raises(ts.ToolstateError, match="empty"):
        engine.resume(engine.run("Go."), "")


@pytest.mark.parametrize("kind", [b"WAVE", b"AVI "])
def test_a_sound_or_video_file_is_not_taken_for_webp(kind):
    assert ts.image(b"RIFF\n\0\0\0WEBPVP8 ").media_type == "image/webp"
    with pytest.raises(ts.ToolstateError, match="not a PNG"):
        ts.image(b"RIFF\n\0\0\0" + kind)
