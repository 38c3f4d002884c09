import re
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

import pytest
from attrs import define
from believer import Believer
from loopback import closed_port_url
from refund_shop import PROMPT

import toolstate as ts
from toolstate import call
from toolstate.states.messages import Native, Text, Thinking

EMAIL = "ada@example.com"


@pytest.fixture
def copy(tmp_path):
    return tmp_path / "redacted.jsonl"


def test_a_redacted_journal_lacks_the_value_and_replays(shop, path, journal):
    run = ts.save(path, journal, redact=[EMAIL])
    assert EMAIL not in repr(ts.load(journal).events) and EMAIL in path.read_text()
    assert run.final_result == "Refunded 30 €, and told [redacted-1]."
    assert ts.replay(journal, shop.engine, run_tools=True) == run


def test_resume_refuses_a_redacted_run_however_it_comes(shop, journal, new_journal):
    run = ts.save(shop.start(None), journal, redact=EMAIL)
    decisions = {run.pending[0].id: ts.Approve()}
    copies = ts.fork(journal, new_journal(), at=1), ts.save(journal, new_journal())
    for each in (journal, run, ts.replay(journal, shop.engine), *copies):
        with pytest.raises(ts.JournalError, match="redacted"):
            shop.engine.resume(each, decisions=decisions)
    with pytest.raises(ts.JournalError, match="redacted"):
        shop.engine.run(PROMPT, journal=journal, if_exists="resume")
    assert "refund" not in shop.ledger


def test_a_value_is_hidden_in_every_place_and_spelling(copy):
    secret = 'zq"é\\xv'

    @ts.tool(read_only=True)
    def check(key: str):
        raise KeyError(key)

    lookup = ts.Tool("lookup", f"For {secret}", {}, lambda: {secret: [secret]}, read_only=True)
    replies = [[call("check", {"key": secret}), call(secret), call("lookup")], f"It is {secret}"]
    engine = ts.Engine(ts.Scripted(replies), [check, lookup], system=f"The key is {secret}.")
    ts.save(engine.run(secret, metadata={secret: secret}), copy, redact=[secret])
    assert not re.search("zq|xv", copy.read_text())
    assert ts.replay(copy, engine, run_tools=True).state == "done"
    with pytest.raises(ts.ReplayMismatch, match="system prompt"):
        ts.replay(copy, engine.replace(system=f"The lock is {secret}."))


def test_checks_and_rules_that_meet_a_placeholder_stand_as_recorded(copy):
    @define
    class Receipt:
        card: int

    @ts.tool(
        approval=lambda arguments: arguments["card"] < 1000,
        guard=lambda arguments, history: None if arguments["bank"] == "Nordbank" else "No.",
    )
    def charge(card: int, bank: Literal["Nordbank", "Other"]):
        return {"card": card}

    replies = [call("charge", {"card": 41114111, "bank": "Nordbank"}), '{"card": 41114111}']
    engine = ts.Engine(ts.Scripted(replies), [charge], output=Receipt)
    ts.save(engine.run("Pay"), copy, redact=[41114111, "Nordbank"])
    assert not re.search("41114111|Nordbank", copy.read_text())
    assert ts.replay(copy, engine, run_tools=["charge"]).get_successful_tools() == ["charge"]


def test_equal_values_share_a_placeholder_and_overlapping_ones_leave_nothing(copy):
    run = ts.Engine(ts.Scripted(["a@x.no b@x.no a@x.no abcde"])).run("Who?")
    saved = ts.save(run, copy, redact=[re.compile(r"\w@x\.no"), "abc", "cde"])
    assert saved.final_result == "[redacted-1] [redacted-2] [redacted-1] [redacted-3]"


@pytest.mark.parametrize("secret", ["e", "refund", "id", 3, re.compile(r"\d*"), re.compile(".+")])
def test_a_value_that_is_also_a_word_of_the_format_spoils_nothing(shop, path, copy, secret):
    ts.save(path, copy, redact=[secret])
    assert ts.replay(copy, shop.engine).transitions == ts.load(path).transitions


@pytest.mark.parametrize("redact", ["", [""], [None], b"key", [re.compile(b"key")], len])
def test_what_cannot_be_redacted_is_refused_before_anything_is_written(path, copy, redact):
    with pytest.raises(ts.ToolstateError, match="redact takes"):
        ts.save(path, copy, redact=redact)
    assert not copy.exists()


KEY = 'Zq7 "xV9"-Kp4/Wm2é8Rt6'
KEY_PATTERN = re.compile(r'Zq7 "\w+"-\w+/\w+t6')


@pytest.mark.parametrize("redact", [KEY, KEY_PATTERN], ids=["text", "pattern"])
@pytest.mark.parametrize("shift", range(1, len(KEY), 3))
def test_a_secret_is_hidden_wherever_the_engine_cut_it_short(copy, redact, shift):
    text = "-" * shift + f"-{KEY}" * 200

    @ts.tool(read_only=True)
    def fail():
        raise ValueError(text)

    @ts.tool(guard=lambda arguments, history: {}[text])
    def guarded(): ...

    @ts.tool
    def post(text: str): ...

    @ts.tool(read_only=True)
    def count(number: int): ...

    @ts.routine
    def publish(steps: ts.Steps):
        steps.call(post, text=text)
        raise ValueError("The page is gone.")

    calls = [call("fail"), call("count", {"number": text})]
    engine = ts.Engine(
        ts.Scripted([calls, call("publish"), call("guarded"), "No."]),
        [fail, guarded, count, publish],
    )
    run = engine.run("Go")
    assert ["…" in each.content for each in run.execution_history] == [True] * 4
    ts.save(run, copy, redact=redact)
    assert "-Z" not in copy.read_text()


