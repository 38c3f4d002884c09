"""Scoring several engines on the same cases and recordings."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import count, product
from pathlib import Path
from typing import Any

from attrs import evolve, frozen

from toolstate.engine.batch.folder import Folder, fingerprint, name_for
from toolstate.engine.batch.results import OnProgress, run_of, stopped_by_outage
from toolstate.engine.compare.calls import Run, own_events, state_of
from toolstate.engine.compare.judging import judge
from toolstate.engine.compare.rehearsal import rehearse
from toolstate.engine.compare.scores import Evaluation, Score, Trial
from toolstate.engine.engine import Engine
from toolstate.engine.journal.copying import save
from toolstate.engine.replay.replayer import replay
from toolstate.engine.requests.prompt import Prompt, to_message, to_messages
from toolstate.states.errors import ReplayMismatch, UsageError, expect
from toolstate.states.events import Decided, Decision, Prompted, Transitioned
from toolstate.states.progress import digest
from toolstate.states.run import OrchestrationState
from toolstate.states.values import brief
from toolstate.tools.retry import check_number
from toolstate.tools.rules import check_takes
from toolstate.tools.tool import is_async

Check = Callable[[OrchestrationState], object]
Case = tuple[Prompt, *tuple[Prompt | Decision, ...], Check]


def evaluate(
    engines: Mapping[str, Engine],
    *,
    cases: Iterable[Case] = (),
    recordings: Iterable[Run] = (),
    repeats: int = 1,
    journals: Folder | None = None,
    progress: OnProgress | None = None,
    deps: Any = None,
) -> Evaluation:
    """Score each engine, one run at a time. With `journals`, a second call redoes nothing.

    A case is `(prompt, check)`, with any further messages and decisions between the two. It runs
    the real tools, and passes if `check(run)` is true at the end. A recording is rehearsed, and
    passes if it ends done with the same writes in each turn, or the same reads if it has no write.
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
        setup = digest(engine._config().as_event(), engine.limits, engine.retry, engine.guided)
        folder = None if journals is None else Path(journals, f"{name_for(label)}-{setup[:8]}")
        trials = []
        for task, repeat in product(tasks, range(repeats)):
            try:
                journal = folder and _journal(folder / f"{task.stem}-{repeat}", engine, deps)
                trials.append(task.trial(engine, journal, deps))
            except Exception as error:
                cause = brief(f"The run raised {type(error).__name__}: {error}", 500)
                trials.append(evolve(task.blank, run=run_of(error), failure=cause, aborted=True))
            ended += 1
            if progress:
                progress(ended, len(engines) * len(tasks) * repeats)
        scores[label] = Score(tuple(trials))
    return scores


@frozen
class _Case:
    blank: Trial  # What every trial of this task has in common.
    stem: str  # The names of its journals begin with this.
    prompt: Prompt
    later: tuple[Prompt | Decision, ...]
    check: Check

    def trial(self, engine: Engine, journal: Path | None, deps: Any) -> Trial:
        # A batch of one goes on with a run that a crash or an outage stopped.
        id = journal and journal.stem
        batch = engine.map({id: self.prompt}, journals=journal and journal.parent, deps=deps)
        if batch.errors:
            raise batch.errors[id]
        run, reused = batch[id], bool(batch.reused)
        taken = sum(isinstance(event, Prompted | Decided) for event in run.events)
        for said in self.later[taken:]:
            if _outage(run):
                break
            if fault := _out_of_turn(said, run):
                return evolve(self.blank, run=run, verdict="failed", failure=fault, reused=reused)
            if isinstance(said, Decision):
                run = engine.resume(run, decisions={run.pending[0].id: said}, deps=deps)
            else:
                run = engine.resume(run, said, deps=deps)
            reused = False
        trial = evolve(self.blank, run=run, reused=reused)
        if cause := _outage(run):
            return evolve(trial, failure=cause, aborted=True)
        try:
            if self.check(run):
                return evolve(trial, verdict="passed")
        except Exception as error:
            cause = brief(f"The check raised {type(error).__name__}: {error}", 500)
            return evolve(trial, verdict="failed", failure=cause, check_raised=True)
        return evolve(trial, verdict="failed", failure="The check is false.")


