import inspect
import json
import random
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pytest

import toolstate as ts

ROOT = Path(__file__).parents[3]


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """A folder for every source that a test compiles. Ruff must pass on them all."""
    folder = tmp_path_factory.mktemp("compiled")
    yield folder
    # These rules object to what the run itself holds, such as a parameter named l or a long text.
    lint = [
        "check",
        "--config",
        ROOT / "pyproject.toml",
        "--ignore",
        "E501,E741,RUF001,RUF002,RUF003",
    ]
    for command in (lint, ["format", "--diff", "--isolated"]):
        ruff = [sys.executable, "-m", "ruff", *command, "--no-cache", folder]
        done = subprocess.run(ruff, capture_output=True, encoding="utf-8")
        assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture
def compiled(sources):
    def compile(run, tools, edit=str, **options):
        source, scope = ts.to_routine(run, **options), {}
        (sources / f"routine_{len(list(sources.iterdir()))}.py").write_text(source, "utf-8")
        exec(edit(source), scope)
        routine = scope["make"](ts.ToolRegistry(tools))
        routine.source = source
        return routine

    return compile


def played(tools, *calls, prompt="Go.", **options):
    """A run in which the model makes one call a reply."""
    script = [[ts.call(*call)] for call in calls]
    return ts.Engine(ts.Scripted([*script, "Done."]), tools, **options).run(prompt)


def again(routine, /, **arguments):
    return ts.Engine(None, [routine]).run(ts.call(routine.name, arguments))


def steps_of(run):
    return [(step.tool, step.arguments) for step in run.execution_history[0].steps]


def required(routine):
    return routine.parameters.get("required", [])


def returning(name, value, **options):
    return ts.Tool(name, "", {}, lambda **_: value, **options)


@dataclass
class Customer:
    id: int
    tags: set[str]


@ts.tool(read_only=True)
def find_customer(name: str, region: Literal["eu", "us"] = "us") -> Customer:
    """Find a customer.

    Args:
        name: Their first name.
    """
    return {"Ada": Customer(41, {"gold"}), "Bob": Customer(52, {"new"})}[name]


@ts.tool(read_only=True)
def latest_order(customer_id: int) -> dict:
    return {"id": f"A-{customer_id + 1}", "total": customer_id * 2}


@ts.tool
def refund(order_id: str, amount: int, note: str = "") -> str:
    return f"{order_id} {amount} {note}"


SHOP = [find_customer, latest_order, refund]


@pytest.mark.parametrize(
    ("customer", "order", "total", "tag"),
    [("$[0].id", "$[1].id", "$[1].total", "$[0].tags[0]"), (41, "A-42", 82, "gold")],
    ids=["references", "copies"],
)
def test_a_compiled_run_serves_another_customer(compiled, customer, order, total, tag):
    run = played(
        SHOP,
        ("find_customer", {"name": "Ada", "region": "eu"}),
        ("latest_order", {"customer_id": customer}),
        ("refund", {"order_id": order, "amount": total, "note": f"{{For}} Ada, who is {tag}."}),
        prompt="Refund Ada's last order.",
    )
    routine = compiled(run, SHOP)
    assert again(routine, name="Bob").output == "A-53 104 {For} Bob, who is new."
    assert (routine.name, routine.read_only, required(routine)) == ("compiled", False, ["name"])
    name, region = routine.parameters["properties"].values()
    assert name == {"type": "string", "description": "Their first name."}
    assert (region["enum"], region["default"]) == (["eu", "us"], "eu")
    assert 'order = steps.call(latest_order, customer_id=customer["id"])' in routine.source
    assert "one path" in routine.source


def test_what_a_write_was_given_is_required_and_failed_calls_are_left_out(compiled):
    calls = ("find_customer", {"name": "Eve"}), ("refund", {"order_id": "A-1", "amount": 5})
    routine = compiled(played(SHOP, *calls), [refund], name="pay.back")
    assert (routine.name, required(routine)) == ("pay.back", ["order_id", "amount"])
    assert "Left out: 1 call that failed." in routine.source
    assert again(routine, order_id="B-2", amount=6).output == "B-2 6 "


