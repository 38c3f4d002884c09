"""The commands for many runs: `batch`, and `show` on a folder."""

import csv
import json
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from shlex import quote
from typing import Any, TextIO

import click
from click.exceptions import Exit

import toolstate as ts
from toolstate._cli.flags import EXISTING_FILE, NEW_FILE, EngineFlags, engine_flags
from toolstate._cli.lines import outcome_line, pending_lines
from toolstate._cli.prompts import PromptFile
from toolstate._cli.status import Status
from toolstate._cli.turn import claim_stdout
from toolstate.diagrams.advice import way_on
from toolstate.diagrams.text import count, line, visible
from toolstate.engine.batch.results import OnProgress, run_of
from toolstate.states.errors import JournalError, UsageError
from toolstate.states.progress import progress as progress_of
from toolstate.states.run import OrchestrationState
from toolstate.states.table import State
from toolstate.states.values import as_text

FOLDER = click.Path(file_okay=False, path_type=Path)
_STATUS = {"error": Status.WRONG_INPUT, "exhausted": Status.EXHAUSTED, "paused": Status.PAUSED}
_FORMULAS = tuple("=+-@")


@click.command()
@click.argument("prompts", type=EXISTING_FILE)
@engine_flags
@click.option("--journals", type=FOLDER, help="Record the runs here. Run again to go on with them.")
@click.option("--output", "-o", type=NEW_FILE, help="A .csv or .jsonl file.  [default: stdout]")
@click.option("--concurrency", type=click.IntRange(min=1), default=4, show_default=True)
@click.option("--column", default="prompt", show_default=True, help="The prompts' column or key.")
@click.option("--id-column", metavar="TEXT", help="That of the ids.  [default: id, if present]")
@click.option("--encoding", metavar="NAME", help="Of PROMPTS, if it is not Unicode.")
def batch(
    flags: EngineFlags,
    prompts: Path,
    journals: Path | None,
    output: Path | None,
    concurrency: int,
    **layout: Any,
) -> None:
    """Run each prompt of a file, and write one row of results for each.

    PROMPTS is a .csv, .tsv, .jsonl or .json file, or else text with one prompt a line.
    """
    from toolstate.engine.batch.local import Local
    from toolstate.engine.batch.running import Runner

    stdout, asked = claim_stdout(), PromptFile(prompts, **layout).read()
    if output:
        _check_output(output, prompts, journals)
    runs = Runner(
        Local(flags.build()._starting, None, _say_stopping), asked, journals, concurrency, None, ()
    )
    # Only the rows are kept, so that a long batch holds no more states than it is working on.
    rows = {id: _row(id, asked[id], None, runs.journals.get(id)) for id in asked}
    with ExitStack() as stack:
        if output:  # opened now, so that no work is lost to a path that cannot be written
            stdout = stack.enter_context(output.open("a", encoding="utf-8", newline=""))
        try:
            with progress_bar() as progress, closing(runs.as_they_end()) as endings:
                progress(0, len(rows))
                for ended, each in enumerate(endings, 1):
                    rows[each.id] = _row(each.id, each.prompt, each.error or each.run, each.journal)
                    progress(ended, len(rows))
        except KeyboardInterrupt as interrupt:
            again = "The same command goes on with the rest."
            interrupt.add_note(again if journals else "With --journals a batch can be continued.")
            raise
        finally:
            for each in runs.under_way.values():
                rows[each.id] = _row(each.id, each.prompt, each.run, each.journal)
            _write(rows.values(), stdout, output)
            click.echo(_tally(rows.values()), err=True)
    if failed := next((row for row in rows.values() if row["error"]), None):
        click.echo(f"First failure ({line(failed['id'])}): {line(failed['error'], 500)}", err=True)
    states = {row["state"] for row in rows.values()}
    if journals and "paused" in states:
        click.echo(visible(f"To see what waits: toolstate show {quote(str(journals))}"), err=True)
    raise Exit(next((_STATUS[state] for state in _STATUS if state in states), Status.DONE))


