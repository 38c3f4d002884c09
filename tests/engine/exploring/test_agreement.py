"""On small random workflows, `explore` agrees with trying everything through the public engine."""

import random
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from itertools import product

import pytest

import toolstate as ts

RESULTS = {"check": [True, False], "pay": ["paid", TimeoutError]}
CALLS = [(ts.call(name), result) for name, results in RESULTS.items() for result in results]
START = datetime(2030, 1, 1, tzinfo=UTC)


@dataclass
class Tally:
    n: int = 0


class Crash(BaseException):
    pass


class Undecided(BaseException):
    """A tool was called, and the plan does not say what it does."""


def twin(run):
    """A copy has its own id, so the engine holds no branch's writes against another."""
    return ts.OrchestrationState(events=run.events)


def calls_of(run):
    return [(e.tool, e.result) for e in run.execution_history if e.success and e.tool in RESULTS]


def made(run):
    return sum(write.outcome == "made" for write in run.writes)


RULES = [
    *[lambda run, name=name: name not in run.phases for name in "bc"],
    *[lambda run, most=most: made(run) <= most for most in range(4)],
    *[lambda run, most=most: run.data.n <= most for most in range(4)],
    *[lambda run, most=most: calls_of(run).count(("check", False)) <= most for most in range(5)],
    lambda run: calls_of(run)[-2:] != [("check", False), ("pay", "paid")],
    lambda run: not made(run) or ("check", True) in calls_of(run),
    lambda run: run.phases.count("a") < 2,
    lambda run: not (run.phase == "c" and made(run) and run.data.n),
]


class Naive:
    """It runs real tools and a Scripted model, and merges nothing."""

    def __init__(self, seed):
        self.plan, self.used, self.now = [], 0, START
        self.engine = self.random_engine(random.Random(seed))

    def tool(self, name, **options):
        def body():
            if self.used == len(self.plan):
                raise Undecided(name)
            self.used += 1
            if isinstance(result := self.plan[self.used - 1], type):
                raise result
            return result

        return ts.tool(body, name=name, **options)

    def random_engine(self, rng):
        check = self.tool("check", read_only=True)
        pay = self.tool("pay", approval=rng.random() < 0.3)
        tools = {name: rng.choice([[check], [pay], [check, pay]]) for name in "abc"}

        def move(source, dest):
            triggers = [{"after": tool.name} for tool in tools[source]] * 2
            triggers += [{"signal": "ping"}, {"timeout": 60}, {"on": "answer"}]
            options = dict(rng.choice([*triggers, *([{"choose": "Go."}] if dest else [])]))
            if rng.random() < 0.5:
                whens = [lambda value: value is True, lambda _, tally: tally.n >= 1]
                options["when"] = rng.choice(whens)
            if dest is None or rng.random() < 0.3:
                options["set"] = lambda _, tally: {"n": tally.n + 1}
            return ts.Move(source, dest, **options)

        ends = [("a", "b"), (rng.choice("ab"), "c")]
        ends += [(rng.choice("abc"), rng.choice(["a", "b", "c", None, None])) for _ in range(3)]
        phases = [ts.Phase(name, tools=tools[name]) for name in "abc"]
        workflow = ts.Workflow(phases, [move(*each) for each in ends], data=Tally)
        limits = ts.Limits(max_parallel=1)
        return ts.Engine(ts.Scripted([]), workflow=workflow, limits=limits, clock=lambda: self.now)

    def outcomes(self, act, now, plan=()):
        """The run after `act`, for each thing that the tools may do meanwhile."""
        self.plan, self.used, self.now = plan, 0, now
        while True:
            try:
                yield act()
            except ts.ModelError as error:  # The script has run out, so the model is being asked.
                yield error.run
            except ValueError:  # A message cannot close a write whose outcome is unknown.
                pass
            except Crash as error:
                act = lambda run=error.run: self.engine.resume(run)  # noqa: E731
                continue
            except Undecided as error:
                [name] = error.args
                for result in [*RESULTS[name], *([Crash] if name == "pay" else [])]:
                    yield from self.outcomes(self.first_act, now, (*plan, result))
            return

    def after(self, act, now):
        self.first_act = act
        return [(run, now) for run in self.outcomes(act, now)]

    def inputs(self, run, now):
        engine = self.engine
        for item in run.pending:
            decisions = [ts.Approve(), ts.Deny()]
            if item.reason == "unknown_outcome":
                decisions.append(ts.Resolve("paid"))
            for each in decisions:
                yield from self.after(partial(self.decided, run, {item.id: each}), now)
        yield from self.after(lambda: engine.signal(twin(run), "ping", True), now)
        yield from self.after(lambda: engine.resume(twin(run), "More."), now)
        if run.due:
            yield from self.after(lambda: engine.resume(twin(run)), max(now, run.due))

    def decided(self, run, decisions):
        return self.engine.resume(twin(run), decisions=decisions)

    def replied(self, run, reply):
        return self.engine.replace(model=ts.Scripted([reply])).resume(twin(run))

    def successors(self, run, now, pairs):
        if run.state != "awaiting_model":
            yield from self.inputs(run, now)
            return
        ways = {f"go_to_{m.dest}" for m in self.engine.workflow.moves if m.choose}
        calls = [ts.call(name) for name in (*RESULTS, *sorted(ways))]
        for reply in [*calls, "Done.", *(map(list, product(calls, repeat=2)) if pairs else ())]:
            for after, _ in self.after(partial(self.replied, run, reply), now):
                yield after, now
                if after.state == "done":  # An answer and the next input are one choice.
                    yield from self.inputs(after, now)

    def search(self, depth, *, pairs):
        """The least depth at which each rule breaks, and every run."""
        level = self.after(lambda: self.engine.run("Hello."), START)
        broken, runs = {}, []
        for number in range(1, depth + 1):
            level = [each for run, now in level for each in self.successors(run, now, pairs)]
            runs += [run for run, _ in level]
            for rule in RULES:
                if rule not in broken and not all(rule(run) for run, _ in level):
                    broken[rule] = number
        return broken, runs


def explored(engine, depth):
    return ts.explore(engine, calls=CALLS, signals=[("ping", True)], always=RULES, depth=depth)


def depths(found):
    return {failure.rule: len(failure.story) for failure in found.failures}


@pytest.mark.parametrize("seed", range(5))
def test_it_breaks_the_same_rules_at_the_same_depths_and_reaches_the_same_moves(seed, depth=2):
    naive = Naive(seed)
    found = explored(naive.engine, depth)
    broken, runs = naive.search(depth, pairs=True)
    assert depths(found) == broken
    assert found.unreached == ts.coverage(naive.engine.workflow, runs).unreached


@pytest.mark.parametrize("seed", [13, 14])
def test_merging_loses_nothing_that_longer_runs_of_single_calls_find(seed, tmp_path, depth=3):
    naive = Naive(seed)
    found = explored(naive.engine, depth)
    broken, _ = naive.search(depth, pairs=False)
    assert broken and all(depths(found)[rule] <= least for rule, least in broken.items())
    for number, failure in enumerate(found.failures):
        ts.save(failure.run, path := tmp_path / f"{number}.jsonl")
        assert not failure.rule(ts.replay(path, naive.engine))
