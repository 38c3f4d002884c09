"""The commands that go on with a recorded run: `resume`, `signal`, `cancel` and `move`."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import click
from click.exceptions import Exit

import toolstate as ts
from toolstate._cli import asking
from toolstate._cli.flags import EngineFlags, by_option, deps_option, engine_flags, quiet_option
from toolstate._cli.lines import pending_lines
from toolstate._cli.loading import deps_at
from toolstate._cli.places import OnTemporal, Place, run_argument
from toolstate._cli.status import Status, status_of
from toolstate._cli.turn import GoOn, Items, Turns, claim_stdout, going_on
from toolstate.diagrams.text import line
from toolstate.engine.core.inputs import Input, cancel_input, move_input, resume_input, signal_input
from toolstate.states.errors import UsageError
from toolstate.states.events import Approve, Decision, Deny, Paused, Resolve
from toolstate.states.progress import progress
from toolstate.states.run import OrchestrationState
from toolstate.states.table import State


class _Steering:
    """A recorded run, with the options that all four commands take."""

    def __init__(self, place: Place, deps: str | None, by: str | None, quiet: bool) -> None:
        self._stdout = claim_stdout()
        self._place, self._deps, self.by, self._quiet = place, deps, by, quiet
        self.run = place.load()

    def give(self, given: Input, flags: EngineFlags, *, check: bool = True) -> OrchestrationState:
        if isinstance(self._place, OnTemporal):
            if flags.any_given or self._deps:
                raise click.UsageError("Temporal's workers have the engine: leave out its flags.")
            if not self._quiet:
                click.echo("Waiting for one of Temporal's workers.", err=True)
            go_on = _on_workers(self._place)
        else:
            engine = engine_to_resume(flags, self.run, check=check)
            if check and self._deps is None:
                _check_no_deps(self.run, given)
            go_on = going_on(engine, deps_at(self._deps, self.run.metadata))
        turns = Turns(go_on, self._stdout, self._place, self._quiet, self.by)
        return turns.take(go_on(self.run, given), self.run.events)


def _check_no_deps(run: OrchestrationState, given: Input) -> None:
    """A waking or a clean-up happens once, so its steps must not fail for want of `deps`."""
    setup, wakes = progress(run).configured, given.signal or given.order or run.due
    if setup and setup.with_deps and wakes and run.exhausted_reason != "cancelled":
        raise _OtherEngine("this run had deps: name them with --deps MODULE:NAME")


def _on_workers(place: OnTemporal) -> GoOn:
    def go_on(run: OrchestrationState, given: Input) -> Items:
        after = place.client._give(place.id, given, None)
        yield from after.events[len(run.events) :]
        yield after

    return go_on


def _steers(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command RUN and the shared options. It gets the engine's flags and a `_Steering`."""

    @functools.wraps(command)
    def gathering(
        flags: EngineFlags,
        place: Place,
        deps: str | None,
        by: str | None,
        quiet: bool,
        **options: Any,
    ) -> None:
        command(flags, _Steering(place, deps, by, quiet), **options)

    return run_argument(engine_flags(deps_option(by_option(quiet_option(gathering)))))


@click.command()
@_steers
@click.argument("message", required=False)
@click.option(
    "--approve",
    metavar="ID[=JSON]",
    multiple=True,
    help='Run this call, even a second time. JSON such as {"amount": 20} changes its arguments.',
)
@click.option("--deny", metavar="ID[=REASON]", multiple=True, help="Do not run it.")
@click.option("--resolve", metavar="ID=JSON", multiple=True, help="It happened, with this result.")
@click.option("--answer", metavar="ID=ANSWER", multiple=True, help="Answer this question.")
@click.option("--keep", is_flag=True, help="Answer MESSAGE aside, and leave approvals waiting.")
def resume(
    flags: EngineFlags,
    steering: _Steering,
    message: str | None,
    keep: bool,
    **decided: tuple[str, ...],
) -> None:
    """Go on with a run, or send it the next MESSAGE.

    RUN is a journal file, or an id. It may be paused, crashed or exhausted, or have a timer that
    is due. At a terminal, this asks for the decisions that no flag gives.
    """
    if keep and message is None:
        raise click.UsageError("--keep needs a MESSAGE.")
    run, decisions = steering.run, dict[str, Decision]()
    for id, decision in _decisions(run, steering.by, **decided):
        if decisions.setdefault(id, decision) != decision:
            raise UsageError(f"{id} is given two different decisions")
    for pending in run.pending:
        if pending.reason == "unknown_outcome" and isinstance(decisions.get(pending.id), Approve):
            click.echo(f"{pending_lines(pending)}\n--approve runs it AGAIN.", err=True)
    only_read = run.state is State.DONE and message is None and not run.waits
    given = resume_input(message, decisions, keep)
    raise Exit(status_of(steering.give(given, flags, check=not only_read)))


