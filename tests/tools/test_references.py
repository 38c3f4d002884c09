import copy

import pytest
from scripting import add, both_drivers, echo, entry_of, nested, scripted, text_of

import toolstate as ts

ORDER = {"id": 7, "name": "Åsa", "paid": False, "note": None}
HISTORY = [
    {"tool": "find_order", "result": ORDER},
    {"result": {"items": [{"id": "a"}, {"id": "b"}], "Exchange Rate": 1.5, "a.b": 1, "0": "zero"}},
    {"result": [10, 20, 30]},
    {"result": {"result": {"id": "inner"}, "id": "outer"}},
    {"result": "$[0].id"},
    {"tool": "pay", "result": None, "success": False, "error": "card declined"},
]


def resolved(value, history=HISTORY):
    return ts.resolve_argument_dependencies({"x": value}, history)["x"]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("$[0]", ORDER),
        ("$[0].id", 7),
        ("$[0].paid", False),
        ("$[0].note", None),
        ("$[0].result", ORDER),
        ("$[0].result.id", 7),
        ("$[2].result[0]", 10),
        ("$[3].result", {"id": "inner"}),
        ("$[3].result.id", "inner"),
        ("$[1].items[0].id", "a"),
        ("$[1].items.1.id", "b"),
        ("$[1].items[-1].id", "b"),
        ("$[1].0", "zero"),
        ("$[2][2]", 30),
        ('$[1]["Exchange Rate"]', 1.5),
        ("$[1]['a.b']", 1),
        ("Order $[0].id is late.", "Order 7 is late."),
        ("It is for $[0].name.", "It is for Åsa."),
        ("$[0].paid/$[0].note/$[2]", "false/null/[10, 20, 30]"),
        ('5 * $[1]["Exchange Rate"]', "5 * 1.5"),
        ([{"ids": ["$[0].id", 1]}], [{"ids": [7, 1]}]),
        ("$[4]", "$[0].id"),
        ("see $[4]", "see $[0].id"),
        ("$$[0]", "$[0]"),
        ("$$[9].id or $[0].id", "$[9].id or 7"),
        *[(text, text) for text in ("$100", "$HOME", "$[abc]", "$[]", "$[", "$$", "$$[abc]", "")],
    ],
)
def test_a_value_becomes_what_it_refers_to(value, expected):
    assert repr(resolved(value)) == repr(expected)


@pytest.mark.parametrize(
    ("value", "said"),
    [
        ("$[0].mail", "$[0].mail: find_order returned id, name, paid, note"),
        ("Write to $[0].mail now", "id, name, paid, note"),
        ("$[1].items[2]", "a list of 2 items"),
        ("$[1].items.id", "item [0] has id"),
        ("$[0].note.text", "has no fields"),
        ("$[0].name[0]", "has no fields"),
        ("$[0].name.upper", "has no fields"),
        ("$[0].__class__", "id, name"),
        ("$[0].keys", "id, name"),
        ("$[5]", "pay failed: card declined"),
        ("$[6]", "this call itself"),
        ("$[7]", "calls 0 to 5"),
        ("$[-1]", "not an earlier call"),
        ("$[" + "9" * 50 + "]", "not an earlier call"),
        (nested(5000), "100 levels"),
    ],
    ids=range(15),
)
def test_a_reference_to_nothing_is_an_error_that_says_what_exists(value, said):
    with pytest.raises(ts.BadReference) as caught:
        resolved(value)
    assert said in str(caught.value)
    assert isinstance(caught.value, ValueError)
    assert isinstance(caught.value, ts.ToolstateError)


@pytest.mark.parametrize("entry", [7, {}, {"result": object()}, {"result": {"a": object()}}])
@pytest.mark.parametrize("value", ["$[0]", "$[0].a.b"])
def test_an_entry_that_holds_no_data_is_an_error(entry, value):
    with pytest.raises(ts.BadReference):
        resolved(value, [entry])


def test_a_plain_entry_is_read_by_its_json_form_whatever_else_it_holds():
    entry = {"result": {1: ts.Usage(input_tokens=5)}, "note": "mine", "client": object()}
    assert resolved("$[0][1].input_tokens", [entry]) == 5


def test_resolving_copies_and_changes_nothing_that_it_was_given():
    arguments, before = {"x": ["$[1].items"]}, copy.deepcopy(HISTORY)
    ts.resolve_argument_dependencies(arguments, HISTORY)["x"][0][0].clear()
    assert (arguments, before) == ({"x": ["$[1].items"]}, HISTORY)


@both_drivers
def test_a_chain_in_one_reply_costs_one_round(drive):
    chain = [
        ts.call("echo", {"value": {"n": "20"}}),
        ts.call("add", {"a": "$[0].n", "b": 1}),
        ts.call("add", {"a": "$[1]", "b": "$[1]"}),
    ]
    run = drive(scripted([chain, "42"], [add, echo]))
    assert run.execution_history[2].arguments == {"a": 21, "b": 21}
    assert run.usage.requests == 2


def test_a_call_with_a_bad_reference_does_not_run_and_takes_an_index():
    values = ["$[1]", "$[1]", "$[0]", "fine", "$[3].id", "$[3]"]
    calls = [ts.call("echo", {"value": value}) for value in values]
    history = scripted([calls, "."], [echo]).run("Go.").execution_history
    assert [entry.attempts for entry in history] == [0, 0, 0, 1, 0, 1]
    assert {entry.error_type for entry in history if not entry.success} == {"BadReference"}
    assert history[5].result == "fine"


def test_indexes_run_over_the_whole_conversation_and_retries_take_none():
    outcomes = [ConnectionError(), "first"]

    def flaky():
        if isinstance(outcome := outcomes.pop(0), Exception):
            raise outcome
        return outcome

    both = [ts.call("echo", {"value": "$[0]"}), ts.call("echo", {"value": "$[1]!"})]
    engine = scripted([ts.call("flaky"), ".", both, "."], [ts.tool(flaky, read_only=True), echo])
    run = engine.resume(engine.run("Go."), "More.")
    assert [entry.result for entry in run.execution_history] == ["first", "first", "first!"]


def test_a_tool_can_take_reference_syntax_as_plain_text():
    assert entry_of(ts.tool(echo, references=False), {"value": "$[0].a $$[1]"}).result == (
        "$[0].a $$[1]"
    )


def test_the_model_is_told_the_syntax_only_when_it_has_tools():
    for tools, told in (([echo], True), ([], False)):
        engine = scripted(["Hi."], tools, system="Be brief.")
        engine.run("Go.")
        assert ("$[n]" in text_of(engine.model.requests[0])) is told
        assert engine.model.requests[0].messages[0].text.startswith("Be brief.")
