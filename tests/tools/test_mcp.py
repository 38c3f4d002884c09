import asyncio
import logging
import os
import re
import subprocess
import sys
import traceback
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
from loopback import Response, Server, closed_port_url

import toolstate as ts

COMMAND = [sys.executable, Path(__file__).with_name("mcp_server.py")]
OLD_COMMAND = [sys.executable, Path(__file__).with_name("mcp_old_server.py")]
KEY = "sk-very-secret"


@contextmanager
def serving(transport):
    if transport == "stdio":
        yield COMMAND
        return
    with subprocess.Popen([*COMMAND, transport], stdout=subprocess.PIPE) as process:
        try:
            yield f"http://127.0.0.1:{int(process.stdout.readline())}/mcp"
        finally:
            process.kill()


@pytest.fixture(scope="module", params=["stdio", "http"])
def server(request):
    with serving(request.param) as server:
        yield server


@pytest.fixture(scope="module")
def tools(server):
    with ts.mcp(server) as tools:
        yield ts.ToolRegistry(tools)


def engine_for(tools, *calls):
    return ts.Engine(ts.Scripted([[ts.call(*call) for call in calls], "Done."]), tools)


def results(tools, *calls):
    run = engine_for(tools, *calls).run("Go.")
    assert run.state == "done"
    return run.execution_history


def refusal(server, **options):
    """All that a traceback would show of the error that connecting raises."""
    with pytest.raises(ts.ToolstateError) as caught, ts.mcp(server, **options):
        pass
    return "".join(traceback.format_exception(caught.value, limit=0))


def is_running(pid):
    try:
        os.kill(int(pid), 0)
    except ProcessLookupError:
        return False
    return True


def test_every_page_of_tools_is_listed(tools):
    names = "find_user add staff picture fail pay process echo closest shout"
    assert [tool.name for tool in tools] == names.split()
    assert tools["find_user"].description == "Look up a user."


def test_structured_results_feed_references(tools):
    history = results(
        tools,
        ("find_user", {"name": "Bo"}),
        ("staff", {}),
        ("add", {"a": "$[0].id", "b": "$[1][0].id"}),
        ("add", {"a": "$[2]", "b": "$[2].result"}),
    )
    assert [entry.result for entry in history[2:]] == [8, 16]


def test_an_object_sent_as_json_text_feeds_references_and_other_text_stays_text(tools):
    history = results(tools, ("echo", {"text": '{"id": 7}'}), ("add", {"a": "$[0].id", "b": 1}))
    assert history[1].result == 8
    for text in ("007", "7", "null", "[1] is a note", '{"id": 7'):
        assert tools.execute("echo", {"text": text}) == text


def test_text_beside_structured_content_reaches_the_model_unless_it_repeats_it(tools):
    calls = [("closest", {"name": "Eda"}), ("add", {"a": "$[0].id", "b": 1}), ("staff", {})]
    found, *others = results(tools, *calls, ("process", {}), ("shout", {"word": "a"}))
    assert "No one is called Eda." in found.content
    assert (found.note, others[0].result) == ("No one is called Eda.", 8)
    assert [entry.note for entry in others] == [None] * 4
    directly = asyncio.run(tools["closest"](name="Eda"))
    assert found.result == directly == tools.execute("closest", {"name": "Eda"})


def test_a_pattern_that_python_lacks_costs_neither_the_tool_nor_its_result(tools):
    good, bad = results(tools, ("shout", {"word": "åsa"}), ("shout", {"word": "a1"}))
    assert (good.result, bad.error_type) == ("ÅSA", "BadArguments")


def expire_session(url):
    """End the newest session, and give the number that there have been."""
    ids = httpx.get(url.replace("/mcp", "/sessions"), trust_env=False).json()
    httpx.delete(url, headers={"mcp-session-id": ids[-1]}, trust_env=False).raise_for_status()
    return len(ids)


def test_an_expired_session_is_renewed_once_for_all_calls_and_a_write_runs_once(tmp_path):
    ledger = tmp_path / "ledger"
    with serving("sessions") as url, ts.mcp(url, trust_hints=True) as tools:
        assert expire_session(url) == 1
        [paid] = results(tools, ("pay", {"ledger": str(ledger)}))
        assert expire_session(url) == 2
        found = results(tools, *[("find_user", {"name": name}) for name in "abcde"])
        assert expire_session(url) == 3
    assert (paid.result, paid.attempts, ledger.read_text()) == ("paid", 1, "paid\n")
    assert [(entry.result["name"], entry.attempts) for entry in found] == [(n, 1) for n in "abcde"]