@click.command()
@_steers
@click.argument("name")
@click.argument("data", required=False)
@click.option("--id", metavar="KEY", help="Another signal with this key does nothing.")
def signal(
    flags: EngineFlags, steering: _Steering, name: str, data: str | None, id: str | None
) -> None:
    """Tell a run that NAME has happened, and go on with it.

    RUN is a journal file, or an id. DATA is JSON. A signal that nothing waits for yet is kept, and
    used once.
    """
    value = None if data is None else asking.from_json(data, "a signal's data")
    if id in progress(steering.run).signal_ids:
        click.echo(f"The run has had a signal with the id {line(str(id))} already.", err=True)
    raise Exit(status_of(steering.give(signal_input(name, value, id), flags)))


@click.command()
@_steers
@click.argument("reason", default="")
@click.option("--force", is_flag=True, help="Cancel even if the code for its clean-up is missing.")
def cancel(flags: EngineFlags, steering: _Steering, reason: str, force: bool) -> None:
    """End a run for good, and let its waiting routines clean up.

    RUN is a journal file, or an id.
    """
    try:
        run = steering.give(cancel_input(reason), flags, check=not force)
    except _OtherEngine as error:
        error.add_note("If that code is gone, --force cancels the run without its clean-up.")
        raise
    raise Exit(Status.DONE if run.exhausted_reason == "cancelled" else status_of(run))


@click.command()
@_steers
@click.argument("phase")
def move(flags: EngineFlags, steering: _Steering, phase: str) -> None:
    """Put a run in another PHASE, or in the new name of its own.

    RUN is a journal file, or an id. Its open calls are cancelled, and the move passes no gate.
    """
    raise Exit(status_of(steering.give(move_input(phase, steering.by), flags)))


def _decisions(
    run: OrchestrationState,
    by: str | None,
    approve: tuple[str, ...],
    deny: tuple[str, ...],
    resolve: tuple[str, ...],
    answer: tuple[str, ...],
) -> Iterator[tuple[str, Decision]]:
    for id, equals, text in (each.partition("=") for each in approve):
        yield id, asking.edit(text, by) if equals else Approve(by=by)
    for id, _, reason in (each.partition("=") for each in deny):
        yield id, Deny(reason, by=by)
    for id, _, text in (each.partition("=") for each in resolve):
        yield id, asking.resolution(text, by)
    # A question that is settled is found too, so that the same answer twice is the same decision.
    asked = {each.pending.id: each.pending for each in run.events if isinstance(each, Paused)}
    for id, equals, text in (each.partition("=") for each in answer):
        if not equals:
            raise UsageError(f"--answer takes ID=ANSWER, not {line(id)!r}")
        yield id, asking.answer(asked[id], text, by) if id in asked else Resolve(text, by=by)


class _OtherEngine(UsageError):
    """The flags do not give the engine or the deps that the run had."""


def engine_to_resume(
    flags: EngineFlags, run: OrchestrationState, *, check: bool = True
) -> "ts.Engine":
    """The recorded model and system prompt stand unless a flag replaces them.

    With `check`, a forgotten flag raises. It would turn the run's open calls into failures for
    good, or skip their clean-up.
    """
    if (recorded := progress(run).configured) is None:
        return flags.build()
    engine = flags.build(model=recorded.model, system=recorded.system, needs_model=False)
    if not engine.name:  # Under another name, the run's own workers would no longer take it.
        engine = engine.replace(name=recorded.name)
    if not check:
        return engine
    if recorded.name not in ("", engine.name):
        raise _OtherEngine(
            f"this run belongs to the engine named {recorded.name}, not {engine.name}: "
            "give the --engine that it had"
        )
    if recorded.workflow and not engine.workflow:
        raise _OtherEngine(
            "this run follows a workflow: give the --workflow or --engine that it had"
        )
    needed = [each.name for each in recorded.tools]
    if len(engine.tools):
        needed = [open.call.name for open in progress(run).open if open.call.name in needed]
    if missing := dict.fromkeys(name for name in needed if name not in engine.tools):
        raise _OtherEngine(
            f"this run uses {', '.join(missing)}: give the --tools, --mcp or --engine that it had"
        )
    return engine
