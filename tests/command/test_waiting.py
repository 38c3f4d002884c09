"""Runs that wait for signals, timers and people, wherever they are kept."""

import json
import subprocess
import sys
import uuid
from pathlib import Path

import pytest
from loopback import calls, say

import toolstate as ts

ORDERS = """
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import toolstate as ts


def note(text: str, context: ts.CallContext) -> None:
    with open("ledger", "a") as ledger:
        print(text, *filter(None, [context.deps]), file=ledger)


@ts.routine
def fulfil(steps: ts.Steps) -> str:
    try:
        cents = steps.wait_for("paid", int, timeout=timedelta(days=1))
    except (ts.Cancelled, ts.Expired):
        steps.call(note, text="released")
        raise
    if cents > 100 and not steps.ask("Ship it?", bool):
        return "declined"
    steps.call(note, text=f"shipped {cents}")
    return "shipped"


@dataclass
class Bill:
    cents: int = 0


def clock():
    return datetime(2020, 1, 3 if Path("later").exists() else 1, tzinfo=UTC)


def deps(metadata):
    return metadata["user"]


billing = ts.Workflow(
    [
        ts.Phase("unpaid", say="Please pay."),
        ts.Phase("paid", say=lambda bill: f"Thanks for {bill.cents}."),
        ts.Phase("late", say="Too late."),
    ],
    [
        ts.Move("unpaid", "paid", signal="paid", set=lambda cents: {"cents": cents}),
        ts.Move("unpaid", "late", timeout=timedelta(days=1)),
    ],
    data=Bill,
)
engine = ts.Engine(None, [fulfil], clock=clock)
bills = ts.Engine(None, workflow=billing, clock=clock)
live = ts.Engine(None, [fulfil])
other = ts.Engine(None, [note])
"""
ENGINE, BILLS = ("--engine", "orders:engine"), ("--engine", "orders:bills")


@pytest.fixture(autouse=True)
def orders(folder):
    (folder / "orders.py").write_text(ORDERS)
    exec(ORDERS, names := {"__name__": __name__})
    return names


@pytest.fixture
def order(orders):
    return orders["engine"].run(ts.call("fulfil"), journal="run.jsonl", metadata={"user": "ada"})


@pytest.fixture
def approval(toolstate, server, flags):
    server.script += [calls(("refund", {"order_id": "A-7", "amount": 42}))]
    toolstate("run", "Refund A-7", *flags, "--journal", "run.jsonl", status=4)
    return ts.load("run.jsonl").pending[0].id


def test_a_run_with_no_journal_is_saved_and_says_how_to_send_its_signal(toolstate, ledger):
    told = toolstate("run", "--call", "fulfil", "{}", *ENGINE, status=4).stderr
    assert "It waits for the signal paid, until Thu 2020-01-02 00:00 UTC" in told
    command = told.partition("To send the signal: toolstate ")[2].partition("[JSON]")[0]
    assert toolstate(*command.split(), "40", *ENGINE).stdout == "shipped\n"
    assert ledger() == ["shipped 40"]


def test_a_signal_that_nothing_takes_is_named_and_its_id_counts_once(toolstate, order):
    for again in False, True:
        told = toolstate("signal", "run.jsonl", "payed", "--id", "p1", *ENGINE, status=4).stderr
        assert "nothing has used yet: payed" in told and ("already" in told) is again
    assert [event.type for event in ts.load("run.jsonl").events].count("signalled") == 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("signal", "paid", "forty", *ENGINE), "must be JSON"),
        (("signal", "paid", '"forty"', *ENGINE), "does not fit its type"),
        (("signal", "paid", "40"), "this run uses fulfil"),
        (("cancel",), "--force"),
        (("cancel", "--engine", "orders:other"), "--force"),
        (("resume", "--keep", *ENGINE), "needs a MESSAGE"),
    ],
)
def test_a_mistake_names_its_cause_and_changes_nothing(toolstate, order, arguments, cause):
    assert cause in toolstate(arguments[0], "run.jsonl", *arguments[1:], status=2).stderr
    assert ts.load("run.jsonl").events == order.events


def test_the_same_answer_twice_is_harmless(toolstate, order, ledger):
    toolstate("signal", "run.jsonl", "paid", "500", *ENGINE, status=4)
    answer = f"{ts.load('run.jsonl').pending[0].id}=yes"
    for _ in range(2):
        toolstate("resume", "run.jsonl", "--answer", answer, *ENGINE)
    assert ledger() == ["shipped 500"]


def test_cancelling_cleans_up_once_with_the_deps_of_that_run(toolstate, order, ledger):
    for _ in range(2):
        told = toolstate("cancel", "run.jsonl", "No stock", *ENGINE, "--deps", "orders:deps").stderr
        assert "Cancelled after" in told and "No stock" in told and "toolstate resume" not in told
    assert ledger() == ["released ada"]
    assert "cancelled" in toolstate("signal", "run.jsonl", "paid", "4", *ENGINE, status=2).stderr


@pytest.mark.parametrize(
    "command", ["cancel run.jsonl", "signal run.jsonl paid 4", "resume run.jsonl"]
)
def test_a_run_that_had_deps_is_not_woken_without_them(toolstate, orders, ledger, command):
    orders["engine"].run(ts.call("fulfil"), journal="run.jsonl", deps="ada")
    Path("later").touch()
    assert "--deps" in toolstate(*command.split(), *ENGINE, status=2).stderr
    assert ledger() == []


