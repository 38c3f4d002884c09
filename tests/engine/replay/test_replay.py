import json
import re

import pytest
from attrs import define
from hypothesis import given, settings
from hypothesis import strategies as st
from loopback import Server, calls, closed_port_url, say
from refund_shop import Shop

import toolstate as ts
from toolstate import call


class Busy(Exception):
    pass


@ts.tool(read_only=True)
def price(item: str, count: int = 1):
    """The price of an item."""
    return {"total": 3 * count}


@ts.tool(retry=ts.Retry(attempts=1))
def pay(amount: int):
    return "paid"


def failing(error, **options):
    def fn():
        raise error

    return ts.Tool("fetch", "", {}, fn, read_only=True, **options)


def priced(fn, **options):
    """`price` as it is declared, with another body."""
    return ts.Tool("price", price.description, price.parameters, fn, read_only=True, **options)


BUY = [[call("price", {"item": "tea"}), call("pay", {"amount": "$[0].total"})], "Bought."]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.jsonl"


@pytest.fixture
def record(path):
    def record(replies=BUY, tools=(price, pay), **options):
        options.setdefault("retry", ts.Retry(base_delay=0))
        engine = ts.Engine(ts.Scripted(replies), tools, **options)
        engine.run("Buy tea", journal=path)
        return engine.replace(model=ts.Scripted([]))

    return record


def mismatch(path, engine, **options):
    with pytest.raises(ts.ReplayMismatch) as caught:
        ts.replay(path, engine, **options)
    return str(caught.value)


def rewrite(path, old, new):
    text = path.read_text()
    assert re.search(old, text)
    path.write_text(re.sub(old, new, text))


def test_a_replay_asks_no_model_runs_no_tool_and_writes_nothing(path, tmp_path):
    run = Shop(tmp_path / "live").finish(path)
    before, shop = path.read_bytes(), Shop(tmp_path / "replayed")
    replayed = ts.replay(path, shop.engine.replace(retry=ts.Retry(base_delay=1e6, max_delay=1e6)))
    assert replayed == run and not shop.ledger
    ts.Engine(ts.Scripted(["More."])).resume(replayed, "And?")
    assert path.read_bytes() == before


def test_a_changed_system_prompt_shows_the_line_that_changed(path, record):
    rules = [f"Rule {number}." for number in range(500)]
    engine = record(system="\n".join(rules))
    rules[300] = "Be rude."
    message = mismatch(path, engine.replace(system="\n".join(rules)))
    assert message.startswith(f"{path}, at transition 1 (from awaiting_model): the system prompt")
    assert "- Rule 300.\n+ Be rude." in message and len(message.splitlines()) < 12


def test_a_run_whose_setup_changed_replays_with_the_engine_that_it_ended_with(path, record):
    first = record(system="Sell.")
    model = ts.Scripted([call("price", {"item": "jam"}), "Three."])
    last = first.replace(model=model, system="Advise.", tools=[price])
    run = last.resume(path, "And jam?")
    assert ts.replay(path, last, run_tools=True) == run
    assert "transition 5 (from awaiting_model): the system prompt" in mismatch(path, first)
    assert "max_iterations" in mismatch(path, last.replace(limits=ts.Limits(max_iterations=1)))


def test_a_change_of_model_alone_leaves_the_whole_run_checked(path, record):
    model = ts.Scripted(["Welcome."])
    model.name = "another"
    engine = record().replace(model=model)
    engine.resume(path, "Thanks.")
    assert "transition 3" in mismatch(path, engine.replace(limits=ts.Limits(max_iterations=1)))


def test_a_long_line_is_shown_where_it_changed(path, record):
    engine = record(system="word " * 2000 + "kind" + " word" * 2000)
    message = mismatch(path, engine.replace(system=engine.system.replace("kind", "rude\x1b")))
    assert "kind" in message and "rude\\x1b" in message and len(message) < 600


def test_a_changed_tool_is_named(path, record):
    engine = record()

    def pay_again(amount: float):
        return "paid"

    message = mismatch(path, engine.replace(tools=[price, ts.tool(pay_again, name="pay")]))
    assert re.search(
        r'schema of the tool pay.*- +"type": "integer"\n\+ +"type": "number"', message, re.S
    )
    assert '-   "pay"' in mismatch(path, engine.replace(tools=[price]))
    assert "read_only" in mismatch(
        path, engine.replace(tools=[price, ts.tool(pay, read_only=True)])
    )


@pytest.mark.parametrize(
    "limit, value",
    [("max_iterations", 1), ("max_tool_calls", 1), ("max_tool_calls", 2), ("max_seconds", 0)],
)
def test_a_limit_that_now_bites_is_named(path, record, limit, value):
    assert limit in mismatch(path, record().replace(limits=ts.Limits(**{limit: value})))


