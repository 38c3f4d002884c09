"""Scoring several engines on the same cases and recordings."""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import pairwise, product
from pathlib import Path
from typing import Any

from attrs import frozen

from toolstate.engine.batch.folder import Folder, name_for
from toolstate.engine.batch.results import OnProgress, run_of, stopped_by_outage
from toolstate.engine.compare.calls import Run, state_of, writes_of
from toolstate.engine.compare.diffs import ending
from toolstate.engine.compare.rehearsal import rehearse
from toolstate.engine.core.scope import digest
from toolstate.engine.engine import Engine
from toolstate.engine.journal.copying import save
from toolstate.engine.requests.prompt import Prompt, to_messages
from toolstate.states.errors import UsageError, expect
from toolstate.states.events import Resumed
from toolstate.states.messages import Usage
from toolstate.states.run import OrchestrationState
from toolstate.states.table import State
from toolstate.states.values import brief
from toolstate.tools.retry import check_number
from toolstate.tools.rules import check_takes
from toolstate.tools.tool import is_async

Check = Callable[[OrchestrationState], object]
_RAISED = "The check raised"
_Z = 1.96  # for an interval of 95%


@frozen
class Trial:
    task: str  # which case or recording
    run: OrchestrationState | None  # None if it could not start
    failure: str | None  # why it did not pass
    recording: OrchestrationState | None = None
    aborted: bool = False  # an exception or an outage ended it, which says little of the engine


@frozen(repr=False)
class Score:
    trials: tuple[Trial, ...]

    @property
    def passed(self) -> int:
        return sum(trial.failure is None for trial in self.trials)

    @property
    def total(self) -> int:
        return len(self.trials)

    @property
    def usage(self) -> Usage:
        return sum((trial.run.usage for trial in self.trials if trial.run), Usage())

    @property
    def seconds(self) -> float:
        """As the runs recorded it, without the time that one lay waiting to be resumed."""
        pairs = (pair for trial in self.trials if trial.run for pair in pairwise(trial.run.events))
        return sum(max(0.0, b.at - a.at) for a, b in pairs if a.at and not isinstance(b, Resumed))

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's, which holds for few trials and at a rate of 0 or 1."""
        n, passed = self.total, self.passed
        middle, spread = passed + _Z**2 / 2, _Z * math.sqrt(passed * (n - passed) / n + _Z**2 / 4)
        return max(0.0, (middle - spread) / (n + _Z**2)), min(1.0, (middle + spread) / (n + _Z**2))

    def __repr__(self) -> str:
        return f"<Score {self.passed} of {self.total}>"


class Evaluation(dict[str, Score]):
    """Scores by label. It prints as a table."""

    def __repr__(self) -> str:
        rows, notes = [["", "passed", "rate", "95% interval", "tokens", "seconds"]], []
        for label, score in self.items():
            low, high = score.interval
            rate = [f"{score.passed}/{score.total}", f"{score.passed / score.total:.0%}"]
            cost = [f"{score.usage.total_tokens:,}", f"{score.seconds:.1f}"]
            rows.append([str(label), *rate, f"{low:.0%} to {high:.0%}", *cost])
            if aborted := [trial.failure for trial in score.trials if trial.aborted]:
                notes.append(f"{label}: {len(aborted)} could not be judged. {aborted[0]}")
            if raised := [t.failure for t in score.trials if str(t.failure).startswith(_RAISED)]:
                notes.append(f"{label}: {len(raised)} failed by an error. {raised[0]}")
        baselines = {t.task: t.recording for s in self.values() for t in s.trials if t.recording}
        for task, run in baselines.items():
            if run.state is not State.DONE and not run.pending:
                notes.append(f"{task} is a poor baseline: it is {ending(run)}.")
        first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        lines = ["  ".join([a.ljust(first), *map(str.rjust, rest, widths)]) for a, *rest in rows]
        return "\n".join(lines + notes)


