"""The commands that need an engine."""

from contextlib import suppress
from pathlib import Path
from typing import Literal

import click
from click.exceptions import Exit

import toolstate as ts
from toolstate._cli import asking
from toolstate._cli.flags import EXISTING_FILE, NEW_FILE, EngineFlags, engine_flags
from toolstate._cli.lines import pending_lines
from toolstate._cli.loading import object_at
from toolstate._cli.status import Status, status_of
from toolstate._cli.turn import Turns, claim_stdout
from toolstate.diagrams.text import count, line, visible
from toolstate.engine.journal.reading import as_journal, read_run
from toolstate.states.errors import UsageError, missing_extra
from toolstate.states.events import Approve, Decision, Deny, Resolve
from toolstate.states.messages import Call
from toolstate.states.progress import progress
from toolstate.states.run import OrchestrationState
from toolstate.states.table import State
from toolstate.states.values import loads

_journal = click.option("--journal", type=NEW_FILE, help="Record the run in this file.")
_quiet = click.option("--quiet", "-q", is_flag=True, help="Show no progress.")
_by = click.option(
    "--by",
    metavar="NAME",
    default=asking.user_name,
    help="Who decides, for the record.  [default: your login name]",
)


@click.command()
@click.argument("prompt")
@click.option(
    "--call", metavar="TOOL", help="Call this tool or routine, with PROMPT as its JSON arguments."
)
@engine_flags
@_journal
@click.option(
    "--if-exists",
    type=click.Choice(["error", "resume"]),
    default="error",
    show_default=True,
    help="What to do if the journal holds a run.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the whole run as one JSON object.")
@_by
@_quiet
def run(
    flags: EngineFlags,
    prompt: str,
    call: str | None,
    journal: Path | None,
    if_exists: Literal["error", "resume"],
    as_json: bool,
    by: str | None,
    quiet: bool,
) -> None:
    """Answer PROMPT, or stdin if PROMPT is "-".

    Only the answer goes to stdout. Progress goes to stderr.
    """
    stdout = claim_stdout()
    earlier = _recorded(journal)
    if earlier and if_exists == "error":
        raise UsageError(
            f"{journal} already holds a run: go on with `toolstate resume` or "
            "--if-exists resume, or choose another journal"
        )
    turns = Turns(flags.build(needs_model=call is None), stdout, journal, quiet, by, as_json)
    prompt = "".join(asking.piped()) if prompt == "-" else prompt
    asked = prompt if call is None else _call(turns.engine, call, prompt)
    items = turns.engine.stream(asked, journal=journal, if_exists=if_exists)
    raise Exit(status_of(turns.take(items, earlier.events if earlier else ())))


@click.command()
@engine_flags
@_journal
@_by
@_quiet
def chat(flags: EngineFlags, journal: Path | None, by: str | None, quiet: bool) -> None:
    """Hold a conversation, one message a line, until Ctrl-D.

    If the journal holds a conversation, this goes on with it.
    """
    stdout = claim_stdout()
    run = _recorded(journal)
    engine = (_engine_to_resume(flags, run) if run else flags.build()).replace(summarise=True)
    turns = Turns(engine, stdout, journal, quiet, by)
    if run and run.state not in (State.DONE, State.EXHAUSTED):
        run = turns.take(engine.stream_resume(run), run.events)
    messages = asking.messages()
    # A new message would deny what is pending, so a pause ends the chat instead.
    while not (run and run.pending) and (message := next(messages, None)):
        if run:
            run = turns.take(engine.stream_resume(run, message), run.events)
        else:
            run = turns.take(engine.stream(message, journal=journal))
    raise Exit(status_of(run) if run else Status.DONE)


