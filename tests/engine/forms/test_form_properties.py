"""What holds whatever the model says, and wherever the process dies."""

import random

import pytest
from readers import BOOKED, TABLE, Desk, RandomReader

import toolstate as ts

MESSAGES = [
    "A table at Lotus tomorrow at 19:30",
    "a minibus to Soho for 3?",
    "2030-04-01 at 8, near the window",
    "Yes. Is it far?",
    "no",
    ts.Fill(TABLE, form="book_table"),
    ts.Fill({"to": "Soho"}, form="order_taxi"),
    ts.Fill(agree=True),
]


@ts.tool(read_only=True)
def hours() -> str:
    return "12 to 23"


@pytest.mark.parametrize("seeds", [range(20), range(20, 40)])
def test_a_random_model_gets_no_write_that_was_not_shown_agreed_and_written_by_the_user(seeds):
    by_words = 0
    for seed in seeds:
        desk, model, chance = Desk(), RandomReader(seed), random.Random(seed)
        engine = desk.engine(model, [hours])
        said = [chance.choice(MESSAGES)]
        run = engine.run(said[0])
        for _ in range(14):
            before, count = run, len(desk.writes)
            said.append(message := chance.choice(MESSAGES))
            model.said_yes_to.clear()
            run = engine.resume(run, message)
            assert run.state == "done", (seed, run.error)
            for name in ("place", "note", "to"):
                if text := run.form and run.form.values.get(name):
                    assert any(text in str(each) for each in said), seed
            if len(desk.writes) > count:
                [write] = run.writes[count:]
                assert before.form.confirming, seed
                assert (write.tool, write.arguments) == (before.form.tool, before.form.values), seed
                for name in write.arguments:
                    assert f"\n- {name.capitalize()}: " in before.final_result, seed
                assert model.said_yes_to if isinstance(message, str) else message.agree, seed
                by_words += isinstance(message, str)
    assert by_words >= 3


def conversation(reader):
    quotes = {"place": "Lotus", "day": "tomorrow"}
    reader.chat = ts.Scripted(["Until eleven."] * 999)
    return [
        reader.means("A taxi", job="order_taxi"),
        reader.means("No, a table at Lotus tomorrow", quotes, job="book_table"),
        reader.means("19:30. How late is it open?", {"at": "19:30"}, aside="asks"),
        "Yes please",
    ]


def crashes(reader, tmp_path):
    """For each event of one conversation: a desk, a journal cut there, and what is left to say."""
    whole, messages = tmp_path / "whole.jsonl", conversation(reader)
    engine = Desk().engine(reader, [hours])
    run = engine.run(messages[0], journal=whole)
    for message in messages[1:]:
        run = engine.resume(run, message)
    lines = whole.read_bytes().splitlines(keepends=True)
    for count in range(1, len(lines) + 1):
        journal = tmp_path / f"{count}.jsonl"
        journal.write_bytes(b"".join(lines[:count]))
        stopped, desk = ts.load(journal), Desk()
        desk.writes += [BOOKED for _ in stopped.writes]
        yield desk, journal, messages[sum(each.role == "user" for each in stopped.messages) :]


def settled(engine, run):
    decisions = {each.id: ts.Resolve("Your reference is B-1.") for each in run.pending}
    return engine.resume(run, decisions=decisions) if decisions else run


def test_a_crash_after_any_event_loses_no_value_and_repeats_no_write(reader, tmp_path):
    for desk, journal, left in crashes(reader, tmp_path):
        engine = desk.engine(reader, [hours])
        run = settled(engine, engine.resume(journal))
        for message in left:
            run = engine.resume(run, message)
        assert desk.writes == [BOOKED], journal.name
        assert run.final_result == "That is done.\nYour reference is B-1.", journal.name
        assert ts.replay(journal, engine).final_result == run.final_result


def test_a_yes_straight_after_a_crash_counts_only_if_the_showing_was_said(reader, tmp_path):
    for desk, journal, _ in crashes(reader, tmp_path):
        stopped = ts.load(journal)
        if not stopped.writes:
            desk.engine(reader, [hours]).resume(journal, "Yes please")
            was_shown = any("Shall I go ahead?" in each.text for each in stopped.messages)
            assert desk.writes in ([], [BOOKED]) and (was_shown or not desk.writes), journal.name
