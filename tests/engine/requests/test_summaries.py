import asyncio
import re

import pytest
from scripting import QUICK, text_of

import toolstate as ts
from toolstate.engine.requests.sizes import message_tokens

WINDOW = 2048


class NoteTaker(ts.Model):
    """Its notes are the names that it was shown. It refuses what does not fit its window."""

    name = "notes"

    def __init__(self, faults=(), notes=None):
        self.requests, self.faults, self.notes = [], list(faults), notes

    def describe(self):
        return ts.Profile(window=WINDOW)

    def send(self, request):
        assert sum(map(message_tokens, request.messages)) < WINDOW
        self.requests.append(request)
        if not text_of(request).endswith(" words."):
            return ts.Reply("Yes.")
        if self.faults:
            return self.faults.pop(0)
        names = " ".join(re.findall(r"Name\w+", text_of(request)))
        return ts.Reply(self.notes or names, usage=ts.Usage(100, 10, 1))


def said(turn):
    return f"{'I am NameAda. ' * (turn == 0)}Turn {turn}: {'word ' * 80}"


def chat(engine, turns=40, **options):
    run = engine.run(said(0), **options)
    for turn in range(1, turns):
        run = engine.resume(run, said(turn))
    assert run.state == "done"
    return run


def long_history():
    turns = [[ts.Message("user", said(n)), ts.Message("assistant", "Yes.")] for n in range(60)]
    return [*(message for turn in turns for message in turn), ts.Message("user", "Who am I?")]


def summaries(run):
    return [event for event in run.events if event.type == "summarised"]


def test_without_a_summary_the_model_is_told_that_messages_were_left_out():
    engine = ts.Engine(NoteTaker())
    assert not summaries(chat(engine))
    first, *_, last = map(text_of, engine.model.requests)
    assert "left out" not in first
    assert "Earlier messages are left out" in last and "NameAda" not in last


def test_the_first_message_outlives_several_summaries_and_a_restart(tmp_path):
    run = chat(ts.Engine(NoteTaker(), summarise=True), journal=tmp_path / "run.jsonl")
    assert 1 < len(summaries(run)) < 15
    assert run.usage.requests == 40 + len(summaries(run))
    assert run.usage.input_tokens == 100 * len(summaries(run))
    engine = ts.Engine(NoteTaker(), summarise=True)
    assert ts.replay(tmp_path / "run.jsonl", engine) == run
    asyncio.run(engine.aresume(tmp_path / "run.jsonl", "Who am I?"))
    assert "NameAda" in engine.model.requests[-1].messages[0].text


def test_a_history_larger_than_the_window_is_summed_up_in_pieces():
    engine = ts.Engine(NoteTaker(), summarise=True)
    *items, run = engine.stream(long_history())
    assert len(summaries(run)) > 3 and "NameAda" in text_of(engine.model.requests[-1])
    assert [each.text for each in items if isinstance(each, ts.Delta)] == ["Yes."]


@pytest.mark.parametrize("overflow", [False, True])
def test_a_summary_that_meets_a_fault_is_asked_for_again(overflow):
    fault = ts.Reply((), "error", problem="down", overflow=overflow)
    engine = ts.Engine(NoteTaker([fault]), summarise=True, retry=QUICK)
    assert "retrying" in chat(engine, 20).path
    assert "NameAda" in text_of(engine.model.requests[-1])


def test_notes_that_run_on_are_cut_to_fit():
    run = chat(ts.Engine(NoteTaker(notes="on and " * 5000), summarise=True))
    assert all(len(each.text) < WINDOW for each in summaries(run))


def test_a_summary_counts_against_the_limit_on_tokens():
    engine = ts.Engine(NoteTaker(), summarise=True, limits=ts.Limits(max_total_tokens=200))
    run = engine.run(long_history())
    assert (run.exhausted_reason, len(summaries(run))) == ("max_total_tokens", 2)