@pytest.mark.parametrize("refuses", ["initialize", "tools/call"])
def test_a_session_that_cannot_be_renewed_says_that_nothing_ran_and_is_tried_again(refuses):
    refused = set()

    def answer(body):
        return Response(404, "") if body.get("method") in refused else shop(body)

    with Server(answer) as server, ts.mcp(server.url) as tools:
        refused |= {refuses, "tools/call"}
        assert "pay did not run" in results(tools, ("pay", {}))[0].error
        refused.clear()
        assert results(tools, ("pay", {}))[0].result == "paid"


def test_an_error_comes_whole_with_its_data():
    error = {"code": -32602, "message": "2 faults:\n- no city\n- no day", "data": {"try": "Oslo"}}
    long = {"code": -32603, "message": "x\n" * 1000 + "the end"}
    failed = {"isError": True, "content": [], "structuredContent": {"reason": "no stock"}}
    with ts.mcp(OLD_COMMAND) as tools:
        sent = [{"error": error}, {"error": long}, {"result": failed}]
        history = [results(tools, ("echo", each))[0] for each in sent]
    assert history[0].error.endswith('2 faults:\n- no city\n- no day\n{"try": "Oslo"}')
    assert "may have taken effect" in history[1].error and "the end" in history[1].detail
    assert "no stock" in history[2].error


def test_output_schemas_describe_the_results(tools):
    engine = engine_for(tools, ("staff", {}))
    engine.run("Go.")
    returns = {spec.name: spec.returns for spec in engine.model.requests[0].tools}
    assert list(returns["find_user"]["properties"]) == ["id", "name"]
    assert (returns["add"]["type"], returns["staff"]["type"]) == ("integer", "array")
    assert returns["picture"] is None


def test_text_of_megabytes_arrives_and_an_image_is_named(tools):
    text = tools.execute("picture", {"size": 2_000_000})
    assert text.lstrip("x") == "\n[image left out: image/png]"
    assert text.count("x") == 2_000_000


def test_an_error_result_reaches_the_model(tools):
    [entry] = results(tools, ("fail", {"message": "no such order"}))
    assert (entry.success, entry.attempts) == (False, 1)
    assert "no such order" in entry.error


def test_bad_arguments_do_not_spoil_the_connection(tools):
    history = results(
        tools, ("add", {"a": "x"}), ("find_user", {"name": "\ud83d"}), ("add", {"a": "1", "b": 2})
    )
    assert [entry.error_type for entry in history] == ["BadArguments", "BadArguments", None]


def test_hints_count_for_nothing_by_default(tools):
    assert not any(tool.read_only or tool.idempotent for tool in tools)


def test_async_with_gives_tools_for_many_runs_and_trusts_hints_if_told(server):
    async def main():
        async with ts.mcp(server, trust_hints=True) as tools:
            engines = [engine_for(tools, ("add", {"a": n, "b": 1})) for n in range(5)]
            runs = await asyncio.gather(*(engine.arun("Go.") for engine in engines))
            return tools, runs, results(tools, ("add", {"a": 1, "b": 1}))

    tools, runs, [blocking] = asyncio.run(main())
    assert [run.execution_history[0].result for run in runs] == [1, 2, 3, 4, 5]
    assert blocking.result == 2
    assert [tool.name for tool in tools if tool.read_only] == ["find_user"]
    assert [tool.name for tool in tools if tool.idempotent] == ["add"]


def test_an_async_tool_may_run_an_engine_that_uses_the_server(tools):
    async def delegate() -> int:
        return results(tools, ("add", {"a": 1, "b": 2}))[0].result

    assert results([delegate], ("delegate", {}))[0].result == 3


def test_a_tool_can_be_made_to_wait_for_approval(tools, tmp_path):
    ledger = tmp_path / "ledger"
    engine = engine_for([ts.tool(tools["pay"], approval=True)], ("pay", {"ledger": str(ledger)}))
    run = engine.run("Pay.")
    assert not ledger.exists()
    engine.resume(run, decisions={run.pending[0].id: ts.Approve()})
    assert ledger.read_text() == "paid\n"


def test_a_run_replays_and_draws(tools, tmp_path):
    engine = engine_for(tools, ("find_user", {"name": "Bo"}), ("add", {"a": "$[0].id", "b": 1}))
    engine.run("Go.", journal=tmp_path / "run.jsonl")
    run = ts.replay(tmp_path / "run.jsonl", engine, run_tools=["add"])
    assert "find_user" in ts.diagram(run, view="dataflow")