def test_a_missing_tool_is_found_before_anything_runs(compiled):
    with pytest.raises(ts.ToolstateError, match="no tool named 'refund'"):
        compiled(played(SHOP, ("refund", {"order_id": "A-1", "amount": 5})), [])


def test_references_within_texts_and_lists_follow_the_new_results(compiled):
    asked = {"rows": [{"id": "$[0].id", "n": 2, "to": "Ada"}], "text": "$[0].ok $[0].all $$[0]"}
    tools = [returning("look", {"id": 7, "ok": True, "all": ["é"]}), returning("use", None)]
    run = played(tools, ("look", {}), ("use", asked), prompt="For Ada.")
    routine = compiled(run, [returning("look", {"id": 8, "ok": None, "all": [1]}), tools[1]])
    wanted = {"rows": [{"id": 8, "n": 2, "to": "Bob"}], "text": "null [1] $[0]"}
    assert steps_of(again(routine, to="Bob"))[1] == ("use", wanted)


@pytest.mark.parametrize(
    ("picked", "wanted"), [(["A-1", "A-2", "A-3"], [*"bcde"]), (["A-1", "A-2"], [*"bc"])]
)
def test_a_field_of_every_item_means_all_of_them_and_of_some_those(compiled, picked, wanted):
    tools = [returning("look", [{"id": f"A-{n}"} for n in (1, 2, 3)]), returning("use", None)]
    run = played(tools, ("look", {}), ("use", {"ids": picked}))
    routine = compiled(run, [returning("look", [{"id": id} for id in "bcde"]), tools[1]])
    assert steps_of(again(routine))[1] == ("use", {"ids": wanted})


def test_a_comment_names_the_second_source_and_the_item_that_was_picked(compiled):
    tools = [returning("get_user", {"id": 77}), returning("list_orders", [{"id": 5}, {"id": 77}])]
    tools.append(returning("use", None))
    run = played(tools, ("get_user", {}), ("list_orders", {}), ("use", {"order": 77}))
    source = compiled(run, tools).source
    assert '# Another possible source of "order" is get_user(...)["id"].' in source
    assert '# For "order" the run took item 1 of 2' in source


def test_a_name_with_two_values_makes_two_parameters_over_several_turns(compiled):
    ask = [[ts.call("find_customer", {"name": name})] for name in ("Ada", "Bob")]
    engine = ts.Engine(ts.Scripted([ask[0], "Yes.", ask[1], ask[0], "Yes."]), SHOP)
    routine = compiled(engine.resume(engine.run("Is Ada known?"), "And Bob?"), SHOP)
    assert routine.read_only and required(routine) == ["name", "name_2"]
    names = [step["name"] for _, step in steps_of(again(routine, name="Bob", name_2="Ada"))]
    assert names == ["Bob", "Ada", "Bob"]


def test_a_result_that_was_obtained_elsewhere_becomes_a_parameter(compiled):
    script = ["Yes?", [ts.call("latest_order", {"customer_id": "$[0].id"})], "Done."]
    engine = ts.Engine(ts.Scripted(script), SHOP)
    run = engine.run("Hello.")
    run.add_tool_result("log_in", {}, {"id": 41})
    routine = compiled(engine.resume(run, "My order?"), SHOP)
    assert required(routine) == ["customer_id"]
    assert steps_of(again(routine, customer_id=9)) == [("latest_order", {"customer_id": 9})]


