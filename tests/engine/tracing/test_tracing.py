import asyncio
import json
import logging
import subprocess
import sys
import threading

import desks
import pytest
from loopback import Response, Server, calls, say
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes

import toolstate as ts

CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
PRIVATE = "private-words"
AT_ONCE = ts.Retry(base_delay=0)


@pytest.fixture
def spans(monkeypatch):
    """Gives the finished spans whose names start with a text, in the order of their ends."""
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    # set_tracer_provider works once a process, and would trace every later test.
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", provider)
    monkeypatch.delenv(CAPTURE, raising=False)
    return lambda name="": [s for s in exporter.get_finished_spans() if s.name.startswith(name)]


@pytest.fixture
def log(caplog):
    caplog.set_level(logging.INFO, "toolstate")
    return lambda: [record for record in caplog.records if record.name == "toolstate"]


@pytest.fixture(params=["run", "arun", "stream"])
def drive(request):
    return {
        "run": lambda engine: engine.run("Go."),
        "arun": lambda engine: asyncio.run(engine.arun("Go.")),
        "stream": lambda engine: list(engine.stream("Go."))[-1],
    }[request.param]


def echo(text: str) -> str:
    return text


def fail(text: str) -> str:
    raise ValueError(text)


def engine_for(replies, tools=(echo, fail), **options):
    return ts.Engine(ts.Scripted(replies), tools, retry=AT_ONCE, **options)


def errors(spans):
    for span in spans:
        assert span.status.is_ok == ("error.type" not in span.attributes)
    return [span.attributes.get("error.type") for span in spans]


def run_full_of_private_words():
    """They pass through every place that can hold content."""
    asked = [ts.call(name, {"text": PRIVATE}) for name in ("echo", "fail", PRIVATE, "pay")]
    replies = [
        ConnectionError(PRIVATE),
        [PRIVATE, *asked, ts.call("echo", {PRIVATE: 1})],
        PRIVATE,
        ts.ModelError(PRIVATE),
    ]
    pay = ts.tool(echo, name="pay", approval=True)
    engine = engine_for(replies, [echo, fail, pay], system=PRIVATE)
    run = engine.run(PRIVATE, metadata={"note": PRIVATE}, deps=PRIVATE)
    run = engine.resume(run, decisions={run.pending[0].id: ts.Deny(PRIVATE, by=PRIVATE)})
    with pytest.raises(ts.ModelError):
        engine.resume(run, PRIVATE)


def test_a_run_is_an_agent_span_over_its_requests_and_calls(spans):
    with (
        Server([calls(("echo", {"text": "a"})), say("a")]) as server,
        ts.Ollama("m", host=server.url) as model,
        trace.get_tracer("app").start_as_current_span("request"),
    ):
        run = ts.Engine(model, [echo]).run("Go.")
    asked, call, answered, agent, request = spans()
    assert [(span.name, span.kind.name) for span in (asked, call, answered, agent)] == [
        ("chat m", "CLIENT"),
        ("execute_tool echo", "INTERNAL"),
        ("chat m", "CLIENT"),
        ("invoke_agent", "INTERNAL"),
    ]
    assert asked.parent == call.parent == answered.parent == agent.context
    assert agent.parent == request.context
    assert agent.start_time <= asked.start_time <= asked.end_time <= call.start_time
    assert call.end_time <= answered.start_time <= answered.end_time <= agent.end_time
    assert dict(asked.attributes) == {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "ollama",
        "gen_ai.request.model": "m",
        "gen_ai.conversation.id": run.id,
        "gen_ai.response.finish_reasons": ("tool_call",),
        "gen_ai.usage.input_tokens": 10,
        "gen_ai.usage.output_tokens": 5,
    }
    assert dict(call.attributes) == {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.conversation.id": run.id,
        "gen_ai.tool.name": "echo",
        "gen_ai.tool.type": "function",
        "gen_ai.tool.call.id": run.execution_history[0].call_id,
        "toolstate.call.index": 0,
    }
    assert agent.attributes["gen_ai.usage.input_tokens"] == 20
    assert agent.attributes["toolstate.state"] == "done"


@pytest.mark.skipif(
    not hasattr(gen_ai_attributes, "GEN_AI_TOOL_CALL_ARGUMENTS"), reason="needs newer conventions"
)
def test_every_gen_ai_attribute_is_one_that_the_conventions_name(spans, monkeypatch):
    monkeypatch.setenv(CAPTURE, "true")
    run_full_of_private_words()
    engine_for(["[1]"], output=list[int]).run("Go.")
    used = {name for span in spans() for name in span.attributes if name.startswith("gen_ai.")}
    named = {value for value in vars(gen_ai_attributes).values() if isinstance(value, str)}
    assert "gen_ai.output.type" in used and used <= named