def test_a_write_that_hangs_times_out_and_is_not_sent_again(tools, tmp_path):
    pay = ts.tool(tools["pay"], timeout=0.3)
    stuck, later = results(
        [pay, tools["add"]],
        ("pay", {"ledger": str(tmp_path / "ledger"), "then": "hang"}),
        ("add", {"a": 1, "b": 2}),
    )
    assert (stuck.error_type, stuck.attempts, later.result) == ("TimeoutError", 1, 3)


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_a_server_that_dies_gives_errors_and_no_second_try(transport, tmp_path):
    ledger = tmp_path / "ledger"
    with serving(transport) as server, ts.mcp(server, timeout=None) as tools:
        history = results(tools, ("pay", {"ledger": str(ledger), "then": "die"}), ("staff", {}))
    assert [(entry.error_type, entry.attempts) for entry in history] == [
        ("McpInDoubt", 1),
        ("McpInDoubt" if transport == "http" else "McpError", 1),
    ]
    assert "may have taken effect" in history[0].error
    assert transport == "http" or "did not run" in history[1].error
    assert ledger.read_text() == "paid\n"


def test_a_write_under_which_the_server_died_is_not_repeated_unasked(tmp_path):
    pay = ts.call("pay", {"ledger": str(tmp_path / "ledger"), "then": "die"})
    with ts.mcp(COMMAND, timeout=None) as tools:
        run = ts.Engine(ts.Scripted([pay, pay]), tools).run("Pay.")
    assert [write.outcome for write in run.writes] == ["in_doubt"]
    assert [each.reason for each in run.pending] == ["unknown_outcome"]


def test_leaving_the_block_gives_a_call_in_flight_an_error(server, tmp_path):
    ledger = tmp_path / "ledger"

    async def main():
        async with ts.mcp(server, timeout=None) as tools:
            engine = engine_for(tools, ("pay", {"ledger": str(ledger), "then": "hang"}))
            task = asyncio.create_task(engine.arun("Go."))
            while not ledger.exists() and not task.done():
                await asyncio.sleep(0.02)
        return await asyncio.wait_for(task, 30)

    assert "may have taken effect" in asyncio.run(main()).execution_history[0].error


def test_a_command_gets_its_settings_and_ends_with_the_block(tmp_path):
    with (
        pytest.raises(ZeroDivisionError),
        ts.mcp(COMMAND, env={"SHOP_KEY": KEY}, cwd=tmp_path) as tools,
    ):
        seen, failed = results(tools, ("process", {}), ("fail", {"message": "bad key $[0].key"}))
        raise ZeroDivisionError
    assert (seen.result["key"], Path(seen.result["cwd"])) == (KEY, tmp_path.resolve())
    assert "bad key ***" in failed.error and KEY not in failed.detail
    assert not is_running(seen.result["pid"])
    assert "block has ended" in results(tools, ("staff", {}))[0].error


def test_an_old_server_with_bad_tools_and_endless_pages_is_still_of_use(caplog):
    with ts.mcp(OLD_COMMAND) as tools:
        refused, garbled, fine = results(
            [ts.tool(each, read_only=True) for each in tools],
            ("echo", {"error": {"code": -32602, "message": "not today"}}),
            ("echo", {"result": {"content": 5}}),
            ("echo", {"result": {"content": [{"type": "text", "text": "hello"}]}}),
        )
    assert [tool.name for tool in tools] == ["echo"]
    assert "two words" in caplog.text and "broken" in caplog.text
    assert "not today" in refused.error
    assert (garbled.error_type, fine.result) == ("McpInDoubt", "hello")


@pytest.mark.parametrize(
    ("command", "options", "words"),
    [
        (["no-such-server", "--key", KEY], {}, "no-such-server: No such file.*Install"),
        ([f"no-such-server --key {KEY}"], {}, "each argument as an item"),
        ([sys.executable, "-c", "pass", KEY], {}, "standard error"),
        ([sys.executable, "-c", "open(0).read()"], {"connect_timeout": 0.2}, "within 0.2 s"),
    ],
)
def test_a_command_that_gives_no_server_says_what_to_do(command, options, words):
    shown = refusal(command, **options)
    assert re.search(words, shown) and KEY not in shown


def test_cancelling_while_connecting_ends_the_process(tmp_path):
    code = (
        "import os; open('t', 'w').write(str(os.getpid())); os.rename('t', 'pid'); open(0).read()"
    )

    async def connect():
        async with ts.mcp([sys.executable, "-c", code], cwd=tmp_path):
            pass

    async def main():
        task = asyncio.create_task(connect())
        while not (tmp_path / "pid").exists() and not task.done():
            await asyncio.sleep(0.02)
        task.cancel()
        await task

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(main())
    assert not is_running((tmp_path / "pid").read_text())