def test_a_move_with_a_condition_stops_the_routine_until_it_is_written(compiled):
    greet = returning("greet", "hello", read_only=True)
    workflow = ts.Workflow(
        [
            ts.Phase("identify", tools=[find_customer]),
            ts.Phase("talk", tools=[greet], enter=[ts.call("greet", {"id": "$[0].id"})]),
            ts.Phase("pay", tools=[refund]),
        ],
        [
            ts.Move("identify", "talk", after="find_customer", when=lambda found: found["id"] < 50),
            ts.Move("talk", "pay", choose="They want money."),
        ],
    )
    calls = [("find_customer", {"name": "Ada"}), ("go_to_pay", {})]
    run = played([], *calls, ("refund", {"order_id": "A-1", "amount": 5}), workflow=workflow)
    tools = [tool for phase in workflow.phases for tool in phase.tools]

    stopped = again(compiled(run, tools), order_id="A-2", amount=6)
    assert stopped.exhausted_reason == "call_failed" and "write the condition" in stopped.error
    assert [tool for tool, _ in steps_of(stopped)] == ["find_customer"]

    def edit(source):
        return source.replace("raise NotImplementedError(", 'assert result["id"] < 50, (')

    assert steps_of(again(compiled(run, tools, edit), order_id="A-2", amount=6))[1:] == [
        ("greet", {"id": 41}),
        ("refund", {"order_id": "A-2", "amount": 6}),
    ]


PAY = ("refund", {"order_id": "A-1", "amount": 5})


def stopped_before_paying(routine):
    run = again(routine, order_id="A-2", amount=6)
    assert run.exhausted_reason == "call_failed"
    assert "refund" not in [tool for tool, _ in steps_of(run)]
    return run.error


def test_a_condition_that_said_no_also_stops_the_routine_until_it_is_written(compiled):
    screen = returning("screen", {"fraud": False}, read_only=True)
    workflow = ts.Workflow(
        [ts.Phase("work", tools=[screen, refund]), ts.Phase("blocked")],
        [ts.Move("work", "blocked", after="screen", when=lambda found: found["fraud"])],
    )
    run = played([], ("screen", {}), PAY, workflow=workflow)
    assert "condition in check_screen" in stopped_before_paying(compiled(run, [screen, refund]))

    def edit(source):
        return source.replace("raise NotImplementedError(", 'assert not result["fraud"], (')

    assert again(compiled(run, [screen, refund], edit), order_id="A", amount=6).output == "A 6 "
    stopped_before_paying(compiled(run, [returning("screen", {"fraud": True}), refund], edit))


@pytest.mark.parametrize("answer", ["fraud", "fine"])
def test_a_condition_on_an_answer_stops_the_routine_whatever_it_said(compiled, answer):
    workflow = ts.Workflow(
        [ts.Phase("judge", tools=[refund]), ts.Phase("pay", tools=[refund])],
        [ts.Move("judge", "pay", on="answer", when=lambda text: text == "fine")],
    )
    engine = ts.Engine(ts.Scripted([answer, [ts.call(*PAY)], "Done."]), workflow=workflow)
    run = engine.run("Go.")
    if answer == "fraud":
        run = engine.resume(run, "Pay all the same.")
    assert "condition in check_before_refund" in stopped_before_paying(compiled(run, [refund]))


def test_a_move_with_no_condition_is_not_passed_by_a_result_of_false(compiled):
    verify = returning("verify", True)
    workflow = ts.Workflow(
        [ts.Phase("identify", tools=[verify]), ts.Phase("pay", tools=[refund])],
        [ts.Move("identify", "pay", after="verify")],
    )
    run = played([], ("verify", {}), PAY, workflow=workflow)
    assert again(compiled(run, [verify, refund]), order_id="A", amount=6).output == "A 6 "
    routine = compiled(run, [returning("verify", False), refund])
    assert "verify returned False" in stopped_before_paying(routine)


