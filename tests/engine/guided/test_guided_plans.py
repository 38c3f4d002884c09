"""A recorded plan is carried out by code alone."""

import html
import json

import pytest
from believer import Believer, approved, writes_of

import toolstate as ts
from toolstate.engine.journal.codec import to_record
from toolstate.states import events as ev
from toolstate.states import plans as p

ROWS = [("ida", "Open", 20), ("ida", "Open", 11), ("ida", "Done", 15), ("tom", "Open", 14)]


class Board:
    def __init__(self, page=9):
        self.page, self.answer = page, None
        self.jobs = [
            {"id": f"J-{n}", "owner": owner, "state": state, "due": f"2031-03-{day} 09:00"}
            for n, (owner, state, day) in enumerate(ROWS)
        ]

    def jobs_of(self):
        return self.jobs[: self.page]

    def sales(self):
        return {"2031-03-10": 10, "2031-03-11": 30, "2031-03-12": 12}

    def drop(self, id: str):
        self.jobs = [each for each in self.jobs if each["id"] != id]
        return self.answer

    def move(self, id: str, due: str):
        self.jobs = [each | {"due": due} if each["id"] == id else each for each in self.jobs]

    def charge(self, euros: int):
        raise ValueError(f"charged '{euros}', but neither 'mail' nor 'post' took the receipt")

    def paint(self, colour: str):
        if colour != "Sky blue":
            raise ValueError("Colour not valid. Choose from 'Red', 'Sky blue'.")

    def carry_out(self, journal, *steps, beliefs=()):
        reads = [ts.tool(each, read_only=True) for each in (self.jobs_of, self.sales)]
        tools = [*reads, self.drop, self.move, self.paint, self.charge]
        engine = ts.Engine(Believer(*beliefs), tools, guided=True)
        items = engine.stream("Do it.", journal=journal)
        last = next(each for each in items if each.type == "consulted")
        items.close()
        event = ev.stamp(ev.Planned(p.Plan("Do it.", steps)), last.run_id, last.at)
        record = to_record(event, len(journal.read_text().splitlines()))
        with journal.open("a") as file:
            print(json.dumps(record), file=file)
        return engine, engine.resume(journal)


@pytest.fixture
def journal(tmp_path):
    return tmp_path / "run.jsonl"


def call(tool, **arguments):
    return p.Invoke(tool, tuple(p.Argument(*each) for each in arguments.items()))


JOBS = call("jobs_of")
IDAS = p.Filter("Ida", JOBS, "owner", "has", ("Ida",))
OPEN = p.Filter("open", IDAS, "state", "has", ("open",))
DROP = call("drop", id=p.Column(None, "id"))
PAINT = call("paint", colour=p.Quoted("Sky blue", "Sky blue"))


@pytest.mark.parametrize(
    ("records", "dropped"),
    [
        (OPEN, [0, 1]),
        (p.Filter("", IDAS, "state", "lacks", ("open",)), [2]),
        (p.Filter("", IDAS, "state", "has", ("open", "done")), [0, 1, 2]),
        (
            p.Filter("", JOBS, "due", "between", ("2031-03-14 00:00:00", "2031-03-15 09:00:00")),
            [2, 3],
        ),
        (p.Pick(IDAS, "first", "due"), [1]),
        (p.Pick(IDAS, "last", "due"), [0]),
    ],
)
def test_each_record_that_fits_gets_its_write(journal, records, dropped):
    engine, run = Board().carry_out(journal, p.Each(records, DROP))
    assert writes_of(approved(engine, run)) == [("drop", f"J-{n}") for n in dropped]


@pytest.mark.parametrize(("decision", "dropped"), [(ts.Approve(), 2), (ts.Deny(), 0)])
def test_a_sweep_is_shown_whole_before_its_first_write(journal, decision, dropped):
    engine, run = Board().carry_out(journal, p.Each(OPEN, DROP))
    note = '2 records where owner has "Ida" and state has "open": drop.'
    assert [(each.reason, each.note) for each in run.pending] == [("approval", note)] * 2
    assert not run.writes
    run = engine.resume(run, decisions={each.id: decision for each in run.pending})
    assert (run.state, len(run.writes)) == ("done", dropped)
    assert ts.replay(journal, engine) == run


