"""A signal is kept until something awaits it, and is used once."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

import pytest
from bank import decide
from scripting import scripted
from waiting import HOUR, START, Puppet, assert_replays, waits

import toolstate as ts


@dataclass
class Payment:
    cents: int = 0


def shop(*will):
    """It takes a payment of 100 or more, once the model has chosen to bill."""
    moves = [
        ts.Move("browse", "bill", choose="The customer wants to pay."),
        ts.Move(
            "bill",
            "ship",
            signal="paid",
            when=lambda cents: cents >= 100,
            set=lambda cents: {"cents": cents},
        ),
        ts.Move("ship", "bill", choose="There is another bill."),
    ]
    phases = [ts.Phase(name) for name in ("browse", "bill", "ship")]
    return ts.Engine(Puppet(*will), workflow=ts.Workflow(data=Payment, phases=phases, moves=moves))


BILL = ts.call("go_to_bill")


@pytest.mark.parametrize("name", ["signal", "asignal"])
def test_a_signal_takes_its_move_and_the_new_phase_takes_a_turn(journal, name):
    engine = shop(BILL, "Please pay.", "It has shipped.")
    run = engine.run("Bill me.", journal=journal)
    assert [(each.kind, each.name, each.due) for each in run.waits] == [("signal", "paid", None)]
    assert (run.pending, run.due) == ([], None)
    run = getattr(engine, name)(run, "paid", 150)
    run = asyncio.run(run) if name == "asignal" else run
    assert (run.phase, run.data, run.final_result) == ("ship", Payment(150), "It has shipped.")
    assert ts.replay(journal, engine) == ts.load(journal) == run


def test_a_signal_that_when_rejects_is_used_up(journal):
    engine = shop(BILL)
    engine.run("Bill me.", journal=journal)
    assert engine.signal(journal, "paid", 5).phase == "bill"
    assert len(engine.model.requests) == 2

    moves = [ts.Move("browse", "bill", choose="Pay."), ts.Move("bill", "ship", signal="paid")]
    phases = [ts.Phase(name) for name in ("browse", "bill", "ship")]
    lenient = engine.replace(workflow=ts.Workflow(data=Payment, phases=phases, moves=moves))
    assert lenient.resume(journal, "Well?").phase == "bill"


def test_early_signals_are_kept_in_order_and_each_moves_the_run_once(journal):
    engine = shop()
    engine.run("Hi.", journal=journal)
    for cents in (5, 150, 200):
        assert engine.signal(journal, "paid", cents).phase == "browse"
    assert len(engine.model.requests) == 1
    seen = []
    for _ in range(3):
        engine.model.will = [BILL]
        run = engine.resume(journal, "Bill me.")
        seen.append((run.phase, run.data.cents))
    assert seen == [("ship", 150), ("ship", 200), ("bill", 200)]
    assert_replays(journal, engine)


def till(clock, timeout=None):
    @ts.routine
    def collect(steps: ts.Steps) -> list[int]:
        got = []
        steps.ask("Ready?", bool)
        with suppress(ts.Expired):
            while len(got) < 3:
                got.append(steps.wait_for("paid", Payment, timeout=timeout).cents)
        return got

    return scripted([], [collect], clock=clock)


def ready(engine, **options):
    return decide(engine, engine.run(ts.call("collect"), **options), ts.Resolve(True))


def test_a_routine_gets_early_and_late_signals_in_order_and_a_repeated_id_once(clock, journal):
    engine = till(clock)
    asked = engine.run(ts.call("collect"), journal=journal).pending
    engine.signal(journal, "other", {"cents": 9})
    engine.signal(journal, "paid", {"cents": 1}, id="a")
    run = engine.signal(journal, "paid", {"cents": 1}, id="a")
    assert run.pending == asked

    run = decide(engine, run, ts.Resolve(True))
    assert (run.pending, [(w.kind, w.name) for w in run.waits]) == ([], [("signal", "paid")])
    assert engine.signal(journal, "paid", {"cents": 1}, id="a") == run
    engine.signal(journal, "paid", {"cents": 2})
    assert engine.signal(journal, "paid", {"cents": 2}).output == [1, 2, 2]
    assert_replays(journal, engine)


def test_a_wait_expires_before_a_late_signal_is_taken(clock, journal):
    engine = till(clock, HOUR)
    assert ready(engine, journal=journal).due == START + HOUR
    clock.now += HOUR / 2
    assert engine.signal(journal, "paid", {"cents": 1}).due == clock.now + HOUR
    clock.now += HOUR
    assert engine.signal(journal, "paid", {"cents": 2}).output == [1]
    assert_replays(journal, engine)


def test_a_signal_reaches_a_routine_inside_a_sub_agent(journal):
    @ts.routine
    def collect(steps: ts.Steps):
        return steps.wait_for("paid")

    clerk = scripted([ts.call("collect"), "Collected."], [collect]).as_tool("clerk", "Collects.")
    engine = scripted([ts.call("clerk", {"task": "Collect."}), "Done."], [clerk])
    assert waits(engine.run("Go.", journal=journal)) == ["signal"]
    assert engine.signal(journal, "paid").final_result == "Done."
    assert_replays(journal, engine)


@pytest.mark.parametrize("data", [{"cents": "lots"}, "lots", None, b"1"], ids=repr)
def test_a_signal_whose_data_does_not_fit_is_refused_and_its_id_stays_free(clock, journal, data):
    engine = till(clock)
    run = ready(engine, journal=journal)
    with pytest.raises(ts.ToolstateError, match="paid"):
        engine.signal(journal, "paid", data, id="1")
    assert ts.load(journal) == run
    for cents in (1, 2, 3):
        run = engine.signal(journal, "paid", {"cents": cents}, id=str(cents))
    assert run.output == [1, 2, 3]


def test_a_routine_never_gets_an_early_signal_that_does_not_fit(journal):
    got = []

    @ts.routine
    def collect(steps: ts.Steps) -> None:
        steps.ask("Ready?", bool)
        got.append(steps.wait_for("paid", int))

    engine = scripted([], [collect])
    run = engine.signal(engine.run(ts.call("collect"), journal=journal), "paid", "lots")
    with suppress(ts.ToolstateError):
        decide(engine, run, ts.Resolve(True))
    assert (got, ts.load(journal).state != "done") == ([], True)


def test_a_signal_to_a_cancelled_run_is_refused(clock):
    engine = till(clock)
    with pytest.raises(ts.ToolstateError, match="cancel"):
        engine.signal(engine.cancel(ready(engine)), "paid", {"cents": 1})


def test_a_run_keeps_a_thousand_unused_signals_and_refuses_the_next(clock):
    engine = till(clock)
    run = engine.run(ts.call("collect"))
    for cents in range(1000):
        run = engine.signal(run, "paid", {"cents": cents})
    with pytest.raises(ts.ToolstateError, match=r"1,?000"):
        engine.signal(run, "paid", {"cents": 1000})
    assert decide(engine, run, ts.Resolve(True)).output == [0, 1, 2]
