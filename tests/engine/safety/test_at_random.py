"""Timeouts, crashes, repeated asks, nesting, forks and decisions, mixed by a seed."""

import random
from collections import Counter
from contextlib import suppress

import pytest
from bank import DELEGATE, pay, settle, settling
from scripting import QUICK

import toolstate as ts


class World(ts.Model):
    """The model, the bank and the reviewer. Each amount stands for one payment that is meant."""

    name = "world"

    def __init__(self, seed):
        self.random, self.amounts, self.doubted, self.crashes = random.Random(seed), 0, set(), True
        self.tries = Counter()
        self.allowed = Counter()  # how often a person has allowed one more try of each amount
        self.faults = []

        def bank(amount: int) -> str:
            self.tries[amount] += 1
            if self.tries[amount] > 1 + self.allowed[amount]:
                self.faults.append(f"{amount} was paid again, and nobody had allowed it")
            self.doubted.discard(amount)
            if self.random.random() < 0.4:
                self.doubted.add(amount)
                raise self.random.choice([TimeoutError, ConnectionResetError, SystemExit])
            return "paid"

        tool = ts.tool(bank, name="pay", approval=lambda arguments: arguments["amount"] % 4 == 0)
        child = ts.Engine(self, [tool, settling(tool)], retry=QUICK)
        tools = [tool, settling(settling(tool)), child.as_tool("clerk", "Hand over a task.")]
        self.engine = ts.Engine(self, tools, retry=QUICK, on_event=self.perhaps_crash)

    def perhaps_crash(self, event):
        if self.crashes and self.random.random() < 0.01:
            raise SystemExit

    def send(self, request):
        if self.random.random() < 0.35:
            return ts.Reply("Done.")
        if any(each.name == "clerk" for each in request.tools) and self.random.random() < 0.25:
            return ts.Reply([DELEGATE], "tool_use")
        amounts = [self.amounts + 1, self.amounts + 2][: self.random.randint(1, 2)]
        self.amounts += 2
        if self.doubted and self.random.random() < 0.6:
            amounts[0] = self.random.choice(sorted(self.doubted))
        return ts.Reply([self.random.choice([pay, settle])(each) for each in amounts], "tool_use")

    def decision(self, waiting):
        decision = self.random.choice([ts.Approve(), ts.Deny("No."), ts.Resolve("paid")])
        amount = waiting.arguments["amount"]
        if isinstance(decision, ts.Resolve):
            self.doubted.discard(amount)
        elif waiting.reason == "unknown_outcome":  # A denial says that the write was not made.
            self.allowed[amount] += 1
        return {waiting.id: decision}

    def play(self, folder):
        journal = folder / "0.jsonl"
        with suppress(SystemExit):
            self.engine.run("Pay.", journal=journal)
        for move in range(1, 12):
            run, luck = ts.load(journal), self.random.random()
            with suppress(SystemExit):
                if luck < 0.15:
                    fork, at = (
                        folder / f"{move}.jsonl",
                        self.random.randint(0, len(run.transitions)),
                    )
                    ts.fork(journal, fork, at=at)
                    journal = fork
                elif run.pending and luck < 0.9:
                    self.engine.resume(journal, decisions=self.decision(run.pending[0]))
                elif run.state == "done" or luck > 0.9:
                    with suppress(ts.ToolstateError):  # An unknown outcome refuses a message.
                        self.engine.resume(journal, "Pay the rest.")
                else:
                    self.engine.resume(journal)
        self.crashes = False
        return journal


@pytest.mark.parametrize("seed", range(60))
def test_no_write_is_made_twice_unless_a_person_allowed_it(seed, tmp_path):
    world = World(seed)
    journal = world.play(tmp_path)
    assert not world.faults
    assert ts.replay(journal, world.engine) == ts.load(journal)


def test_the_seeds_reach_writes_that_a_person_has_made_again(tmp_path):
    repeats = 0
    for seed in range(10):
        (tmp_path / str(seed)).mkdir()
        (world := World(seed)).play(tmp_path / str(seed))
        repeats += sum(1 for amount in world.allowed if world.tries[amount] > 1)
    assert repeats
