"""What an evaluation found, and how far its figures can be trusted."""

import math
from collections import defaultdict
from itertools import pairwise
from statistics import fmean
from typing import Literal

from attrs import frozen

from toolstate.engine.compare.diffs import ending
from toolstate.states.events import Resumed
from toolstate.states.messages import Usage
from toolstate.states.run import OrchestrationState
from toolstate.states.table import State

Verdict = Literal["passed", "failed", "not_judged"]
_Z = 1.96  # This many standard deviations give an interval of 95%.


@frozen
class Trial:
    """One engine's try at one case or recording."""

    task: str  # The name of the case or recording.
    key: str  # It is the same for tasks with the same messages, which count as one.
    run: OrchestrationState | None  # It is None if the run could not start.
    verdict: Verdict
    failure: str | None = None  # Why it did not pass, or was not judged.
    recording: OrchestrationState | None = None
    aborted: bool = False  # An exception or an outage kept it from being judged.
    check_raised: bool = False
    reused: bool = False  # The run was read from a journal of an earlier evaluation.


@frozen(repr=False)
class Score:
    """One engine's trials. The counts are of trials, and the rate is by tasks."""

    trials: tuple[Trial, ...]

    @property
    def passed(self) -> int:
        return sum(trial.verdict == "passed" for trial in self.trials)

    @property
    def failed(self) -> int:
        return sum(trial.verdict == "failed" for trial in self.trials)

    @property
    def not_judged(self) -> int:
        return sum(trial.verdict == "not_judged" for trial in self.trials)

    @property
    def aborted(self) -> int:
        return sum(trial.aborted for trial in self.trials)

    @property
    def reused(self) -> int:
        return sum(trial.reused for trial in self.trials)

    @property
    def total(self) -> int:
        return len(self.trials)

    @property
    def tasks(self) -> int:
        """How many different tasks were judged."""
        return len(self._rates())

    @property
    def rate(self) -> float | None:
        """The mean of the tasks' pass rates, or None if nothing was judged."""
        return fmean(rates.values()) if (rates := self._rates()) else None

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% interval. Repeats are not independent, so each task counts once."""
        if (rate := self.rate) is None:
            return 0.0, 1.0
        n = self.tasks
        middle, spread = n * rate + _Z**2 / 2, _Z * math.sqrt(n * rate * (1 - rate) + _Z**2 / 4)
        return max(0.0, (middle - spread) / (n + _Z**2)), min(1.0, (middle + spread) / (n + _Z**2))

    @property
    def usage(self) -> Usage:
        return sum((trial.run.usage for trial in self.trials if trial.run), Usage())

    @property
    def seconds(self) -> float:
        """The time that the runs recorded, less the time that they lay waiting to be resumed."""
        pairs = (pair for trial in self.trials if trial.run for pair in pairwise(trial.run.events))
        return sum(max(0.0, b.at - a.at) for a, b in pairs if a.at and not isinstance(b, Resumed))

    def _rates(self) -> dict[str, float]:
        passes = defaultdict[str, list[bool]](list)
        for trial in self.trials:
            if trial.verdict != "not_judged":
                passes[trial.key].append(trial.verdict == "passed")
        return {key: fmean(each) for key, each in passes.items()}

    def __repr__(self) -> str:
        rest = f", {self.not_judged} not judged" if self.not_judged else ""
        return f"<Score {self.passed} of {self.total}{rest}>"


@frozen
class Difference:
    """On how many tasks an engine did better or worse than `baseline`, of those judged for both."""

    baseline: str
    better: int
    worse: int
    tasks: int

    @property
    def p_value(self) -> float:
        """The exact sign test: how often two equally good engines would split so unevenly."""
        n = self.better + self.worse
        ways = sum(math.comb(n, k) for k in range(min(self.better, self.worse) + 1))
        return min(1.0, 2 * ways / (1 << n))

    @property
    def could_be_chance(self) -> bool:
        return self.p_value >= 0.05

    def __str__(self) -> str:
        if not self.tasks:
            return f"No task was judged for both this engine and {self.baseline}."
        if not self.better and not self.worse:
            return f"It did as well as {self.baseline} on every task that was judged for both."
        chance = "could be chance" if self.could_be_chance else "is unlikely to be chance"
        return (
            f"It did better than {self.baseline} on {self.better} and worse on {self.worse} of "
            f"{self.tasks} tasks, which {chance} (p = {self.p_value:.2g})."
        )


class Evaluation(dict[str, Score]):
    """Scores by label. It prints as a table."""

    @property
    def differences(self) -> dict[str, Difference]:
        """How each later engine compares with the first, task by task."""
        (baseline, old), *others = ((label, score._rates()) for label, score in self.items())
        differences = {}
        for label, new in others:
            gains = [new[key] - old[key] for key in new.keys() & old.keys()]
            better, worse = sum(gain > 0 for gain in gains), sum(gain < 0 for gain in gains)
            differences[label] = Difference(baseline, better, worse, len(gains))
        return differences

    @property
    def poor_baselines(self) -> dict[str, str]:
        """The recordings that went wrong themselves, each with what is wrong."""
        runs = {t.task: t.recording for s in self.values() for t in s.trials if t.recording}
        return {
            task: f"it is {ending(run)}"
            for task, run in runs.items()
            if run.state is not State.DONE and not run.pending
        }

    def __repr__(self) -> str:
        rows = [["", "passed", "tasks", "rate", "95% interval", "tokens", "seconds"]]
        rows += [[str(label), *_figures(score)] for label, score in self.items()]
        first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        lines = ["  ".join([a.ljust(first), *map(str.rjust, rest, widths)]) for a, *rest in rows]
        lines += [f"{label}: {each}" for label, each in self.differences.items()]
        lines += [f"{label}: {note}" for label, score in self.items() for note in _notes(score)]
        lines += [f"{task} is a poor baseline: {why}." for task, why in self.poor_baselines.items()]
        return "\n".join(lines)


def _figures(score: Score) -> list[str]:
    rate = ["not judged", ""]
    if score.rate is not None:
        low, high = score.interval
        rate = [f"{score.rate:.0%}", f"{low:.0%} to {high:.0%}"]
    cost = [f"{score.usage.total_tokens:,}", f"{score.seconds:.1f}"]
    return [f"{score.passed}/{score.passed + score.failed}", str(score.tasks), *rate, *cost]


def _notes(score: Score) -> list[str]:
    unjudged = [trial for trial in score.trials if trial.verdict == "not_judged"]
    groups = [
        ("could not be judged", [trial for trial in unjudged if trial.aborted]),
        ("not judged", [trial for trial in unjudged if not trial.aborted]),
        ("failed by an error", [trial for trial in score.trials if trial.check_raised]),
    ]
    notes = [f"{len(trials)} {what}. {trials[0].failure}" for what, trials in groups if trials]
    if score.reused:
        notes.append(f"{score.reused} reused from the journals of an earlier evaluation.")
    return notes