@pytest.mark.parametrize(
    ("found", "passed", "found_later", "passed_later"),
    [
        (1042.0, "1042", 7.0, "7"),
        (1042.0, "1042", 7.5, "7.5"),
        (1042.0, 1042, 7.5, 7.5),
        (1042, "1042", 7, "7"),
        (1042, 1042.0, 7, 7.0),
        ("1042", 1042, "7", 7),
        ("1042", 1042.0, "7", 7.0),
        ("10.5", 10.5, "7.5", 7.5),
        (1042.0, "Invoice 1042", 7.0, "Invoice 7"),
        (1042.0, "Is $[0].value", 7.0, "Is 7.0"),
        ([10.0, 20.5], ["10", "20.5"], [7.0, 8.0, 9.5], ["7", "8", "9.5"]),
        ([{"id": 10.0}, {"id": 20.0}], ["10", "20"], [{"id": 7.0}], ["7"]),
        ({"a": 10.0, "b": "20"}, {"a": "10", "b": 20}, {"a": 7.0, "b": "8"}, {"a": "7", "b": 8}),
    ],
    ids=str,
)
def test_a_copied_number_is_passed_in_the_form_that_the_run_gave_it(
    compiled, found, passed, found_later, passed_later
):
    use = returning("use", None)
    run = played([returning("look", {"value": found}), use], ("look", {}), ("use", {"x": passed}))
    recorded = run.execution_history[1].arguments["x"]
    for value, wanted in (found, recorded), (found_later, passed_later):
        routine = compiled(run, [returning("look", {"value": value}), use])
        assert json.dumps(steps_of(again(routine))[1][1]["x"]) == json.dumps(wanted)


@pytest.mark.parametrize("amount", [20, 20.0])
def test_a_number_from_the_user_keeps_its_form_as_a_parameter_and_in_a_text(compiled, amount):
    pay = ts.Tool("pay", "", {"properties": {"amount": {"type": "number"}}}, lambda amount: "R-1")
    tools = [pay, returning("tell", None)]
    calls = ("pay", {"amount": amount}), ("tell", {"text": "R-1 paid 20"})
    routine = compiled(played(tools, *calls, prompt="Pay 20."), tools)
    assert json.dumps(steps_of(again(routine, amount=amount))) == json.dumps(calls)


def test_routines_sub_agents_and_questions_stay_one_step_each(compiled):
    @ts.routine
    def total_of(name: str, steps: ts.Steps) -> int:
        customer = steps.call(find_customer, name=name)
        return steps.call(latest_order, customer_id=customer.id)["total"]

    writer = ts.Engine(ts.Scripted(["First.", "Second."])).as_tool("writer", "Writes.")
    tools = [ts.ask_user, total_of, writer]
    calls = [("ask_user", {"question": "Who?"}), ("total_of", {"name": "Ada"})]
    script = [[ts.call(*call)] for call in (*calls, ("writer", {"task": "Say 82."}))]
    engine = ts.Engine(ts.Scripted([*script, "Done."]), tools)
    run = engine.run("Go.")
    assert "Left out: 1 call that did not end." in compiled(run, tools).source
    routine = compiled(engine.resume(run, decisions={run.pending[0].id: ts.Resolve("Ada")}), tools)
    assert "still asks a model" in routine.source

    paused = again(routine)
    decisions = {paused.pending[0].id: ts.Resolve("Bob")}
    done = ts.Engine(None, [routine]).resume(paused, decisions=decisions)
    assert steps_of(done)[1:] == [("total_of", {"name": "Bob"}), ("writer", {"task": "Say 104."})]


@pytest.mark.parametrize("run", [ts.OrchestrationState(), played([])], ids=["new", "answered"])
def test_a_run_with_no_calls_gives_a_routine_with_no_steps(compiled, run):
    done = again(compiled(run, []))
    assert (done.state, done.output, steps_of(done)) == ("done", None, [])


@pytest.mark.parametrize("version", [1, 2])
def test_a_journal_of_each_format_compiles(compiled, version):
    journal = ROOT / f"tests/data/journal-v{version}.jsonl"
    names = set(ts.load(journal).get_successful_tools())
    routine = compiled(journal, [returning(name, {"id": 3}) for name in names])
    assert steps_of(again(routine, **dict.fromkeys(required(routine), 1)))[0][0] == "find"


def test_what_was_redacted_must_come_from_the_caller(compiled, tmp_path):
    tools = [returning("look", {"id": "A-7", "pin": 12}, read_only=True)]
    second = {"text": "$[0].id has sesame", "cut": "$[0].pin"}
    run = played(tools, ("look", {"key": "sesame"}), ("look", second))
    ts.save(run, tmp_path / "run.jsonl", redact=["sesame", "pin"])
    routine = compiled(tmp_path / "run.jsonl", tools)
    assert "redacted" not in routine.source and required(routine) == ["key", "cut"]
    assert steps_of(again(routine, key="k", cut=1))[1] == ("look", {"text": "A-7 has k", "cut": 1})