def evaluate(
    engines: Mapping[str, Engine],
    *,
    cases: Iterable[tuple[Prompt, Check]] = (),
    recordings: Iterable[Run] = (),
    repeats: int = 1,
    journals: Folder | None = None,
    progress: OnProgress | None = None,
    deps: Any = None,
) -> Evaluation:
    """Score each engine, one run at a time. With `journals`, a second call redoes nothing.

    A case is `(prompt, check)`: it runs the real tools, and passes if `check(run)` is true.
    A recording is rehearsed, and passes if it ends done with the same writes, in any order.
    """
    if not isinstance(engines, Mapping) or not engines:
        raise UsageError('evaluate takes a dict of engines, such as {"old": a, "new": b}')
    for label, engine in engines.items():
        expect(f"the label {label!r}", engine, Engine, "an Engine")
    check_takes("progress", progress, "ended", "total")
    check_number("repeats", repeats, least=1, whole=True)
    expect("journals", journals, str | os.PathLike | None, "the path of a folder")
    tasks: list[_Case | _Recording] = [*_cases(cases), *_recordings(recordings)]
    if not tasks:
        raise UsageError("there is nothing to evaluate: give cases or recordings")
    scores, ended = Evaluation(), 0
    for label, engine in engines.items():
        # An engine that has changed under its label must not inherit the old one's runs.
        setup = digest(engine._config().as_event(), engine.limits, engine.guided, engine.require)
        folder = None if journals is None else Path(journals, f"{name_for(label)}-{setup[:8]}")
        trials = []
        for task, repeat in product(tasks, range(repeats)):
            trials.append(task.trial(engine, folder, repeat, deps))
            ended += 1
            if progress:
                progress(ended, len(engines) * len(tasks) * repeats)
        scores[label] = Score(tuple(trials))
    return scores


@frozen
class _Case:
    name: str
    prompt: Prompt
    check: Check

    def trial(self, engine: Engine, folder: Path | None, repeat: int, deps: Any) -> Trial:
        id = f"{self.name.replace(' ', '-')}-{digest(to_messages(self.prompt))[:8]}-{repeat}"
        batch = engine.map({id: self.prompt}, journals=folder, deps=deps)
        return _judged(self.name, batch.errors[id] if batch.errors else batch[id], self._failure)

    def _failure(self, run: OrchestrationState) -> str | None:
        try:
            return None if self.check(run) else "The check is false."
        except Exception as error:
            return brief(f"{_RAISED} {type(error).__name__}: {error}", 500)


@frozen
class _Recording:
    name: str
    run: OrchestrationState

    def trial(self, engine: Engine, folder: Path | None, repeat: int, deps: Any) -> Trial:
        key = digest(self.run.id, self.run.events[-1].at)[:12]
        path = folder / f"rehearsal-{key}-{repeat}.jsonl" if folder else None
        if path and path.exists() and path.stat().st_size:
            return _judged(self.name, state_of(path), self._failure, self.run)
        try:
            run = rehearse(self.run, engine, deps=deps)
        except Exception as error:
            return _judged(self.name, error, self._failure, self.run)
        if path and not stopped_by_outage(run):
            path.parent.mkdir(parents=True, exist_ok=True)
            save(run, path)
        return _judged(self.name, run, self._failure, self.run)

    def _failure(self, run: OrchestrationState) -> str | None:
        missing, extra = [], writes_of(run)
        for write in writes_of(self.run):
            if twin := next((each for each in extra if each.matches(write)), None):
                extra.remove(twin)
            else:
                missing.append(write)
        faults = [] if run.state is State.DONE else [f"It is {ending(run)}."]
        for what, writes in (("Missing", missing), ("Not in the recording", extra)):
            if writes:
                faults.append(f"{what}: {brief(', '.join(map(str, writes)), 500)}.")
        return " ".join(faults) or None


def _judged(
    task: str,
    end: OrchestrationState | Exception,
    failure: Callable[[OrchestrationState], str | None],
    recording: OrchestrationState | None = None,
) -> Trial:
    if isinstance(end, Exception):
        cause = brief(f"The run raised {type(end).__name__}: {end}", 500)
        return Trial(task, run_of(end), cause, recording, aborted=True)
    if (found := failure(end)) and stopped_by_outage(end):
        return Trial(task, end, f"An outage stopped the run: {end.error}", recording, aborted=True)
    return Trial(task, end, found, recording)


def _cases(cases: Iterable[tuple[Prompt, Check]]) -> Iterator[_Case]:
    expect("cases", cases, Iterable, "a list of (prompt, check)")
    for number, case in enumerate(cases):
        if not isinstance(case, tuple | list) or len(case) != 2 or not callable(case[1]):
            raise UsageError(f"case {number} must be (prompt, check), not {brief(repr(case))}")
        if is_async(case[1]):  # its coroutine would count as true
            raise UsageError(f"the check of case {number} must be a plain function, not async")
        try:
            to_messages(case[0])
        except UsageError as error:
            raise UsageError(f"case {number}: {error}") from None
        yield _Case(f"case {number}", *case)


def _recordings(recordings: Iterable[Run]) -> Iterator[_Recording]:
    if isinstance(recordings, str) or not isinstance(recordings, Iterable):
        raise UsageError(f"recordings takes a list of journals, not {brief(repr(recordings))}")
    for number, each in enumerate(recordings):
        name = f"recording {number}" if isinstance(each, OrchestrationState) else str(each)
        yield _Recording(name, state_of(each))
