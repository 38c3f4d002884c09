"""The commands that need only a run's record."""

import json
import os
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

import toolstate as ts
from toolstate._cli.batching import folder_lines
from toolstate._cli.files import check_output, write_file
from toolstate._cli.flags import NEW_FILE
from toolstate._cli.lines import standing_lines, step_lines
from toolstate._cli.loading import engine_or_workflow_at
from toolstate._cli.places import Place, place_of, run_argument, store_option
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
@click.argument("name", metavar="RUN")
@store_option
@click.option("--json", "as_json", is_flag=True, help="One JSON object, with no value cut.")
def show(name: str, store: str | None, as_json: bool) -> None:
    """Print a run's timeline, its data and what it waits for.

    RUN is a journal file, or an id. Given a folder, this lists its runs.
    """
    if store is None and os.path.isdir(name):
        print_text("\n".join(folder_lines(Path(name), as_json=as_json)))
        return
    run = (place := place_of(name, store)).load()
    if as_json:
        click.echo(json.dumps(run.to_dict(), indent=2))
        return
    lines = [*map(step_lines, timeline(run)), *standing_lines(run, place)]
    if run.state is State.DONE:
        lines.append(visible(run.final_result or ""))
    print_text("\n".join(lines))


@click.command()
@click.argument("name", metavar="[RUN]", required=False)
@store_option
@click.option(
    "--view",
    type=click.Choice(["machine", "path", "dataflow", "sequence", "phases"]),
    help="[default: path, or machine with no RUN]",
)
@click.option(
    "--engine", "--workflow", metavar="MODULE:NAME", help="Draw this Workflow, or this Engine's."
)
@click.option("--output", "-o", type=NEW_FILE, help=f"Write a file: {' '.join(_FORMATS)}")
def diagram(
    name: str | None, store: str | None, view: Any, engine: str | None, output: Path | None
) -> None:
    """Draw the machine, a workflow or a run. Without -o, print Mermaid."""
    if name is not None and engine is not None:
        raise click.UsageError("A journal holds its workflow: give RUN --view phases alone.")
    if name is None and store is not None:
        raise click.UsageError("--store needs the id of a run.")
    place = None if name is None else place_of(name, store)
    run = place.load() if place else None if engine is None else _workflow(engine)
    if output is None:
        print_text(ts.diagram(run, view=view))
        return
    check_output(output, place.file if place else None, list(_FORMATS))
    format: Any = _FORMATS[output.suffix.lower()]
    write_file(output, ts.diagram(run, view=view, format=format))


@click.command()
@run_argument
@click.option("--output", "-o", type=NEW_FILE, required=True, metavar="FILE.html")
def report(place: Place, output: Path) -> None:
    """Write a run as one HTML page that works offline."""
    check_output(output, place.file, [".html", ".htm"])
    write_file(output, ts.report(place.load()))


def _workflow(address: str) -> "ts.Workflow":
    with redirect_stdout(sys.stderr):  # What the file prints is no part of the picture.
        found = engine_or_workflow_at(address)
    if (workflow := found.workflow if isinstance(found, ts.Engine) else found) is None:
        raise UsageError(f"the engine {address} has no workflow to draw")
    return workflow


def print_text(text: str) -> None:
    # An encoding that the locale chose may have no arrows or emoji.
    click.echo(text.rstrip("\n"), click.open_file("-", "w", encoding="utf-8"))