def test_each_further_page_of_a_sweep_is_shown_too(journal):
    engine, run = Board(page=2).carry_out(journal, p.Each(IDAS, DROP))
    run = engine.resume(run, decisions={each.id: ts.Approve() for each in run.pending})
    assert [each.note for each in run.pending] == ['1 more record where owner has "Ida": drop.']
    assert len(approved(engine, run).writes) == 3


def test_the_report_draws_the_plan(journal):
    _, run = Board().carry_out(journal, p.Each(p.Pick(IDAS, "last", "due"), DROP))
    tree = """for each
├ where due is the last
│ └ where owner has "Ida"
│   └ call jobs_of
└ do: call drop
  └ id: its id"""
    assert tree in html.unescape(ts.report(run))


def test_each_date_moves_from_what_its_record_has(journal):
    later = p.Moved("2 hours", p.Column(None, "due"), 7200)
    step = p.Each(OPEN, call("move", id=p.Column(None, "id"), due=later))
    engine, run = Board().carry_out(journal, step)
    moved = [due for *_, due in writes_of(approved(engine, run))]
    assert moved == ["2031-03-20 11:00", "2031-03-11 11:00"]


@pytest.mark.parametrize(
    ("how", "total"), [("sum", 52), ("highest", 30), ("lowest", 10), ("rise", 19), ("fall", -20)]
)
@pytest.mark.parametrize(("margin", "holds"), [(-0.5, True), (1, False)])
def test_a_condition_compares_a_total(journal, how, total, margin, holds):
    test = p.If(p.Total(call("sales"), how), ">", p.Fixed(total + margin + 0.1), (PAINT,))
    assert bool(Board().carry_out(journal, test)[1].writes) == holds


@pytest.mark.parametrize(("of", "dropped"), [(JOBS, [("drop", "ida")]), (IDAS, [("drop", "ida")])])
def test_the_value_that_most_records_have_is_picked(journal, of, dropped):
    top = p.Column(p.Pick(p.Total(of, "count", "owner"), "most", "total"), "of")
    assert writes_of(Board().carry_out(journal, call("drop", id=top))[1]) == dropped


def test_no_write_is_made_if_any_cannot_be_worked_out(journal):
    _, run = Board().carry_out(journal, PAINT, call("drop", id=p.Column(OPEN, "id")))
    assert (run.writes, "J-0, J-1" in run.final_result) == ([], True)


@pytest.mark.parametrize("answer", [False, {"error": "locked"}, {"status": "no"}, "It is locked"])
def test_a_write_that_returns_its_failure_stops_those_after_it(journal, answer):
    board = Board()
    board.answer = answer
    _, run = board.carry_out(journal, call("drop", id=p.Fixed("J-0")), PAINT, beliefs=["failed"])
    assert run.final_result.startswith("I could not complete drop")
    assert run.final_result.endswith("I did not run paint, because a write before it failed.")
    assert len(run.writes) == 1


def test_a_new_records_number_is_not_taken_for_a_failure(journal):
    board = Board()
    board.answer = "00000300"
    _, run = board.carry_out(journal, call("drop", id=p.Fixed("J-0")), PAINT, beliefs=["failed"])
    assert len(run.writes) == 2


@pytest.mark.parametrize(("said", "shown"), [("sky-blue", False), ("sky blue paint", True)])
def test_a_refused_value_is_respelt_and_shown_if_it_loses_a_word(journal, said, shown):
    engine, run = Board().carry_out(journal, call("paint", colour=p.Quoted(said, said)))
    assert bool(run.pending) == shown
    assert writes_of(approved(engine, run)) == [("paint", said), ("paint", "Sky blue")]


def test_an_error_that_quotes_a_value_does_not_repeat_its_write(journal):
    _, run = Board().carry_out(journal, call("charge", euros=p.Quoted("50", 50)))
    assert (writes_of(run), run.pending) == ([("charge", 50)], [])
