"""The commands that set runs or engines side by side."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click
from click.exceptions import Exit

import toolstate as ts
from toolstate._cli.batching import FOLDER, journals_at, progress_bar, prompt_of
from toolstate._cli.flags import EXISTING_FILE, NEW_FILE, EngineFlags, engine_flags
from toolstate._cli.loading import engine_at, object_at
from toolstate._cli.prompts import text_of
from toolstate._cli.status import Status
from toolstate._cli.turn import claim_stdout
from toolstate._cli.viewing import check_output, print_text, write_file
from toolstate.diagrams.report.comparison import Failure, Line, Row, Side, comparison
from toolstate.diagrams.text import value_line, visible
from toolstate.states.errors import UsageError
from toolstate.states.run import OrchestrationState

if TYPE_CHECKING:
    from toolstate.engine.compare.calls import Made
    from toolstate.engine.compare.evaluation import Evaluation, Trial


@click.command()
@click.argument("a", type=EXISTING_FILE)
@click.argument("b", type=EXISTING_FILE)
def diff(a: Path, b: Path) -> None:
    """Say how the runs in two journals differ. The status is 1 if they do."""
    found = ts.diff(a, b)
    print_text(visible(f"--- {a}\n+++ {b}\n\n" * bool(found) + str(found)))
    raise Exit(Status.MISMATCH if found else Status.DONE)


@click.command()
@click.argument("recordings", type=click.Path(exists=True, path_type=Path), nargs=-1)
@engine_flags
@click.option("--try-system", type=EXISTING_FILE, multiple=True, help="A system prompt to score.")
@click.option("--try-model", metavar="NAME", multiple=True, help="An Ollama model to score.")
@click.option("--try-engine", metavar="MODULE:NAME", multiple=True, help="An Engine to score.")
@click.option("--cases", metavar="MODULE:NAME", help="A list of (prompt, check). Runs real tools.")
@click.option("--repeats", type=click.IntRange(min=1), default=1, show_default=True)
@click.option("--journals", type=FOLDER, help="Record the runs here. Run again to go on with them.")
@click.option("--output", "-o", type=NEW_FILE, metavar="FILE.html", help="Also write a page.")
def compare(
    flags: EngineFlags,
    recordings: tuple[Path, ...],
    try_system: tuple[Path, ...],
    try_model: tuple[str, ...],
    try_engine: tuple[str, ...],
    cases: str | None,
    repeats: int,
    journals: Path | None,
    output: Path | None,
) -> None:
    """Score engines on RECORDINGS, which are journals or folders of them.

    Each --try flag is repeatable, and gives one engine: that of the other flags, with this change.
    A recording is rehearsed with no tool run, and passes if it ends done with the same writes.
    """
    stdout = claim_stdout()
    paths = [p for each in recordings for p in (journals_at(each) if each.is_dir() else [each])]
    if output:
        check_output(output, None, [".html", ".htm"])
        if not output.parent.is_dir():
            raise UsageError(f"cannot write {output}: there is no folder {output.parent}")
    if journals and any(journals.resolve() in path.resolve().parents for path in paths):
        raise UsageError(f"{journals} holds recordings: give --journals a folder of its own")
    engines = {}
    if try_system or try_model or not try_engine:
        base = flags.build(model=next(iter(try_model), None))
        for path in try_system:
            engines[str(path)] = base.replace(system=text_of(path).strip())
        for name in try_model:
            engines[name] = base.replace(model=ts.Ollama(name, host=flags.host))
        engines = engines or {flags.engine or flags.model or "": base}
    engines |= {address: engine_at(address) for address in try_engine}
    with progress_bar() as progress:
        scores = ts.evaluate(
            engines,
            cases=object_at(cases, "--cases") if cases else (),
            recordings=paths,
            repeats=repeats,
            journals=journals,
            progress=progress,
        )
    click.echo(visible(str(scores)), stdout)
    if output:
        write_file(output, comparison(list(_rows(scores))))
    if any(trial.aborted for score in scores.values() for trial in score.trials):
        raise Exit(Status.EXHAUSTED)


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
