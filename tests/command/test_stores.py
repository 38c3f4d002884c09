"""The command on the runs of a store."""

import json
import sqlite3
import uuid
from contextlib import closing
from pathlib import Path

import psycopg
import pytest

import toolstate as ts

DESK = """
from dataclasses import dataclass

import toolstate as ts


def note(text: str) -> None:
    with open("ledger", "a") as ledger:
        print(text, file=ledger)


@ts.routine
def fulfil(steps: ts.Steps) -> str:
    steps.call(note, text="held")
    try:
        steps.wait_for("paid", timeout=3600)
    finally:
        steps.call(note, text="released")
    return "shipped"


@ts.tool(approval=True)
def refund() -> str:
    return "refunded"


def verify() -> bool:
    return True


@dataclass
class Case:
    customer: str = "ada"


desk = ts.Workflow(
    [ts.Phase("identify", tools=[verify]), ts.Phase("resolve", tools=[refund])],
    [ts.Move("identify", "resolve", after="verify")],
    data=Case,
)
engine = ts.Engine(ts.Scripted([]), [fulfil], workflow=desk, name="desk")
"""
STORE, ENGINE = ("--store", "runs.db"), ("--engine", "desk:engine")


@pytest.fixture
def engine(folder):
    (folder / "desk.py").write_text(DESK)
    exec(DESK, names := {"__name__": __name__})
    return names["engine"]


@pytest.fixture
def store(engine):
    """It holds an order that waits, a refund that waits, a chat at rest and a stranger's run."""
    store = ts.SQLite("runs.db")
    engine.run(ts.call("fulfil"), journal=store.journal("order"), metadata={"user": 7})
    for id, last in ("refund", ts.call("refund")), ("chat", "Hello, Ada."):
        scripted = engine.replace(model=ts.Scripted([ts.call("verify"), last]))
        scripted.run("Hello", journal=store.journal(id), metadata={"user": "ada\x1b[2J"})
    ts.Engine(ts.Scripted(["Hi."]), name="other").run("Hi", journal=store.journal("foreign"))
    return store


def test_a_listing_says_where_each_run_stands(toolstate, store):
    heading, *rows = toolstate("runs", "runs.db").stdout.splitlines()
    assert [row.split()[0] for row in rows] == ["foreign", "chat", "refund", "order"]
    assert "approval refund" in rows[2] and "resolve" in rows[2] and "\x1b" not in rows[2]
    due = ts.load(store.journal("order")).due
    assert "signal paid" in rows[3]
    assert rows[3][heading.index("DUE") :].startswith(f"{due:%Y-%m-%d %H:%M}")


@pytest.mark.parametrize(
    ("filters", "ids"),
    [
        ("--state done --phase resolve", ["chat"]),
        ("--waiting", ["refund"]),
        ("--waits-for signal", ["order"]),
        ("--metadata user=7", ["order"]),
        ("--set-aside", []),
        ("--limit 1 --after chat", ["refund"]),
    ],
)
def test_runs_can_be_filtered_and_paged(toolstate, store, filters, ids):
    done = toolstate("runs", "runs.db", "--json", *filters.split())
    assert [each["id"] for each in json.loads(done.stdout)] == ids
    assert ("add --after refund" in done.stderr) == ("--limit" in filters)


def test_each_command_takes_a_run_in_a_store(toolstate, store, ledger):
    assert (
        "toolstate signal --store runs.db order paid" in toolstate("show", *STORE, "order").stdout
    )
    assert toolstate("signal", *STORE, "order", "paid", *ENGINE).stdout == "shipped\n"
    assert ledger() == ["held", "released"]
    assert "matches" in toolstate("replay", *STORE, "order", *ENGINE).stdout
    assert "resolve" in toolstate("diagram", *STORE, "chat", "--view", "phases").stdout
    assert "fulfil" in toolstate("compile", *STORE, "order").stdout
    assert "refund" in toolstate("diff", *STORE, "chat", "refund", status=1).stdout
    assert "desk:engine" in toolstate("compare", *STORE, "order", *ENGINE).stdout
    toolstate("report", *STORE, "chat", "-o", "chat.html")
    assert "Hello, Ada." in Path("chat.html").read_text()


