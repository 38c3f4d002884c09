"""What holds for any workflow and any model, wherever the process dies."""

import random

import pytest

import toolstate as ts

READS, WRITES = ("look", "check"), ("pay", "mail", "ship")
TOOLS = (*READS, *WRITES)
CONDITIONS = (None, None, lambda value: value == 1, lambda value: 1 / value > 0)


class World(ts.Model):
    """A random workflow, and a model whose random reply depends only on the request's length."""

    name = "random"

    def __init__(self, seed):
        self.seed, self.ran, self.writes = seed, [], []
        self.phase = self.asked_in = None
        self.causes = set()
        rng, self.tools = random.Random(seed), {name: self._tool(name) for name in TOOLS}
        self.offers = {
            f"p{n}": rng.sample(TOOLS, rng.randint(1, 3)) for n in range(rng.randint(2, 5))
        }
        names = list(self.offers)
        ways = [(rng.choice(names[:n]), names[n]) for n in range(1, len(names))]
        ways += [(rng.choice(names), rng.choice(names)) for _ in range(rng.randint(0, 4))]
        self.moves = [self._move(rng, *way) for way in ways]
        phases = [
            ts.Phase(
                name,
                tools=map(self.tools.get, offer),
                enter=[ts.call(offer[0], {"n": 1})] * (rng.random() < 0.3),
            )
            for name, offer in self.offers.items()
        ]
        self.workflow = ts.Workflow(phases, self.moves)

        def relay(tool: str, steps: ts.Steps):
            return steps.call(self.tools[tool], n=1)

        self.engine = ts.Engine(
            self, [relay], workflow=self.workflow, limits=ts.Limits(6), retry=ts.Retry(2, 0)
        )

    def _tool(self, name):
        def run(n: int, context: ts.CallContext):
            self.ran.append((name, self.asked_in, self.phase, set(self.causes)))
            if name in WRITES:
                self.writes.append(context.idempotency_key)
            return [0, 1][n]

        return ts.tool(run, name=name, read_only=name in READS, approval=name == "pay")

    def _move(self, rng, source, dest):
        after = {"after": rng.choice(self.offers[source])}
        trigger = rng.choice([after, after, after, {"on": "answer"}, {"on": "exhausted"}, None])
        if trigger is None:
            return ts.Move(source, dest, choose="Go.")
        return ts.Move(source, dest, when=rng.choice(CONDITIONS), **trigger)

    def send(self, request):
        rng = random.Random(f"{self.seed} {len(request.messages)}")
        if rng.random() < 0.25:
            return ts.Scripted([rng.choice(["An answer.", "", ConnectionError])]).send(request)
        names = [*TOOLS, "go_to_p1", *[spec.name for spec in request.tools] * 3]
        calls = []
        for name in rng.choices(names, k=rng.randint(1, 3)):
            arguments = {"n": rng.choice([0, 1, 1, 2])} if name in TOOLS else {}
            calls.append(
                ts.call(name, {"tool": rng.choice(TOOLS)} if name == "relay" else arguments)
            )
        return ts.Reply(calls, "tool_use")

    def finish(self, journal, on_event=None):
        """Decides as a person would who knows that a write in doubt has happened."""
        engine = self.engine.replace(on_event=on_event)
        run = engine.run("Go.", journal=journal, if_exists="resume")
        while run.pending:
            decisions = {
                each.id: ts.Approve()
                if each.reason == "approval"
                else ts.Resolve(each.arguments["n"])
                for each in run.pending
            }
            run = engine.resume(run, decisions=decisions)
        return run

    def can_reach(self, tool, without):
        found = {"p0"}
        for _ in self.offers:
            found |= {m.dest for m in self.moves if m.source in found and m.after != without}
        return any(tool in self.offers[phase] for phase in found)


@pytest.mark.parametrize("seeds", [range(n, n + 50) for n in (0, 50, 100)], ids=str)
def test_no_tool_runs_outside_its_phase_or_before_its_prerequisites_and_every_run_ends(
    seeds, tmp_path
):
    held_back = 0
    for seed in seeds:
        world, started = World(seed), {}

        def watch(event, world=world, started=started):
            if event.type == "entered":
                world.phase = event.phase
                world.causes |= {started[event.index]} if event.cause == "after" else set()
            elif event.type in ("replied", "issued") and not event.within:
                world.asked_in = world.phase
            elif event.type == "call_started" and not event.within:
                started[event.index] = event.tool

        run = world.finish(None, watch)
        assert run.state in ("done", "exhausted"), seed
        for tool in {tool for offer in world.offers.values() for tool in offer}:
            needed = {each for each in TOOLS if not world.can_reach(tool, without=each)}
            assert world.workflow.prerequisites(tool) == needed, seed
        for tool, asked_in, phase, causes in world.ran:
            if any(tool in offer for offer in world.offers.values()):
                assert tool in world.offers[asked_in], seed
                assert tool in READS or tool in world.offers[phase], seed
                assert world.workflow.prerequisites(tool) <= causes, seed
                held_back += bool(world.workflow.prerequisites(tool))
        ts.save(run, tmp_path / f"{seed}")
        assert ts.replay(tmp_path / f"{seed}", world.engine) == run, seed
    assert held_back


@pytest.mark.parametrize("seed", range(6))
def test_a_journal_that_ends_after_any_event_resumes_in_its_phase_and_repeats_no_write(
    seed, tmp_path
):
    world, made = World(seed), []
    whole = world.finish(tmp_path / "whole", lambda _: made.append(len(world.writes)))
    lines, writes = (tmp_path / "whole").read_bytes().splitlines(keepends=True), world.writes
    for count in range(1, len(lines)):
        last = whole.events[count - 1]
        if last.type == "call_started" and last.arguments.get("n") == 2:
            continue  # it fails, so no person would resolve it
        (path := tmp_path / f"{count}").write_bytes(b"".join(lines[:count]))
        world.writes = writes[: made[count]]  # with a write that had started
        entered = [event.phase for event in whole.events[:count] if event.type == "entered"]
        assert ts.load(path).phases == entered
        run = world.finish(path)
        assert (run.phases, run.state) == (whole.phases, whole.state), count
        assert len(set(world.writes)) == len(world.writes) == len(writes), count
