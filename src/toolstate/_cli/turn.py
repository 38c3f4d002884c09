"""Taking a run through one turn while a person watches."""

import json
import os
import sys
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import click
from attrs import define, evolve, field

import toolstate as ts
from toolstate._cli import asking
from toolstate._cli.lines import doubt_lines, standing_lines, step_lines, stopped_line
from toolstate._cli.places import Place, in_file
from toolstate._cli.status import is_paused
from toolstate.diagrams.text import visible
from toolstate.diagrams.timeline import Timeline
from toolstate.engine.core.inputs import Input, resume_input
from toolstate.engine.models.protocol import Delta
from toolstate.states.errors import JournalError, ModelError, UsageError
from toolstate.states.events import Decision, Event, Replied, Said
from toolstate.states.run import OrchestrationState
from toolstate.states.table import State

if TYPE_CHECKING:
    from toolstate.engine.engine import Engine, Item

Items = Generator["Item", None, None]
GoOn = Callable[[OrchestrationState, Input], Items]

PAUSED_RUNS = Path("toolstate-paused")


def going_on(engine: "Engine", deps: Any) -> GoOn:
    """`stream_resume` for an input of any kind."""
    from toolstate.engine.engine import _stream

    return lambda run, given: _stream(engine._going_on(run, given, deps))


def keep_paused(run: OrchestrationState) -> Path | None:
    """Save a paused run that has no journal, since starting it again would repeat its writes."""
    path = PAUSED_RUNS / f"{run.id}.jsonl"
    try:
        PAUSED_RUNS.mkdir(exist_ok=True)
        ts.save(run, path)
    except (OSError, JournalError) as error:
        click.echo(visible(f"The paused run cannot be saved: {error}"), err=True)
        return None
    return path


def claim_stdout() -> TextIO:
    """The real stdout. What tools and their child processes print goes to stderr from now on."""
    real = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(2, 1)
    sys.stdout = os.fdopen(1, "w", buffering=1, errors="backslashreplace", closefd=False)
    return real


@define
class Turns:
    """Shows progress on stderr, asks for decisions, and gives each answer to `stdout`."""

    go_on: GoOn
    stdout: TextIO
    place: Place | None
    quiet: bool
    by: str | None
    as_json: bool = False  # `stdout` gets the whole run, in whatever state.
    _streaming: str | None = None  # The kind of text that has arrived since the last event.
    _answer_seen: bool = False
    _asked: set[str] = field(factory=set)

    def take(self, items: Items, earlier: Sequence[Event] = ()) -> OrchestrationState:
        """Follow a stream that goes on from the `earlier` events."""
        try:
            run = self._watch(items, earlier)
            if any(event.within and event.within[0] < 0 for event in run.events[len(earlier) :]):
                self._show_aside(run)
            while decisions := self._ask(run):
                run = self._decided(run, decisions)
        except (KeyboardInterrupt, SystemExit, ModelError) as error:
            error.add_note(stopped_line(self.place))
            raise
        finally:
            self._end_streaming()
        self._conclude(run)
        return run

    def _decided(
        self, run: OrchestrationState, decisions: dict[str, Decision]
    ) -> OrchestrationState:
        """If the engine refuses a decision, such as an edit, the person is asked again."""
        try:
            return self._watch(self.go_on(run, resume_input(None, decisions)), run.events)
        except UsageError as error:
            click.echo(visible(str(error)), err=True)
            self._asked -= decisions.keys()
            return error.run or run

    def _show_aside(self, run: OrchestrationState) -> None:
        if run.state is State.DONE or self.as_json:
            return
        if run.aside is None:
            click.echo("The model gave no answer to the message.", err=True)
        else:
            click.echo(visible(run.aside), self.stdout)

    def _keep(self, run: OrchestrationState) -> None:
        if self.place is None and (path := keep_paused(run)):
            self.place = in_file(path)

    def _ask(self, run: OrchestrationState) -> dict[str, Decision]:
        """Each question is asked once, so one that was put off does not come back."""
        if run.state is not State.EXECUTING_TOOLS or not asking.at_terminal():
            return {}
        fresh = [each for each in run.pending if each.id not in self._asked]
        self._asked.update(each.id for each in fresh)
        try:
            return {each.id: said for each in fresh if (said := asking.decide(each, self.by))}
        except KeyboardInterrupt:
            self._keep(run)
            raise

    def _watch(self, items: Items, earlier: Sequence[Event]) -> OrchestrationState:
        timeline = Timeline(() if self.quiet else earlier)
        self._answer_seen = False
        with closing(items):
            for item in items:
                if isinstance(item, OrchestrationState):
                    run = item
                elif self.quiet:
                    continue
                elif isinstance(item, Delta):
                    if not item.within:  # Sub-agents side by side would talk over each other.
                        self._show_delta(item)
                else:
                    self._show_event(item, timeline)
        return run

    def _show_delta(self, delta: Delta) -> None:
        if self._streaming != delta.kind:
            self._end_streaming()
        self._streaming = delta.kind
        click.secho(visible(delta.text), dim=delta.kind == "thinking", nl=False, err=True)

    def _end_streaming(self) -> None:
        if self._streaming:
            click.echo(err=True)
        self._streaming = None

    def _show_event(self, event: Event, timeline: Timeline) -> None:
        streamed = self._streaming
        self._end_streaming()
        steps = timeline.add(event)
        if streamed == "text" and isinstance(event, Replied) and not event.within:
            if event.discarded:
                steps = [evolve(s, title=f"{s.title} (the text above is discarded)") for s in steps]
            elif not event.reply.calls:
                steps = [evolve(step, title="Model answers, as above") for step in steps]
                self._answer_seen = event.next_phase is None
        if streamed == "text" and isinstance(event, Said) and not event.within:
            steps = [evolve(step, title="The answer is as above") for step in steps]
            self._answer_seen = event.next_phase is None
        for step in steps:
            if step.status != "running" or step.opens:
                click.echo(step_lines(step), err=True)

    def _conclude(self, run: OrchestrationState) -> None:
        if is_paused(run):
            self._keep(run)
        if self.as_json:
            click.echo(json.dumps(run.to_dict(), indent=2), self.stdout)
        is_done = run.state is State.DONE
        for text in doubt_lines(run) if is_done and self.quiet else standing_lines(run, self.place):
            click.echo(text, err=True)
        if not is_done:
            return
        one_screen = self.stdout.isatty() and os.path.sameopenfile(self.stdout.fileno(), 2)
        if not (self.as_json or (self._answer_seen and one_screen)):
            click.echo(visible(run.final_result or ""), self.stdout)
