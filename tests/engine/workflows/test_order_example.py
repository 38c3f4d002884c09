"""examples/order.py, over a month of its own clock."""

import json
import runpy
import uuid
from pathlib import Path

import pytest
from waiting import DAY, START, assert_replays

import toolstate as ts

EXAMPLE = str(Path(__file__).parents[3] / "examples" / "order.py")
ORDER = ts.call("fulfil", {"order": "A-7"})
PRINTS = {
    "hold_stock": "held",
    "release_stock": "released",
    "remind": "reminded",
    "ship": "shipped",
    "refund": "refunded",
}
# Each story has what happens on which day, how the order ends, and what the tools do.
STORIES = {
    "paid at once": ({0: 100}, "shipped", "held shipped"),
    "never paid": ({}, "late", "held reminded released"),
    "paid too late": ({4: 100}, "late", "held reminded released"),
    "approved": ({2: 80_000, 5: "yes"}, "shipped", "held reminded shipped"),
    "declined": ({0: 80_000, 5: "no"}, "declined", "held released refunded"),
    "never approved": ({0: 80_000}, "late", "held released refunded"),
    "cancelled unpaid": ({2: "cancel"}, "cancelled", "held reminded released"),
    "cancelled paid": ({0: 80_000, 2: "cancel"}, "cancelled", "held released refunded"),
}


@pytest.fixture
def engine(clock):
    return runpy.run_path(EXAMPLE)["make_engine"](clock)


def live_a_day(engine, journal, news):
    """Wake the run, as a worker would, and deliver the day's news unless it has been taken."""
    run = ts.load(journal)
    if run.exhausted_reason == "cancelled":
        return
    run = engine.resume(journal)
    if run.pending and run.pending[0].reason == "unknown_outcome":
        run = engine.resume(journal, decisions={run.pending[0].id: ts.Resolve(None)})
    if isinstance(news, int):
        engine.signal(journal, "paid", news, id="payment-1")
    elif news == "cancel" and run.exhausted_reason != "cancelled":
        engine.cancel(journal, "The customer left.")
    elif news in ("yes", "no") and run.pending:
        engine.resume(journal, decisions={run.pending[0].id: ts.Resolve(news == "yes")})


def printed(capsys):
    return [line.split()[0] for line in capsys.readouterr().out.splitlines()]


def ending(journal):
    run = ts.load(journal)
    assert (run.waits, run.due) == ([], None)
    return run.exhausted_reason or run.output


@pytest.mark.parametrize(("news", "end", "done"), STORIES.values(), ids=STORIES)
def test_a_month_in_the_life_of_an_order(engine, clock, journal, capsys, news, end, done):
    assert engine.run(ORDER, journal=journal).due == START + DAY
    for day in range(31):
        clock.now = START + day * DAY
        live_a_day(engine, journal, news.get(day))
    assert (ending(journal), printed(capsys)) == (end, done.split())
    assert_replays(journal, engine)


@pytest.fixture(params=["file", "postgres"])
def store(request, tmp_path):
    """Puts the lines of a journal into a new one."""

    def in_a_file(lines):
        (path := tmp_path / uuid.uuid4().hex).write_bytes(b"".join(lines))
        return path

    def in_postgres(lines):
        journal = database.journal(uuid.uuid4().hex)
        with journal.lock():
            journal.append([json.loads(line) for line in lines], 0, durable=True)
        return journal

    if request.param == "file":
        return in_a_file
    database = ts.Postgres(request.getfixturevalue("postgres_url"))
    return in_postgres


@pytest.mark.parametrize("story", ["approved", "never paid", "cancelled paid"])
def test_after_a_crash_at_any_event_each_timer_signal_and_clean_up_counts_once(
    engine, clock, journal, store, capsys, story
):
    news, end, done = STORIES[story]
    days, day_of_line = sorted({0, 1, 3, *news}), []
    engine.run(ORDER, journal=journal)
    for day in days:
        clock.now = START + day * DAY
        live_a_day(engine, journal, news.get(day))
        lines = journal.read_bytes().splitlines(keepends=True)
        day_of_line += [day] * (len(lines) - len(day_of_line))
    assert printed(capsys) == done.split()

    for kept, crashed_on in enumerate(day_of_line, start=1):
        cut = store(lines[:kept])
        # A write that was in flight counts as made, which is how `live_a_day` resolves it.
        before = [PRINTS[each.tool] for each in ts.load(cut).writes if each.outcome != "not_made"]
        for day in days[days.index(crashed_on) :]:
            clock.now = START + day * DAY
            live_a_day(engine, cut, news.get(day))
        assert (ending(cut), before + printed(capsys)) == (end, done.split()), kept
        assert_replays(cut, engine)


def test_the_example_runs_as_a_program(capsys):
    runpy.run_path(EXAMPLE, run_name="__main__")
    assert printed(capsys) == ["held", "reminded", "Ship", "shipped", "shipped"]