def test_a_span_that_a_tool_starts_is_a_child_of_its_call(spans, drive):
    both = threading.Barrier(2, timeout=30)

    def on_thread(text: str) -> None:
        with trace.get_tracer("app").start_as_current_span(f"query {text}"):
            both.wait()

    async def on_loop(text: str) -> None:
        with trace.get_tracer("app").start_as_current_span(f"query {text}"):
            await asyncio.sleep(0)

    names = ["on_thread", "on_thread", "on_loop"]
    asked = [ts.call(name, {"text": str(index)}) for index, name in enumerate(names)]
    drive(engine_for([asked, "Done."], [ts.tool(f, read_only=True) for f in (on_thread, on_loop)]))
    index_of = {s.context.span_id: s.attributes.get("toolstate.call.index") for s in spans()}
    parents = {span.name: index_of[span.parent.span_id] for span in spans("query")}
    assert parents == {"query 0": 0, "query 1": 1, "query 2": 2}
    assert trace.get_current_span() is trace.INVALID_SPAN


def test_runs_at_once_keep_to_their_own_traces(spans):
    async def main():
        engines = [engine_for([ts.call("echo", {"text": "a"}), "Done."]) for _ in range(3)]
        return await asyncio.gather(*(engine.arun("Go.") for engine in engines))

    runs = asyncio.run(main())
    pairs = {(s.context.trace_id, s.attributes["gen_ai.conversation.id"]) for s in spans()}
    assert len(dict(pairs)) == 3
    assert sorted(id for _, id in pairs) == sorted(run.id for run in runs)


def test_each_try_has_a_span_that_names_its_error(spans, drive):
    tries = iter([ConnectionError, None])

    @ts.tool(idempotent=True)
    def flaky() -> None:
        if error := next(tries):
            raise error

    asked = [ts.call("flaky"), ts.call("echo"), ts.call("made_up")]
    drive(engine_for([TimeoutError, ts.Reply("Cut", "max_tokens"), asked, "Done."], [flaky, echo]))
    assert errors(spans("chat")) == ["error", "max_tokens", None, None]
    assert errors(spans("execute_tool flaky")) == ["ConnectionError", None]
    assert errors(spans("execute_tool echo")) == ["BadArguments"]
    assert errors(spans("execute_tool unknown")) == ["UnknownTool"]
    assert errors(spans("invoke_agent")) == [None]


def test_an_exhausted_run_is_an_error_named_for_its_limit(spans):
    engine_for([ts.call("echo", {"text": "a"})], limits=ts.Limits(max_iterations=1)).run("Go.")
    assert errors(spans("invoke_agent")) == ["max_iterations"]


def test_a_pause_ends_the_span_and_the_resumed_run_shares_its_conversation(spans):
    engine = engine_for([ts.call("echo", {"text": "a"}), "Done."], [ts.tool(echo, approval=True)])
    run = engine.run("Go.")
    assert not spans("execute_tool")
    engine.resume(run, decisions={run.pending[0].id: ts.Approve()})
    first, second = spans("invoke_agent")
    assert errors([first, second]) == [None, None]
    assert [span.attributes["toolstate.pending"] for span in (first, second)] == [1, 0]
    assert [span.events[0].name for span in (first, second)] == ["paused", "decided"]
    assert {span.attributes["gen_ai.conversation.id"] for span in spans()} == {run.id}


def test_an_interrupted_run_leaves_no_span_open(spans, log):
    def interrupt() -> None:
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        engine_for([ts.call("interrupt")], [interrupt]).run("Go.")
    assert errors(spans()) == [None, "KeyboardInterrupt", "KeyboardInterrupt"]
    assert log()[-1].getMessage().endswith("interrupted by KeyboardInterrupt")


def test_leaving_a_stream_early_is_no_error(spans):
    stream = engine_for(["Done."]).stream("Go.")
    next(stream)
    stream.close()
    assert errors(spans("invoke_agent")) == [None]


@pytest.mark.parametrize("setting", [None, "false", "NO_CONTENT", "EVENT_ONLY"])
def test_spans_hold_no_content_by_default(spans, monkeypatch, setting):
    if setting:
        monkeypatch.setenv(CAPTURE, setting)
    run_full_of_private_words()
    assert len(spans("invoke_agent")) == 3
    assert PRIVATE not in "".join(span.to_json() for span in spans())


