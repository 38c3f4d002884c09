import httpx
import pytest
from scripting import both_drivers, entry_of, results_in, scripted, text_of, triggers

import toolstate as ts


def failing(*errors, **options):
    """A tool that raises each error in turn, and then succeeds."""
    left = list(errors)

    def flaky():
        if left:
            raise left.pop(0)
        return "fine"

    return ts.tool(flaky, **options)


def waits(run):
    return [e.waited for e in run.events if e.type == "moved" and e.trigger.startswith("retry")]


@both_drivers
def test_a_recoverable_failure_passes_through_retrying_and_finished_calls_stay_finished(drive):
    ran = []
    steady = ts.tool(lambda: ran.append(1), name="steady", read_only=True)
    tools = [failing(TimeoutError(), read_only=True), steady]
    run = drive(scripted([[ts.call("flaky"), ts.call("steady")], "."], tools))
    assert triggers(run) == ["tool_use", "tool_failed", "retry_tools", "tools_finished", "end_turn"]
    assert [(entry.tool, entry.attempts) for entry in run.execution_history] == [
        ("flaky", 2),
        ("steady", 1),
    ]
    assert ran == [1]


def test_when_the_attempts_are_spent_the_model_gets_the_last_real_error():
    flaky = failing(
        TimeoutError("one"), TimeoutError("two"), ConnectionResetError("three"), read_only=True
    )
    engine = scripted([ts.call("flaky"), "It failed."], [flaky])
    run = engine.run("Go.")
    assert triggers(run).count("tool_failed") == 2
    assert results_in(engine.model.requests[1]) == [
        {
            "success": False,
            "index": 0,
            "error": "three",
            "error_type": "ConnectionResetError",
            "recoverable": True,
        }
    ]


@pytest.mark.parametrize(
    ("error", "options", "attempts"),
    [
        (ConnectionError(), {}, 1),
        (ConnectionError(), {"retry": ts.Retry(base_delay=0, writes=True)}, 2),
        (ValueError(), {"read_only": True}, 1),
        (FileNotFoundError(), {"read_only": True}, 1),
        (StopIteration(), {"read_only": True, "timeout": 20}, 1),
        (KeyError(), {"retry": ts.Retry(base_delay=0, on=[LookupError]), "read_only": True}, 2),
        (ConnectionError(), {"retry": ts.Retry(attempts=1)}, 1),
        (httpx.ReadTimeout(""), {"read_only": True}, 2),
        (httpx.ConnectError(""), {"idempotent": True}, 2),
        (httpx.ReadTimeout(""), {}, 1),
    ],
)
def test_only_a_recoverable_error_is_tried_again(error, options, attempts):
    entry = entry_of(failing(error, **options))
    assert (entry.attempts, entry.success) == (attempts, attempts == 2)


def test_the_model_gets_a_brief_error_and_the_record_keeps_the_traceback():
    engine = scripted([ts.call("flaky"), "."], [failing(ValueError("bad " * 5000))])
    entry = engine.run("Go.").execution_history[0]
    assert len(entry.error) <= 500
    assert "Traceback" not in text_of(engine.model.requests[1])
    assert "Traceback" in entry.detail
    assert "bad " * 4999 in entry.detail


def test_an_error_with_no_readable_text_is_named_by_its_type():
    class Unprintable(Exception):
        def __str__(self):
            raise RuntimeError

    assert entry_of(failing(Unprintable())).error == "Unprintable"


@both_drivers
def test_waits_double_up_to_the_cap_and_none_follows_the_last_try(drive):
    retry = ts.Retry(attempts=4, base_delay=0.01, max_delay=0.03, jitter=0)
    outage = drive(scripted([ConnectionError("refused")] * 4, retry=retry))
    assert (outage.exhausted_reason, outage.final_result) == ("model_unavailable", None)
    assert "refused" in outage.error
    flaky = failing(*[TimeoutError()] * 4, read_only=True)
    run = drive(scripted([ts.call("flaky"), "."], [flaky], retry=retry))
    assert waits(outage) == waits(run) == [0.01, 0.02, 0.03]
    assert run.events[-1].at - run.events[0].at >= 0.059


def test_waits_have_jitter():
    retry = ts.Retry(base_delay=0.01)
    seen = {waits(scripted([TimeoutError, "."], retry=retry).run("Go."))[0] for _ in range(5)}
    assert len(seen) > 1
    assert all(0.009 <= wait <= 0.011 for wait in seen)


def test_the_defaults_are_three_tries_from_one_second():
    assert ts.Engine(ts.Scripted([])).retry == ts.Retry(3, 1.0)


def test_an_unusable_reply_is_asked_for_again_at_once():
    assert waits(scripted(["", "Hi."], retry=ts.Retry()).run("Go.")) == [0]


def test_the_wait_that_a_server_asks_for_is_kept_unless_it_is_very_long():
    run = scripted([ts.Reply((), "error", retry_after=0.02), "."]).run("Go.")
    assert waits(run) == [0.02]
    run = scripted([ts.Reply((), "error", retry_after=3600)]).run("Go.")
    assert run.exhausted_reason == "model_unavailable"
    assert "3600 s" in run.error