def test_limits_of_tokens_and_of_parallel_calls_are_applied_too(path, record):
    reads = ts.Reply([call("price", {"item": item}) for item in "ab"], usage=ts.Usage(50, 50, 1))
    engine = record([reads, "ok"])
    for limit in ("max_total_tokens", "max_parallel"):
        assert limit in mismatch(path, engine.replace(limits=ts.Limits(**{limit: 1})))


def test_a_limit_that_no_longer_bites_is_named_with_its_transition(path, record):
    engine = record(limits=ts.Limits(max_iterations=1))
    assert ts.replay(path, engine).exhausted_reason == "max_iterations"
    with pytest.raises(ts.ReplayMismatch, match=r"(?s)transition 3.*max_iterations") as caught:
        ts.replay(path, engine.replace(limits=ts.Limits()))
    assert len(caught.value.run.transitions) == 2


def test_a_limit_that_is_never_reached_may_change(path, record):
    assert ts.replay(path, record().replace(limits=ts.Limits(50, 50, 50, 5000))).state == "done"


def test_time_is_the_recorded_time(path, record):
    engine = record(limits=ts.Limits(max_seconds=3600))
    assert ts.replay(path, engine).state == "done"
    rewrite(path, r'("call_ended", "time": ")\d{4}', r"\g<1>2999")
    assert "max_seconds" in mismatch(path, engine)


def test_attempts_are_applied_afresh(path, record):
    engine = record([ConnectionError, ConnectionError, "ok"])
    assert "model_unavailable" in mismatch(path, engine.replace(retry=ts.Retry(attempts=2)))
    path.unlink()
    engine = record([call("fetch"), "ok"], [failing(TimeoutError())])
    assert "now: retry call 0" in mismatch(path, engine.replace(retry=ts.Retry(attempts=4)))


@pytest.mark.parametrize("recorded, now", [((), Busy), (Busy, ()), (Exception, KeyError)])
def test_the_list_of_errors_to_retry_is_applied_afresh(path, record, recorded, now):
    retry = ts.Retry(base_delay=0, on=recorded)
    engine = record([call("fetch"), "ok"], [failing(Busy())], retry=retry)
    assert ts.replay(path, engine).state == "done"
    assert "after Busy" in mismatch(path, engine.replace(retry=ts.Retry(on=now)))


def test_approval_rules_are_applied_afresh(path, record):
    def asking(rule):
        return [price, ts.tool(pay, approval=rule)]

    engine = record(tools=asking(lambda arguments: arguments["amount"] > 2))
    assert ts.replay(path, engine).pending[0].arguments == {"amount": 3}
    message = mismatch(
        path, engine.replace(tools=asking(lambda arguments: arguments["amount"] > 5))
    )
    assert "recorded: pause call 1 (pay) for approval\n+ now: run call 1 (pay)" in message


def test_guards_and_their_reasons_are_applied_afresh(path, record):
    def guarded(reason):
        return [price, ts.tool(pay, guard=lambda arguments, history: reason)]

    engine = record(tools=guarded("Too dear"))
    assert ts.replay(path, engine).execution_history[1].error == "Too dear"
    assert "- Too dear\n+ Closed" in mismatch(path, engine.replace(tools=guarded("Closed")))
    assert "now: run call 1" in mismatch(path, engine.replace(tools=guarded(None)))


def test_rules_for_the_answer_are_applied_afresh(path, record):
    @define
    class Bill:
        total: int

    engine = record(["three", '{"total": 3}'], output=Bill)
    assert ts.replay(path, engine).output == Bill(3)
    assert "schema of the output" in mismatch(path, engine.replace(output=int))
    assert "call price" in mismatch(path, engine.replace(require=["price"]))


def test_arguments_that_no_longer_follow_from_the_reply_are_shown(path, record):
    engine = record()
    rewrite(path, '"total": 3', '"total": 4')
    message = mismatch(path, engine)
    assert "arguments of call 1 (pay)" in message and '+   "amount": 4' in message


def test_the_host_the_model_and_the_mode_may_change(path):
    with Server([calls(("price", {"item": "tea"})), say("3")]) as server:
        run = ts.Engine(ts.Ollama("m", host=server.url), [price]).run("Tea?", journal=path)
    elsewhere = ts.Engine(ts.Ollama("other", host=closed_port_url()), [price], guided=True)
    assert ts.replay(path, elsewhere) == run


def test_our_own_wording_may_change(path, record):
    tools = [price, ts.tool(pay, guard=lambda arguments, history: 1 / 0)]
    wrong = [call("nope"), call("price", {}), call("price", {"item": "$[9]"})]
    replies = [
        "",
        [*wrong, call("pay", {"amount": 1})],
        "early",
        *[call("price", {"item": "a"})] * 9,
    ]
    engine = record(replies, tools, require=["price"])
    assert ts.load(path).exhausted_reason == "no_progress"
    rewrite(path, r'"(error|problem|rejection|text)": "', r'"\1": "In other words: ')
    assert ts.replay(path, engine).exhausted_reason == "no_progress"


