"""The commands that set runs or engines side by side."""

import os
from pathlib import Path

import click
from click.exceptions import Exit

import toolstate as ts
from toolstate._cli.batching import FOLDER, journals_at, progress_bar
from toolstate._cli.comparison_page import comparison_page
from toolstate._cli.files import check_output, text_of, write_file
from toolstate._cli.flags import EXISTING_FILE, NEW_FILE, EngineFlags, engine_flags
from toolstate._cli.loading import engine_at, object_at
from toolstate._cli.places import InJournal, in_file, journal_of, place_of, store_option
from toolstate._cli.status import Status
from toolstate._cli.turn import claim_stdout
from toolstate._cli.viewing import print_text
from toolstate.diagrams.text import visible
from toolstate.states.errors import UsageError


@click.command()
@click.argument("a")
@click.argument("b")
@store_option
def diff(a: str, b: str, store: str | None) -> None:
    """Say how two runs differ. The status is 1 if they do."""
    found = ts.diff(place_of(a, store).load(), place_of(b, store).load())
    print_text(visible(f"--- {a}\n+++ {b}\n\n{found}" if found else str(found)))
    raise Exit(Status.MISMATCH if found else Status.DONE)


@click.command()
@click.argument("recordings", nargs=-1)
@store_option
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
    recordings: tuple[str, ...],
    store: str | None,
    try_system: tuple[Path, ...],
    try_model: tuple[str, ...],
    try_engine: tuple[str, ...],
    cases: str | None,
    repeats: int,
    journals: Path | None,
    output: Path | None,
) -> None:
    """Score engines on recorded runs.

    RECORDINGS are journals, folders of them, or ids in --store.
    Each --try flag is repeatable, and gives one engine: that of the other flags, with this change.
    A recording is rehearsed with no tool run, and passes if it ends done with the same writes,
    or with the same reads if it has no write.
    """
    stdout = claim_stdout()
    places: list[InJournal] = []
    for name in recordings:
        is_folder = store is None and os.path.isdir(name)
        places += map(in_file, journals_at(Path(name))) if is_folder else [journal_of(name, store)]
    paths = [place.file for place in places if place.file]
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
            if not (system := text_of(path).strip()):
                raise UsageError(f"{path} is empty: write the system prompt to try in it")
            engines[str(path)] = base.replace(system=system)
        for name in try_model:
            engines[name] = base.replace(model=ts.Ollama(name, host=flags.host))
        engines = engines or {flags.engine or flags.model or "": base}
    engines |= {address: engine_at(address) for address in try_engine}
    with progress_bar() as progress:
        scores = ts.evaluate(
            engines,
            cases=object_at(cases, "--cases") if cases else (),
            recordings=[place.journal for place in places],
            repeats=repeats,
            journals=journals,
            progress=progress,
        )
    click.echo(visible(str(scores)), stdout)
    if output:
        write_file(output, comparison_page(scores))
    if any(trial.aborted for score in scores.values() for trial in score.trials):
        raise Exit(Status.EXHAUSTED)
