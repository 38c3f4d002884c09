"""Signals, timers, decisions, messages and a cancel, in an order that a seed chooses."""

import random
from contextlib import suppress
from dataclasses import dataclass, field

import pytest
from waiting import HOUR, MINUTE, Clock, Notes, Puppet, assert_replays

import toolstate as ts


@dataclass
class Jar:
    tips: list[str] = field(default_factory=list)


class Stall:
    """Each of its four rounds waits an hour for a coin, and then ships if a person approves."""

    def __init__(self, seed, journal):
        self.random, self.journal = random.Random(seed), journal
        self.clock, self.notes, self.shipped = Clock(), Notes(), []
        self.accepted = {"coin": [], "tip": []}
        self.shown, self.decided = {}, {}
        note = self.notes.note

        @ts.tool(approval=True)
        def ship(round: int) -> None:
            self.shipped.append(round)

        @ts.routine
        def sell(steps: ts.Steps) -> None:
            try:
                for round in range(4):
                    try:
                        steps.call(note, text=steps.wait_for("coin", str, timeout=HOUR))
                    except ts.Expired:
                        steps.call(note, text=f"late {round}")
                    with suppress(ts.StepFailed):
                        steps.call(ship, round=round)
            finally:
                steps.call(note, text="released")

        phases = [
            ts.Phase("open", tools=[sell], enter=[ts.call("sell")]),
            ts.Phase("closed", say="We are closed.", final=True),
        ]
        moves = [
            ts.Move("open", "closed", timeout=5 * HOUR),
            ts.Move("open", None, signal="tip", set=lambda tip, jar: {"tips": [*jar.tips, tip]}),
        ]
        workflow = ts.Workflow(data=Jar, phases=phases, moves=moves)
        self.engine = ts.Engine(Puppet(), workflow=workflow, clock=self.clock)
        self.run = self.engine.run("Open up.", journal=journal)

    @property
    def cancelled(self):
        return self.run.exhausted_reason == "cancelled"

    def attempt(self, method, *arguments, may_raise=False, **options):
        """Whether the engine took the input. It may refuse one only where there is a reason."""
        try:
            run = getattr(self.engine, method)(self.journal, *arguments, **options)
        except ts.ToolstateError:
            if not (may_raise or self.cancelled):
                raise
            return False
        finally:
            self.run = ts.load(self.journal)
        assert run == self.run
        return True

    def signal(self, token):
        name = self.random.choice(["coin", "coin", "tip"])
        if self.accepted[name] and self.random.random() < 0.2:
            again = self.random.choice(self.accepted[name])
            self.attempt("signal", name, again, id=again)
        elif self.attempt("signal", name, token, id=token):
            assert token in self.journal.read_text()
            self.accepted[name].append(token)

    def decide(self, token):
        if not self.shown:
            return
        id = self.random.choice(list(self.shown)[-2:])
        decision = self.random.choice([ts.Approve(), ts.Approve(), ts.Deny("No.")])
        overdue = self.run.due is not None and self.run.due <= self.clock.now
        is_open = id in [each.id for each in self.run.pending] and not overdue
        is_repeat = self.decided.get(id) == decision
        if self.attempt("resume", decisions={id: decision}, may_raise=not (is_open or is_repeat)):
            assert self.decided.setdefault(id, decision) == decision

    def message(self, token):
        if self.attempt("resume", token, keep=self.random.random() < 0.8):
            assert token in self.journal.read_text()

    def wake(self, token):
        if self.attempt("resume"):
            assert self.run.due is None or self.run.due > self.clock.now

    def cancel(self, token):
        self.attempt("cancel", token)
        assert self.cancelled

    def check(self):
        run, coins, tips = self.run, self.accepted["coin"], self.accepted["tip"]
        self.shown |= {each.id: each.arguments["round"] for each in run.pending}
        approved = [self.shown[id] for id, each in self.decided.items() if each == ts.Approve()]
        assert self.shipped == approved
        assert len(set(self.notes)) == len(self.notes)

        used = [each for each in self.notes if each.startswith("token")]
        assert used == coins[: len(used)]
        if "coin" in [each.name for each in run.waits]:
            assert used == coins
        counted = run.to_dict()["data"]["tips"]
        assert counted == tips[: len(counted)]
        if run.phase == "open" and not self.cancelled:
            assert counted == tips
        if run.phase == "closed" or self.cancelled:
            assert "released" in self.notes and not run.waits


@pytest.mark.parametrize("seed", range(40))
def test_each_input_takes_effect_or_stays_on_the_record_or_raises(seed, journal):
    stall, was_cancelled = Stall(seed, journal), False
    inputs = [stall.signal, stall.decide, stall.message, stall.wake, stall.cancel]
    for turn in range(20):
        stall.clock.now += stall.random.choice([0, 0, 1, 1, 30, 60, -20]) * MINUTE
        [give] = stall.random.choices(inputs, weights=[10, 10, 4, 5, 1])
        give(f"token-{turn}-")
        stall.check()
        assert stall.cancelled or not was_cancelled
        was_cancelled = stall.cancelled
    assert_replays(journal, stall.engine)
