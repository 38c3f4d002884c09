"""What holds for any replies, failures, limits and decisions."""

import asyncio
import json
from collections import Counter

import cattrs
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

import toolstate as ts
from toolstate.states.table import TABLE

OPTIONS = {
    "read": {"read_only": True},
    "put": {"idempotent": True},
    "write": {},
    "pay": {"approval": True},
}

calls = st.builds(
    lambda name, value, failures, fatal: ts.call(
        name, {"value": value, "failures": failures, "fatal": fatal}
    ),
    st.sampled_from([*OPTIONS, "read", "missing"]),
    st.sampled_from([1, 2, "3", "bad", "$[0].value", "$[1].value", "$[2].value", "$[1].none"]),
    st.sampled_from([0, 0, 1, 3]),
    st.sampled_from([False, False, False, True]),
)
batches = st.lists(calls, min_size=1, max_size=4)
other_replies = st.sampled_from(
    [
        "An answer.",
        "",
        ConnectionError,
        ts.Reply("Cut o", "max_tokens", usage=ts.Usage(30, 30, 1)),
        ts.Reply((), "error", overflow=True),
    ]
)
replies = st.one_of(
    batches,
    batches.map(lambda parts: ts.Reply(parts, usage=ts.Usage(30, 10, 1))),
    other_replies,
)
scenarios = st.fixed_dictionaries(
    {
        "script": st.lists(replies, min_size=2, max_size=8),
        "limits": st.builds(
            ts.Limits,
            max_iterations=st.none() | st.integers(1, 5),
            max_tool_calls=st.none() | st.integers(0, 6),
            max_total_tokens=st.none() | st.integers(1, 150),
            max_parallel=st.none() | st.integers(1, 3),
        ),
        "retry": st.builds(ts.Retry, st.integers(1, 3), st.just(0), writes=st.booleans()),
        "moves": st.lists(
            st.sampled_from([ts.Approve(), ts.Approve(), ts.Deny("no"), ts.Resolve(1), "More."]),
            max_size=5,
        ),
    }
)


def play(script, limits, retry, moves, *, asynchronous):
    """Every state that the caller was given, and whether each try of a call was its last."""
    tries = []

    def work(value: int, failures: int, fatal: bool, context: ts.CallContext):
        tries.append((context.idempotency_key, context.attempt > failures))
        if context.attempt <= failures:
            raise ConnectionError
        if fatal:
            raise ValueError
        return {"value": value}

    tools = [ts.tool(work, name=name, **options) for name, options in OPTIONS.items()]
    engine = ts.Engine(
        ts.Scripted([*script, *["The end."] * 15]), tools, limits=limits, retry=retry
    )

    def call(method, *given, **options):
        if asynchronous:
            return asyncio.run(getattr(engine, f"a{method}")(*given, **options))
        return getattr(engine, method)(*given, **options)

    runs = [call("run", "Go.")]
    for move in [*moves, "That is all."]:
        if isinstance(move, str):
            while unknown := [e.id for e in runs[-1].pending if e.reason == "unknown_outcome"]:
                runs.append(call("resume", runs[-1], decisions=dict.fromkeys(unknown, ts.Deny())))
            runs.append(call("resume", runs[-1], move))
        else:
            decisions = {each.id: move for each in runs[-1].pending[-1:]}
            runs.append(call("resume", runs[-1], decisions=decisions))
    return runs, tries


@settings(
    max_examples=150,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
    phases=[Phase.generate],
)
@given(scenarios)
def test_the_promises_of_the_machine_hold_for_any_run(scenario):
    runs, tries = play(**scenario, asynchronous=False)
    twins, _ = play(**scenario, asynchronous=True)
    for run, twin in zip(runs, twins, strict=True):
        assert_it_follows_the_table(run)
        assert_it_has_ended(run)
        assert_each_call_has_one_result(run)
        assert (run.transitions, gist(run)) == (twin.transitions, gist(twin))
    assert_no_finished_call_ran_again(runs[-1], tries, scenario["retry"])
    for run in (runs[0], runs[-1]):
        data = json.loads(json.dumps(cattrs.unstructure(run)))
        assert cattrs.structure(data, ts.OrchestrationState) == run


def gist(run):
    return [(message.role, message.content) for message in run.messages], run.exhausted_reason


def assert_it_follows_the_table(run):
    assert set(run.transitions) <= set(TABLE)
    assert [transition.source for transition in run.transitions] == run.path[:-1]
    assert run.path[-1] == run.state


def assert_it_has_ended(run):
    assert run.state in (["executing_tools"] if run.pending else ["done", "exhausted"])
    assert (run.final_result is not None) == (run.state == "done")
    assert (run.exhausted_reason is not None) == (run.state == "exhausted")
    assert run.exhausted_reason != "max_seconds"


def assert_each_call_has_one_result(run):
    waiting = []
    for message in run.messages:
        if message.result:
            assert waiting.pop(0) == (message.result.call_id, message.result.tool)
        else:
            assert not waiting
            waiting = [(call.id, call.name) for call in message.calls]
    assert bool(waiting) == bool(run.pending)
    history = run.execution_history
    assert [entry.index for entry in history] == list(range(len(history)))
    assert len({entry.call_id for entry in history}) == len(history)


def assert_no_finished_call_ran_again(run, tries, retry):
    # A call that repeats one in doubt takes its key, so only the others can be told apart.
    repeated = {e.pending.repeats if e.type == "paused" else e.get("repeats") for e in run.events}
    tries, finished = [each for each in tries if each[0] not in repeated], set()
    for key, last in tries:
        assert key not in finished
        finished |= {key} if last else set()
    assert max(Counter(key for key, _ in tries).values(), default=0) <= retry.attempts
    approvals = sum(e.type == "decided" and e.decision == ts.Approve() for e in run.events)
    assert sum(e.type == "call_started" and e.tool == "pay" for e in run.events) <= approvals