def test_a_run_keeps_the_name_of_its_engine_and_refuses_another(toolstate, store):
    Path("renamed.py").write_text(DESK.replace('name="desk"', 'name="till"'))
    refused = toolstate("cancel", *STORE, "order", "--engine", "renamed:engine", status=2)
    assert "belongs to the engine named desk" in refused.stderr
    toolstate("signal", *STORE, "order", "paid", "--workflow", "desk:desk", "--tools", "desk.py")
    assert (store.summary("order").state, store.summary("order").engine) == ("done", "desk")


@pytest.mark.parametrize(
    ("old", "new", "named", "cause"),
    [
        ("shipped", "sent", [], ""),
        ('text="held"', 'text="kept"', ["order"], "kept"),
        ("[fulfil]", "[]", ["order"], "fulfil"),
        ('"resolve"', '"settle"', ["chat", "refund"], "resolve"),
        ("verify", "check_code", ["chat", "refund"], "gate"),
        ("tools=[refund]", "tools=[]", ["refund"], "refund"),
        ('str = "ada"', "int = 0", ["chat", "refund", "order"], "customer"),
    ],
)
def test_a_check_names_the_runs_that_new_code_would_strand_and_changes_nothing(
    toolstate, store, ledger, old, new, named, cause
):
    def contents():
        with closing(sqlite3.connect("runs.db")) as database:
            return list(database.iterdump())

    Path("desk.py").write_text(DESK.replace(old, new))
    before = contents()
    done = toolstate("runs", "runs.db", "--check", *ENGINE, "--limit=1", status=1 if named else 0)
    assert [line.partition(":")[0] for line in done.stdout.splitlines()] == named
    assert all(cause in line.partition(":")[2] for line in done.stdout.splitlines())
    assert "Checked 3 open runs" in done.stderr and "Left out 1 run" in done.stderr
    assert contents() == before and ledger() == ["held"]


def test_a_check_names_a_damaged_run_and_passes_over_a_cancelled_one(toolstate, store, engine):
    engine.cancel(store.journal("order"))
    with closing(sqlite3.connect("runs.db")) as database, database:
        database.execute("UPDATE toolstate_events SET record = '{' WHERE journal = 'chat'")
    Path("desk.py").write_text(DESK.replace("[fulfil]", "[]"))
    [found] = json.loads(
        toolstate("runs", "runs.db", "--check", *ENGINE, "--json", status=1).stdout
    )
    assert found["id"] == "chat" and "damaged" in found["problem"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("runs absent.db", "does not exist"),
        ("show --store absent.db order", "does not exist"),
        ("runs shop.db", "is not a store of runs"),
        ("runs shop.py", "is not a store of runs"),
        ("show shop.db", "--store shop.db ID"),
        ("runs shop.db --check", "together"),
        ("runs temporal://localhost:7233", "Temporal's own tools"),
    ],
)
def test_a_wrong_store_is_named_and_no_file_is_made_or_changed(toolstate, folder, arguments, cause):
    with closing(sqlite3.connect("shop.db")) as database:
        database.execute("CREATE TABLE orders (id)")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert cause in toolstate(*arguments.split(), status=2).stderr
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_a_run_in_postgres_goes_on_and_its_password_never_shows(toolstate, engine, postgres_url):
    settings, id = psycopg.conninfo.conninfo_to_dict(postgres_url), uuid.uuid4().hex
    password = settings.get("password", "hunter2")  # A server that trusts us takes any password.
    place = f"{settings['host']}:{settings.get('port', 5432)}"
    url = f"postgresql://{settings['user']}:{password}@{place}/{settings['dbname']}"
    keywords = psycopg.conninfo.make_conninfo(url)
    start = "run", "--call", "fulfil", "{}", "--store", url, "--journal", id, *ENGINE
    told = [
        toolstate(*start, status=4),
        toolstate(*start, status=2),
        toolstate("runs", url, "--limit=1"),
        toolstate("show", "--store", keywords, id),
        toolstate("show", "--store", f"{url}_absent", id, status=2),
        toolstate("show", url, status=2),
        toolstate("run", "Hi", "--journal", url, *ENGINE, status=2),
        toolstate("show", id, url, status=2),
        toolstate("signal", "--store", url, id, "paid", *ENGINE),
    ]
    ts.Postgres(url).delete(id)
    assert told[-1].stdout == "shipped\n" and f"--store URL {id}" in told[0].stderr
    for each in told:
        assert not any(f"{mark}{password}" in each.stdout + each.stderr for mark in ":=")
