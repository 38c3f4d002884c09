"""The commands that start a run, replay one, or carry out runs for Temporal."""

from contextlib import suppress
from typing import Literal

import click
from click.exceptions import Exit

import toolstate as ts
from toolstate._cli import asking
from toolstate._cli.flags import EngineFlags, by_option, deps_option, engine_flags, quiet_option
from toolstate._cli.loading import deps_at, object_at
from toolstate._cli.places import InJournal, journal_of, store_option
from toolstate._cli.status import Status, status_of
from toolstate._cli.steering import engine_to_resume
from toolstate._cli.turn import Turns, claim_stdout, going_on
from toolstate.diagrams.text import count, line, visible
from toolstate.states.errors import UsageError, missing_extra
from toolstate.states.messages import Call
from toolstate.states.progress import new_id
from toolstate.states.table import State
from toolstate.states.values import loads
from toolstate.tools.masking import masked

_journal = click.option(
    "--journal", metavar="FILE|ID", help="Record the run in this file, or under this id in --store."
)


@click.command()
@click.argument("prompt")
@click.option(
    "--call", metavar="TOOL", help="Call this tool or routine, with PROMPT as its JSON arguments."
)
@engine_flags
@_journal
@store_option
@deps_option
@click.option(
    "--if-exists",
    type=click.Choice(["error", "resume"]),
    default="error",
    show_default=True,
    help="What to do if the journal holds a run.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the whole run as one JSON object.")
@by_option
@quiet_option
def run(
    flags: EngineFlags,
    prompt: str,
    call: str | None,
    journal: str | None,
    store: str | None,
    deps: str | None,
    if_exists: Literal["error", "resume"],
    as_json: bool,
    by: str | None,
    quiet: bool,
) -> None:
    """Answer PROMPT, or stdin if PROMPT is "-".

    Only the answer goes to stdout. Progress goes to stderr.
    """
    stdout, place = claim_stdout(), _new_place(journal, store)
    earlier = place.recorded() if place else None
    if earlier and if_exists == "error":
        raise UsageError(
            f"{place} already holds a run: go on with `toolstate resume` or "
            "--if-exists resume, or choose another journal"
        )
    engine = flags.build(needs_model=call is None)
    given = deps_at(deps, earlier.metadata if earlier else {})
    turns = Turns(going_on(engine, given), stdout, place, quiet, by, as_json)
    prompt = "".join(asking.piped()) if prompt == "-" else prompt
    asked = prompt if call is None else _call(engine, call, prompt)
    items = engine.stream(
        asked, journal=place.journal if place else None, if_exists=if_exists, deps=given
    )
    raise Exit(status_of(turns.take(items, earlier.events if earlier else ())))


@click.command()
@engine_flags
@_journal
@store_option
@deps_option
@by_option
@quiet_option
def chat(
    flags: EngineFlags,
    journal: str | None,
    store: str | None,
    deps: str | None,
    by: str | None,
    quiet: bool,
) -> None:
    """Hold a conversation, one message a line, until Ctrl-D.

    If the journal holds a conversation, this goes on with it.
    """
    stdout, place = claim_stdout(), _new_place(journal, store)
    run = place.recorded() if place else None
    engine = (engine_to_resume(flags, run) if run else flags.build()).replace(summarise=True)
    given = deps_at(deps, run.metadata if run else {})
    turns = Turns(going_on(engine, given), stdout, place, quiet, by)
    if run and run.state not in (State.DONE, State.EXHAUSTED):
        run = turns.take(engine.stream_resume(run, deps=given), run.events)
    messages = asking.messages()
    # A new message would deny what is pending, so a pause ends the chat instead.
    while not (run and run.pending) and (message := next(messages, None)):
        if run:
            run = turns.take(engine.stream_resume(run, message, deps=given), run.events)
        else:
            run = turns.take(
                engine.stream(message, journal=place.journal if place else None, deps=given)
            )
    raise Exit(status_of(run) if run else Status.DONE)


@click.command()
@click.argument("name", metavar="RUN")
@store_option
@engine_flags
@deps_option
@click.option("--run-tools", is_flag=True, help="Run the read-only tools and compare results.")
@click.option("--run-tool", metavar="NAME", multiple=True, help="The same for this tool alone.")
def replay(
    flags: EngineFlags,
    name: str,
    store: str | None,
    deps: str | None,
    run_tools: bool,
    run_tool: tuple[str, ...],
) -> None:
    """Check that an engine still does what a run recorded.

    RUN is a journal file, or an id. This needs no model, and runs no tool unless a flag says so.
    """
    if run_tools and run_tool:
        raise click.UsageError("Give --run-tools or --run-tool, not both.")
    stdout, place = claim_stdout(), journal_of(name, store)
    engine, given = flags.build(model="unused"), deps_at(deps, place.load().metadata)
    run = ts.replay(place.journal, engine, run_tools=list(run_tool) or run_tools, deps=given)
    checked = f"{count(len(run.transitions), 'transition')}, ending in {run.state}"
    click.echo(visible(f"{place} matches: {checked}."), stdout)


@click.command()
@engine_flags
@click.option("--address", default="localhost:7233", show_default=True, help="The Temporal server.")
@click.option("--namespace", default="default", show_default=True, help="Its namespace.")
@click.option("--task-queue", default="toolstate", show_default=True, help="The queue to serve.")
@click.option("--deps", metavar="MODULE:NAME", help="The object that every run gets as its deps.")
def worker(
    flags: EngineFlags, address: str, namespace: str, task_queue: str, deps: str | None
) -> None:
    """Carry out runs for a Temporal server until stopped."""
    try:
        from toolstate.engine.temporal.worker import serve
    except ModuleNotFoundError:
        raise missing_extra("temporal", "toolstate worker") from None
    engine = flags.build()
    given = None if deps is None else object_at(deps, "--deps")
    starting = f"Starting a worker for the task queue {task_queue} at {masked(address)}"
    click.echo(visible(starting), err=True)
    serve(engine, address=address, namespace=namespace, task_queue=task_queue, deps=given)


def _call(engine: "ts.Engine", tool: str, text: str) -> Call:
    phases = engine.workflow.phases if engine.workflow else ()
    offers = (engine.tools, *(phase.tools for phase in phases))
    known = dict.fromkeys(each.name for offer in offers for each in offer)
    if tool not in known:
        raise UsageError(f"no tool is named {line(tool)}; there are: {', '.join(known) or 'none'}")
    with suppress(ValueError, RecursionError):
        if isinstance(arguments := loads(text), dict):
            return ts.call(tool, arguments)
    raise UsageError(
        f'with --call, PROMPT must be a JSON object such as {{"name": "Ada"}}, not {line(text)!r}'
    )


def _new_place(journal: str | None, store: str | None) -> InJournal | None:
    if journal is None and store is not None:
        journal = new_id()
        click.echo(f"The run's id is {journal}.", err=True)
    return None if journal is None else journal_of(journal, store, new=True)