@frozen
class _Recording:
    blank: Trial
    stem: str
    run: OrchestrationState

    def trial(self, engine: Engine, journal: Path | None, deps: Any) -> Trial:
        if journal and _is_begun(journal):
            run, reused = state_of(journal), True
        else:
            run, reused = rehearse(self.run, engine, deps=deps), False
            if cause := _outage(run):
                return evolve(self.blank, run=run, failure=cause, aborted=True)
            if journal:
                journal.parent.mkdir(parents=True, exist_ok=True)
                save(run, journal)
        verdict, failure = judge(run, self.run, engine)
        return evolve(self.blank, run=run, verdict=verdict, failure=failure, reused=reused)


def _journal(stem: Path, engine: Engine, deps: Any) -> Path:
    """The first journal of this name that is new, or whose run the engine would still make.

    Only a replay can tell whether a change to a guard, a move or a routine bears on a run.
    """
    for version in count():
        path = stem.with_name(f"{stem.name}-{version}.jsonl")
        try:
            if _is_begun(path):
                replay(path, engine, deps=deps)
        except ReplayMismatch:
            continue
        break
    return path


def _is_begun(journal: Path) -> bool:
    return journal.exists() and journal.stat().st_size > 0


def _outage(run: OrchestrationState) -> str | None:
    """Says so if an outage ended the last turn, or an earlier one that was never taken up again."""
    if stopped_by_outage(run):
        return f"An outage stopped the run: {run.error}"
    last = None
    for event in own_events(run):
        if isinstance(event, Transitioned):
            last = event
        elif isinstance(event, Prompted) and last and last.reason == "model_unavailable":
            return f"An outage stopped a turn: {last.error}"
    return None


def _out_of_turn(said: Prompt | Decision, run: OrchestrationState) -> str | None:
    if isinstance(said, Decision):
        return None if run.pending else f"Nothing waits for the case's {brief(repr(said))}."
    if any(pending.reason == "unknown_outcome" for pending in run.pending):
        return "A write is in doubt, and the case has a message in place of a decision on it."
    return None


def _cases(cases: Iterable[Case]) -> Iterator[_Case]:
    expect("cases", cases, Iterable, "a list of (prompt, check)")
    for number, case in enumerate(cases):
        if not isinstance(case, tuple | list) or len(case) < 2 or not callable(case[-1]):
            raise UsageError(f"case {number} must be (prompt, ..., check), not {brief(repr(case))}")
        prompt, later, check = case[0], tuple(case[1:-1]), case[-1]
        if is_async(check):  # Its coroutine would count as true.
            raise UsageError(f"the check of case {number} must be a plain function, not async")
        try:
            said = [s if isinstance(s, Decision) else fingerprint([to_message(s)]) for s in later]
            key = digest(fingerprint(to_messages(prompt)), said)
        except UsageError as error:
            raise UsageError(f"case {number}: {error}") from None
        blank = Trial(f"case {number}", key, None, "not_judged")
        yield _Case(blank, f"case-{number}-{key[:8]}", prompt, later, check)


def _recordings(recordings: Iterable[Run]) -> Iterator[_Recording]:
    if isinstance(recordings, str) or not isinstance(recordings, Iterable):
        raise UsageError(f"recordings takes a list of journals, not {brief(repr(recordings))}")
    for number, each in enumerate(recordings):
        name = f"recording {number}" if isinstance(each, OrchestrationState) else str(each)
        run = state_of(each)
        key = fingerprint(message for message in run.messages if message.role == "user")
        stem = f"rehearsal-{digest(run.id, [event.at for event in run.events[-1:]])[:12]}"
        yield _Recording(Trial(name, key, None, "not_judged", recording=run), stem, run)
