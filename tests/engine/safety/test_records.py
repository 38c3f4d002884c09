"""What a run was told is kept as it was told, and a secret goes no further."""

import logging
import re

import pytest
from bank import FINE, Bank, pay, settle, settling
from scripting import QUICK, echo, scripted, text_of

import toolstate as ts


def test_a_restarted_job_goes_on_after_an_outage(tmp_path):
    bank, options = Bank(), {"journal": tmp_path / "run.jsonl", "if_exists": "resume"}
    engine = scripted([pay(), *[ConnectionError] * 3, "Paid."], [bank.pay])
    assert engine.run("Pay.", **options).exhausted_reason == "model_unavailable"
    assert (engine.run("Pay.", **options).final_result, bank.paid) == ("Paid.", [30])


def test_a_restarted_job_gets_no_fresh_budget_after_a_limit(tmp_path):
    options = {"journal": tmp_path / "run.jsonl", "if_exists": "resume"}
    engine = scripted([pay(), *FINE], [Bank().pay], limits=ts.Limits(max_iterations=1))
    assert engine.run("Pay.", **options) == engine.run("Pay.", **options)


class NoteTaker(ts.Model):
    """Its notes are the names that it was shown, once its `faults` are used up."""

    name = "notes"

    def __init__(self, *faults):
        self.faults, self.message, self.shown = list(faults), "", ""

    def describe(self):
        return ts.Profile(window=2048)

    def send(self, request):
        if self.message in text_of(request):
            self.shown = text_of(request)
            return ts.Reply("Yes.")
        if self.faults:
            return self.faults.pop(0)
        return ts.Reply(" ".join(["Names:", *re.findall(r"Name[A-Z]\w+", text_of(request))]))


@pytest.mark.parametrize(
    "fault",
    [ts.Reply(""), ts.Reply(" \n"), ts.Reply("The user is called", "max_tokens")],
    ids=["empty", "blank", "cut off"],
)
def test_messages_are_summed_up_again_if_their_summary_was_unusable(fault):
    model = NoteTaker(fault)
    engine = ts.Engine(model, summarise=True, retry=QUICK)
    model.message = "I am NameAda."
    run = engine.run(model.message)
    for turn in range(40):
        model.message = f"Turn {turn}: {'word ' * 80}".strip()
        run = engine.resume(run, model.message)
    assert (run.state, model.faults) == ("done", [])
    assert "I am NameAda." not in model.shown
    assert "NameAda" in model.shown


UNSORTED = ts.call("echo", {"value": [3, 1, 2]})


@pytest.mark.parametrize("edited", [0, 1], ids=["the earlier", "the later"])
def test_editing_the_result_of_one_state_leaves_another_as_it_was(edited):
    engine = scripted([UNSORTED, *FINE], [echo])
    first = engine.run("Go.")
    states = [first, engine.resume(first, "Again.")]
    before = states[1 - edited].to_dict()
    entry = states[edited].execution_history[0]
    for value in (entry.result, entry.arguments["value"]):
        try:
            value.sort()
        except (TypeError, AttributeError):  # A value that cannot be edited is safe too.
            continue
    assert states[1 - edited].to_dict() == before


@pytest.mark.parametrize("rule", ["guard", "approval", "when"])
def test_a_rule_that_sorts_what_it_is_given_changes_nothing_in_the_run(tmp_path, rule):
    got, journal = [], tmp_path / "run.jsonl"

    def guard(arguments, history):
        arguments["ids"].sort()
        history[0].result.sort()
        history[0].arguments["value"].sort()

    def approval(arguments):
        arguments["ids"].sort()
        return False

    def ship(ids: list[int]) -> None:
        got.append(ids)

    options = {"guard": {"guard": guard}, "approval": {"approval": approval}, "when": {}}[rule]
    when = (lambda ids: ids.sort()) if rule == "when" else (lambda ids: False)
    moves = [ts.Move("a", "b", after="echo", when=when)]
    workflow = ts.Workflow([ts.Phase("a"), ts.Phase("b")], moves)
    replies = [UNSORTED, ts.call("ship", {"ids": "$[0]"}), *FINE]
    engine = scripted(replies, [echo, ts.tool(ship, **options)], workflow=workflow)
    run = engine.run("Go.", journal=journal)
    assert (run.execution_history[0].result, got) == ([3, 1, 2], [[3, 1, 2]])
    assert run == ts.load(journal)


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://shop:hunter2secret@db.example/shop",
        "redis://:hunter2secret@db.example:6379/0",
        "https://db.example/v1/pay?api_key=hunter2secret&amount=30",
        "https://db.example/v1/pay?amount=30&token=hunter2secret",
        "postgresql://db.example/shop?password=hunter2secret",
    ],
)
@pytest.mark.parametrize("call", [pay(), settle()], ids=["call", "step"])
def test_a_secret_in_a_url_in_an_error_reaches_neither_the_model_nor_the_logs(caplog, call, url):
    bank = Bank(ValueError(f"cannot use '{url}' today"))
    engine = scripted([call, *FINE], [bank.pay, settling(bank.pay)])
    with caplog.at_level(logging.DEBUG):
        engine.run("Pay.")
    told = text_of(engine.model.requests[-1])
    assert "db.example" in told
    assert "hunter2" not in told + caplog.text


def test_a_secret_is_masked_before_a_long_error_is_cut_short():
    url = "postgresql://shop:" + "hunter2" * 150 + "@db.example/shop"
    engine = scripted([pay(), *FINE], [Bank(ValueError(f"cannot use {url}")).pay])
    engine.run("Pay.")
    assert "hunter2" not in text_of(engine.model.requests[-1])


def poster(*replies):
    posted = []

    def post(text: str) -> None:
        posted.append(text)

    return scripted([*replies, *FINE], [echo, post]), posted


@pytest.mark.parametrize(
    "text", ["In JSONPath, $[0] is the first item", "Write $[5].name for a name", "Use $$[0] here"]
)
@pytest.mark.parametrize("later", [False, True], ids=["this turn", "a later turn"])
def test_text_of_the_user_that_looks_like_a_reference_is_passed_on_as_it_is(text, later):
    calls = [ts.call("echo", {"value": "private"}), ts.call("post", {"text": text})]
    engine, posted = poster(*(["Shall I?"] if later else []), *calls)
    run = engine.run(f'Post "{text}".')
    if later:
        engine.resume(run, "Yes.")
    assert posted == [text]


def test_a_reference_that_the_user_did_not_write_is_still_resolved():
    engine, posted = poster(ts.call("echo", {"value": 7}), ts.call("post", {"text": "It is $[0]"}))
    engine.run("Post the number.")
    assert posted == ["It is 7"]
