"""The command that checks a workflow against a hostile model."""

import inspect
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.exceptions import Exit

import toolstate as ts
from toolstate._cli.batching import FOLDER
from toolstate._cli.loading import object_at
from toolstate._cli.status import Status
from toolstate._cli.turn import claim_stdout
from toolstate.diagrams.text import count, line, visible
from toolstate.engine.exploring.samples import samples, says_little
from toolstate.states.errors import UsageError
from toolstate.states.progress import progress

if TYPE_CHECKING:
    from toolstate._exploring import Failure

_MADE_UP = "No calls are listed, so arguments and results are made up from the tools' types."


@click.command()
@click.argument("address", metavar="FILE.py:NAME")
@click.option("--depth", type=click.IntRange(min=0), help="The choices in a path. [default: 6]")
@click.option("--max-seconds", type=click.FloatRange(min=0), help="Give up after this long.")
@click.option("--strict", is_flag=True, help="Also fail on what is unreached or can get stuck.")
@click.option("--journals", type=FOLDER, help="Save the run of each failure here.")
def check(
    address: str, depth: int | None, max_seconds: float | None, strict: bool, journals: Path | None
) -> None:
    """Try all that a model and the world could do to a workflow. No model or tool runs.

    NAME is an Engine, a Workflow, or a dict of the arguments of ts.explore. The status is 0 if
    every rule held, 1 if one was broken, and 3 if the search could not be completed.
    """
    stdout = claim_stdout()
    options, guessed = _options(address), set[str]()
    if "calls" not in options:
        guessed = _make_up(options)
        click.echo(f"{_MADE_UP}\n", stdout)
    flags = {"depth": depth, "max_seconds": max_seconds}
    options |= {name: value for name, value in flags.items() if value is not None}
    options.setdefault("progress", _reporter())
    found = ts.explore(**options)
    click.echo(visible(str(found)), stdout)

    doubtful = guessed & {_judged(each) for each in found.failures}
    for name in sorted(doubtful):
        advice = "so the rule that broke on it may be right: list its real values"
        click.echo(f"\nThe value of {line(name)} has no precise type, {advice}.", stdout)
    if journals:
        for failure in found.failures:
            click.echo(visible(f"Wrote {_save(failure.run, journals)}"), err=True)
    if any(_judged(each) not in doubtful for each in found.failures):
        raise Exit(Status.MISMATCH)
    if not found.ok:
        raise Exit(Status.EXHAUSTED)
    if strict and (found.unreached or found.stuck):
        raise Exit(Status.MISMATCH)


def _options(address: str) -> dict[str, Any]:
    found = object_at(address, "check")
    options = dict(found) if isinstance(found, Mapping) else {"engine": found}
    known = inspect.signature(ts.explore).parameters
    if unknown := [name for name in options if name not in known]:
        raise UsageError(f"{address}: explore takes no {unknown[0]!r}; it takes {', '.join(known)}")
    if isinstance(workflow := options.get("engine"), ts.Workflow):
        options["engine"] = ts.Engine(ts.Scripted([]), workflow=workflow)
    if not isinstance(options.get("engine"), ts.Engine):
        raise UsageError(f'{address} must be an Engine, a Workflow, or a dict with an "engine"')
    return options


def _make_up(options: dict[str, Any]) -> set[str]:
    """Fill in a world. Returns the tools and signals whose values are no more than a guess."""
    engine = options["engine"]
    workflow = engine.workflow
    moves = workflow.moves if workflow else ()
    calls, guessed = [], set()
    for tool in (*engine.tools, *(workflow._listed.values() if workflow else ())):
        call, returns = ts.call(tool.name, *samples(tool.parameters)[:1]), tool._spec.returns
        calls += [(call, result) for result in samples(returns) or [None]]
        if any(move.failed == tool.name for move in moves):
            calls.append((call, RuntimeError("it failed")))
        if says_little(returns):
            guessed.add(tool.name)
    options["calls"] = calls
    options.setdefault("answers", [True, False, 1, "x"])
    if "signals" not in options:
        names = dict.fromkeys([move.signal for move in moves if move.signal])
        options["signals"] = [(name, None) for name in names]
        guessed |= names.keys()
    return guessed


def _judged(failure: "Failure") -> str | None:
    """The tool or signal on whose value a function of the workflow's has broken."""
    causes = progress(failure.run).stay.unjudged if failure.rule == "bad_rule" else ()
    return causes[0].name if causes else None


def _reporter() -> Callable[[int, int], None]:
    """A line goes to stderr now and then: each second on a terminal, and less often in a log."""
    gap = 1 if sys.stderr.isatty() else 10
    last, shown_depth = time.monotonic(), 0

    def report(depth: int, paths: int) -> None:
        nonlocal last, shown_depth
        if depth > shown_depth or time.monotonic() - last >= gap:
            last, shown_depth = time.monotonic(), depth
            click.echo(f"Trying depth {depth}, after {count(paths, 'path')}", err=True)

    return report


def _save(run: "ts.OrchestrationState", folder: Path) -> Path:
    """An earlier check's journals stay, so each failure takes the first free number."""
    folder.mkdir(parents=True, exist_ok=True)
    number = 1
    while (path := folder / f"failure-{number}.jsonl").exists():
        number += 1
    ts.save(run, path)
    return path
