"""The command that turns a journal into code."""

from pathlib import Path

import click

import toolstate as ts
from toolstate._cli.flags import NEW_FILE
from toolstate._cli.places import Place, run_argument
from toolstate.diagrams.text import visible
from toolstate.engine.batch.folder import private
from toolstate.states.errors import UsageError


@click.command()
@run_argument
@click.option("--name", default="compiled", show_default=True, help="The routine's name.")
@click.option("--output", "-o", type=NEW_FILE, metavar="FILE.py", help="Write a new file.")
def compile(place: Place, name: str, output: Path | None) -> None:
    """Print a Python routine that makes a run's calls with no model."""
    source = ts.to_routine(place.load(), name).encode()
    if output is None:
        click.echo(source, nl=False)
        return
    try:
        with open(output, "xb", opener=private) as file:  # An old file may hold a person's edits.
            file.write(source)
    except FileExistsError:
        raise UsageError(f"{output} exists: remove it, or choose another file for -o") from None
    except OSError as error:
        raise UsageError(f"cannot write {output}: {error.strerror}") from None
    click.echo(visible(f"Wrote {output}"), err=True)