@click.command()
@click.argument("journal", type=EXISTING_FILE)
@click.argument("message", required=False)
@engine_flags
@click.option("--approve", metavar="ID", multiple=True, help="Run this call, even a second time.")
@click.option("--deny", metavar="ID[=REASON]", multiple=True, help="Do not run it.")
@click.option("--resolve", metavar="ID=JSON", multiple=True, help="It happened, with this result.")
@click.option("--answer", metavar="ID=ANSWER", multiple=True, help="Answer this question.")
@_by
@_quiet
def resume(
    flags: EngineFlags,
    journal: Path,
    message: str | None,
    approve: tuple[str, ...],
    deny: tuple[str, ...],
    resolve: tuple[str, ...],
    answer: tuple[str, ...],
    by: str | None,
    quiet: bool,
) -> None:
    """Go on with a run, or send it the next MESSAGE.

    The run may be paused, crashed or exhausted. At a terminal, this asks for the decisions that no
    flag gives.
    """
    stdout = claim_stdout()
    given: list[tuple[str, Decision]] = [(id, Approve(by=by)) for id in approve]
    given += [(id, Deny(reason, by=by)) for id, _, reason in (d.partition("=") for d in deny)]
    given += [(id, asking.resolution(js, by)) for id, _, js in (r.partition("=") for r in resolve)]
    run = ts.load(journal)
    given += [_answer(run, each, by) for each in answer]
    decisions: dict[str, Decision] = {}
    for id, decision in given:
        if decisions.setdefault(id, decision) != decision:
            raise UsageError(f"{id} is given two different decisions")

    finished = run.state is State.DONE and message is None
    engine = _engine_to_resume(flags, run, needs_tools=not finished)
    items = engine.stream_resume(run, message, decisions=decisions)
    for pending in run.pending:
        if pending.id in approve and pending.reason == "unknown_outcome":
            click.echo(f"{pending_lines(pending)}\n--approve runs it AGAIN.", err=True)
    raise Exit(status_of(Turns(engine, stdout, journal, quiet, by).take(items, run.events)))


@click.command()
@click.argument("journal", type=EXISTING_FILE)
@engine_flags
@click.option("--run-tools", is_flag=True, help="Run the read-only tools and compare results.")
@click.option("--run-tool", metavar="NAME", multiple=True, help="The same for this tool alone.")
def replay(flags: EngineFlags, journal: Path, run_tools: bool, run_tool: tuple[str, ...]) -> None:
    """Check that an engine still does what JOURNAL recorded.

    It needs no model, and runs no tool unless a flag says so.
    """
    if run_tools and run_tool:
        raise click.UsageError("Give --run-tools or --run-tool, not both.")
    stdout = claim_stdout()
    run = ts.replay(journal, flags.build(model="unused"), run_tools=list(run_tool) or run_tools)
    checked = f"{count(len(run.transitions), 'transition')}, ending in {run.state}"
    click.echo(visible(f"{journal} matches: {checked}."), stdout)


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
    click.echo(visible(f"Starting a worker for the task queue {task_queue} at {address}"), err=True)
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


def _answer(run: OrchestrationState, given: str, by: str | None) -> tuple[str, Decision]:
    id, equals, text = given.partition("=")
    if not equals:
        raise UsageError(f"--answer takes ID=ANSWER, not {line(given)!r}")
    pending = next((each for each in run.pending if each.id == id), None)
    # The engine passes over an id that is settled, and refuses one that it never gave.
    return id, asking.answer(pending, text, by) if pending else Resolve(text, by=by)


def _recorded(journal: Path | None) -> OrchestrationState | None:
    return read_run(as_journal(journal)) if journal and journal.exists() else None


def _engine_to_resume(
    flags: EngineFlags, run: OrchestrationState, *, needs_tools: bool = True
) -> "ts.Engine":
    """The recorded model and system prompt stand unless a flag replaces them."""
    if (recorded := progress(run).configured) is None:
        return flags.build()
    engine = flags.build(model=recorded.model, system=recorded.system, needs_model=False)
    # A forgotten flag must not turn the run's open calls into failures for good.
    needed = (
        [o.call.name for o in progress(run).open]
        if len(engine.tools)
        else [t.name for t in recorded.tools]
    )
    missing = [t.name for t in recorded.tools if t.name in needed and t.name not in engine.tools]
    if needs_tools and recorded.workflow and not engine.workflow:
        raise UsageError("this run follows a workflow: give the --workflow or --engine that it had")
    if needs_tools and missing:
        raise UsageError(
            f"this run uses {', '.join(missing)}: give the --tools, --mcp or --engine that it had"
        )
    return engine