def test_a_pattern_hides_the_start_of_a_secret_that_the_journal_never_held_whole(copy):
    @ts.tool(guard=lambda arguments, history: {}["-" * 440 + KEY + "-" * 99])
    def guarded(): ...

    run = ts.Engine(ts.Scripted([call("guarded"), "No."]), [guarded]).run("Go")
    assert "Zq7" in run.execution_history[0].error and not KEY_PATTERN.search(repr(run.events))
    ts.save(run, copy, redact=KEY_PATTERN)
    assert "Zq7" not in copy.read_text()


def test_the_end_of_a_secret_after_a_cut_is_hidden_and_other_words_stay(copy):
    run = ts.Engine(ts.Scripted(["I see… Zoo... Well, Zq7 … 8Rt6 and…t6."])).run("Go")
    saved = ts.save(run, copy, redact=[KEY, "east"])
    assert saved.final_result == "I see… Zoo... Well, [redacted-1] … [redacted-2] and…[redacted-3]."


def without_times(path, run_id):
    return re.sub(r'"time": "[^"]+"', "", path.read_text()).replace(run_id, "")


def test_two_guided_runs_that_differ_only_in_a_pin_are_the_same_once_redacted(tmp_path):
    def balance(pin: str) -> int:
        """Look up the balance of the account with this PIN."""
        return 30

    copies = []
    for pin in ("4821", "9073"):
        tools = [ts.tool(balance, read_only=True)]
        engine = ts.Engine(Believer(calls=[{"pin": pin}]), tools, guided=True)
        run = engine.run(f"What is the balance for PIN {pin}?")
        assert run.get_successful_tools() == ["balance"]
        ts.save(run, copy := tmp_path / f"{pin}.jsonl", redact=pin)
        assert ts.replay(copy, engine).transitions == run.transitions
        copies.append(without_times(copy, run.id))
    assert "consulted" in copies[0] and copies[0] == copies[1]


def test_a_servers_digests_and_sealed_thoughts_are_left_out(copy):
    thought = Thinking("Hm.", "c2VhbGVk", native=Native("0rigin", {"after": "d1gest"}))

    class Thinker(ts.Model):
        name = "thinker"

        def send(self, request):
            return ts.Reply([thought, Text("Done.")])

    ts.save(ts.Engine(Thinker()).run("My PIN is 4821."), copy, redact="4821")
    assert "Hm." in copy.read_text() and not re.search("c2VhbGVk|0rigin|d1gest", copy.read_text())


def test_the_digest_of_a_models_secret_option_is_left_out(copy):
    model = ts.OpenAI("m", base_url=closed_port_url(), api_key="k", options={"password": "4821"})
    run = ts.Engine(model, retry=ts.Retry(attempts=1)).run("Hi")
    assert "sha256:" in repr(run.events)
    ts.save(run, copy, redact="4821")
    assert "sha256:" not in copy.read_text()


def test_an_id_that_holds_a_secret_is_hidden_with_its_digests(shop, copy, tmp_path):
    journal = ts.SQLite(tmp_path / "runs.db").journal(f"chat with {EMAIL}")
    (pending,) = shop.start(journal).pending
    shop.finish(journal)
    assert ts.save(journal, copy, redact=EMAIL).id == "chat with [redacted-1]"
    assert EMAIL not in copy.read_text() and pending.id not in copy.read_text()
    assert ts.replay(copy, shop.engine).state == "done"


@dataclass
class Case:
    pin: str | None = None


def test_two_workflow_runs_that_differ_only_in_a_pin_are_the_same_once_redacted(tmp_path):
    def pay(pin: str, memo: str) -> str:
        return f"paid with {pin}"

    workflow = ts.Workflow(
        data=Case,
        phases=[
            ts.Phase("waiting", say="Send the PIN."),
            ts.Form(pay, bind={"pin": "pin"}),
            ts.Phase("paid", say=lambda case: f"Paid with {case.pin}."),
        ],
        moves=[
            ts.Move("waiting", "pay", signal="pin", set=lambda pin: {"pin": pin}),
            ts.Move("pay", "paid", after="pay"),
        ],
    )
    engine = ts.Engine(None, workflow=workflow, clock=lambda: datetime(2030, 1, 1, tzinfo=UTC))
    copies = []
    for pin in ("PIN4821", "PIN9073"):
        run = engine.signal(engine.run("Hi", metadata={"pin": pin}), "pin", pin, id=pin)
        run = engine.resume(run, ts.Fill({"memo": f"For {pin}"}))
        run = engine.resume(run, ts.Fill(agree=run.form.confirming))
        run = engine.cancel(run, f"{pin} was stolen")
        assert [each.outcome for each in run.writes] == ["made"]
        saved = ts.save(run, copy := tmp_path / f"{pin}.jsonl", redact=[pin, "pay", "waiting"])
        assert saved.phases == run.phases and ts.replay(copy, engine).phases == run.phases
        copies.append(without_times(copy, run.id))
    assert copies[0] == copies[1]
