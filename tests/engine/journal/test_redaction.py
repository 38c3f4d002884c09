import re
from typing import Literal

import pytest
from attrs import define
from refund_shop import PROMPT

import toolstate as ts
from toolstate import call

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