def test_our_own_verdicts_stand_where_we_would_now_judge_otherwise(path, record):
    mended, refused = ({"item": "tea", "count": count} for count in ("2", "lots"))
    engine = record([call("price", mended), call("price", refused), "Six."])
    rewrite(path, '"count": "2"', '"count": "two"')
    rewrite(path, '"count": "lots"', '"count": 5')
    rewrite(path, '"Six."', lambda _: json.dumps('{"name": "price", "arguments": {"item": "a"}}'))
    run = ts.replay(path, engine)
    assert run.state == "done" and [entry.success for entry in run.execution_history] == [
        True,
        False,
    ]


def test_run_tools_compares_the_results_of_reads(path, record):
    engine = record()
    assert ts.replay(path, engine, run_tools=True).state == "done"
    dearer = engine.replace(tools=[priced(lambda item: {"total": 4}), pay])
    assert ts.replay(path, dearer).state == "done"
    message = mismatch(path, dearer, run_tools=True)
    assert "transition 2" in message and "result of call 0 (price)" in message
    assert '-     "total": 3\n+     "total": 4' in message
    broken = engine.replace(tools=[priced(lambda item: 1 / 0), pay])
    assert "ZeroDivisionError" in mismatch(path, broken, run_tools=True)


def test_run_tools_tells_true_from_one_and_ignores_the_order_of_keys(path, record):
    engine = record(BUY, [priced(lambda item: {"total": 1, "tax": 0}), pay])
    reordered = engine.replace(tools=[priced(lambda item: {"tax": 0, "total": 1}), pay])
    assert ts.replay(path, reordered, run_tools=True).state == "done"
    boolean = engine.replace(tools=[priced(lambda item: {"total": True, "tax": 0}), pay])
    assert "true" in mismatch(path, boolean, run_tools=True)


def test_run_tools_runs_a_write_only_by_name(path, tmp_path):
    Shop(tmp_path / "live").finish(path)
    shop = Shop(tmp_path / "replayed")
    ts.replay(path, shop.engine, run_tools=True)
    ts.replay(path, shop.engine, run_tools=["refund"])
    assert shop.ledger == ["find_order", "check_stock", "refund"]


def test_run_tools_gives_deps_to_an_async_tool(path):
    @ts.tool(read_only=True, timeout=60)
    async def stock(context: ts.CallContext):
        return context.deps

    engine = ts.Engine(ts.Scripted([call("stock"), "ok"]), [stock])
    run = engine.run("Stock?", journal=path, deps=4)
    assert ts.replay(path, engine, run_tools=True, deps=4) == run
    assert '+   "result": 5' in mismatch(path, engine, run_tools=True, deps=5)


@pytest.mark.parametrize("run_tools", [True, ["price"], [pay], 3])
def test_run_tools_that_would_run_nothing_is_an_error(path, record, run_tools):
    with pytest.raises(ts.ToolstateError, match="run_tools"):
        ts.replay(path, record(["ok"], [pay]), run_tools=run_tools)


_CALLS = st.sampled_from([*BUY[0], call("fetch"), call("nope"), call("pay", {"amount": "7"})])
_REPLIES = st.lists(_CALLS, min_size=1, max_size=3) | st.sampled_from(["ok", "", ConnectionError])
_LIMITS = st.builds(
    ts.Limits,
    max_iterations=st.integers(1, 4),
    max_tool_calls=st.none() | st.integers(0, 4),
    max_parallel=st.integers(1, 3),
)
_INPUTS = st.sampled_from(["And now?", None, ts.Approve(), ts.Deny(), ts.Resolve(1)])


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.lists(_REPLIES, max_size=8), _LIMITS, st.lists(st.tuples(_INPUTS, st.integers(1, 25))))
def test_any_run_replays_however_it_was_interrupted(tmp_path_factory, replies, limits, inputs):
    path = tmp_path_factory.mktemp("any") / "run.jsonl"
    tools = [price, failing(TimeoutError()), ts.tool(pay, approval=lambda it: it["amount"] > 5)]
    model = ts.Scripted([*replies, *["ok"] * (len(inputs) + 1)])
    engine = ts.Engine(model, tools, limits=limits, retry=ts.Retry(base_delay=0))
    engine.run("Go", journal=path)
    for given_, events in inputs:
        pending = ts.load(path).pending
        decisions = {each.id: given_ for each in pending if given_ and given_ != "And now?"}
        stream = engine.stream_resume(
            path, given_ if given_ == "And now?" else None, decisions=decisions
        )
        try:
            list(zip(range(events), stream, strict=False))
        except ts.ToolstateError as error:
            assert "unknown" in str(error) or "run out" in str(error)
        stream.close()
    assert ts.replay(path, engine) == ts.load(path)
