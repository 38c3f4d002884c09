"""From an evaluation to the rows of its page."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from toolstate._cli.batching import prompt_of
from toolstate.diagrams.report.comparison import Failure, Line, Row, Side, comparison
from toolstate.diagrams.text import value_line
from toolstate.states.run import OrchestrationState

if TYPE_CHECKING:
    from toolstate.engine.compare.calls import Made
    from toolstate.engine.compare.scores import Evaluation, Trial


def comparison_page(scores: "Evaluation") -> str:
    return comparison(list(_rows(scores)))


def _rows(scores: "Evaluation") -> Iterator[Row]:
    # The baseline of a case is the first run that passed it.
    passes: dict[str, Side] = {}
    for label, score in scores.items():
        for trial in score.trials:
            if trial.failure is None and trial.task not in passes:
                passes[trial.task] = _side(f"Passed with {label}", trial.run)
    for label, score in scores.items():
        failures = [_failure(label, trial, passes) for trial in score.trials if trial.failure]
        tokens = score.usage.total_tokens
        yield Row(label, score.passed, score.total, score.interval, tokens, score.seconds, failures)


def _failure(label: str, trial: "Trial", passes: dict[str, Side]) -> Failure:
    baseline = _side("Recorded", trial.recording) if trial.recording else passes.get(trial.task)
    prompt = prompt_of(trial.recording or trial.run or OrchestrationState())
    side = _side(f"Failed with {label}", trial.run)
    return Failure(trial.task, prompt, trial.failure or "", baseline, side)


def _side(title: str, run: OrchestrationState | None) -> Side:
    from toolstate.engine.compare.calls import calls_of
    from toolstate.engine.compare.diffs import answers

    if run is None:
        return Side(title, [])
    lines, calls, answered = [], calls_of(run), dict(answers(run))
    for turn, message in enumerate((each for each in run.messages if each.role == "user"), 1):
        lines.append(Line("user", message.text))
        lines += _call_lines(call for call in calls if call.turn == turn)
        lines += [Line("answer", answered[turn])] if turn in answered else []
    phases = f", in {' → '.join(run.phases)}" if run.phases else ""
    return Side(title, [*lines, Line("ending", run._standing() + phases, run.error or "")])


def _call_lines(calls: Iterable["Made"], depth: int = 0) -> Iterator[Line]:
    for call in calls:
        result = "has not ended"
        if entry := call.entry:
            result = f"→ {value_line(entry.result, 300)}"
            result = result if entry.success else f"{entry.error_type}: {entry.error}"
        yield Line("call", str(call), result, depth)
        yield from _call_lines(call.steps, depth + 1)
