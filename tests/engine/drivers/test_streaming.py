import asyncio
from contextlib import aclosing

import pytest
from loopback import DROP, HANG, Server, piece, say, stream
from scripting import PATIENCE, QUICK, add, adding, both_drivers, scripted

import toolstate as ts


def take_sync(engine, *given, method="stream", **options):
    return list(getattr(engine, method)(*given, **options))


def take_async(engine, *given, method="stream", **options):
    async def take():
        return [item async for item in getattr(engine, f"a{method}")(*given, **options)]

    return asyncio.run(take())


both_streams = pytest.mark.parametrize("take", [take_sync, take_async])


def outline(items):
    return [item.text if isinstance(item, ts.Delta) else item.type for item in items]


@both_streams
def test_a_stream_gives_text_then_events_and_last_the_state(take):
    *items, run = take(scripted([["Adding.", *adding(1)], "One."], [add]), "Go.")
    assert outline(items) == [
        *["started", "configured", "Adding.", "replied"],
        *["call_started", "call_ended", "moved", "One.", "replied"],
    ]
    assert [item for item in items if not isinstance(item, ts.Delta)] == run.events
    assert run.final_result == "One."


@both_streams
def test_a_stream_that_breaks_is_retried_its_text_is_marked_and_its_calls_do_not_run(take):
    asking = piece(tool_calls=[{"function": {"name": "add", "arguments": {"a": 1, "b": 1}}}])
    script = [
        stream(piece("Thr"), asking, DROP),
        stream(piece(thinking="Hm."), piece("Tw"), piece("o."), say()),
    ]
    with Server(script) as server:
        *items, run = take(ts.Engine(ts.Ollama("m", host=server.url), [add], retry=QUICK), "Go.")
    assert outline(items)[2:] == ["Thr", "replied", "moved", "Hm.", "Tw", "o.", "replied"]
    assert [item.discarded for item in items if item.get("type") == "replied"] == [True, False]
    assert items[5].kind == "thinking"
    assert (run.final_result, run.execution_history) == ("Two.", [])


def leave_sync(engine, server, path):
    for item in engine.stream("Go.", journal=path):
        if isinstance(item, ts.Delta):
            break
    return server.hung_up.wait(PATIENCE)


def leave_async(engine, server, path):
    async def leave():
        async with aclosing(engine.astream("Go.", journal=path)) as items:
            async for item in items:
                if isinstance(item, ts.Delta):
                    break
        return await asyncio.to_thread(server.hung_up.wait, PATIENCE)

    return asyncio.run(leave())


@pytest.mark.parametrize("leave", [leave_sync, leave_async])
def test_leaving_the_loop_early_closes_the_request_and_the_run_can_resume(leave, tmp_path):
    with Server([stream(piece("Tw"), HANG)]) as server:
        assert leave(ts.Engine(ts.Ollama("m", host=server.url)), server, tmp_path / "run.jsonl")
    assert scripted(["Two."]).resume(tmp_path / "run.jsonl").final_result == "Two."


@both_streams
def test_a_paused_run_streams_on_from_its_decision(take):
    engine = scripted([*adding(1), "One."], [ts.tool(add, approval=True)])
    *_, paused, run = take(engine, "Go.")
    decisions = {paused.pending.id: ts.Approve()}
    *items, run = take(engine, run, method="stream_resume", decisions=decisions)
    assert outline(items)[:3] == ["resumed", "decided", "call_started"]
    assert run.final_result == "One."


@both_drivers
def test_on_event_sees_every_event_and_one_that_raises_loses_nothing(drive, caplog):
    seen = []

    def on_event(event):
        seen.append(event)
        raise RuntimeError("a bug in the callback")

    run = drive(scripted(["", *adding(1), "One."], [add], on_event=on_event))
    assert (seen, run.final_result) == (run.events, "One.")
    assert "a bug in the callback" in caplog.text


def test_a_further_turn_streams_on_an_event_loop():
    engine = ts.Engine(ts.Scripted(["Hello.", "Goodbye."]))
    first = engine.run("Hi")

    async def items():
        return [item async for item in engine.astream_resume(first, "Bye")]

    *streamed, run = asyncio.run(items())
    assert [each.text for each in streamed if isinstance(each, ts.Delta)] == ["Goodbye."]
    assert (run.final_result, first.final_result) == ("Goodbye.", "Hello.")
