"""From an evaluation to the rows of its page."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from toolstate._cli.batching import prompt_of
from toolstate.diagrams.report.comparison import Failure, Line, Side, Standing, comparison
from toolstate.diagrams.text import value_line
from toolstate.states.call_tree import CallNode, calls_of
from toolstate.states.run import OrchestrationState
from toolstate.states.values import dumps

if TYPE_CHECKING:
    from toolstate.engine.compare.scores import Evaluation, Trial


def comparison_page(scores: "Evaluation") -> str:
    return comparison(list(_rows(scores)), scores.poor_baselines)


def _rows(scores: "Evaluation") -> Iterator[Standing]:
    # The baseline of a case is the first run that passed it.
    passes: dict[str, Side] = {}
    for label, score in scores.items():
        for trial in score.trials:
            if trial.verdict == "passed" and trial.task not in passes:
                passes[trial.task] = _side(f"Passed with {label}", trial.run)
    differences, poor = scores.differences, scores.poor_baselines

    def failure(title: str, trial: "Trial") -> Failure:
        task, recording = trial.task, trial.recording
        baseline = _side("Recorded", recording) if recording else passes.get(task)
        prompt = prompt_of(recording or trial.run or OrchestrationState())
        side = _side(title, trial.run)
        return Failure(task, prompt, trial.failure or "", baseline, side, poor.get(task))

    for label, score in scores.items():
        failed = (trial for trial in score.trials if trial.verdict == "failed")
        unjudged = (trial for trial in score.trials if trial.verdict == "not_judged")
        yield Standing(
            label=label,
            passed=score.passed,
            rate=score.rate,
            interval=score.interval,
            tokens=score.usage.total_tokens,
            seconds=score.seconds,
            difference=str(differences[label]) if label in differences else None,
            outages=score.aborted,
            failures=[failure(f"Failed with {label}", trial) for trial in failed],
            unjudged=[failure(f"Not judged with {label}", trial) for trial in unjudged],
        )


def _side(title: str, run: OrchestrationState | None) -> Side:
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


def _call_lines(calls: Iterable[CallNode], depth: int = 0) -> Iterator[Line]:
    for call in calls:
        result = "has not ended"
        if entry := call.entry:
            result = f"→ {value_line(entry.result, 300)}"
            result = result if entry.success else f"{entry.error_type}: {entry.error}"
        arguments = {name: dumps(call.arguments[name]) for name in sorted(call.arguments)}
        yield Line("call", call.tool, result, depth, arguments)
        yield from _call_lines(call.steps, depth + 1)
