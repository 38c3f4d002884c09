"""The commands for many runs: `batch`, and `show` on a folder."""

import json
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from shlex import quote
from typing import Any

import click
from click.exceptions import Exit

import toolstate as ts
from toolstate._cli.files import check_output, claim_file, write_file
from toolstate._cli.flags import EXISTING_FILE, NEW_FILE, EngineFlags, engine_flags
from toolstate._cli.lines import outcome_line, standing_lines
from toolstate._cli.places import in_file
from toolstate._cli.prompts import PromptFile
from toolstate._cli.results import FORMATS, Result, as_json_lines, result_of, tally, with_cells
from toolstate._cli.status import Status, is_paused
from toolstate._cli.turn import PAUSED_RUNS, claim_stdout, keep_paused
from toolstate.diagrams.text import count, line, visible
from toolstate.engine.batch.results import Assignment, OnProgress
from toolstate.states.errors import JournalError, UsageError
from toolstate.states.run import OrchestrationState

FOLDER = click.Path(file_okay=False, path_type=Path)
_STATUS = {
    "error": Status.WRONG_INPUT,
    "exhausted": Status.EXHAUSTED,
    "paused": Status.PAUSED,
    "waiting": Status.PAUSED,
}
_WORKBOOK_ROWS = 1_048_575  # So many fit under a sheet's header.


@click.command()
@click.argument("prompts", type=EXISTING_FILE)
@engine_flags
@click.option("--journals", type=FOLDER, help="Record the runs here. Run again to go on with them.")
@click.option("--output", "-o", type=NEW_FILE, help="An .xlsx, .csv or .jsonl file, not stdout.")
@click.option("--concurrency", type=click.IntRange(min=1), default=4, show_default=True)
@click.option("--column", metavar="NAME", help="The prompts' column or key.  [default: prompt]")
@click.option("--template", metavar="TEXT", help='Make prompts from columns: "Book {invoice}".')
@click.option("--id-column", metavar="NAME", help="The ids' column.  [default: id, if present]")
@click.option("--sheet", metavar="NAME", help="The workbook's sheet, if several have the columns.")
@click.option("--totals/--no-totals", default=None, help="Whether to leave out the last row.")
@click.option("--encoding", metavar="NAME", help="The encoding of PROMPTS.  [default: UTF-8]")
def batch(
    flags: EngineFlags,
    prompts: Path,
    journals: Path | None,
    output: Path | None,
    concurrency: int,
    **layout: Any,
) -> None:
    """Run each prompt of a file, and write one row of results for each.

    PROMPTS is an .xlsx, .csv, .tsv, .jsonl or .json file, or else text with one prompt a line.
    """
    from toolstate.engine.batch.local import Local
    from toolstate.engine.batch.running import Runner

    stdout, sheet = claim_stdout(), PromptFile(prompts, **layout).read()
    if output:
        _check_output(output, prompts, journals, len(sheet.prompts))
    site = Local(flags.build()._starting, None, _say_stopping)
    runner = Runner(site, sheet.prompts, journals, concurrency, None, sheet.unnamed)
    if output:  # No work is then lost to a path that cannot be written.
        claim_file(output)
    # Only the rows are kept, so that a long batch holds no more states than it is working on.
    rows: dict[str, Result] = {}
    try:
        with progress_bar() as progress, closing(runner.as_they_end()) as ended:
            progress(0, len(sheet.prompts))
            for each in ended:
                if is_paused(each.run) and not each.journal:
                    each.journal = keep_paused(each.run)
                rows[each.id] = result_of(each)
                progress(len(rows), len(sheet.prompts))
    except KeyboardInterrupt as interrupt:
        again = "The same command goes on with the rest."
        interrupt.add_note(again if journals else "With --journals a batch can be continued.")
        raise
    finally:
        rows |= {each.id: result_of(each) for each in runner.under_way}
        for id in sheet.prompts.keys() - rows.keys():
            unbegun = Assignment(id, sheet.prompts[id], runner.journals.get(id))
            rows[id] = result_of(unbegun) | {"state": "not_reached"}
        results = [with_cells(rows[id], sheet.carried[id]) for id in sheet.prompts]
        if output:
            write_file(output, FORMATS[output.suffix.lower()](results))
        else:
            click.echo(as_json_lines(results), stdout, nl=False)
        click.echo(tally(results), err=True)
    if failed := next((row for row in results if row["error"]), None):
        click.echo(f"First failure ({line(failed['id'])}): {line(failed['error'], 500)}", err=True)
    states = {row["state"] for row in results}
    if states & {"paused", "waiting"}:
        folder = quote(str(journals or PAUSED_RUNS))
        click.echo(visible(f"To see what waits: toolstate show {folder}"), err=True)
    raise Exit(next((_STATUS[state] for state in _STATUS if state in states), Status.DONE))


def folder_lines(folder: Path, *, as_json: bool) -> Iterator[str]:
    """A line for each run, then more about each that waits."""
    rows, waiting = [], []
    for path in journals_at(folder):
        name = line(str(path.relative_to(folder)), 200)
        try:
            run = ts.load(path)
        except JournalError as error:
            rows.append(result_of(Assignment(path.stem, "", path, error=error)))
            shown = click.style(line(str(error), 500), fg="red")
        else:
            rows.append(result_of(Assignment(path.stem, prompt_of(run), path, run)))
            shown = f"{outcome_line(run)}  {line(prompt_of(run), 60)}"
            if is_paused(run):
                waiting += ["", name, *standing_lines(run, in_file(path))]
        if not as_json:
            yield f"{name}  {shown}"
    yield from [json.dumps(rows, indent=2)] if as_json else [*waiting, "", tally(rows)]


def journals_at(folder: Path) -> list[Path]:
    """Shorter names come first, which puts numbers in order."""
    paths = sorted(folder.rglob("*.jsonl"), key=lambda p: (p.parent, len(p.name), p.name))
    if not paths:
        raise UsageError(f"{folder} holds no journals, whose names end in .jsonl")
    return paths


def prompt_of(run: OrchestrationState) -> str:
    return next((each.text for each in reversed(run.messages) if each.role == "user"), "")


@contextmanager
def progress_bar() -> Iterator[OnProgress]:
    """The bar is drawn on stderr, if that is a terminal."""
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


def _check_output(output: Path, prompts: Path, journals: Path | None, rows: int) -> None:
    check_output(output, prompts, list(FORMATS))
    if output.suffix.lower() == ".xlsx" and rows > _WORKBOOK_ROWS:
        raise UsageError(f"a workbook holds {_WORKBOOK_ROWS:,} rows: write .csv or .jsonl")
    if journals and output.suffix == ".jsonl" and journals.resolve() in output.resolve().parents:
        raise UsageError(f"{output} would be taken for a journal: put it outside {journals}")