def folder_lines(folder: Path, *, as_json: bool) -> Iterator[str]:
    """A line for each run, then whatever waits for a person."""
    rows, waiting = [], []
    for path in journals_at(folder):
        name = line(str(path.relative_to(folder)), 200)
        try:
            run = ts.load(path)
        except JournalError as error:
            rows.append(_row(path.stem, None, error, path))
            shown = click.style(line(str(error), 500), fg="red")
        else:
            rows.append(_row(path.stem, prompt_of(run), run, path))
            shown = f"{outcome_line(run)}  {line(prompt_of(run), 60)}"
            if pending := run.pending:
                waiting += ["", name, *map(pending_lines, pending), way_on(str(path), pending)]
        if not as_json:
            yield f"{name}  {shown}"
    yield from [json.dumps(rows, indent=2)] if as_json else [*waiting, "", _tally(rows)]


def journals_at(folder: Path) -> list[Path]:
    """Shorter names first, which puts numbers in order."""
    paths = sorted(folder.rglob("*.jsonl"), key=lambda p: (p.parent, len(p.name), p.name))
    if not paths:
        raise UsageError(f"{folder} holds no journals, whose names end in .jsonl")
    return paths


def prompt_of(run: OrchestrationState) -> str:
    return next((each.text for each in reversed(run.messages) if each.role == "user"), "")


@contextmanager
def progress_bar() -> Iterator[OnProgress]:
    """On stderr, if that is a terminal."""
    hidden = not sys.stderr.isatty()
    with ExitStack() as stack:
        bars: list[Any] = []

        def show(ended: int, total: int) -> None:
            if not bars:
                bar = click.progressbar(length=total, show_pos=True, hidden=hidden, file=sys.stderr)
                bars.append(stack.enter_context(bar))
            bars[0].update(ended - bars[0].pos)

        yield show


def _say_stopping(writes: int) -> None:
    waiting = f"Waiting for {count(writes, 'write')} to finish. Another Ctrl-C stops at once."
    click.echo(f"\n{waiting}", err=True)


def _check_output(output: Path, prompts: Path, journals: Path | None) -> None:
    if output.suffix.lower() not in (".csv", ".jsonl"):
        raise UsageError(f"cannot write {output}: its name must end in .csv or .jsonl")
    if output.exists() and output.samefile(prompts):
        raise UsageError(f"{output} holds the prompts: choose another file for -o")
    if journals and output.suffix == ".jsonl" and journals.resolve() in output.resolve().parents:
        raise UsageError(f"{output} would be taken for a journal: put it outside {journals}")


def _row(
    id: str, prompt: Any, ending: OrchestrationState | Exception | None, journal: Path | None
) -> dict[str, Any]:
    run = (run_of(ending) if isinstance(ending, Exception) else ending) or OrchestrationState()
    state, error = "paused" if run.pending else "unfinished", None
    if ending is None:
        state = "not_reached"
    elif isinstance(ending, Exception):
        state, error = "error", f"{type(ending).__name__}: {ending}"
    elif run.state in (State.DONE, State.EXHAUSTED):
        state = run.state.value
        error = ": ".join(filter(None, (run.exhausted_reason, run.error))) or None
    return {
        "id": id,
        "prompt": prompt,
        "state": state,
        "answer": run.final_result,
        "output": progress_of(run).output,
        "error": error,
        "pending": [each.to_dict() for each in run.pending],
        "calls": len(run.execution_history),
        "tokens": run.usage.total_tokens,
        "journal": journal and str(journal),
    }


def _tally(rows: Iterable[dict[str, Any]]) -> str:
    states, tokens = Counter[str](), 0
    for row in rows:
        states[row["state"]] += 1
        tokens += row["tokens"]
    parts = ", ".join(f"{number:,} {state}" for state, number in states.most_common())
    return f"{count(states.total(), 'run')}: {parts}. {count(tokens, 'token')}."


def _write(rows: Iterable[dict[str, Any]], file: TextIO, path: Path | None) -> None:
    if path:
        file.truncate(0)
    if path and path.suffix.lower() == ".csv":
        file.write("\ufeff")  # or Excel would not take it for UTF-8
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        for number, row in enumerate(rows):
            writer.writerows([list(row)] * (number == 0) + [list(map(_cell, row.values()))])
    else:
        file.writelines(f"{json.dumps(row)}\n" for row in rows)
    file.flush()


def _cell(value: Any) -> str | int:
    """A spreadsheet runs a cell that looks like a formula, even a quoted one."""
    if type(value) is int:
        return value
    text = "" if value in (None, []) else visible(as_text(value))
    return f"'{text}" if text.lstrip().startswith(_FORMULAS) else text
