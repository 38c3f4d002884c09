"""What a workflow costs a round: `python benchmarks/phase_cost.py`.

A run is 100 rounds of one call. With the workflow, every call moves the run to the next of 20
phases, in a ring. The model is the overhead benchmark's loopback server, and then one in this
process, which leaves only the engine's own work. Times are this process's processor time. Runs
alternate, so that a busy machine slows both of a pair alike, and each figure is a median of pairs.
"""

import statistics
import subprocess
import sys
import time
from pathlib import Path

import toolstate as ts

PHASES, ROUNDS, RUNS = 20, 100, 41


@ts.tool(read_only=True)
def step(n: int) -> int:
    """Give the next number."""
    return n + 1


class Counting(ts.Model):
    name = "counting"

    def send(self, request: ts.Request) -> ts.Reply:
        result = request.messages[-1].result
        n = result.result if result else 0
        return ts.Reply([ts.call("step", {"n": n})] if n < ROUNDS else "done")


def row(model: ts.Model) -> str:
    names = [f"phase_{n}" for n in range(PHASES)]
    workflow = ts.Workflow(
        [ts.Phase(name, f"You are in {name}.", tools=[step]) for name in names],
        [ts.Move(names[n - 1], name, after="step") for n, name in enumerate(names)],
    )
    plain = ts.Engine(model, [step], system="You count.", limits=ts.Limits(None))
    engines = plain, plain.replace(tools=[], workflow=workflow)
    samples: list[list[float]] = [[], []]
    for _ in range(RUNS):
        for engine, seconds in zip(engines, samples, strict=True):
            start = time.process_time()
            run = engine.run(f"calls={ROUNDS} width=1")
            seconds.append(time.process_time() - start)
            assert (run.final_result, len(run.get_successful_tools())) == ("done", ROUNDS)
            assert len(run.phases) == (ROUNDS + 1 if engine.workflow else 0)
    without, phased = (statistics.median(each) / ROUNDS * 1000 for each in samples)
    more = statistics.median(b / a for a, b in zip(*samples, strict=True)) - 1
    return f"{without:.2f} ms | {phased:.2f} ms | {more:.0%}"


def main() -> None:
    command = [sys.executable, Path(__file__).parent / "overhead/server.py"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().strip()
            served = ts.Ollama("m", host=url, options={"num_ctx": 1_000_000})
            print(f"| Model | No workflow | {PHASES} phases | More |\n|---|---|---|---|")
            for name, model in (("over HTTP", served), ("in this process", Counting())):
                print(f"| {name} | {row(model)} |")
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