def test_an_unreachable_url_is_named_without_its_secrets():
    host = closed_port_url()
    url = f"{host.replace('//', f'//me:{KEY}@')}/{KEY}/mcp?key={KEY}"
    shown = refusal(url)
    assert host in shown and "running" in shown
    assert KEY not in shown + repr(ts.mcp(url))


def test_a_wrong_key_is_reported_but_not_shown(caplog):
    caplog.set_level(logging.INFO)
    body = {"jsonrpc": "2.0", "id": None, "error": {"code": -32000, "message": f"bad key {KEY}"}}
    with Server(lambda _: Response(401, body)) as server:
        shown = refusal(server.url, headers={"Authorization": f"Bearer {KEY}\n"})
        refusal(server.url.replace("//", f"//me:{KEY}@"))
    assert server.received[0].headers["authorization"] == f"Bearer {KEY}"
    assert server.received[-1].headers["authorization"].startswith("Basic ")
    assert "401" in shown and KEY not in shown + caplog.text


@pytest.mark.parametrize(
    ("server", "options", "words"),
    [
        (f"python server.py --key {KEY}", {}, "command as a list"),
        ([], {}, "command as a list"),
        (["python", 3], {}, "command as a list"),
        ("http://", {}, "URL"),
        (COMMAND, {"headers": {"a": "b"}}, "takes env"),
        (COMMAND, {"env": {"KEY": None}}, "must be text"),
        (COMMAND, {"cwd": "no-such-folder"}, "no-such-folder"),
        (COMMAND, {"timeout": -1}, "timeout"),
        (COMMAND, {"timeout": 0}, "timeout"),
        (COMMAND, {"trust_hints": "no"}, "True or False"),
    ],
)
def test_a_mistake_in_the_settings_fails_before_anything_starts(server, options, words):
    with pytest.raises(ts.ToolstateError, match=words) as caught:
        ts.mcp(server, **options)
    assert KEY not in str(caught.value)


def shop(body, session="1"):
    """What a server of 2025 with one tool answers."""
    about = {"capabilities": {}, "serverInfo": {"name": "s", "version": "1"}}
    result = {
        "initialize": {"protocolVersion": "2025-06-18", **about},
        "tools/list": {"tools": [{"name": "pay", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": "paid"}]},
    }.get(body.get("method"))
    if result is None:
        return Response(404 if "id" in body else 202, "")
    reply = {"jsonrpc": "2.0", "id": body["id"], "result": result}
    return Response(200, reply, {"mcp-session-id": session})


@pytest.mark.parametrize("tail", [f"/mcp?key={KEY}", f"/s/{KEY}/mcp", f"/mcp?{KEY}"])
def test_a_key_in_the_url_is_sent_and_reaches_no_log_or_error(tail, caplog):
    caplog.set_level(logging.DEBUG)
    with Server(shop) as server, ts.mcp(server.url + tail) as tools:
        assert results(tools, ("pay", {}))[0].result == "paid"
    assert {each.path for each in server.received} == {tail}
    for answer in Response(302, "", {"Location": tail}), Response(404, f"Cannot POST {tail}"):
        with Server(lambda _, answer=answer: answer) as other:
            assert KEY not in refusal(other.url + tail)
    assert server.url in caplog.text and KEY not in caplog.text


@pytest.mark.parametrize("words", ["No valid session ID provided", "Sitzung unbekannt"])
def test_a_session_that_is_forgotten_with_a_400_is_renewed_and_a_write_runs_once(words):
    session, paid = "1", []

    def answer(body):
        if server.received[-1].headers.get("mcp-session-id", session) != session:
            error = {"code": -32000, "message": words}
            return Response(400, {"jsonrpc": "2.0", "id": None, "error": error})
        if body.get("method") == "tools/call":
            paid.append(session)
        return shop(body, session)

    with Server(answer) as server, ts.mcp(server.url) as tools:
        session = "2"
        assert (results(tools, ("pay", {}))[0].result, paid) == ("paid", ["2"])


def test_a_400_within_a_live_session_is_not_sent_again_whatever_it_says():
    def answer(body):
        if body.get("method") != "tools/call":
            return shop(body)
        error = {"code": -32602, "message": "No valid session ID for that checkout"}
        return Response(400, {"jsonrpc": "2.0", "id": body["id"], "error": error})

    with Server(answer) as server, ts.mcp(server.url) as tools:
        assert "that checkout" in results(tools, ("pay", {}))[0].error
    assert [each.get("method") for each in server.requests].count("tools/call") == 1