@pytest.mark.parametrize("setting", ["true", "SPAN_ONLY", "SPAN_AND_EVENT"])
def test_content_is_recorded_on_request_in_the_shapes_of_the_conventions(
    spans, monkeypatch, setting
):
    monkeypatch.setenv(CAPTURE, setting)
    asked = [ts.call("echo", {"text": "a"}), ts.call("fail", {"text": "why"})]
    run = engine_for([asked, "Done."], system="Be brief.").run("Go.")
    _, echoed, failed, chat, _ = spans()

    def content(span, name):
        return json.loads(span.attributes[f"gen_ai.{name}"])

    def text(words):
        return [{"type": "text", "content": words}]

    id = run.execution_history[0].call_id
    user, assistant, result, _ = content(chat, "input.messages")
    assert user == {"role": "user", "parts": text("Go.")}
    call = {"type": "tool_call", "id": id, "name": "echo", "arguments": {"text": "a"}}
    assert assistant["parts"][0] == call
    response = run.execution_history[0].content
    assert result["parts"] == [{"type": "tool_call_response", "id": id, "response": response}]
    assert content(chat, "system_instructions") == text("Be brief.")
    answer = {"role": "assistant", "parts": text("Done."), "finish_reason": "stop"}
    assert content(chat, "output.messages") == [answer]
    assert content(echoed, "tool.call.arguments") == {"text": "a"}
    assert content(echoed, "tool.call.result") == "a"
    assert failed.status.description == "why"


def test_a_key_is_in_no_span_or_log_even_with_content_on(spans, caplog, monkeypatch):
    monkeypatch.setenv(CAPTURE, "true")
    caplog.set_level(logging.DEBUG)
    with (
        Server([Response(401, {"error": f"bad key {PRIVATE}"})]) as server,
        ts.Ollama("m", host=server.url, headers={"Authorization": f"Bearer {PRIVATE}"}) as model,
        pytest.raises(ts.ModelError),
    ):
        ts.Engine(model).run("Go.")
    assert errors(spans()) == ["ModelError", "ModelError"]
    assert PRIVATE not in caplog.text + "".join(span.to_json() for span in spans())


def test_the_log_has_a_record_for_each_event_and_tells_each_transition_once(log, drive):
    run = drive(engine_for([ConnectionError, ts.call("fail", {"text": "a"}), "Done."]))
    assert [(r.run_id, r.event) for r in log()] == [(run.id, event.type) for event in run.events]
    clauses = [clause for r in log() for clause in r.getMessage().split(": ", 1)[1].split("; ")]
    moves = list(map(str, run.transitions))
    assert [clause for clause in clauses if clause in moves] == moves
    assert "call 0 (fail) failed with ValueError" in clauses


def test_the_log_of_a_resumed_run_tells_only_what_is_new(log):
    engine = engine_for(["One.", "Two."])
    first = engine.run("Go.")
    before = len(log())
    second = engine.resume(first, "Again.")
    assert [r.event for r in log()[before:]] == [e.type for e in second.events[before:]]
    assert str(first.transitions[0]) not in log()[before].getMessage()


def test_the_log_never_holds_content(log, monkeypatch):
    monkeypatch.setenv(CAPTURE, "true")
    run_full_of_private_words()
    assert log() and PRIVATE not in str([vars(record) for record in log()])


def test_a_replay_is_neither_traced_nor_logged(spans, log, tmp_path):
    engine = engine_for([ts.call("echo", {"text": "a"}), "Done."])
    engine.run("Go.", journal=tmp_path / "run.jsonl")
    before = len(spans()), len(log())
    ts.replay(tmp_path / "run.jsonl", engine)
    assert (len(spans()), len(log())) == before


