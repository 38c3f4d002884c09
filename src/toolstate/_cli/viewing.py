"""The commands that need only a journal."""

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

import toolstate as ts
from toolstate._cli.batching import folder_lines
from toolstate._cli.files import check_output, write_file
from toolstate._cli.flags import EXISTING_FILE, NEW_FILE
from toolstate._cli.lines import outcome_line, step_lines, unfinished_lines
from toolstate._cli.loading import engine_or_workflow_at
from toolstate.diagrams.text import visible
from toolstate.diagrams.timeline import timeline
from toolstate.states.errors import UsageError
from toolstate.states.table import State

_FORMATS = {
    ".mmd": "mermaid",
    ".mermaid": "mermaid",
    ".dot": "dot",
    ".gv": "dot",
    ".svg": "svg",
    ".png": "png",
}


@click.command()
@click.argument("journal", type=click.Path(exists=True, path_type=Path))
@click.option("--json", "as_json", is_flag=True, help="One JSON object, with no value cut.")
def show(journal: Path, as_json: bool) -> None:
    """Print a run's timeline, and what is pending. Given a folder, list its runs."""
    if journal.is_dir():
        print_text("\n".join(folder_lines(journal, as_json=as_json)))
        return
    run = ts.load(journal)
    if as_json:
        click.echo(json.dumps(run.to_dict(), indent=2))
        return
    lines = [step_lines(step) for step in timeline(run)]
    if run.state is State.DONE:
        lines += [outcome_line(run), visible(run.final_result or "")]
    else:
        lines.append(unfinished_lines(run, journal))
    print_text("\n".join(lines))


@click.command()
@click.argument("journal", type=EXISTING_FILE, required=False)
@click.option(
    "--view",
    type=click.Choice(["machine", "path", "dataflow", "sequence", "phases"]),
    help="[default: path, or machine with no JOURNAL]",
)
@click.option(
    "--engine", "--workflow", metavar="MODULE:NAME", help="Draw this Workflow, or this Engine's."
)
@click.option("--output", "-o", type=NEW_FILE, help=f"Write a file: {' '.join(_FORMATS)}")
def diagram(journal: Path | None, view: Any, engine: str | None, output: Path | None) -> None:
    """Draw the machine, a workflow or a run. Without -o, print Mermaid."""
    if journal and engine is not None:
        raise click.UsageError("A journal holds its workflow: give JOURNAL --view phases alone.")
    run = ts.load(journal) if journal else None if engine is None else _workflow(engine)
    if output is None:
        print_text(ts.diagram(run, view=view))
        return
    check_output(output, journal, list(_FORMATS))
    format: Any = _FORMATS[output.suffix.lower()]
    write_file(output, ts.diagram(run, view=view, format=format))


@click.command()
@click.argument("journal", type=EXISTING_FILE)
@click.option("--output", "-o", type=NEW_FILE, required=True, metavar="FILE.html")
def report(journal: Path, output: Path) -> None:
    """Write a run as one HTML page that works offline."""
    check_output(output, journal, [".html", ".htm"])
    write_file(output, ts.report(ts.load(journal)))


def _workflow(address: str) -> "ts.Workflow":
    with redirect_stdout(sys.stderr):  # What the file prints is no part of the picture.
        found = engine_or_workflow_at(address)
    if (workflow := found.workflow if isinstance(found, ts.Engine) else found) is None:
        raise UsageError(f"the engine {address} has no workflow to draw")
    return workflow


def print_text(text: str) -> None:
    # An encoding that the locale chose may have no arrows or emoji.
    click.echo(text.rstrip("\n"), click.open_file("-", "w", encoding="utf-8"))