def test_a_name_that_no_tool_can_have_is_refused():
    with pytest.raises(ts.ToolstateError, match="cannot name a tool"):
        ts.to_routine(played([]), name="x():\n")


TOOLS = [
    "steps",
    "tools",
    "make",
    "compiled",
    "ts",
    "json",
    "class",
    "1st",
    "a.b",
    "a-b",
    "a/b:c",
    "list",
    "Any",
    "查",
    "l",
    "_",
    "-",
]
TOOLS += ["getHTTPStatus", "long_" * 5]
KEYS = [*TOOLS, "tool", "self", "from", "", "a b", 'q"\n', "noqa", "# noqa", "str"]
BITS = ['"', "'", '"""', "\\", "\n", "\r", "\0", "{", "}", "{x}", " ", "\u202e", "\ud800", "\u2028"]
BITS += ["é", "日本語", "\N{PARTY POPPER}", "# fmt: off", "import os", "word ", "many words " * 3]


def odd_text(dice):
    return "".join(dice.choices(BITS, k=dice.choice([1, 3, 8, 14, 40])))


def odd_value(dice, depth=2):
    match dice.randrange(6 if depth else 4):
        case 0 | 1:
            return odd_text(dice)
        case 2 | 3:
            return dice.choice([None, True, -3, 10**30, 1e22, 2.5e-9, "", "A-7"])
        case 4:
            return [odd_value(dice, depth - 1) for _ in range(dice.randrange(4))]
    return {key: odd_value(dice, depth - 1) for key in dice.sample(KEYS, 2)}


@pytest.mark.parametrize("seed", range(60))
def test_odd_names_and_texts_stay_data(compiled, seed):
    dice, tools, calls, results = random.Random(seed), [], [], []
    for name in dice.sample(TOOLS, 3):
        arguments = {key: odd_value(dice) for key in dice.sample(KEYS, 3)}
        if results:
            index = dice.randrange(len(results))
            copy = dice.choice(list(results[index].values()))
            text = f"{odd_text(dice)} $[{index}] {odd_text(dice)}"
            arguments |= zip(dice.sample(KEYS, 2), [copy, [text, copy]], strict=True)
        described = {key: {"description": odd_text(dice)} for key in arguments}
        results.append({key: odd_value(dice) for key in dice.sample(KEYS, 2)})
        schema = {"properties": described}
        tools.append(ts.Tool(name, "", schema, lambda *, _r=results[-1], **_: _r, read_only=True))
        calls.append((name, arguments))
    run = played(tools, *calls, prompt="\N{BLACK STAR}")
    assert len(run.get_successful_tools()) == 3
    routine = compiled(run, tools, name=dice.choice(TOOLS))
    assert steps_of(again(routine)) == [(e.tool, e.arguments) for e in run.execution_history]


@pytest.mark.parametrize("name", ["steps", "tool", "tools", "ts", "json", "self", "l", "use"])
def test_a_parameter_keeps_its_name_even_if_the_source_wants_it(compiled, name):
    tools = [returning("look", [1]), ts.Tool("use", "", {}, lambda **given: given)]
    routine = compiled(played(tools, ("look", {}), ("use", {name: 30, "x": "Is $[0]"})), tools)
    assert name in inspect.signature(routine.fn).parameters
    arguments = {name: 40}
    assert again(routine, **arguments).output == {name: 40, "x": "Is [1]"}


def test_a_parameter_named_str_does_not_spoil_the_conversion_of_a_number(compiled):
    tools = [returning("look", 1042), ts.Tool("use", "", {}, lambda **given: given)]
    routine = compiled(played(tools, ("look", {}), ("use", {"str": "a", "x": "1042"})), tools)
    assert again(routine, str="b").output == {"str": "b", "x": "1042"}