def test_a_run_whose_code_is_gone_can_be_cancelled_by_force(toolstate, order, ledger):
    toolstate("cancel", "run.jsonl", "--force", "--engine", "orders:other")
    assert (ts.load("run.jsonl").exhausted_reason, ledger()) == ("cancelled", [])


def test_a_phase_shows_its_data_and_waits_and_resume_fires_its_timer(toolstate, orders):
    orders["bills"].run("Hello", journal="run.jsonl")
    shown = toolstate("show", "run.jsonl").stdout
    assert "Data: cents=0" in shown and "It waits for the signal paid." in shown
    assert "It waits for a timer, until Thu 2020-01-02 00:00 UTC, which has passed." in shown
    Path("later").touch()
    assert "follows a workflow" in toolstate("resume", "run.jsonl", status=2).stderr
    assert toolstate("resume", "run.jsonl", *BILLS).stdout == "Too late.\n"


def test_a_move_is_recorded_with_its_operator(toolstate, orders):
    orders["bills"].run("Hello", journal="run.jsonl")
    assert "unpaid" in toolstate("move", "run.jsonl", "nowhere", *BILLS, status=2).stderr
    assert toolstate("move", "run.jsonl", "late", "--by", "ops", *BILLS).stdout == "Too late.\n"
    entered = [event for event in ts.load("run.jsonl").events if event.type == "entered"]
    assert (entered[-1].phase, entered[-1].by) == ("late", "ops")


def test_an_approval_may_change_the_arguments(toolstate, server, flags, approval, ledger):
    server.script += [say("Done.")]
    for edit, cause in ("20", "JSON object"), ('{"amount": "lots"}', "amount"):
        refused = toolstate("resume", "run.jsonl", *flags, f"--approve={approval}={edit}", status=2)
        assert cause in refused.stderr
    toolstate("resume", "run.jsonl", *flags, "--approve", f'{approval}={{"amount": 20}}')
    assert ledger() == ["A-7 20"]


def test_an_edit_that_is_refused_at_the_terminal_is_asked_for_again(
    terminal, server, flags, ledger
):
    server.script += [calls(("refund", {"order_id": "A-7", "amount": 42})), say("Done.")]
    person = terminal("run", "Refund A-7", *flags)
    for edit in "e 20", 'e {"amount": "lots"}', 'e {"amount": 20}':
        person.answer("[l]ater: ", f"{edit}\n")
    assert (person.status(), ledger()) == (0, ["A-7 20"])


def test_a_kept_approval_outlives_a_message_whose_answer_is_printed_once(
    toolstate, server, flags, approval
):
    server.script += [say("Not yet.")]
    asked = toolstate("resume", "run.jsonl", "Any news?", "--keep", *flags, status=4)
    assert asked.stdout == "Not yet.\n"
    assert [each.id for each in ts.load("run.jsonl").pending] == [approval]
    assert toolstate("resume", "run.jsonl", *flags, status=4).stdout == ""


def test_a_write_in_doubt_is_told_even_if_the_model_says_all_is_well(
    toolstate, server, flags, approval
):
    Path("slow").touch()
    server.script += [say("All is well.")]
    done = toolstate("resume", "run.jsonl", *flags, "--quiet", "--approve", approval)
    doubt = 'In doubt: $[0] refund(order_id="A-7", amount=42) may have taken effect.\n'
    assert done.stderr == doubt and doubt in toolstate("show", "run.jsonl").stdout


def test_a_batch_keeps_a_run_that_waits_for_a_signal(toolstate, server):
    server.script += [calls(("fulfil", {}))]
    Path("prompts.txt").write_text("Ship it.")
    flags = "--model", "m", "--host", server.url, "--tools", "orders.py"
    row = json.loads(toolstate("batch", "prompts.txt", *flags, status=4).stdout)
    assert row["state"] == "waiting" and ts.load(row["journal"]).waits[0].name == "paid"
    assert "To send the signal" in toolstate("show", "toolstate-paused").stdout


def test_runs_on_temporal_are_shown_signalled_answered_and_cancelled(
    toolstate, temporal_address, ledger
):
    queue = uuid.uuid4().hex
    client = ts.Temporal(temporal_address, task_queue=queue, keep_open=60)
    store = "--store", f"temporal://{temporal_address}"
    options = "--engine", "orders:live", "--address", temporal_address, "--task-queue", queue
    with subprocess.Popen([sys.executable, "-m", "toolstate", "worker", *options]) as worker:
        try:
            paid, dropped = (client.wait(client.start(ts.call("fulfil"))).id for _ in range(2))
            shown = toolstate("show", *store, paid).stdout
            assert f"toolstate signal {' '.join(store)} {paid} paid" in shown
            assert "flags" not in shown
            assert "leave out" in toolstate("cancel", *store, paid, *ENGINE, status=2).stderr
            toolstate("signal", *store, paid, "paid", "500", status=4)
            answer = f"{client.load(paid).pending[0].id}=yes"
            assert toolstate("resume", *store, paid, "--answer", answer).stdout == "shipped\n"
            assert "Cancelled after" in toolstate("cancel", *store, dropped).stderr
        finally:
            worker.kill()
    assert ledger() == ["shipped 500", "released"]