def test_a_program_that_sets_up_neither_prints_nothing_and_loads_no_opentelemetry():
    code = (
        "import sys, toolstate as ts\n"
        "ts.Engine(ts.Scripted([ts.call('made_up'), 'Done.'])).run('Go.').raise_for_state()\n"
        "assert 'opentelemetry' not in sys.modules"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def outline(spans, parent=None):
    children = sorted((s for s in spans if s.parent == parent), key=lambda s: s.start_time)
    for span in children:
        for child in (s for s in spans if s.parent == span.context):
            assert span.start_time <= child.start_time <= child.end_time <= span.end_time
    return [[s.name, *below] if (below := outline(spans, s.context)) else s.name for s in children]


def desk():
    """Two phases. The second has its own model, which calls a routine that runs a sub-agent."""
    junior, senior = ts.Scripted(["Looked."]), ts.Scripted([ts.call("review"), "Done."])
    junior.name, senior.name = "junior", "senior"
    child = ts.Engine(junior, workflow=ts.Workflow([ts.Phase("look")]))

    @ts.routine
    def review(steps: ts.Steps) -> None:
        steps.call(echo, text="a")
        steps.ask(PRIVATE)
        steps.run(child, PRIVATE)

    workflow = ts.Workflow(
        [ts.Phase("sort"), ts.Phase("settle", tools=[review], model=senior)],
        [ts.Move("sort", "settle", on="answer")],
    )
    engine = engine_for(["Sorted."], workflow=workflow)
    run = engine.run("Go.")
    return engine.resume(run, decisions={run.pending[0].id: ts.Resolve(PRIVATE)})


def test_stays_and_steps_nest_and_a_pause_divides_them(spans):
    run = desk()
    child = ["execute_tool steps.run", ["phase look", "chat junior"]]
    assert outline(spans()) == [
        [
            "invoke_agent",
            ["phase sort", "chat scripted"],
            ["phase settle", "chat senior", ["execute_tool review", "execute_tool echo"]],
        ],
        ["invoke_agent", ["phase settle", ["execute_tool review", child], "chat senior"]],
    ]
    assert set(errors(spans())) == {None}
    assert {span.attributes["gen_ai.conversation.id"] for span in spans()} == {run.id}
    assert spans("phase settle")[0].attributes["toolstate.phase.cause"] == "answer"
    assert PRIVATE not in "".join(span.to_json() for span in spans())


def test_a_message_that_ends_a_paused_routine_fails_its_span(spans):
    @ts.routine
    def settle(steps: ts.Steps) -> None:
        steps.call(ts.tool(echo, approval=True), text="a")

    engine = engine_for([ts.call("settle"), "Done."], [settle])
    engine.resume(engine.run("Go."), "Never mind.")
    first, second = errors(spans("execute_tool settle"))
    assert first is None and second is not None


def test_the_log_says_in_which_phase_and_which_nested_run(log):
    run = desk()
    assert [record.within for record in log()] == [event.within for event in run.events]
    lines = [record.getMessage().removeprefix(f"run {run.id}") for record in log()]
    assert " in settle: entered (answer)" in lines
    assert "/0: call 0 (echo) succeeded" in lines
    answered = "reply with 0 tokens in, 0 out; awaiting_model --end_turn--> done"
    assert f"/0/2 in look: {answered}" in lines
    assert PRIVATE not in str([vars(record) for record in log()])


def test_a_summary_has_a_span_and_its_tokens_count(spans):
    class Forgetful(ts.Model):
        name = "forgetful"

        def describe(self):
            return ts.Profile(window=600)

        def send(self, request):
            return ts.Reply("word " * 60, usage=ts.Usage(7, 3))

    engine = ts.Engine(Forgetful(), summarise=True)
    run = engine.run("Go.")
    for _ in range(8):
        run = engine.resume(run, "word " * 60)
    asides = [span for span in spans("chat") if "toolstate.aside" in span.attributes]
    assert len(asides) == sum(event.type == "summarised" for event in run.events) > 0
    for name in ("chat", "invoke_agent"):
        spent = sum(span.attributes["gen_ai.usage.input_tokens"] for span in spans(name))
        assert spent == run.usage.input_tokens


def test_a_lone_surrogate_reaches_no_exporter(spans, monkeypatch):
    monkeypatch.setenv(CAPTURE, "true")
    engine_for([ts.call("fail", {"text": "a\ud800"}), "Done."]).run("Go.")
    assert spans("execute_tool")[0].status.description == "a\\ud800"


def noted(spans):
    return [(e.name, dict(e.attributes)) for span in spans("invoke_agent") for e in span.events]


def test_timers_and_signals_are_events_of_the_root_and_an_aside_is_a_span(spans):
    desks.three_days()
    assert spans("invoke_agent")[0].attributes["toolstate.due"] == "2030-03-05T09:00:00+00:00"
    assert [it["kind"] for name, it in noted(spans) if name == "woken"] == ["timer", "signal"]
    assert ("signalled", {"name": "paid"}) in noted(spans)
    (aside,) = spans("aside")
    inside = [span.name for span in spans() if span.parent == aside.context]
    assert inside == ["chat scripted", "execute_tool verify", "chat scripted"]


def test_a_cancel_is_an_event_and_its_clean_up_has_spans(spans):
    desks.cancelled()
    assert ("interrupted", {"cause": "cancel"}) in noted(spans)
    assert errors(spans("invoke_agent")) == [None, "cancelled"]
    assert errors(spans("execute_tool release")) == [None]
    assert "out of stock" not in "".join(span.to_json() for span in spans())


def test_an_edit_a_change_of_data_and_an_operators_move_show_without_their_content(spans):
    desks.edited()
    desks.moved()
    assert ("decided", {"index": 2, "decision": "approve", "edited": True}) in noted(spans)
    assert ("entered", {"changed": ("customer",)}) in noted(spans)
    assert spans("phase locked")[0].attributes["toolstate.phase.cause"] == "operator"
    everything = "".join(span.to_json() for span in spans())
    assert "C-1" not in everything and "kim" not in everything


def test_the_spans_of_an_engine_with_a_clock_of_its_own_nest_in_time(spans):
    desks.three_days()
    assert len(outline(spans())) == 4
