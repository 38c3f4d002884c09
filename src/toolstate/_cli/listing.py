"""The command that lists the runs of a store, or checks them against new code."""

import json
import shlex
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any, get_args

import click
from click.exceptions import Exit

import toolstate as ts
from toolstate._cli.flags import deps_option
from toolstate._cli.loading import deps_at, engine_at
from toolstate._cli.places import printable, store_at
from toolstate._cli.status import Status
from toolstate._cli.turn import claim_stdout
from toolstate.diagrams.moment import values_line
from toolstate.diagrams.text import count, line, visible
from toolstate.states.errors import JournalError, UsageError
from toolstate.states.events import WaitKind
from toolstate.states.table import State
from toolstate.states.values import loads

if TYPE_CHECKING:
    from toolstate.engine.stores.index import Summary
    from toolstate.engine.stores.store import Store

_HEADINGS = ("ID", "STATE", "PHASE", "WAITS FOR", "DUE (UTC)", "UPDATED (UTC)", "METADATA")
_PAGE = 1_000  # A check reads this many summaries at a time.


@click.command()
@click.argument("store")
@click.option("--state", type=click.Choice([each.value for each in State]))
@click.option("--phase", metavar="NAME", help="Only the runs in this phase.")
@click.option("--waiting", is_flag=True, help="Only those that wait for a person.")
@click.option("--waits-for", type=click.Choice(get_args(WaitKind)))
@click.option(
    "--metadata", metavar="KEY=VALUE", multiple=True, help="VALUE is JSON or else text. Repeatable."
)
@click.option("--set-aside", is_flag=True, help="Only those that the workers have given up on.")
@click.option("--limit", type=click.IntRange(1, 1_000_000), default=100, show_default=True)
@click.option("--after", metavar="ID", help="The last id of the page before.")
@click.option("--json", "as_json", is_flag=True, help="A JSON list, with no value cut.")
@click.option("--check", is_flag=True, help="Name the open runs that --engine cannot go on with.")
@click.option("--engine", metavar="MODULE:NAME", help="The Engine for --check.")
@deps_option
def runs(
    store: str,
    waiting: bool,
    waits_for: str | None,
    metadata: tuple[str, ...],
    set_aside: bool,
    limit: int,
    as_json: bool,
    check: bool,
    engine: str | None,
    deps: str | None,
    **filters: Any,
) -> None:
    """List the runs in a store, or check them against an engine.

    STORE is a SQLite file or a PostgreSQL URL. The newest run comes first.

    --check reads every run that passes the filters, whatever --limit says, and changes none. The
    status is 1 if it names any.
    """
    if check != (engine is not None):
        raise click.UsageError("Give --check and --engine together.")
    if waiting and waits_for:
        raise click.UsageError("Give --waiting or --waits-for, not both.")
    stdout, opened = claim_stdout(), store_at(store)
    filters |= {
        "waiting": waits_for or waiting or None,
        "metadata": dict(map(_entry, metadata)),
        "set_aside": set_aside or None,
    }
    if engine is not None:
        problems, tally = _check(opened, filters, engine_at(engine), deps)
        if as_json:
            rows = [{"id": id, "problem": problem} for id, problem in problems.items()]
            click.echo(json.dumps(rows, indent=2), stdout)
        else:
            for id, problem in problems.items():
                click.echo(f"{visible(id)}: {line(problem, 1000)}", stdout)
        click.echo(tally, err=True)
        raise Exit(Status.MISMATCH if problems else Status.DONE)

    found = opened.runs(limit=limit + 1, **filters)
    page = found[:limit]
    if as_json:
        click.echo(json.dumps([each.to_dict() for each in page], indent=2), stdout)
    elif page:
        click.echo("\n".join(_table(page)), stdout)
        show = shlex.join(["toolstate", "show", "--store", printable(store), "ID"])
        click.echo(visible(f"\nTo see one: {show}"), err=True)
    else:
        click.echo("No run passes the filters." if any(filters.values()) else "No runs.", err=True)
    if found[limit:]:
        click.echo(visible(f"There are more: add --after {shlex.quote(page[-1].id)}"), err=True)


def _entry(given: str) -> tuple[str, Any]:
    key, equals, text = given.partition("=")
    if not equals:
        raise UsageError(f"--metadata takes KEY=VALUE, not {line(given)!r}")
    with suppress(ValueError, RecursionError):
        return key, loads(text)
    return key, text


def _table(summaries: list["Summary"]) -> Iterator[str]:
    """A column that no run has a value for is left out."""
    columns = zip(_HEADINGS, *map(_cells, summaries), strict=True)
    shown = [column for column in columns if any(column[1:])]
    widths = [max(map(len, column)) for column in shown]
    for row in zip(*shown, strict=True):
        yield "  ".join(map(str.ljust, row, widths)).rstrip()
    for each in summaries:
        if each.set_aside:
            yield f"{visible(each.id)} is set aside: {line(each.set_aside, 500)}"


def _cells(run: "Summary") -> tuple[str, ...]:
    due = min([wait.due for wait in run.waits if wait.due], default=None)
    waits = ["timer" if each.kind == "timer" else f"{each.kind} {each.name}" for each in run.waits]
    return (
        visible(run.id),
        run.state or "damaged",
        line(run.phase or "", 30),
        line(", ".join(dict.fromkeys(waits)), 50),
        f"{due:%Y-%m-%d %H:%M}" if due else "",
        f"{run.updated:%Y-%m-%d %H:%M}" if run.state else "",
        values_line(run.metadata, 50),
    )


def _check(
    store: "Store", filters: dict[str, Any], engine: "ts.Engine", deps: str | None
) -> tuple[dict[str, str], str]:
    """Why the engine cannot go on with each such run, and a few sentences that count the runs."""
    from toolstate._cli.obstacles import is_open, obstacle
    from toolstate.engine.stores.database import Unavailable

    problems, checked, foreign = {}, 0, Counter[str]()
    for summary in _every(store, filters):
        if summary.state and summary.engine != engine.name:
            foreign[summary.engine] += 1
            continue
        try:
            run = ts.load(store.journal(summary.id))
        except Unavailable:
            raise
        except JournalError as error:
            problem: str | None = str(error)
        else:
            if not is_open(run):
                continue
            problem = obstacle(run, engine, deps_at(deps, run.metadata))
        checked += 1
        if problem:
            problems[summary.id] = problem
    verdict = f"cannot go on with {len(problems):,}" if problems else "can go on with all"
    tally = f"Checked {count(checked, 'open run')}: the engine {verdict}."
    if not checked:
        tally = "Found no open run of this engine's."
    for name, number in foreign.items():
        owner = f"the engine named {line(name)}" if name else "an engine with no name"
        tally += f" Left out {count(number, 'run')} of {owner}."
    return problems, tally


def _every(store: "Store", filters: dict[str, Any]) -> Iterator["Summary"]:
    while page := store.runs(limit=_PAGE, **filters):
        yield from page
        filters = filters | {"after": page[-1].id}
