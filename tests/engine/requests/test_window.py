import json

import pytest
from scripting import results_in, scripted, text_of, triggers

import toolstate as ts

ROWS = {"total": 5000, "rows": [{"id": n, "text": "word " * 18} for n in range(5000)], "next": "p2"}
OVERFLOW = ts.Reply((), "error", problem="too long", overflow=True)
TOOLS = [
    ts.tool(lambda: ROWS, name="rows"),
    ts.tool(lambda n: f"page {n}: " + "word " * 300, name="page", read_only=True),
    ts.tool(lambda value: len(value), name="count"),
]


class Windowed(ts.Scripted):
    def __init__(self, window, replies):
        super().__init__(replies)
        self.window = window

    def describe(self):
        return ts.Profile(window=self.window)


def windowed(window, replies, system="Be brief."):
    limits = ts.Limits(max_iterations=None)
    return ts.Engine(Windowed(window, replies), TOOLS, system=system, limits=limits)


def pages(count):
    return [ts.call("page", {"n": n}) for n in range(count)]


def assert_well_formed(request):
    assert [message.role for message in request.messages[:2]] == ["system", "user"]
    asked = [call.id for message in request.messages for call in message.calls]
    assert asked == [message.result.call_id for message in request.messages if message.result]


@pytest.mark.parametrize("window", [4096, None])
def test_a_large_result_is_shortened_for_the_model_alone(window, tmp_path):
    engine = windowed(window, [ts.call("rows"), ts.call("count", {"value": "$[0].rows"}), "."])
    run = engine.run("Go.", journal=tmp_path / "run.jsonl")
    (seen,) = results_in(engine.model.requests[1])
    assert len(json.dumps(seen)) < 3 * (window or 12_000)
    assert list(seen["result"]) == ["total", "rows", "next"]
    assert list(seen["result"]["rows"][0]) == ["id", "text"]
    assert "more items" in seen["result"]["rows"][-1]
    assert [entry.result for entry in run.execution_history] == [ROWS, 5000]
    assert ts.load(tmp_path / "run.jsonl") == run


def test_a_conversation_that_fits_is_sent_whole():
    engine = windowed(8192, [*pages(3), "."])
    run = engine.run("Go.")
    assert engine.model.requests[-1].messages[1:] == run.messages[:-1]


def test_old_results_give_way_first_and_the_system_prompt_and_the_question_never_do():
    engine = windowed(2048, [*pages(40), "Read."])
    run = engine.run("What do the pages say?")
    assert run.final_result == "Read."
    for request, entry in zip(engine.model.requests[1:], run.execution_history, strict=True):
        assert_well_formed(request)
        assert request.messages[0].text.startswith("Be brief.")
        assert request.messages[1].text == "What do the pages say?"
        assert results_in(request)[-1]["result"] == entry.result
        assert len(text_of(request)) < 3 * 2048


def test_each_turn_after_a_shortened_one_still_begins_with_a_question():
    engine = windowed(2048, [*pages(25), "Read."] * 3)
    run = engine.resume(engine.resume(engine.run("First."), "Second."), "Third.")
    assert run.state == "done"
    for number, request in enumerate(engine.model.requests):
        assert_well_formed(request)
        assert ["First.", "Second.", "Third."][number // 26] in text_of(request)


def test_many_large_results_of_one_reply_share_the_window():
    engine = windowed(4096, [[ts.call("rows")] * 3 + pages(6), "."])
    assert engine.run("Go.").state == "done"
    assert len(results_in(engine.model.requests[1])) == 9
    assert len(text_of(engine.model.requests[1])) < 3 * 4096


@pytest.mark.parametrize("large", ["system", "question"])
def test_a_request_that_cannot_fit_is_not_sent_and_resumes_in_a_larger_window(large):
    texts = {"system": "Be brief.", "question": "Go.", large: "word " * 5000}
    engine = windowed(2048, ["Fits."], texts["system"])
    run = engine.run(texts["question"])
    assert (run.exhausted_reason, engine.model.requests) == ("context", [])
    assert "num_ctx" in run.error
    engine.model.window = 32_000
    assert engine.resume(run).final_result == "Fits."


def test_an_overflow_that_the_server_reports_is_shortened_and_retried_at_no_cost_in_attempts():
    engine = scripted([*pages(4), OVERFLOW, "."], TOOLS, retry=ts.Retry(attempts=1))
    run = engine.run("Go.")
    assert triggers(run)[-3:] == ["error", "retry_model", "end_turn"]
    refused, accepted = map(text_of, engine.model.requests[-2:])
    assert len(accepted) < len(refused)


def test_overflows_that_no_shortening_mends_end_as_context():
    run = scripted([*pages(4), *[OVERFLOW] * 50], TOOLS).run("Go.")
    assert (run.exhausted_reason, len(run.execution_history)) == ("context", 4)
